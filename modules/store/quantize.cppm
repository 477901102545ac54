module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/operations.hpp>
#include <type_traits>
#include <utility>
#include <vector>

export module quantbin.store:quantize;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;
import quantbin.metadata;
import quantbin.workers;
import quantbin.pipeline;
import :budget;
import :quantized_file;
import :quantized;

export namespace quantbin {
namespace detail {

/// Decides where pages end, from the rows alone: a page takes rows while they fit in its widest format.
class PagePlan {
 public:
  /// `rows` is the table's, or 0 if unknown. With no `shape`, each page's follows from its own rows.
  PagePlan(Cuts cuts, std::uint64_t page_bytes, std::uint64_t rows, std::optional<PageShape> shape);

  /// Gives the open page as many rows of the batch, from `first`, as it has room for. 0 means that it is full.
  std::uint64_t admit(const BatchView& batch, std::uint64_t first, Fetch fetch);
  void next_page();

  /// What to reserve for the open page.
  [[nodiscard]] std::uint64_t expected_rows() const;
  [[nodiscard]] PageShape shape() const { return shape_.value_or(PageShape()); }

 private:
  /// Whether one more row, of this length, fits.
  bool make_room(std::uint64_t length);

  Cuts cuts_;
  std::uint64_t page_bytes_;
  std::uint64_t rows_left_;  ///< The open page's included.
  std::optional<PageShape> shape_;
  std::uint64_t metadata_bytes_ = 0;
  std::uint64_t rows_ = 0;
  std::uint64_t longest_row_ = 0;
  std::uint64_t capacity_ = 0;
};

/// The packing pass: batches in, pages out.
template <PackPolicy P>
class PagePacker {
 public:
  PagePacker(const P& policy, const Cuts& cuts, const PackOptions& options, PagePlan plan, QuantizedWriter& writer)
      : policy_(policy),
        builder_(policy, cuts, options),
        metadata_(options.group_weights),
        plan_(std::move(plan)),
        writer_(&writer) {}

  void append(const BatchView& batch, Monitor& monitor) {
    if (batch.rows == 0) return builder_.append(batch, monitor);
    await_batch(policy_, batch);
    std::vector<ColumnView> columns;
    for (std::uint64_t first = 0, rows = 0; first < batch.rows; first += rows) {
      rows = plan_.admit(batch, first, Fetcher<P>{&policy_, batch.space});
      if (rows == 0) {
        close_page(metadata_.take());
        continue;
      }
      const BatchView part = slice_rows(batch, first, rows, columns);
      builder_.reserve(plan_.expected_rows(), plan_.shape());
      builder_.append(part, monitor);
      metadata_.push(policy_, part);
    }
  }

  void finish() { close_page(metadata_.finish()); }

 private:
  void close_page(Metadata metadata) {
    if (builder_.rows() == 0) return;
    if constexpr (std::is_same_v<P, Host>) {
      writer_->add(builder_.finish(), std::move(metadata));
    } else {
      writer_->add(builder_.finish().to(Host()), std::move(metadata));
    }
    plan_.next_page();
  }

