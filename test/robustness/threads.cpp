// Threads that share what the manual says they may. `./dev tsan` runs these under TSan.

#include <future>
#include <latch>

#include "inputs.hpp"

using namespace testing;
using namespace tables;
using namespace robustness;

namespace {

/// Starts `work` on several threads at once. Each must get `expected`. Thinning leaves one, as racecheck cannot follow
/// threads that launch into the same stream.
template <class Result, class Work>
void check_on_threads(const Result& expected, const Work& work) {
  const auto threads = static_cast<int>(thinned(3));
  std::latch start(threads);
  std::vector<std::future<Result>> results;
  for (int thread = 0; thread < threads; ++thread) {
    results.push_back(std::async(std::launch::async, [&] {
      start.arrive_and_wait();
      return work();
    }));
  }
  for (std::future<Result>& result : results) CHECK((result.get() == expected));
}

}  // namespace

TEST_CASE_TEMPLATE("threads read one page, its cuts and its matrix", P, POLICIES) {
  const Dense& table = dense_table();
  const P policy = make_policy<P>();
  auto matrix = qb::quantize_matrix(policy, table.batches(2), {.max_bin = 16});
  const qb::Cuts& cuts = matrix.cuts();
  const Bins expected = Truth(table.cells, table.cols).bins(cuts);
  const auto page = matrix.ellpack();
  check_on_threads(expected, [&] { return bins_of(*page); });
  check_on_threads(expected, [&] { return bins_of(qb::quantize(policy, table.batches(3), cuts)); });
  check_on_threads(qb::to_bytes(cuts), [&] { return qb::to_bytes(cuts); });
  check_on_threads(expected, [&] {
    const auto columns = matrix.column_matrix();
    matrix.drop(qb::Layout::ellpack);
    Bins bins = bins_of(*matrix.ellpack());
    for (std::uint64_t row = 0; row < table.rows; ++row) bins[row * table.cols] = columns->view().bin(row, 0);
    return bins;
  });
}

TEST_CASE_TEMPLATE("threads read one stored file, and one paged matrix", P, POLICIES) {
  const TempFolder folder;
  const Dense& table = dense_table();
  const P policy = make_policy<P>();
  const qb::Cuts cuts =
      qb::quantize_paged(table.batches(2), {.path = folder / "t.qbin", .page_bytes = 20'000}, {.max_bin = 16}).cuts();
  const auto stored = qb::PagedQuantizedMatrix::open(folder / "t.qbin");
  const auto pages = stored.pages(policy);
  check_on_threads(Truth(table.cells, table.cols).bins(cuts), [&] { return all_bins(pages); });
  check_on_threads(true, [&] { return table.is_described_by(stored.metadata()); });

  const qb::PagedMatrix paged(qb::Host(), trees(), {.page_bytes = 140});
  check_on_threads(tree_bins(), [&] { return all_bins(paged.quantized(policy).pages(policy)); });
  check_on_threads(tree_bins(), [&] { return all_bins(paged.gradient_index_pages()); });
  check_on_threads(qb::Scalar(3), [&] { return paged.sorted_column_pages()[0]->column(0).value(1); });
}

TEST_CASE_TEMPLATE("pipelines that share one policy each give the result of running alone", P, POLICIES) {
  constexpr std::size_t rows = 150'000;  // Long enough for every stage to split its work.
  constexpr std::size_t cols = 3;
  const std::vector<float> cells = samples::table<float>(rows, cols, 1);
  const std::vector<double> weights = samples::weights(rows, 2);
  const samples::SparseTable sparse = samples::sparse_table(rows / 4, 8, 0.3, 0, 3);
  const auto run = [&](const P& policy) {
    std::vector<std::vector<std::uint32_t>> words;
    const auto keep = [&](const qb::Ellpack<P>& page) {
      const qb::Ellpack<> again = qb::to_ellpack(qb::to_gradient_index(page));
      words.emplace_back(again.words().begin(), again.words().end());
    };
    keep(qb::quantize(policy, qb::dense(cells, rows, cols), {.max_bin = 8}));
    keep(qb::quantize(policy, qb::dense(cells, rows, cols).with_weights(weights), {.exact = true}));
    keep(qb::quantize(policy, batches_of(sparse, 8, 1), {.absent = qb::Absent::zero}));
    return words;
  };
  if constexpr (P::space == qb::MemorySpace::host) {
    CountingMemory memory;
    const P shared = P::with_threads(4, &memory);
    check_on_threads(run(P::with_threads(1)), [&] { return run(shared); });
    CHECK(memory.in_use == 0);
  } else {
    const P shared = make_policy<P>();
    check_on_threads(run(shared), [&] { return run(shared); });
    check_on_threads(run(shared), [&] { return run(make_policy<P>()); });
  }
}
