/// Cuts: the finished description of every feature's bins.
export module quantbin.sketch:cuts;

import quantbin.base;
import quantbin.core;

export namespace quantbin {

class Cuts;

/// What the pass that made the cuts saw of a feature.
struct FeatureStats {
  Scalar minimum{};  ///< Of the values of positive weight; NaN if there were none.
  Scalar maximum{};
  double rank_error = 0;      ///< Certified, as a share of the feature's weight.
  std::uint64_t present = 0;  ///< Cells that were not missing.

  bool operator==(const FeatureStats&) const = default;
};

namespace detail {

/// Every feature's statistics. Neighbours that have the same, bit for bit, share them, as blank features do.
struct StatsRuns {
  std::vector<FeatureStats> values;
  std::vector<std::uint32_t> ends;  ///< Each run's last feature, plus one.

  [[nodiscard]] std::uint64_t size() const { return ends.empty() ? 0 : ends.back(); }
  [[nodiscard]] std::uint32_t length(std::size_t run) const { return ends[run] - (run == 0 ? 0 : ends[run - 1]); }
  [[nodiscard]] const FeatureStats& operator[](std::uint64_t feature) const;
  void append(const FeatureStats& stats, std::uint64_t count = 1);

  bool operator==(const StatsRuns&) const = default;
};

/// Bit for bit, where `==` compares numbers by value.
bool are_identical(const FeatureStats& one, const FeatureStats& two);

/// What is known of the table that cuts or a sketch were made from, and changes no bin.
struct TableNotes {
  std::map<std::uint64_t, TimeKind> times;  ///< The features that are times.
  /// False if it was stored by a release that did not mark them all. A time then counts in its own ticks in any feature
  /// that `times` lacks, as it did there.
  bool times_marked = true;
  bool sparse = false;     ///< All its batches were, which decides how trainers must read an absent cell.
  TableReading reading{};  ///< Empty unless it came from files.
  /// False if it was stored by a release whose models knew every category by its position. See `category_codes`.
  bool own_codes = true;

  [[nodiscard]] TimeKind time_kind(std::uint64_t feature) const;

  bool operator==(const TableNotes&) const = default;
};

/// The contents of `Cuts`. `CutsView` says what the first four hold.
struct CutsData {
  std::vector<std::uint32_t> offsets{0};
  std::vector<FeatureType> types;
  KeyVector lower;
  KeyVector representatives;
  StatsRuns stats;
  std::vector<std::string> names;                           ///< Empty, or one per feature.
  std::map<std::uint64_t, std::vector<std::string>> texts;  ///< Each text feature's categories, by bin.
  std::vector<Scalar> missing;
  Absent absent = Absent::missing;
  std::uint32_t max_bin = 256;
  std::uint32_t index_base = 0;
  /// Rising by feature, and with only what bins depend on: `missing`, `missing_words`, and `max_categories` if the
  /// feature is pooled. The pooled bin's key or string is one of its categories, and so is out of order.
  std::vector<FeatureOptions> settings;
  TableNotes notes;
  /// The keys are distinct values straight from sorted columns, which spares a wide table their check. `Cuts` clears
  /// it.
  bool keys_rise = false;
  std::uint32_t most_bins = 0;                  ///< Of any feature. `Cuts` sets it.
  std::vector<std::uint64_t> ordered_features;  ///< Those whose `texts` are not in byte order. `Cuts` sets it.

  void reserve(std::uint64_t features, std::uint64_t bins);

  /// Appends `count` copies of another's feature, without its name, strings or kind of time.
  void append_copies(const CutsData& other, std::uint64_t feature, std::uint64_t count = 1);

  /// Null if the feature has none.
  [[nodiscard]] const FeatureOptions* settings_of(std::uint64_t feature) const;

