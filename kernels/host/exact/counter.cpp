// A task takes a stripe of rows and, unless the batch is sparse, a group of columns. Each stripe has its own copy
// of the buckets, so only the few values that are written out need an atomic operation.

#include <algorithm>
#include <array>
#include <atomic>
#include <quantbin/host/exact/counts.hpp>
#include <quantbin/host/pack/cut_index.hpp>
#include <quantbin/host/read/fingerprint.hpp>
#include <quantbin/host/read/tile.hpp>
#include <vector>

namespace quantbin::host {
namespace {

using detail::CountTarget;
using detail::Unshared;
using detail::Window;

constexpr std::uint64_t group_cols = 16;
constexpr std::size_t tile_rows = 16'384;  ///< So that a column's buckets serve many rows while they are in the cache.
constexpr std::uint64_t block_cells = std::uint64_t{1} << 16U;
constexpr std::uint64_t most_copied_words = std::uint64_t{1} << 24U;

struct Shared {
  static std::uint64_t add(std::uint64_t* word, std::uint64_t amount) {
    return std::atomic_ref(*word).fetch_add(amount, std::memory_order_relaxed);
  }
};

struct Scratch {
  explicit Scratch(const Host& policy) : tiles(policy), sparse(policy), found(policy), weights(policy) {}

  /// Null if every row weighs 1.
  const double* weights_of(const BatchView& batch, TileRange range) {
    if (!batch.weighted()) return nullptr;
    double* out = weights.ensure(range.rows);
    load_weights(batch.row_data, range.first_row, {out, range.rows});
    return out;
  }

  TileReader tiles;
  SparseReader sparse;
  Buffer<std::uint32_t, Host> found;
  Buffer<double, Host> weights;
};

/// The usual first pass, with nothing else in its loops: no weights, no records and no change of domain. Fetching all
/// the buckets first lets their updates overlap.
template <class Key>
void count_plain(std::span<const Key> keys, const std::uint32_t* found, const Window* windows, std::uint64_t* buckets) {
  std::array<std::uint64_t*, TileReader::piece_rows> places;  // NOLINT(*-member-init)
  std::array<std::uint64_t, detail::BucketWord::weight> outside{};
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Window& window = windows[found[i]];
    const std::uint64_t offset = keys[i] - window.low;
    places[i] = offset > window.span ? outside.data()
                                     : buckets + (window.first_bucket + (offset >> window.shift)) * outside.size();
    __builtin_prefetch(places[i], 1);
  }
  for (std::size_t i = 0; i < keys.size(); ++i) detail::add_value<Unshared>(places[i], {}, keys[i], 1);
}

/// Starts to fetch the buckets that the keys will be counted in.
template <class Key>
void prefetch_buckets(std::span<const Key> keys, const std::uint32_t* found, const Window* windows,
                      CountTarget target) {
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Window& window = windows[found[i]];
    const std::uint64_t offset = std::min<std::uint64_t>(keys[i] - window.low, window.span);
    __builtin_prefetch(target.bucket(window.first_bucket + (offset >> window.shift)), 1);
  }
}

}  // namespace

struct CounterState {
  CounterState(const Host& its_policy, const detail::CountPlan& its_plan, const detail::MissingKeys& its_missing)
      : policy(its_policy),
        plan(&its_plan),
        missing(its_missing),
        lows(plan->lows()),
        index(policy, {.features = static_cast<std::uint32_t>(plan->types.size()),
                       .offsets = plan->offsets.data(),
                       .types = plan->types.data(),
                       .lower = lows.data(),
                       .by_value = true}),
        records(policy, plan->records),
        threads(policy) {
    make_copies(1);
  }

  void make_copies(std::size_t count) {
    while (copies.size() < count) {
      copies.emplace_back(policy, plan->words());
      Host::zero(copies.back().data(), copies.back().bytes());
    }
  }

  /// Null if the feature has none.
  [[nodiscard]] const Window* windows_of(std::uint64_t feature) const {
    return plan->offsets[feature] == plan->offsets[feature + 1] ? nullptr : &plan->windows[plan->offsets[feature]];
  }

