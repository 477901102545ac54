#include <algorithm>
#include <quantbin/host/runtime/simd_targets.hpp>
#include <quantbin/host/runtime/simd_text.hpp>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantbin/host/runtime/simd_text.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quantbin::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::ScalableTag<std::uint8_t>;

std::size_t count_equal(const std::uint8_t* bytes, std::size_t size, std::uint8_t byte) {
  const Bytes tag;
  std::size_t count = 0;
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= size; i += hn::Lanes(tag))
    count += hn::CountTrue(tag, hn::Eq(hn::LoadU(tag, bytes + i), hn::Set(tag, byte)));
  return count + static_cast<std::size_t>(std::count(bytes + i, bytes + size, byte));
}

std::uint8_t greatest_byte(const std::uint8_t* bytes, std::size_t size) {
  const Bytes tag;
  auto greatest = hn::Zero(tag);
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= size; i += hn::Lanes(tag)) greatest = hn::Max(greatest, hn::LoadU(tag, bytes + i));
  return hn::ReduceMax(tag, hn::Max(greatest, hn::LoadN(tag, bytes + i, size - i)));
}

void mark_wanted(const std::uint8_t* bytes, std::size_t size, std::array<std::uint8_t, 4> wanted, std::uint8_t* bits) {
  const Bytes tag;
  std::size_t i = 0;
  for (; hn::Lanes(tag) >= 8 && i + hn::Lanes(tag) <= size; i += hn::Lanes(tag)) {
    const auto some = hn::LoadU(tag, bytes + i);
    const auto is = [&](std::size_t which) HWY_ATTR { return hn::Eq(some, hn::Set(tag, wanted[which])); };
    hn::StoreMaskBits(tag, hn::Or(hn::Or(is(0), is(1)), hn::Or(is(2), is(3))), bits + i / 8);
  }
  for (; i < size; ++i) {
    if (std::ranges::count(wanted, bytes[i]) != 0) bits[i / 8] |= static_cast<std::uint8_t>(1U << (i % 8));
  }
}

}  // namespace
}  // namespace quantbin::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantbin::host {
namespace {

const std::uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const std::uint8_t*>(text.data()); }

/// Sets the bit of each wanted byte, and that of the end if `marks_end`, in a bitmap that is clear.
void mark(std::string_view text, std::array<char, 4> wanted, bool marks_end, std::uint8_t* bits) {
  HWY_EXPORT_T(table, mark_wanted);
  HWY_DYNAMIC_DISPATCH_T(table)(bytes_of(text), text.size(), std::bit_cast<std::array<std::uint8_t, 4>>(wanted), bits);
  if (marks_end) bits[text.size() / 8] |= static_cast<std::uint8_t>(1U << (text.size() % 8));
}

/// Sets each bit that has an odd number of set bits at or below it.
std::uint64_t running_parity(std::uint64_t bits) {
  for (unsigned shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
  return bits;
}

}  // namespace

std::size_t count_byte(std::string_view text, char byte) {
  HWY_EXPORT_T(table, count_equal);
  return HWY_DYNAMIC_DISPATCH_T(table)(bytes_of(text), text.size(), static_cast<std::uint8_t>(byte));
}

bool is_ascii(std::string_view text) {
  HWY_EXPORT_T(table, greatest_byte);
  return HWY_DYNAMIC_DISPATCH_T(table)(bytes_of(text), text.size()) < 0x80;
}

bool has_plain_quotes(std::string_view rows, char quote, char delimiter) {
  constexpr std::size_t words = 64;
  // What the last word carries over to the next.
  std::uint64_t inside = 0;
  std::uint64_t after_edge = 1;
  std::uint64_t after_close = 0;
  for (std::size_t first = 0; first < rows.size(); first += 64 * words) {
    const auto bitmap = [some = rows.substr(first, 64 * words)](std::array<char, 4> wanted, bool marks_end) {
      std::array<std::uint64_t, words + 1> bits{};
      mark(some, wanted, marks_end, reinterpret_cast<std::uint8_t*>(bits.data()));
      return bits;
    };
    const auto quotes = bitmap({quote, quote, quote, quote}, false);
    const auto breaks = bitmap({'\n', '\r', '\n', '\r'}, false);
    const auto edges = bitmap({quote, delimiter, '\n', '\r'}, true);  // What may stand on a quote's outer side.
    for (std::size_t i = 0; i < words; ++i) {
      const std::uint64_t quoted = running_parity(quotes[i]) ^ inside;
      const std::uint64_t opens = quotes[i] & quoted;
      const std::uint64_t closes = quotes[i] & ~quoted;
      const std::uint64_t stray = (opens & ~(edges[i] << 1U | after_edge)) | ((closes << 1U | after_close) & ~edges[i]);
      if ((stray | (breaks[i] & quoted)) != 0) return false;
      inside = 0 - (quoted >> 63U);
      after_edge = edges[i] >> 63U;
      after_close = closes >> 63U;
    }
  }
  return inside == 0;
}

ByteFinder::ByteFinder(std::string_view text, std::array<char, 4> wanted)
    : bits_(text.size() / 8 + sizeof(std::uint64_t)) {
  mark(text, wanted, true, bits_.data());
}

}  // namespace quantbin::host
#endif
