module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {
namespace detail {
namespace {

/// Calls `visit(feature, row, key)` for each cell that is not missing; a feature's come in row order.
template <class Visit>
void for_each_cell(const BatchView& batch, const MissingKeys& missing, const Visit& visit) {
  const auto read = [&](const ColumnView& column, const auto& walk) {
    visit_type(column.values.type, [&]<class T>(T) {
      walk([&](std::uint64_t feature, std::uint64_t row, std::uint64_t at) {
        KeyOf<T> key{};
        if (read_key<T>(column, at, missing, key)) visit(feature, row, key);
      });
    });
  };
  if (batch.layout == BatchLayout::sparse) {
    const SparseView& sparse = batch.sparse;
    read({.values = sparse.values}, [&](const auto& offer) {
      for (std::uint64_t row = 0, at = 0; row < batch.rows; ++row) {
        for (; at < sparse.offsets.at<std::uint64_t>(row + 1); ++at)
          offer(sparse.indices.at<std::uint32_t>(at), row, at);
      }
    });
    return;
  }
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    read(batch.column(col), [&](const auto& offer) {
      for (std::uint64_t row = 0; row < batch.rows; ++row) offer(col, row, row);
    });
  }
}

void sort_by_key(std::span<std::uint64_t> keys, std::span<std::uint32_t> rows) {
  std::vector<std::pair<std::uint64_t, std::uint32_t>> entries(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) entries[i] = {keys[i], rows[i]};
  std::ranges::sort(entries);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    keys[i] = entries[i].first;
    rows[i] = entries[i].second;
  }
}

}  // namespace

Blob transpose(const Host& policy, const RawPage& page, const Options& options, bool sorted) {
  const MissingKeys missing = missing_keys(options.missing);
  std::vector<std::string_view> strings;
  std::vector<std::uint64_t> string_offsets{0};
  for (const ColumnView& column : page.view().columns) {
    const auto own = strings.insert(strings.end(), column.dictionary.begin(), column.dictionary.end());
    std::ranges::sort(own, strings.end());
    string_offsets.push_back(strings.size());
  }
  OwnMissing<Host> own_missing(policy);
  TextCoder coder;
  TimeColumns times;
  const BatchView batch = coder.encode(
      own_missing.apply(times.apply(page.view()), options.per_feature), 0,
      [&](std::uint64_t col, std::string_view text) {
        const auto own = std::span(strings).subspan(string_offsets[col], string_offsets[col + 1] - string_offsets[col]);
        return static_cast<std::uint32_t>(std::ranges::lower_bound(own, text) - own.begin());
      });

  std::vector<std::uint64_t> offsets(batch.cols + 1);
  for_each_cell(batch, missing, [&](std::uint64_t feature, std::uint64_t, std::uint64_t) { ++offsets[feature + 1]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<std::uint32_t> rows(offsets.back());
  std::vector<std::uint64_t> keys(offsets.back());
  std::vector<std::uint64_t> next = offsets;
  for_each_cell(batch, missing, [&](std::uint64_t feature, std::uint64_t row, std::uint64_t key) {
    rows[next[feature]] = static_cast<std::uint32_t>(row);
    keys[next[feature]++] = key;
  });
  policy.parallel_for(sorted ? batch.cols : 0, [&](std::size_t f, unsigned) {
    const std::uint64_t size = offsets[f + 1] - offsets[f];
    sort_by_key(std::span(keys).subspan(offsets[f], size), std::span(rows).subspan(offsets[f], size));
  });

  const std::vector<Domain> domains = domains_of(batch);
  ByteWriter out;
  out.put(page.first_row());
  out.put(page.rows());
  out.put_array(string_offsets);
  out.put_strings(strings);
  put_aligned(out, std::as_bytes(std::span(domains)));
  put_aligned(out, std::as_bytes(std::span(offsets)));
  put_aligned(out, std::as_bytes(std::span(rows)));
  put_aligned(out, std::as_bytes(std::span(keys)));
  return std::make_shared<const std::vector<std::byte>>(out.take());
}

}  // namespace detail

ColumnPage::ColumnPage(detail::Blob blob) : blob_(std::move(blob)) {
  detail::ByteReader in(*blob_);
  first_row_ = in.get<std::uint64_t>();
  rows_ = in.get<std::uint64_t>();
  string_offsets_ = in.get_array<std::uint64_t>();
  strings_ = in.get_each(1, [&in] { return in.get_text(); });
  domains_ = detail::get_aligned_as<Domain>(in);
  offsets_ = detail::get_aligned_as<std::uint64_t>(in);
  entry_rows_ = detail::get_aligned_as<std::uint32_t>(in);
  keys_ = detail::get_aligned_as<std::uint64_t>(in);
}

ColumnEntries ColumnPage::column(std::uint64_t feature) const {
  detail::check_feature_index(feature, features());
  const auto own = [feature](const auto& all, const auto& offsets) {
    return std::span(all).subspan(offsets[feature], offsets[feature + 1] - offsets[feature]);
  };
  ColumnEntries entries{own(entry_rows_, offsets_), own(keys_, offsets_), domains_[feature]};
  if (!strings_.empty()) entries.strings = own(strings_, string_offsets_);
  return entries;
}

}  // namespace quantbin
