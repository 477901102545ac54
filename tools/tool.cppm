module;
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command.hpp"
#include "ending.hpp"
#include "json.hpp"
#include "progress.hpp"
#include "table_writer.hpp"

/// The parts of the command line tool that name the library's types.
export module quantbin.tool;

import quantbin;

namespace quantbin::tool {

/// What the tool takes from Arrow and MPI. Each is null in a program built without it.
export struct Components {
  FileSource (*open_files)(const std::vector<std::string>& paths, const FileOptions& options) = nullptr;
  WriterFactory parquet_writer = nullptr;
  /// Starts MPI, and returns what `work` returns on this rank.
  int (*on_mpi_ranks)(const std::function<int(CommunicatorRef)>& work) = nullptr;
};

// passes.cpp

void run_quantize(const Command& command, const Components& components, CommunicatorRef world);
void run_sketch(const Command& command, const Components& components, CommunicatorRef world);

/// How the rows of the command's inputs fall into the bins of these cuts.
BinCounts count_inputs(const Command& command, const Components& components, const Cuts& reference);

// inputs.cpp

/// What a file holds, if quantbin wrote it.
std::optional<StoredKind> own_kind(const std::string& path);

/// This rank's share of the files, read as the command says. Each warning comes from one rank.
FileSource open_table(const Command& command, const Components& components, const std::vector<std::string>& paths,
                      CommunicatorRef world, const std::optional<Cuts>& reference, ProgressBar& bar);

/// `options`, changed as the command and the files ask.
Options bin_options(const Command& command, const FileSource* source, Options options);

// inspect.cpp

/// How a `.qbin` or `.qsk` file's rows fall into its bins.
struct FileCounts {
  Cuts cuts;
  std::uint64_t rows = 0;
  bool is_sketch = false;
  std::vector<Label> labels{};
  std::vector<std::string> kept{};       ///< The columns' names.
  std::vector<std::uint64_t> missing{};  ///< Per feature.
  std::vector<std::uint64_t> counts{};   ///< Per global bin. A sketch has none.
  std::vector<double> weights{};         ///< Per global bin: the counts, or a sketch's estimate (0 for strings).
};

BinCounts count_with_progress(const PagedQuantizedMatrix& matrix, bool quiet);

FileCounts count_file(const std::string& path, bool quiet);

/// Its name, or `f` and its position.
std::string feature_name(const Cuts& cuts, std::uint32_t feature);

/// By its name or its position.
std::uint32_t find_feature(const Cuts& cuts, const std::string& wanted);

/// The first cells of a table's row for a bin: its number and then its bounds, or its category and a blank.
std::vector<std::string> describe_bin(const Cuts& cuts, std::uint32_t feature, std::uint32_t bin);

/// The result borrows from `cuts`.
FeatureBins feature_bins(const Cuts& cuts, std::uint32_t feature);

std::vector<Label> labels_of(const PagedQuantizedMatrix& matrix);

void run_inspect(const Command& command);

// compare.cpp

void run_compare(const Command& command, const Components& components);

// export.cpp

void run_export(const Command& command, const Components& components);

/// Runs the command line, and returns the exit status.
export int run(int argc, const char* const* argv, const Components& components) {
  prepare_progress_bars();
  const int status = exit_status(true, [&] {
    const std::optional<Command> command = parse_command(argc, argv);
    if (!command) return 0;
    const auto on_rank = [&](CommunicatorRef world) {
      catch_interrupts();
      // All ranks fail with the same error, so only the first reports it.
      return exit_status(world.rank() == 0, [&] {
        if (command->name == "quantize") run_quantize(*command, components, world);
        if (command->name == "sketch") run_sketch(*command, components, world);
        if (command->name == "inspect") run_inspect(*command);
        if (command->name == "compare") run_compare(*command, components);
        if (command->name == "export") run_export(*command, components);
        return 0;
      });
    };
    if (!command->mpi) return on_rank(CommunicatorRef::alone());
    if (components.on_mpi_ranks == nullptr) throw UsageError("--mpi needs a build with MPI (QUANTBIN_MPI)");
    return components.on_mpi_ranks(on_rank);
  });
  if (status != 0) resume_interrupt();
  return status;
}

}  // namespace quantbin::tool
