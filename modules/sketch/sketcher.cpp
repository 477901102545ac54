module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <quantbin/algebra/summary_ops.hpp>
#include <quantbin/algebra/weight_range.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/ledger.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {
namespace {

Allowance allowance_for(const Options& options, SketchUse use, double spent, bool is_whole_table) {
  const double budget = error_budget(options);
  return {budget / (use == SketchUse::mergeable ? 4 : 2), budget * spent, is_whole_table ? 2 * budget : 0,
          options.exact && use != SketchUse::mergeable};
}

}  // namespace

template <SketchPolicy P>
Sketcher<P>::Sketcher(Sketcher&&) noexcept = default;

template <SketchPolicy P>
Sketcher<P>& Sketcher<P>::operator=(Sketcher&&) noexcept = default;

template <SketchPolicy P>
Sketcher<P>::~Sketcher() = default;

template <SketchPolicy P>
Sketcher<P>::Sketcher(P policy, Options options, SketchUse use)
    : policy_(std::move(policy)),
      options_(checked(std::move(options))),
      missing_(missing_keys(options_.missing)),
      use_(use),
      spent_(use == SketchUse::mergeable ? 0.5 : 1),
      slots_charge_(ledger_of(policy_)),
      summaries_(policy_),
      uploaded_(policy_),
      texts_(ledger_of(policy_)),
      weights_charge_(ledger_of(policy_)),
      own_missing_(policy_),
      weights_(policy_),
      zeros_(policy_) {
  schema_.notes.reading = use == SketchUse::mergeable ? options_.reading : std::exchange(options_.reading, {});
}

template <SketchPolicy P>
void Sketcher<P>::take_settings(SourceRef source) {
  if (!source.has_settings()) return;
  Options wanted = source.complete(options_);
  if (features() == 0) {
    *this = Sketcher(policy_, std::move(wanted), use_);
    return;
  }
  wanted = checked(std::move(wanted));
  if (wanted.missing != options_.missing || wanted.per_feature != options_.per_feature)
    throw UsageError("the files have other `missing` values or `columns` than the rows that the sketch holds");
}

template <SketchPolicy P>
Summaries<P>& Sketcher<P>::settled() {
  update_rules();
  summarize_pending();
  if (options_.absent == Absent::zero) {
    zeros_.hand_out(schema_, [this](const SummaryTable& zeros) { absorb(zeros); });
  }
  return summaries_;
}

template <SketchPolicy P>
SummaryView Sketcher<P>::view() {
  SummaryView result = settled().view();
  domains_ = schema_.domains();
  result.domains = domains_.data();
  return result;
}

template <SketchPolicy P>
void Sketcher<P>::list_category_weights() {
  if (counts_categories_ && caps_categories(options_) && rows() != 0) {
    if constexpr (P::space == MemorySpace::host) {
      weights_bytes_ += weigh_categories(schema_, options_, settled().view());
    } else {
      weights_bytes_ += weigh_categories(schema_, options_, copy_table(policy_, view()).view());
    }
    weights_charge_.raise_to(weights_bytes_);
  }
  counts_categories_ = false;
}

template <SketchPolicy P>
SketchSnapshot Sketcher<P>::snapshot() {
  weights_.check(options_.group_weights);
  list_category_weights();
  SummaryTable table = copy_table(policy_, view());
  SketchData data{options_, schema_, std::move(table), zeros_.settled(), spent_};
  data.options.control = {};
  data.options.group_weights.clear();
  return SketchSnapshot(in_stored_order(std::move(data)));
}

template <SketchPolicy P>
ChosenBins Sketcher<P>::choose_bins(std::span<const FeatureRule> its_rules) {
  weights_.check(options_.group_weights);
  std::vector<FeatureRule> capped;
  if (counts_categories_ && caps_categories(options_)) {
    capped.assign(its_rules.begin(), its_rules.end());
    for (std::uint64_t f = 0; f < capped.size(); ++f) {
      const std::uint32_t cap = capped[f].categorical && !schema_.types[f].text ? category_cap(options_, f) : 0;
      if (cap == 0) continue;
      const FeatureOptions* own = options_of(options_.per_feature, f);
      // One more shows that the cap is exceeded, and the least is wanted for the statistics.
      capped[f] = {cap + 2, true, true, own != nullptr && !(own->special.empty() && own->special_words.empty())};
    }
    its_rules = capped;
  }
  if constexpr (P::space == MemorySpace::host) {
    const bool holds_all = use_ != SketchUse::mergeable && pending_.rows() != 0 && pending_.rows() == rows();
    if (holds_all && WholeTable<P>::suits(policy_, pending_.views(), summary_rules_, options_.exact)) {
      const Control untimed{options_.control.stop, options_.control.progress};
      Monitor monitor(untimed, Stage::cuts);
      return WholeTable<P>::choose_bins(policy_, pending_.views(), missing_, its_rules, options_.exact,
                                        [&] { monitor.advance(0); });
    }
    summarize_pending(holds_all);
  }
  return settled().choose_bins(its_rules);
}

