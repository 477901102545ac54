#include <ctime>

#include "support/test.hpp"

TEST_CASE("instants are written as the C library writes them") {
  for (std::time_t second = -9'000'000'000; second < 9'000'000'000; second += 23'456'789) {
    std::tm fields{};
    std::string expected(32, '\0');
    expected.resize(std::strftime(expected.data(), expected.size(), "%F %T.25", gmtime_r(&second, &fields)));
    CHECK(qb::to_string(std::int64_t{second} * 1'000'000'000 + 250'000'000, qb::TimeKind::instant) == expected);
  }
}

TEST_CASE("each kind of time has its form, and what is no time stays a number") {
  using enum qb::TimeKind;
  constexpr std::int64_t hour = 3'600'000'000'000;
  CHECK(qb::to_string(-24 * hour, instant) == "1969-12-31");
  CHECK(qb::to_string(24 * hour + 1, instant) == "1970-01-02 00:00:00.000000001");
  CHECK(qb::to_string(253402214400e9, instant) == "9999-12-31");
  CHECK(qb::to_string(10 * hour, time_of_day) == "10:00:00");
  CHECK(qb::to_string(-50 * hour, duration) == "-2 days 02:00:00");
  CHECK(qb::to_string(3e20, instant) == "3e+20");
  CHECK(qb::to_string(-HUGE_VAL, instant) == "-inf");
  CHECK(qb::to_string(hour, none) == "3600000000000");
}

TEST_CASE("a feature's kind of time lasts through sketches and files, which stay of version 1") {
  const std::vector<std::int64_t> days{1'700'000'000'000'000'000, 5};
  const std::vector<qb::ColumnView> columns{{.values = qb::ArrayView::of(days)},
                                            {.values = qb::ArrayView::of(days), .time = qb::TimeKind::instant}};
  const qb::TypedBatch<qb::BatchLayout::columns> batch({.rows = 2, .cols = 2, .columns = columns});
  const testing::TempFolder folder;
  qb::save(folder / "sketch", qb::sketch(batch).snapshot());
  qb::save(folder / "cuts", qb::quantize(batch).cuts());
  qb::quantize_paged(qb::PagedMatrix(batch), {.path = folder / "matrix"});
  for (const char* name : {"sketch", "cuts", "matrix"}) {
    const qb::Cuts cuts = qb::load_cuts(folder / name);
    CHECK((cuts.time_kind(0) == qb::TimeKind::none && cuts.time_kind(1) == qb::TimeKind::instant));
    CHECK(testing::read_file(folder / name)[8] == 1);
  }
}

TEST_CASE("what to_string writes is parsed back, and what is no number or time is not") {
  for (std::int64_t time = -9'000'000'000'000'000'000; time < 9'000'000'000'000'000'000;
       time += 98'765'432'100'000'000) {
    for (const std::int64_t near : {time, time + 1, time - time % 86'400'000'000'000}) {
      CHECK((qb::parse_scalar(qb::to_string(near, qb::TimeKind::instant)) == qb::Scalar(near)));
    }
  }
  CHECK((qb::parse_scalar("9999-12-31") == qb::Scalar(253402214400e9)));
  CHECK(
      (qb::parse_scalar("1970-01-01T00:01") == qb::Scalar(60e9) && qb::parse_scalar("00:00:01.5") == qb::Scalar(15e8)));
  CHECK((qb::parse_scalar("18446744073709551615") == qb::Scalar(~std::uint64_t{0}) &&
         qb::parse_scalar("-.5") == qb::Scalar(-0.5)));
  for (const char* text : {"", "nan", "1 ", "2026-02-30", "2026-01-01x", "24:00", "10:00:00.", "10:00x"}) {
    CHECK(!qb::parse_scalar(text).has_value());
  }
}
