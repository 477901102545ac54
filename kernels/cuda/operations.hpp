#pragma once

// The GPU's bulk operations. The concepts in the stages' modules give their contracts.

#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/cuda/cuda.hpp>
#include <span>

namespace quantbin::gpu {

class Intake {
 public:
  explicit Intake(Cuda policy) : policy_(std::move(policy)) {}

  [[nodiscard]] detail::SparseShape sparse_shape(const BatchView& batch) const;
  [[nodiscard]] std::optional<std::uint64_t> first_bad_weight(const BatchView& batch) const;
  [[nodiscard]] std::uint64_t fingerprint(const BatchView& batch, std::uint64_t first_row,
                                          const detail::MissingKeys& missing) const;
  void feed(const BatchView& batch, detail::FunctionRef<void(const BatchView&)> consume) const;

 private:
  Cuda policy_;
};

class Summaries {
 public:
  explicit Summaries(const Cuda& policy);
  Summaries(Summaries&&) noexcept;
  Summaries& operator=(Summaries&&) noexcept;
  ~Summaries();

  void set_rules(std::span<const detail::FeatureRule> rules);
  void push(const BatchView& batch, const detail::MissingKeys& missing, detail::Allowance allowance);
  void assign(const SummaryView& summaries);
  void merge(const SummaryView& summaries, double allowance);
  void prune(std::uint64_t entries);
  void fold_duplicates();
  void repair_rounding();
  void shrink();
  [[nodiscard]] SummaryView view();
  [[nodiscard]] detail::ChosenBins choose_bins(std::span<const detail::FeatureRule> rules);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

class Packer {
 public:
  Packer(const Cuda& policy, const CutsView& on_host, const CutsView& resident, Absent absent);
  Packer(Packer&&) noexcept;
  Packer& operator=(Packer&&) noexcept;
  ~Packer();

  detail::PackReport pack(const BatchView& batch, const detail::PackTarget& target);
  static void recode(const Cuda& policy, const EllpackView& source, std::uint64_t rows, const std::uint64_t* selection,
                     const detail::PackTarget& target);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quantbin::gpu
