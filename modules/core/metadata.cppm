/// What is known of a table besides its cells: labels, weights, groups, and the features' names and kinds.
export module quantbin.core:metadata;

import quantbin.base;
import :batch;

export namespace quantbin {

/// The rows' metadata as plain arrays. Any of them may be empty.
struct RowArrays {
  std::uint64_t rows = 0;
  std::uint64_t targets = 0;                 ///< Labels to a row.
  std::uint64_t outputs = 0;                 ///< Base margins to a row.
  std::vector<double> labels{};              ///< Row-major and finite.
  std::vector<double> base_margins{};        ///< Row-major and finite.
  std::vector<double> weights{};             ///< Finite and >= 0. Not together with `group_weights`.
  std::vector<double> label_lower_bounds{};  ///< Given with the upper ones, and not above them. May be infinite.
  std::vector<double> label_upper_bounds{};
  std::vector<std::uint64_t> group_offsets{};  ///< Group g has rows [g] to [g + 1], and at least one.
  std::vector<std::int64_t> group_ids{};       ///< One per group.
  std::vector<double> group_weights{};         ///< One per group; finite and >= 0.

  bool operator==(const RowArrays&) const = default;
};

/// The features' metadata. The default says nothing of them.
struct FeatureInfo {
  std::vector<FeatureKind> kinds{};
  std::vector<std::string> names{};        ///< Empty, or one per feature.
  std::optional<std::uint64_t> present{};  ///< Cells that are not missing, if they have been counted.

  bool operator==(const FeatureInfo&) const = default;
};

namespace detail {

/// The values of one part for some consecutive rows, row-major and in the type that their batch had.
struct ValueRun {
  std::shared_ptr<const void> owner;
  ArrayView values;
  std::function<void(void*, const void*, std::size_t)> download;  ///< Empty for values in host memory.
};

/// Rows' metadata as its batches had it.
struct HeldRows {
  std::uint64_t rows = 0;
  std::uint64_t targets = 0;
  std::uint64_t outputs = 0;
  std::array<std::vector<ValueRun>, row_parts> parts{};  ///< In the order of `parts_of`.
  GroupCount groups{};  ///< In the table up to the last of these rows. Only counted if groups have weights.
};

/// Brings the rows to the host, as doubles. `group_weights` are the whole table's.
RowArrays widen_rows(const HeldRows& held, std::span<const double> group_weights);

/// Adds one batch's rows, which have the same parts, wholly or not at all.
void append_rows(HeldRows& to, HeldRows more);

}  // namespace detail

/// A table's validated metadata, read in host memory. A part that was not given is empty.
///
/// That of a new matrix stays where its batches had it, in their types, until any array is read or the whole is copied.
/// Any number of threads may read at once.
class Metadata {
 public:
  Metadata();
  Metadata(const Metadata& other);
  Metadata(Metadata&&) noexcept;
  Metadata& operator=(const Metadata& other);
  Metadata& operator=(Metadata&&) noexcept;
  ~Metadata();

  /// Throws `DataError`, naming the row and value, if the arrays break the rules beside them.
  explicit Metadata(RowArrays arrays, FeatureInfo info = {});

  [[nodiscard]] std::uint64_t rows() const { return arrays_.rows; }
  [[nodiscard]] std::uint64_t features() const { return info_.kinds.size(); }
  [[nodiscard]] std::span<const FeatureKind> kinds() const { return info_.kinds; }
  [[nodiscard]] std::span<const std::string> names() const { return info_.names; }

  /// The cells that are not missing, and their share of all cells. Empty if they have not been counted.
  [[nodiscard]] std::optional<std::uint64_t> present() const { return info_.present; }
  [[nodiscard]] std::optional<double> density() const;

  [[nodiscard]] std::uint64_t targets() const { return arrays_.targets; }
  [[nodiscard]] std::span<const double> labels() const { return arrays().labels; }
  [[nodiscard]] std::uint64_t outputs() const { return arrays_.outputs; }
  [[nodiscard]] std::span<const double> base_margins() const { return arrays().base_margins; }
  [[nodiscard]] std::span<const double> weights() const { return arrays().weights; }
  [[nodiscard]] std::span<const double> label_lower_bounds() const { return arrays().label_lower_bounds; }
  [[nodiscard]] std::span<const double> label_upper_bounds() const { return arrays().label_upper_bounds; }

