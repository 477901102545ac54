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

/// The number of the leaf that `key` reaches. A `Depth` of 0 leaves it to `depth`.
template <std::uint32_t Depth, class Key>
HWY_INLINE std::size_t descend(Key key, const Key* slots, std::uint32_t depth) {
  using Signed = std::make_signed_t<Key>;
  const hn::CappedTag<Signed, SearchTree::fanout> tag;
  const auto probe = hn::Xor(hn::Set(tag, static_cast<Signed>(key)), hn::Set(tag, hwy::LimitsMin<Signed>()));
  std::size_t node = 0;
  for (std::uint32_t level = 0; level < (Depth == 0 ? depth : Depth); ++level) {
    const auto* cuts = reinterpret_cast<const Signed*>(slots) + node * SearchTree::fanout;
    node = node * SearchTree::fanout + 1;
    for (std::size_t lane = 0; lane < SearchTree::fanout; lane += hn::Lanes(tag)) {
      node += hn::CountTrue(tag, hn::Lt(hn::LoadU(tag, cuts + lane), probe));
    }
  }
  return node;
}

template <std::uint32_t Depth, class Key, class Out>
void search_at_depth(const Key* HWY_RESTRICT keys, std::size_t count, SearchTree tree, const Key* HWY_RESTRICT slots,
                     Out* HWY_RESTRICT out, std::size_t step) {
  HWY_UNROLL(4)
  for (std::size_t i = 0; i < count; ++i) {
    out[i * step] = static_cast<Out>(descend<Depth>(keys[i], slots + tree.first_slot, tree.depth) + tree.bias);
  }
}

// Highway's dispatch macros take one template argument at most.
template <class Types, class Key = typename Types::first_type, class Out = typename Types::second_type>
void search_one(const Key* keys, std::size_t count, const SearchTree& tree, const Key* slots, Out* out,
                std::size_t step) {
  switch (tree.depth) {
    case 1: return search_at_depth<1>(keys, count, tree, slots, out, step);
    case 2: return search_at_depth<2>(keys, count, tree, slots, out, step);
    case 3: return search_at_depth<3>(keys, count, tree, slots, out, step);
    default: return search_at_depth<0>(keys, count, tree, slots, out, step);
  }
}

template <class Key>
void search_many(const Key* keys, const std::uint32_t* features, std::size_t count, const SearchTree* trees,
                 const Key* slots, std::uint32_t* out) {
  for (std::size_t i = 0; i < count; ++i) {
    const SearchTree& tree = trees[features[i]];
    out[i] = static_cast<std::uint32_t>(descend<0>(keys[i], slots + tree.first_slot, tree.depth) + tree.bias);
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
