module;
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/policy.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "numbers.hpp"

module quantbin.files;

import quantbin.sketch;

namespace quantbin::detail::files {
namespace {

class FileStream final : public ByteStream {
 public:
  FileStream(const std::string& path, Host threads)
      : path_(path), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)), threads_(std::move(threads)) {
    if (descriptor_ < 0) fail();
    is_pipe_ = ::lseek(descriptor_, 0, SEEK_CUR) < 0;
  }
  ~FileStream() override { ::close(descriptor_); }

  /// One thread copies a cached file more slowly than a few parse it, so they share that too. A pipe has no offsets,
  /// and gives one part at a time.
  std::size_t read(std::span<char> into) override {
    constexpr std::size_t part_bytes = std::size_t{1} << 20U;
    std::vector<std::size_t> counts(is_pipe_ ? 1 : divide_up(into.size(), part_bytes));
    threads_.parallel_for(counts.size(), [&](std::size_t part, unsigned) {
      const std::size_t first = part * part_bytes;
      counts[part] = read_at(position_ + first, into.subspan(first, std::min(part_bytes, into.size() - first)));
    });
    std::size_t count = 0;
    for (std::size_t part = 0; part < counts.size() && count == part * part_bytes; ++part) count += counts[part];
    position_ += count;
    return count;
  }

  [[nodiscard]] std::uint64_t position() const override { return position_; }

 private:
  /// It may read fewer bytes than there are, but none only at the end.
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, std::span<char> into) const {
    for (;;) {
      const ssize_t count = is_pipe_ ? ::read(descriptor_, into.data(), into.size())
                                     : ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
      if (count >= 0) return static_cast<std::size_t>(count);
      if (errno != EINTR) fail();
    }
  }

  [[noreturn]] void fail() const {
    throw IoError(message("cannot read {}: {}", path_, std::generic_category().message(errno)));
  }

  std::string path_;
  int descriptor_;
  Host threads_;
  bool is_pipe_ = false;
  std::uint64_t position_ = 0;
};

/// A number, `label:weight`, or several numbers with commas between.
bool looks_like_label(std::string_view word) {
  for (double number = 0;;) {
    const std::size_t mark = word.find_first_of(":,");
    if (!parse_number(word.substr(0, mark), number)) return false;
    if (mark == std::string_view::npos) return true;
    word.remove_prefix(mark + 1);
  }
}

/// Whether the first line that has more than a label goes on with `index:value` or `qid:id`.
bool looks_like_libsvm(std::string_view text) {
  for (; !text.empty(); text.remove_prefix(line_length(text))) {
    std::string_view line = text.substr(0, line_length(text));
    line = line.substr(0, line.find_first_of("#\r\n"));
    const std::size_t start = line.find_first_not_of(" \t");
    if (start == std::string_view::npos) continue;
    const std::size_t gap = line.find_first_of(" \t", start);
    const std::size_t pair = line.find_first_not_of(" \t", gap);
    const std::string_view label = line.substr(start, gap - start);
    if (!looks_like_label(label)) return false;
    if (pair == std::string_view::npos) continue;
    // Before a tab, these marks make a time of day or a decimal comma.
    if (line[gap] == '\t' && label.find_first_of(":,") != std::string_view::npos) return false;
    const std::size_t colon = line.find(':', pair);
    const std::string_view index = line.substr(pair, colon - pair);
    return colon != std::string_view::npos && (index == "qid" || std::ranges::all_of(index, is_digit));
  }
  return false;
}

