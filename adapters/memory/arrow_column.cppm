module;
#include <quantbin/api/arrow_batches.hpp>

/// Reading one array of Arrow's C data interface as a column.
module quantbin.frames:arrow_column;

import quantbin.base;
import quantbin.files;

namespace quantbin::detail::files {

[[noreturn]] void refuse_malformed(std::string_view column, std::string_view fault);

/// Throws `DataError` unless the schema's own pointers can be followed.
const CSchema& checked_schema(const CSchema* schema);

/// Some rows of an array that matches its schema and is long enough. Otherwise the constructor throws `DataError`.
struct ArrowRows {
  ArrowRows(ArrowRows parent, std::int64_t child, std::uint64_t skip, std::uint64_t count);

  /// All of its rows.
  ArrowRows(const CSchema* its_schema, const CArray* its_array, std::string_view column);

  [[nodiscard]] inline const void* buffer(std::size_t index, bool needed) const {
    const void* data = static_cast<std::int64_t>(index) < array->n_buffers ? array->buffers[index] : nullptr;
    if (data == nullptr && needed) refuse_buffer(index);
    return data;
  }

  [[noreturn]] void refuse_buffer(std::size_t index) const;

  /// A column that has only the rows' validity.
  [[nodiscard]] ColumnView validity() const;

  const CSchema* schema;
  const CArray* array;
  std::string_view format;
  std::string_view name;  ///< The column's, for messages.
  std::uint64_t first;    ///< Within the buffers.
  std::uint64_t rows;
};

/// What cells of this type, or of its dictionary's, are read as. Nothing for one that cannot be a column. The null type
/// is text if the request is, and so are decimals, which are then their digits.
std::optional<CellKind> arrow_kind(const CSchema& schema, const ColumnRequest& request);

/// For a type that has a kind. Numbers are not copied. Messages say that the first row is at `place`. Unless
/// `coders` is null, strings that repeat often are given a dictionary on its threads, so that no pass hashes each row.
ColumnView read_arrow_column(const ArrowRows& cells, const ColumnRequest& request, const BatchPlace& place,
                             Arena& arena, const Host* coders);

/// The cell of `from` at each row's index, or a missing one where `rows` is not valid.
ColumnView gather(const ColumnView& from, const ColumnView& rows, std::uint64_t offset, Arena& arena);

/// Text as codes into its distinct strings, or digits as the numbers that they would be in a CSV file.
ColumnView read_text(const ColumnView& text, const ColumnRequest& request, std::string_view name,
                     const BatchPlace& place, Arena& arena);

/// The digits of a decimal, from its little-endian two's complement integer of at most 32 bytes. Its scale is the
/// number of digits after the point.
std::string decimal_digits(std::span<const std::byte> integer, int scale);

}  // namespace quantbin::detail::files
