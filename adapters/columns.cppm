module;
#include <concepts>
#include <cstdint>
#include <memory>
#include <quantbin/api/source.hpp>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

export module quantbin.adapters:columns;

export namespace quantbin {

/// A borrowed bitmap, lowest bit first, in which a set bit means that the cell is present.
struct Validity {
  std::span<const std::uint8_t> bytes{};  ///< Empty: every cell is present.
  std::uint64_t offset = 0;               ///< The bit of row 0.

  Validity() = default;

  template <BorrowedArray R>
    requires std::same_as<std::ranges::range_value_t<R>, std::uint8_t>
  Validity(R&& bitmap, std::uint64_t first_bit = 0)  // NOLINT(*-explicit-constructor,*-forwarding-reference-overload)
      : bytes(bitmap), offset(first_bit) {}
};

struct ColumnSpec {
  std::string name{};  ///< If only some columns are named, the others are named by their position.
  Validity validity{};
  bool categorical = false;  ///< Strings are categorical regardless.
};

template <class R>
concept StringArray = BorrowedArray<R> && (std::same_as<std::ranges::range_value_t<R>, std::string> ||
                                           std::same_as<std::ranges::range_value_t<R>, std::string_view>);

namespace detail {

/// For a host column of codes into an empty dictionary, which would pass for numbers. All its cells must be missing.
void mark_as_text(ColumnView& column, const std::string& title);

}  // namespace detail

/// A table held as separate arrays, each of its own type. It borrows them, and is a batch. A `std::string` must not
/// change once it is added.
/// A column or bitmap of the wrong length is a `DataError`, and is not added.
class Columns {
 public:
  static constexpr BatchLayout layout = BatchLayout::columns;

  template <BorrowedArray R>
    requires Element<std::ranges::range_value_t<R>>
  Columns& add(R&& values, const ColumnSpec& spec = {}) & {
    return add(ArrayView::of(values), spec);
  }

  template <StringArray R>
  Columns& add(R&& strings, const ColumnSpec& spec = {}) & {
    return add(ArrayView::of(keep(strings)), spec);
  }

  /// For a column that is strided, or whose type is known only at run time.
  Columns& add(const ArrayView& values, const ColumnSpec& spec = {}) &;

  /// Strings given as positions in a dictionary, which may hold unused and repeated entries.
  template <BorrowedArray Codes, StringArray Dictionary>
    requires std::integral<std::ranges::range_value_t<Codes>>
  Columns& add_dictionary(Codes&& codes, Dictionary&& dictionary, const ColumnSpec& spec = {}) & {
    return append({.values = ArrayView::of(codes), .dictionary = keep(dictionary)}, true, spec);
  }

  [[nodiscard]] BatchView view() const;

  /// For `with_weights` and its kin, and for `on_device`. Valid until this object changes.
  [[nodiscard]] TypedBatch<BatchLayout::columns> batch() const& { return TypedBatch<BatchLayout::columns>(view()); }
  void batch() const&& = delete;

 private:
  using Strings = std::span<const std::string_view>;

  Strings keep(Strings strings) { return strings; }
  Strings keep(std::span<const std::string> strings);
  Columns& append(ColumnView column, bool coded, const ColumnSpec& spec);

  std::vector<ColumnView> columns_;
  std::vector<std::string> names_;
  bool named_ = false;
  std::vector<std::shared_ptr<const std::vector<std::string_view>>> string_views_;
};

}  // namespace quantbin