/// Throws `DataError` if the file starts with the signature of a format that is not read.
void refuse_other_formats(std::string_view start, const std::string& path) {
  struct Signature {
    std::string_view bytes;
    std::string_view verdict;
  };
  constexpr std::array<Signature, 13> signatures{{
      {"\xFD\x37zXZ", "compressed with xz; decompress it first"},
      {"PK\x03\x04", "a zip archive, or a workbook or .npz file, which are such; unzip it, or save the table as CSV"},
      {"7z\xBC\xAF", "a 7z archive; extract it first"},
      {"Rar!\x1A", "a RAR archive; extract it first"},
      {"\x1F\x8B", "compressed with gzip; decompress it, or end its name in .gz"},
      {"\x28\xB5\x2F\xFD", "compressed with zstd; decompress it, or end its name in .zst"},
      {"\x04\x22\x4D\x18", "compressed with lz4; decompress it, or end its name in .lz4"},
      {"\xD0\xCF\x11\xE0", "an Excel workbook; save the table as CSV"},
      {"FEA1", "Feather version 1; save it as version 2"},
      {"Obj\x01", "Avro; save the table as Parquet"},
      {"\x89HDF", "HDF5; save the table as Parquet"},
      {"SQLite format 3", "an SQLite database; save the table as CSV"},
      {"ORC", "ORC; save the table as Parquet"},
  }};
  if (start.find('\0') == std::string_view::npos) return;  // Text may start like one of these.
  for (const Signature& signature : signatures) {
    if (start.starts_with(signature.bytes)) throw DataError(message("{} is {}", path, signature.verdict));
  }
  if (start.size() > 263 && start.substr(257, 5) == "ustar" && start.find('\0') < 257) {
    throw DataError(message("{} is a tar archive; extract it first", path));
  }
}

}  // namespace

void warn(const FileOptions& options, const std::string& text) {
  if (options.warn) options.warn(text);
}

std::span<const std::string> reference_names(const FileOptions& options) {
  return options.reference ? options.reference->names() : std::span<const std::string>();
}

std::span<const FeatureType> reference_types(const FileOptions& options) {
  if (!options.reference) return {};
  return {options.reference->view().types, options.reference->features()};
}

bool has_kind(const FileOptions& options, std::size_t feature) {
  if (!options.reference || feature >= options.reference->features()) return false;
  const Cuts& cuts = *options.reference;
  return cuts.stats(feature).present != 0 || cuts.bins(feature) > 1 || cuts.type(feature).text;
}

Host reading_threads(const FileOptions& options) {
  return options.threads == 0 ? Host() : Host::with_threads(options.threads);
}

TextWindow::TextWindow(std::unique_ptr<ByteStream> stream, std::string path)
    : stream_(std::move(stream)), path_(std::move(path)) {}

void TextWindow::consume(std::size_t size) { consume(size, count_lines({buffer_.data() + begin_, size})); }

void TextWindow::consume(std::size_t size, std::uint64_t lines) {
  lines_ += lines;
  begin_ += size;
}

std::uint64_t TextWindow::lines_before(std::string_view part) const {
  const char* first = buffer_.data() + begin_;
  return lines_ + count_lines({first, static_cast<std::size_t>(std::to_address(part.begin()) - first)});
}

std::string TextWindow::place(std::string_view part) const {
  return message("{}, line {}", path_, lines_before(part) + 1);
}

