#include "parsers.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <ctime>
#include <format>
#include <iomanip>
#include <locale>
#include <quantbin/host/runtime/simd_text.hpp>
#include <sstream>
#include <tuple>
#include <utility>

#include "numbers.hpp"

namespace quantbin::detail::files {
namespace {

bool is_blank(std::string_view line) { return line.find_first_not_of(" \t\r\n\x1a") == std::string_view::npos; }

bool is_line_break(char letter) { return letter == '\n' || letter == '\r'; }

[[gnu::always_inline]] inline std::string_view cell_at(std::string_view text, std::string_view unescaped,
                                                       CellPlace place) {
  std::string_view cell(
      place.begin <= text.size() ? text.data() + place.begin : unescaped.data() + (place.begin - text.size() - 1),
      place.size);
  const auto padding = [](char letter) { return letter == ' ' || letter == '\t'; };
  while (!cell.empty() && padding(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && padding(cell.back())) cell.remove_suffix(1);
  return cell;
}

/// The next quote or escape, or the end of the text.
std::size_t next_mark(std::string_view text, std::size_t from, CsvSyntax syntax) {
  const std::size_t quote = syntax.quote == '\0' ? text.size() : std::min(text.find(syntax.quote, from), text.size());
  return syntax.escape == '\0' ? quote : std::min(text.substr(0, quote).find(syntax.escape, from), quote);
}

/// The end of the text if there is none.
std::size_t closing_quote(std::string_view text, std::size_t opening, CsvSyntax syntax) {
  std::size_t at = next_mark(text, opening + 1, syntax);
  while (at < text.size() && (text[at] != syntax.quote || text.substr(at + 1).starts_with(syntax.quote))) {
    at = next_mark(text, at + 2, syntax);
  }
  return at;
}

bool holds_whole_rows(std::string_view cell, char delimiter, std::size_t width) {
  std::size_t breaks = 0;
  for (std::size_t at = 1; at < cell.size(); ++at)
    breaks += is_line_break(cell[at]) && !is_line_break(cell[at - 1]) ? 1 : 0;
  return breaks != 0 && static_cast<std::size_t>(std::ranges::count(cell, delimiter)) == breaks * (width - 1);
}

/// Splits a text's rows into cells. Only a cell with an escape, a doubled quote or text after its quotes is copied.
class RowSplitter {
 public:
  RowSplitter(std::string_view text, CsvSyntax syntax, std::string& unescaped)
      : text_(text),
        syntax_(syntax),
        unescaped_(&unescaped),
        stops_(text, {syntax.delimiter, '\n', '\r', syntax.escape != '\0' ? syntax.escape : '\n'}) {}

  /// Appends at most `most` cells of the row that starts at `at`, and moves that to its line break. Returns its width.
  std::size_t split(std::size_t& at, std::size_t most, std::vector<CellPlace>& cells) const {
    const std::string_view text = text_;
    for (std::size_t width = 1, begin = at;; ++width) {
      std::size_t end = stops_.find(begin);
      const bool quoted = begin < text.size() && syntax_.quote != '\0' && text[begin] == syntax_.quote;
      CellPlace cell = between(begin, end);
      if (quoted || !ends_cell(end)) std::tie(cell, end) = marked_cell(begin, quoted);
      if (width <= most) cells.push_back(cell);
      if (end == text.size() || text[end] != syntax_.delimiter) {
        at = end;
        return width;
      }
      begin = end + 1;
    }
  }

 private:
  static CellPlace between(std::size_t begin, std::size_t end) {
    return {static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end - begin)};
  }

  [[nodiscard]] bool ends_cell(std::size_t at) const {
    return at == text_.size() || text_[at] == syntax_.delimiter || is_line_break(text_[at]);
  }

  /// A cell with a quote or an escape, and where it ends.
  [[nodiscard]] std::pair<CellPlace, std::size_t> marked_cell(std::size_t at, bool quoted) const {
    if (quoted) {
      const std::size_t mark = next_mark(text_, ++at, syntax_);
      if (mark < text_.size() && text_[mark] == syntax_.quote && ends_cell(mark + 1))
        return {between(at, mark), mark + 1};
    }
    const std::size_t begin = text_.size() + 1 + unescaped_->size();
    for (; at < text_.size() && (quoted || !ends_cell(at)); ++at) {
      const bool is_quote = quoted && text_[at] == syntax_.quote;
      if (is_quote && !text_.substr(at + 1).starts_with(syntax_.quote)) {
        quoted = false;
        continue;
      }
      const bool escapes = is_quote || (syntax_.escape != '\0' && text_[at] == syntax_.escape);
      if (escapes && at + 1 < text_.size()) ++at;
      unescaped_->push_back(text_[at]);
    }
    return {between(begin, text_.size() + 1 + unescaped_->size()), at};
  }

  std::string_view text_;
  CsvSyntax syntax_;
  std::string* unescaped_;
  host::ByteFinder stops_;  ///< Of the characters that end a run of plain text.
};

}  // namespace

RowScan scan_rows(std::span<char> bytes, std::size_t least, bool last, CsvSyntax syntax, std::size_t width) {
  const std::string_view text(bytes.data(), bytes.size());
  const auto line_end = [&](std::size_t from) {
    while (from < text.size() && !is_line_break(text[from])) ++from;
    return std::min(from, text.size());
  };
  const auto pads = [&](char letter) { return (letter == ' ' || letter == '\t') && letter != syntax.delimiter; };
  const auto parts = [&](char letter) { return letter == syntax.delimiter || is_line_break(letter); };
  RowScan scan;
  std::size_t end = line_end(least);
  // One thread scans a whole file, so the usual quotes are checked together, and not cell by cell.
  const bool is_plain =
      next_mark(text.substr(0, end), 0, syntax) == end ||
      (syntax.escape == '\0' && host::has_plain_quotes(text.substr(0, end), syntax.quote, syntax.delimiter));
  for (std::size_t at = 0, mark = 0; !is_plain && (mark = next_mark(text.substr(0, end), at, syntax)) < end;) {
    std::size_t start = mark;
    while (start > at && pads(text[start - 1])) --start;
    const bool opens = text[mark] == syntax.quote && (start == 0 || (start > at && parts(text[start - 1])));
    at = mark + (text[mark] == syntax.quote ? 1 : 2);
    if (opens) {
      // A quote after padding is text, unless it neatly closes on its line.
      const std::size_t close = closing_quote(text, mark, syntax);
      const std::string_view cell = text.substr(mark, close + 1 - mark);
      if (close == text.size() && (start == mark || (!last && line_end(mark) == close))) return {.unended = cell};
      std::size_t after = close + 1;
      while (after < text.size() && pads(text[after])) ++after;
      const bool neat = after == text.size() || (after < text.size() && parts(text[after]));
      if (start == mark || (neat && std::ranges::none_of(cell, is_line_break))) {
        std::swap(bytes[start], bytes[mark]);
        at = close + 1;
        if (scan.spanning.empty() && holds_whole_rows(cell, syntax.delimiter, width)) scan.spanning = cell;
      }
      if (scan.stray.empty() && start == mark && !neat) scan.stray = text.substr(mark, line_end(mark) - mark);
    }
    if (at > end) end = line_end(at);
  }
  // A CR at the very end may be half of a CRLF.
  if (!last && (end == text.size() || text.substr(end) == "\r"))
    return {.unended = text.substr(text.find_last_of("\r\n") + 1)};
  scan.rows = text.substr(0, end + line_length(text.substr(end)));
  return scan;
}

std::vector<CsvRow> first_rows(std::string text, CsvSyntax syntax, std::size_t count) {
  scan_rows(text, text.size(), true, syntax, 1);
  std::string unescaped;
  const RowSplitter splitter(text, syntax, unescaped);
  std::vector<CsvRow> rows;
  std::vector<CellPlace> cells;
  for (std::size_t at = 0; rows.size() < count && (at = text.find_first_not_of("\r\n", at)) != std::string::npos;) {
    CsvRow row{.begin = at};
    cells.clear();
    if (splitter.split(at, widest_row, cells) > widest_row) {
      row.cells.resize(widest_row + 1);
      rows.push_back(std::move(row));
      break;
    }
    row.end = at + line_length(std::string_view(text).substr(at));
    for (const CellPlace cell : cells) row.cells.emplace_back(cell_at(text, unescaped, cell));
    if (!std::ranges::all_of(row.cells, is_blank)) rows.push_back(std::move(row));
  }
  return rows;
}

std::optional<CsvBlock::Ragged> CsvBlock::parse(std::string_view text, CsvSyntax syntax, std::size_t width) {
  text_ = text;
  width_ = width;
  unescaped_.clear();
  cells_.clear();
  ends_.clear();
  const RowSplitter splitter(text, syntax, unescaped_);
  for (std::size_t at = 0; at < text.size(); at += line_length(text.substr(at))) {
    const std::size_t begin = at;
    const std::size_t found = splitter.split(at, width, cells_);
    if (found == width) ends_.push_back(static_cast<std::uint32_t>(at));
    cells_.resize(rows() * width);
    if (found != width && !is_blank(text.substr(begin, at - begin))) return Ragged{begin, found};
  }
  return std::nullopt;
}

void CsvBlock::column(std::size_t position, std::vector<std::string_view>& cells) const {
  cells.resize(rows());
  for (std::size_t row = 0; row < cells.size(); ++row)
    cells[row] = cell_at(text_, unescaped_, cells_[row * width_ + position]);
}

std::vector<bool> CsvBlock::empty_rows() const {
  const auto is_empty = [this](CellPlace cell) { return cell_at(text_, unescaped_, cell).empty(); };
  std::vector<bool> empty;
  for (std::size_t row = 0; row < rows(); ++row) {
    const bool blank_line = ends_[row] == 0 || is_line_break(text_[ends_[row] - 1]);
    if ((width_ == 1 && !blank_line) || !std::ranges::all_of(std::span(cells_).subspan(row * width_, width_), is_empty))
      continue;
    empty.resize(rows());
    empty[row] = true;
  }
  return empty;
}

void CsvBlock::drop_rows(const std::vector<bool>& dropped) {
  if (dropped.empty()) return;
  std::size_t kept = 0;
  for (std::size_t row = 0; row < rows(); ++row) {
    if (dropped[row]) continue;
    std::memmove(&cells_[kept * width_], &cells_[row * width_], width_ * sizeof(CellPlace));
    ends_[kept++] = ends_[row];
  }
  ends_.resize(kept);
}

bool is_utf8(std::string_view text) {
  if (host::is_ascii(text)) return true;  // Many times faster.
  const std::span bytes(reinterpret_cast<const char8_t*>(text.data()), text.size());
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state{};
  return std::cmp_equal(utf8.length(state, bytes.data(), bytes.data() + bytes.size(), bytes.size()), bytes.size());
}

std::function<bool(std::string_view, std::int64_t&)> time_parser(const std::string& pattern) {
  return [pattern](std::string_view text, std::int64_t& seconds) {
    const std::string cell(text);
    std::tm time{};
    time.tm_year = 70;
    time.tm_mday = 1;
    if (strptime(cell.c_str(), pattern.c_str(), &time) != cell.c_str() + cell.size()) return false;
    const int year = time.tm_year + 1900;
    if (year < 100 && cell.find(std::format("{:04}", year)) == std::string::npos) return false;
    const std::chrono::year_month_day date = std::chrono::year(year) / (time.tm_mon + 1) / time.tm_mday;
    const std::int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
    seconds = ((days * 24 + time.tm_hour) * 60 + time.tm_min) * 60 + time.tm_sec - time.tm_gmtoff;
    return date.ok();
  };
}

bool writes_unordered_numbers(const std::string& pattern) {
  std::vector<std::string> written;
  for (const auto& [year, month, day] : {std::array{101, 0, 28}, std::array{101, 11, 27}, std::array{102, 0, 26}}) {
    std::tm time{};
    time.tm_year = year;
    time.tm_mon = month;
    time.tm_mday = day;
    written.push_back((std::ostringstream() << std::put_time(&time, pattern.c_str())).str());
  }
  return written[0].find_first_not_of("0123456789") == std::string::npos && !std::ranges::is_sorted(written);
}

}  // namespace quantbin::detail::files
