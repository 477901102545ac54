module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/portable.hpp>
#include <quantbin/api/scalar.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

module quantbin.store;

namespace quantbin::detail {

std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void throw_damaged(std::string_view reason) { throw FormatError("the stored data is damaged: " + std::string(reason)); }

void ByteWriter::put_bytes(std::span<const std::byte> bytes) {
  constexpr std::size_t most_held = std::size_t{256} << 10U;
  if (sink_ != nullptr && bytes_.size() + bytes.size() > most_held) {
    passed_on_ += bytes_.size() + (bytes.size() > most_held ? bytes.size() : 0);
    (*sink_)(bytes_);
    bytes_.clear();
    if (bytes.size() > most_held) return (*sink_)(bytes);
  }
  // GCC's `insert` would move the bytes so far one at a time.
  if (bytes.size() > bytes_.capacity() - bytes_.size())
    bytes_.reserve(bytes_.size() + std::max(bytes_.size(), bytes.size()));
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
}

void ByteWriter::put_scalar(Scalar value) {
  put(value.key);
  put(value.domain);
}

std::span<const std::byte> ByteReader::get_bytes(std::uint64_t size) {
  require_sound(size <= rest_.size(), "it ends too soon");
  const std::span<const std::byte> bytes = rest_.first(size);
  rest_ = rest_.subspan(size);
  return bytes;
}

std::size_t ByteReader::get_count(std::size_t least_bytes) {
  const auto count = get<std::uint64_t>();
  require_sound(count <= rest_.size() / least_bytes, "a length exceeds the bytes that follow it");
  return count;
}

std::string_view ByteReader::get_text() {
  const std::span<const std::byte> bytes = get_bytes(get_count(1));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<std::string> ByteReader::get_strings() {
  return get_each(sizeof(std::uint64_t), [this] { return std::string(get_text()); });
}

bool ByteReader::get_flag() { return get_enum<std::uint8_t>(1) != 0; }

Scalar ByteReader::get_scalar() {
  const auto key = get<std::uint64_t>();
  const Scalar value(key, get_enum(Domain::u64));
  require_sound(value.is_nan() || (key >= lowest_key(value.domain) && key <= highest_key(value.domain)),
                "a number is outside its type");
  return value;
}

void ByteWriter::put_section(Section tag, FunctionRef<void(ByteWriter&)> write) {
  ByteWriter section;
  write(section);
  put(tag);
  put_array(section.bytes());
}

void ByteWriter::put_notes(std::uint32_t index_base, const TableNotes& notes) {
  if (index_base != 0) put_section(Section::index_base, [](ByteWriter& out) { out.put_flag(true); });
  if (notes.sparse) put_section(Section::sparse_table, [](ByteWriter&) {});
  if (notes.own_codes) put_section(Section::own_codes, [](ByteWriter&) {});
  if (!notes.reading.empty()) {
    put_section(Section::table_reading, [&](ByteWriter& out) {
      out.put_each(notes.reading, [&](const auto& option) {
        out.put_array(option.first);
        out.put_strings(option.second);
      });
    });
  }
  if (notes.times.empty() && !notes.times_marked) return;
  put_section(Section::times, [&](ByteWriter& out) {
    out.put_each(notes.times, [&](const auto& entry) {
      out.put(entry.first);
      out.put(entry.second);
    });
  });
}

Cuts ByteReader::with_notes(const Cuts& cuts) const {
  require_sound(notes_.times.empty() || notes_.times.rbegin()->first < cuts.features(),
                "a feature of times does not exist");
  return detail::with_notes(cuts.with_index_base(index_base_), notes_);
}

void ByteReader::finish(FunctionRef<bool(Section, ByteReader&)> read) {
  while (!rest_.empty()) {
    const auto tag = get<std::uint32_t>();
    ByteReader section(get_bytes(get_count(1)), version_);
    if (static_cast<Section>(tag) == Section::index_base) index_base_ = section.get_flag() ? 1 : 0;
    if (static_cast<Section>(tag) == Section::sparse_table) notes_.sparse = true;
    if (static_cast<Section>(tag) == Section::own_codes) notes_.own_codes = true;
    if (static_cast<Section>(tag) == Section::times) notes_.times_marked = true;
    for (std::size_t left = static_cast<Section>(tag) == Section::times ? section.get_count(9) : 0; left > 0; --left) {
      const auto feature = section.get<std::uint64_t>();
      notes_.times[feature] = section.get_enum(TimeKind::duration);
    }
    const bool is_reading = static_cast<Section>(tag) == Section::table_reading;
    for (std::size_t left = is_reading ? section.get_count(16) : 0; left > 0; --left) {
      const std::string name(section.get_text());
      notes_.reading[name] = section.get_strings();
    }
    const bool required = tag >> 31U != 0;
    if ((required && version_ == 1) || read(static_cast<Section>(tag), section) || !required) continue;
    throw FormatError(message("it needs section {}, which this quantbin does not know; use a newer one", tag));
  }
}

void ByteReader::finish() {
  finish([](Section, ByteReader&) { return false; });
}

namespace {

/// The high bit and the line ends show up a transfer in text mode.
constexpr std::string_view signature = "\x89QBN\r\n\x1a\n";

std::string_view describe(StoredKind kind) {
  constexpr std::array<std::string_view, 3> names{"cuts", "a sketch", "a quantized matrix"};
  return names[static_cast<std::size_t>(kind)];
}

}  // namespace

void put_preamble(ByteWriter& out, Preamble preamble) {
  out.put_bytes(std::as_bytes(std::span(signature)));
  out.put(preamble.version);
  out.put(preamble.kind);
}

Preamble read_preamble(std::span<const std::byte> bytes) {
  ByteReader in(bytes);
  if (bytes.size() < signature.size() ||
      !std::ranges::equal(in.get_bytes(signature.size()), std::as_bytes(std::span(signature)))) {
    throw FormatError("this is not a quantbin matrix, sketch or set of cuts");
  }
  const auto version = in.get<std::uint32_t>();
  require_sound(version != 0, "its version is 0");
  if (version > format_version) {
    throw FormatError(message("the format is version {}, and this quantbin reads up to version {}; use a newer one",
                              version, format_version));
  }
  return {version, in.get_enum(StoredKind::matrix)};
}

void require_kind(StoredKind found, StoredKind wanted) {
  if (found != wanted) throw FormatError(message("it holds {}, not {}", describe(found), describe(wanted)));
}

void seal(ByteWriter& out) { out.put(checksum(out.bytes())); }

std::uint64_t write_sealed(FunctionRef<void(ByteWriter&)> write, ByteSink sink) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  std::uint64_t size = 0;
  const auto pass_on = [&](std::span<const std::byte> bytes) {
    XXH3_64bits_update(&state, bytes.data(), bytes.size());
    size += bytes.size();
    sink(bytes);
  };
  const ByteSink summing = pass_on;
  ByteWriter out(&summing);
  write(out);
  pass_on(out.bytes());
  const std::uint64_t sum = XXH3_64bits_digest(&state);
  sink(std::as_bytes(std::span(&sum, 1)));
  return size + sizeof(sum);
}

std::span<const std::byte> unseal(std::span<const std::byte> bytes) {
  require_sound(bytes.size() >= sizeof(std::uint64_t), "it ends too soon");
  const std::span<const std::byte> body = bytes.first(bytes.size() - sizeof(std::uint64_t));
  require_sound(checksum(body) == load<std::uint64_t>(body.data() + body.size()),
                "its checksum does not match, so it was cut short or changed");
  return body;
}

}  // namespace quantbin::detail
