#pragma once

// The syntax of delimited text (RFC 4180, with an optional escape character), and of dates.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantbin::detail::files {

/// The most columns in a delimited file.
inline constexpr std::size_t widest_row = std::size_t{1} << 20U;

struct CsvSyntax {
  char delimiter = ',';
  char quote = '"';    ///< 0: none.
  char escape = '\0';  ///< 0: none.
};

struct RowScan {
  std::string_view rows{};      ///< Empty if the text ends within a row.
  std::string_view unended{};   ///< Then the rest of the text, from that row's open quote or last line.
  std::string_view stray{};     ///< The first cell that has text after its closing quote.
  std::string_view spanning{};  ///< The first quoted cell whose lines would be rows of `width` cells.
};

/// Finds the first row end at or after `least`, in text that starts a row. The end of the text is one if it is `last`.
/// Moves each opening quote before its cell's padding, where `CsvBlock` looks for it.
RowScan scan_rows(std::span<char> text, std::size_t least, bool last, CsvSyntax syntax, std::size_t width);

struct CsvRow {
  std::vector<std::string> cells{};
  std::size_t begin = 0;  ///< In the text.
  std::size_t end = 0;
};

/// Up to `count` rows that have a cell that is not empty, of whatever widths. One beyond `widest_row` comes last, with
/// one cell too many and no text.
std::vector<CsvRow> first_rows(std::string text, CsvSyntax syntax, std::size_t count);

/// Where a cell lies in a text or, counting on from that text's end, among the cells that had to be unescaped.
struct CellPlace {
  std::uint32_t begin = 0;
  std::uint32_t size = 0;
};

/// Whole rows split into cells, without the padding around them. Blank lines are rows only in a lone column.
class CsvBlock {
 public:
  struct Ragged {
    std::size_t offset = 0;
    std::size_t width = 0;
  };

  /// Borrows the text. Stops at the first row of another width.
  std::optional<Ragged> parse(std::string_view text, CsvSyntax syntax, std::size_t width);

  [[nodiscard]] std::size_t rows() const { return ends_.size(); }

  /// The cells last until the next `parse`.
  void column(std::size_t position, std::vector<std::string_view>& cells) const;

  /// Which rows have only empty cells or, in a lone column, are blank lines; nothing if none is such.
  [[nodiscard]] std::vector<bool> empty_rows() const;
  void drop_rows(const std::vector<bool>& dropped);

  /// Where a row's last line ends, before its line break.
  [[nodiscard]] std::size_t end_of(std::size_t row) const { return ends_[row]; }

 private:
  std::string_view text_;
  std::string unescaped_;
  std::size_t width_ = 0;
  std::vector<CellPlace> cells_;  ///< Row by row.
  std::vector<std::uint32_t> ends_;
};

bool is_utf8(std::string_view text);

/// Reads dates of a `strptime` pattern, to seconds since 1970. It refuses 31 February, and two digits for `%Y`.
std::function<bool(std::string_view, std::int64_t&)> time_parser(const std::string& pattern);

/// Whether the pattern writes dates as plain numbers that are not in the dates' order, as `%d%m%Y` does.
bool writes_unordered_numbers(const std::string& pattern);

}  // namespace quantbin::detail::files
