#pragma once

// Runs the command line tool as a user would.

#include <cstdint>
#include <string>
#include <vector>

#include "support/surroundings.hpp"

namespace testing {

inline bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

struct Outcome {
  int status = 0;  ///< As a shell reports it: 128 plus the signal, if one ended the process.
  std::string out;
  std::string err;
  long peak_mib = 0;  ///< Resident memory.

  /// Whether it ended so, with a single line on standard error that contains `text`.
  [[nodiscard]] bool refused(int its_status, const std::string& text) const;
};

/// Always true under AddressSanitizer, which keeps freed memory.
bool took_at_most(const Outcome& outcome, long mib);

/// A temporary folder in which commands run.
class Shell : public TempFolder {
 public:
  /// `program` is looked for beside the running test, and failing that `quantbin` is.
  explicit Shell(const std::string& program = "quantbin");

  /// Runs a line of bash, in which `$quantbin` is the tool.
  Outcome script(const std::string& line) const;
  Outcome run(const std::string& arguments) const { return script("exec \"$quantbin\" " + arguments); }

  /// Standard output. Throws, with the tool's message, unless the status is 0.
  std::string ok(const std::string& arguments) const;

  /// The cells of `export --to csv`, row-major, with all ones for missing.
  [[nodiscard]] std::vector<std::uint32_t> bins(const std::string& file) const;

  /// The names in the folder, in order.
  [[nodiscard]] std::vector<std::string> files() const;

 private:
  std::string program_;
};

/// A row-major table as the contents of a `.npy` file.
std::string as_npy(const std::vector<double>& values, std::size_t cols);

/// For comparing JSON whatever its indentation.
std::string without_spaces(std::string text);

/// The numbers of a text, which commas or white space separate.
std::vector<double> numbers_in(std::string text);

/// The features of a LIBSVM text, row-major, with NaN for absent cells.
std::vector<double> libsvm_cells(const std::string& text, std::size_t cols);

/// The table without its first column.
std::vector<double> without_labels(const std::vector<double>& values, std::size_t cols);

}  // namespace testing
