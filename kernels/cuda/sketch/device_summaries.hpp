#pragma once

// Summaries in device memory. They are never edited in place: each operation builds new ones, so a failure leaves the
// old ones whole. Views and `rules` pointers here are in device memory unless a comment says otherwise.

#include <quantbin/api/summary.hpp>
#include <quantbin/cuda/runtime/runtime.hpp>

namespace quantbin::gpu {

struct DeviceSummaries {
  /// All empty.
  DeviceSummaries(const Cuda& policy, std::uint64_t features)
      : offsets(zeroed<std::uint64_t>(policy, features + 1)),
        entries(policy),
        headers(zeroed<SummaryHeader>(policy, features)) {}

  [[nodiscard]] SummaryView view() const {
    return {MemorySpace::device, headers.size(), entries.size(), offsets.data(), entries.data(), headers.data()};
  }

  DeviceBuffer<std::uint64_t> offsets;
  DeviceBuffer<SummaryEntry> entries;
  DeviceBuffer<SummaryHeader> headers;
};

/// The view may be in host memory.
DeviceSummaries copy_of(const Cuda& policy, const SummaryView& view);

/// The same summaries, followed by empty ones.
DeviceSummaries resized(const Cuda& policy, const SummaryView& table, std::uint64_t features);

/// The features of each part in turn.
DeviceSummaries joined(const Cuda& policy, std::span<const DeviceSummaries> parts);

inline constexpr std::uint32_t no_slot = ~std::uint32_t{0};

/// Merges `added` into `table`, and prunes the features that it touches to the allowance. `slots`, in host memory,
/// gives each feature's place in `added`, or `no_slot`. If it is empty, `added` holds the first features.
DeviceSummaries merged(const Cuda& policy, const SummaryView& table, const SummaryView& added,
                       std::span<const std::uint32_t> slots, const detail::FeatureRule* rules, double allowance);

/// `Sketch`'s `prune`, `fold_duplicates` and `repair_rounding`.
enum class Rewriting : std::uint8_t { prune, fold, repair };

DeviceSummaries rewritten(const Cuda& policy, const SummaryView& table, const detail::FeatureRule* rules,
                          Rewriting kind, std::uint64_t most_entries);

/// Applies the rule for cuts. These rules are in host memory.
detail::ChosenBins choose_bins(const Cuda& policy, const SummaryView& table,
                               std::span<const detail::FeatureRule> rules);

}  // namespace quantbin::gpu
