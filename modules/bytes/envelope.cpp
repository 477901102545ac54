module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/portable.hpp>
#include <span>
#include <string_view>

module quantbin.bytes;

namespace quantbin::detail {
namespace {

/// The high bit and the line ends show up a transfer in text mode.
constexpr std::string_view signature = "\x89QBN\r\n\x1a\n";

std::string_view describe(StoredKind kind) {
  constexpr std::array<std::string_view, 3> names{"cuts", "a sketch", "a quantized matrix"};
  return names[static_cast<std::size_t>(kind)];
}

}  // namespace

void put_preamble(ByteWriter& out, StoredKind kind) {
  out.put_bytes(std::as_bytes(std::span(signature)));
  out.put(format_version);
  out.put(kind);
}

StoredKind read_preamble(std::span<const std::byte> bytes) {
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
  return in.get_enum(StoredKind::matrix);
}

void require_kind(StoredKind found, StoredKind wanted) {
  if (found != wanted) throw FormatError(message("it holds {}, not {}", describe(found), describe(wanted)));
}

void seal(ByteWriter& out) { out.put(checksum(out.bytes())); }

std::span<const std::byte> unseal(std::span<const std::byte> bytes) {
  require_sound(bytes.size() >= sizeof(std::uint64_t), "it ends too soon");
  const std::span<const std::byte> body = bytes.first(bytes.size() - sizeof(std::uint64_t));
  require_sound(checksum(body) == load<std::uint64_t>(body.data() + body.size()),
                "its checksum does not match, so it was cut short or changed");
  return body;
}

}  // namespace quantbin::detail
