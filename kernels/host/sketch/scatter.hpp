#pragma once

// Sparse rows become columns by a counting sort. Each part of the rows counts its entries, then writes them after those
// of earlier parts, so the thread count changes nothing.

#include <quantbin/host/sketch/scratch.hpp>
#include <span>

namespace quantbin::host {

/// Where `scatter_rows` writes the columns. All but `reserve` are called on any thread, for features that have entries.
template <class Key>
struct ColumnRooms {
  /// Is told how many entries each feature has. Missing ones count too.
  detail::FunctionRef<void(std::span<const std::size_t>)> reserve;
  /// Returns room for so many keys of a feature and, if the rows have weights, for those.
  detail::FunctionRef<std::pair<Key*, double*>(std::size_t, std::size_t)> room_for;
  /// Is told how many of them are present, and so have been written, once nothing can fail.
  detail::FunctionRef<void(std::size_t, std::size_t)> keep;
};

/// For sparse batches of one domain, of which all or none have weights. The fingerprint is for the last.
template <class Key>
void scatter_rows(PerThread<SketchScratch>& threads, std::span<const BatchView> batches,
                  const detail::MissingKeys& missing, const BatchFingerprint& fingerprint, ColumnRooms<Key> rooms);

}  // namespace quantbin::host
