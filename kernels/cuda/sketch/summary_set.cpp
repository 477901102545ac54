// Tall numeric columns are counted: on top of the batches before if that count accepts them, or else against new
// pivots, chosen with more care at each try. Categories are counted if they are codes. All else is sorted. Short
// batches wait in the insert buffer until they make a tall one.

#include <algorithm>
#include <array>
#include <iterator>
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

/// Splits a sparse batch into runs of whole columns that each fit one sort, as those need no merge with each other.
/// Each run reads all the entries, so it gives none if there would be many, or if one column is too long.
std::vector<SparseColumns> split_by_columns(const BatchJob& job, EntryRange all, std::uint64_t capacity) {
  const std::uint64_t entries = all.last - all.first;
  const std::uint64_t part_count = detail::divide_up(entries, capacity);
  if (part_count == 1) return {{0, static_cast<std::uint32_t>(job.batch.cols), entries}};
  if (part_count > most_column_parts) return {};
  const std::vector<std::uint64_t> counts = entries_by_column(job.policy, job.batch, all);
  if (std::ranges::max(counts) > capacity) return {};
  const std::uint64_t even = detail::divide_up(entries, part_count);
  std::vector<SparseColumns> parts;
  for (std::uint32_t first = 0, last = 0; first < counts.size(); first = last) {
    std::uint64_t taken = 0;
    while (last < counts.size() && taken <= even && taken + counts[last] <= capacity) taken += counts[last++];
    if (taken != 0) parts.push_back({first, last - first, taken});
  }
  return parts;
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
  if (!rules_.empty()) static_cast<void>(settled());
  std::vector<detail::FeatureRule> copy(rules.begin(), rules.end());
  std::vector<bool> in_parts(rules.size());
  DeviceBuffer<detail::FeatureRule> uploaded = upload(policy_, rules);
  if (!untouched_ && rules.size() != merged_.headers.size()) merged_ = resized(policy_, merged_.view(), rules.size());
  rules_ = std::move(copy);
  in_parts_ = std::move(in_parts);
  rules_on_device_ = std::move(uploaded);
  most_bins_ = 0;
  for (const detail::FeatureRule& rule : rules_) most_bins_ = std::max(most_bins_, rule.categorical ? 0 : rule.max_bin);
}

SummaryView SummarySet::settled() {
  flush_buffer(true);
  close_if([](const OpenCount&) { return true; });
  merge_parts();
  if (untouched_ && (rules_.empty() || merged_.headers.size() != rules_.size()))
    merged_ = joined(policy_, {}, rules_.size());
  return merged_.view();
}

detail::ChosenBins SummarySet::choose_bins(std::span<const detail::FeatureRule> rules) {
  BinChooser chooser(policy_, rules, allowance_.caps);
  if (!held_ || !held_->has_all_columns()) chooser.add_summaries(settled());
  if (held_) held_->add_to(chooser, policy_, rules_on_device_.data());
  return chooser.finish();
}

void SummarySet::replace(DeviceSummaries summaries) {
  buffer_.clear();
  flushing_ = false;
  open_.clear();
  parts_.clear();
  std::fill(in_parts_.begin(), in_parts_.end(), false);
  merged_ = std::move(summaries);
  untouched_ = false;
}

void SummarySet::merge(const SummaryView& summaries, double allowance) {
  replace(merged(policy_, settled(), summaries, rules_on_device_.data(), allowance));
}

void SummarySet::rewrite(Rewriting kind, std::uint64_t most_entries) {
  replace(rewritten(policy_, settled(), rules_on_device_.data(), kind, most_entries));
}

void SummarySet::absorb(SummaryPart part) {
  if (std::ranges::any_of(part.columns, [this](std::uint32_t col) { return col != no_column && in_parts_[col]; })) {
    merge_parts();
  }
  for (const std::uint32_t col : parts_.emplace_back(std::move(part)).columns) {
    if (col != no_column) in_parts_[col] = true;
  }
}

void SummarySet::merge_parts() {
  if (parts_.empty()) return;
  std::optional<DeviceSummaries> joint;
  if (parts_.size() > 1 || std::ranges::count(in_parts_, false) != 0) joint = joined(policy_, parts_, rules_.size());
  DeviceSummaries& added = joint ? *joint : parts_.front().summaries;
  merged_ = untouched_ ? std::move(added)
                       : merged(policy_, merged_.view(), added.view(), rules_on_device_.data(), allowance_.running);
  untouched_ = false;
  parts_.clear();
  std::fill(in_parts_.begin(), in_parts_.end(), false);
}

void SummarySet::check_categories() {
  std::uint64_t entries = merged_.entries.size();
  for (const SummaryPart& part : parts_) entries += part.summaries.entries.size();
  if (entries <= max_categories || std::ranges::none_of(rules_, &detail::FeatureRule::categorical)) return;
  merge_parts();
  const std::vector<std::uint64_t> offsets = merged_.offsets.to_vector();
  for (std::size_t f = 0; f < rules_.size(); ++f) {
    if (rules_[f].categorical && offsets[f + 1] - offsets[f] > max_categories) throw detail::TooManyCategories(f);
  }
}

