#pragma once

#include <cstddef>

namespace fixture {

/// How often this thread has called `operator new`.
std::size_t allocations();

}  // namespace fixture
