/// The sketching stage: batches in, cuts out. Its bodies are compiled once for each policy.
export module quantbin.sketch:sketcher;

import quantbin.base;
import quantbin.core;
import :summaries;
import :schema;
import :cuts;

export namespace quantbin {

struct CutOptions {
  std::uint32_t max_bin = 0;  ///< If not 0, a ceiling on every numeric feature's. It may not exceed the sketch's.
};

}  // namespace quantbin

export namespace quantbin::detail {

/// Counts absent sparse cells as zeros, without making them. A feature's zeros weigh what all rows weigh, less the
/// rows that store a cell for it; both sums are made by summarising a constant.
template <SketchPolicy P>
class AbsentZeros {
 public:
  explicit AbsentZeros(P policy);
  AbsentZeros(AbsentZeros&&) noexcept;
  AbsentZeros& operator=(AbsentZeros&&) noexcept;
  ~AbsentZeros();

  /// Takes in a sparse batch in the policy's memory.
  void push(BatchView batch, std::span<const FeatureRule> rules);

  /// Gives `consume` the zeros not yet handed out, if any: those of recent batches, and of all rows for new features.
  /// If either throws, they are kept.
  void hand_out(const Schema& schema, FunctionRef<void(const SummaryTable&)> consume);

  /// The sparse rows whose zeros have been handed out.
  [[nodiscard]] RowTotals settled() const { return settled_; }

  /// Notes that so many slots have the zeros of those rows.
  void cover(std::uint64_t slots) { settled_features_ = slots; }

  /// Counts the sparse rows of a merged sketch, and returns their zeros in the features beyond its width.
  SummaryTable merge(const Schema& schema, RowTotals rows, std::uint64_t width);

 private:
  struct RowWeigher;

  P policy_;
  std::unique_ptr<RowWeigher> recent_;
  std::unique_ptr<RowWeigher> weightless_;  ///< Its weights count the recent rows of weight 0.
  RowTotals settled_;
  std::uint64_t settled_features_ = 0;
};

/// The feature's settings with its special and missing values in the form that it holds: numbers or words. Words that
/// are no numbers stay, since they may be cells of a text file.
FeatureOptions settings_for(const Schema& schema, const Options& options, std::uint64_t slot);

/// The keys of those of the feature's special values that the domain has.
std::vector<std::uint64_t> special_keys(const FeatureOptions& own, Domain domain);

/// That of the feature, or doubles for a feature of integers with a special value that is none.
Domain cuts_domain(const FeatureOptions& own, Domain domain);

/// A numeric feature's forced cuts and those on either side of its special values, strictly rising.
std::vector<std::uint64_t> forced_keys(const FeatureOptions& own, Domain domain);

/// Throws `UsageError` if a column of times in another unit than nanoseconds has a plain number among its settings,
/// which could be meant in either unit.
void check_time_settings(const BatchView& batch, const Options& options);

/// One feature's part of `ChosenBins`.
struct BinKeys {
  KeyVector lower;
  KeyVector representatives;
};

/// A forced cut splits a bin. The part that holds the old representative keeps it. `missing` are the table's values.
BinKeys with_forced_cuts(std::span<const std::uint64_t> lower, std::span<const std::uint64_t> representatives,
                         const FeatureOptions& own, std::span<const Scalar> missing, Domain domain);

/// Ranks are multiplied by bin counts twice over, which must not overflow.
inline constexpr double most_weight = 1e290;

/// Each slot's `max_bin`.
std::vector<FeatureRule> cut_rules(const Schema& schema, const Options& options, CutOptions cut_options);

/// The bins that the rule for cuts is to place, where features have forced cuts or special values. The rule is first
/// given each feature's `max_bin` less its forced cuts. Any of those that it then places itself leave bins to spare,
/// and these are filled from a second choice, of all `max_bin` bins.
class BinBudget {
 public:
  /// Throws `UsageError` if a feature has too many forced cuts for its rule.
  BinBudget(Host policy, const Schema& schema, const Options& options, std::vector<FeatureRule> rules);

  [[nodiscard]] bool has_forced_cuts() const { return !forced_.empty(); }
  [[nodiscard]] std::span<const FeatureRule> first_rules() const { return has_forced_cuts() ? reduced_ : whole_; }
  [[nodiscard]] std::span<const FeatureRule> second_rules() const { return whole_; }

  [[nodiscard]] bool has_spare_bins(const ChosenBins& first) const;
  [[nodiscard]] ChosenBins fill(const ChosenBins& first, const ChosenBins& second) const;

  /// Makes the first choice, and the second if it is needed.
  [[nodiscard]] ChosenBins choose(FunctionRef<ChosenBins(std::span<const FeatureRule>)> choose_bins) const;

 private:
  Host policy_;
  /// For each slot that has forced cuts: how many, and those that are keys of its domain.
  std::map<std::uint64_t, std::pair<std::size_t, std::vector<std::uint64_t>>> forced_;
  std::vector<FeatureRule> whole_;
  std::vector<FeatureRule> reduced_;