// Tall batches wait too until a count is open, as more rows give it better pivots. A wide table's buffer may exceed
// its part of the scratch, by 256 KiB a column of floats at most, since a count of fewer rows would often be refused.
std::uint64_t SummarySet::buffer_limit(const BatchView& batch, detail::Allowance allowance) const {
  if (batch.layout == BatchLayout::sparse || allowance.single_batch != 0 || allowance.only_bins) return 0;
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
    flush_buffer(false);
  }
  allowance_ = allowance;
  if (const std::uint64_t limit = buffer_limit(batch, allowance); limit != 0) {
    buffer_.append(batch, missing, fingerprint, limit);
  } else {
    last_batch_ = allowance.single_batch > 0;
    push_now(batch, missing, fingerprint);
  }
  check_categories();
}

void SummarySet::flush_buffer(bool last_batch) {
  if (buffer_.rows() == 0) return;
  const BatchView held = buffer_.batch();
  const detail::MissingKeys none;
  if (!flushing_) {
    rows_done_.assign(held.cols, 0);
    flushing_ = true;
    last_batch_ = last_batch;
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
    verdicts_.assign(batch.cols, Verdict::accepted);
  }
  // Row numbers must fit 32 bits, and fixed-point weights 53 bits and, at 12 bytes each, half of the scratch.
  const std::uint64_t most_rows =
      batch.weighted() ? std::min<std::uint64_t>(sort_bytes(policy_) / 12, 1U << 27U) : 1U << 31U;
  if (batch.rows > most_rows) {
    allowance_.single_batch = 0;
    allowance_.only_bins = false;
    last_batch_ = false;
  }
  for_each_piece(whole, most_rows, [&](const BatchJob& job, std::uint64_t first) {
    batch.layout == BatchLayout::sparse ? push_sparse(job) : push_dense(job, fingerprint.from(first));
  });
}

void SummarySet::push_sparse(const BatchJob& job) {
  const EntryRange all = entry_range(policy_, job.batch.sparse);
  if (all.first == all.last) return;
  const std::uint64_t step = ItemLayout::of(job.batch, 0).capacity(policy_);
  const std::vector<SparseColumns> parts = split_by_columns(job, all, step);
  if (parts.empty()) {
    for (std::uint64_t first = all.first; first < all.last; first += step) {
      absorb(sort_sparse(job, {first, std::min(first + step, all.last)}));
    }
  } else if (allowance_.only_bins && !job.batch.weighted()) {
    held_.emplace(job, all, parts);
  } else {
    BatchJob unmerged = job;
    unmerged.allowance = std::max(job.allowance, allowance_.single_batch);
    for (const SparseColumns& part : parts) absorb(sort_sparse(unmerged, all, part));
  }
}

void SummarySet::push_dense(const BatchJob& job, FingerprintTarget fingerprint) {
  // A count is merged once, however many batches it has taken, so it may use the whole running allowance.
  BatchJob counting = job;
  counting.allowance = allowance_.single_batch > 0 ? allowance_.single_batch : allowance_.running;
  std::array<Columns, 2> uncounted;  // Narrow, and wide.
  for (const bool wide : {false, true}) {
    Columns numeric;
    Columns& left = uncounted[wide ? 1 : 0];
    for (std::uint32_t col = 0; col < job.batch.cols; ++col) {
      if (detail::is_wide(job.batch.domain(col)) == wide) (rules_[col].categorical ? left : numeric).push_back(col);
    }
    if (!left.empty() && !allowance_.caps) left = count_categories(job, left, fingerprint);
    if (!numeric.empty()) left = united(left, count(counting, numeric, fingerprint));
  }
  // The batch may be an upload, which leaves a sort only its usual part of the scratch. One with `caps` never is.
  const ItemLayout widest{!uncounted[1].empty(), false, job.batch.weighted()};
  const bool has_room = allowance_.caps || widest.most_columns(policy_, job.batch.rows) != 0;
  if (Columns all = united(uncounted[0], uncounted[1]); allowance_.only_bins && has_room && !all.empty()) {
    held_ = HeldBatch::of_columns(job, std::move(all));
  }
  for (const Columns& left : uncounted) {
    if (!held_ && !left.empty()) sort(job, left);
  }
  // A count that most of its columns have left holds memory for nothing.
  close_if([&](const OpenCount& open) {
    return allowance_.single_batch > 0 || 2 * open.slots.size() < open.count.columns().size() ||
           (open_.size() > most_open_counts && &open != &open_.front());
  });
}

