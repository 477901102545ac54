#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <quantbin/algebra/counting.hpp>
#include <quantbin/algebra/fingerprint.hpp>
#include <quantbin/api/key.hpp>
#include <quantbin/host/read/simd_keys.hpp>
#include <quantbin/host/runtime/simd_targets.hpp>
#include <type_traits>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantbin/host/read/simd_keys.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quantbin::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR
/// A 128-bit block from each of some places that are `step` bytes apart.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const std::byte* cells, std::int64_t step) {
  if constexpr (hn::MaxLanes(Tag()) == 16) {
    return hn::LoadU(tag, reinterpret_cast<const std::uint8_t*>(cells));
  } else {
    const hn::Half<Tag> half;
    constexpr auto blocks = static_cast<std::int64_t>(hn::MaxLanes(Tag()) / 32);
    return hn::Combine(tag, load_blocks(half, cells + blocks * step, step), load_blocks(half, cells, step));
  }
}
#endif

void transpose(const std::byte* cells, std::int64_t row_stride, std::size_t rows, std::size_t cols, std::byte* columns,
               std::size_t pitch) {
  std::size_t row = 0;
#if HWY_TARGET != HWY_SCALAR
  using Bytes = hn::CappedTag<std::uint8_t, HWY_ARCH_X86 ? 32 : 16>;
  const Bytes bytes;
  const hn::Repartition<std::uint32_t, Bytes> words;
  const hn::Repartition<std::uint64_t, Bytes> pairs;
  for (; row + hn::Lanes(words) <= rows;
       row += hn::Lanes(words), cells += static_cast<std::int64_t>(hn::Lanes(words)) * row_stride) {
    for (std::size_t next = 0; next < cols; next += 4) {
      const std::size_t col = std::min(next, cols - 4);
      const auto load = [&](std::int64_t ahead) HWY_ATTR {
        return hn::BitCast(words, load_blocks(bytes, cells + ahead * row_stride + col * 4, 4 * row_stride));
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
  for (; row < rows; ++row, cells += row_stride) {
    for (std::size_t col = 0; col < cols; ++col) std::memcpy(columns + col * pitch + row * 4, cells + col * 4, 4);
  }
}

void transpose_wide(const std::byte* cells, std::int64_t row_stride, std::size_t rows, std::size_t cols,
                    std::byte* columns, std::size_t pitch) {
  std::size_t row = 0;
#if HWY_TARGET != HWY_SCALAR
  using Bytes = hn::CappedTag<std::uint8_t, HWY_ARCH_X86 ? 32 : 16>;
  const Bytes bytes;
  const hn::Repartition<std::uint64_t, Bytes> pairs;
  for (; row + hn::Lanes(pairs) <= rows;
       row += hn::Lanes(pairs), cells += static_cast<std::int64_t>(hn::Lanes(pairs)) * row_stride) {
    for (std::size_t next = 0; next < cols; next += 2) {
      const std::size_t col = std::min(next, cols - 2);
      const auto even = hn::BitCast(pairs, load_blocks(bytes, cells + col * 8, 2 * row_stride));
      const auto odd = hn::BitCast(pairs, load_blocks(bytes, cells + row_stride + col * 8, 2 * row_stride));
      auto* out = reinterpret_cast<std::uint8_t*>(columns + col * pitch + row * 8);
      hn::StoreU(hn::BitCast(bytes, hn::InterleaveLower(pairs, even, odd)), bytes, out);
      hn::StoreU(hn::BitCast(bytes, hn::InterleaveUpper(pairs, even, odd)), bytes, out + pitch);
    }
  }
#endif
  for (; row < rows; ++row, cells += row_stride) {
    for (std::size_t col = 0; col < cols; ++col) std::memcpy(columns + col * pitch + row * 8, cells + col * 8, 8);
  }
}

template <class Key>
std::size_t make_keys(const std::byte* floats, Key* bits, std::size_t count) {
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;
  std::size_t i = 0;
  std::size_t nans = 0;
#if HWY_TARGET != HWY_SCALAR
  using Signed = std::make_signed_t<Key>;
  const hn::ScalableTag<Signed> tag;
  const auto top_bit = hn::Set(tag, hwy::LimitsMin<Signed>());
  const auto infinity = hn::Set(tag, static_cast<Signed>(detail::largest_magnitude(detail::domain_of<Float>(), false)));
  auto* lanes = reinterpret_cast<Signed*>(bits);
  auto nan_counts = hn::Zero(tag);
  const hn::ScalableTag<std::uint8_t> bytes;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto raw =
        hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(floats) + i * sizeof(Key)));
    const auto magnitude = hn::AndNot(top_bit, raw);
    const auto nan = hn::VecFromMask(tag, hn::Gt(magnitude, infinity));
    const auto key = hn::IfNegativeThenElse(raw, hn::Sub(top_bit, magnitude), hn::Or(raw, top_bit));
    hn::StoreU(hn::Or(key, nan), tag, lanes + i);
    nan_counts = hn::Sub(nan_counts, nan);
  }
  nans = static_cast<std::size_t>(hn::ReduceSum(tag, nan_counts));
#endif
  for (; i < count; ++i) {
    bits[i] = detail::to_key(detail::load<Float>(floats + i * sizeof(Key)));
    nans += bits[i] == ~Key{0} ? 1 : 0;
  }
  return nans;
}

