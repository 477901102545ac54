module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <quantbin/algebra/weight_range.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/api/row_parts.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin::detail {

namespace {

/// What must be the same on every pass over a source.
struct TableFingerprint {
  std::uint64_t rows = 0;
  std::uint64_t cells = 0;
  std::uint64_t row_data = 0;
};

void check_replay(TableFingerprint first, TableFingerprint later) {
  if (first.rows != later.rows) {
    throw DataError(message("the source gave {} rows on its first pass and {} on a later one", first.rows, later.rows));
  }
  if (first.cells != later.cells) throw DataError("the source gave other values on a later pass than on its first");
  if (first.row_data != later.row_data) {
    throw DataError("the source gave other weights, groups or labels on a later pass than on its first");
  }
}

/// Reads a source any number of times, and checks that it gives the same table each time, however batched.
template <KernelPolicy P>
class Passes {
 public:
  /// `options` is null if there is to be one pass only. It checks nothing, so that no worker can fail here alone.
  Passes(const P& policy, SourceRef source, const Options* options, bool may_cache)
      : policy_(policy), source_(source), options_(options), reader_(policy, source, may_cache && options != nullptr) {}

  void operator()(PassConsumer consume) {
    const bool compared = options_ != nullptr && !source_.stable();
    const MissingKeys missing = compared ? missing_keys(options_->missing) : MissingKeys();
    Buffer<std::uint64_t, P> sum(policy_, compared ? 1 : 0);
    policy_.zero(sum.data(), sum.bytes());
    TableFingerprint table;
    TextCoder coder;
    reader_.for_each_batch([&](const BatchView& batch) {
      // Kernels see codes in place of strings, and other codes in each pass, so text takes a sweep of its own.
      const bool text = std::ranges::any_of(batch.columns, &ColumnView::holds_text);
      if (!first_ && options_ != nullptr && options_->exact) note_residence(batch);
      consume(batch, {text ? nullptr : sum.data(), table.rows});
      if (compared && text) {
        const BatchView hashed = coder.encode_blocks(host_beside(policy_), batch, table.rows, hash_texts);
        table.cells += loader().fingerprint(hashed, table.rows, missing);
      }
      if (compared) table.row_data += row_data_fingerprint(batch, table.rows);
      table.rows += batch.rows;
    });
    if (compared) table.cells += sum.to_vector().front();
    check_replay(first_.value_or(table), table);
    first_ = table;
  }

  /// The row count if it is known yet, or 0.
  [[nodiscard]] std::uint64_t rows() const { return first_ ? first_->rows : source_.declared_rows(); }
  [[nodiscard]] bool single_batch() { return reader_.single_batch(); }
  [[nodiscard]] bool borrowed() const { return source_.borrowed(); }

  /// After exact mode's first pass: whether the source is a `ResidentTable`, which costs little to read again.
  [[nodiscard]] bool is_resident() const { return resident_ && source_.stable(); }

 private:
  void note_residence(const BatchView& batch) {
    if (!resident_ || batch.rows == 0) return;
    resident_ = batch.space == MemorySpace::device && batch.layout != BatchLayout::sparse;
    if (resident_ && domains_.empty()) domains_ = domains_of(batch);
    resident_ = resident_ && domains_of(batch) == domains_;
  }

  static constexpr auto hash_texts = [](const TextBlock& block) {
    for (std::size_t i = 0; i < block.texts.size(); ++i) block.codes[i] = host::hash_text(block.texts[i]);
  };

  [[nodiscard]] BatchLoader<P> loader() const { return BatchLoader<P>(policy_); }

  [[nodiscard]] std::uint64_t row_data_fingerprint(const BatchView& batch, std::uint64_t first_row) const {
    std::uint64_t total = 0;
    std::uint64_t role = 0;
    for (const MatrixView& part : parts_of(batch.row_data)) {
      ++role;
      if (part.first_column.empty()) continue;
      const BatchView cells{.space = loader().space_of(batch, part.first_column),
                            .stream = batch.stream,
                            .rows = batch.rows,
                            .cols = part.columns,
                            .dense = part};
      total += (scramble(role) | 1U) * loader().fingerprint(cells, first_row, {});
    }
    return total;
  }

  P policy_;
  SourceRef source_;
  const Options* options_;
  SourceReader<P> reader_;
  std::optional<TableFingerprint> first_;
  bool resident_ = true;
  std::vector<Domain> domains_;  ///< Of the first batch that has rows.
};

/// What a pass finds out about some rows, apart from their values.
struct RowStatistics {
  std::uint64_t rows = 0;
  std::uint64_t longest_row = 0;
  WeightRange weights{};  ///< This and the next are for exact mode only.
  bool weighted = false;
};

/// Those of all workers' rows. Adds the rows of lower ranks to `first_row`.
RowStatistics sum_over_workers(CommunicatorRef world, const RowStatistics& own, std::uint64_t& first_row) {
  RowStatistics total;
  int rank = 0;
  for (const RowStatistics& part : gather(world, own)) {
    if (rank++ == world.rank()) first_row += total.rows;
    total.rows += part.rows;
    total.longest_row = std::max(total.longest_row, part.longest_row);
    total.weights.include(part.weights);
  }
  return total;
}

template <SketchPolicy P>
RowStatistics sketch_pass(Sketcher<P>& sketch, Passes<P>& passes) {
  const Options& options = sketch.options();
  Monitor monitor(options.control, Stage::sketch, passes.rows());
  RowWeights<P> weights(sketch.policy());
  WeightRange range;
  bool weighted = !options.group_weights.empty();
  passes([&](const BatchView& batch, FingerprintTarget fingerprint) {
    sketch.push(batch, monitor, fingerprint, passes.borrowed());
    if (!options.exact) return;
    weighted = weighted || batch.weighted();
    range.include(BatchLoader<P>(sketch.policy()).weight_range(weights.apply(batch, options.group_weights)));
  });
  return {sketch.rows(), sketch.schema().longest_row, range, weighted};
}

/// Every pass before the packing one.
template <SketchPolicy P>
PackPlan plan_with_new_cuts(const P& policy, Passes<P>& passes, CommunicatorRef world, const Options& options) {
  const bool alone = world.size() == 1;
  if (!alone) agree_on_options(world, options);
  std::optional<Sketcher<P>> sketch;
  RowStatistics own;
  // All lambdas are named: Clang 22 would give one in a statement the symbol of one in an initializer.
  const auto first_pass = [&] {
    const SketchUse use = !alone                  ? SketchUse::mergeable
                          : passes.single_batch() ? SketchUse::single_batch
                                                  : SketchUse::final;
    own = sketch_pass(sketch.emplace(policy, options, use), passes);
  };
  const auto replay = [&](PassConsumer consume) { passes(consume); };
  const auto sketched_cuts = [&] { return sketch->last_cuts(); };
  together(world, first_pass);

  PackOptions packing{.group_weights = options.group_weights, .control = options.control};
  const RowStatistics table = sum_over_workers(world, own, packing.first_row);
  if (!alone) merge_on_first(world, *sketch);
  const auto exact = [&] {
    if constexpr (P::space == MemorySpace::device) {
      const WeightRange* weights = own.weighted ? &own.weights : nullptr;
      if (alone && passes.is_resident() &&
          DeviceOperations<P>::can_choose_exact_bins(policy, own.rows, sketch->schema().domains(), weights)) {
        return exact_cuts_by_sorting(*sketch, weights, replay);
      }
    }
    return exact_cuts(world, *sketch, table.weights.scale(table.rows), own.rows, replay);
  };
  const Cuts cuts = options.exact ? exact() : share_cuts(world, sketched_cuts);

  std::uint64_t present = 0;
  PageShape shape{table.longest_row, false};
  const StatsRuns& stats = internals(cuts).stats;
  for (std::size_t i = 0; i < stats.values.size(); ++i) {
    present += stats.values[i].present * stats.length(i);
    shape.missing = shape.missing || stats.values[i].present < table.rows;
  }
  // The cuts count the cells of all workers.
  return {.cuts = cuts,
          .options = std::move(packing),
          .shape = shape,
          .present = alone ? std::optional(present) : std::nullopt,
          .own_cuts = true,
          .keys = sketch->lent_keys()};
}

}  // namespace

template <QuantizePolicy P>
void run(const P& policy, SourceRef source, CommunicatorRef world, CutsRequest request, Sink& sink) {
  const bool given = request.options == nullptr;
  std::optional<Options> completed;  // Those of a wide table take long to copy.
  together(world, [&] {
    sink.open();
    if (!given && source.has_settings()) completed = source.complete(*request.options);
  });
  const Options* options = completed ? &*completed : request.options;

  Passes<P> passes(policy, source, options, !sink.bounds_memory());
  PackPlan plan = given ? PackPlan{cuts_for_source(*request.cuts, source), *request.pack_options}
                        : plan_with_new_cuts(policy, passes, world, *options);

  std::optional<Monitor> monitor;
  together(world, [&] {
    plan.rows = passes.rows();
    plan.borrowed = passes.borrowed();
    monitor.emplace(plan.options.control, Stage::pack, plan.rows);
    sink.begin(plan);
    plan.keys.reset();
    passes([&](const BatchView& batch, FingerprintTarget fingerprint) { sink.append(batch, *monitor, fingerprint); });
  });

  std::uint64_t first_row = plan.options.first_row;
  if (given) sum_over_workers(world, {.rows = passes.rows()}, first_row);
  together(world, [&] { sink.finish(first_row); });
  monitor.reset();
  together(world, [&] { sink.commit(); });
}

template void run(const QUANTBIN_POLICY&, SourceRef, CommunicatorRef, CutsRequest, Sink&);

}  // namespace quantbin::detail
