// What crosses the link between host and device. The linker sends every copy of the library, and of Thrust, through
// here.

#include <cuda_runtime_api.h>

#include <atomic>
#include <list>
#include <memory_resource>
#include <random>

#include "support/watched.hpp"

using namespace testing;

namespace {

std::atomic<std::size_t> bytes_to_host = 0;
std::atomic<std::size_t> bytes_to_device = 0;

bool is_on_device(const void* data) {
  cudaPointerAttributes attributes{};
  return cudaPointerGetAttributes(&attributes, data) == cudaSuccess && attributes.type == cudaMemoryTypeDevice;
}

template <class Work>
std::size_t bytes_during(const std::atomic<std::size_t>& counter, const Work& work) {
  const std::size_t before = counter;
  work();
  return counter - before;
}

/// Columns of 300 values and of 20, with every part of metadata, on the device.
struct LabelledTable {
  static constexpr std::size_t cols = 2;

  LabelledTable(const qb::Cuda& gpu, std::size_t its_rows)
      : rows(its_rows), cells(gpu), labels(gpu), weights(gpu), groups(gpu), offsets(gpu), indices(gpu) {
    cells = make<float>(rows * cols, [](std::size_t i) { return i / cols * 7 % (i % cols == 0 ? 300 : 20); });
    labels = make<std::int16_t>(rows, [](std::size_t row) { return row % 1000; });
    weights = make<float>(rows, [](std::size_t row) { return row % 3; });
    groups = make<std::int32_t>(rows, [](std::size_t row) { return row / 10; });
    offsets = make<std::int32_t>(rows + 1, [](std::size_t row) { return row * cols; });
    indices = make<std::int32_t>(rows * cols, [](std::size_t i) { return i % cols; });
  }

  template <class T, class Value>
  [[nodiscard]] qb::Buffer<T, qb::Cuda> make(std::size_t count, const Value& value) const {
    std::vector<T> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(value(i));
    return place(cells.policy(), values);
  }

  template <class Batch>
  [[nodiscard]] auto labelled(const Batch& batch) const {
    return resident(cells.policy(), batch.with_labels(labels.span())
                                        .with_base_margins(weights.span())
                                        .with_label_bounds(labels.span(), labels.span())
                                        .with_groups(groups.span()));
  }

  [[nodiscard]] auto dense() const { return labelled(qb::dense(cells.data(), rows, cols)); }
  [[nodiscard]] auto sparse() const { return labelled(qb::csr(offsets.span(), indices.span(), cells.span(), cols)); }

  std::size_t rows;
  qb::Buffer<float, qb::Cuda> cells;
  qb::Buffer<std::int16_t, qb::Cuda> labels;
  qb::Buffer<float, qb::Cuda> weights;
  qb::Buffer<std::int32_t, qb::Cuda> groups;
  qb::Buffer<std::int32_t, qb::Cuda> offsets;
  qb::Buffer<std::int32_t, qb::Cuda> indices;
};

}  // namespace

extern "C" cudaError_t __real_cudaMemcpyAsync(void*, const void*, std::size_t, cudaMemcpyKind, cudaStream_t);

extern "C" cudaError_t __wrap_cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                                              cudaStream_t stream) {
  if (is_on_device(from) != is_on_device(to)) (is_on_device(to) ? bytes_to_device : bytes_to_host) += bytes;
  return __real_cudaMemcpyAsync(to, from, bytes, kind, stream);
}

