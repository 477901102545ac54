module;
#include <algorithm>
#include <cstdint>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/host/operations.hpp>
#include <span>
#include <utility>
#include <vector>

export module quantbin.pages:builder;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import :ellpack;
import :format;

export namespace quantbin {

/// A policy that can pack: `Host` or `Cuda`. What it requires is not part of the API.
///
/// Its `Packer` is made from the policy, the cuts as the host and the policy see them, and the meaning of absent cells:
/// - `pack` bins a checked batch in the policy's memory into the target, whose format holds its longest row;
/// - `recode` writes rows of a page into the target: the first ones, or those listed in the policy's memory.
/// Both leave the bits before and after their rows as they are.
template <class P>
concept PackPolicy =
    detail::IntakePolicy<P> && requires(typename P::Packer packer, const P& policy, const BatchView& batch,
                                        const detail::PackTarget& target, const EllpackView& page) {
      requires std::constructible_from<typename P::Packer, const P&, const CutsView&, const CutsView&, Absent>;
      { packer.pack(batch, target) } -> std::same_as<detail::PackReport>;
      P::Packer::recode(policy, page, std::uint64_t{}, static_cast<const std::uint64_t*>(nullptr), target);
    };

namespace detail {

/// Checks a batch's width, names and kinds against the cuts, and returns it without weights and with its
/// strings replaced by their bins. The result borrows from `coder`.
BatchView conform(const BatchView& batch, const Cuts& cuts, Unseen unseen, std::uint64_t first_row, TextCoder& coder);

/// Names the first unseen category in a batch of one row.
[[noreturn]] void throw_unseen(const BatchView& row, const Cuts& cuts, std::uint64_t row_number, Fetch fetch);

void check_same_bins(const Cuts& ours, const Cuts& theirs);
void check_selection(std::span<const std::uint64_t> rows, std::uint64_t row_count);

}  // namespace detail

/// Packs rows under given cuts, straight into the page. It starts in the narrowest format and repacks what it
/// has if a row needs more; `reserve` avoids that. If an append throws, the page holds whole rows only.
template <PackPolicy P = Host>
class EllpackBuilder {
 public:
  explicit EllpackBuilder(Cuts cuts, PackOptions options = {})
    requires std::default_initializable<P>
      : EllpackBuilder(P(), std::move(cuts), std::move(options)) {}

  EllpackBuilder(P policy, Cuts cuts, PackOptions options = {})
      : EllpackBuilder(ResidentCuts<P>(std::move(policy), std::move(cuts)), std::move(options)) {}

  explicit EllpackBuilder(ResidentCuts<P> cuts, PackOptions options = {})
      : cuts_(std::move(cuts)),
        options_(std::move(options)),
        packer_(policy(), cuts_.cuts().view(), cuts_.view(), cuts_.cuts().absent()),
        extent_{.first_row = options_.first_row},
        format_(ellpack_format(cuts_.cuts(), {})),
        words_(policy()) {
    detail::check_same_max_bin(cuts_.cuts(), options_.max_bin);
  }

  /// Plans for a page of `rows` rows in all, and of at least this shape.
  void reserve(std::uint64_t rows, PageShape shape = {}) {
    planned_rows_ = rows;
    demand(shape);
  }

  template <SourceFor<P> S>
  void append(S&& source) {
    const std::uint64_t declared = detail::declared_rows(source);
    if (extent_.rows == 0) planned_rows_ = std::max(planned_rows_, declared);
    detail::Monitor monitor(options_.control, Stage::pack, declared);
    detail::for_each_batch(source, [&](const BatchView& batch) { append(batch, monitor); });
  }

  /// For stages that drive the pass themselves. The batch has been through `check_structure`.
  void append(const BatchView& batch, detail::Monitor& monitor) {
    const BatchView cells = detail::conform(batch, cuts_.cuts(), options_.unseen, next_row(), coder_);
    const std::uint64_t longest_row = detail::check_cells(policy(), cells, next_row());
    if (batch.rows == 0) return;
    demand({longest_row, false});
    make_room(batch.rows);
    typename P::Intake(policy()).feed(cells, [&](const BatchView& piece) {
      pack(piece);
      monitor.advance(piece.rows);
    });
  }

  /// Appends all rows of a page with the same cuts.
  void append(const Ellpack<P>& page) {
    recode(page, page.rows(), nullptr);
    extent_.unseen += page.unseen();
  }

  /// Appends the listed rows of a page with the same cuts. The list is in host memory and may repeat rows.
  void append(const Ellpack<P>& page, std::span<const std::uint64_t> rows) {
    detail::check_selection(rows, page.rows());
    const Buffer<std::uint64_t, P> selection(policy(), rows);
    recode(page, rows.size(), selection.data());
  }

  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }

  /// The rows so far; valid until the next append.
  [[nodiscard]] EllpackView view() const {
    return {words_.data(), format_, extent_.rows, extent_.first_row, cuts_.view()};
  }

