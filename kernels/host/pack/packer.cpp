#include <algorithm>
#include <atomic>
#include <quantbin/algebra/symbols.hpp>
#include <quantbin/host/pack/bit_writer.hpp>
#include <quantbin/host/pack/cut_index.hpp>
#include <quantbin/host/pack/outside_adder.hpp>
#include <quantbin/host/read/fingerprint.hpp>
#include <quantbin/host/read/simd_symbols.hpp>
#include <quantbin/host/read/tile.hpp>
#include <ranges>

namespace quantbin::host {
namespace {

using detail::PackReport;
using detail::PackTarget;

constexpr std::uint64_t packed_task_cells = std::uint64_t{1} << 15U;
constexpr std::uint64_t sparse_step_cells = 2048;

/// A dense step has many rows, so that a feature's index serves many keys while it is in the cache. So that its symbols
/// stay there too, it has at most this many columns.
constexpr std::uint64_t most_step_cols = 1024;
constexpr std::uint64_t steps_in_task = 8;

struct Scratch {
  explicit Scratch(const Host& policy)
      : tiles(policy),
        sparse(policy),
        columns(policy),
        symbols(policy),
        bins(policy),
        offsets(policy),
        counters(policy) {}
  TileReader tiles;
  SparseReader sparse;
  Buffer<std::byte, Host> columns;
  Buffer<std::uint32_t, Host> symbols;
  Buffer<std::uint32_t, Host> bins;
  Buffer<std::uint64_t, Host> offsets;
  OwnCounters counters;
};

PackReport operator+(PackReport left, PackReport right) {
  return {left.missing || right.missing, left.unseen + right.unseen};
}

}  // namespace

struct PackerState {
  PackerState(const Host& policy, const CutsView& its_cuts, const detail::AbsentBins& absent)
      : cuts(its_cuts),
        index(policy, its_cuts),
        absent_bins(policy, absent.bins),
        threads(policy),
        lacking_zero(absent.unseen) {}

  [[nodiscard]] bool is_categorical(std::uint64_t feature) const {
    return cuts.types[feature].kind == FeatureKind::categorical;
  }

  /// Writes each cell's bin, or else the null symbol.
  template <class Key>
  PackReport bin_piece(const BatchView& batch, const ColumnPiece<Key>& piece, std::uint32_t null_symbol,
                       std::uint32_t* bins, OutsideAdder& outside) const {
    const std::span<const Key> keys = piece.keys;
    PackReport report{.missing = piece.missing != 0};
    const auto feature = static_cast<std::uint32_t>(piece.col);
    const bool rounds = detail::may_round_to_missing(cuts, feature, batch.domain(feature));
    if (!rounds) {
      if (is_categorical(feature)) {
        index.find_categories(feature, keys, bins);
      } else {
        index.search(piece.col, keys, bins);
        outside.add_beyond_range(piece);
      }
      // Keys that look missing may be the largest integer's, and are then told apart below.
      if (piece.missing == 0 || overwrite_marked(keys, null_symbol, bins) == piece.missing) {
        if (!is_categorical(feature)) return report;
        const std::size_t unseen = overwrite_marked<std::uint32_t>({bins, keys.size()}, null_symbol, bins);
        outside.add_unseen(piece.col, unseen);
        return {report.missing || unseen != 0, unseen};
      }
    }
    index.search(piece.col, keys, bins);
    const ColumnView column = batch.column(piece.col);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (!is_missing(keys[i], column, piece.first_row + i, *cuts.missing) &&
          !(rounds && detail::is_missing_in(cuts, feature, {keys[i], Domain::f64}))) {
        if (rounds) outside.add_beyond_range(feature, keys[i]);
        if (is_categorical(feature)) bins[i] = index.category_bin(feature, keys[i], bins[i]);
        if (bins[i] != missing_bin) continue;
        ++report.unseen;
      }
      bins[i] = null_symbol;
      report.missing = true;
    }
    outside.add_unseen(piece.col, report.unseen);
    return report;
  }

