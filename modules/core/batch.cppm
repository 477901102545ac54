/// What is done to a batch before a kernel sees it: checks, copies to the host, and strings and times made numbers.
export module quantbin.core:batch;

import quantbin.base;
import :options;
import :source;

export namespace quantbin::detail {

/// A policy that has the bulk operations of kernels/api/operations.hpp.
template <class P>
concept KernelPolicy = DevicePolicy<P> && P::has_kernels;

/// The policy itself if it is the host's, or else the default.
template <DevicePolicy P>
Host host_beside([[maybe_unused]] const P& policy) {
  if constexpr (P::space == MemorySpace::host) {
    return policy;
  } else {
    return {};
  }
}

/// The account of the policy's memory budget, or null.
template <DevicePolicy P>
Ledger* ledger_of(const P& policy) {
  return host_beside(policy).ledger();
}

/// Throws `UsageError` unless each listed row is one of so many.
void check_row_numbers(std::span<const std::uint64_t> listed, std::uint64_t rows);

/// Whether the rows follow each other with no gap.
bool is_one_piece(const MatrixView& matrix);

/// Appends the cells of a host matrix, one row after another. `row_major` views such bytes.
void append_rows(std::vector<std::byte>& to, const MatrixView& from);
MatrixView row_major(std::span<const std::byte> bytes, ElementType type, std::uint64_t width);

/// The host memory that a batch's cells and rows' metadata take, with the codes that stages make for it.
std::uint64_t memory_of(const BatchView& batch);

/// The most bytes that a row of the batch's kept columns takes in a page.
std::uint64_t kept_row_bytes(const BatchView& batch);

/// Copies bytes of a batch to the host, and waits.
using Fetch = FunctionRef<void(void*, const void*, std::size_t)>;

template <DevicePolicy P>
struct Fetcher {
  const P* policy;
  MemorySpace space;

  void operator()(void* to, const void* from, std::size_t bytes) const {
    if (space == MemorySpace::host) return Host::copy(to, from, bytes);
    policy->copy(to, from, bytes);
    policy->wait();
  }
};

/// A matrix or an array that the host can read: the original if it is there, or else a view of `copy`. Device memory is
/// fetched in one piece, from the lowest cell to the highest.
MatrixView fetch_matrix(MatrixView matrix, MemorySpace space, Fetch fetch, std::vector<std::byte>& copy);
ArrayView fetch_array(const ArrayView& array, MemorySpace space, Fetch fetch, std::vector<std::byte>& copy);

/// The cells of a batch in either memory space, readable on the host. Device memory is fetched when it is first asked
/// for, and what is returned lasts as long as this object.
class HostCells {
 public:
  /// Borrows both.
  HostCells(const BatchView& batch, Fetch fetch) : batch_(&batch), fetch_(fetch) {}

  [[nodiscard]] ColumnView column(std::uint64_t col);

  /// For a batch with rows, whose offsets have been checked. Its indices and values start at the first row's, so its
  /// offsets are to be taken less the first.
  [[nodiscard]] SparseView sparse();

  [[nodiscard]] ArrayView array(const ArrayView& values);

  /// All its cells and its rows' data, as a batch in host memory. It has been through `check_cells`.
  [[nodiscard]] BatchView whole_batch();

 private:
  const BatchView* batch_;
  Fetch fetch_;
  std::optional<MatrixView> dense_;
  std::vector<std::vector<std::byte>> copies_;
  std::vector<ColumnView> columns_;  ///< These two are for `whole_batch`.
  std::vector<std::uint64_t> offsets_;
};

/// One element of a numeric array, in either memory space.
Scalar fetch_scalar(const ArrayView& array, std::uint64_t index, Fetch fetch);

[[noreturn]] void throw_device_batch();
[[noreturn]] void throw_sparse_fault(const BatchView& batch, SparseShape shape, std::uint64_t first_row, Fetch fetch);
[[noreturn]] void throw_bad_weight(const BatchView& batch, std::uint64_t row, std::uint64_t first_row, Fetch fetch);

/// Orders the policy's later work after a device batch's stream. A host policy refuses such a batch.
template <DevicePolicy P>
void await_batch([[maybe_unused]] const P& policy, const BatchView& batch) {
  if (batch.space == MemorySpace::host) return;
  if constexpr (P::space == MemorySpace::host) {
    throw_device_batch();
  } else {
    policy.wait_for(batch.stream);
  }
}

/// Awaits the batch, checks what kernels rely on, and returns the most cells that any row stores. Messages count
/// rows from `first_row`.
template <KernelPolicy P>
std::uint64_t check_cells(const P& policy, const BatchView& batch, std::uint64_t first_row) {
  await_batch(policy, batch);
  if (batch.layout != BatchLayout::sparse) return batch.cols;
  const SparseShape shape = BatchLoader<P>(policy).sparse_shape(batch);
  if (shape.fault != SparseShape::Fault::none) {
    throw_sparse_fault(batch, shape, first_row, Fetcher<P>{&policy, batch.space});
  }
  return shape.longest_row;
}

template <KernelPolicy P>
void check_weights(const P& policy, const BatchView& batch, std::uint64_t first_row) {
  if (!batch.weighted()) return;
  if (const std::optional<std::uint64_t> row = BatchLoader<P>(policy).first_bad_weight(batch)) {
    throw_bad_weight(batch, *row, first_row, Fetcher<P>{&policy, batch.space});
  }
}

/// For a batch of a table that has group weights: throws `DataError` unless it has groups, and no weights of its own.
void check_has_groups(const BatchView& batch);

/// Throws `DataError` unless there was a group for each weight, or there are no weights.
void check_group_count(std::span<const double> group_weights, std::uint64_t groups);

/// Gives batches, in order, weights that kernels can read: those of their groups if groups have weights, and a device
/// batch's in device memory.
template <KernelPolicy P>
class RowWeights {
 public:
  explicit RowWeights(const P& policy) : group_weights_(policy), on_device_(policy), uploaded_(policy) {}

