module;
#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <vector>

#include "../table/numbers.hpp"

module quantbin.files;

import :plan;

namespace quantbin::detail::files {
namespace {

/// The rows that one task parses.
struct ParsedLines {
  SparseRows rows;
  std::uint32_t positions = 0;  ///< One more than the highest.
  std::string_view too_long;    ///< The first cell with an integer that a double does not keep.
};

/// Takes the next word off a line; empty at its end or at a comment.
std::string_view take_word(std::string_view& line) {
  const auto blank = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n'; };
  const auto first = std::ranges::find_if_not(line, blank);
  const auto last = std::find_if(first, line.end(), [&](char letter) { return blank(letter) || letter == '#'; });
  line = {last, line.end()};
  return {first, last};
}

/// Nothing unless the word starts with `index:`.
std::optional<std::uint64_t> index_of(std::string_view word) {
  const std::size_t colon = word.find(':');
  std::uint64_t index = 0;
  if (colon == std::string_view::npos || !parse_number(word.substr(0, colon), index)) return std::nullopt;
  return index;
}

class LibsvmInput final : public Input {
 public:
  LibsvmInput(TextWindow text, const FileOptions& options)
      : text_(std::move(text)), options_(&options), selection_(options), host_(reading_threads(options)) {
    sparse = true;
    if (!options.labels.empty() || !options.weight.empty() || !options.group.empty() || !options.text.empty()) {
      throw UsageError(
          message("{} is LIBSVM, whose lines give their own label and qid, and hold no text; `labels`, `weight`, "
                  "`group` and `text` do not apply, but `weight_file` and `group_file` do",
                  text_.path()));
    }
    text_.skip_top(options.skip_rows.value_or(0));
  }

  void count_types(std::span<const ColumnRequest>, std::span<TypeCounts>) override {}

  std::optional<BatchView> next(std::span<const ColumnRequest>) override {
    text_.consume(window_.size());
    window_ = text_.peek_lines(options_->batch_bytes);
    if (window_.empty()) return std::nullopt;
    std::vector<std::string_view> texts;
    for (std::string_view rest = window_; !rest.empty(); rest.remove_prefix(texts.back().size())) {
      const std::size_t least = std::min(rest.size(), piece_bytes);
      texts.push_back(rest.substr(0, least + line_length(rest.substr(least))));
      find_first_row(texts.back());
    }
    pieces_.resize(texts.size());
    host_.parallel_for(texts.size(), [&](std::size_t piece, unsigned) { parse(texts[piece], pieces_[piece]); });
    sparse_rows.clear();
    for (const ParsedLines& piece : pieces_) sparse_rows.append(piece.rows);
    if (sparse_rows.rounded && sparse_rows.integers.size() != sparse_rows.values.size()) {
      refuse(std::ranges::find_if(pieces_, [](const ParsedLines& piece) { return piece.rows.rounded; })->too_long,
             "has more digits than a double keeps, and not all of the file's values are int64; "
             "`doubles` with its position rounds it");
    }
    const std::uint64_t cols =
        selection_.features(std::ranges::max_element(pieces_, {}, &ParsedLines::positions)->positions);
    if (cols > most_features_) {
      warn(*options_,
           message("{} has indices beyond the reference's {} features, which are left out; check `index_base`",
                   text_.path(), most_features_));
    }
    sparse_rows.cols = std::min(cols, most_features_);
    return sparse_rows.view();
  }

  [[nodiscard]] std::uint64_t position() const override { return text_.position(); }

 private:
  /// `word` lies in the window.
  template <class Fault = DataError>
  [[noreturn]] void refuse(std::string_view word, std::string_view problem) const {
    throw Fault(message("{}: {} {}", text_.place(word), quote(word), problem));
  }

  /// The file's first row decides whether all have a weight, and a qid.
  void find_first_row(std::string_view text) {
    for (; !grouped_ && !text.empty(); text.remove_prefix(line_length(text))) {
      std::string_view line = text.substr(0, line_length(text));
      const std::string_view label = take_word(line);
      if (label.empty()) continue;
      const std::string_view word = take_word(line);
      grouped_ = word.starts_with("qid:");
      weighted_ = label.find(':') != std::string_view::npos;
      const std::optional<std::uint64_t> as_index = index_of(label);
      if (!as_index || index_of(word) <= as_index) continue;
      warn(*options_, message("{}: {} is read as label:weight; if it is a feature, start each line with a label",
                              text_.place(label), quote(label)));
    }
  }

  void parse_label(std::string_view word, SparseRows& out) const {
    const std::size_t colon = word.find(':');
    if (word.find(',') != std::string_view::npos) {
      refuse(word, "is a list of labels; keep one on each line, or save the table with a column for each");
    }
    if (!parse_number(word.substr(0, colon), out.labels.emplace_back())) {
      refuse(word, "is not a label; each line starts with a number");
    }
    if ((colon != std::string_view::npos) != weighted_) {
      refuse(word, "starts a row that differs from the first in having label:weight");
    }
    if (!weighted_) return;
    double& weight = out.weights.emplace_back();
    if (!parse_number(word.substr(colon + 1), weight) || !std::isfinite(weight) || weight < 0) {
      refuse(word, "is not label:weight with a finite weight >= 0");
    }
  }

