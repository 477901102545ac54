// The plain headers, as code that cannot import modules includes them.

#include <doctest/doctest.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/gradient.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/api/source.hpp>
#include <quantbin/api/summary.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace qb = quantbin;

namespace {

template <class... Errors>
constexpr bool are_errors = (std::derived_from<Errors, qb::Error> && ...);

static_assert(std::derived_from<qb::Error, std::runtime_error>);
static_assert(are_errors<qb::DataError, qb::UsageError, qb::LimitError, qb::FormatError, qb::IoError, qb::DeviceError,
                         qb::Cancelled>);

// Limits may rise.
static_assert(qb::max_features >= 1U << 26U && qb::max_categories >= 1U << 24U && qb::max_total_bins >= 0xffff'ffffU);
static_assert(qb::largest_max_bin >= 65'536 && qb::max_missing_values >= 16 && qb::missing_bin == 0xffff'ffffU);

/// Whether the enumerators have the values 0, 1, 2 and so on.
template <auto... Values>
consteval bool count_from_zero() {
  int next = 0;
  return ((static_cast<int>(Values) == next++) && ...);
}

using qb::Domain, qb::ElementType, qb::EllpackLayout;

static_assert(count_from_zero<Domain::f32, Domain::i32, Domain::u32, Domain::f64, Domain::i64, Domain::u64>());
static_assert(count_from_zero<ElementType::f16, ElementType::f32, ElementType::f64, ElementType::i8, ElementType::i16,
                              ElementType::i32, ElementType::i64, ElementType::u8, ElementType::u16, ElementType::u32,
                              ElementType::u64, ElementType::string>());
static_assert(count_from_zero<EllpackLayout::dense, EllpackLayout::dense_with_missing, EllpackLayout::sparse,
                              EllpackLayout::sparse_zero>());
static_assert(count_from_zero<qb::BatchLayout::dense, qb::BatchLayout::columns, qb::BatchLayout::sparse>());
static_assert(count_from_zero<qb::MemorySpace::host, qb::MemorySpace::device>());
static_assert(count_from_zero<qb::FeatureKind::numeric, qb::FeatureKind::categorical>());
static_assert(count_from_zero<qb::Absent::missing, qb::Absent::zero>());

static_assert(std::is_trivially_copyable_v<qb::CutsView> && std::is_trivially_copyable_v<qb::EllpackView> &&
              std::is_trivially_copyable_v<qb::BatchView> && std::is_trivially_copyable_v<qb::SummaryView>);

QUANTBIN_PORTABLE inline float first_of(const qb::ArrayView& values) { return values.at<float>(0); }

}  // namespace

TEST_CASE("api: a scalar holds any number exactly") {
  const qb::Scalar large = std::int64_t{9'007'199'254'740'993};
  CHECK(large.domain == Domain::i64);
  CHECK(large.as<std::int64_t>() == 9'007'199'254'740'993);
  CHECK(qb::Scalar(large.key, large.domain) == large);
  CHECK(qb::Scalar(9'007'199'254'740'992.0) < large);
  CHECK(qb::Scalar(qb::Float16{.bits = 0x3c00}) == qb::Scalar(1));
  CHECK(qb::Scalar().is_nan());
}

TEST_CASE("api: views describe memory") {
  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  const qb::ArrayView odd = qb::ArrayView::of(values.data(), 3, 2);
  CHECK((odd.data == values.data() && odd.size == 3 && odd.stride == 8 && odd.type == ElementType::f32));
  CHECK(odd.as<int>(2) == 5);
  CHECK(static_cast<const void*>(odd.address(1)) == &values[2]);
  CHECK(first_of(odd.slice(1, 2)) == 3);
  CHECK(qb::ArrayView{.data = nullptr, .size = 0, .stride = 4, .type = ElementType::i32}.empty());

  const qb::MatrixView matrix = qb::MatrixView::row_major(values.data(), 3, 2);
  CHECK(first_of(matrix.slice(1, 2).column(1)) == 4);
  const qb::MatrixView lone{.first_column = odd, .columns = 1, .column_stride = 0};

  const std::uint8_t validity = 0b1010;
  const std::array<std::string_view, 1> words{"oak"};
  const std::array<int, 3> codes{};
  const std::array columns{qb::ColumnView{.values = qb::ArrayView::of(codes),
                                          .validity = &validity,
                                          .validity_offset = 1,
                                          .dictionary = words,
                                          .categorical = true,
                                          .literal = false}};
  CHECK((columns[0].is_valid(0) && !columns[0].is_valid(1) && columns[0].holds_text()));

  const std::array<std::string, 1> names{"tree"};
  const qb::BatchView batch{.layout = qb::BatchLayout::columns,
                            .space = qb::MemorySpace::host,
                            .stream = qb::Stream(),
                            .rows = 3,
                            .cols = 1,
                            .dense = {},
                            .columns = columns,
                            .sparse = qb::SparseView{.offsets = {}, .indices = {}, .values = {}},
                            .row_data = qb::RowData{.weights = odd,
                                                    .hessians = odd,
                                                    .groups = qb::ArrayView::of(codes),
                                                    .labels = lone,
                                                    .base_margins = matrix,
                                                    .label_lower_bounds = odd,
                                                    .label_upper_bounds = odd},
                            .names = names};
  CHECK((batch.column(0).categorical && batch.domain(0) == Domain::i32 && batch.weighted()));
  using Typed = qb::TypedBatch<qb::BatchLayout::columns, qb::MemorySpace::host, true>;
  static_assert(Typed::layout == qb::BatchLayout::columns && Typed::space == qb::MemorySpace::host && Typed::weighted);
  static_assert(qb::BatchSource<Typed>);
  CHECK(Typed(batch).view().rows == 3);
}

TEST_CASE("api: gradients, times and kept columns need no module") {
  CHECK((qb::GradientPair{1, 2} + qb::GradientPair{3, 4}).hessian == 6);
  const qb::KeptColumnView kept{.name = "day", .cells = {.time = qb::TimeKind::instant}};
  CHECK((kept.cells.values.empty() && qb::Split().categories.empty() && qb::Scalar(qb::BFloat16{0x4000}) == 2));
}
