#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <quantbin/api/portable.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <utility>

namespace quantbin::host {
namespace {

/// Most categories are short, and are read by a few loads that may overlap, where a call would cost more than the work.
constexpr std::size_t short_bytes = 16;

/// It takes no branch, since the lengths of a column's strings vary. Loads that a string is too short for read zeros.
[[gnu::always_inline]] inline std::pair<std::uint64_t, std::uint64_t> words_of(const char* text, std::size_t size) {
  static constexpr std::array<char, short_bytes> zeros{};
  const std::array<const char*, 2> sources{zeros.data(), text};
  const char* fours = sources[size >= 4 ? 1 : 0];
  const char* ones = sources[size - 1 < 3 ? 1 : 0];
  const auto four = [fours](std::size_t at) { return std::uint64_t{detail::load<std::uint32_t>(fours + at)}; };
  const auto one = [ones](std::size_t at) { return std::uint64_t{static_cast<unsigned char>(ones[at])}; };
  const std::size_t inner = size / 8 * 4;
  const std::size_t last = std::max<std::size_t>(size, 4) - 4;
  return {four(0) << 32U | four(inner) | one(0) << 16U | one(size / 2 % 2) << 8U | one((size - 1) % 4),
          four(last) << 32U | four(last - inner)};
}

/// Folds the halves of a 128-bit product together.
std::uint64_t mix(std::uint64_t one, std::uint64_t two) {
  __extension__ using Product = unsigned __int128;
  const Product product = Product{one ^ 0x9e3779b97f4a7c15U} * (two ^ 0xbf58476d1ce4e5b9U);
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
}

/// Also writes the words of the text's last stretch.
[[gnu::always_inline]] inline std::uint32_t hash_of(std::string_view text, std::array<std::uint64_t, 2>& words) {
  std::uint64_t state = text.size() * 0x94d049bb133111ebU;
  for (; text.size() > short_bytes; text.remove_prefix(short_bytes)) {
    state = mix(detail::load<std::uint64_t>(text.data()), detail::load<std::uint64_t>(text.data() + 8) ^ state);
  }
  const auto [one, two] = words_of(text.data(), text.size());
  words[0] = one;
  words[1] = two;
  return static_cast<std::uint32_t>((mix(one, two ^ state) * 0x94d049bb133111ebU) >> 32U);
}

/// The bits of an entry's hash below its length. No table is longer than they can tell.
constexpr std::uint32_t hash_bits = 27;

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

std::uint32_t hash_text(std::string_view text) {
  std::array<std::uint64_t, 2> words{};
  return hash_of(text, words);
}

// It writes in place, since a copy of what has just been stored in parts would stall.
[[gnu::always_inline]] inline void StringIndex::Probe::read(std::string_view text) {
  const auto length = static_cast<std::uint32_t>(std::min(text.size(), short_bytes + 1));
  hash = length << hash_bits | hash_of(text, words) >> (32 - hash_bits);
}

void StringIndex::enter(Entry entry) {
  std::size_t at = entry.hash & (table_.size() - 1);
  while (table_[at].position != absent) at = (at + 1) & (table_.size() - 1);
  table_[at] = entry;
}

// A text that is not where its hash points costs a mispredicted branch, so a table that fits the cache is emptier.
void StringIndex::make_room(std::size_t count) {
  const std::size_t wanted = std::max(std::min<std::size_t>(4 * count, 8192), 2 * count + 1);
  if (table_.size() >= wanted) return;
  std::vector<Entry> old = std::exchange(table_, std::vector<Entry>(std::bit_ceil(std::max<std::size_t>(wanted, 32))));
  std::size_t used = 0;
  for (const Entry entry : old) {
    old[used] = entry;
    used += entry.position == absent ? 0 : 1;
  }
  for (const Entry entry : std::span(old).first(used)) enter(entry);
}

void StringIndex::cover(std::span<const std::string> strings, std::size_t more) {
  const std::size_t count = strings.size() + more;
  make_room(count);
  if (words_.empty()) words_.reserve(count);
  while (words_.size() < strings.size()) {
    std::array<Probe, block_size> probes;  // NOLINT(*-member-init)
    const std::span<const std::string> some =
        strings.subspan(words_.size(), std::min(block_size, strings.size() - words_.size()));
    for (const std::string& text : some) __builtin_prefetch(text.data());
    for (std::size_t i = 0; i < some.size(); ++i) {
      probes[i].read(some[i]);
      __builtin_prefetch(&table_[probes[i].hash & (table_.size() - 1)]);
    }
    for (const Probe& probe : std::span(probes).first(some.size())) {
      words_.push_back(probe.words);
      enter({probe.hash, static_cast<std::uint32_t>(words_.size() - 1)});
    }
  }
}

void StringIndex::fetch(std::span<const std::string> strings, std::span<const std::string_view> texts,
                        Probe* probes) const {
  constexpr std::size_t cached_strings = 1024;
  const std::size_t mask = table_.size() - 1;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    probes[i].read(texts[i]);
    __builtin_prefetch(&table_[probes[i].hash & mask]);
  }
  if (words_.size() <= cached_strings) return;
  std::array<const std::string*, block_size> long_ones;  // NOLINT(*-member-init)
  std::size_t count = 0;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    // Most are where their hash points.
    const std::size_t likely = std::min<std::size_t>(table_[probes[i].hash & mask].position, words_.size() - 1);
    __builtin_prefetch(&words_[likely]);
    if (texts[i].size() > short_bytes) __builtin_prefetch(long_ones[count++] = &strings[likely]);
  }
  for (const std::string* text : std::span(long_ones).first(count)) {
    __builtin_prefetch(text->data());
    __builtin_prefetch(text->data() + text->size());
  }
}

