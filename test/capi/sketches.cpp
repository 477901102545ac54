// Sketches, settings for each feature, new cuts for hessians, folds and drift.

#include <array>

#include "fixture.hpp"

using namespace c_fixture;

namespace {

using SketchHandle = std::unique_ptr<qb_sketch, void (*)(qb_sketch*)>;

SketchHandle sketch_of(const Source& source, const qb_options& options) {
  qb_sketch* sketch = nullptr;
  REQUIRE_OK(qb_sketch_create(&options, &sketch));
  SketchHandle handle(sketch, qb_sketch_free);
  REQUIRE_OK(qb_sketch_push(sketch, &source.calls));
  return handle;
}

/// Frees the handle.
qb::Cuts taken(qb_cuts* cuts) {
  const CutsHandle handle(cuts, qb_cuts_free);
  std::size_t length = 0;
  REQUIRE_OK(qb_cuts_to_bytes(cuts, nullptr, 0, &length));
  std::vector<std::byte> bytes(length);
  REQUIRE_OK(qb_cuts_to_bytes(cuts, bytes.data(), bytes.size(), &length));
  return qb::cuts_from_bytes(bytes);
}

}  // namespace

TEST_CASE_TEMPLATE("sketches merge, pass through bytes, and make cuts within their error", P, POLICIES) {
  const P policy = make_policy<P>();
  const Table<P> table(policy, 12'000, 7);
  const qb_options options = options_for(policy);
  const SketchHandle first = sketch_of(Source({table.batch(0, 5000)}), options);
  std::size_t length = 0;
  REQUIRE_OK(qb_sketch_to_bytes(first.get(), nullptr, 0, &length));
  std::vector<std::byte> bytes(length);
  REQUIRE_OK(qb_sketch_to_bytes(first.get(), bytes.data(), length, &length));
  qb_sketch* resumed = nullptr;
  REQUIRE_OK(qb_sketch_from_bytes(bytes.data(), length, &options, &resumed));
  const SketchHandle all(resumed, qb_sketch_free);
  REQUIRE_OK(qb_sketch_merge(resumed, sketch_of(Source({table.batch(5000, 7000)}), options).get()));
  std::uint64_t rows = 0;
  qb_cuts* cuts = nullptr;
  REQUIRE_OK(qb_sketch_get_rows(resumed, &rows));
  REQUIRE_OK(qb_sketch_make_cuts(resumed, 0, &cuts));
  CHECK(rows == 12'000);
  CHECK(Truth(table.cells, table.cols).breach(taken(cuts)) == "");

  check_failure(qb_sketch_make_cuts(resumed, 300, &cuts), QB_ERROR_USAGE, "from a sketch made for 256");
  check_failure(qb_sketch_merge(resumed, nullptr), QB_ERROR_USAGE, "other is null");
  check_failure(qb_sketch_from_bytes(bytes.data(), length - 1, nullptr, &resumed), QB_ERROR_FORMAT, "damaged");
  qb_options exact = options;
  exact.exact = 1;
  check_failure(qb_sketch_create(&exact, &resumed), QB_ERROR_USAGE, "none of exact");
}

TEST_CASE_TEMPLATE("both ways to resketch follow the hessians", P, POLICIES) {
  const P policy = make_policy<P>();
  const Table<P> table(policy, 6000, 8);
  const Source source({table.batch(0, 1000), table.batch(1000, 5000)});
  const std::vector<double> hessians = samples::weights(6000, 9);
  const Truth truth(table.cells, table.cols, hessians);
  const qb_options options = options_for(policy);
  qb_cuts* cuts = nullptr;
  REQUIRE_OK(qb_resketch(&source.calls, place(policy, hessians).data(), QB_FLOAT64, 6000, &options, &cuts));
  CHECK(truth.breach(taken(cuts)) == "");
  qb_sorted_columns* columns = nullptr;
  REQUIRE_OK(qb_sorted_columns_create(&source.calls, &options, &columns));
  REQUIRE_OK(qb_sorted_columns_resketch(columns, hessians.data(), QB_FLOAT64, 6000, nullptr, &cuts));
  CHECK(truth.breach(taken(cuts)) == "");
  check_failure(qb_sorted_columns_resketch(columns, hessians.data(), QB_FLOAT64, 10, nullptr, &cuts), QB_ERROR_DATA,
                "10 hessians");
  qb_sorted_columns_free(columns);
}

TEST_CASE("folds hold out every row once, and can be compared") {
  const Table<qb::Host> table(qb::Host(), 90, 1);
  const Matrix whole = create(Source({table.batch(0, 90)}), QB_INIT(qb_options));
  qb_fold_options options = QB_INIT(qb_fold_options);
  options.folds = 3;
  qb_matrix* train = nullptr;
  qb_matrix* test = nullptr;
  std::vector<double> held_out;
  for (std::uint32_t index = 0; index < 3; ++index) {
    REQUIRE_OK(qb_matrix_make_fold(whole.get(), index, &options, &train, &test));
    const std::array owners{Matrix(train, qb_matrix_free), Matrix(test, qb_matrix_free)};
    REQUIRE((info_of(train).rows == 60 && info_of(test).rows == 30));
    held_out.insert(held_out.end(), metadata_of(test).labels, metadata_of(test).labels + 30);
    std::array<double, 13> psi{};
    REQUIRE_OK(qb_matrix_compare(train, test, 13, psi.data()));
    CHECK((psi[0] > 0 && psi[3] == 0));  // The fourth column is constant.
    check_failure(qb_matrix_compare(train, test, 12, psi.data()), QB_ERROR_USAGE, "room for 12");
  }
  CHECK(!std::ranges::is_sorted(held_out));
  std::ranges::sort(held_out);
  CHECK(held_out == table.labels.to_vector());
  check_failure(qb_matrix_make_fold(whole.get(), 3, &options, &train, &test), QB_ERROR_USAGE, "no fold 3");
  CHECK((train == nullptr && test == nullptr));
}

TEST_CASE("each feature takes its own settings") {
  static constexpr std::array<std::uint16_t, 4> scores{0x3f80, 0x4000, 0x4040, 0x4080};  // 1 to 4, as bfloat16.
  static constexpr std::array<std::int8_t, 4> codes{0, 1, 2, 3};
  static constexpr std::array towns{"c", "b", "n/k", "a"};
  const Source source({[](qb_batch* batch) {
    qb_column column = QB_INIT(qb_column);
    column.rows = 4;
    column.values = scores.data();
    column.type = QB_BFLOAT16;
    qb_batch_add_column(batch, &column);
    column.values = codes.data();
    column.type = QB_INT8;
    column.dictionary = towns.data();
    column.dictionary_size = 4;
    qb_batch_add_column(batch, &column);
  }});
  std::array own{QB_INIT(qb_feature_options), QB_INIT(qb_feature_options)};
  const std::array values{1, 3};
  qb_feature_options& score = own[0];
  qb_feature_options& town = own[1];
  score.max_bin = 3;
  score.type = QB_INT32;
  score.missing = values.data();
  score.special = &values[1];
  town.feature = 1;
  town.missing_words = &towns[2];
  score.missing_count = score.special_count = town.missing_word_count = 1;
  qb_options options = QB_INIT(qb_options);
  options.per_feature = own.data();
  options.per_feature_count = 2;
  options.max_categories = 2;
  const Matrix matrix = create(source, options);
  CHECK(index_bins(matrix.get()) == Bins{M, 1, 0, 1, 1, M, 2, 0});

  const CutsHandle cuts = cuts_from(matrix.get());
  std::int32_t pooled = 0;
  REQUIRE_OK(qb_cuts_is_pooled(cuts.get(), 1, &pooled));
  CHECK(pooled == 1);
  std::array<char, 1000> sql{};
  std::size_t length = 0;
  const qb_sql_options where{sizeof(where), "t", "s", nullptr, 0};
  REQUIRE_OK(qb_cuts_to_sql(cuts.get(), &where, sql.data(), sql.size(), &length));
  CHECK(std::string_view(sql.data(), length - 1).ends_with("FROM \"s\".\"t\" AS t\n"));
}