  /// Bins a dense or columnar batch's rows a column at a time, and then turns the columns into rows.
  template <class Symbol>
  PackReport pack_dense(const ChunkedBatch& batch, TileRange range, const PackTarget& target,
                        const BatchFingerprint& fingerprint, Scratch& scratch, OutsideAdder& outside) const {
    constexpr std::size_t side = symbol_block_bytes / sizeof(Symbol);
    const std::size_t rows = detail::divide_up(range.rows, side) * side;
    const std::size_t pitch = column_pitch(rows * sizeof(Symbol)) / sizeof(Symbol);
    auto* columns = reinterpret_cast<Symbol*>(scratch.columns.ensure((range.cols + side) * pitch * sizeof(Symbol)));
    std::uint32_t* bins = scratch.bins.ensure(TileReader::piece_rows);
    PackReport report;
    scratch.tiles.for_each_part(batch, range, [&](const BatchView& part, TileRange own, std::uint64_t first_of_all) {
      Symbol* corner = columns + (first_of_all - range.first_row);
      scratch.tiles.read(part, own, *cuts.missing, fingerprint, [&](const auto& piece) {
        report = report + bin_piece(part, piece, target.format.null_symbol, bins, outside);
        narrow_bins({bins, piece.keys.size()},
                    corner + (piece.col - range.first_col) * pitch + (piece.first_row - own.first_row));
      });
    });
    if (range.cols == 1) {
      write_symbols(std::span(columns, range.rows), target, range.first_row);
      return report;
    }
    // A few rows at a time stay in the cache until they are written.
    const RowBlocks bands(range.rows, 1, std::max<std::size_t>(8192 / range.cols / 64, 1) * 64);
    auto* symbols =
        reinterpret_cast<Symbol*>(scratch.symbols.ensure(std::min(bands.block_rows, rows) * range.cols + side));
    for (std::size_t band = 0; band < bands.count(); ++band) {
      columns_to_rows(columns + bands.first(band), pitch, bands.size(band), range.cols, symbols);
      const std::size_t together = range.cols == batch.cols() ? bands.size(band) : 1;
      for (std::size_t row = 0; row < bands.size(band); row += together) {
        write_symbols(std::span(symbols + row * range.cols, together * range.cols), target,
                      range.first_row + bands.first(band) + row, range.first_col);
      }
    }
    return report;
  }

  /// Finds the bins of the loaded entries, and returns how many of the rows' cells are unseen categories.
  template <class Key>
  std::uint64_t bin_entries(const SparseReader& reader, Domain domain, std::size_t rows, std::uint32_t* bins,
                            OutsideAdder& outside) const {
    const std::size_t entries = reader.row_start(rows);
    for (std::size_t first = 0; first < entries; first += scattered_keys) {
      const std::span keys(reader.keys<Key>() + first, std::min(scattered_keys, entries - first));
      reader.prefetch_next(first, first + keys.size());
      index.search(reader.features() + first, keys, bins + first);
    }
    std::uint64_t unseen = rows * lacking_zero;
    const auto add_unseen = [&](std::uint32_t feature, std::uint64_t amount) {
      unseen += amount;
      outside.add_unseen(feature, amount);
    };
    const bool rounds = domain == Domain::f64 && any_rounds_to_missing;
    const bool only_nans = detail::is_floating(domain) && !any_categorical && !rounds;
    if (only_nans && reader.has_missing()) overwrite_marked(std::span(reader.keys<Key>(), entries), missing_bin, bins);
    for (std::size_t i = 0; !only_nans && (reader.has_missing() || any_categorical || rounds) && i < entries; ++i) {
      const std::uint32_t feature = reader.features()[i];
      if (reader.is_missing<Key>(i) ||
          (rounds && detail::is_missing_in(cuts, feature, {reader.keys<Key>()[i], domain}))) {
        bins[i] = missing_bin;
      } else if (is_categorical(feature)) {
        bins[i] = index.category_bin(feature, reader.keys<Key>()[i], bins[i]);
        if (bins[i] == missing_bin) add_unseen(feature, 1);
      }
      if (lacking_zero != 0 && absent_bins.data()[feature] == missing_bin) add_unseen(feature, ~std::uint64_t{0});
    }
    const std::uint64_t zero = detail::zero_key(domain);
    outside.add_beyond_range(reader.features(), std::span(reader.keys<Key>(), entries), bins,
                             absent_bins.size() == 0 ? nullptr : &zero);
    return unseen;
  }

