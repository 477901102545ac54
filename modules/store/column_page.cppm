module;
#include <cstddef>
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <string_view>
#include <vector>

export module quantbin.store:column_page;

import quantbin.policies;
import :raw_page;

export namespace quantbin {

/// One feature's cells in a `ColumnPage`, which they borrow from.
struct ColumnEntries {
  std::span<const std::uint32_t> rows{};  ///< Counted from the page's first.
  std::span<const std::uint64_t> keys{};  ///< In the order of the values that they stand for.
  Domain domain = Domain::f32;
  /// For a text feature, the page's strings in byte order; a key is then a position among them.
  std::span<const std::string_view> strings{};

  [[nodiscard]] std::size_t size() const { return rows.size(); }
  [[nodiscard]] Scalar value(std::size_t entry) const { return {keys[entry], domain}; }
};

/// A raw page's stored cells that are not missing, column by column: in row order, or sorted by value and then row.
class ColumnPage {
 public:
  explicit ColumnPage(detail::Blob blob);

  /// Throws `UsageError` if there is no such feature.
  [[nodiscard]] ColumnEntries column(std::uint64_t feature) const;

  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] std::uint64_t first_row() const { return first_row_; }
  [[nodiscard]] std::uint64_t features() const { return domains_.size(); }

 private:
  detail::Blob blob_;
  std::uint64_t first_row_ = 0;
  std::uint64_t rows_ = 0;
  std::span<const Domain> domains_;
  std::span<const std::uint64_t> offsets_;
  std::span<const std::uint32_t> entry_rows_;
  std::span<const std::uint64_t> keys_;
  std::vector<std::uint64_t> string_offsets_;
  std::vector<std::string_view> strings_;
};

namespace detail {

/// The stored form of a `ColumnPage`.
Blob transpose(const Host& policy, const RawPage& page, const MissingKeys& missing, bool sorted);

}  // namespace detail
}  // namespace quantbin
