// Runs one part of a suite: --part=host, gpu or data. With no part, it runs all that this machine can.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>

#include "support/surroundings.hpp"

#ifdef QUANTBIN_TEST_CUDA
#include <quantbin/cuda/cuda.hpp>
#endif

namespace {

constexpr int skipped = 77;

bool has_gpu() {
#ifdef QUANTBIN_TEST_CUDA
  return quantbin::cuda_device_count() > 0;
#else
  return false;
#endif
}

}  // namespace

int main(int argc, char** argv) {
  const auto asked = [&](std::string_view flag) { return std::ranges::count(std::span(argv, argc), flag) != 0; };
  const bool gpu = has_gpu() && !asked("--part=host") && !asked("--part=data");
  const bool data = std::filesystem::exists(testing::data_path("")) && !asked("--part=host");
  if ((asked("--part=gpu") && !gpu) || (asked("--part=data") && !data)) {
    std::puts(asked("--part=gpu") ? "skipped: no GPU" : "skipped: the public data sets are not here");
    return skipped;
  }
  doctest::Context context(argc, argv);
  if (asked("--part=gpu")) context.addFilter("test-case", "*<Cuda>");
  if (asked("--part=data")) context.addFilter("test-case", "*[data]*");
  if (!gpu) context.addFilter("test-case-exclude", "*<Cuda>");
  if (!data) context.addFilter("test-case-exclude", "*[data]*");
  return context.run();
}
