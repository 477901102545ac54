#pragma once

#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/cuda/cuda.hpp>

namespace quantbin::gpu {

/// Hands a checked host batch to `consume` in consecutive pieces in device memory, with their weights and
/// hessians. Each piece is copied while the one before is consumed. Uses half of the policy's scratch.
void upload_in_pieces(const Cuda& policy, const BatchView& batch, detail::FunctionRef<void(const BatchView&)> consume);

bool uploads_in_one_piece(const Cuda& policy, const BatchView& batch);

/// Hands over an uploaded batch in the pieces that `upload_in_pieces` makes of the original. Summaries depend on where
/// pieces end, and must not depend on whether the device had room for the whole batch.
void split_as_if_uploading(const Cuda& policy, const BatchView& batch,
                           detail::FunctionRef<void(const BatchView&)> consume);

/// `BatchLoader::upload`.
void upload_whole(const Cuda& policy, const BatchView& batch, detail::UploadedBatch<Cuda>& to);

}  // namespace quantbin::gpu
