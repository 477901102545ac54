// Which files the given paths stand for, and what lies around them.

module;
#include <glob.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

module quantbin.files;

namespace quantbin::detail::files {
namespace {

namespace fs = std::filesystem;

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_parquet(const std::string& path) {
  std::array<char, 5> start{};
  open_stream(path)->read(start);
  return std::string_view(start.data(), start.size()) == "PAR1\x15" ||
         is_among(extension_of(path), {".parquet", ".pq"});
}

/// Notes, side files and quantbin's own outputs.
bool is_beside_table(const fs::path& path) {
  return path.stem() == "README" || is_among(extension_of(path.string()),
                                             {".md", ".json", ".crc", ".weight", ".query", ".group", ".qbin", ".qsk"});
}

/// The format whose log says which of the files below a folder make up its table; empty if there is none.
std::string_view table_format(const fs::path& folder) {
  std::error_code absent;
  if (fs::is_directory(folder / "_delta_log", absent)) return "Delta";
  if (fs::is_directory(folder / ".hoodie", absent)) return "Hudi";
  for (fs::directory_iterator entry(folder / "metadata", absent), end; entry != end; entry.increment(absent)) {
    if (entry->path().filename().string().find(".metadata.json") != std::string::npos) return "Iceberg";
  }
  return {};
}

/// Why a file's rows may be out of date, if a folder above it is such a table; otherwise empty. It passes over the
/// folders in `seen`, and adds to them.
std::string unread_log(const fs::path& file, std::set<fs::path>& seen) {
  fs::path folder = fs::absolute(file).lexically_normal().parent_path();
  for (; seen.insert(folder).second; folder = folder.parent_path()) {
    const std::string_view format = table_format(folder);
    if (format.empty()) continue;
    return message(
        "{} is a table of {}, whose log is not read, so rows that it deleted or replaced would come back; "
        "save the current table as plain Parquet",
        folder.string(), format);
  }
  return {};
}

void refuse_log(const fs::path& file, std::set<fs::path>& seen) {
  if (const std::string problem = unread_log(file, seen); !problem.empty()) throw DataError(problem);
}

/// In order of name. A path that exists stands for itself, and so does one that matches nothing.
std::vector<std::string> matches_of(const std::string& pattern) {
  if (pattern.find_first_of("*?[") == std::string::npos || fs::exists(pattern)) return {pattern};
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&found, globfree);
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0) return {pattern};
  const std::set<std::string> sorted(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  return {sorted.begin(), sorted.end()};
}

void list_folder(const std::string& folder, std::vector<InputFile>& found) {
  std::set<fs::path> parquet;
  std::set<fs::path> others;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink), end;
       entry != end; ++entry) {
    // Writers leave markers and unfinished work beside the data, under names like `_SUCCESS` and `.part.crc`.
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || (name.starts_with('_') && name.find('=') == std::string::npos)) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() && entry->file_size() != 0) {
      if (is_parquet(entry->path().string())) {
        parquet.insert(entry->path());
      } else if (!is_beside_table(entry->path())) {
        others.insert(entry->path());
      }
    }
  }
  if (parquet.empty() && others.empty()) throw IoError(message("the folder {} holds no tables", folder));
  std::set<fs::path> seen;
  for (const fs::path& path : parquet) refuse_log(path, seen);
  if (!parquet.empty() && !others.empty()) {
    throw DataError(
        message("the folder {} mixes Parquet files with others, such as {}; name those that hold the rows, "
                "as in {}, or move the rest away",
                folder, others.begin()->string(), quote((fs::path(folder) / "*.parquet").string())));
  }
  for (const fs::path& path : parquet.empty() ? others : parquet) {
    found.push_back({path.string(), path.lexically_relative(folder).parent_path().generic_string(), file_size(path)});
  }
}

/// Only the `key=value` folders below an input are columns, and for a sparse file none are.
void warn_of_partitions(std::span<const InputFile> files, const Header& header, const FileOptions& options) {
  std::map<std::string, std::string> first_folders;
  for (const InputFile& file : files) {
    for (const fs::path& part : fs::path(file.path).parent_path()) {
      const std::string folder = part.string();
      const std::string key = folder.substr(0, folder.find('='));
      if (key == folder || first_folders.try_emplace(key, folder).first->second == folder) continue;
      if (std::ranges::count(header.names, key) != 0) continue;
      warn(options, message("the inputs are partitions by {}, which is not read as a column; {}", quote(key),
                            header.names.empty() ? "files without a header must hold it as a feature"
                                                 : "give the folder above them for that"));
    }
  }
}

}  // namespace

std::vector<InputFile> list_files(std::span<const std::string> paths, const FileOptions& options) {
  std::vector<InputFile> found;
  std::set<fs::path> seen;
  for (const std::string& given : paths) {
    try {
      for (const std::string& path : matches_of(given)) {
        if (fs::is_directory(path)) {
          list_folder(path, found);
          continue;
        }
        if (fs::is_other(path))
          throw IoError(message("{} is a pipe or a device, which cannot be read twice; save it to a file", path));
        found.push_back({.path = path, .bytes = fs::file_size(path)});
        // Files that are named one by one may be just those that the log lists.
        const std::string problem = unread_log(path, seen);
        if (!problem.empty() && path != given) throw DataError(problem);
        if (!problem.empty()) warn(options, problem);
      }
    } catch (const fs::filesystem_error& error) {
      throw IoError(message("cannot read {}: {}", given, error.code().message()));
    }
  }
  return found;
}

void warn_of_surroundings(std::span<const InputFile> files, const Header& header, const FileOptions& options) {
  if (!options.warn) return;
  for (const InputFile& file : files) {
    const auto check_side_file = [&](const char* extension, std::string_view option, const std::string& given) {
      const std::string side = file.path + extension;
      if (std::error_code absent; !given.empty() || !fs::exists(side, absent)) return;
      warn(options, message("{} is not read; give it to `{}` if it describes the rows", side, option));
    };
    check_side_file(".weight", "weight_file", options.weight_file);
    check_side_file(".query", "group_file", options.group_file);
    check_side_file(".group", "group_file", options.group_file);
  }
  warn_of_partitions(files, header, options);
}

}  // namespace quantbin::detail::files
