#pragma once

#include <cstddef>
#include <string>

namespace testing {

/// A public data set: in `$QUANTBIN_DATA`, or else in `../shared/data` beside the checkout.
std::string data_path(const std::string& name);

/// A file of the checkout: under `$QUANTBIN_SOURCE` if that is set, as in a bundle.
std::string source_path(const std::string& relative);

/// `$QUANTBIN_THINNING`, or 1. The longest cases divide their repetitions or sizes by it, which brings them
/// within reach of compute-sanitizer's racecheck.
std::size_t thinning();

/// `count` divided by `thinning()`, rounded up.
std::size_t thinned(std::size_t count);

/// A new, empty folder that is removed with this object.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  /// Writes a file in the folder and returns its path.
  std::string write(const std::string& name, const std::string& bytes) const;

 private:
  std::string path_;
};

std::string read_file(const std::string& path);

}  // namespace testing
