#include "run.hpp"
//
#include "support/test.hpp"

namespace {

using testing::Bins;
using testing::has;
using testing::M;
using testing::Outcome;
using testing::Shell;
using Names = std::vector<std::string>;

}  // namespace

TEST_CASE("quantize, inspect and export agree on a small table") {
  const Shell shell;
  shell.write("a.csv", "u,tree,v,y\n1,oak,0.5,1\n3,elm,,0\n3,oak,inf,0\n");
  const Outcome made = shell.run("quantize a.csv --label y -o a.qbin");
  CHECK(made.status == 0);
  CHECK(made.out.empty());
  CHECK(has(made.err, "3 rows, 3 features"));
  CHECK(shell.run("quantize a.csv --label y -o a.qbin --quiet").err.empty());

  CHECK(shell.ok("export a.qbin --to csv -o -") == "u,tree,v\n0,1,0\n1,0,-1\n1,1,1\n");
  CHECK(shell.ok("inspect a.qbin --json") ==
        R"({"rows":3,"features":[)"
        R"({"name":"u","kind":"numeric","bins":2,"cuts":[3],"counts":[1,2],"missing":0,"rank_error":0.0},)"
        R"({"name":"tree","kind":"categorical","bins":2,"categories":["elm","oak"],)"
        R"("counts":[1,2],"missing":0,"rank_error":0.0},)"
        R"({"name":"v","kind":"numeric","bins":2,"cuts":["inf"],"counts":[1,1],"missing":1,"rank_error":0.0})"
        R"(],"labels":[{"name":"y"}]})"
        "\n");
  CHECK(has(shell.ok("inspect a.qbin"), "▄                  █\n"));
  CHECK(has(shell.ok("inspect a.qbin --feature tree"), "oak"));
  CHECK(shell.ok("inspect a.qbin --feature 1") == shell.ok("inspect a.qbin --feature tree"));

  shell.ok("export a.qbin --to npy -o a.npy");
  const std::string npy = testing::read_file(shell / "a.npy");
  CHECK(has(npy, "'descr': '<i2', 'fortran_order': False, 'shape': (3, 3)"));
  CHECK(npy.substr(128) == std::string("\0\0\1\0\0\0\1\0\0\0\xff\xff\1\0\1\0\1\0", 18));
}

TEST_CASE("the Parquet export has the bins, label, weight and group of every row") {
  const Shell shell;
  shell.write("a.csv", "label,y,w,q\n10,0.5,2,7\n,1.5,2,7\n30,2.5,3,4\n");
  shell.ok("quantize a.csv --label y --weight w --group q -o a.qbin");
  shell.ok("export a.qbin --to parquet --batch-rows 2 -o a.parquet");
  shell.ok("quantize a.parquet -o again.qbin");
  CHECK(shell.ok("export again.qbin --to csv -o -") == "label,label_,weight,group\n0,0,0,1\n-1,1,0,1\n1,2,1,0\n");
  const qb::Cuts cuts = qb::load_cuts(shell / "again.qbin");
  CHECK(cuts.values<double>(0) == std::vector{1.0});
  CHECK(cuts.values<double>(1) == std::vector{1.5, 2.5});
  CHECK(cuts.values<double>(2) == std::vector{3.0});
  CHECK(cuts.values<double>(3) == std::vector{7.0});
}

