#pragma once

// Turning a table's pages, one after another, into columns of other numbers than their bins, as trainers store them.

#include <cstddef>
#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <vector>

namespace quantbin::detail {

struct CodedFeature {
  std::uint32_t feature = 0;
  std::vector<std::uint32_t> codes{};  ///< For each bin, and then for a missing cell.

  [[nodiscard]] std::uint32_t code(std::uint32_t bin) const { return bin < codes.size() ? codes[bin] : codes.back(); }
};

/// Columns come in the order of their features.
struct CodedColumn {
  /// Rising. If there are several, no row has a code other than 0 in two of them, and an absent cell has 0.
  std::vector<CodedFeature> members{};
  std::uint32_t bits = 8;      ///< 4, 8, 16 or 32. The first of two nibbles is the low one.
  std::uint64_t codes_at = 0;  ///< Places in the output.
  std::uint64_t steps_at = 0;
  std::size_t output = 0;  ///< Which one, if there are several.
};

/// The column and code of each symbol of a sparse page, so that a stored cell costs no search. It borrows the columns.
class SymbolCodes {
 public:
  struct Entry {
    std::uint32_t column = 0;
    std::uint32_t code = 0;  ///< Also 0 for a feature in no column.
  };

  explicit SymbolCodes(std::span<const CodedColumn> columns) : columns_(columns) {}

  /// Before a page is read. Only the first sparse one costs anything.
  void prepare(const EllpackView& page);

  [[nodiscard]] const Entry& operator[](std::uint32_t symbol) const { return entries_[symbol]; }

  /// Calls `visit(column, code)`, rising, for the row's stored cells whose code is not 0. Each column has one member.
  /// Of a dense page, only the columns from `first` to `last` are read.
  template <class Visit>
  void for_each_code(const EllpackView& page, std::uint64_t row, std::size_t first, std::size_t last,
                     const Visit& visit) const {
    if (!page.format.is_sparse()) {
      for (std::size_t column = first; column < last; ++column) {
        const CodedFeature& own = columns_[column].members[0];
        if (const std::uint32_t code = own.code(page.symbol(row, own.feature)); code != 0) visit(column, code);
      }
      return;
    }
    for (std::uint32_t slot = 0; slot < page.format.stride; ++slot) {
      const std::uint32_t symbol = page.symbol(row, slot);
      if (symbol == page.format.null_symbol) return;
      if (entries_[symbol].code != 0) visit(entries_[symbol].column, entries_[symbol].code);
    }
  }

 private:
  std::span<const CodedColumn> columns_;
  std::vector<Entry> entries_;
};

/// Columns with a code for every row. It borrows their descriptions.
class DenseColumns {
 public:
  using Write = FunctionRef<void(const CodedColumn&, std::uint64_t offset, std::span<const std::byte> bytes)>;

  explicit DenseColumns(std::span<const CodedColumn> columns);

  /// Threads call `write` at once, for different bytes. A byte that two pages share is written again by the second.
  void add(const Host& policy, const EllpackView& page, Write write);

 private:
  std::span<const CodedColumn> columns_;
  SymbolCodes symbols_;
  std::vector<std::uint32_t> last_codes_;
  std::vector<bool> is_shifted_;  ///< Whether a column's codes are bytes that exceed one feature's bins by a constant.
  std::uint64_t rows_ = 0;
};

/// Columns of one member each, that leave out code 0, which must be that of an absent cell. An entry has a code and its
/// step from the row of the entry before; entries of code 0 bridge a gap of over 255 rows. It borrows the columns.
class SparseColumns {
 public:
  /// Takes a column's new entries, and how many came before them.
  using Write = FunctionRef<void(const CodedColumn&, std::uint64_t first, std::span<const std::uint8_t> steps,
                                 std::span<const std::uint32_t> codes)>;

  explicit SparseColumns(std::span<const CodedColumn> columns)
      : columns_(columns), symbols_(columns), states_(columns.size()) {}

  void add(const Host& policy, const EllpackView& page, Write write);
  [[nodiscard]] std::uint64_t entries(std::size_t column) const { return states_[column].entries; }

 private:
  struct State {
    std::uint64_t entries = 0;
    std::uint64_t last_row = 0;
    std::vector<std::uint8_t> steps;
    std::vector<std::uint32_t> codes;
  };

  std::span<const CodedColumn> columns_;
  SymbolCodes symbols_;
  std::vector<State> states_;
  std::uint64_t rows_ = 0;
};

}  // namespace quantbin::detail
