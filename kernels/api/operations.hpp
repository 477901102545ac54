#pragma once

// The bulk operations of a policy, declared once. kernels/host and kernels/cuda each define every member for their
// own policy, and the stages call nothing else. Not part of the API.

#include <cstdint>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/encoding.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/gradient.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/api/weight_sum.hpp>
#include <span>
#include <string>
#include <vector>

namespace quantbin::detail {

struct CountPlan;
struct BucketCounts;
struct WeightRange;

/// Asks an operation to add the fingerprint of the cells that it reads to a sum, so that checking a replayed source
/// takes no sweep of its own. algebra/fingerprint.hpp defines the fingerprint.
struct FingerprintTarget {
  std::uint64_t* sum = nullptr;  ///< In the policy's memory, and updated in the order of its work. Null: not wanted.
  std::uint64_t first_row = 0;   ///< The batch's place in its table.

  /// The target for the batch's rows from `row` on.
  [[nodiscard]] FingerprintTarget from(std::uint64_t row) const { return {sum, first_row + row}; }
};

/// A batch with the copies of its host arrays that `BatchLoader::upload` has made.
template <class P>
struct UploadedBatch {
  explicit UploadedBatch(const P& policy) : memory(policy) {}

  Buffer<std::byte, P> memory;
  std::vector<ColumnView> columns;
  BatchView view;
};

/// Checks batches and brings them to the policy's memory. It reads host batches, and device batches once the policy
/// has been made to wait for their stream.
template <class P>
class BatchLoader {
 public:
  explicit BatchLoader(const P& policy) : policy_(policy) {}

  /// Checks offsets and indices without trusting them, and finds the longest row.
  [[nodiscard]] SparseShape sparse_shape(const BatchView& batch) const;

  /// The first row whose `row_weight` is NaN.
  [[nodiscard]] std::optional<std::uint64_t> first_bad_weight(const BatchView& batch) const;

  /// The range of a batch's `row_weight`s, which have been checked.
  [[nodiscard]] WeightRange weight_range(const BatchView& batch) const;

  /// Where a part of the batch's `RowData` is. A device batch may have any of them in host memory.
  [[nodiscard]] MemorySpace space_of(const BatchView& batch, const ArrayView& part) const;

  /// Puts a whole batch in the policy's memory: whichever of its cells, weights and hessians are not there yet. Host
  /// cells are not text, and are sparse only if they are one piece. Returns once those arrays may be reused.
  void upload(const BatchView& batch, UploadedBatch<P>& to) const;

  /// How many bytes of uploaded batches a call may keep from one pass to the next.
  [[nodiscard]] std::size_t cache_bytes() const;

  /// The fingerprint of the present cells of a batch that starts at `first_row` of its table.
  [[nodiscard]] std::uint64_t fingerprint(const BatchView& batch, std::uint64_t first_row,
                                          const MissingKeys& missing) const;

  /// Hands a checked batch over in consecutive pieces in the policy's memory, with its cells, weights and hessians.
  /// Returns once the batch may be reused.
  void feed(const BatchView& batch, FunctionRef<void(const BatchView&)> consume) const;

 private:
  P policy_;
};

/// Work on a value for each row, such as labels. Arrays are in the policy's memory, and each call waits for its result.
template <class P>
struct RowValues {
  /// Copies values row-major, in their own type, and says whether all of them keep the rule.
  static bool copy(const P& policy, const MatrixView& from, const ValueRule& rule, std::byte* to);

  /// Counts the ranking groups in some more rows, at least one. Unless `out` is null, it gets the weight of each row's
  /// group, or 0 for a group beyond the list.
  static GroupCount weigh_groups(const P& policy, const ArrayView& ids, GroupCount before,
                                 std::span<const double> group_weights, double* out);

  /// The first row and each one whose id differs from the one before, in host memory.
  static std::vector<GroupStart> group_starts(const P& policy, const ArrayView& ids);

  /// Writes 1 for each row whose `row_weight` is 0 and 0 for the others, and says whether there is a 1.
  static bool mark_weightless(const P& policy, const BatchView& batch, float* out);

  /// Whether no weight is 0. Only the host has it, and those below.
  static bool are_positive(const P& policy, const ArrayView& weights);

  /// Writes the weights of some rows from `first`, or ones if there are none.
  static void load_weights(const ArrayView& weights, std::uint64_t first, std::span<double> out);

  /// For as many rows of a column of numbers as there are `weights`, and at most 512: writes the keys of the present
  /// cells, moves their weights to the front, and returns their count.
  static std::size_t load_present(const ColumnView& column, std::uint64_t first, const MissingKeys& missing,
                                  std::uint64_t* keys, std::span<double> weights);
};

/// What is missing in one feature alone.
struct OwnMissingValues {
  std::uint64_t feature = 0;
  MissingKeys keys{};
  std::span<const std::string> words{};  ///< Rising. For text, which only the host reads.
};

/// Finds those cells of a checked batch in the policy's memory. `own` rises by feature and is in host memory. Results
/// go to the policy's memory, and each call waits for them.
template <class P>
struct MissingCells {
  /// A multiple of 512, so that threads share no cache line of a bitmap.
  static constexpr std::uint64_t bitmap_rows = 512;

