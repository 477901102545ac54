module;
#include <algorithm>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/summary.hpp>
#include <span>
#include <utility>
#include <vector>

export module quantbin.sketch:sketcher;

import quantbin.core;
import quantbin.policies;
import :schema;
import :table;
import :weights;
import :zeros;
import :snapshot;

export namespace quantbin::detail {

/// What is to become of a sketch, which decides how much of its error budget pushes may spend.
enum class SketchUse : std::uint8_t {
  mergeable,   ///< Half is kept for merges.
  final,       ///< It will only make cuts.
  sole_batch,  ///< The same, and one batch is the whole table.
};

/// The widest gap that keeps the certified error within `max_error`, in even shares. A gap of a whole share
/// could hide a heavy value, so even a generous `max_error` stays well below that.
constexpr double error_budget(const Options& options) { return std::min(options.max_error * 0.999, 0.45); }

/// Takes batches and other sketches into a policy's summaries, within the error budget. Stages drive one
/// themselves; `Sketch` is the same for users.
template <SketchPolicy P>
class Sketcher {
 public:
  using Summaries = typename P::Summaries;

  Sketcher(P policy, Options options, SketchUse use = SketchUse::mergeable)
      : policy_(std::move(policy)),
        options_(checked(std::move(options))),
        missing_(missing_keys(options_.missing)),
        use_(use),
        spent_(use == SketchUse::mergeable ? 0.5 : 1),
        summaries_(policy_),
        groups_(policy_),
        zeros_(policy_) {}

  /// The batch has been through `check_structure`.
  void push(const BatchView& batch, Monitor& monitor);

  /// `spend` is the share of the error budget that the result may be thinned to. By default each merge takes a
  /// little of what is left, which suits any shape of tree; a planned reduction can spread it evenly.
  void merge(const SketchSnapshot& snapshot, std::optional<double> spend = std::nullopt);

  /// Validates and adopts bare summaries. For a sketcher that has taken in nothing.
  void assign(const SummaryView& view);

  /// The summaries, once the work that pushes put off is done. If it throws, that work is still to do.
  Summaries& settled() {
    update_rules();
    if (options_.absent == Absent::zero) {
      zeros_.hand_out(schema_, [this](const SummaryTable& zeros) { absorb(zeros); });
    }
    return summaries_;
  }

  [[nodiscard]] SummaryView view() {
    SummaryView result = settled().view();
    domains_ = schema_.domains();
    result.domains = domains_.data();
    return result;
  }

  [[nodiscard]] SketchSnapshot snapshot() {
    groups_.check(options_.group_weights);
    SummaryTable table = copy_table(policy_, view());
    SketchData data{options_, schema_, std::move(table), zeros_.settled(), spent_};
    data.options.control = {};
    data.options.group_weights.clear();
    return SketchSnapshot(std::move(data));
  }

  [[nodiscard]] ChosenBins choose_bins(std::span<const FeatureRule> its_rules) {
    groups_.check(options_.group_weights);
    return settled().choose_bins(its_rules);
  }

  [[nodiscard]] std::uint64_t rows() const { return schema_.rows; }
  [[nodiscard]] std::uint64_t features() const { return schema_.types.size(); }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const P& policy() const { return policy_; }
  [[nodiscard]] const Schema& schema() const { return schema_; }
  [[nodiscard]] std::span<const FeatureRule> rules() const { return rules_; }

 private:
  /// Gives each new feature a summary. If that throws, the next call tries again.
  void update_rules() {
    if (rules_.size() == features()) return;
    std::vector<FeatureRule> all = schema_.rules(options_);
    summaries_.set_rules(all);
    rules_ = std::move(all);
  }

  void summarize(const BatchView& piece, bool is_whole_batch);
  void absorb(const SummaryTable& other);

