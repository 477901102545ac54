module;
#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../table/numbers.hpp"
#include "../table/parsers.hpp"
#include "../table/type_inference.hpp"

module quantbin.files;

namespace quantbin::detail::files {
namespace {

/// Whole rows that one task parses and converts.
struct Piece {
  std::string_view text{};
  CsvBlock block{};
  std::size_t lines = 0;
  std::size_t first_row = 0;  ///< In the batch.
  std::vector<bool> empty_rows{};
  std::vector<std::pair<std::size_t, std::size_t>> stops{};  ///< Row and column, where reading a column stopped.

  [[nodiscard]] bool has_row_per_line() const { return block.rows() == lines && empty_rows.empty(); }
};

/// Cuts the stream into pieces at row ends; then the pieces are split into cells and converted, in parallel.
class CsvInput final : public Input {
 public:
  CsvInput(TextWindow text, const FileOptions& options)
      : text_(std::move(text)),
        options_(&options),
        cell_parser_(options),
        host_(reading_threads(options)),
        keep_empty_rows_(options.keep_empty_rows) {
    Dialect dialect = read_dialect(text_, options, cell_parser_);
    names = std::move(dialect.names);
    width = dialect.width;
    syntax_ = {dialect.delimiter, dialect.quote, dialect.escape};
    header_lines_ = dialect.lines;
    // pandas and R write the rows' names first, under no name; pandas reads that back as `Unnamed: 0`.
    for (std::size_t at = 0; at + 1 < names.size() && (names[at].empty() || names[at] == message("Unnamed: {}", at));)
      index_columns.push_back(at++);
  }

  void count_types(std::span<const ColumnRequest> columns, std::span<TypeCounts> all_counts) override {
    for (std::size_t size = piece_bytes; !std::ranges::all_of(all_counts, &TypeCounts::settled) && load(size);) {
      host_.parallel_for(pieces_.size(), [&](std::size_t piece, unsigned) { parse(pieces_[piece]); });
      if (options_->poll) options_->poll();
      host_.parallel_for(columns.size(), [&](std::size_t column, unsigned worker) {
        for (std::size_t piece = 0; piece < pieces_.size() && !all_counts[column].settled(); ++piece) {
          pieces_[piece].block.column(columns[column].position, cells_[worker]);
          for (const std::string_view cell : cells_[worker]) cell_parser_.count(cell, all_counts[column]);
        }
      });
      size = std::min(4 * size, options_->batch_bytes);
    }
  }

  std::optional<BatchView> next(std::span<const ColumnRequest> requests) override {
    if (!load(options_->batch_bytes)) return std::nullopt;
    for (std::size_t column = columns_.size(); column < requests.size(); ++column) {
      columns_.emplace_back(cell_parser_, requests[column]);
    }
    std::vector<std::size_t> pending(requests.size());
    std::iota(pending.begin(), pending.end(), std::size_t{0});
    // Cells are converted while they are in cache, as long as each line proves to be a row.
    std::size_t count = lines_are_rows_ ? place_rows([](const Piece& piece) { return piece.lines; }) : 0;
    host_.parallel_for(pieces_.size(), [&](std::size_t at, unsigned worker) {
      parse(pieces_[at]);
      if (lines_are_rows_ && pieces_[at].has_row_per_line()) convert(pieces_[at], requests, pending, worker);
    });
    lines_are_rows_ = lines_are_rows_ && std::ranges::all_of(pieces_, &Piece::has_row_per_line);
    settle_empty_rows();
    if (last_window_ && width > 1) refuse_total(pieces_.back());
    if (!requests.empty() &&
        std::ranges::all_of(requests, [](const ColumnRequest& request) { return request.kind == CellKind::text; })) {
      for (const Piece& piece : pieces_) refuse_header(piece, requests.front());
    }
    if (lines_are_rows_) {
      pending = widen(requests);
    } else {
      count = place_rows([](const Piece& piece) { return piece.block.rows(); });
    }
    for (; !pending.empty(); pending = widen(requests)) {
      host_.parallel_for(pieces_.size(),
                         [&](std::size_t at, unsigned worker) { convert(pieces_[at], requests, pending, worker); });
    }
    views_.resize(columns_.size());
    host_.parallel_for(columns_.size(),
                       [&](std::size_t column, unsigned) { views_[column] = columns_[column].finish(); });
    return BatchView{.layout = BatchLayout::columns, .rows = count, .cols = views_.size(), .columns = views_};
  }

  [[nodiscard]] std::uint64_t position() const override { return text_.position(); }

