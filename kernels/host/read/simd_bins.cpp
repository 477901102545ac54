#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <quantbin/host/read/buckets.hpp>
#include <quantbin/host/read/simd_bins.hpp>
#include <quantbin/host/runtime/simd_targets.hpp>
#include <type_traits>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantbin/host/read/simd_bins.cpp"
#include <hwy/foreach_target.h>
#include <hwy/cache_control.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quantbin::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Keys are searched a level at a time, in chunks, so that no load waits for the one before.
constexpr std::size_t chunk_keys = 256;

/// How many of `Width` separators a key passes.
template <std::size_t Width, class Key>
HWY_INLINE std::uint32_t count_passed(Key key, const Key* separators) {
  using Signed = std::make_signed_t<Key>;
  const hn::CappedTag<Signed, Width> tag;
  const auto probe = hn::Xor(hn::Set(tag, static_cast<Signed>(key)), hn::Set(tag, hwy::LimitsMin<Signed>()));
  std::size_t passed = 0;
  HWY_UNROLL(8)
  for (std::size_t lane = 0; lane < Width; lane += hn::Lanes(tag)) {
    passed += hn::CountTrue(tag, hn::Lt(hn::LoadU(tag, reinterpret_cast<const Signed*>(separators) + lane), probe));
  }
  return static_cast<std::uint32_t>(passed);
}

template <class Key>
HWY_INLINE std::uint32_t child(Key key, const Key* separators, std::uint32_t node) {
  return node * SearchTree::fanout + 1 + count_passed<SearchTree::fanout>(key, separators + node * SearchTree::fanout);
}

template <class Lane>
using TagOf = hn::CappedTag<Lane, 64 / sizeof(Lane)>;
template <class Lane>
using VectorOf = hn::Vec<TagOf<Lane>>;
template <class Lane>
constexpr std::size_t lanes_of = hn::MaxLanes(TagOf<Lane>());

using Words = TagOf<std::int32_t>;
constexpr std::size_t word_lanes = lanes_of<std::int32_t>;
constexpr bool searches_top = !HWY_HAVE_SCALABLE && word_lanes >= 8;

/// `table[index % Size]` for each lane, by permutes and blends: gathers are several times slower. `low` is the index
/// modulo two vectors' lanes.
template <std::size_t Size, class Lane>
HWY_INLINE VectorOf<Lane> look_up(const Lane* table, VectorOf<Lane> index, VectorOf<Lane> low) {
  const TagOf<Lane> tag;
  if constexpr (Size <= lanes_of<Lane>) {
    return hn::TableLookupLanes(hn::LoadU(tag, table), hn::IndicesFromVec(tag, low));
  } else if constexpr (Size == 2 * lanes_of<Lane>) {
    return hn::TwoTablesLookupLanes(tag, hn::LoadU(tag, table), hn::LoadU(tag, table + lanes_of<Lane>),
                                    hn::IndicesFromVec(tag, low));
  } else {
    return hn::IfThenElse(hn::TestBit(index, hn::Set(tag, Size / 2)), look_up<Size / 2>(table + Size / 2, index, low),
                          look_up<Size / 2>(table, index, low));
  }
}

/// `table[index]` for each lane. Indices are below `Size`.
template <std::size_t Size, class Lane>
HWY_INLINE VectorOf<Lane> look_up(const Lane* table, VectorOf<Lane> index) {
  constexpr std::size_t pair = 2 * lanes_of<Lane>;
  return look_up<Size>(table, index, Size <= pair ? index : hn::And(index, hn::Set(TagOf<Lane>(), pair - 1)));
}

bool has_16_lanes() { return searches_top && word_lanes == 16; }

