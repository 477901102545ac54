#include <algorithm>
#include <cstddef>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/host/layouts/selected_features.hpp>
#include <quantbin/host/layouts/slots.hpp>
#include <quantbin/host/pack/bit_writer.hpp>
#include <utility>
#include <vector>

namespace quantbin::detail {

std::uint64_t SelectedFeatures::longest_row() const {
  if (!page.format.is_sparse()) return features.size();
  std::uint64_t longest = 0;
  for (std::uint64_t row = 0; row < page.rows; ++row) {
    std::uint64_t length = 0;
    page.for_each_stored(row, [&](std::uint32_t f, std::uint32_t) { length += place_of[f] == missing_bin ? 0 : 1; });
    longest = std::max(longest, length);
  }
  return longest;
}

Buffer<std::uint32_t, Host> SelectedFeatures::pack(const Host& policy, const CutsView& cuts,
                                                   const EllpackFormat& format) const {
  Buffer<std::uint32_t, Host> words(policy, format.words(page.rows));
  Host::zero(words.data(), words.bytes());
  const EllpackView target{.format = format, .cuts = cuts};
  const bool zeros = page.format.layout == EllpackLayout::sparse_zero;
  const std::vector<std::uint32_t> absent = absent_bins(cuts, zeros ? Absent::zero : Absent::missing);
  const SlotBlocks blocks(page.rows, std::max(format.stride, 1U));
  policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    const std::uint64_t first = blocks.first(block);
    const std::uint64_t rows = blocks.first(block + 1) - first;
    Buffer<std::uint32_t, Host> symbols(policy, rows * format.stride);
    std::vector<std::pair<std::uint32_t, std::uint32_t>> cells;
    for (std::uint64_t row = 0; row < rows; ++row) {
      RowWriter writer(target, zeros ? absent.data() : nullptr, symbols.data() + row * format.stride);
      if (!page.format.is_sparse()) {
        for (std::uint32_t place = 0; place < features.size(); ++place)
          writer.put(place, page.bin(first + row, features[place]));
        continue;
      }
      cells.clear();
      page.for_each_stored(first + row, [&](std::uint32_t f, std::uint32_t bin) {
        if (place_of[f] != missing_bin) cells.emplace_back(place_of[f], bin);
      });
      std::ranges::sort(cells);
      for (const auto& [place, bin] : cells) writer.put(place, bin);
    }
    host::write_symbols(symbols.span(), {words.data(), format, 0}, first);
  });
  return words;
}

}  // namespace quantbin::detail
