module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin {
namespace {

using detail::OutsideCounts;
using RowNumbers = std::span<const std::uint64_t>;

/// A page, with all else that its rows have.
struct WholePage {
  WholePage(const MatrixRef& matrix, std::uint64_t index)
      : bins(matrix.pages()[index]), metadata(matrix.metadata_pages()[index]), kept(matrix.kept_pages()[index]) {}

  std::shared_ptr<const Ellpack<Host>> bins;
  std::shared_ptr<const Metadata> metadata;
  std::shared_ptr<const std::vector<KeptColumn>> kept;
};

std::vector<std::uint64_t> row_range(std::uint64_t first, std::uint64_t count) {
  std::vector<std::uint64_t> rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

PageShape widest_shape(std::span<const MatrixRef> parts) {
  PageShape widest;
  for (const MatrixRef& part : parts) {
    for (const PageInfo& page : part.page_infos()) {
      const PageShape shape = detail::shape_of(page.format);
      widest = {std::max(widest.longest_row, shape.longest_row), widest.missing || shape.missing};
    }
  }
  return widest;
}

/// The rows in a page of a file that is made from these parts. Their own pages were sized for a budget and for their
/// kept columns, so no page gets more rows than those have.
std::uint64_t rows_to_a_page(std::span<const MatrixRef> parts, const Cuts& cuts, const StoreOptions& store) {
  constexpr std::uint64_t usual_metadata_bits = 256;
  const EllpackFormat format = ellpack_format(cuts, widest_shape(parts));
  std::uint64_t rows =
      8 * detail::page_bytes_of(store) / (std::uint64_t{format.stride} * format.bits + usual_metadata_bits);
  for (const MatrixRef& part : parts) {
    if (part.page_infos().size() < 2) continue;
    const auto rows_of = [](const PageInfo& page) { return page.extent.rows; };
    rows = std::min(rows, rows_of(*std::ranges::max_element(part.page_infos(), {}, rows_of)));
  }
  return std::clamp<std::uint64_t>(rows, 1, detail::max_page_rows);
}

/// The cells that can be unseen categories: those without a bin, in categorical features.
std::uint64_t most_unseen(const Ellpack<Host>& page) {
  const Cuts& cuts = page.cuts();
  const std::vector<std::uint64_t> counts = detail::count_page(page);
  std::uint64_t cells = 0;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const auto own = std::span(counts).subspan(cuts.offsets()[f], cuts.bins(f));
    if (cuts.kind(f) == FeatureKind::categorical && !cuts.pooled(f))
      cells += page.rows() - std::reduce(own.begin(), own.end());
  }
  return cells;
}

/// What is known of a file before its rows are gathered.
struct CopyPlan {
  Cuts cuts;
  PageExtent extent;
  std::uint64_t page_rows;
  std::span<const KeptInfo> kept;
  std::span<const LabelInfo> labels;  ///< Unless the store has its own.
};

StoreOptions with_labels(StoreOptions store, std::span<const LabelInfo> labels) {
  if (store.labels.empty()) store.labels.assign(labels.begin(), labels.end());
  return store;
}

/// Gathers rows of other pages into those of a new file.
class PageCopier {
 public:
  /// Borrows `control`, and what the plan does.
  PageCopier(CopyPlan plan, const StoreOptions& store, const Control& control)
      : plan_(std::move(plan)),
        writer_(with_labels(store, plan_.labels)),
        bins_(plan_.cuts),
        left_(plan_.extent),
        monitor_(control, Stage::pack, left_.rows) {
    writer_.start(plan_.cuts);
  }

  [[nodiscard]] const CopyPlan& plan() const { return plan_; }

  void add(const WholePage& page, RowNumbers rows) {
    while (!rows.empty()) {
      const std::uint64_t page_rows = std::min(plan_.page_rows, left_.rows);
      const RowNumbers some = rows.first(std::min<std::uint64_t>(rows.size(), page_rows - bins_.rows()));
      rows = rows.subspan(some.size());
      Metadata more = page.metadata->subset(some);
      more.set_feature_info({});
      const std::string parts = detail::describe_parts(more.arrays());
      if (!parts_.empty()) detail::check_same_parts(parts_, parts, plan_.extent.rows - left_.rows + bins_.rows());
      parts_ = parts;
      metadata_.append(more);
      bins_.reserve(page_rows);
      bins_.append(*page.bins, some);
      detail::encode_kept(kept_, *page.kept, some);
      if (bins_.rows() == page_rows) close_page();
    }
  }

  void add(const WholePage& page) {
    for (std::uint64_t first = 0; first < page.bins->rows(); first += plan_.page_rows)
      add(page, row_range(first, std::min(plan_.page_rows, page.bins->rows() - first)));
  }

  PagedQuantizedMatrix finish() {
    writer_.finish(0, {plan_.kept.begin(), plan_.kept.end()});
    return PagedQuantizedMatrix(writer_.commit());
  }

 private:
  /// Bins do not tell which cells were outside the cuts, so the table's counts go with the first pages that can have
  /// them.
  void close_page() {
    Ellpack<Host> page = bins_.finish();
    const std::uint64_t unseen = left_.unseen == 0 ? 0 : std::min(left_.unseen, most_unseen(page));
    const PageExtent extent{page.rows(), page.first_row(), unseen,
                            std::exchange(left_.outside, std::make_shared<const OutsideCounts>())};
    left_.rows -= extent.rows;
    left_.unseen -= extent.unseen;
    writer_.add({page.resident_cuts(), page.format(), extent, std::move(detail::internals(page))},
                std::exchange(metadata_, {}), std::exchange(kept_, {}).take());
    monitor_.advance(extent.rows);
  }

  CopyPlan plan_;
  detail::QuantizedWriter writer_;
  EllpackBuilder<Host> bins_;
  Metadata metadata_;
  detail::ByteWriter kept_;
  std::string parts_;
  PageExtent left_;  ///< What is not yet in a closed page.
  detail::Monitor monitor_;
};

CopyPlan plan_for(std::span<const MatrixRef> parts, const Cuts& cuts, PageExtent extent, const StoreOptions& store) {
  return {cuts, std::move(extent), rows_to_a_page(parts, cuts, store), parts[0].kept_infos(), parts[0].label_infos()};
}

/// The list rises, or the matrix has one page.
void copy_in_one_sweep(const MatrixRef& matrix, RowNumbers rows, PageCopier& copier) {
  std::uint64_t first = 0;
  for (std::uint64_t index = 0; !rows.empty(); ++index) {
    const std::uint64_t end = first + matrix.page_infos()[index].extent.rows;
    std::vector<std::uint64_t> own(rows.begin(),
                                   std::ranges::partition_point(rows, [end](auto at) { return at < end; }));
    for (std::uint64_t& row : own) row -= first;
    if (!own.empty()) copier.add(WholePage(matrix, index), own);
    rows = rows.subspan(own.size());
    first = end;
  }
}

/// Filling each new page from all the old ones would take time in the square of their number. So each eighth of the
/// list is first copied, rising, to a scratch file, and so on until that has one page.
void copy_rows(const MatrixRef& matrix, RowNumbers rows, PageCopier& copier, const StoreOptions& scratch) {
  if (matrix.page_infos().size() == 1 || std::ranges::is_sorted(rows)) return copy_in_one_sweep(matrix, rows, copier);
  const std::uint64_t step = std::max(copier.plan().page_rows, detail::divide_up(rows.size(), 8));
  for (std::uint64_t first = 0; first < rows.size(); first += step) {
    const RowNumbers some = rows.subspan(first, std::min<std::uint64_t>(step, rows.size() - first));
    std::vector<std::uint64_t> rising(some.begin(), some.end());
    std::ranges::sort(rising);
    CopyPlan plan = copier.plan();
    plan.extent = {.rows = rising.size()};
    const Control unwatched;
    PageCopier sorted(plan, scratch, unwatched);
    copy_in_one_sweep(matrix, rising, sorted);
    std::vector<std::uint64_t> places;
    places.reserve(some.size());
    for (const std::uint64_t row : some)
      places.push_back(static_cast<std::uint64_t>(std::ranges::lower_bound(rising, row) - rising.begin()));
    copy_rows(sorted.finish(), places, copier, scratch);
  }
}

/// Returns the extent of all their rows.
PageExtent check_parts(std::span<const MatrixRef> parts) {
  if (parts.empty()) throw UsageError("there are no matrices to join");
  const MatrixRef& first = parts[0];
  PageExtent extent;
  OutsideCounts outside;
  for (std::size_t at = 0; at < parts.size(); ++at) {
    const MatrixRef& part = parts[at];
    if (!part.cuts().same_bins(first.cuts()))
      throw UsageError(
          detail::message("matrix {} has other cuts than the first; quantize both under one reference", at));
    detail::check_names(first.cuts().names(), part.cuts().names());
    if (!part.label_infos().empty() && !first.label_infos().empty() &&
        !std::ranges::equal(part.label_infos(), first.label_infos(), {}, &LabelInfo::classes, &LabelInfo::classes)) {
      throw DataError(detail::message("the labels of matrix {} have other classes than those of the first", at));
    }
    extent.rows += part.rows();
    extent.unseen += part.extent().unseen;
    outside.add(detail::outside_of(part.extent()));
    if (detail::first_other_range(first.cuts(), part.cuts())) outside.range_known = false;
  }
  extent.outside = std::make_shared<const OutsideCounts>(std::move(outside));
  return extent;
}

Metadata all_metadata(std::span<const MatrixRef> parts) {
  Metadata all;
  for (const MatrixRef& part : parts) {
    for (const auto& page : part.metadata_pages()) all.append(*page);
  }
  all.set_feature_info({});
  return all;
}

}  // namespace

void save(const std::string& path, const MatrixRef& matrix) {
  if (path.empty()) throw UsageError("the path is empty");
  concat({&matrix, 1}, {.path = path});
}

QuantizedMatrix<Host> select_features(const MatrixRef& matrix, std::span<const std::uint64_t> features) {
  const detail::FeatureSelection selection(matrix.cuts(), features);
  if (matrix.page_infos().size() == 1) return {selection.of(*matrix.pages()[0]), all_metadata({&matrix, 1})};
  EllpackBuilder<Host> builder(selection.cuts());
  builder.reserve(matrix.rows());
  for (const auto& page : matrix.pages()) builder.append(selection.of(*page));
  return {builder.finish(), all_metadata({&matrix, 1})};
}

PagedQuantizedMatrix select_features(const MatrixRef& matrix, std::span<const std::uint64_t> features,
                                     const StoreOptions& store, const Control& control) {
  const detail::FeatureSelection selection(matrix.cuts(), features);
  PageCopier copier(plan_for({&matrix, 1}, selection.cuts(), selection.of(matrix.extent()), store), store, control);
  for (std::uint64_t index = 0; index < matrix.page_infos().size(); ++index) {
    WholePage page(matrix, index);
    page.bins = std::make_shared<const Ellpack<Host>>(selection.of(*page.bins));
    copier.add(page);
  }
  return copier.finish();
}

PagedQuantizedMatrix subset(const MatrixRef& matrix, std::span<const std::uint64_t> rows, const StoreOptions& store,
                            const Control& control) {
  detail::check_row_numbers(rows, matrix.rows());
  const PageExtent extent{
      .rows = rows.size(),
      .outside = std::make_shared<const OutsideCounts>(detail::outside_of(matrix.extent()).of_part())};
  PageCopier copier(plan_for({&matrix, 1}, matrix.cuts(), extent, store), store, control);
  copy_rows(matrix, rows, copier, {.scratch = store.scratch});
  return copier.finish();
}

QuantizedMatrix<Host> concat(std::span<const MatrixRef> parts) {
  const std::uint64_t rows = check_parts(parts).rows;
  Metadata metadata = all_metadata(parts);
  EllpackBuilder<Host> builder(parts[0].cuts());
  builder.reserve(rows, widest_shape(parts));
  for (const MatrixRef& part : parts) {
    for (const auto& page : part.pages()) builder.append(*page);
  }
  return {builder.finish(), std::move(metadata)};
}

PagedQuantizedMatrix concat(std::span<const MatrixRef> parts, const StoreOptions& store, const Control& control) {
  PageExtent extent = check_parts(parts);
  const auto alike = [](const KeptInfo& one, const KeptInfo& two) {
    return one.name == two.name && one.domain == two.domain && one.time == two.time;
  };
  for (std::size_t at = 1; at < parts.size(); ++at) {
    if (!std::ranges::equal(parts[at].kept_infos(), parts[0].kept_infos(), alike))
      throw DataError(detail::message("the kept columns of matrix {} differ from the first's in name or type", at));
  }
  PageCopier copier(plan_for(parts, parts[0].cuts(), std::move(extent), store), store, control);
  for (const MatrixRef& part : parts) {
    for (std::uint64_t index = 0; index < part.page_infos().size(); ++index) copier.add(WholePage(part, index));
  }
  return copier.finish();
}

PagedQuantizedMatrix with_metadata(const MatrixRef& matrix, const Metadata& metadata, const StoreOptions& store,
                                   const Control& control) {
  detail::check_same_rows(matrix.rows(), metadata);
  CopyPlan plan = plan_for({&matrix, 1}, matrix.cuts(), matrix.extent(), store);
  plan.labels = {};
  PageCopier copier(plan, store, control);
  for (std::uint64_t index = 0, first = 0; index < matrix.page_infos().size(); ++index) {
    WholePage page(matrix, index);
    page.metadata = std::make_shared<const Metadata>(metadata.subset(row_range(first, page.bins->rows())));
    first += page.bins->rows();
    copier.add(page);
  }
  return copier.finish();
}

}  // namespace quantbin
