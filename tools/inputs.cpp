// Turns the command line into the library's sources and options.

module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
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

FileSource open_table(const Command& command, const Components& components, const std::vector<std::string>& paths,
                      CommunicatorRef world, const std::optional<Cuts>& reference, ProgressBar& bar) {
  FileOptions options{.batch_rows = command.batch_rows,
                      .threads = command.threads,
                      .part = static_cast<std::uint32_t>(world.rank()),
                      .parts = static_cast<std::uint32_t>(world.size()),
                      .poll = check_interrupt,
                      .reference = reference,
                      .scratch = command.scratch,
                      .features_only = command.name == "compare",
                      .may_widen = command.name == "sketch" && command.ref.empty()};
  for (const auto& [name, value] : command.reading) options.set(name, value);
  if (!command.columns.empty()) options.columns = read_column_file(command.columns);
  if (command.memory != 0) {
    options.fit_batches_to(command.memory);
  } else if (command.name == "quantize" && !reference) {
    options.cache_in_spare_memory();
  }
  // All ranks open every file, so only the first warns of what that finds. Later, each warns of its own files.
  const auto warns = std::make_shared<bool>(world.rank() == 0);
  options.warn = [warns, &bar](const std::string& warning) {
    bar.clear();
    if (*warns) tell("warning: " + with_flags(warning));
  };
  FileSource source =
      components.open_files != nullptr ? components.open_files(paths, options) : FileSource(paths, options);
  *warns = true;
  return source;
}

Options bin_options(const Command& command, Options options) {
  options.max_bin = command.max_bin.value_or(options.max_bin);
  options.max_error = command.max_error.value_or(options.max_error);
  options.exact = command.exact;
  options.max_categories = command.max_categories.value_or(options.max_categories);
  if (!command.columns.empty()) options.per_feature.clear();
  if (!command.absent.empty()) options.absent = command.absent == "zero" ? Absent::zero : Absent::missing;
  return options;
}

}  // namespace quantbin::tool
