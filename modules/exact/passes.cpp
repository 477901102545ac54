module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/algebra/tally.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/exact/refiner.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.exact;

import quantbin.core;
import quantbin.policies;
import quantbin.sketch;
import quantbin.cuts;
import quantbin.bytes;
import quantbin.workers;

namespace quantbin::detail {
namespace {

template <class T>
void put_items(ByteWriter& out, const std::vector<T>& items) {
  out.put<std::uint64_t>(items.size());
  out.put_bytes(std::as_bytes(std::span(items)));
}

template <class T>
void get_into(ByteReader& in, std::span<T> items) {
  std::ranges::copy(in.get_bytes(items.size_bytes()), std::as_writable_bytes(items).begin());
}

template <class T>
std::vector<T> get_items(ByteReader& in) {
  std::vector<T> items(in.get_count(sizeof(T)));
  get_into(in, std::span(items));
  return items;
}

Payload encode(const TallyPlan& plan) {
  ByteWriter out;
  put_items(out, plan.offsets);
  put_items(out, plan.windows);
  put_items(out, plan.types);
  out.put(plan.scale.unit);
  out.put(plan.scale.limbs);
  for (const std::uint64_t count : {plan.records, plan.cells, plan.row_cells}) out.put(count);
  return out.take();
}

TallyPlan decode_plan(std::span<const std::byte> bytes) {
  ByteReader in(bytes);
  TallyPlan plan;
  plan.offsets = get_items<std::uint32_t>(in);
  plan.windows = get_items<Window>(in);
  plan.types = get_items<FeatureType>(in);
  plan.scale.unit = in.get<std::int32_t>();
  plan.scale.limbs = in.get<std::uint32_t>();
  for (std::uint64_t* count : {&plan.records, &plan.cells, &plan.row_cells}) *count = in.get<std::uint64_t>();
  return plan;
}

/// Where a window's count is among the words of the cells.
std::uint64_t count_word(const TallyPlan& plan, const Window& window) {
  return window.first_cell * plan.scale.cell_words() + CellWord::count;
}

/// All cells, then the records in use.
Payload encode(const TallyPlan& plan, const Tally& tally) {
  ByteWriter out;
  out.put_bytes(std::as_bytes(tally.cells.span()));
  for (const Window& window : plan.windows) {
    if (window.room == 0) continue;
    const std::uint64_t count = tally.cells.data()[count_word(plan, window)];
    if (count > window.room) host::throw_changed_source();
    out.put_bytes(std::as_bytes(tally.records.span().subspan(window.first_record, count)));
  }
  return out.take();
}

void absorb(const TallyPlan& plan, Tally& tally, std::span<const std::byte> bytes) {
  ByteReader in(bytes);
  std::vector<std::uint64_t> cells(plan.words());
  get_into(in, std::span(cells));
  for (const Window& window : plan.windows) {
    if (window.room == 0) continue;
    const std::uint64_t ours = tally.cells.data()[count_word(plan, window)];
    const std::uint64_t theirs = cells[count_word(plan, window)];
    if (ours + theirs > window.room) host::throw_changed_source();
    get_into(in, tally.records.span().subspan(window.first_record + ours, theirs));
  }
  for (std::uint64_t word = 0; word < cells.size(); word += plan.scale.cell_words()) {
    add_cell(tally.cells.data() + word, plan.scale, &cells[word]);
  }
}

}  // namespace

Cuts refine_cuts(CommunicatorRef world, const Host& planner, const ExactStart& start,
                 FunctionRef<Tally(const TallyPlan&)> count) {
  const Options& options = *start.options;
  std::optional<host::Refiner> refiner;
  std::optional<Tally> tally;
  TallyPlan plan;
  const auto next_plan = [&] {
    const Monitor monitor(options.control, Stage::cuts);
    if (refiner) {
      refiner->learn(std::move(*tally));
    } else {
      const std::vector<FeatureRule> rules = cut_rules(*start.schema, options, {});
      const ChosenBins approximate = start.choose_bins(rules);
      refiner.emplace(planner,
                      host::RefinerStart{start.schema->types, rules, &approximate, start.scale, options.absent});
    }
    return encode(refiner->plan());
  };
  for (;;) {
    broadcast(world, next_plan, [&](std::span<const std::byte> bytes) { plan = decode_plan(bytes); });
    tally.reset();
    if (plan.windows.empty()) break;
    reduce(
        world, [&] { tally = count(plan); },
        [&](std::span<const std::byte> bytes, double) { absorb(plan, *tally, bytes); },
        [&] { return encode(plan, *tally); });
  }
  return share_cuts(world, [&] { return assemble_cuts(*start.schema, options, {}, refiner->bins()); });
}

BatchView conform_to_plan(const BatchView& batch, const TallyPlan& plan, std::uint64_t first_row, TextCoder& coder) {
  const std::uint64_t features = plan.types.size();
  if (batch.layout == BatchLayout::sparse ? batch.cols > features : batch.cols != features) {
    host::throw_changed_source();
  }
  return coder.encode(batch, first_row, [](std::uint64_t, std::uint64_t, std::string_view) { return 0U; });
}

}  // namespace quantbin::detail
