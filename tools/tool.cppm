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
#include "progress.hpp"

/// The parts of the command line tool that name the library's types.
export module quantbin.tool;

import quantbin;

namespace quantbin::tool {

// table_writer.cpp

/// Consecutive rows of a page. Labels, weights and groups are empty in every block or in none.
export struct BinBlock {
  std::uint64_t first = 0;  ///< In the page.
  std::uint64_t rows = 0;
  std::span<const std::int32_t> bins{};  ///< Row-major; -1 is missing.
  std::span<const double> labels{};      ///< Row-major.
  std::span<const double> weights{};
  std::span<const std::int64_t> groups{};
  std::span<const KeptColumn> kept{};  ///< Of the whole page.
};

/// A stored matrix that is being exported as a table.
export class BinTable {
 public:
  BinTable(const PagedQuantizedMatrix& its_matrix, const Command& command);

  /// Appends a column's name, which gains underscores until it differs from the others.
  const std::string& add_name(std::string name);

  /// A block has at most `cells` bins, unless it is one row.
  void for_each_block(std::uint64_t cells, const std::function<void(const BinBlock&)>& write) const;

  PagedQuantizedMatrix matrix;
  std::vector<std::string> names;  ///< Of the features, and then the kept columns.

 private:
  const Command* command_;
};

export using ByteSink = std::function<void(std::string_view)>;
using TableWriter = void (*)(BinTable& table, const ByteSink& sink);

void write_csv(BinTable& table, const ByteSink& sink);

/// The narrowest signed integers that hold every bin, of 16 bits at least. Kept columns are left out.
void write_npy(BinTable& table, const ByteSink& sink);

/// The start of a `.npy` file that holds a row-major matrix. `type` is NumPy's code, such as `<f4`.
std::string npy_header(std::string_view type, std::uint64_t rows, std::uint64_t cols);

template <class Array>
std::string_view bytes_of(const Array& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])};
}

/// What the tool takes from Arrow and MPI. Each is null in a program built without it.
export struct Components {
  FileSource (*open_files)(const std::vector<std::string>& paths, const FileOptions& options) = nullptr;
  TableWriter write_parquet = nullptr;
  /// Starts MPI, and returns what `work` returns on this rank.
  int (*on_mpi_ranks)(const std::function<int(CommunicatorRef)>& work) = nullptr;
};

// passes.cpp

void run_quantize(const Command& command, const Components& components, CommunicatorRef world);
void run_sketch(const Command& command, const Components& components, CommunicatorRef world);

/// How the rows of the command's inputs fall into the bins of these cuts.
BinCounts count_inputs(const Command& command, const Components& components, const Cuts& reference);

// column_file.cpp

/// The JSON file of `--columns`. Throws `IoError` if it cannot be read, and `UsageError` for anything wrong in it.
export std::vector<ColumnOptions> read_column_file(const std::string& path);

// paths.cpp

/// What a file or a folder of parts holds, if quantbin wrote it.
std::optional<StoredKind> own_kind(const std::string& path);

/// The command's inputs. Standard input, which can be read only once, is first copied to a scratch file.
std::vector<std::string> input_paths(const Command& command);

/// Where this rank writes a `.qbin` or `.qsk` file. Throws `UsageError` if that is one of the inputs.
std::string output_path(const Command& command, int rank);

/// These throw `UsageError` if `output` is, under any name, one of the inputs.
void refuse_overwrite(const std::string& output, const Command& command);
void refuse_overwrite(const std::string& output, std::span<const std::string> inputs);

// inputs.cpp

/// This rank's share of the files, read as the command says. Each warning comes from one rank.
FileSource open_table(const Command& command, const Components& components, const std::vector<std::string>& paths,
                      CommunicatorRef world, const std::optional<Cuts>& reference, ProgressBar& bar);

/// `options`, changed as the command asks.
Options bin_options(const Command& command, Options options);

// inspect.cpp

/// How a `.qbin` or `.qsk` file's rows fall into its bins.
struct FileCounts {
  Cuts cuts;
  std::uint64_t rows = 0;
  bool is_sketch = false;
  std::vector<LabelInfo> labels{};
  std::vector<std::string> kept{};       ///< The columns' names.
  std::vector<std::uint64_t> missing{};  ///< Per feature.
  std::vector<std::uint64_t> counts{};   ///< Per global bin. A sketch has none.
  std::vector<double> weights{};         ///< Per global bin: the counts, or a sketch's estimate (0 for strings).
};

/// One feature's part of an array that has an element for each global bin.
template <class T>
std::span<const T> of_feature(const std::vector<T>& per_bin, const Cuts& cuts, std::uint32_t feature) {
  return {per_bin.data() + cuts.offsets()[feature], cuts.bins(feature)};
}

BinCounts count_with_progress(const PagedQuantizedMatrix& matrix, bool quiet);

FileCounts count_file(const std::string& path, bool quiet);

/// Its name, or `f` and its position.
std::string feature_name(const Cuts& cuts, std::uint32_t feature);

/// The one that `--feature` gives by its name or its position, or else all.
std::vector<std::uint32_t> chosen_features(const Cuts& cuts, const Command& command);

/// The first cells of a table's row for a bin: its number and then its bounds, or its category and a blank.
std::vector<std::string> describe_bin(const Cuts& cuts, std::uint32_t feature, std::uint32_t bin);

void run_inspect(const Command& command);

// json.cpp

/// What is written beside a trainer's own file, besides the cuts. docs/trainers.md explains each member.
struct TrainerNotes {
  std::uint32_t max_bin = 0;                        ///< For XGBoost.
  std::vector<std::uint32_t> max_bin_by_feature{};  ///< For LightGBM.
  std::vector<std::vector<float>> float_cuts{};     ///< What a trainer that reads float32 will see; empty for others.
  BridgeLosses losses{};
};

export std::string labels_json(std::span<const LabelInfo> labels);

/// What `inspect --json` and `compare --json` print: one line.
std::string inspect_json(const FileCounts& table, std::span<const std::uint32_t> features);
std::string compare_json(const BinCounts& reference, const BinCounts& now, std::span<const double> psi,
                         std::span<const std::uint32_t> features);

/// Indented, since people copy the parameters out of it.
std::string trainer_json(const Command& command, const Cuts& cuts, std::span<const LabelInfo> labels,
                         const TrainerNotes& notes);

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
