#include "adapters/files/contents.hpp"

using namespace testing;

namespace {

Contents read(const std::string& text, const qb::FileOptions& options = {}, const std::string& name = "rows.svm") {
  const TempFolder folder;
  return Contents(qb::FileSource({folder.write(name, text)}, options));
}

/// A tidy LIBSVM file, parsed with the standard library.
Truth parse_libsvm(const std::string& path, std::size_t cols) {
  std::vector<double> cells;
  for (const std::string& line : split(read_file(path), '\n')) {
    cells.resize(cells.size() + cols, std::nan(""));
    for (const std::string& word : split(line, ' ')) {
      const std::size_t colon = word.find(':');
      if (colon != std::string::npos) cells[cells.size() - cols + std::stoul(word)] = std::stod(word.substr(colon + 1));
    }
  }
  return {cells, cols};
}

}  // namespace

TEST_CASE_TEMPLATE("LIBSVM: nan is missing, and a word is an error", P, POLICIES) {
  const TempFolder folder;
  qb::FileSource source({folder.write("a.libsvm", "1 0:nan 1:4\n0 0:2 1:5\n")});
  CHECK(bins_of(qb::quantize(make_policy<P>(), source)) == Bins{M, 0, 0, 1});
  CHECK_REFUSED(qb::quantize(make_policy<P>(), qb::FileSource({folder.write("b.libsvm", "1 0:2\n1 0:abc\n")})),
                qb::DataError, "line 2");
}

TEST_CASE("LIBSVM: comments, qid, unsorted indices, blank lines and any line ending") {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const Contents rows = read("\xEF\xBB\xBF# about" + end + "+1 qid:7 2:1.5\t0:-3 # note" + end + end + "-1 qid:7" +
                                   end + " 0.5  qid:9 1:1e3 ",
                               {}, "found-by-content.txt");
    CHECK(rows.table() == "-3 M 1.5 | M M M | M 1000 M");
    CHECK(rows.labels == std::vector<double>{1, -1, 0.5});
    CHECK(rows.groups == std::vector<std::int64_t>{7, 7, 9});
  }
}

TEST_CASE("LIBSVM: indices beyond a reference's features are left out, with a warning") {
  std::string said;
  const qb::FileOptions options{.warn = [&said](const std::string& warning) { said += warning; },
                                .reference = cuts_of_type<double>(2)};
  CHECK(read("1 0:5 1:6\n", options).table() == "5 6");
  CHECK(said == "");
  CHECK(read("1 0:5 7:1\n", options).table() == "5 M");
  CHECK(said.find("beyond the reference's 2 features") != std::string::npos);
}

TEST_CASE("LIBSVM: no integer loses digits unless its column is among the doubles") {
  const std::string text = "1 0:0.5\n1 1:9007199254740993\n";
  CHECK_REFUSED(read(text), qb::DataError, "line 2: \"1:9007199254740993\" has more digits than a double keeps");
  CHECK(read(text, {.doubles = {"1"}}).columns[1][1] == 0x1p53);
}

TEST_CASE("LIBSVM: bad lines are refused by number") {
  CHECK_REFUSED(read("1 0:1\n\n1 0:abc\n"), qb::DataError, "line 3: \"0:abc\"");
  CHECK_REFUSED(read("1 0:1\n1 3:1 2:1 3:2\n"), qb::DataError,
                "line 2: \"1\" starts a row in which index 3 is repeated");
  CHECK_REFUSED(read("1 -1:1\n"), qb::DataError, "not index:value");
  CHECK_REFUSED(read("1 4\n"), qb::DataError, "not index:value");
  CHECK_REFUSED(read("x 1:1\n"), qb::DataError, "not a label");
  CHECK_REFUSED(read("1 qid:1 0:1\n1 0:1\n"), qb::DataError, "line 2");
  CHECK_REFUSED(read("1 0:1\n", {.index_base = 1}), qb::DataError, "`index_base = 0`");
  CHECK_REFUSED(read("1 67108864:1\n"), qb::LimitError, "line 1");
  CHECK_REFUSED(read("1 0:1\n", {.weight = "0"}), qb::UsageError, "`weight`");
}

TEST_CASE("LIBSVM: a label may have a weight, and several labels are refused by name") {
  const Contents rows = read("1:3 0:1 1:5\n0:0.5 1:2\n", {}, "rows.txt");
  CHECK(rows.table() == "1 5 | M 2");
  CHECK(rows.labels == std::vector<double>{1, 0});
  CHECK(rows.weights == std::vector<double>{3, 0.5});
  CHECK_REFUSED(read("1:3 0:1\n1 0:1\n"), qb::DataError, "line 2");
  CHECK_REFUSED(read("1,4 0:1\n", {}, "rows.txt"), qb::DataError, "is a list of labels");
}

