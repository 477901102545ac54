// The passes over a table: `quantize`, `sketch`, and the counting for `compare`.

module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "command.hpp"
#include "ending.hpp"
#include "progress.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;
#ifdef QUANTBIN_TOOL_CUDA
import quantbin.cuda;
#endif

namespace quantbin::tool {
namespace {

#ifdef QUANTBIN_TOOL_CUDA
using Policy = std::variant<Host, Cuda>;
#else
using Policy = std::variant<Host>;
#endif

Policy choose_policy(const Command& command, [[maybe_unused]] int rank) {
  if (command.device == "cpu") return Host::with_threads(command.threads);
#ifdef QUANTBIN_TOOL_CUDA
  // Ranks take a machine's GPUs in turn.
  return Cuda::with_own_stream({.device = rank % std::max(cuda_device_count(), 1)});
#else
  throw DeviceError("--device cuda needs a build with CUDA (QUANTBIN_CUDA); this one has only --device cpu");
#endif
}

/// Reports the library's progress through the source on the bar.
Control watched(const FileSource& source, ProgressBar& bar) {
  return {.progress = [&source, &bar](const Progress& progress) {
    constexpr std::array stages{"sketching", "merging", "cutting", "refining", "binning"};
    bar.update(stages[static_cast<std::size_t>(progress.stage)], progress.rows_done, source.bytes_read(),
               source.total_bytes());
  }};
}

struct Totals {
  std::uint64_t rows = 0;
  std::uint64_t bytes_in = 0;
  std::uint64_t bytes_out = 0;
  std::uint64_t unseen = 0;
};

/// Collective. Only rank 0 gets the sum; the others get back their own.
Totals sum_over_ranks(CommunicatorRef world, Totals sum) {
  if (world.rank() != 0) world.send(0, std::as_bytes(std::span(&sum, 1)));
  for (int rank = 1; world.rank() == 0 && rank < world.size(); ++rank) {
    Totals part;
    world.receive(rank, std::as_writable_bytes(std::span(&part, 1)));
    sum = {sum.rows + part.rows, sum.bytes_in + part.bytes_in, sum.bytes_out + part.bytes_out,
           sum.unseen + part.unseen};
  }
  return sum;
}

void print_summary(const Command& command, const Cuts& cuts, const Totals& totals, double seconds) {
  if (totals.unseen != 0) {
    tell(formatted("warning: {} had a category that {} lacks, and became missing", counted(totals.unseen, "cell"),
                   command.ref));
  }
  if (command.quiet) return;
  double worst = 0;
  std::uint32_t categorical = 0;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    worst = std::max(worst, cuts.stats(f).rank_error);
    if (cuts.kind(f) == FeatureKind::categorical) ++categorical;
  }
  tell(formatted("wrote {}: {}, {}{}, {}", command.output, counted(totals.rows, "row"),
                 counted(cuts.features(), "feature"),
                 categorical == 0 ? "" : formatted(" ({} categorical)", with_commas(categorical)),
                 counted(cuts.total_bins(), "bin")));
  const auto per_second = [seconds](std::uint64_t amount) {
    return static_cast<std::uint64_t>(static_cast<double>(amount) / std::max(seconds, 1e-6));
  };
  tell(formatted("{} -> {} in {:.2f} s ({} rows/s, {}/s); worst certified rank error {}", byte_size(totals.bytes_in),
                 byte_size(totals.bytes_out), seconds, with_commas(per_second(totals.rows)),
                 byte_size(per_second(totals.bytes_in)), worst == 0 ? "0" : percent(worst)));
}

Cuts reference_cuts(const Command& command) {
  if (stored_kind(command.ref) == StoredKind::sketch) {
    return make_cuts(Sketch<Host>(Host(), load_sketch(command.ref)), {.max_bin = command.max_bin.value_or(0)});
  }
  Cuts cuts = load_cuts(command.ref);
  if (command.max_bin.value_or(cuts.max_bin()) != cuts.max_bin()) {
    throw UsageError(formatted("--max-bin is {}, but the cuts of {} were made for {}; leave it out", *command.max_bin,
                               command.ref, cuts.max_bin()));
  }
  return cuts;
}

/// The same cuts, under this command's `--absent`.
Cuts as_commanded(const Cuts& cuts, const Command& command) {
  return cuts.with_missing({cuts.missing().begin(), cuts.missing().end()},
                           bin_options(command, {.absent = cuts.absent()}).absent);
}

/// Gives the options the reference's settings for the whole table, and a sketch's for its columns. The source adds
/// those that cuts remember for theirs.
void inherit_settings(const Command& command, const Cuts& cuts, Options& options) {
  options.missing.assign(cuts.missing().begin(), cuts.missing().end());
  options.absent = cuts.absent();
  if (stored_kind(command.ref) != StoredKind::sketch) return;
  const Options known = load_sketch(command.ref).options();
  options.per_feature = known.per_feature;
  options.max_categories = known.max_categories;
  // One that followed that sketch's max_bin follows this one's.
  for (FeatureOptions& own : options.per_feature) own.max_bin = own.max_bin == known.max_bin ? 0 : own.max_bin;
}

/// This rank's share of the inputs as one sketch. The first sketch among them gives the default options and the
/// order of the columns.
Sketch<Host> sketch_share(const Command& command, const Components& components, CommunicatorRef world, ProgressBar& bar,
                          std::uint64_t& bytes_in) {
  const Policy policy = choose_policy(command, world.rank());
  std::vector<std::string> tables;
  std::vector<std::string> sketches;
  for (const std::string& path : input_paths(command)) (own_kind(path) ? sketches : tables).push_back(path);
  const SketchSnapshot first = sketches.empty() ? SketchSnapshot() : load_sketch(sketches.front());

  Options options = first.options();
  std::optional<Cuts> reference;
  if (!command.ref.empty()) reference = load_cuts(command.ref);
  if (reference && sketches.empty()) inherit_settings(command, *reference, options);
  // Rows that are added to a sketch are read as its own were.
  if (!reference && !tables.empty() && first.rows() != 0) reference = load_cuts(sketches.front());
  std::optional<FileSource> source;
  if (!tables.empty()) {
    source.emplace(open_table(command, components, tables, world, reference, bar));
    refuse_overwrite(output_path(command, world.rank()), source->paths());
  }
  if (!source && !command.columns.empty())
    throw UsageError("--columns applies to tables; sketches bring their own settings");
  if (command.exact) options.max_error = 0;  // In one pass, exactness means keeping every distinct value.
  options = bin_options(command, options);
  if (source) options = source->complete(options);
  options.exact = false;

  Sketch<Host> merged(Host::with_threads(command.threads), options);
  const auto add = [&](const SketchSnapshot& part) { merged.merge(part.matched_to(first.names())); };
  for (auto at = static_cast<std::size_t>(world.rank()); at < sketches.size(); at += world.size()) {
    bar.update("merging", merged.rows(), at, sketches.size());
    const SketchSnapshot part = load_sketch(sketches[at]);
    try {
      add(part);
    } catch (const UsageError& error) {
      throw UsageError(formatted("{}: {}", sketches[at], error.what()));
    } catch (const DataError& error) {
      throw DataError(formatted("{}: {}", sketches[at], error.what()));
    }
    bytes_in += std::filesystem::file_size(sketches[at]);
  }
  if (source) {
    options.control = watched(*source, bar);
    MemoryBudget budget(command.memory);
    add(std::visit([&](const auto& on) { return sketch(budget.confine(on), *source, options).snapshot(); }, policy));
    bytes_in += source->total_bytes();
  }
  return merged;
}

}  // namespace

