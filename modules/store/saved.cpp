module;
#include <cstddef>
#include <quantbin/api/error.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <vector>

module quantbin.store;

import quantbin.core;
import quantbin.sketch;

namespace quantbin {
namespace {

using detail::File;

void save_bytes(const std::string& path, std::span<const std::byte> bytes) {
  OutputFile out(path);
  out.write(bytes);
  out.commit();
}

/// The kind is checked first, so that a large file of another kind is never read.
template <class Parse>
auto load(const std::string& path, StoredKind kind, const Parse& parse) {
  const File file = detail::open_stored(path);
  return detail::naming_file(file.name(), [&] {
    detail::require_kind(detail::preamble_of(file).kind, kind);
    return parse(file.read(0, file.size()));
  });
}

}  // namespace

void save(const std::string& path, const Cuts& cuts) { save_bytes(path, to_bytes(cuts)); }
void save(const std::string& path, const SketchSnapshot& sketch) { save_bytes(path, to_bytes(sketch)); }

StoredKind stored_kind(const std::string& path) {
  const File file = detail::open_stored(path);
  return detail::naming_file(file.name(), [&] { return detail::preamble_of(file).kind; });
}

Cuts load_cuts(const std::string& path) {
  const StoredKind kind = stored_kind(path);
  if (kind == StoredKind::matrix) return detail::QuantizedFile::open(detail::open_stored(path))->cuts();
  if (kind == StoredKind::sketch) return make_cuts(Sketch<Host>(Host(), load_sketch(path)));
  return load(path, StoredKind::cuts, cuts_from_bytes);
}

SketchSnapshot load_sketch(const std::string& path) { return load(path, StoredKind::sketch, sketch_from_bytes); }

}  // namespace quantbin
