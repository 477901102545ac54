module;
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

/// Which columns of the files play which role, and as what they are read.
export module quantbin.files:plan;

import :options;
import :input;

namespace quantbin::detail::files {

struct TablePlan {
  std::vector<std::string> header{};  ///< The first file's.
  std::size_t width = 0;
  bool sparse = false;
  std::vector<ColumnRequest> columns{};  ///< The features, then the labels, the weight and the group.
  std::size_t features = 0;
  std::vector<bool> categorical{};   ///< One for each of `columns`.
  std::vector<std::string> names{};  ///< Of the features, or empty.
};

/// Gives the first file's columns their roles.
TablePlan select_columns(const Input& first, const std::string& path, const FileOptions& options);

/// The plan's columns, at their positions in any of the files.
std::vector<ColumnRequest> locate_columns(const TablePlan& plan, const Input& input, const std::string& path,
                                          const FileOptions& options);

/// Selects the columns, and reads as much of the files as it takes to type them.
TablePlan plan_table(std::span<const InputFile> files, InputOpener open, const FileOptions& options);

/// The same selection for a sparse file, whose width is not known and whose columns have only positions.
class SparseSelection {
 public:
  explicit SparseSelection(const FileOptions& options);

  [[nodiscard]] std::optional<std::uint32_t> feature(std::uint32_t position) const;

  /// The number of features among the first `positions` columns; all of them if they were listed.
  [[nodiscard]] std::uint32_t features(std::uint32_t positions) const;

  [[nodiscard]] const std::vector<std::uint64_t>& categorical() const { return categorical_; }
  [[nodiscard]] bool is_double(std::uint32_t position) const { return doubles_.contains(position); }

 private:
  std::map<std::uint32_t, std::uint32_t> listed_;
  std::vector<std::uint32_t> ignored_;
  std::vector<std::uint64_t> categorical_;
  std::set<std::uint32_t> doubles_;
};

}  // namespace quantbin::detail::files
