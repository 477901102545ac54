module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <quantbin/algebra/unpack.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/encoding.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/source.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

module quantbin.exports;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;

namespace quantbin {
namespace {

using detail::encoded;

/// Few enough for a block of rows to stay in the cache while it is written a column at a time.
constexpr std::uint64_t encoded_block_cells = 4096;

/// Calls `visit(first, last)` for blocks of rows, in parallel.
template <class Visit>
void for_row_blocks(const Host& policy, std::uint64_t rows, std::uint64_t cells, const Visit& visit) {
  if (rows == 0) return;
  const std::uint64_t block_rows = std::max<std::uint64_t>(encoded_block_cells / (cells / rows + 1), 16);
  policy.parallel_for(detail::divide_up(rows, block_rows), [&](std::size_t block, unsigned) {
    visit(block * block_rows, std::min((block + 1) * block_rows, rows));
  });
}

/// Calls `visit(place, feature, bin, value)` for each entry of a sparse batch, in parallel, once `make_room` has been
/// told how many there are.
template <class MakeRoom, class Visit>
void for_each_entry(const Host& policy, const BatchView& batch, const Cuts& cuts, const MakeRoom& make_room,
                    const Visit& visit) {
  if (batch.layout != BatchLayout::sparse || batch.space != MemorySpace::host)
    throw UsageError("only a sparse batch in host memory has entries to bin");
  static_cast<void>(detail::bins_to_encode(policy, batch, cuts));
  const std::uint64_t entries = detail::entries_in(batch);
  make_room(entries);
  const SparseView& cells = batch.sparse;
  for_row_blocks(policy, batch.rows, entries, [&](std::uint64_t first, std::uint64_t last) {
    const auto start = cells.offsets.as<std::uint64_t>(0);
    const auto end = cells.offsets.as<std::uint64_t>(last);
    detail::visit_type(cells.values.type, [&]<class T>(T) {
      for (auto at = cells.offsets.as<std::uint64_t>(first); at < end; ++at) {
        const auto feature = cells.indices.as<std::uint32_t>(at);
        const T value = cells.values.at<T>(at);
        visit(at - start, feature, cuts.view().bin(feature, value), value);
      }
    });
  });
}

}  // namespace

std::vector<std::uint32_t> entry_bins(const Host& policy, const BatchView& batch, const Cuts& cuts) {
  std::vector<std::uint32_t> bins;
  for_each_entry(
      policy, batch, cuts, [&](std::uint64_t entries) { bins.resize(entries); },
      [&](std::uint64_t at, std::uint32_t, std::uint32_t bin, auto) { bins[at] = bin; });
  return bins;
}

template <detail::FloatOrDouble Real>
Encoder<Real>::Encoder(Cuts cuts)
    : cuts_(std::move(cuts)),
      can_stay_sparse_(std::is_same_v<Real, float>
                           ? cuts_.absent() == Absent::missing
                           : cuts_.absent() == Absent::zero || detail::has_missing_absent_cells(cuts_)) {
  ranges_.reserve(cuts_.total_bins());
  for (std::uint32_t f = 0; f < cuts_.features(); ++f) {
    if (cuts_.kind(f) == FeatureKind::numeric) {
      add_numeric_ranges(f);
    } else {
      for (const std::uint32_t code : category_codes(cuts_, f))
        ranges_.push_back({static_cast<Real>(code), static_cast<Real>(code)});
      if (std::is_same_v<Real, double> && !detail::codes_are_values(cuts_, f)) can_stay_sparse_ = false;
    }
  }
}

template <detail::FloatOrDouble Real>
void Encoder<Real>::add_numeric_ranges(std::uint32_t feature) {
  constexpr Real infinity = std::numeric_limits<Real>::infinity();
  const bool zero_is_absent = detail::lightgbm_missing(cuts_, feature) == detail::LightgbmMissing::as_zero;
  // XGBoost and CatBoost are trained on the encoded rows and not on our bins, so there a plain number can stay.
  if (std::is_same_v<Real, float> && cuts_.time_kind(feature) == TimeKind::none) {
    ranges_.resize(ranges_.size() + cuts_.bins(feature), {-infinity, infinity, zero_is_absent});
    return;
  }
  BridgeLosses losses;
  const detail::TrainerBins<Real> theirs(cuts_, feature, losses);
  for (const std::uint32_t bin : theirs.bin_of) {
    Range range{bin == 0 ? -infinity : theirs.cuts[bin - 1],
                bin == theirs.cuts.size() ? infinity : detail::step(theirs.cuts[bin], -1)};
    if constexpr (std::is_same_v<Real, double>) {
      constexpr double most = detail::lightgbm_most_threshold;
      constexpr double zero = detail::lightgbm_zero_range;
      if (range.low <= most && range.high > -most)
        range = {std::max(range.low, detail::step(-most, 1)), std::min(range.high, most)};
      if (range.high == -zero) range.high = std::max(range.low, detail::step(-zero, -1));
      if (zero_is_absent && zero < cuts_.stats(feature).minimum && range.high > zero)
        range.low = std::max(range.low, detail::step(zero, 1));
      range.zero_is_absent = zero_is_absent;
    }
    ranges_.push_back(range);
  }
}

template <detail::FloatOrDouble Real>
void Encoder<Real>::check_room(std::uint64_t given, std::uint64_t needed) {
  if (given != needed)
    throw UsageError(detail::message("there is room for {} values, but the batch has {}", given, needed));
}

template <detail::FloatOrDouble Real>
auto Encoder<Real>::ranges_of(std::uint32_t feature) const -> const Range* {
  return ranges_.data() + cuts_.view().offsets[feature];
}

template <detail::FloatOrDouble Real>
void Encoder<Real>::encode_on_host(const Host& policy, const BatchView& batch, std::span<Real> out) const {
  const CutsView& cuts = cuts_.view();
  check_room(out.size(), batch.rows * cuts.features);
  if (batch.layout == BatchLayout::sparse) {
    std::vector<Real> entries(detail::entries_in(batch));
    encode_entries(policy, batch, entries);
    std::vector<Real> absent(cuts.features);
    for (std::uint32_t f = 0; f < cuts.features; ++f)
      absent[f] = encoded(ranges_of(f), cuts_.absent() == Absent::zero ? cuts.bin(f, 0) : missing_bin, Real{0});
    const SparseView& cells = batch.sparse;
    for_row_blocks(policy, batch.rows, out.size(), [&](std::uint64_t first, std::uint64_t last) {
      const auto start = cells.offsets.as<std::uint64_t>(0);
      for (std::uint64_t row = first; row < last; ++row) {
        const std::span<Real> own = out.subspan(row * cuts.features, cuts.features);
        std::ranges::copy(absent, own.begin());
        for (auto at = cells.offsets.as<std::uint64_t>(row); at < cells.offsets.as<std::uint64_t>(row + 1); ++at)
          own[cells.indices.as<std::uint64_t>(at)] = entries[at - start];
      }
    });
    return;
  }
  const Ellpack<Host> page = detail::bins_to_encode(policy, batch, cuts_);
  const EllpackView bins = page.view();
  detail::TimeColumns times;
  const BatchView cells = times.apply(
      batch, [&](std::uint64_t col) { return detail::counts_in_ticks(cuts, static_cast<std::uint32_t>(col)); });
  for_row_blocks(policy, batch.rows, out.size(), [&](std::uint64_t first, std::uint64_t last) {
    const std::uint64_t width = cuts.features;
    for (std::uint32_t f = 0; f < width; ++f) {
      const auto write = [&](const auto& value_at) {
        // No store can change copies, so they stay in registers.
        const detail::DenseCells own_bins(bins);
        const Range* ranges = ranges_of(f);
        Real* own_out = out.data();
        for (std::uint64_t row = first, cell = first * width + f; row < last; ++row, cell += width)
          own_out[cell] = encoded_cell(ranges, own_bins.bin(cell), value_at(row));
      };
      const ColumnView column = cells.column(f);
      if (column.holds_text()) {
        write([](std::uint64_t) { return Real{0}; });
        continue;
      }
      detail::visit_type(column.values.type, [&]<class T>(T) {
        write([values = column.values](std::uint64_t row) { return detail::convert_to<Real>(values.at<T>(row)); });
      });
    }
  });
}

template <detail::FloatOrDouble Real>
void Encoder<Real>::encode_entries(const Host& policy, const BatchView& batch, std::span<Real> out) const {
  for_each_entry(
      policy, batch, cuts_, [&](std::uint64_t entries) { check_room(out.size(), entries); },
      [&](std::uint64_t at, std::uint32_t feature, std::uint32_t bin, auto value) {
        out[at] = encoded(ranges_of(feature), bin, detail::convert_to<Real>(value));
      });
}

template <detail::FloatOrDouble Real>
std::vector<Real> Encoder<Real>::bin_ends(BinEnd end) const {
  const Real far = end == BinEnd::lowest ? std::numeric_limits<Real>::lowest() : std::numeric_limits<Real>::max();
  std::vector<Real> ends;
  ends.reserve(cuts_.total_bins());
  for (std::uint32_t f = 0; f < cuts_.features(); ++f) {
    if (std::is_same_v<Real, double> || cuts_.kind(f) == FeatureKind::categorical) {
      for (std::uint32_t bin = 0; bin < cuts_.bins(f); ++bin) ends.push_back(encoded(ranges_of(f), bin, far));
      continue;
    }
    // Floats have no ranges, since a plain number stays as it is.
    BridgeLosses losses;
    const detail::TrainerBins<Real> theirs(cuts_, f, losses);
    for (const std::uint32_t bin : theirs.bin_of) {
      if (end == BinEnd::lowest) ends.push_back(bin == 0 ? far : theirs.cuts[bin - 1]);
      if (end == BinEnd::highest) ends.push_back(bin == theirs.cuts.size() ? far : detail::step(theirs.cuts[bin], -1));
    }
  }
  return ends;
}

template <detail::FloatOrDouble Real>
std::vector<Real> Encoder<Real>::encode_all(detail::SourceRef source) const {
  std::vector<Real> rows;
  source.for_each_batch([&](const BatchView& batch) {
    const std::size_t done = rows.size();
    rows.resize(done + batch.rows * cuts_.features());
    encode_rows(Host(), batch, std::span(rows).subspan(done));
  });
  return rows;
}

template class Encoder<float>;
template class Encoder<double>;

template <detail::FloatOrDouble Real>
BinEncoder<Real>::BinEncoder(const Cuts& cuts, BinEnd end) : cuts_(cuts) {
  const Encoder<Real> encoder(cuts);
  ends_ = encoder.bin_ends(end);
  can_stay_sparse_ = encoder.can_stay_sparse();
}

template <detail::FloatOrDouble Real>
void BinEncoder<Real>::check(const Ellpack<Host>& page, std::uint64_t first, std::uint64_t count) const {
  if (!page.cuts().same_bins(cuts_)) throw UsageError("the page has other cuts than the encoder");
  if (first > page.rows() || count > page.rows() - first)
    throw UsageError(detail::message("the page has {} rows, and so not {} from row {}", page.rows(), count, first));
}

template <detail::FloatOrDouble Real>
std::vector<Real> BinEncoder<Real>::rows(const Ellpack<Host>& page, std::uint64_t first, std::uint64_t count) const {
  check(page, first, count);
  const EllpackView bins = page.view();
  const auto value = [&](std::uint32_t f, std::uint32_t bin) {
    return bin == missing_bin ? std::numeric_limits<Real>::quiet_NaN() : ends_[bins.cuts.offsets[f] + bin];
  };
  std::vector<Real> absent;
  for (std::uint32_t f = 0; bins.format.is_sparse() && f < page.features(); ++f)
    absent.push_back(value(f, bins.absent_bin(f)));
  std::vector<Real> values(count * page.features());
  for_row_blocks(page.policy(), count, values.size(), [&](std::uint64_t row, std::uint64_t last) {
    for (; row < last; ++row) {
      Real* own = values.data() + row * page.features();
      std::ranges::copy(absent, own);
      bins.for_each_stored(first + row, [&](std::uint32_t f, std::uint32_t bin) { own[f] = value(f, bin); });
    }
  });
  return values;
}

template <detail::FloatOrDouble Real>
SparseValues<Real> BinEncoder<Real>::sparse_rows(const Ellpack<Host>& page, std::uint64_t first,
                                                 std::uint64_t count) const {
  check(page, first, count);
  const EllpackView bins = page.view();
  SparseValues<Real> table{.offsets = {0}};
  for (std::uint64_t row = first; row < first + count; ++row) {
    bins.for_each_stored(row, [&](std::uint32_t f, std::uint32_t bin) {
      if (bin == missing_bin && cuts_.absent() == Absent::missing) return;
      table.indices.push_back(f);
      table.values.push_back(bin == missing_bin ? std::numeric_limits<Real>::quiet_NaN()
                                                : ends_[bins.cuts.offsets[f] + bin]);
    });
    table.offsets.push_back(table.values.size());
  }
  return table;
}

template class BinEncoder<float>;
template class BinEncoder<double>;

}  // namespace quantbin
