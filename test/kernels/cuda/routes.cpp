// Whole calls on the device's own routes. A small scratch makes short tables take those that are for tall ones.

#include <list>

#include "support/test.hpp"

using namespace testing;

namespace {

qb::Cuda with_small_scratch() { return qb::Cuda::with_own_stream({.scratch_bytes = std::size_t{2} << 20U}); }

}  // namespace

TEST_CASE("the table's missing values and a column's own are left out by the kernels for floats<Cuda>") {
  constexpr std::size_t rows = 70'003;
  constexpr std::size_t cols = 5;
  const qb::Cuda gpu = with_small_scratch();
  std::vector<float> cells = samples::table<float>(rows, cols, 1);
  for (std::size_t i = 0; i < cells.size(); i += 7) cells[i] = static_cast<float>(900 + i % 3);
  const auto placed = place(gpu, cells);
  const auto table = resident(gpu, qb::dense(placed.data(), rows, cols));
  for (const bool in_all : {true, false}) {
    if (!in_all && thinning() > 1) break;
    Truth truth(cells, cols);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const bool own = (i % cols == 0 && cells[i] == 900) || (i % cols == 4 && (cells[i] == 900 || cells[i] == 901));
      if (own || (in_all && cells[i] == 902)) truth.cells[i] = std::nanl("");
    }
    qb::Options options{.per_feature = {{.feature = 0, .missing = {900}}, {.feature = 4, .missing = {900, 901}}}};
    if (in_all) options.missing = {902};
    // The passes over a list are compared.
    for (const auto& page : {qb::quantize(gpu, table, options), qb::quantize(gpu, std::list{table}, options)}) {
      CHECK(truth.breach(page.cuts()) == "");
      CHECK((bins_of(page) == truth.bins(page.cuts())));
      CHECK((bins_of(qb::quantize(gpu, table, page.cuts())) == bins_of(page)));
    }
    options.exact = true;
    CHECK(truth.departure_from_rule(qb::quantize(make_policy<qb::Cuda>(), table, options).cuts()) == "");
  }
}

TEST_CASE("exact mode sorts a table that stays on the device, a few columns at a time<Cuda>") {
  constexpr std::size_t rows = 20'000;
  constexpr std::size_t cols = 13;
  const qb::Cuda gpu = with_small_scratch();
  const std::vector<float> cells = samples::table<float>(rows, cols, 2);
  const auto placed = place(gpu, cells);
  const std::vector batches{resident(gpu, qb::dense(placed.data(), 4003, cols)),
                            resident(gpu, qb::dense(placed.data() + 4003 * cols, rows - 4003, cols))};
  for (const std::uint32_t bins : {7, 1000}) {
    const qb::Cuts cuts = qb::quantize(gpu, batches, {.max_bin = bins, .exact = true}).cuts();
    CHECK(Truth(cells, cols).departure_from_rule(cuts) == "");
    CHECK((cuts == qb::quantize(qb::dense(cells, rows, cols), {.max_bin = bins, .exact = true}).cuts()));
  }
}

TEST_CASE("capped categories are weighed as on the host, in columns of any width and in pieces<Cuda>") {
  constexpr std::size_t rows = 40'000;
  std::vector<std::int32_t> narrow;
  std::vector<std::int32_t> codes;
  std::vector<double> wide;
  for (const std::uint64_t i : samples::permutation(rows, 3)) {
    narrow.push_back(static_cast<std::int32_t>(i * i % 1009) - 500);
    codes.push_back(narrow.back() + 500);
    wide.push_back(i % 11 == 0 ? std::nan("") : static_cast<double>(i % 40 * (i % 7)) / 4);
  }
  const auto quantize = [&](const auto& policy, const std::vector<double>& weights) {
    const auto first = place(policy, narrow);
    const auto second = place(policy, wide);
    const auto third = place(policy, codes);
    const auto row_weights = place(policy, weights);
    const std::vector<qb::ColumnView> columns{
        {qb::ArrayView::of(first.span())}, {qb::ArrayView::of(second.span())}, {qb::ArrayView::of(third.span())}};
    const qb::TypedBatch<qb::BatchLayout::columns> batch({.rows = rows, .cols = 3, .columns = columns});
    return qb::quantize(policy, resident(policy, batch.with_weights(row_weights.span())),
                        {.categorical = {0, 1, 2}, .max_categories = 20})
        .cuts();
  };
  for (const std::vector<double>& weights : {std::vector<double>(), samples::weights(rows, 4)}) {
    const qb::Cuts expected = quantize(qb::Host(), weights);
    CHECK((quantize(with_small_scratch(), weights) == expected));
    CHECK((quantize(make_policy<qb::Cuda>(), weights) == expected));
  }
}

