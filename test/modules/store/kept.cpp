// Columns that are stored beside the bins.

#include "tables.hpp"

using namespace testing;

namespace {

/// Every page's cells of one kept column, as text.
std::vector<std::string> kept_cells(const qb::PagedQuantizedMatrix& matrix, std::size_t column) {
  std::vector<std::string> cells;
  for (const auto& page : matrix.kept_pages()) {
    for (const qb::Scalar& number : (*page)[column].numbers) cells.push_back(qb::to_string(number));
    for (const std::optional<std::string>& text : (*page)[column].strings) cells.push_back(text.value_or("null"));
  }
  return cells;
}

}  // namespace

TEST_CASE_TEMPLATE("kept columns come back as they were, row for row, and keep pages within their size", P, POLICIES) {
  const TempFolder folder;
  constexpr std::size_t rows = 500;
  const std::vector<float> cells = samples::table<float>(rows, 2, 1);
  std::vector<std::uint64_t> ids;
  std::vector<std::string> digits;
  std::vector<std::string> notes;
  for (std::size_t row = 0; row < rows; ++row) {
    ids.push_back(~std::uint64_t{0} - row);
    digits.push_back(std::to_string(ids.back()));
    notes.push_back(std::string(row % 7 * (row / 100) * 10, 'x') + std::string(row % 2, '\0'));
  }
  const std::vector<std::string_view> views(notes.begin(), notes.end());
  std::vector<std::array<qb::KeptColumnView, 2>> kept(5);
  std::vector<qb::TypedBatch<qb::BatchLayout::dense>> batches;
  for (std::size_t part = 0; part < 5; ++part) {
    kept[part] = {{{"id", {.values = qb::ArrayView::of(&ids[100 * part], 100)}},
                   {"note", {.values = qb::ArrayView::of(&views[100 * part], 100)}}}};
    batches.push_back(qb::dense(&cells[200 * part], 100, 2).with_kept(kept[part]));
  }
  qb::quantize_paged(make_policy<P>(), batches, {.path = folder / "t.qbin", .page_bytes = 4000});
  const auto matrix = qb::PagedQuantizedMatrix::open(folder / "t.qbin");
  matrix.verify();
  CHECK((matrix.features() == 2 && matrix.kept_infos()[0].domain == qb::Domain::u64 &&
         matrix.kept_infos()[1].name == "note"));
  CHECK((kept_cells(matrix, 0) == digits));
  CHECK((kept_cells(matrix, 1) == notes));
  for (std::size_t page = 1; page < matrix.page_infos().size(); ++page) {
    CHECK(matrix.page_infos()[page].offset - matrix.page_infos()[page - 1].offset < 4000 + 256);
  }

  kept[3][1].name = "remark";
  CHECK_REFUSED(qb::quantize_paged(batches, {}), qb::DataError, "differ in their kept columns");
  kept[0][0].cells.values.size = 99;
  CHECK_REFUSED(qb::quantize_paged(batches, {}), qb::DataError, "99 values in the kept column \"id\"");
}

TEST_CASE("untyped cells are integers only if every one reads back as it was typed") {
  const std::vector<float> cells{1, 2, 3};
  const std::uint8_t validity = 0b011;
  for (const char* last : {"-7", "007", "-0", "+1", "1.0", "99999999999999999999"}) {
    const std::array<std::string_view, 3> words{"0", last, "unread"};
    const std::array kept{qb::KeptColumnView{"id", {.values = qb::ArrayView::of(words), .validity = &validity}, true}};
    const auto matrix = qb::quantize_paged(qb::dense(cells, 3, 1).with_kept(kept), {.page_bytes = 1});
    const bool integers = words[1] == "-7";
    CHECK(matrix.kept_infos()[0].domain.has_value() == integers);
    CHECK(kept_cells(matrix, 0) == std::vector<std::string>{"0", last, integers ? "nan" : "null"});
  }
}