template <class Key>
void flip_signs(const std::byte* integers, Key* keys, std::size_t count) {
  constexpr Key top_bit = ~(~Key{0} >> 1U);
  std::size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<Key> tag;
  const hn::ScalableTag<std::uint8_t> bytes;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto raw = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(integers) + i * sizeof(Key));
    hn::StoreU(hn::Xor(hn::BitCast(tag, raw), hn::Set(tag, top_bit)), tag, keys + i);
  }
#endif
  for (; i < count; ++i) keys[i] = detail::load<Key>(integers + i * sizeof(Key)) ^ top_bit;
}

void widen(const std::byte* floats, double* doubles, std::size_t count) {
  std::size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<double> tag;
  const hn::Rebind<float, decltype(tag)> narrow;
  const hn::Repartition<std::uint8_t, decltype(narrow)> bytes;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto raw = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(floats) + i * sizeof(float));
    hn::StoreU(hn::PromoteTo(tag, hn::BitCast(narrow, raw)), tag, doubles + i);
  }
#endif
  for (; i < count; ++i) doubles[i] = detail::load<float>(floats + i * sizeof(float));
}

void to_units(const double* weights, double units_per_weight, std::uint64_t* units, std::size_t count) {
  const hn::ScalableTag<double> tag;
  const hn::RebindToSigned<decltype(tag)> integers;
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto some = hn::LoadU(tag, weights + i);
    const auto least = hn::IfThenElseZero(hn::Gt(some, hn::Zero(tag)), hn::Set(tag, 1));  // A product may vanish.
    const auto whole = hn::Max(hn::Ceil(hn::Mul(some, hn::Set(tag, units_per_weight))), least);
    hn::StoreU(hn::ConvertInRangeTo(integers, whole), integers, reinterpret_cast<std::int64_t*>(units) + i);
  }
  for (; i < count; ++i) units[i] = detail::whole_units(weights[i], units_per_weight);
}

template <class Key>
std::size_t mark(Key* keys, std::size_t count, Key key) {
  const hn::ScalableTag<Key> tag;
  auto counts = hn::Zero(tag);
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto some = hn::LoadU(tag, keys + i);
    const auto found = hn::VecFromMask(tag, hn::Eq(some, hn::Set(tag, key)));
    hn::StoreU(hn::Or(some, found), tag, keys + i);
    counts = hn::Sub(counts, found);
  }
  std::size_t marked = hn::ReduceSum(tag, counts);
  for (; i < count; ++i) {
    if (keys[i] != key) continue;
    keys[i] = ~Key{0};
    ++marked;
  }
  return marked;
}

template <class Key>
std::size_t drop(Key* keys, std::size_t count, Key key) {
  const hn::ScalableTag<Key> tag;
  std::size_t kept = 0;
  std::size_t i = 0;
  const std::size_t lanes = hn::Lanes(tag);
  const auto others = [&](hn::Vec<decltype(tag)> some) HWY_ATTR { return hn::Ne(some, hn::Set(tag, key)); };
  // Loads come before stores, whose addresses they might otherwise have to wait for.
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    const auto some0 = hn::LoadU(tag, keys + i);
    const auto some1 = hn::LoadU(tag, keys + i + lanes);
    const auto some2 = hn::LoadU(tag, keys + i + 2 * lanes);
    const auto some3 = hn::LoadU(tag, keys + i + 3 * lanes);
    const auto keep = [&](hn::Vec<decltype(tag)> some) HWY_ATTR {
      hn::StoreU(hn::Compress(some, others(some)), tag, keys + kept);
      kept += hn::CountTrue(tag, others(some));
    };
    keep(some0);
    keep(some1);
    keep(some2);
    keep(some3);
  }
  for (; i < count; ++i) {
    keys[kept] = keys[i];
    kept += keys[kept] != key ? 1 : 0;
  }
  return kept;
}