TEST_CASE("caps keep the special and the heaviest categories, and the lowest of those that tie<Cuda>") {
  const std::size_t rows = thinning() > 1 ? 2000 : 30'000;
  constexpr std::size_t cols = 4;
  std::vector<float> cells;
  std::vector<double> tenths;
  for (const std::uint64_t i : samples::permutation(rows, 7)) {
    for (const std::uint64_t category : {i / 2, i * i / rows, i % 21, rows - i * i / (rows / 4) % rows}) {
      cells.push_back(static_cast<float>(category) - 3);
    }
    tenths.push_back(static_cast<double>(i % 21 < 3 ? 0 : i % 4) / 10);
  }
  const auto gpu = make_policy<qb::Cuda>();
  const auto placed = place(gpu, cells);
  for (const std::vector<double>& weights : {std::vector<double>(), tenths}) {
    for (const std::uint32_t cap : {3, 20, 700}) {
      const qb::Options options{.categorical = {0, 1, 2, 3},
                                .per_feature = {{.feature = 1, .special = {-2, 1e6}}, {.feature = 2, .special = {50}}},
                                .max_categories = cap};
      const auto page =
          qb::quantize(gpu, resident(gpu, qb::dense(placed.data(), rows, cols).with_weights(weights)), options);
      const auto expected = qb::quantize(qb::dense(cells, rows, cols).with_weights(weights), options);
      CHECK((page.cuts() == expected.cuts()));
      CHECK((bins_of(page) == bins_of(expected)));
      // A sketch chooses from its summaries, until they are stored. Hessians play no part.
      const auto table =
          resident(gpu, qb::dense(placed.data(), rows, cols).with_weights(weights).with_hessians(tenths));
      auto sketch = qb::sketch(gpu, table, options);
      CHECK(qb::make_cuts(sketch).same_bins(expected.cuts()));
      CHECK(qb::make_cuts(qb::Sketch(qb::Host(), sketch.snapshot())).same_bins(expected.cuts()));
      CHECK(qb::quantize(gpu, table, options).cuts().same_bins(expected.cuts()));
    }
  }
}

TEST_CASE("a single batch that is sorted gets the rule's own cuts, dense or sparse<Cuda>") {
  const std::size_t rows = thinning() > 1 ? 1200 : 9000;
  constexpr std::size_t cols = 40;
  const std::vector<float> cells = samples::table<float>(rows, cols, 8);
  std::vector<std::int32_t> offsets;
  std::vector<std::int32_t> indices;
  for (std::size_t row = 0; row <= rows; ++row) offsets.push_back(static_cast<std::int32_t>(row * cols));
  for (std::size_t i = 0; i < cells.size(); ++i) indices.push_back(static_cast<std::int32_t>(i % cols));
  std::vector<double> weights;
  for (std::size_t row = 0; row < rows; ++row) weights.push_back(static_cast<double>(row * row % 13) / 8);
  const qb::Cuda gpu = with_small_scratch();  // So that the columns take several sorts.
  const auto table = qb::dense(cells, rows, cols);
  const auto placed = place(gpu, cells);
  const auto placed_offsets = place(gpu, offsets);
  const auto placed_indices = place(gpu, indices);
  const auto dense = resident(gpu, qb::dense(placed.data(), rows, cols));
  const auto sparse = resident(gpu, qb::csr(placed_offsets.span(), placed_indices.span(), placed.span(), cols));
  for (const std::uint32_t bins : {256, 1000}) {
    const Truth truth(cells, cols);
    for (const auto& page : {qb::quantize(gpu, dense, {.max_bin = bins}), qb::quantize(gpu, sparse, {.max_bin = bins}),
                             qb::quantize(make_policy<qb::Cuda>(), table, {.max_bin = bins})}) {
      CHECK(truth.departure_from_rule(page.cuts()) == "");
      CHECK((bins_of(page) == truth.bins(page.cuts())));
    }
    const qb::Cuts weighted = qb::quantize(gpu, dense.with_weights(weights), {.max_bin = bins}).cuts();
    CHECK(Truth(cells, cols, weights).departure_from_rule(weighted) == "");
  }
}

