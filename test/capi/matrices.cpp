// Matrices and cuts, in memory and on disk.

#include "fixture.hpp"

using namespace c_fixture;

TEST_CASE_TEMPLATE("a matrix has the rule's cuts, and the same bins in every layout", P, POLICIES) {
  const P policy = make_policy<P>();
  const Table<P> table(policy, 3000, 1);
  const Truth truth(table.cells, table.cols);
  const Source source({table.batch(0, 1000), table.batch(1000, 2000)});
  const Matrix matrix = create(source, options_for(policy));
  const CutsHandle cuts = cuts_from(matrix.get());
  for (std::size_t f = 0; f < table.cols; ++f) {
    CHECK((numeric_cuts(cuts.get(), f) == oracle::Distribution(truth.column(f)).cuts(256)));
  }
  const Bins expected = expected_bins(truth, cuts.get());
  CHECK(info_of(matrix.get()).device == options_for(policy).device);
  CHECK(info_of(matrix.get()).layouts == QB_ELLPACK);
  CHECK((index_bins(matrix.get()) == expected));
  CHECK((column_bins(matrix.get()) == expected));
  REQUIRE_OK(qb_matrix_drop(matrix.get(), QB_ELLPACK));
  CHECK(info_of(matrix.get()).layouts == QB_GRADIENT_INDEX + QB_COLUMN_MATRIX);
  check_failure(qb_matrix_drop(matrix.get(), QB_GRADIENT_INDEX), QB_ERROR_USAGE, "must keep");
  CHECK((ellpack_bins(policy, matrix.get()) == expected));
  qb::Buffer<std::uint32_t, P> unpacked(policy, expected.size());
  REQUIRE_OK(qb_matrix_unpack(matrix.get(), unpacked.data(), QB_UINT32, unpacked.size()));
  CHECK((unpacked.to_vector() == expected));
  check_failure(qb_matrix_unpack(matrix.get(), unpacked.data(), QB_UINT32, 7), QB_ERROR_USAGE, "has 7 elements");
  std::uint64_t present = 0;
  REQUIRE_OK(qb_matrix_count_present(matrix.get(), &present));
  CHECK(present == expected.size() - std::ranges::count(expected, M));

  const std::uint64_t last = 2999;
  qb_matrix* subset = nullptr;
  REQUIRE_OK(qb_matrix_subset(matrix.get(), &last, 1, &subset));
  Bins raw(table.cols);
  REQUIRE_OK(qb_cuts_bin_row(cuts.get(), &table.cells[last * table.cols], QB_FLOAT32, table.cols, raw.data()));
  CHECK((ellpack_bins(policy, subset) == raw));
  CHECK(metadata_of(subset).labels[0] == 2999);
  CHECK(metadata_of(subset).weights == nullptr);
  qb_matrix_free(subset);
}

TEST_CASE_TEMPLATE("saved cuts bin a source that can be read only once", P, POLICIES) {
  const P policy = make_policy<P>();
  const Table<qb::Host> train(qb::Host(), 500, 1);
  const CutsHandle cuts = cuts_from(create(Source({train.batch(0, 500)}), QB_INIT(qb_options)).get());
  std::size_t length = 0;
  REQUIRE_OK(qb_cuts_to_bytes(cuts.get(), nullptr, 0, &length));
  std::vector<char> bytes(length);
  check_failure(qb_cuts_to_bytes(cuts.get(), bytes.data(), 9, &length), QB_ERROR_USAGE, "the buffer has 9");
  REQUIRE_OK(qb_cuts_to_bytes(cuts.get(), bytes.data(), length, &length));
  qb_cuts* loaded = nullptr;
  CHECK(qb_cuts_from_bytes(bytes.data(), length - 1, &loaded) == QB_ERROR_FORMAT);
  REQUIRE_OK(qb_cuts_from_bytes(bytes.data(), length, &loaded));

  const Table<P> valid(policy, 800, 2);
  Source source({valid.batch(0, 800)});
  source.calls.reset = nullptr;
  qb_options options = options_for(policy);
  qb_matrix* none = nullptr;
  check_failure(qb_matrix_create(&source.calls, &options, &none), QB_ERROR_USAGE, "needs a reset callback");
  options.reference = loaded;
  options.max_bin = 16;
  check_failure(qb_matrix_create(&source.calls, &options, &none), QB_ERROR_USAGE, "made with 256");
  options.max_bin = 0;
  options.exact = 1;
  check_failure(qb_matrix_create(&source.calls, &options, &none), QB_ERROR_USAGE, "a reference brings its own");
  options.exact = 0;
  CHECK((index_bins(create(source, options).get()) == expected_bins(Truth(valid.cells, valid.cols), cuts.get())));
  qb_cuts_free(loaded);
}

