// A cap on categories needs their weights. Summaries have only the rows of each number, which serve while none has a
// weight.

module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {
namespace {

/// Adds weights to a feature's strings a block at a time, so that their cache misses overlap.
class WeightAdder {
 public:
  explicit WeightAdder(CategoryWeights& weights) : weights_(&weights) {}

  /// Borrows the category until `finish`.
  void add(std::string_view category, WeightSum weight) {
    categories_[size_] = category;
    sums_[size_] = weight;
    if (++size_ == capacity) finish();
  }

  void finish() { weights_->add(std::span(categories_).first(std::exchange(size_, 0)), sums_.data()); }

 private:
  static constexpr std::size_t capacity = 64;

  CategoryWeights* weights_;
  std::array<std::string_view, capacity> categories_{};
  std::array<WeightSum, capacity> sums_{};
  std::size_t size_ = 0;
};

/// The same bytes for equal numbers of any type.
std::string category_key(Scalar value) {
  for (const Domain domain : {Domain::i64, Domain::u64, Domain::f64}) {
    const Crossing crossed = cross(value.key, value.domain, domain);
    if (!crossed.exact) continue;
    value = {crossed.key, domain};
    break;
  }
  return std::string(reinterpret_cast<const char*>(&value.key), sizeof(value.key)) + static_cast<char>(value.domain);
}

constexpr std::size_t weighed_rows = KeyWeights::most_rows;

/// Its codes have been checked.
void weigh_text(CategoryWeights& weights, const ColumnView& column, const ArrayView& row_weights) {
  WeightAdder adder(weights);
  const bool has_codes = column.values.type != ElementType::string;
  if (!has_codes || column.dictionary.size() > 16 * column.values.size) {
    for (std::uint64_t row = 0; row < column.values.size; ++row) {
      if (!column.is_valid(row)) continue;
      const double weight = row_weight(row_weights, {}, row);
      if (!has_codes) adder.add(column.values.at<std::string_view>(row), {weight});
      if (has_codes && weight != 0) adder.add(column.dictionary[column.values.as<std::uint64_t>(row)], {weight});
    }
    return adder.finish();
  }
  std::vector<WeightSum> sums(column.dictionary.size());
  visit_type(column.values.type, [&, own = column]<class Code>(Code) {
    std::array<double, weighed_rows> amounts;  // NOLINT(*-member-init)
    for (std::uint64_t first = 0; first < own.values.size; first += amounts.size()) {
      const std::size_t count = std::min<std::uint64_t>(amounts.size(), own.values.size - first);
      if (!row_weights.empty()) RowValues<Host>::load_weights(row_weights, first, {amounts.data(), count});
      for (std::size_t i = 0; i < count; ++i) {
        if (own.validity != nullptr && !own.is_valid(first + i)) continue;
        WeightSum& sum = sums[convert_to<std::uint64_t>(own.values.at<Code>(first + i))];
        row_weights.empty() ? void(sum.high += 1) : sum.add(amounts[i]);  // Counts are exact as they are.
      }
    }
  });
  for (std::size_t code = 0; code < sums.size(); ++code) {
    if (sums[code].high != 0) adder.add(column.dictionary[code], sums[code]);
  }
  adder.finish();
}

/// For some columns of a host batch. Those of numbers take turns, since they may share cache lines.
void weigh_columns(const BatchView& batch, std::span<const std::uint32_t> columns, const MissingKeys& missing,
                   CategoryWeights* const* weights) {
  for (std::uint64_t first = 0; first < batch.rows; first += weighed_rows) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const ColumnView column = batch.column(columns[i]);
      if (!column.holds_text()) {
        weights[i]
            ->numbers(batch.domain(columns[i]))
            .add(column, batch.row_data.weights, first, std::min(first + weighed_rows, batch.rows), missing);
      } else if (first == 0) {
        weigh_text(*weights[i], column, batch.row_data.weights);
      }
    }
  }
}

