// test/python/conformance sends many more tables through these calls.

#include "fixture.hpp"

using namespace c_fixture;

TEST_CASE("a file is a source, whose classes and warnings reach the caller") {
  const testing::TempFolder folder;
  const std::string file = folder.write("a.csv", "y;x\nyes;2,5\nno;1,5\n");
  const char* path = file.c_str();
  std::string warning;
  const std::array<const char*, 5> reading{"labels", "y", "decimal", ",", nullptr};
  qb_table_options options = QB_INIT(qb_table_options);
  options.reading = reading.data();
  options.warn = [](void* user, const char* text) { *static_cast<std::string*>(user) = text; };
  options.warn_user = &warning;
  qb_table* table = nullptr;
  REQUIRE_OK(qb_table_open(&path, 1, &options, &table));
  CHECK(warning.find(R"("no" = 0, "yes" = 1)") != std::string::npos);
  const char* word = nullptr;
  REQUIRE_OK(qb_table_get_class(table, 0, 1, &word));
  CHECK(std::string(word) == "yes");
  REQUIRE_OK(qb_table_get_class(table, 0, 2, &word));
  CHECK(word == nullptr);

  qb_source source = QB_INIT(qb_source);
  REQUIRE_OK(qb_table_get_source(table, &source));
  qb_matrix* matrix = nullptr;
  REQUIRE_OK(qb_matrix_create(&source, nullptr, &matrix));
  CHECK(index_bins(matrix) == Bins{1, 0});
  qb_matrix_free(matrix);
  const std::array twice{path, path};
  qb_table* both = nullptr;
  qb_source parts = QB_INIT(qb_source);
  qb_options hasty = QB_INIT(qb_options);
  hasty.single_batch = 1;
  REQUIRE_OK(qb_table_open(twice.data(), 2, &options, &both));
  REQUIRE_OK(qb_table_get_source(both, &parts));
  REQUIRE_OK(qb_matrix_create(&parts, &hasty, &matrix));
  CHECK(index_bins(matrix) == Bins{1, 0, 1, 0});
  qb_matrix_free(matrix);
  qb_table_free(both);
  std::ignore = folder.write("a.csv", "y;x\nyes;2,5\nno\n");
  check_failure(qb_matrix_create(&source, nullptr, &matrix), QB_ERROR_DATA, "a.csv, line 3");
  qb_table_free(table);

  const std::array<const char*, 3> unknown{"label", "y", nullptr};
  options.reading = unknown.data();
  check_failure(qb_table_open(&path, 1, &options, &table), QB_ERROR_USAGE, R"(no option "label")");
}

TEST_CASE("an ordered dictionary's bins follow its order") {
  static constexpr std::array levels{"low", "mid", "high"};
  static constexpr std::array<std::int8_t, 3> codes{2, 0, 1};
  const Source source({[](qb_batch* batch) {
    qb_column column = QB_INIT(qb_column);
    column.rows = column.dictionary_size = 3;
    column.values = codes.data();
    column.type = QB_INT8;
    column.dictionary = levels.data();
    column.ordered = 1;
    qb_batch_add_column(batch, &column);
  }});
  CHECK(index_bins(create(source, QB_INIT(qb_options)).get()) == Bins{2, 0, 1});
}
