#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/ipc/writer.h>
#include <arrow/json/from_string.h>
#include <arrow/table.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <filesystem>

#include "adapters/files/contents.hpp"

import quantbin.arrow;

using namespace testing;

namespace {

struct Column {
  std::string name;
  std::shared_ptr<arrow::DataType> type;
  std::string json;
};

std::shared_ptr<arrow::Table> arrow_table(const std::vector<Column>& columns, const std::string& pandas = "") {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const Column& column : columns) {
    fields.push_back(arrow::field(column.name, column.type));
    const auto data = arrow::json::ArrayFromJSONString(column.type, column.json).ValueOrDie()->data();
    data->type = column.type;  // Arrow 21 forgets that a dictionary is ordered.
    arrays.push_back(arrow::MakeArray(data));
  }
  const auto metadata = pandas.empty() ? nullptr : arrow::key_value_metadata({"pandas"}, {pandas});
  return arrow::Table::Make(arrow::schema(fields, metadata), arrays);
}

std::string write_parquet(
    const std::string& path, const arrow::Table& table, std::int64_t group_rows = 2,
    const std::shared_ptr<parquet::WriterProperties>& properties = parquet::default_writer_properties()) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  const auto file = arrow::io::FileOutputStream::Open(path).ValueOrDie();
  const arrow::Status written =
      parquet::arrow::WriteTable(table, arrow::default_memory_pool(), file, group_rows, properties,
                                 parquet::ArrowWriterProperties::Builder().store_schema()->build());
  REQUIRE_MESSAGE(written.ok(), written.message());
  return path;
}

std::string write_parquet(const std::string& path, const std::vector<Column>& columns, std::int64_t group_rows = 2) {
  return write_parquet(path, *arrow_table(columns), group_rows);
}

/// One required column of a type that Arrow's own writer does not make.
template <class Writer>
std::string write_raw(const std::string& path, const parquet::schema::NodePtr& column,
                      const std::vector<typename Writer::T>& values) {
  const auto root = parquet::schema::GroupNode::Make("schema", parquet::Repetition::REQUIRED, {column});
  const auto writer = parquet::ParquetFileWriter::Open(arrow::io::FileOutputStream::Open(path).ValueOrDie(),
                                                       std::static_pointer_cast<parquet::schema::GroupNode>(root));
  static_cast<Writer*>(writer->AppendRowGroup()->NextColumn())
      ->WriteBatch(static_cast<std::int64_t>(values.size()), nullptr, nullptr, values.data());
  writer->Close();
  return path;
}

std::string write_feather(const std::string& path, const arrow::Table& table, bool stream) {
  const auto file = arrow::io::FileOutputStream::Open(path).ValueOrDie();
  const auto writer =
      stream ? arrow::ipc::MakeStreamWriter(file, table.schema()) : arrow::ipc::MakeFileWriter(file, table.schema());
  REQUIRE(((*writer)->WriteTable(table, 2).ok() && (*writer)->Close().ok() && file->Close().ok()));
  return path;
}

std::string warnings_of(const std::vector<std::string>& paths, qb::FileOptions options = {}) {
  std::string said;
  options.warn = [&said](const std::string& warning) { said += warning + '\n'; };
  static_cast<void>(Contents(qb::open_files(paths, options)));
  return said;
}

std::string write_compressed(const std::string& path, arrow::Compression::type compression, const std::string& text) {
  const auto codec = arrow::util::Codec::Create(compression).ValueOrDie();
  const auto file = arrow::io::FileOutputStream::Open(path).ValueOrDie();
  const auto stream = arrow::io::CompressedOutputStream::Make(codec.get(), file).ValueOrDie();
  REQUIRE((stream->Write(text).ok() && stream->Close().ok()));
  return path;
}

std::string parquet_table(const std::vector<std::string>& paths, const qb::FileOptions& options = {}) {
  return Contents(qb::open_files(paths, options)).table();
}

}  // namespace

TEST_CASE("Parquet: numbers that are stored as text are warned of as that") {
  const TempFolder folder;
  std::string said;
  parquet_table({write_parquet(folder / "a.parquet", {{"x", arrow::utf8(), R"(["1", "2"])"}})},
                {.warn = [&said](const std::string& warning) { said += warning; }});
  CHECK(said.find("the file stores it as text") != std::string::npos);
}

