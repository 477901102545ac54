#include <algorithm>
#include <numeric>
#include <quantbin/host/pack/cut_index.hpp>
#include <quantbin/host/read/bucket_fit.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <utility>

namespace quantbin::host {
namespace {

constexpr std::uint64_t rows_that_repay_tops = 256;
constexpr std::uint64_t rows_that_repay_tables = 8192;

/// A tree of one node is searched faster than a table, and a table's elements are bytes.
bool suits_table(std::uint32_t bins) { return bins > SearchTree::fanout && bins <= 256; }

/// Features in groups that are each worth a task.
RowBlocks feature_groups(const CutsView& cuts) {
  return {cuts.features, cuts.offsets[cuts.features] / std::max(cuts.features, 1U) + 8, 16'384};
}

}  // namespace

/// Divides the positions of read/buckets.hpp into equal intervals, so fine that each holds at most `steps` cuts. A
/// key's bin is the number of cuts in earlier intervals, corrected by that many comparisons.
template <class Key>
struct CutIndex::Table {
  static constexpr int most_bits = 12;
  static constexpr std::uint32_t most_steps = 2;

  /// False if the cuts, which must not fall, are too crowded.
  bool build(std::span<const Key> cuts) {
    if (cuts.empty() || cuts.front() == 0) return false;
    ranges = detail::fit_ranges(cuts, 8);
    std::array<std::uint32_t, 256> positions{};
    find_positions(cuts, ranges, 0, positions.data());
    for (steps = 1; steps <= most_steps; ++steps) {
      std::uint32_t closest = ~std::uint32_t{0};
      for (std::size_t i = steps; i < cuts.size(); ++i)
        closest = std::min(closest, positions[i] ^ positions[i - steps]);
      shift = detail::bit_width(closest) - 1;
      if (shift >= 32 - most_bits) break;
    }
    if (steps > most_steps) return false;
    std::size_t filled = 0;
    for (std::size_t i = 0; i <= cuts.size(); ++i) {
      const std::size_t last = (i < cuts.size() ? positions[i] : ranges.position(~Key{0})) >> shift;
      std::fill(cuts_before.data() + filled, cuts_before.data() + last + 1, static_cast<std::uint8_t>(i));
      filled = last + 1;
    }
    last_keys.fill(~Key{0});
    std::ranges::transform(cuts, last_keys.begin(), [](Key cut) { return cut - 1; });
    return true;
  }

  template <std::uint32_t Steps>
  void search(std::span<const Key> keys, std::uint32_t* bins) const {
    find_positions(keys, ranges, shift, bins);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const std::uint32_t first = cuts_before[bins[i]];
      std::uint32_t bin = first;
      for (std::size_t step = 0; step < Steps; ++step) bin += keys[i] > last_keys[first + step] ? 1 : 0;
      bins[i] = bin;
    }
  }

  detail::KeyRanges<Key> ranges;
  int shift;
  std::uint32_t steps;
  std::array<Key, 256 + most_steps> last_keys;  ///< The greatest key of each bin.
  std::array<std::uint8_t, std::size_t{1} << most_bits> cuts_before;
};

template <class Key>
void CutIndex::search(std::uint64_t feature, std::span<const Key> keys, std::uint32_t* bins) const {
  const auto* table = static_cast<const Table<Key>*>(tables_.empty() ? nullptr : tables_[feature]);
  if (table == nullptr) return search_column(keys, trees_[feature], separators<Key>(), bins);
  table->steps == 1 ? table->template search<1>(keys, bins) : table->template search<2>(keys, bins);
}

template void CutIndex::search(std::uint64_t, std::span<const std::uint32_t>, std::uint32_t*) const;
template void CutIndex::search(std::uint64_t, std::span<const std::uint64_t>, std::uint32_t*) const;

template <class Key>
void CutIndex::find_categories(std::uint32_t feature, std::span<const Key> keys, std::uint32_t* bins) const {
  const FeatureType type = cuts_.types[feature];
  const std::uint32_t other = other_bin(feature);
  const bool same_domain = domains_[feature] == type.domain && cuts_.bins(feature) != 0;
  if (type.text && same_domain) return find_whole_numbers(keys, type.domain, cuts_.bins(feature), other, bins);
  if (!code_offsets_.empty() && code_offsets_[feature] != code_offsets_[feature + 1]) {
    const std::uint32_t* table = code_bins_.data() + code_offsets_[feature];
    const auto end = static_cast<std::uint32_t>(code_offsets_[feature + 1] - code_offsets_[feature] - 1);
    find_whole_numbers(keys, domains_[feature], end, end, bins);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < keys.size(); ++i) bins[i] = table[bins[i]];
    return;
  }
  search(feature, keys, bins);
  if (!same_domain) {
    for (std::size_t i = 0; i < keys.size(); ++i) bins[i] = category_bin(feature, keys[i], bins[i]);
    return;
  }
  const std::uint64_t* categories = cuts_.representatives + cuts_.offsets[feature];
#pragma GCC unroll 8
  for (std::size_t i = 0; i < keys.size(); ++i) {
    bins[i] = other ^ static_cast<std::uint32_t>(detail::amount_if(categories[bins[i]] == keys[i], bins[i] ^ other));
  }
}

