#include <array>

#include "fixture.hpp"

using namespace c_fixture;

namespace {

/// One column of 64-bit integers.
Source ticks_of(const std::vector<std::int64_t>& values, qb_time time, double tick) {
  return Source({[&values, time, tick](qb_batch* batch) {
    qb_column column = QB_INIT(qb_column);
    column.rows = values.size();
    column.values = values.data();
    column.type = QB_INT64;
    column.time = time;
    column.tick = tick;
    qb_batch_add_column(batch, &column);
  }});
}

}  // namespace

TEST_CASE("a column of times has a unit, is refused under other cuts, and is encoded as nanoseconds") {
  const std::vector<std::int64_t> seconds{10, 20, 30};
  const std::vector<std::int64_t> milliseconds{19'999, 20'000};
  qb_options options = QB_INIT(qb_options);
  const CutsHandle cuts = cuts_from(create(ticks_of(seconds, QB_INSTANT, 1e9), options).get());
  qb_time time = QB_NOT_A_TIME;
  REQUIRE_OK(qb_cuts_get_time(cuts.get(), 0, &time));
  CHECK(time == QB_INSTANT);
  options.reference = cuts.get();
  const Source fine = ticks_of(milliseconds, QB_INSTANT, 1e6);
  CHECK(index_bins(create(fine, options).get()) == Bins{0, 1});

  std::array<double, 2> rows{};
  std::uint64_t count = 0;
  const auto encode = [&](const Source& source, qb_type type, std::uint64_t room) {
    return qb_cuts_encode(cuts.get(), &source.calls, rows.data(), type, room, &count);
  };
  REQUIRE_OK(encode(fine, QB_FLOAT64, 2));
  CHECK((count == 2 && rows == std::array{19'999e6, 20e9}));
  check_failure(encode(fine, QB_FLOAT64, 1), QB_ERROR_USAGE, "room for 1 values");
  check_failure(encode(fine, QB_INT64, 2), QB_ERROR_USAGE, "QB_FLOAT32 or QB_FLOAT64");
  check_failure(encode(ticks_of(milliseconds, QB_NOT_A_TIME, 0), QB_FLOAT64, 2), QB_ERROR_DATA, "but timestamps");
  check_failure(encode(ticks_of(milliseconds, QB_INSTANT, -1), QB_FLOAT64, 2), QB_ERROR_USAGE, "tick of -1");
}
