// `quantbin.arrow`, and every field of `FileOptions`.

#include "api/api.hpp"

import quantbin.arrow;

using namespace api;

TEST_CASE("api: delimited text") {
  const testing::TempFolder folder;
  const std::string path = folder.write("t.csv",
                                        "a title\n"
                                        "size;day;code;note;y;w;g\n"
                                        "1.000,5;02.01.2024;7;caf\xe9;no;1;1\n"
                                        "?;01.01.2024;3;x;yes;2;1\n");
  Strings warnings;
  const qb::FileOptions options{.labels = {"y"},
                                .classes = {{"yes", "no"}},
                                .weight = "w",
                                .group = "g",
                                .features = {"size", "day", "code"},
                                .ignore = {"note"},
                                .categorical = {"code"},
                                .doubles = {"size"},
                                .missing = {"?"},
                                .index_base = 0,
                                .header = true,
                                .delimiter = ';',
                                .decimal = ',',
                                .thousands = '.',
                                .date_format = "%d.%m.%Y",
                                .encoding = "latin1",
                                .skip_rows = 1,
                                .keep_empty_rows = false,
                                .batch_rows = 1,
                                .threads = 1,
                                .part = 0,
                                .parts = 1,
                                .warn = [&](const std::string& text) { warnings.push_back(text); },
                                .poll = [] {}};
  qb::FileSource source = qb::open_files({path}, options);
  const qb::QuantizedMatrix<> matrix = qb::quantize_matrix(source, source.complete({}));
  CHECK(bins_of(*matrix.ellpack()) == Bins{0, 1, 1, M, 0, 0});
  CHECK(matrix.cuts().stats(0).maximum == 1000.5);
  CHECK(copy_of(matrix.metadata().labels()) == Numbers{1, 0});
  CHECK(warnings.empty());
}
