// The GPU's operations, driven directly, on streams that take each route: the insert buffer, counts that go on, are
// refused or are replaced, and the sort. Few bins keep the tables short, since a count needs rows in proportion.

#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <new>
#include <quantbin/algebra/fingerprint.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/api/slice.hpp>
#include <quantbin/cuda/cuda.hpp>
#include <string>
#include <vector>

#include "support/oracle.hpp"
#include "support/samples.hpp"

namespace {

using namespace quantbin;
using detail::FeatureRule;

constexpr std::uint32_t max_bin = 8;
constexpr detail::Allowance allowance{.batch = 1.0 / 16, .running = 1.0 / 8};

struct LimitedMemory final : DeviceMemoryResource {
  std::size_t in_use = 0;
  std::size_t peak = 0;
  std::size_t allocations_left = ~std::size_t{0};

  void* allocate(std::size_t bytes, Stream stream) override {
    if (allocations_left == 0) throw std::bad_alloc();
    --allocations_left;
    peak = std::max(peak, in_use += bytes);
    return default_device_memory()->allocate(bytes, stream);
  }

  void deallocate(void* data, std::size_t bytes, Stream stream) noexcept override {
    in_use -= bytes;
    default_device_memory()->deallocate(data, bytes, stream);
  }
};

template <class T>
std::vector<T> fetch(const Cuda& policy, const T* data, std::size_t size) {
  std::vector<T> values(size);
  policy.copy(values.data(), data, size * sizeof(T));
  policy.wait();
  return values;
}

/// A row-major table, on the host and on the device.
template <class T>
struct Table {
  Table(const Cuda& policy, std::vector<T> its_cells, std::size_t its_cols, std::vector<double> its_weights = {})
      : cells(std::move(its_cells)),
        cols(its_cols),
        rows(cells.size() / cols),
        weights(std::move(its_weights)),
        device_cells(policy, std::span<const T>(cells)),
        device_weights(policy, std::span<const double>(weights)) {}

  [[nodiscard]] BatchView batch(std::size_t first, std::size_t count) const {
    std::vector<ColumnView> none;
    return detail::slice_rows({.space = MemorySpace::device,
                               .rows = rows,
                               .cols = cols,
                               .dense = MatrixView::row_major(device_cells.data(), rows, cols),
                               .row_data = {.weights = ArrayView::of(device_weights.data(), weights.size())}},
                              first, count, none);
  }

  [[nodiscard]] bool is_missing(T cell) const { return missing.holds(detail::to_key(cell), detail::domain_of<T>()); }

  /// By its definition.
  [[nodiscard]] std::uint64_t fingerprint(std::uint64_t first_row) const {
    std::uint64_t sum = 0;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (is_missing(cells[i])) continue;
      sum += detail::key_hash(detail::to_key(cells[i])) * detail::row_hash(first_row + i / cols) *
             detail::column_hash(i % cols);
    }
    return sum;
  }

  /// Empty if each entry is a value whose bounds hold, the ends are there, and no gap is too wide. Otherwise the fault.
  [[nodiscard]] std::string fault(const SummaryView& view) const {
    const Cuda& policy = device_cells.policy();
    const auto offsets = fetch(policy, view.offsets, cols + 1);
    const auto entries = fetch(policy, view.entries, view.entry_count);
    const auto headers = fetch(policy, view.headers, cols);
    for (std::size_t col = 0; col < cols; ++col) {
      std::vector<oracle::Value> column;
      for (std::size_t i = col; i < cells.size(); i += cols)
        column.push_back(is_missing(cells[i]) ? NAN : static_cast<oracle::Value>(cells[i]));
      const oracle::Distribution data(column, weights);
      const auto own = std::span(entries).subspan(offsets[col], offsets[col + 1] - offsets[col]);
      const auto value = [&](std::size_t i) { return detail::from_key<T>(own[i].key); };
      const std::string where = " in column " + std::to_string(col);
      const auto present = std::ranges::count_if(column, [](oracle::Value cell) { return !std::isnan(cell); });
      if (headers[col].present != static_cast<std::uint64_t>(present)) return "a wrong count" + where;
      if (own.empty() != data.values.empty()) return "no entries" + where;
      if (own.empty()) continue;
      if (value(0) != data.values.front() || value(own.size() - 1) != data.values.back()) return "a lost end" + where;
      if (headers[col].lossy == 0 && own.size() != data.values.size()) return "a lost value" + where;
      const oracle::Value slack = headers[col].drift;
      const oracle::Value widest = allowance.running * data.even_share(max_bin) + 2 * slack;
      for (std::size_t i = 0; i < own.size(); ++i) {
        const std::size_t at = std::ranges::lower_bound(data.values, value(i)) - data.values.begin();
        if (data.values[at] != value(i) || (i > 0 && value(i - 1) >= value(i))) return "a stray entry" + where;
        if (own[i].rmin > data.below[at] + slack || own[i].rmax < data.below[at + 1] - slack ||
            own[i].wmin > data.weight(at) + slack) {
          return "a wrong bound" + where;
        }
        if (i > 0 && own[i].most_below() - own[i - 1].least_through() > widest) return "a wide gap" + where;
      }
    }
    return "";
  }