template void CutIndex::find_categories(std::uint32_t, std::span<const std::uint32_t>, std::uint32_t*) const;
template void CutIndex::find_categories(std::uint32_t, std::span<const std::uint64_t>, std::uint32_t*) const;

template <class Visit>
void CutIndex::for_each_code(std::uint32_t feature, std::uint32_t end, const Visit& visit) const {
  const Domain domain = cuts_.types[feature].domain;
  const RowBlocks blocks(cuts_.bins(feature) - (cuts_.pooled(feature) ? 1 : 0), 1, TileReader::piece_rows);
  visit_key(domain, [&]<class Key>(Key) {
    std::array<Key, TileReader::piece_rows> keys;             // NOLINT(*-member-init)
    std::array<std::uint32_t, TileReader::piece_rows> codes;  // NOLINT(*-member-init)
    for (std::size_t block = 0; block < blocks.count(); ++block) {
      const std::span own(cuts_.lower + cuts_.offsets[feature] + blocks.first(block), blocks.size(block));
      std::ranges::transform(own, keys.begin(), [](std::uint64_t key) { return static_cast<Key>(key); });
      find_whole_numbers<Key>({keys.data(), own.size()}, domain, end, end, codes.data());
      for (std::size_t i = 0; i < own.size(); ++i) visit(static_cast<std::uint32_t>(blocks.first(block) + i), codes[i]);
    }
  });
}

std::uint32_t CutIndex::end_of_codes(std::uint32_t feature) const {
  const FeatureType type = cuts_.types[feature];
  const std::uint32_t own_bins = cuts_.bins(feature) - (cuts_.pooled(feature) ? 1 : 0);
  // A double that is not whole may still round to a category of float32.
  if (type.kind != FeatureKind::categorical || type.text || own_bins == 0 || cuts_.by_value ||
      (type.domain == Domain::f32 && domains_[feature] == Domain::f64)) {
    return 0;
  }
  const std::uint32_t most = std::clamp(8 * own_bins, 4096U, 1U << 24U);
  std::uint32_t greatest = 0;
  for_each_code(feature, most, [&](std::uint32_t /*bin*/, std::uint32_t code) { greatest = std::max(greatest, code); });
  return greatest < most ? greatest + 1 : 0;
}

