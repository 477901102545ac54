module;
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/host/operations.hpp>
#include <type_traits>
#include <utility>

export module quantbin.matrix:build;

import quantbin.core;
import quantbin.policies;
import quantbin.cuts;
import quantbin.pages;
import quantbin.workers;
import quantbin.pipeline;
import quantbin.metadata;
import :matrix;

export namespace quantbin {

/// As `quantize` on each of several workers: this worker's rows and their metadata, under the cuts of all rows.
template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] QuantizedMatrix<P> quantize_matrix(const P& policy, S&& source, CommunicatorRef world,
                                                 const Options& options = {}) {
  detail::Passes<P, std::remove_reference_t<S>> passes(policy, source, options);
  MetadataBuilder gathered(options.group_weights);
  const auto gather = [&](const BatchView& batch) { gathered.push(policy, batch); };
  const detail::Survey found = detail::survey(policy, passes, options, gather, world);
  std::optional<QuantizedMatrix<P>> matrix;
  together(world, [&] {
    std::uint64_t present = 0;
    for (std::uint32_t f = 0; f < found.cuts.features(); ++f) present += found.cuts.stats(f).present;
    // The cuts count the cells of all workers.
    const std::optional<std::uint64_t> own = world.size() == 1 ? std::optional(present) : std::nullopt;
    Metadata metadata = detail::described(gathered.finish(), found.cuts, found.rows, own);
    matrix.emplace(detail::pack_surveyed(policy, passes, found, options.control), std::move(metadata));
  });
  return std::move(*matrix);
}

/// As `quantize`, and gathers the metadata during the first pass.
template <QuantizePolicy P, SourceFor<P> S>
  requires ReplayableSource<S>
[[nodiscard]] QuantizedMatrix<P> quantize_matrix(const P& policy, S&& source, const Options& options = {}) {
  return quantize_matrix(policy, source, CommunicatorRef::alone(), options);
}

/// Under given cuts, in one pass, on each of several workers. A worker's first row is `options.first_row` plus the
/// rows of lower ranks.
template <PackPolicy P, SourceFor<P> S>
[[nodiscard]] QuantizedMatrix<P> quantize_matrix(const P& policy, S&& source, CommunicatorRef world, const Cuts& cuts,
                                                 const PackOptions& options = {}) {
  std::optional<EllpackBuilder<P>> builder;
  Metadata metadata;
  together(world, [&] {
    const std::uint64_t declared = detail::declared_rows(source);
    detail::Monitor monitor(options.control, Stage::pack, declared);
    MetadataBuilder gathered(options.group_weights);
    builder.emplace(policy, cuts, options).reserve(declared);
    detail::for_each_batch(source, [&](const BatchView& batch) {
      gathered.push(policy, batch);
      builder->append(batch, monitor);
    });
    metadata = gathered.finish();
  });
  std::uint64_t rows_before = 0;
  detail::total_census(world, {.rows = metadata.rows()}, rows_before);
  std::optional<QuantizedMatrix<P>> matrix;
  together(world, [&] {
    detail::internals(*builder).first_row += rows_before;
    matrix.emplace(builder->finish(), std::move(metadata));
  });
  return std::move(*matrix);
}

/// Bins the source under given cuts and gathers its metadata, in one pass. For validation data, pass the training
/// matrix's `cuts()`, whichever device that is on.
template <PackPolicy P, SourceFor<P> S>
[[nodiscard]] QuantizedMatrix<P> quantize_matrix(const P& policy, S&& source, const Cuts& cuts,
                                                 const PackOptions& options = {}) {
  return quantize_matrix(policy, source, CommunicatorRef::alone(), cuts, options);
}

template <SourceFor<Host> S>
[[nodiscard]] QuantizedMatrix<Host> quantize_matrix(S&& source, CommunicatorRef world, const Cuts& cuts,
                                                    const PackOptions& options = {}) {
  return quantize_matrix(Host(), source, world, cuts, options);
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] QuantizedMatrix<Host> quantize_matrix(S&& source, CommunicatorRef world, const Options& options = {}) {
  return quantize_matrix(Host(), source, world, options);
}

template <SourceFor<Host> S>
  requires ReplayableSource<S>
[[nodiscard]] QuantizedMatrix<Host> quantize_matrix(S&& source, const Options& options = {}) {
  return quantize_matrix(Host(), source, options);
}

template <SourceFor<Host> S>
[[nodiscard]] QuantizedMatrix<Host> quantize_matrix(S&& source, const Cuts& cuts, const PackOptions& options = {}) {
  return quantize_matrix(Host(), source, cuts, options);
}

}  // namespace quantbin
