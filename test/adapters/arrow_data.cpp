#include <chrono>

#include "arrow_fixture.hpp"
#include "support/test.hpp"

using namespace testing;
using fixture::Node, fixture::Producer;

namespace {

using Strings = std::vector<std::string>;

qb::SharedBatch batch_of(const Node& node, const qb::ArrowRoles& roles = {}) {
  return qb::from_arrow(node.schema, node.array, roles);
}

template <class P = qb::Host>
qb::Ellpack<P> page_of(const Node& node, const qb::ArrowRoles& roles = {}) {
  return qb::quantize(make_policy<P>(), batch_of(node, roles));
}

static_assert(qb::BatchSource<qb::ArrowStreamReader<ArrowArrayStream>>);
static_assert(!qb::ReplayableSource<qb::ArrowStreamReader<ArrowArrayStream>>);

}  // namespace

TEST_CASE_TEMPLATE("Arrow: each format is read as its values, after an offset and with nulls", P, POLICIES) {
  Producer arrow;
  const std::string valid = "0111111110111";
  const auto check = [&]<class T>(std::initializer_list<const char*> formats, T low, T high) {
    std::vector<T> values(13, high);
    values[10] = low;
    for (const char* format : formats) {
      INFO(std::string(format));
      const auto page = page_of<P>(Producer::slice(arrow.numbers(format, "x", values, valid), 8, 4));
      CHECK(bins_of(page) == Bins{1, M, 0, 1});
      CHECK((page.cuts().stats(0).minimum == low && page.cuts().stats(0).maximum == high));
    }
  };
  const auto check_ends = [&]<class T>(std::initializer_list<const char*> formats, T) {
    check(formats, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
  };
  check_ends({"c"}, std::int8_t{});
  check_ends({"C"}, std::uint8_t{});
  check_ends({"s"}, std::int16_t{});
  check_ends({"S"}, std::uint16_t{});
  check_ends({"i"}, std::int32_t{});
  check_ends({"I"}, std::uint32_t{});
  check_ends({"l", "ttn", "tsn:Europe/Paris", "tDn"}, std::int64_t{});
  check_ends({"L"}, std::uint64_t{});
  check_ends({"f"}, float{});
  check_ends({"g"}, double{});
  check({"e"}, qb::Float16{0xbc00}, qb::Float16{0x3c00});
  const Node& flags = arrow.node("b", "x", 13, {arrow.bits(valid), arrow.bits("0000000011011")});
  CHECK(bins_of(page_of<P>(Producer::slice(flags, 8, 4))) == Bins{1, M, 0, 1});
  CHECK(bins_of(page_of<P>(arrow.node("n", "x", 2, {}))) == Bins{M, M});
}

TEST_CASE_TEMPLATE("Arrow: times are nanoseconds, so cuts apply whatever the unit", P, POLICIES) {
  Producer arrow;
  constexpr std::int64_t day = 86'400'000'000'000;
  constexpr std::chrono::nanoseconds tick(1);
  const qb::Cuts of_instants =
      qb::Cuts::from_values({{std::chrono::sys_days() + day * tick, std::chrono::sys_days() + (day + 1) * tick}});
  const qb::Cuts of_durations = qb::Cuts::from_values({{day * tick, (day + 1) * tick}});
  const auto check = [&]<class T>(std::initializer_list<const char*> formats, T one_day) {
    // Under the null is a value that would overflow.
    const std::vector<T> values{0, one_day - 1, std::numeric_limits<T>::max(), one_day, one_day + 1};
    for (const char* format : formats) {
      INFO(std::string(format));
      const Node& times = Producer::slice(arrow.numbers(format, "t", values, "11011"), 1, 4);
      const bool is_instant = format[1] == 'd' || format[1] == 's';
      const auto under = [&](bool instants) {
        return qb::quantize(make_policy<P>(), batch_of(times), instants ? of_instants : of_durations);
      };
      CHECK(bins_of(under(is_instant)) == Bins{0, M, 1, 2});
      CHECK_REFUSED(under(!is_instant), qb::DataError, "timestamps");
      CHECK(batch_of(times).view().domain(0) == qb::Domain::i64);
    }
  };
  check({"tdD"}, std::int32_t{1});
  check({"tts"}, std::int32_t{86'400});
  check({"ttm"}, std::int32_t{86'400'000});
  check({"tss:", "tDs"}, day / 1'000'000'000);
  check({"tdm", "tsm:UTC", "tDm"}, day / 1'000'000);
  check({"ttu", "tsu:", "tDu"}, day / 1'000);
  const std::vector<std::int32_t> to_year_9999{1, 2'932'896};
  CHECK(page_of<P>(arrow.numbers("tdD", "t", to_year_9999)).cuts().values(0).front() == 2'932'896 * 8.64e13);
}

TEST_CASE_TEMPLATE("Arrow: strings and dictionaries are matched by value", P, POLICIES) {
  Producer arrow;
  const Strings trees{"skipped", "oak", "", "null", "elm"};
  const std::vector<std::int16_t> codes{0, 1, 2, 3, 4};
  const std::vector<std::uint8_t> wild{99, 0, 1, 99, 3};
  Node& sliced = arrow.strings("", trees);
  sliced = Producer::slice(sliced, 1, 4);
  for (const Node& node : {arrow.strings("x", trees, "11101"), arrow.strings<std::int64_t>("x", trees, "11101"),
                           Producer::coded(arrow.numbers("C", "x", wild, "11101"), sliced),
                           Producer::coded(arrow.numbers("s", "x", codes), arrow.strings("", trees, "11101"))}) {
    const auto page = page_of<P>(Producer::slice(node, 1, 4));
    CHECK(std::ranges::equal(page.cuts().strings(0), Strings{"", "elm", "oak"}));
    CHECK(bins_of(page) == Bins{2, 0, M, 1});
  }
  const auto years = page_of<P>(
      Producer::coded(arrow.numbers("s", "x", codes), arrow.numbers<int>("i", "", {2020, 1999, 0, 1999, 7}, "11011")));
  CHECK(years.cuts().kind(0) == qb::FeatureKind::categorical);
  CHECK(bins_of(years) == Bins{2, 1, M, 1, 0});
  const auto nothing = page_of<P>(Producer::coded(arrow.numbers<int>("i", "x", {0, 0}, "00"), arrow.strings("", {})));
  CHECK(nothing.cuts().type(0).text);
  CHECK(bins_of(nothing) == Bins{M, M});
}

TEST_CASE("Arrow: a table's offset and nulls add to its columns'") {
  Producer arrow;
  Node& late = arrow.numbers<int>("i", "late", {0, 0, 9, 8, 7, 6}, "111110");
  late = Producer::slice(late, 2, 4);
  const Node& table = arrow.table({&arrow.numbers<float>("f", "early", {1, 2, 3, 4}), &late}, "1101");
  const auto page = page_of(Producer::slice(table, 1, 3));
  CHECK(std::ranges::equal(page.cuts().names(), Strings{"early", "late"}));
  CHECK(bins_of(page) == Bins{0, 0, M, M, 1, M});
}

TEST_CASE("Arrow: columns take roles by name") {
  Producer arrow;
  const Node& table = arrow.table({&arrow.numbers<float>("f", "w", {3, 1}), &arrow.numbers<int>("i", "x", {1, 2}),
                                   &arrow.numbers<int>("i", "y", {0, 1}), &arrow.numbers<double>("g", "z", {5, 6}),
                                   &arrow.numbers<int>("i", "q", {7, 9}), &arrow.strings("id", {"a", "b"}, "10")});
  const qb::SharedBatch batch = batch_of(table, {.ignore = {"id"}, .labels = {"z", "y"}, .weight = "w", .group = "q"});
  const qb::RowData& data = batch.view().row_data;
  CHECK(std::ranges::equal(batch.view().names, Strings{"x"}));
  CHECK(qb::sketch(batch).weight(0) == 4);
  CHECK(data.groups.as<int>(1) == 9);
  CHECK(data.labels.column(0).as<int>(1) == 6);
  CHECK(data.labels.column(1).as<int>(1) == 1);
  CHECK(std::ranges::equal(page_of(table, {.features = {"z", "x"}}).cuts().names(), Strings{"z", "x"}));
  CHECK_REFUSED(batch_of(table, {.weight = "mass"}), qb::UsageError, "no column \"mass\"");
  CHECK_REFUSED(batch_of(table, {.group = "id"}), qb::DataError, "row 1: column \"id\" is missing");
  CHECK_REFUSED(batch_of(table, {.labels = {"id"}}), qb::DataError, "give the label's `classes`");
}

TEST_CASE("Arrow: a stream's arrays are released, also when it fails") {
  Producer arrow;
  const Node& table = arrow.table({&arrow.numbers<int>("i", "x", {4, 3, 2, 1})});
  const std::vector parts{Producer::slice(table, 0, 1), Producer::slice(table, 1, 0), Producer::slice(table, 1, 3)};
  ArrowArrayStream stream = arrow.stream(parts);
  CHECK(qb::sketch(qb::from_arrow(stream)).rows() == 4);
  CHECK(arrow.outstanding == 0);
  stream = arrow.stream(parts, 5);
  CHECK_REFUSED(qb::sketch(qb::from_arrow(stream)), qb::IoError, "code 5: the disk is on fire");
  stream = arrow.stream({table, Producer::slice(table, 2, 3)});
  CHECK_REFUSED(qb::sketch(qb::from_arrow(stream)), qb::DataError, "too few");
  CHECK(arrow.outstanding == 0);
  stream.release(&stream);
  CHECK_REFUSED(qb::from_arrow(stream), qb::DataError, "released");
}

TEST_CASE("Arrow: malformed and unsupported arrays are named") {
  Producer arrow;
  const auto ints = [&]() -> Node& { return arrow.numbers<int>("i", "x", {0, 2}); };
  CHECK_REFUSED(page_of(arrow.node("tiM", "age", 1, {})), qb::DataError, "\"age\" has the unsupported type interval");
  CHECK_REFUSED(page_of(arrow.table({&arrow.table({&ints()})})), qb::DataError, "nested type struct");
  CHECK_REFUSED(page_of(arrow.node("i", "x", 1, {nullptr})), qb::DataError, "buffer 1 is absent");
  CHECK_REFUSED(page_of(arrow.node("u", "x", 2, {nullptr, arrow.keep<int>({0, 2, 1}), "ab"})), qb::DataError,
                "offsets of row 1 run from 2 to 1");
  CHECK_REFUSED(page_of(Producer::coded(ints(), arrow.strings("", {"a", "b"}))), qb::DataError, "code 2 of row 1");
  CHECK_REFUSED(page_of(Producer::coded(ints(), ints())), qb::DataError, "code 2 of row 1");
  Node broken = ints();
  broken.array.null_count = 1;
  CHECK_REFUSED(page_of(broken), qb::DataError, "no validity bitmap");
  broken.array.offset = -1;
  CHECK_REFUSED(page_of(broken), qb::DataError, "negative");
  broken.array.n_children = 1;
  CHECK_REFUSED(page_of(broken), qb::DataError, "does not match its schema");
  broken.array.release = nullptr;
  CHECK_REFUSED(page_of(broken), qb::DataError, "released");
}

TEST_CASE_TEMPLATE("Arrow: a column of the null type is missing in a text feature", P, POLICIES) {
  Producer arrow;
  const Node& words = arrow.strings("x", Strings{"oak", "elm"});
  const Node& nulls = arrow.node("n", "x", 1, {});
  const qb::SharedBatch text = qb::from_arrow(words.schema, words.array);
  const qb::SharedBatch none = qb::from_arrow(nulls.schema, nulls.array);
  const auto page = qb::quantize(make_policy<P>(), std::vector{none, none, text, none});
  CHECK(bins_of(page) == Bins{M, M, 1, 0, M});
  CHECK(bins_of(qb::quantize(make_policy<P>(), std::vector{none, text}, {.exact = true})) == Bins{M, 1, 0});
  CHECK(bins_of(qb::quantize(make_policy<P>(), none, page.cuts())) == Bins{M});
}

TEST_CASE("Arrow: a list of fixed size is a feature for each element, after every offset and with every null") {
  Producer arrow;
  Node& items = arrow.numbers<int>("i", "item", {0, 0, 0, 0, 0, 5, 9, 0, 0, 4, 0, 6, 7}, "1111111111011");
  items = Producer::slice(items, 1, 12);
  Node& lists = arrow.table({&items}, "111011");
  lists.schema.format = "+w:2";
  lists.schema.name = "v";
  lists = Producer::slice(lists, 1, 5);
  const Node table = Producer::slice(arrow.table({&lists, &arrow.strings("id", {"-", "a", "b", "c", "d"})}), 1, 4);
  const auto matrix = qb::quantize_paged(batch_of(table, {.keep = {"id"}}), {});
  CHECK(std::ranges::equal(matrix.cuts().names(), Strings{"v[0]", "v[1]"}));
  CHECK(bins_of(*matrix.pages()[0]) == Bins{1, 1, M, M, 0, M, 2, 0});
  CHECK((*matrix.kept_pages()[0])[0].strings.back() == "d");
  CHECK(bins_of(page_of(table, {.features = {"v[1]"}})) == Bins{1, M, M, 0});
  items.array.length = 11;
  CHECK_REFUSED(page_of(table), qb::DataError, "too few for");
}

TEST_CASE("Arrow: decimals are read as their digits would be in a CSV file") {
  Producer arrow;
  const auto decimals = [&](const char* format, const std::vector<std::array<std::int64_t, 2>>& integers) -> Node& {
    return arrow.numbers(format, "d", integers);
  };
  const Node& prices = decimals("d:9,2", {{70, 0}, {-1205, -1}, {5, 0}});
  CHECK(page_of(prices).cuts().values<double>(0) == std::vector{0.05, 0.7});
  ArrowArrayStream stream = arrow.stream({prices});
  const auto as_text = qb::quantize(qb::ArrowTable(stream, {.text = {"d"}}));
  CHECK(std::ranges::equal(as_text.cuts().strings(0), Strings{"-12.05", "0.05", "0.70"}));
  CHECK(page_of(decimals("d:20,0", {{-1, 0}, {-2, 0}})).cuts().values<std::uint64_t>(0) == std::vector{~0UL});
  CHECK(page_of(arrow.numbers<int>("d:5,-2,32", "d", {-3, 4})).cuts().values<int>(0) == std::vector{400});
  CHECK_REFUSED(page_of(decimals("d:20,0", {{1, 1}})), qb::DataError, "18446744073709551617 has more digits");
  CHECK_REFUSED(page_of(decimals("d:9,2,8", {{1, 0}})), qb::DataError, "no usable width");
}

TEST_CASE("Arrow: a pandas index is no feature unless it is named among them") {
  Producer arrow;
  const std::string json = R"({"columns": [{"name": "a"}], "index_columns": [{"name": "a"}, "\u00e9\"d"], "b": ["a"]})";
  const std::string metadata =
      std::string("\1\0\0\0\6\0\0\0pandas", 14) + static_cast<char>(json.size()) + std::string(3, '\0') + json;
  Node& table = arrow.table({&arrow.numbers<int>("i", "a", {1}), &arrow.numbers<int>("i", "é\"d", {2})});
  table.schema.metadata = metadata.data();
  CHECK(std::ranges::equal(page_of(table).cuts().names(), Strings{"a"}));
  CHECK(page_of(table, {.features = {"a", "é\"d"}}).features() == 2);
}
