/// How a user's records become columns.
export module quantbin.adapters:record_schema;

import quantbin.base;
import :shared_batch;
import :record_fields;

export namespace quantbin::detail {

struct FieldLayout {
  FieldRole role = FieldRole::feature;
  ElementType type = ElementType::f32;
  bool nullable = false;
  bool in_place = false;
  std::size_t width = 1;  ///< Cells side by side in a row.
  TimeKind time = TimeKind::none;
  double tick = 1;
};

/// Where a gathered field's cells go.
struct FieldSlot {
  std::byte* values = nullptr;
  std::uint8_t* validity = nullptr;
};

using FieldNames = std::shared_ptr<const std::vector<std::string>>;

struct NamedRole {
  FieldRole role;
  std::string_view name;
  std::size_t extent;
};

/// One name per feature, or none if no feature has one.
FieldNames feature_names(std::initializer_list<NamedRole> fields);

[[noreturn]] void throw_record_width(std::uint64_t cuts_features, std::uint64_t record_features);

/// Throws `DataError` if the cuts have a field's name in another place.
void check_field_order(std::span<const std::string> cuts_names, std::span<const std::string> field_names);

/// Some records as columns: each field is either read in place or gathered into storage here.
class RecordBlock {
 public:
  RecordBlock(std::span<const FieldLayout> fields, FieldNames names, std::size_t capacity);
  RecordBlock(const RecordBlock&) = delete;
  RecordBlock& operator=(const RecordBlock&) = delete;
  ~RecordBlock();

  [[nodiscard]] FieldSlot slot(std::size_t field) const;

  /// Points a field that is read in place at the first record's member.
  void borrow(std::size_t field, const void* first, std::size_t record_bytes);

  /// A copy that lasts until `forget_text`. For one thread at a time.
  std::string_view keep(std::string_view text);
  void forget_text();

  /// Describes the first `rows` records.
  const BatchView& seal(std::size_t rows);

  /// For a block whose fields are all in place: calls `borrow_all` and `seal` if the array has moved or changed in
  /// length since the last call. For any number of threads.
  const BatchView& follow(const void* array, std::size_t rows, FunctionRef<void()> borrow_all);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quantbin::detail

export namespace quantbin {
namespace detail {

template <std::size_t Index, class Field>
struct IndexedField {
  Field field;
};

template <class Indices, class... Fields>
struct FieldList;

/// The fields of a schema, and the loops over them.
template <std::size_t... Index, class... Fields>
struct FieldList<std::index_sequence<Index...>, Fields...> : IndexedField<Index, Fields>... {
  using Slots = std::array<FieldSlot, sizeof...(Fields)>;

  template <FieldRole Role>
  static constexpr std::size_t count = (std::size_t{0} + ... + (Fields::role == Role ? Fields::width : 0));

  static constexpr std::size_t cells = (Fields::width + ... + 0);

  /// Several labels must share a type, so they are gathered as doubles.
  template <class Field>
  static constexpr bool widened = Field::role == FieldRole::label && count<FieldRole::label> > 1;

  template <class Field, class Record>
  using Stored = std::conditional_t<widened<Field>, double, typename FieldTraits<Field, Record>::Value>;

  /// `InArray` says that the records lie side by side and outlive the block.
  template <class Record, bool InArray>
  static constexpr std::array<FieldLayout, sizeof...(Fields)> layout{
      FieldLayout{Fields::role, element_type_of<Stored<Fields, Record>>(), FieldTraits<Fields, Record>::needs_bitmap,
                  InArray&& FieldTraits<Fields, Record>::plain && !widened<Fields>, Fields::width,
                  FieldTraits<Fields, Record>::Time::time, FieldTraits<Fields, Record>::Time::tick}...};

  template <class Record>
  static constexpr bool all_members = (FieldTraits<Fields, Record>::member && ...);

  template <class Record, bool InArray>
  static constexpr bool all_in_place = (layout<Record, InArray>[Index].in_place && ...);

