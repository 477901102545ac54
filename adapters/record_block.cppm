module;
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/function_ref.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The part of the records adapter that is compiled once.
export module quantbin.adapters:record_block;

import :record_fields;

export namespace quantbin::detail {

struct FieldLayout {
  FieldRole role = FieldRole::feature;
  ElementType type = ElementType::f32;
  bool nullable = false;
  bool in_place = false;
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
};

/// One name per feature, or none if no feature has one.
FieldNames feature_names(std::initializer_list<NamedRole> fields);

[[noreturn]] void throw_record_width(std::uint64_t cuts_features, std::uint64_t record_features);
[[noreturn]] void throw_record_kind(std::span<const std::string> names, std::uint64_t feature, bool text);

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
