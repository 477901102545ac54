// Instants, durations, plain numbers and text are four kinds, which do not mix. Times carry their unit.

#include <chrono>
#include <functional>

#include "table.hpp"

using namespace testing;
using namespace std::chrono_literals;

namespace {

using Millisecond = std::chrono::sys_time<std::chrono::milliseconds>;

constexpr std::chrono::sys_seconds noon = std::chrono::sys_days(2024y / 5 / 1) + 12h;
const std::vector<std::chrono::sys_seconds> three_noons{noon - 24h, noon, noon + 24h};

template <class T>
auto records_of(const std::vector<T>& values) {
  return qb::records(values, [](const T& value) { return value; });
}

}  // namespace

TEST_CASE_TEMPLATE("a time has one bin in every unit, by every route", P, POLICIES) {
  const P policy = make_policy<P>();
  for (const bool exact : {false, true}) {
    const qb::Cuts made = qb::quantize(policy, records_of(three_noons), {.exact = exact}).cuts();
    const qb::Cuts cuts = qb::cuts_from_bytes(qb::to_bytes(made));
    CHECK(cuts.time_kind(0) == qb::TimeKind::instant);
    CHECK(cuts.values<std::int64_t>(0) ==
          std::vector<std::int64_t>{1'714'564'800'000'000'000, 1'714'651'200'000'000'000});
    CHECK((cuts.values<Millisecond>(0) == std::vector<Millisecond>{noon, noon + 24h}));
    const std::vector<Millisecond> fine{noon - 1ms, noon, noon + 24h};
    CHECK(bins_of(qb::quantize(policy, records_of(fine), cuts)) == Bins{0, 1, 2});
    qb::Columns table;
    CHECK(bins_of(qb::quantize(policy, table.add(fine), cuts)) == Bins{0, 1, 2});
    const std::vector<std::vector<Millisecond>> rows{{fine[0]}, {fine[1]}};
    CHECK(bins_of(qb::quantize(policy, qb::dense(rows), cuts)) == Bins{0, 1});
    const auto schema = qb::record_schema([](Millisecond time) { return time; });
    CHECK((schema.bin(cuts, fine[0])[0] == 0 && schema.bin(cuts, fine[1])[0] == 1));
    CHECK((cuts.bin(0, noon) == 1 && cuts.bin(0, fine[0]) == 0 &&
           cuts.bin(0, std::chrono::sys_days(9999y / 1 / 1)) == 2));
  }
  const std::vector<std::chrono::duration<double>> seconds{250ms, 1500ms, 90s};
  const qb::Cuts cuts = qb::quantize(policy, records_of(seconds)).cuts();
  CHECK((cuts.time_kind(0) == qb::TimeKind::duration && cuts.bin(0, 1499ms) == 0 && cuts.bin(0, 1500ms) == 1));
  CHECK((cuts.values<std::chrono::minutes>(0) == std::vector{0min, 1min}));
}

TEST_CASE_TEMPLATE("times keep their bins when a far date made doubles of their cuts", P, POLICIES) {
  std::vector<Millisecond> times;
  for (int tick = 0; tick < 100; ++tick) times.push_back(noon + tick * 7ms);
  std::vector<Millisecond> with_far = times;
  with_far.emplace_back(std::chrono::sys_days(9999y / 12 / 31));
  Bins rising(times.size());
  std::iota(rising.begin(), rising.end(), 0U);
  for (const qb::Options& options : {qb::Options(), qb::Options{.categorical = {0}}}) {
    const qb::Cuts cuts = qb::quantize(make_policy<P>(), records_of(with_far), options).cuts();
    CHECK(bins_of(qb::quantize(make_policy<P>(), records_of(times), cuts)) == rising);
    Bins of_rows(times.size());
    for (std::size_t row = 0; row < times.size(); ++row) cuts.view().bin_row(&times[row], &of_rows[row]);
    CHECK(of_rows == rising);
  }
}