TEST_CASE("short batches of a list are joined, wherever they are and however they are laid out<Cuda>") {
  const std::size_t rows = thinning() > 1 ? 3600 : 30'000;
  constexpr std::size_t cols = 5;
  constexpr std::size_t count = 60;
  const std::vector<float> cells = samples::table<float>(rows, cols, 9);
  std::vector<float> transposed(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) transposed[i % cols * rows + i / cols] = cells[i];
  std::vector<std::int16_t> numbers(2 * rows);  // Labels in pairs, or weights.
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<std::int16_t>(i * i % 11);
  const auto gpu = make_policy<qb::Cuda>();
  const auto placed = place(gpu, cells);
  const auto placed_transposed = place(gpu, transposed);
  const auto placed_numbers = place(gpu, numbers);

  // The batches come in a shuffled order, so that none follows the one before it in memory.
  const auto batches_of = [&](const float* by_rows, const float* by_columns, std::span<const std::int16_t> own) {
    std::vector<qb::TypedBatch<qb::BatchLayout::dense, qb::MemorySpace::host, true>> batches;
    for (const std::uint64_t part : samples::permutation(count, 10)) {
      const std::size_t first = part * part * rows / (count * count);
      const std::size_t length = (part + 1) * (part + 1) * rows / (count * count) - first;
      const auto batch = by_columns != nullptr && part % 3 == 0
                             ? qb::dense(by_columns + first, length, cols, {1, static_cast<std::int64_t>(rows)})
                             : qb::dense(by_rows + first * cols, length, cols);
      batches.push_back(
          batch.with_labels(own.subspan(2 * first, 2 * length), 2).with_weights(own.subspan(first, length)));
    }
    return batches;
  };
  const auto on_device = [&](std::span<const std::int16_t> own) {
    std::vector<qb::TypedBatch<qb::BatchLayout::dense, qb::MemorySpace::device, true>> batches;
    for (const auto& batch : batches_of(placed.data(), placed_transposed.data(), own)) {
      batches.push_back(resident(gpu, batch));
    }
    return batches;
  };
  const auto expected = qb::quantize_matrix(batches_of(cells.data(), nullptr, numbers), {.exact = true});
  const auto check = [&](const auto& batches) {
    // With the small scratch they make two batches, and the host's are sent again for each pass.
    for (const qb::Cuda& policy : {gpu, qb::Cuda::with_own_stream({.scratch_bytes = 2U << 20U, .cache_bytes = 0})}) {
      const auto matrix = qb::quantize_matrix(policy, batches, {.exact = true});
      CHECK((matrix.cuts() == expected.cuts()));
      CHECK((bins_of(*matrix.ellpack()) == bins_of(*expected.ellpack())));
      CHECK((matrix.metadata().arrays() == expected.metadata().arrays()));
    }
    // Only a single batch has no error without being asked for that.
    CHECK((qb::quantize(gpu, batches).cuts() == expected.cuts()));
  };
  check(batches_of(cells.data(), nullptr, numbers));
  check(batches_of(cells.data(), transposed.data(), numbers));
  check(on_device(numbers));
  check(on_device(placed_numbers.span()));
}

TEST_CASE("a group id that comes back is found, however long the ids have risen on the device<Cuda>") {
  const auto gpu = make_policy<qb::Cuda>();
  const auto cells = place(gpu, std::vector<float>(3));
  const auto push = [&](qb::MetadataBuilder& builder, const std::vector<int>& ids) {
    const auto placed = place(gpu, ids);
    builder.push(gpu, resident(gpu, qb::dense(cells.data(), 3, 1).with_groups(placed.span())).view());
  };
  for (const bool taken : {false, true}) {
    qb::MetadataBuilder builder;
    push(builder, {2, 2, 4});
    push(builder, {4, 6, 6});
    if (taken) CHECK((builder.take().arrays().group_ids == std::vector<std::int64_t>{2, 4, 6}));
    CHECK_REFUSED(push(builder, {6, 7, 4}), qb::DataError, "row 8: an earlier group's id comes back");
    push(builder, {6, 3, 7});
    CHECK_REFUSED(push(builder, {7, 8, 3}), qb::DataError, "row 11: an earlier group's id comes back");
    CHECK(builder.finish().groups() == (taken ? 3 : 5));
  }
}
