module;
#include <cstdint>
#include <quantbin/api/batch.hpp>
#include <vector>

export module quantbin.core:nanoseconds;

export namespace quantbin::detail {

/// Rewrites a column of dates, times or durations in nanoseconds, so that cuts apply whatever unit it was stored in.
class NanosecondColumn {
 public:
  /// `tick` is the nanoseconds in one unit of the column's integers. The result holds 64-bit integers, or doubles
  /// from the first call whose values those cannot hold. It borrows from this object until the next call.
  ColumnView convert(ColumnView column, std::int64_t tick);

 private:
  std::vector<std::int64_t> integers_;
  std::vector<double> doubles_;
  bool overflowed_ = false;
};

}  // namespace quantbin::detail
