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

}  // namespace

std::size_t count_byte(std::string_view text, char byte) {
  HWY_EXPORT_T(table, count_equal);
  return HWY_DYNAMIC_DISPATCH_T(table)(bytes_of(text), text.size(), static_cast<std::uint8_t>(byte));
}

bool is_ascii(std::string_view text) {
  HWY_EXPORT_T(table, greatest_byte);
  return HWY_DYNAMIC_DISPATCH_T(table)(bytes_of(text), text.size()) < 0x80;
}

ByteFinder::ByteFinder(std::string_view text, std::array<char, 4> wanted)
    : bits_(text.size() / 8 + sizeof(std::uint64_t)) {
  HWY_EXPORT_T(table, mark_wanted);
  HWY_DYNAMIC_DISPATCH_T(table)(bytes_of(text), text.size(), std::bit_cast<std::array<std::uint8_t, 4>>(wanted),
                                bits_.data());
  bits_[text.size() / 8] |= static_cast<std::uint8_t>(1U << (text.size() % 8));
}

}  // namespace quantbin::host
#endif
