// Tall numeric columns are counted: on top of the batches before if that count accepts them, or else against new
// pivots, chosen with more care at each try. What no count accepts is sorted, as sparse and categorical columns are.
// Short batches wait in the insert buffer until they make a tall one.

#include <algorithm>
#include <iterator>
#include <numeric>
#include <quantbin/api/slice.hpp>
#include <quantbin/cuda/read/fingerprint.hpp>
#include <quantbin/cuda/sketch/summary_set.hpp>

namespace quantbin::gpu {
namespace {

using detail::FingerprintTarget;

/// Each open count costs every batch two launches and a wait.
constexpr std::size_t most_open_counts = 6;

/// A count's verdict is left to chance unless it has about this many rows for each gap that the allowance permits.
constexpr double steady_rows_per_gap = 32;

/// A column leaves its count after this many narrow refusals in a row, or a wide one. The batch that a count narrowly
/// refuses is summarized apart: the count's allowance grows with its rows, so a newer one would fare worse.
constexpr std::uint8_t most_refusals = 3;

constexpr std::uint64_t most_column_parts = 32;

/// A batch with fewer cells takes longer to launch and check than to count.
constexpr std::uint64_t least_counted_cells = std::uint64_t{1} << 22U;

/// Calls `visit(job, first_row)` for pieces of about equal size and at most `most_rows` rows.
template <class Visit>
void for_each_piece(const BatchJob& job, std::uint64_t most_rows, const Visit& visit) {
  const std::uint64_t step = detail::divide_up(job.batch.rows, detail::divide_up(job.batch.rows, most_rows));
  std::vector<ColumnView> columns;
  for (std::uint64_t first = 0; first < job.batch.rows; first += step) {
    const BatchView piece = detail::slice_rows(job.batch, first, std::min(step, job.batch.rows - first), columns);
    visit(BatchJob{job.policy, piece, job.missing, job.rules, job.allowance}, first);
  }
}

Columns first_columns(std::size_t count) {
  Columns columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

/// Both lists rise.
Columns without(const Columns& all, const Columns& some) {
  Columns rest;
  std::ranges::set_difference(all, some, std::back_inserter(rest));
  return rest;
}

Columns united(const Columns& one, const Columns& two) {
  Columns both;
  std::ranges::set_union(one, two, std::back_inserter(both));
  return both;
}

Columns columns_in(const PivotCount& count, Columns slots) {
  for (std::uint32_t& slot : slots) slot = count.columns()[slot];
  return slots;
}

}  // namespace

void SummarySet::set_rules(std::span<const detail::FeatureRule> rules) {
  const SummaryView old = settled();
  std::vector<detail::FeatureRule> copy(rules.begin(), rules.end());
  DeviceBuffer<detail::FeatureRule> uploaded = upload(policy_, rules);
  if (rules.size() != rules_.size()) {
    merged_ = untouched_ ? DeviceSummaries(policy_, rules.size()) : resized(policy_, old, rules.size());
  }
  rules_ = std::move(copy);
  rules_on_device_ = std::move(uploaded);
  most_bins_ = 0;
  for (const detail::FeatureRule& rule : rules_) most_bins_ = std::max(most_bins_, rule.categorical ? 0 : rule.max_bin);
}

SummaryView SummarySet::settled() {
  flush_buffer();
  close_if([](const OpenCount&) { return true; });
  return merged_.view();
}

void SummarySet::replace(DeviceSummaries summaries) {
  buffer_.clear();
  flushing_ = false;
  open_.clear();
  merged_ = std::move(summaries);
  untouched_ = false;
}

void SummarySet::merge(const SummaryView& summaries, double allowance) {
  replace(merged(policy_, settled(), summaries, {}, rules_on_device_.data(), allowance));
}

void SummarySet::rewrite(Rewriting kind, std::uint64_t most_entries) {
  replace(rewritten(policy_, settled(), rules_on_device_.data(), kind, most_entries));
}

void SummarySet::absorb(DeviceSummaries&& summaries, std::span<const std::uint32_t> columns) {
  if (untouched_ && columns.size() == rules_.size()) {
    merged_ = std::move(summaries);
  } else {
    Columns slots(rules_.size(), no_slot);
    for (std::uint32_t slot = 0; slot < columns.size(); ++slot) slots[columns[slot]] = slot;
    merged_ = merged(policy_, merged_.view(), summaries.view(), slots, rules_on_device_.data(), allowance_.running);
  }
  untouched_ = false;
}

// Tall batches wait too until a count is open, as more rows give it better pivots. A wide table's buffer may exceed
// its part of the scratch, by 256 KiB a column of floats at most, since a count of fewer rows would often be refused.
std::uint64_t SummarySet::buffer_limit(const BatchView& batch, detail::Allowance allowance) const {
  if (batch.layout == BatchLayout::sparse || allowance.single_batch != 0) return 0;
  const double steady = allowance.running > 0 ? steady_rows_per_gap * most_bins_ / allowance.running : 0;
  const auto steady_rows = static_cast<std::uint64_t>(std::min(steady, 65'536.0));
  const bool tall = batch.rows >= 2 * steady_rows && batch.rows * batch.cols >= least_counted_cells;
  const std::uint64_t limit = InsertBuffer::rows_in_scratch(policy_, batch) + steady_rows;
  return 2 * batch.rows > limit || (tall && !open_.empty()) ? 0 : limit;
}

void SummarySet::push(const BatchView& batch, const detail::MissingKeys& missing, detail::Allowance allowance,
                      FingerprintTarget fingerprint) {
  if (batch.rows == 0 || batch.cols == 0) return;
  if (flushing_ || buffer_.rows() + batch.rows > buffer_limit(batch, allowance) || !buffer_.matches(batch)) {
    flush_buffer();
  }
  allowance_ = allowance;
  if (const std::uint64_t limit = buffer_limit(batch, allowance); limit != 0) {
    buffer_.append(batch, missing, fingerprint, limit);
  } else {
    push_now(batch, missing, fingerprint);
  }
  if (merged_.entries.size() <= max_categories || std::ranges::none_of(rules_, &detail::FeatureRule::categorical)) {
    return;
  }
  const std::vector<std::uint64_t> offsets = merged_.offsets.to_vector();
  for (std::size_t f = 0; f < rules_.size(); ++f) {
    if (rules_[f].categorical && offsets[f + 1] - offsets[f] > max_categories) throw detail::TooManyCategories(f);
  }
}

void SummarySet::flush_buffer() {
  if (buffer_.rows() == 0) return;
  const BatchView held = buffer_.batch();
  const detail::MissingKeys none;
  if (!flushing_) {
    rows_done_.assign(held.cols, 0);
    flushing_ = true;
    push_now(held, none, {});
  }
  // Rows are left only if an earlier flush threw.
  std::vector<ColumnView> columns;
  for (std::uint32_t col = 0; col < held.cols; ++col) {
    if (rows_done_[col] == held.rows) continue;
    const BatchView rest = detail::slice_rows(held, rows_done_[col], held.rows - rows_done_[col], columns);
    sort({policy_, rest, none, rules_on_device_.data(), allowance_.batch}, std::span(&col, 1));
  }
  flushing_ = false;
  buffer_.clear();
}

void SummarySet::push_now(const BatchView& batch, const detail::MissingKeys& missing, FingerprintTarget fingerprint) {
  const BatchJob whole{policy_, batch, missing, rules_on_device_.data(), allowance_.batch};
  if (batch.layout == BatchLayout::sparse) {
    add_fingerprint(policy_, batch, missing, fingerprint);
  } else {
    rows_done_.assign(batch.cols, 0);
  }
  // Row numbers must fit 32 bits, and fixed-point weights 53 bits and, at 12 bytes each, half of the scratch.
  const std::uint64_t most_rows =
      batch.weighted() ? std::min<std::uint64_t>(sort_bytes(policy_) / 12, 1U << 27U) : 1U << 31U;
  if (batch.rows > most_rows) allowance_.single_batch = 0;
  for_each_piece(whole, most_rows, [&](const BatchJob& job, std::uint64_t first) {
    batch.layout == BatchLayout::sparse ? push_sparse(job) : push_dense(job, fingerprint.from(first));
  });
}

// Where one sort cannot take the batch, whole columns are the better parts: they need no merge with each other. But
// each part reads all the entries, so there must be few.
void SummarySet::push_sparse(const BatchJob& job) {
  const EntryRange all = entry_range(policy_, job.batch.sparse);
  if (all.first == all.last) return;
  const std::uint64_t step = sort_capacity(policy_, job.batch.weighted() || detail::is_wide(job.batch.domain(0)));
  const Columns columns = first_columns(job.batch.cols);
  BatchJob unmerged = job;
  unmerged.allowance = std::max(job.allowance, allowance_.single_batch);
  const std::uint64_t part_count = detail::divide_up(all.last - all.first, step);
  if (part_count == 1) return absorb(sort_sparse(unmerged, all), columns);
  std::vector<std::uint64_t> counts;
  if (part_count <= most_column_parts) counts = entries_by_column(policy_, job.batch, all);
  if (counts.empty() || std::ranges::max(counts) > step) {
    for (std::uint64_t first = all.first; first < all.last; first += step) {
      absorb(sort_sparse(job, {first, std::min(first + step, all.last)}), columns);
    }
    return;
  }
  const std::uint64_t even = detail::divide_up(all.last - all.first, part_count);
  std::vector<DeviceSummaries> parts;
  for (std::uint32_t first = 0, last = 0; first < counts.size(); first = last) {
    std::uint64_t taken = 0;
    while (last < counts.size() && taken <= even && taken + counts[last] <= step) taken += counts[last++];
    parts.push_back(taken == 0 ? DeviceSummaries(policy_, last - first)
                               : sort_sparse(unmerged, all, {first, last - first, taken}));
  }
  DeviceSummaries whole = joined(policy_, parts);
  parts.clear();
  absorb(std::move(whole), columns);
}

void SummarySet::push_dense(const BatchJob& job, FingerprintTarget fingerprint) {
  // A count is merged once, however many batches it has taken, so it may use the whole running allowance.
  BatchJob counting = job;
  counting.allowance = allowance_.single_batch > 0 ? allowance_.single_batch : allowance_.running;
  for (const bool wide : {false, true}) {
    Columns numeric;
    Columns left;
    for (std::uint32_t col = 0; col < job.batch.cols; ++col) {
      if (detail::is_wide(job.batch.domain(col)) == wide) (rules_[col].categorical ? left : numeric).push_back(col);
    }
    if (!left.empty()) add_fingerprint(policy_, job.batch, job.missing, fingerprint, left);
    if (!numeric.empty()) left = united(left, count(counting, numeric, fingerprint));
    if (!left.empty()) sort(job, left);
  }
  // A count that most of its columns have left holds memory for nothing.
  close_if([&](const OpenCount& open) {
    return allowance_.single_batch > 0 || 2 * open.slots.size() < open.count.columns().size() ||
           (open_.size() > most_open_counts && &open != &open_.front());
  });
}

Columns SummarySet::count(const BatchJob& job, const Columns& columns, FingerprintTarget fingerprint) {
  const bool wide = detail::is_wide(job.batch.domain(columns.front()));
  const bool single_batch = allowance_.single_batch > 0;
  const std::vector<CountLayout> layouts = plan_counts(job, wide, most_bins_, single_batch);
  const std::optional<FixedWeights> weights = layouts.empty() && open_.empty()
                                                  ? std::nullopt
                                                  : fix_weights(job, open_.empty() ? 0 : open_.front().count.unit());
  if (!weights) {
    add_fingerprint(policy_, job.batch, job.missing, fingerprint, columns);
    return columns;
  }
  close_if([&](const OpenCount& open) {
    return open.count.wide_keys() == wide &&
           (single_batch || !open.count.takes(*weights) || !std::ranges::includes(columns, open.count.columns()));
  });
  Columns unread = columns;
  Columns left;
  for (OpenCount& open : open_) {
    if (open.count.wide_keys() != wide || open.slots.empty()) continue;
    unread = without(unread, columns_in(open.count, open.slots));
    left = united(left, add_to(open, job, *weights, fingerprint));
  }
  // A new count fingerprints all of its columns or none.
  if (!left.empty() || layouts.empty()) {
    if (!unread.empty()) add_fingerprint(policy_, job.batch, job.missing, fingerprint, unread);
    fingerprint = {};
  }
  left = united(left, unread);
  for (std::size_t i = 0; i < layouts.size() && !left.empty(); ++i) {
    open_.push_back({PivotCount(job, *weights, left, layouts[i], !single_batch), first_columns(left.size()),
                     std::vector<std::uint8_t>(left.size())});
    try {
      Columns refused = add_to(open_.back(), job, *weights, std::exchange(fingerprint, {}));
      // A second count would cost every later batch more than a larger map for all the columns does.
      const bool larger_map = i + 1 < layouts.size() && layouts[i + 1].searched_sample == 0;
      if (larger_map && !single_batch && refused.size() * 64 >= left.size()) {
        for (const std::uint32_t col : without(left, refused)) rows_done_[col] -= job.batch.rows;
        open_.pop_back();
      } else {
        hand_over(refused);
        left = std::move(refused);
      }
    } catch (...) {
      open_.back().slots.clear();  // Or later batches would be added both to it and to an older count.
      throw;
    }
  }
  return left;
}

Columns SummarySet::add_to(OpenCount& open, const BatchJob& job, const FixedWeights& weights,
                           FingerprintTarget fingerprint) {
  Columns refused;
  Columns slots = open.slots;
  for (const bool last_try : {false, true}) {
    if (slots.empty()) break;
    if (last_try) open.count.add_pivots(job, weights, slots);
    const std::vector<Verdict> verdicts =
        open.count.add(job, weights, slots, last_try ? FingerprintTarget() : fingerprint);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (verdicts[i] != Verdict::accepted) continue;
      rows_done_[open.count.columns()[slots[i]]] += job.batch.rows;
      open.holds_rows = true;
      open.refusals[slots[i]] = 0;
    }
    Columns again;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (verdicts[i] == Verdict::accepted) continue;
      const bool narrow = verdicts[i] == Verdict::lacks_pivots;
      std::uint8_t& refusals = open.refusals[slots[i]];
      if (last_try || !narrow) refusals = narrow ? std::min<std::uint8_t>(refusals + 1, most_refusals) : most_refusals;
      (narrow && !last_try ? again : refused).push_back(slots[i]);
    }
    slots = std::move(again);
  }
  std::ranges::sort(refused);
  return columns_in(open.count, std::move(refused));
}

void SummarySet::hand_over(const Columns& refused) {
  OpenCount& newest = open_.back();
  Columns offered = std::move(newest.slots);
  newest.slots.clear();
  Columns taken = without(newest.count.columns(), refused);
  for (OpenCount& open : open_) {
    std::erase_if(open.slots, [&](std::uint32_t slot) {
      return open.refusals[slot] >= most_refusals && std::ranges::binary_search(taken, open.count.columns()[slot]);
    });
    taken = without(taken, columns_in(open.count, open.slots));
  }
  std::erase_if(offered,
                [&](std::uint32_t slot) { return !std::ranges::binary_search(taken, newest.count.columns()[slot]); });
  newest.slots = std::move(offered);
  if (!newest.holds_rows) open_.pop_back();
}

void SummarySet::close_if(detail::FunctionRef<bool(const OpenCount&)> condition) {
  for (auto open = open_.begin(); open != open_.end();) {
    if (!condition(*open)) {
      ++open;
      continue;
    }
    if (open->holds_rows) absorb(open->count.summaries(), open->count.columns());
    open = open_.erase(open);
  }
}

// A sort takes as many columns as it can at full height. If those are few, it takes more of them in pieces, to keep the
// device's blocks busy. But with many bins a summary costs more than its sort, so the columns of a table's only batch
// are then kept whole: with no merge to come, their summaries need a quarter of the entries.
void SummarySet::sort(const BatchJob& job, std::span<const std::uint32_t> columns) {
  const std::uint64_t capacity =
      sort_capacity(policy_, job.batch.weighted() || detail::is_wide(job.batch.domain(columns.front())));
  const bool whole = allowance_.single_batch > 0 && job.batch.rows <= capacity && most_bins_ > 512;
  BatchJob sorting = job;
  if (whole) sorting.allowance = allowance_.single_batch;
  const std::uint64_t most_columns = std::max<std::uint64_t>(capacity / job.batch.rows, whole ? 1 : 32);
  const std::uint64_t step = detail::divide_up(columns.size(), detail::divide_up(columns.size(), most_columns));
  const auto group = [&](std::uint64_t first) {
    return columns.subspan(first, std::min(step, columns.size() - first));
  };
  const auto take = [this](DeviceSummaries summaries, std::span<const std::uint32_t> some, std::uint64_t rows) {
    absorb(std::move(summaries), some);
    for (const std::uint32_t col : some) rows_done_[col] += rows;
  };
  if (step < columns.size() && job.batch.rows <= capacity / step) {
    // Each merge rewrites every feature, so groups at full height are merged together.
    std::vector<DeviceSummaries> parts;
    for (std::uint64_t first = 0; first < columns.size(); first += step)
      parts.push_back(sort_dense(sorting, group(first)));
    DeviceSummaries all = joined(policy_, parts);
    parts.clear();
    return take(std::move(all), columns, job.batch.rows);
  }
  for (std::uint64_t first = 0; first < columns.size(); first += step) {
    for_each_piece(sorting, capacity / group(first).size(), [&](const BatchJob& piece, std::uint64_t /*first_row*/) {
      take(sort_dense(piece, group(first)), group(first), piece.batch.rows);
    });
  }
}

}  // namespace quantbin::gpu
