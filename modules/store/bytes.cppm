/// Cuts and sketches as bytes, and in files of their own.
export module quantbin.store:bytes;

import quantbin.base;
import quantbin.core;
import quantbin.sketch;

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");

export namespace quantbin::detail {

/// Stored as it lies in memory: it has no padding, and any bytes are a value.
template <class T>
concept PlainValue = (std::is_arithmetic_v<T> || std::is_enum_v<T>) && !std::is_same_v<T, bool>;

/// The same for an array, whose elements may also be structs of those. Padding would make equal values differ, so a
/// struct that goes to a file has none.
template <class T>
concept PlainElement = std::is_trivially_copyable_v<T> && !std::is_same_v<T, bool>;

/// XXH3, 64 bits.
std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// Throws `FormatError`, saying that stored data is damaged and why.
[[noreturn]] void throw_damaged(std::string_view reason);

inline void require_sound(bool sound, std::string_view reason) {
  if (!sound) throw_damaged(reason);
}

/// The tags of sections. From version 2 on, a reader must refuse one that has the top bit and that it does not know.
enum class Section : std::uint32_t {
  index_base = 0x100,
  bin_counts = 0x101,
  times = 0x102,
  unseen_counts = 0x103,
  kept_columns = 0x104,
  range_counts = 0x105,
  sparse_table = 0x110,
  own_codes = 0x111,
  table_reading = 0x120,
  blank_features = 0x8000'0100,
  feature_settings = 0x8000'0101,
  category_order = 0x8000'0110,
  folder_parts = 0x8000'0140,
  packed_summaries = 0x8000'0120,
};

using ByteSink = FunctionRef<void(std::span<const std::byte>)>;

class ByteWriter {
 public:
  ByteWriter() = default;

  /// Borrows a sink, and passes its bytes on whenever it holds many.
  explicit ByteWriter(const ByteSink* sink) : sink_(sink) {}

  void put_bytes(std::span<const std::byte> bytes);

  template <PlainValue T>
  void put(T value) {
    put_bytes(std::as_bytes(std::span(&value, 1)));
  }

  /// A 64-bit count, then the elements.
  template <std::ranges::contiguous_range R>
    requires PlainElement<std::ranges::range_value_t<R>>
  void put_array(const R& values) {
    put<std::uint64_t>(std::ranges::size(values));
    put_bytes(std::as_bytes(std::span(values)));
  }

  /// A 64-bit count, then `put_one(element)` for each.
  template <std::ranges::sized_range R, class PutOne>
  void put_each(const R& values, const PutOne& put_one) {
    put<std::uint64_t>(std::ranges::size(values));
    for (const auto& value : values) put_one(value);
  }

  template <std::ranges::sized_range R>
  void put_strings(const R& strings) {
    put_each(strings, [this](std::string_view text) { put_array(text); });
  }

  void put_flag(bool flag) { put<std::uint8_t>(flag ? 1 : 0); }
  void put_scalar(Scalar value);

  /// A section with what `write` puts.
  void put_section(Section tag, FunctionRef<void(ByteWriter&)> write);

  /// The sections that follow the last field of cuts, a sketch or a directory, as far as they have something to say.
  void put_notes(std::uint32_t index_base, const TableNotes& notes);

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] std::vector<std::byte> take() { return std::move(bytes_); }

  /// With those that the sink has had.
  [[nodiscard]] std::uint64_t size() const { return passed_on_ + bytes_.size(); }

 private:
  std::vector<std::byte> bytes_;
  const ByteSink* sink_ = nullptr;
  std::uint64_t passed_on_ = 0;
};

