#include "support/surroundings.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace testing {

std::string source_path(const std::string& relative) {
  const char* root = std::getenv("QUANTBIN_SOURCE");
  return std::string(root != nullptr ? root : QUANTBIN_SOURCE_DIR) + "/" + relative;
}

std::string data_path(const std::string& name) {
  const char* folder = std::getenv("QUANTBIN_DATA");
  return (folder != nullptr ? folder : source_path("../shared/data")) + "/" + name;
}

std::size_t thinning() {
  const char* factor = std::getenv("QUANTBIN_THINNING");
  return factor != nullptr ? std::max(std::stoul(factor), 1UL) : 1;
}

std::size_t thinned(std::size_t count) { return (count + thinning() - 1) / thinning(); }

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "quantbin-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::write(const std::string& name, const std::string& bytes) const {
  const std::filesystem::path file = *this / name;
  std::filesystem::create_directories(file.parent_path());
  if (!(std::ofstream(file, std::ios::binary) << bytes)) throw std::runtime_error("cannot write " + file.string());
  return file;
}

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

}  // namespace testing
