/// What a sketch knows of its table, and the snapshot that holds all of it.
export module quantbin.sketch:schema;

import quantbin.base;
import quantbin.core;
import :cuts;
import :summaries;

export namespace quantbin::detail {

/// From this width on, features without a stored cell are worth leaving out, of a sketch or a file.
inline constexpr std::uint64_t wide_table = 65'536;

/// Which features of a wide sparse table have a summary of their own, in a *slot*. The others have stored no cell, and
/// share the summary of the *blank* slot. While this is not in use, each feature is its own slot.
struct FeatureSlots {
  std::vector<std::uint32_t> slot_of;     ///< For each feature.
  std::vector<std::uint32_t> feature_in;  ///< For each slot; `max_features` for the blank one.
  std::uint32_t blank = 0;

  [[nodiscard]] bool in_use() const { return !feature_in.empty(); }

  /// The feature's own slot, which is new if it had none.
  std::uint32_t take(std::uint32_t feature);
};

/// Whether a host batch makes a sparse table so much wider than `width` that most new features will stay blank.
bool calls_for_slots(const BatchView& batch, std::uint64_t width);

/// A hash table of the weight of each key.
class KeyWeights {
 public:
  static constexpr std::size_t most_rows = 512;

  /// Adds up to `most_rows` rows of a host column of numbers, by their checked weights, or 1 for each if there are
  /// none.
  void add(const ColumnView& column, const ArrayView& weights, std::uint64_t first, std::uint64_t last,
           const MissingKeys& missing);

  /// It is 0 for a new key, and valid until the next.
  WeightSum& operator[](std::uint64_t key);

  [[nodiscard]] WeightSum of(std::uint64_t key) const;

  /// In the order in which they came.
  [[nodiscard]] std::span<const KeyWeight> entries() const { return entries_; }

 private:
  [[nodiscard]] std::size_t home_of(std::uint64_t key) const;
  [[nodiscard]] std::size_t place_of(std::uint64_t key) const;
  WeightSum& insert(std::uint64_t key);

  std::vector<KeyWeight> entries_;
  std::vector<std::uint32_t> table_ = std::vector<std::uint32_t>(64);  ///< Positions plus 1, probed linearly.
  int shift_ = 58;                                                     ///< Leaves of a hash a place in the table.
};

/// The weight of each category of a feature that has a cap on them.
class CategoryWeights {
 public:
  /// Takes at most `host::StringIndex::block_size`, which may repeat. A number may come as `listed` gives it.
  void add(std::span<const std::string_view> some, const WeightSum* their_weights);
  void add(std::string_view category, WeightSum weight) { add({&category, 1}, &weight); }
  void add(const CategoryWeights& other);

  /// Those of the numbers that have come in this domain.
  KeyWeights& numbers(Domain domain);

  /// 0 for one that it has not been given. Equal numbers of any type are one category.
  [[nodiscard]] WeightSum of(std::string_view category) const;
  [[nodiscard]] WeightSum of(Scalar category) const;

  /// As they are stored: in byte order, and each number as the same bytes whatever its type.
  [[nodiscard]] std::vector<std::pair<std::string, WeightSum>> listed() const;

  /// The most memory that its categories take.
  [[nodiscard]] std::uint64_t bytes() const;

 private:
  std::vector<std::string> texts_;
  std::vector<WeightSum> weights_;  ///< For each of those, and perhaps more.
  host::StringIndex index_;
  std::uint64_t text_bytes_ = 0;
  std::vector<std::pair<Domain, KeyWeights>> numbers_;
};

/// What a sketch has learnt of its table, apart from the numbers. Its batches have a column for each slot.
struct Schema {
  std::vector<FeatureType> types;                             ///< For each slot.
  std::vector<std::string> names;                             ///< Empty, or one per feature.
  std::map<std::uint64_t, std::vector<std::string>> texts;    ///< The distinct strings of each text feature.
  std::map<std::uint64_t, CategoryWeights> category_weights;  ///< By feature, not by slot.
  std::map<std::uint64_t, std::vector<std::string>> orders;   ///< Each ordered text feature's declared categories.
  TableNotes notes;
  FeatureSlots slots;
  bool fixed_width = false;  ///< A dense batch has settled the number of features.
  std::uint64_t rows = 0;
  std::uint64_t longest_row = 0;  ///< In stored cells; a dense row stores them all.
  /// So many of the first slots have one domain, and the kind that a matrix or sparse batch gives them, and need no
  /// check.
  std::uint64_t uniform = 0;

