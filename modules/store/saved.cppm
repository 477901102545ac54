module;
#include <string>

export module quantbin.store:saved;

import quantbin.sketch;
import quantbin.cuts;
import quantbin.bytes;

export namespace quantbin {

/// Writes the bytes of `to_bytes` through an `OutputFile`.
void save(const std::string& path, const Cuts& cuts);
void save(const std::string& path, const SketchSnapshot& sketch);

/// What the file's first bytes say that it holds. Like the loaders, it throws `IoError` for a file that cannot be
/// read, and `FormatError` for one that is not quantbin's or is of a newer version.
[[nodiscard]] StoredKind stored_kind(const std::string& path);

/// The cuts of a file of any kind. A sketch gives those that `make_cuts` would.
[[nodiscard]] Cuts load_cuts(const std::string& path);
[[nodiscard]] SketchSnapshot load_sketch(const std::string& path);

}  // namespace quantbin
