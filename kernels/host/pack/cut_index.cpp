#include <algorithm>
#include <numeric>
#include <quantbin/host/pack/cut_index.hpp>
#include <quantbin/host/read/bucket_fit.hpp>
#include <quantbin/host/read/tile.hpp>
#include <quantbin/host/runtime/huge_pages.hpp>
#include <ranges>
#include <utility>

namespace quantbin::host {
namespace {

/// Storing a tree costs as much as building it a few times in the cache.
constexpr std::uint64_t pieces_that_repay_storing = 4;
constexpr std::uint32_t most_unstored_bins = 256;
constexpr std::uint64_t rows_that_repay_building_tops = 24;
constexpr std::uint64_t rows_that_repay_storing_tops = 128;
constexpr std::uint64_t rows_that_repay_tables = 8192;

/// A tree of one node is searched faster than a table, and a table's elements are bytes.
bool suits_table(std::uint32_t bins) { return bins > SearchTree::fanout && bins <= 256; }

template <class Key>
TreeShape<Key> shape_of(std::uint32_t bins, bool with_top) {
  return {bins, with_top && (sizeof(Key) == 4 || searches_in_registers())};
}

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
std::span<const Key> CutIndex::cuts_of(std::uint32_t feature, std::uint64_t* scratch) const {
  const std::uint32_t end = std::max(searched_bins(feature) - (cuts_.pooled(feature) ? 1 : 0), 1U);
  std::span<const std::uint64_t> cuts(end == 1 ? scratch : cuts_.lower + cuts_.offsets[feature] + 1, end - 1);
  if (domains_[feature] != cuts_.types[feature].domain) {
    std::uint32_t count = 0;
    while (count + 1 < end && detail::cut_key(cuts_, feature, count + 1, domains_[feature], scratch[count])) ++count;
    cuts = {scratch, count};
  }
  if constexpr (sizeof(Key) == 8) {
    return cuts;
  } else {
    auto* narrow = reinterpret_cast<Key*>(scratch + cuts.size());
    find_positions(cuts, Narrowing{.high = ~Key{0}}.ranges(), 0, narrow);
    return {narrow, cuts.size()};
  }
}

CutIndex::Narrowing CutIndex::Narrowing::of(std::span<const std::uint64_t> cuts) {
  if (cuts.size() < SearchTree::fanout) return {};
  const auto lost_bits = static_cast<std::uint32_t>(std::clamp(detail::bit_width(cuts.back() - cuts[0]) - 31, 0, 32));
  const std::uint64_t step = std::uint64_t{1} << lost_bits;
  const auto is_rounded = [=](std::uint64_t cut) { return ((cut - cuts[0]) & (step - 1)) != 0; };
  if (cuts[0] < step || (step != 1 && std::ranges::any_of(cuts, is_rounded))) return {};
  return {cuts[0] - step, cuts.back(), lost_bits};
}

template <class Key>
SearchTree CutIndex::build_tree(std::uint32_t feature, bool with_top, std::uint64_t* scratch, Key* all,
                                std::uint64_t first, [[maybe_unused]] Narrowing* narrowing) const {
  const std::span<const Key> cuts = cuts_of<Key>(feature, scratch);
  const TreeShape<Key> shape = shape_of<Key>(searched_bins(feature), with_top);
  if constexpr (sizeof(Key) == 8) {
    if (narrowing != nullptr) *narrowing = Narrowing::of(cuts);
    if (narrowing != nullptr && narrowing->is_used()) {
      auto* positions = reinterpret_cast<std::uint32_t*>(scratch + cuts.size());
      find_positions(cuts, narrowing->ranges(), 0, positions);
      const bool has_room =
          shape_of<std::uint32_t>(searched_bins(feature), true).separators() <= 2 * shape.separators();
      return shape_of<std::uint32_t>(searched_bins(feature), with_top && has_room)
          .build({positions, cuts.size()}, reinterpret_cast<std::uint32_t*>(all), 2 * first);
    }
  }
  return shape.build(cuts, all, first);
}

template <class Key>
void CutIndex::search_tree(std::span<const Key> keys, const SearchTree& tree, const Key* all,
                           [[maybe_unused]] Narrowing narrowing, std::uint32_t* bins) {
  if constexpr (sizeof(Key) == 8) {
    if (narrowing.is_used()) {
      std::array<std::uint32_t, TileReader::piece_rows> positions;  // NOLINT(*-member-init)
      find_positions(keys, narrowing.ranges(), 0, positions.data());
      return search_column<std::uint32_t>({positions.data(), keys.size()}, tree,
                                          reinterpret_cast<const std::uint32_t*>(all), bins);
    }
  }
  search_column(keys, tree, all, bins);
}

template <class Key>
void CutIndex::search(std::uint64_t column, std::span<const Key> keys, std::uint32_t* bins) const {
  const auto feature = static_cast<std::uint32_t>(column);
  if (!built_) {
    std::array<std::uint64_t, 2 * most_unstored_bins> scratch;                               // NOLINT(*-member-init)
    alignas(64) std::array<Key, TreeShape<Key>(most_unstored_bins, true).separators()> all;  // NOLINT(*-member-init)
    Narrowing narrowing;
    const bool is_long = keys.size() >= rows_that_repay_building_tops;
    const SearchTree tree = build_tree(feature, is_long, scratch.data(), all.data(), 0, is_long ? &narrowing : nullptr);
    return search_tree(keys, tree, all.data(), narrowing, bins);
  }
  const auto* table = static_cast<const Table<Key>*>(tables_.empty() ? nullptr : tables_[feature]);
  if (table == nullptr) return search_tree(keys, trees_[feature], separators<Key>(), narrowings_[feature], bins);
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
  const auto for_each_index = [&, groups = feature_groups(cuts_)](const auto& visit) {
    policy_.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
      for (std::size_t i = 0; i < groups.size(group); ++i) visit(static_cast<std::uint32_t>(groups.first(group) + i));
    });
  };
  std::pmr::vector<std::size_t> offsets(cuts_.features + 1, policy_.memory());
  for_each_index([&](std::uint32_t f) {
    const std::uint32_t end = end_of_codes(f);
    offsets[f + 1] = end == 0 ? 0 : end + 1;
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  if (offsets.back() == 0) return;
  code_bins_.ensure(offsets.back());
  for_each_index([&](std::uint32_t f) {
    const std::span<std::uint32_t> table = code_bins_.span().subspan(offsets[f], offsets[f + 1] - offsets[f]);
    if (table.empty()) return;
    std::ranges::fill(table, other_bin(f));
    for_each_code(f, static_cast<std::uint32_t>(table.size() - 1),
                  [table](std::uint32_t bin, std::uint32_t code) { table[code] = bin; });
  });
  code_offsets_ = std::move(offsets);
}

template <class Build>
void CutIndex::for_each_feature(const Build& build) {
  const RowBlocks groups = feature_groups(cuts_);
  policy_.parallel_for(groups.count(), [&](std::size_t group, unsigned) {
    Buffer<std::uint64_t, Host> scratch(policy_);
    for (auto f = static_cast<std::uint32_t>(groups.first(group)); f < groups.first(group) + groups.size(group); ++f) {
      visit_key(domains_[f], [&](auto key) { build(f, key, scratch.ensure(2 * std::size_t{searched_bins(f)})); });
    }
  });
}

void CutIndex::note_domains(const BatchView& batch) {
  const bool sparse = batch.layout == BatchLayout::sparse;
  const bool uniform = batch.layout != BatchLayout::columns;
  bool current = domains_.size() == cuts_.features && sparse_ == sparse;
  for (std::uint32_t f = 0; current && f < cuts_.features; ++f) {
    current = domains_[f] == batch.domain(f);
    if (uniform && uniform_) break;
  }
  if (current) return;
  built_ = false;
  rows_ = 0;
  tables_.clear();
  code_offsets_.clear();
  domains_.resize(cuts_.features);
  for (std::uint32_t f = 0; f < cuts_.features; ++f) domains_[f] = uniform && f != 0 ? domains_[0] : batch.domain(f);
  sparse_ = sparse;
  uniform_ = uniform;
}

void CutIndex::build_trees(bool with_tops) {
  built_ = false;
  with_tops_ = with_tops;
  narrowings_.assign(sparse_ ? 0 : cuts_.features, {});
  tree_of_.resize(sparse_ && cuts_.features > 65'536 ? cuts_.features : 0);
  trees_.clear();
  if (tree_of_.empty()) trees_.reserve(cuts_.features);
  std::uint32_t first_uncut = tree_of_.empty() ? cuts_.features : 0;
  while (first_uncut < cuts_.features && searched_bins(first_uncut) > 1) ++first_uncut;
  const auto shares_tree = [&](std::uint32_t f) { return f > first_uncut && searched_bins(f) <= 1; };
  std::uint64_t bytes = 0;
  for (std::uint32_t f = 0; f < cuts_.features; ++f) {
    if (!tree_of_.empty()) tree_of_[f] = shares_tree(f) ? first_uncut : static_cast<std::uint32_t>(trees_.size());
    if (shares_tree(f)) continue;
    visit_key(domains_[f], [&]<class Key>(Key) {
      trees_.push_back({.first_separator = bytes / sizeof(Key)});
      bytes += shape_of<Key>(searched_bins(f), with_tops).separators() * sizeof(Key);
    });
  }
  fault_in(policy_, separators_.ensure(bytes), bytes);
  for_each_feature([&]<class Key>(std::uint32_t f, Key, std::uint64_t* scratch) {
    if (shares_tree(f)) return;
    SearchTree& tree = trees_[tree_of_.empty() ? f : tree_of_[f]];
    tree = build_tree(f, with_tops, scratch, reinterpret_cast<Key*>(separators_.data()), tree.first_separator,
                      sparse_ ? nullptr : &narrowings_[f]);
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
    const bool is_narrow = !detail::is_wide(domains_[f]) || narrowings_[f].is_used();
    const bool tree_is_faster = searches_in_registers() && (is_narrow || searched_bins(f) <= 64);
    starts[f + 1] = starts[f] + (suits_table(searched_bins(f)) && !tree_is_faster ? bytes : 0);
  }
  table_bytes_.ensure(starts.back());
  tables_.resize(cuts_.features);
  for_each_feature([&]<class Key>(std::uint32_t f, Key, std::uint64_t* scratch) {
    if (starts[f] == starts[f + 1]) return;
    auto* table = new (table_bytes_.data() + starts[f]) Table<Key>;
    if (table->build(cuts_of<Key>(f, scratch))) tables_[f] = table;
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

void CutIndex::prepare(const ChunkedBatch& all, std::uint64_t pieces) {
  note_domains(all.front());
  rows_ += all.rows();
  pieces_ += pieces;
  if (sparse_ && direct_entries_) {
    std::uint64_t& entries = *direct_entries_;
    all.for_each_chunk(0, all.rows(), [&entries](ChunkRows chunk) { entries += detail::entries_in(*chunk.batch); });
    // Searching the cuts for an entry takes as long as building the trees of 128 bins, and a feature counts as 16.
    if (128 * entries < cuts_.offsets[cuts_.features] + std::uint64_t{16} * cuts_.features) return;
    direct_entries_.reset();
  }
  const auto is_small = [this](std::uint32_t f) { return searched_bins(f) <= most_unstored_bins; };
  if (!sparse_ && !built_ && pieces_ < pieces_that_repay_storing &&
      std::ranges::all_of(std::views::iota(0U, cuts_.features), is_small)) {
    return;
  }
  // Sparse batches and a few rows do without the trees' binary tops, which double their memory.
  const bool wants_tops = !sparse_ && rows_ >= rows_that_repay_storing_tops;
  if (!built_ || (wants_tops && !with_tops_)) build_trees(wants_tops);
  if (!sparse_ && tables_.empty() && rows_ >= rows_that_repay_tables) {
    build_code_tables();
    build_tables();
  }
}

}  // namespace quantbin::host