  [[nodiscard]] std::uint64_t width() const { return slots.in_use() ? slots.slot_of.size() : types.size(); }
  [[nodiscard]] std::uint64_t slot_of(std::uint64_t f) const { return slots.in_use() ? slots.slot_of[f] : f; }
  [[nodiscard]] std::uint64_t feature_in(std::uint64_t at) const { return slots.in_use() ? slots.feature_in[at] : at; }
  [[nodiscard]] std::string describe(std::uint64_t slot) const;

  /// Whether only sparse batches without names have been seen, as slots require.
  [[nodiscard]] bool allows_slots() const { return !fixed_width && names.empty() && texts.empty(); }

  /// Puts slots in use for at least `features` features. New ones are blank, unless the options list them.
  void widen_slots(std::uint64_t features, const Options& options);

  /// Says whether a slot has had a cell that is not missing. One that has not may still become of any kind.
  using HasValues = FunctionRef<bool(std::uint64_t)>;

  /// Takes in the batch's width, names and kinds, or throws `DataError` and changes nothing. True if that changed the
  /// type of a feature that had no values.
  bool admit(const BatchView& batch, const Options& options, HasValues has_values);

  /// The same for another part of the table with the same slots, whose rows it also adds.
  bool join(const Schema& other, HasValues has_values, HasValues other_has_values);

  /// Throws `LimitError`: the feature has too many.
  [[noreturn]] void refuse_categories(std::uint64_t slot) const;

  /// Whether every column of an admitted batch is in its slot's domain.
  [[nodiscard]] bool matches_domains(const BatchView& batch) const;

  [[nodiscard]] std::vector<Domain> domains() const;
  void set_domains(std::span<const Domain> its_domains);
  [[nodiscard]] FeatureRule rule(std::uint64_t slot, const Options& options) const;
};

/// Adds strings to a schema's `texts`, and charges them to a ledger, which may be null.
class TextCollector {
 public:
  explicit TextCollector(Ledger* ledger) : charge_(ledger) {}

  /// Records an admitted batch's strings, and returns it with all of them replaced by zero.
  BatchView note(const Host& policy, Schema& schema, const BatchView& batch);
  void join(Schema& schema, const Schema& other);

  /// Frees what is needed only to add more.
  void shrink();

 private:
  /// Returns the memory that this has added. Threads may add to different features that `texts` and `indexes_` have.
  std::uint64_t add(Schema& schema, std::uint64_t feature, std::span<const std::string_view> texts);

  std::map<std::uint64_t, host::StringIndex> indexes_;
  TextCoder coder_;
  std::uint64_t bytes_ = 0;
  Charge charge_;
};

/// `DeviceOperations::weigh_values` for some columns of a device batch.
using WeighValues = FunctionRef<std::vector<std::vector<KeyWeight>>(std::span<const std::uint32_t>)>;

/// Adds an admitted batch's categories to the schema's `category_weights`, in the features that have a cap. A row
/// counts by its weight alone, so that new hessians never change the categories. Returns the memory that this has
/// added. A sparse device batch is fetched to the host for it. With `only_text` it leaves out the features of numbers.
std::uint64_t weigh_categories(const Host& policy, Schema& schema, const Options& options, const BatchView& batch,
                               Fetch fetch, WeighValues on_device, bool only_text = false);

/// Gives each capped feature of numbers the weights of rows that weigh 1, from its summary on the host. If it throws,
/// it may be called again.
std::uint64_t weigh_categories(Schema& schema, const Options& options, const SummaryView& summaries);

/// The same for another part of the table.
std::uint64_t weigh_categories(Schema& schema, const Schema& other);

/// Gives a checked sparse batch in host memory slots in place of features.
class SlotIndices {
 public:
  /// The result has the batch's `cols` still, and borrows from this object until the next call. Kernels would
  /// fingerprint its slots, so the batch is fingerprinted here and the target is cleared.
  BatchView apply(const Host& policy, BatchView batch, FunctionRef<std::uint32_t(std::uint32_t)> slot_of,
                  const MissingKeys& missing, FingerprintTarget& fingerprint);

