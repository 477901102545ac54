// The files that a command names.

module;
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "command.hpp"
#include "ending.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

namespace fs = std::filesystem;

constexpr const char* standard_input = "/dev/stdin";

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail(std::string_view action) {
  throw IoError(formatted("cannot {}: {}", action, std::strerror(errno)));
}

/// A file without a name, which goes when its last descriptor is closed. An empty `folder` is the system's.
File scratch_file(const std::string& folder) {
  const fs::path place = folder.empty() ? fs::temp_directory_path() : fs::path(folder);
  const std::string action = "create a scratch file in " + place.string();
  std::string name = place / ".quantbin-XXXXXX";
  const int descriptor = mkstemp(name.data());
  if (descriptor < 0 || unlink(name.c_str()) != 0) fail(action);
  File file(fdopen(descriptor, "w"), std::fclose);
  if (!file) fail(action);
  return file;
}

/// Afterwards, /dev/stdin is that regular file.
void copy_standard_input(std::FILE* copy) {
  std::string block(std::size_t{1} << 20U, '\0');
  while (const ssize_t size = read(STDIN_FILENO, block.data(), block.size())) {
    check_interrupt();
    if (size < 0) fail("read standard input");
    if (std::fwrite(block.data(), static_cast<std::size_t>(size), 1, copy) != 1 || std::fflush(copy) != 0) {
      fail("copy standard input to a scratch file");
    }
  }
  if (dup2(fileno(copy), STDIN_FILENO) < 0) fail("read standard input");
}

std::vector<std::string> named_inputs(const Command& command) {
  std::vector<std::string> paths = command.inputs;
  std::ranges::replace(paths, std::string("-"), standard_input);
  return paths;
}

}  // namespace

std::optional<StoredKind> own_kind(const std::string& path) {
  std::error_code unreadable;
  const bool is_file = fs::is_regular_file(path, unreadable);
  if (!is_file && !fs::is_directory(path, unreadable)) return std::nullopt;
  try {
    return stored_kind(path);
  } catch (const FormatError&) {
    if (is_file && (path.ends_with(".qsk") || path.ends_with(".qbin"))) throw;
    return std::nullopt;
  }
}

std::vector<std::string> input_paths(const Command& command) {
  std::vector<std::string> paths = named_inputs(command);
  const bool piped = std::ranges::count(paths, standard_input) != 0;
  if (piped && command.mpi) throw UsageError("--mpi cannot read standard input; give files");
  // A --scratch that cannot be written is refused whether or not it is needed.
  if (piped || !command.scratch.empty()) {
    const File copy = scratch_file(command.scratch);
    if (piped) copy_standard_input(copy.get());
  }
  return paths;
}

std::string output_path(const Command& command, int rank) {
  constexpr std::string_view mark = "{rank}";
  std::string path = command.output;
  if (path == "-" || path.empty()) {
    throw UsageError(formatted("{} writes a file, not standard output; give its path to -o", command.name));
  }
  for (std::size_t at = path.find(mark); command.mpi && at != std::string::npos; at = path.find(mark)) {
    path.replace(at, mark.size(), std::to_string(rank));
  }
  refuse_overwrite(path, command);
  return path;
}

void refuse_overwrite(const std::string& output, const Command& command) {
  refuse_overwrite(output, named_inputs(command));
  refuse_overwrite(output, {&command.ref, 1});
  refuse_overwrite(output, {&command.columns, 1});
}

void refuse_overwrite(const std::string& output, std::span<const std::string> inputs) {
  std::error_code absent;
  if (!fs::exists(output, absent)) return;
  for (const std::string& input : inputs) {
    const bool holds_parts = fs::equivalent(input, fs::absolute(output).parent_path(), absent) && own_kind(input);
    if (holds_parts || fs::equivalent(input, output, absent)) {
      throw UsageError(formatted("writing {} would overwrite the input {}; give another path to -o", output, input));
    }
  }
}

}  // namespace quantbin::tool
