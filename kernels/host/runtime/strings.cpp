#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <quantbin/host/runtime/strings.hpp>
#include <utility>

namespace quantbin::host {
namespace {

std::uint32_t hash_of(std::string_view text) { return static_cast<std::uint32_t>(std::hash<std::string_view>()(text)); }

constexpr std::size_t digit_bytes = 7;

/// A number that sorts as the string's next `digit_bytes` do. Its low byte counts them, and is one more if others
/// follow.
std::uint64_t digit_at(std::string_view text, std::size_t depth) {
  const std::size_t left = text.size() - depth;
  std::uint64_t digit = std::min(left, digit_bytes + 1);
  for (std::size_t i = 0; i < std::min(left, digit_bytes); ++i) {
    digit |= std::uint64_t{static_cast<unsigned char>(text[depth + i])} << (56 - 8 * i);
  }
  return digit;
}

}  // namespace

void StringIndex::enter(Slot slot) {
  std::size_t at = slot.hash & (slots_.size() - 1);
  while (slots_[at].position != absent) at = (at + 1) & (slots_.size() - 1);
  slots_[at] = slot;
}

void StringIndex::cover(std::span<const std::string> strings, std::size_t more) {
  if (const std::size_t wanted = 2 * (strings.size() + more) + 1; slots_.size() < wanted) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(std::bit_ceil(wanted)))) {
      if (slot.position != absent) enter(slot);
    }
  }
  while (entered_ < strings.size()) {
    std::array<std::uint32_t, block_size> hashes{};
    const std::size_t count = std::min(block_size, strings.size() - entered_);
    for (std::size_t i = 0; i < count; ++i) __builtin_prefetch(strings[entered_ + i].data());
    for (std::size_t i = 0; i < count; ++i) {
      hashes[i] = hash_of(strings[entered_ + i]);
      __builtin_prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
    }
    for (std::size_t i = 0; i < count; ++i) enter({hashes[i], static_cast<std::uint32_t>(entered_++)});
  }
}

void StringIndex::fetch(std::span<const std::string> strings, std::span<const std::string_view> texts,
                        std::uint32_t* hashes) const {
  constexpr std::size_t cached_strings = 4096;
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    hashes[i] = hash_of(texts[i]);
    __builtin_prefetch(&slots_[hashes[i] & mask]);
  }
  if (strings.size() <= cached_strings) return;
  std::array<const std::string*, block_size> likely{};
  std::size_t count = 0;
  for (const std::uint32_t hash : std::span(hashes, texts.size())) {
    std::size_t at = hash & mask;
    while (slots_[at].position != absent && slots_[at].hash != hash) at = (at + 1) & mask;
    if (slots_[at].position == absent) continue;
    likely[count] = &strings[slots_[at].position];
    __builtin_prefetch(likely[count++]);
  }
  for (const std::string* text : std::span(likely).first(count)) {
    __builtin_prefetch(text->data());
    __builtin_prefetch(text->data() + text->size());
  }
}

StringIndex::Slot& StringIndex::slot_of(std::span<const std::string> strings, std::string_view text,
                                        std::uint32_t hash) {
  for (std::size_t at = hash;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.position == absent || (slot.hash == hash && strings[slot.position] == text)) return slot;
  }
}

bool StringIndex::add(std::vector<std::string>& strings, std::span<const std::string_view> texts, std::size_t most) {
  std::array<std::uint32_t, block_size> hashes{};
  cover(strings, 1);
  fetch(strings, texts, hashes.data());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    Slot& slot = slot_of(strings, texts[i], hashes[i]);
    if (slot.position != absent) continue;
    if (strings.size() == most) return false;
    strings.emplace_back(texts[i]);
    slot = {hashes[i], static_cast<std::uint32_t>(entered_++)};
    cover(strings, 0);
  }
  return true;
}

void StringIndex::find(std::span<const std::string> sorted, std::span<const std::string_view> texts,
                       std::uint32_t* positions) {
  constexpr std::uint64_t strings_entered_in_a_bisection = 16;
  if (slots_.empty()) bisected_ += texts.size();
  if (slots_.empty() && bisected_ * strings_entered_in_a_bisection < sorted.size()) {
    for (const std::string_view text : texts) {
      const auto found = std::ranges::lower_bound(sorted, text, std::less<>());
      *positions++ =
          found != sorted.end() && *found == text ? static_cast<std::uint32_t>(found - sorted.begin()) : absent;
    }
    return;
  }
  cover(sorted, 0);
  fetch(sorted, texts, positions);
  for (std::size_t i = 0; i < texts.size(); ++i) positions[i] = slot_of(sorted, texts[i], positions[i]).position;
}

// A radix sort from the first digit: strings that tie on one digit are sorted again on the next.
void sort_strings(std::vector<std::string>& strings) {
  if (std::ranges::is_sorted(strings)) return;
  struct Tie {
    std::span<hwy::K64V64> items;
    std::size_t depth;
  };
  constexpr std::size_t ahead = 8;
  std::vector<hwy::K64V64> order(strings.size());
  for (std::size_t i = 0; i < order.size(); ++i) order[i].value = i;
  for (std::vector<Tie> ties{{order, 0}}; !ties.empty();) {
    const auto [items, depth] = ties.back();
    ties.pop_back();
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (i + 2 * ahead < items.size()) __builtin_prefetch(&strings[items[i + 2 * ahead].value]);
      if (i + ahead < items.size()) __builtin_prefetch(strings[items[i + ahead].value].data() + depth);
      items[i].key = digit_at(strings[items[i].value], depth);
    }
    if (!std::ranges::is_sorted(items, {}, &hwy::K64V64::key)) {
      hwy::VQSort(items.data(), items.size(), hwy::SortAscending());
    }
    for (std::size_t first = 0, last = 1; first < items.size(); first = last++) {
      while (last < items.size() && items[last].key == items[first].key) ++last;
      if (last - first > 1 && (items[first].key & 0xffU) > digit_bytes) {
        ties.push_back({items.subspan(first, last - first), depth + digit_bytes});
      }
    }
  }
  std::vector<std::string> sorted;
  sorted.reserve(strings.size());
  for (const hwy::K64V64& item : order) sorted.push_back(std::move(strings[item.value]));
  strings = std::move(sorted);
}

}  // namespace quantbin::host
