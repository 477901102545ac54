// Exact mode for a table that stays on the device: the columns that its sketch left in doubt are sorted whole.

#include <cmath>
#include <quantbin/algebra/cut_rule.hpp>
#include <quantbin/cuda/sketch/bin_chooser.hpp>
#include <quantbin/host/exact/refiner.hpp>

namespace quantbin::detail {

template <>
bool DeviceOperations<Cuda>::can_choose_exact_bins(const Cuda& policy, std::uint64_t rows,
                                                   std::span<const Domain> domains, const WeightRange* weights) {
  const bool has_weight = weights != nullptr && weights->greatest > 0;
  const int weight_bits = has_weight ? std::ilogb(weights->greatest) + 1 - weights->lowest_place : 0;
  const gpu::ItemLayout widest{std::ranges::any_of(domains, is_wide), false, weights != nullptr};
  return weight_bits + bit_width(rows) + rule_headroom_bits <= 128 && widest.fits_alone(policy, rows);
}

template <>
void DeviceOperations<Cuda>::choose_exact_bins(const Cuda& policy, const ResidentTable& table,
                                               std::span<const FeatureRule> rules, ChosenBins& bins) {
  const auto count_of = [](const ChosenBins& some, std::uint32_t col) {
    return some.offsets[col + 1] - some.offsets[col];
  };
  if (std::ranges::all_of(bins.features, &ChosenBins::Feature::is_exact)) return;
  gpu::Columns unsettled;
  for (std::uint32_t col = 0; col < rules.size(); ++col) {
    // A summary with no error has every value, but its weights may be rounded. They matter unless each value has a bin.
    ChosenBins::Feature& feature = bins.features[col];
    const bool exact = feature.is_exact || (feature.rank_error == 0 && table.weights == nullptr);
    if (!exact && count_of(bins, col) == rules[col].max_bin) unsettled.push_back(col);
    feature.rank_error = 0;
  }
  if (!unsettled.empty()) {
    gpu::BinChooser chooser(policy, rules);
    chooser.add_columns(table, unsettled, nullptr);
    const ChosenBins sorted = chooser.finish();
    for (const std::uint32_t col : unsettled) {
      if (count_of(sorted, col) != count_of(bins, col)) host::throw_changed_source();
      std::copy_n(sorted.lower.data() + sorted.offsets[col], count_of(bins, col),
                  bins.representatives.data() + bins.offsets[col]);
    }
  }
  bins.lower = bins.representatives;
  bins.resident.reset();
}

}  // namespace quantbin::detail
