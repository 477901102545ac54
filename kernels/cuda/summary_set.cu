// Tall numeric columns are counted, again with a larger sample if that is not certified, and sorted if that
// fails too. Short, sparse and categorical ones are sorted.

#include <numeric>
#include <quantbin/api/slice.hpp>
#include <quantbin/cuda/summary_set.cuh>

namespace quantbin::gpu {
namespace {

using detail::Entries;

/// Counting pays only if the sample is at most this fraction of the rows.
constexpr std::uint64_t rows_per_sampled_row = 4;
constexpr std::uint64_t retry_sample_growth = 16;

struct Leaves {
  SummaryView table;
  const std::uint32_t* slots;

  [[nodiscard]] __device__ std::uint64_t slot(std::uint64_t feature) const {
    return slots != nullptr ? slots[feature] : feature;
  }
  [[nodiscard]] __device__ bool has(std::uint64_t feature) const { return slot(feature) < table.features; }
  [[nodiscard]] __device__ Entries entries(std::uint64_t feature) const {
    return has(feature) ? detail::entries_of(table, slot(feature)) : Entries();
  }
};

/// The union, under the header that the feature had before.
struct Unite {
  Leaves ours;
  Leaves theirs;

  __device__ SummaryHeader header(BlockTeam, std::uint64_t feature) const {
    return ours.has(feature) ? ours.table.headers[feature] : SummaryHeader();
  }

  template <class Sink>
  __device__ bool produce(BlockTeam team, std::uint64_t feature, const SummaryHeader&, Sink&& sink) const {
    detail::merge_entries(team, ours.entries(feature), theirs.entries(feature), sink);
    return false;
  }
};

struct Thin {
  SummaryView united;
  Leaves added;
  const detail::FeatureRule* rules;
  double allowance;

  __device__ SummaryHeader header(BlockTeam team, std::uint64_t feature) const {
    if (!added.has(feature)) return united.headers[feature];
    return detail::merged_header(team, united.headers[feature], added.table.headers[added.slot(feature)],
                                 detail::entries_of(united, feature), rules[feature]);
  }