  /// Apart from `notes`, which older files lack.
  bool operator==(const CutsData& other) const;
};

/// Throws `LimitError` if a table may not have so many.
void check_total_bins(std::uint64_t bins);

/// A text feature's categories, but for the one that stands for a pooled bin.
struct CategoryIndex {
  std::span<const std::string> strings;
  host::StringIndex index;
};

class KeysLoan;
struct KeysLoans;

/// Gives each text the bin that is its own, or else `host::StringIndex::absent`.
void find_categories(const Cuts& cuts, const TextBlock& block);

}  // namespace detail

/// Every feature's bins, with the missing values and the meaning of absent cells that they were made under.
/// Immutable: copies share their contents, and any number of threads may read them.
/// A feature or bin that does not exist is a `UsageError`.
class Cuts {
 public:
  /// Throws `DataError` if the contents contradict each other. It uses the threads of `policy`, if there is one.
  explicit Cuts(detail::CutsData data, const Host* policy = nullptr);

  // GCC would otherwise define these in each module that holds cuts, and can fail to merge those definitions.
  Cuts(const Cuts& other);
  Cuts(Cuts&& other) noexcept;
  Cuts& operator=(const Cuts& other);
  Cuts& operator=(Cuts&& other) noexcept;
  ~Cuts();

  /// Numeric features with the user's own strictly rising cuts; those of times make a feature of times. Of `options`,
  /// `missing` and `absent` are used, and `max_bin`, which is raised to the most bins of any feature.
  static Cuts from_values(const std::vector<std::vector<Scalar>>& cuts, const Options& options = {});

  [[nodiscard]] std::uint32_t features() const { return view_.features; }
  [[nodiscard]] std::uint32_t total_bins() const { return internals().offsets.back(); }

  /// Feature f owns global bins offsets()[f] to offsets()[f + 1].
  [[nodiscard]] std::span<const std::uint32_t> offsets() const { return internals().offsets; }
  [[nodiscard]] std::uint32_t bins(std::uint64_t feature) const { return view_.bins(checked(feature)); }
  [[nodiscard]] FeatureType type(std::uint64_t feature) const { return internals().types[checked(feature)]; }
  [[nodiscard]] FeatureKind kind(std::uint64_t feature) const { return type(feature).kind; }
  [[nodiscard]] const FeatureStats& stats(std::uint64_t feature) const { return internals().stats[checked(feature)]; }

  /// Empty if the features have no names.
  [[nodiscard]] std::span<const std::string> names() const { return internals().names; }

  /// The first feature of this name, in constant time. Throws `UsageError` if there is none.
  [[nodiscard]] std::uint32_t feature_named(std::string_view name) const;

  [[nodiscard]] std::span<const Scalar> missing() const { return internals().missing; }
  [[nodiscard]] Absent absent() const { return internals().absent; }

  /// Whether they were made from sparse batches alone, which decides how trainers read a zero.
  [[nodiscard]] bool made_from_sparse() const { return internals().notes.sparse; }

  /// The table-wide setting that the cuts were made with.
  [[nodiscard]] std::uint32_t max_bin() const { return internals().max_bin; }

  /// Whether the feature's last bin is shared by the categories beyond its `max_categories`, and by unseen ones. In
  /// `values` and `strings`, the heaviest of them stands for that bin, out of order.
  [[nodiscard]] bool pooled(std::uint64_t feature) const { return view_.pooled(checked(feature)); }

  /// What is missing in this feature alone.
  [[nodiscard]] std::span<const Scalar> missing(std::uint64_t feature) const;
  [[nodiscard]] std::span<const std::string> missing_words(std::uint64_t feature) const;

  [[nodiscard]] TimeKind time_kind(std::uint64_t feature) const;

  /// A numeric feature's cuts, or a categorical one's categories, rising. Empty for a text feature.
  [[nodiscard]] std::vector<Scalar> values(std::uint64_t feature) const;

  /// The same in the user's type; exact if that is the type that was quantized.
  template <Quantizable T>
  [[nodiscard]] std::vector<T> values(std::uint64_t feature) const {
    std::vector<T> result;
    const bool in_ticks = detail::counts_in_ticks(view_, checked(feature));
    for (const Scalar& value : values(feature)) {
      result.push_back(in_ticks ? ScalarTraits<T>::from_value(value.as<typename ScalarTraits<T>::Value>())
                                : value.as<T>());
    }
    return result;
  }