  P policy_;
  EllpackBuilder<P> builder_;
  MetadataBuilder metadata_;
  PagePlan plan_;
  QuantizedWriter* writer_;
};

/// Counts what packing keeps outside the policy's memory, and returns the size of a page.
std::uint64_t charge_for_packing(Budget& budget, const StoreOptions& store, const Cuts& cuts);

}  // namespace detail

/// As `quantize`, on each of several workers, into pages of this worker's rows. Each needs a path of its own, and
/// no file is put in place until all have been written.
template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
PagedQuantizedMatrix quantize_paged(const P& policy, S&& source, const StoreOptions& store, CommunicatorRef world,
                                    const Options& options = {}) {
  detail::Budget budget(store.memory);
  const P confined = budget.confine(policy);
  std::optional<detail::QuantizedWriter> writer;
  std::optional<detail::Passes<P, std::remove_reference_t<S>>> passes;
  together(world, [&] {
    writer.emplace(store);
    passes.emplace(confined, source, options);
  });
  const detail::Survey found = detail::survey(confined, *passes, options, [](const BatchView&) {}, world);
  together(world, [&] {
    detail::Monitor monitor(options.control, Stage::pack, found.rows);
    const std::uint64_t page_bytes = detail::charge_for_packing(budget, store, found.cuts);
    detail::PagePacker<P> packer(confined, found.cuts,
                                 {.first_row = found.first_row, .group_weights = options.group_weights},
                                 {found.cuts, page_bytes, found.rows, found.shape}, *writer);
    passes->run([&](const BatchView& batch) { packer.append(batch, monitor); });
    packer.finish();
    writer->finish(found.cuts, found.first_row);
  });
  std::optional<PagedQuantizedMatrix> matrix;
  together(world, [&] { matrix.emplace(writer->commit()); });
  return std::move(*matrix);
}

/// As `quantize`, into pages on disk: the same cuts and bins, with the rows' metadata beside them. The file is always
/// made anew. If this throws, `store.path` keeps what it had.
template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
PagedQuantizedMatrix quantize_paged(const P& policy, S&& source, const StoreOptions& store,
                                    const Options& options = {}) {
  return quantize_paged(policy, source, store, CommunicatorRef::alone(), options);
}

/// Under given cuts, in one pass, on each of several workers. A worker's first row is `options.first_row` plus the
/// rows of lower ranks, and no file is put in place until all have been written.
template <PackPolicy P, SourceFor<P> S>
PagedQuantizedMatrix quantize_paged(const P& policy, S&& source, const StoreOptions& store, CommunicatorRef world,
                                    const Cuts& cuts, const PackOptions& options = {}) {
  detail::Budget budget(store.memory);
  std::optional<detail::QuantizedWriter> writer;
  std::uint64_t packed = 0;
  together(world, [&] {
    const P confined = budget.confine(policy);
    writer.emplace(store);
    const std::uint64_t rows = detail::declared_rows(source);
    detail::Monitor monitor(options.control, Stage::pack, rows);
    const std::uint64_t page_bytes = detail::charge_for_packing(budget, store, cuts);
    detail::PagePacker<P> packer(confined, cuts, options, {cuts, page_bytes, rows, std::nullopt}, *writer);
    detail::for_each_batch(source, [&](const BatchView& batch) {
      packer.append(batch, monitor);
      packed += batch.rows;
    });
    packer.finish();
  });
  std::uint64_t rows_before = 0;
  detail::total_census(world, {.rows = packed}, rows_before);
  together(world, [&] { writer->finish(cuts, options.first_row + rows_before); });
  std::optional<PagedQuantizedMatrix> matrix;
  together(world, [&] { matrix.emplace(writer->commit()); });
  return std::move(*matrix);
}

/// Under given cuts, in one pass.
template <PackPolicy P, SourceFor<P> S>
PagedQuantizedMatrix quantize_paged(const P& policy, S&& source, const StoreOptions& store, const Cuts& cuts,
                                    const PackOptions& options = {}) {
  return quantize_paged(policy, source, store, CommunicatorRef::alone(), cuts, options);
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
PagedQuantizedMatrix quantize_paged(S&& source, const StoreOptions& store, CommunicatorRef world,
                                    const Options& options = {}) {
  return quantize_paged(Host(), source, store, world, options);
}

template <SourceFor<Host> S>
PagedQuantizedMatrix quantize_paged(S&& source, const StoreOptions& store, CommunicatorRef world, const Cuts& cuts,
                                    const PackOptions& options = {}) {
  return quantize_paged(Host(), source, store, world, cuts, options);
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
PagedQuantizedMatrix quantize_paged(S&& source, const StoreOptions& store, const Options& options = {}) {
  return quantize_paged(Host(), source, store, options);
}

template <SourceFor<Host> S>
PagedQuantizedMatrix quantize_paged(S&& source, const StoreOptions& store, const Cuts& cuts,
                                    const PackOptions& options = {}) {
  return quantize_paged(Host(), source, store, cuts, options);
}

}  // namespace quantbin
