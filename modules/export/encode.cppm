/// Raw rows in the form that a trainer takes, and the bins that it then has.
export module quantbin.exports:encode;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

export namespace quantbin {
namespace detail {

template <class T>
concept FloatOrDouble = std::is_same_v<T, float> || std::is_same_v<T, double>;

/// Also checks the batch against the cuts.
template <PackPolicy P>
Ellpack<P> bins_to_encode(const P& policy, const BatchView& batch, const Cuts& cuts) {
  const Control control;
  Monitor monitor(control, Stage::pack);
  EllpackBuilder<P> builder(policy, cuts);
  check_structure(batch);
  builder.reserve(batch.rows);
  builder.append(batch, monitor);
  return builder.finish();
}

}  // namespace detail

/// The features, rising, whose bins a trainer's number type cannot keep when it reads raw rows.
struct BridgeLosses {
  std::vector<std::uint32_t> merged{};      ///< Two of their bins become one.
  std::vector<std::uint32_t> not_finite{};  ///< A cut at or beyond the end of the type's range is left out.
};

/// The number that stands for each of a categorical feature's bins in a trainer: its position, unless the categories
/// are small whole numbers, none negative or pooled. Those stand for themselves, so that a model can score their table
/// as it is. Small is below 4,096 or eight times their count, or in the cuts of a sparse table below 2^24.
[[nodiscard]] std::vector<std::uint32_t> category_codes(const Cuts& cuts, std::uint32_t feature);

/// The bin of each entry of a sparse batch in host memory, or `missing_bin`, from the first row's. Throws as `quantize`
/// does under the cuts.
[[nodiscard]] std::vector<std::uint32_t> entry_bins(const Host& policy, const BatchView& batch, const Cuts& cuts);

enum class BinEnd : std::uint8_t { lowest, highest };

/// Turns raw rows into those that a model of these cuts takes: doubles for LightGBM, floats for XGBoost and CatBoost.
/// A category becomes its code, a time nanoseconds, and what is missing or unseen NaN. A number stays, unless the
/// trainer would then give it another bin than it was trained with; it is then moved to the nearest end of that bin.
/// Under cuts of a sparse table that left its zeros out as missing, a zero in dense rows is such a cell too.
///
/// Making one takes time for each bin, so keep it for the next call. Any number of threads may use it.
template <detail::FloatOrDouble Real>
class Encoder {
 public:
  explicit Encoder(Cuts cuts);

  /// All of a table's rows, row-major. Throws as `quantize` does under the cuts.
  template <SourceFor<Host> S>
  [[nodiscard]] std::vector<Real> encode(S&& source) const {
    return encode_all(detail::SourceRef(source));
  }

  /// One batch. `out` has exactly its rows x the cuts' features, and is where the batch is: on the host or the device.
  template <detail::KernelPolicy P>
  void encode_rows(const P& policy, const BatchView& batch, std::span<Real> out) const {
    detail::check_structure(batch);
    if (batch.space == MemorySpace::host) return encode_on_host(detail::host_beside(policy), batch, out);
    if constexpr (P::space == MemorySpace::device) {
      if (batch.layout != BatchLayout::sparse) {
        const Ellpack<P> page = detail::bins_to_encode(policy, batch, cuts_);
        check_room(out.size(), batch.rows * cuts_.features());
        return detail::DeviceOperations<P>::template encode<Real>(policy, batch, page.view(), ranges_, out.data());
      }
      detail::check_cells(policy, batch, 0);
      std::vector<Real> rows(out.size());
      const detail::Fetcher<P> fetch{&policy, batch.space};
      encode_on_host(Host(), detail::HostCells(batch, fetch).whole_batch(), rows);
      policy.copy(out.data(), rows.data(), out.size_bytes());
      policy.wait();
    } else {
      detail::check_cells(policy, batch, 0);  // It refuses a device's batch.
    }
  }

  /// A sparse batch's entries in their order, from the first row's. With the same indices they are a sparse table for
  /// the model, if `can_stay_sparse`.
  void encode_entries(const Host& policy, const BatchView& batch, std::span<Real> out) const;