  /// Waits, and hands over the page. The builder then starts the page that follows it, with no shape planned.
  [[nodiscard]] Ellpack<P> finish() {
    const EllpackFormat exact = ellpack_format(cuts_.cuts(), shape_);
    if (exact != format_ || words_.size() != exact.words(extent_.rows)) reshape(exact, extent_.rows);
    policy().wait();
    shape_ = {};
    planned_rows_ = 0;
    return {cuts_, exact, std::exchange(extent_, {.first_row = next_row()}), std::move(words_)};
  }

 private:
  friend detail::Access;
  /// For workers, which learn their first row only once they have counted their rows.
  [[nodiscard]] PageExtent& internals() { return extent_; }

  [[nodiscard]] const P& policy() const { return cuts_.policy(); }
  [[nodiscard]] std::uint64_t next_row() const { return extent_.first_row + extent_.rows; }
  [[nodiscard]] detail::PackTarget target() { return {words_.data(), format_, extent_.rows}; }

  void demand(PageShape shape) {
    shape_ = {std::max(shape_.longest_row, shape.longest_row), shape_.missing || shape.missing};
  }

  /// Zeroes the words that `rows` rows end in, but for those in use, so that a page's padding is always zero.
  void clear_tail(Buffer<std::uint32_t, P>& words, const EllpackFormat& format, std::uint64_t used_rows,
                  std::uint64_t rows) const {
    const std::uint64_t end = format.words(rows);
    const std::uint64_t first = std::max(format.words(used_rows) - 1, std::max<std::uint64_t>(end, 2) - 2);
    policy().zero(words.data() + first, (end - first) * sizeof(std::uint32_t));
  }

  void reshape(const EllpackFormat& format, std::uint64_t capacity) {
    if (extent_.rows == 0) words_ = Buffer<std::uint32_t, P>(policy());
    Buffer<std::uint32_t, P> words(policy(), format.words(capacity));
    if (format == format_ && extent_.rows != 0) {
      policy().copy(words.data(), words_.data(), format.words(extent_.rows) * sizeof(std::uint32_t));
    } else {
      clear_tail(words, format, 0, extent_.rows);
      P::Packer::recode(policy(), view(), extent_.rows, nullptr, {words.data(), format, 0});
    }
    words_ = std::move(words);
    format_ = format;
  }

  /// Rows and sparse strides grow by a constant factor, so repacking costs constant time per cell.
  void make_room(std::uint64_t more_rows) {
    const std::uint64_t rows = extent_.rows + more_rows;
    EllpackFormat format = ellpack_format(cuts_.cuts(), shape_);
    if (format.is_sparse() && extent_.rows != 0) {
      format.stride = format.stride <= format_.stride ? format_.stride : format.stride + format.stride / 4;
    }
    if (format != format_ || format.words(rows) > words_.size()) {
      reshape(format, rows <= planned_rows_ ? planned_rows_ : std::max(rows, extent_.rows + extent_.rows / 2));
    }
  }

  detail::PackReport write(const BatchView& piece) {
    clear_tail(words_, format_, extent_.rows, extent_.rows + piece.rows);
    return packer_.pack(piece, target());
  }

  void pack(const BatchView& piece) {
    make_room(piece.rows);
    detail::PackReport report = write(piece);
    demand({0, report.missing || format_.is_sparse()});
    if (report.missing && format_.layout == EllpackLayout::dense) {
      make_room(piece.rows);
      report = write(piece);
    }
    if (report.unseen != 0 && options_.unseen == Unseen::error) refuse_unseen(piece);
    extent_.unseen += report.unseen;
    extent_.rows += piece.rows;
  }

  /// Kernels only count unseen categories, so the first is found by bisection.
  [[noreturn]] void refuse_unseen(const BatchView& piece) {
    std::vector<ColumnView> columns;
    const std::uint64_t row = detail::first_where(0, piece.rows - 1, [&](std::uint64_t last) {
      return write(detail::slice_rows(piece, 0, last + 1, columns)).unseen != 0;
    });
    detail::throw_unseen(detail::slice_rows(piece, row, 1, columns), cuts_.cuts(), next_row() + row,
                         detail::Fetcher<P>{&policy(), piece.space});
  }

  void recode(const Ellpack<P>& page, std::uint64_t rows, const std::uint64_t* selection) {
    detail::check_same_bins(cuts_.cuts(), page.cuts());
    if (rows == 0) return;
    demand(detail::shape_of(page.format()));
    make_room(rows);
    clear_tail(words_, format_, extent_.rows, extent_.rows + rows);
    P::Packer::recode(policy(), page.view(), rows, selection, target());
    policy().wait();
    extent_.rows += rows;
  }

  ResidentCuts<P> cuts_;
  PackOptions options_;
  typename P::Packer packer_;
  detail::TextCoder coder_;
  PageExtent extent_;
  PageShape shape_;
  std::uint64_t planned_rows_ = 0;
  EllpackFormat format_;
  Buffer<std::uint32_t, P> words_;
};

}  // namespace quantbin