bool SummarySet::is_quick_to_sort(const BatchJob& job, const Columns& columns) const {
  // A held column needs no summary, and in exact mode most counted ones are sorted after all.
  const std::uint64_t share = !allowance_.only_bins ? 64 : allowance_.exact ? 8 : 20;
  return job.batch.rows * columns.size() * ItemLayout::of(job.batch, columns.front()).cost() <=
         sort_bytes(policy_) / share;
}

Columns SummarySet::count_categories(const BatchJob& job, const Columns& columns, FingerprintTarget fingerprint) {
  add_fingerprint(policy_, job.batch, job.missing, fingerprint, columns);
  std::optional<SummaryPart> part = is_quick_to_sort(job, columns) ? std::nullopt : count_codes(job, columns);
  if (!part) return columns;
  Columns counted = part->columns;
  std::erase(counted, no_column);
  absorb(std::move(*part));
  for (const std::uint32_t col : counted) rows_done_[col] += job.batch.rows;
  return without(columns, counted);
}

Columns SummarySet::count(const BatchJob& job, const Columns& columns, FingerprintTarget fingerprint) {
  const bool wide = detail::is_wide(job.batch.domain(columns.front()));
  const bool single_batch = allowance_.single_batch > 0;
  const auto is_worth_a_count = [&](const Columns& some) {
    return !some.empty() && !(last_batch_ && is_quick_to_sort(job, some));
  };
  std::vector<CountLayout> layouts;
  if (is_worth_a_count(columns)) layouts = plan_counts(job, wide, most_bins_, last_batch_);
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
  const auto with_verdict = [this](Columns some, Verdict verdict) {
    std::erase_if(some, [&](std::uint32_t col) { return verdicts_[col] != verdict; });
    return some;
  };
  // A new count fingerprints all of its columns or none.
  if (!left.empty() || layouts.empty() || !is_worth_a_count(unread)) {
    if (!unread.empty()) add_fingerprint(policy_, job.batch, job.missing, fingerprint, unread);
    fingerprint = {};
  }
  Columns to_sort = with_verdict(left, Verdict::rounds_weights);
  left = united(without(left, to_sort), unread);
  for (std::size_t i = 0; i < layouts.size() && is_worth_a_count(left); ++i) {
    open_.push_back({PivotCount(job, *weights, left, layouts[i], !single_batch), column_range(0, left.size()),
                     std::vector<std::uint8_t>(left.size())});
    try {
      const Columns refused = add_to(open_.back(), job, *weights, std::exchange(fingerprint, {}));
      const bool larger_map = i + 1 < layouts.size() && layouts[i + 1].searched_sample == 0;
      const std::size_t near_misses = with_verdict(refused, Verdict::lacks_pivots).size();
      const Columns rounded = with_verdict(refused, Verdict::rounds_weights);
      to_sort = united(to_sort, rounded);
      // A second count would cost every later batch more than a larger map for all the columns does.
      if (larger_map && !last_batch_ && near_misses * 64 >= left.size()) {
        for (const std::uint32_t col : without(left, refused)) rows_done_[col] -= job.batch.rows;
        open_.pop_back();
      } else {
        hand_over(refused);
        left = refused;
      }
      left = without(left, rounded);
      if (larger_map && near_misses == 0) ++i;  // Twice the buckets would not be enough.
    } catch (...) {
      open_.back().slots.clear();  // Or later batches would be added both to it and to an older count.
      throw;
    }
  }
  return united(left, to_sort);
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
      verdicts_[open.count.columns()[slots[i]]] = verdicts[i];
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
    if (open->holds_rows) absorb(open->count.summaries());
    open = open_.erase(open);
  }
}

// A sort takes as many columns as it can at full height, or else a sector's worth of them in pieces.
void SummarySet::sort(const BatchJob& job, std::span<const std::uint32_t> columns) {
  constexpr std::uint64_t columns_in_pieces = 8;
  const ItemLayout layout = ItemLayout::of(job.batch, columns.front());
  const std::uint64_t most_whole = layout.most_columns(policy_, job.batch.rows);
  BatchJob sorting = job;
  // With no merge to come, gaps may be wider. Those of a sort are nearly all at the limit, so it gets half of that.
  if (most_whole != 0) sorting.allowance = std::max(job.allowance, allowance_.single_batch / 2);
  const std::uint64_t most_rows =
      most_whole != 0 ? job.batch.rows
                      : layout.capacity(policy_) / std::min<std::uint64_t>(columns.size(), columns_in_pieces);
  for_each_piece(sorting, most_rows, [&](const BatchJob& piece, std::uint64_t /*first_row*/) {
    for_each_group(columns, most_whole != 0 ? most_whole : columns_in_pieces, [&](std::span<const std::uint32_t> some) {
      absorb(sort_dense(piece, some));
      for (const std::uint32_t col : some) rows_done_[col] += piece.batch.rows;
    });
  });
}

}  // namespace quantbin::gpu
