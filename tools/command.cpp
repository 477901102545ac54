#include "command.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <quantbin/api/error.hpp>
#include <ranges>
#include <span>

namespace quantbin::tool {
namespace {

/// A comma after a backslash is part of its item.
std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  bool escaped = false;
  for (const auto piece : std::views::split(list, ',')) {
    if (escaped) items.back().back() = ',';
    (escaped ? items.back() : items.emplace_back()).append(piece.begin(), piece.end());
    escaped = items.back().ends_with('\\');
  }
  return items;
}

/// An empty value is most often a shell variable that was not set, and must not pass for no option at all.
std::string not_empty(const std::string& value) { return value.empty() ? "the value is empty" : ""; }

/// CLI11 would read a number with a leading zero as octal.
std::string in_decimal(std::string number) {
  return number.empty() ? number : number.erase(0, std::min(number.find_first_not_of('0'), number.size() - 1));
}

/// An option whose value is a whole number, which `check` admits.
template <class Number, class Check>
void add_count(CLI::App& app, const char* flag, Number& number, const char* help, Check check) {
  app.add_option(flag, number, help)->transform(in_decimal)->check(std::move(check))->option_text("N");
}

void add_bin_options(CLI::App& app, Command& command) {
  app.option_defaults()->group("Bins");
  add_count(app, "--max-bin", command.max_bin, "The most bins in a numeric feature, 2 to 65536 (default 256)",
            CLI::Range(2U, largest_max_bin));
  CLI::Option* exact = app.add_flag("--exact", command.exact, "Cuts with no rank error, whatever the row order");
  app.add_option("--max-error", command.max_error, "The most rank error, in bins (default 0.125)")
      ->option_text("X")
      ->excludes(exact);
  exact->option_text(" ");
  add_count(app, "--max-categories", command.max_categories,
            "The most bins in a categorical feature; rare categories share the last",
            CLI::Range(2U, static_cast<std::uint32_t>(max_categories)));
  app.add_option("--columns", command.columns,
                 "JSON with each column's own max_bin, cuts, special, missing and max_categories")
      ->check(not_empty)
      ->option_text("FILE");
  app.add_option("--ref", command.ref,
                 app.get_name() == "quantize"
                     ? "Use the cuts of this .qbin or .qsk file, and read as its table was read"
                     : "Use the columns of this .qbin or .qsk file")
      ->check(not_empty)
      ->option_text("FILE");
  if (app.get_name() != "quantize") return;
  // These make cuts, and a reference brings its own.
  for (const char* pointless : {"--exact", "--max-error", "--max-categories", "--columns"})
    app.get_option("--ref")->excludes(pointless);
  app.add_option("--unseen", command.unseen, "What a category that --ref lacks becomes (default missing)")
      ->check(CLI::IsMember({"missing", "error"}))
      ->option_text("missing|error");
}

/// A flag that sets one of the `FileOptions`.
struct ReadingFlag {
  std::string_view option;
  std::string_view flag;
  std::string_view
      value;  ///< For the help. If it ends in `,...` it is a list, and if it is empty the flag has a `--no-` form.
  const char* help;
  bool repeats = false;
};

constexpr auto column_flags = std::to_array<ReadingFlag>({
    {"labels", "--label", "COL", "The target; repeat it for several", true},
    {"classes", "--classes", "WORD,...", "The words of a text label that become 0, 1, ...; one for each label", true},
    {"weight", "--weight", "COL", "Each row's weight"},
    {"group", "--group", "COL", "Ranking groups: adjacent rows with one id"},
    {"base_margins", "--base-margin", "COL", "Each row's score before the first tree; repeat it for several", true},
    {"weight_file", "--weight-file", "FILE", "A file with a row's weight on each line"},
    {"group_file", "--group-file", "FILE", "A file with a group's number of rows on each line"},
    {"features", "--features", "COL,...", "Only these, in this order (default: all with no other role)", true},
    {"ignore", "--ignore", "COL,...", "Leave these out", true},
    {"keep", "--keep", "COL,...", "Not features, but stored for the CSV and Parquet exports, such as an id", true},
    {"categorical", "--categorical", "COL,...", "Give each value of these a bin of its own", true},
    {"text", "--text", "COL,...", "Categories exactly as typed, even NA or 1.50", true},
    {"doubles", "--doubles", "COL,...", "Read these as doubles, even integers that this rounds", true},
    {"missing", "--missing", "VALUE", "A number or word that means missing; may be repeated", true},
});

constexpr auto text_flags = std::to_array<ReadingFlag>({
    {"header", "--header", "", "Whether the first row names the columns"},
    {"delimiter", "--delimiter", "C", "The character between cells, or 'tab'"},
    {"quote", "--quote", "C", "The character around cells (default \"), or 'none'"},
    {"escape", "--escape", "C", "The character that makes the next one plain text"},
    {"decimal", "--decimal", "C", "The decimal mark (default .)"},
    {"thousands", "--thousands", "C", "The mark between groups of digits"},
    {"date_format", "--date-format", "PATTERN", "For dates that are not ISO 8601, such as %d/%m/%Y"},
    {"encoding", "--encoding", "NAME", "Such as windows-1252 or UTF-16 (default UTF-8)"},
    {"skip_rows", "--skip-rows", "N", "Lines to pass over at the top of each file"},
    {"keep_empty_rows", "--keep-empty-rows", "", "Whether a row of nothing but delimiters is data"},
    {"index_base", "--index-base", "0|1", "LIBSVM's first feature index (default 0, or that of --ref)"},
});

std::string negated(std::string_view flag) { return "--no-" + std::string(flag.substr(2)); }

void add_reading_flag(CLI::App& app, Command& command, const ReadingFlag& own) {
  if (own.value.empty()) {
    const auto take = [&command, &own](std::int64_t on) {
      command.reading.emplace_back(own.option, on > 0 ? "true" : "false");
    };
    app.add_flag_function(std::string(own.flag) + ",!" + negated(own.flag), take, own.help);
    return;
  }
  const auto take = [&command, &own, uses = 0](const std::string& value) mutable {
    const std::string name = own.option == "classes" ? "classes/" + std::to_string(uses++) : std::string(own.option);
    for (const std::string& item : own.value.ends_with(",...") ? items_of(value) : std::vector{value})
      command.reading.emplace_back(name, item);
  };
  // CLI11's own lists would strip the brackets off `[kg]`.
  CLI::Option* option = app.add_option_function<std::string>(std::string(own.flag), take, own.help);
  option->trigger_on_parse(own.repeats)->option_text(std::string(own.value));
  if (own.option != "missing") option->check(not_empty);
}

void add_reading_options(CLI::App& app, Command& command) {
  app.option_defaults()->group("Columns (COL is a name or a 0-based position)");
  for (const ReadingFlag& own : column_flags) add_reading_flag(app, command, own);
  app.add_option("--absent", command.absent, "What a cell left out of a LIBSVM row is (default missing)")
      ->check(CLI::IsMember({"missing", "zero"}))
      ->option_text("missing|zero");
  app.option_defaults()->group("Text files");
  for (const ReadingFlag& own : text_flags) add_reading_flag(app, command, own);
}

/// The flag for an option as a message of the library advises it, such as `skip_rows = 2`; empty if it is none.
std::string flag_for(std::string_view advice) {
  const std::string_view option = advice.substr(0, advice.find(" = "));
  const std::string_view value = advice.substr(std::min(option.size() + 3, advice.size()));
  if (advice == "ref" || advice == "columns") return "--" + std::string(advice);
  if (advice == "quote = 0") return "--quote none";
  for (const auto flags : {std::span<const ReadingFlag>(column_flags), std::span<const ReadingFlag>(text_flags)}) {
    const auto own = std::ranges::find(flags, option, &ReadingFlag::option);
    if (own == flags.end()) continue;
    if (own->value.empty() && value == "false") return negated(own->flag);
    return std::string(own->flag) + (own->value.empty() || value.empty() ? "" : " " + std::string(value));
  }
  return {};
}

std::string at_least_one(const std::string& text) {
  const bool whole = text.find_first_not_of("0123456789") == std::string::npos;
  return whole && text.find_first_not_of('0') != std::string::npos ? "" : "expected a whole number above 0";
}

std::string whole_size(const std::string& size) {
  if (size.find_first_of(".,") != std::string::npos)
    throw CLI::ValidationError("expected a whole number and a unit, such as 1536M");
  return size.find_first_of("123456789") == std::string::npos ? size : in_decimal(size);
}

void add_resource_options(CLI::App& app, Command& command) {
  app.option_defaults()->group("Resources");
  app.add_option("--device", command.device, "Where to work (default cpu)")
      ->check(CLI::IsMember({"cpu", "cuda"}))
      ->option_text("cpu|cuda");
  add_count(app, "--threads", command.threads, "Default: all cores", CLI::Range(0U, 4096U));
  add_count(app, "--batch-rows", command.batch_rows, "The most rows to read at once", at_least_one);
  app.add_option("--memory", command.memory, "The most host memory for the work, such as 256M")
      ->transform(CLI::AsSizeValue(false))
      ->transform(whole_size)
      ->option_text("SIZE");
  app.add_option("--scratch", command.scratch, "The folder for temporary files")->option_text("DIR");
  app.add_flag("--mpi", command.mpi, "Deal the input files out to the MPI ranks; {rank} in -o is replaced");
}

void add_output(CLI::App& app, Command& command, const std::string& help) {
  app.add_option("-o,--output", command.output, help)->required()->option_text("PATH");
  app.add_flag("-q,--quiet", command.quiet, "No progress bar and no summary");
}

void add_reading(CLI::App& app, Command& command, const std::string& inputs, const std::string& output) {
  app.add_option("INPUT", command.inputs, inputs)->required()->type_name("");
  add_output(app, command, output);
  add_bin_options(app, command);
  add_reading_options(app, command);
  add_resource_options(app, command);
}

void add_commands(CLI::App& app, Command& command, std::string& file) {
  CLI::App& quantize = *app.add_subcommand("quantize", "Make cuts and bin a table");
  add_reading(quantize, command, "CSV, TSV, LIBSVM, .npy, Parquet or Feather files, or folders; read as one table",
              "The .qbin file to write");
  quantize.footer(R"(Examples:
  quantbin quantize train.csv --label price -o train.qbin
  quantbin quantize valid.csv --ref train.qbin -o valid.qbin
  mpirun --bind-to none -n 4 quantbin quantize part-*.parquet --mpi -o 'train-{rank}.qbin')");

  CLI::App& sketch = *app.add_subcommand("sketch", "Summarise a table in one pass, or merge sketches");
  add_reading(sketch, command, "The files that quantize takes, or other sketches", "The .qsk file to write");
  sketch.footer(R"(Examples:
  quantbin sketch monday.csv --label price -o monday.qsk
  quantbin sketch monday.qsk tuesday.qsk -o both.qsk
  quantbin quantize monday.csv --ref both.qsk -o monday.qbin)");

  CLI::App& inspect = *app.add_subcommand("inspect", "Show the features and bins of a .qbin or .qsk file");
  inspect.add_option("FILE", file, "A .qbin or .qsk file, or a folder of parts")->required()->type_name("");
  inspect.add_flag("--json", command.json, "Print JSON");
  inspect.add_option("--feature", command.feature, "Draw the bins of this feature: a name or a 0-based position")
      ->option_text("COL");
  inspect.footer(R"(Examples:
  quantbin inspect train.qbin
  quantbin inspect train.qbin --feature income)");

  CLI::App& compare =
      *app.add_subcommand("compare", "Show how a table has drifted from a .qbin file, feature by feature");
  compare.add_option("REFERENCE", command.ref, "A .qbin file, or a folder of parts")->required()->type_name("");
  compare.add_option("INPUT", command.inputs, "The files that quantize takes, or a .qbin file with the same cuts")
      ->required()
      ->type_name("");
  compare.add_flag("--json", command.json, "Print JSON");
  compare.add_option("--feature", command.feature, "Draw the bins of this feature: a name or a 0-based position")
      ->option_text("COL");
  add_count(compare, "--groups", command.groups, "The most groups of bins in a PSI; 0 is every bin (default 10)",
            CLI::Range(0U, static_cast<std::uint32_t>(max_categories)));
  compare.add_flag("-q,--quiet", command.quiet, "No progress bar");
  add_reading_options(compare, command);
  add_resource_options(compare, command);
  for (const char* unused : {"--mpi", "--weight-file", "--group-file"})
    compare.remove_option(compare.get_option(unused));
  compare.footer(R"(Examples:
  quantbin compare train.qbin today.parquet
  quantbin compare train.qbin valid.qbin --feature income)");

  CLI::App& convert =
      *app.add_subcommand("export", "Write the bins as a table, or the cuts for a trainer or a database");
  convert.add_option("FILE", file, "A .qbin file or a folder of parts; for the cuts, a .qsk file will do")
      ->required()
      ->type_name("");
  convert
      .add_option("--to", command.to,
                  "csv, npy, parquet, lightgbm-dataset or catboost-pool for the bins; xgboost, lightgbm, catboost or "
                  "sql for the cuts")
      ->required()
      ->check(CLI::IsMember(
          {"csv", "npy", "parquet", "lightgbm-dataset", "catboost-pool", "xgboost", "lightgbm", "catboost", "sql"}))
      ->option_text("FORMAT");
  add_output(convert, command, "The file to write, or - for standard output");
  add_count(convert, "--batch-rows", command.batch_rows, "The most rows in a Parquet row group", at_least_one);
  convert.add_option("--table", command.table, "The table that the SQL reads")->check(not_empty)->option_text("NAME");
  convert.add_option("--schema", command.schema, "The schema that it is in")->check(not_empty)->option_text("NAME");
  convert.footer(R"(Examples:
  quantbin export train.qbin --to csv -o - | head
  quantbin export train.qbin --to parquet -o bins.parquet
  quantbin export train.qbin --to lightgbm-dataset -o train.bin
  quantbin export train.qbin --to xgboost -o anchor.npy
  quantbin export train.qbin --to sql --table loans -o -)");
}

}  // namespace