TEST_CASE_TEMPLATE("rows are encoded where they are", P, POLICIES) {
  const P policy = make_policy<P>();
  const Table<P> table(policy, 300, 1);
  const Source source({table.batch(0, 100), table.batch(100, 200)});
  const CutsHandle cuts = cuts_from(create(source, options_for(policy)).get());
  qb::Buffer<float, P> out(policy, table.cells.size());
  std::uint64_t rows = 0;
  REQUIRE_OK(qb_cuts_encode(cuts.get(), &source.calls, out.data(), QB_FLOAT32, out.size(), &rows));
  CHECK(rows == 300);
  const auto same = [](float one, float two) { return one == two || (std::isnan(one) && std::isnan(two)); };
  CHECK(std::ranges::equal(out.to_vector(), table.cells, same));
}

TEST_CASE_TEMPLATE("columns bring nulls, strings, names, missing values and weighted groups", P, POLICIES) {
  const std::vector<std::int64_t> sizes{1, 2, 3, 4, -1};
  const std::vector<std::uint8_t> codes{0, 1, 0, 0, 1};
  const std::vector<const char*> trees{"oak", "elm"};
  const std::vector<const char*> names{"size", "tree"};
  const std::vector<int> ids{7, 7, 7, 9, 9};
  const std::uint8_t validity = 0b11011;
  const Source source({[&](qb_batch* batch) {
    qb_column column = QB_INIT(qb_column);
    column.rows = 5;
    column.values = sizes.data();
    column.type = QB_INT64;
    qb_batch_add_column(batch, &column);
    column.values = codes.data();
    column.type = QB_UINT8;
    column.validity = &validity;
    column.dictionary = trees.data();
    column.dictionary_size = 2;
    qb_batch_add_column(batch, &column);
    qb_batch_set_names(batch, names.data(), 2);
    qb_batch_set_field(batch, QB_GROUP_IDS, ids.data(), QB_INT32, 5, 1);
  }});
  const P policy = make_policy<P>();
  const std::vector<double> group_weights{1, 3};
  qb_options options = options_for(policy);
  options.max_bin = 2;
  options.missing = &sizes.back();
  options.missing_count = 1;
  options.missing_type = QB_INT64;
  options.group_weights = group_weights.data();
  options.group_weight_count = 2;
  const Matrix matrix = create(source, options);
  CHECK((index_bins(matrix.get()) == Bins{0, 1, 0, 0, 0, M, 1, 1, M, 0}));
  CHECK(metadata_of(matrix.get()).group_offsets[1] == 3);
  CHECK(metadata_of(matrix.get()).group_weights[1] == 3);
  const CutsHandle cuts = cuts_from(matrix.get());
  const char* text = nullptr;
  REQUIRE_OK(qb_cuts_get_name(cuts.get(), 1, &text));
  CHECK(text == std::string("tree"));
  REQUIRE_OK(qb_cuts_get_text(cuts.get(), 1, 0, &text));
  CHECK(text == std::string("elm"));
  std::uint32_t bin = 0;
  REQUIRE_OK(qb_cuts_bin_text(cuts.get(), 1, "fir", &bin));
  CHECK(bin == QB_MISSING_BIN);
}

