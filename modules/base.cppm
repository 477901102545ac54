module;
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <map>
#include <memory>
#include <memory_resource>
#include <numeric>
#include <optional>
#include <quantbin/algebra/exact_counts.hpp>
#include <quantbin/api/arrow_batches.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/gradient.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/layout_views.hpp>
#include <quantbin/api/operations.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/api/scalar.hpp>
#include <quantbin/api/source.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/layouts.hpp>
#include <quantbin/host/layouts/slots.hpp>
#include <quantbin/host/layouts/sorted_columns.hpp>
#include <quantbin/host/runtime/ledger.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <ranges>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <unordered_map>
#include <utility>
#include <vector>

/// The names that the library's interfaces take from headers. They import this and include nothing, because every
/// interface that includes the standard library stores a copy of it, which each importer must then load and merge.
/// No module passes these names on. An interface that needs another name adds it here.
export module quantbin.base;

// NOLINTBEGIN(misc-unused-using-decls, bugprone-std-namespace-modification)
export using ::operator new;

#if defined(__clang__) && __clang_major__ < 19
// Clang 18 refuses the standard classes' friends if a using-declaration in `std` itself has their name.
#define QUANTBIN_STD std::inline quantbin_base
#else
#define QUANTBIN_STD std
#endif

export namespace QUANTBIN_STD {
using std::addressof, std::array, std::as_bytes, std::as_writable_bytes, std::atomic, std::bit_floor, std::byte,
    std::clamp, std::conditional_t, std::convertible_to, std::decay_t, std::declval, std::default_initializable,
    std::default_sentinel_t, std::derived_from, std::endian, std::exchange, std::extent_v, std::forward,
    std::forward_iterator_tag, std::function, std::get, std::index_sequence, std::index_sequence_for,
    std::initializer_list, std::input_iterator_tag, std::int64_t, std::integral, std::invocable, std::invoke,
    std::invoke_result, std::invoke_result_t, std::is_arithmetic_v, std::is_array_v, std::is_base_of_v, std::is_const_v,
    std::is_enum_v, std::is_floating_point_v, std::is_function_v, std::is_integral_v, std::is_invocable_v,
    std::is_lvalue_reference_v, std::is_pointer_v, std::is_same_v, std::is_trivially_copyable_v,
    std::is_trivially_destructible_v, std::remove_pointer_t, std::less, std::make_unique, std::map, std::max,
    std::memcpy, std::min, std::move, std::nullopt, std::numeric_limits, std::operator+, std::operator<,
    std::operator<=>, std::operator==, std::optional, std::pair, std::partial_sum, std::ptrdiff_t, std::remove_const_t,
    std::remove_cvref_t, std::remove_reference_t, std::same_as, std::set, std::shared_ptr, std::size_t, std::span,
    std::static_pointer_cast, std::stop_token, std::string, std::string_view, std::to_string, std::tuple_element,
    std::tuple_size, std::type_identity, std::type_info, std::uint32_t, std::uint64_t, std::uint8_t, std::unique_ptr,
    std::unordered_map, std::unreachable_sentinel_t, std::vector;
}  // namespace QUANTBIN_STD

export namespace std::pmr {
using pmr::memory_resource;
}  // namespace std::pmr

export namespace std::ranges {
using ranges::begin, ranges::borrowed_range, ranges::range_reference_t, ranges::contiguous_range, ranges::data,
    ranges::end, ranges::forward_range, ranges::input_range, ranges::random_access_range, ranges::range_difference_t,
    ranges::range_value_t, ranges::size, ranges::sized_range;
}  // namespace std::ranges