template <class Types, class Key = typename Types::first_type, class Weight = typename Types::second_type>
DroppedKeys<Weight> drop_weighted(Key* keys, std::size_t count, const Weight* weights, Weight* kept_weights, Key key) {
  const hn::CappedTag<std::uint64_t, 8> tag;
  const hn::Rebind<Key, decltype(tag)> key_tag;
  const hn::Rebind<Weight, decltype(tag)> weight_tag;
  const std::size_t lanes = hn::Lanes(tag);
  HWY_ALIGN std::array<Weight, 16> sums{};  // As many for any width of vector, so that they round the same.
  std::size_t kept = 0;
  std::size_t i = 0;
  const auto load = [&](std::size_t at) HWY_ATTR {
    if constexpr (sizeof(Key) == 4) {
      return hn::PromoteTo(tag, hn::LoadU(key_tag, keys + at));
    } else {
      return hn::LoadU(tag, keys + at);
    }
  };
  const auto keep = [&](hn::Vec<decltype(tag)> some, hn::Vec<decltype(weight_tag)> their_weights,
                        Weight* sum) HWY_ATTR {
    const auto others = hn::Ne(some, hn::Set(tag, key));
    const auto stays = hn::RebindMask(weight_tag, others);
    hn::Store(hn::Add(hn::Load(weight_tag, sum), hn::IfThenZeroElse(stays, their_weights)), weight_tag, sum);
    if constexpr (sizeof(Key) == 4) {
      hn::StoreU(hn::TruncateTo(key_tag, hn::Compress(some, others)), key_tag, keys + kept);
    } else {
      hn::StoreU(hn::Compress(some, others), tag, keys + kept);
    }
    hn::StoreU(hn::Compress(their_weights, stays), weight_tag, kept_weights + kept);
    kept += hn::CountTrue(tag, others);
  };
  while (i + sums.size() <= count) {
    HWY_UNROLL(4)
    for (std::size_t at = 0; at < sums.size(); at += 2 * lanes, i += 2 * lanes) {
      const auto later = load(i + lanes);
      const auto later_weights = hn::LoadU(weight_tag, weights + i + lanes);
      keep(load(i), hn::LoadU(weight_tag, weights + i), &sums[at]);
      keep(later, later_weights, &sums[at + lanes]);
    }
  }
  Weight sum = std::accumulate(sums.begin(), sums.end(), Weight{0});
  for (; i < count; ++i) {
    const bool stays = keys[i] != key;
    sum += stays ? 0 : weights[i];
    keys[kept] = keys[i];
    kept_weights[kept] = weights[i];
    kept += stays ? 1 : 0;
  }
  return {kept, sum};
}

template <class Key>
std::size_t value_starts(const Key* HWY_RESTRICT keys, std::size_t size, std::uint32_t* HWY_RESTRICT starts) {
  const hn::CappedTag<Key, 64> tag;
  const hn::Rebind<std::uint32_t, decltype(tag)> narrow;
  starts[0] = 0;
  std::size_t count = size == 0 ? 0 : 1;
  std::size_t i = 1;
  for (auto places = hn::Iota(tag, 1); i + hn::Lanes(tag) <= size; i += hn::Lanes(tag)) {
    const auto differs = hn::Ne(hn::LoadU(tag, keys + i), hn::LoadU(tag, keys + i - 1));
    if constexpr (sizeof(Key) == 4) {
      hn::StoreU(hn::Compress(places, differs), tag, starts + count);
    } else {
      hn::StoreU(hn::TruncateTo(narrow, hn::Compress(places, differs)), narrow, starts + count);
    }
    count += hn::CountTrue(tag, differs);
    places = hn::Add(places, hn::Set(tag, static_cast<Key>(hn::Lanes(tag))));
  }
  for (; i < size; ++i) {
    starts[count] = static_cast<std::uint32_t>(i);
    count += keys[i] != keys[i - 1] ? 1 : 0;
  }
  starts[count] = static_cast<std::uint32_t>(size);
  return count;
}