  template <class Record, bool InArray>
  static constexpr bool copies_text =
      ((FieldTraits<Fields, Record>::text && !(InArray && FieldTraits<Fields, Record>::member)) || ...);

  explicit FieldList(Fields... fields)
      : IndexedField<Index, Fields>{std::move(fields)}...,
        names(feature_names({NamedRole{Fields::role, IndexedField<Index, Fields>::field.name, Fields::extent}...})) {}

  FieldNames names;

  static Slots slots(const RecordBlock& block) { return {block.slot(Index)...}; }

  template <class Record>
  void borrow(const Record& first, RecordBlock& block) const {
    (borrow_field<Index>(IndexedField<Index, Fields>::field, first, block), ...);
  }

  /// Rows must be stored in order from a multiple of 8.
  template <bool InArray, class Record>
  void store(const Record& record, std::size_t row, const Slots& to, RecordBlock& block) const {
    (store_field<Index, InArray>(IndexedField<Index, Fields>::field, record, row, to[Index], block), ...);
  }

  template <class Lookup, class Record>
  void bin(const Lookup& cuts, const Record& record, std::uint32_t* bins) const {
    std::array<Scalar, cells> numbers;
    std::uint32_t feature = 0;
    (read_number(IndexedField<Index, Fields>::field, record, cuts, feature, numbers.data()), ...);
    bin_values(
        cuts.view(), count<FieldRole::feature> + count<FieldRole::category>,
        [&numbers](std::uint32_t at) { return numbers[at]; }, bins);
    feature = 0;
    (bin_text(IndexedField<Index, Fields>::field, record, cuts, feature, bins), ...);
  }

 private:
  template <std::size_t At, class Field, class Record>
  static void borrow_field(const Field& field, const Record& first, RecordBlock& block) {
    if constexpr (layout<Record, true>[At].in_place) block.borrow(At, &(first.*field.projection), sizeof(Record));
  }

  template <std::size_t At, bool InArray, class Field, class Record>
  static void store_field(const Field& field, const Record& record, std::size_t row, FieldSlot slot,
                          RecordBlock& block) {
    using Traits = FieldTraits<Field, Record>;
    for (std::size_t at = 0; !layout<Record, InArray>[At].in_place && at < Field::width; ++at) {
      Stored<Field, Record> stored{};
      if constexpr (std::is_floating_point_v<decltype(stored)>) stored = from_key<decltype(stored)>(~std::uint64_t{0});
      [[maybe_unused]] const bool present = Traits::read(
          field, record,
          [&](typename Traits::Value value) {
            if constexpr (Traits::text && !(InArray && Traits::member)) {
              stored = block.keep(value);
            } else if constexpr (widened<Field>) {
              stored = Scalar(value).template as<double>();
            } else {
              stored = value;
            }
          },
          at);
      std::memcpy(slot.values + (row * Field::width + at) * sizeof(stored), &stored, sizeof(stored));
      if constexpr (Traits::needs_bitmap) {
        const unsigned earlier = row % 8 == 0 ? 0U : slot.validity[row / 8];
        slot.validity[row / 8] = static_cast<std::uint8_t>(earlier | ((present ? 1U : 0U) << (row % 8)));
      }
    }
  }

  template <class Field, class Record, class Lookup>
  static void read_number(const Field& field, const Record& record, const Lookup& cuts, std::uint32_t& feature,
                          Scalar* numbers) {
    using Traits = FieldTraits<Field, Record>;
    for (std::size_t at = 0; is_feature_role(Field::role) && at < Field::width; ++at) {
      if constexpr (Traits::text) {
        numbers[feature] = Scalar(0U);  // `bin_text` checks its kind.
      } else if constexpr (Traits::usable) {
        using Cell = typename Traits::Cell;
        if (cuts.view().types[feature].text || time_kind_of(cuts.view(), feature) != Traits::Time::time) {
          (void)cuts.bin(feature, ScalarTraits<Cell>::from_value({}));  // Throws unless the feature takes this kind.
        }
        const auto take = [&](typename Traits::Value value) {
          if constexpr (Traits::Time::time == TimeKind::none) {
            numbers[feature] = value;
          } else {
            numbers[feature] = as_stored(cuts.view(), feature, ScalarTraits<Cell>::from_value(value));
          }
        };
        Traits::read(field, record, take, at);
      }
      ++feature;
    }
  }