  /// Lays out the loaded rows' bins, which it overwrites, as rows of a sparse format. Rows may be short, so each loop
  /// takes them all.
  void lay_out_sparse(std::size_t rows, const EllpackView& target, std::uint32_t* bins, std::uint32_t* out,
                      Scratch& scratch) const {
    const SparseReader& reader = scratch.sparse;
    const EllpackView page = target;  // No store can change a copy, so it stays in registers.
    const std::uint32_t* features = reader.features();
    const std::size_t entries = reader.row_start(rows);
    std::uint64_t* offsets = scratch.offsets.ensure(entries + rows + 2);
    for (std::size_t row = 0; row <= rows; ++row) offsets[row] = reader.row_start(row);
    if (page.format.layout == EllpackLayout::sparse_zero) {
      for (std::size_t i = 0; i < entries; ++i) bins[i] = detail::sparse_symbol(page, features[i], bins[i]);
    } else if (all_within<std::uint32_t>({bins, entries}, 0, missing_bin - 1)) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < entries; ++i) bins[i] += page.cuts.offsets[features[i]];
    } else {
      std::uint64_t* kept_before = offsets + rows + 1;
      std::uint64_t kept = 0;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < entries; ++i) {
        const std::uint32_t bin = bins[i];
        kept_before[i] = kept;
        bins[kept] = page.cuts.offsets[features[i]] + bin;
        kept += bin != missing_bin ? 1 : 0;
      }
      kept_before[entries] = kept;
      for (std::size_t row = 0; row <= rows; ++row) offsets[row] = kept_before[offsets[row]];
    }
    if (pad_rows(bins, {offsets, rows + 1}, page.format.stride, page.format.null_symbol, out)) return;
    for (std::size_t row = 0; row < rows; ++row, out += page.format.stride)
      std::sort(out, out + (offsets[row + 1] - offsets[row]));
  }

  /// Writes the symbols of the loaded rows.
  template <class Key>
  PackReport bin_sparse(std::size_t rows, Domain domain, const EllpackFormat& format, std::uint32_t* out,
                        Scratch& scratch, OutsideAdder& outside) const {
    const SparseReader& reader = scratch.sparse;
    std::uint32_t* bins = scratch.bins.ensure(reader.row_start(rows) + format.stride + spare_lanes);
    PackReport report{.unseen = bin_entries<Key>(reader, domain, rows, bins, outside)};
    const EllpackView target{.format = format, .cuts = cuts};
    if (format.is_sparse()) {
      lay_out_sparse(rows, target, bins, out, scratch);
      return report;
    }
    for (std::size_t row = 0; row < rows; ++row) {
      const std::span symbols(out + row * format.stride, format.stride);
      detail::RowWriter writer(target, absent_bins.data(), symbols.data());
      for (std::size_t i = reader.row_start(row), last = reader.row_start(row + 1); i < last; ++i) {
        writer.put(reader.features()[i], bins[i]);
      }
      report.missing = report.missing || std::ranges::find(symbols, format.null_symbol) != symbols.end();
    }
    return report;
  }

  PackReport pack_step(const ChunkedBatch& batch, TileRange range, const PackTarget& target,
                       const BatchFingerprint& fingerprint, Scratch& scratch, OutsideAdder& outside) const {
    const EllpackFormat& format = target.format;
    if (batch.front().layout != BatchLayout::sparse) {
      if (range.cols == 0) return {};
      if (format.bits <= 8) return pack_dense<std::uint8_t>(batch, range, target, fingerprint, scratch, outside);
      if (format.bits <= 16) return pack_dense<std::uint16_t>(batch, range, target, fingerprint, scratch, outside);
      return pack_dense<std::uint32_t>(batch, range, target, fingerprint, scratch, outside);
    }
    const std::span symbols(scratch.symbols.ensure(range.rows * format.stride + spare_lanes),
                            range.rows * format.stride);
    PackReport report;
    batch.for_each_chunk(range.first_row, range.rows, [&](ChunkRows rows) {
      scratch.sparse.load(*rows.batch, rows.first, rows.count, *cuts.missing);
      scratch.sparse.add_to(fingerprint);
      std::uint32_t* out = symbols.data() + (rows.first_of_all - range.first_row) * format.stride;
      report = report + visit_key(batch.domain(0), [&]<class Key>(Key) {
                 return bin_sparse<Key>(rows.count, batch.domain(0), format, out, scratch, outside);
               });
    });
    write_symbols(symbols, target, range.first_row);
    return report;
  }

  PackReport pack(const ChunkedBatch& batch, const PackTarget& target, const BatchFingerprint& fingerprint);

  CutsView cuts;
  CutIndex index;
  Buffer<std::uint32_t, Host> absent_bins;
  PerThread<Scratch> threads;
  std::uint32_t lacking_zero;
  bool any_categorical = std::ranges::any_of(std::span(cuts.types, cuts.features),
                                             [](FeatureType type) { return type.kind == FeatureKind::categorical; });
  bool any_rounds_to_missing = std::ranges::any_of(std::views::iota(0U, cuts.features), [this](std::uint32_t feature) {
    return detail::may_round_to_missing(cuts, feature, Domain::f64);
  });
};