TEST_CASE("sparse rows are binned under the caller's own cuts") {
  const std::vector<std::uint64_t> ends{0, 2};
  const std::vector<float> points{1, 5};
  qb_options options = QB_INIT(qb_options);
  options.absent_is_zero = 1;
  qb_cuts* cuts = nullptr;
  REQUIRE_OK(qb_cuts_from_values(ends.data(), 1, points.data(), QB_FLOAT32, &options, &cuts));
  const std::vector<int> offsets{0, 0, 1, 2};
  std::vector<int> indices{0, 0};
  const std::vector<double> values{3, 7};
  const qb_csr csr{sizeof(csr), 3, 1, 2, offsets.data(), indices.data(), values.data(), QB_INT32, QB_INT32, QB_FLOAT64};
  const Source source({[&](qb_batch* batch) { qb_batch_set_csr(batch, &csr); }});
  options.reference = cuts;
  CHECK((index_bins(create(source, options).get()) == Bins{0, 1, 2}));
  indices[1] = 4;
  qb_matrix* none = nullptr;
  check_failure(qb_matrix_create(&source.calls, &options, &none), QB_ERROR_DATA, "row 2: column index 4");
  qb_cuts_free(cuts);
}

TEST_CASE_TEMPLATE("pages on disk equal the matrix in memory", P, POLICIES) {
  const P policy = make_policy<P>();
  const Table<qb::Host> table(qb::Host(), 3000, 3);
  const qb_options options = options_for(policy);
  const Matrix whole = create(Source({table.batch(0, 3000)}), options);
  const CutsHandle cuts = cuts_from(whole.get());
  const Bins expected = expected_bins(Truth(table.cells, table.cols), cuts.get());
  const TempFolder folder;
  const std::string path = folder / "table.qbin";
  const qb_store_options store{sizeof(store), path.c_str(), folder.path().c_str(), 0, 16'384};
  for (const int way : {0, 1, 2}) {
    INFO("replayed, spilled, or under a reference: ", way);
    Source source({table.batch(0, 1234), table.batch(1234, 1766)});
    qb_options own = options;
    if (way > 0) source.calls.reset = nullptr;
    if (way == 2) own.reference = cuts.get();
    qb_paged* paged = nullptr;
    REQUIRE_OK(qb_paged_create(&source.calls, &own, &store, &paged));
    qb_paged_free(paged);
    REQUIRE_OK(qb_paged_open(path.c_str(), &options, &paged));
    qb_info info = QB_INIT(qb_info);
    REQUIRE_OK(qb_paged_get_info(paged, &info));
    CHECK(info.pages > 2);
    Bins read;
    for (std::uint64_t index = 0; index < info.pages; ++index) {
      qb_matrix* page = nullptr;
      REQUIRE_OK(qb_paged_read(paged, index, &page));
      const Bins bins = ellpack_bins(policy, page);
      CHECK((column_bins(page) == bins));
      CHECK(metadata_of(page).labels[0] == info_of(page).first_row);
      read.insert(read.end(), bins.begin(), bins.end());
      qb_matrix_free(page);
    }
    CHECK((read == expected));
    Bins swept;
    const auto visit = [](void* user, const qb_matrix* page) {
      for (const std::uint32_t bin : index_bins(page)) static_cast<Bins*>(user)->push_back(bin);
      return 0;
    };
    REQUIRE_OK(qb_paged_for_each(paged, visit, &swept));
    CHECK((swept == expected));
    qb_matrix* none = nullptr;
    CHECK(qb_paged_read(paged, info.pages, &none) == QB_ERROR_USAGE);
    qb_paged_free(paged);
  }
  qb_paged* none = nullptr;
  check_failure(qb_paged_open((folder / "absent.qbin").c_str(), nullptr, &none), QB_ERROR_IO, "absent.qbin");
}

TEST_CASE_TEMPLATE("passes are compared, unless the source is said to be stable", P, POLICIES) {
  const P policy = make_policy<P>();
  const Table<P> table(policy, 200, 3);
  std::size_t pass = 0;
  const Source moving({[&](qb_batch* out) { table.batch(100 * (pass++ % 2), 100)(out); }});
  qb_options options = options_for(policy);
  qb_matrix* matrix = nullptr;
  check_failure(qb_matrix_create(&moving.calls, &options, &matrix), QB_ERROR_DATA, "pass");
  options.stable_source = 1;
  CHECK(info_of(create(moving, options).get()).rows == 100);
}

TEST_CASE_TEMPLATE("a source that is said to be one batch is asked once, and gets the cuts of a borrowed table", P,
                   POLICIES) {
  const P policy = make_policy<P>();
  const Table<P> table(policy, 20'000, 4);
  const qb::Cuts expected =
      qb::quantize(policy, resident(policy, qb::dense(table.placed.data(), 20'000, table.cols))).cuts();
  Source source({table.batch(0, 20'000)});
  source.calls.reset = nullptr;
  qb_options options = options_for(policy);
  options.single_batch = 1;
  const Matrix matrix = create(source, options);
  const CutsHandle cuts = cuts_from(matrix.get());
  for (std::size_t f = 0; f < table.cols; ++f) CHECK((numeric_cuts(cuts.get(), f) == cuts_of(expected, f)));
  CHECK((ellpack_bins(policy, matrix.get()) == expected_bins(Truth(table.cells, table.cols), cuts.get())));

  qb_paged* paged = nullptr;
  check_failure(qb_paged_create(&source.calls, &options, nullptr, &paged), QB_ERROR_USAGE, "no batch");
  source.done = 0;
  REQUIRE_OK(qb_paged_create(&source.calls, &options, nullptr, &paged));
  qb_info info = QB_INIT(qb_info);
  CHECK((qb_paged_get_info(paged, &info) == QB_OK && info.rows == 20'000));
  qb_paged_free(paged);
}

TEST_CASE_TEMPLATE("a histogram has the sums of each bin's rows", P, POLICIES) {
  constexpr std::size_t rows = 3000;
  const P policy = make_policy<P>();
  const Table<P> table(policy, rows, 5);
  const Matrix matrix = create(Source({table.batch(0, rows)}), options_for(policy));
  const CutsHandle cuts = cuts_from(matrix.get());
  qb_cuts_view view = QB_INIT(qb_cuts_view);
  REQUIRE_OK(qb_cuts_get_view(cuts.get(), &view));
  const Bins bins = expected_bins(Truth(table.cells, table.cols), cuts.get());
  const auto halves = place(policy, std::vector<double>(rows, 0.5));
  for (const std::size_t step : {1, 3}) {
    std::vector<std::uint64_t> listed;
    std::vector<double> expected(2 * (view.offsets[table.cols] + 1));
    for (std::size_t row = 0; row < rows; row += step) {
      listed.push_back(row);
      for (std::size_t f = 0; f <= table.cols; ++f) {
        const std::uint32_t bin = f == table.cols ? 0 : bins[row * table.cols + f];
        if (bin == M) continue;
        expected[2 * (view.offsets[f] + bin)] += static_cast<double>(row);
        expected[2 * (view.offsets[f] + bin) + 1] += 0.5;
      }
    }
    const auto placed = place(policy, listed);
    std::vector<double> sums(expected.size());
    const auto histogram = [&](qb_type type, std::size_t capacity) {
      return qb_matrix_histogram(matrix.get(), table.labels.data(), halves.data(), type,
                                 step == 1 ? nullptr : placed.data(), listed.size(), sums.data(), capacity);
    };
    REQUIRE_OK(histogram(QB_FLOAT64, sums.size()));
    CHECK((sums == expected));
    check_failure(histogram(QB_FLOAT64, sums.size() - 1), QB_ERROR_USAGE, "room");
    check_failure(histogram(QB_INT32, sums.size()), QB_ERROR_USAGE, "QB_FLOAT32");
  }
}
