#include <array>
#include <new>

#include "boundary.hpp"

namespace quantbin::capi {
namespace {

// A fixed buffer, so that running out of memory can be reported.
thread_local std::array<char, 2048> last_error{};

qb_status fail(qb_status status, std::string_view text) noexcept {
  last_error[text.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

template <class Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

qb_status status_of(const std::exception& error) {
  if (is<DataError>(error)) return QB_ERROR_DATA;
  if (is<UsageError>(error)) return QB_ERROR_USAGE;
  if (is<LimitError>(error)) return QB_ERROR_LIMIT;
  if (is<FormatError>(error)) return QB_ERROR_FORMAT;
  if (is<IoError>(error)) return QB_ERROR_IO;
  if (is<DeviceError>(error)) return QB_ERROR_DEVICE;
  if (is<Cancelled>(error)) return QB_ERROR_CANCELLED;
  return is<CallbackError>(error) ? QB_ERROR_CALLBACK : QB_ERROR_OTHER;
}

}  // namespace

qb_status guard(detail::FunctionRef<void()> work) noexcept {
  try {
    work();
    return QB_OK;
  } catch (const std::bad_alloc&) {
    return fail(QB_ERROR_LIMIT, "out of memory");
  } catch (const std::exception& error) {
    return fail(status_of(error), error.what());
  } catch (...) {
    return fail(QB_ERROR_OTHER, "a callback threw an exception of unknown type");
  }
}

void check_callback(int result, const char* name) {
  if (result != 0) throw CallbackError(detail::message("the {} callback returned {}", name, result));
}

void check_size(std::size_t given, std::size_t ours, const char* name) {
  if (given == ours) return;
  throw UsageError(
      detail::message("the struct_size of {} is {}, not {}; start it with QB_INIT, from the header of quantbin {}",
                      name, given, ours, qb_version()));
}

ArrayView typed_array(const void* values, qb_type type, std::uint64_t count, const char* name) {
  static_assert(QB_FLOAT16 == static_cast<int>(ElementType::f16) + 1 &&
                QB_UINT64 == static_cast<int>(ElementType::u64) + 1);
  if (type < QB_FLOAT16 || type > QB_BFLOAT16) {
    throw UsageError(detail::message("the type of {} is {}, which is not a qb_type", name, type));
  }
  const auto element = type == QB_BFLOAT16 ? ElementType::bf16 : static_cast<ElementType>(type - 1);
  return {array(static_cast<const char*>(values), count, name).data(), count,
          static_cast<std::int64_t>(detail::size_of(element)), element};
}

Scalar scalar_at(const ArrayView& values, std::uint64_t index) {
  return detail::visit_type(values.type, [&](auto zero) { return Scalar(values.at<decltype(zero)>(index)); });
}

std::vector<std::string> copy_strings(const char* const* strings, std::uint64_t count, const char* name) {
  std::vector<std::string> copies;
  for (const char* text : array(strings, count, name)) copies.emplace_back(&required(text, "a string"));
  return copies;
}

void hand_over(std::span<const std::byte> contents, void* buffer, std::size_t capacity, std::size_t* length,
               const char* what) {
  required(length, "length") = contents.size();
  if (buffer == nullptr) return;
  if (capacity < contents.size()) {
    throw UsageError(detail::message("{} take {} bytes, but the buffer has {}", what, contents.size(), capacity));
  }
  std::memcpy(buffer, contents.data(), contents.size());
}

}  // namespace quantbin::capi

const char* qb_last_error() { return quantbin::capi::last_error.data(); }
const char* qb_version() { return QUANTBIN_C_VERSION; }