  P policy_;
  Options options_;
  MissingKeys missing_;
  SketchUse use_;
  double spent_;
  Schema schema_;
  std::vector<FeatureRule> rules_;
  Summaries summaries_;
  TextCoder coder_;
  GroupWeights<P> groups_;
  AbsentZeros<P> zeros_;
  std::vector<Domain> domains_;
};

template <SketchPolicy P>
void Sketcher<P>::push(const BatchView& batch, Monitor& monitor) {
  const std::uint64_t longest_row = check_cells(policy_, batch, schema_.rows);
  const BatchView weighed = groups_.apply(batch, options_.group_weights);
  check_weights(policy_, weighed, schema_.rows);
  schema_.admit(batch, options_);
  update_rules();
  if (batch.rows == 0) return;
  schema_.longest_row = std::max(schema_.longest_row, longest_row);
  typename P::Intake(policy_).feed(schema_.note_text(weighed, coder_), [&](const BatchView& piece) {
    schema_.rows += piece.rows;  // First, so that it covers whatever a failure leaves of the piece.
    try {
      summarize(piece, piece.rows == batch.rows);
    } catch (const TooManyCategories& excess) {
      schema_.refuse_categories(excess.feature);
    }
    monitor.advance(piece.rows);
  });
}

template <SketchPolicy P>
void Sketcher<P>::summarize(const BatchView& piece, bool is_whole_batch) {
  const double budget = error_budget(options_);
  Allowance allowance{budget / (use_ == SketchUse::mergeable ? 4 : 2), budget * spent_, 0};
  if (piece.layout == BatchLayout::sparse) {
    if (options_.absent == Absent::zero) zeros_.push(piece, rules_);
  } else if (use_ == SketchUse::sole_batch && is_whole_batch) {
    allowance.sole = 2 * budget;
  }
  if (schema_.matches_domains(piece)) return summaries_.push(piece, missing_, allowance);
  Summaries apart(policy_);
  apart.set_rules(std::span(rules_).first(piece.cols));
  apart.push(piece, missing_, allowance);
  SummaryTable other = copy_table(policy_, apart.view());
  other.domains = domains_of(piece);
  absorb(other);
}

template <SketchPolicy P>
void Sketcher<P>::absorb(const SummaryTable& other) {
  const double allowance = error_budget(options_) * spent_;
  const std::vector<Domain> domains = schema_.domains();
  if (std::equal(other.domains.begin(), other.domains.end(), domains.begin())) {
    return summaries_.merge(other.view(), allowance);
  }
  SummaryTable ours = copy_table(policy_, summaries_.view());
  SummaryTable theirs = other;
  ours.domains = domains;
  unify_domains(ours, theirs, schema_.names);
  summaries_.assign(ours.view());
  for (std::uint64_t f = 0; f < features(); ++f) schema_.types[f].domain = ours.domains[f];
  summaries_.merge(theirs.view(), allowance);
}

template <SketchPolicy P>
void Sketcher<P>::merge(const SketchSnapshot& snapshot, std::optional<double> spend) {
  const SketchData& other = detail::internals(snapshot);
  const double step = rows() == 0 ? 0 : 0.15;  // The first part needs no thinning.
  check_mergeable(options_, checked(other.options));
  schema_.join(other.schema);
  settled();
  const double before = std::max(spent_, other.spent);
  spent_ = std::min(spend.value_or(before + step * (1 - before)), 1.0);
  absorb(other.summaries);
  if (other.sparse_rows.rows == 0) return;
  zeros_.add_settled(other.sparse_rows);
  SummaryTable zeros;
  for (std::uint64_t f = 0; f < features(); ++f) {
    const RowMass absent = f < other.summaries.features() ? RowMass() : other.sparse_rows;
    append_zeros(zeros, schema_.types[f], absent, {}, absent.weight > 0);
  }
  absorb(zeros);
}

template <SketchPolicy P>
void Sketcher<P>::assign(const SummaryView& view) {
  const SummaryTable given = copy_table(policy_, view);
  given.validate();
  options_.group_weights.clear();
  schema_ = schema_of(given, options_);
  update_rules();
  summaries_.assign(given.view());
  summaries_.fold_duplicates();
  summaries_.repair_rounding();
}

}  // namespace quantbin::detail
