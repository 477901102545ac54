module;
#include <quantbin/api/source.hpp>

export module quantbin.adapters:device;

export namespace quantbin {

/// Declares that all of a batch's arrays, weights and labels included, are in device memory and ready in the
/// order of `stream`: `on_device(dense(pointer, rows, cols), stream)`.
template <BatchLayout Layout, bool Weighted>
[[nodiscard]] TypedBatch<Layout, MemorySpace::device, Weighted> on_device(
    const TypedBatch<Layout, MemorySpace::host, Weighted>& batch, Stream stream) {
  BatchView view = batch.view();
  view.stream = stream;
  return TypedBatch<Layout, MemorySpace::device, Weighted>(view);
}

}  // namespace quantbin