template <class T>
Falls<T> falls_among(const std::byte* numbers, std::size_t count) {
  if (count == 0) return {0, 0};
  const auto at = [numbers](std::size_t i) { return detail::load<T>(numbers + i * sizeof(T)); };
  Falls<T> falls{0, at(0)};
  std::size_t i = 1;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<T> tag;
  const hn::ScalableTag<std::uint8_t> bytes;
  const auto load = [&](std::size_t first) HWY_ATTR {
    return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(numbers) + first * sizeof(T)));
  };
  auto greatest = hn::Set(tag, falls.greatest);
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    greatest = hn::Max(greatest, load(i));
    falls.count += hn::Lanes(tag) - hn::CountTrue(tag, hn::Lt(load(i - 1), load(i)));
  }
  falls.greatest = hn::ReduceMax(tag, greatest);
#endif
  for (; i < count; ++i) falls = {falls.count + (at(i - 1) >= at(i) ? 1 : 0), std::max(falls.greatest, at(i))};
  return falls;
}

template <class Key>
bool never_fall(const Key* keys, std::size_t count) {
  const hn::ScalableTag<Key> tag;
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) < count; i += hn::Lanes(tag)) {
    if (!hn::AllFalse(tag, hn::Lt(hn::LoadU(tag, keys + i + 1), hn::LoadU(tag, keys + i)))) return false;
  }
  return std::is_sorted(keys + i, keys + count);
}

// Positive doubles compare as their bits do.
detail::WeightRange weights_range(const double* weights, std::size_t count) {
  constexpr int mantissa_bits = 52;
  const hn::ScalableTag<std::int64_t> tag;
  const hn::RebindToFloat<decltype(tag)> doubles;
  const auto none = hn::Set(tag, hwy::LimitsMax<std::int64_t>());
  auto places = none;
  auto least = none;
  auto greatest = hn::Zero(tag);
  for (std::size_t i = 0; i < count; i += hn::Lanes(tag)) {
    const auto bits = hn::BitCast(tag, hn::LoadN(doubles, weights + i, count - i));
    const auto positive = hn::Gt(bits, hn::Zero(tag));
    const auto exponent = hn::Max(hn::ShiftRight<mantissa_bits>(bits), hn::Set(tag, 1));
    const auto zeros = hn::TrailingZeroCount(hn::Or(bits, hn::Set(tag, std::int64_t{1} << mantissa_bits)));
    places = hn::Min(places, hn::IfThenElse(positive, hn::Add(exponent, zeros), none));
    least = hn::Min(least, hn::IfThenElse(positive, bits, none));
    greatest = hn::Max(greatest, bits);
  }
  if (hn::ReduceMax(tag, greatest) == 0) return {};
  return {static_cast<int>(hn::ReduceMin(tag, places)) - 1023 - mantissa_bits,
          detail::bit_copy<double>(hn::ReduceMin(tag, least)), detail::bit_copy<double>(hn::ReduceMax(tag, greatest))};
}

bool all_between(const double* values, std::size_t count, double least, double greatest) {
  const hn::ScalableTag<double> tag;
  auto within = hn::FirstN(tag, hn::Lanes(tag));
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto some = hn::LoadU(tag, values + i);
    within = hn::And(within, hn::And(hn::Ge(some, hn::Set(tag, least)), hn::Le(some, hn::Set(tag, greatest))));
  }
  return hn::AllTrue(tag, within) &&
         std::all_of(values + i, values + count, [=](double value) { return value >= least && value <= greatest; });
}

template <class Rank>
detail::HeavyValues heavier(const Rank* ranks, std::size_t size, Rank limit, std::uint32_t* indices) {
  const hn::CappedTag<Rank, 64> tag;
  const hn::RebindToUnsigned<decltype(tag)> wide;
  const hn::Rebind<std::uint32_t, decltype(tag)> narrow;
  auto sums = hn::Zero(tag);
  std::size_t count = 0;
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= size; i += hn::Lanes(tag)) {
    const auto weights = hn::Sub(hn::LoadU(tag, ranks + i + 1), hn::LoadU(tag, ranks + i));
    const auto above = hn::Gt(weights, hn::Set(tag, limit));
    sums = hn::Add(sums, hn::IfThenElseZero(above, weights));
    if (indices != nullptr) {
      const auto found = hn::Compress(hn::Iota(wide, i), hn::RebindMask(wide, above));
      if constexpr (sizeof(Rank) == 4) {
        hn::StoreU(found, narrow, indices + count);
      } else {
        hn::StoreU(hn::TruncateTo(narrow, found), narrow, indices + count);
      }
    }
    count += hn::CountTrue(tag, above);
  }
  Rank sum = hn::ReduceSum(tag, sums);
  for (; i < size; ++i) {
    if (ranks[i + 1] - ranks[i] <= limit) continue;
    sum += ranks[i + 1] - ranks[i];
    if (indices != nullptr) indices[count] = static_cast<std::uint32_t>(i);
    ++count;
  }
  return {count, static_cast<double>(sum)};
}

