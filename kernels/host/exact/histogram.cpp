// The rule is applied as if each bucket were one value. That gives the true bins unless a mixed bucket
// - is heavy, so that the even share may be wrong;
// - has an aim strictly inside it, so that a nearer boundary may hide in it; or
// - is alone in its bin, as all buckets are where a run seemed short of values or a cut was moved.

#include <algorithm>
#include <quantbin/algebra/cut_rule.hpp>
#include <quantbin/host/exact/histogram.hpp>
#include <quantbin/host/exact/wide.hpp>

namespace quantbin::host {
namespace {

/// Enough for 2^64 rows whose weights span all of double's 2,098 binary places.
constexpr std::size_t most_limbs = 35;

template <class Rank>
Rank weight_of(const Histogram& histogram, std::size_t index) {
  Rank weight;
  const std::uint32_t limbs = histogram.scale().limbs;
  const std::uint64_t* first =
      histogram.bucket(index) + (limbs == 0 ? detail::BucketWord::count : detail::BucketWord::weight);
  for (std::size_t i = 0; i < std::clamp<std::size_t>(limbs, 1, weight.limbs.size()); ++i) weight.limbs[i] = first[i];
  return weight;
}

template <class Rank>
Verdict judge_with(const Histogram& histogram, std::uint32_t max_bin, std::pmr::memory_resource* memory) {
  std::pmr::vector<detail::BasicEntry<Rank>> entries(memory);
  entries.reserve(histogram.size());
  Rank below;
  for (std::size_t i = 0; i < histogram.size(); ++i) {
    const auto weight = weight_of<Rank>(histogram, i);
    entries.push_back({histogram.least(i), below, below + weight, weight});
    below = entries.back().rmax;
  }
  const std::size_t bins = std::min<std::size_t>(entries.size(), max_bin);
  Verdict verdict{std::vector<std::uint64_t>(bins), {}};
  std::pmr::vector<detail::LightRun<Rank>> runs(bins, memory);
  std::pmr::vector<std::uint32_t> queue(bins, memory);
  std::pmr::vector<std::uint64_t> starts(bins + 1, entries.size(), memory);
  const detail::CutWork<Rank> work{runs.data(), queue.data(), starts.data(), verdict.lower.data()};
  const detail::CutPlan<Rank> plan =
      detail::plan_cuts(detail::Solo(), detail::BasicEntries<Rank>{entries.data(), entries.size()}, max_bin, work);

  const auto mark_unresolved = [&](std::size_t index) {
    if (histogram.is_mixed(index)) verdict.unresolved.push_back(index);
  };
  for (std::uint32_t run = 0; run + 1 < plan.run_count; ++run) mark_unresolved(runs[run].last);
  for (std::uint32_t bin = 0; bin < plan.bins; ++bin) {
    const std::uint64_t start = starts[bin];
    if (starts[bin + 1] == start + 1) mark_unresolved(start);
    if (plan.run_count == 0) continue;
    const detail::LightRun<Rank>& run = detail::run_of(work, plan.run_count, bin);
    if (bin == run.first_bin || bin == run.first_bin + run.bins) continue;
    const Rank aim = detail::scaled_aim(run, bin);
    const Rank reached = entries[start].rmin * (std::uint64_t{2} * run.bins);
    if (aim < reached) mark_unresolved(start - 1);
    if (reached < aim) mark_unresolved(start);
  }
  std::ranges::sort(verdict.unresolved);
  verdict.unresolved.erase(std::ranges::unique(verdict.unresolved).begin(), verdict.unresolved.end());
  return verdict;
}

/// A bound on the bits of the total weight.
int total_bits(const Histogram& histogram) {
  const std::uint32_t limbs = histogram.scale().limbs;
  if (limbs == 0) return 64;
  int widest = 0;
  for (std::size_t i = 0; i < histogram.size(); ++i) {
    const std::uint64_t* weight = histogram.bucket(i) + detail::BucketWord::weight;
    std::uint32_t top = limbs - 1;
    while (top > 0 && weight[top] == 0) --top;
    widest = std::max(widest, static_cast<int>(64 * top) + detail::bit_width(weight[top]));
  }
  return widest + detail::bit_width(histogram.size());
}

}  // namespace

Verdict judge(const Histogram& histogram, std::uint32_t max_bin, std::pmr::memory_resource* memory) {
  const int bits = total_bits(histogram) + detail::rule_headroom_bits;
  if (bits <= 2 * 64) return judge_with<Wide<2>>(histogram, max_bin, memory);
  if (bits <= 4 * 64) return judge_with<Wide<4>>(histogram, max_bin, memory);
  return judge_with<Wide<most_limbs>>(histogram, max_bin, memory);
}

}  // namespace quantbin::host
