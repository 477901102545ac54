module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <string>
#include <utility>
#include <vector>

export module quantbin.metadata:builder;

import quantbin.core;
import quantbin.policies;
import :metadata;

export namespace quantbin {

/// Copies and validates the metadata of consecutive batches. Every batch with rows must have the same parts.
class MetadataBuilder {
 public:
  /// `group_weights` is empty, or has one weight for each ranking group in order of appearance.
  explicit MetadataBuilder(std::vector<double> group_weights = {}) : group_weights_(std::move(group_weights)) {}

  /// Adds a batch in host memory or the policy's, and waits for the copy. If that throws, nothing was added.
  template <DevicePolicy P>
  void push(const P& policy, const BatchView& batch) {
    detail::await_batch(policy, batch);
    gather(batch, detail::Fetcher<P>{&policy, batch.space});
  }

  /// The rows held now, and their memory.
  [[nodiscard]] std::uint64_t rows() const { return held_.rows; }
  [[nodiscard]] std::size_t bytes() const;

  /// Hands over the rows held, and goes on with the rows after them. A group that spans two such parts is in
  /// both, and `Metadata::append` joins it again.
  [[nodiscard]] Metadata take(FeatureInfo info = {});

  /// The last `take`. Throws `DataError` unless there was a group for each group weight.
  [[nodiscard]] Metadata finish(FeatureInfo info = {});

 private:
  void gather(const BatchView& batch, detail::Fetch fetch);

  std::vector<double> group_weights_;
  RowArrays held_;
  std::string parts_;
  std::uint64_t rows_seen_ = 0;
  std::uint64_t groups_seen_ = 0;
  std::optional<std::int64_t> last_group_;
};

namespace detail {

/// As `HostArray`, for a matrix. Device memory is fetched in one piece, from the lowest cell to the highest.
class HostMatrix {
 public:
  HostMatrix(const MatrixView& matrix, MemorySpace space, Fetch fetch);

  [[nodiscard]] const MatrixView& view() const { return view_; }

 private:
  std::optional<HostArray> bytes_;
  MatrixView view_;
};

}  // namespace detail
}  // namespace quantbin
