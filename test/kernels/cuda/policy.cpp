#include <cuda_runtime_api.h>

#include <chrono>
#include <new>
#include <thread>

#include "support/watched.hpp"

using namespace testing;

TEST_CASE("a GPU that is not there is a typed error") {
  CHECK_REFUSED(qb::Cuda(nullptr, {.device = qb::cuda_device_count()}), qb::DeviceError, "GPU");
}

TEST_CASE("small scratch and host input change nothing but the route<Cuda>") {
  constexpr std::size_t rows = 100'000;
  constexpr std::size_t cols = 13;
  WatchedDeviceMemory memory;
  const qb::Cuda policy = qb::Cuda::with_own_stream({.memory = &memory, .scratch_bytes = 2U << 20U});
  const std::vector<float> cells = samples::table<float>(rows, cols, 1);
  const qb::Options options{.max_bin = 20, .max_error = 0.13};  // Summaries are not scratch, so keep them small.
  for (const Truth& truth : {Truth(cells, cols), Truth(cells, cols, samples::weights(rows, 2))}) {
    const auto page = qb::quantize(policy, qb::dense(cells, rows, cols).with_weights(truth.weights), options);
    CHECK(truth.breach(page.cuts(), options.max_error) == "");
    CHECK((bins_of(page) == truth.bins(page.cuts())));
    CHECK(memory.peak <= page.bytes() + (5U << 20U));
  }
  const auto sparse = samples::sparse_table(rows, cols, 0.5, std::nanf(""), 3);
  const Truth truth(sparse.dense, cols);
  const auto offsets = place(policy, sparse.offsets);
  const auto indices = place(policy, sparse.indices);
  const auto values = place(policy, sparse.values);
  const auto on_device = resident(policy, qb::csr(offsets.span(), indices.span(), values.span(), cols));
  // One sort takes two columns with 4 MiB of scratch, and less than one with 1 MiB.
  for (const auto& page : {qb::quantize(policy, qb::csr(sparse.offsets, sparse.indices, sparse.values, cols)),
                           qb::quantize(qb::Cuda::with_own_stream({.scratch_bytes = 4U << 20U}), on_device),
                           qb::quantize(qb::Cuda::with_own_stream({.scratch_bytes = 1U << 20U}), on_device)}) {
    CHECK(truth.breach(page.cuts()) == "");
    CHECK((bins_of(page) == truth.bins(page.cuts())));
  }
}

TEST_CASE("every run gives the same bytes, and the host's under the same cuts<Cuda>") {
  constexpr std::size_t rows = 700'000;
  constexpr std::size_t cols = 12;
  const auto policy = make_policy<qb::Cuda>();
  const std::vector<float> cells = samples::table<float>(rows, cols, 4);
  const auto values = place(policy, cells);
  const auto weights = place(policy, samples::weights(rows, 5));
  const auto table = resident(policy, qb::dense(values.data(), rows, cols).with_weights(weights.span()));
  const auto first = qb::quantize(policy, table).to(qb::Host());
  for (int run = 0; run < 3; ++run) CHECK((qb::quantize(policy, table).cuts() == first.cuts()));
  CHECK(std::ranges::equal(first.words(), qb::quantize(qb::dense(cells, rows, cols), first.cuts()).words()));
}

TEST_CASE("tall columns of floats are counted without their own missing codes<Cuda>") {
  constexpr std::size_t rows = 300'003;
  constexpr std::size_t cols = 13;
  const auto policy = make_policy<qb::Cuda>();
  std::vector<float> plain = samples::table<float>(rows, cols, 10);
  std::vector<float> coded = plain;
  qb::Options options{.max_bin = 32};
  for (const std::size_t col : {0, 5, 12}) {
    const float code = -1e30F * static_cast<float>(col + 1);
    options.per_feature.push_back({.feature = col, .missing = {code}});
    for (std::size_t row = col; row < rows; row += col + 3) {
      coded[row * cols + col] = code;
      plain[row * cols + col] = std::nanf("");
    }
  }
  const auto cells = place(policy, coded);
  for (const Truth& truth : {Truth(plain, cols), Truth(plain, cols, samples::weights(rows, 11))}) {
    const auto page = qb::quantize(
        policy, resident(policy, qb::dense(cells.data(), rows, cols)).with_weights(truth.weights), options);
    CHECK(truth.breach(page.cuts()) == "");
    CHECK((bins_of(page) == truth.bins(page.cuts())));
  }
}

TEST_CASE("a batch is read only once its own stream has produced it<Cuda>") {
  const auto policy = make_policy<qb::Cuda>();
  const auto producer = make_policy<qb::Cuda>();
  auto values = place(producer, std::vector<float>(4));
  auto groups = place(producer, std::vector<int>(4));
  const auto late_values = place(producer, std::vector<float>{1, 2, 3, 4});
  const auto late_groups = place(producer, std::vector<int>{7, 7, 7, 9});
  const auto pause = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); };
  REQUIRE(cudaLaunchHostFunc(producer.stream(), pause, nullptr) == cudaSuccess);
  producer.copy(values.data(), late_values.data(), values.bytes());
  producer.copy(groups.data(), late_groups.data(), groups.bytes());
  const auto table = qb::on_device(qb::dense(values.data(), 4, 1).with_groups(groups.span()), producer.stream());
  CHECK((bins_of(qb::quantize(policy, table, {.max_bin = 2, .group_weights = {1, 3}})) == Bins{0, 0, 0, 1}));
}

TEST_CASE("a failed device allocation leaks nothing<Cuda>") {
  WatchedDeviceMemory memory;
  const qb::Cuda policy = qb::Cuda::with_own_stream({.memory = &memory});
  const std::vector<float> cells = samples::table<float>(20'000, 8, 6);
  const Truth truth(cells, 8);
  std::size_t failures = 0;
  for (bool done = false; !done; CHECK(memory.in_use == 0)) {
    memory.allocations_left = failures;
    try {
      CHECK(truth.breach(qb::quantize(policy, qb::dense(cells, 20'000, 8), {.max_bin = 8}).cuts()) == "");
      done = true;
    } catch (const std::bad_alloc&) {
      ++failures;
    }
  }
  CHECK(failures > 10);
  CHECK_REFUSED((qb::Buffer<char, qb::Cuda>(make_policy<qb::Cuda>(), std::size_t{1} << 50U)), qb::DeviceError,
                "allocating");
}

TEST_CASE("the manual's example<Cuda>") {
  constexpr std::size_t rows = 5000;
  constexpr std::size_t cols = 13;
  const std::vector<float> values = samples::table<float>(rows, cols, 7);

  const qb::Cuda gpu = qb::Cuda::with_own_stream();  // Or qb::Cuda{your_stream}.
  const qb::Buffer<float, qb::Cuda> cells(gpu, values);

  auto page = qb::quantize(gpu, qb::on_device(qb::dense(cells.data(), rows, cols), gpu.stream()));
  auto streamed = qb::quantize(gpu, qb::dense(values, rows, cols), page.cuts());  // From host memory.
  auto on_host = page.to(qb::Host());

  CHECK((bins_of(on_host) == Truth(values, cols).bins(page.cuts())));
  CHECK((bins_of(streamed) == bins_of(on_host)));
}
