// The `export` command: the bins as a table, or the cuts for a trainer or a database.

module;
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command.hpp"
#include "ending.hpp"
#include "json.hpp"
#include "page_loops.hpp"
#include "paths.hpp"
#include "progress.hpp"
#include "table_writer.hpp"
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

template <class T>
std::span<const T> part_of(std::span<const T> values, std::uint64_t first, std::uint64_t count) {
  return values.empty() ? values : values.subspan(first, count);
}

void write_page(const EllpackView& page, const Metadata& metadata, const std::vector<KeptColumn>& kept,
                std::uint64_t block_rows, TableWriter& writer) {
  const std::vector<std::int64_t> groups = group_of_each_row(metadata.group_offsets(), metadata.group_ids());
  const bool weighted = !metadata.weights().empty() || !metadata.group_weights().empty();
  const std::vector<double> weights = weighted ? metadata.row_weights() : std::vector<double>();
  std::vector<std::int32_t> bins;
  for (std::uint64_t first = 0; first < page.rows; first += block_rows) {
    const std::uint64_t rows = std::min(block_rows, page.rows - first);
    unpack_rows(page, first, rows, bins);
    std::vector<KeptCells> cells;
    cells.reserve(kept.size());
    for (const KeptColumn& column : kept)
      cells.push_back({part_of<Scalar>(column.numbers, first, rows),
                       part_of<std::optional<std::string>>(column.strings, first, rows)});
    writer.write({rows, bins, part_of(metadata.labels(), first * metadata.targets(), rows * metadata.targets()),
                  part_of<double>(weights, first, rows), part_of<std::int64_t>(groups, first, rows), cells});
  }
}

PagedQuantizedMatrix open_rows(const Command& command) {
  const std::string& path = command.inputs.front();
  if (stored_kind(path) == StoredKind::matrix) return PagedQuantizedMatrix::open(path);
  throw UsageError(formatted("{} is a sketch or bare cuts, with no rows to export as {}; give it to --ref of quantize",
                             path, command.to));
}

/// A column that is also a feature gains an underscore.
std::vector<KeptShape> kept_shapes(const PagedQuantizedMatrix& matrix, const std::vector<std::string>& features,
                                   bool checks_text) {
  std::vector<KeptShape> shapes;
  for (const KeptInfo& kept : matrix.kept_infos()) {
    std::string name = kept.name;
    while (std::ranges::count(features, name) + std::ranges::count(shapes, name, &KeptShape::name) != 0) name += '_';
    shapes.push_back({name, kept.domain, kept.time, true});
  }
  if (!checks_text || std::ranges::all_of(shapes, [](const KeptShape& kept) { return kept.domain.has_value(); }))
    return shapes;
  for (const auto& page : matrix.kept_pages()) {
    for (std::size_t column = 0; column < shapes.size(); ++column) {
      for (const std::optional<std::string>& text : (*page)[column].strings)
        shapes[column].is_utf8 &= !text || is_utf8(*text);
    }
  }
  return shapes;
}

void export_bins(const Command& command, WriterFactory make_writer) {
  Output output(command.output, command);
  const PagedQuantizedMatrix matrix = open_rows(command);
  TableShape shape{
      .rows = matrix.rows(), .labels = labels_json(labels_of(matrix)), .named_labels = matrix.label_infos().size()};
  for (std::uint32_t f = 0; f < matrix.features(); ++f) {
    shape.names.push_back(feature_name(matrix.cuts(), f));
    shape.bins.push_back(matrix.cuts().bins(f));
  }
  shape.kept = kept_shapes(matrix, shape.names, command.to == "parquet");
  shape.number_text = [](Scalar value, TimeKind time) { return to_string(value, time); };
  const std::unique_ptr<TableWriter> writer = make_writer(shape, [&](std::string_view bytes) { output.write(bytes); });

  // A block is a row group of Parquet, where small ones cost space; elsewhere it should stay in cache.
  const std::uint64_t block_cells = std::uint64_t{1} << (command.to == "parquet" ? 24U : 17U);
  std::uint64_t block_rows = std::max<std::uint64_t>(block_cells / matrix.features(), 1);
  if (command.batch_rows != 0) block_rows = std::min(block_rows, command.batch_rows);
  ProgressBar bar(command.quiet || command.output == "-");
  const Pages<Metadata> metadata = matrix.metadata_pages();
  std::uint64_t index = 0;
  for (const auto& page : matrix.pages()) {
    write_page(page->view(), *metadata[index], *matrix.kept_pages()[index], block_rows, *writer);
    ++index;
    const std::uint64_t done = page->first_row() + page->rows() - matrix.first_row();
    bar.update("exporting", done, done, matrix.rows());
  }
  writer->finish();
  output.commit();
}

