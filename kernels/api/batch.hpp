#pragma once

// The narrow waist: every adapter describes its rows as a `BatchView`, and kernels read nothing else.

#include <cstdint>
#include <quantbin/api/array.hpp>
#include <quantbin/api/scalar.hpp>
#include <span>
#include <string>
#include <string_view>

struct CUstream_st;

namespace quantbin {

/// The same type as `cudaStream_t`.
using Stream = CUstream_st*;

/// One feature's cells in a batch.
struct ColumnView {
  ArrayView values{};
  const std::uint8_t* validity = nullptr;  ///< Bit set: present. Lowest bit first. Null: all present.
  std::uint64_t validity_offset = 0;       ///< The bit of row 0.
  /// If not empty, `values` are integer codes into these strings. Host memory only.
  std::span<const std::string_view> dictionary{};
  bool categorical = false;  ///< Strings are categorical regardless.
  bool literal = false;      ///< Integers to which the user's missing values do not apply.
  TimeKind time = TimeKind::none;
  bool ordered = false;  ///< `dictionary` is in the categories' declared order, which their bins are to follow.
  double tick = 1;       ///< For a time, the nanoseconds in one unit of `values`. It must be 1 in device memory.
  /// Keys that are missing in this column alone. They are in the batch's memory space. Not part of the API.
  std::span<const std::uint64_t> missing_keys{};

  [[nodiscard]] QUANTBIN_PORTABLE bool is_valid(std::uint64_t row) const {
    const std::uint64_t bit = validity_offset + row;
    return validity == nullptr || ((validity[bit / 8] >> (bit % 8)) & 1) != 0;
  }

  [[nodiscard]] bool holds_text() const { return values.type == ElementType::string || !dictionary.empty(); }
};

/// Compressed rows: row r holds entries offsets[r] to offsets[r + 1] of `indices` and `values`.
/// A row's indices may come in any order but may not repeat.
struct SparseView {
  ArrayView offsets{};
  ArrayView indices{};
  ArrayView values{};
};

/// What a batch says of its rows besides features. Each part is empty or has one element per row, in the batch's
/// memory space or, for a device batch, in host memory.
struct RowData {
  ArrayView weights{};
  ArrayView hessians{};  ///< Multiply the weights.
  ArrayView groups{};    ///< Integer ids; adjacent rows with one id are a ranking group.
  MatrixView labels{};   ///< A column per target.
  MatrixView base_margins{};
  ArrayView label_lower_bounds{};
  ArrayView label_upper_bounds{};
};

/// A column that is no feature, such as an identifier. `quantize_paged` stores it as it is; other calls pass over it.
struct KeptColumnView {
  std::string_view name{};
  ColumnView cells{};  ///< In host memory, wherever the batch is.
  /// For the cells of a text file: if all are integers as `to_string` writes them, the column is one of integers.
  bool untyped = false;
};

enum class BatchLayout : std::uint8_t { dense, columns, sparse };

/// Some consecutive rows of a table, borrowed. `layout` says which of `dense`, `columns` and
/// `sparse` holds the cells.
struct BatchView {
  BatchLayout layout = BatchLayout::dense;
  MemorySpace space = MemorySpace::host;
  Stream stream = nullptr;  ///< Device data is ready in the order of this stream.
  std::uint64_t rows = 0;
  std::uint64_t cols = 0;
  MatrixView dense{};
  std::span<const ColumnView> columns{};  ///< The descriptors themselves are in host memory.
  SparseView sparse{};
  RowData row_data{};
  std::span<const std::string> names{};    ///< Empty, or one per column.
  std::span<const KeptColumnView> kept{};  ///< The same names in every batch.
  /// Whether it is a device copy of a host batch, which must give the same cuts as that. Not part of the API.
  bool uploaded = false;

  /// For the dense and columns layouts.
  [[nodiscard]] ColumnView column(std::uint64_t index) const {
    return layout == BatchLayout::dense ? ColumnView{.values = dense.column(index)} : columns[index];
  }

  /// The domain in which a numeric column's cells are read.
  [[nodiscard]] Domain domain(std::uint64_t index) const {
    return detail::domain_of(layout == BatchLayout::sparse ? sparse.values.type : column(index).values.type);
  }

  [[nodiscard]] bool weighted() const { return !row_data.weights.empty() || !row_data.hessians.empty(); }
};

namespace detail {

/// Reads a cell stored as `T`; false if it is missing.
template <class T>
QUANTBIN_PORTABLE bool read_key(const ColumnView& column, std::uint64_t row, const MissingKeys& missing,
                                KeyOf<T>& key) {
  key = to_key(column.values.at<T>(row));
  const auto* own_missing = column.missing_keys.data();
  for (std::size_t i = 0; i < column.missing_keys.size(); ++i) {
    if (own_missing[i] == key) return false;
  }
  return column.is_valid(row) && (column.literal || !missing.holds(key, domain_of<T>()));
}

/// A row's weight, rounded once; NaN unless both factors and their product are finite and >= 0.
QUANTBIN_PORTABLE inline double row_weight(const ArrayView& weights, const ArrayView& hessians, std::uint64_t row) {
  const double weight = weights.empty() ? 1.0 : weights.as<double>(row);
  const double hessian = hessians.empty() ? 1.0 : hessians.as<double>(row);
  const double product = weight * hessian;
  const bool usable = weight >= 0 && hessian >= 0 && to_key(product) < highest_key(Domain::f64);
  return usable ? product : from_key<double>(~std::uint64_t{0});
}

/// The entries of a sparse batch in host memory. It is safe before the offsets are checked.
inline std::uint64_t entries_in(const BatchView& batch) {
  const ArrayView& offsets = batch.sparse.offsets;
  const std::uint64_t span = batch.rows == 0 ? 0 : offsets.as<std::uint64_t>(batch.rows) - offsets.as<std::uint64_t>(0);
  return span < batch.sparse.values.size ? span : batch.sparse.values.size;
}

/// What a policy finds when it checks a sparse batch.
struct SparseShape {
  enum class Fault : std::uint8_t { none, offsets, index_range, repeated_index };
  std::uint64_t longest_row = 0;
  Fault fault = Fault::none;
  std::uint64_t row = 0;  ///< The first row at fault.
};

}  // namespace detail
}  // namespace quantbin
