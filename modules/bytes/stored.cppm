module;
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

export module quantbin.bytes:stored;

import quantbin.sketch;
import quantbin.cuts;
import :stream;

export namespace quantbin {

/// The newest format that this library reads, and the one it writes.
inline constexpr std::uint32_t format_version = 1;

enum class StoredKind : std::uint32_t { cuts, sketch, matrix };

/// Versioned and checksummed. Equal values give equal bytes.
[[nodiscard]] std::vector<std::byte> to_bytes(const Cuts& cuts);
[[nodiscard]] std::vector<std::byte> to_bytes(const SketchSnapshot& sketch);

/// These trust nothing: bytes that are damaged, of another kind or of a newer version are a `FormatError`.
[[nodiscard]] Cuts cuts_from_bytes(std::span<const std::byte> bytes);
[[nodiscard]] SketchSnapshot sketch_from_bytes(std::span<const std::byte> bytes);

namespace detail {

/// Everything stored starts with a signature, the version and the kind.
inline constexpr std::size_t preamble_bytes = 16;
void put_preamble(ByteWriter& out, StoredKind kind);

/// The kind that the first bytes declare. Throws `FormatError` if they are not ours, or are of a newer version.
StoredKind read_preamble(std::span<const std::byte> bytes);
void require_kind(StoredKind found, StoredKind wanted);

/// Appends the checksum of all that has been written.
void seal(ByteWriter& out);

/// Checks and removes what `seal` appended.
std::span<const std::byte> unseal(std::span<const std::byte> bytes);

/// Cuts with no preamble or checksum, as part of something larger.
void put_cuts(ByteWriter& out, const Cuts& cuts);
Cuts get_cuts(ByteReader& in);

}  // namespace detail
}  // namespace quantbin