  template <class Sink>
  __device__ bool produce(BlockTeam team, std::uint64_t feature, const SummaryHeader& header, Sink&& sink) const {
    const Entries entries = detail::entries_of(united, feature);
    const double limit = added.has(feature) ? detail::gap_limit(header, rules[feature], allowance) : 0;
    const detail::IndexRange part = detail::own_part(team, entries.size);
    std::uint64_t kept = 0;
    detail::thin_entries(team, entries, rules[feature].max_bin, limit, [&](const SummaryEntry& entry) {
      ++kept;
      sink(entry);
    });
    return kept < part.last - part.first;
  }
};

struct ReadEntryRange {
  ArrayView offsets;
  EntryRange* out;
  __device__ void operator()(std::uint64_t) const {
    *out = {offsets.as<std::uint64_t>(0), offsets.as<std::uint64_t>(offsets.size - 1)};
  }
};

/// Calls `visit(job)` for pieces of about equal size and at most `most_rows` rows.
template <class Visit>
void for_each_piece(const LeafJob& job, std::uint64_t most_rows, const Visit& visit) {
  const std::uint64_t step = detail::divide_up(job.batch.rows, detail::divide_up(job.batch.rows, most_rows));
  std::vector<ColumnView> columns;
  for (std::uint64_t first = 0; first < job.batch.rows; first += step) {
    const BatchView piece = detail::slice_rows(job.batch, first, std::min(step, job.batch.rows - first), columns);
    visit(LeafJob{job.policy, piece, job.missing, job.missing_on_device, job.rules, job.allowance});
  }
}

}  // namespace

void SummarySet::set_rules(std::span<const detail::FeatureRule> rules) {
  std::vector<detail::FeatureRule> copy(rules.begin(), rules.end());
  DeviceBuffer<detail::FeatureRule> uploaded = upload<detail::FeatureRule>(policy_, copy);
  if (rules.size() != rules_.size()) {
    table_ =
        untouched_ ? Table(policy_, rules.size()) : build_table(policy_, rules.size(), Unite{{view(), nullptr}, {}});
  }
  rules_ = std::move(copy);
  rules_on_device_ = std::move(uploaded);
}

void SummarySet::merge(const SummaryView& leaves, std::span<const std::uint32_t> slots, double allowance) {
  const DeviceBuffer<std::uint32_t> slots_on_device = upload(policy_, slots);
  const Leaves added{leaves, slots_on_device.data()};
  const Table united = build_table(policy_, rules_.size(), Unite{{view(), nullptr}, added});
  replace(build_table(policy_, rules_.size(), Thin{united.view(), added, rules_on_device(), allowance}));
}

void SummarySet::absorb(Table leaves, std::span<const std::uint32_t> columns, std::span<const std::uint8_t> usable,
                        double running) {
  const bool all_usable = std::ranges::count(usable, 0) == 0;
  if (untouched_ && all_usable && columns.size() == rules_.size()) return replace(std::move(leaves));
  std::vector<std::uint32_t> slots(rules_.size(), no_slot);
  for (std::uint32_t slot = 0; slot < columns.size(); ++slot) {
    if (all_usable || usable[slot] != 0) slots[columns[slot]] = slot;
  }
  merge(leaves.view(), slots, running);
}

void SummarySet::push(const BatchView& batch, const detail::MissingKeys& missing, detail::Allowance allowance) {
  const DeviceBuffer<detail::MissingKeys> missing_on_device = upload(policy_, std::span(&missing, 1));
  const LeafJob whole{policy_, batch, missing, missing_on_device.data(), rules_on_device(), allowance.leaf};
  // Row numbers must fit 32 bits, and fixed-point weights half of the scratch and 53 bits.
  const std::uint64_t most_rows =
      batch.weighted() ? std::min<std::uint64_t>(sort_bytes(policy_) / sizeof(std::uint64_t), 1U << 27U) : 1U << 31U;
  if (batch.rows > most_rows) allowance.sole = 0;
  for_each_piece(whole, most_rows, [&](const LeafJob& job) {
    batch.layout == BatchLayout::sparse ? push_sparse(job, allowance.running) : push_dense(job, allowance);
  });
}

void SummarySet::push_sparse(const LeafJob& job, double running) {
  DeviceBuffer<EntryRange> range(policy_, 1);
  for_each(policy_, 1, ReadEntryRange{job.batch.sparse.offsets, range.data()});
  const EntryRange all = read_back(policy_, range.data());
  const std::uint64_t step = sort_capacity(policy_, job.batch.weighted() || detail::is_wide(job.batch.domain(0)));
  Columns columns(job.batch.cols);
  std::iota(columns.begin(), columns.end(), 0);
  for (std::uint64_t first = all.first; first < all.last; first += step) {
    absorb(sort_sparse(job, {first, std::min(first + step, all.last)}), columns, {}, running);
  }
}

void SummarySet::push_dense(const LeafJob& job, detail::Allowance allowance) {
  for (const bool wide : {false, true}) {
    Columns numeric;
    Columns left;
    for (std::uint32_t col = 0; col < job.batch.cols; ++col) {
      if (detail::is_wide(job.batch.domain(col)) == wide) (rules_[col].categorical ? left : numeric).push_back(col);
    }
    for (const std::uint32_t col : count(job, std::move(numeric), allowance)) left.push_back(col);
    std::ranges::sort(left);
    if (!left.empty()) sort(job, left, allowance.running);
  }
}

// Returns the columns that it could not certify.
SummarySet::Columns SummarySet::count(const LeafJob& job, Columns columns, detail::Allowance allowance) {
  if (columns.empty() || job.batch.rows <= detail::exact_rows) return columns;
  const bool wide = detail::is_wide(job.batch.domain(columns.front()));
  std::uint32_t max_bin = 0;
  for (const std::uint32_t col : columns) max_bin = std::max(max_bin, rules_[col].max_bin);
  LeafJob counting = job;
  if (allowance.sole > 0) counting.allowance = allowance.sole;
  const std::uint64_t most_sampled = std::min(job.batch.rows / rows_per_sampled_row, sort_capacity(policy_, wide));
  auto plan = detail::plan_count(max_bin, counting.allowance, most_count_levels(policy_, wide));
  for (int round = 0; round < 2 && plan && plan->sample_rows <= most_sampled && !columns.empty(); ++round) {
    const std::uint64_t bytes_per_column = std::uint64_t{3 * sizeof(std::uint64_t)} << plan->levels;
    const std::uint64_t step = std::max<std::uint64_t>(sort_bytes(policy_) / bytes_per_column / 4, 1) * 4;
    Columns failed;
    for (std::uint64_t first = 0; first < columns.size(); first += step) {
      const auto some = std::span(columns).subspan(first, std::min(step, columns.size() - first));
      std::optional<CountedLeaves> leaves = count_dense(counting, some, *plan, allowance.sole == 0);
      for (std::size_t slot = 0; slot < some.size(); ++slot) {
        if (!leaves || leaves->certified[slot] == 0) failed.push_back(some[slot]);
      }
      if (leaves) absorb(std::move(leaves->table), some, leaves->certified, allowance.running);
    }
    columns = std::move(failed);
    if (plan->sample_rows * 2 > most_sampled) break;
    plan->sample_rows = std::min(plan->sample_rows * retry_sample_growth, most_sampled);
  }
  return columns;
}

// A sort takes as many columns as it can at full height, but never fewer than keep the device's blocks busy.
void SummarySet::sort(const LeafJob& job, std::span<const std::uint32_t> columns, double running) {
  const std::uint64_t capacity =
      sort_capacity(policy_, job.batch.weighted() || detail::is_wide(job.batch.domain(columns.front())));
  const std::uint64_t most_columns = std::max<std::uint64_t>(capacity / job.batch.rows, 32);
  const std::uint64_t step = detail::divide_up(columns.size(), detail::divide_up(columns.size(), most_columns));
  for (std::uint64_t first = 0; first < columns.size(); first += step) {
    const auto some = columns.subspan(first, std::min(step, columns.size() - first));
    for_each_piece(job, capacity / some.size(),
                   [&](const LeafJob& piece) { absorb(sort_dense(piece, some), some, {}, running); });
  }
}

}  // namespace quantbin::gpu
