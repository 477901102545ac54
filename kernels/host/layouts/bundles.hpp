#pragma once

// Which neighbouring features can share a column, because no row has a code other than 0 in two of them.

#include <cstddef>
#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/coded_columns.hpp>
#include <span>
#include <vector>

namespace quantbin::detail {

/// How a feature's rows are coded. A row *uses* a feature if its code there is not 0.
struct ColumnUse {
  std::uint32_t feature = 0;
  std::uint64_t rows = 0;  ///< Those that use it.
  /// No row that uses it also uses an earlier feature from this one on.
  std::uint32_t exclusive_from = 0;
  bool may_be_missing = true;
  std::uint32_t codes = 0;  ///< Besides 0.
};

/// Finds all of `ColumnUse` but `codes` for columns of one member each, from every row. It borrows the columns.
class UseCounter {
 public:
  explicit UseCounter(std::span<const CodedColumn> columns) : columns_(columns), symbols_(columns) {}

  void add(const Host& policy, const EllpackView& page);
  [[nodiscard]] ColumnUse use(std::size_t column) const;

 private:
  struct Count {
    std::uint64_t rows = 0;
    std::size_t exclusive_from = 0;  ///< A column.
    std::uint32_t missing_code = 0;  ///< The column's, which would cost three more misses of the cache there.
    bool missing = false;            ///< A row has had that code.
  };

  std::span<const CodedColumn> columns_;
  SymbolCodes symbols_;
  std::vector<std::vector<Count>> counts_;  ///< For each thread; empty until it has had a row.
};

struct Bundle {
  std::size_t first = 0;
  std::size_t count = 0;
  bool sparse = false;  ///< Its features share no column, and are better stored by their entries.
};

struct BundleLimits {
  std::uint64_t rows = 0;  ///< The table's.
  std::uint32_t most_codes = 0;
  bool may_be_sparse = false;
};

/// Divides the features, in their order, into the fewest bundles. One run of those may then become a sparse bundle, in
/// which over 60% of the features are used by at most 30% of the rows. A feature that every row uses shares no column.
std::vector<Bundle> find_bundles(std::span<const ColumnUse> uses, const BundleLimits& limits);

}  // namespace quantbin::detail
