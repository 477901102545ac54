#include <quantbin/cuda/read/cells.cuh>
#include <quantbin/cuda/sketch/insert_buffer.hpp>

namespace quantbin::gpu {
namespace {

/// Floats stay floats, so that NaN marks a missing one. Integers become their keys, and have validity bits.
ElementType stored_type(Domain domain) {
  if (detail::is_floating(domain)) return detail::is_wide(domain) ? ElementType::f64 : ElementType::f32;
  return detail::is_wide(domain) ? ElementType::u64 : ElementType::u32;
}

std::uint64_t widest_key(const BatchView& batch) { return has_wide_keys(batch) ? 8 : 4; }

struct Destination {
  std::byte* cells;
  std::uint8_t* validity;
  std::uint64_t capacity;
  std::uint64_t first_row;
};

template <class Stored, class Key>
__device__ void store_strip(const Strip<Key>& strip, bool floating, int begin, Stored* out) {
  using Float = std::conditional_t<sizeof(Stored) == 8, double, float>;
  struct alignas(16) {
    Stored values[strip_rows];
  } stored;
#pragma unroll
  for (int i = 0; i < strip_rows; ++i) {
    const auto key = strip.has(i) ? static_cast<Stored>(strip.keys[i]) : ~Stored{0};
    stored.values[i] = i < begin ? out[i] : floating ? detail::bit_copy<Stored>(detail::from_key<Float>(key)) : key;
  }
  *reinterpret_cast<decltype(stored)*>(out) = stored;
}

/// Strips are aligned in the buffer, so that a thread writes whole sectors and a whole byte of validity bits. The first
/// may begin with rows of the batch before, which it keeps.
template <class Key>
__global__ void __launch_bounds__(block_threads)
    append_columns(const __grid_constant__ Cells cells, ColumnThreads threads, std::uint64_t rows, Destination to,
                   detail::FingerprintTarget fingerprint) {
  const std::uint32_t col = threads.slot();
  const ColumnView column = cells.column(col);
  const Domain domain = detail::domain_of(column.values.type);
  const std::uint64_t kept = to.first_row % strip_rows;
  std::byte* out = to.cells + col * to.capacity * sizeof(Key);
  std::uint64_t sum = 0;
  threads.for_each_strip(kept + rows, [&](std::uint64_t first, int end) {
    const int begin = first == 0 ? static_cast<int>(kept) : 0;
    const Strip<Key> strip = read_strip<Key>(column, cells.missing, first - kept, 1, begin, end);
    if (fingerprint.sum != nullptr) sum += fingerprint_of(strip, fingerprint.first_row + first - kept, 1);
    const std::uint64_t row = to.first_row - kept + first;
    if (sizeof(Key) == 8 && detail::is_wide(domain)) {
      store_strip(strip, detail::is_floating(domain), begin, reinterpret_cast<std::uint64_t*>(out) + row);
    } else {
      store_strip(strip, detail::is_floating(domain), begin, reinterpret_cast<std::uint32_t*>(out) + row);
    }
    if (detail::is_floating(domain)) return;
    std::uint8_t& bits = to.validity[(col * to.capacity + row) / 8];
    bits = static_cast<std::uint8_t>(strip.present | (begin == 0 ? 0 : bits));
  });
  if (fingerprint.sum != nullptr) add_from_warp(*fingerprint.sum, sum * detail::column_hash(col));
}

/// Copies each of `columns` equal parts of one buffer to the start of that part of a larger one.
template <class T>
void copy_columns(const DeviceBuffer<T>& from, DeviceBuffer<T>& to, std::uint64_t columns) {
  if (from.size() == 0) return;
  const DeviceScope scope(to.policy());
  const std::size_t width = from.bytes() / columns;
  check(cudaMemcpy2DAsync(to.data(), to.bytes() / columns, from.data(), width, width, columns, cudaMemcpyDeviceToDevice,
                          to.policy().stream()),
        "copying columns");
}

}  // namespace

std::uint64_t InsertBuffer::rows_in_scratch(const Cuda& policy, const BatchView& batch) {
  const std::uint64_t row_bytes = batch.cols * widest_key(batch) + batch.cols / 8 + sizeof(double);
  // A column stays within the 2 GiB pitch of a two-dimensional copy.
  return std::min<std::uint64_t>(policy.options().scratch_bytes / 4 / row_bytes, 1U << 27U);
}

bool InsertBuffer::matches(const BatchView& batch) const {
  if (rows_ == 0) return true;
  bool alike = batch.cols == columns_.size() && batch.weighted() == (weights_.size() != 0);
  const bool dense = batch.layout == BatchLayout::dense;
  const ElementType first = stored_type(batch.domain(0));
  for (std::uint64_t col = 0; alike && col < batch.cols; ++col) {
    alike = (dense ? first : stored_type(batch.domain(col))) == columns_[col].values.type;
  }
  return alike;
}

void InsertBuffer::reserve(const BatchView& batch, std::uint64_t capacity) {
  const Cuda& policy = cells_.policy();
  const std::uint64_t key_bytes = widest_key(batch);
  DeviceBuffer<std::byte> cells(policy, batch.cols * capacity * key_bytes);
  DeviceBuffer<std::uint8_t> validity(policy, batch.cols * capacity / 8);
  DeviceBuffer<double> weights(policy, batch.weighted() ? capacity : 0);
  columns_.resize(batch.cols);
  copy_columns(cells_, cells, batch.cols);
  copy_columns(validity_, validity, batch.cols);
  policy.copy(weights.data(), weights_.data(), weights_.bytes());
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    const Domain domain = batch.domain(col);
    columns_[col] = {
        .values = {cells.data() + col * capacity * key_bytes, 0, detail::is_wide(domain) ? 8 : 4, stored_type(domain)},
        .validity = detail::is_floating(domain) ? nullptr : validity.data() + col * capacity / 8};
  }
  cells_ = std::move(cells);
  validity_ = std::move(validity);
  weights_ = std::move(weights);
  capacity_ = capacity;
}

