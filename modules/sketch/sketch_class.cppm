module;
#include <algorithm>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <utility>
#include <vector>

export module quantbin.sketch:sketch;

import quantbin.core;
import quantbin.policies;
import :schema;
import :table;
import :weights;
import :zeros;

export namespace quantbin {

/// All that a sketch knows, in host memory: how it moves between policies, files and workers.
struct SketchSnapshot {
  Options options;  ///< Without `control` and `group_weights`.
  detail::Schema schema;
  SummaryTable summaries;
  detail::RowMass sparse_rows;  ///< Under `Absent::zero`: rows that are zero in any feature added later.
  double spent = 0;             ///< The share of the error budget that thinning has been allowed so far.
};

namespace detail {

/// What is to become of a sketch, which decides how much of its error budget pushes may spend.
enum class SketchUse : std::uint8_t {
  mergeable,   ///< Half is kept for merges.
  final,       ///< It will only make cuts.
  sole_batch,  ///< The same, and one batch is the whole table.
};

/// The widest gap that keeps the certified error within `max_error`, in even shares. A gap of a whole share
/// could hide a heavy value, so even a generous `max_error` stays well below that.
constexpr double error_budget(const Options& options) { return std::min(options.max_error * 0.999, 0.45); }

[[noreturn]] void throw_prune_size(std::uint64_t entries);

}  // namespace detail

/// A mergeable summary of each feature's weighted distribution, with a certified error.
/// Queries finish work that pushes put off, so they are not const; use a sketch from one thread at a time.
template <SketchPolicy P = Host>
class Sketch {
 public:
  explicit Sketch(Options options = {})
    requires std::default_initializable<P>
      : Sketch(P(), std::move(options)) {}

  explicit Sketch(P policy, Options options = {}, detail::SketchUse use = detail::SketchUse::mergeable)
      : policy_(std::move(policy)),
        options_(detail::checked(std::move(options))),
        missing_(detail::missing_keys(options_.missing)),
        use_(use),
        spent_(use == detail::SketchUse::mergeable ? 0.5 : 1),
        summaries_(policy_),
        groups_(policy_),
        zeros_(policy_) {}

  /// Resumes a sketch, on this policy.
  Sketch(P policy, const SketchSnapshot& snapshot) : Sketch(std::move(policy), snapshot.options) {
    merge(snapshot, snapshot.spent);
  }

  /// Adds every row of a source, in one pass. If that throws, the sketch is usable but may hold part of a batch.
  template <SourceFor<P> S>
  void push(S&& source) {
    detail::Monitor monitor(options_.control, Stage::sketch, detail::declared_rows(source));
    detail::for_each_batch(source, [&](const BatchView& batch) { push(batch, monitor); });
  }

  /// For stages that drive the pass themselves. The batch has been through `check_structure`.
  void push(const BatchView& batch, detail::Monitor& monitor);

  /// Adds another sketch's rows. The two must have the same options.
  template <SketchPolicy Other>
  void merge(Sketch<Other>& other) {
    merge(other.snapshot());
  }

  template <SketchPolicy Other>
  void merge(Sketch<Other>&& other) {
    merge(other.snapshot());
  }

  /// `spend` is the share of the error budget that the result may be thinned to. By default each merge takes a
  /// little of what is left, which suits any shape of tree; a planned reduction can spread it evenly.
  void merge(const SketchSnapshot& other, std::optional<double> spend = std::nullopt);

  /// Adds bare summaries, in host memory or the policy's. They are validated, and may repeat keys or have ranks
  /// out of order by rounding. The error stays within `max_error` if theirs was.
  void merge(const SummaryView& view) {
    Sketch other(policy_, options_);
    other.assign(view);
    merge(other);
  }

  /// Keeps at most `entries` >= 2 entries of each numeric feature. The certified error may then exceed `max_error`.
  void prune(std::uint64_t entries) {
    if (entries < 2) detail::throw_prune_size(entries);
    changing().prune(entries);
  }

  /// Joins entries of equal key, as summaries made elsewhere can have.
  void fold_duplicates() { changing().fold_duplicates(); }

  /// Restores the order of rank bounds where sums of fractional weights have upset it.
  void repair_rounding() { changing().repair_rounding(); }

  /// Gives back all memory but the summaries' own.
  void shrink() { changing().shrink(); }

  /// Entries and offsets in the policy's memory, valid until the sketch changes.
  [[nodiscard]] SummaryView view() {
    SummaryView result = settled().view();
    domains_ = schema_.domains();
    result.domains = domains_.data();
    return result;
  }

  [[nodiscard]] SketchSnapshot snapshot() {
    groups_.check(options_.group_weights);
    SketchSnapshot result{options_, schema_, detail::copy_table(policy_, view()), zeros_.settled(), spent_};
    result.options.control = {};
    result.options.group_weights.clear();
    return result;
  }

  /// The weight of the feature's present values.
  [[nodiscard]] double weight(std::uint64_t feature) { return table().weight(feature); }
  [[nodiscard]] RankBounds rank(std::uint64_t feature, Scalar value) { return table().rank(feature, value); }

  /// A value of the data at this share of the weight, to within the certified error.
  [[nodiscard]] Scalar quantile(std::uint64_t feature, double share) { return table().quantile(feature, share); }

  /// The certified error of the cuts that the sketch would now make, as a share of the feature's weight.
  [[nodiscard]] double rank_error(std::uint64_t feature) {
    detail::check_feature_index(feature, features());
    if (errors_.empty()) errors_ = settled().choose_bins(rules_).features;
    return errors_[feature].rank_error;
  }

  [[nodiscard]] std::uint64_t rows() const { return schema_.rows; }
  [[nodiscard]] std::uint64_t features() const { return schema_.types.size(); }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const P& policy() const { return policy_; }

