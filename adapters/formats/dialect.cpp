module;
#include <algorithm>
#include <map>
#include <optional>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "../table/numbers.hpp"
#include "../table/parsers.hpp"

module quantbin.files;

namespace quantbin::detail::files {
namespace {

constexpr std::size_t top_bytes = std::size_t{256} << 10U;
constexpr std::size_t top_rows = 50;

CsvSyntax syntax_of(const FileOptions& options, char delimiter) {
  return {delimiter, options.quote.value_or('"'), options.escape.value_or('\0')};
}

/// The first rows under one delimiter.
struct Split {
  char delimiter = ',';
  std::vector<CsvRow> rows;
  std::size_t width = 1;     ///< The commonest above 1, if there is one; on a tie, the first to get there.
  std::size_t agreeing = 0;  ///< Rows of that width.

  Split(std::string_view text, char its_delimiter, const FileOptions& options)
      : delimiter(its_delimiter), rows(first_rows(std::string(text), syntax_of(options, its_delimiter), top_rows)) {
    std::map<std::size_t, std::size_t> counts;
    for (const CsvRow& row : rows) {
      if (row.cells.size() == 1 || ++counts[row.cells.size()] <= agreeing) continue;
      width = row.cells.size();
      ++agreeing;
    }
  }
};

std::size_t filled(const CsvRow& row) {
  return row.cells.size() - static_cast<std::size_t>(std::ranges::count(row.cells, ""));
}

/// Whether the mark stands between digits wherever it occurs.
bool only_in_numbers(std::string_view text, char mark) {
  for (std::size_t at = text.find(mark); at != std::string_view::npos; at = text.find(mark, at + 1)) {
    if (at == 0 || at + 1 == text.size() || !is_digit(text[at - 1]) || !is_digit(text[at + 1])) return false;
  }
  return true;
}

/// Commas come after semicolons, because decimal commas can split such a file just as evenly.
Split best_split(std::string_view text, const std::string& path, const FileOptions& options) {
  if (options.delimiter != '\0') return {text, options.delimiter, options};
  Split best(text, '\t', options);
  const std::size_t first_line = line_length(text);
  for (const char delimiter : {';', ',', '|'}) {
    Split split(text, delimiter, options);
    const bool ours = delimiter == options.decimal || delimiter == options.thousands;
    if (split.agreeing <= best.agreeing) continue;
    if (!ours || text.find(syntax_of(options, delimiter).quote) != std::string_view::npos ||
        !only_in_numbers(text.substr(first_line), delimiter)) {
      best = std::move(split);
    } else if (best.agreeing == 0 && !only_in_numbers(text.substr(0, first_line), delimiter)) {
      throw DataError(message(
          R"({}: "{}" may part the cells or the digits of one column; use `delimiter = "{}"`, or for one column `delimiter = "\t"`)",
          path, delimiter, delimiter));
    }
  }
  if (best.agreeing != 0 && (best.rows[0].cells.size() > 1 || 2 * best.agreeing >= best.rows.size())) return best;
  Split spaced(text, ' ', options);
  const auto numeric = [&](const std::string& cell) {
    double number = 0;
    return parse_number(cell, number, options.decimal.value_or('.'));
  };
  const auto count_numbers = [&](const CsvRow& row) {
    return static_cast<std::size_t>(std::ranges::count_if(row.cells, numeric));
  };
  if (spaced.agreeing != 0 && options.thousands != ' ' &&
      count_numbers(spaced.rows.back()) >= std::max<std::size_t>(2, (filled(spaced.rows.back()) + 1) / 2)) {
    const std::vector<std::string>& cells = spaced.rows.back().cells;
    if (std::find(cells.begin(), cells.end() - 1, "") == cells.end() - 1) return spaced;
    throw DataError(
        message("{} lines up its columns with runs of spaces; save it with one delimiter between cells, or use "
                "`delimiter = \" \"` if each space is one",
                path));
  }
  return {text, '\x1f', options};  // A single column, in which no character splits cells.
}

bool is_word(const std::string& cell, const CellParser& cell_parser) {
  return !cell_parser.is_missing(cell, CellKind::number) && cell_parser.infer_kind(cell) == CellKind::text;
}

std::size_t count_words(const CsvRow& row, const CellParser& cell_parser) {
  return static_cast<std::size_t>(
      std::ranges::count_if(row.cells, [&](const std::string& cell) { return is_word(cell, cell_parser); }));
}

/// Whether the first row is a header with one name fewer than the rows below have cells.
bool lacks_a_name(const Split& split, const CellParser& cell_parser) {
  return split.width > 2 && split.rows[0].cells.size() + 1 == split.width && split.agreeing + 1 == split.rows.size() &&
         count_words(split.rows[0], cell_parser) + 1 == split.width &&
         count_words(split.rows[1], cell_parser) < split.width;
}

/// The row at which the table starts, if those before it look like a title; otherwise the first.
const CsvRow& table_start(const Split& split, const FileOptions& options, const CellParser& cell_parser) {
  const CsvRow& first = split.rows[0];
  const auto full = std::ranges::find_if(split.rows, [&](const CsvRow& row) { return filled(row) == split.width; });
  if (first.cells.size() < split.width) {
    return *std::ranges::find(split.rows, split.width, [](const CsvRow& row) { return row.cells.size(); });
  }
  // Spreadsheets pad a title with delimiters.
  const bool padded = !options.header && !first.cells[0].empty() && 2 * filled(first) <= split.width &&
                      count_words(first, cell_parser) != 0;
  if (!padded || full == split.rows.end()) return first;
  return (filled(first) == 1 && split.width > 2) || count_words(*full, cell_parser) == split.width ? *full : first;
}

/// Whether a word of the first row names a column: an option or the reference says so, or only numbers lie below it.
bool starts_with_a_name(const Split& split, const FileOptions& options, const CellParser& cell_parser) {
  std::set<std::string_view> known(options.labels.begin(), options.labels.end());
  known.insert(options.features.begin(), options.features.end());
  known.insert(reference_names(options).begin(), reference_names(options).end());
  const std::vector<std::string>& first = split.rows[0].cells;
  for (std::size_t column = 0; column < first.size(); ++column) {
    if (!is_word(first[column], cell_parser)) continue;
    const auto has_word = [&](const CsvRow& row) {
      return column < row.cells.size() && is_word(row.cells[column], cell_parser);
    };
    if (known.contains(first[column]) || std::none_of(split.rows.begin() + 1, split.rows.end(), has_word)) return true;
  }
  return false;
}

/// Whether the first row counts 0, 1, 2 and so on, as pandas heads columns without names, perhaps after a cell for the
/// index. Data often starts with just 0 and 1, so then the cells below must be written in another way.
bool counts_the_columns(const Split& split) {
  const std::vector<std::string>& first = split.rows[0].cells;
  const std::size_t index = first[0].empty() ? 1 : 0;
  for (std::size_t column = index; column < first.size(); ++column) {
    if (first[column] != std::to_string(column - index)) return false;
  }
  const auto starts_with_an_integer = [](const CsvRow& row) { return std::ranges::all_of(row.cells[0], is_digit); };
  return first.size() > 2 || (first.size() == 2 && split.rows.size() > 1 &&
                              std::none_of(split.rows.begin() + 1, split.rows.end(), starts_with_an_integer));
}

bool is_all_dashes(const CsvRow& row, const CellParser& cell_parser) {
  return filled(row) > 1 && std::ranges::all_of(row.cells, [&](const std::string& cell) {
           return cell.empty() ||
                  (cell.find_first_not_of('-') == std::string::npos && !cell_parser.is_users_missing(cell));
         });
}

}  // namespace

void check_encoding(const TextWindow& text, std::string_view part) {
  if (part.find('\0') != std::string_view::npos) {
    throw DataError(
        message("{} holds NUL bytes, so it is not a table of UTF-8 text; if it is UTF-16, use `encoding = utf-16`",
                text.path()));
  }
  if (is_utf8(part)) return;
  while (is_utf8(part.substr(0, line_length(part)))) part.remove_prefix(line_length(part));
  throw DataError(
      message("{}: the text is not UTF-8; name its encoding, like `encoding = windows-1252`", text.place(part)));
}

void check_stray_quote(const TextWindow& text, std::string_view cell, const FileOptions& options) {
  if (cell.empty() || options.quote) return;
  throw DataError(message(R"({}: the cell that starts {} does not end at a closing quote; use `escape = '\\'` if that )"
                          R"(marks quotes inside cells, `quote = 0` if no cell is quoted, `quote = '"'` to read it )"
                          "without its first two quotes, or check `delimiter`",
                          text.place(cell), quote(cell)));
}

Dialect read_dialect(TextWindow& text, const FileOptions& options, const CellParser& cell_parser) {
  const CsvSyntax given = syntax_of(options, options.delimiter);
  const std::string marks{given.delimiter, given.quote, given.escape, '\n', '\r'};
  if (std::ranges::any_of(marks, [&](char mark) { return mark != '\0' && std::ranges::count(marks, mark) > 1; })) {
    throw UsageError("`delimiter`, `quote` and `escape` must differ, and cannot be line breaks");
  }
  const std::string& path = text.path();
  text.skip_top(options.skip_rows.value_or(0));
  std::string_view top = text.peek_lines(top_bytes);
  if (const std::size_t length = line_length(top); top.starts_with("sep=") && length <= 7) {  // Excel's hint.
    text.consume(length);
    top.remove_prefix(length);
  }
  check_encoding(text, top);
  if (options.delimiter == '\0' && (top.starts_with("{\"") || top.starts_with("[{")))
    throw DataError(message("{} is JSON; save the table as CSV or Parquet", path));
  Split split = best_split(top, path, options);
  if (split.rows.empty()) throw DataError(message("{} has no rows", path));
  const auto lines_before = [&](const CsvRow& row) { return text.lines_before(top.substr(row.begin)); };
  const auto place = [&](const CsvRow& row) { return text.place(top.substr(row.begin)); };
  if (split.rows.back().cells.size() > widest_row) {
    throw LimitError(
        message("{}: the row has more than the limit of {} columns", place(split.rows.back()), widest_row));
  }
  const CsvRow& first = split.rows[0];
  if (lacks_a_name(split, cell_parser)) {
    if (!std::all_of(split.rows.begin() + 1, split.rows.end(),
                     [](const CsvRow& row) { return row.cells.back().empty(); })) {
      throw DataError(
          message("{}: there are {} names for {} columns; if the first column holds row names, as R writes them, "
                  "name it too; if the line is a title, use `skip_rows = {}`",
                  place(first), split.width - 1, split.width, lines_before(first) + 1));
    }
    split.rows[0].cells.emplace_back();  // Only the rows of data end in a delimiter.
  }
  if (const CsvRow& start = table_start(split, options, cell_parser); &start != &first) {
    throw DataError(
        message("{}: {} does not fill the {} columns that start on line {}; if it is a title or a "
                "comment, use `skip_rows = {}`; if not, check `header`, `delimiter`, `quote` and `decimal`",
                place(first), quote(first.cells[0]), split.width, lines_before(start) + 1, lines_before(start)));
  }
  Dialect dialect{split.delimiter, given.quote, given.escape, first.cells.size(), {}, text.lines_before(top)};
  std::optional<bool> header = options.header;
  if (!header && counts_the_columns(split)) {
    if (std::ranges::find_first_of(first.cells, reference_names(options)) == first.cells.end()) {
      throw DataError(
          message("{}: the row counts the columns, as pandas' header does; use `header = true` if it is one, "
                  "or `header = false` if it is data",
                  place(first)));
    }
    header = true;
  }
  if (!header.value_or(count_words(first, cell_parser) != 0)) return dialect;
  const auto number = std::ranges::find_if(first.cells, [&](const std::string& cell) {
    return !cell_parser.is_missing(cell, CellKind::number) && cell_parser.infer_kind(cell) != CellKind::text;
  });
  if (!header && number != first.cells.end()) {
    if (!starts_with_a_name(split, options, cell_parser)) {
      throw DataError(
          message("{}: the row has words, as a header does, and also {}; use `header = false` if it is "
                  "data, or `header = true` if it names the columns",
                  place(first), quote(*number)));
    }
    warn(options, message("{}: line {} is taken for a header although it holds {}; use `header = false` if it is data, "
                          "or `header = true` to confirm",
                          path, lines_before(first) + 1, quote(*number)));
  }
  if (split.rows.size() > 1 && is_all_dashes(split.rows[1], cell_parser)) {
    throw DataError(
        message("{}: the row has only dashes, as one of units or a rule under the header does; remove it, or use "
                "`missing = {}` if it is data",
                place(split.rows[1]), quote(std::ranges::max(split.rows[1].cells))));
  }
  const RowScan scan = scan_rows(text.edit(top), first.begin, true, syntax_of(options, split.delimiter), 0);
  check_stray_quote(text, scan.stray, options);
  dialect.names = first.cells;
  dialect.lines = text.lines_before(top.substr(first.end));
  text.consume(first.end);
  return dialect;
}

}  // namespace quantbin::detail::files
