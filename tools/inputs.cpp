module;
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "command.hpp"
#include "interrupt.hpp"
#include "progress.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

using detail::message;

char character(std::string_view option, const std::string& text, char otherwise) {
  if (text.empty()) return otherwise;
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() != 1) throw UsageError(message("{} takes one ASCII character, not \"{}\"", option, text));
  return text.front();
}

/// Each label without classes of its own takes those of the reference's label with its name or, failing that, place.
void inherit_classes(const std::string& reference, FileOptions& options) {
  const PagedQuantizedMatrix matrix = PagedQuantizedMatrix::open(reference);
  const std::span<const LabelInfo> known = matrix.label_infos();
  options.classes.resize(std::max(options.classes.size(), options.labels.size()));
  for (std::size_t label = 0; label < options.labels.size(); ++label) {
    auto match =
        static_cast<std::size_t>(std::ranges::find(known, options.labels[label], &LabelInfo::name) - known.begin());
    if (match == known.size() && known.size() == options.labels.size()) match = label;
    if (match != known.size() && options.classes[label].empty()) options.classes[label] = known[match].classes;
  }
}

/// Afterwards, /dev/stdin is a regular file.
void spool_standard_input(const detail::File& spool) {
  const auto fail = [] { throw IoError(message("cannot read standard input: {}", std::strerror(errno))); };
  std::vector<std::byte> block(std::size_t{1} << 20U);
  while (const ssize_t size = read(STDIN_FILENO, block.data(), block.size())) {
    check_interrupt();
    if (size < 0) fail();
    spool.append(std::span(block).first(static_cast<std::size_t>(size)));
  }
  if (dup2(spool.descriptor(), STDIN_FILENO) < 0) fail();
}

}  // namespace

std::optional<StoredKind> own_kind(const std::string& path) {
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable)) return std::nullopt;
  try {
    return stored_kind(path);
  } catch (const FormatError&) {
    if (path.ends_with(".qsk") || path.ends_with(".qbin")) throw;
    return std::nullopt;
  }
}

std::vector<std::string> input_paths(const Command& command) {
  const std::string standard_input = "/dev/stdin";
  std::vector<std::string> paths = command.inputs;
  std::ranges::replace(paths, std::string("-"), standard_input);
  const bool piped = std::ranges::count(paths, standard_input) != 0;
  if (piped && command.mpi) throw UsageError("--mpi cannot read standard input; give files");
  if (piped || !command.scratch.empty()) {
    const detail::File spool = detail::File::scratch(command.scratch);
    if (piped) spool_standard_input(spool);
  }
  return paths;
}

FileSource open_table(const Command& command, const std::vector<std::string>& paths, CommunicatorRef world,
                      const std::optional<Cuts>& reference, ProgressBar& bar) {
  FileOptions options{.labels = command.labels,
                      .classes = command.classes,
                      .weight = command.weight,
                      .group = command.group,
                      .features = command.features,
                      .ignore = command.ignore,
                      .categorical = command.categorical,
                      .doubles = command.doubles,
                      .missing = command.missing,
                      .index_base = command.index_base,
                      .header = command.header,
                      .delimiter = character("--delimiter", command.delimiter, '\0'),
                      .decimal = character("--decimal", command.decimal, '.'),
                      .thousands = character("--thousands", command.thousands, '\0'),
                      .date_format = command.date_format,
                      .encoding = command.encoding,
                      .skip_rows = command.skip_rows,
                      .keep_empty_rows = command.keep_empty_rows,
                      .batch_rows = command.batch_rows,
                      .threads = command.threads,
                      .part = static_cast<std::uint32_t>(world.rank()),
                      .parts = static_cast<std::uint32_t>(world.size()),
                      .poll = check_interrupt};
  if (reference) {
    options.reference_names.assign(reference->names().begin(), reference->names().end());
    for (std::uint32_t f = 0; f < reference->features(); ++f) options.reference_types.push_back(reference->type(f));
    if (stored_kind(command.ref) == StoredKind::matrix) inherit_classes(command.ref, options);
  }
  // All workers open the same files, so the first speaks for them until each reads its own.
  const auto speaks = std::make_shared<bool>(world.rank() == 0);
  options.warn = [speaks, &bar](const std::string& doubt) {
    bar.clear();
    if (*speaks) tell("warning: " + doubt);
  };
  FileSource source = open_inputs(paths, options);
  *speaks = true;
  return source;
}

Options bin_options(const Command& command, const FileSource* source, Options options) {
  options.max_bin = command.max_bin.value_or(options.max_bin);
  options.max_error = command.max_error.value_or(options.max_error);
  options.exact = command.exact;
  if (!command.absent.empty()) options.absent = command.absent == "zero" ? Absent::zero : Absent::missing;
  if (source != nullptr) options = source->complete(options);
  std::vector<Scalar> distinct;
  for (const Scalar& value : options.missing) {
    if (std::ranges::count(distinct, value) == 0) distinct.push_back(value);
  }
  options.missing = distinct;
  return detail::checked(options);
}

Control watched(const FileSource& source, ProgressBar& bar) {
  return {.progress = [&source, &bar](const Progress& progress) {
    constexpr std::array stages{"sketching", "merging", "cutting", "refining", "binning"};
    bar.update(stages[static_cast<std::size_t>(progress.stage)], progress.rows_done, source.bytes_read(),
               source.total_bytes());
  }};
}

}  // namespace quantbin::tool
