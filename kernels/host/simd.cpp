#include <algorithm>
#include <array>
#include <cstring>
#include <quantbin/api/key.hpp>
#include <quantbin/host/simd.hpp>
#include <type_traits>
#include <utility>

// clang-format off
// Variants of AVX-512 and of pre-SSE4 instruction sets add build time and no speed.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantbin/host/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/cache_control.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quantbin::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void transpose(const std::byte* cells, std::int64_t row_stride, std::size_t rows, std::size_t cols, std::byte* columns,
               std::size_t pitch) {
  const auto cell = [&](std::size_t row, std::size_t col) {
    return cells + static_cast<std::int64_t>(row) * row_stride + col * 4;
  };
  std::size_t block_rows = 0;
  std::size_t block_cols = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<std::uint8_t> bytes;
  const hn::Full128<std::uint32_t> words;
  const hn::Full128<std::uint64_t> pairs;
  block_rows = rows - rows % 4;
  block_cols = cols - cols % 4;
  for (std::size_t row = 0; row < block_rows; row += 4) {
    for (std::size_t col = 0; col < block_cols; col += 4) {
      const auto load = [&](std::size_t ahead) HWY_ATTR {
        // Hardware prefetchers do not follow the rows of a wide table.
        if (col % 16 == 0) hwy::Prefetch(cell(row + ahead + 24, col));
        return hn::BitCast(words, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(cell(row + ahead, col))));
      };
      const auto store = [&](std::size_t ahead, auto vector) HWY_ATTR {
        hn::StoreU(hn::BitCast(bytes, vector), bytes,
                   reinterpret_cast<std::uint8_t*>(columns + (col + ahead) * pitch + row * 4));
      };
      const auto row0 = load(0);
      const auto row1 = load(1);
      const auto row2 = load(2);
      const auto row3 = load(3);
      const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(words, row0, row1));
      const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(words, row2, row3));
      const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(words, row0, row1));
      const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(words, row2, row3));
      store(0, hn::InterleaveLower(pairs, low01, low23));
      store(1, hn::InterleaveUpper(pairs, low01, low23));
      store(2, hn::InterleaveLower(pairs, high01, high23));
      store(3, hn::InterleaveUpper(pairs, high01, high23));
    }
  }
#endif
  for (std::size_t col = 0; col < cols; ++col) {
    for (std::size_t row = col < block_cols ? block_rows : 0; row < rows; ++row) {
      std::memcpy(columns + col * pitch + row * 4, cell(row, col), 4);
    }
  }
}

template <class Key>
std::size_t make_keys(Key* bits, std::size_t count) {
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;
  using Signed = std::make_signed_t<Key>;
  const hn::ScalableTag<Signed> tag;
  const auto top_bit = hn::Set(tag, hwy::LimitsMin<Signed>());
  const auto infinity = hn::Set(tag, static_cast<Signed>(detail::largest_magnitude(detail::domain_of<Float>(), false)));
  auto* lanes = reinterpret_cast<Signed*>(bits);
  std::size_t nans = 0;
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto raw = hn::LoadU(tag, lanes + i);
    const auto magnitude = hn::AndNot(top_bit, raw);
    const auto nan = hn::Gt(magnitude, infinity);
    const auto key = hn::Xor(hn::IfNegativeThenElse(raw, hn::Neg(magnitude), magnitude), top_bit);
    hn::StoreU(hn::Or(key, hn::VecFromMask(tag, nan)), tag, lanes + i);
    nans += hn::CountTrue(tag, nan);
  }
  for (; i < count; ++i) {
    bits[i] = detail::to_key(detail::bit_copy<Float>(bits[i]));
    nans += bits[i] == ~Key{0} ? 1 : 0;
  }
  return nans;
}

/// Keys are searched a level at a time, in chunks, so that no load waits for the one before.
constexpr std::size_t chunk_keys = 256;

/// How many of `Width` slots a key passes.
template <std::size_t Width, class Key>
HWY_INLINE std::uint32_t count_passed(Key key, const Key* slots) {
  using Signed = std::make_signed_t<Key>;
  const hn::CappedTag<Signed, Width> tag;
  const auto probe = hn::Xor(hn::Set(tag, static_cast<Signed>(key)), hn::Set(tag, hwy::LimitsMin<Signed>()));
  std::size_t passed = 0;
  HWY_UNROLL(8)
  for (std::size_t lane = 0; lane < Width; lane += hn::Lanes(tag)) {
    passed += hn::CountTrue(tag, hn::Lt(hn::LoadU(tag, reinterpret_cast<const Signed*>(slots) + lane), probe));
  }
  return static_cast<std::uint32_t>(passed);
}

template <class Key>
HWY_INLINE std::uint32_t child(Key key, const Key* slots, std::uint32_t node) {
  return node * SearchTree::fanout + 1 + count_passed<SearchTree::fanout>(key, slots + node * SearchTree::fanout);
}

