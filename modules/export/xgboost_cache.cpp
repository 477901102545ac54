// XGBoost's cache of binned pages has no header. A page is a series of fields, each padded to 8 bytes, and an array is
// its count and then its elements. XGBoost remembers where each page starts, and does not mind one that ends early.

module;
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/coded_columns.hpp>
#include <quantbin/host/layouts/coded_rows.hpp>
#include <span>
#include <string>
#include <vector>

module quantbin.exports;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin {
namespace {

/// A page's fields, in order.
enum CacheField : std::uint8_t {
  row_starts,
  row_width,
  row_bytes,
  bin_counts,
  most_bins,
  base_row,
  is_complete,
  column_bytes,
  column_kinds,  ///< 0 for a dense column, as all ours are.
  sparse_column_rows,
  column_starts,
  missing_bits,
  column_width,
  any_missing,
  cache_fields,
};

/// The bytes in an element of each; 0 for a single number.
constexpr std::array<std::uint64_t, cache_fields> element_bytes{8, 0, 1, 8, 0, 0, 0, 1, 1, 8, 8, 4, 0, 0};

/// Each single number, and each array's count.
using CacheNumbers = std::array<std::uint64_t, cache_fields>;

/// Where a field starts in its page.
std::uint64_t field_start(const CacheNumbers& numbers, std::size_t field) {
  std::uint64_t start = 0;
  for (std::size_t at = 0; at < field; ++at) start += 8 + detail::padded(numbers[at] * element_bytes[at]);
  return start;
}

bool suits_cache(const MatrixRef& matrix) {
  const auto is_numeric = [](FeatureType type) { return type.kind == FeatureKind::numeric; };
  return !matrix.has_sparse_pages() && std::ranges::all_of(detail::internals(matrix.cuts()).types, is_numeric);
}

/// What all of a table's pages share.
class CacheLayout {
 public:
  CacheLayout(const MatrixRef& matrix, const XgboostBins& bins) : bins_(bins), width_(bins.max_bin > 256 ? 2 : 1) {
    const Cuts& cuts = matrix.cuts();
    if (!suits_cache(matrix))
      throw UsageError("only dense pages of numeric features can be written to XGBoost's cache");
    if (bins.offsets.size() != std::uint64_t{cuts.features()} + 1 || !std::ranges::is_sorted(bins.offsets) ||
        bins.max_bin > largest_max_bin) {
      throw UsageError("XGBoost's bins are not those of these cuts");
    }
    for (std::uint32_t f = 0; f < cuts.features(); ++f) {
      BridgeLosses losses;
      const detail::TrainerBins<float> theirs(cuts, f, losses);
      if (theirs.cuts.size() >= std::min(bins.offsets[f + 1] - bins.offsets[f], bins.max_bin))
        throw UsageError(detail::describe_feature(cuts.names(), f) + " has more bins than XGBoost has for it");
      columns_.push_back({{{f, theirs.bin_of}}, 8 * width_});
      columns_.back().members[0].codes.push_back(0);
    }
    complete_ = std::ranges::all_of(matrix.page_infos(),
                                    [](const PageInfo& page) { return page.format.layout == EllpackLayout::dense; });
  }

  [[nodiscard]] CacheNumbers numbers(std::uint64_t first_row, std::uint64_t rows, std::uint64_t present) const {
    const std::uint64_t cells = rows * columns_.size();
    CacheNumbers numbers{};
    numbers[row_starts] = rows + 1;
    numbers[row_width] = complete_ ? width_ : 4;
    numbers[row_bytes] = present * numbers[row_width];
    numbers[bin_counts] = bins_.offsets.back();
    numbers[most_bins] = bins_.max_bin;
    numbers[base_row] = first_row;
    numbers[is_complete] = complete_ ? 1 : 0;
    numbers[column_bytes] = cells * width_;
    numbers[column_kinds] = columns_.size();
    numbers[column_starts] = columns_.size() + 1;
    numbers[missing_bits] = detail::divide_up(cells, 32);
    numbers[column_width] = width_;
    numbers[any_missing] = complete_ ? 0 : 1;
    return numbers;
  }

