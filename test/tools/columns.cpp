// --columns, --max-categories, --keep and compare.

#include "run.hpp"
//
#include "support/test.hpp"

namespace {

using testing::Bins, testing::has, testing::M, testing::Shell;

constexpr const char* loans =
    "id,score,town,day\n007,-1,Oslo,2026-01-01\n=2,n/k,Oslo,2026-01-02\nNA,600,Rome,2026-01-02\n"
    "4,999,-1,2026-01-03\n,650,Bern,2026-01-03\n6,700,n/k,2026-01-03\n";
constexpr const char* settings = R"({"score": {"max_bin": 4, "cuts": [650], "special": [999], "missing": [-1, "n/k"]},
                                     "town": {"max_categories": 2, "missing": [-1]}})";

}  // namespace

TEST_CASE("--columns sets each column apart, and a reference or a sketch brings the settings") {
  const Shell shell;
  shell.write("a.csv", loans);
  shell.write("c.json", std::string("\xEF\xBB\xBF") + settings);
  const Bins expected{M, 0, M, 0, 0, 1, 2, M, 1, 1, 1, 1};
  shell.ok("quantize a.csv --features score,town --columns c.json -o a.qbin");
  CHECK(shell.bins("a.qbin") == expected);
  shell.ok("sketch a.csv --features score,town --columns c.json -o a.qsk");
  shell.ok("sketch a.csv --ref a.qsk -o again.qsk");
  shell.ok("sketch again.qsk a.qsk -o twice.qsk");
  for (const std::string reference : {"a.qbin", "twice.qsk"}) {
    CHECK(shell.run("quantize a.csv -q --unseen error -o b.qbin --ref " + reference).err.empty());
    CHECK(shell.bins("b.qbin") == expected);
  }
  CHECK(has(shell.ok("inspect a.qbin --json"),
            R"("categories":["Oslo"],"pooled":true,"missing_values":["-1"],"counts":[2,3])"));
  CHECK(has(shell.ok("inspect a.qbin --feature town"), "(all others)"));
  CHECK(shell.run("quantize a.csv --ref a.qbin --columns c.json -o b.qbin").refused(2, "excludes"));

  shell.write("a.svm", "1 0:5 1:1\n0 0:9 1:2\n1 0:7 1:3\n0 1:3\n");
  shell.write("c.json", R"({"0": {"missing": [9]}})");
  shell.ok("quantize a.svm --columns c.json --categorical 1 --max-categories 2 -o s.qbin");
  CHECK(shell.bins("s.qbin") == Bins{0, 1, M, 1, 1, 0, M, 0});
}

TEST_CASE("a mistake in --columns is a usage error that names it") {
  const Shell shell;
  shell.write("a.csv", "x,y\n1,2\n");
  const auto refused = [&](const std::string& json, const std::string& text) {
    shell.write("c.json", json);
    return shell.run("quantize a.csv --label y --columns c.json -o a.qbin").refused(2, text);
  };
  CHECK(refused(R"({"z": {}})", R"(--columns: a.csv has no column "z")"));
  CHECK(refused(R"({"y": {}})", R"(column "y" is not a feature)"));
  CHECK(refused(R"({"x": {"bins": 3}})", R"("bins" of column "x" is unknown)"));
  CHECK(refused(R"({"x": {"max_bin": 2.5}})", "must be a whole number"));
  CHECK(refused(R"({"x": {"cuts": ["a"]}})", "neither a number nor a date"));
  CHECK(refused(R"({"x": {}, "x": {}})", R"(has the key "x" twice)"));
  CHECK(refused(R"({"x": {}, "0": {}})", "twice"));
  CHECK(refused("[]", "must be one object"));
  CHECK(refused("{x: 1}", "c.json is not JSON"));
}

TEST_CASE("kept columns are exported as they were typed, and dates are shown as dates") {
  const Shell shell;
  shell.write("a.csv", loans);
  shell.ok("quantize a.csv --features day --keep id,score --missing NA --batch-rows 4 -o a.qbin");
  CHECK(shell.ok("export a.qbin --to csv -o -") ==
        "day,id,score\n0,007,\"'-1\"\n1,\"'=2\",n/k\n1,NA,600\n2,4,999\n2,,650\n2,6,700\n");
  CHECK(has(shell.ok("export a.qbin --to sql --table loans -o -"), "t.\"id\",\n  t.\"score\"\nFROM \"loans\""));
  CHECK(has(shell.ok("inspect a.qbin"), "2026-01-01  2026-01-03"));
  CHECK(has(shell.ok("inspect a.qbin --json"), R"("unit":"ns")"));
  CHECK(has(shell.ok("export a.qbin --to sql --table loans --schema 'a\"b' -o -"), R"(FROM "a""b"."loans")"));
  CHECK(shell.run("export a.qbin --to sql -o -").refused(2, "needs --table"));
}

