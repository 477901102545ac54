module;
#include <algorithm>
#include <cmath>
#include <memory_resource>
#include <quantbin/api/message.hpp>
#include <vector>

#include "support/oracle.hpp"

module quantbin.testing;

import quantbin;

namespace testing {
namespace {

namespace qb = quantbin;

std::string feature_breach(const oracle::Distribution& data, const qb::Cuts& cuts, std::uint32_t f, double max_error) {
  const std::vector<oracle::Value> values = cuts_of(cuts, f);
  const std::size_t expected = std::clamp<std::size_t>(data.values.size(), 1, cuts.max_bin());
  if (cuts.bins(f) != expected) return qb::detail::message("{} bins, not {}", cuts.bins(f), expected);
  const qb::FeatureStats& stats = cuts.stats(f);
  if (data.values.empty()) return cuts.view().representative(f, 0).is_nan() ? "" : "a representative of nothing";
  if (std::ranges::count(data.bin_weights(values), 0) != 0) return "an empty bin";
  if (value_of(stats.minimum) != data.values.front() || value_of(stats.maximum) != data.values.back()) {
    return "a wrong minimum or maximum";
  }
  for (std::uint32_t bin = 0; bin < cuts.bins(f); ++bin) {
    const qb::Scalar representative = cuts.view().representative(f, bin);
    if (cuts.bin(f, representative) != bin || !std::ranges::binary_search(data.values, value_of(representative))) {
      return qb::detail::message("a wrong representative of bin {}", bin);
    }
  }
  const auto allowed = static_cast<double>(max_error * data.even_share(cuts.max_bin()) / data.total());
  const double measured = data.cut_error(values, cuts.max_bin(), stats.rank_error);
  if (measured <= stats.rank_error + 1e-14 && stats.rank_error <= allowed + 1e-10) return "";
  return qb::detail::message("true error {}, certified {}, allowed {}", measured, stats.rank_error, allowed);
}

}  // namespace

Bins bins_of(const qb::EllpackView& on_host) {
  Bins bins;
  for (std::uint64_t row = 0; row < on_host.rows; ++row) {
    for (std::uint32_t f = 0; f < on_host.cuts.features; ++f) bins.push_back(on_host.bin(row, f));
  }
  return bins;
}

oracle::Value value_of(qb::Scalar scalar) {
  switch (scalar.domain) {
    case qb::Domain::i64: return static_cast<oracle::Value>(scalar.as<std::int64_t>());
    case qb::Domain::u64: return static_cast<oracle::Value>(scalar.as<std::uint64_t>());
    default: return scalar.as<double>();
  }
}

std::vector<oracle::Value> cuts_of(const qb::Cuts& cuts, std::uint64_t feature) {
  std::vector<oracle::Value> values;
  for (const qb::Scalar cut : cuts.values(feature)) values.push_back(value_of(cut));
  return values;
}

std::vector<oracle::Value> Truth::column(std::size_t col) const {
  std::vector<oracle::Value> values;
  for (std::size_t at = col; at < cells.size(); at += cols) values.push_back(cells[at]);
  return values;
}

Bins Truth::bins(const qb::Cuts& cuts) const {
  Bins all(cells.size());
  for (std::size_t col = 0; col < cols; ++col) {
    const Bins own = oracle::bins(column(col), cuts_of(cuts, col));
    for (std::size_t row = 0; row < own.size(); ++row) all[row * cols + col] = own[row];
  }
  return all;
}

std::string Truth::breach(const qb::Cuts& cuts, double max_error) const {
  if (cuts.features() != cols) return "a wrong feature count";
  for (std::uint32_t f = 0; f < cols; ++f) {
    const std::string found = feature_breach(oracle::Distribution(column(f), weights), cuts, f, max_error);
    if (!found.empty()) return qb::detail::message("feature {}: {}", f, found);
  }
  return "";
}

std::string Truth::departure_from_rule(const qb::Cuts& cuts) const {
  if (cuts.features() != cols) return "a wrong feature count";
  for (std::uint32_t f = 0; f < cols; ++f) {
    if (cuts.stats(f).rank_error != 0) return qb::detail::message("feature {}: error {}", f, cuts.stats(f).rank_error);
    if (cuts_of(cuts, f) != oracle::Distribution(column(f), weights).cuts(cuts.max_bin())) {
      return qb::detail::message("feature {}: other cuts than the rule's", f);
    }
  }
  return "";
}

void* CountingMemory::do_allocate(std::size_t bytes, std::size_t alignment) {
  if (allocations_left == 0) throw std::bad_alloc();
  --allocations_left;
  void* data = std::pmr::new_delete_resource()->allocate(bytes, alignment);
  in_use += bytes;
  peak = std::max(peak, in_use);
  return data;
}

void CountingMemory::do_deallocate(void* data, std::size_t bytes, std::size_t alignment) {
  in_use -= bytes;
  std::pmr::new_delete_resource()->deallocate(data, bytes, alignment);
}

}  // namespace testing