/// The same on all threads. A long batch with few such columns is cut into stripes of rows, whatever the threads.
void weigh_columns(const Host& policy, const BatchView& batch, std::span<const std::uint32_t> columns,
                   const MissingKeys& missing, std::vector<CategoryWeights*> weights) {
  const std::size_t count = columns.size();
  const std::size_t stripes = std::max<std::uint64_t>(std::min<std::uint64_t>(16 / count, batch.rows >> 18U), 1);
  std::vector<CategoryWeights> later((stripes - 1) * count);
  for (CategoryWeights& own : later) weights.push_back(&own);
  const std::uint64_t shared_out = std::clamp<std::uint64_t>(count / policy.concurrency() / 2, 1, 8);
  const std::size_t group_size = std::max(shared_out, 4096 / batch.rows);
  const std::size_t groups = divide_up(count, group_size);
  policy.parallel_for(stripes * groups, [&](std::size_t task, unsigned) {
    const std::size_t stripe = task / groups;
    const std::size_t first_column = task % groups * group_size;
    const std::uint64_t first = batch.rows * stripe / stripes;
    std::vector<ColumnView> sliced;
    weigh_columns(stripes == 1 ? batch : slice_rows(batch, first, batch.rows * (stripe + 1) / stripes - first, sliced),
                  columns.subspan(first_column, std::min(group_size, count - first_column)), missing,
                  &weights[stripe * count + first_column]);
  });
  policy.parallel_for(later.empty() ? 0 : count, [&](std::size_t i, unsigned) {
    for (std::size_t at = i; at < later.size(); at += count) weights[i]->add(later[at]);
  });
}

std::uint64_t weigh_entries(Schema& schema, const Options& options, const SparseView& cells,
                            const ArrayView& row_weights) {
  struct Sums {
    KeyWeights present;
    WeightSum stored;
  };
  std::unordered_map<std::uint64_t, Sums> features;
  for (const std::uint64_t feature : options.categorical) {
    if (category_cap(options, feature) != 0) features.try_emplace(feature);
  }
  const MissingKeys missing = missing_keys(options.missing);
  const auto first = cells.offsets.as<std::uint64_t>(0);
  WeightSum all_rows;
  visit_type(cells.values.type, [&]<class T>(T) {
    for (std::uint64_t row = 0, entry = 0; row + 1 < cells.offsets.size; ++row) {
      const double weight = row_weight(row_weights, {}, row);
      all_rows.add(weight);
      for (const std::uint64_t end = cells.offsets.as<std::uint64_t>(row + 1) - first; entry < end; ++entry) {
        const auto own = features.find(cells.indices.as<std::uint64_t>(entry));
        if (own == features.end()) continue;
        own->second.stored.add(weight);
        if (KeyOf<T> key{}; read_key<T>({.values = cells.values}, entry, missing, key))
          own->second.present[key].add(weight);
      }
    }
  });
  const Domain domain = domain_of(cells.values.type);
  std::uint64_t bytes = 0;
  for (auto& [feature, sums] : features) {
    if (options.absent == Absent::zero) {
      sums.present[zero_key(domain)].add(all_rows);
      sums.present[zero_key(domain)].add({-sums.stored.high, -sums.stored.low});
    }
    CategoryWeights& weights = schema.category_weights[feature];
    bytes -= weights.bytes();
    for (const auto& [key, sum] : sums.present.entries()) weights.numbers(domain)[key].add(sum);
    bytes += weights.bytes();
  }
  return bytes;
}

}  // namespace

void CategoryWeights::add(std::span<const std::string_view> some, const WeightSum* their_weights) {
  const std::size_t known = texts_.size();
  std::array<std::uint32_t, host::StringIndex::block_size> places;  // NOLINT(*-member-init)
  if (weights_.size() < known + some.size()) weights_.resize(known + some.size());
  index_.add(texts_, some, host::StringIndex::absent, places.data());
  for (std::size_t i = 0; i < some.size(); ++i) weights_[places[i]].add(their_weights[i]);
  for (const std::string& text : std::span(texts_).subspan(known)) text_bytes_ += host::category_bytes(text.size());
}

void CategoryWeights::add(const CategoryWeights& other) {
  WeightAdder adder(*this);
  for (std::size_t i = 0; i < other.texts_.size(); ++i) adder.add(other.texts_[i], other.weights_[i]);
  adder.finish();
  for (const auto& [domain, theirs] : other.numbers_) {
    KeyWeights& ours = numbers(domain);
    for (const KeyWeight& entry : theirs.entries()) ours[entry.key].add(entry.weight);
  }
}

KeyWeights& CategoryWeights::numbers(Domain domain) {
  for (auto& [its_domain, weights] : numbers_) {
    if (its_domain == domain) return weights;
  }
  return numbers_.emplace_back(domain, KeyWeights()).second;
}

