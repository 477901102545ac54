module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/portable.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.store;

namespace quantbin::detail {
namespace {

/// Blocks are checksummed piece by piece, so that a reader can do each while it is still in the cache.
constexpr std::size_t piece_bytes = std::size_t{256} << 10U;

/// The directory's size, and a checksum of that: a damaged size must not be believed even for an allocation.
constexpr std::uint64_t trailer_bytes = 16;

constexpr std::array<std::byte, block_alignment> zeros{};

std::uint64_t padding_after(std::uint64_t size) { return (block_alignment - size % block_alignment) % block_alignment; }

void check_padding(const File& file, std::uint64_t offset) {
  std::array<std::byte, block_alignment> found{};
  file.read(offset, std::span(found).first(padding_after(offset)));
  require_sound(found == zeros, "its padding was changed");
}

/// Calls `prepare(first, size)` on each piece before summing it.
template <class Prepare>
std::uint64_t block_checksum(std::span<const std::byte> bytes, const Prepare& prepare) {
  std::uint64_t sum = 0;
  for (std::size_t first = 0; first < bytes.size(); first += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, bytes.size() - first);
    prepare(first, size);
    sum = checksum(bytes.subspan(first, size), sum);
  }
  return sum;
}

}  // namespace

Preamble preamble_of(const File& file) {
  return read_preamble(file.read(0, std::min<std::uint64_t>(file.size(), preamble_bytes)));
}

PageStore::PageStore(File file, std::uint32_t its_version) : file_(std::move(file)), version_(its_version) {}

PageStore PageStore::create(File file, std::uint32_t version) {
  ByteWriter head;
  put_preamble(head, {version, StoredKind::matrix});
  head.put_bytes(std::span(zeros).first(padding_after(preamble_bytes)));
  file.append(head.bytes());
  return {std::move(file), version};
}

Block PageStore::append(std::span<const std::byte> bytes) {
  const Block block{end_, bytes.size(), block_checksum(bytes, [](std::size_t, std::size_t) {})};
  file_.append(bytes);
  file_.append(std::span(zeros).first(padding_after(bytes.size())));
  end_ += bytes.size() + padding_after(bytes.size());
  return block;
}

void PageStore::finish(std::span<const Block> blocks, FunctionRef<void(ByteWriter&)> put_directory) {
  const auto put_table = [&](ByteWriter& table) {
    table.put_each(blocks, [&](const Block& block) {
      table.put(block.size);
      table.put(block.checksum);
    });
    put_directory(table);
  };
  const auto write = [this](std::span<const std::byte> bytes) { file_.append(bytes); };
  ByteWriter trailer;
  trailer.put(write_sealed(put_table, write));
  seal(trailer);
  file_.append(trailer.bytes());
}

PageStore PageStore::open(File file, std::vector<Block>& blocks, std::vector<std::byte>& directory) {
  const Preamble preamble = preamble_of(file);
  require_kind(preamble.kind, StoredKind::matrix);
  check_padding(file, preamble_bytes);
  const std::uint64_t size = file.size();
  require_sound(size >= block_alignment + trailer_bytes, "it ends too soon");
  const std::vector<std::byte> trailer = file.read(size - trailer_bytes, trailer_bytes);
  const auto table_bytes = load<std::uint64_t>(unseal(trailer).data());
  require_sound(table_bytes <= size - trailer_bytes - block_alignment, "its directory is larger than the file");
  const std::uint64_t table_offset = size - trailer_bytes - table_bytes;
  directory = file.read(table_offset, table_bytes);

  ByteReader in(unseal(directory));
  PageStore store(std::move(file), preamble.version);
  blocks = in.get_each(2 * sizeof(std::uint64_t), [&] {
    const Block block{store.end_, in.get<std::uint64_t>(), in.get<std::uint64_t>()};
    require_sound(store.end_ <= table_offset && block.size <= table_offset - store.end_, "a block runs past its end");
    store.end_ += block.size + padding_after(block.size);
    return block;
  });
  require_sound(store.end_ == table_offset, "its blocks do not fill it");
  directory.resize(directory.size() - sizeof(std::uint64_t));
  directory.erase(directory.begin(), directory.end() - static_cast<std::ptrdiff_t>(in.left()));
  return store;
}

void PageStore::read(const Block& block, std::span<std::byte> into) const {
  const std::uint64_t sum = block_checksum(
      into, [&](std::size_t first, std::size_t size) { file_.read(block.offset + first, into.subspan(first, size)); });
  require_sound(sum == block.checksum, "a page's checksum does not match");
  check_padding(file_, block.offset + block.size);
}

std::vector<std::byte> PageStore::read(const Block& block) const {
  std::vector<std::byte> bytes(block.size);
  read(block, bytes);
  return bytes;
}

}  // namespace quantbin::detail