  /// For `make_cuts`.
  [[nodiscard]] const detail::Schema& schema() const { return schema_; }
  [[nodiscard]] detail::ChosenBins choose_bins(std::span<const detail::FeatureRule> rules) {
    groups_.check(options_.group_weights);
    return settled().choose_bins(rules);
  }

 private:
  using Summaries = typename P::Summaries;

  void update_rules() {
    rules_ = schema_.rules(options_);
    summaries_.set_rules(rules_);
  }

  void forget_answers() {
    table_.reset();
    errors_.clear();
  }

  Summaries& settled() {
    if (options_.absent == Absent::zero) {
      if (std::optional<SummaryTable> zeros = zeros_.take(schema_)) absorb(*zeros);
    }
    return summaries_;
  }

  Summaries& changing() {
    forget_answers();
    return settled();
  }

  const SummaryTable& table() {
    if (!table_) table_ = detail::copy_table(policy_, view());
    return *table_;
  }

  void assign(const SummaryView& view);
  void summarize(const BatchView& piece, bool is_whole_batch);
  void absorb(const SummaryTable& other);

  P policy_;
  Options options_;
  detail::MissingKeys missing_;
  detail::SketchUse use_;
  double spent_;
  detail::Schema schema_;
  std::vector<detail::FeatureRule> rules_;
  Summaries summaries_;
  detail::TextCoder coder_;
  detail::GroupWeights<P> groups_;
  detail::AbsentZeros<P> zeros_;
  std::vector<Domain> domains_;
  std::optional<SummaryTable> table_;
  std::vector<detail::ChosenBins::Feature> errors_;
};

template <SketchPolicy P>
void Sketch<P>::push(const BatchView& batch, detail::Monitor& monitor) {
  const std::uint64_t longest_row = detail::check_cells(policy_, batch, schema_.rows);
  const BatchView weighed = groups_.apply(batch, options_.group_weights);
  detail::check_weights(policy_, weighed, schema_.rows);
  forget_answers();
  if (schema_.admit(batch, options_)) update_rules();
  if (batch.rows == 0) return;
  schema_.longest_row = std::max(schema_.longest_row, longest_row);
  typename P::Intake(policy_).feed(schema_.note_text(weighed, coder_), [&](const BatchView& piece) {
    summarize(piece, piece.rows == batch.rows);
    schema_.rows += piece.rows;
    monitor.advance(piece.rows);
  });
}

template <SketchPolicy P>
void Sketch<P>::summarize(const BatchView& piece, bool is_whole_batch) {
  const double budget = detail::error_budget(options_);
  detail::Allowance allowance{budget / (use_ == detail::SketchUse::mergeable ? 4 : 2), budget * spent_, 0};
  if (piece.layout == BatchLayout::sparse) {
    if (options_.absent == Absent::zero) zeros_.push(piece, rules_);
  } else if (use_ == detail::SketchUse::sole_batch && is_whole_batch) {
    allowance.sole = 2 * budget;
  }
  if (schema_.matches_domains(piece)) return summaries_.push(piece, missing_, allowance);
  Summaries apart(policy_);
  apart.set_rules(std::span(rules_).first(piece.cols));
  apart.push(piece, missing_, allowance);
  SummaryTable other = detail::copy_table(policy_, apart.view());
  other.domains = detail::domains_of(piece);
  absorb(other);
}

template <SketchPolicy P>
void Sketch<P>::absorb(const SummaryTable& other) {
  const double allowance = detail::error_budget(options_) * spent_;
  const std::vector<Domain> domains = schema_.domains();
  if (std::equal(other.domains.begin(), other.domains.end(), domains.begin())) {
    return summaries_.merge(other.view(), allowance);
  }
  SummaryTable ours = detail::copy_table(policy_, summaries_.view());
  SummaryTable theirs = other;
  ours.domains = domains;
  detail::unify_domains(ours, theirs, schema_.names);
  summaries_.assign(ours.view());
  for (std::uint64_t f = 0; f < features(); ++f) schema_.types[f].domain = ours.domains[f];
  summaries_.merge(theirs.view(), allowance);
}

template <SketchPolicy P>
void Sketch<P>::merge(const SketchSnapshot& other, std::optional<double> spend) {
  detail::check_mergeable(options_, detail::checked(other.options));
  forget_answers();
  schema_.join(other.schema);
  update_rules();
  settled();
  const double before = std::max(spent_, other.spent);
  spent_ = std::min(spend.value_or(before + 0.15 * (1 - before)), 1.0);
  absorb(other.summaries);
  if (other.sparse_rows.rows == 0) return;
  zeros_.add_settled(other.sparse_rows);
  SummaryTable zeros;
  for (std::uint64_t f = 0; f < features(); ++f) {
    detail::append_zeros(zeros, schema_.types[f],
                         f < other.summaries.features() ? detail::RowMass() : other.sparse_rows, {});
  }
  absorb(zeros);
}

template <SketchPolicy P>
void Sketch<P>::assign(const SummaryView& view) {
  const SummaryTable given = detail::copy_table(policy_, view);
  given.validate();
  options_.group_weights.clear();
  schema_ = detail::schema_of(given, options_);
  update_rules();
  summaries_.assign(given.view());
  fold_duplicates();
  repair_rounding();
}

/// Sketches a source in one pass.
template <SketchPolicy P, SourceFor<P> S>
[[nodiscard]] Sketch<P> sketch(P policy, S&& source, Options options = {}) {
  Sketch<P> result(std::move(policy), std::move(options));
  result.push(source);
  return result;
}

template <SourceFor<Host> S>
[[nodiscard]] Sketch<Host> sketch(S&& source, Options options = {}) {
  return sketch(Host(), source, std::move(options));
}

}  // namespace quantbin