WeightSum CategoryWeights::of(std::string_view category) const {
  const std::uint32_t place = index_.position_of(texts_, category);
  return place == host::StringIndex::absent ? WeightSum() : weights_[place];
}

WeightSum CategoryWeights::of(Scalar category) const {
  if (texts_.empty() && numbers_.size() == 1 && numbers_[0].first == category.domain)
    return numbers_[0].second.of(category.key);
  WeightSum sum = texts_.empty() ? WeightSum() : of(category_key(category));
  for (const auto& [domain, weights] : numbers_) {
    if (const Crossing crossed = cross(category.key, category.domain, domain); crossed.exact)
      sum.add(weights.of(crossed.key));
  }
  return sum;
}

std::vector<std::pair<std::string, WeightSum>> CategoryWeights::listed() const {
  CategoryWeights all;
  for (std::size_t i = 0; i < texts_.size(); ++i) all.add(texts_[i], weights_[i]);
  for (const auto& [domain, weights] : numbers_) {
    for (const KeyWeight& entry : weights.entries()) all.add(category_key({entry.key, domain}), entry.weight);
  }
  std::vector<std::pair<std::string, WeightSum>> result;
  result.reserve(all.texts_.size());
  for (std::string& text : all.texts_) result.emplace_back(std::move(text), all.weights_[result.size()]);
  std::ranges::sort(result, {}, &std::pair<std::string, WeightSum>::first);
  return result;
}

std::uint64_t CategoryWeights::bytes() const {
  std::uint64_t total = text_bytes_;
  for (const auto& own : numbers_) total += 1024 + own.second.entries().size() * host::category_bytes(0);
  return total;
}

std::uint64_t weigh_categories(const Host& policy, Schema& schema, const Options& options, const BatchView& batch,
                               Fetch fetch, WeighValues on_device, bool only_text) {
  if (!caps_categories(options) || batch.rows == 0) return 0;
  const ArrayView& row_weights = batch.row_data.weights;
  if (batch.layout == BatchLayout::sparse) {
    HostCells cells(batch, fetch);
    return options.categorical.empty() ? 0 : weigh_entries(schema, options, cells.sparse(), cells.array(row_weights));
  }
  std::vector<std::uint32_t> capped;
  std::vector<CategoryWeights*> weights;
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    if (schema.types[col].kind != FeatureKind::categorical || category_cap(options, col) == 0) continue;
    if (only_text && !schema.types[col].text) continue;
    capped.push_back(static_cast<std::uint32_t>(col));
    weights.push_back(&schema.category_weights[col]);
  }
  if (capped.empty()) return 0;
  std::uint64_t bytes = 0;  // Wrapping.
  for (const CategoryWeights* own : weights) bytes -= own->bytes();
  if (batch.space == MemorySpace::host) {
    weigh_columns(policy, batch, capped, missing_keys(options.missing), weights);
  } else {
    const std::vector<std::vector<KeyWeight>> sums = on_device(capped);
    policy.parallel_for(capped.size(), [&](std::size_t i, unsigned) {
      KeyWeights& own = weights[i]->numbers(batch.domain(capped[i]));
      for (const KeyWeight& sum : sums[i]) own[sum.key].add(sum.weight);
    });
  }
  for (const CategoryWeights* own : weights) bytes += own->bytes();
  return bytes;
}

std::uint64_t weigh_categories(Schema& schema, const Options& options, const SummaryView& summaries) {
  std::uint64_t bytes = 0;
  for (std::uint64_t f = 0; f < summaries.features; ++f) {
    const FeatureType type = schema.types[f];
    if (type.kind != FeatureKind::categorical || type.text || category_cap(options, f) == 0) continue;
    CategoryWeights& weights = schema.category_weights[f] = {};
    KeyWeights& own = weights.numbers(type.domain);
    for (std::uint64_t at = summaries.offsets[f]; at < summaries.offsets[f + 1]; ++at)
      own[summaries.entries[at].key].add(summaries.entries[at].wmin);
    bytes += weights.bytes();
  }
  return bytes;
}

std::uint64_t weigh_categories(Schema& schema, const Schema& other) {
  std::uint64_t bytes = 0;
  for (const auto& [feature, weights] : other.category_weights) {
    CategoryWeights& ours = schema.category_weights[feature];
    bytes -= ours.bytes();
    ours.add(weights);
    bytes += ours.bytes();
  }
  return bytes;
}

}  // namespace quantbin::detail