PackReport PackerState::pack(const ChunkedBatch& batch, const PackTarget& target, const BatchFingerprint& fingerprint) {
  const std::uint64_t stride = target.format.stride;
  const Host& policy = absent_bins.policy();
  // Sparse rows go a few at a time, which leaves the cache to the trees.
  const bool sparse = batch.front().layout == BatchLayout::sparse;
  const std::uint64_t shared_out =
      batch.rows() * stride <= packed_task_cells
          ? packed_task_cells
          : std::max(batch.rows() * stride / (2 * policy.concurrency()), packed_task_cells);
  const std::uint64_t col_blocks =
      sparse ? 1 : std::max<std::uint64_t>(detail::divide_up(batch.cols(), most_step_cols), 1);
  const std::uint64_t step_cols = sparse ? stride : detail::divide_up(batch.cols(), col_blocks);
  const std::uint64_t dense_cells =
      std::min(std::max(TileReader::piece_rows * step_cols, packed_task_cells / 2), shared_out);
  RowBlocks steps(batch.rows(), step_cols, sparse ? sparse_step_cells : dense_cells);
  if (!sparse && steps.block_rows > 32 && steps.count() > 1) steps.block_rows -= steps.block_rows % 32;
  const RowBlocks tasks(steps.count(), 1,
                        sparse ? std::clamp<std::uint64_t>(steps.count() / (2 * policy.concurrency()),
                                                           steps_in_task / 2, 4 * steps_in_task)
                               : std::clamp<std::uint64_t>(shared_out / dense_cells / 4, 1, steps_in_task));
  const std::uint64_t chunks = std::min<std::uint64_t>(batch.chunks(), batch.rows() / StackedRows::long_chunk_rows + 1);
  index.prepare(batch, std::max<std::uint64_t>(steps.count(), batch.rows() / TileReader::piece_rows) + chunks - 1);
  std::atomic<bool> missing = false;
  std::atomic<std::uint64_t> unseen = 0;
  const bool counts_apart = sparse && target.outside.counters != nullptr && policy.ledger() == nullptr &&
                            cuts.features <= OwnCounters::most_features;
  threads.for_each_made([](Scratch& scratch) { scratch.counters.move_to(nullptr); });  // Those of a call that failed.
  threads.parallel_for(col_blocks * tasks.count(), [&](std::size_t at, Scratch& scratch) {
    const std::size_t task = at % tasks.count();
    const std::uint64_t first_col = batch.cols() * (at / tasks.count()) / col_blocks;
    const std::uint64_t cols = batch.cols() * (at / tasks.count() + 1) / col_blocks - first_col;
    PackReport report;
    OutsideAdder outside{target.outside, counts_apart ? &scratch.counters.cover(cuts.features) : nullptr};
    for (std::size_t step = tasks.first(task); step < tasks.first(task) + tasks.size(task); ++step) {
      if (missing && target.format.layout == EllpackLayout::dense && !fingerprint.is_wanted()) return;
      report = report + pack_step(batch, {steps.first(step), steps.size(step), first_col, cols}, target, fingerprint,
                                  scratch, outside);
      if (report.missing && !missing) missing = true;
    }
    outside.cache.flush();
    if (report.unseen != 0) unseen += report.unseen;
  });
  threads.for_each_made([&](Scratch& scratch) { scratch.counters.move_to(target.outside.counters); });
  return {missing, unseen};
}

}  // namespace quantbin::host

namespace quantbin::detail {

using namespace host;

template <>
struct Packer<Host>::State : PackerState {
  using PackerState::PackerState;
};

template <>
Packer<Host>::Packer(const Host& policy, const CutsView& on_host, const CutsView& /*resident*/, Absent absent)
    : state_(std::make_unique<State>(policy, on_host, AbsentBins(on_host, absent))) {}

template <>
Packer<Host>::Packer(Packer&&) noexcept = default;

template <>
Packer<Host>& Packer<Host>::operator=(Packer&&) noexcept = default;

template <>
Packer<Host>::~Packer() = default;

template <>
PackReport Packer<Host>::pack(const BatchView& batch, const PackTarget& target, FingerprintTarget fingerprint) {
  return state_->pack(ChunkedBatch(batch), target, BatchFingerprint(fingerprint, batch));
}

template <>
PackReport Packer<Host>::pack_together(std::span<const BatchView> batches, const PackTarget& target) {
  return state_->pack(ChunkedBatch(batches), target, {});
}

template <>
void Packer<Host>::recode(const Host& policy, const EllpackView& source, std::uint64_t rows,
                          const std::uint64_t* selection, const PackTarget& target) {
  const std::uint32_t stride = target.format.stride;
  const EllpackView shape{.format = target.format, .cuts = source.cuts};
  const RowBlocks blocks(rows, stride, packed_task_cells);
  using Symbols = Buffer<std::uint32_t, Host>;
  PerThread<Symbols>(policy).parallel_for(blocks.count(), [&](std::size_t block, Symbols& scratch) {
    const std::span symbols(scratch.ensure(blocks.size(block) * stride), blocks.size(block) * stride);
    for (std::size_t i = 0; i < blocks.size(block); ++i) {
      const std::uint64_t row = blocks.first(block) + i;
      recode_row(source, selection == nullptr ? row : selection[row], shape, symbols.data() + i * stride);
    }
    write_symbols(symbols, target, blocks.first(block));
  });
}

}  // namespace quantbin::detail
