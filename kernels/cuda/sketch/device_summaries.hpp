#pragma once

// Summaries in device memory. They are never edited in place: each operation builds new ones, so a failure leaves the
// old ones whole. Views and `rules` pointers here are in device memory unless a comment says otherwise.

#include <numeric>
#include <quantbin/api/summary.hpp>
#include <quantbin/cuda/runtime/runtime.hpp>
#include <vector>

namespace quantbin::gpu {

struct DeviceSummaries {
  /// Uninitialised.
  DeviceSummaries(const Cuda& policy, std::uint64_t features, std::uint64_t entry_count)
      : offsets(policy, features + 1), entries(policy, entry_count), headers(policy, features) {}

  [[nodiscard]] SummaryView view() const {
    return {MemorySpace::device, headers.size(), entries.size(), offsets.data(), entries.data(), headers.data()};
  }

  DeviceBuffer<std::uint64_t> offsets;
  DeviceBuffer<SummaryEntry> entries;
  DeviceBuffer<SummaryHeader> headers;
};

/// The view may be in host memory.
DeviceSummaries copy_of(const Cuda& policy, const SummaryView& view);

/// Rising column numbers, whose positions in the list are called slots.
using Columns = std::vector<std::uint32_t>;

inline Columns column_range(std::uint32_t first, std::size_t count) {
  Columns columns(count);
  std::iota(columns.begin(), columns.end(), first);
  return columns;
}

/// Stands for the column of a slot that is not in use.
inline constexpr std::uint32_t no_column = ~std::uint32_t{0};

/// Summaries of some features. That of a slot which is not in use is empty.
struct SummaryPart {
  DeviceSummaries summaries;
  Columns columns;
};

/// The summaries of all features, from parts that have none in common. One that no part has is empty.
DeviceSummaries joined(const Cuda& policy, std::span<const SummaryPart> parts, std::uint64_t features);

/// The same summaries, followed by empty ones.
DeviceSummaries resized(const Cuda& policy, const SummaryView& table, std::uint64_t features);

/// Merges summaries of the first features into `table`, and prunes those that grow to the allowance.
DeviceSummaries merged(const Cuda& policy, const SummaryView& table, const SummaryView& added,
                       const detail::FeatureRule* rules, double allowance);

/// `Sketch`'s `prune`, `fold_duplicates` and `repair_rounding`.
enum class Rewriting : std::uint8_t { prune, fold, repair };

DeviceSummaries rewritten(const Cuda& policy, const SummaryView& table, const detail::FeatureRule* rules,
                          Rewriting kind, std::uint64_t most_entries);

}  // namespace quantbin::gpu
