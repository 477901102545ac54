#pragma once

#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/cuda.hpp>

namespace quantbin::gpu {

/// Hands a checked host batch to `consume` in consecutive pieces in device memory, with their weights and
/// hessians. Each piece is copied while the one before is consumed. Uses half of the policy's scratch.
void upload_in_pieces(const Cuda& policy, const BatchView& batch, detail::FunctionRef<void(const BatchView&)> consume);

/// `BatchLoader::upload`.
void upload_whole(const Cuda& policy, const BatchView& batch, detail::UploadedBatch<Cuda>& to);

}  // namespace quantbin::gpu
