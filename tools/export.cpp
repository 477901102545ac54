// The `export` command: the bins as a table, or the cuts for a trainer or a database.

module;
#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command.hpp"
#include "ending.hpp"
#include "progress.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

/// A file that appears only once committed, or standard output for `-`.
class Output {
 public:
  Output(const std::string& path, const Command& command) {
    if (path == "-") return;
    refuse_overwrite(path, command);
    file_.emplace(path);
  }

  void write(std::string_view bytes) {
    check_interrupt();
    file_ ? file_->write(bytes) : print(bytes);
  }

  void commit() {
    if (file_) file_->commit();
  }

 private:
  std::optional<OutputFile> file_;
};

PagedQuantizedMatrix open_rows(const Command& command) {
  const std::string& path = command.inputs.front();
  if (stored_kind(path) == StoredKind::matrix) return PagedQuantizedMatrix::open(path);
  throw UsageError(formatted("{} is a sketch or bare cuts, with no rows to export as {}; give it to --ref of quantize",
                             path, command.to));
}

void export_bins(const Command& command, TableWriter write) {
  Output output(command.output, command);
  BinTable table(open_rows(command), command);
  write(table, [&](std::string_view bytes) { output.write(bytes); });
  output.commit();
}

/// The trainer's own file, and what is to be noted beside it.
std::string trainer_file(const FileCounts& table, const std::string& trainer, TrainerNotes& notes) {
  const Cuts& cuts = table.cuts;
  if (trainer == "xgboost") {
    const XgboostAnchor anchor = to_xgboost(cuts);
    notes = {.max_bin = anchor.max_bin, .float_cuts = anchor.cuts.values, .losses = anchor.cuts.losses};
    return npy_header("<f4", anchor.rows, cuts.features()).append(bytes_of(anchor.values));
  }
  BridgeOptions options;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (table.missing[f] == 0) options.complete.push_back(f);
  }
  if (trainer == "catboost") {
    const CatboostBorders borders = to_catboost(cuts, options);
    notes = {.float_cuts = borders.cuts.values, .losses = borders.cuts.losses};
    return borders.borders;
  }
  const LightgbmBounds bounds = to_lightgbm(cuts, options);
  notes = {.max_bin_by_feature = bounds.max_bin_by_feature, .losses = bounds.losses};
  return bounds.forced_bins;
}

void warn_of(const Cuts& cuts, const std::vector<std::uint32_t>& features, std::string_view fault,
             std::string_view level = "warning") {
  constexpr std::size_t most_named = 10;
  std::string names;
  for (const std::uint32_t f : std::span(features).first(std::min(features.size(), most_named))) {
    names += formatted("{}\"{}\"", names.empty() ? "" : ", ", feature_name(cuts, f));
  }
  if (features.size() > most_named) names += formatted(" and {} more", with_commas(features.size() - most_named));
  if (!names.empty()) tell(formatted("{}: {}: {}", level, fault, names));
}

void warn_of_losses(const Command& command, const Cuts& cuts, const BridgeLosses& losses) {
  const char* type = command.to.starts_with("lightgbm") ? "LightGBM's doubles" : "float32";
  warn_of(cuts, losses.merged, formatted("cuts merge in {}", type));
  warn_of(cuts, losses.not_finite, formatted("cuts that are not finite in {} were left out", type));
}

/// Only speed and memory suffer.
void note_many_bins(const Cuts& cuts, const std::vector<std::uint32_t>& features, unsigned max_bin) {
  warn_of(cuts, features,
          formatted("these have over 256 bins in LightGBM, which then takes twice the memory and cannot use a GPU; "
                    "for numbers, quantize with --max-bin {} to avoid that",
                    max_bin),
          "note");
}

/// The bins, in LightGBM's dataset or CatBoost's pool.
void export_dataset(const Command& command) {
  if (command.output == "-")
    throw UsageError(formatted("--to {} does not write in order, so -o must name a file", command.to));
  const bool for_lightgbm = command.to == "lightgbm-dataset";
  refuse_overwrite(command.output, command);
  if (for_lightgbm) refuse_overwrite(command.output + ".init", command);
  Output beside(command.output + ".json", command);
  const PagedQuantizedMatrix matrix = open_rows(command);
  ProgressBar bar(command.quiet);
  const auto progress = [&](const Progress& done) {
    bar.update("exporting", done.rows_done, done.rows_done, matrix.rows());
  };
  const Control control{.progress = progress};
  const LightgbmDatasetReport report =
      for_lightgbm ? save_lightgbm_dataset(command.output, matrix, control)
                   : LightgbmDatasetReport{.losses = save_catboost_pool(command.output, matrix, {.control = control})};
  bar.clear();
  beside.write(trainer_json(command, matrix.cuts(), matrix.label_infos(), {.losses = report.losses}));
  beside.commit();
  warn_of_losses(command, matrix.cuts(), report.losses);
  note_many_bins(matrix.cuts(), report.over_256_bins, MatrixRef(matrix).has_sparse_pages() ? 254 : 255);
  warn_of(matrix.cuts(), report.renamed,
          "these names are repeated or have characters that LightGBM refuses, and gained underscores");
}

void export_cuts(const Command& command) {
  Output output(command.output, command);
  const FileCounts table = count_file(command.inputs.front(), command.quiet);
  const Cuts& cuts = table.cuts;
  TrainerNotes notes;
  output.write(trainer_file(table, command.to, notes));
  if (command.output == "-") {
    tell("warning: names, categories and trainer parameters are written only beside a file, as PATH.json");
  } else {
    Output beside(command.output + ".json", command);
    beside.write(trainer_json(command, cuts, table.labels, notes));
    beside.commit();
  }
  output.commit();
  warn_of_losses(command, cuts, notes.losses);
  std::vector<std::uint32_t> over_256_bins;
  for (std::uint32_t f = 0; f < notes.max_bin_by_feature.size(); ++f) {
    if (notes.max_bin_by_feature[f] > 256) over_256_bins.push_back(f);
  }
  note_many_bins(cuts, over_256_bins, 253);
}

void export_sql(const Command& command) {
  if (command.table.empty()) throw UsageError("--to sql needs --table, the name of the table to read");
  Output output(command.output, command);
  const std::string& path = command.inputs.front();
  const Cuts cuts = load_cuts(path);
  SqlOptions options{command.table, command.schema};
  if (stored_kind(path) == StoredKind::matrix) {
    const PagedQuantizedMatrix matrix = PagedQuantizedMatrix::open(path);
    for (const KeptInfo& kept : matrix.kept_infos()) options.keep.push_back(kept.name);
  }
  output.write(to_sql(cuts, options));
  output.commit();
}

}  // namespace

void run_export(const Command& command, const Components& components) {
  if (command.to == "sql") return export_sql(command);
  if (!command.table.empty() || !command.schema.empty()) throw UsageError("--table and --schema are for --to sql");
  if (command.to == "csv") return export_bins(command, write_csv);
  if (command.to == "npy") return export_bins(command, write_npy);
  if (command.to == "lightgbm-dataset" || command.to == "catboost-pool") return export_dataset(command);
  if (command.to != "parquet") return export_cuts(command);
  if (components.write_parquet == nullptr) {
    throw UsageError("--to parquet needs a build with Arrow (QUANTBIN_ARROW); this one writes csv and npy");
  }
  export_bins(command, components.write_parquet);
}

}  // namespace quantbin::tool