  template <class Key>
  void count_piece(const BatchView& batch, const ColumnPiece<Key>& piece, const double* weights,
                   CountTarget target) const {
    const Window* windows = windows_of(piece.col);
    if (windows == nullptr) return;
    const Domain from = batch.domain(piece.col);
    const Domain to = plan->types[piece.col].domain;
    const std::span<const Key> keys = weights == nullptr ? piece.present() : piece.keys;
    std::array<std::uint32_t, TileReader::piece_rows> found;  // NOLINT(*-member-init)
    index.search(piece.col, keys, found.data());
    if (weights == nullptr && target.scale.limbs == 0 && from == to) {
      if (plan->records == 0) return count_plain(keys, found.data(), windows, target.buckets);
      target.scale = {};
      for (std::size_t i = 0; i < keys.size(); ++i) target.count<Unshared, Shared>(windows[found[i]], keys[i], 1);
      return;
    }
    if (plan->records == 0 && from == to) prefetch_buckets(keys, found.data(), windows, target);
    const ColumnView column = batch.column(piece.col);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const double weight = weights == nullptr ? 1 : weights[i];
      if (weights != nullptr && (!(weight > 0) || is_missing(keys[i], column, piece.first_row + i, missing))) continue;
      const std::uint64_t key = from == to ? keys[i] : detail::cross(keys[i], from, to).key;
      target.count<Unshared, Shared>(windows[found[i]], key, weight);
    }
  }

  void count_dense(const BatchView& batch, TileRange range, const CountTarget& target,
                   const BatchFingerprint& fingerprint, Scratch& scratch) const {
    const double* weights = scratch.weights_of(batch, range);
    scratch.tiles.read(
        batch, range, missing, fingerprint,
        [&](const auto& piece) {
          count_piece(batch, piece, weights == nullptr ? nullptr : weights + (piece.first_row - range.first_row),
                      target);
        },
        tile_rows);
  }

  template <class Key>
  void count_sparse(const BatchView& batch, TileRange range, const CountTarget& target,
                    const BatchFingerprint& fingerprint, Scratch& scratch) const {
    const double* weights = scratch.weights_of(batch, range);
    SparseReader& reader = scratch.sparse;
    reader.load(batch, range.first_row, range.rows, missing);
    reader.add_to(fingerprint);
    const std::size_t entries = reader.row_start(range.rows);
    std::uint32_t* found = scratch.found.ensure(entries);
    index.search(reader.features(), std::span(reader.keys<Key>(), entries), found);
    const Domain from = batch.domain(0);
    for (std::size_t row = 0; row < range.rows; ++row) {
      const double weight = weights == nullptr ? 1 : weights[row];
      if (!(weight > 0)) continue;
      if (plan->row_buckets != 0)
        detail::add_weight<Unshared>(target.bucket(plan->row_buckets - 1), target.scale, weight);
      for (std::size_t i = reader.row_start(row), last = reader.row_start(row + 1); i < last; ++i) {
        const std::uint32_t feature = reader.features()[i];
        if (plan->row_buckets != 0) detail::add_weight<Unshared>(target.bucket(feature), target.scale, weight);
        const Window* windows = windows_of(feature);
        if (windows == nullptr || reader.is_missing<Key>(i)) continue;
        const std::uint64_t key = detail::cross(reader.keys<Key>()[i], from, plan->types[feature].domain).key;
        target.count<Unshared, Shared>(windows[found[i]], key, weight);
      }
    }
  }

  Host policy;
  const detail::CountPlan* plan;
  detail::MissingKeys missing;
  std::vector<std::uint64_t> lows;
  CutIndex index;
  std::vector<Buffer<std::uint64_t, Host>> copies;
  Buffer<detail::KeyRecord, Host> records;
  PerThread<Scratch> threads;
};

}  // namespace quantbin::host

namespace quantbin::detail {

using namespace host;

template <>
struct Counter<Host>::State : CounterState {
  using CounterState::CounterState;
};

template <>
Counter<Host>::Counter(const Host& policy, const CountPlan& plan, const MissingKeys& missing)
    : state_(std::make_unique<State>(policy, plan, missing)) {}

template <>
Counter<Host>::~Counter() = default;

template <>
void Counter<Host>::count(const BatchView& batch, FingerprintTarget fingerprint) {
  State& state = *state_;
  const BatchFingerprint its_fingerprint(fingerprint, batch);
  state.index.prepare(ChunkedBatch(batch), divide_up(batch.rows, TileReader::piece_rows));
  const bool sparse = batch.layout == BatchLayout::sparse;
  const std::uint64_t groups = sparse ? 1 : divide_up(batch.cols, group_cols);
  const std::uint64_t wanted =
      std::min(divide_up(state.policy.concurrency(), groups), 1 + most_copied_words / (state.plan->words() + 1));
  const std::uint64_t dense_rows = std::clamp(divide_up(batch.rows, wanted), block_cells / 16, block_cells);
  const RowBlocks blocks = sparse ? RowBlocks(batch, block_cells) : RowBlocks(batch.rows, 1, dense_rows);
  const std::uint64_t stripes = std::min<std::uint64_t>(wanted, blocks.count());
  state.make_copies(stripes);
  state.threads.parallel_for(stripes * groups, [&](std::size_t task, Scratch& scratch) {
    const std::uint64_t stripe = task / groups;
    const std::uint64_t col = task % groups * group_cols;
    const CountTarget target{state.copies[stripe].data(), state.copies[0].data(), state.records.data(),
                             state.plan->scale};
    for (std::size_t block = stripe; block < blocks.count(); block += stripes) {
      const TileRange range{blocks.first(block), blocks.size(block), col, std::min(group_cols, batch.cols - col)};
      if (sparse) {
        visit_key(batch.domain(0),
                  [&]<class Key>(Key) { state.count_sparse<Key>(batch, range, target, its_fingerprint, scratch); });
      } else {
        state.count_dense(batch, range, target, its_fingerprint, scratch);
      }
    }
  });
}

template <>
BucketCounts Counter<Host>::finish() {
  State& state = *state_;
  const WeightScale scale = state.plan->scale;
  const RowBlocks blocks(state.plan->buckets, 1, block_cells);
  state.policy.parallel_for(blocks.count(), [&](std::size_t block, unsigned) {
    for (std::size_t copy = 1; copy < state.copies.size(); ++copy) {
      for (std::uint64_t bucket = blocks.first(block); bucket < blocks.first(block) + blocks.size(block); ++bucket) {
        const std::uint64_t word = bucket * scale.bucket_words();
        add_bucket(state.copies[0].data() + word, scale, state.copies[copy].data() + word);
      }
    }
  });
  return {std::move(state.copies[0]), std::move(state.records)};
}

}  // namespace quantbin::detail
