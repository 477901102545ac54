#pragma once

// Finding and sorting the strings of a text feature, of which there may be millions.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantbin::host {

/// The most memory that a category of this length takes at any stage: as a string, in an index, and as a bin.
constexpr std::uint64_t category_bytes(std::size_t length) { return 112 + (length < 16 ? 0 : (length + 24) / 16 * 16); }

/// The same for equal strings within one process.
std::uint32_t hash_text(std::string_view text);

/// A hash table of the positions of strings in a list, which each call is given and which may only grow.
/// Texts are looked up a block at a time, so that their cache misses overlap.
class StringIndex {
 public:
  static constexpr std::size_t block_size = 128;

  /// It is not all ones, which as a key would look like a missing cell's.
  static constexpr std::uint32_t absent = 0xffff'fffeU;

  StringIndex() = default;

  /// Of equal strings, the first is found.
  explicit StringIndex(std::span<const std::string> strings) { cover(strings, 0); }

  /// Appends those of at most `block_size` texts that the list lacks. False if that would make it longer than `most`.
  /// Unless `positions` is null, it gets that of each text.
  bool add(std::vector<std::string>& strings, std::span<const std::string_view> texts, std::size_t most,
           std::uint32_t* positions = nullptr);

  /// The position of a text, or of each of a block, among the strings that it has been given; or `absent`.
  [[nodiscard]] std::uint32_t position_of(std::span<const std::string> strings, std::string_view text) const;
  void positions_of(std::span<const std::string> strings, std::span<const std::string_view> texts,
                    std::uint32_t* positions) const;

 private:
  struct Entry {
    std::uint32_t hash = 0;
    std::uint32_t position = absent;
  };

  /// With its length, these tell a string of up to 16 bytes from any other.
  using Words = std::array<std::uint64_t, 2>;

  /// What is compared of a text. Its hash also has its length, if that is short.
  struct Probe {
    Words words;
    std::uint32_t hash;

    void read(std::string_view text);
  };

  /// Enters the strings that are new, and leaves room for `more`.
  void cover(std::span<const std::string> strings, std::size_t more);
  void make_room(std::size_t count);
  void enter(Entry entry);

  /// Hashes at most `block_size` texts, and brings what they will be compared with into the cache.
  void fetch(std::span<const std::string> strings, std::span<const std::string_view> texts, Probe* probes) const;

  /// Where in the table the text is, or would go.
  [[nodiscard]] std::size_t place_of(std::span<const std::string> strings, std::string_view text,
                                     const Probe& probe) const;

  std::vector<Entry> table_;  ///< A power of two, at most half full, probed linearly.
  std::vector<Words> words_;  ///< Of each string that has been entered, so that short ones need not be read.
};

/// Into byte order. A prefix that strings share is read once, and not in every comparison.
void sort_strings(std::vector<std::string>& strings);

}  // namespace quantbin::host
