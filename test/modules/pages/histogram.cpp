#include <random>

#include "support/test.hpp"

using namespace testing;

namespace {

using RowIds = std::vector<std::uint64_t>;

template <class P = qb::Host>
qb::Gradients<P> random_gradients(std::size_t rows, std::uint64_t first_row = 0, const P& policy = P()) {
  qb::Gradients gradients(policy, first_row);
  gradients.assign(place(policy, samples::column(samples::Shape::normal, rows, 1)).span(),
                   place(policy, samples::weights(rows, 2)).span());
  return gradients;
}

/// Checks the histogram and two partitions of some rows against the cells' bins, which are row-major.
template <class Page, class P>
void check_rows(const P& policy, const Page& page, const Bins& bins, const RowIds& rows, bool all) {
  // The oracle adds up the host's rounded gradients, so a device must also round alike.
  const qb::Gradients gradients = random_gradients(page.rows(), page.first_row());
  const qb::Gradients own = random_gradients(page.rows(), page.first_row(), policy);
  const qb::GradientHistogram histogram =
      all ? qb::build_histogram(page, own) : qb::build_histogram(page, own, place(policy, rows).span());
  const std::uint32_t cols = page.cuts().features();
  const auto bin_of = [&](std::uint64_t row, std::uint32_t f) {
    return bins[(row - gradients.first_row()) * cols + f];
  };
  int wrong = 0;
  for (std::uint32_t f = 0; f < cols; ++f) {
    std::vector<qb::GradientPair> sums(page.cuts().bins(f) + 1);
    for (const std::uint64_t row : rows)
      sums[std::min<std::size_t>(bin_of(row, f), sums.size() - 1)] += gradients.pairs()[row - gradients.first_row()];
    wrong += histogram.missing(f) == sums.back() &&
                     std::ranges::equal(histogram.bins(f), std::span(sums).first(sums.size() - 1))
                 ? 0
                 : 1;
  }
  CHECK(wrong == 0);
  if constexpr (qb::HostPage<Page>) {
    std::vector<std::uint32_t> features;
    for (std::uint32_t f = 0; f < cols; ++f) {
      if (f % 7 != 1) features.push_back(f);
    }
    const qb::GradientHistogram some =
        all ? qb::build_histogram(page, own, std::nullopt, features) : qb::build_histogram(page, own, rows, features);
    for (std::uint32_t f = 0; f < cols; ++f) {
      const auto is_zero = [](qb::GradientPair sum) { return sum == qb::GradientPair(); };
      wrong += (f % 7 == 1 ? std::ranges::all_of(some.bins(f), is_zero)
                           : std::ranges::equal(some.bins(f), histogram.bins(f)))
                   ? 0
                   : 1;
    }
    CHECK(wrong == 0);
    CHECK(some.total() == histogram.total());
  }
  for (const std::uint32_t f : {0U, cols - 1}) {
    const std::array last{page.cuts().bins(f) - 1};
    const qb::Split split{f, page.cuts().bins(f) / 2, f == 0, std::span(last).first(f == 0 ? 0 : 1)};
    RowIds right = rows;
    const auto tail = std::ranges::stable_partition(right, [&](std::uint64_t row) {
      return bin_of(row, f) == M ? f == 0 : bin_of(row, f) < split.bin || (f != 0 && bin_of(row, f) == last[0]);
    });
    auto found = place(policy, rows);
    if constexpr (std::is_same_v<Page, qb::PagedQuantizedMatrix>) {
      CHECK(qb::partition_rows(policy, page, split, found.span()) == rows.size() - tail.size());
    } else {
      CHECK(qb::partition_rows(page, split, found.span()) == rows.size() - tail.size());
    }
    CHECK((found.to_vector() == right));
  }
}

template <class P, class Source>
void check_every_layout(const Source& source, const Truth& truth, const qb::Options& options) {
  const P policy = make_policy<P>();
  const qb::Cuts cuts = qb::quantize(source, options).cuts();
  const Bins bins = truth.bins(cuts);
  const auto page = qb::quantize(qb::Host::with_threads(3), source, cuts, {.first_row = 70});
  const qb::GradientIndex index = qb::to_gradient_index(page);
  const auto paged = qb::quantize_paged(source, {.page_bytes = page.bytes() / 3}, cuts, {.first_row = 70});
  CHECK(paged.pages().size() > 1);
  for (const std::uint64_t one_in : {1U, 3U, 1'000'000U, 0U}) {
    RowIds rows;
    for (std::uint64_t row = 70; one_in != 0 && row < 70 + page.rows(); ++row) {
      if ((one_in == 3 ? row % 3 != 2 : row * row % one_in <= 1) || row == 71) rows.push_back(row);
      if (one_in == 3 && row % 3 == 0 && row % 5 == 0) rows.insert(rows.end(), 2, row);  // As in a bootstrap sample.
    }
    check_rows(policy, paged, bins, rows, one_in == 1);
    if constexpr (P::space == qb::MemorySpace::host) {
      check_rows(policy, page, bins, rows, one_in == 1);
      check_rows(policy, index, bins, rows, one_in == 1);
      check_rows(policy, qb::to_column_matrix(index), bins, rows, one_in == 1);
    } else {
      check_rows(policy, page.to(policy), bins, rows, one_in == 1);
    }
  }
}

}  // namespace

