#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <filesystem>
#include <random>

#include "adapters/files/contents.hpp"

import quantbin.arrow;

using namespace testing;

namespace {

Contents read(const std::string& text, const qb::FileOptions& options = {}, const std::string& name = "rows.csv") {
  const TempFolder folder;
  return Contents(qb::open_files({folder.write(name, text)}, options));
}

std::string table(const std::string& text, const qb::FileOptions& options = {}) { return read(text, options).table(); }

std::string warnings(const std::string& text, qb::FileOptions options = {}) {
  std::string said;
  options.warn = [&said](const std::string& warning) { said += warning + '\n'; };
  const TempFolder folder;
  static_cast<void>(qb::quantize(qb::open_files({folder.write("rows.csv", text)}, options)));
  return said;
}

std::string counting(int rows, const std::string& before, const std::string& after) {
  std::string text;
  for (int row = 0; row < rows; ++row) text.append(before).append(std::to_string(row)).append(after);
  return text;
}

using Names = std::vector<std::string>;

}  // namespace

TEST_CASE("CSV: a header, a label and an empty cell") {
  const TempFolder folder;
  const std::string path = folder.write("train.csv", "u,v,y\n1,2,1\n3,,0\n");
  auto source = qb::open_files({path}, {.labels = {"y"}});
  const auto page = qb::quantize(source, source.complete({.max_bin = 64}));
  CHECK(bins_of(page) == Bins{0, 0, 1, M});
  CHECK(page.cuts().names()[1] == "v");
  CHECK(source.label_names() == Names{"y"});
  CHECK(Contents(source).labels == std::vector<double>{1, 0});
  CHECK(source.bytes_read() == source.total_bytes());
}

TEST_CASE("CSV: files as people save them give the clean file's result") {
  for (const std::string text : {
           "n,x,tree\n1,2.5,oak\n-3,,elm\n",
           "n,x,tree\n1,2.5,oak\n-3,,elm",
           "\xEF\xBB\xBFn,x,tree\r\n1,2.5,oak\r\n-3,,elm\r\n",
           "n,x,tree\r1,2.5,oak\r-3,,elm\r",
           "n;x;tree\n1;2.5;oak\n-3;NA;elm\n",
           "sep=;\nn;x;tree\n1;2.5;oak\n-3;#N/A;elm\n",
           "n\tx\ttree\n1\t2.5\toak\n-3\tNULL\telm\n",
           "n|x|tree\n+1|25e-1|oak\n\u22123|None|elm\n",
           "n x tree\n1 2.5 oak\n-3 0 elm\n",
           "\"n\",\"x\",\"tree\"\n\"1\",\"2.5\",\"oak\"\n\"-3\",\"\",\"elm\"\n",
           "\n\nn,x,tree\n\n1,2.5,oak\n  \n-3,nan,elm\n\n\n",
           "n,x,tree\n1,2.5,oak\n-3,?,elm\n,,\n,,\n",
           "n , x , tree \n 1 ,\t2.5, \"oak\"\n-3 ,  , elm \n",
           "n,x,tree,\n1,2.5,oak,\n-3,-,elm,\n",
           "n,x,tree\n1,2.5,oak,\n-3,-,elm,\n",
       }) {
    INFO(text);
    const Contents rows = read(text, {.missing = {"0"}}, "ROWS.CSV");
    CHECK(rows.table() == "1 2.5 'oak' | -3 M 'elm'");
    CHECK(rows.names == Names{"n", "x", "tree"});
  }
  CHECK(table("a,b\n\"x,\"\"y\"\"\nz\",1\nNone,2\nNA,3\n") == "'x,\"y\"\nz' 1 | 'None' 2 | M 3");
  CHECK(table("a\n1\n\"\"\n9007199254740993\n") == "1 | M | 9007199254740993");
  CHECK(table("a,b\nTRUE,inf\nfalse,-Infinity\n") == "1 inf | 0 -inf");
  CHECK(table("a,b\n1,\n2,\n") == "1 M | 2 M");
  CHECK(table("1 1:5\n") == "M 5");
  CHECK(table("city,sales\nOslo,950\n", {.thousands = ','}) == "'Oslo' 950");
  CHECK(read("1\t00:01\n", {.delimiter = '\t'}, "rows.txt").table() == "1 60000000000");
  CHECK(table("1\t00:01\n") == "1 60000000000");
  CHECK(read("a,b\n").rows == 0);
  CHECK(read("a,b\n").names == Names{"a", "b"});
}

