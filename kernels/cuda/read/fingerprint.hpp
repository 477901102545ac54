#pragma once

#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/cuda.hpp>

namespace quantbin::gpu {

/// Queues a sweep that fingerprints a device batch, if the target wants it. Of a dense or columnar batch it takes the
/// listed columns, or all if none is listed. It is for cells that no counting or packing kernel is about to read.
void add_fingerprint(const Cuda& policy, const BatchView& batch, const detail::MissingKeys& missing,
                     detail::FingerprintTarget target, std::span<const std::uint32_t> columns = {});

}  // namespace quantbin::gpu