std::string_view TextWindow::peek(std::size_t size) {
  if (end_ - begin_ < size && !ended_) {
    std::char_traits<char>::move(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= begin_;
    begin_ = 0;
    while (end_ < size && !ended_) {
      if (end_ == buffer_.size()) {
        // Room that a short stream never fills is never touched, and so takes no memory.
        Buffer<char, Host> larger(buffer_.policy(), std::min(size, std::max<std::size_t>(4 * end_, 1U << 24U)));
        Host::copy(larger.data(), buffer_.data(), end_);
        buffer_ = std::move(larger);
      }
      const std::size_t count = stream_->read(buffer_.span().subspan(end_, std::min(size, buffer_.size()) - end_));
      end_ += count;
      ended_ = count == 0;
    }
  }
  return {buffer_.data() + begin_, end_ - begin_};
}

std::string_view TextWindow::peek_lines(std::size_t size) {
  for (;;) {
    const std::string_view text = peek(size);
    if (ended_) return text;
    // A CR at the very end may be half of a CRLF.
    const std::size_t last = text.find_last_of("\r\n", text.size() - (text.back() == '\r' ? 2 : 1));
    if (last != std::string_view::npos) return text.substr(0, last + 1);
    if (text.size() >= longest_line) {
      throw LimitError(message("{}: the line is longer than the limit of {} MiB", place(text), longest_line >> 20U));
    }
    size = std::min(2 * text.size(), longest_line);
  }
}

void TextWindow::skip_top(std::uint64_t count) {
  if (peek(3).starts_with("\xEF\xBB\xBF")) consume(3);
  for (std::uint64_t line = 0; line < count && !peek(1).empty(); ++line) consume(line_length(peek_lines(4096)));
}

FileFormat format_of(std::string_view path, TextWindow& text, char delimiter) {
  const std::string extension = extension_of(path);
  std::string_view start = text.peek(1U << 16U);
  if (start.starts_with("\x93NUMPY") || extension == ".npy") return FileFormat::npy;
  if (start.starts_with("PAR1\x15") || extension == ".parquet" || extension == ".pq") return FileFormat::parquet;
  if (start.starts_with(std::string_view("ARROW1\0", 7)) || start.starts_with("\xFF\xFF\xFF\xFF"))
    return FileFormat::feather;
  if (start.starts_with("\x89QBN\r\n")) {
    throw UsageError(
        message("{} was written by quantbin and has no raw rows; to use its cuts, give it to `ref`", path));
  }
  refuse_other_formats(start, text.path());
  if (extension == ".feather" || extension == ".arrow") return FileFormat::feather;
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  if (extension == ".libsvm" || extension == ".svm") return FileFormat::libsvm;
  if (text.ended() && start.find_first_not_of("\r\n") == std::string_view::npos) return FileFormat::blank;
  // A tab before a time of day would pass for a gap before `index:value`.
  if ((extension == ".csv" || extension == ".tsv") && start.find_first_of("\t,;") != std::string_view::npos)
    return FileFormat::delimited;
  return delimiter == '\0' && looks_like_libsvm(start) ? FileFormat::libsvm : FileFormat::delimited;
}

std::unique_ptr<Input> open_input(const InputFile& file, const FileOptions& options, const Decoders& decoders) {
  constexpr std::array<std::string_view, 5> compressions{".gz", ".bz2", ".zst", ".lz4", ".br"};
  std::string compression = extension_of(file.path);
  if (std::ranges::count(compressions, compression) == 0) compression.clear();
  const std::string name = file.path.substr(0, file.path.size() - compression.size());
  const auto refuse = [&] {
    throw UsageError(
        message("{}: Parquet, Feather, compressed text and `encoding` need quantbin's Arrow component", file.path));
  };
  const auto open_text = [&](const std::string& encoding) {
    if (compression.empty() && encoding.empty())
      return TextWindow(std::make_unique<FileStream>(file.path, reading_threads(options)), file.path);
    if (decoders.open_text == nullptr) refuse();
    return TextWindow(decoders.open_text(file.path, compression, encoding), file.path);
  };
  TextWindow text = open_text({});
  FileFormat format = format_of(name, text, options.delimiter);
  if (format == FileFormat::npy || format == FileFormat::parquet || format == FileFormat::feather) {
    if (!compression.empty())
      throw FormatError(message("{}: only text can be read compressed; decompress it first", file.path));
    if (format == FileFormat::npy) return open_npy(file, options);
    if (decoders.open_stored == nullptr) refuse();
    std::unique_ptr<Input> input = with_constant_columns(decoders.open_stored(file, format, options), file, options);
    input->is_columnar = true;
    return input;
  }
  if (!options.encoding.empty()) {
    text = open_text(options.encoding);
    format = format_of(name, text, options.delimiter);
  }
  if (format == FileFormat::blank) return nullptr;
  if (format == FileFormat::libsvm) return open_libsvm(std::move(text), options);
  return with_constant_columns(open_csv(std::move(text), options), file, options);
}

std::string extension_of(std::string_view path) {
  const std::size_t dot = path.find_last_of("./");
  std::string extension(dot == std::string_view::npos || path[dot] == '/' ? std::string_view() : path.substr(dot));
  for (char& letter : extension) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  return extension;
}

std::unique_ptr<ByteStream> open_stream(const std::string& path) { return std::make_unique<FileStream>(path, Host()); }

std::string quote(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 80);
  while (length != 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  std::string quoted = "\"";
  for (const char letter : text.substr(0, length)) {
    const unsigned code = static_cast<unsigned char>(letter);
    quoted += code < 0x20 || code == 0x7f || letter == '`'
                  ? message("\\x{}{}", code / 16, "0123456789abcdef"[code % 16])
                  : std::string(1, letter);
  }
  return quoted + (length < text.size() ? "...\"" : "\"");
}

std::string describe_column(std::span<const std::string> names, std::size_t position) {
  return "column " +
         (position < names.size() && !names[position].empty() ? quote(names[position]) : std::to_string(position));
}

}  // namespace quantbin::detail::files