/// The trainer's own file. Also fills in what `notes` says of this trainer, such as the cuts that it will see.
std::string trainer_file(const FileCounts& table, TrainerNotes& notes) {
  const Cuts& cuts = table.cuts;
  const auto note_losses = [&](const BridgeLosses& losses) {
    notes.merged = losses.merged;
    notes.not_finite = losses.not_finite;
  };
  const auto note_floats = [&](const Float32Cuts& floats) {
    note_losses(floats.losses);
    for (std::uint32_t f = 0; f < cuts.features(); ++f) {
      if (notes.features[f].numeric) notes.features[f].values.assign(floats.values[f].begin(), floats.values[f].end());
    }
  };
  if (notes.trainer == "xgboost") {
    const XgboostAnchor anchor = to_xgboost(cuts);
    note_floats(anchor.cuts);
    notes.max_bin = anchor.max_bin;
    return npy_header("<f4", anchor.rows, cuts.features()).append(bytes_of(anchor.values));
  }
  BridgeOptions options;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (table.missing[f] == 0) options.complete.push_back(f);
  }
  if (notes.trainer == "catboost") {
    const CatboostBorders borders = to_catboost(cuts, options);
    note_floats(borders.cuts);
    return borders.borders;
  }
  const LightgbmBounds bounds = to_lightgbm(cuts, options);
  note_losses(bounds.losses);
  notes.max_bin_by_feature = bounds.max_bin_by_feature;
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

TrainerNotes notes_on(const Command& command, const Cuts& cuts, const std::vector<Label>& labels) {
  TrainerNotes notes{.trainer = command.to,
                     .bounds_path = command.output,
                     .missing = cuts.missing(),
                     .absent_is_zero = cuts.absent() == Absent::zero,
                     .labels = labels};
  for (std::uint32_t f = 0; f < cuts.features(); ++f)
    notes.features.emplace_back(feature_bins(cuts, f)).codes = category_codes(cuts, f);
  return notes;
}

void warn_of_losses(const Command& command, const Cuts& cuts, const TrainerNotes& notes) {
  const char* type = command.to.starts_with("lightgbm") ? "LightGBM's doubles" : "float32";
  warn_of(cuts, notes.merged, formatted("cuts merge in {}", type));
  warn_of(cuts, notes.not_finite, formatted("cuts that are not finite in {} were left out", type));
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
  const std::vector<Label> labels = labels_of(matrix);
  TrainerNotes notes = notes_on(command, matrix.cuts(), labels);
  ProgressBar bar(command.quiet);
  const auto progress = [&](const Progress& done) {
    bar.update("exporting", done.rows_done, done.rows_done, matrix.rows());
  };
  const Control control{.progress = progress};
  const LightgbmDatasetReport report =
      for_lightgbm ? save_lightgbm_dataset(command.output, matrix, control)
                   : LightgbmDatasetReport{.losses = save_catboost_pool(command.output, matrix, {.control = control})};
  bar.clear();
  notes.merged = report.losses.merged;
  notes.not_finite = report.losses.not_finite;
  beside.write(trainer_json(notes));
  beside.commit();
  warn_of_losses(command, matrix.cuts(), notes);
  note_many_bins(matrix.cuts(), report.over_256_bins, MatrixRef(matrix).has_sparse_pages() ? 254 : 255);
  warn_of(matrix.cuts(), report.renamed,
          "these names are repeated or have characters that LightGBM refuses, and gained underscores");
}

void export_cuts(const Command& command) {
  Output output(command.output, command);
  const FileCounts table = count_file(command.inputs.front(), command.quiet);
  const Cuts& cuts = table.cuts;
  TrainerNotes notes = notes_on(command, cuts, table.labels);
  output.write(trainer_file(table, notes));
  if (command.output == "-") {
    tell("warning: names, categories and trainer parameters are written only beside a file, as PATH.json");
  } else {
    Output beside(command.output + ".json", command);
    beside.write(trainer_json(notes));
    beside.commit();
  }
  output.commit();
  warn_of_losses(command, cuts, notes);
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
  if (command.to == "csv") return export_bins(command, csv_writer);
  if (command.to == "npy") return export_bins(command, npy_writer);
  if (command.to == "lightgbm-dataset" || command.to == "catboost-pool") return export_dataset(command);
  if (command.to != "parquet") return export_cuts(command);
  if (components.parquet_writer == nullptr) {
    throw UsageError("--to parquet needs a build with Arrow (QUANTBIN_ARROW); this one writes csv and npy");
  }
  export_bins(command, components.parquet_writer);
}

}  // namespace quantbin::tool
