#include "support/checksums.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace testing {
namespace {

using Bytes = std::span<std::byte>;

constexpr std::size_t header_bytes = 64;
constexpr std::size_t trailer_bytes = 16;

std::uint64_t number_at(Bytes bytes, std::size_t offset) {
  std::uint64_t value = 0;
  std::memcpy(&value, &bytes[offset], 8);
  return value;
}

void put_checksum(Bytes of, std::size_t piece_bytes, Bytes into) {
  std::uint64_t sum = 0;
  for (std::size_t first = 0; first < of.size(); first += piece_bytes) {
    sum = XXH3_64bits_withSeed(&of[first], std::min(piece_bytes, of.size() - first), sum);
  }
  std::memcpy(into.data(), &sum, 8);
}

void seal(Bytes bytes) { put_checksum(bytes.first(bytes.size() - 8), bytes.size(), bytes.last(8)); }

void mend_directory(Bytes blocks, Bytes directory) {
  std::size_t offset = 0;
  for (std::size_t block = 0; block < number_at(directory, 0) && 32 + 16 * block <= directory.size(); ++block) {
    const std::uint64_t size = number_at(directory, 8 + 16 * block);
    if (offset > blocks.size() || size > blocks.size() - offset) break;
    put_checksum(blocks.subspan(offset, size), std::size_t{256} << 10U, directory.subspan(16 + 16 * block));
    offset += (size + 63) / 64 * 64;
  }
  seal(directory);
}

}  // namespace

void mend_checksums(Bytes stored) {
  if (stored.size() < 24) return;
  if (stored[12] != std::byte{2}) return seal(stored);
  if (stored.size() < header_bytes + trailer_bytes) return;
  seal(stored.last(trailer_bytes));
  const Bytes body = stored.subspan(header_bytes, stored.size() - header_bytes - trailer_bytes);
  const std::uint64_t size = number_at(stored, stored.size() - trailer_bytes);
  if (size >= 16 && size <= body.size()) mend_directory(body.first(body.size() - size), body.last(size));
}

}  // namespace testing
