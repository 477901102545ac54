#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <quantbin/algebra/missing_entries.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/host/read/find_row.hpp>
#include <string_view>
#include <vector>

namespace quantbin::host {
namespace {

/// One column, and what is missing in it alone.
class MarkedColumn {
 public:
  MarkedColumn(const ColumnView& cells, const detail::OwnMissingValues& own)
      : cells_(cells), words_(own.words), keys_(&own.keys) {
    for (const std::string_view entry : cells.dictionary) missing_entries_.push_back(is_word(entry) ? 1 : 0);
  }

  /// Writes some rows' part of the new bitmap, and says whether it has any null that the column had not.
  bool mark(std::uint64_t first, std::uint64_t last, std::byte* validity) const {
    const auto write = [&](const auto& is_missing) {
      std::uint64_t found = 0;
      for (std::uint64_t start = first; start < last; start += 64) {
        const std::uint64_t count = std::min<std::uint64_t>(64, last - start);
        std::uint64_t valid = ~std::uint64_t{0};
        std::uint64_t missing = 0;
        for (std::uint64_t i = 0; cells_.validity != nullptr && i < count; ++i)
          valid ^= std::uint64_t{!cells_.is_valid(start + i)} << i;
        for (std::uint64_t i = 0; i < count; ++i) missing |= std::uint64_t{is_missing(start + i)} << i;
        found |= valid & missing;
        valid &= ~missing;
        std::memcpy(validity + start / 8, &valid, sizeof(valid));
      }
      return found != 0;
    };
    const ArrayView values = cells_.values;
    if (values.type == ElementType::string) {
      return write(
          [&](std::uint64_t row) { return cells_.is_valid(row) && is_word(values.at<std::string_view>(row)); });
    }
    if (cells_.holds_text()) {
      // A code outside the dictionary stays, to be reported.
      return write([&](std::uint64_t row) {
        const auto code = values.as<std::uint64_t>(row);
        return code < missing_entries_.size() && missing_entries_[code] != 0;
      });
    }
    return detail::visit_type(values.type, [&]<class T>(T) {
      constexpr auto domain = static_cast<int>(detail::domain_of<T>());
      const std::span<const std::uint64_t> keys(keys_->keys[domain], cells_.literal ? 0 : keys_->counts[domain]);
      if (keys.size() == 1)
        return write([values, key = keys[0]](std::uint64_t row) { return detail::to_key(values.at<T>(row)) == key; });
      return write([&](std::uint64_t row) { return std::ranges::count(keys, detail::to_key(values.at<T>(row))) != 0; });
    });
  }

 private:
  [[nodiscard]] bool is_word(std::string_view text) const {
    return std::ranges::binary_search(words_, text, std::less<>());
  }

  ColumnView cells_;
  std::span<const std::string> words_;
  const detail::MissingKeys* keys_;
  std::vector<std::uint8_t> missing_entries_;
};

}  // namespace
}  // namespace quantbin::host

namespace quantbin::detail {

// A task takes so few rows that those of a row-major table stay in the cache from one column to the next.
template <>
bool MissingCells<Host>::mark_columns(const Host& policy, const BatchView& batch, std::span<const OwnMissingValues> own,
                                      std::byte* bitmaps) {
  std::vector<host::MarkedColumn> columns;
  for (const OwnMissingValues& values : own) columns.emplace_back(batch.column(values.feature), values);
  std::atomic<bool> found = false;
  policy.parallel_for(divide_up(batch.rows, bitmap_rows), [&](std::size_t block, unsigned) {
    const std::uint64_t last = std::min((block + 1) * bitmap_rows, batch.rows);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].mark(block * bitmap_rows, last, bitmaps + i * pitch(batch.rows)) && !found) found = true;
    }
  });
  return found;
}

template <>
std::optional<std::uint64_t> MissingCells<Host>::mark_entries(const Host& policy, const SparseView& cells,
                                                              std::span<const OwnMissingValues> own,
                                                              std::uint64_t* offsets, ElementType type, void* values) {
  const RebaseOffsets rebase{cells.offsets, offsets};
  for (std::uint64_t row = 0; row < cells.offsets.size; ++row) rebase(row);
  return host::find_row(policy, cells.values.size, MarkEntry{cells, own.data(), own.size(), type, values});
}

}  // namespace quantbin::detail
