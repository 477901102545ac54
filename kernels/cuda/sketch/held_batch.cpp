#include <quantbin/cuda/sketch/held_batch.hpp>

namespace quantbin::gpu {

HeldBatch::HeldBatch(const BatchJob& job, EntryRange entries, std::vector<SparseColumns> parts)
    : batch_(job.batch),
      descriptors_(job.batch.columns.begin(), job.batch.columns.end()),
      missing_(job.missing),
      entries_(entries),
      parts_(std::move(parts)) {}

std::optional<HeldBatch> HeldBatch::of_columns(const BatchJob& job, Columns columns) {
  const BatchView& batch = job.batch;
  HeldBatch held(job, {}, {});
  held.columns_ = std::move(columns);
  for (std::uint64_t col = 0; col < batch.cols; ++col) held.domains_.push_back(batch.domain(col));
  if (batch.weighted()) held.weights_ = range_of_weights(job.policy, batch);
  const bool fits = detail::DeviceOperations<Cuda>::can_choose_exact_bins(job.policy, batch.rows, held.domains_,
                                                                          batch.weighted() ? &held.weights_ : nullptr);
  return fits ? std::optional(std::move(held)) : std::nullopt;
}

void HeldBatch::add_to(BinChooser& chooser, const Cuda& policy, const detail::FeatureRule* rules_on_device) {
  batch_.columns = descriptors_;
  for (const SparseColumns& part : parts_) {
    chooser.add_sparse({policy, batch_, missing_, rules_on_device, 0}, entries_, part);
  }
  const auto for_each_batch = [this](detail::FunctionRef<void(const BatchView&)> consume) { consume(batch_); };
  chooser.add_columns({batch_.rows, domains_, missing_, batch_.weighted() ? &weights_ : nullptr, for_each_batch},
                      columns_, rules_on_device);
}

}  // namespace quantbin::gpu
