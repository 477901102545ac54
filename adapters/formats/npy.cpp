module;
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "../table/numbers.hpp"

module quantbin.files;

namespace quantbin::detail::files {
namespace {

class Mapping {
 public:
  explicit Mapping(const std::string& path) {
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    struct stat status{};
    if (file >= 0 && ::fstat(file, &status) == 0) {
      size_ = static_cast<std::size_t>(status.st_size);
      data_ = size_ == 0 ? nullptr : ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0);
    }
    const int cause = errno;
    if (file >= 0) ::close(file);
    if (data_ == MAP_FAILED) throw IoError(message("cannot read {}: {}", path, std::generic_category().message(cause)));
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (size_ != 0) ::munmap(data_, size_);
  }

  [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = MAP_FAILED;
  std::size_t size_ = 0;
};

std::string_view skip_spaces(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(' ')));
}

std::optional<ElementType> element_type(std::string_view code) {
  constexpr std::array codes{"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"};  // As `ElementType`.
  const auto found = std::ranges::find(codes, code == "b1" ? std::string_view("u1") : code);
  if (found == codes.end()) return std::nullopt;
  return static_cast<ElementType>(found - codes.begin());
}

class NpyInput final : public Input {
 public:
  NpyInput(const InputFile& file, const FileOptions& options)
      : path_(file.path), mapping_(file.path), batch_cells_(options.batch_bytes / sizeof(float)) {
    const std::string_view header = take_header();
    read_type(header);
    read_shape(header);
    const std::string_view order = value_of(header, "fortran_order");
    if (!order.starts_with("True") && !order.starts_with("False")) damaged("fortran_order is neither True nor False");
    const std::size_t size = size_of(matrix_.first_column.type);
    if (*rows > cells_.size() / size / width) {
      damaged(message("{} x {} values do not fit in its {} bytes of data", *rows, width, cells_.size()));
    }
    matrix = true;
    const bool fortran = order.starts_with("True");
    matrix_.first_column.data = cells_.data();
    matrix_.first_column.size = *rows;
    matrix_.first_column.stride = static_cast<std::int64_t>(fortran ? size : size * width);
    matrix_.column_stride = static_cast<std::int64_t>(fortran ? size * *rows : size);
  }

  void count_types(std::span<const ColumnRequest>, std::span<TypeCounts> all_counts) override {
    for (TypeCounts& type_counts : all_counts) {
      if (!type_counts.settled()) type_counts.declared = CellKind::number;
    }
  }

  std::optional<BatchView> next(std::span<const ColumnRequest> columns) override {
    const std::uint64_t count = std::min<std::uint64_t>(*rows - done_, std::max<std::size_t>(batch_cells_ / width, 1));
    if (count == 0) return std::nullopt;
    const std::size_t size = size_of(matrix_.first_column.type);
    const bool in_place = !swapped_ && (mapping_.bytes().size() - cells_.size()) % size == 0;
    if (!in_place) copies_.resize(columns.size() * count * size);
    columns_.clear();
    for (const ColumnRequest& column : columns) {
      ArrayView values = matrix_.column(column.position).slice(done_, count);
      if (!in_place) values = copy(values, &copies_[columns_.size() * count * size]);
      columns_.push_back({.values = values});
    }
    done_ += count;
    return BatchView{.layout = BatchLayout::columns, .rows = count, .cols = columns.size(), .columns = columns_};
  }

  [[nodiscard]] std::uint64_t position() const override { return done_ * width * size_of(matrix_.first_column.type); }

 private:
  /// Each column costs memory, and with no rows nothing in the file vouches for their number.
  static constexpr std::uint64_t most_empty_columns = std::uint64_t{1} << 16U;

  [[noreturn]] void damaged(std::string_view cause) const {
    throw FormatError(message("{} is not a sound .npy file: {}", path_, cause));
  }