  /// The batch has been awaited, and `group_weights` are the same on each call. The result borrows from this object
  /// until the next call.
  BatchView apply(BatchView batch, std::span<const double> group_weights);

  void check(std::span<const double> group_weights) const { check_group_count(group_weights, count_.groups); }

 private:
  GroupCount count_;
  Buffer<double, P> group_weights_;
  std::vector<double> on_host_;
  Buffer<double, P> on_device_;
  UploadedBatch<P> uploaded_;
};

/// Borrowed host batches that a stage holds back, so that its kernels read them as one. Each batch would otherwise
/// cost a round of all the threads and, in a sketch, a check of every count.
class PendingBatches {
 public:
  /// Whether a batch is not too long, and after a stage's conversions still has the given cells.
  [[nodiscard]] static bool can_wait(const BatchView& given, const BatchView& converted);

  /// Whether such a batch is like those that are here, and there is room for it.
  [[nodiscard]] bool can_take(const BatchView& batch) const;

  /// Copies its descriptors.
  void add(BatchView batch);

  [[nodiscard]] std::span<const BatchView> views() const { return views_; }
  [[nodiscard]] std::uint64_t rows() const { return rows_; }

 private:
  std::vector<BatchView> views_;
  std::uint64_t rows_ = 0;
  std::uint64_t size_ = 0;  ///< With their entries, if they are sparse.
  std::vector<std::vector<ColumnView>> columns_;
  std::vector<std::vector<std::uint64_t>> missing_keys_;
};

template <KernelPolicy P>
struct DeviceBatches;

/// Reads a source in the batches that suit the policy. For a device it joins short ones from a list, since each batch
/// costs launches and waits. It also keeps a stable source's host batches on the device while there is room, so that
/// they cross the link only once. Which batches are joined depends on their sizes and kinds alone.
template <KernelPolicy P>
class SourceReader {
 public:
  /// Borrows the source, and reads nothing yet. `may_cache` says whether it may use more than the scratch.
  SourceReader(const P& policy, SourceRef source, bool may_cache);
  SourceReader(const SourceReader&) = delete;
  SourceReader& operator=(const SourceReader&) = delete;
  ~SourceReader();

  /// One pass.
  void for_each_batch(BatchConsumer consume);

  /// Whether a pass gives one batch, which stays valid.
  [[nodiscard]] bool single_batch();

 private:
  Ledger* ledger_;
  SourceRef source_;
  std::unique_ptr<DeviceBatches<P>> on_device_;
};

/// Applies each feature's own missing values and words. A sparse batch is copied with NaN in those cells. Columns of
/// numbers in the policy's memory get their `missing_keys`, which takes no sweep. Text, and a host batch that a device
/// is to read, get validity bitmaps.
template <KernelPolicy P>
class OwnMissing {
 public:
  explicit OwnMissing(const P& policy);

  /// The batch has been through `check_cells`, and the settings are in order of feature. The result borrows from this
  /// object until the next call.
  BatchView apply(const BatchView& batch, std::span<const FeatureOptions> settings);

 private:
  std::vector<ColumnView> columns_;
  Buffer<std::byte, Host> on_host_;
  Buffer<std::byte, P> on_device_;
  std::vector<std::uint64_t> keys_;
  Buffer<std::uint64_t, P> keys_on_device_;  ///< A copy, which the next batch most often needs too.
};

/// The ids of the ranking groups so far, at 8 bytes a group. Only adjacent rows make a group, so an id that comes back
/// means that the rows were not sorted by group.
class GroupIds {
 public:
  /// The groups that some rows start.
  struct Started {
    std::vector<std::int64_t> ids;  ///< Rising.
    std::optional<std::int64_t> last;
  };

