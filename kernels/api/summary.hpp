#pragma once

// Weighted quantile summaries, as plain data. docs/algorithms.md gives the algebra.

#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <quantbin/api/key.hpp>
#include <quantbin/api/weight_sum.hpp>
#include <vector>

namespace quantbin {
namespace detail {

template <class Rank>
struct BasicEntry {
  std::uint64_t key;
  Rank rmin;  ///< At least this much weight is below the value.
  Rank rmax;  ///< At most this much is at or below it.
  Rank wmin;  ///< At least this much is on it.

  [[nodiscard]] QUANTBIN_PORTABLE Rank least_through() const { return rmin + wmin; }
  [[nodiscard]] QUANTBIN_PORTABLE Rank most_below() const { return rmax - wmin; }
  [[nodiscard]] QUANTBIN_PORTABLE Rank rank_uncertainty() const { return rmax - wmin - rmin; }

  friend bool operator==(const BasicEntry&, const BasicEntry&) = default;
};

}  // namespace detail

/// Bounds on the rank of one value that occurs in the data: its `key`, `rmin`, `rmax` and `wmin`.
using SummaryEntry = detail::BasicEntry<double>;

/// What a feature's summary knows besides its entries.
struct SummaryHeader {
  std::uint64_t present = 0;  ///< Cells seen that were not missing, at any weight.
  double share = 0;           ///< A lower bound on the even share, the weight of one ordinary bin.
  double drift = 0;           ///< A bound on what rounding has done to any rank.
  std::uint64_t lossy = 0;    ///< 1 once any distinct value has been left out.

  friend bool operator==(const SummaryHeader&, const SummaryHeader&) = default;
};

/// Every feature's summary: feature f has entries offsets[f] to offsets[f + 1], in rising key order.
struct SummaryView {
  MemorySpace space = MemorySpace::host;  ///< Of `offsets`, `entries` and `headers`.
  std::uint64_t features = 0;
  std::uint64_t entry_count = 0;
  const std::uint64_t* offsets = nullptr;
  const SummaryEntry* entries = nullptr;
  const SummaryHeader* headers = nullptr;
  const Domain* domains = nullptr;  ///< Always in host memory.
};

namespace detail {

/// Tables of up to this many rows are summarised exactly.
inline constexpr std::uint64_t exact_rows = 4096;

/// How a feature is summarised. A categorical one keeps every value and ignores weights.
struct FeatureRule {
  std::uint32_t max_bin = 0;
  bool categorical = false;
  /// Only for choosing bins: they are the least category and the heaviest others, by their number of rows.
  bool capped = false;
  bool has_special = false;  ///< With `capped`. If not, a policy need not weigh `max_bin` - 2 categories or fewer.
  bool unwanted = false;     ///< Only for choosing bins: a policy may give the feature none.
};

/// Thrown by a push, to stop a column of identifiers before it fills the memory. The stage knows the feature's name.
struct TooManyCategories : std::exception {
  explicit TooManyCategories(std::uint64_t its_feature) : feature(its_feature) {}
  std::uint64_t feature;
};

/// The widest rank gaps that a push may leave, in even shares.
struct Allowance {
  double batch = 0;         ///< In the summary of one sorted run or counted batch.
  double running = 0;       ///< After that has been merged into the feature's summary.
  double single_batch = 0;  ///< If not 0, this batch is the whole table, and exact ranks may be this far apart.
  bool exact = false;       ///< Exact cuts are wanted, so values that can be kept as they are save a pass.
  /// For a device. The single batch stays valid and only bins will be asked for, so sorted columns need no summary.
  bool only_bins = false;
  bool caps = false;  ///< With that: categorical columns are to be sorted, and `capped` rules go by the rows' weights.
};

/// How a sketch's values have been summarized. A cell that is counted or sorted again shows again.
struct SketchRoutes {
  std::uint64_t counted_cells = 0;
  std::uint64_t sorted_cells = 0;
  std::uint64_t selected_cells = 0;  ///< Those of the sorted ones for which bucket select sorted only a part.
  std::uint64_t fitted_counts = 0;
  std::uint64_t failed_counts = 0;  ///< Whose gaps were too wide, whether they were fitted or extended.

  SketchRoutes& operator+=(const SketchRoutes& other) {
    counted_cells += other.counted_cells;
    sorted_cells += other.sorted_cells;
    selected_cells += other.selected_cells;
    fitted_counts += other.fitted_counts;
    failed_counts += other.failed_counts;
    return *this;
  }
};

/// Leaves new elements uninitialised, so that the threads that fill an array are the first to touch it. A long array
/// starts at a huge page.
template <class T>
struct UninitializedAllocator {
  using value_type = T;

  UninitializedAllocator() = default;
  template <class Other>
  explicit UninitializedAllocator(const UninitializedAllocator<Other>& /*other*/) {}

  bool operator==(const UninitializedAllocator&) const = default;

  static void construct(T* /*element*/) {}
  static T* allocate(std::size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), alignment(count))); }
  static void deallocate(T* data, std::size_t count) { ::operator delete(data, alignment(count)); }

 private:
  static std::align_val_t alignment(std::size_t count) {
    constexpr std::size_t huge_page = std::size_t{2} << 20U;
    return std::align_val_t{count * sizeof(T) >= 2 * huge_page ? huge_page : alignof(T)};
  }
};

/// A key for each bin. A wide table has many millions.
using KeyVector = std::vector<std::uint64_t, UninitializedAllocator<std::uint64_t>>;

/// Where a device has each bin's least key and representative.
struct DeviceKeys {
  int device;
  const std::uint64_t* lower;
  const std::uint64_t* representatives;
};

/// The bins that the rule for cuts chose, for every feature.
struct ChosenBins {
  std::vector<std::uint64_t> offsets;  ///< Per feature, plus one. A feature with no values has none.
  KeyVector lower;                     ///< Per bin: the least key in it.
  KeyVector representatives;           ///< Per bin.
  struct Feature {
    std::uint64_t maximum = 0;  ///< A key.
    std::uint64_t present = 0;
    double rank_error = 0;  ///< As a share of `weight`.
    double weight = 0;
    bool is_exact = false;  ///< The rule was applied to the values themselves, and nothing was rounded.
    bool is_weighed = false;
    std::uint32_t first_weight = 0;  ///< If so, its first bin's place in `weights`.
  };
  std::vector<Feature> features;
  std::vector<WeightSum> weights{};              ///< Of the bins of `capped` features.
  std::shared_ptr<const DeviceKeys> resident{};  ///< The keys as a device chose them, if one did.
};

}  // namespace detail
}  // namespace quantbin
