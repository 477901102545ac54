#include <algorithm>
#include <quantbin/host/forest.hpp>
#include <quantbin/host/tile.hpp>

namespace quantbin::host {
namespace {

constexpr std::uint64_t fanout = SearchTree::fanout;

struct TreeShape {
  std::uint32_t depth = 1;
  std::uint64_t inner_nodes = 0;
  std::uint64_t last_level_width = 1;
  std::uint64_t nodes = 0;  ///< The last level stops after the last cut.

  explicit TreeShape(std::uint64_t bins) {
    for (; last_level_width * fanout < bins; last_level_width *= fanout, ++depth) inner_nodes += last_level_width;
    nodes = inner_nodes + detail::divide_up(std::max<std::uint64_t>(bins, 1), fanout);
  }
};

}  // namespace

template <class Key>
void Forest::build(std::uint32_t feature, Domain domain, std::pmr::vector<std::uint64_t>& crossed) {
  const TreeShape shape(cuts_.bins(feature));
  std::uint32_t always_passed = 0;
  crossed.clear();
  for (std::uint32_t bin = cuts_.offsets[feature] + 1; bin < cuts_.offsets[feature + 1]; ++bin) {
    std::uint64_t key = 0;
    if (!detail::cross_up(cuts_.lower[bin], cuts_.types[feature].domain, domain, key)) break;
    if (key == 0) {
      ++always_passed;
    } else {
      crossed.push_back(key - 1);
    }
  }
  SearchTree& tree = trees_[feature];
  tree.depth = shape.depth;
  tree.bias = always_passed - static_cast<std::uint32_t>(shape.inner_nodes + shape.last_level_width);
  Key* slot = reinterpret_cast<Key*>(slots_.data()) + tree.first_slot;
  const Key* last_slot = slot + shape.nodes * fanout;
  constexpr Key top_bit = ~(~Key{0} >> 1U);
  for (std::uint64_t spacing = shape.last_level_width; spacing > 0; spacing /= fanout) {
    for (std::uint64_t cut = spacing - 1; cut < shape.last_level_width * fanout && slot != last_slot; cut += spacing) {
      *slot++ = (cut < crossed.size() ? static_cast<Key>(crossed[cut]) : ~Key{0}) ^ top_bit;
    }
  }
}

void Forest::prepare(const BatchView& batch) {
  bool current = domains_.size() == cuts_.features;
  for (std::uint32_t f = 0; current && f < cuts_.features; ++f) {
    current = domains_[f] == batch.domain(f);
    if (batch.layout != BatchLayout::columns && uniform_) break;
  }
  if (current) return;
  domains_.clear();
  trees_.resize(cuts_.features);
  std::uint64_t bytes = 0;
  for (std::uint32_t f = 0; f < cuts_.features; ++f) {
    const std::uint64_t key_bytes = detail::is_wide(batch.domain(f)) ? 8 : 4;
    trees_[f].first_slot = bytes / key_bytes;
    bytes += TreeShape(cuts_.bins(f)).nodes * fanout * key_bytes;
  }
  slots_.ensure(bytes);
  const RowBlocks groups(cuts_.features, 1, 256);
  policy_.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
    std::pmr::vector<std::uint64_t> crossed(policy_.memory());
    for (auto f = static_cast<std::uint32_t>(groups.first(group)); f < groups.first(group) + groups.size(group); ++f) {
      visit_key(batch.domain(f), [&]<class Key>(Key) { build<Key>(f, batch.domain(f), crossed); });
    }
  });
  uniform_ = batch.layout != BatchLayout::columns;
  for (std::uint32_t f = 0; f < cuts_.features; ++f) domains_.push_back(batch.domain(f));
}

}  // namespace quantbin::host
