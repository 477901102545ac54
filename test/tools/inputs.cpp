// Awkward and oversized inputs, as the tool's user meets them.

#include "run.hpp"
//
#include "support/test.hpp"

using testing::Bins;
using testing::has;
using testing::M;
using testing::Shell;

TEST_CASE("messages name flags, and those flags work") {
  const Shell shell;
  shell.write("a`b`.csv", "Sales\n\na,b\n1,2\n");
  CHECK(
      shell.run("quantize 'a`b`.csv' -o a.qbin").refused(1, "use --skip-rows 2; if not, check --header, --delimiter"));
  CHECK(
      shell.run("quantize 'a`b`.csv' --skip-rows 2 --label c -o a.qbin").refused(2, "--label: a`b`.csv has no column"));
  shell.write("a.tsv", "item\tx\n\"best buy\t1\nlamp\t2\npanel 24\"\t3\ndesk\t4\n");
  CHECK(has(shell.run("quantize a.tsv -o a.qbin").err, "use --quote none"));
  shell.ok("quantize a.tsv --quote none -o a.qbin");
  CHECK(shell.bins("a.qbin") == Bins{0, 0, 2, 1, 3, 2, 1, 3});
  shell.write("b.csv", "a,b\n\"24\\\" panel\",1\n");
  CHECK(has(shell.run("quantize b.csv -o b.qbin").err, R"(use --escape '\\')"));
  for (const std::string escape : {R"('\\')", R"('\')"}) {
    shell.ok("quantize b.csv -o b.qbin --escape " + escape);
    CHECK(qb::load_cuts(shell / "b.qbin").strings(0)[0] == "24\" panel");
  }
}

TEST_CASE("a reference brings its words and its index base") {
  const Shell shell;
  shell.write("a.csv", "region,x\nNA,1\nEU,2\n,3\n");
  shell.ok("quantize a.csv --text region --ignore x -o a.qbin");
  shell.ok("quantize a.csv --ref a.qbin -o b.qbin");
  CHECK(shell.bins("a.qbin") == Bins{1, 0, M});
  CHECK(shell.bins("b.qbin") == Bins{1, 0, M});

  shell.write("train.svm", "1 1:1 2:100 3:7\n");
  shell.write("valid.svm", "1 1:1 2:100\n");
  shell.ok("quantize train.svm --index-base 1 -o train.qbin");
  shell.ok("sketch train.svm --index-base 1 -o train.qsk");
  for (const std::string reference : {"train.qbin", "train.qsk"}) {
    shell.ok("quantize valid.svm -o valid.qbin --ref " + reference);
    CHECK(shell.bins("valid.qbin") == Bins{0, 0, M});
    shell.ok("quantize valid.svm --index-base 0 -o valid.qbin --ref " + reference);
    CHECK(shell.bins("valid.qbin") == Bins{M, 0, 0});
  }
}

TEST_CASE("side files reach the output") {
  const Shell shell;
  shell.write("rank.train", "1 0:1\n0 0:2\n2 0:3\n");
  shell.write("rank.train.query", "2\n1\n");
  shell.write("w.txt", "1\n2\n3\n");
  CHECK(has(shell.run("quantize rank.train -o a.qbin").err, "give it to --group-file"));
  shell.ok("quantize rank.train --group-file rank.train.query --weight-file w.txt -o a.qbin");
  const qb::Metadata rows = qb::PagedQuantizedMatrix::open(shell / "a.qbin").metadata();
  CHECK(std::ranges::equal(rows.group_offsets(), std::vector<std::uint64_t>{0, 2, 3}));
  CHECK(std::ranges::equal(rows.weights(), std::vector<double>{1, 2, 3}));
}

TEST_CASE("oversized lines and rows are refused in bounded memory") {
  const Shell shell;
  const auto check = [&](const std::string& file, const std::string& writer, const char* refusal) {
    INFO(writer);
    REQUIRE(shell.script("{ " + writer + "; } >" + file).status == 0);
    const testing::Outcome outcome = shell.run("quantize --threads 2 -o a.qbin " + file);
    CHECK(outcome.refused(1, file + refusal));
    CHECK(testing::took_at_most(outcome, 400));
  };
  check("a.csv", R"(printf 'a,b\n1,2\n3,"x\n'; yes 4,5 | head -c 150M)",
        ", line 3: the row is longer than the limit of 64 MiB");
  check("a.csv", R"(printf 'a,b\n'; yes 4 | head -c 300M | tr -d '\n')", ", line 2: the row is longer");
  check("a.svm", R"(printf '1 0:1\n1 '; yes 4:5 | head -c 150M | tr '\n' ' ')", ", line 2: the line is longer");
  check("a.csv", R"(yes 4 | head -n 5000000 | paste -s -d ,)",
        ", line 1: the row has more than the limit of 1048576 columns");
}

TEST_CASE("cells may be quoted with another character") {
  const Shell shell;
  shell.write("a.csv", "town,x\n'Rome, GA',1\nOslo,2\n'Oslo',1\n");
  shell.ok("quantize a.csv --quote \"'\" -o a.qbin");
  CHECK(shell.bins("a.qbin") == std::vector<std::uint32_t>{1, 0, 0, 1, 0, 0});
}

TEST_CASE("hashed features cost little more than their values") {
  const Shell shell;
  shell.write("a.svm", "1 5:1 10000000:2\n0 10000000:3\n");
  const testing::Outcome outcome = shell.run("quantize a.svm -o a.qbin");
  CHECK(outcome.status == 0);
  CHECK(testing::took_at_most(outcome, 500));
  CHECK(testing::read_file(shell / "a.qbin").size() < 2'000'000);
}

TEST_CASE("a .npy file that shrinks during the run is an error with a message") {
  const Shell shell;
  shell.write("a.npy", testing::as_npy(std::vector<double>(1 << 16, 1), 4));
  // The tool maps the table, and then waits for weights from a pipe that has too few.
  const testing::Outcome outcome = shell.script(
      R"(mkfifo w; "$quantbin" quantize a.npy --weight-file w -o a.qbin & tool=$!
         trap '' PIPE; exec 3>w 4<w; printf '1\n%.0s' {1..10000} >&3
         for try in {1..3000}; do grep -q a.npy /proc/$tool/maps && break; sleep 0.01; done
         truncate -s 4096 a.npy; printf '1\n%.0s' {1..16384} >&3 2>/dev/null; wait $tool)");
  CHECK(outcome.refused(1, "shortened"));
}