void to_buckets(const std::uint32_t* HWY_RESTRICT positions, std::size_t count,
                const std::uint32_t* HWY_RESTRICT divisions, std::uint32_t* HWY_RESTRICT buckets, int fraction_bits) {
  using Map = detail::BucketMap<std::uint32_t>;
  constexpr int segment_bits = 32 - Map::segment_shift;
  constexpr bool permutes = searches_top && word_lanes == 16;
  const hn::RebindToUnsigned<Words> tag;
  const std::size_t whole = count - count % hn::Lanes(tag);
  HWY_UNROLL(8)
  for (std::size_t i = permutes ? whole : 0; i < count; ++i) buckets[i] = divisions[positions[i] >> Map::segment_shift];
  for (std::size_t i = 0; i < whole; i += hn::Lanes(tag)) {
    const auto position = hn::LoadU(tag, positions + i);
    const auto segment = hn::BitCast(Words(), hn::ShiftRight<Map::segment_shift>(position));
    auto division = hn::LoadU(tag, buckets + i);
    if constexpr (permutes)
      division = hn::BitCast(tag, look_up<Map::segments>(reinterpret_cast<const std::int32_t*>(divisions), segment));
    const auto within = hn::MulHigh(hn::ShiftLeft<segment_bits>(position), hn::ShiftLeft<16>(division));
    const auto first = hn::And(division, hn::Set(tag, 0xffff'0000U));
    hn::StoreU(hn::ShiftRightSame(hn::Add(first, within), 16 - fraction_bits), tag, buckets + i);
  }
  for (std::size_t i = whole; i < count; ++i) {
    const std::uint64_t within = (std::uint64_t{positions[i] << segment_bits} * (buckets[i] << 16U)) >> 32U;
    buckets[i] = static_cast<std::uint32_t>((buckets[i] & 0xffff'0000U) + within) >> (16 - fraction_bits);
  }
}

bool add_splits(const std::uint32_t* HWY_RESTRICT keys, std::size_t count, const std::uint32_t* HWY_RESTRICT positions,
                const std::uint32_t* HWY_RESTRICT before_split, std::uint32_t* HWY_RESTRICT buckets) {
  using Map = detail::BucketMap<std::uint32_t>;
  constexpr std::uint32_t one = 1U << bucket_fraction_bits;
  if constexpr (searches_top && word_lanes == 16) {
    const hn::RebindToUnsigned<Words> tag;
    std::size_t i = 0;
    for (; i + word_lanes <= count; i += word_lanes) {
      const auto segment = hn::BitCast(Words(), hn::ShiftRight<Map::segment_shift>(hn::LoadU(tag, positions + i)));
      const auto last =
          hn::BitCast(tag, look_up<Map::segments>(reinterpret_cast<const std::int32_t*>(before_split), segment));
      const auto bucket = hn::LoadU(tag, buckets + i);
      hn::StoreU(hn::MaskedAddOr(bucket, hn::Lt(last, hn::LoadU(tag, keys + i)), bucket, hn::Set(tag, one)), tag,
                 buckets + i);
    }
    for (; i < count; ++i) buckets[i] += before_split[positions[i] >> Map::segment_shift] < keys[i] ? one : 0;
    return true;
  }
  return false;
}

/// A float is whole if it has the same bits again after a round trip through an integer.
template <class Key>
void whole_numbers(const Key* HWY_RESTRICT keys, std::size_t count, Domain domain, std::uint32_t end,
                   std::uint32_t other, std::uint32_t* HWY_RESTRICT out) {
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;
  const hn::ScalableTag<Key> tag;
  const hn::Rebind<Float, decltype(tag)> floats;
  const hn::Rebind<std::int32_t, decltype(tag)> integers;
  const hn::Rebind<std::uint32_t, decltype(tag)> narrow;
  const bool floating = detail::is_floating(domain);
  const auto zero = hn::Set(tag, static_cast<Key>(detail::zero_key(domain)));
  const auto last = hn::Set(tag, floating ? detail::bit_copy<Key>(static_cast<Float>(end - 1)) : Key{end - 1});
  const auto convert = [&](hn::Vec<decltype(tag)> some) HWY_ATTR {
    const auto given = hn::Sub(some, zero);  // Negative numbers wrap round to beyond the last.
    auto whole = hn::Min(given, last);
    auto again = whole;
    if (floating) {
      if constexpr (sizeof(Key) == 4) {
        const auto number = hn::ConvertTo(integers, hn::BitCast(floats, whole));
        again = hn::BitCast(tag, hn::ConvertTo(floats, number));
        whole = hn::BitCast(tag, number);
      } else {
        const auto number = hn::DemoteTo(integers, hn::BitCast(floats, whole));
        again = hn::BitCast(tag, hn::PromoteTo(floats, number));
        whole = hn::PromoteTo(tag, hn::BitCast(narrow, number));
      }
    }
    const auto result = hn::IfThenElse(hn::Eq(again, given), whole, hn::Set(tag, other));
    if constexpr (sizeof(Key) == 4) {
      return result;
    } else {
      return hn::TruncateTo(narrow, result);
    }
  };
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag))
    hn::StoreU(convert(hn::LoadU(tag, keys + i)), narrow, out + i);
  if (i < count) hn::StoreN(convert(hn::LoadN(tag, keys + i, count - i)), narrow, out + i, count - i);
}

/// The low 32 bits of each unsigned lane.
template <class Narrow, class Vector>
HWY_INLINE hn::Vec<Narrow> low_words([[maybe_unused]] Narrow narrow, Vector lanes) {
  if constexpr (sizeof(hn::TFromV<Vector>) == 4) {
    return lanes;
  } else {
    return hn::TruncateTo(narrow, lanes);
  }
}

/// Takes vectors of probes from the first `Width` nodes of one of the top's levels, which starts at `top[level]`, down
/// to a level on which they can reach `Last` nodes.
template <std::size_t Width, std::size_t Last, class Lane, class Vectors>
HWY_INLINE void descend(const Lane* top, std::size_t level, const Vectors& probes, Vectors& nodes) {
  if constexpr (Width < Last) {
    const TagOf<Lane> tag;
    HWY_UNROLL(8)
    for (std::size_t v = 0; v < nodes.size(); ++v) {
      const auto cut = Width == 1 ? hn::Set(tag, top[level]) : look_up<Width>(top + level, nodes[v]);
      const auto left = hn::Add(nodes[v], nodes[v]);
      nodes[v] = hn::MaskedSubOr(left, hn::Lt(cut, probes[v]), left, hn::Set(tag, -1));
    }
    descend<2 * Width, Last>(top, 2 * level, probes, nodes);
  }
}

/// Writes the node, plus `offset`, that each key reaches among the `Last` below the top's node `root`. It takes
/// `Together` vectors at a time, so that their steps overlap, and returns the first key that is left. One at a time, it
/// leaves none.
template <std::size_t Last, std::size_t Together, class Lane>
HWY_INLINE std::size_t descend_top(const Lane* HWY_RESTRICT top, std::size_t root, const Lane* HWY_RESTRICT keys,
                                   std::size_t first, std::size_t count, std::uint32_t* HWY_RESTRICT out, Lane offset) {
  const TagOf<Lane> tag;
  const hn::RebindToUnsigned<decltype(tag)> unsigned_tag;
  const hn::Rebind<std::uint32_t, decltype(tag)> narrow;
  constexpr std::size_t lanes = lanes_of<Lane>;
  for (; first + (Together == 1 ? 1 : Together * lanes) <= count; first += Together * lanes) {
    std::array<VectorOf<Lane>, Together> probes;  // NOLINT(*-member-init)
    std::array<VectorOf<Lane>, Together> nodes;   // NOLINT(*-member-init)
    HWY_UNROLL(8)
    for (std::size_t v = 0; v < Together; ++v) {
      const auto some =
          Together == 1 ? hn::LoadN(tag, keys + first, count - first) : hn::LoadU(tag, keys + first + v * lanes);
      probes[v] = hn::Xor(some, hn::Set(tag, hwy::LimitsMin<Lane>()));
      nodes[v] = hn::Zero(tag);
    }
    descend<1, Last>(top, root, probes, nodes);
    HWY_UNROLL(8)
    for (std::size_t v = 0; v < Together; ++v) {
      const auto found = hn::BitCast(unsigned_tag, hn::Add(nodes[v], hn::Set(tag, offset)));
      Together == 1 ? hn::StoreN(low_words(narrow, found), narrow, out + first, count - first)
                    : hn::StoreU(low_words(narrow, found), narrow, out + first + v * lanes);
    }
  }
  return first;
}

/// Finds the node on a tree's third level that each key reaches. Cuts fill the top from the left, so with few of them
/// a search starts below its root. With 256 bits to a vector, the top's lower levels cost more than a comparison for
/// each key.
template <class Key>
void pass_top(const Key* HWY_RESTRICT keys, std::size_t count, std::size_t cuts, const Key* separators,
              std::uint32_t* HWY_RESTRICT nodes) {
  using Lane = std::make_signed_t<Key>;
  constexpr std::size_t all = SearchTree::top_separators;
  constexpr std::uint32_t third_level = 1 + SearchTree::fanout;
  const auto descend_all = [&]<std::size_t Last>(std::size_t root, Lane offset) HWY_ATTR {
    const auto* top = reinterpret_cast<const Lane*>(separators) - all;
    const auto* probes = reinterpret_cast<const Lane*>(keys);
    const std::size_t most = descend_top<Last, word_lanes / 2>(top, root, probes, 0, count, nodes, offset);
    descend_top<Last, 1>(top, root, probes, most, count, nodes, offset);
  };
  if (cuts < 32) return descend_all.template operator()<32>(all / 32, third_level);
  if constexpr (word_lanes == 16) {
    if (cuts < 64) return descend_all.template operator()<64>(all / 64, third_level);
    if (cuts < 128) return descend_all.template operator()<128>(all / 128, third_level);
    descend_all.template operator()<all>(1, third_level);
  } else {
    constexpr std::size_t rest = all / 32;
    descend_all.template operator()<32>(1, 0);
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint32_t first = nodes[i] * rest;
      nodes[i] = third_level + first + count_passed<rest>(keys[i], separators + SearchTree::fanout + first);
    }
  }
}

/// Finds the leaf that each key reaches.
template <class Key>
void search_chunk(const Key* HWY_RESTRICT keys, std::size_t count, const SearchTree& tree, const Key* separators,
                  std::uint32_t* HWY_RESTRICT nodes) {
  std::uint32_t level = 0;
  if constexpr (searches_top && (sizeof(Key) == 4 || word_lanes == 16)) {
    if (tree.has_top) {
      pass_top(keys, count, tree.upper_cuts, separators, nodes);
      level = 2;
    }
  }
  if (level == 0) {
    for (std::size_t i = 0; i < count; ++i) nodes[i] = child(keys[i], separators, 0);
    level = 1;
  }
  for (; level < tree.depth; ++level) {
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) nodes[i] = child(keys[i], separators, nodes[i]);
  }
}

