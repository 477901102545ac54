#include "adapters/files/contents.hpp"

using namespace testing;

static_assert(qb::StableSource<qb::NpySource> && qb::SizedSource<qb::NpySource>);
static_assert(qb::ReplayableSource<qb::FileSource> && !qb::StableSource<qb::FileSource>);

namespace {

Contents read_npy(const std::string& bytes, const qb::FileOptions& options = {}) {
  const TempFolder folder;
  return Contents(qb::FileSource({folder.write("table.NPY", bytes)}, options));
}

template <class T>
void check_dtype(const std::string& code) {
  INFO(code);
  std::vector<T> values{1, 2, 3, 4, 5, static_cast<T>(std::is_signed_v<T> ? -6 : 200)};
  const std::string last = std::is_signed_v<T> ? "-6" : "200";
  CHECK(read_npy(npy_file("<" + code, "2, 3", values)).table() == "1 2 3 | 4 5 " + last);
  CHECK(read_npy(npy_file("<" + code, "2, 3", values, true)).table() == "1 3 5 | 2 4 " + last);
  for (T& value : values) std::reverse(reinterpret_cast<char*>(&value), reinterpret_cast<char*>(&value + 1));
  CHECK(read_npy(npy_file(">" + code, "2, 3", values), {.batch_rows = 1}).table() == "1 2 3 | 4 5 " + last);
}

}  // namespace

TEST_CASE("npy: every numeric dtype, in either order of cells and of bytes") {
  check_dtype<std::int8_t>("i1");
  check_dtype<std::int16_t>("i2");
  check_dtype<std::int32_t>("i4");
  check_dtype<std::int64_t>("i8");
  check_dtype<std::uint8_t>("u1");
  check_dtype<std::uint16_t>("u2");
  check_dtype<std::uint32_t>("u4");
  check_dtype<std::uint64_t>("u8");
  check_dtype<float>("f4");
  check_dtype<double>("f8");
  CHECK(read_npy(npy_file<std::uint8_t>("|b1", "2,", {1, 0})).table() == "1 | 0");
  CHECK(read_npy(npy_file<std::uint16_t>("<f2", "1, 3", {0x3e00, 0xc000, 0x7e00})).table() == "1.5 -2 M");
  CHECK(read_npy(npy_file<float>("<f4", "0, 3", {})).rows == 0);
}

TEST_CASE("npy: unsound headers are refused") {
  const std::vector<float> six(6);
  const std::string sound = npy_file("<f4", "2, 3", six);
  for (std::size_t size = 0; size < sound.size(); ++size)
    CHECK_THROWS_AS(read_npy(sound.substr(0, size)), qb::FormatError);
  CHECK_REFUSED(read_npy(npy_file("<f4", "4611686018427387904, 4", six)), qb::FormatError, "do not fit");
  CHECK_REFUSED(read_npy(npy_file("<f4", "-2, 3", six)), qb::FormatError, "shape");
  CHECK_REFUSED(read_npy(npy_file("<f4", "0, 99999999999", six)), qb::LimitError, "limit");
  CHECK_REFUSED(read_npy(npy_file("<f4", "2, 0", six)), qb::DataError, "no columns");
  CHECK_REFUSED(read_npy(npy_file("<f4", "1, 2, 3", six)), qb::DataError, "3 dimensions");
  CHECK_REFUSED(read_npy(npy_file("|O", "6,", six)), qb::DataError, "dtype \"|O\"");
  CHECK_REFUSED(read_npy(npy_file("<c8", "3,", six)), qb::DataError, "dtype \"<c8\"");
  CHECK_REFUSED(read_npy(npy_file("{'descr': [('a', '<f4')]}", "")), qb::DataError, "records");
  CHECK_REFUSED(read_npy(npy_file("{'descr': '<f4'}", "")), qb::FormatError, "no shape");
}

TEST_CASE("npy: columns take their roles by position") {
  const std::string file = npy_file<double>("<f8", "2, 5", {1, 0.5, 7, 10, 20, 0, 2, 8, 11, 21});
  const Contents rows = read_npy(file, {.labels = {"0", "4"}, .weight = "1", .group = "2"});
  CHECK(rows.table() == "10 | 11");
  CHECK(rows.labels == std::vector<double>{1, 20, 0, 21});
  CHECK(rows.weights == std::vector<double>{0.5, 2});
  CHECK(rows.groups == std::vector<std::int64_t>{7, 8});
  CHECK(read_npy(file, {.features = {"4", "0", "1"}}).table() == "20 1 0.5 | 21 0 2");
  CHECK(read_npy(file, {.features = {"4", "2", "0"}}).table() == "20 7 1 | 21 8 0");
  CHECK(read_npy(file, {.ignore = {"2"}}).table() == "1 0.5 10 20 | 0 2 11 21");
  CHECK_REFUSED(read_npy(file, {.group = "1"}), qb::DataError, "row 0: column 1 is 0.5");
  CHECK_REFUSED(read_npy(file, {.labels = {"5"}}), qb::UsageError, "no column \"5\"");
  CHECK_REFUSED(read_npy(file, {.labels = {"1"}, .weight = "1"}), qb::UsageError, "both `labels` and `weight`");
}

TEST_CASE_TEMPLATE("npy: a mapped file gets the oracle's bins", P, POLICIES) {
  const std::vector<float> cells = samples::table<float>(5000, 13, 1);
  const TempFolder folder;
  qb::NpySource source(folder.write("a.npy", npy_file("<f4", "5000, 13", cells)), {.batch_rows = 1700});
  CHECK(source.rows() == 5000);
  check_against(Truth(cells, 13), qb::quantize(make_policy<P>(), source));
}

TEST_CASE_TEMPLATE("[data] the Higgs sample gets the oracle's bins", P, POLICIES) {
  std::vector<double> all;
  std::vector<double> features;
  for (const std::string& line : split(read_file(data_path("higgs-7000.tsv")), '\n')) {
    for (const std::string& cell : split(line, '\t')) all.push_back(std::stod(cell));
    features.insert(features.end(), all.end() - 28, all.end());
  }
  const TempFolder folder;
  qb::NpySource source(folder.write("higgs.npy", npy_file("<f8", "7000, 29", all)), {.labels = {"0"}});
  check_against(Truth(features, 28), qb::quantize(make_policy<P>(), source));
}

TEST_CASE("npy: a shape that Python 2 wrote") {
  const TempFolder folder;
  const std::string path = folder.write("a.npy", npy_file("<f4", "1L, 2L", std::vector<float>{3, 4}));
  CHECK(Contents(qb::FileSource({path})).table() == "3 4");
}
