module;
#include <cstddef>
#include <cstdint>
#include <quantbin/api/error.hpp>
#include <quantbin/api/scalar.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

module quantbin.bytes;

namespace quantbin::detail {

std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void throw_damaged(std::string_view reason) { throw FormatError("the stored data is damaged: " + std::string(reason)); }

void ByteWriter::put_bytes(std::span<const std::byte> bytes) {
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

void ByteReader::finish() {
  while (!rest_.empty()) {
    get<std::uint32_t>();
    get_bytes(get_count(1));
  }
}

}  // namespace quantbin::detail