TEST_CASE("CSV: what is ambiguous names the option that settles it") {
  const auto check = [](const std::string& text, const char* advice, const qb::FileOptions& options,
                        const char* right) {
    INFO(text);
    CHECK_REFUSED(table(text), qb::DataError, advice);
    CHECK(table(text, options) == right);
  };
  check("Sales\n\na,b\n1,2\n", "`skip_rows = 2`", {.skip_rows = 2}, "1 2");
  check("Sales,,\n,,\na,b,c\n1,2,3\n", "`skip_rows = 2`", {.skip_rows = 2}, "1 2 3");
  check("Sales,,\n1,2,3\n", "`skip_rows = 1`", {.skip_rows = 1}, "1 2 3");
  check("Sales, all\na,b\n1,2\n3,4\n", "`skip_rows = 1`", {.skip_rows = 1}, "1 2 | 3 4");
  check("a;b\n1,5;2\n", "decimal = \",\"", {.decimal = ','}, "1.5 2");
  check("1,5;2,5\n3,5;4,5\n", "decimal = \",\"", {.decimal = ','}, "1.5 2.5 | 3.5 4.5");
  check("a\n1,5\n2,5\n", "`decimal`", {.decimal = ','}, "1.5 | 2.5");
  check("a,b\n\"1,234,567.5\",2\n", "thousands = \",\"", {.thousands = ','}, "1234567.5 2");
  check("a;b\n1.234,5;2\n", "thousands = \".\"", {.decimal = ',', .thousands = '.'}, "1234.5 2");
  check("a,b\n$5,2\n", "categorical = \"a\"", {.categorical = {"a"}}, "'$5' 2");
  check("a,b\n02/01/1970,2\n", "`date_format", {.date_format = "%d/%m/%Y"}, "86400000000000 2");
  check("a,b\n2 Jan 1970,2\n", "`date_format", {.date_format = "%d %b %Y"}, "86400000000000 2");
  check("a,b\n1,caf\xE9\n", "line 2: the text is not UTF-8", {.encoding = "windows-1252"}, "1 'caf\u00e9'");
  check({"\xFF\xFEx\0\n\0\x37\0", 8}, "encoding = utf-16", {.encoding = "utf-16"}, "7");
  check("a,b\n1,1\n\n2,oops\n3,3\n", R"(line 4, column "b": "oops" is not a number; `missing = "oops"`)",
        {.missing = {"oops"}}, "1 1 | 2 M | 3 3");
  check("a,b\n1,2\n,\n3,4\n", "line 3: rows of nothing but delimiters", {.keep_empty_rows = false}, "1 2 | 3 4");
  check("a\r\n1\r\n\r\n3\r\n", "line 3: blank lines", {.keep_empty_rows = true}, "1 | M | 3");
  check("1,oak\n3,elm\n", "`header = false`", {.header = false}, "1 'oak' | 3 'elm'");
  check("a,b\noak,1\nTotal,1\n", "if it sums the others", {.text = {"a"}}, "'oak' 1 | 'Total' 1");
  check("a,b\nNA,1\n,2\nEU,3\n", "`text = \"a\"`", {.text = {"a"}}, "'NA' 1 | M 2 | 'EU' 3");
  check("a,b\nNA,1\n,2\nEU,3\n", "`missing = \"NA\"`", {.missing = {"NA"}}, "M 1 | M 2 | 'EU' 3");
  check("a,b\n\"24\\\" panel\",1\n", "line 2: the cell that starts", {.escape = '\\'}, R"('24" panel' 1)");
  check("a,b\n\"Big\" oak,1\n", "`quote = '\"'`", {.quote = '"'}, "'Big oak' 1");
  check("\"g\" \"x\"\n\"u\" 1e+05\n", "line 1: the cell that starts", {.delimiter = ' '}, "'u' 1e+05");
  CHECK_REFUSED(table("a,b\n1,2\n3\n"), qb::DataError, "line 3: ragged row \"3\" has 1 cells, not 2");
  CHECK_REFUSED(table("a,b\n1,2\n3,4,5\n"), qb::DataError, "line 3: ragged");
  CHECK_REFUSED(table("a,b\n1,\"x\n2,y\n"), qb::DataError, "line 2: the row never ends");
  CHECK_REFUSED(table("a,b\n1,2\n,\n3,4\na,b\n", {.keep_empty_rows = false}), qb::DataError,
                "line 5, column \"a\": \"a\" repeats the header");
  CHECK_REFUSED(table("a;b\n1.5;2\n", {.decimal = ',', .thousands = '.'}), qb::DataError, "decimal = \".\"");
  CHECK_REFUSED(table("  1   2\n 10  20\n"), qb::DataError, "runs of spaces");
  CHECK_REFUSED(table("a,b\n1,2\n", {.decimal = ','}), qb::DataError, "delimiter = \",\"");
  CHECK_REFUSED(table("a,b\nx,b\na,b\n"), qb::DataError, "line 3, column \"a\": \"a\" repeats the header");
  CHECK_REFUSED(table("\"a\" \"b\"\n\"1\" 5 6\n\"2\" 7 8\n"), qb::DataError, "2 names for 3 columns");
  CHECK_REFUSED(table("{\"a\":1,\"b\":2}\n"), qb::DataError, "is JSON");
  CHECK_REFUSED(table("\n"), qb::DataError, "no rows");
  CHECK_REFUSED(table("a\n", {.encoding = "runes"}), qb::UsageError, "runes");
}

TEST_CASE("CSV: a quoted cell may follow a space") {
  const std::string row = "1, \"Oak, red\"\n";
  CHECK(table(row + row, {.header = false}) == "1 'Oak, red' | 1 'Oak, red'");
  CHECK(read("a, b\n" + counting(60, "", ", x\n") + row).texts[1].back() == "'Oak, red'");
  CHECK(table("a,b\n1, \"Oak\"\n2,\"\"\"5 in\"\n3, \"Big\" oak\n") == "1 'Oak' | 2 '\"5 in' | 3 '\"Big\" oak'");
  CHECK(table("a,b\n1, \"5 in\n2,7\"\n") == "1 '\"5 in' | 2 '7\"'");
}

TEST_CASE("CSV: quotes that may be text are warned of, and options read them") {
  const std::string inches = "item\tx\n\"best buy\t1\nlamp\t2\npanel 24\"\t3\ndesk\t4\n";
  CHECK(warnings(inches).find("line 2: the quoted cell") != std::string::npos);
  CHECK(table(inches, {.quote = '\0'}) == R"('"best buy' 1 | 'lamp' 2 | 'panel 24"' 3 | 'desk' 4)");
  CHECK(table("a,b\n'x,''y',1\n", {.quote = '\''}) == "'x,'y' 1");
  CHECK(table("a,b\nx\\,y\\\nz,1\nw\\,\"v,2\n", {.escape = '\\'}) == "'x,y\nz' 1 | 'w,\"v' 2");
  CHECK(warnings("a,b,c\n\"two\nlines, quoted\",1,2\n") == "");
  CHECK_REFUSED(table("a,b\n1,2\n", {.delimiter = '"'}), qb::UsageError, "must differ");
}

TEST_CASE("CSV: random cells come back whatever the quoting and the batches") {
  std::mt19937 random(19);
  for (int round = 0; round < 24; ++round) {
    const char escape = round % 2 == 0 ? '\0' : '\\';
    const std::string ending = round % 3 == 0 ? "\r\n" : "\n";
    std::string text = "a,b" + ending;
    std::vector<Names> cells(2);
    for (std::size_t at = 0; at < 1200; ++at) {
      std::string cell = "x";
      for (std::size_t letter = random() % 6; letter > 0; --letter) cell += ",\"\n\\ y"[random() % 6];
      cell += 'z';
      cells[at % 2].push_back("'" + cell + "'");
      const bool quoted = escape == '\0' || random() % 2 == 0;
      if (quoted) text += cell.find('\n') == std::string::npos && random() % 2 == 0 ? " \"" : "\"";
      for (const char letter : cell) {
        if (escape == '\0' ? letter == '"' : std::string_view(",\"\n\\").find(letter) != std::string_view::npos) {
          text += escape == '\0' ? '"' : escape;
        }
        text += letter;
      }
      text += (quoted ? "\"" : "") + (at % 2 == 0 ? "," : ending);
    }
    const Contents rows = read(text, {.delimiter = ',', .escape = escape, .batch_bytes = 1024 + random() % 2048});
    CHECK(rows.batches.size() > 2);
    CHECK((rows.texts == cells));
  }
}

TEST_CASE("CSV: text columns and a reference's categories are taken as typed") {
  const std::string codes = "code\n250.1\n250.10\n401.9\n";
  CHECK(table(codes, {.text = {"code"}}) == "'250.1' | '250.10' | '401.9'");
  CHECK(warnings(codes, {.categorical = {"code"}}).find(R"(has "250.1" and "250.10")") != std::string::npos);
  CHECK(warnings(codes, {.text = {"code"}}) == "");
  CHECK(warnings("code\n1\n2\n1\n", {.categorical = {"code"}}) == "");
  CHECK(table("region,x\nNA,1\n,2\nn/k,3\n", {.missing = {"n/k"}, .text = {"region"}}) == "'NA' 1 | M 2 | M 3");
}

TEST_CASE("CSV: dates mean the same whatever batch has a far one") {
  const std::string near = counting(300, "2024-01-31 09:30:00.123,", "\n");
  const TempFolder folder;
  for (const std::string& rows : {near + "9999-12-31,0\n" + near, "9999-12-31,0\n" + near + near}) {
    for (const std::size_t batch_bytes : {1024U, 1U << 20U}) {
      const auto page =
          qb::quantize(qb::open_files({folder.write("a.csv", "t,n\n" + rows)}, {.batch_bytes = batch_bytes}));
      CHECK(page.cuts().values<double>(0) == std::vector{253402214400e9});
    }
  }
}

TEST_CASE("CSV: a job's folder is one table, with its partitions and later columns") {
  const TempFolder folder;
  std::filesystem::create_directories(folder / "t/day=1");
  std::filesystem::create_directories(folder / "t/day=2");
  folder.write("t/_SUCCESS", "");
  folder.write("t/day=1/part-0.csv", "");
  folder.write("t/day=1/part-1.csv", "x\n5\n");
  folder.write("t/day=2/part-0.csv", "x\n6\n");
  CHECK(Contents(qb::open_files({folder / "t"})).table() == "5 1 | 6 2");
  CHECK(Contents(qb::open_files({folder / "t"}, {.features = {"day"}})).table() == "1 | 2");
  folder.write("t/day=2/part-1.csv", "s,x,z\noak,7,0.5\n");
  CHECK(Contents(qb::open_files({folder / "t"}, {.features = {"x", "z", "s"}})).table() ==
        "5 M M | 6 M M | 7 0.5 'oak'");
  CHECK_REFUSED(Contents(qb::open_files({folder / "t"})), qb::DataError, "`features`");
}

TEST_CASE("CSV: a group that comes back is refused") {
  const TempFolder folder;
  const auto groups = [&](const std::string& rows) {
    return qb::quantize_matrix(qb::open_files({folder.write("a.csv", "q,x\n" + rows)}, {.group = "q"})).rows();
  };
  for (const std::string& rows :
       Names{"u,1\nv,2\nu,3\nv,4\n", "7,1\n9,2\n7,3\n9,4\n", counting(140'000, "", ",1\n") + "139000,1\n"})
    CHECK_REFUSED(groups(rows), qb::DataError, "comes back");
  CHECK(groups("9,1\n9,2\n7,3\n") == 3);
}

TEST_CASE("CSV: a source's settings hold without `complete`, and a reference brings how its table was read") {
  const TempFolder folder;
  const std::string path = folder.write("a.csv", "x;y\n1.200;no\n2.500;yes\n-1;no\n9.900;no\n");
  const qb::FileOptions options{
      .labels = {"y"}, .missing = {"-1"}, .decimal = ',', .thousands = '.', .columns = {{"x", {.max_bin = 2}}}};
  qb::FileSource source = qb::open_files({path}, options);
  const qb::Cuts cuts = qb::quantize(source).cuts();
  CHECK(cuts.bins(0) == 2);
  CHECK(qb::quantize(source, source.complete(source.complete({}))).cuts() == cuts);
  CHECK(qb::make_cuts(qb::sketch(source)).same_bins(cuts));
  CHECK(qb::PagedMatrix(source).quantized().cuts().same_bins(cuts));

  qb::Sketch<> other = qb::sketch(qb::open_files({folder.write("b.csv", "x\n5\n")}));
  CHECK_REFUSED(other.push(source), qb::UsageError, "other `missing` values or `columns`");

  const qb::Cuts stored = qb::cuts_from_bytes(qb::to_bytes(cuts));
  const auto again = qb::quantize_matrix(qb::open_files({path}, {.reference = stored}), stored);
  CHECK(bins_of(*again.ellpack()) == bins_of(qb::quantize(source)));
  CHECK(std::ranges::equal(again.metadata().labels(), std::array{0, 1, 0, 0}));
  CHECK(qb::make_cuts(qb::sketch(qb::open_files({path}, {.reference = stored}))).same_bins(cuts));
}

TEST_CASE("CSV: only well-formed UTF-8 is text") {
  CHECK(table("a\n\u00e9\u20ac\U0010FFFF\n") == "'\u00e9\u20ac\U0010FFFF'");
  for (const std::string bytes : {"\x80", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"})
    CHECK_REFUSED(table("a\nsome plain text " + bytes), qb::DataError, "not UTF-8");
}

TEST_CASE("CSV: a source may go on in a larger arena") {
  const TempFolder folder;
  const std::string path = folder.write("a.csv", "a,b\n" + counting(20'000, "", ",oak\n"));
  const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, 8);
  qb::FileSource source = qb::open_files({path}, {.batch_bytes = 4096});
  std::uint64_t rows = tbb::task_arena(1).execute([&] { return source.next().value_or(qb::FileBatch()).rows.rows; });
  tbb::task_arena(8).execute([&] {
    while (const auto batch = source.next()) rows += batch->rows.rows;
  });
  CHECK(rows == 20'000);
}

TEST_CASE("CSV: later passes read the decoded rows, if they fit") {
  std::string text = "y,w,n,x,s\n";
  for (int row = 0; row < 3000; ++row) {
    text += std::to_string(row % 2) + ",2," + std::to_string((row - 1000LL) * row * row) +
            (row % 7 == 0 ? ",," : ",0.5,") + (row % 5 == 0 ? "" : "k" + std::to_string(row % 11)) + '\n';
  }
  const TempFolder folder;
  for (const std::uint64_t cache_bytes : {1U << 20U, 20'000U}) {
    qb::FileSource source =
        qb::open_files({folder.write("a.csv", text)},
                       {.labels = {"y"}, .weight = "w", .batch_bytes = 8192, .cache_bytes = cache_bytes});
    CHECK(source.next().has_value());  // A pass that is left unfinished is not kept.
    const Contents first(source);
    folder.write("a.csv", "y,w,n,x,s\n0,1,2,3,a\n");
    const Contents second(source);
    CHECK(first.rows == 3000);
    CHECK((second.texts == first.texts && second.labels == first.labels && second.weights == first.weights) ==
          (cache_bytes == 1U << 20U));
  }
}

TEST_CASE("CSV: doubled quotes mean the same after a space") {
  const std::string clean = R"(a,"b ""c"""
1,"5"" pipe"
2,"""Big"""
3,""""""
)";
  const std::string padded = R"(a, "b ""c"""
1, "5"" pipe"
2, """Big"""
3, """"""
)";
  CHECK(table(clean) == R"(1 '5" pipe' | 2 '"Big"' | 3 '""')");
  CHECK(table(padded) == table(clean));
  CHECK(read(padded).names == std::vector<std::string>{"a", R"(b "c")"});
}

TEST_CASE("CSV: a first row without words is data") {
  CHECK(table("1,NA,1970-01-01\n3,4,\n") == "1 M 0 | 3 4 M");
  CHECK(read("1,2\n3,4\n").names.empty());
  CHECK(read("1,2\n3,4\n", {.ignore = {"1"}, .header = true}).names == Names{"2"});
  CHECK(table("1,oak\n3,elm\n", {.header = false}) == "1 'oak' | 3 'elm'");
}

TEST_CASE("CSV: no integer loses digits unless its column is among the doubles") {
  CHECK(table("a\n1\n18446744073709551615\n9223372036854775809\n") == "1 | 18446744073709551615 | 9223372036854775809");
  for (const std::string rest :
       {"9007199254740993\n0.5\n", "18446744073709551613\n-1\n", "18446744073709551617\n1\n"}) {
    CHECK_REFUSED(table("a\n" + rest), qb::DataError, "line 2, column \"a\"");
    CHECK_REFUSED(table("a\n" + rest), qb::DataError, "more digits than a double keeps");
    CHECK(read("a\n" + rest, {.doubles = {"a"}}).columns[0][0] == std::stod(rest));
    CHECK(read("a\n" + rest, {.reference = cuts_of_type<double>(1)}).columns[0][0] == std::stod(rest));
  }
  CHECK_REFUSED(table("a;b\n9,007,199,254,740,993;1\n0.5;1\n", {.thousands = ','}), qb::DataError, "doubles = \"a\"");
  CHECK_REFUSED(table("a\n9007199254740993\n1\noops\n"), qb::DataError, "\"oops\" is not a number");
  // Doubles that were written out in full, to their shortest or their exact digits.
  CHECK(read("a\n0.5\n123456789012345680000\n-18446744073709551616\n").columns[0] ==
        std::vector<oracle::Value>{0.5, 1.2345678901234568e20, -0x1p64});

  const TempFolder folder;
  const Names parts{folder.write("1.csv", "a\n9007199254740993\n"), folder.write("2.csv", "a\n0.5\n")};
  CHECK_REFUSED(qb::quantize(qb::open_files(parts)), qb::DataError, "\"a\"");
  CHECK(qb::quantize(qb::open_files(parts, {.doubles = {"a"}})).cuts().bins(0) == 2);
}

TEST_CASE("CSV: reading ahead can be stopped") {
  int polls = 0;
  const auto poll = [&polls] { ++polls; };
  table("x,y\n1,oak\n", {.poll = poll});
  const int for_types = polls;
  polls = 0;
  table("x,y\n1,oak\n", {.labels = {"y"}, .poll = poll});
  CHECK(polls > for_types);
  CHECK_REFUSED(table("x\n1\n", {.poll = [] { throw qb::Cancelled("enough"); }}), qb::Cancelled, "enough");
}

TEST_CASE("CSV: dates and times are nanoseconds since 1970") {
  CHECK(table("t\n1970-01-02\n1970/1/2 0:00\n1970-01-02T01:00:00.000000005+01:00\n1970-02\n0:01\n") ==
        "86400000000000 | 86400000000000 | 86400000000005 | 2678400000000000 | 60000000000");
  CHECK(read("t\n1970-01-02\n9999-12-31\n").columns[0] == std::vector<oracle::Value>{864e11, 253402214400e9});
  CHECK(table("t,n\n12:01 AM,1\n", {.date_format = "%I:%M %p"}) == "60000000000 1");
  CHECK(table("t,n\n2.1.1970 01 +0100,1\n", {.date_format = "%d.%m.%Y %H %z"}) == "86400000000000 1");
  CHECK(read("t\n01/01/0001\n", {.date_format = "%d/%m/%Y"}).columns[0][0] == -62135596800e9);
  for (const std::string date : {"31/02/2024", "01/02/24"}) {
    CHECK_REFUSED(table("t\n" + date, {.date_format = "%d/%m/%Y"}), qb::DataError, "under `date_format = \"%d/%m/%Y\"");
  }
  CHECK(table("t\n20240131\n", {.date_format = "%Y%m%d"}) == "20240131");
  for (const std::string pattern : {"%d%m%Y", "%m%d%y", "%Y%d%m"}) {
    CHECK_REFUSED(table("t\n01022024\n", {.date_format = pattern}), qb::UsageError, "cannot be told from numbers");
  }
}

TEST_CASE("CSV: doubts are warned of, once") {
  const auto warns = [](const std::string& said, const char* text) {
    return std::ranges::count(said, '\n') == 1 && said.find(text) != std::string::npos;
  };
  CHECK(warnings("a,b\n1,oak\n2,elm\n") == "");
  CHECK(warns(warnings("id\n" + counting(50, "user", "\n")), "nearly every value differs"));
  CHECK(warnings("id\n" + counting(50, "user", "\n"), {.categorical = {"id"}}) == "");
  CHECK(warns(warnings("a,b\n1,5 kg\n2,7 kg\n"), "start like numbers"));
  CHECK(warns(warnings("a\r\n1\r\n3\r\n\r\n"), "blank lines are skipped"));
  CHECK(warns(warnings("id,2024\n3,5\n"), "header = false"));
  CHECK(warns(warnings("1,2,\n3,4,\n"), "ignore = 2"));
  CHECK(warns(warnings(",a\n0,5\n1,7\n"), "is the rows' index"));
  CHECK(table(",a\n0,5\n1,7\n") == "5 | 7");
  CHECK(table("y,a\n0,5\n,\n1,7\n", {.labels = {"y"}}) == "5 | 7");
  CHECK(warns(warnings("a,b\n1,2\n,\n"), "line 3: rows of nothing but delimiters are skipped"));
  CHECK(table("a,b\n1,2\n,\n", {.keep_empty_rows = true}) == "1 2 | M M");
  CHECK(table("a,b\n1,\n,\n,2\n") == "1 M | M M | M 2");
}

TEST_CASE("CSV: categorical columns stay numbers only if all their cells are") {
  CHECK(table("a,b\n10,007\n9,7\n", {.categorical = {"a", "1"}}) == "10 '007' | 9 '7'");
  const std::string late_word = "a\n" + counting(70'000, "", "\n") + "other\n";
  CHECK_REFUSED(table(late_word), qb::DataError, "line 70002");
  CHECK(read(late_word, {.categorical = {"a"}}).texts[0].back() == "'other'");
  CHECK(read("a,b\n" + counting(70'000, "", ",\n") + "1,oak\n").texts[1].back() == "'oak'");
}

TEST_CASE("CSV: labels and groups may be text") {
  const TempFolder folder;
  auto source = qb::open_files({folder.write("a.csv", "y,q,w,x\noak,b,2,1\nelm,b,1,2\noak,a,0.5,3\n")},
                               {.labels = {"y"}, .weight = "w", .group = "q", .batch_rows = 1});
  const Contents rows(source);
  CHECK(rows.labels == std::vector<double>{1, 0, 1});
  CHECK(source.label_classes(0)[0] == "elm");
  CHECK(rows.groups == std::vector<std::int64_t>{0, 0, 1});
  CHECK(rows.weights == std::vector<double>{2, 1, 0.5});
  CHECK_REFUSED(table("a,b\nx,1\n", {.weight = "a"}), qb::DataError, "weights must be numbers");
  CHECK_REFUSED(table("a,b\n1,1\n-1,1\n", {.weight = "a"}), qb::DataError, "rows.csv, row 1: column \"a\" is -1");
  CHECK_REFUSED(table("a,b\n1,1\n,1\n", {.labels = {"a"}}), qb::DataError, "rows.csv, row 1: column \"a\" is missing");
  CHECK_REFUSED(table("a,b\n1,1\n", {.labels = {"c"}}), qb::UsageError, R"(no column "c"; its columns are "a", "b")");
}

TEST_CASE("CSV: files and references are matched by name") {
  const TempFolder folder;
  const std::string first = folder.write("1.csv", "a,b\n1.5,\n");
  const std::string second = folder.write("2.tsv", "b\ta\noak\t2\n");
  const std::string wider = folder.write("3.csv", "c,b,a\n0,12,0.1\n");
  CHECK(Contents(qb::open_files({first, second})).table() == "1.5 M | 2 'oak'");
  CHECK(bins_of(qb::quantize(qb::open_files({first, second}))) == Bins{0, M, 1, 0});
  CHECK_REFUSED(Contents(qb::open_files({first, wider})), qb::DataError, "column \"c\" that the first file lacks");
  CHECK_REFUSED(Contents(qb::open_files({wider, first})), qb::DataError, "lacks another file's column \"c\"");
  const qb::Cuts singles = cuts_of_type<float>(1);
  CHECK(read("a\n0.1\n", {.reference = singles}).columns[0][0] == 0.1F);
  const qb::FileOptions referenced{.reference = qb::quantize(qb::open_files({first, second})).cuts()};
  const Contents rows(qb::open_files({wider}, referenced));
  CHECK(rows.columns[0][0] == 0.1);
  CHECK(rows.texts[1][0] == "'12'");
  CHECK_REFUSED(table("a,c\n1,2\n", referenced), qb::DataError, "lacks the reference's column \"b\"");
  CHECK_REFUSED(table("a,b\nx,2\n", referenced), qb::DataError, "\"x\" is not a number");
}

TEST_CASE("CSV: a column turns from integers to decimals a million rows in") {
  std::string text = "x,note\n";
  const std::string rows = counting(100, "", ",\"two\nlines, quoted\"\n");
  for (int copy = 0; copy < 10'000; ++copy) text += rows;
  const TempFolder folder;
  const auto page = qb::quantize(qb::open_files({folder.write("a.csv", text + "0.5,x\n")}, {.threads = 3}));
  CHECK(page.rows() == 1'000'001);
  CHECK(page.cuts().bins(0) == 101);
  CHECK(page.cuts().values<double>(0)[0] == 0.5);
  CHECK(page.cuts().strings(1).size() == 2);
  CHECK_REFUSED(qb::quantize(qb::open_files({folder.write("b.csv", text + "?!,x\n")})), qb::DataError, "line 2000002,");
}

TEST_CASE("[data] the delimited data sets get the oracle's bins") {
  for (const auto& [name, delimiter] :
       {std::pair("higgs-7000.tsv", '\t'), std::pair("veterans_lung_cancer.csv", ',')}) {
    std::vector<std::string> lines = split(read_file(data_path(name)), '\n');
    if (delimiter == ',') lines.erase(lines.begin());
    std::vector<double> cells;
    for (const std::string& line : lines) {
      for (const std::string& cell : split(line, delimiter)) cells.push_back(std::stod(cell));
    }
    check_against(Truth(cells, cells.size() / lines.size()), qb::quantize(qb::open_files({data_path(name)})));
  }
}

TEST_CASE("[data] the penguins get the oracle's bins, text included") {
  const std::vector<Names> categories{
      {"Adelie", "Chinstrap", "Gentoo"}, {"Biscoe", "Dream", "Torgersen"}, {}, {}, {}, {}, {"female", "male"}, {}};
  const std::vector<std::string> lines = split(read_file(data_path("penguins.csv")), '\n');
  const auto page = qb::quantize(qb::open_files({data_path("penguins.csv")}), {.max_bin = 16});
  const Bins bins = bins_of(page);
  for (std::size_t col = 0; col < 8; ++col) {
    const Names& words = categories[col];
    CHECK(std::ranges::equal(page.cuts().strings(col), words));
    std::vector<oracle::Value> values;
    Bins found;
    for (std::size_t row = 0; row < 344; ++row) {
      const std::string cell = split(lines[row + 1], ',')[col];
      const auto rank = static_cast<double>(std::ranges::find(words, cell) - words.begin());
      values.push_back(cell == "NA" ? std::nan("") : words.empty() ? std::stod(cell) : rank);
      found.push_back(bins[row * 8 + col]);
    }
    CHECK((found == oracle::bins(values, oracle::Distribution(values).cuts(16))));
  }
}