void CutIndex::build_code_tables() {
  const auto is_coded = [](FeatureType type) { return type.kind == FeatureKind::categorical && !type.text; };
  if (std::none_of(cuts_.types, cuts_.types + cuts_.features, is_coded)) return;
  const auto for_each_feature = [&, groups = feature_groups(cuts_)](const auto& visit) {
    policy_.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
      for (std::size_t i = 0; i < groups.size(group); ++i) visit(static_cast<std::uint32_t>(groups.first(group) + i));
    });
  };
  std::pmr::vector<std::size_t> offsets(cuts_.features + 1, policy_.memory());
  for_each_feature([&](std::uint32_t f) {
    const std::uint32_t end = end_of_codes(f);
    offsets[f + 1] = end == 0 ? 0 : end + 1;
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  if (offsets.back() == 0) return;
  code_bins_.ensure(offsets.back());
  for_each_feature([&](std::uint32_t f) {
    const std::span<std::uint32_t> table = code_bins_.span().subspan(offsets[f], offsets[f + 1] - offsets[f]);
    if (table.empty()) return;
    std::ranges::fill(table, other_bin(f));
    for_each_code(f, static_cast<std::uint32_t>(table.size() - 1),
                  [table](std::uint32_t bin, std::uint32_t code) { table[code] = bin; });
  });
  code_offsets_ = std::move(offsets);
}

template <class Build>
void CutIndex::for_each_cuts(const Build& build) {
  const RowBlocks groups = feature_groups(cuts_);
  policy_.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
    Buffer<std::uint64_t, Host> scratch(policy_);
    for (auto f = static_cast<std::uint32_t>(groups.first(group)); f < groups.first(group) + groups.size(group); ++f) {
      visit_key(domains_[f], [&]<class Key>(Key) {
        auto* crossed = reinterpret_cast<Key*>(scratch.ensure(searched_bins(f)));
        std::size_t count = 0;
        const std::uint32_t end = searched_bins(f) - (cuts_.pooled(f) ? 1 : 0);
        const std::uint64_t* lower = cuts_.lower + cuts_.offsets[f];
        const bool same_domain = domains_[f] == cuts_.types[f].domain;
        for (std::uint32_t bin = 1; same_domain && bin < end; ++bin) crossed[count++] = static_cast<Key>(lower[bin]);
        for (std::uint32_t bin = 1; !same_domain && bin < end; ++bin) {
          std::uint64_t key = 0;
          if (!detail::cut_key(cuts_, f, bin, domains_[f], key)) break;
          crossed[count++] = static_cast<Key>(key);
        }
        build(f, std::span<const Key>(crossed, count));
      });
    }
  });
}