std::pair<std::uint64_t, std::uint64_t> weighted_range(const std::uint64_t* keys, std::size_t count,
                                                       const double* weights) {
  const hn::ScalableTag<std::uint64_t> tag;
  const hn::RebindToFloat<decltype(tag)> doubles;
  auto least = hn::Set(tag, ~std::uint64_t{0});
  auto greatest = hn::Zero(tag);
  for (std::size_t i = 0; i < count; i += hn::Lanes(tag)) {
    const auto counts = hn::RebindMask(tag, hn::Gt(hn::LoadN(doubles, weights + i, count - i), hn::Zero(doubles)));
    const auto some = hn::LoadN(tag, keys + i, count - i);
    least = hn::IfThenElse(counts, hn::Min(least, some), least);
    greatest = hn::Max(greatest, hn::IfThenElseZero(counts, some));
  }
  return {hn::ReduceMin(tag, least), hn::ReduceMax(tag, greatest)};
}

template <class Key>
std::size_t to_words(const Key* keys, std::size_t count, const double* weights, WordLayout layout,
                     std::uint64_t* words) {
  const hn::ScalableTag<std::uint64_t> tag;
  const hn::RebindToFloat<decltype(tag)> doubles;
  std::size_t written = 0;
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    auto some = hn::Zero(tag);
    if constexpr (sizeof(Key) == 4) {
      some = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<Key, decltype(tag)>(), keys + i));
    } else {
      some = hn::LoadU(tag, keys + i);
    }
    const auto high = hn::ShiftRightSame(hn::Sub(some, hn::Set(tag, layout.least)), layout.lost_bits);
    const auto made = hn::Or(hn::ShiftLeftSame(high, layout.position_bits), hn::Iota(tag, i));
    const auto counts = hn::RebindMask(tag, hn::Gt(hn::LoadU(doubles, weights + i), hn::Zero(doubles)));
    hn::StoreU(hn::Compress(made, counts), tag, words + written);
    written += hn::CountTrue(tag, counts);
  }
  for (; i < count; ++i) {
    const std::uint64_t word = (keys[i] - layout.least) >> layout.lost_bits << layout.position_bits | i;
    if (weights[i] > 0) words[written++] = word;
  }
  return written;
}

std::size_t split(const std::uint64_t* rows, const std::uint8_t* sides, std::size_t count, std::uint64_t* left,
                  std::uint64_t* right) {
  const hn::ScalableTag<std::uint64_t> tag;
  const hn::Rebind<std::uint8_t, decltype(tag)> bytes;
  std::size_t lefts = 0;
  std::size_t i = 0;
  for (; hn::Lanes(tag) > 2 && i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto some = hn::LoadU(tag, rows + i);
    const auto is_left = hn::Ne(hn::PromoteTo(tag, hn::LoadU(bytes, sides + i)), hn::Zero(tag));
    hn::StoreU(hn::Compress(some, is_left), tag, left + lefts);
    hn::StoreU(hn::CompressNot(some, is_left), tag, right + (i - lefts));
    lefts += hn::CountTrue(tag, is_left);
  }
  for (; i < count; ++i) {
    left[lefts] = right[i - lefts] = rows[i];
    lefts += sides[i];
  }
  return lefts;
}

template <class Key>
std::size_t drop_zeros(Key* keys, std::size_t count, std::uint64_t* weights) {
  const hn::ScalableTag<std::uint64_t> tag;
  std::size_t kept = 0;
  while (kept + hn::Lanes(tag) <= count && hn::AllFalse(tag, hn::Eq(hn::LoadU(tag, weights + kept), hn::Zero(tag)))) {
    kept += hn::Lanes(tag);
  }
  for (std::size_t i = kept; i < count; ++i) {
    const std::uint64_t weight = weights[i];
    keys[kept] = keys[i];
    weights[kept] = weight;
    kept += weight != 0 ? 1 : 0;
  }
  return kept;
}

