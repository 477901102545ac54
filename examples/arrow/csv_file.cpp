// Quantizes examples/sample.csv into a .qbin file, and opens that again as another program would.
//   example_csv_file sample.csv OUTPUT.qbin

#include <cstdio>
#include <string>

import quantbin;
import quantbin.arrow;

namespace qb = quantbin;

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string csv_path = argv[1];
  const std::string qbin_path = argv[2];

  qb::FileSource source = qb::open_files({csv_path}, {.labels = {"churned"}});
  qb::quantize_paged(source, {.path = qbin_path}, {.max_bin = 64});

  const auto matrix = qb::PagedQuantizedMatrix::open(qbin_path);
  const qb::Cuts& cuts = matrix.cuts();
  for (unsigned feature = 0; feature < cuts.features(); ++feature) {
    std::printf("%s: %u bins\n", cuts.names()[feature].c_str(), cuts.bins(feature));
  }

  return matrix.rows() == 600 && cuts.features() == 8 && cuts.bins(1) == 64 && cuts.strings(7).size() == 3 ? 0 : 1;
}