void CutIndex::build_trees(const BatchView& batch, bool with_tops) {
  built_ = false;
  sparse_ = batch.layout == BatchLayout::sparse;
  uniform_ = batch.layout != BatchLayout::columns;
  with_tops_ = with_tops;
  rows_ = 0;
  tables_.clear();
  code_offsets_.clear();
  domains_.resize(cuts_.features);
  tree_of_.resize(sparse_ && cuts_.features > 65'536 ? cuts_.features : 0);
  trees_.clear();
  if (tree_of_.empty()) trees_.reserve(cuts_.features);
  std::uint32_t first_uncut = tree_of_.empty() ? cuts_.features : 0;
  while (first_uncut < cuts_.features && searched_bins(first_uncut) > 1) ++first_uncut;
  const auto shares_tree = [&](std::uint32_t f) { return f > first_uncut && searched_bins(f) <= 1; };
  const bool wide_tops = searches_in_registers();
  const auto shape_of = [&]<class Key>(std::uint32_t f, Key) {
    return TreeShape<Key>(searched_bins(f), with_tops_ && (sizeof(Key) == 4 || wide_tops));
  };
  std::uint64_t bytes = 0;
  for (std::uint32_t f = 0; f < cuts_.features; ++f) {
    domains_[f] = sparse_ && f != 0 ? domains_[0] : batch.domain(f);
    if (!tree_of_.empty()) tree_of_[f] = shares_tree(f) ? first_uncut : static_cast<std::uint32_t>(trees_.size());
    if (shares_tree(f)) continue;
    visit_key(domains_[f], [&]<class Key>(Key) {
      trees_.push_back({.first_separator = bytes / sizeof(Key)});
      bytes += shape_of(f, Key()).separators() * sizeof(Key);
    });
  }
  fault_in(policy_, separators_.ensure(bytes), bytes);
  for_each_cuts([&]<class Key>(std::uint32_t f, std::span<const Key> cuts) {
    if (shares_tree(f)) return;
    SearchTree& tree = trees_[tree_of_.empty() ? f : tree_of_[f]];
    tree = shape_of(f, Key()).build(cuts, reinterpret_cast<Key*>(separators_.data()), tree.first_separator);
  });
  if (sparse_) list_roots();
  built_ = true;
}

void CutIndex::list_roots() {
  const bool share_trees = !tree_of_.empty();
  roots_ = std::exchange(tree_of_, std::pmr::vector<std::uint32_t>(policy_.memory()));
  roots_.resize(cuts_.features);
  first_bins_.clear();
  for (std::uint32_t f = 0; f < cuts_.features; ++f) {
    const SearchTree& tree = trees_[share_trees ? roots_[f] : f];
    roots_[f] = root_word(tree);
    if (tree.first_bin() == 0) continue;
    first_bins_.resize(cuts_.features);
    first_bins_[f] = tree.first_bin();
  }
}

void CutIndex::build_tables() {
  std::pmr::vector<std::size_t> starts(cuts_.features + 1, policy_.memory());
  for (std::uint32_t f = 0; f < cuts_.features; ++f) {
    const std::size_t bytes = visit_key(domains_[f], []<class Key>(Key) { return column_pitch(sizeof(Table<Key>)); });
    const bool tree_is_faster = searches_in_registers() && (!detail::is_wide(domains_[f]) || searched_bins(f) <= 64);
    starts[f + 1] = starts[f] + (suits_table(searched_bins(f)) && !tree_is_faster ? bytes : 0);
  }
  table_bytes_.ensure(starts.back());
  tables_.resize(cuts_.features);
  for_each_cuts([&]<class Key>(std::uint32_t f, std::span<const Key> cuts) {
    if (starts[f] == starts[f + 1]) return;
    auto* table = new (table_bytes_.data() + starts[f]) Table<Key>;
    if (table->build(cuts)) tables_[f] = table;
  });
}

std::uint32_t CutIndex::search_cuts(std::uint32_t feature, std::uint64_t key) const {
  const std::uint32_t end = std::max(searched_bins(feature) - (cuts_.pooled(feature) ? 1 : 0), 1U);
  const auto is_above = [&](std::uint64_t bin) {
    std::uint64_t cut = 0;
    return !detail::cut_key(cuts_, feature, static_cast<std::uint32_t>(bin), domains_[feature], cut) || cut > key;
  };
  return static_cast<std::uint32_t>(detail::first_where(1, end, is_above) - 1);
}

void CutIndex::prepare(const ChunkedBatch& all) {
  const BatchView& batch = all.front();
  const std::uint64_t rows = all.rows();
  if (direct_entries_ && batch.layout == BatchLayout::sparse) {
    std::uint64_t& entries = *direct_entries_;
    all.for_each_chunk(0, rows, [&entries](ChunkRows chunk) { entries += detail::entries_in(*chunk.batch); });
    // Searching the cuts for an entry takes as long as building the trees of 128 bins, and a feature counts as 16.
    if (128 * entries < cuts_.offsets[cuts_.features] + std::uint64_t{16} * cuts_.features) {
      if (domains_.empty() || domains_[0] != batch.domain(0)) domains_.assign(cuts_.features, batch.domain(0));
      return;
    }
  }
  direct_entries_.reset();
  // Sparse batches and a few rows do without the trees' binary tops, which double their memory.
  const bool wants_tops = batch.layout != BatchLayout::sparse && rows_ + rows >= rows_that_repay_tops;
  bool current = built_ && sparse_ == (batch.layout == BatchLayout::sparse) && (with_tops_ || !wants_tops);
  for (std::uint32_t f = 0; current && f < cuts_.features; ++f) {
    current = domains_[f] == batch.domain(f);
    if (batch.layout != BatchLayout::columns && uniform_) break;
  }
  if (!current) build_trees(batch, wants_tops);
  rows_ += rows;
  if (!sparse_ && tables_.empty() && rows_ >= rows_that_repay_tables) {
    build_code_tables();
    build_tables();
  }
}

}  // namespace quantbin::host
