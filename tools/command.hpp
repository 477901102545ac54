#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quantbin::tool {

/// The command line as given. `quantbin COMMAND --help` says what each field means.
struct Command {
  std::string name;
  std::vector<std::string> inputs;
  std::string output;
  bool quiet = false;

  std::optional<std::uint32_t> max_bin;
  std::optional<double> max_error;
  bool exact = false;
  std::optional<std::uint32_t> max_categories;
  std::string columns;
  std::string ref;
  std::string unseen = "missing";

  std::vector<std::pair<std::string, std::string>> reading;  ///< Arguments of `FileOptions::set`.
  std::string absent;

  std::string device = "cpu";
  unsigned threads = 0;
  std::uint64_t batch_rows = 0;
  std::uint64_t memory = 0;
  std::string scratch;
  bool mpi = false;

  bool json = false;
  std::optional<std::string> feature;
  std::optional<std::uint32_t> groups;
  std::string to;
  std::string table;
  std::string schema;
};

/// Empty if the arguments asked for help or the version, which it has then printed. Throws `UsageError`.
std::optional<Command> parse_command(int argc, const char* const* argv);

/// A message of the library, with each option that it names between backticks written as the flag for it.
std::string with_flags(std::string_view message);

}  // namespace quantbin::tool
