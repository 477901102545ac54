module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

/// The columns that are not features: labels, the weight and the group.
export module quantbin.files:roles;

import :options;
import :input;
import :plan;

namespace quantbin::detail::files {

/// Where a batch starts, for messages.
struct BatchPlace {
  std::string_view path;
  std::uint64_t first_row = 0;
};

/// Throws `DataError` about a cell in one of the plan's columns.
[[noreturn]] void refuse_cell(const TablePlan& plan, const BatchPlace& place, std::size_t column, std::uint64_t row,
                              std::string_view problem);

class RoleReader {
 public:
  /// Borrows the plan and the options. Reads all the files once for each label of text whose classes are not given.
  RoleReader(const TablePlan& plan, std::span<const InputFile> files, InputOpener open, const FileOptions& options);
  RoleReader(const RoleReader&) = delete;
  RoleReader& operator=(const RoleReader&) = delete;

  /// From a batch of the plan's columns. Valid until the next call.
  RowData read(const BatchView& batch, const BatchPlace& place);

  void reset();

  /// For each label; empty for one of numbers.
  [[nodiscard]] std::span<const std::vector<std::string>> classes() const { return classes_; }

 private:
  void read_label(std::size_t label, const ColumnView& cells, const BatchPlace& place);
  ArrayView read_weights(std::size_t column, const ColumnView& cells, const BatchPlace& place);
  ArrayView read_groups(std::size_t column, const ColumnView& cells, const BatchPlace& place);

  const TablePlan* plan_;
  const FileOptions* options_;
  std::vector<std::vector<std::string>> classes_;
  std::vector<std::unordered_map<std::string_view, std::size_t>> codes_;  ///< Of `classes_`, which they borrow.
  std::vector<double> labels_;
  std::vector<double> weights_;
  std::vector<std::int64_t> groups_;
  std::optional<std::string> group_name_;
  std::int64_t groups_seen_ = 0;
};

}  // namespace quantbin::detail::files
