#pragma once

#include <algorithm>
#include <array>
#include <memory_resource>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/read/buckets.hpp>
#include <quantbin/host/read/chunked_batch.hpp>
#include <quantbin/host/read/simd_bins.hpp>
#include <vector>

namespace quantbin::host {

/// Finds keys' bins, under cuts carried into the domains of a batch's columns. Every feature has a search tree. While
/// there have been only a few rows, a column's tree is built where it is searched, and sparse entries do without. Once
/// there have been rows enough to repay it, a feature whose cuts allow one also gets a lookup table, unless its tree is
/// as fast. Categories that are small whole numbers get a table of each number's bin.
class CutIndex {
 public:
  CutIndex(const Host& policy, const CutsView& cuts)
      : policy_(policy),
        cuts_(cuts),
        domains_(policy.memory()),
        trees_(policy.memory()),
        narrowings_(policy.memory()),
        tree_of_(policy.memory()),
        roots_(policy.memory()),
        first_bins_(policy.memory()),
        separators_(policy),
        tables_(policy.memory()),
        table_bytes_(policy),
        code_offsets_(policy.memory()),
        code_bins_(policy) {}

  /// Call before searching a batch. It rebuilds the index if the batch's domains, layout or size call for that.
  /// Each column is to be searched in about so many `pieces`.
  void prepare(const ChunkedBatch& all, std::uint64_t pieces);

  /// For at most `TileReader::piece_rows` keys of a column of a dense or columnar batch.
  template <class Key>
  void search(std::uint64_t feature, std::span<const Key> keys, std::uint32_t* bins) const;

  /// For the entries of a sparse batch.
  template <class Key>
  void search(const std::uint32_t* features, std::span<const Key> keys, std::uint32_t* bins) const {
    if (direct_entries_) {
      for (std::size_t i = 0; i < keys.size(); ++i) bins[i] = search_cuts(features[i], keys[i]);
      return;
    }
    for (std::size_t done = 0; done < keys.size(); done += scattered_keys) {
      search_scattered<Key>(keys.data() + done, features + done, std::min(scattered_keys, keys.size() - done),
                            roots_.data(), {separators<Key>(), separators_.size() / sizeof(Key)}, bins + done);
    }
    for (std::size_t i = 0; !first_bins_.empty() && i < keys.size(); ++i) bins[i] += first_bins_[features[i]];
  }

  /// `category_bin` of each key of a column, as if none were missing.
  template <class Key>
  void find_categories(std::uint32_t feature, std::span<const Key> keys, std::uint32_t* bins) const;

  /// The bin of a category that was searched into `bin`: that one if it belongs there, and otherwise the pooled bin or
  /// `missing_bin`.
  [[nodiscard]] std::uint32_t category_bin(std::uint32_t feature, std::uint64_t key, std::uint32_t bin) const {
    if (domains_[feature] != cuts_.types[feature].domain)
      return detail::bin_among(cuts_, feature, {key, domains_[feature]}, bin, bin + 1);
    if (cuts_.types[feature].text && key < cuts_.bins(feature)) return static_cast<std::uint32_t>(key);
    if (bin < cuts_.bins(feature) && key == cuts_.representatives[cuts_.offsets[feature] + bin]) return bin;
    return other_bin(feature);
  }

 private:
  template <class Key>
  struct Table;

  /// A vector holds twice as many keys of 32 bits. So a column of 64 is searched by its keys' positions in this range,
  /// if that rounds no cut, as with whole numbers.
  struct Narrowing {
    /// Unused unless the cuts, which do not fall, allow it.
    static Narrowing of(std::span<const std::uint64_t> cuts);

    [[nodiscard]] bool is_used() const { return high != 0; }
    [[nodiscard]] detail::KeyRanges<std::uint64_t> ranges() const { return {{low}, {high}, 1, 32 - lost_bits}; }

    std::uint64_t low = 0;
    std::uint64_t high = 0;
    std::uint32_t lost_bits = 0;
  };