void InsertBuffer::append(const BatchView& batch, const detail::MissingKeys& missing,
                          detail::FingerprintTarget fingerprint, std::uint64_t most_rows) {
  if (rows_ == 0) clear();
  if (rows_ + batch.rows > capacity_) {
    // Capacities are the limit divided by powers of 4, so they do not depend on how the rows are batched.
    const std::uint64_t least = std::max({rows_ + batch.rows, rows_before_, (std::uint64_t{1} << 18U) / batch.cols});
    while (most_rows / 4 >= least) most_rows /= 4;
    reserve(batch, detail::divide_up(most_rows, 32) * 32);
  }
  const Cuda& policy = cells_.policy();
  const CellsOwner owner(policy, batch, missing);
  if (batch.weighted()) copy_weights(policy, batch, weights_.data() + rows_);
  const ColumnThreads threads(policy, batch.cols, rows_ % strip_rows + batch.rows);
  launch(policy, has_wide_keys(batch) ? append_columns<std::uint64_t> : append_columns<std::uint32_t>,
         {threads.blocks()}, owner.cells(), threads, batch.rows,
         Destination{cells_.data(), validity_.data(), capacity_, rows_}, fingerprint);
  rows_ += batch.rows;
}

BatchView InsertBuffer::batch() {
  for (ColumnView& column : columns_) column.values.size = rows_;
  BatchView held{.layout = BatchLayout::columns,
                 .space = MemorySpace::device,
                 .stream = cells_.policy().stream(),
                 .rows = rows_,
                 .cols = columns_.size(),
                 .columns = columns_,
                 .row_data = {.weights = ArrayView::of(weights_.data(), weights_.size() == 0 ? 0 : rows_)}};
  // Floats of one type make a matrix, which spares the kernels an upload of descriptors.
  const ArrayView& first = columns_.front().values;
  const auto like_first = [&](const ColumnView& column) { return column.values.type == first.type; };
  if (!detail::is_integer(first.type) && std::ranges::all_of(columns_, like_first)) {
    held.layout = BatchLayout::dense;
    held.dense = {first, held.cols, static_cast<std::int64_t>(capacity_) * first.stride};
    held.columns = {};
  }
  return held;
}

void InsertBuffer::clear() {
  const std::uint64_t held = rows_ != 0 ? rows_ : rows_before_;
  *this = InsertBuffer(cells_.policy());
  rows_before_ = held;
}

}  // namespace quantbin::gpu