using Words = hn::CappedTag<std::int32_t, 16>;
constexpr std::size_t word_lanes = hn::MaxLanes(Words());
constexpr bool searches_crown = !HWY_HAVE_SCALABLE && word_lanes >= 8;

/// `table[index % Size]` for each lane, by permutes and blends: gathers are several times slower.
template <std::size_t Size>
HWY_INLINE hn::Vec<Words> look_up(const std::int32_t* table, hn::Vec<Words> index) {
  const Words tag;
  if constexpr (Size <= word_lanes) {
    const auto lanes = hn::IndicesFromVec(tag, hn::And(index, hn::Set(tag, Size - 1)));
    return hn::TableLookupLanes(hn::LoadU(tag, table), lanes);
  } else if constexpr (Size == 2 * word_lanes) {
    const auto lanes = hn::IndicesFromVec(tag, hn::And(index, hn::Set(tag, Size - 1)));
    return hn::TwoTablesLookupLanes(tag, hn::LoadU(tag, table), hn::LoadU(tag, table + word_lanes), lanes);
  } else {
    return hn::IfThenElse(hn::TestBit(index, hn::Set(tag, Size / 2)), look_up<Size / 2>(table + Size / 2, index),
                          look_up<Size / 2>(table, index));
  }
}

/// Takes two vectors of probes from the crown's level of `Width` nodes down to that of `Last`.
template <std::size_t Width, std::size_t Last>
HWY_INLINE void descend_crown(const std::int32_t* crown, hn::Vec<Words> probe0, hn::Vec<Words> probe1,
                              hn::Vec<Words>& node0, hn::Vec<Words>& node1) {
  if constexpr (Width < Last) {
    const auto step = [&](hn::Vec<Words> probe, hn::Vec<Words> node) HWY_ATTR {
      const auto cut = Width == 1 ? hn::Set(Words(), crown[1]) : look_up<Width>(crown + Width, node);
      const auto left = hn::Add(node, node);
      return hn::MaskedSubOr(left, hn::Lt(cut, probe), left, hn::Set(Words(), -1));
    };
    node0 = step(probe0, node0);
    node1 = step(probe1, node1);
    descend_crown<2 * Width, Last>(crown, probe0, probe1, node0, node1);
  }
}

/// Finds the nodes on a tree's third level for the keys that fill whole vectors, and returns their count.
/// With 16 lanes the crown does it all; with 8, its lower levels cost more than a comparison per key.
template <class Key>
std::size_t pass_crown(const Key* HWY_RESTRICT keys, std::size_t count, const Key* slots,
                       std::uint32_t* HWY_RESTRICT nodes) {
  constexpr std::size_t reached = word_lanes == 16 ? SearchTree::crown_slots : 32;
  constexpr std::size_t rest = SearchTree::crown_slots / reached;
  constexpr std::uint32_t third_level = 1 + SearchTree::fanout;
  const Words tag;
  const auto* crown = reinterpret_cast<const std::int32_t*>(slots) - SearchTree::crown_slots;
  count -= count % (2 * word_lanes);
  for (std::size_t i = 0; i < count; i += 2 * word_lanes) {
    const auto probe = [&](std::size_t at) HWY_ATTR {
      return hn::Xor(hn::LoadU(tag, reinterpret_cast<const std::int32_t*>(keys) + at),
                     hn::Set(tag, hwy::LimitsMin<std::int32_t>()));
    };
    auto node0 = hn::Zero(tag);
    auto node1 = hn::Zero(tag);
    descend_crown<1, reached>(crown, probe(i), probe(i + word_lanes), node0, node1);
    const auto offset = hn::Set(tag, rest == 1 ? third_level : 0);
    hn::StoreU(hn::Add(node0, offset), tag, reinterpret_cast<std::int32_t*>(nodes) + i);
    hn::StoreU(hn::Add(node1, offset), tag, reinterpret_cast<std::int32_t*>(nodes) + i + word_lanes);
  }
  if constexpr (rest > 1) {
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint32_t first = nodes[i] * rest;
      nodes[i] = third_level + first + count_passed<rest>(keys[i], slots + SearchTree::fanout + first);
    }
  }
  return count;
}

/// `nodes` has `chunk_keys` elements; those beyond `count` get no meaning.
template <class Key>
void search_chunk(const Key* HWY_RESTRICT keys, std::size_t count, const SearchTree& tree, const Key* slots,
                  std::uint32_t* HWY_RESTRICT nodes) {
  std::size_t crowned = 0;
  if constexpr (searches_crown && sizeof(Key) == 4) {
    if (tree.depth > 1) crowned = pass_crown(keys, count, slots, nodes);
  }
  for (std::size_t i = crowned; i < count; ++i) nodes[i] = child(keys[i], slots, 0);
  for (std::uint32_t level = 1; level < tree.depth; ++level) {
    HWY_UNROLL(4)
    for (std::size_t i = level == 1 ? crowned : 0; i < count; ++i) nodes[i] = child(keys[i], slots, nodes[i]);
  }
}