TEST_CASE("Parquet and Feather: every flat type") {
  const TempFolder folder;
  const auto check = [&](const std::shared_ptr<arrow::DataType>& type, const std::string& json, const char* right) {
    INFO(type->ToString());
    const std::string path = write_parquet(folder / "a.parquet", {{"x", type, json}});
    CHECK(parquet_table({path}) == right);
    CHECK(parquet_table({path}, {.batch_rows = 1}) == right);
    for (const bool stream : {false, true}) {
      CHECK(parquet_table({write_feather(folder / "a.bin", *arrow_table({{"x", type, json}}), stream)}) == right);
    }
  };
  check(arrow::int8(), "[-1, null, 3]", "-1 | M | 3");
  check(arrow::uint32(), "[4000000001]", "4000000001");
  check(arrow::int64(), "[9007199254740993]", "9007199254740993");
  check(arrow::float16(), "[1.5, null, -2]", "1.5 | M | -2");
  check(arrow::boolean(), "[true, null, false]", "1 | M | 0");
  check(arrow::decimal128(20, 2), R"(["0.10", null, "-12.34"])", "0.1 | M | -12.34");
  check(arrow::decimal256(40, 0), R"(["9007199254740993"])", "9007199254740993");
  check(arrow::decimal128(38, 0), R"(["18446744073709551615"])", "18446744073709551615");
  check(arrow::date32(), "[1, null, -1]", "86400000000000 | M | -86400000000000");
  check(arrow::timestamp(arrow::TimeUnit::MILLI), "[1001]", "1001000000");
  check(arrow::timestamp(arrow::TimeUnit::NANO), "[1700000000000000001]", "1700000000000000001");
  check(arrow::utf8(), R"(["NA", null, "", "12"])", "'NA' | M | '' | '12'");
  check(arrow::large_utf8(), R"(["oak"])", "'oak'");
  check(arrow::fixed_size_binary(2), R"(["ab", null])", "'ab' | M");
  check(arrow::dictionary(arrow::int8(), arrow::utf8()), R"(["oak", "elm", "fir", null, "elm"])",
        "'oak' | 'elm' | 'fir' | M | 'elm'");
  check(arrow::dictionary(arrow::int8(), arrow::int64()), "[30, null, 10, 30]", "30 | M | 10 | 30");
  check(arrow::null(), "[null, null]", "M | M");
  check(arrow::float64(), "[null, null, null]", "M | M | M");
  check(arrow::float64(), "[]", "");
  const std::string wide =
      write_parquet(folder / "wide.parquet", {{"x", arrow::decimal128(38, 0), R"(["1", "18446744073709551617"])"}});
  CHECK_REFUSED(parquet_table({wide}), qb::DataError, "row 1, column \"x\": 18446744073709551617 has more digits");
  CHECK(Contents(qb::open_files({wide}, {.doubles = {"x"}})).columns[0][1] == 0x1p64);
  const std::string far = write_parquet(folder / "far.parquet", {{"t", arrow::date32(), "[1, 2932896]"}});
  CHECK(Contents(qb::open_files({far})).columns[0] == std::vector<oracle::Value>{864e11, 253402214400e9});
}

TEST_CASE("Parquet: nested columns and damaged files are refused") {
  const TempFolder folder;
  const auto point = arrow::struct_({arrow::field("u", arrow::int8()), arrow::field("v", arrow::int8())});
  const std::string path =
      write_parquet(folder / "a.parquet", {{"at", point, "[[1, 2]]"}, {"x", arrow::int8(), "[7]"}});
  CHECK_REFUSED(parquet_table({path}), qb::DataError, "column \"at\" has the nested type struct");
  CHECK(parquet_table({path}, {.ignore = {"at"}}) == "7");
  CHECK_REFUSED(parquet_table({folder.write("cut.parquet", read_file(path).substr(0, 100))}), qb::FormatError,
                "cut.parquet");
}

TEST_CASE("Parquet: key=value folders are columns") {
  const TempFolder folder;
  write_parquet(folder / "t/year=2024/city=S%C3%A3o/part-0.parquet",
                {{"x", arrow::int32(), "[1, 2]"}, {"s", arrow::null(), "[null, null]"}});
  write_parquet(folder / "t/year=2025/city=__HIVE_DEFAULT_PARTITION__/000000_0",
                {{"s", arrow::utf8(), R"(["oak"])"}, {"x", arrow::float64(), "[2.5]"}});
  write_parquet(folder / "t/_temporary/part-1.parquet", {{"x", arrow::int32(), "[9]"}});
  folder.write("t/_SUCCESS", "");
  folder.write("t/README.md", "notes");
  const Contents rows(qb::open_files({folder / "t/"}));
  CHECK(rows.names == std::vector<std::string>{"x", "s", "year", "city"});
  CHECK(rows.table() == "1 M 2024 'S\u00e3o' | 2 M 2024 'S\u00e3o' | 2.5 'oak' 2025 M");
  CHECK(bins_of(qb::quantize(qb::open_files({folder / "t"}))) == Bins{0, M, 0, 0, 1, M, 0, 0, 2, 0, 1, M});
  const std::string words = write_parquet(folder / "words.parquet", {{"x", arrow::utf8(), R"(["a"])"}});
  CHECK_REFUSED(parquet_table({folder / "t", words}, {.features = {"x"}}), qb::DataError,
                "text in one file and numbers");
  const TempFolder empty;
  CHECK_REFUSED(parquet_table({empty.path()}), qb::IoError, "holds no tables");
}