 private:
  /// Replaces the pieces by those of about `size` more bytes. False at the end.
  bool load(std::size_t size) {
    cells_.resize(host_.concurrency());  // That of the caller's arena, which may change.
    for (const Piece& piece : pieces_) text_.consume(piece.text.size(), piece.lines);
    // Each column costs a little for every piece, so those of a wide file are longer.
    const std::size_t least = std::min(std::max(piece_bytes, 64 * width), size / 4);
    std::vector<std::string_view> texts;
    for (; texts.empty(); size = std::min(2 * size, longest_line + least)) {
      const std::string_view ahead = text_.peek(size);
      window_ = ahead.substr(0, size);
      last_window_ = text_.ended() && ahead.size() <= size;
      if (window_.empty()) break;
      texts = cut_window(least);
    }
    pieces_.resize(texts.size());
    host_.parallel_for(texts.size(), [&](std::size_t at, unsigned) {
      pieces_[at].text = texts[at];
      pieces_[at].lines = count_lines(texts[at]) + (texts[at].ends_with('\n') || texts[at].ends_with('\r') ? 0 : 1);
    });
    return !pieces_.empty();
  }

  /// Gives the pieces their places in the batch, and returns its size.
  std::size_t place_rows(std::size_t (*rows_of)(const Piece&)) {
    std::size_t count = 0;
    for (Piece& piece : pieces_) piece.first_row = std::exchange(count, count + rows_of(piece));
    for (CellColumn& column : columns_) column.resize(count);
    return count;
  }

  /// Leaves out the last rows unless the stream ends with them.
  std::vector<std::string_view> cut_window(std::size_t least) {
    std::vector<std::string_view> texts;
    for (std::string_view rest = window_; !rest.empty(); rest.remove_prefix(texts.back().size())) {
      const RowScan scan = scan_rows(text_.edit(rest), least, last_window_, syntax_, width);
      if (scan.rows.empty()) {
        if (last_window_ || rest.size() >= longest_line + least) refuse_unended(scan.unended);
        break;
      }
      check_quotes(scan);
      texts.push_back(scan.rows);
    }
    return texts;
  }

  [[noreturn]] void refuse_unended(std::string_view rest) const {
    constexpr const char* advice =
        "is a quote left open? Inside a quoted cell, a quote is written twice; if no cell is quoted, use `quote = 0`";
    if (last_window_) throw DataError(message("{}: the row never ends; {}", text_.place(rest), advice));
    throw LimitError(
        message("{}: the row is longer than the limit of {} MiB; {}", text_.place(rest), longest_line >> 20U, advice));
  }

  void check_quotes(const RowScan& scan) {
    check_stray_quote(text_, scan.stray, *options_);
    if (scan.spanning.empty() || std::exchange(warned_of_quotes_, true)) return;
    warn(*options_, message("{}: the quoted cell {} takes in lines that look like rows; if they are, and no cell is "
                            "quoted, use `quote = 0`",
                            text_.place(scan.spanning), quote(scan.spanning)));
  }

  void parse(Piece& piece) const {
    const std::string_view text = piece.text;
    if (!is_utf8(text)) check_encoding(text_, text);
    if (const std::optional<CsvBlock::Ragged> ragged = piece.block.parse(text, syntax_, width)) {
      const std::string_view row = text.substr(ragged->offset);
      throw DataError(
          message("{}: ragged row {} has {} cells, not {}; give every row the same number and quote "
                  "cells that hold the delimiter, or check `delimiter`, `decimal` and `skip_rows`",
                  text_.place(row), quote(row.substr(0, row.find_first_of("\r\n"))), ragged->width, width));
    }
    piece.empty_rows = piece.block.empty_rows();
  }

  /// Whether each column has an empty cell in a row that is not all empty.
  bool every_column_has_gaps() {
    const auto has_gap = [&](const Piece& piece, std::size_t column) {
      piece.block.column(column, cells_[0]);
      return std::ranges::count(cells_[0], "") > std::count(piece.empty_rows.begin(), piece.empty_rows.end(), true);
    };
    for (std::size_t column = 0; column < width; ++column) {
      if (std::ranges::none_of(pieces_, [&](const Piece& piece) { return has_gap(piece, column); })) return false;
    }
    return true;
  }

  /// Spreadsheets save a blank row as bare delimiters, and so do programs a row of missing values. In a lone column
  /// both are blank lines.
  void settle_empty_rows() {
    const char* rows_are = width > 1 ? "rows of nothing but delimiters" : "blank lines";
    for (Piece& piece : pieces_) {
      const std::vector<bool>& empty = piece.empty_rows;
      auto row = empty.begin();
      std::string place;  // Of the table's first such row, if this piece has it.
      if (!keep_empty_rows_ && !empty.empty()) {
        row = std::find(empty.begin(), empty.end(), true);
        place = text_.place(piece.text.substr(piece.block.end_of(static_cast<std::size_t>(row - empty.begin()))));
        // A row without its label, weight or group cannot be data.
        const bool has_roles = !options_->labels.empty() || !options_->weight.empty() || !options_->group.empty();
        keep_empty_rows_ = !has_roles && width > 1 && every_column_has_gaps();
        if (!has_roles && !*keep_empty_rows_) skipped_row_ = place;
        // Rows that are read for their features alone are being scored, and the results must line up with them.
        if (!skipped_row_.empty() && width > 1 && options_->features_only) refuse_empty_rows(rows_are);
      }
      const bool has_data = empty.empty() ? piece.block.rows() != 0 : std::find(row, empty.end(), false) != empty.end();
      if (has_data && !skipped_row_.empty()) refuse_empty_rows(rows_are);
      if (!place.empty()) {
        warn(*options_,
             message("{}: {} are {}", place, rows_are,
                     keep_empty_rows_ == true ? "kept as missing values; `keep_empty_rows = false` skips them"
                                              : "skipped; `keep_empty_rows = true` keeps them as missing values"));
      }
      if (!keep_empty_rows_.value_or(true)) piece.block.drop_rows(empty);
    }
  }