  /// A tree's `first_separator` counts keys of its own width from here.
  template <class Key>
  [[nodiscard]] const Key* separators() const {
    return reinterpret_cast<const Key*>(separators_.data());
  }

  [[nodiscard]] std::uint32_t other_bin(std::uint32_t feature) const {
    return cuts_.pooled(feature) ? cuts_.bins(feature) - 1 : missing_bin;
  }

  /// Calls `visit(bin, code)` for each category of a feature of numbers. The code is its value if that is whole and
  /// below `end`, and otherwise `end`.
  template <class Visit>
  void for_each_code(std::uint32_t feature, std::uint32_t end, const Visit& visit) const;

  /// If a feature suits a table of its categories, one more than the greatest. Otherwise 0.
  [[nodiscard]] std::uint32_t end_of_codes(std::uint32_t feature) const;

  /// The code of a text category is its bin, so a text feature needs no tree, however many categories it has.
  [[nodiscard]] std::uint32_t searched_bins(std::uint32_t feature) const {
    return cuts_.types[feature].text ? 1 : cuts_.bins(feature);
  }

  /// What a search of the feature's tree would give, from the cuts themselves.
  [[nodiscard]] std::uint32_t search_cuts(std::uint32_t feature, std::uint64_t key) const;

  /// A feature's cuts, as keys of its column's domain. `scratch` has two words for each searched bin, here and below.
  template <class Key>
  [[nodiscard]] std::span<const Key> cuts_of(std::uint32_t feature, std::uint64_t* scratch) const;

  /// Writes at most the separators of the feature's shape, from `first` of `all`. It may narrow the keys unless
  /// `narrowing` is null.
  template <class Key>
  SearchTree build_tree(std::uint32_t feature, bool with_top, std::uint64_t* scratch, Key* all, std::uint64_t first,
                        Narrowing* narrowing) const;

  template <class Key>
  static void search_tree(std::span<const Key> keys, const SearchTree& tree, const Key* all, Narrowing narrowing,
                          std::uint32_t* bins);

  /// Calls `build(feature, Key(), scratch)` for each feature, in parallel.
  template <class Build>
  void for_each_feature(const Build& build);

  void note_domains(const BatchView& batch);
  void build_trees(bool with_tops);
  void build_tables();
  void build_code_tables();
  void list_roots();

  Host policy_;
  CutsView cuts_;
  std::pmr::vector<Domain> domains_;
  bool built_ = false;    ///< Whether `trees_` are those of `domains_`.
  bool uniform_ = false;  ///< Whether all of `domains_` are known to be equal.
  bool sparse_ = false;
  bool with_tops_ = false;
  std::uint64_t rows_ = 0;    ///< Since the domains last changed.
  std::uint64_t pieces_ = 0;  ///< In which each column has been searched.
  /// The sparse entries that have been searched without trees. Nothing once trees are wanted.
  std::optional<std::uint64_t> direct_entries_ = 0;
  std::pmr::vector<SearchTree> trees_;
  std::pmr::vector<Narrowing> narrowings_;  ///< Of each feature, unless batches are sparse.
  /// Each feature's tree in a wide sparse table, whose features without cuts share one. Otherwise empty.
  std::pmr::vector<std::uint32_t> tree_of_;
  std::pmr::vector<std::uint32_t> roots_;       ///< For sparse batches: each feature's `root_word`.
  std::pmr::vector<std::uint32_t> first_bins_;  ///< The bin of each one's first leaf. Empty if all are 0.
  Buffer<std::byte, Host> separators_;
  std::pmr::vector<const void*> tables_;  ///< Each feature's `Table` or null; empty until they are built.
  Buffer<std::byte, Host> table_bytes_;
  std::pmr::vector<std::size_t> code_offsets_;  ///< Of each feature's table of categories, and the end; or empty.
  Buffer<std::uint32_t, Host> code_bins_;       ///< A table has the bin of each whole number, and then that of others.
};

}  // namespace quantbin::host