  std::string_view take_header() {
    const std::string_view bytes = mapping_.bytes();
    if (bytes.size() < 12 || !bytes.starts_with("\x93NUMPY")) damaged("it does not start as one");
    const auto byte = [&](std::size_t index) -> std::size_t { return static_cast<unsigned char>(bytes[index]); };
    if (byte(6) < 1 || byte(6) > 3) damaged(message("version {} is unknown", byte(6)));
    const std::size_t start = byte(6) == 1 ? 10 : 12;
    std::size_t length = 0;
    for (std::size_t index = start; index-- > 8;) length = length * 256 + byte(index);
    if (length > bytes.size() - start) damaged("its header is cut short");
    cells_ = bytes.substr(start + length);
    return bytes.substr(start, length);
  }

  /// The header is a Python dictionary; this is all that follows the key.
  [[nodiscard]] std::string_view value_of(std::string_view header, std::string_view key) const {
    const std::size_t colon = header.find(':', header.find(key));
    if (colon == std::string_view::npos) damaged(message("its header has no {}", key));
    return skip_spaces(header.substr(colon + 1));
  }

  void read_type(std::string_view header) {
    const std::string_view value = value_of(header, "descr");
    if (value.starts_with('[')) throw DataError(message("{} holds records; save a plain numeric array", path_));
    const std::size_t end = value.find_first_of("'\"", 1);
    if (end == std::string_view::npos || end < 3 || value.find_first_of("<>|=") != 1) damaged("its descr is no dtype");
    const std::optional<ElementType> type = element_type(value.substr(2, end - 2));
    if (!type) {
      throw DataError(message("{} has dtype {}; only booleans, integers and floats of up to 64 bits can be read", path_,
                              quote(value.substr(1, end - 1))));
    }
    matrix_.first_column.type = *type;
    swapped_ = value[1] == (std::endian::native == std::endian::little ? '>' : '<');
  }

  void read_shape(std::string_view header) {
    std::string_view value = value_of(header, "shape");
    if (!value.starts_with('(') || value.find(')') == std::string_view::npos) damaged("its shape is not a tuple");
    std::vector<std::uint64_t> shape;
    for (value = skip_spaces(value.substr(1, value.find(')') - 1)); !value.empty();) {
      const std::size_t comma = std::min(value.find(','), value.size());
      // Python 2 wrote an L after a long integer.
      const std::string_view size = value.substr(0, value.substr(0, comma).find_last_not_of("L ") + 1);
      if (!parse_number(size, shape.emplace_back())) damaged("its shape is not made of sizes");
      value = skip_spaces(value.substr(std::min(comma + 1, value.size())));
    }
    if (shape.empty() || shape.size() > 2) {
      throw DataError(message("{} has {} dimensions; a table has one or two", path_, shape.size()));
    }
    rows = shape[0];
    width = shape.size() == 2 ? shape[1] : 1;
    if (width == 0) throw DataError(message("{} has no columns", path_));
    if (width > max_features)
      throw LimitError(message("{} has {} columns; the limit is {}", path_, width, max_features));
    if (*rows == 0 && width > most_empty_columns) {
      throw DataError(message("{} has no rows but {} columns; leave it out", path_, width));
    }
  }

  /// Into aligned memory, in this machine's byte order.
  [[nodiscard]] ArrayView copy(const ArrayView& values, std::byte* out) const {
    const std::size_t size = size_of(values.type);
    for (std::uint64_t row = 0; row < values.size; ++row) {
      std::copy_n(values.address(row), size, out + row * size);
      if (swapped_) std::reverse(out + row * size, out + (row + 1) * size);
    }
    return {out, values.size, static_cast<std::int64_t>(size), values.type};
  }

  std::string path_;
  Mapping mapping_;
  std::size_t batch_cells_;
  std::string_view cells_;
  MatrixView matrix_;
  bool swapped_ = false;
  std::uint64_t done_ = 0;
  std::vector<std::byte> copies_;
  std::vector<ColumnView> columns_;
};

}  // namespace

std::unique_ptr<Input> open_npy(const InputFile& file, const FileOptions& options) {
  return std::make_unique<NpyInput>(file, options);
}

}  // namespace quantbin::detail::files