  [[noreturn]] void refuse_empty_rows(const char* rows_are) const {
    throw DataError(
        message("{}: {} may be data or padding; `keep_empty_rows = true` reads them as missing values, and "
                "`keep_empty_rows = false` skips them",
                skipped_row_, rows_are));
  }

  /// A spreadsheet's row of sums would be taken for data. The word is a category if other rows have it too.
  void refuse_total(const Piece& last) {
    if (last.block.rows() == 0) return;
    last.block.column(0, cells_[0]);
    const std::string_view cell = cells_[0].back();
    if (!same_letters(cell, "total") && !same_letters(cell, "totals") && !same_letters(cell, "grand total")) return;
    const std::string column = names.empty() || names[0].empty() ? "0" : names[0];
    const auto is_first = [&](const std::string& given) { return given == column || given == "0"; };
    if (std::ranges::count(cells_[0], cell) > 1 || std::ranges::any_of(options_->text, is_first)) return;
    throw DataError(
        message("{}: the last row starts with {}; remove it if it sums the others, or use `text = {}` if "
                "it is data",
                text_.path(), quote(cell), quote(column)));
  }

  /// Where all columns in use are text, no cell of a repeated header fails to convert.
  void refuse_header(const Piece& piece, const ColumnRequest& request) {
    if (names.size() < 2) return;
    std::vector<std::size_t> alike(piece.block.rows());
    std::iota(alike.begin(), alike.end(), std::size_t{0});
    for (std::size_t position = 0; position < width && !alike.empty(); ++position) {
      piece.block.column(position, cells_[0]);
      std::erase_if(alike, [&](std::size_t row) { return cells_[0][row] != names[position]; });
    }
    if (!alike.empty()) refuse(piece, alike.front(), request);
  }

  void convert(Piece& piece, std::span<const ColumnRequest> requests, std::span<const std::size_t> pending,
               unsigned worker) {
    piece.stops.clear();
    for (const std::size_t column : pending) {
      piece.block.column(requests[column].position, cells_[worker]);
      const std::size_t row = columns_[column].put(cells_[worker], piece.first_row);
      if (row != piece.block.rows()) piece.stops.emplace_back(row, column);
    }
  }

  /// Returns the columns that moved on to a wider type, and so need converting again.
  std::vector<std::size_t> widen(std::span<const ColumnRequest> requests) {
    std::vector<std::size_t> widened;
    std::vector<bool> seen(columns_.size());
    for (Piece& piece : pieces_) {
      std::ranges::sort(piece.stops);
      for (const auto& [row, column] : piece.stops) {
        if (seen[column]) continue;
        piece.block.column(requests[column].position, cells_[0]);
        if (!columns_[column].widen(cells_[0][row])) refuse(piece, row, requests[column]);
        seen[column] = true;
        widened.push_back(column);
      }
    }
    return widened;
  }

  [[noreturn]] void refuse(const Piece& piece, std::size_t row, const ColumnRequest& request) {
    piece.block.column(request.position, cells_[0]);
    const std::string_view cell = cells_[0][row];
    const std::uint64_t before = text_.lines_before(piece.text.substr(piece.block.end_of(row)));
    const bool named = !names.empty() && !names[request.position].empty();
    std::string problem = cell_parser_.complaint(
        cell, request.kind, named ? quote(names[request.position]) : std::to_string(request.position));
    if (named && cell == names[request.position]) {
      problem = "repeats the header; give the files that were joined here as separate inputs";
    } else if (before < header_lines_ + 3 && cell_parser_.infer_kind(cell) == CellKind::text) {
      problem += message("; if this line is the header, use `header = true` `skip_rows = {}`", before);
    }
    throw DataError(message("{}, line {}, {}: {} {}", text_.path(), before + 1,
                            describe_column(names, request.position), quote(cell), problem));
  }

  TextWindow text_;
  const FileOptions* options_;
  CellParser cell_parser_;
  Host host_;
  std::vector<std::vector<std::string_view>> cells_;  ///< Scratch for each worker.
  std::optional<bool> keep_empty_rows_;
  std::string skipped_row_;  ///< The place of an empty row that is skipped only if no data follows it.
  CsvSyntax syntax_;
  bool warned_of_quotes_ = false;
  std::uint64_t header_lines_ = 0;
  std::string_view window_;
  bool last_window_ = false;
  bool lines_are_rows_ = true;
  std::vector<Piece> pieces_;
  std::vector<CellColumn> columns_;
  std::vector<ColumnView> views_;
};

}  // namespace

std::unique_ptr<Input> open_csv(TextWindow text, const FileOptions& options) {
  return std::make_unique<CsvInput>(std::move(text), options);
}

}  // namespace quantbin::detail::files
