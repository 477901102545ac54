#include <algorithm>
#include <array>
#include <quantbin/api/slice.hpp>
#include <quantbin/cuda/runtime/runtime.hpp>
#include <quantbin/cuda/runtime/stager.hpp>
#include <quantbin/cuda/runtime/upload.hpp>
#include <vector>

namespace quantbin::gpu {
namespace {

/// Lays a piece's host arrays out one after another in device memory. Without a stager it only measures them.
class Placer {
 public:
  explicit Placer(const Cuda& policy, Stager* stager = nullptr, std::byte* memory = nullptr)
      : policy_(&policy), stager_(stager), memory_(memory) {}

  [[nodiscard]] std::size_t bytes() const { return used_; }

  /// `columns` holds the piece's descriptors, and is rewritten if this placer copies.
  BatchView place(BatchView piece, std::span<ColumnView> columns) {
    const bool on_host = piece.space == MemorySpace::host;
    for (ArrayView* part : {&piece.row_data.weights, &piece.row_data.hessians}) {
      if (!part->empty() && (on_host || !kernels_can_read(*policy_, part->data))) *part = place(*part);
    }
    if (!on_host) return piece;
    piece.space = MemorySpace::device;
    piece.stream = policy_->stream();
    switch (piece.layout) {
      case BatchLayout::dense: piece.dense = place(piece.dense); break;
      case BatchLayout::sparse: piece.sparse = place(piece.sparse); break;
      case BatchLayout::columns:
        for (ColumnView& column : columns) {
          const ColumnView placed = place(column);
          if (stager_ != nullptr) column = placed;
        }
    }
    return piece;
  }

 private:
  static std::size_t padded(std::size_t bytes) {
    return detail::divide_up(bytes, Stager::alignment) * Stager::alignment;
  }

  /// Places `width` bytes from each of the array's elements on.
  ArrayView place(const ArrayView& array, std::size_t width) {
    if (array.empty()) return array;
    std::byte* to = stager_ == nullptr ? nullptr : memory_ + used_;
    used_ += padded(array.size * width);
    if (stager_ != nullptr) stager_->copy(to, {array.data, array.size, width, array.stride});
    return {to, array.size, static_cast<std::int64_t>(width), array.type};
  }

  ArrayView place(const ArrayView& array) { return place(array, detail::size_of(array.type)); }

  ColumnView place(ColumnView column) {
    if (column.validity != nullptr) {
      const std::uint64_t skipped_bytes = column.validity_offset / 8;
      column.validity_offset %= 8;
      const std::uint64_t bytes = detail::divide_up(column.validity_offset + column.values.size, 8);
      column.validity =
          static_cast<const std::uint8_t*>(place(ArrayView::of(column.validity + skipped_bytes, bytes)).data);
    }
    column.values = place(column.values);
    return column;
  }

  MatrixView place(const MatrixView& matrix) {
    const ArrayView& first = matrix.first_column;
    const std::size_t size = detail::size_of(first.type);
    if (matrix.column_stride == static_cast<std::int64_t>(size)) {
      return {place(first, matrix.columns * size), matrix.columns, matrix.column_stride};
    }
    const ArrayView placed = place(first);
    for (std::uint64_t col = 1; col < matrix.columns; ++col) place(matrix.column(col));
    return {placed, matrix.columns, static_cast<std::int64_t>(padded(first.size * size))};
  }

  /// Offsets keep their values, so the other two views start before the memory that they own.
  SparseView place(const SparseView& sparse) {
    const auto first = sparse.offsets.as<std::uint64_t>(0);
    const auto last = sparse.offsets.as<std::uint64_t>(sparse.offsets.size - 1);
    const auto place_entries = [&](const ArrayView& all) {
      ArrayView placed = place(all.slice(first, last - first));
      if (stager_ != nullptr && !placed.empty()) placed = placed.slice(-first, last);
      return placed;
    };
    return {place(sparse.offsets), place_entries(sparse.indices), place_entries(sparse.values)};
  }

  const Cuda* policy_;
  Stager* stager_;
  std::byte* memory_;
  std::size_t used_ = 0;
};

/// One of the two places where pieces land.
struct Landing {
  explicit Landing(const Cuda& policy) : piece(policy) {}