  /// A text feature's categories, one for each bin: in their declared order if they had one, and otherwise in byte
  /// order. Empty for other features.
  [[nodiscard]] std::span<const std::string> strings(std::uint64_t feature) const;

  /// The bin of one value, or `missing_bin`. These do not allocate. Throws `DataError` if the value is of another kind
  /// than the feature: text, a plain number, an instant or a duration. NaN is of any kind.
  template <Quantizable T>
  [[nodiscard]] std::uint32_t bin(std::uint64_t feature, const T& value) const {
    const Scalar number = detail::as_stored(view_, checked(feature), value);
    return bin_as(feature, number, number.time);
  }

  template <Quantizable T>
  [[nodiscard]] std::uint32_t bin(std::uint64_t feature, const std::optional<T>& value) const {
    return value ? bin(feature, *value) : bin(feature, Scalar());
  }

  [[nodiscard]] std::uint32_t bin(std::uint64_t feature, std::string_view text) const;

  /// In a feature of times, a `Scalar` that was made from a plain number is nanoseconds, as the cuts' own are.
  [[nodiscard]] std::uint32_t bin(std::uint64_t feature, Scalar value) const {
    return bin_as(feature, value, value.time == TimeKind::none ? time_kind(feature) : value.time);
  }

  /// In host memory; valid while any copy of these cuts lives.
  [[nodiscard]] const CutsView& view() const { return view_; }

  /// The same bins under other missing values and another meaning of absent cells. As in `Options`, absent cells are
  /// missing if zero is. Throws `UsageError` for more than `max_missing_values`.
  [[nodiscard]] Cuts with_missing(std::vector<Scalar> values, Absent absent_means) const;

  /// As given in `Options`, or to `with_index_base`.
  [[nodiscard]] std::uint32_t index_base() const { return internals().index_base; }
  [[nodiscard]] Cuts with_index_base(std::uint32_t base) const;

  /// Whether the two give every value the same bin. Names and statistics may differ.
  [[nodiscard]] bool same_bins(const Cuts& other) const;

  friend bool operator==(const Cuts& left, const Cuts& right) { return left.internals() == right.internals(); }

 private:
  struct Contents {
    detail::CutsData data;
    detail::MissingKeys missing;
    std::vector<detail::BinSettings> settings;  ///< These four are those of the view. Features share equal settings.
    std::vector<std::uint32_t> settings_of;
    std::vector<std::uint32_t> float_cuts;
    std::vector<TimeKind> times;
    std::vector<detail::CategoryIndex> categories{};  ///< For each feature, if any holds text.
    host::StringIndex names{};
    std::shared_ptr<detail::KeysLoans> loans{};
  };

  friend detail::Access;
  friend detail::KeysLoan;
  friend void detail::find_categories(const Cuts& cuts, const detail::TextBlock& block);
  [[nodiscard]] const detail::CutsData& internals() const { return contents_->data; }
  [[nodiscard]] std::uint32_t checked(std::uint64_t feature) const;
  [[nodiscard]] std::uint32_t bin_as(std::uint64_t feature, Scalar value, TimeKind time) const;