[[gnu::always_inline]] inline std::size_t StringIndex::place_of(std::span<const std::string> strings,
                                                                std::string_view text, const Probe& probe) const {
  const std::size_t mask = table_.size() - 1;
  for (std::size_t at = probe.hash & mask;; at = (at + 1) & mask) {
    const Entry entry = table_[at];
    if (entry.position == absent) return at;
    if (entry.hash != probe.hash) continue;
    const Words& words = words_[entry.position];
    if (words[0] == probe.words[0] && words[1] == probe.words[1] &&
        (text.size() <= short_bytes || strings[entry.position] == text))
      return at;
  }
}

bool StringIndex::add(std::vector<std::string>& strings, std::span<const std::string_view> texts, std::size_t most,
                      std::uint32_t* positions) {
  std::array<Probe, block_size> probes;  // NOLINT(*-member-init)
  if (strings.empty()) {
    strings.reserve(std::min<std::size_t>(texts.size(), 16));
    words_.reserve(strings.capacity());
  }
  cover(strings, 1);
  fetch(strings, texts, probes.data());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    Entry& entry = table_[place_of(strings, texts[i], probes[i])];
    if (positions != nullptr) positions[i] = std::min(entry.position, static_cast<std::uint32_t>(strings.size()));
    if (entry.position != absent) continue;
    if (strings.size() == most) return false;
    strings.emplace_back(texts[i]);
    words_.push_back(probes[i].words);
    entry = {probes[i].hash, static_cast<std::uint32_t>(words_.size() - 1)};
    make_room(strings.size());
  }
  return true;
}

std::uint32_t StringIndex::position_of(std::span<const std::string> strings, std::string_view text) const {
  Probe probe{};
  probe.read(text);
  return table_.empty() ? absent : table_[place_of(strings, text, probe)].position;
}

void StringIndex::positions_of(std::span<const std::string> strings, std::span<const std::string_view> texts,
                               std::uint32_t* positions) const {
  if (table_.empty()) return void(std::fill_n(positions, texts.size(), absent));
  std::array<Probe, block_size> probes;  // NOLINT(*-member-init)
  fetch(strings, texts, probes.data());
  for (std::size_t i = 0; i < texts.size(); ++i) positions[i] = table_[place_of(strings, texts[i], probes[i])].position;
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
