// The caller's own transport.

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "fixture.hpp"

using namespace c_fixture;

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
  const std::vector policies{make_policy<P>(), make_policy<P>()};
  const Table<qb::Host> table(qb::Host(), 30'000, 4);
  const Truth truth(table.cells, table.cols);
  std::vector<Mailbox> boxes(2);
  std::vector<qb_matrix*> parts(2);
  std::vector<std::string> errors(2);
  const qb_cuts* reference = nullptr;
  const auto work = [&](std::int32_t rank, const Describe& batch) {
    const qb_communicator world{sizeof(world), boxes.data(), rank, 2, post, collect};
    qb_options options = options_for(policies[rank]);
    options.max_bin = reference == nullptr ? 16 : 0;
    options.reference = reference;
    options.exact = reference == nullptr ? 1 : 0;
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
  const CutsHandle given = cuts_from(create(Source({table.batch(0, 100)}), options_for(policies[0])).get());
  for (const qb_cuts* cuts : {static_cast<qb_cuts*>(nullptr), given.get()}) {
    reference = cuts;
    errors.assign(2, "");
    run([](qb_batch*) {});
    CHECK(errors[0].find("worker 1") != std::string::npos);
    CHECK(errors[0] == errors[1]);
  }
}

TEST_CASE("two workers' matrices and files under reference cuts know their first rows") {
  const Table<qb::Host> table(qb::Host(), 50, 2);
  const CutsHandle cuts = cuts_from(create(Source({table.batch(0, 50)}), options_for(qb::Host())).get());
  std::vector<Mailbox> boxes(2);
  const auto work = [&](std::int32_t rank, std::size_t first, std::size_t rows) {
    const qb_communicator world{sizeof(world), boxes.data(), rank, 2, post, collect};
    qb_options options = options_for(qb::Host());
    options.reference = cuts.get();
    options.communicator = &world;
    const Source source({table.batch(first, rows)});
    CHECK(info_of(create(Source({table.batch(first, rows)}), options).get()).first_row == first);
    qb_paged* paged = nullptr;
    qb_info info = QB_INIT(qb_info);
    CHECK(qb_paged_create(&source.calls, &options, nullptr, &paged) == QB_OK);
    CHECK(qb_paged_get_info(paged, &info) == QB_OK);
    CHECK(info.first_row == first);
    qb_paged_free(paged);
  };
  const std::jthread other(work, 1, 20, 30);
  work(0, 0, 20);
}

TEST_CASE("two workers' sketches become that of all their rows") {
  const Table<qb::Host> table(qb::Host(), 900, 3);
  const Truth truth(table.cells, table.cols);
  std::vector<Mailbox> boxes(2);
  const auto work = [&](std::int32_t rank, std::size_t first, std::size_t rows) {
    const qb_communicator world{sizeof(world), boxes.data(), rank, 2, post, collect};
    const Source source({table.batch(first, rows)});
    qb_sketch* sketch = nullptr;
    qb_cuts* cuts = nullptr;
    CHECK(qb_sketch_create(nullptr, &sketch) == QB_OK);
    CHECK(qb_sketch_push(sketch, &source.calls) == QB_OK);
    CHECK(qb_sketch_all_reduce(sketch, &world) == QB_OK);
    CHECK(qb_sketch_make_cuts(sketch, 8, &cuts) == QB_OK);
    CHECK((numeric_cuts(cuts, 0) == oracle::Distribution(truth.column(0)).cuts(8)));
    qb_cuts_free(cuts);
    qb_sketch_free(sketch);
  };
  const std::jthread other(work, 1, 200, 700);
  work(0, 0, 200);
}