  /// The bytes of one column's bitmap.
  static constexpr std::uint64_t pitch(std::uint64_t rows) { return divide_up(rows, bitmap_rows) * bitmap_rows / 8; }

  /// Writes a validity bitmap for each of these columns, and says whether any has a null that its column had not. Only
  /// the host has it, for text and for batches that are to be uploaded. Kernels read `ColumnView::missing_keys`.
  static bool mark_columns(const P& policy, const BatchView& batch, std::span<const OwnMissingValues> own,
                           std::byte* bitmaps);

  /// Copies sparse values as floats or doubles, with NaN for those cells, and the offsets less the first. The indices
  /// and values start at the first row's. Returns the first entry that the type cannot hold.
  static std::optional<std::uint64_t> mark_entries(const P& policy, const SparseView& cells,
                                                   std::span<const OwnMissingValues> own, std::uint64_t* offsets,
                                                   ElementType type, void* values);
};

/// One quantile summary for each feature. It knows nothing of domains, so batches and views must come in those
/// already in use. Views may be in host memory or the policy's.
template <class P>
class Summaries {
 public:
  explicit Summaries(const P& policy);
  Summaries(Summaries&&) noexcept;
  Summaries& operator=(Summaries&&) noexcept;
  ~Summaries();

  /// Either adds features, or changes how those already there are summarised.
  void set_rules(std::span<const FeatureRule> rules);

  /// Takes in a checked batch in the policy's memory, leaving rank gaps within the allowance.
  void push(const BatchView& batch, const MissingKeys& missing, Allowance allowance, FingerprintTarget fingerprint);

  /// The same for several batches, as if they were one. They have weights in all or none, and all or none are sparse.
  /// Only the host has it.
  void push_together(std::span<const BatchView> batches, const MissingKeys& missing, Allowance allowance);

  /// Adopts summaries of all features as they are.
  void assign(const SummaryView& summaries);

  /// Adds summaries of the first features and prunes the result to the allowance, wholly or not at all.
  void merge(const SummaryView& summaries, double allowance);

  /// These four are those of `Sketch`.
  void prune(std::uint64_t entries);
  void fold_duplicates();
  void repair_rounding();
  void shrink();

  /// Valid until the next call that changes the summaries.
  [[nodiscard]] SummaryView view();

  /// Applies the rule for cuts.
  [[nodiscard]] ChosenBins choose_bins(std::span<const FeatureRule> rules);

  /// Only the host has it. Tests assert it, since a column that falls back to sorting shows no other sign but time.
  [[nodiscard]] SketchRoutes routes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Cuts straight from the sorted columns of batches, as for `push_together`, that are the whole table. Only the host
/// has it.
template <class P>
struct WholeTable {
  /// Whether that is quicker than summaries and, if `exact`, the passes that refine them.
  static bool suits(const P& policy, std::span<const BatchView> batches, std::span<const FeatureRule> rules,
                    bool exact);

  /// `between_steps` is called now and then on this thread, and may throw.
  static ChosenBins choose_bins(const P& policy, std::span<const BatchView> batches, const MissingKeys& missing,
                                std::span<const FeatureRule> rules, bool exact, FunctionRef<void()> between_steps);
};

/// Writes rows of bins into an ELLPACK page, and leaves the bits before and after those rows as they are.
template <class P>
class Packer {
 public:
  /// Borrows the same cuts twice: as the host sees them, and as the policy does.
  Packer(const P& policy, const CutsView& on_host, const CutsView& resident, Absent absent);
  Packer(Packer&&) noexcept;
  Packer& operator=(Packer&&) noexcept;
  ~Packer();

  /// Bins a checked batch in the policy's memory. The target's format holds its longest row. The whole batch is
  /// fingerprinted even if the report says that its rows must be packed again.
  PackReport pack(const BatchView& batch, const PackTarget& target, FingerprintTarget fingerprint);

  /// The same for batches with the same domains, all sparse or none, as if they were one. Only the host has it.
  PackReport pack_together(std::span<const BatchView> batches, const PackTarget& target);