  /// False if the page needs more than `room` bytes from `start`.
  [[nodiscard]] bool write(const Ellpack<Host>& page, std::uint64_t first_row, const detail::File& file,
                           std::uint64_t start, std::uint64_t room) {
    const detail::CodedRows rows(page.policy(), page.view(), {columns_, bins_.offsets, complete_});
    const CacheNumbers own = numbers(first_row, page.rows(), rows.present());
    if (field_start(own, cache_fields) > room) return false;
    const auto write_at = [&](std::uint64_t offset, std::span<const std::byte> bytes) { file.write(offset, bytes); };
    const auto put = [&](std::uint64_t offset, const auto& values) {
      write_at(offset, std::as_bytes(std::span(values)));
    };
    const auto array = [&](CacheField field) { return start + field_start(own, field) + 8; };
    for (std::size_t field = 0; field < cache_fields; ++field)
      put(start + field_start(own, field), std::array{own[field]});
    put(array(row_starts), std::array{std::uint64_t{0}});
    detail::CellCounts counts = rows.write(array(row_starts) + 8, array(row_bytes), write_at);
    put(array(bin_counts), counts.by_code);
    if (const std::uint64_t cells = page.rows() * columns_.size(); !complete_ && cells % 32 != 0)
      counts.missing.back() |= std::numeric_limits<std::uint32_t>::max() >> (cells % 32);  // Beyond the cells.
    put(array(missing_bits), counts.missing);
    std::vector<std::uint64_t> starts{0};
    for (detail::CodedColumn& column : columns_) {
      column.codes_at = array(column_bytes) + starts.back() * width_;
      starts.push_back(starts.back() + page.rows());
    }
    put(array(column_starts), starts);
    put(array(column_kinds), std::vector<std::uint8_t>(columns_.size()));
    detail::DenseColumns(columns_).add(page.policy(), page.view(),
                                       [&](const detail::CodedColumn&, std::uint64_t offset,
                                           std::span<const std::byte> bytes) { file.write(offset, bytes); });
    return true;
  }

 private:
  XgboostBins bins_;
  std::uint32_t width_;
  std::vector<detail::CodedColumn> columns_;  ///< A missing cell has the code 0.
  bool complete_ = true;
};

CacheNumbers read_cache_numbers(const detail::File& file, std::uint64_t start) {
  CacheNumbers numbers{};
  for (std::size_t field = 0; field < cache_fields; ++field) {
    file.read(start + field_start(numbers, field), std::as_writable_bytes(std::span(&numbers[field], 1)));
    if (element_bytes[field] != 0 && numbers[field] > file.size())
      throw FormatError(file.name() + " is not laid out as XGBoost's cache is known to be");
  }
  return numbers;
}

}  // namespace

// Such a placeholder's filled columns are dense and the others sparse, for which XGBoost stores a row number beside
// every cell of the dense ones. So each entry that it reads makes about 50 bytes of room.
std::vector<std::uint32_t> xgboost_placeholders(const MatrixRef& matrix, const XgboostBins& bins) {
  if (!suits_cache(matrix)) return {};
  const CacheLayout layout(matrix, bins);
  const std::uint32_t features = matrix.cuts().features();
  std::vector<std::uint32_t> filled;
  for (const PageInfo& page : matrix.page_infos()) {
    const std::uint64_t rows = page.extent.rows;
    const CacheNumbers ours = layout.numbers(0, rows, rows * features);
    const std::uint64_t columns = detail::first_where(1, features, [&](std::uint64_t count) {
      CacheNumbers theirs = ours;
      theirs[row_bytes] = count * (rows / 5 + 1) * sizeof(std::uint32_t);
      theirs[column_bytes] = count * rows * ours[column_width];
      theirs[sparse_column_rows] = count * rows;
      theirs[missing_bits] = count * rows / 32;
      return field_start(theirs, cache_fields) >= field_start(ours, cache_fields);
    });
    if (columns >= features) return {};
    filled.push_back(static_cast<std::uint32_t>(columns));
  }
  return filled;
}

void fill_xgboost_cache(const std::string& path, const MatrixRef& matrix, const XgboostBins& bins,
                        const Control& control) {
  CacheLayout layout(matrix, bins);
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);  // NOLINT(cppcoreguidelines-pro-type-vararg)
  if (descriptor < 0) throw IoError("cannot open " + path);
  const detail::File file(descriptor, path);
  detail::Monitor monitor(control, Stage::pack, matrix.rows());
  std::uint64_t start = 0;
  std::uint64_t first_row = 0;
  for (const auto& page : matrix.pages()) {
    const CacheNumbers theirs = read_cache_numbers(file, start);
    const std::uint64_t room = field_start(theirs, cache_fields);
    if (theirs[row_starts] != page->rows() + 1 || theirs[base_row] != first_row ||
        theirs[bin_counts] != bins.offsets.back() || !layout.write(*page, first_row, file, start, room)) {
      throw FormatError(detail::message("{} has no place for the page at row {}", path, first_row));
    }
    start += room;
    first_row += page->rows();
    monitor.advance(page->rows());
  }
  if (start != file.size()) throw FormatError(path + " does not end with the matrix's last page");
}

}  // namespace quantbin
