// The vector loops over text, against the standard library's.

#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cstddef>
#include <quantbin/host/runtime/simd_text.hpp>
#include <random>
#include <string>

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