template <std::uint32_t Ranges, class Key>
HWY_INLINE Key place_among(const Key* HWY_RESTRICT keys, std::size_t count, const detail::KeyRanges<Key> ranges,
                           int shift, std::uint32_t* HWY_RESTRICT positions) {
  // Keys are compared as signed integers, for which there are more instructions.
  using Signed = std::make_signed_t<Key>;
  constexpr Key top_bit = ~(~Key{0} >> 1U);
  const hn::ScalableTag<Key> tag;
  const hn::RebindToSigned<decltype(tag)> signed_tag;
  const hn::Rebind<std::uint32_t, decltype(tag)> narrow;
  const auto flipped = [&](Key key) HWY_ATTR { return hn::Set(signed_tag, static_cast<Signed>(key ^ top_bit)); };
  Key start = 0;
  for (std::uint32_t r = 0; r < Ranges; ++r) start -= ranges.low[r] ^ top_bit;
  const auto up = hn::Set(tag, static_cast<Key>(ranges.shift));
  const auto down = hn::Set(tag, static_cast<Key>(8 * sizeof(Key) - 32 + shift));
  auto greatest = flipped(0);
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto some = hn::BitCast(signed_tag, hn::Xor(hn::LoadU(tag, keys + i), hn::Set(tag, top_bit)));
    greatest = hn::Max(greatest, some);
    auto sum = hn::Set(tag, start);
    HWY_UNROLL(4)
    for (std::uint32_t r = 0; r < Ranges; ++r) {
      sum = hn::Add(sum, hn::BitCast(tag, hn::Min(hn::Max(some, flipped(ranges.low[r])), flipped(ranges.high[r]))));
    }
    sum = hn::Shr(hn::Shl(sum, up), down);
    if constexpr (sizeof(Key) == 4) {
      hn::StoreU(sum, tag, positions + i);
    } else {
      hn::StoreU(hn::TruncateTo(narrow, sum), narrow, positions + i);
    }
  }
  Key result = static_cast<Key>(hn::ReduceMax(signed_tag, greatest)) ^ top_bit;
  for (; i < count; ++i) {
    result = std::max(result, keys[i]);
    positions[i] = ranges.position(keys[i]) >> shift;
  }
  return result;
}

// An unused range is empty, and adds nothing.
template <class Key>
Key place(const Key* keys, std::size_t count, const detail::KeyRanges<Key>& ranges, int shift, std::uint32_t* out) {
  if (ranges.count == 1) return place_among<1>(keys, count, ranges, shift, out);
  if (ranges.count == 2) return place_among<2>(keys, count, ranges, shift, out);
  return place_among<detail::KeyRanges<Key>::most>(keys, count, ranges, shift, out);
}

// Left to the compiler, which vectorizes a loop of fixed length for each instruction set.
void row_hashes(std::uint64_t first_row, std::uint32_t* HWY_RESTRICT hashes, std::size_t count) {
  constexpr std::uint32_t step = 32;
  for (std::size_t done = 0; done < count;) {
    const std::uint64_t row = first_row + done;
    if (count - done < step || (row >> 31U) != ((row + step) >> 31U)) {
      hashes[done++] = static_cast<std::uint32_t>(detail::row_hash(row));
      continue;
    }
    const std::uint32_t seed = detail::row_seed(row);
    std::uint32_t* out = hashes + done;
    for (std::uint32_t i = 0; i < step; ++i) out[i] = detail::hash_row_seed(seed + i);
    done += step;
  }
}

template <class Key>
HashedKeys key_hashes(const Key* keys, std::size_t count, const std::uint32_t* rows) {
  HashedKeys result;
  std::size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<Key> tag;
  const hn::ScalableTag<std::uint32_t> words;
  const hn::ScalableTag<std::uint64_t> pairs;
  const auto high = [&](auto vector)
                        HWY_ATTR { return hn::BitCast(words, hn::ShiftRight<32>(hn::BitCast(pairs, vector))); };
  auto sum = hn::Zero(pairs);
  auto left_out = hn::Zero(tag);
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto some = hn::LoadU(tag, keys + i);
    const auto all_ones = hn::VecFromMask(tag, hn::Eq(some, hn::Set(tag, ~Key{0})));
    left_out = hn::Sub(left_out, all_ones);
    if constexpr (sizeof(Key) == 4) {
      const auto hash = hn::Add(some, hn::Set(tag, 1));  // All ones wraps to 0.
      const auto row = hn::LoadU(words, rows + i);
      sum = hn::Add(sum, hn::Add(hn::MulEven(hash, row), hn::MulEven(high(hash), high(row))));
    } else {
      const hn::Rebind<std::uint32_t, decltype(tag)> narrow;
      const auto hash = hn::AndNot(all_ones, hn::Add(hn::Xor(some, hn::ShiftRight<32>(some)), hn::Set(tag, 1)));
      const auto row = hn::BitCast(words, hn::PromoteTo(tag, hn::LoadU(narrow, rows + i)));
      sum = hn::Add(
          sum, hn::Add(hn::MulEven(hn::BitCast(words, hash), row), hn::ShiftLeft<32>(hn::MulEven(high(hash), row))));
    }
  }
  result = {hn::ReduceSum(pairs, sum), hn::ReduceSum(tag, left_out)};
