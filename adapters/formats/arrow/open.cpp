module;
#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/result.h>
#include <arrow/util/compression.h>
#include <iconv.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <vector>

#include "arrow_file.hpp"

module quantbin.arrow;

import quantbin.frames;
import quantbin.files;

namespace quantbin::detail::files {
namespace {

::arrow::Compression::type codec_of(std::string_view extension) {
  if (extension == ".gz") return ::arrow::Compression::GZIP;
  if (extension == ".bz2") return ::arrow::Compression::BZ2;
  if (extension == ".zst") return ::arrow::Compression::ZSTD;
  return extension == ".lz4" ? ::arrow::Compression::LZ4_FRAME : ::arrow::Compression::BROTLI;
}

class Decompressed final : public ByteStream {
 public:
  Decompressed(const std::string& path, ::arrow::Compression::type compression)
      : path_(path),
        file_(take<IoError>(::arrow::io::ReadableFile::Open(path))),
        codec_(take<IoError>(::arrow::util::Codec::Create(compression))),
        stream_(take<FormatError>(::arrow::io::CompressedInputStream::Make(codec_.get(), file_))) {}

  std::size_t read(std::span<char> into) override {
    return static_cast<std::size_t>(
        take<FormatError>(stream_->Read(static_cast<std::int64_t>(into.size()), into.data())));
  }

  [[nodiscard]] std::uint64_t position() const override {
    return static_cast<std::uint64_t>(take<IoError>(file_->Tell()));
  }

 private:
  template <class Fault, class T>
  T take(::arrow::Result<T>&& result) const {
    if (!result.ok()) throw Fault(message("cannot decompress {}: {}", path_, result.status().message()));
    return std::move(result).ValueUnsafe();
  }

  std::string path_;
  std::shared_ptr<::arrow::io::ReadableFile> file_;
  std::unique_ptr<::arrow::util::Codec> codec_;
  std::shared_ptr<::arrow::io::CompressedInputStream> stream_;
};

/// Another encoding as UTF-8.
class Decoded final : public ByteStream {
 public:
  Decoded(std::unique_ptr<ByteStream> stream, const std::string& path, const std::string& encoding)
      : raw_(std::move(stream), path),
        complaint_(message("{} is not valid {}; check `encoding`", path, encoding)),
        converter_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<std::intptr_t>(converter_) == -1) {
      throw UsageError(message("`encoding = {}` is not known", quote(encoding)));
    }
  }
  ~Decoded() override { iconv_close(converter_); }

  std::size_t read(std::span<char> into) override {
    if (ready_.empty()) decode_more();
    const std::size_t count = ready_.copy(into.data(), into.size());
    ready_.remove_prefix(count);
    return count;
  }

  [[nodiscard]] std::uint64_t position() const override { return raw_.position(); }

 private:
  void decode_more() {
    const std::string_view bytes = raw_.peek(1U << 16U);
    if (bytes.empty()) return;
    buffer_.resize(4 * bytes.size());
    char* from = const_cast<char*>(bytes.data());
    char* to = buffer_.data();
    std::size_t unread = bytes.size();
    std::size_t room = buffer_.size();
    // EINVAL is a character that the next bytes may complete.
    const bool stopped = iconv(converter_, &from, &unread, &to, &room) == ~std::size_t{0};
    if (stopped && (errno == EILSEQ || (errno == EINVAL && raw_.ended()))) throw DataError(complaint_);
    raw_.consume(bytes.size() - unread);
    ready_ = {buffer_.data(), to};
  }

  TextWindow raw_;
  std::string complaint_;
  iconv_t converter_;
  std::string buffer_;
  std::string_view ready_;
};

std::unique_ptr<ByteStream> open_text(const std::string& path, const std::string& compression,
                                      const std::string& encoding) {
  std::unique_ptr<ByteStream> bytes =
      compression.empty() ? open_stream(path) : std::make_unique<Decompressed>(path, codec_of(compression));
  if (encoding.empty()) return bytes;
  return std::make_unique<Decoded>(std::move(bytes), path, encoding);
}

std::unique_ptr<Input> open_stored(const InputFile& file, FileFormat format, const FileOptions& options) {
  const auto open = format == FileFormat::parquet ? open_parquet : open_feather;
  return open_arrow(open(file.path, file.bytes, reading_threads(options)), file.path, options);
}

struct AnyFileSource : FileSource {
  AnyFileSource(const std::vector<std::string>& paths, const FileOptions& options)
      : FileSource(paths, options, {open_text, open_stored}) {}
};

}  // namespace
}  // namespace quantbin::detail::files

namespace quantbin {

FileSource open_files(const std::vector<std::string>& paths, const FileOptions& options) {
  return detail::files::AnyFileSource(paths, options);
}

}  // namespace quantbin