// Highway's dispatch macros take one template argument at most.
template <class Types, class Key = typename Types::first_type, class Out = typename Types::second_type>
void search_one(const Key* keys, std::size_t count, const SearchTree& given, const Key* slots, Out* out,
                std::size_t step) {
  const SearchTree tree = given;
  HWY_ALIGN std::array<std::uint32_t, chunk_keys> nodes;
  for (std::size_t first = 0; first < count; first += chunk_keys, keys += chunk_keys) {
    const std::size_t size = std::min(chunk_keys, count - first);
    search_chunk(keys, size, tree, slots + tree.first_slot, nodes.data());
    if (tree.nan_bin != SearchTree::no_bin) {
      for (std::size_t i = 0; i < size; ++i) nodes[i] = keys[i] == ~Key{0} ? tree.nan_bin - tree.bias : nodes[i];
    }
    if (step == 1) {  // Kept apart so that it vectorizes.
      for (std::size_t i = 0; i < size; ++i) out[first + i] = static_cast<Out>(nodes[i] + tree.bias);
    } else {
      HWY_UNROLL(8)
      for (std::size_t i = 0; i < size; ++i) out[(first + i) * step] = static_cast<Out>(nodes[i] + tree.bias);
    }
  }
}

/// Many trees do not fit the cache, so each key's root and second node are fetched well before they are needed.
template <class Key>
void search_many(const Key* HWY_RESTRICT keys, const std::uint32_t* HWY_RESTRICT features, std::size_t count,
                 const SearchTree* HWY_RESTRICT trees, const Key* HWY_RESTRICT slots, std::uint32_t* HWY_RESTRICT out) {
  constexpr std::size_t lead = 24;
  const auto root = [&](std::size_t i) HWY_ATTR { return slots + trees[features[i]].first_slot; };
  for (std::size_t i = 0; i < count + 2 * lead; ++i) {
    if (i < count) hwy::Prefetch(root(i));
    if (const std::size_t at = i - lead; at < count) {
      out[at] = child(keys[at], root(at), 0);
      hwy::Prefetch(root(at) + out[at] * SearchTree::fanout);
    }
    if (const std::size_t at = i - 2 * lead; at < count) {
      const SearchTree& tree = trees[features[at]];
      std::uint32_t node = out[at];
      for (std::uint32_t level = 1; level < tree.depth; ++level) node = child(keys[at], slots + tree.first_slot, node);
      out[at] = node + tree.bias;
    }
  }
}

}  // namespace
}  // namespace quantbin::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantbin::host {

void transpose_words(const std::byte* cells, std::int64_t row_stride, std::size_t rows, std::size_t cols,
                     std::byte* columns, std::size_t pitch) {
  HWY_EXPORT_T(table, transpose);
  HWY_DYNAMIC_DISPATCH_T(table)(cells, row_stride, rows, cols, columns, pitch);
}

std::size_t floats_to_keys(std::uint32_t* bits, std::size_t count) {
  HWY_EXPORT_T(table, make_keys<std::uint32_t>);
  return HWY_DYNAMIC_DISPATCH_T(table)(bits, count);
}

std::size_t floats_to_keys(std::uint64_t* bits, std::size_t count) {
  HWY_EXPORT_T(table, make_keys<std::uint64_t>);
  return HWY_DYNAMIC_DISPATCH_T(table)(bits, count);
}

template <class Key, class Out>
void search_column(const Key* keys, std::size_t count, const SearchTree& tree, const Key* slots, Out* out,
                   std::size_t step) {
  using Types = std::pair<Key, Out>;
  HWY_EXPORT_T(table, search_one<Types>);
  HWY_DYNAMIC_DISPATCH_T(table)(keys, count, tree, slots, out, step);
}

template <class Key>
void search_scattered(const Key* keys, const std::uint32_t* features, std::size_t count, const SearchTree* trees,
                      const Key* slots, std::uint32_t* out) {
  HWY_EXPORT_T(table, search_many<Key>);
  HWY_DYNAMIC_DISPATCH_T(table)(keys, features, count, trees, slots, out);
}

using std::size_t, std::uint32_t, std::uint64_t, std::uint8_t;
template void search_column(const uint32_t*, size_t, const SearchTree&, const uint32_t*, uint8_t*, size_t);
template void search_column(const uint32_t*, size_t, const SearchTree&, const uint32_t*, uint32_t*, size_t);
template void search_column(const uint64_t*, size_t, const SearchTree&, const uint64_t*, uint8_t*, size_t);
template void search_column(const uint64_t*, size_t, const SearchTree&, const uint64_t*, uint32_t*, size_t);
template void search_scattered(const uint32_t*, const uint32_t*, size_t, const SearchTree*, const uint32_t*, uint32_t*);
template void search_scattered(const uint64_t*, const uint32_t*, size_t, const SearchTree*, const uint64_t*, uint32_t*);

}  // namespace quantbin::host
#endif