  detail::UploadedBatch<Cuda> piece;
  Event arrived;
};

std::size_t measure(const Cuda& policy, const BatchView& batch, std::uint64_t first, std::uint64_t rows) {
  std::vector<ColumnView> columns;
  const BatchView piece = detail::slice_rows(batch, first, rows, columns);
  Placer placer(policy);
  placer.place(piece, columns);
  return placer.bytes();
}

/// The bits that a row of a dense or columnar batch takes at most, apart from padding. Every column is taken to have a
/// validity bitmap, so that a host batch and its copy on the device are cut into the same pieces.
std::uint64_t row_bits(const BatchView& batch) {
  std::uint64_t bytes =
      batch.layout == BatchLayout::dense ? batch.cols * detail::size_of(batch.dense.first_column.type) : 0;
  for (const ColumnView& column : batch.columns) bytes += detail::size_of(column.values.type);
  for (const ArrayView& part : {batch.row_data.weights, batch.row_data.hessians}) {
    if (!part.empty()) bytes += detail::size_of(part.type);
  }
  return 8 * bytes + batch.cols;
}

/// The rows from `first` that make the next piece of a host batch, or of its copy.
std::uint64_t rows_in_piece(const Cuda& policy, const BatchView& batch, std::uint64_t first) {
  const std::size_t piece_bytes = policy.options().scratch_bytes / 4;
  for (std::uint64_t rows = batch.rows - first;;) {
    const std::size_t bytes =
        batch.layout == BatchLayout::sparse ? measure(policy, batch, first, rows) : rows * row_bits(batch) / 8;
    if (bytes <= piece_bytes || rows <= 1) return rows;
    rows = detail::divide_up(rows, detail::divide_up(bytes, piece_bytes));
  }
}

/// Queues the copies of some rows, for which `to` has room.
void send_rows(Stager& stager, const BatchView& batch, std::uint64_t first, std::uint64_t rows,
               detail::UploadedBatch<Cuda>& to) {
  const BatchView piece = detail::slice_rows(batch, first, rows, to.columns);
  to.view = Placer(to.memory.policy(), &stager, to.memory.data()).place(piece, to.columns);
  stager.flush();
}

}  // namespace

void upload_whole(const Cuda& policy, const BatchView& batch, detail::UploadedBatch<Cuda>& to) {
  to.view = batch;
  const std::size_t bytes = measure(policy, batch, 0, batch.rows);
  if (bytes == 0) return;
  const DeviceScope scope(policy);
  to.memory.ensure(bytes);
  Stager stager(policy);
  send_rows(stager, batch, 0, batch.rows, to);
  to.view.kept = batch.kept;
  to.view.uploaded = batch.uploaded || batch.space == MemorySpace::host;
}

bool uploads_in_one_piece(const Cuda& policy, const BatchView& batch) {
  return rows_in_piece(policy, batch, 0) == batch.rows;
}

void split_as_if_uploading(const Cuda& policy, const BatchView& batch,
                           detail::FunctionRef<void(const BatchView&)> consume) {
  std::vector<ColumnView> columns;
  for (std::uint64_t first = 0, rows = 0; first < batch.rows; first += rows) {
    rows = rows_in_piece(policy, batch, first);
    consume(detail::slice_rows(batch, first, rows, columns));
  }
}

void upload_in_pieces(const Cuda& policy, const BatchView& batch, detail::FunctionRef<void(const BatchView&)> consume) {
  const DeviceScope scope(policy);
  const Cuda copier = uploads_in_one_piece(policy, batch) ? policy : Cuda::with_own_stream(policy.options());
  std::array landings{Landing(policy), Landing(policy)};
  Stager stager(copier);
  std::uint64_t sent_rows = 0;
  const auto send = [&](Landing& landing) {
    const std::uint64_t rows = rows_in_piece(policy, batch, sent_rows);
    landing.piece.memory.ensure(measure(policy, batch, sent_rows, rows));
    copier.wait_for(policy.stream());
    send_rows(stager, batch, sent_rows, rows, landing.piece);
    landing.arrived.record(copier.stream());
    sent_rows += rows;
  };
  send(landings[0]);
  for (std::size_t turn = 0;; turn = 1 - turn) {
    const bool more = sent_rows < batch.rows;
    if (more) send(landings[1 - turn]);
    landings[turn].arrived.hold_back(policy.stream());
    consume(landings[turn].piece.view);
    if (!more) return;
  }
}

}  // namespace quantbin::gpu