/// Reads what `ByteWriter` wrote, from borrowed bytes that it does not trust. Every failure is a `FormatError`, and
/// every count is checked against the bytes left before anything is allocated.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes, std::uint32_t its_version = 1)
      : rest_(bytes), version_(its_version) {}

  [[nodiscard]] std::uint32_t version() const { return version_; }

  std::span<const std::byte> get_bytes(std::uint64_t size);

  /// A count of items that each take at least `least_bytes`.
  std::size_t get_count(std::size_t least_bytes);

  template <PlainValue T>
  T get() {
    return load<T>(get_bytes(sizeof(T)).data());
  }

  /// An enumerator from 0 to `last`.
  template <class Enum>
  Enum get_enum(Enum last) {
    const auto value = get<Enum>();
    require_sound(value <= last, "a code is out of range");
    return value;
  }

  template <PlainElement T, class Vector = std::vector<T>>
  Vector get_array() {
    Vector values(get_count(sizeof(T)));
    get_into(std::span(values));
    return values;
  }

  /// Elements with no count before them.
  template <PlainElement T>
  void get_into(std::span<T> values) {
    const std::span<const std::byte> bytes = get_bytes(values.size_bytes());
    if (!bytes.empty()) std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
  }

  /// What `put_each` wrote, each element taking at least `least_bytes`.
  template <class GetOne>
  std::vector<std::invoke_result_t<GetOne>> get_each(std::size_t least_bytes, const GetOne& get_one) {
    std::vector<std::invoke_result_t<GetOne>> values(get_count(least_bytes));
    for (auto& value : values) value = get_one();
    return values;
  }

  /// Borrows from the bytes.
  std::string_view get_text();
  std::vector<std::string> get_strings();
  bool get_flag();
  Scalar get_scalar();

  [[nodiscard]] std::size_t left() const { return rest_.size(); }

  /// Takes the rest as sections. `read` is offered each, and says whether it knows the tag.
  void finish(FunctionRef<bool(Section, ByteReader&)> read);
  void finish();

  /// What the sections of `put_notes` gave.
  [[nodiscard]] std::uint32_t index_base() const { return index_base_; }
  [[nodiscard]] const TableNotes& notes() const { return notes_; }

  /// The cuts with both.
  [[nodiscard]] Cuts with_notes(const Cuts& cuts) const;

 private:
  std::span<const std::byte> rest_;
  std::uint32_t version_;
  std::uint32_t index_base_ = 0;
  TableNotes notes_{.times = {}, .times_marked = false, .own_codes = false};
};

}  // namespace quantbin::detail

export namespace quantbin {

/// The newest format that this library reads. It writes the oldest that suits each file.
inline constexpr std::uint32_t format_version = 3;

enum class StoredKind : std::uint32_t { cuts, sketch, matrix };

/// Versioned and checksummed. Equal values give equal bytes.
[[nodiscard]] std::vector<std::byte> to_bytes(const Cuts& cuts);

/// The same. A long summary may be rounded or pruned, within `max_error`; docs/sketch.md says when.
[[nodiscard]] std::vector<std::byte> to_bytes(const SketchSnapshot& sketch);

/// These trust nothing: bytes that are damaged, of another kind or of a newer version are a `FormatError`.
[[nodiscard]] Cuts cuts_from_bytes(std::span<const std::byte> bytes);
[[nodiscard]] SketchSnapshot sketch_from_bytes(std::span<const std::byte> bytes);

/// Writes the bytes of `to_bytes` through an `OutputFile`.
void save(const std::string& path, const Cuts& cuts);
void save(const std::string& path, const SketchSnapshot& sketch);

/// What the file's first bytes say that it holds. Like the loaders, it throws `IoError` for a file that cannot be
/// read, and `FormatError` for one that is not quantbin's or is of a newer version. A folder of parts is a matrix.
[[nodiscard]] StoredKind stored_kind(const std::string& path);

/// The cuts of a file of any kind. A sketch gives those that `make_cuts` would.
[[nodiscard]] Cuts load_cuts(const std::string& path);
[[nodiscard]] SketchSnapshot load_sketch(const std::string& path);

namespace detail {

/// Everything stored starts with a signature, the version and the kind.
inline constexpr std::size_t preamble_bytes = 16;

struct Preamble {
  std::uint32_t version;
  StoredKind kind;
};

void put_preamble(ByteWriter& out, Preamble preamble);

/// Throws `FormatError` if the first bytes are not ours, or are of a newer version.
Preamble read_preamble(std::span<const std::byte> bytes);
void require_kind(StoredKind found, StoredKind wanted);

/// Appends the checksum of all that has been written.
void seal(ByteWriter& out);

/// Hands `sink` what `write` puts and then its checksum, a piece at a time. Returns the size of it all.
std::uint64_t write_sealed(FunctionRef<void(ByteWriter&)> write, ByteSink sink);

/// Checks and removes what `seal` appended.
std::span<const std::byte> unseal(std::span<const std::byte> bytes);

/// The oldest version that suits the cuts.
std::uint32_t version_for(const Cuts& cuts);

/// Cuts with no preamble or checksum, as part of something larger.
void put_cuts(ByteWriter& out, const Cuts& cuts, std::uint32_t version);
Cuts get_cuts(ByteReader& in);

/// Whether storing a sketch may spend error budget on its size. A planned reduction has other uses for it.
enum class Pruning : std::uint8_t { none, to_fit };

std::vector<std::byte> sketch_bytes(const SketchData& sketch, Pruning pruning);

/// A sketch's summaries as they are stored.
struct PackedSummaries {
  SummaryTable plain;                            ///< Every header, and the entries that are not packed.
  std::map<std::uint64_t, ByteWriter> packed{};  ///< By slot.
  double spent;                                  ///< The sketch's, or more if any was pruned.

  void put_section(ByteWriter& out) const;
};

PackedSummaries pack_summaries(const SketchData& sketch, Pruning pruning);

/// Adds that section's entries to the plain ones, without validating them.
void unpack_summaries(ByteReader& in, SummaryTable& table);

}  // namespace detail
}  // namespace quantbin