 private:
  std::vector<std::uint64_t> offsets_;
  std::vector<std::uint32_t> indices_;
};

/// Some rows, counted and weighed.
struct RowTotals {
  std::uint64_t rows = 0;
  double weight = 0;
  double rounding_error = 0;  ///< A bound on the rounding in `weight`.

  friend RowTotals operator+(const RowTotals& left, const RowTotals& right) {
    return {left.rows + right.rows, left.weight + right.weight, left.rounding_error + right.rounding_error};
  }
};

/// The domains in which a batch's columns are read.
std::vector<Domain> domains_of(const BatchView& batch);

/// The schema that bare summaries imply.
Schema schema_of(const SummaryTable& table, const Options& options);

/// Throws `UsageError`, naming the option, unless sketches made with these options can be merged.
void check_mergeable(const Options& one, const Options& two);

/// Throws `DataError` if both lists name some feature and differ on it.
void check_names(std::span<const std::string> known, std::span<const std::string> given);

}  // namespace quantbin::detail

export namespace quantbin {
namespace detail {

/// The contents of a `SketchSnapshot`.
struct SketchData {
  Options options;
  Schema schema;
  SummaryTable summaries;  ///< For each slot.
  RowTotals sparse_rows;   ///< Under `Absent::zero`: rows that are zero in any feature added later.
  double spent = 0;        ///< The share of the error budget that pruning has been allowed so far.
};

/// The same sketch with a summary for every feature.
SketchData without_slots(const SketchData& sketch);

/// The same sketch with its strings in byte order, and its slots in the order of their first features.
SketchData in_stored_order(SketchData sketch);

/// Gives `schema` a slot for each feature that has one in `other`, and returns `other` in those slots. Features beyond
/// its width get empty summaries.
SketchData share_slots(Schema& schema, const Options& options, const SketchData& other);

}  // namespace detail

/// All that a sketch knows, in host memory: how it moves between policies, files and workers. Immutable.
class SketchSnapshot {
 public:
  /// Of no rows, under the default options.
  SketchSnapshot() = default;
  explicit SketchSnapshot(detail::SketchData data);

  /// Without `control` and `group_weights`.
  [[nodiscard]] const Options& options() const { return data_.options; }

  /// For a wide sparse table the first call makes it, at 41 bytes a feature.
  [[nodiscard]] const SummaryTable& summaries() const;
  [[nodiscard]] std::uint64_t rows() const { return data_.schema.rows; }
  [[nodiscard]] std::uint64_t features() const { return data_.schema.width(); }

  /// Empty if the features have no names.
  [[nodiscard]] std::span<const std::string> names() const { return data_.schema.names; }

  /// The same sketch with its feature `order[i]` in place i, so that it merges with one whose columns are in that
  /// order. Throws `UsageError` unless `order` has each feature once.
  [[nodiscard]] SketchSnapshot reordered(std::span<const std::uint64_t> order) const;

  /// The same with its features in the order of these names, if it has just those; otherwise it is unchanged. Features
  /// without names count as 0, 1, 2 and so on.
  [[nodiscard]] SketchSnapshot matched_to(std::span<const std::string> wanted) const;

 private:
  friend detail::Access;
  [[nodiscard]] const detail::SketchData& internals() const { return data_; }

  struct AllSummaries;

  detail::SketchData data_;
  std::shared_ptr<AllSummaries> all_;  ///< Null unless slots are in use.
};

}  // namespace quantbin