  std::vector<T> cells;
  std::size_t cols;
  std::size_t rows;
  std::vector<double> weights;
  detail::MissingKeys missing{};
  Buffer<T, Cuda> device_cells;
  Buffer<double, Cuda> device_weights;
};

Buffer<std::uint64_t, Cuda> zero_sum(const Cuda& policy) { return {policy, std::vector<std::uint64_t>{0}}; }

detail::Summaries<Cuda> empty_summaries(const Cuda& policy, std::size_t cols, FeatureRule rule = {max_bin, false}) {
  detail::Summaries<Cuda> summaries(policy);
  summaries.set_rules(std::vector(cols, rule));
  return summaries;
}

/// Pushes the table in batches of these heights, in turn. The rows cross 2^31, where the row hash changes its form.
template <class T>
void check_stream(const Table<T>& table, const std::vector<std::size_t>& heights) {
  const Cuda& policy = table.device_cells.policy();
  const std::uint64_t first_row = (std::uint64_t{1} << 31U) - table.rows / 2;
  auto summaries = empty_summaries(policy, table.cols);
  auto sum = zero_sum(policy);
  for (std::size_t row = 0, i = 0; row < table.rows; row += heights[i++ % heights.size()]) {
    summaries.push(table.batch(row, std::min(heights[i % heights.size()], table.rows - row)), table.missing, allowance,
                   {sum.data(), first_row + row});
  }
  CHECK(table.fault(summaries.view()) == "");
  CHECK(sum.to_vector().front() == table.fingerprint(first_row));
}

/// Pushes the whole table, and checks that its summaries have every value.
template <class T>
void check_whole(const Cuda& policy, const Table<T>& table, FeatureRule rule = {max_bin, false}) {
  auto summaries = empty_summaries(policy, table.cols, rule);
  summaries.push(table.batch(0, table.rows), table.missing, {}, {});
  const SummaryView view = summaries.view();
  CHECK(table.fault(view) == "");
  CHECK(std::ranges::none_of(fetch(policy, view.headers, table.cols), &SummaryHeader::lossy));
}

Cuda small_policy(DeviceMemoryResource* memory = nullptr) {
  return Cuda::with_own_stream({.memory = memory, .scratch_bytes = 1U << 20U});
}

}  // namespace