TEST_CASE_TEMPLATE("histograms and partitions of dense tables equal a plain loop's, in every layout", P, POLICIES) {
  const std::size_t rows = 5 * (100 + thinned(3900));
  const std::vector<double> full = samples::column(samples::Shape::normal, rows * 11, 3);
  const std::vector<float> gappy = samples::table<float>(rows, 13, 4);
  for (const std::uint32_t max_bin : {256U, 1000U}) {
    check_every_layout<P>(qb::dense(full, rows, 11), Truth(full, 11), {.max_bin = max_bin});
    check_every_layout<P>(qb::dense(gappy, rows, 13), Truth(gappy, 13), {.max_bin = max_bin});
  }
  // More features than a CUDA block takes, and more bins than its shared memory holds.
  check_every_layout<P>(qb::dense(gappy, rows / 5, 65), Truth(gappy, 65), {});
  check_every_layout<P>(qb::dense(full.data(), rows, 1), Truth(std::vector(full.data(), full.data() + rows), 1),
                        {.max_bin = 20'000});
}

TEST_CASE_TEMPLATE("histograms and partitions of sparse tables equal a plain loop's, whatever an absent cell means", P,
                   POLICIES) {
  constexpr std::uint32_t cols = 40;
  std::mt19937 random(5);
  std::vector<std::uint32_t> offsets{0};
  std::vector<std::uint32_t> indices;
  std::vector<float> values;
  for (int row = 0; row < 4000; ++row) {
    for (std::uint32_t f = random() % 13; f < cols; f += 13) {
      indices.push_back(f);
      values.push_back(random() % 9 == 0 ? std::nanf("") : static_cast<float>(random() % 30) - 10);
    }
    offsets.push_back(static_cast<std::uint32_t>(indices.size()));
  }
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    std::vector<float> cells(4000 * cols, absent == qb::Absent::zero ? 0 : std::nanf(""));
    for (std::size_t row = 0; row < 4000; ++row) {
      for (std::size_t at = offsets[row]; at < offsets[row + 1]; ++at) cells[row * cols + indices[at]] = values[at];
    }
    check_every_layout<P>(qb::csr(offsets, indices, values, cols), Truth(cells, cols), {.absent = absent});
  }
}

TEST_CASE("gradients are rounded so little, and add up in any order") {
  constexpr std::size_t rows = 5000;
  const std::vector<double> raw = samples::column(samples::Shape::normal, rows, 1);
  const qb::Gradients gradients = random_gradients(rows);
  const double most = std::max(std::ranges::max(raw), -std::ranges::min(raw));
  long double exact = 0;
  qb::GradientPair forwards;
  qb::GradientPair backwards;
  double worst = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    worst = std::max(worst, std::abs(gradients.pairs()[row].gradient - raw[row]));
    exact += gradients.pairs()[row].hessian;
    forwards += gradients.pairs()[row];
    backwards += gradients.pairs()[rows - 1 - row];
  }
  CHECK(worst <= 0x1p-52 * (rows + 2) * most);
  CHECK(forwards == backwards);
  CHECK(forwards.hessian == exact);

  const auto page = qb::quantize(qb::dense(raw, rows, 1));
  RowIds all(rows);
  std::iota(all.begin(), all.end(), 0U);
  const std::size_t left = qb::partition_rows(page, {.bin = 100}, all);
  qb::GradientHistogram rest = qb::build_histogram(page, gradients);
  rest -= qb::build_histogram(page, gradients, std::span(all).first(left));
  CHECK(rest == qb::build_histogram(page, gradients, std::span(all).subspan(left)));
}