  /// Takes the next rows' `RowValues::group_starts`. Throws `DataError` if an id comes back.
  [[nodiscard]] Started check(std::vector<GroupStart> starts, std::uint64_t first_row) const;

  /// Adds what `check` gave. It does not throw if `reserve` came first.
  void add(const Started& groups);
  void reserve(const Started& groups);

 private:
  [[nodiscard]] bool contains(std::int64_t id) const;

  std::vector<std::int64_t> ids_;  ///< A sorted run for each bit that is set in their number, longest first.
  std::optional<std::int64_t> last_;
  std::int64_t greatest_ = std::numeric_limits<std::int64_t>::min();
  bool all_rise_ = true;  ///< Whether `ids_` is sorted as a whole, so that no runs need merging.
};

/// A cell of a column that holds text. Its code is trusted.
inline std::string_view text_at(const ColumnView& column, std::uint64_t row) {
  return column.dictionary.empty() ? column.values.at<std::string_view>(row)
                                   : column.dictionary[column.values.as<std::size_t>(row)];
}

/// Whether a column of a host batch says nothing of its feature's kind: whatever its type, every cell is null or NaN.
bool is_untyped(const BatchView& batch, std::uint64_t col);

/// Some strings of one feature, at most `host::StringIndex::block_size`, that are to be given codes.
struct TextBlock {
  std::uint64_t feature;
  std::span<const std::string_view> texts;
  std::uint32_t* codes;
};

/// Replaces a batch's string columns by 32-bit codes, so that no kernel sees a string. A result borrows from this
/// object until the next call. Messages count rows from `first_row`.
class TextCoder {
 public:
  using CodeBlock = FunctionRef<void(const TextBlock&)>;

  /// Takes the feature and the string.
  using Code = FunctionRef<std::uint32_t(std::uint64_t, std::string_view)>;

  TextCoder();

  /// Calls `code` on this thread, for strings that rows use. Of a dictionary no longer than its column, each comes
  /// once.
  BatchView encode(const BatchView& batch, std::uint64_t first_row, Code code);

  /// Calls `code` on several threads at once, and perhaps for entries of a dictionary that no row uses.
  BatchView encode_blocks(const Host& policy, const BatchView& batch, std::uint64_t first_row, CodeBlock code);

  /// Gives every string the code 0, and reads none.
  BatchView with_zeros(const BatchView& batch);

  /// Makes every cell of a text column missing in the last result.
  void make_missing(std::uint64_t col);

 private:
  BatchView with_codes(const BatchView& batch, const std::uint32_t* codes, std::int64_t step);

  std::vector<ColumnView> columns_;
  Buffer<std::uint32_t, Host> codes_;
};

/// Takes a feature, and a block of its strings.
using AddTexts = FunctionRef<void(std::uint64_t, std::span<const std::string_view>)>;

/// Gives `add` every string that the batch's rows use, but perhaps for those that `find` knows: it gives the others the
/// code `host::StringIndex::absent`. `find` runs on several threads at once, and so does `add` for different features.
/// The two never overlap.
void collect_texts(const Host& policy, const BatchView& batch, std::uint64_t first_row, TextCoder::CodeBlock find,
                   AddTexts add);

/// Rewrites a column of dates, times or durations in nanoseconds, so that cuts apply whatever unit it was stored in.
class NanosecondColumn {
 public:
  /// `tick` is the nanoseconds in one unit of the column's numbers. The result holds 64-bit integers, or doubles
  /// from the first call whose values those cannot hold. It borrows from this object until the next call.
  ColumnView convert(ColumnView column, double tick);

 private:
  std::vector<std::int64_t> integers_;
  std::vector<double> doubles_;
  bool overflowed_ = false;
};

/// Does that to each column of a batch whose `tick` is not a nanosecond.
class TimeColumns {
 public:
  /// The result borrows from this object until the next call.
  BatchView apply(const BatchView& batch);

  /// The same, but a column is left in its own ticks if `stays(column)`.
  BatchView apply(const BatchView& batch, FunctionRef<bool(std::uint64_t)> stays);

 private:
  std::vector<ColumnView> columns_;
  std::map<std::uint64_t, NanosecondColumn> converted_;
};

/// Plain columns of one type at even distances are a matrix, which kernels read fastest. There is at least one.
std::optional<MatrixView> matrix_of_columns(std::span<const ColumnView> columns);

/// For messages: "text", "numbers", "timestamps", "times of day" or "durations".
const char* kind_name(bool text, TimeKind time);

}  // namespace quantbin::detail