TEST_CASE("streams of any width, type and batching keep their gaps and fingerprint<Cuda>") {
  const Cuda policy = small_policy();
  for (const std::size_t cols : {1, 13, 39}) {
    INFO(cols, " columns");
    const Table floats(policy, samples::table<float>(cols == 1 ? 200'000 : 30'000, cols, cols), cols);
    check_stream(floats, {floats.rows});
    check_stream(floats, {9001, 3, 1205, 1});
  }
  check_stream(Table(policy, samples::table<double>(30'000, 13, 2), 13), {7000, 501});
  check_stream(Table(policy, samples::table<float>(60'000, 13, 3), 13, samples::weights(60'000, 4)), {20'000, 999});

  std::vector<std::uint32_t> integers;
  for (const std::uint64_t i : samples::permutation(90'000, 5)) {
    const auto low = static_cast<std::uint32_t>(i);
    integers.push_back(integers.size() % 3 == 0 ? low % 7 : integers.size() % 3 == 1 ? ~(low % 3000) : low * low);
  }
  Table with_missing(policy, integers, 3);
  with_missing.missing.keys[static_cast<int>(Domain::u32)][0] = 3;
  with_missing.missing.counts[static_cast<int>(Domain::u32)] = 1;
  check_stream(with_missing, {4999, 5, 16'000});
}

TEST_CASE("a sort gives every value its ranks, at any length, with weights and with the greatest key<Cuda>") {
  const Cuda policy = Cuda::with_own_stream();
  for (const std::size_t rows : {1, 2, 512, 513, 1025, 2048, 3072, 4096, 4097, 13'001}) {
    INFO(rows, " rows");
    std::vector<std::uint32_t> integers;
    for (const std::uint64_t i : samples::permutation(2 * rows, rows)) {
      const auto low = static_cast<std::uint32_t>(i);
      integers.push_back(low % 5 == 0 ? 3 : integers.size() % 2 == 0 ? ~(low % 7) : low * 0x9e3779b1U);
    }
    for (const std::vector<double>& weights : {std::vector<double>(), samples::weights(rows, 1)}) {
      check_whole(policy, Table(policy, samples::table<float>(rows, 13, 2), 13, weights));
      check_whole(policy, Table(policy, samples::table<double>(rows, 3, 3), 3, weights));
      Table with_missing(policy, integers, 2, weights);
      with_missing.missing.keys[static_cast<int>(Domain::u32)][0] = 3;
      with_missing.missing.counts[static_cast<int>(Domain::u32)] = 1;
      check_whole(policy, with_missing);
    }
  }
}

TEST_CASE("a sort orders doubles that differ only in their lower bytes, in runs of any length<Cuda>") {
  const Cuda policy = Cuda::with_own_stream();
  constexpr std::size_t rows = 9001;
  const std::vector<std::uint64_t> runs{1, 7, 64, 65, 3, 500, 63, rows};
  std::vector<double> cells;
  for (const std::uint64_t i : samples::permutation(rows, 4)) {
    for (const std::uint64_t run : runs) {
      const std::uint64_t upper = i / run;
      const std::uint64_t lower = i % run / 2;  // Each is there twice.
      cells.push_back(1 + static_cast<double>(upper) * 0x1p-15 + static_cast<double>(lower) * 0x1p-50);
    }
  }
  for (const std::vector<double>& weights : {std::vector<double>(), samples::weights(rows, 1)})
    check_whole(policy, Table(policy, cells, runs.size(), weights));
}

TEST_CASE("categories are counted if they are small whole numbers, and sorted if not<Cuda>") {
  constexpr std::size_t rows = 100'000;
  LimitedMemory memory;
  const Cuda policy = Cuda::with_own_stream({.memory = &memory, .scratch_bytes = 8U << 20U});
  const auto check = [&]<class T>(T last) {
    std::vector<T> cells;
    for (const std::uint64_t i : samples::permutation(rows, 4)) {
      // Codes 1,024 apart ask for one counter in shared memory.
      for (const std::uint64_t code : {i % 3, i % 3 * 1024, i * i % 3001}) cells.push_back(static_cast<T>(code));
      if (!std::is_integral_v<T> && i % 9 == 0) cells.back() = std::numeric_limits<T>::quiet_NaN();
    }
    cells.back() = last;
    memory.peak = 0;
    check_whole(policy, Table(small_policy(), cells, 3), {max_categories + 1, true});
    return memory.peak < rows * 2 * sizeof(std::uint32_t);  // What a sort of one column takes.
  };
  CHECK(check(7.0F));
  CHECK(check(7.0));
  CHECK(check(std::int64_t{7}));
  CHECK_FALSE(check(7.5F));
  CHECK_FALSE(check(-1));
  CHECK_FALSE(check(1e6));
  CHECK_FALSE(check(std::int64_t{1} << 32U));
}

TEST_CASE("a single batch keeps its gaps, whether its columns suit buckets, searched pivots or a sort<Cuda>") {
  constexpr std::size_t rows = 60'000;
  constexpr std::size_t cols = 15;
  const Cuda policy = small_policy();
  std::vector<float> cells = samples::table<float>(rows, cols, 11);
  for (std::size_t row = 0; row < rows; ++row) {
    cells[row * cols + 13] = static_cast<float>(row % 5) * 1000 + cells[row * cols] / 100;  // Narrow clusters.
  }
  for (const std::vector<double>& weights : {std::vector<double>(), samples::weights(rows, 12)}) {
    const Table table(policy, cells, cols, weights);
    auto summaries = empty_summaries(policy, cols);
    auto sum = zero_sum(policy);
    summaries.push(table.batch(0, rows), {}, {allowance.batch, allowance.running, allowance.running}, {sum.data(), 0});
    CHECK(table.fault(summaries.view()) == "");
    CHECK(sum.to_vector().front() == table.fingerprint(0));
  }
}

TEST_CASE("a count keeps rare values, long runs and heavy rows that come after its sample<Cuda>") {
  constexpr std::size_t rows = 400'000;
  std::vector<float> cells = samples::table<float>(rows, 1, 6);
  std::vector<double> weights(rows, 0.1);
  weights[rows - 7] = 400;  // More than 32 bits of the unit.
  check_stream(Table(small_policy(), cells, 1, weights), {40'000});
  for (std::size_t row = 0; row < rows; ++row) cells[row] = row % 100 == 0 ? 5 : 0;
  for (const std::size_t row : {123'457, 250'001, 399'999}) cells[row] = std::floor(static_cast<float>(row) / 100'000);
  check_stream(Table(small_policy(), cells, 1), {80'000});
}

TEST_CASE("a table of 256 bins is counted, not sorted, whatever the shared memory<Cuda>") {
  constexpr std::size_t rows = 600'000;
  LimitedMemory memory;
  const Cuda policy = Cuda::with_own_stream({.memory = &memory, .scratch_bytes = 64U << 20U});
  const Table table(small_policy(), samples::table<float>(4 * rows, 1, 7), 4);
  detail::Summaries<Cuda> summaries(policy);
  summaries.set_rules(std::vector(4, FeatureRule{256, false}));
  summaries.push(table.batch(0, rows), {}, allowance, {});
  CHECK(summaries.view().entry_count > 4 * 2048);
  CHECK(memory.peak < 8U << 20U);  // A sort would take 32 MiB.
}

TEST_CASE("a sorted column keeps its lowest values, however they are tied<Cuda>") {
  const Cuda policy = Cuda::with_own_stream();
  constexpr std::uint32_t rows = 30'000;  // Too few to count for so many bins.
  constexpr std::uint32_t bins = 1000;
  // Each value's ties, by its rank.
  for (const auto ties : {+[](std::uint32_t) { return 1U; }, +[](std::uint32_t rank) { return rank == 0 ? 9000U : 1U; },
                          +[](std::uint32_t rank) { return rank < 1200 ? 1 + rank % 7 * (rank % 5) : 1U; }}) {
    std::vector<std::uint32_t> cells;
    for (std::uint32_t value = 0; cells.size() < rows; ++value) cells.insert(cells.end(), ties(value), value);
    std::ranges::reverse(cells);
    const Table<std::uint32_t> table(policy, cells, 1);
    detail::Summaries<Cuda> summaries(policy);
    summaries.set_rules(std::vector<FeatureRule>{{bins, false}});
    summaries.push(table.batch(0, table.rows), {}, {.batch = 0.4, .running = 0.4}, {});
    const SummaryView view = summaries.view();
    const auto entries = fetch(policy, view.entries, view.entry_count);
    REQUIRE(entries.size() > bins + 1);
    CHECK(detail::from_key<std::uint32_t>(entries[bins].key) == bins);
    CHECK(detail::from_key<std::uint32_t>(entries[bins + 20].key) > bins + 20);
  }
}

TEST_CASE("a query that runs out of memory loses no row and counts none twice<Cuda>") {
  LimitedMemory memory;
  const Cuda policy = small_policy(&memory);
  const Table table(small_policy(), samples::table<float>(12'000, 13, 8), 13);
  std::size_t failures = 0;
  for (bool done = false; !done; failures += 3) {
    auto summaries = empty_summaries(policy, table.cols);
    for (std::size_t row = 0; row < table.rows; row += 2000) summaries.push(table.batch(row, 2000), {}, allowance, {});
    memory.allocations_left = failures;
    try {
      static_cast<void>(summaries.view());
      done = true;
    } catch (const std::bad_alloc&) {
      CHECK(memory.allocations_left == 0);
    }
    memory.allocations_left = ~std::size_t{0};
    INFO(failures, " allocations");
    REQUIRE(table.fault(summaries.view()) == "");
  }
  CHECK(failures > 15);
}

TEST_CASE("an error that the caller has handled is not blamed on a kernel<Cuda>") {
  const Table table(small_policy(), samples::table<float>(3000, 2, 9), 2);
  void* memory = nullptr;
  REQUIRE(cudaMalloc(&memory, std::size_t{1} << 50U) != cudaSuccess);
  check_stream(table, {table.rows});
}

namespace {

template <class T>
void check_packing() {
  const Cuda policy = small_policy();
  for (const std::size_t cols : {5, 32, 39, 90}) {
    const Table table(policy, samples::table<T>(7001, cols, 10), cols);
    // Every feature has the cuts -1.28, -1.27 and so on, and 9-bit symbols.
    const std::vector<FeatureType> types(cols, {.domain = Domain::f64});
    std::vector<oracle::Value> values;
    for (int cut = 1; cut < 256; ++cut) values.push_back(static_cast<float>((cut - 129) / 100.0));
    std::vector<std::uint32_t> offsets{0};
    std::vector<std::uint64_t> lower;
    for (std::size_t col = 0; col < cols; ++col) {
      lower.push_back(0);
      for (const oracle::Value cut : values) lower.push_back(detail::to_key(static_cast<double>(cut)));
      offsets.push_back(static_cast<std::uint32_t>(lower.size()));
    }
    const auto features = static_cast<std::uint32_t>(cols);
    const CutsView cuts{features, offsets.data(), types.data(), lower.data(), lower.data(), &table.missing};
    const Buffer<std::uint32_t, Cuda> device_offsets(policy, offsets);
    const Buffer<FeatureType, Cuda> device_types(policy, types);
    const Buffer<std::uint64_t, Cuda> device_lower(policy, lower);
    detail::Packer<Cuda> packer(
        policy, cuts, {features, device_offsets.data(), device_types.data(), device_lower.data()}, Absent::missing);
    const EllpackFormat format{EllpackLayout::dense_with_missing, 9, features, 256};
    Buffer<std::uint32_t, Cuda> words(policy, format.words(table.rows));
    auto sum = zero_sum(policy);
    const std::uint64_t first_row = (std::uint64_t{1} << 31U) - 3000;
    for (const auto& [first, count] : {std::pair{0U, 333U}, {333U, 6668U}}) {
      const auto report =
          packer.pack(table.batch(first, count), {words.data(), format, first}, {sum.data(), first_row + first});
      CHECK(report.missing == (cols > 12));
    }
    CHECK(sum.to_vector().front() == table.fingerprint(first_row));
    const std::vector<std::uint32_t> packed = words.to_vector();
    const EllpackView page{packed.data(), format, table.rows, 0, cuts};
    std::vector<std::uint32_t> bins;
    for (std::size_t i = 0; i < table.cells.size(); ++i) bins.push_back(page.bin(i / cols, i % cols));
    CHECK((bins == oracle::bins(std::vector<oracle::Value>(table.cells.begin(), table.cells.end()), values)));
  }
}

}  // namespace

TEST_CASE("packing fingerprints the cells that it reads, at any width<Cuda>") {
  check_packing<float>();
  check_packing<double>();
}