/// Searches a tree of one node, by comparing vectors of keys with each cut or else by halving the node.
template <class Key>
void pass_few_cuts(const Key* HWY_RESTRICT keys, std::size_t count, const SearchTree& tree, const Key* separators,
                   std::uint32_t* HWY_RESTRICT bins) {
  using Lane = std::make_signed_t<Key>;
  const TagOf<Lane> tag;
  const hn::RebindToUnsigned<decltype(tag)> unsigned_tag;
  const hn::Rebind<std::uint32_t, decltype(tag)> narrow;
  const auto* node = reinterpret_cast<const Lane*>(separators);
  const auto first_bin = hn::Set(tag, static_cast<Lane>(tree.first_bin()));
  const auto for_each_vector = [&](const auto& passed_by) HWY_ATTR {
    const auto bins_of = [&](VectorOf<Lane> some) HWY_ATTR {
      const auto passed = passed_by(hn::Xor(some, hn::Set(tag, hwy::LimitsMin<Lane>())));
      return low_words(narrow, hn::BitCast(unsigned_tag, hn::Add(passed, first_bin)));
    };
    const auto* probes = reinterpret_cast<const Lane*>(keys);
    std::size_t i = 0;
    for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag))
      hn::StoreU(bins_of(hn::LoadU(tag, probes + i)), narrow, bins + i);
    if (i < count) hn::StoreN(bins_of(hn::LoadN(tag, probes + i, count - i)), narrow, bins + i, count - i);
  };
  if constexpr (searches_top && lanes_of<Lane> >= 8) {
    if (tree.upper_cuts > 3) {
      return for_each_vector([&](VectorOf<Lane> probe) HWY_ATTR {
        auto place = hn::IfThenElseZero(hn::Lt(hn::Set(tag, node[7]), probe), hn::Set(tag, 8));
        HWY_UNROLL(3)
        for (Lane step = 4; step != 0; step /= 2) {
          const auto cut = look_up<SearchTree::fanout>(node, hn::Add(place, hn::Set(tag, step - 1)));
          place = hn::MaskedAddOr(place, hn::Lt(cut, probe), place, hn::Set(tag, step));
        }
        return place;
      });
    }
  }
  for_each_vector([&, cuts = tree.upper_cuts](VectorOf<Lane> probe) HWY_ATTR {
    auto passed = hn::Zero(tag);
    for (std::uint32_t c = 0; c < cuts; ++c)
      passed = hn::Sub(passed, hn::VecFromMask(tag, hn::Lt(hn::Set(tag, node[c]), probe)));
    return passed;
  });
}

