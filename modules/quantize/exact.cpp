module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/algebra/exact_counts.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/exact/refiner.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/ledger.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.store;

namespace quantbin::detail {

namespace {

Payload encode(const CountPlan& plan) {
  ByteWriter out;
  out.put_array(plan.offsets);
  out.put_array(plan.windows);
  out.put_array(plan.types);
  out.put(plan.scale.unit);
  out.put(plan.scale.limbs);
  for (const std::uint64_t count : {plan.records, plan.buckets, plan.row_buckets}) out.put(count);
  return out.take();
}

CountPlan decode_plan(std::span<const std::byte> bytes) {
  ByteReader in(bytes);
  CountPlan plan;
  plan.offsets = in.get_array<std::uint32_t>();
  plan.windows = in.get_array<Window>();
  plan.types = in.get_array<FeatureType>();
  plan.scale.unit = in.get<std::int32_t>();
  plan.scale.limbs = in.get<std::uint32_t>();
  for (std::uint64_t* count : {&plan.records, &plan.buckets, &plan.row_buckets}) *count = in.get<std::uint64_t>();
  return plan;
}

/// Where a window's count is among the words of the buckets.
std::uint64_t count_word(const CountPlan& plan, const Window& window) {
  return window.first_bucket * plan.scale.bucket_words() + BucketWord::count;
}

/// All buckets, then the records in use.
Payload encode(const CountPlan& plan, const BucketCounts& counts) {
  ByteWriter out;
  out.put_bytes(std::as_bytes(counts.buckets.span()));
  for (const Window& window : plan.windows) {
    if (window.room == 0) continue;
    const std::uint64_t count = counts.buckets.data()[count_word(plan, window)];
    if (count > window.room) host::throw_changed_source();
    out.put_bytes(std::as_bytes(counts.records.span().subspan(window.first_record, count)));
  }
  return out.take();
}

void absorb(const CountPlan& plan, BucketCounts& counts, std::span<const std::byte> bytes) {
  ByteReader in(bytes);
  std::vector<std::uint64_t> buckets(plan.words());
  in.get_into(std::span(buckets));
  for (const Window& window : plan.windows) {
    if (window.room == 0) continue;
    const std::uint64_t ours = counts.buckets.data()[count_word(plan, window)];
    const std::uint64_t theirs = buckets[count_word(plan, window)];
    if (ours + theirs > window.room) host::throw_changed_source();
    in.get_into(counts.records.span().subspan(window.first_record + ours, theirs));
  }
  for (std::uint64_t word = 0; word < buckets.size(); word += plan.scale.bucket_words()) {
    add_bucket(counts.buckets.data() + word, plan.scale, &buckets[word]);
  }
}

/// What planning holds beside the policy's memory. A window is in the planner's list as that grows, in a message and in
/// each worker's plan, and has a key or two in the planner's bins.
constexpr std::uint64_t planning_memory(std::uint64_t features, std::uint64_t windows) {
  return 384 * features + (5 * sizeof(Window) + 48) * windows;
}

/// Counts this worker's rows as the plan says. Its features are the slots of `slots`, if those are in use.
template <SketchPolicy P>
BucketCounts count_pass(const P& policy, const Options& options, const CountPlan& plan, const FeatureSlots& slots,
                        std::uint64_t rows, Replay replay) {
  Monitor monitor(options.control, Stage::refine, rows);
  const MissingKeys missing = missing_keys(options.missing);
  Counter<P> counter(policy, plan, missing);
  SlotIndices slot_indices;
  RowWeights<P> weights(policy);
  OwnMissing<P> own_missing(policy);
  TimeColumns times;
  TextCoder coder;
  std::uint64_t done = 0;
  replay([&](const BatchView& batch, FingerprintTarget fingerprint) {
    const std::uint64_t features = slots.in_use() ? slots.slot_of.size() : plan.types.size();
    if (batch.layout == BatchLayout::sparse ? batch.cols > features : batch.cols != features || slots.in_use())
      host::throw_changed_source();
    check_cells(policy, batch, done);
    BatchView cells = coder.with_zeros(own_missing.apply(times.apply(batch), options.per_feature));
    if (slots.in_use()) {
      const auto slot_of = [&slots](std::uint32_t feature) { return slots.slot_of[feature]; };
      cells = slot_indices.apply(host_beside(policy), cells, slot_of, missing, fingerprint);
      cells.cols = plan.types.size();
    }
    if (batch.rows == 0) return;
    BatchLoader<P>(policy).feed(weights.apply(cells, options.group_weights), [&](const BatchView& piece) {
      counter.count(piece, fingerprint);
      fingerprint = fingerprint.from(piece.rows);
      monitor.advance(piece.rows);
    });
    done += batch.rows;
  });
  return counter.finish();
}

}  // namespace

// Worker 0 plans each pass from the counts of the last, and every worker makes it.
template <SketchPolicy P>
Cuts exact_cuts(CommunicatorRef world, Sketcher<P>& sketch, const WeightScale& scale, std::uint64_t rows,
                Replay replay) {
  const Options& options = sketch.options();
  const Host planner = host_beside(sketch.policy());
  std::optional<host::Refiner> refiner;
  std::optional<BucketCounts> counts;
  CountPlan plan;
  Schema schema;  // Worker 0's.
  Charge charge(planner.ledger());
  std::optional<BinBudget> budget;
  std::optional<ChosenBins> second_guess;  // The sketch's bins for the budget's second choice, until that starts.
  std::optional<ChosenBins> first_choice;  // From then on.
  const auto start = [&](std::span<const FeatureRule> rules, ChosenBins approximate) {
    charge.raise_to(planning_memory(rules.size(), approximate.lower.size()));
    refiner.emplace(planner, host::RefinerStart{schema.types, rules, std::move(approximate), scale, options.absent});
  };
  const auto next_plan = [&] {
    const Monitor monitor(options.control, Stage::cuts);
    if (refiner) {
      refiner->learn(std::move(*counts));
    } else {
      if (world.size() > 1) sketch.drop_slots();  // The other workers do not know them.
      budget.emplace(planner, sketch.schema(), options, cut_rules(sketch.schema(), options, {}));
      ChosenBins approximate = sketch.choose_bins(budget->first_rules());
      if (budget->has_forced_cuts()) second_guess = sketch.choose_bins(budget->second_rules());
      schema = sketch.finish();
      start(budget->first_rules(), std::move(approximate));
    }
    if (second_guess && refiner->plan().windows.empty() && budget->has_spare_bins(refiner->bins())) {
      first_choice = std::move(refiner->bins());
      start(budget->second_rules(), *std::exchange(second_guess, std::nullopt));
    }
    charge.raise_to(planning_memory(schema.types.size(), refiner->plan().windows.size()));
    return encode(refiner->plan());
  };
  for (;;) {
    broadcast(world, next_plan, [&](std::span<const std::byte> bytes) { plan = decode_plan(bytes); });
    counts.reset();
    if (plan.windows.empty()) break;
    reduce(
        world, [&] { counts = count_pass(sketch.policy(), options, plan, schema.slots, rows, replay); },
        [&](std::span<const std::byte> bytes, double) { absorb(plan, *counts, bytes); },
        [&] { return encode(plan, *counts); });
  }
  return share_cuts(world, [&] {
    ChosenBins chosen = first_choice ? budget->fill(*first_choice, refiner->bins()) : std::move(refiner->bins());
    return assemble_cuts(planner, std::move(schema), options, {}, std::move(chosen));
  });
}

template <SketchPolicy P>
Cuts exact_cuts_by_sorting(Sketcher<P>& sketch, const WeightRange* weights, Replay replay) {
  const P& policy = sketch.policy();
  const Options& options = sketch.options();
  const MissingKeys missing = missing_keys(options.missing);
  const std::vector<Domain> domains = sketch.schema().domains();
  OwnMissing<P> own_missing(policy);
  const auto for_each_batch = [&](FunctionRef<void(const BatchView&)> consume) {
    Monitor monitor(options.control, Stage::refine, sketch.rows());
    RowWeights<P> row_weights(policy);
    std::uint64_t done = 0;
    replay([&](const BatchView& batch, FingerprintTarget /*fingerprint*/) {
      if (batch.rows == 0) return;
      if (batch.space != MemorySpace::device || batch.layout == BatchLayout::sparse ||
          batch.rows > sketch.rows() - done || domains_of(batch) != domains) {
        host::throw_changed_source();
      }
      await_batch(policy, batch);
      BatchLoader<P>(policy).feed(
          row_weights.apply(own_missing.apply(batch, options.per_feature), options.group_weights), consume);
      done += batch.rows;
      monitor.advance(batch.rows);
    });
  };
  const ResidentTable table{sketch.rows(), domains, missing, weights, for_each_batch};
  const auto choose_bins = [&](std::span<const FeatureRule> rules) {
    ChosenBins bins = sketch.choose_bins(rules);
    DeviceOperations<P>::choose_exact_bins(policy, table, rules, bins);
    return bins;
  };
  ChosenBins chosen = BinBudget(host_beside(policy), sketch.schema(), options, cut_rules(sketch.schema(), options, {}))
                          .choose(choose_bins);
  const Monitor monitor(options.control, Stage::cuts);
  return sketch.last_cuts(std::move(chosen));
}

#ifdef QUANTBIN_POLICY_IS_DEVICE
template Cuts exact_cuts_by_sorting(Sketcher<QUANTBIN_POLICY>&, const WeightRange*, Replay);
#endif

template Cuts exact_cuts(CommunicatorRef, Sketcher<QUANTBIN_POLICY>&, const WeightScale&, std::uint64_t, Replay);

}  // namespace quantbin::detail
