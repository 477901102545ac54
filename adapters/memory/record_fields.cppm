/// A field is a member pointer or a callable that takes a record, perhaps marked by the functions below.
export module quantbin.adapters:record_fields;

import quantbin.base;

export namespace quantbin {
namespace detail {

enum class FieldRole : std::uint8_t { feature, category, weight, label, group };

/// The shape of a member that is an array of features. An array of `char` is text.
template <class Projection>
struct MemberArray : ArrayShape<void> {};

template <class Member, class Class>
  requires(!Quantizable<std::remove_const_t<Member>> &&
           Quantizable<typename ArrayShape<std::remove_const_t<Member>>::Item> &&
           !std::is_same_v<typename ArrayShape<std::remove_const_t<Member>>::Item, char>)
struct MemberArray<Member Class::*> : ArrayShape<std::remove_const_t<Member>> {};

template <FieldRole Role, class Projection>
struct RecordField {
  static constexpr FieldRole role = Role;
  static constexpr std::size_t extent = MemberArray<Projection>::extent;  ///< 0 unless it is an array.
  static constexpr std::size_t width = extent == 0 ? 1 : extent;
  Projection projection;
  std::string name{};
};

template <class Projection>
RecordField<FieldRole::feature, Projection> as_field(Projection projection) {
  return {std::move(projection)};
}

template <FieldRole Role, class Projection>
RecordField<Role, Projection> as_field(RecordField<Role, Projection> field) {
  return field;
}

template <class F>
using FieldOf = decltype(as_field(std::declval<F>()));

template <FieldRole Role, class F>
using FieldAs = RecordField<Role, decltype(FieldOf<F>::projection)>;

template <FieldRole Role, class F>
FieldAs<Role, F> with_role(F field) {
  static_assert(FieldOf<F>::role == FieldRole::feature, "quantbin: a field can have only one role");
  FieldOf<F> plain = as_field(std::move(field));
  return {std::move(plain.projection), std::move(plain.name)};
}

constexpr bool is_feature_role(FieldRole role) { return role <= FieldRole::category; }

template <class T>
concept TextCell = !Quantizable<T> && std::convertible_to<const T&, std::string_view>;

template <class Projection, class Record>
inline constexpr bool is_own_member = false;

template <class Member, class Class, class Record>
inline constexpr bool is_own_member<Member Class::*, Record> =
    !std::is_function_v<Member> && std::is_base_of_v<Class, Record>;

/// What a field gives for a record, and why it cannot be used if it cannot.
template <class Field, class Record>
struct FieldTraits {
  using Projection = decltype(Field::projection);
  static constexpr bool callable = std::is_invocable_v<const Projection&, const Record&>;
  using Whole = std::decay_t<typename std::conditional_t<callable, std::invoke_result<const Projection&, const Record&>,
                                                         std::type_identity<int>>::type>;
  using Result = std::conditional_t<Field::extent == 0, Whole, typename MemberArray<Projection>::Item>;
  using Cell = CellType<Result>;
  using Time = TimeTraits<Cell>;
  static constexpr bool optional = !std::is_same_v<Cell, Result>;
  static constexpr bool text = TextCell<Cell>;
  static constexpr bool usable = callable && (text || Quantizable<Cell>);
  static constexpr bool member = is_own_member<Projection, Record>;
  /// Whether kernels can read the member's own bytes.
  static constexpr bool plain =
      member && (Element<Result> || requires { typename ScalarTraits<Result>::StoredAsValue; });
  using Value = std::conditional_t<text, std::string_view,
                                   typename ScalarTraits<std::conditional_t<Quantizable<Cell>, Cell, int>>::Value>;
  /// A missing float is stored as NaN, which kernels read faster than a bitmap.
  static constexpr bool needs_bitmap = (optional || std::is_pointer_v<Cell>) && !std::is_floating_point_v<Value>;

  /// In a function, so that a failure leaves the class whole and causes no further errors.
  static void check() {
    static_assert(callable,
                  "quantbin: a field must be a member pointer of the record, or callable with a const record");
    static_assert(
        text || Quantizable<Cell>,
        "quantbin: a field's type has no ordering; specialize ScalarTraits for it, or project it to a 64-bit number");
    static_assert(is_feature_role(Field::role) || !(text || optional || Field::extent != 0),
                  "quantbin: a weight, label or group must be a number, and cannot be optional");
    static_assert(Field::role != FieldRole::group || text || std::is_integral_v<Value>,
                  "quantbin: a group id must be an integer");
  }

  /// Calls `take(Value)` unless the cell is missing, and says whether it did. Text is valid during the call. `at` picks
  /// an array's element.
  template <class Take>
  static bool read(const Field& field, const Record& record, const Take& take, [[maybe_unused]] std::size_t at = 0) {
    if constexpr (!usable) {
      return false;
    } else if constexpr (Field::extent != 0) {
      return offer(std::invoke(field.projection, record)[at], take);
    } else if constexpr (optional) {
      const auto& cell = std::invoke(field.projection, record);
      return cell.has_value() && offer(*cell, take);
    } else {
      return offer(std::invoke(field.projection, record), take);
    }
  }

 private:
  template <class T, class Take>
  static bool offer(const T& cell, const Take& take) {
    if constexpr (std::is_array_v<T>) {  // A fixed-width code need not end in a null.
      const std::string_view all(cell, std::extent_v<T>);
      take(all.substr(0, all.find('\0')));
    } else if constexpr (text) {
      if constexpr (std::is_pointer_v<T>) {
        if (cell == nullptr) return false;
      }
      take(std::string_view(cell));
    } else {
      take(ScalarTraits<Cell>::to_value(cell));
    }
    return true;
  }
};

}  // namespace detail

/// A feature with a bin for each value. Strings are categorical without it.
template <class F>
[[nodiscard]] detail::FieldAs<detail::FieldRole::category, F> categorical(F field) {
  return detail::with_role<detail::FieldRole::category>(std::move(field));
}

template <class F>
[[nodiscard]] detail::FieldAs<detail::FieldRole::weight, F> weight(F field) {
  return detail::with_role<detail::FieldRole::weight>(std::move(field));
}

/// Give one for each target.
template <class F>
[[nodiscard]] detail::FieldAs<detail::FieldRole::label, F> label(F field) {
  return detail::with_role<detail::FieldRole::label>(std::move(field));
}

/// An integer id; adjacent records with one id are a ranking group.
template <class F>
[[nodiscard]] detail::FieldAs<detail::FieldRole::group, F> group(F field) {
  return detail::with_role<detail::FieldRole::group>(std::move(field));
}

/// Names a feature, or those of an array as `name[0]`, `name[1]` and so on. If only some are named, the others are
/// named by their position.
template <class F>
[[nodiscard]] detail::FieldOf<F> named(std::string_view name, F field) {
  detail::FieldOf<F> result = detail::as_field(std::move(field));
  result.name = name;
  return result;
}

}  // namespace quantbin
