// The limit of 2^24 categories in a feature.

#include "support/test.hpp"

using namespace testing;

namespace {

/// One column that numbers its rows.
struct Counting {
  std::uint64_t total_rows;
  std::uint64_t done = 0;
  std::vector<std::uint32_t> block{};

  std::optional<qb::TypedBatch<qb::BatchLayout::dense>> next() {
    block.resize(std::min<std::uint64_t>(total_rows - done, 1U << 20U));
    if (block.empty()) return std::nullopt;
    std::iota(block.begin(), block.end(), static_cast<std::uint32_t>(done));
    done += block.size();
    return qb::dense(block, block.size(), 1);
  }
};

}  // namespace

TEST_CASE_TEMPLATE("2^24 categories are taken, and one more is refused", P, POLICIES) {
  qb::Sketch<P> sketch = qb::sketch(make_policy<P>(), Counting{qb::max_categories}, {.categorical = {0}});
  CHECK(qb::make_cuts(sketch).bins(0) == qb::max_categories);
  const auto one_more = [&] {
    sketch.push(Counting{qb::max_categories + 1, qb::max_categories});
    return qb::make_cuts(sketch);
  };
  CHECK_REFUSED(one_more(), qb::LimitError, "feature 0 has more than 16777216 categories");
}

TEST_CASE_TEMPLATE("a column of identifiers is refused without being read to its end", P, POLICIES) {
  Counting source{4 * qb::max_categories};
  CHECK_REFUSED(qb::sketch(make_policy<P>(), source, {.categorical = {0}}), qb::LimitError,
                "feature 0 has more than 16777216 categories");
  CHECK(source.done < 2 * qb::max_categories);
}