template <SketchPolicy P>
ChosenBins Sketcher<P>::choose_bins(CutOptions cut_options) {
  return BinBudget(host_beside(policy_), schema_, options_, cut_rules(schema_, options_, cut_options))
      .choose([this](std::span<const FeatureRule> its_rules) { return choose_bins(its_rules); });
}

template <SketchPolicy P>
void Sketcher<P>::update_rules() {
  const std::uint64_t slots = schema_.types.size();
  constexpr std::uint64_t slot_bytes = 2 * (2 * sizeof(FeatureRule) + sizeof(FeatureType) + sizeof(std::uint32_t));
  slots_charge_.raise_to(slots * slot_bytes + schema_.slots.slot_of.size() * sizeof(std::uint32_t));
  if (ruled_ == slots) return;
  rules_.resize(slots);
  summary_rules_.resize(slots);
  for (std::uint64_t slot = ruled_; slot < slots; ++slot) {
    rules_[slot] = schema_.rule(slot, options_);
    summary_rules_[slot] = rule_for_summary(rules_[slot], error_budget(options_));
  }
  summaries_.set_rules(summary_rules_);
  ruled_ = slots;
}

template <SketchPolicy P>
void Sketcher<P>::retype() {
  ruled_ = 0;
  update_rules();
  SummaryTable table = copy_table(policy_, summaries_.view());
  table.domains = schema_.domains();
  summaries_.assign(table.view());
}

template <SketchPolicy P>
void Sketcher<P>::drop_slots() {
  if (!schema_.slots.in_use()) return;
  SummaryTable table = copy_table(policy_, view());
  SketchData whole = without_slots({{}, schema_, std::move(table), {}, 0});
  Sketcher spread(policy_, options_, use_);
  spread.schema_ = std::move(whole.schema);
  spread.update_rules();
  spread.summaries_.assign(whole.summaries.view());
  schema_ = std::move(spread.schema_);
  rules_ = std::move(spread.rules_);
  summary_rules_ = std::move(spread.summary_rules_);
  ruled_ = spread.ruled_;
  slots_charge_ = std::move(spread.slots_charge_);
  summaries_ = std::move(spread.summaries_);
  zeros_.cover(ruled_);
}

template <SketchPolicy P>
BatchView Sketcher<P>::in_slots(const BatchView& batch, FingerprintTarget& fingerprint) {
  FeatureSlots& slots = schema_.slots;
  if (P::space != MemorySpace::host) return batch;
  if (batch.layout != BatchLayout::sparse || !batch.names.empty()) {
    drop_slots();
    return batch;
  }
  if (!slots.in_use() && !(schema_.allows_slots() && calls_for_slots(batch, features()))) return batch;
  schema_.widen_slots(batch.cols, options_);
  const auto take = [&slots](std::uint32_t feature) { return slots.take(feature); };
  BatchView result = slot_indices_.apply(host_beside(policy_), batch, take, missing_, fingerprint);
  result.cols = slots.feature_in.size();
  return result;
}

template <SketchPolicy P>
Cuts Sketcher<P>::cuts(CutOptions cut_options) {
  const Monitor monitor(options_.control, Stage::cuts);
  ChosenBins chosen = choose_bins(cut_options);
  return assemble_cuts(host_beside(policy_), schema_, options_, cut_options, std::move(chosen));
}

template <SketchPolicy P>
Schema Sketcher<P>::finish() {
  const Summaries<P> summaries = std::move(summaries_);
  pending_ = {};
  uploaded_.memory = Buffer<std::byte, P>(policy_);
  texts_.shrink();
  slot_indices_ = SlotIndices();
  return std::move(schema_);
}

template <SketchPolicy P>
Cuts Sketcher<P>::last_cuts() {
  const Monitor monitor(options_.control, Stage::cuts);
  return last_cuts(choose_bins(CutOptions()));
}

template <SketchPolicy P>
Cuts Sketcher<P>::last_cuts(ChosenBins chosen) {
  const std::shared_ptr<const DeviceKeys> keys = chosen.resident;
  const std::uint64_t* on_host = chosen.lower.data();
  Cuts made = assemble_cuts(host_beside(policy_), finish(), options_, {}, std::move(chosen));
  if (keys && made.view().lower == on_host) lent_keys_ = std::make_shared<const KeysLoan>(made, *keys, keys);
  return made;
}

template <SketchPolicy P>
void Sketcher<P>::push(SourceRef source) {
  take_settings(source);
  Monitor monitor(options_.control, Stage::sketch, source.declared_rows());
  try {
    SourceReader<P>(policy_, source, false).for_each_batch([&](const BatchView& batch) {
      push(batch, monitor, {}, source.borrowed());
    });
  } catch (...) {
    summarize_pending();
    throw;
  }
  summarize_pending();
}

