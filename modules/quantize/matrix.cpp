module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <utility>
#include <vector>

#include QUANTBIN_POLICY_HEADER

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin {

namespace {

using MadeColumns = std::pair<ColumnMatrix, ColumnMatrixOptions>;

}  // namespace

/// Writers hold both locks, so either is enough to read, and a conversion keeps no reader of another layout waiting.
template <PackPolicy P>
struct QuantizedMatrix<P>::Layouts {
  /// What `slot` holds if that suits, or else what `make` gives, which it then holds.
  template <class Slot, class Make, class Suits>
  Slot get(Slot& slot, const Make& make, const Suits& suits) {
    if (const std::scoped_lock lock(reading); slot && suits(slot)) return slot;
    const std::scoped_lock conversion(converting);
    if (slot && suits(slot)) return slot;
    Slot made = make();
    const std::scoped_lock lock(reading);
    slot = made;
    return made;
  }

  template <class Slot, class Make>
  Slot get(Slot& slot, const Make& make) {
    return get(slot, make, [](const Slot&) { return true; });
  }

  [[nodiscard]] std::uint64_t count_present() const {
    if (index) return index->present();
    const std::vector<std::uint64_t> counts = detail::count_page(*ellpack);
    return std::reduce(counts.begin(), counts.end());
  }

  std::recursive_mutex converting;
  std::mutex reading;
  std::shared_ptr<const Ellpack<P>> ellpack;
  std::shared_ptr<const GradientIndex> index;
  std::shared_ptr<const MadeColumns> columns;
  std::optional<std::uint64_t> present;
};

template <PackPolicy P>
QuantizedMatrix<P>::QuantizedMatrix(std::uint64_t row_count, Ellpack<P>& page)
    : QuantizedMatrix(std::move(page), Metadata(RowArrays{.rows = row_count})) {}

template <PackPolicy P>
QuantizedMatrix<P>::QuantizedMatrix(QuantizedMatrix&&) noexcept = default;

template <PackPolicy P>
QuantizedMatrix<P>& QuantizedMatrix<P>::operator=(QuantizedMatrix&&) noexcept = default;

template <PackPolicy P>
QuantizedMatrix<P>::~QuantizedMatrix() = default;

template <PackPolicy P>
QuantizedMatrix<P>::QuantizedMatrix(std::shared_ptr<const Ellpack<P>> page, Metadata metadata)
    : policy_(page->policy()), cuts_(page->cuts()), extent_(page->extent()), layouts_(std::make_unique<Layouts>()) {
  const bool full = page->format().layout == EllpackLayout::dense;
  layouts_->present = full ? std::optional(rows() * features()) : metadata.present();
  detail::check_same_rows(rows(), metadata);
  FeatureInfo info = detail::feature_info(detail::internals(cuts_).types, detail::internals(cuts_).names);
  info.present = layouts_->present;
  metadata_ = std::move(metadata);
  metadata_.set_feature_info(std::move(info));
  layouts_->ellpack = std::move(page);
}

template <PackPolicy P>
QuantizedMatrix<P>::QuantizedMatrix(Ellpack<P> page, Metadata metadata)
    : QuantizedMatrix(std::make_shared<const Ellpack<P>>(std::move(page)), std::move(metadata)) {}

template <PackPolicy P>
std::uint64_t QuantizedMatrix<P>::present() const {
  return layouts_->get(layouts_->present, [this] { return layouts_->count_present(); }).value_or(0);
}

template <PackPolicy P>
double QuantizedMatrix<P>::density() const {
  return static_cast<double>(present()) / std::max(static_cast<double>(rows()) * features(), 1.0);
}

template <PackPolicy P>
std::shared_ptr<const Ellpack<P>> QuantizedMatrix<P>::ellpack(const LayoutRequest& request) const {
  detail::check_same_max_bin(cuts_, request.max_bin);
  return layouts_->get(layouts_->ellpack,
                       [this] { return std::make_shared<const Ellpack<P>>(to_ellpack(*layouts_->index, policy_)); });
}

template <PackPolicy P>
std::shared_ptr<const GradientIndex> QuantizedMatrix<P>::gradient_index(const LayoutRequest& request) const {
  detail::check_same_max_bin(cuts_, request.max_bin);
  return layouts_->get(layouts_->index,
                       [this] { return std::make_shared<const GradientIndex>(to_gradient_index(*layouts_->ellpack)); });
}

template <PackPolicy P>
std::shared_ptr<const ColumnMatrix> QuantizedMatrix<P>::column_matrix(const LayoutRequest& request) const {
  detail::check_same_max_bin(cuts_, request.max_bin);
  const auto make = [&] {
    return std::make_shared<const MadeColumns>(to_column_matrix(*gradient_index(), request.columns), request.columns);
  };
  const auto columns =
      layouts_->get(layouts_->columns, make, [&](const auto& found) { return found->second == request.columns; });
  return {columns, &columns->first};
}

template <PackPolicy P>
bool QuantizedMatrix<P>::holds(Layout layout) const {
  const std::scoped_lock lock(layouts_->reading);
  if (layout == Layout::ellpack) return static_cast<bool>(layouts_->ellpack);
  return layout == Layout::gradient_index ? static_cast<bool>(layouts_->index) : static_cast<bool>(layouts_->columns);
}

template <PackPolicy P>
void QuantizedMatrix<P>::drop(Layout layout) {
  const std::scoped_lock lock(layouts_->converting, layouts_->reading);
  if (layout == Layout::column_matrix) return layouts_->columns.reset();
  if (layout == Layout::ellpack ? !layouts_->index : !layouts_->ellpack) {
    throw UsageError("a matrix must keep ELLPACK or its gradient index; ask for the other before dropping this one");
  }
  if (layout == Layout::ellpack) return layouts_->ellpack.reset();
  layouts_->index.reset();
}

template <PackPolicy P>
QuantizedMatrix<P> QuantizedMatrix<P>::subset(std::span<const std::uint64_t> selection) const {
  Metadata picked = metadata_.subset(selection);
  const std::shared_ptr<const Ellpack<P>> page = ellpack();
  EllpackBuilder<P> builder(page->resident_cuts());
  builder.reserve(selection.size());
  builder.append(*page, selection);
  return {builder.finish(), std::move(picked)};
}

template class QuantizedMatrix<QUANTBIN_POLICY>;

}  // namespace quantbin
