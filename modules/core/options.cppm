/// What a caller says about a call: how to make cuts, how to pack, and how to watch or stop it.
export module quantbin.core:options;

import quantbin.base;

export namespace quantbin {

enum class Stage : std::uint8_t { sketch, reduce, cuts, refine, pack };

struct Progress {
  Stage stage;
  std::uint64_t rows_done;
  std::uint64_t rows_total;  ///< 0 if unknown.
};

/// Wall-clock seconds, reading the source included. Calls add to them.
struct StageTimes {
  double sketch = 0;
  double reduce = 0;
  double cuts = 0;
  double refine = 0;  ///< The extra passes of exact mode.
  double pack = 0;
};

/// Watches and stops a long call. Both happen on the calling thread, between batches and between the
/// slices of a large host batch.
struct Control {
  std::stop_token stop{};  ///< Makes the call throw `Cancelled`.
  std::function<void(const Progress&)> progress{};
  StageTimes* times = nullptr;
};

namespace detail {

/// How a table was read from files: each option's values as text, by the option's name. Cuts and sketches store it, and
/// the readers take their options from that of a reference. docs/format.md lists the names.
using TableReading = std::map<std::string, std::vector<std::string>>;

/// Applies a `Control` to one stage, which lasts as long as this object.
class Monitor {
 public:
  Monitor(const Control& control, Stage stage, std::uint64_t rows_total = 0);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  /// Reports `rows` more rows as done, then throws `Cancelled` if a stop was asked for.
  void advance(std::uint64_t rows);

 private:
  const Control* control_;
  Progress progress_;
  double start_seconds_;
};

}  // namespace detail

/// Settings for one feature.
struct FeatureOptions {
  std::uint64_t feature = 0;
  std::uint32_t max_bin = 0;  ///< 0: the table's.
  /// Always among the cuts. Each takes one of the feature's bins; the rule places the rest.
  std::vector<Scalar> forced_cuts{};
  /// Each is alone in a bin, whether or not the data holds it. Among numbers that takes a forced cut on either side.
  /// For floats the nearest float is meant, here and in `missing`.
  std::vector<Scalar> special{};
  std::vector<Scalar> missing{};  ///< Besides the table's; at most 16 with those.
  /// For a categorical feature: the most bins, from 2. If it has more categories, the heaviest keep theirs, and the
  /// rest share the last with any that are unseen. 0: the table's.
  std::uint32_t max_categories = 0;
  /// The same as text. In a feature of numbers or times, a word stands for what `parse_scalar` makes of it; in one of
  /// text, a number above stands for its digits.
  std::vector<std::string> special_words{};
  std::vector<std::string> missing_words{};  ///< These also apply to the cells of a text file.

  bool operator==(const FeatureOptions&) const = default;
};

/// How cuts are made.
struct Options {
  std::uint32_t max_bin = 256;  ///< 2 to 65,536.
  double max_error = 0.125;     ///< The most certified rank error, in bins. 0 keeps every distinct value.
  /// Values that mean missing, besides NaN; at most 16. For floats the nearest float is meant.
  std::vector<Scalar> missing{};
  Absent absent = Absent::missing;
  std::vector<std::uint64_t> categorical{};  ///< Features to treat so, besides those that batches mark.
  std::vector<FeatureOptions> per_feature{};
  std::vector<double> group_weights{};  ///< One for each ranking group, in order of appearance.
  /// Spends extra passes so that the cuts depend on the weighted values alone. For `quantize`; a sketch ignores it.
  bool exact = false;
  Control control{};
  /// The index that feature 0 has in LIBSVM files, 0 or 1. It is only recorded, for reading more such files.
  std::uint32_t index_base = 0;
  std::uint32_t max_categories = 0;  ///< As in `FeatureOptions`, for every categorical feature. 0: no cap.
  detail::TableReading reading{};    ///< A `FileSource` fills it in.
};

/// What one of a row's labels is called, and what its numbers stand for.
struct LabelInfo {
  std::string name{};
  std::vector<std::string> classes{};  ///< Distinct. If there are any, each row's label is a position among them.

  bool operator==(const LabelInfo&) const = default;
};

/// What becomes of a category that given cuts lack.
enum class Unseen : std::uint8_t { missing, error };

/// How rows are binned under given cuts. Missing values and `Absent` come with the cuts.
struct PackOptions {
  std::uint32_t max_bin = 0;  ///< If not 0, it must be the one that the cuts were made with.
  Unseen unseen = Unseen::missing;
  std::uint64_t first_row = 0;  ///< The page's place in a larger table.
  /// For calls that keep the rows' metadata: one for each ranking group, in order of appearance.
  std::vector<double> group_weights{};
  Control control{};
};

/// The shortest text that reads back as the same number.
std::string to_string(Scalar value);

/// Nanoseconds as `2026-01-31`, `2026-01-31 08:30:00.25`, `08:30:00` or `2 days 08:30:00`. A float is rounded to the
/// millisecond. What is not a time, or is beyond the years 0 to 9999, stays a number.
std::string to_string(Scalar value, TimeKind time);

/// The number that the text spells, or the nanoseconds of a date or a time of day as `to_string` writes them. A `T` may
/// stand for the space, and a zone may follow a date's time.
std::optional<Scalar> parse_scalar(std::string_view text);

namespace detail {

/// Since 1970, in UTC.
struct Instant {
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;

  /// 64 bits of nanoseconds reach from 1677 to 2262.
  [[nodiscard]] bool fits_integer() const { return seconds >= -9'223'372'035 && seconds <= 9'223'372'035; }

  /// In nanoseconds. A double is rounded once, like an integer that is made one later.
  template <class T>
  [[nodiscard]] T as() const {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, long double>;
    return static_cast<T>(static_cast<Wide>(seconds) * 1'000'000'000 + static_cast<Wide>(nanoseconds));
  }
};

/// An ISO 8601 date, perhaps with a time and a zone.
std::optional<Instant> parse_iso_time(std::string_view text);

/// Throws `UsageError` for an invalid option. Sorts the lists of features, gives each one's missing values as both
/// numbers and words, and makes absent cells missing if zero is a missing value.
Options checked(Options options);

void check_max_bin(std::uint64_t max_bin);

MissingKeys missing_keys(std::span<const Scalar> values);

/// The feature's own settings in a list that rises by feature, as that of checked options does, or null.
const FeatureOptions* options_of(std::span<const FeatureOptions> settings, std::uint64_t feature);

/// Whether checked options have the feature in `categorical`.
bool lists_categorical(const Options& options, std::uint64_t feature);

/// The most bins that the feature may have if it is categorical, or 0.
std::uint32_t category_cap(const Options& options, std::uint64_t feature);

/// Whether any feature has such a cap.
bool caps_categories(const Options& options);

/// Throws `UsageError` if zero is missing in this feature alone, while absent cells are zero.
void check_own_missing(const FeatureOptions& own, Absent absent);

/// `v[2]`: the feature that is one element of a column of lists.
std::string element_name(std::string_view list, std::uint64_t element);

/// The list and the element, if the name is of that form.
std::optional<std::pair<std::string_view, std::uint64_t>> split_element_name(std::string_view name);

/// `feature 3`, or `feature 3 ("age")` if it has a name.
std::string describe_feature(std::span<const std::string> names, std::uint64_t feature);

}  // namespace detail
}  // namespace quantbin