  /// Whether the trainer reads a cell that a sparse row leaves out as the cuts do. LightGBM takes it as zero, and
  /// XGBoost as missing.
  [[nodiscard]] bool can_stay_sparse() const { return can_stay_sparse_; }

  /// For each global bin, the finite value at that end of it in the trainer, or a category's code.
  [[nodiscard]] std::vector<Real> bin_ends(BinEnd end) const;

 private:
  using Range = detail::EncodedRange<Real>;

  static void check_room(std::uint64_t given, std::uint64_t needed);
  void add_numeric_ranges(std::uint32_t feature);
  [[nodiscard]] const Range* ranges_of(std::uint32_t feature) const;
  void encode_on_host(const Host& policy, const BatchView& batch, std::span<Real> out) const;
  [[nodiscard]] std::vector<Real> encode_all(detail::SourceRef source) const;

  Cuts cuts_;
  std::vector<Range> ranges_;  ///< For each global bin.
  bool can_stay_sparse_;
};

/// Encoded rows from bins alone, for a trainer that takes no bins: each cell is one end of its bin. A model of these
/// cuts scores them as it scores the raw rows. Any number of threads may use it.
template <detail::FloatOrDouble Real>
class BinEncoder {
 public:
  explicit BinEncoder(const Cuts& cuts, BinEnd end = BinEnd::lowest);

  /// `count` rows from the page's row `first`, row-major. Throws `UsageError` if it has other cuts, or lacks a row.
  [[nodiscard]] std::vector<Real> rows(const Ellpack<Host>& page, std::uint64_t first, std::uint64_t count) const;

  /// The same as a sparse table for the model, if `can_stay_sparse`.
  [[nodiscard]] SparseValues<Real> sparse_rows(const Ellpack<Host>& page, std::uint64_t first,
                                               std::uint64_t count) const;

  /// As for `Encoder`.
  [[nodiscard]] bool can_stay_sparse() const { return can_stay_sparse_; }

 private:
  void check(const Ellpack<Host>& page, std::uint64_t first, std::uint64_t count) const;

  Cuts cuts_;
  std::vector<Real> ends_;  ///< For each global bin.
  bool can_stay_sparse_ = false;
};

namespace detail {

/// LightGBM keeps the thresholds of its trees within this of zero.
inline constexpr double lightgbm_most_threshold = 1e300;

/// A numeric feature in a trainer that reads `Real`: LightGBM for doubles, and XGBoost or CatBoost for floats.
template <class Real>
struct TrainerBins {
  TrainerBins(const Cuts& our_cuts, std::uint32_t feature, BridgeLosses& losses);

  std::vector<Real> cuts;             ///< Finite and strictly rising. A value's bin is the number at or below it.
  std::vector<std::uint32_t> bin_of;  ///< For each of our bins.
};

/// Where LightGBM is to keep a numeric feature's missing cells, numbered as its file has it. It reads a cell that a
/// sparse row leaves out as zero, so where such a cell is missing, a zero must be treated as NaN is.
enum class LightgbmMissing : std::uint8_t {
  in_bin_of_zero,  ///< The table also stores zeros, which LightGBM cannot tell from absent cells.
  as_zero,         ///< Zero and NaN share a bin of their own.
  as_nan,
};

LightgbmMissing lightgbm_missing(const Cuts& cuts, std::uint32_t feature);

/// Whether LightGBM must take a zero as a missing cell: the cuts are of a sparse table whose absent cells are missing.
bool has_missing_absent_cells(const Cuts& cuts);

/// Whether `category_codes` are the categories themselves.
bool codes_are_values(const Cuts& cuts, std::uint32_t feature);

/// What a trainer that reads `Real` makes of a value.
template <class Real>
Real nearest(Scalar value) {
  if (value.domain == Domain::f32 || value.domain == Domain::f64) return static_cast<Real>(value.as<double>());
  if (value.domain == Domain::u64) return static_cast<Real>(value.as<std::uint64_t>());
  return static_cast<Real>(value.as<std::int64_t>());
}

/// The next number up or down. It goes by keys, which is right even where denormals are flushed.
template <class Real>
Real step(Real value, int direction) {
  return from_key<Real>(direction > 0 ? Scalar(value).key + 1 : Scalar(value).key - 1);
}

}  // namespace detail
}  // namespace quantbin
