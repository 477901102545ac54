#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <quantbin/host/layouts/layouts.hpp>
#include <quantbin/host/layouts/slots.hpp>
#include <utility>
#include <vector>

namespace quantbin::detail {
namespace {

/// Each task takes one run of rows. It knows where its cells go in a sparse column from the counts of the runs
/// before it, so the number of runs does not change the result.
class Transposer {
 public:
  Transposer(const Host& host, const GradientIndexView& index, Absent absent, double sparse_threshold)
      : host_(host),
        source_(index),
        features_(index.cuts.features),
        absent_(absent_bins(index.cuts, absent)),
        runs_(std::min<std::size_t>(host_.concurrency(), divide_up(source_.first_slot(source_.rows) + 1, 65'536))),
        cursors_(host_, runs_ * features_),
        bin_width_(local_bin_width(index.cuts)),
        id_width_(width_for(source_.rows)) {
    plan(sparse_threshold);
  }

  ColumnMatrixParts make() {
    place_runs();
    visit_width(bin_width_, [this](auto zero) {
      auto* bins = reinterpret_cast<decltype(zero)*>(parts_.bins.data());
      host_.parallel_for(runs_, [&](std::size_t run, unsigned) {
        if (source_.is_sparse()) return scatter(run, bins);
        transpose(run, bins);
      });
    });
    return std::move(parts_);
  }

 private:
  [[nodiscard]] std::uint64_t first_row(std::size_t run) const {
    return std::min(run * divide_up(source_.rows, runs_), source_.rows);
  }

  [[nodiscard]] std::uint64_t first_slot(std::uint32_t feature) const { return parts_.slot_offsets.data()[feature]; }
  [[nodiscard]] bool is_sparse(std::uint32_t feature) const {
    return first_slot(feature + 1) - first_slot(feature) < source_.rows;
  }

  void plan(double sparse_threshold) {
    parts_.slot_offsets = Buffer<std::uint64_t, Host>(host_, features_ + 1);
    parts_.row_id_offsets = Buffer<std::uint64_t, Host>(host_, features_ + 1);
    std::uint64_t* slots = parts_.slot_offsets.data();
    std::uint64_t* ids = parts_.row_id_offsets.data();
    slots[0] = ids[0] = 0;
    bool stores_missing = false;
    for (std::uint32_t f = 0; f < features_; ++f) {
      const std::uint64_t present =
          std::reduce(source_.hits + source_.cuts.offsets[f], source_.hits + source_.cuts.offsets[f + 1]);
      const std::uint64_t non_default =
          absent_[f] == missing_bin ? present : source_.rows - source_.hits[source_.cuts.offsets[f] + absent_[f]];
      const bool sparse = static_cast<double>(non_default) < sparse_threshold * static_cast<double>(source_.rows);
      slots[f + 1] = slots[f] + (sparse ? non_default : source_.rows);
      ids[f + 1] = ids[f] + (sparse ? non_default : 0);
      stores_missing = stores_missing || (present < source_.rows && !(sparse && absent_[f] == missing_bin));
    }
    parts_.bins = Buffer<std::byte, Host>(host_, slots[features_] * bin_width_);
    parts_.row_ids = Buffer<std::byte, Host>(host_, ids[features_] * id_width_);
    parts_.missing = Buffer<std::uint32_t, Host>(host_, stores_missing ? divide_up(slots[features_], 32) : 0);
    Host::zero(parts_.missing.data(), parts_.missing.bytes());
  }

  void place_runs() {
    Host::zero(cursors_.data(), cursors_.bytes());
    if (parts_.row_ids.size() == 0) return;
    host_.parallel_for(runs_ - 1, [this](std::size_t run, unsigned) {
      std::uint64_t* counts = cursors_.data() + (run + 1) * features_;
      for (std::uint64_t row = first_row(run), end = first_row(run + 1); row < end; ++row) {
        for_each_non_default(source_, row, absent_, [counts](std::uint32_t f, std::uint32_t) { ++counts[f]; });
      }
    });
    for (std::size_t at = features_; at < cursors_.size(); ++at) cursors_.data()[at] += cursors_.data()[at - features_];
  }

  template <class Bin>
  void put(Bin* bins, std::uint64_t slot, std::uint32_t bin) {
    bins[slot] = static_cast<Bin>(bin == missing_bin ? 0 : bin);
    if (bin == missing_bin) mark_missing(parts_.missing.data()[slot / 32], slot, true);
  }

  template <class Bin>
  void put_sparse(Bin* bins, std::size_t run, std::uint64_t row, std::uint32_t feature, std::uint32_t bin) {
    const std::uint64_t at = cursors_.data()[run * features_ + feature]++;
    put(bins, first_slot(feature) + at, bin);
    visit_width(id_width_, [&](auto zero) {
      using Id = decltype(zero);
      reinterpret_cast<Id*>(parts_.row_ids.data())[parts_.row_id_offsets.data()[feature] + at] = static_cast<Id>(row);
    });
  }

  /// Works through tiles whose rows stay in cache while each column takes its turn.
  template <class Bin>
  void transpose(std::size_t run, Bin* bins) {
    constexpr std::uint64_t tile_rows = 256;
    const auto* cells = static_cast<const Bin*>(source_.bins.data);
    const MissingBitmap missing = source_.missing;
    const std::uint64_t features = features_;
    for (std::uint64_t first = first_row(run); first < first_row(run + 1); first += tile_rows) {
      const std::uint64_t end = std::min(first + tile_rows, first_row(run + 1));
      for (std::uint32_t f = 0; f < features; ++f) {
        if (!is_sparse(f)) {
          copy_column(cells, first * features + f, end - first, bins, first_slot(f) + first);
          continue;
        }
        for (std::uint64_t row = first, slot = first * features + f; row < end; ++row, slot += features) {
          const std::uint32_t bin = missing[slot] ? missing_bin : static_cast<std::uint32_t>(cells[slot]);
          if (bin != absent_[f]) put_sparse(bins, run, row, f, bin);
        }
      }
    }
  }

  /// Copies `count` cells of one feature, from slot `from` of a dense index to slot `to` onward.
  template <class Bin>
  void copy_column(const Bin* cells, std::uint64_t from, std::uint64_t count, Bin* bins, std::uint64_t to) {
    const std::uint64_t step = features_;
    for (std::uint64_t i = 0; i < count; ++i) bins[to + i] = cells[from + i * step];
    const MissingBitmap missing = source_.missing;
    if (missing.words == nullptr || parts_.missing.size() == 0) return;
    for (const std::uint64_t end = to + count; to < end;) {
      const std::uint64_t index = to / 32;
      std::uint32_t word = 0;
      for (const std::uint64_t stop = std::min(end, 32 * index + 32); to < stop; ++to, from += step) {
        word |= static_cast<std::uint32_t>(missing[from]) << (to % 32);
      }
      if (word != 0) std::atomic_ref(parts_.missing.data()[index]).fetch_or(word, std::memory_order_relaxed);
    }
  }

  /// Fills dense columns with absent cells, and then overwrites those that the index stores.
  template <class Bin>
  void scatter(std::size_t run, Bin* bins) {
    const std::uint64_t first = first_row(run);
    const std::uint64_t end = first_row(run + 1);
    for (std::uint32_t f = 0; f < features_; ++f) {
      if (is_sparse(f)) continue;
      const bool full = absent_[f] == missing_bin && parts_.missing.size() == 0;
      for (std::uint64_t row = first; row < end; ++row) put(bins, first_slot(f) + row, full ? 0 : absent_[f]);
    }
    for (std::uint64_t row = first; row < end; ++row) {
      for_each_non_default(source_, row, absent_, [&](std::uint32_t f, std::uint32_t bin) {
        if (is_sparse(f)) return put_sparse(bins, run, row, f, bin);
        const std::uint64_t slot = first_slot(f) + row;
        if (absent_[f] == missing_bin && parts_.missing.size() != 0) {
          mark_missing(parts_.missing.data()[slot / 32], slot, false);
        }
        put(bins, slot, bin);
      });
    }
  }

  const Host& host_;
  GradientIndexView source_;
  std::uint32_t features_;
  std::vector<std::uint32_t> absent_;
  std::size_t runs_;
  Buffer<std::uint64_t, Host> cursors_;  ///< For each run and feature, the cells that come before its next.
  std::uint32_t bin_width_;
  std::uint32_t id_width_;
  ColumnMatrixParts parts_;
};

}  // namespace

ColumnMatrixParts make_column_matrix(const Host& policy, const GradientIndexView& index, Absent absent,
                                     double sparse_threshold) {
  return Transposer(policy, index, absent, sparse_threshold).make();
}

}  // namespace quantbin::detail
