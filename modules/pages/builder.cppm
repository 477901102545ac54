/// The packing stage: batches in, an ELLPACK page out. Its bodies are compiled once for each policy.
export module quantbin.pages:builder;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import :ellpack;

export namespace quantbin {

/// A policy that can pack: `Host` or `Cuda`. What it requires is not part of the API.
template <class P>
concept PackPolicy = detail::KernelPolicy<P>;

namespace detail {

/// Lends a packer its counters of the cells that are outside the cuts, and gathers them for each page. It takes no
/// memory until the first batch.
template <PackPolicy P>
class OutsideCounter {
 public:
  OutsideCounter(const P& policy, Cuts cuts)
      : cuts_(std::move(cuts)), ranges_(policy), counters_(policy), saved_(policy) {}

  /// The target for packing a batch, whose counts hold only once they are committed. If they may not be, the counters
  /// are saved first, at a cost that follows the number of features.
  [[nodiscard]] OutsideTarget begin(const BatchView& batch, bool may_be_repeated);
  void commit(const BatchView& batch);

  /// For rows that were packed elsewhere.
  void add(const OutsideCounts& counts) { counts_.add(counts); }

  /// Waits, and hands over what was counted since the last call.
  [[nodiscard]] std::shared_ptr<const OutsideCounts> take();

 private:
  enum class Pending : std::uint8_t { none, saved, unsaved };

  /// Undoes a batch that was not committed. If the counters were not saved, the page's counts are unknown.
  void roll_back();

  /// Moves the counters into `counts_`.
  void collect();

  Cuts cuts_;
  std::vector<Domain> domains_;  ///< Those that `ranges_` are in.
  Buffer<KeyRange, P> ranges_;
  Buffer<std::uint64_t, P> counters_;
  Buffer<std::uint64_t, P> saved_;
  bool in_use_ = false;  ///< Whether the counters hold a committed batch. If not, they hold nothing of value.
  Pending pending_ = Pending::none;
  std::uint64_t zero_rows_ = 0;  ///< The sparse rows in the counters whose absent cells are zero.
  OutsideCounts counts_;
};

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

  explicit EllpackBuilder(ResidentCuts<P> cuts, PackOptions options = {});

  /// Plans for a page of `rows` rows in all, and of at least this shape.
  void reserve(std::uint64_t rows, PageShape shape = {}) {
    planned_rows_ = rows;
    demand(shape);
  }

  template <SourceFor<P> S>
  void append(S&& source) {
    append_all(detail::SourceRef(source));
  }

  /// For stages that drive the pass themselves. The batch has been through `check_structure`. `own_cuts` says that
  /// the cuts were made from these rows, which then need no check against the features' ranges. If the batch is
  /// `borrowed`, its cells stay valid until `finish`, and the host may leave it out of `rows` and `view` until then.
  void append(const BatchView& batch, detail::Monitor& monitor, detail::FingerprintTarget fingerprint = {},
              bool own_cuts = false, bool borrowed = false);

  /// Appends all rows of a page with the same cuts.
  void append(const Ellpack<P>& page);

  /// Appends the listed rows of a page with the same cuts. The list is in host memory and may repeat rows.
  void append(const Ellpack<P>& page, std::span<const std::uint64_t> rows);

  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }

  /// The rows so far; valid until the next append.
  [[nodiscard]] EllpackView view() const {
    return {words_.data(), format_, extent_.rows, extent_.first_row, cuts_.view()};
  }

  /// Waits, and hands over the page. The builder then starts the page that follows it, with no shape planned.
  [[nodiscard]] Ellpack<P> finish();

 private:
  friend detail::Access;
  /// For workers, which learn their first row only once they have counted their rows.
  [[nodiscard]] PageExtent& internals() { return extent_; }

  [[nodiscard]] const P& policy() const { return cuts_.policy(); }
  [[nodiscard]] std::uint64_t next_row() const { return extent_.first_row + extent_.rows + pending_.rows(); }

  void append_all(detail::SourceRef source);

  void demand(PageShape shape);

  /// Zeroes the words that `rows` rows end in, but for those in use, so that a page's padding is always zero.
  void clear_tail(Buffer<std::uint32_t, P>& words, const EllpackFormat& format, std::uint64_t used_rows,
                  std::uint64_t rows) const;

  void reshape(const EllpackFormat& format, std::uint64_t capacity);

  /// Rows and sparse strides grow by a constant factor, so repacking costs constant time per cell.
  void make_room(std::uint64_t more_rows);

  /// For one batch in the policy's memory, or pending ones.
  detail::PackReport write(std::span<const BatchView> batches, bool count_outside,
                           detail::FingerprintTarget fingerprint = {});
  void pack(std::span<const BatchView> batches, bool count_outside, detail::FingerprintTarget fingerprint = {});
  void pack_pending();

  /// Kernels only count unseen categories, so the first is found by bisection.
  [[noreturn]] void refuse_unseen(const BatchView& piece);

  void recode(const Ellpack<P>& page, std::uint64_t rows, const std::uint64_t* selection);

  ResidentCuts<P> cuts_;
  PackOptions options_;
  detail::Packer<P> packer_;
  detail::TimeColumns times_;
  detail::OutsideCounter<P> outside_;
  detail::OwnMissing<P> own_missing_;
  detail::TextCoder coder_;
  detail::PendingBatches pending_;
  bool pending_counts_outside_ = false;
  PageExtent extent_;
  PageShape shape_;
  std::uint64_t planned_rows_ = 0;
  EllpackFormat format_;
  Buffer<std::uint32_t, P> words_;
};

}  // namespace quantbin