void run_quantize(const Command& command, const Components& components, CommunicatorRef world) {
  if (world.size() > 1 && command.output.find("{rank}") == std::string::npos) {
    throw UsageError("with --mpi each rank writes its own rows, so -o needs {rank} in it");
  }
  ProgressBar bar(command.quiet || world.rank() != 0);
  StoreOptions store{.scratch = command.scratch, .memory = command.memory};
  Policy policy;
  std::optional<Cuts> reference;
  std::optional<FileSource> source;
  Options options;
  together(world, [&] {
    store.path = output_path(command, world.rank());
    policy = choose_policy(command, world.rank());
    if (!command.ref.empty()) reference = as_commanded(reference_cuts(command), command);
    const std::vector<std::string> paths = input_paths(command);
    source.emplace(open_table(command, components, paths, world, reference, bar));
    refuse_overwrite(store.path, source->paths());
    options = bin_options(command, {.control = watched(*source, bar)});
    store.labels = source->labels();
  });

  const PackOptions pack{.unseen = command.unseen == "error" ? Unseen::error : Unseen::missing,
                         .control = options.control};
  const auto quantize_on = [&](const auto& on) {
    return reference ? quantize_paged(on, *source, store, world, *reference, pack)
                     : quantize_paged(on, *source, store, world, options);
  };
  const PagedQuantizedMatrix matrix = std::visit(quantize_on, policy);
  bar.clear();

  const Totals totals =
      sum_over_ranks(world, {matrix.rows(), source->total_bytes(), matrix.file_bytes(), matrix.unseen()});
  if (world.rank() == 0) print_summary(command, matrix.cuts(), totals, bar.seconds());
}

BinCounts count_inputs(const Command& command, const Components& components, const Cuts& reference) {
  ProgressBar bar(command.quiet);
  const std::vector<std::string> paths = input_paths(command);
  FileSource source = open_table(command, components, paths, CommunicatorRef::alone(), reference, bar);
  const Cuts cuts = as_commanded(reference, command);
  const PackOptions pack{.control = watched(source, bar)};
  MemoryBudget budget(command.memory);
  return std::visit([&](const auto& on) { return count_bins(budget.confine(on), source, cuts, pack); },
                    choose_policy(command, 0));
}

void run_sketch(const Command& command, const Components& components, CommunicatorRef world) {
  ProgressBar bar(command.quiet || world.rank() != 0);
  std::optional<OutputFile> output;
  std::optional<Sketch<Host>> merged;
  std::uint64_t bytes_in = 0;
  together(world, [&] {
    const std::string path = output_path(command, world.rank());
    if (world.rank() == 0 || path != command.output) output.emplace(path);
    merged.emplace(sketch_share(command, components, world, bar, bytes_in));
  });
  all_reduce(*merged, world);
  bar.clear();

  Totals totals = sum_over_ranks(world, {.bytes_in = bytes_in});
  totals.rows = merged->rows();
  std::optional<Cuts> cuts;
  together(world, [&] {
    if (world.rank() == 0) cuts = make_cuts(*merged);
    if (!output) return;
    const std::vector<std::byte> bytes = to_bytes(merged->snapshot());
    totals.bytes_out = bytes.size();
    check_interrupt();
    output->write(bytes);
  });
  together(world, [&] {
    if (output) output->commit();
  });
  if (cuts) print_summary(command, *cuts, totals, bar.seconds());
}

}  // namespace quantbin::tool
