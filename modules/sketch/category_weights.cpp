// A cap on categories needs their weights. Summaries have only the rows of each number, which serve while none has a
// weight.

module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <numeric>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/operations.hpp>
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

/// Adds weights to a feature's a block at a time, so that the cache misses of their categories overlap.
class WeightAdder {
 public:
  explicit WeightAdder(CategoryWeights& weights) : weights_(&weights) {}

  /// Borrows the category until `finish`.
  void add(std::string_view category, WeightSum weight) {
    categories_[size_] = category;
    sums_[size_] = weight;
    if (++size_ == capacity) finish();
  }

  void add(Scalar category, WeightSum weight) {
    add(std::string_view(numbers_[size_].data(), category_key(category).copy(numbers_[size_].data(), key_bytes)),
        weight);
  }

  /// Returns the memory that all of them have added.
  std::uint64_t finish() {
    return bytes_ += weights_->add(std::span(categories_).first(std::exchange(size_, 0)), sums_.data());
  }

 private:
  static constexpr std::size_t capacity = 32;
  static constexpr std::size_t key_bytes = 9;

  CategoryWeights* weights_;
  std::array<std::string_view, capacity> categories_{};
  std::array<WeightSum, capacity> sums_{};
  std::array<std::array<char, key_bytes>, capacity> numbers_{};
  std::size_t size_ = 0;
  std::uint64_t bytes_ = 0;
};

/// Its codes have been checked.
std::uint64_t weigh_text(CategoryWeights& weights, const ColumnView& column, const ArrayView& row_weights) {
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
    const auto sum_of = [&](std::uint64_t row) -> WeightSum& {
      return sums[convert_to<std::uint64_t>(own.values.at<Code>(row))];
    };
    for (std::uint64_t row = 0; row_weights.empty() && row < own.values.size; ++row) {
      if (own.is_valid(row)) sum_of(row).high += 1;  // Counts are exact as they are.
    }
    for (std::uint64_t row = 0; row < row_weights.size; ++row) {
      if (own.is_valid(row)) sum_of(row).add(row_weights.as<double>(row));
    }
  });
  for (std::size_t code = 0; code < sums.size(); ++code) {
    if (sums[code].high != 0) adder.add(column.dictionary[code], sums[code]);
  }
  return adder.finish();
}

std::uint64_t weigh_entries(Schema& schema, const Options& options, const SparseView& cells,
                            const ArrayView& row_weights) {
  struct Sums {
    std::unordered_map<std::uint64_t, WeightSum> present;  ///< By key.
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
    for (const auto& [key, sum] : sums.present) bytes += weights.add(category_key({key, domain}), sum);
  }
  return bytes;
}

}  // namespace

std::uint64_t CategoryWeights::add(std::span<const std::string_view> some, const WeightSum* their_weights) {
  const std::size_t known = categories_.size();
  std::array<std::uint32_t, host::StringIndex::block_size> places;  // NOLINT(*-member-init)
  if (weights_.size() < known + some.size()) weights_.resize(known + some.size());
  index_.add(categories_, some, host::StringIndex::absent, places.data());
  for (std::size_t i = 0; i < some.size(); ++i) weights_[places[i]].add(their_weights[i]);
  std::uint64_t bytes = 0;
  for (const std::string& category : categories().subspan(known)) bytes += host::category_bytes(category.size());
  return bytes;
}

WeightSum CategoryWeights::of(std::string_view category) const {
  const std::uint32_t place = index_.position_of(categories_, category);
  return place == host::StringIndex::absent ? WeightSum() : weights_[place];
}

std::string category_key(Scalar value) {
  for (const Domain domain : {Domain::i64, Domain::u64, Domain::f64}) {
    const Crossing crossed = cross(value.key, value.domain, domain);
    if (!crossed.exact) continue;
    value = {crossed.key, domain};
    break;
  }
  return std::string(reinterpret_cast<const char*>(&value.key), sizeof(value.key)) + static_cast<char>(value.domain);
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
  std::vector<ColumnView> columns;
  std::vector<CategoryWeights*> weights;
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    if (schema.types[col].kind != FeatureKind::categorical || category_cap(options, col) == 0) continue;
    if (only_text && !schema.types[col].text) continue;
    capped.push_back(static_cast<std::uint32_t>(col));
    columns.push_back(batch.column(col));
    weights.push_back(&schema.category_weights[col]);
  }
  // Only the calling thread uses the device.
  const bool on_host = batch.space == MemorySpace::host;
  std::vector<std::vector<KeyWeight>> device_sums;
  if (!on_host) device_sums = on_device(capped);
  const MissingKeys missing = missing_keys(options.missing);
  std::vector<std::uint64_t> bytes(columns.size());
  policy.parallel_for(columns.size(), [&](std::size_t i, unsigned) {
    if (columns[i].holds_text()) {
      bytes[i] = weigh_text(*weights[i], columns[i], row_weights);
      return;
    }
    const std::vector<KeyWeight> sums =
        on_host ? RowValues<Host>::weigh_values(policy, columns[i], row_weights, missing) : std::move(device_sums[i]);
    const Domain domain = domain_of(columns[i].values.type);
    WeightAdder adder(*weights[i]);
    for (const KeyWeight& sum : sums) adder.add(Scalar(sum.key, domain), sum.weight);
    bytes[i] = adder.finish();
  });
  return std::reduce(bytes.begin(), bytes.end());
}

std::uint64_t weigh_categories(Schema& schema, const Options& options, const SummaryView& summaries) {
  std::uint64_t bytes = 0;
  for (std::uint64_t f = 0; f < summaries.features; ++f) {
    const FeatureType type = schema.types[f];
    if (type.kind != FeatureKind::categorical || type.text || category_cap(options, f) == 0) continue;
    WeightAdder adder(schema.category_weights[f] = {});
    for (std::uint64_t at = summaries.offsets[f]; at < summaries.offsets[f + 1]; ++at)
      adder.add(Scalar(summaries.entries[at].key, type.domain), {summaries.entries[at].wmin});
    bytes += adder.finish();
  }
  return bytes;
}

std::uint64_t weigh_categories(Schema& schema, const Schema& other) {
  std::uint64_t bytes = 0;
  for (const auto& [feature, weights] : other.category_weights) {
    CategoryWeights& ours = schema.category_weights[feature];
    for (const std::string& category : weights.categories()) bytes += ours.add(category, weights.of(category));
  }
  return bytes;
}

}  // namespace quantbin::detail
