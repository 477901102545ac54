// Failures, and structs of other versions.

#include "fixture.hpp"

using namespace c_fixture;

TEST_CASE("every failure is a status and a message") {
  const Table<qb::Host> table(qb::Host(), 10, 1);
  qb_options options = QB_INIT(qb_options);
  const auto attempt = [&](const Source& source) {
    qb_matrix* matrix = nullptr;
    const qb_status status = qb_matrix_create(&source.calls, &options, &matrix);
    CHECK((matrix != nullptr) == (status == QB_OK));
    qb_matrix_free(matrix);
    return status;
  };
  check_failure(attempt(Source({[](qb_batch*) {}})), QB_ERROR_USAGE, "no cells described");
  // NOLINTNEXTLINE(*-exception-baseclass)
  check_failure(attempt(Source({[](qb_batch*) { throw 7; }})), QB_ERROR_OTHER, "unknown type");
  check_failure(attempt(Source({[](qb_batch* batch) { qb_batch_set_dense(batch, "", 99, 1, 1); }})), QB_ERROR_USAGE,
                "99, which is not a qb_type");
  check_failure(attempt(Source({[](qb_batch* batch) { qb_batch_set_dense(batch, nullptr, QB_INT8, 1, 1); }})),
                QB_ERROR_USAGE, "values is null");
  check_failure(qb_matrix_get_info(nullptr, nullptr), QB_ERROR_USAGE, "matrix is null");
  Source source({table.batch(0, 10)});
  options.progress = [](void*, qb_stage stage, std::uint64_t, std::uint64_t) { return stage == QB_STAGE_PACK ? 1 : 0; };
  check_failure(attempt(source), QB_ERROR_CANCELLED, "stopped");
  options = QB_INIT(qb_options);
  options.device = QB_CUDA;
  CHECK(attempt(source) == (qb_device_count() == 0 ? QB_ERROR_DEVICE : QB_OK));
  options = qb_options{};
  check_failure(attempt(source), QB_ERROR_USAGE, "QB_INIT");
  options = QB_INIT(qb_options);
  source.calls.next = [](void*, qb_batch*) { return -5; };
  check_failure(attempt(source), QB_ERROR_CALLBACK, "next callback returned -5");
}

TEST_CASE("a struct from another version's header is refused, and not written to") {
  const Table<qb::Host> table(qb::Host(), 10, 1);
  const Source source({table.batch(0, 10)});
  qb_options options = QB_INIT(qb_options);
  const Matrix matrix = create(source, options);
  qb_info info = QB_INIT(qb_info);
  info.struct_size = offsetof(qb_info, first_row);
  check_failure(qb_matrix_get_info(matrix.get(), &info), QB_ERROR_USAGE, "from the header of quantbin");
  CHECK(info.rows == 0);
  options.struct_size += 8;
  qb_matrix* none = nullptr;
  check_failure(qb_matrix_create(&source.calls, &options, &none), QB_ERROR_USAGE, "from the header of quantbin");
}

TEST_CASE("a column with an empty dictionary is text, all of it missing") {
  const std::vector<const char*> trees{"oak", "elm"};
  const std::vector<std::int32_t> codes{0, 1};
  const auto batch = [&](std::uint64_t entries, const std::uint8_t* validity) -> Describe {
    return [&, entries, validity](qb_batch* out) {
      qb_column column = QB_INIT(qb_column);
      column.values = codes.data();
      column.type = QB_INT32;
      column.rows = codes.size();
      column.validity = validity;
      column.dictionary = trees.data();
      column.dictionary_size = entries;
      qb_batch_add_column(out, &column);
    };
  };
  const std::uint8_t none = 0;
  const qb_options options = QB_INIT(qb_options);
  CHECK(index_bins(create(Source({batch(2, nullptr), batch(0, &none)}), options).get()) == Bins{1, 0, M, M});
  const Source dangling({batch(0, nullptr)});
  qb_matrix* matrix = nullptr;
  CHECK(qb_matrix_create(&dangling.calls, &options, &matrix) == QB_ERROR_DATA);
}