TEST_CASE("compare takes rows or a file with the same cuts, and puts the most changed feature first") {
  const Shell shell;
  shell.write("a.csv", "x,kind,town\n1,a,p\n2,b,q\n");
  shell.write("b.csv", "town,extra,kind,x\nr,0,a,1\n,0,b,2\nr,0,a,1\np,0,c,2\n");
  shell.ok("quantize a.csv -o a.qbin");
  shell.ok("quantize b.csv --ref a.qbin -o b.qbin");
  const std::string json = shell.ok("compare a.qbin b.csv --json");
  CHECK(json == shell.ok("compare a.qbin b.qbin --json"));
  CHECK(has(json, R"({"name":"x","psi":0.0,"missing":0,"unseen":0,"counts":[2,2],)"));
  CHECK(has(json,
            R"("missing":1,"unseen":2,"counts":[1,0],"below":0,"above":0,"reference_below":0,"reference_above":0,)"
            R"("reference_missing":0,"reference_unseen":0,"reference_counts":[1,1]})"));
  CHECK(has(json, R"("rows":4,"reference_rows":2,)"));
  const std::string table = shell.ok("compare a.qbin b.csv");
  CHECK((table.find("town") < table.find("kind") && has(table, "0% -> 50%")));
  CHECK(has(shell.ok("compare a.qbin b.csv --feature town"), "(unseen)"));

  shell.ok("quantize b.csv -o other.qbin");
  shell.ok("sketch a.csv -o a.qsk");
  CHECK(shell.run("compare a.qbin other.qbin").refused(2, "different cuts"));
  CHECK(shell.run("compare a.qsk b.csv").refused(2, "no rows to compare"));
  CHECK(shell.run("compare a.qbin b.csv --weight-file w.txt").refused(2, "--weight-file"));
}

TEST_CASE("compare groups bins, and shows values beyond the range") {
  const Shell shell;
  std::string before = "x,flat\n";
  std::string now = before;
  for (int row = 0; row < 1000; ++row) {
    before += std::to_string(row / 10) + ",0\n";
    now += std::to_string(row < 500 ? row / 5 : 0) + (row < 250 ? ",-1\n" : ",0\n");
  }
  shell.write("a.csv", before);
  shell.write("b.csv", now);
  shell.ok("quantize a.csv -o a.qbin");
  // 0.45 ln 5.5 + 9 x 0.05 ln 2, and 0.25 ln 1.5 + 0.25 ln 2.
  CHECK(has(shell.script(R"(TMPDIR=nowhere "$quantbin" compare a.qbin b.csv --feature x)").out, "PSI 1.0791"));
  CHECK(has(shell.ok("compare a.qbin b.csv --feature x --groups 2 --memory 1M"), "PSI 0.2747"));
  CHECK(has(shell.ok("compare a.qbin b.csv --json"), R"("counts":[1000],"below":250,"above":0,)"));
  const std::string table = shell.ok("compare a.qbin b.csv");
  CHECK((table.find("flat") < table.find(" x ") && has(table, "0% -> 25%")));
  CHECK(has(shell.ok("compare a.qbin b.csv --feature flat"), "(below range)"));
  CHECK(shell.run("compare a.qbin b.csv --groups -1").refused(2, "--groups"));

  const std::string old = testing::source_path("test/store/fixtures/settings.qbin");
  const auto outcome = shell.run("compare " + old + " " + old + " --json");
  CHECK((has(outcome.err, "did not record values beyond the range") && has(outcome.out, R"("below":null)")));
}

TEST_CASE("a table has the same bins under its own cuts, whatever words are special or missing") {
  const Shell shell;
  shell.write("a.csv", "t,at\na,9:30\nNA,10:00\n?,9:30\nb,9:30\nb,9:30\nc,11:00\n");
  shell.write("c.json", R"({"t": {"special": ["NA"], "max_bin": 4}, "at": {"missing": ["11:00"]}})");
  const testing::Outcome made = shell.run("quantize a.csv --columns c.json --missing '?' --max-categories 3 -o a.qbin");
  CHECK(has(made.err, R"(column "t" is categorical, so its max_bin)"));
  shell.ok("quantize a.csv --ref a.qbin -o b.qbin");
  for (const char* file : {"a.qbin", "b.qbin"}) CHECK(shell.bins(file) == Bins{2, 0, 0, 1, M, 0, 1, 0, 1, 0, 2, M});
  CHECK(has(shell.ok("inspect a.qbin"), " 09:30:00  10:00:00"));
}

TEST_CASE("an empty column takes any settings, and a date that is not ISO 8601 is warned of") {
  const Shell shell;
  shell.write("a.csv", "town,day\n,2026-01-05\n");
  shell.write("c.json", R"({"town": {"max_categories": 2, "special": ["Oslo"]}, "day": {"missing": ["05/01/2026"]}})");
  const testing::Outcome made = shell.run("quantize a.csv --columns c.json -o a.qbin");
  CHECK((made.status == 0 && has(made.err, "write a date as 2026-01-31")));
}
