// Summaries keep a categorical feature's values without their weights, which a cap on categories needs.

module;
#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin::detail {
namespace {

/// Returns the memory that this has added.
std::uint64_t add_weight(CategoryWeights& weights, std::string category, WeightSum weight) {
  const std::size_t length = category.size();
  const auto [entry, is_new] = weights.try_emplace(std::move(category));
  entry->second.add(weight);
  return is_new ? host::category_bytes(length) : 0;
}

std::uint64_t weigh_text(CategoryWeights& weights, const ColumnView& column, const ArrayView& row_weights) {
  const auto weight_of = [&](std::uint64_t row) { return row_weight(row_weights, {}, row); };
  std::uint64_t bytes = 0;
  if (column.values.type == ElementType::string) {
    std::unordered_map<std::string_view, WeightSum> sums;
    for (std::uint64_t row = 0; row < column.values.size; ++row) {
      if (column.is_valid(row)) sums[column.values.at<std::string_view>(row)].add(weight_of(row));
    }
    for (const auto& [text, sum] : sums) bytes += add_weight(weights, std::string(text), sum);
    return bytes;
  }
  std::vector<WeightSum> sums(column.dictionary.size());
  for (std::uint64_t row = 0; row < column.values.size; ++row) {
    if (column.is_valid(row)) sums[column.values.as<std::size_t>(row)].add(weight_of(row));
  }
  for (std::size_t code = 0; code < sums.size(); ++code) {
    if (sums[code].high != 0) bytes += add_weight(weights, std::string(column.dictionary[code]), sums[code]);
  }
  return bytes;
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
    for (const auto& [key, sum] : sums.present) bytes += add_weight(weights, category_key({key, domain}), sum);
  }
  return bytes;
}

}  // namespace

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
                               Fetch fetch, WeighValues on_device) {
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
    for (const KeyWeight& sum : sums) bytes[i] += add_weight(*weights[i], category_key({sum.key, domain}), sum.weight);
  });
  return std::reduce(bytes.begin(), bytes.end());
}

std::uint64_t weigh_categories(Schema& schema, const Schema& other) {
  std::uint64_t bytes = 0;
  for (const auto& [feature, weights] : other.category_weights) {
    CategoryWeights& ours = schema.category_weights[feature];
    for (const auto& [category, sum] : weights) bytes += add_weight(ours, category, sum);
  }
  return bytes;
}

}  // namespace quantbin::detail
