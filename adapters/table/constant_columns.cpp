// Columns that have one value in all of a file: its `key=value` folders, and those that it lacks.

module;
#include <algorithm>
#include <charconv>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.files;

namespace quantbin::detail::files {
namespace {

/// Writers put `%2F` and the like for the characters that a folder's name cannot have.
std::string percent_decoded(std::string_view name) {
  std::string text;
  for (std::size_t at = 0; at < name.size(); ++at) {
    unsigned char code = 0;
    const char* digits = name.data() + at + 1;
    const bool escaped =
        name[at] == '%' && at + 2 < name.size() && std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    text += escaped ? static_cast<char>(code) : name[at];
    if (escaped) at += 2;
  }
  return text;
}

class ConstantColumns final : public Input {
 public:
  ConstantColumns(std::unique_ptr<Input> input, const InputFile& file, const FileOptions& options)
      : input_(std::move(input)), path_(file.path), plain_{.missing = options.missing}, cell_parser_(plain_) {
    names = input_->names;
    index_columns = input_->index_columns;
    for (std::string_view rest = file.folders; !rest.empty();) {
      const std::string_view folder = rest.substr(0, rest.find('/'));
      rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
      const std::size_t equals = folder.find('=');
      std::string key = percent_decoded(folder.substr(0, equals));
      if (names.empty() || equals == std::string_view::npos || std::ranges::count(names, key) != 0) continue;
      names.push_back(std::move(key));
      values_.push_back(percent_decoded(folder.substr(equals + 1)));
    }
    width = input_->width + values_.size();
  }

  void count_types(std::span<const ColumnRequest> columns, std::span<TypeCounts> all_counts) override {
    std::vector<TypeCounts> own_counts;
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (is_own(columns[column])) {
        own_counts.push_back(std::move(all_counts[column]));
      } else {
        cell_parser_.count(value_of(columns[column]), all_counts[column]);
      }
    }
    input_->count_types(own_among(columns), own_counts);
    for (std::size_t column = 0, own = 0; column < columns.size(); ++column) {
      if (is_own(columns[column])) all_counts[column] = std::move(own_counts[own++]);
    }
  }

  std::optional<BatchView> next(std::span<const ColumnRequest> requests) override {
    if (views_.empty()) {
      views_.resize(requests.size());
      own_ = own_among(requests);
      for (const ColumnRequest& request : requests) {
        if (!is_own(request)) constants_.emplace_back(cell_parser_, request, true);
      }
    }
    std::optional<BatchView> batch = input_->next(own_);
    if (!batch) return batch;
    for (std::size_t column = 0, own = 0; column < requests.size(); ++column) {
      const ColumnRequest& request = requests[column];
      views_[column] = is_own(request) ? batch->columns[own++] : repeat(constants_[column - own], request, batch->rows);
    }
    batch->cols = views_.size();
    batch->columns = views_;
    return batch;
  }

  std::size_t list_length(std::size_t position) override {
    return position < input_->width ? input_->list_length(position) : 0;
  }

  [[nodiscard]] std::uint64_t position() const override { return input_->position(); }

 private:
  [[nodiscard]] bool is_own(const ColumnRequest& request) const { return request.position < input_->width; }

  [[nodiscard]] std::vector<ColumnRequest> own_among(std::span<const ColumnRequest> requests) const {
    std::vector<ColumnRequest> own(requests.begin(), requests.end());
    std::erase_if(own, [this](const ColumnRequest& request) { return !is_own(request); });
    return own;
  }

  /// A null pointer if it is missing.
  [[nodiscard]] std::string_view value_of(const ColumnRequest& request) const {
    if (request.position == nowhere) return {};
    const std::string_view value = values_[request.position - input_->width];
    return value == "__HIVE_DEFAULT_PARTITION__" ? std::string_view() : value;
  }

  ColumnView repeat(CellColumn& column, const ColumnRequest& request, std::size_t count) {
    cells_.assign(count, value_of(request));
    std::size_t bad_row = 0;
    if (const std::optional<ColumnView> view = column.read(cells_, bad_row)) return *view;
    throw DataError(
        message("{}: its folder's value {} is not a plain number or date like the rest of {}; use `missing` "
                "or `categorical`",
                path_, quote(cells_[0]), describe_column(names, request.position)));
  }

  std::unique_ptr<Input> input_;
  std::string path_;
  FileOptions plain_;  ///< A text file's marks do not apply here.
  CellParser cell_parser_;
  std::vector<std::string> values_;
  std::vector<ColumnRequest> own_;
  std::vector<CellColumn> constants_;
  std::vector<std::string_view> cells_;
  std::vector<ColumnView> views_;
};

}  // namespace

std::unique_ptr<Input> with_constant_columns(std::unique_ptr<Input> input, const InputFile& file,
                                             const FileOptions& options) {
  return std::make_unique<ConstantColumns>(std::move(input), file, options);
}

}  // namespace quantbin::detail::files
