#include <quantbin/api/slice.hpp>
#include <quantbin/cuda/pack/pack_kernels.cuh>
#include <quantbin/cuda/read/fingerprint.hpp>

namespace quantbin::gpu {
namespace {

using detail::FingerprintTarget;
using detail::PackTarget;

/// Has `fill(first_row, rows, symbols)` write unpacked symbols a chunk at a time, and packs them into the target.
template <class Symbol, class Fill>
void pack_in_chunks(const Cuda& policy, std::uint64_t rows, const PackTarget& target, const Fill& fill) {
  const EllpackFormat& format = target.format;
  if (rows == 0 || format.stride == 0) return;
  const std::uint64_t capacity =
      std::min<std::uint64_t>(policy.options().scratch_bytes / 2 / sizeof(Symbol), 1U << 26U);
  const std::uint64_t step = std::clamp<std::uint64_t>(capacity / format.stride, 1, rows);
  DeviceBuffer<Symbol> symbols(policy, step * format.stride + 2 * symbol_group);
  for (std::uint64_t first = 0; first < rows; first += step) {
    const std::uint64_t count = std::min(step, rows - first);
    const std::uint64_t place = (target.first_row + first) * format.stride;
    const auto skipped = static_cast<std::uint32_t>(place % symbol_group);
    const auto last = static_cast<std::uint32_t>(skipped + count * format.stride);
    fill(first, count, symbols.data() + skipped);
    launch(policy, pack_words<Symbol>,
           {detail::divide_up(last, block_threads * symbol_group), block_threads,
            block_threads * format.bits * sizeof(std::uint32_t)},
           symbols.data(), skipped, last, format.bits, target.words + place / symbol_group * format.bits);
  }
}

template <class Out, bool... Chosen>
auto float_kernel() {
  return bin_float_rows<Out, Chosen...>;
}

/// The kernel whose template arguments are these flags.
template <class Out, bool... Chosen, class... Flags>
auto float_kernel(bool flag, Flags... rest) {
  return flag ? float_kernel<Out, Chosen..., true>(rest...) : float_kernel<Out, Chosen..., false>(rest...);
}

/// Whether the cells are floats, each right after the one to its left.
bool has_float_rows(const BatchView& batch) {
  const ArrayView first = batch.column(0).values;
  if (batch.layout == BatchLayout::dense)
    return first.type == ElementType::f32 && batch.dense.column_stride == sizeof(float);
  const auto* next = static_cast<const float*>(first.data);
  return std::ranges::all_of(batch.columns, [&](const ColumnView& column) {
    return column.values.type == ElementType::f32 && column.values.data == next++;
  });
}

}  // namespace

struct PackerState {
  PackerState(const Cuda& its_policy, const CutsView& on_host, const CutsView& resident,
              const detail::AbsentBins& absent)
      : policy(its_policy),
        missing(*on_host.missing),
        cuts(resident),
        absent_bins(upload<std::uint32_t>(policy, absent.bins)),
        lacking_zero(absent.unseen),
        counters(zeroed<PackCounters>(policy, 1)),
        float_cuts(policy),
        total_bins(on_host.offsets[on_host.features]),
        tree_memory(policy),
        float_missing(mapped<std::uint32_t>(policy, 1)) {
    for (std::uint32_t f = 0; f < on_host.features; ++f) {
      all_numeric = all_numeric && on_host.types[f].kind == FeatureKind::numeric;
      most_bins = std::max(most_bins, on_host.bins(f));
    }
  }

  /// The arranged cuts take a KiB for each feature, which only a batch of as many cells repays.
  [[nodiscard]] bool suits_float_kernel(const BatchView& batch) const {
    return all_numeric && most_bins <= float_bins && (batch.rows >= float_bins || batch.cols <= 4096) &&
           has_float_rows(batch);
  }

  template <class Out>
  void bin_dense(const BatchView& batch, const PackTarget& target, Out* symbols, FingerprintTarget fingerprint) {
    const BinTask<Out> task{
        cuts, target.format.null_symbol, symbols, counters.data(), float_missing.data(), fingerprint, target.outside};
    if constexpr (sizeof(Out) <= 2) {
      if (suits_float_kernel(batch)) {
        if (float_cuts.size() == 0) {
          float_cuts.ensure(detail::divide_up(cuts.features, 32) * 32 * float_bins);
          for_each(policy, float_cuts.size(), ArrangeFloatCuts{cuts, float_cuts.data()});
        }
        const bool marked = batch.layout == BatchLayout::columns || has_marked_floats(batch, missing);
        const auto kernel = float_kernel<Out>(fingerprint.sum != nullptr, target.outside.counters != nullptr, marked);
        const CellsOwner owner(policy, batch, missing);
        // Where a narrow last group makes many of the blocks quick, shorter bands even the work out.
        const bool uneven = batch.cols > 32 && batch.cols < 256 && (batch.cols - 1) % 32 < 16;
        const Bands bands = deal_rows(policy, kernel, float_threads, 0, batch, uneven ? 4 : 16);
        return launch(policy, kernel, {bands.blocks, float_threads}, owner.cells(), batch.rows, float_cuts.data(),
                      bands.rows, task);
      }
    }
    counted.reset();
    visit_key(has_wide_keys(batch), [&]<class Key>(Key) {
      launch_banked<Key>(policy, bin_any_rows<Key, Out>, batch, missing, most_bins, task);
    });
  }