#endif
  for (; i < count; ++i) {
    if (keys[i] == ~Key{0}) {
      ++result.left_out;
    } else {
      result.sum += detail::key_hash(keys[i]) * rows[i];
    }
  }
  return result;
}

}  // namespace
}  // namespace quantbin::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantbin::host {

void transpose_cells(const std::byte* cells, std::size_t cell_bytes, std::int64_t row_stride, std::size_t rows,
                     std::size_t cols, std::byte* columns, std::size_t pitch) {
  HWY_EXPORT_T(narrow, transpose);
  HWY_EXPORT_T(wide, transpose_wide);
  (cell_bytes == 4 ? HWY_DYNAMIC_DISPATCH_T(narrow) : HWY_DYNAMIC_DISPATCH_T(wide))(cells, row_stride, rows, cols,
                                                                                    columns, pitch);
}

template <class Key>
std::size_t floats_to_keys(const void* floats, std::span<Key> keys) {
  HWY_EXPORT_T(table, make_keys<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(static_cast<const std::byte*>(floats), keys.data(), keys.size());
}

template <class Key>
void integers_to_keys(const std::byte* integers, std::span<Key> keys) {
  HWY_EXPORT_T(table, flip_signs<Key>);
  HWY_DYNAMIC_DISPATCH_T(table)(integers, keys.data(), keys.size());
}

void widen_floats(const std::byte* floats, std::span<double> doubles) {
  HWY_EXPORT_T(table, widen);
  HWY_DYNAMIC_DISPATCH_T(table)(floats, doubles.data(), doubles.size());
}

void round_up_to_units(const double* weights, double units_per_weight, std::span<std::uint64_t> units) {
  HWY_EXPORT_T(table, to_units);
  HWY_DYNAMIC_DISPATCH_T(table)(weights, units_per_weight, units.data(), units.size());
}

template <class Key>
std::size_t mark_missing(std::span<Key> keys, Key key) {
  HWY_EXPORT_T(table, mark<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), key);
}

template <class Key>
std::size_t drop_key(std::span<Key> keys, Key key) {
  HWY_EXPORT_T(table, drop<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), key);
}

template <class Key, class Weight>
DroppedKeys<Weight> drop_key(std::span<Key> keys, const Weight* weights, Weight* kept_weights, Key key) {
  using WeightedKey = std::pair<Key, Weight>;  // The macro takes no comma.
  HWY_EXPORT_T(table, drop_weighted<WeightedKey>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), weights, kept_weights, key);
}

template <class Key>
std::size_t find_value_starts(std::span<const Key> sorted, std::uint32_t* starts) {
  HWY_EXPORT_T(table, value_starts<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(sorted.data(), sorted.size(), starts);
}

template <class T>
Falls<T> count_falls(const std::byte* numbers, std::size_t count) {
  HWY_EXPORT_T(table, falls_among<T>);
  return HWY_DYNAMIC_DISPATCH_T(table)(numbers, count);
}

template <class Key>
bool are_sorted(std::span<const Key> keys) {
  HWY_EXPORT_T(table, never_fall<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size());
}

detail::WeightRange range_of_weights(std::span<const double> weights) {
  HWY_EXPORT_T(table, weights_range);
  return HWY_DYNAMIC_DISPATCH_T(table)(weights.data(), weights.size());
}

bool doubles_within(std::span<const double> values, double least, double greatest) {
  HWY_EXPORT_T(table, all_between);
  return HWY_DYNAMIC_DISPATCH_T(table)(values.data(), values.size(), least, greatest);
}

template <class Rank>
detail::HeavyValues find_heavier(std::span<const Rank> ranks, Rank limit, std::uint32_t* indices) {
  HWY_EXPORT_T(table, heavier<Rank>);
  return HWY_DYNAMIC_DISPATCH_T(table)(ranks.data(), ranks.size() - 1, limit, indices);
}

std::pair<std::uint64_t, std::uint64_t> range_of_weighted(std::span<const std::uint64_t> keys, const double* weights) {
  HWY_EXPORT_T(table, weighted_range);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), weights);
}

