/// Turns any `BatchSource` into a sequence of `BatchView`s. This is the only code compiled per source type.
export module quantbin.core:source;

import quantbin.base;
import :options;

export namespace quantbin {

/// A source whose batches the policy can read: any under a device policy, host ones under `Host`.
template <class S, class P>
concept SourceFor = BatchSource<S> && (P::space == MemorySpace::device || !DeviceSource<S>);

}  // namespace quantbin

export namespace quantbin::detail {

using BatchConsumer = FunctionRef<void(const BatchView&)>;

/// Throws `DataError` unless every array of the batch has the length and kind of type that its shape implies,
/// and `LimitError` if it is too wide. Reads no cell.
void check_structure(const BatchView& batch);

/// A block of a user's cells, copied into columns.
template <class Value>
class CellBlock {
 public:
  template <CellBatch B>
  BatchView load(const B& batch, std::size_t first, std::size_t rows) {
    const auto cols = static_cast<std::size_t>(batch.cols());
    const std::size_t validity_bytes = divide_up(rows, 8);
    values_.resize(rows * cols);
    using Time = TimeTraits<CellType<decltype(batch(0, 0))>>;
    columns_.assign(cols, {.time = Time::time, .tick = Time::tick});
    validity_.assign(validity_bytes * cols, 0);
    weights_.clear();
    for (std::size_t col = 0; col < cols; ++col) columns_[col].values = ArrayView::of(&values_[col * rows], rows);
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t col = 0; col < cols; ++col) {
        const auto& cell = batch(first + row, col);
        using Traits = ScalarTraits<CellType<decltype(cell)>>;
        if constexpr (Quantizable<std::remove_cvref_t<decltype(cell)>>) {
          values_[col * rows + row] = Traits::to_value(cell);
        } else {
          columns_[col].validity = &validity_[col * validity_bytes];
          if (!cell) continue;
          values_[col * rows + row] = Traits::to_value(*cell);
          validity_[col * validity_bytes + row / 8] |= static_cast<std::uint8_t>(1U << (row % 8));
        }
      }
      if constexpr (WeightedCellBatch<B>) weights_.push_back(static_cast<double>(batch.weight(first + row)));
    }
    return {.layout = BatchLayout::columns,
            .rows = rows,
            .cols = cols,
            .columns = columns_,
            .row_data = {.weights = ArrayView::of(weights_)}};
  }

 private:
  std::vector<std::conditional_t<std::is_same_v<Value, bool>, std::uint8_t, Value>> values_;
  std::vector<std::uint8_t> validity_;
  std::vector<double> weights_;
  std::vector<ColumnView> columns_;
};

template <Batch B>
void visit_batch(const B& batch, BatchConsumer consume) {
  if constexpr (ViewBatch<B>) {
    const BatchView& view = batch.view();
    check_structure(view);
    consume(view);
  } else {
    const auto rows = static_cast<std::size_t>(batch.rows());
    const auto cols = static_cast<std::size_t>(batch.cols());
    check_structure({.cols = cols});
    const std::size_t block_rows = std::max<std::size_t>((std::size_t{1} << 22U) / cols, 1);
    CellBlock<typename ScalarTraits<CellType<decltype(batch(0, 0))>>::Value> block;
    for (std::size_t first = 0; first < rows; first += block_rows) {
      consume(block.load(batch, first, std::min(block_rows, rows - first)));
    }
  }
}

/// A source with settings that its batches cannot carry, as files have.
template <class S>
concept CompletesOptions = requires(const S& source, Options options) {
  { source.complete(options) } -> std::same_as<Options>;
};

/// A list whose batches are all valid at once.
template <class S>
concept BorrowedBatches = !Batch<S> && !BatchReader<S> && std::ranges::contiguous_range<S&> && BatchOf<S>::borrowed;

/// Borrows any source, so that the stages need not be compiled for its type.
class SourceRef {
 public:
  template <BatchSource S>
  explicit SourceRef(S& source)
      : source_(const_cast<std::remove_const_t<S>*>(std::addressof(source))),
        read_(&read<S>),
        rows_(&rows_of<S>),
        replayable_(ReplayableSource<S>),
        stable_(StableSource<S>),
        single_batch_(ViewBatch<S>),
        borrowed_(BorrowedBatches<S>) {
    if constexpr (CompletesOptions<S>) complete_ = &complete_by<S>;
  }

  /// One pass over the source. Each view has been through `check_structure`.
  void for_each_batch(BatchConsumer consume) const { read_(source_, consume); }

  /// The same, charging each batch to a ledger that is not null, unless the source only borrows a table.
  void for_each_batch(Ledger* ledger, BatchConsumer consume) const;

  /// The source's row count, or 0 if it does not know it.
  [[nodiscard]] std::uint64_t declared_rows() const { return rows_(source_); }

  [[nodiscard]] bool has_settings() const { return complete_ != nullptr; }

  /// The options with any settings of the source's own. Completing them again changes nothing.
  [[nodiscard]] Options complete(const Options& options) const {
    return has_settings() ? complete_(source_, options) : options;
  }

  [[nodiscard]] bool replayable() const { return replayable_; }

  /// Whether every pass is known to give the same table.
  [[nodiscard]] bool stable() const { return stable_; }
  [[nodiscard]] bool single_batch() const { return single_batch_; }

  /// Whether each view stays valid after the next is given.
  [[nodiscard]] bool borrowed() const { return borrowed_; }

 private:
  template <class S>
  static void read(void* erased, BatchConsumer consume) {
    S& source = *static_cast<S*>(erased);
    if constexpr (Batch<S>) {
      visit_batch(source, consume);
    } else if constexpr (BatchReader<S>) {
      if constexpr (ReplayableSource<S>) source.reset();
      while (auto batch = source.next()) visit_batch(*batch, consume);
    } else {
      for (auto&& batch : source) visit_batch(batch, consume);
    }
  }

  template <class S>
  static std::uint64_t rows_of([[maybe_unused]] void* source) {
    if constexpr (ViewBatch<S>) {
      return BatchView(static_cast<S*>(source)->view()).rows;
    } else if constexpr (SizedSource<S>) {
      return static_cast<std::uint64_t>(static_cast<S*>(source)->rows());
    } else if constexpr (StableSource<S> && std::ranges::contiguous_range<S&> && ViewBatch<BatchOf<S>>) {
      std::uint64_t rows = 0;
      for (auto&& batch : *static_cast<S*>(source)) rows += BatchView(batch.view()).rows;
      return rows;
    } else {
      return 0;
    }
  }

  template <class S>
  static Options complete_by(const void* source, const Options& options) {
    return static_cast<const S*>(source)->complete(options);
  }

  void* source_;
  Options (*complete_)(const void*, const Options&) = nullptr;
  void (*read_)(void*, BatchConsumer);
  std::uint64_t (*rows_)(void*);
  bool replayable_;
  bool stable_;
  bool single_batch_;
  bool borrowed_;
};

/// Whether the source has a batch at all. It reads one at most.
template <ReplayableSource S>
bool has_batches(S& source) {
  if constexpr (Batch<S>) {
    return true;
  } else if constexpr (BatchReader<S>) {
    source.reset();
    return static_cast<bool>(source.next());
  } else {
    return std::ranges::begin(source) != std::ranges::end(source);
  }
}

}  // namespace quantbin::detail