template <SketchPolicy P>
void Sketcher<P>::push(const BatchView& batch, Monitor& monitor, FingerprintTarget fingerprint, bool borrowed) {
  const std::uint64_t longest_row = check_cells(policy_, batch, schema_.rows);
  if (schema_.types.empty()) check_time_settings(batch, options_);
  const BatchView timed = times_.apply(batch, [this](std::uint64_t col) {
    return !schema_.notes.times_marked && schema_.notes.time_kind(col) == TimeKind::none;
  });
  const BatchView weighed = weights_.apply(own_missing_.apply(timed, options_.per_feature), options_.group_weights);
  check_weights(policy_, weighed, schema_.rows);
  if (batch.layout == BatchLayout::sparse || !weighed.row_data.weights.empty()) {
    sort_weighs_categories_ = can_sort_weigh_categories(weighed);
    if (!sort_weighs_categories_) list_category_weights();
  }
  const BatchView cells = in_slots(weighed, fingerprint);
  if (schema_.admit(cells, options_, [this](std::uint64_t slot) { return has_values(slot); })) retype();
  update_rules();
  if (batch.rows == 0) return;
  schema_.longest_row = std::max(schema_.longest_row, longest_row);
  const BatchView coded = hold_on_device(texts_.note(host_beside(policy_), schema_, cells));
  const auto weigh_values = [&]([[maybe_unused]] std::span<const std::uint32_t> columns) {
    std::vector<std::vector<KeyWeight>> sums;
    if constexpr (P::space == MemorySpace::device) {
      sums = DeviceOperations<P>::weigh_values(policy_, weighed, columns, missing_);
    }
    return sums;
  };
  weights_bytes_ += weigh_categories(host_beside(policy_), schema_, options_, weighed,
                                     Fetcher<P>{&policy_, batch.space}, weigh_values, counts_categories_);
  weights_charge_.raise_to(weights_bytes_);
  if constexpr (P::space == MemorySpace::host) {
    // Absent zeros are counted batch by batch, and a budget may have no room for the entries of many.
    const bool goes_alone =
        coded.layout == BatchLayout::sparse && (options_.absent == Absent::zero || ledger_of(policy_) != nullptr);
    const bool sorts_whole = use_ == SketchUse::single_batch && !goes_alone &&
                             WholeTable<P>::suits(policy_, {&coded, 1}, summary_rules_, options_.exact);
    const bool waits = sorts_whole || (borrowed && !goes_alone && fingerprint.sum == nullptr &&
                                       schema_.matches_domains(coded) && PendingBatches::can_wait(batch, coded));
    if (!waits || !pending_.can_take(coded)) summarize_pending();
    if (waits) {
      pending_.add(coded);
      schema_.rows += coded.rows;
      return monitor.advance(coded.rows);
    }
  }
  BatchLoader<P>(policy_).feed(coded, [&](const BatchView& piece) {
    schema_.rows += piece.rows;  // First, so that it covers whatever a failure leaves of the piece.
    try {
      summarize(piece, piece.rows == batch.rows, fingerprint);
    } catch (const TooManyCategories& excess) {
      schema_.refuse_categories(excess.feature);
    }
    fingerprint = fingerprint.from(piece.rows);
    monitor.advance(piece.rows);
  });
}

template <SketchPolicy P>
void Sketcher<P>::summarize_pending([[maybe_unused]] bool are_all) {
  if constexpr (P::space == MemorySpace::host) {
    if (pending_.rows() == 0) return;
    const PendingBatches pending = std::exchange(pending_, {});
    try {
      summaries_.push_together(pending.views(), missing_, allowance_for(options_, use_, spent_, are_all));
    } catch (const TooManyCategories& excess) {
      schema_.refuse_categories(excess.feature);
    }
  }
}

template <SketchPolicy P>
BatchView Sketcher<P>::hold_on_device(const BatchView& batch) {
  if constexpr (P::space == MemorySpace::device) {
    if (use_ == SketchUse::single_batch && batch.space == MemorySpace::host &&
        DeviceOperations<P>::is_one_piece(policy_, batch)) {
      BatchLoader<P>(policy_).upload(batch, uploaded_);
      uploaded_.view.uploaded = false;  // It need not be cut into pieces again.
      return uploaded_.view;
    }
  }
  return batch;
}

