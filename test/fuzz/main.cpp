// One libFuzzer program for all targets: fuzzer --target=NAME [LIBFUZZER ARGS].

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "fuzz/targets.hpp"
#include "support/surroundings.hpp"

namespace {

void (*chosen)(const std::string&) = nullptr;

}  // namespace

std::string fuzz::as_file(const std::string& name, const std::string& bytes) {
  static const testing::TempFolder folder;
  std::filesystem::remove(folder / name);  // Overwriting would wait for the disk.
  return folder.write(name, bytes);
}

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::map<std::string_view, decltype(chosen)> targets{
      {"--target=qbin", fuzz::qbin},       {"--target=sketch", fuzz::sketch},   {"--target=cuts", fuzz::cuts},
      {"--target=libsvm", fuzz::libsvm},   {"--target=npy", fuzz::npy},         {"--target=csv", fuzz::csv},
      {"--target=parquet", fuzz::parquet}, {"--target=feather", fuzz::feather}, {"--target=columns", fuzz::columns}};
  if (*argc < 2 || !targets.contains((*argv)[1])) {
    std::fputs("usage: fuzzer --target=qbin|sketch|cuts|libsvm|npy|csv|parquet|feather|columns [ARGS]\n", stderr);
    std::exit(2);
  }
  chosen = targets.at((*argv)[1]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen(std::string(reinterpret_cast<const char*>(data), size));
  return 0;
}