  template <class Field, class Record, class Lookup>
  static void bin_text(const Field& field, const Record& record, const Lookup& cuts, std::uint32_t& feature,
                       std::uint32_t* bins) {
    using Traits = FieldTraits<Field, Record>;
    if constexpr (Traits::text) {
      if (!cuts.view().types[feature].text) (void)cuts.bin(feature, std::string_view());  // Throws.
      bins[feature] = missing_bin;
      Traits::read(field, record, [&](std::string_view text) { bins[feature] = cuts.bin(feature, text); });
    }
    if constexpr (is_feature_role(Field::role)) feature += Field::width;
  }
};

template <class... Fields>
using FieldListOf = FieldList<std::index_sequence_for<Fields...>, Fields...>;

/// What a schema needs of `Cuts`, which adapters do not import.
template <class T>
concept CutsLookup = requires(const T& cuts, std::uint64_t feature, std::string_view text) {
  { cuts.features() } -> std::convertible_to<std::uint64_t>;
  { cuts.view() } -> std::convertible_to<const CutsView&>;
  { cuts.names() } -> std::convertible_to<std::span<const std::string>>;
  { cuts.bin(feature, text) } -> std::same_as<std::uint32_t>;
};

}  // namespace detail

/// How to read a user's record: its features in order, and any weight, labels and group. See `record_schema`.
template <class... Fields>
class RecordSchema {
  using List = detail::FieldListOf<Fields...>;

 public:
  static constexpr std::size_t features =
      List::template count<detail::FieldRole::feature> + List::template count<detail::FieldRole::category>;

  static_assert(features > 0, "quantbin: records need at least one feature");
  static_assert(List::template count<detail::FieldRole::weight> <= 1 &&
                    List::template count<detail::FieldRole::group> <= 1,
                "quantbin: records can have only one weight and one group");

  explicit RecordSchema(Fields... its_fields) : fields_(std::move(its_fields)...) {}

  /// A copy of one record as a batch, for `Sketch::push` and `EllpackBuilder::append`.
  template <class Record>
  [[nodiscard]] SharedBatch row(const Record& record) const {
    (detail::FieldTraits<Fields, Record>::check(), ...);
    const auto block = detail::new_shared<detail::RecordBlock>(List::template layout<Record, false>, fields_.names, 1);
    fields_.template store<false>(record, 0, List::slots(*block), *block);
    return SharedBatch({block, &block->seal(1)});
  }

  /// The record's bin in each feature of a `Cuts`; `missing_bin` for a missing value or an unseen category.
  /// It does not allocate. Cuts of another width, with a named field in another place, or with a feature of another
  /// kind than its field, are a `DataError`.
  template <detail::CutsLookup Lookup, class Record>
  [[nodiscard]] std::array<std::uint32_t, features> bin(const Lookup& cuts, const Record& record) const {
    (detail::FieldTraits<Fields, Record>::check(), ...);
    if (cuts.features() != features) detail::throw_record_width(cuts.features(), features);
    detail::check_field_order(cuts.names(), names());
    std::array<std::uint32_t, features> bins{};
    fields_.bin(cuts, record, bins.data());
    return bins;
  }

  /// Empty if no feature is named.
  [[nodiscard]] std::span<const std::string> names() const { return *fields_.names; }

 private:
  friend detail::Access;
  [[nodiscard]] const List& internals() const { return fields_; }

  List fields_;
};

/// A field gives a `Quantizable` value, a string, or an optional one. A member that is a `std::array` or C array of
/// `Quantizable` values is a feature for each.
template <class... Fields>
[[nodiscard]] RecordSchema<detail::FieldOf<Fields>...> record_schema(Fields... fields) {
  return RecordSchema<detail::FieldOf<Fields>...>(detail::as_field(std::move(fields))...);
}

}  // namespace quantbin
