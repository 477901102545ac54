#pragma once

#include <hwy/contrib/sort/vqsort.h>

#include <quantbin/algebra/counting.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/read/bucket_fit.hpp>

namespace quantbin::host {

/// Draws a key from each of so many equal stretches, at least one. The result is held in `room`.
template <class Key>
detail::DistinctSample<Key> sample_keys(std::span<const Key> keys, std::size_t draws,
                                        Buffer<std::uint64_t, Host>& room) {
  const std::span sample(reinterpret_cast<Key*>(room.ensure(2 * draws)), draws);
  for (std::size_t i = 0; i < draws; ++i) sample[i] = keys[detail::sample_row(i, draws, keys.size(), nullptr)];
  hwy::VQSort(sample.data(), draws, hwy::SortAscending());
  return detail::fold_sample(sample, reinterpret_cast<std::uint32_t*>(room.data() + draws));
}

}  // namespace quantbin::host