template <class Key>
void search_one(const Key* keys, std::size_t count, const SearchTree& tree, const Key* separators,
                std::uint32_t* bins) {
  separators += tree.first_separator;
  if (tree.depth == 1) return pass_few_cuts(keys, count, tree, separators, bins);
  const hn::ScalableTag<std::uint32_t> tag;
  const std::uint32_t bias = tree.bias;
  for (std::size_t first = 0; first < count; first += chunk_keys) {
    const std::size_t last = std::min(first + chunk_keys, count);
    search_chunk(keys + first, last - first, tree, separators, bins + first);
    std::size_t i = first;
    for (; i + hn::Lanes(tag) <= last; i += hn::Lanes(tag)) {
      hn::StoreU(hn::Add(hn::LoadU(tag, bins + i), hn::Set(tag, bias)), tag, bins + i);
    }
    for (; i < last; ++i) bins[i] += bias;
  }
}

constexpr std::size_t keys_in_step = 8;

/// Counts the separators that each of `keys_in_step` keys passes in its own node.
template <class Key>
HWY_INLINE void pass_own_nodes(const Key* HWY_RESTRICT keys, const std::uint32_t* HWY_RESTRICT nodes,
                               const Key* HWY_RESTRICT separators, std::uint32_t* HWY_RESTRICT passed) {
  if constexpr (!HWY_HAVE_SCALABLE && HWY_MAX_BYTES == 64) {
    // No key passes a node's last separator, so each count fits 4 bits, and one sum of lanes gives them all.
    using Signed = std::make_signed_t<Key>;
    const hn::CappedTag<Signed, SearchTree::fanout> tag;
    auto counts = hn::Zero(tag);
    HWY_UNROLL(8)
    for (std::size_t i = 0; i < keys_in_step; ++i) {
      const auto probe = hn::Xor(hn::Set(tag, static_cast<Signed>(keys[i])), hn::Set(tag, hwy::LimitsMin<Signed>()));
      const auto* node = reinterpret_cast<const Signed*>(separators) + nodes[i] * SearchTree::fanout;
      HWY_UNROLL(2)
      for (std::size_t lane = 0; lane < SearchTree::fanout; lane += hn::Lanes(tag)) {
        counts = hn::MaskedAddOr(counts, hn::Lt(hn::LoadU(tag, node + lane), probe), counts,
                                 hn::Set(tag, Signed{1} << (4 * i)));
      }
    }
    const hn::CappedTag<std::uint32_t, keys_in_step> narrow;
    const auto all = hn::Set(narrow, static_cast<std::uint32_t>(hn::ReduceSum(tag, counts)));
    hn::StoreU(hn::And(hn::Shr(all, hn::ShiftLeft<2>(hn::Iota(narrow, 0))), hn::Set(narrow, 15)), narrow, passed);
  } else {
    HWY_UNROLL(8)
    for (std::size_t i = 0; i < keys_in_step; ++i)
      passed[i] = count_passed<SearchTree::fanout>(keys[i], separators + nodes[i] * SearchTree::fanout);
  }
}