TEST_CASE("side files give weights and groups, and one that is not read is warned of") {
  const TempFolder folder;
  const std::string path = folder.write("rank.train", "1 0:1\n0 0:2\n2 0:3\n");
  const std::string sizes = folder.write("rank.train.query",
                                         "\xEF\xBB\xBF"
                                         "2\r\n1\r\n\r\n");
  std::string said;
  const auto warn = [&said](const std::string& warning) { said += warning; };
  const Contents rows(
      qb::FileSource({path}, {.warn = warn, .weight_file = folder.write("w", "1\n0.5\n2"), .group_file = sizes}));
  CHECK(rows.groups == std::vector<std::int64_t>{0, 0, 1});
  CHECK(rows.weights == std::vector<double>{1, 0.5, 2});
  CHECK(said == "");
  CHECK(Contents(qb::FileSource({path}, {.warn = warn})).groups.empty());
  CHECK(said.find("rank.train.query is not read") != std::string::npos);
  const auto with = [&](const qb::FileOptions& options) { return Contents(qb::FileSource({path}, options)); };
  CHECK_REFUSED(with({.weight_file = folder.write("w", "1\n1\n")}), qb::DataError, "has 2 weights");
  CHECK_REFUSED(with({.weight_file = folder.write("w", "1\n1\n1\n1\n")}), qb::DataError, "has 4 weights");
  CHECK_REFUSED(with({.weight_file = folder.write("w", "1\n-1\n1\n")}), qb::DataError, "line 2");
  CHECK_REFUSED(with({.group_file = folder.write("g", "2\n")}), qb::DataError, "have 2 rows");
  CHECK_REFUSED(with({.group_file = folder.write("g", "2\n2\n")}), qb::DataError, "have 4 rows");
}

TEST_CASE("LIBSVM: a folder's small files make one batch, which later passes need not parse") {
  const TempFolder folder;
  folder.write("_SUCCESS", "");
  folder.write("part-000", "");
  for (int part = 100; part < 300; ++part)
    folder.write("part-" + std::to_string(part), "1 1:" + std::to_string(part) + '\n');
  qb::FileSource source({folder.path()}, {.cache_bytes = 1 << 20});
  const Contents rows(source);
  CHECK(rows.batches == std::vector<std::uint64_t>{200});
  CHECK(rows.texts[1].back() == "299");
  folder.write("part-100", "changed");
  CHECK((Contents(source).texts == rows.texts));
}

TEST_CASE("LIBSVM: options") {
  const std::string text = "1 1:10 2:20 3:? 4:9007199254740993\n";
  CHECK(read("1 0:9007199254740993\n").table() == "9007199254740993");
  CHECK(read(text, {.ignore = {"2"}, .index_base = 1}).table() == "10 20 9007199254740993");
  CHECK(read(text, {.features = {"3", "1", "7"}, .missing = {"?"}}).table() == "M 10 M");
  CHECK(read("title\n1 0:2\n", {.skip_rows = 1}).table() == "2");
  CHECK(read("1 0:0.1\n", {.reference = cuts_of_type<float>(1)}).columns[0][0] == 0.1F);

  const TempFolder folder;
  qb::FileSource source({folder.write("a.SVM", "1 1:5 2:-9\n1 1:7 2:3\n")},
                        {.ignore = {"0"}, .categorical = {"1"}, .missing = {"-9"}});
  const auto page = qb::quantize(source, source.complete({}));
  CHECK(page.cuts().kind(0) == qb::FeatureKind::categorical);
  CHECK(bins_of(page) == Bins{0, M, 1, 0});
}

TEST_CASE("LIBSVM: a long file is parsed in pieces, whatever the threads") {
  std::string text;
  for (int row = 0; row < 60'000; ++row) text += "1 " + std::to_string(row % 2) + ":" + std::to_string(row) + "\n";
  const Contents rows = read(text + "1 2:0.5\n", {.batch_rows = 50'000, .threads = 3});
  CHECK(rows.batches == std::vector<std::uint64_t>{50'000, 10'001});
  int wrong = 0;
  for (int row = 0; row < 60'000; ++row) wrong += rows.columns[row % 2][row] != row ? 1 : 0;
  CHECK(wrong == 0);
  CHECK(rows.texts[2].back() == "0.5");
  CHECK_REFUSED(read(text + "1 x\n" + text + "1 y\n"), qb::DataError, "line 60001:");
}

TEST_CASE("several files are one table, of which a worker may read its part") {
  const TempFolder folder;
  const std::vector<std::string> paths{folder.write("a.svm", "1 0:1.5\n"), folder.write("b.svm", ""),
                                       folder.write("c.svm", "1 0:1 1:3\n")};
  qb::FileSource source(paths);
  CHECK(source.bytes_read() == 0);
  CHECK(bins_of(qb::quantize(source)) == Bins{1, M, 0, 0});
  CHECK(source.bytes_read() == 18);
  CHECK(source.total_bytes() == 18);
  CHECK(Contents(qb::FileSource(paths, {.part = 2, .parts = 3})).table() == "1 3");
  CHECK(Contents(qb::FileSource(paths, {.part = 3, .parts = 4})).rows == 0);
  CHECK_REFUSED(qb::FileSource({folder / "absent.svm"}), qb::IoError, "absent.svm");
  CHECK_REFUSED(qb::FileSource({folder.write("a.csv.gz", "a,b\n")}), qb::UsageError, "Arrow");
}

TEST_CASE_TEMPLATE("[data] the LIBSVM data sets get the oracle's bins", P, POLICIES) {
  for (const auto& [name, cols] : {std::pair("agaricus.libsvm", 127U), std::pair("heart_scale.libsvm", 14U)}) {
    qb::FileSource source({data_path(name)}, {.batch_rows = 1000});
    check_against(parse_libsvm(data_path(name), cols), qb::quantize(make_policy<P>(), source));
  }
}
