// An importer of the GPU policy that includes nothing.

#ifdef QUANTBIN_TEST_CUDA

import quantbin;
import quantbin.cuda;

namespace qb = quantbin;

namespace api {

/// The second row's first bin, 2, by each way of making bins, as the digits of a number.
unsigned long gpu_bins_without_headers() {
  const float values[]{1, 3, 2};  // NOLINT(*-avoid-c-arrays)
  const auto source = qb::dense(values, 3, 1);
  const qb::Cuda gpu = qb::Cuda::with_own_stream();
  unsigned long digits = 0;
  const auto note = [&](const auto& page) { digits = 10 * digits + page.to(qb::Host()).view().bin(1, 0); };

  note(qb::quantize(gpu, source, {.exact = true}));
  note(qb::quantize(gpu, source, qb::make_cuts(qb::sketch(gpu, source))));
  note(*qb::quantize_matrix(gpu, source).ellpack());
  for (const auto& page : qb::quantize_paged(gpu, source, {}).pages(gpu)) note(*page);
  return digits;
}

}  // namespace api

#endif