/// The same for any number. Unless `Ahead` is 0, it fetches nodes so far ahead.
template <std::size_t Ahead, class Key>
HWY_INLINE void pass_nodes(const Key* HWY_RESTRICT keys, const std::uint32_t* HWY_RESTRICT nodes, std::size_t count,
                           const Key* HWY_RESTRICT separators, std::uint32_t* HWY_RESTRICT passed) {
  const auto node = [=](std::size_t i) { return separators + nodes[i] * SearchTree::fanout; };
  std::size_t fetched = 0;
  std::size_t i = 0;
  for (; i + keys_in_step <= count; i += keys_in_step) {
    for (; Ahead != 0 && fetched < i + Ahead && fetched + keys_in_step <= count; fetched += keys_in_step) {
      HWY_UNROLL(8)
      for (std::size_t k = 0; k < keys_in_step; ++k) {
        hwy::Prefetch(node(fetched + k));
        if constexpr (sizeof(Key) == 8) hwy::Prefetch(node(fetched + k) + SearchTree::fanout / 2);
      }
    }
    pass_own_nodes(keys + i, nodes + i, separators, passed + i);
  }
  for (; i < count; ++i) passed[i] = count_passed<SearchTree::fanout>(keys[i], node(i));
}

/// Keys go down their trees a level at a time. One that has reached its tree's last level stays there, which takes no
/// branch.
template <class Key>
void search_many(const Key* HWY_RESTRICT keys, const std::uint32_t* HWY_RESTRICT features, std::size_t count,
                 const std::uint32_t* HWY_RESTRICT roots, const Key* HWY_RESTRICT separators, bool fit_cache,
                 std::uint32_t* HWY_RESTRICT out) {
  const hn::CappedTag<std::uint32_t, 16> tag;
  // For each key: its tree's `root_word`, its node among those of all trees, and what it passes there.
  HWY_ALIGN std::array<std::uint32_t, scattered_keys + 16> trees;   // NOLINT(*-member-init)
  HWY_ALIGN std::array<std::uint32_t, scattered_keys + 16> nodes;   // NOLINT(*-member-init)
  HWY_ALIGN std::array<std::uint32_t, scattered_keys + 16> passed;  // NOLINT(*-member-init)
  HWY_UNROLL(8)
  for (std::size_t i = 0; i < count; ++i) trees[i] = roots[features[i]];
  hn::StoreU(hn::Set(tag, 1), tag, &trees[count]);
  hn::StoreU(hn::Zero(tag), tag, &passed[count]);
  for (std::size_t i = 0; i < count; i += hn::Lanes(tag))
    hn::Store(hn::ShiftRight<3>(hn::Load(tag, &trees[i])), tag, &nodes[i]);
  for (std::uint32_t level = 1, more = 1; more != 0; ++level) {
    fit_cache ? pass_nodes<0>(keys, nodes.data(), count, separators, passed.data())
              : pass_nodes<64>(keys, nodes.data(), count, separators, passed.data());
    auto steps = hn::Zero(tag);
    for (std::size_t i = 0; i < count; i += hn::Lanes(tag)) {
      const auto depth = hn::And(hn::Load(tag, &trees[i]), hn::Set(tag, 7));
      const auto node = hn::Load(tag, &nodes[i]);
      const auto place = hn::Sub(node, hn::ShiftRight<3>(hn::Load(tag, &trees[i])));  // Within its own tree.
      const auto next = hn::Add(hn::ShiftLeft<4>(place), hn::Add(hn::Load(tag, &passed[i]), hn::Set(tag, 1)));
      const auto step = hn::IfThenElseZero(hn::Lt(hn::Set(tag, level), depth), hn::Sub(next, place));
      hn::Store(hn::Add(node, step), tag, &nodes[i]);
      steps = hn::Or(steps, step);
      const auto first_leaf =
          hn::Shr(hn::Set(tag, SearchTree::level_sizes), hn::Sub(hn::Set(tag, 32), hn::ShiftLeft<2>(depth)));
      hn::Store(hn::Sub(next, first_leaf), tag, &passed[i]);
    }
    more = hn::ReduceMax(tag, steps);
  }
  std::memcpy(out, passed.data(), count * sizeof(std::uint32_t));
}