  [[nodiscard]] std::uint64_t groups() const { return arrays().group_ids.size(); }
  [[nodiscard]] std::span<const std::uint64_t> group_offsets() const { return arrays().group_offsets; }
  [[nodiscard]] std::span<const std::int64_t> group_ids() const { return arrays().group_ids; }
  [[nodiscard]] std::span<const double> group_weights() const { return arrays().group_weights; }

  /// Each row's own weight, or its group's, or 1.
  [[nodiscard]] std::vector<double> row_weights() const;

  [[nodiscard]] const RowArrays& arrays() const;
  [[nodiscard]] const FeatureInfo& feature_info() const { return info_; }

  /// Replaces what is known of the features.
  void set_feature_info(FeatureInfo info);

  /// The listed rows, which may repeat. Adjacent rows from one group stay a group. Present cells are not counted.
  [[nodiscard]] Metadata subset(std::span<const std::uint64_t> rows) const;

  /// Adds rows with the same parts and features, or throws `DataError` and changes nothing. If our last group
  /// has the id of their first, the two are one.
  void append(const Metadata& other);

  bool operator==(const Metadata& other) const;

 private:
  friend class MetadataBuilder;
  struct Deferred;

  Metadata(detail::HeldRows held, std::vector<double> group_weights, FeatureInfo info);

  RowArrays arrays_;  ///< Only its counts, if there is a `deferred_`.
  std::unique_ptr<Deferred> deferred_;
  FeatureInfo info_;
};

namespace detail {

/// Messages count rows from `first_row`.
void check_arrays(const RowArrays& arrays, std::uint64_t first_row);

/// Which parts some rows have, in words: "2 labels, weights".
std::string describe_parts(const RowArrays& arrays);
/// Throws `DataError` unless the metadata has as many rows as its bins.
void check_same_rows(std::uint64_t rows, const Metadata& metadata);

void check_same_parts(const std::string& earlier, const std::string& later, std::uint64_t first_row);

}  // namespace detail

/// Copies and validates the metadata of consecutive batches. Every batch with rows must have the same parts.
class MetadataBuilder {
 public:
  /// `group_weights` is empty, or has one weight for each ranking group in order of appearance.
  explicit MetadataBuilder(std::vector<double> group_weights = {}) : group_weights_(std::move(group_weights)) {}

  /// Adds a batch in host memory or the policy's, and waits for the copy. If that throws, nothing was added.
  template <detail::KernelPolicy P>
  void push(const P& policy, const BatchView& batch);

  /// The rows held now, and their memory.
  [[nodiscard]] std::uint64_t rows() const { return held_.rows; }
  [[nodiscard]] std::size_t bytes() const;

  /// Hands over the rows held, and goes on with the rows after them. A group that spans two such parts is in
  /// both, and `Metadata::append` joins it again.
  [[nodiscard]] Metadata take(FeatureInfo info = {});

  /// The last `take`. Throws `DataError` unless there was a group for each group weight.
  [[nodiscard]] Metadata finish(FeatureInfo info = {});

  /// As `finish`, for an owner that the policy's stream and memory outlive: values stay where they are until they are
  /// read. Not part of the API.
  [[nodiscard]] Metadata finish_in_place(FeatureInfo info);

 private:
  /// Checks what concerns more than one value. `sound` says that each is known to keep its rule.
  void admit(detail::HeldRows more, bool sound, std::vector<detail::GroupStart> starts);

  /// Ends `rising_to_`. The arrays are those of all rows so far.
  void list_group_ids(const RowArrays& arrays);

  detail::GroupIds group_ids_;
  /// The last group id, while all are on a device and none has fallen. None can then have come back, so `group_ids_`
  /// need not have them yet.
  std::optional<std::int64_t> rising_to_;
  std::vector<double> group_weights_;
  detail::HeldRows held_;
  std::string parts_;
  std::uint64_t rows_seen_ = 0;
};

}  // namespace quantbin
