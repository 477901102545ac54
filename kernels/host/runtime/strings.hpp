#pragma once

// Finding and sorting the strings of a text feature, of which there may be millions.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantbin::host {

/// The most memory that a category of this length takes at any stage: as a string, in an index, and as a bin.
constexpr std::uint64_t category_bytes(std::size_t length) { return 96 + (length < 16 ? 0 : (length + 24) / 16 * 16); }

/// A hash table of the positions of distinct strings in a list, which each call is given and which may only grow.
/// Texts are looked up a block at a time, so that their cache misses overlap.
class StringIndex {
 public:
  static constexpr std::size_t block_size = 128;
  static constexpr std::uint32_t absent = 0xffff'ffffU;

  /// Appends the texts that the list lacks. False if that would make it longer than `most`.
  bool add(std::vector<std::string>& strings, std::span<const std::string_view> texts, std::size_t most);

  /// Writes each text's position in a sorted list, or `absent`. It bisects until there have been enough texts to repay
  /// the table.
  void find(std::span<const std::string> sorted, std::span<const std::string_view> texts, std::uint32_t* positions);

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t position = absent;
  };

  /// Enters the strings that are new, and leaves room for `more`.
  void cover(std::span<const std::string> strings, std::size_t more);
  void enter(Slot slot);

  /// Hashes at most `block_size` texts, and brings what they will be compared with into the cache.
  void fetch(std::span<const std::string> strings, std::span<const std::string_view> texts,
             std::uint32_t* hashes) const;

  /// Where the text is, or would go.
  [[nodiscard]] Slot& slot_of(std::span<const std::string> strings, std::string_view text, std::uint32_t hash);

  std::vector<Slot> slots_;  ///< A power of two, at most half full, probed linearly.
  std::size_t entered_ = 0;
  std::uint64_t bisected_ = 0;
};

/// Into byte order. A prefix that strings share is read once, and not in every comparison.
void sort_strings(std::vector<std::string>& strings);

}  // namespace quantbin::host