TEST_CASE("a number with a leading zero is decimal") {
  const Shell shell;
  shell.write("a.csv", "x\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
  shell.ok("quantize a.csv --max-bin 09 -o a.qbin");
  CHECK(shell.bins("a.qbin") == Bins{0, 1, 2, 3, 4, 5, 6, 7, 8});
  const auto in_groups_of = [&](const std::string& rows) {
    return shell.ok("export a.qbin --to parquet -o - --batch-rows " + rows);
  };
  CHECK(in_groups_of("010") == in_groups_of("10"));
  CHECK(in_groups_of("010") != in_groups_of("8"));
}

TEST_CASE("options reach the readers and the cuts") {
  const Shell shell;
  shell.write("a.csv", "Report\nid;x;code;w\n1;1,5;9;3\n2;2,5;2;1\n3;3,5;-999;1\n4;4,5;n.d.;1\n");
  shell.ok(
      "quantize a.csv --skip-rows 1 --header --delimiter ';' --decimal , --ignore id --categorical code --weight 3 "
      "--missing -999 --missing n.d. --max-bin 2 --threads 1 --memory 64M --scratch . -o a.qbin");
  CHECK(shell.bins("a.qbin") == Bins{0, 1, 1, 0, 1, M, 1, M});
  shell.write("b.txt", "5\t1\n4\t2\n");
  shell.ok("quantize b.txt --no-header --delimiter tab --features 1,0 -o b.qbin");
  CHECK(shell.bins("b.qbin") == Bins{0, 1, 1, 0});
  shell.write("c.csv", "[kg],[m],id\n1,2,[]\n3,4,9007199254740993\n5,6,0.5\n");
  shell.ok("quantize c.csv --label [kg] --ignore [m] --missing [] --doubles id -o c.qbin");
  CHECK(shell.bins("c.qbin") == Bins{M, 1, 0});
}

TEST_CASE("--ref matches columns by name and reports unseen categories") {
  const Shell shell;
  shell.write("train.csv", "x,tree\n1,oak\n2,elm\n");
  shell.write("valid.csv", "tree,x\nfir,0\noak,9\n");
  shell.ok("quantize train.csv -o train.qbin");
  shell.ok("sketch train.csv -o train.qsk");
  for (const std::string reference : {"train.qbin", "train.qsk"}) {
    CHECK(has(shell.run("quantize valid.csv -o valid.qbin --ref " + reference).err, "1 cell had a category"));
    CHECK(shell.bins("valid.qbin") == Bins{0, M, 1, 1});
  }
  CHECK(shell.run("quantize valid.csv --ref train.qbin --unseen error -o b.qbin").refused(1, "fir"));
  CHECK(shell.run("quantize valid.csv --ref train.qbin --max-bin 9 -o b.qbin").refused(2, "--max-bin"));
  shell.ok("quantize valid.csv --ref train.qbin --missing 9 -o valid.qbin");
  CHECK(shell.bins("valid.qbin") == Bins{0, M, M, 1});
}

TEST_CASE("sketches are merged by column name, and serve wherever only cuts are needed") {
  const Shell shell;
  shell.write("a.csv", "x,tree\n1,oak\n2,elm\n");
  shell.write("b.csv", "tree,x\nfir,0\noak,\n");
  shell.ok("sketch a.csv -o a.qsk");
  shell.ok("sketch b.csv -o b.qsk");
  shell.ok("sketch a.qsk b.qsk -o both.qsk");
  const std::string json = shell.ok("inspect both.qsk --json");
  CHECK(has(json, R"("cuts":[1,2],"counts":null,"missing":1)"));
  CHECK(has(json, R"(["elm","fir","oak"],"counts":null,"missing":0)"));
  CHECK(has(shell.ok("inspect both.qsk"), "A sketch of 4 rows"));
  shell.ok("export both.qsk --to lightgbm -o bounds");
  CHECK(has(testing::read_file(shell / "bounds"), "[0.9999999999999999, 1.9999999999999998]"));
  CHECK(shell.run("export both.qsk --to csv -o -").refused(2, "sketch"));
  CHECK(shell.run("quantize both.qsk -o c.qbin").refused(2, "--ref"));
}

TEST_CASE("a trainer's export comes with its description, and names the features that lose cuts") {
  const Shell shell;
  shell.write("a.csv", "id,top,tree\n16777216,1,oak\n16777217,inf,elm\n");
  shell.ok("quantize a.csv --max-bin 4 -o a.qbin");
  for (const std::string trainer : {"xgboost", "catboost"}) {
    const Outcome outcome = shell.run("export a.qbin -o cuts --to " + trainer);
    CHECK(outcome.status == 0);
    CHECK(has(outcome.err, "merge in float32: \"id\""));
    const std::string about = testing::without_spaces(testing::read_file(shell / "cuts.json"));
    CHECK(has(about, R"("merged":["id"])"));
    CHECK(has(about, R"("not_finite":["top"])"));
    CHECK(has(about, R"("categories":["elm","oak"])"));
  }
  CHECK(has(shell.ok("export a.qbin --to xgboost -o -"), "'descr': '<f4', 'fortran_order': False, 'shape': (5, 3)"));
}

TEST_CASE("JSON keeps 64-bit integers whole, and gives other numbers their fewest digits") {
  const Shell shell;
  shell.write("a.csv",
              "i,u,x\n-9223372036854775808,0,0\n-9223372036854775807,1,0.001298\n"
              "9007199254740993,18446744073709551615,2\n9007199254740993,1,1e300\n");
  shell.ok("quantize a.csv --missing -inf --missing 0.25 -o a.qbin");
  const std::string json = shell.ok("inspect a.qbin --json");
  CHECK(has(json, "[-9223372036854775807,9007199254740993]"));
  CHECK(has(json, "[1,18446744073709551615]"));
  CHECK(has(json, "[0.001298,2.0,1e+300]"));
  shell.ok("export a.qbin --to lightgbm -o 'b\"c'");
  const std::string about = testing::without_spaces(testing::read_file(shell / "b\"c.json"));
  CHECK(has(about, R"("missing":["-inf",0.25])"));
  CHECK(has(about, R"("forcedbins_filename":"b\"c")"));
}

TEST_CASE("no output replaces a file that was found in an input folder") {
  const Shell shell;
  shell.write("a.csv", "x\n1\n");
  shell.ok("quantize a.csv -o a.qbin");
  shell.script("mkdir table");
  shell.ok("export a.qbin --to parquet -o table/part");
  CHECK(shell.run("quantize table -o table/part").refused(2, "overwrite"));
  CHECK(shell.run("sketch table -o table/part").refused(2, "overwrite"));
  for (int round = 0; round < 2; ++round) shell.ok("quantize table -o table/bins.qbin");
}

TEST_CASE("users' names stay text in JSON, a spreadsheet and the terminal") {
  const Shell shell;
  shell.write("a.csv", "=1+1,\"a,\"\"b\",\x1b[31m,日本\n1,2,3,x\x1by\n");
  shell.ok("quantize a.csv -o a.qbin");
  CHECK(shell.ok("export a.qbin --to csv -o -").starts_with("\"'=1+1\",\"a,\"\"b\","));
  const std::string json = shell.ok("inspect a.qbin --json");
  for (const char* text : {R"("a,\"b")", R"("\u001b[31m")", R"("\u65e5\u672c")", R"("x\u001by")"}) {
    CHECK(has(json, text));
  }
  const std::string table = shell.ok("inspect a.qbin");
  CHECK(has(table, "  \\x1b[31m  numeric"));
  CHECK(has(table, "  日本      categorical"));
  CHECK_FALSE(has(table + shell.ok("inspect a.qbin --feature 3") + shell.ok("inspect a.qbin --feature 2"), "\x1b"));

  const std::vector<double> cell{1};
  const Names broken{"caf\xe9"};
  qb::save(shell / "broken.qsk", qb::sketch(qb::dense(cell, 1, 1).with_names(broken)).snapshot());
  CHECK(has(shell.ok("inspect broken.qsk --json"), R"("caf\ufffd")"));
  CHECK(has(shell.ok("inspect broken.qsk"), R"(caf\xe9)"));

  // A combining accent takes no column, and a right-to-left override is shown as its bytes.
  shell.write("b.csv", "e\u0301,\u202e\u202c\n1,2\n");
  shell.ok("quantize b.csv -o b.qbin");
  const std::string marks = shell.script("LC_ALL=C \"$quantbin\" inspect b.qbin").out;
  CHECK(has(marks, "  e\u0301" + std::string(25, ' ') + "numeric"));
  CHECK(has(marks, R"(  \xe2\x80\xae\xe2\x80\xac  numeric)"));
}

TEST_CASE("bad usage is status 2 and bad data 1, with one message, and no file is lost") {
  const Shell shell;
  const std::string table = "x,y\n1,2\n";
  shell.write("a.csv", table);
  shell.write("bad.svm", "1 0:1\n1 0:abc\n");
  shell.ok("quantize a.csv -o a.qbin");
  const std::string kept = testing::read_file(shell / "a.qbin");
  shell.write("cut.qbin", kept.substr(0, kept.size() - 9));
  shell.script("ln -s a.csv link; cp a.qbin b.json");
  const Names before = shell.files();

  const auto refused = [&](const std::string& arguments, int status, const std::string& text) {
    const Outcome outcome = shell.run(arguments);
    CHECK_MESSAGE(outcome.refused(status, text), arguments, " gave ", outcome.status, ": ", outcome.err);
  };
  refused("", 2, "command");
  refused("quantise a.csv", 2, "quantise");
  refused("quantize a.csv", 2, "--output");
  refused("quantize a.csv -o -", 2, "standard output");
  refused("quantize a.csv -o b --max-bin 1", 2, "--max-bin");
  refused("quantize a.csv -o b --batch-rows 0", 2, "--batch-rows");
  refused("quantize a.csv -o b --memory lots", 2, "--memory");
  refused("quantize a.csv -o b --delimiter ab", 2, "--delimiter");
  refused("quantize a.csv -o b --label z", 2, "\"z\"");
  refused("quantize a.csv -o b --decimal 5", 2, "--decimal");
  for (const std::string option : {"--ref", "--weight", "--group", "--features", "--ignore"}) {
    refused("quantize a.csv -o b " + option + " ''", 2, option);
  }
  refused("inspect a.qbin --feature z", 2, "\"z\"");
  refused("export a.qbin --to xml -o b", 2, "--to");
  refused("quantize a.csv -o ./link", 2, "overwrite");
  refused("quantize a.csv --ref a.qbin -o a.qbin", 2, "overwrite");
  refused("export a.qbin --to csv -o a.qbin", 2, "overwrite");
  refused("export b.json --to xgboost -o b", 2, "overwrite");
  refused("quantize none.csv -o a.qbin", 1, "none.csv");
  refused("quantize bad.svm -o a.qbin", 1, "line 2");
  refused("quantize a.csv -o none/b", 1, "none");
  refused("quantize a.csv -o b --scratch none", 1, "none");
  refused("quantize a.csv -o b --memory 1K", 1, "memory");
  refused("sketch a.csv -o b --memory 16", 1, "memory");
  refused("inspect a.csv", 1, "a.csv");
  refused("export cut.qbin --to csv -o b", 1, "cut.qbin");
  refused("export a.qbin --to csv -o - >/dev/full", 1, "standard output");

  CHECK(shell.files() == before);
  CHECK(testing::read_file(shell / "a.csv") == table);
  CHECK(testing::read_file(shell / "a.qbin") == kept);
}

TEST_CASE("help and the version go to standard output") {
  const Shell shell;
  CHECK(shell.ok("--version").starts_with("quantbin "));
  for (const std::string command : {"", "quantize", "sketch", "inspect", "export"}) {
    CHECK(has(shell.ok(command + " --help"), "Examples:\n  quantbin " + command));
  }
}

TEST_CASE("Ctrl-C stops the work and leaves nothing behind") {
  const Shell shell;
  shell.write("a.npy", testing::as_npy(samples::table<double>(100'000, 2, 1), 2));
  shell.write("a.qbin", "old");
  // The signal is sent once the tool has a file of this folder open; the work would take minutes.
  const Outcome outcome = shell.script(
      "(until ls -l /proc/$$/fd | grep -q \"$PWD/\"; do kill -0 $$ || exit; done; kill -INT $$) 2>/dev/null & "
      "exec \"$quantbin\" quantize $(yes a.npy | head -500) --batch-rows 10 --scratch . -o a.qbin");
  CHECK(outcome.refused(130, "interrupted"));
  CHECK(shell.files() == Names{"a.npy", "a.qbin"});
  CHECK(testing::read_file(shell / "a.qbin") == "old");
}

TEST_CASE("on a terminal the progress bar does not wrap, and gives way to messages") {
  const Shell shell;
  shell.write("a.csv", "x,y\n1,2\n");
  shell.write("gap.csv", "x,y\n3,4\n,\n");
  // The blank lines overfill the pipe, so the tool is running during the pause, which makes it show a bar.
  const std::string screen = shell
                                 .script(R"(export quantbin; SHELL=$BASH script -qec '
      (head -c 100000 /dev/zero | tr "\0" "\n"; sleep 0.3; cat a.csv) | "$quantbin" quantize - gap.csv -o a.qbin
    ' /dev/null)")
                                 .out;
  CHECK(has(screen, "\x1b[?7l\rsketching"));
  CHECK(has(screen, "\x1b[?7h\r\x1b[Kquantbin: warning: gap.csv"));
  CHECK(has(screen, "wrote a.qbin: 2 rows"));
}

TEST_CASE("the sample table quantizes with no options") {
  const Shell shell;
  CHECK_FALSE(
      has(shell.run("quantize '" + testing::source_path("examples/sample.csv") + "' -o a.qbin").err, "warning"));
  CHECK(has(shell.ok("inspect a.qbin"), "600 rows, 9 features"));
}

TEST_CASE("[data] higgs gets the oracle's bins") {
  const Shell shell;
  const std::string path = testing::data_path("higgs-7000.tsv");
  const testing::Truth truth(testing::without_labels(testing::numbers_in(testing::read_file(path)), 29), 28);
  shell.ok("quantize '" + path + "' --label 0 -o a.qbin");
  const qb::Cuts cuts = qb::load_cuts(shell / "a.qbin");
  CHECK(truth.breach(cuts) == "");
  CHECK((shell.bins("a.qbin") == truth.bins(cuts)));
}

TEST_CASE("a table can be piped in") {
  const Shell shell;
  CHECK(shell.script(R"(printf 'x,y\n2,1\n1,\n' | "$quantbin" quantize - --scratch . -o a.qbin)").status == 0);
  CHECK(shell.bins("a.qbin") == Bins{1, 0, 0, M});
  CHECK(shell.files() == Names{"a.qbin"});
}

#ifdef QUANTBIN_MPIEXEC
TEST_CASE("--mpi deals the files out, and the ranks share their cuts or their failure") {
  const Shell shell;
  const auto on_two_ranks = [&](const std::string& arguments) {
    return shell.script(
        "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm "
        "OMPI_MCA_memory=^patcher ASAN_OPTIONS=detect_leaks=0 "  // As in `quantbin_mpi_test`.
        "OMPI_MCA_mpi_yield_when_idle=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe "
        "timeout 60 '" QUANTBIN_MPIEXEC "' -n 2 \"$quantbin\" " +
        arguments + " --mpi");
  };
  shell.write("a.csv", "x,tree\n1,oak\n2,oak\n");
  shell.write("b.csv", "tree,x\nelm,101\nelm,102\nelm,103\n,\n");
  shell.write("c.csv", "x,tree\n3,fir\n");
  const std::string said = on_two_ranks("quantize a.csv b.csv c.csv --max-bin 2 -o {rank}.qbin").err;
  CHECK(has(said, "6 rows"));
  CHECK(has(said, "warning: b.csv, line 5"));
  CHECK(shell.bins("0.qbin") == Bins{0, 2, 0, 2, 0, 1});
  CHECK(shell.bins("1.qbin") == Bins{1, 0, 1, 0, 1, 0});
  CHECK(on_two_ranks("sketch a.csv b.csv c.csv --max-bin 2 -o all.qsk").status == 0);
  CHECK(qb::load_cuts(shell / "all.qsk").same_bins(qb::load_cuts(shell / "1.qbin")));

  CHECK(on_two_ranks("quantize a.csv b.csv --ref all.qsk -o ref-{rank}.qbin").status == 0);
  CHECK(shell.bins("ref-1.qbin") == shell.bins("1.qbin"));
  CHECK(qb::PagedQuantizedMatrix::open(shell / "ref-1.qbin").first_row() == 2);

  shell.write("good.svm", "1 0:1\n");
  shell.write("bad.svm", "1 0:abc\n");
  shell.ok("quantize good.svm -o good.qbin");
  const Names before = shell.files();
  for (const std::string reference : {"", "--ref good.qbin"}) {
    const Outcome failed = on_two_ranks("quantize good.svm bad.svm -o none-{rank}.qbin " + reference);
    CHECK(failed.status == 1);
    CHECK(has(failed.err, "abc"));
    CHECK(failed.err.find("quantbin: error") == failed.err.rfind("quantbin: error"));
    CHECK(shell.files() == before);
  }
}
#endif
