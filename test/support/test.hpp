#pragma once

// The last header of every test file: it ends in imports, and no #include may follow an import.
//
// A case that needs a GPU has a name ending in <Cuda>, as `TEST_CASE_TEMPLATE("...", P, POLICIES)` arranges.
// A case that reads the public data sets has [data] in its name.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/oracle.hpp"
#include "support/samples.hpp"
#include "support/surroundings.hpp"

import quantbin;
import quantbin.testing;

namespace qb = quantbin;

TYPE_TO_STRING_AS("Host", qb::Host);

#ifdef QUANTBIN_TEST_CUDA
import quantbin.cuda;
TYPE_TO_STRING_AS("Cuda", qb::Cuda);
#define POLICIES qb::Host, qb::Cuda
#else
#define POLICIES qb::Host
#endif

/// Checks that the expression throws `Error` with a message that contains `text`.
#define CHECK_REFUSED(expression, Error, text) \
  CHECK_THROWS_WITH_AS(static_cast<void>(expression), doctest::Contains(text), Error)
