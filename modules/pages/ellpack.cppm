export module quantbin.pages:ellpack;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;

export namespace quantbin {

/// What decides a page's format besides its cuts.
struct PageShape {
  std::uint64_t longest_row = 0;  ///< In stored cells; a row of a dense batch stores them all.
  bool missing = false;           ///< Whether any cell is missing.
};

/// The smallest format that holds rows of this shape.
[[nodiscard]] EllpackFormat ellpack_format(const Cuts& cuts, PageShape shape);

namespace detail {

/// The most demanding shape that the format holds.
PageShape shape_of(const EllpackFormat& format);

/// A feature's cells that lie outside what its cuts were made from. Its bins do not tell them from other cells.
struct OutsideCount {
  std::uint32_t feature = 0;
  std::uint64_t unseen = 0;  ///< Of a category that the cuts lack.
  std::uint64_t below = 0;   ///< Less than `FeatureStats::minimum`.
  std::uint64_t above = 0;   ///< More than `FeatureStats::maximum`.
};

/// Those of some rows.
struct OutsideCounts {
  std::vector<OutsideCount> features{};  ///< Those that have any, rising.
  bool unseen_known = true;              ///< If not, `unseen` means nothing.
  bool range_known = true;               ///< If not, `below` and `above` mean nothing.

  /// Adds those of other rows.
  void add(const OutsideCounts& other);

  /// What they say of only some of the rows: that those have no such cells, if none of the rows has.
  [[nodiscard]] OutsideCounts of_part() const;
};

/// The first numeric feature whose least or greatest value differs between two sets of cuts with the same bins.
std::optional<std::uint32_t> first_other_range(const Cuts& one, const Cuts& two);

}  // namespace detail

/// Where a page stands in its table.
struct PageExtent {
  std::uint64_t rows = 0;
  std::uint64_t first_row = 0;
  std::uint64_t unseen = 0;  ///< Cells stored as missing because the cuts lack their category.
  std::shared_ptr<const detail::OutsideCounts> outside{};  ///< Not part of the API. Null if packing recorded none.
};

namespace detail {

/// The extent's counts. If it has none, only a total of 0 unseen cells tells anything.
const OutsideCounts& outside_of(const PageExtent& extent);

}  // namespace detail

/// Rows of bins, bit-packed in a policy's memory. Move-only and immutable; read it through `view()`.
template <DevicePolicy P = Host>
class Ellpack {
 public:
  /// Adopts `format.words(extent.rows)` words.
  Ellpack(ResidentCuts<P> cuts, EllpackFormat format, PageExtent extent, Buffer<std::uint32_t, P> words)
      : cuts_(std::move(cuts)), format_(format), extent_(std::move(extent)), words_(std::move(words)) {
    if (words_.size() != format.words(extent_.rows))
      throw UsageError("the words do not fit the page's format and rows");
  }

  /// Shares another page's bins, under cuts that differ from its own only in their notes. Not part of the API.
  Ellpack(std::shared_ptr<const Ellpack> page, Cuts cuts)
      : cuts_(page->policy(), std::move(cuts)),
        format_(page->format_),
        extent_(page->extent_),
        words_(page->policy()),
        owner_(std::move(page)) {}

  /// In the policy's memory; valid while the page lives, even if it is moved.
  [[nodiscard]] EllpackView view() const {
    return {words().data(), format_, extent_.rows, extent_.first_row, cuts_.view()};
  }

  [[nodiscard]] const Cuts& cuts() const { return cuts_.cuts(); }
  [[nodiscard]] const ResidentCuts<P>& resident_cuts() const { return cuts_; }
  [[nodiscard]] const EllpackFormat& format() const { return format_; }
  [[nodiscard]] const PageExtent& extent() const { return extent_; }
  [[nodiscard]] std::uint64_t rows() const { return extent_.rows; }
  [[nodiscard]] std::uint64_t first_row() const { return extent_.first_row; }
  [[nodiscard]] std::uint64_t unseen() const { return extent_.unseen; }
  [[nodiscard]] std::uint32_t features() const { return cuts().features(); }
  [[nodiscard]] std::span<const std::uint32_t> words() const { return owner_ ? owner_->words() : words_.span(); }
  [[nodiscard]] std::size_t bytes() const { return words().size_bytes(); }
  [[nodiscard]] const P& policy() const { return cuts_.policy(); }

  /// A copy in another policy's memory. Waits for both.
  template <DevicePolicy Other>
  [[nodiscard]] Ellpack<Other> to(const Other& other) const {
    Buffer<std::uint32_t, Other> copy(other, words().size());
    other.wait();
    if constexpr (P::space == MemorySpace::device) {
      policy().copy(copy.data(), words().data(), bytes());
      policy().wait();
    } else {
      other.copy(copy.data(), words().data(), bytes());
      other.wait();
    }
    return {ResidentCuts<Other>(other, cuts()), format_, extent_, std::move(copy)};
  }

 private:
  friend detail::Access;
  [[nodiscard]] Buffer<std::uint32_t, P>& internals() { return words_; }

  ResidentCuts<P> cuts_;
  EllpackFormat format_;
  PageExtent extent_;
  Buffer<std::uint32_t, P> words_;
  std::shared_ptr<const Ellpack> owner_;  ///< Of the words, if they are another page's.
};

}  // namespace quantbin
