export module quantbin.quantize:paged_matrix;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;
import :workers;
import :driver;
import :calls;

export namespace quantbin {

/// Where a `PagedMatrix` keeps its pages. The first three are as in `StoreOptions`.
struct SpillOptions {
  std::string scratch{};
  std::uint64_t memory = 0;
  std::uint64_t page_bytes = StoreOptions().page_bytes;
  std::uint64_t resident_bytes = 0;  ///< Raw pages stay in memory while they fit in this much of `memory`.
};

/// Which bins are wanted of a `PagedMatrix`.
struct BinRequest {
  std::uint32_t max_bin = 0;  ///< 0: that of the matrix's options.
  /// One for each row, in host memory, in place of any that the source had. Compared by value with the last request's.
  ArrayView hessians{};
  Control control{};
};

namespace detail {

/// Raw pages as a replayable source.
class RawReader {
 public:
  static constexpr bool stable = true;

  struct Rows {
    BatchView batch;
    [[nodiscard]] const BatchView& view() const { return batch; }
  };

  RawReader(Pages<RawPage> pages, std::uint64_t rows, ArrayView hessians)
      : pages_(std::move(pages)), rows_(rows), hessians_(hessians) {}

  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  void reset() { at_.reset(); }
  std::optional<Rows> next();

 private:
  Pages<RawPage> pages_;
  std::uint64_t rows_;
  ArrayView hessians_;
  std::optional<Pages<RawPage>::Iterator> at_;
};

}  // namespace detail

/// A table that was read once and spilled to scratch files, from which every other kind of page is derived on first
/// request and then kept. It is itself a replayable source. Its const functions may be called from any number of
/// threads, and what they return outlives it.
class PagedMatrix {
 public:
  static constexpr bool stable = true;

  /// Reads the source, which need not be replayable, and does not refer to it afterwards.
  /// `options` say what is missing and how bins are made; their `control` applies to this call only.
  template <SourceFor<Host> S>
  PagedMatrix(const Host& policy, S&& source, const SpillOptions& spill = {}, const Options& options = {}) {
    build(policy, policy, detail::SourceRef(source), spill, options);
  }

  /// The same for a source whose batches may be on a device. They are copied to the host a page at a time, and the
  /// matrix then works on `Host()` unless a call names another policy.
  template <QuantizePolicy P, SourceFor<P> S>
    requires(P::space == MemorySpace::device)
  PagedMatrix(const P& policy, S&& source, const SpillOptions& spill = {}, const Options& options = {}) {
    build(Host(), policy, detail::SourceRef(source), spill, options);
  }

  template <class S>
    requires(!std::same_as<std::remove_cvref_t<S>, PagedMatrix> && SourceFor<S, Host>)
  explicit PagedMatrix(S&& source, const SpillOptions& spill = {}, const Options& options = {})
      : PagedMatrix(Host(), source, spill, options) {}

  [[nodiscard]] std::uint64_t rows() const;
  [[nodiscard]] std::uint64_t features() const;

  [[nodiscard]] Pages<RawPage> raw_pages() const;

  /// These three have a page for each raw page.
  [[nodiscard]] Pages<ColumnPage> column_pages() const;
  [[nodiscard]] Pages<ColumnPage> sorted_column_pages() const;
  [[nodiscard]] Pages<Metadata> metadata_pages() const;

  /// The metadata of all rows at once, with the features' names and kinds.
  [[nodiscard]] Metadata metadata() const;

  /// The cuts and ELLPACK pages, made on this policy unless the last request was for the same bins.
  template <QuantizePolicy P>
  [[nodiscard]] PagedQuantizedMatrix quantized(const P& policy, const BinRequest& request = {}) const {
    return cached_or(request, [&](detail::RawReader& source, const StoreOptions& store, const Options& options) {
      return quantize_paged(policy, source, store, options);
    });
  }

  [[nodiscard]] PagedQuantizedMatrix quantized(const BinRequest& request = {}) const;

  /// A page for each of `quantized(request)`.
  [[nodiscard]] Pages<GradientIndex> gradient_index_pages(const BinRequest& request = {}) const;

  /// Pages of any kind but metadata that have gone to disk so far.
  [[nodiscard]] std::uint64_t pages_written() const;

  void reset() { reader_->reset(); }
  [[nodiscard]] std::optional<detail::RawReader::Rows> next() { return reader_->next(); }

 private:
  using Quantize = detail::FunctionRef<PagedQuantizedMatrix(detail::RawReader&, const StoreOptions&, const Options&)>;

  /// `check_cells`, on a policy that can read the source.
  using CheckCells = detail::FunctionRef<std::uint64_t(const BatchView&, std::uint64_t)>;

  template <class P>
  void build(const Host& policy, const P& reader, detail::SourceRef source, const SpillOptions& spill,
             const Options& options) {
    const auto check = [&reader](const BatchView& batch, std::uint64_t first_row) {
      return detail::check_cells(reader, batch, first_row);
    };
    spill_source(policy, source, check, detail::Fetcher<P>{&reader, P::space}, spill, source.complete(options));
  }

  void spill_source(const Host& policy, detail::SourceRef source, CheckCells check_cells, detail::Fetch fetch,
                    const SpillOptions& spill, const Options& options);
  [[nodiscard]] PagedQuantizedMatrix cached_or(const BinRequest& request, Quantize make) const;
  [[nodiscard]] Pages<ColumnPage> columns(bool sorted) const;

  struct State;
  std::shared_ptr<State> state_;
  std::optional<detail::RawReader> reader_;
};

}  // namespace quantbin