  [[nodiscard]] std::size_t bins_with_forced(const ChosenBins& chosen, std::uint64_t slot) const;
  [[nodiscard]] std::size_t spare_bins(const ChosenBins& first, std::uint64_t slot) const;
};

/// Adds names, strings and each feature's own settings to the bins that the rule chose. If that changes no key, the
/// cuts take over the arrays of `chosen`.
Cuts assemble_cuts(const Host& policy, const Schema& schema, const Options& options, CutOptions cut_options,
                   ChosenBins chosen);

/// The same, taking over the schema's strings too.
Cuts assemble_cuts(const Host& policy, Schema&& schema, const Options& options, CutOptions cut_options,
                   ChosenBins chosen);

/// What is to become of a sketch, which decides how much of its error budget pushes may spend.
enum class SketchUse : std::uint8_t {
  mergeable,     ///< Half is kept for merges.
  final,         ///< It will only make cuts.
  single_batch,  ///< The same, and one batch is the whole table. It must stay valid until the cuts are made.
};

/// The widest gap that keeps the certified error within `max_error`, in even shares. A gap of a whole share
/// could hide a heavy value, so even a generous `max_error` stays well below that.
constexpr double error_budget(const Options& options) { return std::min(options.max_error * 0.999, 0.45); }

/// Takes batches and other sketches into a policy's summaries, within the error budget. Stages drive one
/// themselves; `Sketch` is the same for users.
template <SketchPolicy P>
class Sketcher {
 public:
  Sketcher(P policy, Options options, SketchUse use = SketchUse::mergeable);
  Sketcher(Sketcher&&) noexcept;
  Sketcher& operator=(Sketcher&&) noexcept;
  ~Sketcher();

  /// The batch has been through `check_structure`. If it is `borrowed`, its cells stay valid until the cuts are made or
  /// `settled` is called. The host then holds it back, to read it together with the next.
  void push(const BatchView& batch, Monitor& monitor, FingerprintTarget fingerprint = {}, bool borrowed = false);

  /// Pushes each batch. It holds none afterwards, even if it throws.
  void push(SourceRef source);

  /// Before the first rows, adds the source's own settings to the options. Later, throws `UsageError` if they differ.
  void take_settings(SourceRef source);

  /// `spend` is the share of the error budget that the result may be pruned to. By default each merge takes a
  /// little of what is left, which suits any shape of tree; a planned reduction can spread it evenly.
  void merge(const SketchSnapshot& snapshot, std::optional<double> spend = std::nullopt);
  [[nodiscard]] double spent() const { return spent_; }

  /// Validates and adopts bare summaries. For a sketcher that has taken in nothing.
  void assign(const SummaryView& view);

  /// The summaries, once the work that pushes put off is done. If it throws, that work is still to do.
  Summaries<P>& settled();

  /// Gives every feature a summary of its own from now on. It changes nothing if it throws.
  void drop_slots();

  /// Makes the schema's `category_weights` complete, and keeps them so.
  void list_category_weights();

  /// The summary of each slot.
  [[nodiscard]] SummaryView view();

  [[nodiscard]] SketchSnapshot snapshot();

  [[nodiscard]] ChosenBins choose_bins(std::span<const FeatureRule> its_rules);

  [[nodiscard]] Cuts cuts(CutOptions cut_options = {});

  /// Frees the summaries and hands over the schema. Only `options` and `policy` are of use afterwards.
  [[nodiscard]] Schema finish();

  /// `cuts` and `finish` together, which spares a copy of the strings.
  [[nodiscard]] Cuts last_cuts();

  /// The same with bins that the caller has chosen.
  [[nodiscard]] Cuts last_cuts(ChosenBins chosen);

  /// After `last_cuts`, their keys if a device still has them.
  [[nodiscard]] std::shared_ptr<const KeysLoan> lent_keys() const { return lent_keys_; }

  [[nodiscard]] std::uint64_t rows() const { return schema_.rows; }
  [[nodiscard]] std::uint64_t features() const { return schema_.width(); }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const P& policy() const { return policy_; }
  [[nodiscard]] const Schema& schema() const { return schema_; }
  [[nodiscard]] std::span<const FeatureRule> rules() const { return rules_; }

 private:
  /// Gives each new slot a summary. If that throws, the next call tries again.
  void update_rules();

  /// Brings the summaries in line with the schema, after features with no values have changed their type.
  void retype();

  /// The batch with a column for each slot.
  BatchView in_slots(const BatchView& batch, FingerprintTarget& fingerprint);

  ChosenBins choose_bins(CutOptions cut_options);

  /// Whether the slot has had a cell that is not missing. It waits for the policy.
  bool has_values(std::uint64_t slot);

  /// For a device: makes a single batch last until the cuts are made, if it is one piece.
  BatchView hold_on_device(const BatchView& batch);

  /// Whether the batch is a whole table that a device can sort, and so weigh its categories as it chooses their bins.
  [[nodiscard]] bool can_sort_weigh_categories(const BatchView& batch) const;

  /// `are_all` says that no other rows have come or will.
  void summarize_pending(bool are_all = false);

  void summarize(const BatchView& piece, bool is_whole_batch, FingerprintTarget fingerprint);
  void absorb(const SummaryTable& other);

  P policy_;
  Options options_;
  MissingKeys missing_;
  SketchUse use_;
  double spent_;
  Schema schema_;
  std::vector<FeatureRule> rules_;
  std::vector<FeatureRule> summary_rules_;  ///< For more bins than are asked for, if those are few.
  std::uint64_t ruled_ = 0;                 ///< The slots that have a summary.
  Charge slots_charge_;
  Summaries<P> summaries_;
  PendingBatches pending_;  ///< Their rows are in the schema, but not in the summaries.
  UploadedBatch<P> uploaded_;
  std::shared_ptr<const KeysLoan> lent_keys_;
  TextCollector texts_;
  std::uint64_t weights_bytes_ = 0;  ///< Of the schema's `category_weights`.
  Charge weights_charge_;
  /// While rows are dense and have no weights, the summaries weigh the categories that are numbers.
  bool counts_categories_ = true;
  bool sort_weighs_categories_ = false;  ///< A device's sort does so, though the rows have weights.
  TimeColumns times_;
  OwnMissing<P> own_missing_;
  SlotIndices slot_indices_;
  RowWeights<P> weights_;
  AbsentZeros<P> zeros_;
  std::vector<Domain> domains_;
};

}  // namespace quantbin::detail
