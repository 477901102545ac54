module;
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "command.hpp"
#include "interrupt.hpp"
#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {

using detail::message;

void refuse_overwrite(const std::string& path, const Command& command) {
  std::error_code absent;
  if (!std::filesystem::exists(path, absent)) return;
  std::vector<std::string> inputs{command.ref};
  for (const std::string& input : command.inputs) {
    inputs.push_back(input == "-" ? "/dev/stdin" : input);
    if (!std::filesystem::is_directory(input, absent)) continue;
    for (const auto& file : detail::files::list_files({&input, 1})) inputs.push_back(file.path);
  }
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(input, path, absent)) {
      throw UsageError(message("writing {} would overwrite the input {}; give another path to -o", path, input));
    }
  }
}

std::string output_path(const Command& command, int rank) {
  constexpr std::string_view mark = "{rank}";
  std::string path = command.output;
  if (path == "-" || path.empty()) {
    throw UsageError(message("{} writes a file, not standard output; give its path to -o", command.name));
  }
  for (std::size_t at = path.find(mark); command.mpi && at != std::string::npos; at = path.find(mark)) {
    path.replace(at, mark.size(), std::to_string(rank));
  }
  refuse_overwrite(path, command);
  return path;
}

Output::Output(const std::string& path, const Command& command) {
  if (path == "-") return;
  refuse_overwrite(path, command);
  file_.emplace(path);
}

void Output::write(std::string_view bytes) {
  check_interrupt();
  if (file_) {
    file_->write(bytes);
  } else {
    print(bytes);
  }
}

void Output::commit() {
  if (file_) file_->commit();
}

void print_summary(const Command& command, const Cuts& cuts, const Tally& tally, double seconds) {
  if (tally.unseen != 0) {
    tell(message("warning: {} had a category that {} lacks, and became missing", counted(tally.unseen, "cell"),
                 command.ref));
  }
  if (command.quiet) return;
  double worst = 0;
  std::uint32_t categorical = 0;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    worst = std::max(worst, cuts.stats(f).rank_error);
    if (cuts.kind(f) == FeatureKind::categorical) ++categorical;
  }
  tell(message("wrote {}: {}, {}{}, {}", command.output, counted(tally.rows, "row"),
               counted(cuts.features(), "feature"),
               categorical == 0 ? "" : message(" ({} categorical)", with_commas(categorical)),
               counted(cuts.total_bins(), "bin")));
  const auto per_second = [seconds](std::uint64_t amount) {
    return static_cast<std::uint64_t>(static_cast<double>(amount) / std::max(seconds, 1e-6));
  };
  tell(message("{} -> {} in {:.2f} s ({} rows/s, {}/s); worst certified rank error {}", byte_size(tally.bytes_in),
               byte_size(tally.bytes_out), seconds, with_commas(per_second(tally.rows)),
               byte_size(per_second(tally.bytes_in)), worst == 0 ? "0" : percent(worst)));
}

}  // namespace quantbin::tool
