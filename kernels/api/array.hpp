#pragma once

// Arrays whose element type is known at run time. Kernels resolve it once per array with `visit_type`.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <quantbin/api/key.hpp>
#include <ranges>
#include <string_view>
#include <type_traits>

namespace quantbin {

/// How an element is stored. A `string` element is a `std::string_view`, in host memory only.
enum class ElementType : std::uint8_t { f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, string, bf16 };

/// A type that arrays hold as it is: an integer of up to 64 bits, `bool`, `Float16`, `BFloat16`, `float` or `double`.
template <class T>
concept Element = detail::Builtin<T>;

namespace detail {

template <class T>
  requires Element<T> || std::is_same_v<T, std::string_view>
QUANTBIN_PORTABLE constexpr ElementType element_type_of() {
  constexpr int log_size = (sizeof(T) > 1 ? 1 : 0) + (sizeof(T) > 2 ? 1 : 0) + (sizeof(T) > 4 ? 1 : 0);
  if constexpr (!Element<T>) {
    return ElementType::string;
  } else if constexpr (BrainFloat<T>) {
    return ElementType::bf16;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<ElementType>(static_cast<int>(std::is_signed_v<T> ? ElementType::i8 : ElementType::u8) +
                                    log_size);
  } else {
    return static_cast<ElementType>(log_size - 1);
  }
}

/// Calls `visit(T{})` for the C++ type of a numeric element.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visit>
QUANTBIN_PORTABLE decltype(auto) visit_type(ElementType type, Visit&& visit) {
  switch (type) {
    case ElementType::f16: return visit(Float16{});
    case ElementType::bf16: return visit(BFloat16{});
    case ElementType::f32: return visit(float{});
    case ElementType::f64: return visit(double{});
    case ElementType::i8: return visit(std::int8_t{});
    case ElementType::i16: return visit(std::int16_t{});
    case ElementType::i32: return visit(std::int32_t{});
    case ElementType::i64: return visit(std::int64_t{});
    case ElementType::u8: return visit(std::uint8_t{});
    case ElementType::u16: return visit(std::uint16_t{});
    case ElementType::u32: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

QUANTBIN_PORTABLE inline Domain domain_of(ElementType type) {
  return visit_type(type, [](auto zero) { return domain_of<decltype(zero)>(); });
}

QUANTBIN_PORTABLE inline std::size_t size_of(ElementType type) {
  if (type == ElementType::string) return sizeof(std::string_view);
  return visit_type(type, [](auto zero) { return sizeof(zero); });
}

/// The length and item type of a `std::array` or a C array. Other types have the extent 0.
template <class T>
struct ArrayShape {
  using Item = T;
  static constexpr std::size_t extent = 0;
};

template <class T, std::size_t Extent>
struct ArrayShape<std::array<T, Extent>> {
  using Item = std::remove_const_t<T>;
  static constexpr std::size_t extent = Extent;
};

template <class T, std::size_t Extent>
struct ArrayShape<T[Extent]> : ArrayShape<std::array<T, Extent>> {};  // NOLINT(*-avoid-c-arrays)

QUANTBIN_PORTABLE constexpr bool is_integer(ElementType type) {
  return type >= ElementType::i8 && type <= ElementType::u64;
}

/// A `static_cast` that also takes 16-bit floats.
template <class To, class From>
QUANTBIN_PORTABLE To convert_to(From value) {
  if constexpr (ShortFloat<From>) {
    return static_cast<To>(widen(value));
  } else {
    return static_cast<To>(+value);
  }
}

}  // namespace detail

/// A contiguous range that outlives the call it is passed to: an lvalue container, or a span.
template <class R>
concept BorrowedArray =
    std::ranges::contiguous_range<R> && std::ranges::sized_range<R> && std::ranges::borrowed_range<R>;

/// Borrowed elements, `stride` bytes apart. The stride may be negative or zero.
struct ArrayView {
  const void* data = nullptr;
  std::uint64_t size = 0;
  std::int64_t stride = 0;
  ElementType type = ElementType::f32;

  /// `step` counts elements.
  template <class T>
  QUANTBIN_PORTABLE static ArrayView of(const T* first, std::uint64_t count, std::int64_t step = 1) {
    return {first, count, step * static_cast<std::int64_t>(sizeof(T)), detail::element_type_of<T>()};
  }

  template <BorrowedArray R>
  static ArrayView of(R&& range) {
    return of(std::ranges::data(range), std::ranges::size(range));
  }

  [[nodiscard]] QUANTBIN_PORTABLE bool empty() const { return size == 0; }

  [[nodiscard]] QUANTBIN_PORTABLE const std::byte* address(std::uint64_t index) const {
    return static_cast<const std::byte*>(data) + static_cast<std::int64_t>(index) * stride;
  }

  /// `T` must be the stored type.
  template <class T>
  [[nodiscard]] QUANTBIN_PORTABLE T at(std::uint64_t index) const {
    return detail::load<T>(address(index));
  }

  /// Converts from whichever numeric type is stored, deciding anew on each call.
  template <class To>
  [[nodiscard]] QUANTBIN_PORTABLE To as(std::uint64_t index) const {
    return detail::visit_type(
        type, [this, index](auto zero) { return detail::convert_to<To>(this->at<decltype(zero)>(index)); });
  }

  /// An empty view stays empty.
  [[nodiscard]] QUANTBIN_PORTABLE ArrayView slice(std::uint64_t first, std::uint64_t count) const {
    return empty() ? *this : ArrayView{address(first), count, stride, type};
  }
};

/// Borrowed columns of one type and length, `column_stride` bytes apart.
struct MatrixView {
  ArrayView first_column{};
  std::uint64_t columns = 0;
  std::int64_t column_stride = 0;

  template <Element T>
  static MatrixView row_major(const T* data, std::uint64_t rows, std::uint64_t cols) {
    return {ArrayView::of(data, rows, static_cast<std::int64_t>(cols)), cols, sizeof(T)};
  }

  [[nodiscard]] QUANTBIN_PORTABLE ArrayView column(std::uint64_t index) const {
    ArrayView view = first_column;
    if (view.empty()) return view;
    view.data = static_cast<const std::byte*>(view.data) + static_cast<std::int64_t>(index) * column_stride;
    return view;
  }

  [[nodiscard]] MatrixView slice(std::uint64_t first, std::uint64_t count) const {
    return {first_column.slice(first, count), columns, column_stride};
  }
};

namespace detail {

/// Whether a column's cells are closer together than a row's.
inline bool is_column_major(const MatrixView& matrix) {
  return std::abs(matrix.first_column.stride) < std::abs(matrix.column_stride);
}

}  // namespace detail

}  // namespace quantbin
