// The shared library, through its header alone. The modules are here only to place data and read results.

#include <quantbin.h>

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "support/test.hpp"

using namespace testing;

namespace {

using Matrix = std::unique_ptr<qb_matrix, void (*)(qb_matrix*)>;
using CutsHandle = std::unique_ptr<qb_cuts, void (*)(qb_cuts*)>;
using Describe = std::function<void(qb_batch*)>;

#define REQUIRE_OK(call) REQUIRE_MESSAGE((call) == QB_OK, std::string(qb_last_error()))

void check_failure(qb_status found, qb_status expected, const std::string& text) {
  INFO(std::string(qb_last_error()));
  CHECK(found == expected);
  CHECK(std::string(qb_last_error()).find(text) != std::string::npos);
}

/// Calls one function for each batch.
struct Source {
  explicit Source(std::vector<Describe> its_batches) : batches(std::move(its_batches)) {
    calls.user = this;
    calls.reset = [](void* user) {
      static_cast<Source*>(user)->done = 0;
      return 0;
    };
    calls.next = [](void* user, qb_batch* batch) {
      Source& self = *static_cast<Source*>(user);
      if (self.done == self.batches.size()) return 0;
      self.batches[self.done++](batch);
      return 1;
    };
  }

  std::vector<Describe> batches;
  std::size_t done = 0;
  qb_source calls = QB_INIT(qb_source);
};

/// Row r has label r.
template <class P>
struct Table {
  static constexpr std::size_t cols = samples::all_shapes.size();

  Table(const P& policy, std::size_t rows, std::uint64_t seed)
      : cells(samples::table<float>(rows, cols, seed)), placed(place(policy, cells)), labels(policy) {
    std::vector<double> numbers(rows);
    std::iota(numbers.begin(), numbers.end(), 0);
    labels = place(policy, numbers);
  }

  [[nodiscard]] Describe batch(std::size_t first, std::size_t rows) const {
    return [this, first, rows](qb_batch* out) {
      qb_batch_set_dense(out, placed.data() + first * cols, QB_FLOAT32, rows, cols);
      qb_batch_set_field(out, QB_LABELS, labels.data() + first, QB_FLOAT64, rows, 1);
      if constexpr (P::space == qb::MemorySpace::device) qb_batch_set_device(out, placed.policy().stream());
    };
  }

  std::vector<float> cells;
  qb::Buffer<float, P> placed;
  qb::Buffer<double, P> labels;
};

template <class P>
qb_options options_for([[maybe_unused]] const P& policy) {
  qb_options options = QB_INIT(qb_options);
  if constexpr (P::space == qb::MemorySpace::device) {
    options.device = QB_CUDA;
    options.stream = policy.stream();
  }
  return options;
}

Matrix create(const Source& source, const qb_options& options) {
  qb_matrix* matrix = nullptr;
  REQUIRE_OK(qb_matrix_create(&source.calls, &options, &matrix));
  return {matrix, qb_matrix_free};
}

CutsHandle cuts_from(const qb_matrix* matrix) {
  qb_cuts* cuts = nullptr;
  REQUIRE_OK(qb_matrix_get_cuts(matrix, &cuts));
  return {cuts, qb_cuts_free};
}

qb_info info_of(const qb_matrix* matrix) {
  qb_info info = QB_INIT(qb_info);
  REQUIRE_OK(qb_matrix_get_info(matrix, &info));
  return info;
}

qb_metadata_view metadata_of(const qb_matrix* matrix) {
  qb_metadata_view view = QB_INIT(qb_metadata_view);
  REQUIRE_OK(qb_matrix_get_metadata(matrix, &view));
  return view;
}

std::vector<oracle::Value> numeric_cuts(const qb_cuts* cuts, std::size_t feature) {
  qb_cuts_view view = QB_INIT(qb_cuts_view);
  REQUIRE_OK(qb_cuts_get_view(cuts, &view));
  return {view.values + view.offsets[feature] + 1, view.values + view.offsets[feature + 1]};
}

Bins expected_bins(const Truth& truth, const qb_cuts* cuts) {
  Bins all(truth.cells.size());
  for (std::size_t f = 0; f < truth.cols; ++f) {
    const Bins own = oracle::bins(truth.column(f), numeric_cuts(cuts, f));
    for (std::size_t row = 0; row < own.size(); ++row) all[row * truth.cols + f] = own[row];
  }
  return all;
}

bool bit(const std::uint32_t* words, std::uint64_t at) {
  return words != nullptr && (words[at / 32] >> at % 32) % 2 != 0;
}

// The next three read dense layouts of byte-sized bins as the header describes them.

template <class P>
Bins ellpack_bins(const P& policy, const qb_matrix* matrix) {
  qb_ellpack_view view = QB_INIT(qb_ellpack_view);
  REQUIRE_OK(qb_matrix_get_ellpack(matrix, &view));
  const auto words = qb::Buffer<std::uint32_t, P>(policy, std::span(view.words, view.word_count)).to_vector();
  Bins bins(info_of(matrix).rows * view.stride);
  for (std::size_t slot = 0; slot < bins.size(); ++slot) {
    for (std::uint32_t i = 0; i < view.bits; ++i) bins[slot] |= bit(words.data(), slot * view.bits + i) ? 1U << i : 0;
    if (view.encoding == QB_DENSE_WITH_MISSING && bins[slot] == view.null_symbol) bins[slot] = M;
  }
  return bins;
}

Bins index_bins(const qb_matrix* matrix) {
  qb_gradient_index_view view = QB_INIT(qb_gradient_index_view);
  REQUIRE_OK(qb_matrix_get_gradient_index(matrix, &view));
  REQUIRE((view.bin_bytes == 1 && view.row_offsets == nullptr));
  Bins bins(info_of(matrix).rows * info_of(matrix).features);
  for (std::size_t slot = 0; slot < bins.size(); ++slot) {
    bins[slot] = bit(view.missing, slot) ? M : static_cast<const std::uint8_t*>(view.bins)[slot];
  }
  return bins;
}

Bins column_bins(const qb_matrix* matrix) {
  qb_column_matrix_view view = QB_INIT(qb_column_matrix_view);
  REQUIRE_OK(qb_matrix_get_column_matrix(matrix, 0, &view));
  const qb_info info = info_of(matrix);
  Bins bins(info.rows * info.features);
  for (std::size_t cell = 0; cell < bins.size(); ++cell) {
    const std::uint64_t slot = view.slot_offsets[cell % info.features] + cell / info.features;
    bins[cell] = bit(view.missing, slot) ? M : static_cast<const std::uint8_t*>(view.bins)[slot];
  }
  return bins;
}

}  // namespace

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
  CHECK((index_bins(create(source, options).get()) == expected_bins(Truth(valid.cells, valid.cols), cuts.get())));
  qb_cuts_free(loaded);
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
  options.progress = [](void*, std::int32_t stage, std::uint64_t, std::uint64_t) {
    return stage == QB_STAGE_PACK ? 1 : 0;
  };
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

