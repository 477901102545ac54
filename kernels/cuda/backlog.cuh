#pragma once

#include <quantbin/cuda/cells.cuh>
#include <vector>

namespace quantbin::gpu {

/// The keys and weights of short dense or columnar batches, held back until there are enough to be worth a sort and a
/// merge. Its room starts small and doubles each time that it is used up, to a quarter of the scratch.
class Backlog {
 public:
  explicit Backlog(const Cuda& policy) : keys_(policy), validity_(policy), weights_(policy) {}

  [[nodiscard]] bool empty() const { return rows_ == 0; }

  /// Whether the batch is short enough to be held back.
  [[nodiscard]] bool wants(const BatchView& batch) const;

  /// Whether a wanted batch can be appended to what is held. It always can if nothing is.
  [[nodiscard]] bool has_room_for(const BatchView& batch) const;

  /// `missing` is in device memory.
  void append(const BatchView& batch, const detail::MissingKeys* missing);

  /// What is held, as columns of unsigned integers that are their own keys.
  [[nodiscard]] BatchView batch();

  /// Frees the memory too.
  void clear();

 private:
  void make_room(const BatchView& batch);

  DeviceBuffer<std::byte> keys_;
  DeviceBuffer<std::uint32_t> validity_;
  DeviceBuffer<double> weights_;
  std::vector<ColumnView> columns_;
  std::uint64_t rows_ = 0;
  std::uint64_t room_ = 0;
  std::uint64_t next_cells_ = std::uint64_t{1} << 18U;
};

}  // namespace quantbin::gpu
