#pragma once

// Vector loops over the bytes of a text. Each call picks the best instruction set of the running processor.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/portable.hpp>
#include <string_view>
#include <vector>

namespace quantbin::host {

std::size_t count_byte(std::string_view text, char byte);

bool is_ascii(std::string_view text);

/// Whether each quote in some delimited rows opens a cell at its start, closes it at its end, or is doubled within it,
/// and no such cell has a line break. Every line break then ends a row.
bool has_plain_quotes(std::string_view rows, char quote, char delimiter);

/// `find_first_of` for many short searches of one text. It marks the wanted bytes in a bitmap, so that a search takes
/// no branch that depends on how far it goes, up to 56 bytes.
class ByteFinder {
 public:
  ByteFinder(std::string_view text, std::array<char, 4> wanted);

  /// The position of the first wanted byte at or after `from`, or the size of the text. `from` is at most that size.
  [[nodiscard]] std::size_t find(std::size_t from) const {
    for (;; from += 56) {
      const std::uint64_t ahead = detail::load<std::uint64_t>(bits_.data() + from / 8) >> (from % 8);
      if (ahead != 0) return from + static_cast<std::size_t>(std::countr_zero(ahead));
    }
  }

 private:
  std::vector<std::uint8_t> bits_;  ///< One for each byte, and one that is set for the end.
};

}  // namespace quantbin::host
