/// Reading one array of Arrow's C data interface as a column.
module quantbin.adapters:arrow_column;

import quantbin.base;
import :arrow_data;

namespace quantbin::detail {

/// The batch, and whatever had to be converted for it.
struct ArrowImport {
  template <class T>
  std::span<T> make(std::size_t count) {
    const auto values = detail::new_shared<std::vector<T>>(std::max<std::size_t>(count, 1));
    owned.push_back(values);
    return {values->data(), count};
  }

  /// Makes missing the rows for which `keep` is false. It is not called for those that already are.
  template <class Keep>
  void mask(ColumnView& column, const Keep& keep) {
    const auto bits = make<std::uint8_t>(divide_up(column.values.size, 8));
    for (std::uint64_t row = 0; row < column.values.size; ++row) {
      if (column.is_valid(row) && keep(row)) bits[row / 8] |= static_cast<std::uint8_t>(1U << (row % 8));
    }
    column.validity = bits.data();
    column.validity_offset = 0;
  }

  std::vector<std::shared_ptr<const void>> owned;
  std::vector<ColumnView> columns;
  std::vector<std::string> names;
  std::vector<KeptColumnView> kept;
  BatchView view;
};

/// Checks the array's extent, and returns a column that has only its validity.
ColumnView arrow_validity(ArrowImport& out, const ArrowNode& node);

/// Reads `rows` rows after the first `skip`. Messages count rows from `first_row`. If `as_text`, decimals are read as
/// their digits.
ColumnView read_arrow_column(ArrowImport& out, const ArrowNode& node, std::int64_t skip, std::int64_t rows,
                             std::uint64_t first_row, bool as_text);

/// The digits of a decimal, from its little-endian two's complement integer of at most 32 bytes. Its scale is the
/// number of digits after the point.
std::string decimal_digits(std::span<const std::byte> integer, int scale);

/// Reads decimals' digits as a CSV file's would be: as 64-bit integers if those hold them all, and otherwise as
/// doubles. Throws `DataError` for an integer that would then lose digits.
ArrayView decimals_as_numbers(ArrowImport& out, const ColumnView& digits, const std::string& name,
                              std::uint64_t first_row);

}  // namespace quantbin::detail
