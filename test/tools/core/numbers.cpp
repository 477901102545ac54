// The tool as it is built without Arrow and MPI, on each device, against the oracle.

#include "tools/run.hpp"
//
#include "support/test.hpp"

namespace {

using testing::Shell;
using testing::Truth;

constexpr const char* core_tool = "quantbin_core";

template <class P>
std::string quantize(const std::string& arguments) {
  return "quantize " + arguments + (P::space == qb::MemorySpace::host ? " --device cpu" : " --device cuda");
}

void check_against(const Truth& truth, const Shell& shell, const std::string& file) {
  const qb::Cuts cuts = qb::load_cuts(shell / file);
  REQUIRE(cuts.features() == truth.cols);
  CHECK(truth.breach(cuts) == "");
  CHECK((shell.bins(file) == truth.bins(cuts)));
}

}  // namespace

TEST_CASE_TEMPLATE("a .npy file gets the oracle's bins, by default, under --exact and under --ref", P, POLICIES) {
  const Shell shell(core_tool);
  const std::vector<double> train = samples::table<double>(9000, 13, 1);
  const std::vector<double> valid = samples::table<double>(300, 13, 2);
  shell.write("train.npy", testing::as_npy(train, 13));
  shell.write("valid.npy", testing::as_npy(valid, 13));

  shell.ok(quantize<P>("train.npy --max-bin 32 --batch-rows 2500 -o train.qbin"));
  CHECK(qb::load_cuts(shell / "train.qbin").bins(0) == 32);
  check_against(Truth(train, 13), shell, "train.qbin");

  shell.ok(quantize<P>("valid.npy --ref train.qbin -o valid.qbin"));
  CHECK((shell.bins("valid.qbin") == Truth(valid, 13).bins(qb::load_cuts(shell / "train.qbin"))));

  shell.ok(quantize<P>("train.npy --max-bin 32 --exact -o exact.qbin"));
  CHECK(Truth(train, 13).departure_from_rule(qb::load_cuts(shell / "exact.qbin")) == "");
}

TEST_CASE_TEMPLATE("merged sketches give cuts that keep the guarantee for all their rows", P, POLICIES) {
  const Shell shell(core_tool);
  std::vector<double> all;
  for (const int part : {0, 1, 2}) {
    const std::vector<double> values = samples::table<double>(5000, 3, 10 + part);
    all.insert(all.end(), values.begin(), values.end());
    shell.write(std::to_string(part) + ".npy", testing::as_npy(values, 3));
  }
  const std::string device = P::space == qb::MemorySpace::host ? "" : " --device cuda";
  shell.ok("sketch 0.npy --max-bin 16 -o 0.qsk" + device);
  shell.ok("sketch 1.npy --max-bin 16 -o 1.qsk" + device);
  shell.ok("sketch 0.qsk 1.qsk 2.npy -o all.qsk" + device);
  shell.ok(quantize<P>("0.npy 1.npy 2.npy --ref all.qsk -o all.qbin"));
  CHECK(qb::load_cuts(shell / "all.qbin").bins(0) == 16);
  check_against(Truth(all, 3), shell, "all.qbin");

  shell.ok(quantize<P>("0.npy --ref all.qsk --max-bin 4 -o coarse.qbin"));
  CHECK(qb::load_cuts(shell / "coarse.qbin").bins(0) == 4);
  CHECK(shell.run("sketch 0.qsk 1.npy --max-bin 8 -o other.qsk").refused(2, "max_bin"));
}

TEST_CASE_TEMPLATE("[data] agaricus gets the oracle's bins", P, POLICIES) {
  const Shell shell(core_tool);
  const std::string path = testing::data_path("agaricus.libsvm");
  std::vector<double> cells = testing::libsvm_cells(testing::read_file(path), 127);
  shell.ok(quantize<P>("'" + path + "' -o sparse.qbin"));
  check_against(Truth(cells, 127), shell, "sparse.qbin");

  std::ranges::replace_if(cells, [](double cell) { return std::isnan(cell); }, 0.0);
  shell.ok(quantize<P>("'" + path + "' --absent zero --index-base 1 -o zeros.qbin"));
  check_against(Truth(testing::without_labels(cells, 127), 126), shell, "zeros.qbin");
}

TEST_CASE_TEMPLATE("[data] the higgs values as .npy get the oracle's bins", P, POLICIES) {
  const Shell shell(core_tool);
  const std::vector<double> values = testing::numbers_in(testing::read_file(testing::data_path("higgs-7000.tsv")));
  REQUIRE(values.size() == 7000 * 29);
  shell.write("higgs.npy", testing::as_npy(values, 29));
  shell.ok(quantize<P>("higgs.npy --label 0 -o higgs.qbin"));
  check_against(Truth(testing::without_labels(values, 29), 28), shell, "higgs.qbin");
}

TEST_CASE("what a build lacks is refused by name") {
  const Shell shell(core_tool);
  shell.write("a.parquet", "x\n1\n");
  shell.write("a.svm", "1 0:1\n");
  shell.ok("quantize a.svm -o a.qbin");
  CHECK(shell.run("quantize a.parquet -o b.qbin").refused(2, "Arrow"));
  CHECK(shell.run("export a.qbin --to parquet -o b").refused(2, "Arrow"));
  CHECK(shell.run("quantize a.svm --mpi -o b.qbin").refused(2, "MPI"));
  const testing::Outcome hidden = shell.script("CUDA_VISIBLE_DEVICES= \"$quantbin\" quantize a.svm --device cuda -o b");
  CHECK(hidden.refused(1, "CUDA"));
  CHECK(shell.files() == std::vector<std::string>{"a.parquet", "a.qbin", "a.svm"});
}

TEST_CASE("an option's number is decimal, whatever zeros lead it") {
  const Shell shell(core_tool);
  shell.write("a.svm", "1 0:5\n");
  shell.ok("quantize a.svm --max-bin 010 --batch-rows 08 --threads 0 --skip-rows 00 --memory 0256M -o a.qbin");
  CHECK(qb::load_cuts(shell / "a.qbin").max_bin() == 10);
  CHECK(shell.run("quantize a.svm --memory 1.5G -o a.qbin").refused(2, "1536M"));
}