  std::shared_ptr<const Contents> contents_;
  CutsView view_;
};

namespace detail {

/// The same cuts with these notes. Throws `DataError` if they name a feature that it lacks.
Cuts with_notes(const Cuts& cuts, TableNotes notes);

/// The cuts that a source's rows are binned under: these, with any missing values that the source adds, and with how it
/// is read.
Cuts cuts_for_source(const Cuts& cuts, SourceRef source);

/// Throws `DataError` unless the feature takes text if `text`, and otherwise numbers that are times of this kind.
void check_kind(const Cuts& cuts, std::uint32_t feature, bool text, TimeKind time);

/// Throws `UsageError` unless `max_bin` is 0 or the cuts' own.
void check_same_max_bin(const Cuts& cuts, std::uint32_t max_bin);

/// The host memory of numeric cuts, in which `distinct` features have statistics of their own.
constexpr std::uint64_t cuts_memory(std::uint64_t features, std::uint64_t distinct, std::uint64_t bins) {
  return features * (sizeof(std::uint32_t) + sizeof(FeatureType)) + distinct * 2 * sizeof(FeatureStats) +
         bins * 2 * sizeof(std::uint64_t);
}

/// The host memory of these cuts, with their strings and an index of those.
std::uint64_t memory_of(const Cuts& cuts);

/// Copies all arrays of the cuts' view but their keys into `gathered_size` bytes, so that one upload takes them.
/// Returns the view as it is once those bytes are at `destination`.
CutsView gather_arrays(const Cuts& cuts, std::byte* bytes, const std::byte* destination);
std::size_t gathered_size(const Cuts& cuts);

/// While it lives, the cuts know of a copy of their keys on a device. Another is made from that far more quickly than
/// from the host's. Copies are not shared, since each is freed in the order of its own stream.
class KeysLoan {
 public:
  /// `owner` keeps the keys, unless they outlive this object anyway.
  KeysLoan(Cuts cuts, DeviceKeys keys, std::shared_ptr<const void> owner = {});
  KeysLoan(const KeysLoan&) = delete;
  KeysLoan& operator=(const KeysLoan&) = delete;
  ~KeysLoan();

  /// Gives `use` keys that are lent on this device, or else the host's. They last until it returns.
  static void borrow(const Cuts& cuts, int device, FunctionRef<void(const DeviceKeys&)> use);

 private:
  Cuts cuts_;
  DeviceKeys keys_;
  std::shared_ptr<const void> owner_;
};

}  // namespace detail

/// Cuts together with a view of them in a policy's memory. Copies share both.
template <DevicePolicy P>
class ResidentCuts {
 public:
  /// Uploads the cuts, and waits, unless the policy's memory is the host's.
  ResidentCuts(P policy, Cuts cuts) : policy_(std::move(policy)), cuts_(std::move(cuts)), view_(cuts_.view()) {
    if constexpr (P::space == MemorySpace::device) {
      uploaded_ = detail::new_shared<const Uploaded>(policy_, cuts_);
      view_ = uploaded_->view;
    }
  }

  [[nodiscard]] const CutsView& view() const { return view_; }
  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const P& policy() const { return policy_; }

 private:
  struct Uploaded {
    Uploaded(const P& policy, const Cuts& cuts)
        : keys(policy, 2 * std::size_t{cuts.total_bins()}), others(policy, detail::gathered_size(cuts)) {
      std::vector<std::byte> gathered(others.size());
      view = detail::gather_arrays(cuts, gathered.data(), others.data());
      policy.copy(others.data(), gathered.data(), others.size());
      std::uint64_t* representatives = keys.data() + cuts.total_bins();
      view.lower = keys.data();
      view.representatives = representatives;
      int device = -1;  // A user's own policy names none, and so neither lends nor borrows.
      if constexpr (detail::KernelPolicy<P>) device = policy.options().device;
      detail::KeysLoan::borrow(cuts, device, [&](const detail::DeviceKeys& lent) {
        policy.copy(keys.data(), lent.lower, keys.bytes() / 2);
        policy.copy(representatives, lent.representatives, keys.bytes() / 2);
        policy.wait();
      });
      if (device >= 0) loan.emplace(cuts, detail::DeviceKeys{device, view.lower, view.representatives});
    }

    Buffer<std::uint64_t, P> keys;
    Buffer<std::byte, P> others;
    CutsView view;
    std::optional<detail::KeysLoan> loan;  ///< Last, so that it ends first.
  };

  P policy_;
  Cuts cuts_;
  std::shared_ptr<const Uploaded> uploaded_;
  CutsView view_;
};

}  // namespace quantbin
