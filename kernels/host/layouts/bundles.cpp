#include <algorithm>
#include <quantbin/host/layouts/bundles.hpp>
#include <quantbin/host/read/tile.hpp>

namespace quantbin::detail {
namespace {

/// What storing a bundle's features by their entries saves LightGBM, in dense columns. An entry costs as much as 2.5
/// cells of one. Before the first tree it also visits every row of each such feature, which over 100 trees is as much
/// as a 64th of a column.
double saving_if_sparse(std::span<const ColumnUse> uses, std::uint64_t rows) {
  double saving = 1;
  for (const ColumnUse& use : uses) {
    const double share = static_cast<double>(use.rows) / static_cast<double>(rows);
    saving -= 2.5 * (share < 0.3 ? share : 1) + 1.0 / 64;
  }
  return saving;
}

/// LightGBM allows one sparse group, so it is the run of bundles that saves most, if that is a quarter of the columns.
void join_sparse_run(std::vector<Bundle>& bundles, std::span<const ColumnUse> uses, std::uint64_t rows) {
  double best = 0.25 * static_cast<double>(bundles.size());
  double saving = 0;
  std::size_t best_first = 0;
  std::size_t best_end = 0;
  for (std::size_t first = 0, at = 0; at < bundles.size(); ++at) {
    if (saving <= 0) first = at;
    saving = std::max(saving, 0.0) + saving_if_sparse(uses.subspan(bundles[at].first, bundles[at].count), rows);
    if (saving <= best) continue;
    best = saving;
    best_first = first;
    best_end = at + 1;
  }
  if (best_end < best_first + 2) return;
  Bundle& run = bundles[best_first];
  run = {run.first, bundles[best_end - 1].first + bundles[best_end - 1].count - run.first, true};
  bundles.erase(bundles.begin() + static_cast<std::ptrdiff_t>(best_first) + 1,
                bundles.begin() + static_cast<std::ptrdiff_t>(best_end));
}

}  // namespace

void UseCounter::add(const Host& policy, const EllpackView& page) {
  symbols_.prepare(page);
  counts_.resize(std::max<std::size_t>(counts_.size(), policy.concurrency()));
  // A sparse page may have more features than cells, too many for each thread to have counts of its own.
  const host::RowBlocks blocks(page.rows, 1, page.format.is_sparse() ? page.rows : 4096);
  policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned thread) {
    std::vector<Count>& counts = counts_[page.format.is_sparse() ? 0 : thread];
    counts.reserve(columns_.size());
    for (const CodedColumn& column : columns_.subspan(counts.size()))
      counts.push_back({.missing_code = column.members[0].codes.back()});
    for (std::uint64_t row = blocks.first(block); row < blocks.first(block) + blocks.size(block); ++row) {
      std::size_t after_last = 0;
      symbols_.for_each_code(page, row, 0, columns_.size(), [&](std::size_t column, std::uint32_t code) {
        counts[column].missing |= code == counts[column].missing_code;
        ++counts[column].rows;
        counts[column].exclusive_from = std::max(counts[column].exclusive_from, after_last);
        after_last = column + 1;
      });
    }
  });
}

ColumnUse UseCounter::use(std::size_t column) const {
  const CodedFeature& own = columns_[column].members[0];
  ColumnUse use{.feature = own.feature, .may_be_missing = own.codes.back() == 0};
  for (const std::vector<Count>& counts : counts_) {
    if (counts.empty()) continue;
    use.may_be_missing |= counts[column].missing;
    use.rows += counts[column].rows;
    if (const std::size_t from = counts[column].exclusive_from; from != 0)
      use.exclusive_from = std::max(use.exclusive_from, columns_[from - 1].members[0].feature + 1);
  }
  return use;
}

std::vector<Bundle> find_bundles(std::span<const ColumnUse> uses, const BundleLimits& limits) {
  std::vector<Bundle> bundles;
  std::uint64_t codes = 0;
  for (std::size_t at = 0; at < uses.size(); ++at) {
    const ColumnUse& use = uses[at];
    const bool joins = at != 0 && use.rows < limits.rows && uses[at - 1].rows < limits.rows &&
                       use.exclusive_from <= uses[bundles.back().first].feature &&
                       codes + use.codes <= limits.most_codes;
    if (!joins) {
      bundles.push_back({.first = at});
      codes = 1;
    }
    ++bundles.back().count;
    codes += use.codes;
  }
  if (limits.may_be_sparse) join_sparse_run(bundles, uses, limits.rows);
  return bundles;
}

}  // namespace quantbin::detail