template <class Key>
std::size_t overwrite(const Key* keys, std::size_t count, std::uint32_t bin, std::uint32_t* bins) {
  const hn::ScalableTag<Key> tag;
  const hn::Rebind<std::uint32_t, decltype(tag)> narrow;
  auto counts = hn::Zero(tag);
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto marks = hn::VecFromMask(tag, hn::Eq(hn::LoadU(tag, keys + i), hn::Set(tag, ~Key{0})));
    counts = hn::Sub(counts, marks);
    auto found = hn::LoadU(narrow, bins + i);
    if constexpr (sizeof(Key) == 4) {
      found = hn::IfVecThenElse(marks, hn::Set(narrow, bin), found);
    } else {
      found = hn::IfVecThenElse(hn::TruncateTo(narrow, marks), hn::Set(narrow, bin), found);
    }
    hn::StoreU(found, narrow, bins + i);
  }
  std::size_t marked = hn::ReduceSum(tag, counts);
  for (; i < count; ++i) {
    if (keys[i] != ~Key{0}) continue;
    bins[i] = bin;
    ++marked;
  }
  return marked;
}

template <class Key>
bool within(const Key* keys, std::size_t count, Key low, Key high) {
  const hn::ScalableTag<Key> tag;
  const std::size_t lanes = hn::Lanes(tag);
  const auto lows = hn::Set(tag, low);
  // A key below `low` wraps round to a distance beyond that of `high`.
  const auto distance = [&](std::size_t at) HWY_ATTR { return hn::Sub(hn::LoadU(tag, keys + at), lows); };
  auto farthest = hn::Zero(tag);
  std::size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    farthest = hn::Max(farthest, hn::Max(hn::Max(distance(i), distance(i + lanes)),
                                         hn::Max(distance(i + 2 * lanes), distance(i + 3 * lanes))));
  }
  return low <= high && hn::AllFalse(tag, hn::Gt(farthest, hn::Set(tag, high - low))) &&
         std::all_of(keys + i, keys + count, [=](Key key) { return low <= key && key <= high; });
}

