#pragma once

#include <list>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/sketch/batch_summaries.hpp>

namespace quantbin::gpu {

struct SortedColumns;

inline constexpr std::uint32_t no_shortlist = ~std::uint32_t{0};

/// A column whose bins are being chosen.
struct BinSlot {
  detail::FeatureRule rule;
  std::uint32_t column;
  std::uint32_t bins;
  std::uint64_t first_bin;                    ///< Among those of its part.
  std::uint32_t first_weight;                 ///< The same, counting only capped columns.
  std::uint32_t first_listed = no_shortlist;  ///< Among the shortlists of those that have very many categories.
};

/// Applies the rule for cuts on the device, to summaries or straight to sorted columns, whose cuts are then exact.
/// At most one of the calls that add features has values for any feature. One that none has gets no bins.
class BinChooser {
 public:
  /// Borrows the policy, and a rule for every feature in host memory. `weighs_categories` says whether a sorted column
  /// with a `capped` rule goes by its rows' weights. Otherwise it goes by their number, as a summary does.
  BinChooser(const Cuda& policy, std::span<const detail::FeatureRule> rules, bool weighs_categories = false);

  void add_summaries(const SummaryView& table);

  /// Sorts some columns of a table for which `can_choose_exact_bins` holds, with a pass for each group that fits the
  /// scratch. `rules_on_device` may be null if none of them is categorical.
  void add_columns(const detail::ResidentTable& table, const Columns& columns,
                   const detail::FeatureRule* rules_on_device);

  /// The same for columns of an unweighted sparse batch, which fit one sort.
  void add_sparse(const BatchJob& job, EntryRange entries, SparseColumns columns);

  /// Waits, and brings the bins to the host.
  [[nodiscard]] detail::ChosenBins finish();

 private:
  /// The columns of one launch.
  struct Part {
    std::vector<BinSlot> slots;
    DeviceBuffer<BinSlot> slots_on_device;
    DeviceBuffer<std::uint64_t> keys;  ///< Each bin's least, and then each one's representative.
    DeviceBuffer<detail::WeightSum> weights;
  };

  void add_sorted(SortedColumns sorted, std::span<const std::uint32_t> columns, const detail::WeightRange* weights);

  /// `sizes` are the entries or distinct values that `source` has for each of the columns.
  template <class Source>
  void add(const Source& source, std::span<const std::uint32_t> columns, std::span<const std::uint64_t> sizes);

  /// All parts' keys in the order of features.
  DeviceBuffer<std::uint64_t> joined_keys(std::span<const std::uint64_t> offsets);

  const Cuda& policy_;
  std::span<const detail::FeatureRule> rules_;
  bool weighs_categories_;
  MappedBuffer<detail::ChosenBins::Feature> features_;
  std::list<Part> parts_;
  bool has_summaries_ = false;  ///< If not, each bin's least key is its representative.
  Drain drain_{policy_};
};

}  // namespace quantbin::gpu

template <>
bool quantbin::detail::DeviceOperations<quantbin::Cuda>::can_choose_exact_bins(const Cuda& policy, std::uint64_t rows,
                                                                               std::span<const Domain> domains,
                                                                               const WeightRange* weights);