template <class Key>
std::size_t make_words(std::span<const Key> keys, const double* weights, WordLayout layout, std::uint64_t* words) {
  HWY_EXPORT_T(table, to_words<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), weights, layout, words);
}

std::size_t split_rows(std::span<const std::uint64_t> rows, const std::uint8_t* sides, std::uint64_t* left,
                       std::uint64_t* right) {
  HWY_EXPORT_T(table, split);
  return HWY_DYNAMIC_DISPATCH_T(table)(rows.data(), sides, rows.size(), left, right);
}

template <class Key>
std::size_t drop_weightless(std::span<Key> keys, std::uint64_t* weights) {
  HWY_EXPORT_T(table, drop_zeros<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), weights);
}

template <class Key>
Key find_positions(std::span<const Key> keys, const detail::KeyRanges<Key>& ranges, int shift,
                   std::uint32_t* positions) {
  HWY_EXPORT_T(table, place<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), ranges, shift, positions);
}

void hash_rows(std::uint64_t first_row, std::span<std::uint32_t> hashes) {
  HWY_EXPORT_T(table, row_hashes);
  HWY_DYNAMIC_DISPATCH_T(table)(first_row, hashes.data(), hashes.size());
}

template <class Key>
HashedKeys hash_keys(std::span<const Key> keys, const std::uint32_t* row_hashes) {
  HWY_EXPORT_T(table, key_hashes<Key>);
  return HWY_DYNAMIC_DISPATCH_T(table)(keys.data(), keys.size(), row_hashes);
}

using std::size_t, std::span, std::uint32_t, std::uint64_t;
template size_t floats_to_keys(const void*, span<uint32_t>);
template size_t floats_to_keys(const void*, span<uint64_t>);
template void integers_to_keys(const std::byte*, span<uint32_t>);
template void integers_to_keys(const std::byte*, span<uint64_t>);
template bool are_sorted(span<const uint32_t>);
template bool are_sorted(span<const uint64_t>);
template size_t mark_missing(span<uint32_t>, uint32_t);
template size_t mark_missing(span<uint64_t>, uint64_t);
template size_t drop_key(span<uint32_t>, uint32_t);
template size_t drop_key(span<uint64_t>, uint64_t);
template DroppedKeys<uint64_t> drop_key(span<uint32_t>, const uint64_t*, uint64_t*, uint32_t);
template DroppedKeys<uint64_t> drop_key(span<uint64_t>, const uint64_t*, uint64_t*, uint64_t);
template DroppedKeys<double> drop_key(span<uint32_t>, const double*, double*, uint32_t);
template DroppedKeys<double> drop_key(span<uint64_t>, const double*, double*, uint64_t);
template size_t find_value_starts(span<const uint32_t>, uint32_t*);
template size_t find_value_starts(span<const uint64_t>, uint32_t*);
template Falls<uint32_t> count_falls(const std::byte*, size_t);
template Falls<uint64_t> count_falls(const std::byte*, size_t);
template detail::HeavyValues find_heavier(span<const uint32_t>, uint32_t, uint32_t*);
template detail::HeavyValues find_heavier(span<const double>, double, uint32_t*);
template size_t make_words(span<const uint32_t>, const double*, WordLayout, uint64_t*);
template size_t make_words(span<const uint64_t>, const double*, WordLayout, uint64_t*);
template size_t drop_weightless(span<uint32_t>, uint64_t*);
template size_t drop_weightless(span<uint64_t>, uint64_t*);
template uint32_t find_positions(span<const uint32_t>, const detail::KeyRanges<uint32_t>&, int, uint32_t*);
template uint64_t find_positions(span<const uint64_t>, const detail::KeyRanges<uint64_t>&, int, uint32_t*);
template HashedKeys hash_keys(span<const uint32_t>, const uint32_t*);
template HashedKeys hash_keys(span<const uint64_t>, const uint32_t*);

}  // namespace quantbin::host
#endif
