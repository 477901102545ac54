// Arrow's decimals. They go through their digits, so that they round exactly as they do from a CSV file.

module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

module quantbin.frames;

import :arrow_column;

namespace quantbin::detail::files {

std::string decimal_digits(std::span<const std::byte> integer, int scale) {
  const bool negative = (integer.back() & std::byte{0x80}) != std::byte{0};
  std::array<std::uint32_t, 8> words{};
  words.fill(negative ? ~0U : 0U);
  std::memcpy(words.data(), integer.data(), integer.size());
  for (bool carry = true; std::uint32_t& word : std::span(words).first(negative ? words.size() : 0)) {
    word = ~word + (carry ? 1 : 0);
    carry = carry && word == 0;
  }
  std::string text;  // Lowest digit first.
  for (std::size_t used = words.size();;) {
    while (used > 0 && words[used - 1] == 0) --used;
    if (used == 0) break;
    std::uint64_t rest = 0;
    for (std::size_t i = used; i-- > 0; rest %= 1'000'000'000) {
      rest = (rest << 32U) | words[i];
      words[i] = static_cast<std::uint32_t>(rest / 1'000'000'000);
    }
    for (int digit = 0; digit < 9; ++digit, rest /= 10) text += static_cast<char>('0' + rest % 10);
  }
  const auto places = static_cast<std::size_t>(std::max(scale, 0));
  if (scale < 0) text.insert(0, static_cast<std::size_t>(-scale), '0');
  text.resize(std::max(text.find_last_not_of('0') + 1, places + 1), '0');
  if (places != 0) text.insert(places, 1, '.');
  if (negative) text += '-';
  std::ranges::reverse(text);
  return text;
}

}  // namespace quantbin::detail::files