TEST_CASE("Parquet: INT96 times keep their nanoseconds, and far ones their order") {
  const TempFolder folder;
  const auto column = parquet::schema::PrimitiveNode::Make("t", parquet::Repetition::REQUIRED, parquet::Type::INT96);
  constexpr std::uint32_t epoch = 2'440'588;  // The Julian day of 1970-01-01.
  const auto write = [&](const std::vector<parquet::Int96>& times) {
    return write_raw<parquet::Int96Writer>(folder / "t.parquet", column, times);
  };
  CHECK(parquet_table({write({{{5, 0, epoch + 18'262}}, {{7, 0, epoch - 1}}})}) ==
        "1577836800000000005 | -86399999999993");
  const std::string far = write(
      {{{0, 0, epoch + 18'262}}, {{0, 0, epoch + 18'779}}, {{0, 0, epoch + 2'932'896}}, {{0, 0, epoch - 719'162}}});
  CHECK(Contents(qb::open_files({far})).columns[0] ==
        std::vector<oracle::Value>{1577836800e9, 1622505600e9, 253402214400e9, -62135596800e9});
  CHECK(bins_of(qb::quantize(qb::open_files({far}))) == Bins{1, 2, 3, 0});
  CHECK(qb::quantize(qb::open_files({far})).cuts().time_kind(0) == qb::TimeKind::instant);
}

TEST_CASE("Parquet: what a column's type does not show is read from the metadata") {
  const TempFolder folder;
  const auto warns = [](const std::string& said, const char* text) { return said.find(text) != std::string::npos; };
  const std::array<std::uint8_t, 12> month{1};
  const auto interval = parquet::schema::PrimitiveNode::Make(
      "gap", parquet::Repetition::REQUIRED, parquet::LogicalType::Interval(), parquet::Type::FIXED_LEN_BYTE_ARRAY, 12);
  CHECK_REFUSED(parquet_table({write_raw<parquet::FixedLenByteArrayWriter>(
                    folder / "i.parquet", interval, {parquet::FixedLenByteArray(month.data())})}),
                qb::DataError, "unsupported type interval");

  const std::vector<Column> columns{{"shop", arrow::int64(), "[3, 1]"}, {"row_id", arrow::int64(), "[7, 8]"}};
  const std::string frame =
      write_parquet(folder / "p.parquet", *arrow_table(columns, R"({"index_columns": ["row_id"], "columns": [
      {"field_name": "shop", "pandas_type": "categorical"}, {"field_name": "row_id", "pandas_type": "int64"}]})"));
  CHECK(parquet_table({frame}) == "3 | 1");
  CHECK(qb::quantize(qb::open_files({frame})).cuts().kind(0) == qb::FeatureKind::categorical);
  CHECK(warns(warnings_of({frame}), R"("row_id" is the rows' index)"));
  CHECK(warnings_of({frame}, {.ignore = {"row_id"}}) == "");
  CHECK(parquet_table({frame}, {.features = {"row_id"}}) == "7 | 8");
  CHECK(parquet_table({write_parquet(folder / "q.parquet", *arrow_table(columns, "{"))}) == "3 7 | 1 8");
}

TEST_CASE("Parquet: a table format's folder is refused, and partitions that are left out are warned of") {
  for (const auto& [log, format] :
       {std::pair("_delta_log/0.json", "Delta"), std::pair(".hoodie/hoodie.properties", "Hudi"),
        std::pair("metadata/v1.metadata.json", "Iceberg")}) {
    const TempFolder folder;
    const std::string part = write_parquet(folder / "t/data/a.parquet", {{"x", arrow::int32(), "[1]"}});
    CHECK(warnings_of({folder / "t"}) == "");
    std::filesystem::create_directories(std::filesystem::path(folder / "t/" + log).parent_path());
    folder.write(std::string("t/") + log, "{}");
    for (const char* input : {"t", "t/data", "t/data/*.parquet"})
      CHECK_REFUSED(parquet_table({folder / input}), qb::DataError, format);
    CHECK(warnings_of({part}).find(format) != std::string::npos);
  }
  const TempFolder folder;
  for (const std::string day : {"day=1", "day=2"})
    write_parquet(folder / (day + "/a.parquet"), {{"x", arrow::int32(), "[1]"}});
  CHECK(warnings_of({folder / "day=1", folder / "day=2"}).find(R"(partitions by "day")") != std::string::npos);
  CHECK(warnings_of({folder.path()}) == "");
}

TEST_CASE("Parquet: a batch of long strings stays small, however they are encoded") {
  std::string json = "[";
  for (int row = 0; row < 6000; ++row)
    json += '"' + std::string(2000, 'x') + std::to_string(row % 2) + (row == 5999 ? "\"]" : "\",");
  const auto table = arrow_table({{"s", arrow::utf8(), json}});
  const TempFolder folder;
  for (const auto encoding : {parquet::Encoding::PLAIN, parquet::Encoding::DELTA_BYTE_ARRAY}) {
    const auto properties = parquet::WriterProperties::Builder().disable_dictionary()->encoding(encoding)->build();
    const Contents rows(
        qb::open_files({write_parquet(folder / "a.parquet", *table, 6000, properties)}, {.batch_bytes = 2 << 20}));
    CHECK(rows.rows == 6000);
    CHECK(std::ranges::max(rows.batches) * 2000 < 2 << 20);
  }
  qb::FileSource coded = qb::open_files({write_parquet(folder / "b.parquet", *table, 6000)}, {.batch_bytes = 2 << 20});
  CHECK(coded.next().value_or(qb::FileBatch()).rows.rows == 6000);
}

TEST_CASE("Feather: damage is refused, and other formats are named") {
  const TempFolder folder;
  const std::string bytes =
      read_file(write_feather(folder / "a.feather", *arrow_table({{"x", arrow::int8(), "[1]"}}), false));
  CHECK_REFUSED(parquet_table({folder.write("cut.feather", bytes.substr(0, 100))}), qb::FormatError,
                "cut.feather as Feather");
  CHECK_REFUSED(parquet_table({folder.write("a.csv.xz", {"\xFD\x37zXZ\0\0", 7})}), qb::DataError, "compressed with xz");
  CHECK_REFUSED(parquet_table({folder.write("a.csv.zip", {"PK\3\4\x14\0", 6})}), qb::DataError, "a zip archive");
}

TEST_CASE("text may be compressed") {
  const TempFolder folder;
  const std::string path = write_compressed(folder / "a.CSV.GZ", arrow::Compression::GZIP, "a,b\n1,2\n");
  CHECK(parquet_table({path, write_compressed(folder / "b.tsv.zst", arrow::Compression::ZSTD, "b\ta\n4\t3\n")}) ==
        "1 2 | 3 4");
  CHECK(parquet_table({write_compressed(folder / "a9a.bz2", arrow::Compression::BZ2, "1 1:5\n")}) == "M 5");
  CHECK_REFUSED(parquet_table({folder.write("cut.csv.gz", read_file(path).substr(0, 16))}), qb::FormatError,
                "cut.csv.gz");
}

TEST_CASE("the same values as CSV, Parquet and npy give the same bins") {
  constexpr std::size_t rows = 6000;
  constexpr std::size_t cols = 13;
  const std::vector<double> cells = samples::table<double>(rows, cols, 5);
  std::string text;
  std::vector<Column> columns;
  for (std::size_t col = 0; col < cols; ++col) columns.push_back({"c" + std::to_string(col), arrow::float64(), "["});
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    const std::string number = std::isnan(cells[cell]) ? "null" : qb::to_string(cells[cell]);
    text += number + (cell % cols == cols - 1 ? '\n' : ',');
    columns[cell % cols].json += number + (cell / cols == rows - 1 ? ']' : ',');
  }
  const TempFolder folder;
  const Truth truth(cells, cols);
  std::uint64_t batch_rows = 0;
  for (const std::string& path : {folder.write("a.csv", text), write_parquet(folder / "a.parquet", columns, 2500),
                                  folder.write("a.npy", npy_file("<f8", "6000, 13", cells))}) {
    INFO(path);
    batch_rows += 1111;
    const auto page = qb::quantize(qb::open_files({path}, {.batch_rows = batch_rows}), {.max_error = 0, .exact = true});
    CHECK(truth.departure_from_rule(page.cuts()) == "");
    CHECK((bins_of(page) == truth.bins(page.cuts())));
  }
}

TEST_CASE("[data] the Parquet data sets get the oracle's bins") {
  const std::string plain = data_path("alltypes_plain.parquet");
  const std::string halves = data_path("float16_nonzeros_and_nans.parquet");
  const std::string holes = data_path("int32_with_null_pages.parquet");
  CHECK(parquet_table({halves}) == "M | 1 | -2 | M | 0 | -1 | 0 | 2");
  CHECK(std::ranges::count(Contents(qb::open_files({holes})).texts[0], "M") == 275);
  const Contents mixed(qb::open_files({plain}));
  CHECK(mixed.columns[0] == std::vector<oracle::Value>{4, 5, 6, 7, 2, 3, 0, 1});
  CHECK(mixed.texts[8][0] == "'03/01/09'");
  CHECK(mixed.texts[10][1] == "1235865660000000000");  // 2009-03-01 00:01
  for (const std::string& path : {plain, halves, holes}) {
    const Contents rows(qb::open_files({path}));
    const auto page = qb::quantize(qb::open_files({path}));
    const Bins bins = bins_of(page);
    for (std::size_t col = 0; col < rows.columns.size(); ++col) {
      std::vector<oracle::Value> values = rows.columns[col];
      for (std::size_t row = 0; row < rows.rows && page.cuts().type(col).text; ++row) {
        const auto before = [&](const std::string& text) { return text < rows.texts[col][row]; };
        values[row] = static_cast<oracle::Value>(std::ranges::count_if(rows.texts[col], before));
      }
      Bins found;
      for (std::size_t row = 0; row < rows.rows; ++row) found.push_back(bins[row * rows.columns.size() + col]);
      CHECK((found == oracle::bins(values, oracle::Distribution(values).cuts(256))));
    }
  }
}

TEST_CASE("Parquet and Feather: lists of one length are a feature for each element") {
  const TempFolder folder;
  for (const auto& type :
       {arrow::list(arrow::int8()), arrow::large_list(arrow::float32()), arrow::fixed_size_list(arrow::int64(), 2)}) {
    const auto table = arrow_table({{"v", type, "[[1, 2], [3, null], [5, 6]]"}, {"y", arrow::int8(), "[7, 8, 9]"}});
    for (const std::string& path :
         {write_parquet(folder / "a.parquet", *table), write_feather(folder / "a.arrow", *table, false)}) {
      const Contents read(qb::open_files({path}, {.labels = {"1"}}));
      CHECK(read.names == std::vector<std::string>{"v[0]", "v[1]"});
      CHECK((read.columns[0] == std::vector<oracle::Value>{1, 3, 5} && std::isnan(read.columns[1][1]) &&
             read.labels[2] == 9));
      const qb::Cuts reference = qb::quantize(qb::open_files({path}, {.features = {"y", "v[1]"}})).cuts();
      CHECK(Contents(qb::open_files({path}, {.reference = reference})).columns[1][2] == 6);
      CHECK(Contents(qb::open_files({path}, {.ignore = {"v[0]"}})).names == std::vector<std::string>{"v[1]", "y"});
      CHECK(parquet_table({path}, {.ignore = {"v"}}) == parquet_table({path}, {.features = {"y"}}));
    }
  }
  const std::string uneven =
      write_parquet(folder / "b.parquet", {{"v", arrow::list(arrow::utf8()), R"([null, ["a"], ["b", "c"]])"}});
  CHECK_REFUSED(parquet_table({uneven}), qb::DataError,
                "row 2, column \"v\": its list has 2 items, but the first has 1");
}

TEST_CASE("Feather: a damaged length of list is refused before it becomes features") {
  const TempFolder folder;
  const auto table = arrow_table({{"v", arrow::fixed_size_list(arrow::int8(), 0x1234), "[null]"}});
  std::string bytes = read_file(write_feather(folder / "a.arrow", *table, false));
  CHECK(Contents(qb::open_files({folder / "a.arrow"})).names.size() == 0x1234);
  const std::string length("\x34\x12\0\0", 4);
  bytes[bytes.rfind(length) + 3] = 0x7f;  // In the footer's schema.
  CHECK_REFUSED(qb::open_files({folder.write("b.arrow", bytes)}), qb::FormatError, "as Feather");

  const auto empty = [&](int items) {
    return write_feather(folder / "c.arrow", *arrow_table({{"v", arrow::fixed_size_list(arrow::int8(), items), "[]"}}),
                         false);
  };
  CHECK(Contents(qb::open_files({empty(0x1234), folder / "a.arrow"})).names.size() == 0x1234);
  CHECK_REFUSED(qb::open_files({empty(1 << 30)}), qb::FormatError, "has no rows to bear that out");
}
