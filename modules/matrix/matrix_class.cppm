module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <utility>

export module quantbin.matrix:matrix;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;
import quantbin.metadata;
import quantbin.layouts;

export namespace quantbin {

enum class Layout : std::uint8_t { ellpack, gradient_index, column_matrix };

/// What a trainer expects of a layout.
struct LayoutRequest {
  std::uint32_t max_bin = 0;      ///< If not 0, it must be the one that the cuts were made with.
  ColumnMatrixOptions columns{};  ///< For the column matrix, which is made again if these change.
};

namespace detail {

/// Gives the metadata the cuts' names and kinds. Throws `DataError` unless it has `rows` rows.
Metadata described(Metadata metadata, const Cuts& cuts, std::uint64_t rows, std::optional<std::uint64_t> present);

[[noreturn]] void throw_last_layout();

}  // namespace detail

/// Cuts, metadata and bins. Each layout is made on its first request and kept until it is dropped: ELLPACK in the
/// policy's memory, the others in the host's. Any number of threads may use one matrix at once, and a layout
/// stays valid for as long as its pointer is held. Move-only.
template <PackPolicy P = Host>
class QuantizedMatrix {
 public:
  static constexpr MemorySpace space = P::space;

  /// Shares or adopts a page, with the metadata of its rows.
  QuantizedMatrix(std::shared_ptr<const Ellpack<P>> page, Metadata metadata)
      : policy_(page->policy()), cuts_(page->cuts()), extent_(page->extent()), held_(std::make_unique<Held>()) {
    const bool full = page->format().layout == EllpackLayout::dense;
    held_->present = full ? std::optional(rows() * features()) : metadata.present();
    metadata_ = detail::described(std::move(metadata), cuts_, rows(), held_->present);
    held_->ellpack = std::move(page);
  }

  QuantizedMatrix(Ellpack<P> page, Metadata metadata)
      : QuantizedMatrix(std::make_shared<const Ellpack<P>>(std::move(page)), std::move(metadata)) {}

  /// Adopts a page whose rows have no metadata.
  explicit QuantizedMatrix(Ellpack<P> page) : QuantizedMatrix(page.rows(), page) {}

  [[nodiscard]] const Cuts& cuts() const { return cuts_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] const P& policy() const { return policy_; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::uint64_t first_row() const { return extent_.first_row; }
  [[nodiscard]] std::uint64_t unseen() const { return extent_.unseen; }
  [[nodiscard]] std::uint32_t features() const { return cuts_.features(); }

  /// The cells that are not missing. If the metadata does not know, the first call counts them on the host.
  [[nodiscard]] std::uint64_t present() const {
    return serve(held_->present, [this] { return count_present(); }).value_or(0);
  }

  [[nodiscard]] double density() const {
    return static_cast<double>(present()) / std::max(static_cast<double>(rows()) * features(), 1.0);
  }

  [[nodiscard]] std::shared_ptr<const Ellpack<P>> ellpack(const LayoutRequest& request = {}) const {
    detail::check_same_max_bin(cuts_, request.max_bin);
    return serve(held_->ellpack,
                 [this] { return std::make_shared<const Ellpack<P>>(to_ellpack(*held_->index, policy_)); });
  }

  [[nodiscard]] std::shared_ptr<const GradientIndex> gradient_index(const LayoutRequest& request = {}) const {
    detail::check_same_max_bin(cuts_, request.max_bin);
    return serve(held_->index,
                 [this] { return std::make_shared<const GradientIndex>(to_gradient_index(*held_->ellpack)); });
  }

  /// Made from the gradient index, which is then held too.
  [[nodiscard]] std::shared_ptr<const ColumnMatrix> column_matrix(const LayoutRequest& request = {}) const {
    detail::check_same_max_bin(cuts_, request.max_bin);
    const auto make = [&] {
      return std::make_shared<const Columns>(to_column_matrix(*gradient_index(), request.columns), request.columns);
    };
    const auto columns =
        serve(held_->columns, make, [&](const auto& found) { return found->second == request.columns; });
    return {columns, &columns->first};
  }

  [[nodiscard]] bool holds(Layout layout) const {
    const std::scoped_lock lock(held_->reading);
    if (layout == Layout::ellpack) return static_cast<bool>(held_->ellpack);
    return layout == Layout::gradient_index ? static_cast<bool>(held_->index) : static_cast<bool>(held_->columns);
  }

  /// Lets go of a layout, if it is held. Throws `UsageError` if that would leave neither ELLPACK nor the
  /// gradient index, from which the others are made.
  void drop(Layout layout) {
    const std::scoped_lock lock(held_->converting, held_->reading);
    if (layout == Layout::column_matrix) return held_->columns.reset();
    if (layout == Layout::ellpack ? !held_->index : !held_->ellpack) detail::throw_last_layout();
    if (layout == Layout::ellpack) return held_->ellpack.reset();
    held_->index.reset();
  }

  /// The listed rows with their metadata, under the same cuts. The list is in host memory and may repeat rows.
  [[nodiscard]] QuantizedMatrix subset(std::span<const std::uint64_t> selection) const {
    Metadata picked = metadata_.subset(selection);
    const std::shared_ptr<const Ellpack<P>> page = ellpack();
    EllpackBuilder<P> builder(page->resident_cuts());
    builder.reserve(selection.size());
    builder.append(*page, selection);
    return {builder.finish(), std::move(picked)};
  }

 private:
  using Columns = std::pair<ColumnMatrix, ColumnMatrixOptions>;

  /// Writers hold both locks, so either is enough to read, and a conversion keeps no reader of another layout waiting.
  struct Held {
    std::recursive_mutex converting;
    std::mutex reading;
    std::shared_ptr<const Ellpack<P>> ellpack;
    std::shared_ptr<const GradientIndex> index;
    std::shared_ptr<const Columns> columns;
    std::optional<std::uint64_t> present;
  };

  QuantizedMatrix(std::uint64_t row_count, Ellpack<P>& page)
      : QuantizedMatrix(std::move(page), Metadata(RowArrays{.rows = row_count})) {}

  template <class Slot, class Make, class Suits>
  Slot serve(Slot& slot, const Make& make, const Suits& suits) const {
    if (const std::scoped_lock lock(held_->reading); slot && suits(slot)) return slot;
    const std::scoped_lock converting(held_->converting);
    if (slot && suits(slot)) return slot;
    Slot made = make();
    const std::scoped_lock lock(held_->reading);
    slot = made;
    return made;
  }

  template <class Slot, class Make>
  Slot serve(Slot& slot, const Make& make) const {
    return serve(slot, make, [](const Slot&) { return true; });
  }

  [[nodiscard]] std::uint64_t count_present() const {
    if (held_->index) return held_->index->present();
    if constexpr (P::space == MemorySpace::host) {
      return detail::count_present(*held_->ellpack);
    } else {
      return detail::count_present(held_->ellpack->to(Host()));
    }
  }

  P policy_;
  Cuts cuts_;
  PageExtent extent_;
  Metadata metadata_;
  std::unique_ptr<Held> held_;
};

}  // namespace quantbin
