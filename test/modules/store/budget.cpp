// What a memory budget counts, and that the figure in its refusal works.

#include <functional>
#include <string_view>

#include "tables.hpp"

namespace {

/// Runs `job` under a budget that is too small, and then under the one that the refusal names.
void check_named_budget(std::uint64_t small, const std::function<void(std::uint64_t)>& job) {
  std::string refusal;
  try {
    job(small);
  } catch (const qb::LimitError& error) {
    refusal = error.what();
  }
  const std::size_t figure = refusal.find("try ");
  REQUIRE(figure != std::string::npos);
  INFO(refusal);
  CHECK_NOTHROW(job(std::stoull(refusal.substr(figure + 4)) << 20U));
}

}  // namespace

TEST_CASE("the first budget that a refusal names is enough") {
  for (const auto& [rows, cols] : {std::pair(1500U, 400U), std::pair(100'000U, 4U)}) {
    const tables::Dense table(rows, cols);
    for (const bool exact : {false, true}) {
      const auto check = [&](const auto& source) {
        check_named_budget(1 << 16, [&](std::uint64_t memory) {
          static_cast<void>(qb::quantize_paged(source, {.memory = memory}, {.exact = exact}));
        });
      };
      check(table.batches(9));
      check(qb::dense(table.cells.data(), rows, cols));
    }
  }
}

TEST_CASE("strings count towards the budget") {
  std::vector<std::string> urls;
  urls.reserve(20'000);
  for (int row = 0; row < 20'000; ++row) urls.push_back(std::string(600, 'u') + std::to_string(row));
  const auto table = qb::records(urls, [](const std::string& url) { return std::string_view(url); });
  check_named_budget(8 << 20, [&](std::uint64_t memory) {
    CHECK(qb::quantize_paged(table, {.memory = memory}).cuts().bins(0) == urls.size());
  });
}

TEST_CASE("kept columns and the weights of capped categories count towards the budget") {
  std::vector<std::string> urls;
  urls.reserve(20'000);
  for (int row = 0; row < 20'000; ++row) urls.push_back(std::string(300, 'u') + std::to_string(row));
  const std::vector<std::string_view> views(urls.begin(), urls.end());
  const std::array kept{qb::KeptColumnView{"url", {.values = qb::ArrayView::of(views)}}};
  qb::Columns table;
  table.add(views);
  check_named_budget(12 << 20, [&](std::uint64_t memory) {
    CHECK(qb::quantize_paged(table.batch().with_kept(kept), {.memory = memory}, {.max_categories = 5}).cuts().bins(0) ==
          5);
  });
}
