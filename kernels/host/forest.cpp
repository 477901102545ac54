#include <algorithm>
#include <quantbin/host/forest.hpp>
#include <quantbin/host/tile.hpp>

namespace quantbin::host {

template <class Key>
void Forest::build(std::uint32_t feature, Domain domain, Buffer<std::uint64_t, Host>& scratch) {
  auto* crossed = reinterpret_cast<Key*>(scratch.ensure(cuts_.bins(feature)));
  std::size_t count = 0;
  for (std::uint32_t bin = cuts_.offsets[feature] + 1; bin < cuts_.offsets[feature + 1]; ++bin) {
    std::uint64_t key = 0;
    if (!detail::cross_up(cuts_.lower[bin], cuts_.types[feature].domain, domain, key)) break;
    crossed[count++] = static_cast<Key>(key);
  }
  trees_[feature] = TreeShape<Key>(cuts_.bins(feature), crowned_)
                        .build({crossed, count}, reinterpret_cast<Key*>(slots_.data()), trees_[feature].first_slot);
}

void Forest::prepare(const BatchView& batch) {
  const bool crowned = batch.layout != BatchLayout::sparse;
  bool current = domains_.size() == cuts_.features && crowned == crowned_;
  for (std::uint32_t f = 0; current && f < cuts_.features; ++f) {
    current = domains_[f] == batch.domain(f);
    if (batch.layout != BatchLayout::columns && uniform_) break;
  }
  if (current) return;
  domains_.clear();
  crowned_ = crowned;
  trees_.resize(cuts_.features);
  std::uint64_t bytes = 0;
  for (std::uint32_t f = 0; f < cuts_.features; ++f) {
    visit_key(batch.domain(f), [&]<class Key>(Key) {
      trees_[f].first_slot = bytes / sizeof(Key);
      bytes += TreeShape<Key>(cuts_.bins(f), crowned_).slots() * sizeof(Key);
    });
  }
  slots_.ensure(bytes);
  const RowBlocks groups(cuts_.features, 1, 256);
  policy_.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
    Buffer<std::uint64_t, Host> crossed(policy_);
    for (auto f = static_cast<std::uint32_t>(groups.first(group)); f < groups.first(group) + groups.size(group); ++f) {
      visit_key(batch.domain(f), [&]<class Key>(Key) { build<Key>(f, batch.domain(f), crossed); });
    }
  });
  uniform_ = batch.layout != BatchLayout::columns;
  for (std::uint32_t f = 0; f < cuts_.features; ++f) domains_.push_back(batch.domain(f));
}

}  // namespace quantbin::host
