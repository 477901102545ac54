// The classes of text labels: in the library's files, under a reference, and in what the tool writes.

#include "run.hpp"
//
#include "support/test.hpp"

namespace {

using testing::has;
using testing::Shell;
using Labels = std::vector<double>;

Labels labels_in(const std::string& path) {
  const qb::Metadata metadata = qb::PagedQuantizedMatrix::open(path).metadata();
  return {metadata.labels().begin(), metadata.labels().end()};
}

}  // namespace

TEST_CASE("under --ref, a table that lacks a class numbers the others as the reference does") {
  const Shell shell;
  shell.write("train.csv", "x,y,z\n1,oak,3+\n2,elm,1\n3,fir,2\n");
  shell.write("valid.csv", "z,y,x\n2,oak,1\n2,fir,2\n");
  const std::string said = shell.run("quantize train.csv --label y --label z --categorical z -o train.qbin").err;
  CHECK(has(said, R"("elm" = 0, "fir" = 1, "oak" = 2)"));
  CHECK(said.find("elm") == said.rfind("elm"));

  CHECK(shell.run("quantize valid.csv --label z --label y --ref train.qbin -q -o valid.qbin").err.empty());
  CHECK(labels_in(shell / "valid.qbin") == Labels{1, 2, 1, 1});
  shell.ok("quantize valid.csv --label 0 --label 1 --ref valid.qbin -o by-place.qbin");
  CHECK(labels_in(shell / "by-place.qbin") == Labels{1, 2, 1, 1});

  shell.write("new.csv", "x,y\n1,oak\n2,yew\n");
  CHECK(
      shell.run("quantize new.csv --label y --ref train.qbin -o new.qbin").refused(1, R"(row 1: column "y" is "yew")"));
  shell.ok("quantize new.csv --label y --classes elm,fir,oak,yew --ref train.qbin -o new.qbin");
  CHECK(labels_in(shell / "new.qbin") == Labels{2, 3});
}

TEST_CASE("a sketch brings its label and classes, unless others are given") {
  const Shell shell;
  shell.write("a.csv", "x,y\n1,low\n2,high\n");
  shell.ok("sketch a.csv --label y -o a.qsk");
  shell.write("b.csv", "x,y\n1,low\n");
  CHECK(shell.run("quantize b.csv --ref a.qsk -q -o a.qbin").err.empty());
  CHECK(labels_in(shell / "a.qbin") == Labels{1});
  CHECK(shell.run("quantize a.csv --label y --classes low,mid,high --ref a.qsk -q -o a.qbin").err.empty());
  CHECK(labels_in(shell / "a.qbin") == Labels{0, 2});
  CHECK(shell.run("quantize a.csv --label y --classes low,low -o a.qbin").refused(2, "\"low\" twice"));
  CHECK(shell.run("quantize a.csv --classes low -o a.qbin").refused(2, "--label"));
}

TEST_CASE("inspect and the exports show a label's classes") {
  const Shell shell;
  shell.write("a.csv", "x,y,z\n1,oak,1\n2,elm,2\n");
  shell.ok("quantize a.csv --label y --label z -o a.qbin");
  CHECK(has(shell.ok("inspect a.qbin"), "\nlabel y: elm = 0, oak = 1\nlabel z\n"));
  const std::string json = R"([{"name":"y","classes":["elm","oak"]},{"name":"z"}])";
  CHECK(has(shell.ok("inspect a.qbin --json"), "\"labels\":" + json));
  CHECK(has(shell.ok("export a.qbin --to parquet -o -"), json));
  shell.ok("export a.qbin --to xgboost -o anchor");
  CHECK(has(testing::without_spaces(testing::read_file(shell / "anchor.json")), "\"labels\":" + json));
}

TEST_CASE("a feature of the reference that is given another role is refused") {
  const Shell shell;
  shell.write("a.csv", "x,y\n1,0\n2,1\n");
  shell.ok("quantize a.csv -o a.qbin");
  CHECK(shell.run("quantize a.csv --label y --ref a.qbin -o b.qbin").refused(2, "--label, but it is a feature"));
}

TEST_CASE("a stored table's labels must be as they are described") {
  const testing::TempFolder folder;
  qb::FileSource source({folder.write("a.svm", "0 0:1\n2 0:2\n")});
  const auto store = [&](const std::vector<qb::LabelInfo>& labels) {
    return qb::quantize_paged(source, {.path = folder / "a.qbin", .labels = labels});
  };
  const qb::LabelInfo trees{"tree", {"oak", "elm", "fir"}};
  store({trees});
  CHECK_REFUSED(store({{"tree", {"oak", "elm"}}}), qb::DataError, "row 1 has label 2");
  CHECK_REFUSED(store({trees, trees}), qb::DataError, "2 labels are described");
  CHECK_REFUSED(store({{"tree", {"oak", "elm", "oak"}}}), qb::UsageError, "twice");
  CHECK(std::ranges::equal(qb::PagedQuantizedMatrix::open(folder / "a.qbin").label_infos(), std::vector{trees}));
}

TEST_CASE("in a list, a backslash keeps a comma inside a column's or a class's name") {
  const Shell shell;
  shell.write("a.csv", "x,\"size, cm\",y,z\n1,5,\"oak, red\",1\n2,6,elm,2\n");
  shell.ok(R"(quantize a.csv --features 'size\, cm,x' --label y --classes 'oak\, red,elm' -o a.qbin)");
  CHECK(std::ranges::equal(qb::load_cuts(shell / "a.qbin").names(), std::vector<std::string>{"size, cm", "x"}));
  CHECK(labels_in(shell / "a.qbin") == Labels{0, 1});
}

TEST_CASE("a table without rows exports its label columns too") {
  const Shell shell;
  shell.write("a.csv", "x,y,z\n1,2,3\n");
  shell.write("none.csv", "x,y,z\n");
  shell.ok("quantize a.csv --label y --label z -o a.qbin");
  shell.ok("quantize none.csv --label y --label z --ref a.qbin -o none.qbin");
  CHECK(has(shell.ok("export none.qbin --to parquet -o -"), "label_1"));
}