template <SketchPolicy P>
bool Sketcher<P>::can_sort_weigh_categories([[maybe_unused]] const BatchView& batch) const {
  if constexpr (P::space == MemorySpace::device) {
    // A row is sorted with its weight and hessian together, but a category is weighed without hessians.
    if (use_ == SketchUse::single_batch && caps_categories(options_) && batch.space == MemorySpace::device &&
        batch.layout != BatchLayout::sparse && batch.row_data.hessians.empty() &&
        DeviceOperations<P>::is_one_piece(policy_, batch)) {
      const WeightRange range = BatchLoader<P>(policy_).weight_range(batch);
      return range.greatest * static_cast<double>(batch.rows) < most_weight &&
             DeviceOperations<P>::can_choose_exact_bins(policy_, batch.rows, domains_of(batch), &range);
    }
  }
  return false;
}

template <SketchPolicy P>
bool Sketcher<P>::has_values(std::uint64_t slot) {
  SummaryHeader header;
  policy_.copy(&header, settled().view().headers + slot, sizeof(header));
  policy_.wait();
  return header.present != 0;
}

template <SketchPolicy P>
void Sketcher<P>::summarize(const BatchView& piece, bool is_whole_batch, FingerprintTarget fingerprint) {
  const bool adds_zeros = piece.layout == BatchLayout::sparse && options_.absent == Absent::zero;
  const bool is_whole_table = !adds_zeros && use_ == SketchUse::single_batch && is_whole_batch;
  Allowance allowance = allowance_for(options_, use_, spent_, is_whole_table);
  if (adds_zeros) zeros_.push(piece, rules_);
  if (is_whole_table) {
    allowance.only_bins = schema_.matches_domains(piece);
    allowance.caps = sort_weighs_categories_;
  }
  if (schema_.matches_domains(piece)) return summaries_.push(piece, missing_, allowance, fingerprint);
  // The batch has other number types than the sketch, so it is summarised apart and converted.
  Summaries<P> apart(policy_);
  apart.set_rules(std::span(summary_rules_).first(piece.cols));
  apart.push(piece, missing_, allowance, fingerprint);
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
  unify_domains(ours, theirs, [this](std::uint64_t slot) { return schema_.describe(slot); });
  summaries_.assign(ours.view());
  schema_.set_domains(ours.domains);
  summaries_.merge(theirs.view(), allowance);
}

template <SketchPolicy P>
void Sketcher<P>::merge(const SketchSnapshot& snapshot, std::optional<double> spend) {
  const SketchData& given = detail::internals(snapshot);
  if (given.schema.names.size() == schema_.names.size() && given.schema.names != schema_.names) {
    const SketchSnapshot matched = snapshot.matched_to(schema_.names);
    if (std::ranges::equal(matched.names(), schema_.names)) return merge(matched, spend);
  }
  const double step = rows() == 0 ? 0 : 0.15;  // The first part needs no pruning.
  check_mergeable(options_, checked(given.options));
  list_category_weights();
  std::optional<SketchData> in_our_slots;
  bool retyped = false;
  const auto join_into = [&](Schema& schema) {
    const SketchData& part = in_our_slots ? *in_our_slots : given;
    retyped = schema.join(
        part.schema, [this](std::uint64_t slot) { return has_values(slot); },
        [&](std::uint64_t slot) { return part.summaries.headers[slot].present != 0; });
  };
  if (P::space != MemorySpace::host || !schema_.allows_slots() || !given.schema.allows_slots()) {
    drop_slots();
    if (given.schema.slots.in_use()) in_our_slots = without_slots(given);
  } else if (schema_.slots.in_use() || given.schema.slots.in_use()) {
    // Slots are taken on a copy, so that a sketch whose kinds differ changes nothing.
    Schema joined = schema_;
    in_our_slots = share_slots(joined, options_, given);
    join_into(joined);
    schema_ = std::move(joined);
  }
  const SketchData& other = in_our_slots ? *in_our_slots : given;
  if (!schema_.slots.in_use()) join_into(schema_);
  if (retyped) retype();
  texts_.join(schema_, other.schema);
  weights_charge_.raise_to(weights_bytes_ += weigh_categories(schema_, other.schema));
  settled();
  constexpr double most_spent = 63.0 / 64;  // Storing may need the rest, to round ranks.
  const double before = std::max(spent_, other.spent);
  spent_ = std::min(spend.value_or(before + step * std::max(most_spent - before, 0.0)), 1.0);
  absorb(other.summaries);
  if (other.sparse_rows.rows != 0) absorb(zeros_.merge(schema_, other.sparse_rows, given.schema.width()));
}

template <SketchPolicy P>
void Sketcher<P>::assign(const SummaryView& view) {
  const SummaryTable given = copy_table(policy_, view);
  given.validate();
  options_.group_weights.clear();
  list_category_weights();
  schema_ = schema_of(given, options_);
  update_rules();
  summaries_.assign(given.view());
  summaries_.fold_duplicates();
  summaries_.repair_rounding();
}

template class Sketcher<QUANTBIN_POLICY>;

}  // namespace quantbin::detail