std::optional<Command> parse_command(int argc, const char* const* argv) {
  Command command;
  std::string file;
  CLI::App app("Quantile cuts and compressed bin matrices for gradient-boosted trees", "quantbin");
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->enable_default_flag_values(false);
  app.get_formatter()->column_width(33);
  app.set_version_flag("--version", "quantbin " QUANTBIN_VERSION);
  app.require_subcommand(0, 1);
  add_commands(app, command, file);
  app.footer(R"(Examples:
  quantbin quantize train.csv --label price -o train.qbin
  quantbin inspect train.qbin
  quantbin export train.qbin --to parquet -o bins.parquet

quantbin COMMAND --help lists a command's options.
The exit status is 0, or 1 for bad data or I/O, or 2 for bad usage.)");
  const auto chosen = [&] { return app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name(); };
  const auto see_help = [&] { return "; see quantbin " + chosen() + (chosen().empty() ? "--help" : " --help"); };
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ExtrasError&) {
    const std::string kind = chosen().empty() ? "command" : "argument";
    throw UsageError("unknown " + kind + " \"" + app.remaining(true).front() + "\"" + see_help());
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what() + see_help());
  }
  command.name = chosen();
  if (command.name.empty())
    throw UsageError("give a command: quantize, sketch, inspect, compare or export; see quantbin --help");
  if (command.inputs.empty()) command.inputs = {file};
  return command;
}

std::string with_flags(std::string_view message) {
  std::string text;
  for (std::size_t open = 0; (open = message.find('`')) != std::string_view::npos;) {
    const std::string_view advice = message.substr(open + 1, message.find('`', open + 1) - open - 1);
    const std::string flag = flag_for(advice);  // Any other backtick is a user's, as in a path.
    text.append(message.substr(0, flag.empty() ? open + 1 : open)).append(flag);
    message.remove_prefix(std::min(message.size(), open + (flag.empty() ? 1 : advice.size() + 2)));
  }
  return text += message;
}

}  // namespace quantbin::tool
