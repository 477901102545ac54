#pragma once

#include <quantbin/cuda/leaves.cuh>

namespace quantbin::gpu {

/// All features' summaries on the device, and how a batch's values reach them.
class SummarySet {
 public:
  explicit SummarySet(const Cuda& policy) : policy_(policy), table_(policy, 0), rules_on_device_(policy) {}

  void set_rules(std::span<const detail::FeatureRule> rules);
  void push(const BatchView& batch, const detail::MissingKeys& missing, detail::Allowance allowance);

  /// Merges summaries in device memory and thins the results. `slots` gives each feature's place in `leaves`, or
  /// `no_slot`; if it is empty, the leaves are the first features.
  void merge(const SummaryView& leaves, std::span<const std::uint32_t> slots, double allowance);

  void replace(Table table) {
    table_ = std::move(table);
    untouched_ = false;
  }

  [[nodiscard]] const Cuda& policy() const { return policy_; }
  [[nodiscard]] SummaryView view() const { return table_.view(); }
  [[nodiscard]] const detail::FeatureRule* rules_on_device() const { return rules_on_device_.data(); }

  static constexpr std::uint32_t no_slot = ~std::uint32_t{0};

 private:
  using Columns = std::vector<std::uint32_t>;

  void push_dense(const LeafJob& job, detail::Allowance allowance);
  void push_sparse(const LeafJob& job, double running);
  Columns count(const LeafJob& job, Columns columns, detail::Allowance allowance);
  void sort(const LeafJob& job, std::span<const std::uint32_t> columns, double running);

  /// `usable` is empty if all leaves are.
  void absorb(Table leaves, std::span<const std::uint32_t> columns, std::span<const std::uint8_t> usable,
              double running);

  Cuda policy_;
  Table table_;
  bool untouched_ = true;
  std::vector<detail::FeatureRule> rules_;
  DeviceBuffer<detail::FeatureRule> rules_on_device_;
};

}  // namespace quantbin::gpu
