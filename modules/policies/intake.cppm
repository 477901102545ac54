module;
#include <concepts>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/source.hpp>
#include <quantbin/host/operations.hpp>
#include <vector>

export module quantbin.policies:intake;

import quantbin.core;

export namespace quantbin {

/// A source whose batches the policy can read: any under a device policy, host ones under `Host`.
template <class S, class P>
concept SourceFor = BatchSource<S> && (P::space == MemorySpace::device || !DeviceSource<S>);

namespace detail {

/// A policy that can take batches in. Its `Intake`, made from the policy, reads host batches, and its own
/// once they have been through `await_batch`:
/// - `sparse_shape` checks offsets and indices without trusting them, and finds the longest row;
/// - `first_bad_weight` finds the first row whose `row_weight` is NaN;
/// - `fingerprint` sums the prints of present cells, the batch starting at the given row of its table;
/// - `feed` hands a checked batch over in consecutive pieces in the policy's memory. It keeps the
///   cells, weights and hessians, and returns once the batch may be reused.
template <class P>
concept IntakePolicy = DevicePolicy<P> && requires(typename P::Intake intake, const BatchView& batch,
                                                   const MissingKeys& missing, BatchConsumer consume) {
  requires std::constructible_from<typename P::Intake, const P&>;
  { intake.sparse_shape(batch) } -> std::same_as<SparseShape>;
  { intake.first_bad_weight(batch) } -> std::same_as<std::optional<std::uint64_t>>;
  { intake.fingerprint(batch, std::uint64_t{}, missing) } -> std::same_as<std::uint64_t>;
  intake.feed(batch, consume);
};

/// The policy itself if it is the host's, or else the default.
template <DevicePolicy P>
Host host_beside([[maybe_unused]] const P& policy) {
  if constexpr (P::space == MemorySpace::host) {
    return policy;
  } else {
    return {};
  }
}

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

/// An array readable on the host: the original if it is there, or else a copy.
class HostArray {
 public:
  HostArray(const ArrayView& array, MemorySpace space, Fetch fetch);
  HostArray(const HostArray&) = delete;
  HostArray& operator=(const HostArray&) = delete;
  ~HostArray() = default;

  [[nodiscard]] const ArrayView& view() const { return view_; }

 private:
  std::vector<std::byte> bytes_;
  ArrayView view_;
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
template <IntakePolicy P>
std::uint64_t check_cells(const P& policy, const BatchView& batch, std::uint64_t first_row) {
  await_batch(policy, batch);
  if (batch.layout != BatchLayout::sparse) return batch.cols;
  const SparseShape shape = typename P::Intake(policy).sparse_shape(batch);
  if (shape.fault != SparseShape::Fault::none) {
    throw_sparse_fault(batch, shape, first_row, Fetcher<P>{&policy, batch.space});
  }
  return shape.longest_row;
}

template <IntakePolicy P>
void check_weights(const P& policy, const BatchView& batch, std::uint64_t first_row) {
  if (!batch.weighted()) return;
  if (const std::optional<std::uint64_t> row = typename P::Intake(policy).first_bad_weight(batch)) {
    throw_bad_weight(batch, *row, first_row, Fetcher<P>{&policy, batch.space});
  }
}

}  // namespace detail
}  // namespace quantbin
