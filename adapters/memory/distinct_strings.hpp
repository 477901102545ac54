#pragma once

// Gives a column's strings codes. Most are short and come again, and those are known by two words alone.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <quantbin/api/portable.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantbin::detail::files {

/// A short string's bytes and length, in any form that no other string has.
struct ShortString {
  /// For a string that has none.
  static constexpr ShortString none() { return {~std::uint64_t{0}, ~std::uint64_t{0}}; }

  /// For up to 15 bytes. It reads 16.
  static ShortString read(const char* bytes, std::size_t size) {
    static constexpr std::array<std::uint64_t, 4> masks{~std::uint64_t{0}, ~std::uint64_t{0}, 0, 0};
    const auto mask = load<ShortString>(reinterpret_cast<const char*>(masks.data()) + 16 - size);
    const auto words = load<ShortString>(bytes);
    return {words.low & mask.low, (words.high & mask.high) | std::uint64_t{size} << 56U};
  }

  bool operator==(const ShortString&) const = default;

  std::uint64_t low;
  std::uint64_t high;
};

struct DistinctStrings {
  /// Lists the strings of some rows, and writes each row's position among them to `codes[row]`. `text_of(row)` gives
  /// nothing for a null, whose code is 0 or any string's. `short_form(row)` is asked of nulls too.
  template <class ShortForm, class TextOf>
  void code(std::uint64_t from, std::uint64_t to, const ShortForm short_form, const TextOf& text_of,
            std::uint32_t* codes) {
    constexpr std::size_t block = host::StringIndex::block_size;
    host::StringIndex index;
    // A cache in front of the index. Its slots hold a position plus 1, and no string has the first form.
    std::vector<std::uint32_t> slots(std::bit_ceil(std::clamp<std::uint64_t>(to - from, 256, 16'384)));
    std::vector<ShortString> forms{{~std::uint64_t{1}, ~std::uint64_t{0}}};
    const auto slot_of = [data = slots.data(), shift = std::countl_zero(slots.size()) + 1](ShortString form) {
      return data + (((form.low ^ form.low >> 29U) * 0x9e3779b97f4a7c15U + form.high * 0xbf58476d1ce4e5b9U) >> shift);
    };
    std::array<std::uint64_t, block> missed;  // NOLINT(*-member-init)
    std::array<std::string_view, block> texts;
    std::array<std::uint32_t, block> found;  // NOLINT(*-member-init)
    for (std::uint64_t row = from; row < to;) {
      std::size_t count = 0;
      const ShortString* known = forms.data();
      for (const std::uint64_t end = std::min<std::uint64_t>(row + block, to); row < end; ++row) {
        const ShortString form = short_form(row);
        const std::uint32_t place = *slot_of(form);
        codes[row] = place - 1;
        missed[count] = row;
        count += ((known[place].low ^ form.low) | (known[place].high ^ form.high)) != 0 ? 1 : 0;
      }
      std::size_t valid = 0;
      for (const std::uint64_t own : std::span(missed).first(count)) {
        codes[own] = 0;
        if (const std::optional<std::string_view> text = text_of(own)) {
          texts[valid] = *text;
          missed[valid++] = own;
        }
      }
      if (valid == 0) continue;
      index.add(strings, std::span(texts).first(valid), host::StringIndex::absent, found.data());
      forms.resize(strings.size() + 1, forms.front());
      for (std::size_t i = 0; i < valid; ++i) {
        codes[missed[i]] = found[i];
        if (const ShortString form = short_form(missed[i]); form != ShortString::none()) {
          forms[found[i] + 1] = form;
          *slot_of(form) = found[i] + 1;
        }
      }
    }
  }

  std::vector<std::string> strings;
};

}  // namespace quantbin::detail::files