TEST_CASE("what a labelled device job copies to the host does not grow with its rows<Cuda>") {
  const auto gpu = make_policy<qb::Cuda>();
  const LabelledTable small(gpu, 100'000);
  const LabelledTable large(gpu, 1'600'000);
  const auto check = [&](const auto& job) {
    const auto download = [&](const LabelledTable& table) {
      qb::Buffer<std::int16_t, qb::Cuda> bins(gpu, table.rows * LabelledTable::cols);
      const auto use = [&](const auto& page) {
        qb::unpack(page, bins.span());
        CHECK(qb::count_bins(page).rows == table.rows);
      };
      return bytes_during(bytes_to_host, [&] { use(*job(table).ellpack()); });
    };
    // A bit for each further row would be 187,500 bytes.
    CHECK(download(large) < download(small) + 16'000);
  };
  const qb::Options settings{.categorical = {1},
                             .per_feature = {{.feature = 0, .missing = {7}}, {.feature = 1, .max_categories = 5}}};
  for (const qb::Options& options : {qb::Options(), qb::Options{.exact = true}, settings}) {
    check([&](const LabelledTable& table) {
      return qb::quantize_matrix(gpu, table.dense().with_weights(table.weights.span()), options);
    });
  }
  check([&](const LabelledTable& table) {
    return qb::quantize_matrix(gpu, table.dense(), {.group_weights = std::vector<double>(table.rows / 10, 2)});
  });
  check([&](const LabelledTable& table) {
    return qb::quantize_matrix(gpu, table.sparse().with_weights(table.weights.span()),
                               {.absent = qb::Absent::zero, .per_feature = {{.feature = 0, .missing = {7}}}});
  });
}

TEST_CASE("labels come to the host in their own type, once, when they are read<Cuda>") {
  const auto gpu = make_policy<qb::Cuda>();
  const LabelledTable table(gpu, 300'000);
  const auto matrix = qb::quantize_matrix(
      gpu, resident(gpu, qb::dense(table.cells.data(), table.rows, table.cols).with_labels(table.labels.span())));
  const qb::Metadata& metadata = matrix.metadata();
  CHECK(bytes_during(bytes_to_host, [&] { CHECK((metadata.rows() == table.rows && metadata.targets() == 1)); }) == 0);
  CHECK(bytes_during(bytes_to_host, [&] { CHECK(metadata.labels().back() == 999); }) == table.labels.bytes());
  CHECK(bytes_during(bytes_to_host, [&] { CHECK(metadata.labels()[1234] == 234); }) == 0);
}

TEST_CASE("a host table crosses the link once if there is room, with the same result if there is none<Cuda>") {
  constexpr std::size_t rows = 400'003;
  constexpr std::size_t cols = 13;
  const std::vector<float> cells = samples::table<float>(rows, cols, 8);
  const std::vector<double> weights = samples::weights(rows, 9);
  const std::size_t table_bytes = cells.size() * sizeof(float);
  const auto table = qb::dense(cells, rows, cols).with_weights(weights).with_labels(weights);
  const qb::Options own_missing{.per_feature = {{.feature = 3, .missing = {cells[3]}}}};
  for (const std::size_t scratch : {std::size_t{16} << 20U, std::size_t{512} << 20U}) {
    for (const qb::Options& options : {qb::Options(), own_missing}) {
      std::vector<qb::Ellpack<qb::Host>> pages;
      const auto upload = [&](std::optional<std::size_t> cache_bytes) {
        const qb::Cuda gpu = qb::Cuda::with_own_stream({.scratch_bytes = scratch, .cache_bytes = cache_bytes});
        return bytes_during(bytes_to_device, [&] {
          const auto matrix = qb::quantize_matrix(gpu, table, options);
          CHECK(std::ranges::equal(matrix.metadata().weights(), weights));
          pages.push_back(matrix.ellpack()->to(qb::Host()));
        });
      };
      CHECK(upload(std::nullopt) < 3 * table_bytes / 2);
      CHECK(upload(table_bytes / 2) > 2 * table_bytes);
      CHECK((pages[0].cuts() == pages[1].cuts()));
      CHECK(std::ranges::equal(pages[0].words(), pages[1].words()));
    }
  }
}

TEST_CASE("host arrays of any shape arrive whole through the staging buffers<Cuda>") {
  constexpr std::int64_t size = 9'000'000;  // Four buffers and a part.
  std::vector<float> numbers(size);
  std::mt19937 random(3);
  for (float& number : numbers) number = static_cast<float>(random() % 7);
  const std::pmr::vector<float> pinned(numbers.begin(), numbers.end(), qb::pinned_memory());
  struct Shape {
    std::int64_t first, rows, cols, row_step, col_step;
  };
  for (const Shape& shape : {Shape{0, size / 9, 9, 9, 1},    // Row-major.
                             Shape{1, size / 9, 7, 9, 1},    // Rows with gaps between them, which straddle buffers.
                             Shape{0, size / 9, 2, 9, 1},    // The same, as wide as one element may be.
                             Shape{0, 2999, 3000, 1, 3000},  // Many short columns.
                             Shape{size - 1, size / 3, 3, -3, -1}}) {
    const auto rows = static_cast<std::uint64_t>(shape.rows);
    const auto cols = static_cast<std::uint64_t>(shape.cols);
    Bins expected;
    for (std::int64_t cell = 0; cell < shape.rows * shape.cols; ++cell) {
      const std::int64_t at = shape.first + cell / shape.cols * shape.row_step + cell % shape.cols * shape.col_step;
      expected.push_back(static_cast<std::uint32_t>(numbers[at]));
    }
    for (const float* memory : {static_cast<const float*>(numbers.data()), pinned.data()}) {
      const auto table = qb::dense(memory + shape.first, rows, cols, {shape.row_step, shape.col_step});
      const auto page = qb::quantize(make_policy<qb::Cuda>(), table);
      CHECK((bins_of(page) == expected));
      const qb::Cuda in_pieces = qb::Cuda::with_own_stream({.scratch_bytes = std::size_t{40} << 20U});
      CHECK(std::ranges::equal(qb::quantize(in_pieces, table, page.cuts()).to(qb::Host()).words(),
                               page.to(qb::Host()).words()));
    }
  }
}

TEST_CASE("each of a device batch's labels, weights and groups may be in host memory<Cuda>") {
  const auto gpu = make_policy<qb::Cuda>();
  const std::vector<float> values{1, 2, 3, 4};
  const std::vector<float> weights{1, 1, 1, 3};
  const std::vector<int> groups{7, 7, 7, 9};
  const auto cells = place(gpu, values);
  const auto placed_weights = place(gpu, weights);
  const auto batch = resident(gpu, qb::dense(cells.data(), 4, 1)).with_labels(values).with_groups(groups);
  const auto check = [&](const auto& source, const qb::Options& options) {
    const auto matrix = qb::quantize_matrix(gpu, source, options);
    CHECK((bins_of(*matrix.ellpack()) == Bins{0, 0, 0, 1}));
    CHECK(std::ranges::equal(matrix.metadata().labels(), values));
    CHECK(std::ranges::equal(matrix.metadata().row_weights(), weights));
  };
  for (const bool exact : {false, true}) {
    check(batch.with_weights(weights), {.max_bin = 2, .exact = exact});
    check(batch.with_weights(placed_weights.span()), {.max_bin = 2, .exact = exact});
    check(batch, {.max_bin = 2, .group_weights = {1, 3}, .exact = exact});
    // The passes over a list are compared, labels and all.
    check(std::list{batch.with_weights(weights)}, {.max_bin = 2, .exact = exact});
  }
  CHECK(qb::quantize_matrix(gpu, batch.with_label_bounds(weights, cells.span())).metadata().label_upper_bounds()[1] ==
        2);
  CHECK_REFUSED(qb::quantize_matrix(gpu, batch.with_label_bounds(cells.span(), weights)), qb::DataError,
                "row 1 has label bounds 2 and 1");
}

TEST_CASE("a long copy between pageable memory and the device moves its bytes and no others<Cuda>") {
  const auto gpu = make_policy<qb::Cuda>();
  std::vector<std::uint32_t> words(9'000'000);
  std::iota(words.begin(), words.end(), 1);
  const auto bytes = std::as_bytes(std::span(words));
  for (const std::size_t length : {std::size_t{4} << 20U, std::size_t{8} << 20U, bytes.size() - 11}) {
    qb::Buffer<std::byte, qb::Cuda> on_device(gpu, bytes.size());
    gpu.zero(on_device.data(), on_device.bytes());
    gpu.copy(on_device.data() + 3, bytes.data() + 1, length);
    std::vector<std::byte> expected(bytes.size());
    std::copy_n(bytes.data() + 1, length, expected.data() + 3);
    std::vector<std::byte> found(bytes.size());
    gpu.copy(found.data() + 3, on_device.data() + 3, length);
    gpu.wait();
    CHECK((found == expected));
    REQUIRE(cudaMemcpy(found.data(), on_device.data(), found.size(), cudaMemcpyDeviceToHost) == cudaSuccess);
    CHECK((found == expected));
  }
}

TEST_CASE("of a capped feature, only the categories that may be kept come to the host<Cuda>") {
  const std::size_t rows = thinning() > 1 ? 12'000 : 300'000;
  const auto gpu = make_policy<qb::Cuda>();
  std::vector<std::int32_t> ids;
  for (const std::uint64_t i : samples::permutation(rows, 5)) ids.push_back(static_cast<std::int32_t>(i * i / rows));
  const qb::Options options{.categorical = {0}, .max_categories = 50};
  const auto placed = place(gpu, ids);
  const auto job = [&] { return qb::quantize(gpu, resident(gpu, qb::dense(placed.data(), rows, 1)), options); };
  CHECK(bytes_during(bytes_to_host, job) < 4000);
  const auto sketch = [&] {
    return qb::make_cuts(qb::sketch(gpu, resident(gpu, qb::dense(placed.data(), rows, 1)), options));
  };
  CHECK(bytes_during(bytes_to_host, sketch) < 4000);
  CHECK((sketch() == job().cuts()));
  CHECK((job().cuts() == qb::quantize(qb::dense(ids, rows, 1), options).cuts()));
}

TEST_CASE("cuts that a device has chosen or holds are not sent to it again<Cuda>") {
  constexpr std::size_t rows = 300;
  constexpr std::size_t cols = 200;
  constexpr std::size_t key_bytes = cols * 256 * sizeof(std::uint64_t);
  const std::vector<std::uint64_t> cells = samples::permutation(rows * cols, 6);
  const auto gpu = make_policy<qb::Cuda>();
  const auto placed = place(gpu, cells);
  const auto table = resident(gpu, qb::dense(placed.data(), rows, cols));
  std::optional<qb::Ellpack<qb::Cuda>> first;
  std::optional<qb::Ellpack<qb::Cuda>> second;
  CHECK(bytes_during(bytes_to_device, [&] { first = qb::quantize(gpu, table); }) < key_bytes / 4);
  const qb::Cuts cuts = first->cuts();
  const auto pack_again = [&] { second = qb::quantize(make_policy<qb::Cuda>(), table, cuts); };
  CHECK(bytes_during(bytes_to_device, pack_again) < key_bytes / 4);
  first.reset();
  const Bins expected = Truth(cells, cols).bins(cuts);
  CHECK((bins_of(*second) == expected));
  second.reset();
  CHECK(bytes_during(bytes_to_device, pack_again) > 2 * key_bytes);
  CHECK((bins_of(*second) == expected));
}
