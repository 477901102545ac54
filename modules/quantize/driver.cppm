/// The one driver behind `quantize`, `quantize_matrix` and `quantize_paged`. It alone owns the order of passes, the
/// agreement between workers, row offsets and the replay check.
export module quantbin.quantize:driver;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;
import :workers;
import :matrix;

export namespace quantbin {

/// A policy that every stage takes: `Host` or `Cuda`.
template <class P>
concept QuantizePolicy = SketchPolicy<P> && PackPolicy<P>;

namespace detail {

/// Where a call's cuts come from: they are made under `options`, or else they are given. It borrows its arguments.
struct CutsRequest {
  CutsRequest(const Options& make_under) : options(&make_under) {}  // NOLINT(google-explicit-constructor)
  CutsRequest(const Cuts& given, const PackOptions& pack_under) : cuts(&given), pack_options(&pack_under) {}

  const Options* options = nullptr;
  const Cuts* cuts = nullptr;
  const PackOptions* pack_options = nullptr;
};

/// What is known of one worker's rows before they are packed.
struct PackPlan {
  Cuts cuts;
  PackOptions options;
  std::uint64_t rows = 0;                  ///< 0 if unknown.
  std::optional<PageShape> shape{};        ///< Of the whole table, if an earlier pass has found it.
  std::optional<std::uint64_t> present{};  ///< The cells that are not missing, if an earlier pass has counted them.
  bool own_cuts = false;                   ///< Whether these rows are among those that the cuts were made from.
  bool borrowed = false;                   ///< Whether each batch stays valid until the sink finishes.
  std::shared_ptr<const KeysLoan> keys{};  ///< Spares the sink an upload of cuts that a device has just chosen.
};

/// Decides where pages end, from the rows alone: a page takes rows while they fit in its widest format.
class PageSplitter {
 public:
  /// `rows` is the table's, or 0 if unknown. With no `shape`, each page's follows from its own rows.
  PageSplitter(Cuts cuts, std::uint64_t page_bytes, std::uint64_t rows, std::optional<PageShape> shape);

  /// Gives the open page as many rows of the batch, from `first`, as it has room for. 0 means that it is full.
  /// Each row has up to `row_bytes` besides its bins.
  std::uint64_t admit(const BatchView& batch, std::uint64_t first, std::uint64_t row_bytes, Fetch fetch);
  void next_page();

  /// What to reserve for the open page, and what its metadata takes so far.
  [[nodiscard]] std::uint64_t expected_rows() const;
  [[nodiscard]] std::uint64_t metadata_bytes() const { return rows_ * metadata_bytes_; }
  [[nodiscard]] PageShape shape() const { return shape_.value_or(PageShape()); }

 private:
  /// The rows that a page holds if none is longer.
  [[nodiscard]] std::uint64_t capacity_for(std::uint64_t length) const;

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

/// Where packed rows go. The driver calls these in order, and goes on to the next only if no worker has failed.
class Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  /// Whether it promises that memory does not grow with the rows.
  [[nodiscard]] virtual bool bounds_memory() const { return false; }

  /// Before the source is read, so that a bad path fails at once.
  virtual void open() {}
  virtual void begin(const PackPlan& plan) = 0;
  virtual void append(const BatchView& batch, Monitor& monitor, FingerprintTarget fingerprint) = 0;
  /// `first_row` is this worker's place in the table. Under given cuts it is not known any sooner.
  virtual void finish(std::uint64_t first_row) = 0;
  /// Makes the result visible outside the process.
  virtual void commit() {}
};

/// Makes or takes the cuts, and packs this worker's rows into the sink. It is collective.
template <QuantizePolicy P>
void run(const P& policy, SourceRef source, CommunicatorRef world, CutsRequest request, Sink& sink);

/// `run`, with each of the sinks.
template <QuantizePolicy P>
Ellpack<P> run_to_page(const P& policy, SourceRef source, CommunicatorRef world, CutsRequest request);

template <QuantizePolicy P>
QuantizedMatrix<P> run_to_matrix(const P& policy, SourceRef source, CommunicatorRef world, CutsRequest request);

template <QuantizePolicy P>
PagedQuantizedMatrix run_to_file(const P& policy, SourceRef source, const StoreOptions& store, CommunicatorRef world,
                                 CutsRequest request);

template <QuantizePolicy P>
BinCounts run_to_counts(const P& policy, SourceRef source, const Cuts& cuts, const PackOptions& options);

/// A stage's work on one batch. It must put the batch through `check_cells`, and hand the target to its kernels.
using PassConsumer = FunctionRef<void(const BatchView&, FingerprintTarget)>;

/// Makes one more pass over the source.
using Replay = FunctionRef<void(PassConsumer)>;

/// Exact mode: cuts that are a function of the weighted values alone. Worker 0's sketch must hold all workers' rows,
/// and `replay` reads this worker's `rows`. It finishes that sketch.
template <SketchPolicy P>
Cuts exact_cuts(CommunicatorRef world, Sketcher<P>& sketch, const WeightScale& scale, std::uint64_t rows,
                Replay replay);

/// The same for one worker's `ResidentTable`, if its device can sort it. `weights` is null if it has none.
template <SketchPolicy P>
Cuts exact_cuts_by_sorting(Sketcher<P>& sketch, const WeightRange* weights, Replay replay);

}  // namespace detail

}  // namespace quantbin