TEST_CASE("a list of rows that `partition_rows` refuses is left as it was, wherever its fault is") {
  constexpr std::size_t rows = 98'304;
  const std::vector<double> cells = samples::column(samples::Shape::normal, rows, 1);
  const auto page = qb::quantize(qb::Host::with_threads(3), qb::dense(cells, rows, 1));
  for (const std::size_t at : {std::size_t{2}, std::size_t{1024}, rows / 3, rows / 2 + 5, rows - 1}) {
    RowIds list(rows);
    std::iota(list.begin(), list.end(), 0U);
    list[at] = at == rows - 1 ? rows : at - 2;
    const RowIds before = list;
    CHECK_REFUSED(qb::partition_rows(page, {.bin = 100}, list), qb::UsageError,
                  at == rows - 1 ? "is not among" : "must not fall");
    CHECK((list == before));
  }
}

TEST_CASE_TEMPLATE("gradients, row lists and splits that do not fit are refused", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::vector<float> cells{1, 2, 3};
  const auto values = place(policy, cells);
  const auto page = qb::quantize(policy, qb::dense(cells, 3, 1));
  qb::Gradients gradients(policy);
  CHECK_REFUSED(gradients.assign(values.span(), values.span().first(1)), qb::DataError, "3 gradients but 1 hessians");
  CHECK_REFUSED(gradients.assign(values.span(), place(policy, std::vector<float>{1, std::nanf(""), 1}).span()),
                qb::DataError, "hessian of row 1");
  CHECK_REFUSED(qb::build_histogram(page, gradients), qb::UsageError, "the gradients are of 0");
  gradients.assign(values.span(), values.span());
  CHECK_REFUSED(qb::build_histogram(page, gradients, place(policy, RowIds{1, 0}).span()), qb::UsageError,
                "must not fall");
  CHECK_REFUSED(qb::build_histogram(page, gradients, place(policy, RowIds{1, 1, 1, 1}).span()), qb::UsageError,
                "4 rows are listed");
  if constexpr (P::space == qb::MemorySpace::host) {
    CHECK_REFUSED(qb::build_histogram(page, gradients, std::nullopt, std::array{0U, 0U}), qb::UsageError, "must rise");
    CHECK_REFUSED(qb::build_histogram(page, gradients, std::nullopt, std::array{1U}), qb::UsageError, "no feature 1");
  }
  CHECK_REFUSED(qb::build_histogram(page, gradients, place(policy, RowIds{3}).span()), qb::UsageError,
                "row 3 is not among");
  auto rows = place(policy, RowIds{0});
  CHECK_REFUSED(qb::partition_rows(page, {.bin = 4}, rows.span()), qb::UsageError, "beyond the 3");
  CHECK_REFUSED(qb::partition_rows(page, {.feature = 1}, rows.span()), qb::UsageError, "feature");
  qb::GradientHistogram other(qb::Cuts::from_values({{1}}));
  CHECK_REFUSED(other += qb::build_histogram(page, gradients), qb::UsageError, "different bins");
}
