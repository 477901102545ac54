#pragma once

// The categories that a cap may keep, found by a block without sorting their weights.

#include <quantbin/algebra/cut_rule.hpp>
#include <quantbin/cuda/runtime/block_team.cuh>

namespace quantbin::gpu {

/// A weight in units of 2^`unit`, the lowest bit that is set in any.
using WholeWeight = __uint128_t;

/// It adds pieces that a double holds.
__device__ inline detail::WeightSum from_whole_weight(WholeWeight whole, int unit) {
  constexpr int piece_bits = 48;
  detail::WeightSum sum;
  for (; whole != 0; whole >>= piece_bits, unit += piece_bits) {
    sum.add(ldexp(static_cast<double>(static_cast<std::uint64_t>(whole) % (std::uint64_t{1} << piece_bits)), unit));
  }
  return sum;
}

/// Lists, in order, the first value and the `count` - 1 heaviest others, of which there are more. Among equal weights
/// the earlier win. It is a radix selection: each round finds one more byte of the lightest weight to take.
template <class Whole, class Team, class Values>
__device__ void list_heaviest(Team team, const Values& values, std::uint32_t count, std::uint64_t* out) {
  constexpr std::uint32_t byte_values = 256;
  __shared__ std::uint32_t with_byte[byte_values];
  int shift = 8;
  while (static_cast<Whole>(values.weight()) >> shift != 0) shift += 8;
  const auto top_of = [&](std::uint64_t i) { return static_cast<Whole>(values[i].wmin) >> shift; };
  Whole top = 0;
  std::uint64_t wanted = count - 1;  // Of the values that are tied, as their weights start with `top`.
  for (std::uint64_t tied = values.size - 1; shift > 0 && tied > wanted;) {
    shift -= 8;
    if (team.member() < byte_values) with_byte[team.member()] = 0;
    team.sync();
#pragma unroll 4
    for (std::uint64_t i = 1 + team.member(); i < values.size; i += Team::size) {
      const Whole own = top_of(i);
      if (own / byte_values == top) atomicAdd(with_byte + static_cast<std::uint32_t>(own % byte_values), 1U);
    }
    team.sync();
    std::uint32_t byte = byte_values - 1;
    for (; with_byte[byte] < wanted; --byte) wanted -= with_byte[byte];
    tied = with_byte[byte];
    top = top * byte_values + byte;
    team.sync();
  }
  const detail::IndexRange part = detail::own_part(team, values.size);
  std::uint64_t own_tied = 0;
  for (std::uint64_t i = part.first; i < part.last; ++i) own_tied += i != 0 && top_of(i) == top ? 1 : 0;
  const std::uint64_t tied_before = team.sum_before(own_tied);
  detail::collect(team, out, [&](auto&& sink) {
    std::uint64_t tied = tied_before;
    for (std::uint64_t i = part.first; i < part.last; ++i) {
      const Whole own = top_of(i);
      if (i == 0 || own > top || (own == top && tied++ < wanted)) sink(i);
    }
  });
}

/// One block would take milliseconds over a million values, so those of a long column are first narrowed down by this
/// many, which each list the heaviest in their own part.
inline constexpr std::uint32_t shortlist_parts = 128;

inline bool needs_shortlist(std::uint64_t values, std::uint32_t max_bin) {
  return values >= shortlist_parts * std::max<std::uint64_t>(64, 2 * std::uint64_t{max_bin});
}

/// Those of some values that are listed, or else those from `first` on.
template <class Values>
struct SomeValues {
  const Values& all;
  const std::uint64_t* listed;
  std::uint64_t first;
  std::uint64_t size;

  [[nodiscard]] __device__ auto weight() const { return all.weight(); }
  __device__ auto operator[](std::uint64_t i) const { return all[listed != nullptr ? listed[i] : first + i]; }
};

/// Writes one part's `max_bin` places of a shortlist.
template <class Whole, class Team, class Values>
__device__ void shortlist_heaviest(Team team, const Values& values, std::uint32_t max_bin, std::uint32_t part,
                                   std::uint64_t* out) {
  const std::uint64_t first = values.size * part / shortlist_parts;
  const std::uint64_t last = values.size * (part + 1) / shortlist_parts;
  list_heaviest<Whole>(team, SomeValues<Values>{values, nullptr, first, last - first}, max_bin, out);
  for (std::uint32_t i = team.member(); i < max_bin; i += Team::size) out[i] += first;
}

/// `choose_bins` for a `capped` rule, whose bins' weights it also writes. `Whole` holds those of `all`, in the unit.
/// `shortlist` may be null.
template <class Whole, class Team, class Values, class Rank>
__device__ void choose_heaviest(Team team, const Values& all, const std::uint64_t* shortlist, int unit,
                                std::uint32_t max_bin, const detail::CutWork<Rank>& work, detail::WeightSum* weights) {
  const SomeValues<Values> values{all, shortlist, 0,
                                  shortlist != nullptr ? std::uint64_t{shortlist_parts} * max_bin : all.size};
  const bool has_more = values.size > max_bin;
  if (has_more) list_heaviest<Whole>(team, values, max_bin, work.starts);
  for (std::uint64_t bin = team.member(); bin < (has_more ? max_bin : values.size); bin += Team::size) {
    const auto entry = values[has_more ? work.starts[bin] : bin];
    work.starts[bin] = work.lower[bin] = entry.key;
    weights[bin] = from_whole_weight(static_cast<Whole>(entry.wmin), unit);
  }
}

}  // namespace quantbin::gpu
