#pragma once

// Arrow's text parsers, behind declarations that are quick to compile.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace arrow::csv {
class BlockParser;
}

namespace quantbin::detail::files {

struct CsvRow {
  std::vector<std::string> cells{};
  std::size_t begin = 0;  ///< In the text.
  std::size_t end = 0;
  bool split_quote = false;  ///< Padding hid a quote from the parser, which then ended the cell before its closing one.
};

/// Up to `count` rows that have a cell that is not empty, of whatever widths.
std::vector<CsvRow> first_rows(std::string_view text, char delimiter, std::size_t count);

/// The length of the rows that end within the text, which starts a row.
std::size_t whole_rows(std::string_view text, char delimiter);

class Unquoter;

/// Whole rows split into cells, without the padding around them. Blank lines are not rows.
class CsvBlock {
 public:
  struct Ragged {
    std::size_t offset = 0;
    std::size_t width = 0;
  };

  /// Borrows the text. Stops at the first row of another width.
  std::optional<Ragged> parse(std::string_view text, char delimiter, std::size_t width);

  [[nodiscard]] std::size_t rows() const { return rows_; }

  /// The cells last until the next `parse`.
  void column(std::size_t position, std::vector<std::string_view>& cells) const;

  /// Which rows have only empty cells; nothing if none does.
  [[nodiscard]] std::vector<bool> empty_rows() const;
  void drop_rows(std::vector<bool> dropped);

  /// Where a row's last line ends, before its line break. Parses the text again.
  [[nodiscard]] std::size_t end_of(std::size_t row) const;

 private:
  std::shared_ptr<::arrow::csv::BlockParser> parser_;
  std::shared_ptr<Unquoter> unquote_;
  std::string_view text_;
  char delimiter_ = ',';
  std::size_t rows_ = 0;
  std::vector<bool> dropped_;
};

bool is_utf8(std::string_view text);

/// ISO 8601 without fractions of a second, to seconds since 1970.
bool parse_iso_time(std::string_view text, std::int64_t& seconds);

/// The same for a `strptime` pattern. Unlike Arrow's parser, it refuses 31 February, and two digits for `%Y`.
std::function<bool(std::string_view, std::int64_t&)> time_parser(const std::string& pattern);

/// Whether the pattern writes dates as plain numbers that are not in the dates' order, as `%d%m%Y` does.
bool writes_unordered_numbers(const std::string& pattern);

}  // namespace quantbin::detail::files
