#pragma once

// Numbers, text and arrays, between Python and the library. Like its siblings, this is a part of core.cpp.

namespace bindings {

/// Any array with the buffer protocol or DLPack, borrowed.
using Array = nb::ndarray<nb::ro>;
using Number = std::variant<std::int64_t, std::uint64_t, double>;

/// By default, bytes that are not UTF-8 come back from `from_text` as they were.
inline nb::object to_text(std::string_view text, const char* errors = "surrogateescape") {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), errors);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline nb::list to_texts(std::span<const std::string> texts) {
  nb::list result;
  for (const std::string& text : texts) result.append(to_text(text));
  return result;
}

/// Takes `str` or `bytes`.
inline std::string from_text(nb::handle text) {
  if (std::string utf8; nb::try_cast(text, utf8)) return utf8;
  const auto bytes = nb::cast<nb::bytes>(
      nb::isinstance<nb::bytes>(text) ? nb::borrow(text) : text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

inline std::vector<std::string> from_texts(const nb::iterable& texts) {
  std::vector<std::string> result;
  result.reserve(nb::len_hint(texts));
  for (const nb::handle text : texts) result.push_back(from_text(text));
  return result;
}

inline bool is_plain_number(nb::handle value) {
  return PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr());
}

/// Takes a Python number, or a NumPy float32, whose width decides what doubles it matches.
inline qb::Scalar to_scalar(nb::handle number) {
  if (!is_plain_number(number) && nb::hasattr(number, "dtype")) return nb::cast<float>(number.attr("item")());
  return std::visit([](auto value) { return qb::Scalar(value); }, nb::cast<Number>(number));
}

inline std::vector<qb::Scalar> to_scalars(const nb::iterable& numbers) {
  std::vector<qb::Scalar> scalars;
  for (const nb::handle number : numbers) scalars.push_back(to_scalar(number));
  return scalars;
}

inline Number to_number(qb::Scalar value) {
  if (value.domain == qb::Domain::f32 || value.domain == qb::Domain::f64) return value.as<double>();
  return value.domain == qb::Domain::u64 ? Number(value.as<std::uint64_t>()) : Number(value.as<std::int64_t>());
}

/// As Python spells them, in the order of `TimeKind`.
inline constexpr std::array<std::string_view, 4> time_kinds{"", "instant", "time_of_day", "duration"};

inline qb::TimeKind to_time_kind(std::string_view name) {
  return static_cast<qb::TimeKind>(std::ranges::find(time_kinds, name) - time_kinds.begin());
}

/// A NumPy array that owns the values.
template <class T>
nb::object to_array(std::vector<T> values) {
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(owned.get(), [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  std::vector<T>& kept = *owned.release();
  return nb::cast(nb::ndarray<nb::numpy, T>(kept.data(), {kept.size()}, owner));
}

template <class T>
nb::object to_array(std::span<const T> values) {
  return to_array(std::vector<T>(values.begin(), values.end()));
}

inline nb::bytes to_bytes(std::span<const std::byte> bytes) { return nb::bytes(bytes.data(), bytes.size()); }

inline std::span<const std::byte> bytes_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

inline qb::ElementType element_type_of(const Array& array) {
  using Code = nb::dlpack::dtype_code;
  using enum qb::ElementType;
  struct Known {
    Code code;
    std::uint8_t bits;
    qb::ElementType type;
  };
  constexpr std::array<Known, 13> known{{{Code::Float, 16, f16},
                                         {Code::Bfloat, 16, bf16},
                                         {Code::Float, 32, f32},
                                         {Code::Float, 64, f64},
                                         {Code::Int, 8, i8},
                                         {Code::Int, 16, i16},
                                         {Code::Int, 32, i32},
                                         {Code::Int, 64, i64},
                                         {Code::UInt, 8, u8},
                                         {Code::UInt, 16, u16},
                                         {Code::UInt, 32, u32},
                                         {Code::UInt, 64, u64},
                                         {Code::Bool, 8, u8}}};
  for (const Known& one : known) {
    if (array.dtype().code == static_cast<std::uint8_t>(one.code) && array.dtype().bits == one.bits) return one.type;
  }
  throw qb::DataError("the array holds neither integers, booleans, nor floats of 16, 32 or 64 bits; convert it first");
}

/// The CUDA device that holds the array, or -1.
inline int device_of(const Array& array) {
  const int type = array.device_type();
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value) return array.device_id();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return -1;
  throw qb::DeviceError("the array is neither in host memory nor on a CUDA device");
}

/// An array of one dimension is one column.
inline qb::MatrixView matrix_of(const Array& array) {
  if (array.ndim() != 1 && array.ndim() != 2) {
    throw qb::DataError("the array has " + std::to_string(array.ndim()) + " dimensions; give rows by columns");
  }
  const auto step = [&](std::size_t axis) { return array.stride(axis) * static_cast<std::int64_t>(array.itemsize()); };
  const qb::ArrayView first{array.data(), array.shape(0), step(0), element_type_of(array)};
  return array.ndim() == 1 ? qb::MatrixView{first, 1, 0} : qb::MatrixView{first, array.shape(1), step(1)};
}

/// For an array of two dimensions that is to be written.
inline void check_row_major(const Array& out) {
  if (out.size() == 0) return;
  if ((out.shape(0) > 1 && std::cmp_not_equal(out.stride(0), out.shape(1))) || (out.shape(1) > 1 && out.stride(1) != 1))
    throw qb::UsageError("`out` must be contiguous and row-major");
}

}  // namespace bindings