export namespace quantbin {
using quantbin::Absent, quantbin::ArrayView, quantbin::Batch, quantbin::BatchLayout, quantbin::BatchOf,
    quantbin::BatchSource, quantbin::BatchView, quantbin::BFloat16, quantbin::BinBounds, quantbin::BorrowedArray,
    quantbin::Buffer, quantbin::Cancelled, quantbin::CellBatch, quantbin::ColumnMatrixView, quantbin::ColumnView,
    quantbin::CutsView, quantbin::DataError, quantbin::DeviceBatch, quantbin::DeviceError, quantbin::DevicePolicy,
    quantbin::DeviceSource, quantbin::Domain, quantbin::Element, quantbin::ElementType, quantbin::EllpackFormat,
    quantbin::EllpackLayout, quantbin::EllpackView, quantbin::Error, quantbin::FeatureKind, quantbin::FeatureType,
    quantbin::Float16, quantbin::FormatError, quantbin::GradientIndexView, quantbin::GradientPair, quantbin::Split,
    quantbin::Host, quantbin::IndexLayout, quantbin::IoError, quantbin::KeptColumnView, quantbin::largest_max_bin,
    quantbin::LimitError, quantbin::MatrixView, quantbin::max_categories, quantbin::max_features,
    quantbin::max_missing_values, quantbin::max_total_bins, quantbin::MemorySpace, quantbin::missing_bin,
    quantbin::MissingBitmap, quantbin::NarrowArray, quantbin::Quantizable, quantbin::ReplayableSource,
    quantbin::RowData, quantbin::Scalar, quantbin::ScalarTraits, quantbin::SizedSource, quantbin::SparseBatch,
    quantbin::SparseView, quantbin::StableSource, quantbin::Stream, quantbin::SummaryEntry, quantbin::SummaryHeader,
    quantbin::SummaryView, quantbin::TaskArena, quantbin::TimeKind, quantbin::TypedBatch, quantbin::UsageError,
    quantbin::ViewBatch, quantbin::WeightedBatch;
}  // namespace quantbin

export namespace quantbin::detail {
using detail::absent_bins, detail::Access, detail::ArrowBatches, detail::ArrayShape, detail::BatchLoader,
    detail::BatchReader, detail::BinSettings, detail::CellType, detail::Charge, detail::Ledger, detail::bin_values,
    detail::ChosenBins, detail::ColumnMatrixParts, detail::decode, detail::divide_up, detail::domain_of,
    detail::element_type_of, detail::encode, detail::FeatureRule, detail::FingerprintTarget,
    detail::for_each_non_default, detail::from_key, detail::FunctionRef, detail::GradientIndexParts, detail::Histograms,
    detail::internals, detail::load, detail::RoundedGradients, detail::RowList, detail::FeatureList,
    detail::MissingKeys, detail::Packer, detail::PackReport, detail::PackTarget, detail::SlotBlocks,
    detail::SortedColumn, detail::SparseShape, detail::Summaries, detail::WeightedCellBatch, detail::WeightScale,
    detail::as_stored, detail::counts_in_ticks, detail::time_kind_of, detail::TimeTraits, detail::KeyRange,
    detail::OutsideTarget, detail::GroupCount, detail::row_parts, detail::UploadedBatch, detail::Unpacker,
    detail::KeyWeight, detail::WeightSum;
using detail::DeviceKeys, detail::DeviceOperations, detail::EncodedRange, detail::entries_in, detail::GroupStart,
    detail::KeyVector, detail::WeightRange;
}  // namespace quantbin::detail

export namespace quantbin::detail {

/// For interfaces, in place of `std::make_shared`, which Clang 18 cannot instantiate once it has been exported.
template <class T, class... Args>
std::shared_ptr<T> new_shared(Args&&... arguments) {
  return std::make_unique<T>(std::forward<Args>(arguments)...);
}

}  // namespace quantbin::detail

export namespace quantbin::host {
using host::StringIndex;
}  // namespace quantbin::host

#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 16
// The operators of `std::vector`'s iterators.
export namespace __gnu_cxx {
using __gnu_cxx::operator==, __gnu_cxx::operator<=>, __gnu_cxx::operator+, __gnu_cxx::operator-;
}  // namespace __gnu_cxx
#endif
// NOLINTEND(misc-unused-using-decls, bugprone-std-namespace-modification)
