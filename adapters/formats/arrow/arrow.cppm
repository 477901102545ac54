module;
#include <string>
#include <vector>

/// The file formats that Apache Arrow decodes.
export module quantbin.arrow;

export import quantbin.files;

export namespace quantbin {

/// Opens any mix of CSV, TSV, Parquet, Feather and `.npy`, or else LIBSVM files, or folders of them, as one table.
/// Text may be compressed (`.gz`, `.bz2`, `.zst`, `.lz4`, `.br`).
[[nodiscard]] FileSource open_files(const std::vector<std::string>& paths, const FileOptions& options = {});

}  // namespace quantbin
