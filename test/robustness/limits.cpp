// A size beyond a limit is refused before anything of that size is allocated.

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <quantbin/api/summary.hpp>

#include "adapters/files/contents.hpp"

using namespace testing;

namespace {

/// While it lives, the process can map only 48 MiB more: less than a byte for each of 2^26 features.
class MemoryCap {
 public:
  MemoryCap() {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit cap{pages * static_cast<rlim_t>(getpagesize()) + (48U << 20U), before_.rlim_max};
    REQUIRE(setrlimit(RLIMIT_AS, &cap) == 0);
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

const std::vector<float> three_cells{1, 2, 3};

}  // namespace

TEST_CASE("more than 2^26 features are refused by every stage, under a memory cap") {
  const qb::Host policy = qb::Host::with_threads(1);
  const std::vector<int> offsets{0, 1};
  const std::vector<int> indices{0};
  const qb::Cuts cuts = qb::Cuts::from_values({{1}});
  const MemoryCap cap;
  const auto check = [&](const auto& table) {
    CHECK_REFUSED(qb::sketch(policy, table), qb::LimitError, "the limit is 67108864");
    CHECK_REFUSED(qb::quantize(policy, table, {.exact = true}), qb::LimitError, "the limit is 67108864");
    CHECK_REFUSED(qb::quantize(policy, table, cuts), qb::LimitError, "the limit is 67108864");
    CHECK_REFUSED(qb::quantize_matrix(policy, table), qb::LimitError, "the limit is 67108864");
    CHECK_REFUSED(qb::quantize_paged(policy, table, {}), qb::LimitError, "the limit is 67108864");
    CHECK_REFUSED(qb::PagedMatrix(policy, table), qb::LimitError, "the limit is 67108864");
  };
  for (const std::uint64_t cols : {qb::max_features + 1, std::uint64_t{1} << 32U, std::uint64_t{1} << 60U}) {
    check(qb::dense(three_cells.data(), 0, cols));
    check(qb::csr(offsets, indices, std::span(three_cells).first(1), cols));
  }
}

TEST_CASE("a small file that claims a vast table is refused, under a memory cap") {
  const TempFolder folder;
  const auto read = [&](const std::string& name, const std::string& bytes) {
    return qb::quantize(qb::Host::with_threads(1), qb::FileSource({folder.write(name, bytes)}, {.threads = 1}));
  };
  const MemoryCap cap;
  CHECK_REFUSED(read("a.svm", "1 67108864:1\n"), qb::LimitError, "limit of 67108864 features");
  CHECK_REFUSED(read("b.npy", npy_file("<f4", "1, 67108865", three_cells)), qb::LimitError, "the limit is 67108864");
  CHECK_REFUSED(read("c.npy", npy_file("<f4", "1, 67108864", three_cells)), qb::FormatError, "do not fit");
  CHECK_REFUSED(read("d.npy", npy_file("<f4", "0, 67108864", three_cells)), qb::DataError,
                "no rows but 67108864 columns");
}

TEST_CASE("max_bin out of range is refused wherever it is given, under a memory cap") {
  const auto table = qb::dense(three_cells, 3, 1);
  qb::Sketch sketch = qb::sketch(table);
  const MemoryCap cap;
  for (const std::uint32_t max_bin : {1U, 65'537U, 0xffff'ffffU}) {
    CHECK_REFUSED(qb::quantize(table, {.max_bin = max_bin}), qb::UsageError, "from 2 to 65536");
    CHECK_REFUSED(qb::quantize(table, {.per_feature = {{.feature = 0, .max_bin = max_bin}}}), qb::UsageError,
                  "from 2 to 65536");
    CHECK_REFUSED(qb::make_cuts(sketch, {.max_bin = max_bin}), qb::UsageError, "from 2 to 65536");
  }
}

// A sketch with so many values would take over 100 GB, so this enters at the step that receives its counts of bins.
TEST_CASE("2^32 bins are refused before they are copied, under a memory cap") {
  constexpr std::uint64_t features = 65'536;
  qb::detail::Schema schema;
  schema.types.resize(features);
  qb::detail::ChosenBins chosen;
  for (std::uint64_t f = 0; f <= features; ++f) chosen.offsets.push_back(f * 65'536);
  const MemoryCap cap;
  CHECK_REFUSED(qb::detail::assemble_cuts(qb::Host(), schema, {.max_bin = 65'536}, {}, chosen), qb::LimitError,
                "more than 4294967295 bins");
  CHECK_NOTHROW(qb::detail::check_total_bins(chosen.offsets.back() - 1));
}

TEST_CASE("memory follows the values seen, not features x max_bin or the largest category") {
  constexpr std::size_t cols = 70'000;  // With 65,536 bins each, more than 2^32.
  std::vector<std::int64_t> values(cols, 1);
  values.resize(2 * cols, std::int64_t{1} << 62U);
  CountingMemory memory;
  const auto page = qb::quantize(qb::Host::with_threads(1, &memory), qb::dense(values, 2, cols),
                                 {.max_bin = 65'536, .categorical = {0}});
  CHECK(page.cuts().total_bins() == 2 * cols);
  CHECK(memory.peak < cols * 512);
}