template <class Key>
BeyondCounts beyond(const Key* keys, std::size_t count, Key low, Key high) {
  const hn::ScalableTag<Key> tag;
  const auto lows = hn::Set(tag, low);
  const auto highs = hn::Set(tag, high);
  const auto one = hn::Set(tag, Key{1});
  auto below = hn::Zero(tag);
  auto above = hn::Zero(tag);
  std::size_t i = 0;
  HWY_UNROLL(4)
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto some = hn::LoadU(tag, keys + i);
    below = hn::Add(below, hn::IfThenElseZero(hn::Lt(some, lows), one));
    above = hn::Add(above, hn::IfThenElseZero(hn::Gt(some, highs), one));
  }
  BeyondCounts counts{hn::ReduceSum(tag, below), hn::ReduceSum(tag, above)};
  for (; i < count; ++i) {
    counts.below += keys[i] < low ? 1 : 0;
    counts.above += keys[i] > high ? 1 : 0;
  }
  return counts;
}

}  // namespace
}  // namespace quantbin::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantbin::host {

template <class Key>
void search_column(std::span<const Key> keys, const SearchTree& tree, const Key* separators, std::uint32_t* bins) {
  HWY_EXPORT_T(table, search_one<Key>);
  HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), tree, separators, bins);
}

bool searches_in_registers() {
  HWY_EXPORT_T(table, has_16_lanes);
  return HWY_DYNAMIC_DISPATCH_T(table)();
}

