module;
#include <quantbin/api/operations.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.core;

namespace quantbin::detail {

template <KernelPolicy P>
BatchView RowWeights<P>::apply(BatchView batch, std::span<const double> group_weights) {
  if (batch.rows == 0) return batch;
  const P policy = on_device_.policy();
  const BatchLoader<P> loader(policy);
  RowData& data = batch.row_data;
  if (!group_weights.empty()) {
    check_has_groups(batch);
    if (loader.space_of(batch, data.groups) == MemorySpace::host) {
      on_host_.resize(batch.rows);
      count_ = RowValues<Host>::weigh_groups(host_beside(policy), data.groups, count_, group_weights, on_host_.data());
      data.weights = ArrayView::of(on_host_);
    } else {
      if (group_weights_.size() == 0) group_weights_ = Buffer<double, P>(policy, group_weights);
      double* weights = on_device_.ensure(batch.rows);
      count_ = RowValues<P>::weigh_groups(policy, data.groups, count_, group_weights_.span(), weights);
      data.weights = ArrayView::of(weights, batch.rows);
    }
  }
  if (batch.space == MemorySpace::host || !batch.weighted()) return batch;
  loader.upload(batch, uploaded_);
  return uploaded_.view;
}

template class RowWeights<QUANTBIN_POLICY>;

}  // namespace quantbin::detail
