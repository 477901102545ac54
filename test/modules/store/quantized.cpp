// The paged quantized matrix against the one in memory.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <memory_resource>
#include <ranges>
#include <thread>

#include "tables.hpp"

using namespace testing;
using namespace tables;

static_assert(std::ranges::input_range<qb::Pages<qb::Ellpack<>>> && std::ranges::sized_range<qb::Pages<qb::Metadata>>);

TEST_CASE_TEMPLATE("paged and in-memory cuts, bins and metadata are equal", P, POLICIES) {
  const TempFolder folder;
  const P policy = make_policy<P>();
  for (const auto& [cols, max_bin] : {std::pair{13U, 256U}, {13U, 5U}, {3U, 256U}, {1U, 256U}}) {
    const Dense table(6000, cols);
    const qb::Options options{.max_bin = max_bin};
    const qb::Ellpack<P> whole = qb::quantize(policy, table.batches(7), options);
    qb::quantize_paged(policy, table.batches(7), {.path = folder / "t.qbin", .page_bytes = 20'000}, options);
    const auto matrix = qb::PagedQuantizedMatrix::open(folder / "t.qbin");
    CHECK((matrix.cuts() == whole.cuts()));
    CHECK(matrix.rows() == 6000);
    CHECK(matrix.pages().size() > 10);
    CHECK((all_bins(matrix.pages(policy)) == bins_of(whole)));
    CHECK(table.is_described_by(matrix.metadata()));
  }
}

TEST_CASE_TEMPLATE("sparse pages hold the oracle's bins, from batches in the policy's memory", P, POLICIES) {
  const TempFolder folder;
  const P policy = make_policy<P>();
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    const auto table = samples::sparse_table(1500, 60, 0.05, absent == qb::Absent::zero ? 0.0F : std::nanf(""), 3);
    const auto offsets = place(policy, table.offsets);
    const auto indices = place(policy, table.indices);
    const auto values = place(policy, table.values);
    const auto batch = resident(policy, qb::csr(offsets.span(), indices.span(), values.span(), 60));
    const qb::Cuts cuts =
        qb::quantize_paged(policy, batch, {.path = folder / "a", .page_bytes = 2000}, {.max_bin = 16, .absent = absent})
            .cuts();
    qb::quantize_paged(policy, batch, {.path = folder / "b", .page_bytes = 2000}, cuts);
    for (const char* name : {"a", "b"}) {
      const auto matrix = qb::PagedQuantizedMatrix::open(folder / name);
      CHECK(matrix.page_infos()[1].format.is_sparse());
      CHECK(std::ranges::max(matrix.page_infos(), {}, &qb::PageInfo::bytes).bytes <= 2000);
      CHECK((all_bins(matrix.pages(policy)) == Truth(table.dense, 60).bins(cuts)));
    }
  }
}

TEST_CASE("under given cuts the file does not depend on batching") {
  const TempFolder folder;
  const auto file_of = [&](const std::vector<Rows>& batches, const qb::Cuts& cuts) {
    qb::quantize_paged(Once{batches}, {.path = folder / "t.qbin", .page_bytes = 3000}, cuts);
    return read_file(folder / "t.qbin");
  };
  const Dense dense(1000, 13);
  const auto sparse = samples::sparse_table(1000, 60, 0.1, 0, 3);
  const qb::Cuts dense_cuts = qb::quantize(dense.batches(1)).cuts();
  const qb::Cuts sparse_cuts = qb::quantize(batches_of(sparse, 60, 1)).cuts();
  for (const std::size_t parts : {3, 400}) {
    CHECK((file_of(dense.batches(parts), dense_cuts) == file_of(dense.batches(1), dense_cuts)));
    CHECK((file_of(batches_of(sparse, 60, parts), sparse_cuts) == file_of(batches_of(sparse, 60, 1), sparse_cuts)));
  }
}

TEST_CASE("first rows, unseen categories, group weights and empty tables are kept") {
  const std::vector<int> seen{1, 2};
  const std::vector<int> later{2, 5, 1, 6};
  const qb::Cuts cuts = qb::quantize(qb::dense(seen, 2, 1), {.categorical = {0}}).cuts();
  const auto matrix = qb::quantize_paged(qb::dense(later, 4, 1), {.page_bytes = 1}, cuts, {.first_row = 100});
  CHECK(matrix.unseen() == 2);
  CHECK(matrix.pages()[3]->first_row() == 103);
  CHECK(all_bins(matrix.pages()) == Bins{1, M, 0, M});
  CHECK_REFUSED(qb::quantize_paged(qb::dense(later, 4, 1), {.page_bytes = 1}, cuts, {.unseen = qb::Unseen::error}),
                qb::DataError, "row 1");

  const std::vector<int> groups{7, 7, 7, 9};
  const auto ranked =
      qb::quantize_paged(qb::dense(later, 4, 1).with_groups(groups), {.page_bytes = 1}, {.group_weights = {1, 3}});
  CHECK(ranked.metadata().row_weights() == std::vector<double>{1, 1, 1, 3});
  const auto under = qb::quantize_paged(qb::dense(later, 4, 1).with_groups(groups), {.page_bytes = 1}, ranked.cuts(),
                                        {.group_weights = {2, 5}});
  CHECK(under.metadata().row_weights() == std::vector<double>{2, 2, 2, 5});
  CHECK_REFUSED(qb::quantize_paged(qb::dense(later, 4, 1), {}, cuts, {.max_bin = 7}), qb::UsageError, "made with 256");

  const auto empty = qb::quantize_paged(qb::dense(later.data(), 0, 2), {});
  CHECK(empty.features() == 2);
  CHECK(all_bins(empty.pages()).empty());
}

TEST_CASE("pages outlive their matrix, and are read by number and by several readers") {
  const Dense table(3000, 13);
  std::optional matrix = qb::quantize_paged(table.batches(2), {.page_bytes = 8000});
  const Bins expected = Truth(table.cells, 13).bins(matrix->cuts());
  const auto pages = matrix->pages({.prefetch = 3});
  std::vector<std::vector<std::shared_ptr<const qb::Ellpack<>>>> held(4);
  matrix.reset();
  {
    std::vector<std::jthread> readers;
    readers.reserve(held.size());
    for (auto& own : held) readers.emplace_back([&] { std::ranges::copy(pages, std::back_inserter(own)); });
  }
  for (std::uint64_t index = pages.size(); index-- > 0;) held[0][index] = pages[index];
  for (const auto& own : held) {
    Bins bins;
    for (const auto& page : own) std::ranges::copy(bins_of(*page), std::back_inserter(bins));
    CHECK((bins == expected));
  }
  CHECK_REFUSED(pages[pages.size()], qb::UsageError, "there is no page");
}

TEST_CASE("a mapped file's pages are used where they lie") {
  const TempFolder folder;
  const auto matrix = qb::quantize_paged(trees(), {.path = folder / "t.qbin"});
  const int file = open((folder / "t.qbin").c_str(), O_RDONLY);
  void* mapped = mmap(nullptr, matrix.file_bytes(), PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  REQUIRE(mapped != MAP_FAILED);
  const qb::PageInfo page = matrix.page_infos()[0];
  const qb::EllpackView view{static_cast<const std::uint32_t*>(mapped) + page.offset / 4, page.format, page.extent.rows,
                             page.extent.first_row, matrix.cuts().view()};
  CHECK(bins_of(view) == tree_bins());
  munmap(mapped, matrix.file_bytes());
}

TEST_CASE("stale cache: a file is rebuilt for other rows, and refused for another max_bin") {
  const TempFolder folder;
  const std::vector<float> before{1, 2, 3};
  const std::vector<float> after{7, 8, 9};
  const auto old = qb::quantize_paged(qb::dense(before, 3, 1), {.path = folder / "t.qbin"});
  qb::quantize_paged(qb::dense(after, 3, 1), {.path = folder / "t.qbin"});
  CHECK(qb::PagedQuantizedMatrix::open(folder / "t.qbin", {.max_bin = 256}).cuts().values<int>(0) == std::vector{8, 9});
  CHECK_REFUSED(qb::PagedQuantizedMatrix::open(folder / "t.qbin", {.max_bin = 2}), qb::UsageError, "256, not 2");
  CHECK(all_bins(old.pages()) == Bins{0, 1, 2});
}

TEST_CASE("a memory budget holds for a table several times its size, or is refused") {
  const TempFolder folder;
  const Dense table(600'000, 2);
  constexpr std::uint64_t budget = 6 << 20U;
  CountingMemory memory;
  const auto matrix = qb::quantize_paged(qb::Host(&memory), table.batches(300), {.memory = budget});
  CHECK(matrix.file_bytes() > 2 * budget);
  CHECK(memory.peak > 0);
  CHECK(memory.peak <= budget);
  CHECK(memory.in_use == 0);
  CHECK((matrix.cuts() == qb::quantize(table.batches(300)).cuts()));
  CHECK(matrix.metadata_pages()[0]->labels().size_bytes() < budget / 8);
  CHECK_REFUSED(qb::quantize_paged(table.batches(300), {.path = folder / "t", .memory = 50'000}), qb::LimitError,
                "50000 bytes is too small: at least");
  CHECK(files_in(folder) == 0);
}

TEST_CASE("workers write a file each under common cuts, or none does") {
  const TempFolder folder;
  const std::vector<float> cells{1, 2, 3, 4, 101, 102, 103, 104};
  const auto run = [&](const std::array<std::string, 2>& paths) {
    auto group = qb::ThreadCommunicator::group(2);
    std::array<std::string, 2> errors;
    const auto work = [&](std::size_t rank) {
      try {
        qb::quantize_paged(qb::Host(), qb::dense(&cells[4 * rank], 4, 1), {.path = paths[rank]}, group[rank],
                           {.max_bin = 2});
      } catch (const qb::IoError& error) {
        errors[rank] = error.what();
      }
    };
    std::jthread other(work, 1);
    work(0);
    other.join();
    return errors;
  };
  for (const std::string& error : run({folder / "0", folder / "absent/1"})) CHECK(error.starts_with("worker 1"));
  CHECK(files_in(folder) == 0);
  run({folder / "0", folder / "1"});
  CHECK(all_bins(qb::PagedQuantizedMatrix::open(folder / "0").pages()) == Bins(4, 0));
  CHECK(all_bins(qb::PagedQuantizedMatrix::open(folder / "1").pages()) == Bins(4, 1));
  CHECK(qb::PagedQuantizedMatrix::open(folder / "1").first_row() == 4);
}

TEST_CASE("a file's bin counts are those of its pages, whether or not it stores them") {
  const testing::TempFolder folder;
  for (const std::size_t rows : {50U, 40'000U}) {
    const std::vector<float> cells = samples::table<float>(rows, 13, 5);
    for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
      qb::quantize_paged(qb::dense(cells.data(), rows, 13), {.path = folder / "a.qbin", .page_bytes = 20'000},
                         {.max_bin = 20, .absent = absent});
      const auto matrix = qb::PagedQuantizedMatrix::open(folder / "a.qbin");
      std::vector<std::uint64_t> counts(matrix.cuts().total_bins());
      for (std::size_t cell = 0; cell < cells.size(); ++cell) {
        const auto feature = static_cast<std::uint32_t>(cell % 13);
        const std::uint32_t bin = matrix.cuts().bin(feature, cells[cell]);
        if (bin != qb::missing_bin) ++counts[matrix.cuts().view().offsets[feature] + bin];
      }
      bool read = false;
      CHECK(qb::count_bins(matrix, {.progress = [&read](const qb::Progress&) { read = true; }}).counts == counts);
      CHECK(read == (rows == 50));
    }
  }
}