void find_buckets(std::span<const std::uint32_t> positions, const std::uint32_t* divisions, std::uint32_t* buckets,
                  int fraction_bits) {
  HWY_EXPORT_T(table, to_buckets);
  HWY_DYNAMIC_DISPATCH_T(table)(positions.data(), positions.size(), divisions, buckets, fraction_bits);
}

bool pass_splits(std::span<const std::uint32_t> keys, const std::uint32_t* positions, const std::uint32_t* before_split,
                 std::uint32_t* buckets) {
  HWY_EXPORT_T(table, add_splits);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), positions, before_split, buckets);
}

template <class Key>
void find_whole_numbers(std::span<const Key> keys, Domain domain, std::uint32_t end, std::uint32_t other,
                        std::uint32_t* out) {
  HWY_EXPORT_T(table, whole_numbers<Key>);
  HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), domain, end, other, out);
}

template <class Key>
void search_scattered(const Key* keys, const std::uint32_t* features, std::size_t count, const std::uint32_t* roots,
                      std::span<const Key> separators, std::uint32_t* bins) {
  const bool fit_cache = separators.size_bytes() <= std::size_t{1} << 19U;
  HWY_EXPORT_T(table, search_many<Key>);
  HWY_DYNAMIC_DISPATCH_T(table)(keys, features, count, roots, separators.data(), fit_cache, bins);
}

template <class Key>
std::size_t overwrite_marked(std::span<const Key> keys, std::uint32_t bin, std::uint32_t* bins) {
  HWY_EXPORT_T(table, overwrite<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), bin, bins);
}

template <class Key>
bool all_within(std::span<const Key> keys, Key low, Key high) {
  HWY_EXPORT_T(table, within<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), low, high);
}

template <class Key>
BeyondCounts count_beyond(std::span<const Key> keys, Key low, Key high) {
  HWY_EXPORT_T(table, beyond<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), low, high);
}

using std::size_t, std::span, std::uint32_t, std::uint64_t;
template void search_column(span<const uint32_t>, const SearchTree&, const uint32_t*, uint32_t*);
template void search_column(span<const uint64_t>, const SearchTree&, const uint64_t*, uint32_t*);
template void search_scattered(const uint32_t*, const uint32_t*, size_t, const uint32_t*, span<const uint32_t>,
                               uint32_t*);
template void search_scattered(const uint64_t*, const uint32_t*, size_t, const uint32_t*, span<const uint64_t>,
                               uint32_t*);
template void find_whole_numbers(span<const uint32_t>, Domain, uint32_t, uint32_t, uint32_t*);
template void find_whole_numbers(span<const uint64_t>, Domain, uint32_t, uint32_t, uint32_t*);
template size_t overwrite_marked(span<const uint32_t>, uint32_t, uint32_t*);
template size_t overwrite_marked(span<const uint64_t>, uint32_t, uint32_t*);
template bool all_within(span<const uint32_t>, uint32_t, uint32_t);
template bool all_within(span<const uint64_t>, uint64_t, uint64_t);
template BeyondCounts count_beyond(span<const uint32_t>, uint32_t, uint32_t);
template BeyondCounts count_beyond(span<const uint64_t>, uint64_t, uint64_t);

}  // namespace quantbin::host
#endif