TEST_CASE("structs from older and newer headers work") {
  const Table<qb::Host> table(qb::Host(), 10, 1);
  const Source source({table.batch(0, 10)});
  qb_options older = QB_INIT(qb_options);
  older.struct_size = offsetof(qb_options, max_bin);
  older.max_bin = 1;
  const Matrix matrix = create(source, older);
  qb_info info = QB_INIT(qb_info);
  info.struct_size = offsetof(qb_info, first_row);
  info.first_row = 77;
  REQUIRE_OK(qb_matrix_get_info(matrix.get(), &info));
  CHECK((info.rows == 10 && info.first_row == 77));

  std::pair newer(QB_INIT(qb_options), std::uint64_t{0});
  newer.first.struct_size = sizeof(newer);
  CHECK(info_of(create(source, newer.first).get()).rows == 10);
  newer.second = 1;
  qb_matrix* none = nullptr;
  check_failure(qb_matrix_create(&source.calls, &newer.first, &none), QB_ERROR_USAGE, "does not have");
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

namespace {

/// The bytes on their way to one of two workers.
struct Mailbox {
  std::mutex mutex;
  std::condition_variable filled;
  std::deque<char> bytes;
};

int post(void* user, std::int32_t to, const void* bytes, std::size_t length) {
  Mailbox& box = static_cast<Mailbox*>(user)[to];
  const std::scoped_lock lock(box.mutex);
  box.bytes.insert(box.bytes.end(), static_cast<const char*>(bytes), static_cast<const char*>(bytes) + length);
  box.filled.notify_one();
  return 0;
}

int collect(void* user, std::int32_t from, void* bytes, std::size_t length) {
  Mailbox& box = static_cast<Mailbox*>(user)[1 - from];
  std::unique_lock lock(box.mutex);
  box.filled.wait(lock, [&] { return box.bytes.size() >= length; });
  std::copy_n(box.bytes.begin(), length, static_cast<char*>(bytes));
  box.bytes.erase(box.bytes.begin(), box.bytes.begin() + static_cast<std::ptrdiff_t>(length));
  return 0;
}

}  // namespace

TEST_CASE_TEMPLATE("two workers get the exact cuts of all rows, or the same error", P, POLICIES) {
  const P policy = make_policy<P>();
  const Table<qb::Host> table(qb::Host(), 30'000, 4);
  const Truth truth(table.cells, table.cols);
  std::vector<Mailbox> boxes(2);
  std::vector<qb_matrix*> parts(2);
  std::vector<std::string> errors(2);
  const auto work = [&](std::int32_t rank, const Describe& batch) {
    const qb_communicator world{sizeof(world), boxes.data(), rank, 2, post, collect};
    qb_options options = options_for(policy);
    options.max_bin = 16;
    options.exact = 1;
    options.communicator = &world;
    const Source source({batch});
    if (qb_matrix_create(&source.calls, &options, &parts[rank]) != QB_OK) errors[rank] = qb_last_error();
  };
  const auto run = [&](const Describe& second) {
    std::thread other(work, 1, second);
    work(0, table.batch(0, 9000));
    other.join();
  };
  run(table.batch(9000, 21'000));
  for (qb_matrix* part : parts) {
    const CutsHandle cuts = cuts_from(part);
    for (std::size_t f = 0; f < table.cols; ++f) {
      CHECK((numeric_cuts(cuts.get(), f) == oracle::Distribution(truth.column(f)).cuts(16)));
    }
    CHECK(info_of(part).first_row == metadata_of(part).labels[0]);
    qb_matrix_free(part);
  }
  run([](qb_batch*) {});
  CHECK(errors[0].find("worker 1") != std::string::npos);
  CHECK(errors[0] == errors[1]);
}