  void parse(std::string_view text, ParsedLines& piece) const {
    SparseRows& out = piece.rows;
    out.clear();
    piece.positions = 0;
    std::vector<std::uint32_t> seen;
    while (!text.empty()) {
      std::string_view line = text.substr(0, line_length(text));
      text.remove_prefix(line.size());
      const std::string_view label = take_word(line);
      if (label.empty()) continue;
      parse_label(label, out);
      std::string_view word = take_word(line);
      if (word.starts_with("qid:") != grouped_)
        refuse(label, "starts a row that differs from the first in having a qid");
      if (word.starts_with("qid:")) {
        if (!parse_number(word.substr(4), out.groups.emplace_back())) refuse(word, "is not an integer qid");
        word = take_word(line);
      }
      seen.clear();
      for (; !word.empty(); word = take_word(line)) seen.push_back(parse_cell(word, piece));
      if (!std::ranges::is_sorted(seen)) std::ranges::sort(seen);
      if (const auto twice = std::ranges::adjacent_find(seen); twice != seen.end()) {
        refuse(label, message("starts a row in which index {} is repeated", *twice + index_base_));
      }
      if (!seen.empty()) piece.positions = std::max(piece.positions, seen.back() + 1);
      out.offsets.push_back(out.indices.size());
    }
  }

  /// Returns the cell's position.
  std::uint32_t parse_cell(std::string_view word, ParsedLines& piece) const {
    SparseRows& out = piece.rows;
    const std::size_t colon = word.find(':');
    std::uint64_t index = 0;
    if (colon == std::string_view::npos || !parse_number(word.substr(0, colon), index))
      refuse(word, "is not index:value");
    if (index < index_base_) refuse(word, "has index 0; use `index_base = 0`");
    if (index - index_base_ >= max_features) {
      refuse<LimitError>(word, message("is beyond the limit of {} features", max_features));
    }
    const auto position = static_cast<std::uint32_t>(index - index_base_);
    const std::optional<std::uint32_t> feature = selection_.feature(position);
    if (!feature || *feature >= most_features_) return position;
    const std::string_view text = word.substr(colon + 1);
    const bool single = *feature < types_.size() && types_[*feature].domain == Domain::f32;
    const bool rounded = selection_.is_double(position);
    std::int64_t integer = 0;
    double value = 0;
    if (float narrow = 0; single && parse_number(text, narrow)) {
      value = narrow;
    } else if (!rounded && out.integers.size() == out.values.size() && parse_number(text, integer)) {
      out.integers.push_back(integer);
      value = static_cast<double>(integer);
    } else if (!parse_number(text, value)) {
      if (std::ranges::count(options_->missing, text) == 0) {
        refuse(word, message("has a value that is not a number; if it means missing, use `missing = {}`", quote(text)));
      }
      value = std::numeric_limits<double>::quiet_NaN();
    }
    const bool floating = single || rounded || (*feature < types_.size() && types_[*feature].domain == Domain::f64);
    if (!floating && !out.rounded && loses_digits(text, value)) {
      out.rounded = true;
      piece.too_long = word;
    }
    out.indices.push_back(*feature);
    out.values.push_back(value);
    return position;
  }

  TextWindow text_;
  const FileOptions* options_;
  SparseSelection selection_;
  std::uint32_t index_base_ = options_->index_base.value_or(0);
  std::span<const FeatureType> types_ = reference_types(*options_);
  std::uint64_t most_features_ = types_.empty() || options_->may_widen ? max_features : types_.size();
  Host host_;
  std::string_view window_;
  std::optional<bool> grouped_;
  bool weighted_ = false;
  std::vector<ParsedLines> pieces_;
};

}  // namespace

void SparseRows::clear() {
  offsets.resize(1);
  indices.clear();
  values.clear();
  integers.clear();
  labels.clear();
  weights.clear();
  groups.clear();
  cols = 0;
  rounded = false;
}

bool SparseRows::can_append(const SparseRows& more) const {
  const bool whole = integers.size() == values.size() && more.integers.size() == more.values.size();
  return labels.empty() || (weights.empty() == more.weights.empty() && groups.empty() == more.groups.empty() &&
                            (whole || (!rounded && !more.rounded)));
}

void SparseRows::append(const SparseRows& more) {
  const auto extend = [](auto& ours, const auto& theirs) { ours.insert(ours.end(), theirs.begin(), theirs.end()); };
  for (const std::uint64_t offset : std::span(more.offsets).subspan(1)) offsets.push_back(indices.size() + offset);
  if (integers.size() == values.size()) extend(integers, more.integers);
  extend(indices, more.indices);
  extend(values, more.values);
  extend(labels, more.labels);
  extend(weights, more.weights);
  extend(groups, more.groups);
  cols = std::max(cols, more.cols);
  rounded = rounded || more.rounded;
}

BatchView SparseRows::view() const {
  return {.layout = BatchLayout::sparse,
          .rows = labels.size(),
          .cols = cols,
          .sparse = {ArrayView::of(offsets), ArrayView::of(indices),
                     integers.size() == values.size() ? ArrayView::of(integers) : ArrayView::of(values)},
          .row_data = {.weights = ArrayView::of(weights),
                       .groups = ArrayView::of(groups),
                       .labels = MatrixView::row_major(labels.data(), labels.size(), 1)}};
}

std::unique_ptr<Input> open_libsvm(TextWindow text, const FileOptions& options) {
  return std::make_unique<LibsvmInput>(std::move(text), options);
}

}  // namespace quantbin::detail::files