TEST_CASE_TEMPLATE("a column of one kind under cuts of another is refused", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::vector<std::int64_t> numbers{1'714'564'800, 5};
  const std::vector durations{5s, 6s};
  const std::vector<std::string> words{"12.5", "17"};
  std::array<qb::Columns, 4> tables;
  tables[0].add(numbers);
  tables[1].add(three_noons);
  tables[2].add(durations);
  tables[3].add(words);
  const std::array names{"numbers", "timestamps", "durations", "text"};
  for (std::size_t made = 0; made < tables.size(); ++made) {
    const qb::Cuts cuts = qb::cuts_from_bytes(qb::to_bytes(qb::quantize(policy, tables[made]).cuts()));
    const std::array<std::function<std::uint32_t()>, 4> bin_one{
        [&] { return cuts.bin(0, 17); }, [&] { return cuts.bin(0, noon); }, [&] { return cuts.bin(0, 5s); },
        [&] { return cuts.bin(0, "12.5"); }};
    CHECK(cuts.bin(0, std::optional<int>()) == M);
    for (std::size_t given = 0; given < tables.size(); ++given) {
      if (given == made) continue;
      const std::string fault = std::string("holds ") + names[given] + " here, but " + names[made];
      CHECK_REFUSED(qb::quantize(policy, tables[given], cuts), qb::DataError, fault);
      CHECK_REFUSED(bin_one[given](), qb::DataError, fault);
      qb::Sketch<P> sketch = qb::sketch(policy, tables[made]);
      CHECK_REFUSED(sketch.push(tables[given]), qb::DataError, "feature 0");
      CHECK_REFUSED(sketch.merge(qb::sketch(policy, tables[given])), qb::DataError, "feature 0");
      CHECK((qb::make_cuts(sketch) == cuts));
    }
  }
  const qb::Cuts of_times = qb::quantize(policy, tables[1]).cuts();
  CHECK_REFUSED(cases::under<P>(of_times, numbers), qb::DataError, "give it a type of time");
  CHECK_REFUSED(qb::record_schema([](int value) { return value; }).bin(of_times, 5), qb::DataError, "timestamps");
}

TEST_CASE_TEMPLATE("a column with no values may still turn out to be times", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::vector<double> gaps{cases::nan};
  std::array<qb::Columns, 3> parts;
  for (const std::size_t part : {0, 2}) parts[part].add(gaps);
  parts[1].add(three_noons);
  const auto page = qb::quantize(policy, parts);
  CHECK((bins_of(page) == Bins{M, 0, 1, 2, M} && page.cuts().time_kind(0) == qb::TimeKind::instant));
  qb::Sketch<P> sketch = qb::sketch(policy, parts[0]);
  for (const std::size_t part : {1, 2}) sketch.merge(qb::sketch(policy, parts[part]));
  CHECK(qb::make_cuts(sketch).time_kind(0) == qb::TimeKind::instant);
}

TEST_CASE("the settings of times are times") {
  const std::vector waits{-1s, 1s, 5s, 9s};
  const auto with = [&](qb::FeatureOptions own) {
    return qb::quantize(records_of(waits), {.per_feature = {std::move(own)}});
  };
  CHECK(bins_of(with({.max_bin = 2, .forced_cuts = {5000ms}, .missing = {-1s}})) == Bins{M, 0, 1, 1});
  CHECK_REFUSED(with({.forced_cuts = {5}}), qb::UsageError, "std::chrono");
  CHECK(qb::Cuts::from_values({{1s, 1min}}).bin(0, 60'000ms) == 2);
  CHECK_REFUSED(qb::Cuts::from_values({{1s, noon}}), qb::DataError, "both durations and timestamps");
}

TEST_CASE_TEMPLATE("stored cuts that mark no times still count a time in its own ticks", P, POLICIES) {
  // Feature 0 has the cuts 2 and 3.
  const qb::Cuts cuts = qb::load_cuts(source_path("test/store/fixtures/trees.cuts"));
  const std::vector waits{1s, 2s, 3s};
  const std::vector<std::string> kinds(3, "elm");
  const std::vector<int> codes(3, 2);
  qb::Columns table;
  CHECK(bins_of(qb::quantize(make_policy<P>(), table.add(waits).add(kinds).add(codes), cuts)) ==
        Bins{0, 0, 0, 1, 0, 0, 2, 0, 0});
  CHECK((cuts.bin(0, 2s) == 1 && qb::cuts_from_bytes(qb::to_bytes(cuts)).bin(0, 2s) == 1));
  CHECK((cuts.values<std::chrono::seconds>(0) == std::vector{2s, 3s}));
}
