#include <quantbin/cuda/backlog.cuh>

namespace quantbin::gpu {
namespace {

constexpr std::uint64_t batches_to_fill = 3;

ElementType key_type(const BatchView& batch, std::uint64_t col) {
  return detail::is_wide(batch.domain(col)) ? ElementType::u64 : ElementType::u32;
}

std::uint64_t widest_key(const BatchView& batch) { return has_wide_keys(batch) ? 8 : 4; }

/// A multiple of 32, so that each column's validity bits start a word.
std::uint64_t most_room(const Cuda& policy, const BatchView& batch) {
  const std::uint64_t row_bytes = batch.cols * widest_key(batch) + batch.cols / 8 + sizeof(double);
  return policy.options().scratch_bytes / 4 / row_bytes / 32 * 32;
}

struct CopyKeys {
  std::byte* keys;
  std::uint32_t* validity;
  std::uint64_t key_bytes;
  std::uint64_t room;
  std::uint64_t first_row;

  [[nodiscard]] __device__ std::uint64_t row(std::uint64_t i) const { return i; }
  [[nodiscard]] __device__ auto open(std::uint32_t, std::uint32_t col, Domain) const {
    return [this, col](std::uint64_t i, auto key, bool present) {
      const std::uint64_t cell = col * room + first_row + i;
      *reinterpret_cast<decltype(key)*>(keys + cell * key_bytes) = key;
      if (!present) atomicAnd(validity + cell / 32, ~(1U << cell % 32));
    };
  }
  template <class Visit>
  __device__ void close(const Visit&) const {}
};

struct CopyWeights {
  ArrayView weights;
  ArrayView hessians;
  double* out;

  __device__ void operator()(std::uint64_t row) const { out[row] = detail::row_weight(weights, hessians, row); }
};

}  // namespace

bool Backlog::wants(const BatchView& batch) const {
  return batch.layout != BatchLayout::sparse && batch.rows * batches_to_fill <= most_room(keys_.policy(), batch);
}

bool Backlog::has_room_for(const BatchView& batch) const {
  if (empty()) return true;
  bool alike = batch.cols == columns_.size() && batch.weighted() == (weights_.size() != 0);
  for (std::uint64_t col = 0; alike && col < batch.cols; ++col) {
    alike = key_type(batch, col) == columns_[col].values.type;
  }
  return alike && rows_ + batch.rows <= room_;
}

void Backlog::make_room(const BatchView& batch) {
  clear();
  const Cuda& policy = keys_.policy();
  const std::uint64_t key_bytes = widest_key(batch);
  const std::uint64_t wanted = std::max(next_cells_ / batch.cols, batch.rows * batches_to_fill);
  room_ = std::min(detail::divide_up(wanted, 32) * 32, most_room(policy, batch));
  keys_.ensure(batch.cols * room_ * key_bytes);
  weights_.ensure(batch.weighted() ? room_ : 0);
  validity_.ensure(batch.cols * room_ / 32);
  const DeviceScope scope(policy);
  check(cudaMemsetAsync(validity_.data(), 0xff, validity_.bytes(), policy.stream()), "setting memory");
  for (std::uint64_t col = 0; col < batch.cols; ++col) {
    columns_.push_back({.values = {keys_.data() + col * room_ * key_bytes, 0, static_cast<std::int64_t>(key_bytes),
                                   key_type(batch, col)},
                        .validity = reinterpret_cast<const std::uint8_t*>(validity_.data() + col * room_ / 32),
                        .literal = true});
  }
  next_cells_ = 2 * room_ * batch.cols;
}

void Backlog::append(const BatchView& batch, const detail::MissingKeys* missing) {
  if (empty()) make_room(batch);
  const Cuda& policy = keys_.policy();
  const CellsOwner owner(policy, batch, missing);
  read_columns(policy, owner.cells(), nullptr, batch.cols, batch.rows,
               CopyKeys{keys_.data(), validity_.data(), widest_key(batch), room_, rows_});
  if (batch.weighted()) {
    for_each(policy, batch.rows, CopyWeights{batch.row_data.weights, batch.row_data.hessians, weights_.data() + rows_});
  }
  rows_ += batch.rows;
}

BatchView Backlog::batch() {
  for (ColumnView& column : columns_) column.values.size = rows_;
  return {.layout = BatchLayout::columns,
          .space = MemorySpace::device,
          .stream = keys_.policy().stream(),
          .rows = rows_,
          .cols = columns_.size(),
          .columns = columns_,
          .row_data = {.weights = ArrayView::of(weights_.data(), weights_.size() == 0 ? 0 : rows_)}};
}

void Backlog::clear() {
  const Cuda policy = keys_.policy();
  keys_ = DeviceBuffer<std::byte>(policy);
  validity_ = DeviceBuffer<std::uint32_t>(policy);
  weights_ = DeviceBuffer<double>(policy);
  columns_.clear();
  rows_ = 0;
}

}  // namespace quantbin::gpu