  /// Copies `rows` rows of a page: the first ones, or those that `selection` lists in the policy's memory.
  static void recode(const P& policy, const EllpackView& source, std::uint64_t rows, const std::uint64_t* selection,
                     const PackTarget& target);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Reads an ELLPACK page back as an array.
template <class P>
struct Unpacker {
  /// Writes every cell's bin row-major into the policy's memory, as integers of `width` bytes with all bits set for a
  /// missing cell, and waits. They are wide enough, and aligned.
  static void unpack(const P& policy, const EllpackView& page, void* out, std::uint32_t width);
};

/// One pass of exact mode: counts values into the buckets of a plan.
template <class P>
class Counter {
 public:
  /// Borrows the plan.
  Counter(const P& policy, const CountPlan& plan, const MissingKeys& missing);
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;
  ~Counter();

  /// Takes in a checked batch in the policy's memory, of the plan's width.
  void count(const BatchView& batch, FingerprintTarget fingerprint);

  /// Waits, and hands over the counts in host memory.
  [[nodiscard]] BucketCounts finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A table of dense or columnar batches in a device's memory, which are the same on every pass.
struct ResidentTable {
  std::uint64_t rows;
  std::span<const Domain> domains;  ///< Of each column, in every batch.
  const MissingKeys& missing;
  const WeightRange* weights;  ///< Null if it has none.
  FunctionRef<void(FunctionRef<void(const BatchView&)>)> for_each_batch;
};

/// Operations that only a device defines, as the host has other ways to the same ends.
template <class P>
struct DeviceOperations {
  /// Whether `BatchLoader::feed` hands the batch over whole.
  static bool is_one_piece(const P& policy, const BatchView& batch);

  /// Copies matrices of one type and width, all in `space`, one below another into the policy's memory, and waits. They
  /// have fewer than 2^32 cells in all.
  static MatrixView stack(const P& policy, std::span<const MatrixView> parts, MemorySpace space, std::byte* to);

  /// The last of some group ids, unless one is below `least` or below the one before it.
  static std::optional<std::int64_t> last_of_rising(const P& policy, const ArrayView& ids, std::int64_t least);

  /// For some rising columns of numbers: adds up the batch's checked weights, without its hessians, or 1 for each row
  /// if it has none, by their present values. A result may have a key several times.
  static std::vector<std::vector<KeyWeight>> weigh_values(const P& policy, const BatchView& batch,
                                                          std::span<const std::uint32_t> columns,
                                                          const MissingKeys& missing);

  /// Whether each column fits one sort, and the weights' sums 128 bits. The arguments are those of a `ResidentTable`.
  static bool can_choose_exact_bins(const P& policy, std::uint64_t rows, std::span<const Domain> domains,
                                    const WeightRange* weights);

  /// Exact mode by sorting. Replaces a sketch's bins under these rules by those of the table itself. It makes a pass
  /// for each group of columns that fits the scratch.
  static void choose_exact_bins(const P& policy, const ResidentTable& table, std::span<const FeatureRule> rules,
                                ChosenBins& bins);

  /// Writes a checked dense or columnar batch's encoded cells row-major into the policy's memory, and waits. `page` has
  /// its bins, and `ranges`, in host memory, an element for each global bin.
  template <class Real>
  static void encode(const P& policy, const BatchView& batch, const EllpackView& page,
                     std::span<const EncodedRange<Real>> ranges, Real* out);

  /// A page's rows in each global bin. `on_host` are its cuts.
  static std::vector<std::uint64_t> count_bins(const P& policy, const EllpackView& page, const CutsView& on_host);
};

/// What a tree learner does with a page. `View` is an `EllpackView` or, on the host, the view of any layout. Gradients
/// and lists of rows are in the policy's memory. Each call waits for its result.
template <class P>
struct Histograms {
  /// Rounds two arrays of floats or doubles, and returns each one's `rounding_shift`. Throws `DataError` for an element
  /// that is NaN or beyond `largest_gradient`.
  static GradientPair round(const P& policy, const ArrayView& gradients, const ArrayView& hessians, GradientPair* out);

  /// Throws `UsageError` if the rows fall, or are not among the `count` from `first`.
  static void check_rows(const P& policy, std::span<const std::uint64_t> rows, std::uint64_t first,
                         std::uint64_t count);

  /// Writes the sum for each global bin, and then that of all the rows, to host memory. `on_host` are the page's cuts.
  /// Only a device has it.
  template <class View>
  static void sum_by_bin(const P& policy, const View& page, const CutsView& on_host, RoundedGradients gradients,
                         RowList rows, GradientPair* sums);

  /// The host's form of that. It leaves alone the sums of features that are not listed.
  template <class View>
  static void sum_features(const P& policy, const View& page, const GradientPair* gradients, RowList rows,
                           FeatureList features, GradientPair* sums);

  /// A stable partition, which returns how many rows went left. `goes_left`, in host memory, has an element for a
  /// missing cell and then one for each of the feature's bins. The host does the work of `check_rows` too.
  template <class View>
  static std::size_t partition(const P& policy, const View& page, std::uint32_t feature,
                               std::span<const std::uint8_t> goes_left, std::span<std::uint64_t> rows);
};

}  // namespace quantbin::detail
