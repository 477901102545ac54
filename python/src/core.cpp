// `quantbin._core`: the library's calls, one for one. The package around it decides what users' objects mean.
//
// The parts are headers of this one unit, because nanobind's headers and the import cost more than all of them.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <quantbin/api/arrow_batches.hpp>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

import quantbin;
#ifdef QUANTBIN_PYTHON_CUDA
import quantbin.cuda;
#endif

namespace nb = nanobind;
namespace qb = quantbin;

// clang-format off
#include "values.hpp"
#include "batches.hpp"
#include "calls.hpp"
#include "cuts.hpp"
#include "encoder.hpp"
#include "decoders.hpp"
#include "table.hpp"
#include "matrix.hpp"
#include "reuse.hpp"
#include "trainers.hpp"
#include "drift.hpp"
#include "sketch.hpp"
// clang-format on

namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* name, const std::exception& error) {
    PyErr_SetObject(nb::module_::import_("quantbin._errors").attr(name).ptr(),
                    bindings::to_text(error.what(), "replace").ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const qb::DataError& error) {
    raise("DataError", error);
  } catch (const qb::UsageError& error) {
    raise("UsageError", error);
  } catch (const qb::LimitError& error) {
    raise("LimitError", error);
  } catch (const qb::FormatError& error) {
    raise("FormatError", error);
  } catch (const qb::IoError& error) {
    raise("IoError", error);
  } catch (const qb::DeviceError& error) {
    raise("DeviceError", error);
  } catch (const qb::Error& error) {
    raise("Error", error);
  }
}

}  // namespace

NB_MODULE(_core, core) {         // NOLINT(performance-unnecessary-value-param)
  nb::set_leak_warnings(false);  // Other libraries keep their arguments alive until the process ends.
  nb::register_exception_translator(translate_error);
  bindings::bind_batches(core);
  bindings::bind_settings(core);
  bindings::bind_cuts(core);
  bindings::bind_encoders(core);
  bindings::bind_tables(core);
  bindings::bind_matrix(core);
  bindings::bind_reuse(core);
  bindings::bind_trainers(core);
  bindings::bind_drift(core);
  bindings::bind_sketch(core);
}