  /// Symbols as wide as `Out` go straight into the page.
  template <class Out>
  void pack_dense(const BatchView& batch, const PackTarget& target, FingerprintTarget fingerprint) {
    if (target.format.bits == 8 * sizeof(Out)) {
      return bin_dense(batch, target, reinterpret_cast<Out*>(target.words) + target.first_row * target.format.stride,
                       fingerprint);
    }
    std::vector<ColumnView> columns;
    pack_in_chunks<Out>(policy, batch.rows, target, [&](std::uint64_t first, std::uint64_t rows, Out* symbols) {
      bin_dense(detail::slice_rows(batch, first, rows, columns), target, symbols, fingerprint.from(first));
    });
  }

  void pack_sparse(const BatchView& batch, const PackTarget& target) {
    counted.reset();
    if (tree.spans == nullptr && !has_wide_keys(batch) && batch.sparse.values.size >= total_bins) {
      tree = build_tree(cuts, total_bins, batch.domain(0), tree_memory);
    }
    const auto bin_rows = [&](std::uint64_t first, std::uint64_t rows, std::uint32_t* symbols) {
      SparseBinning task{batch.sparse,
                         {.format = target.format, .cuts = cuts},
                         absent_bins.data(),
                         lacking_zero,
                         symbols,
                         counters.data(),
                         target.outside,
                         tree};
      task.sparse.offsets = task.sparse.offsets.slice(first, rows + 1);
      if (!target.format.is_sparse()) return for_each_row(policy, rows, BinSparseRows{task});
      DeviceBuffer<std::uint32_t> disordered = zeroed<std::uint32_t>(policy, 1);
      for_each_row(policy, rows * target.format.stride, BinSparseSlots{task, disordered.data()});
      for_each_row(policy, rows, OrderSparseRows{disordered.data(), target.format, symbols});
    };
    pack_in_chunks<std::uint32_t>(policy, batch.rows, target, bin_rows);
  }

  Cuda policy;
  detail::MissingKeys missing;
  CutsView cuts;
  bool all_numeric = true;
  std::uint32_t most_bins = 1;
  DeviceBuffer<std::uint32_t> absent_bins;
  std::uint32_t lacking_zero;
  DeviceBuffer<PackCounters> counters;
  /// Their values, or nothing if a kernel may have raised them since they were read.
  std::optional<PackCounters> counted = PackCounters{};
  DeviceBuffer<float> float_cuts;  ///< Arranged when first needed.
  std::uint32_t total_bins;
  DeviceBuffer<uint4> tree_memory;
  CutsTree tree;  ///< Built for the first sparse batch that repays it.
  MappedBuffer<std::uint32_t> float_missing;
};

}  // namespace quantbin::gpu

namespace quantbin::detail {

using namespace gpu;

template <>
struct Packer<Cuda>::State : PackerState {
  using PackerState::PackerState;
};

template <>
Packer<Cuda>::Packer(const Cuda& policy, const CutsView& on_host, const CutsView& resident, Absent absent)
    : state_(std::make_unique<State>(policy, on_host, resident, AbsentBins(on_host, absent))) {}

template <>
Packer<Cuda>::Packer(Packer&&) noexcept = default;

template <>
Packer<Cuda>& Packer<Cuda>::operator=(Packer&&) noexcept = default;

template <>
Packer<Cuda>::~Packer() = default;

template <>
PackReport Packer<Cuda>::pack(const BatchView& batch, const PackTarget& target, FingerprintTarget fingerprint) {
  State& state = *state_;
  const PackCounters before = state.counted ? *state.counted : read_back(state.policy, state.counters.data());
  state.counted = before;
  *state.float_missing.data() = 0;
  const Drain drain{state.policy};
  if (batch.layout == BatchLayout::sparse) {
    add_fingerprint(state.policy, batch, state.missing, fingerprint);
    state.pack_sparse(batch, target);
  } else if (target.format.bits <= 8) {
    state.pack_dense<std::uint8_t>(batch, target, fingerprint);
  } else if (target.format.bits <= 16) {
    state.pack_dense<std::uint16_t>(batch, target, fingerprint);
  } else {
    state.pack_dense<std::uint32_t>(batch, target, fingerprint);
  }
  if (state.counted) {
    state.policy.wait();
  } else {
    state.counted = read_back(state.policy, state.counters.data());
  }
  return {state.counted->missing != before.missing || *state.float_missing.data() != 0,
          state.counted->unseen - before.unseen};
}

template <>
void Packer<Cuda>::recode(const Cuda& policy, const EllpackView& source, std::uint64_t rows,
                          const std::uint64_t* selection, const PackTarget& target) {
  pack_in_chunks<std::uint32_t>(
      policy, rows, target, [&](std::uint64_t first, std::uint64_t count, std::uint32_t* symbols) {
        for_each_row(policy, count,
                     RecodeRows{source, {.format = target.format, .cuts = source.cuts}, selection, first, symbols});
      });
}

}  // namespace quantbin::detail
