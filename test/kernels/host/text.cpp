// The vector loops over text, against the standard library's.

#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <quantbin/host/runtime/simd_text.hpp>
#include <random>
#include <string>
#include <string_view>

TEST_CASE("bytes are counted and found at any distance and alignment, on any instruction set") {
  std::mt19937 random(1);
  for (std::size_t size = 0; size < 400; ++size) {
    CAPTURE(size);
    hwy::DisableTargets(size % 3 == 0 ? 0 : (size % 3 == 1 ? HWY_AVX2 : HWY_SSE2) - 1);
    std::string text(size, 'a');
    for (std::size_t marks = random() % 6; size != 0 && marks != 0; --marks)
      text[random() % size] = ",\n\r\xa7"[random() % 4];
    CHECK(quantbin::host::count_byte(text, ',') == static_cast<std::size_t>(std::ranges::count(text, ',')));
    CHECK(quantbin::host::is_ascii(text) == (text.find('\xa7') == std::string::npos));
    const quantbin::host::ByteFinder finder(text, {',', '\n', '\r', '\xa7'});
    std::size_t wrong = 0;
    for (std::size_t from = 0; from <= size; ++from)
      wrong += finder.find(from) == std::min(text.find_first_not_of('a', from), size) ? 0 : 1;
    CHECK(wrong == 0);
  }
  hwy::DisableTargets(0);
}

TEST_CASE("quotes are plain exactly where a cell-by-cell reading finds them so") {
  const auto reads_plainly = [](std::string_view text) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (text[at] != '"') continue;
      if (at != 0 && text[at - 1] != ',' && text[at - 1] != '\n' && text[at - 1] != '\r') return false;
      do {
        at = text.find_first_of("\"\r\n", at + 1);
        if (at == std::string_view::npos || text[at] != '"') return false;
        ++at;
      } while (at < text.size() && text[at] == '"');
      if (at < text.size() && text[at] != ',' && text[at] != '\n' && text[at] != '\r') return false;
    }
    return true;
  };
  const std::array cells{"", "7", R"("")", R"("a,b")", R"("""")", R"("5"" pipe")", "plain"};
  std::mt19937 random(2);
  std::size_t plain = 0;
  constexpr std::size_t texts = 3000;
  for (std::size_t number = 0; number < texts; ++number) {
    // Many end, or are changed, near the edge of a word or of a block of words.
    const std::size_t edge = number % 2 == 0 ? 64 : 4096;
    std::string text;
    while (text.size() < edge + 40) (text += cells[random() % cells.size()]) += ",,,\n\r"[random() % 5];
    if (random() % 2 == 0) text.resize(edge - 2 + random() % 5);
    if (random() % 2 == 0)
      text[edge - 3 + random() % (std::min(text.size(), edge + 3) - (edge - 3))] = "\"\n, "[random() % 4];
    CAPTURE(number);
    plain += reads_plainly(text) ? 1 : 0;
    REQUIRE(quantbin::host::has_plain_quotes(text, '"', ',') == reads_plainly(text));
  }
  CHECK(plain > texts / 4);
  CHECK(plain < texts * 3 / 4);
}
