#include "run.hpp"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <limits>
#include <sstream>
#include <stdexcept>

namespace testing {

bool Outcome::refused(int its_status, const std::string& text) const {
  return status == its_status && err.find(text) != std::string::npos && std::ranges::count(err, '\n') == 1;
}

bool took_at_most(const Outcome& outcome, long mib) {
  return outcome.peak_mib <= mib || dlsym(RTLD_DEFAULT, "__asan_init") != nullptr;
}

Shell::Shell(const std::string& program) {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  program_ = folder / (std::filesystem::exists(folder / program) ? program : "quantbin");
}

Outcome Shell::script(const std::string& line) const {
  const TempFolder captured;
  std::array<std::string, 7> words{
      "bash",         "-c",     R"(quantbin=$1; cd "$2" || exit; exec </dev/null >"$3/out" 2>"$3/err"; )" + line,
      "bash",         program_, path(),
      captured.path()};
  std::array<char*, 8> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  // A test that was started in the background would otherwise hand down an ignored SIGINT.
  static_cast<void>(std::signal(SIGINT, SIG_DFL));
  pid_t child = 0;
  int status = 0;
  rusage usage{};
  if (posix_spawnp(&child, "bash", nullptr, nullptr, arguments.data(), environ) != 0 ||
      wait4(child, &status, 0, &usage) != child) {
    throw std::runtime_error("cannot run bash");
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(captured / "out"),
          read_file(captured / "err"), usage.ru_maxrss / 1024};
}

std::string Shell::ok(const std::string& arguments) const {
  const Outcome outcome = run(arguments);
  if (outcome.status != 0) throw std::runtime_error(arguments + ": " + outcome.err);
  return outcome.out;
}

std::vector<std::uint32_t> Shell::bins(const std::string& file) const {
  const std::string table = ok("export " + file + " --to csv -o -");
  std::vector<std::uint32_t> result;
  for (const double bin : numbers_in(table.substr(table.find('\n')))) {
    result.push_back(static_cast<std::uint32_t>(static_cast<int>(bin)));
  }
  return result;
}

std::vector<std::string> Shell::files() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path())) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string as_npy(const std::vector<double>& values, std::size_t cols) {
  std::string header = "{'descr': '<f8', 'fortran_order': False, 'shape': (" + std::to_string(values.size() / cols) +
                       ", " + std::to_string(cols) + "), }";
  header.resize(117, ' ');
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + '\n' +
         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
}

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  return text;
}

std::vector<double> numbers_in(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::vector<double> numbers;
  for (double number = 0; words >> number;) numbers.push_back(number);
  return numbers;
}

std::vector<double> libsvm_cells(const std::string& text, std::size_t cols) {
  std::istringstream lines(text);
  std::vector<double> cells;
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace(line, ':', ' ');
    const std::vector<double> numbers = numbers_in(line);
    const std::size_t first = cells.size();
    cells.resize(first + cols, std::numeric_limits<double>::quiet_NaN());
    for (std::size_t at = 1; at + 1 < numbers.size(); at += 2) {
      cells.at(first + static_cast<std::size_t>(numbers[at])) = numbers[at + 1];
    }
  }
  return cells;
}

std::vector<double> without_labels(const std::vector<double>& values, std::size_t cols) {
  std::vector<double> features;
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (at % cols != 0) features.push_back(values[at]);
  }
  return features;
}

}  // namespace testing
