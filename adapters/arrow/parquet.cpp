module;
#include <arrow/array/array_binary.h>
#include <arrow/array/array_decimal.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/chunked_array.h>
#include <arrow/extension_type.h>
#include <arrow/util/uri.h>
#include <parquet/arrow/reader.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <vector>

module quantbin.arrow;

import quantbin.core;
import quantbin.files;

namespace quantbin::detail::files {
namespace {

using ::arrow::Type;

/// The type of the values that a column's cells stand for.
const ::arrow::DataType& value_type(const ::arrow::DataType& type) {
  if (type.id() == Type::EXTENSION) return value_type(*static_cast<const ::arrow::ExtensionType&>(type).storage_type());
  if (type.id() == Type::DICTIONARY) return *static_cast<const ::arrow::DictionaryType&>(type).value_type();
  return type;
}

std::optional<ElementType> element_type(Type::type id) {
  switch (id) {
    case Type::HALF_FLOAT: return ElementType::f16;
    case Type::FLOAT: return ElementType::f32;
    case Type::DOUBLE: return ElementType::f64;
    case Type::INT8: return ElementType::i8;
    case Type::INT16: return ElementType::i16;
    case Type::UINT8: return ElementType::u8;
    case Type::UINT16: return ElementType::u16;
    case Type::UINT32: return ElementType::u32;
    case Type::UINT64: return ElementType::u64;
    case Type::INT32:
    case Type::DATE32:
    case Type::TIME32: return ElementType::i32;
    case Type::INT64:
    case Type::DATE64:
    case Type::TIME64:
    case Type::TIMESTAMP:
    case Type::DURATION: return ElementType::i64;
    default: return std::nullopt;
  }
}

/// The nanoseconds in one tick of a date, time or duration; 0 for other types.
std::int64_t tick_of(const ::arrow::DataType& type) {
  const auto of_unit = [](::arrow::TimeUnit::type unit) {
    return std::array<std::int64_t, 4>{1'000'000'000, 1'000'000, 1'000, 1}[static_cast<std::size_t>(unit)];
  };
  switch (type.id()) {
    case Type::DATE32: return 86'400'000'000'000;
    case Type::DATE64: return 1'000'000;
    case Type::TIME32:
    case Type::TIME64: return of_unit(static_cast<const ::arrow::TimeType&>(type).unit());
    case Type::TIMESTAMP: return of_unit(static_cast<const ::arrow::TimestampType&>(type).unit());
    case Type::DURATION: return of_unit(static_cast<const ::arrow::DurationType&>(type).unit());
    default: return 0;
  }
}

/// Nothing for a type that cannot be a column.
std::optional<CellKind> kind_of(const ::arrow::DataType& type) {
  const Type::type id = type.id();
  if (tick_of(type) != 0) return CellKind::time;
  if (id == Type::BOOL) return CellKind::boolean;
  if (element_type(id) || ::arrow::is_decimal(id)) return CellKind::number;
  if (::arrow::is_base_binary_like(id) || ::arrow::is_binary_view_like(id) || id == Type::FIXED_SIZE_BINARY) {
    return CellKind::text;
  }
  return std::nullopt;
}

/// A null pointer for a null cell.
std::string_view text_at(const ::arrow::Array& array, std::int64_t row) {
  if (array.IsNull(row)) return {};
  std::string_view text;
  if (array.type_id() == Type::DICTIONARY) {
    const auto& coded = static_cast<const ::arrow::DictionaryArray&>(array);
    const std::int64_t code = coded.GetValueIndex(row);
    if (code < 0 || code >= coded.dictionary()->length())
      throw FormatError("a Parquet dictionary code is out of range");
    return text_at(*coded.dictionary(), code);
  }
  if (::arrow::is_binary_like(array.type_id())) {
    text = static_cast<const ::arrow::BinaryArray&>(array).GetView(row);
  } else if (::arrow::is_large_binary_like(array.type_id())) {
    text = static_cast<const ::arrow::LargeBinaryArray&>(array).GetView(row);
  } else if (::arrow::is_binary_view_like(array.type_id())) {
    text = static_cast<const ::arrow::BinaryViewArray&>(array).GetView(row);
  } else {
    text = static_cast<const ::arrow::FixedSizeBinaryArray&>(array).GetView(row);
  }
  return text.empty() ? "" : text;
}

std::string decimal_at(const ::arrow::Array& array, std::int64_t row) {
  switch (array.type_id()) {
    case Type::DECIMAL32: return static_cast<const ::arrow::Decimal32Array&>(array).FormatValue(row);
    case Type::DECIMAL64: return static_cast<const ::arrow::Decimal64Array&>(array).FormatValue(row);
    case Type::DECIMAL128: return static_cast<const ::arrow::Decimal128Array&>(array).FormatValue(row);
    default: return static_cast<const ::arrow::Decimal256Array&>(array).FormatValue(row);
  }
}

/// Turns one column's Arrow arrays into views, which last until the next. Plain numbers are not copied.
class ColumnDecoder {
 public:
  ColumnDecoder(const Spelling& spelling, const ColumnRequest& request) : cells_(spelling, request, true) {}

  ColumnView decode(const ::arrow::ArrayVector& chunks) {
    chunks_ = chunks;
    for (std::shared_ptr<::arrow::Array>& chunk : chunks_) {
      if (chunk->type_id() == Type::EXTENSION) chunk = static_cast<const ::arrow::ExtensionArray&>(*chunk).storage();
    }
    const ::arrow::DataType& type = value_type(*chunks_[0]->type());
    if (const std::optional<ElementType> element = element_type(type.id())) {
      const ColumnView view = borrow(*element);
      return tick_of(type) > 1 ? nanoseconds_.convert(view, tick_of(type)) : view;
    }
    texts_.clear();
    decimals_.clear();
    for (const std::shared_ptr<::arrow::Array>& chunk : chunks_) {
      for (std::int64_t row = 0; row < chunk->length(); ++row) texts_.push_back(spell(*chunk, row));
    }
    return *from_texts();
  }

  /// Nothing if the text is not of the column's kind.
  std::optional<ColumnView> repeat(std::string_view text, std::size_t rows) {
    texts_.assign(rows, text);
    return from_texts();
  }

 private:
  /// Decimals go through their digits, so that they round exactly as they do from a CSV file.
  std::string_view spell(const ::arrow::Array& array, std::int64_t row) {
    if (array.IsNull(row)) return {};
    if (array.type_id() == Type::BOOL) return static_cast<const ::arrow::BooleanArray&>(array).Value(row) ? "1" : "0";
    return ::arrow::is_decimal(array.type_id()) ? decimals_.emplace_back(decimal_at(array, row)) : text_at(array, row);
  }

  std::optional<ColumnView> from_texts() {
    cells_.resize(texts_.size());
    while (cells_.put(texts_, 0) != texts_.size()) {
      if (!cells_.widen()) return std::nullopt;
    }
    return cells_.finish();
  }

  ColumnView borrow(ElementType element) {
    if (chunks_.size() > 1) {
      const auto joined = ::arrow::Concatenate(chunks_);
      PARQUET_THROW_NOT_OK(joined.status());
      chunks_ = {*joined};
    }
    const ::arrow::ArrayData& data = *chunks_[0]->data();
    const auto size = static_cast<std::int64_t>(size_of(element));
    return {.values = {data.buffers[1]->data() + data.offset * size, static_cast<std::uint64_t>(data.length), size,
                       element},
            .validity = chunks_[0]->null_count() == 0 ? nullptr : data.buffers[0]->data(),
            .validity_offset = static_cast<std::uint64_t>(data.offset)};
  }

  ::arrow::ArrayVector chunks_;
  CellColumn cells_;
  std::vector<std::string_view> texts_;
  std::deque<std::string> decimals_;
  NanosecondColumn nanoseconds_;
};

/// The file's own columns, then one for each `key=value` folder above it. Columns are decoded in parallel.
class ParquetInput final : public Input {
 public:
  ParquetInput(const InputFile& file, const FileOptions& options)
      : file_(file),
        plain_{.missing = options.missing},
        spelling_(plain_),
        host_(options.threads == 0 ? Host() : Host::with_threads(options.threads)) {
    ::parquet::ReaderProperties properties;
    properties.enable_buffered_stream();
    properties.set_page_checksum_verification(true);
    ::parquet::ArrowReaderProperties arrow_properties;
    arrow_properties.set_pre_buffer(false);
    ::parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(file.path, false, properties));
    check(builder.properties(arrow_properties)->Build(&reader_));
    check(reader_->GetSchema(&schema_));
    total_rows_ = reader_->parquet_reader()->metadata()->num_rows();
    names = schema_->field_names();
    read_folders();
    width = names.size();
  }

  void tally(std::span<const ColumnRequest> columns, std::span<ColumnTally> tallies) override {
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const std::size_t position = columns[column].position;
      ColumnTally& tally = tallies[column];
      if (tally.settled()) continue;
      if (is_folder(position)) {
        if (const std::optional<std::string>& value = folder_value(position)) spelling_.count(*value, tally);
        continue;
      }
      const std::optional<CellKind> kind = checked_kind(position);
      if (kind == CellKind::text && total_rows_ > 0) sample_text(position, tally);
      tally.declared = kind;
    }
  }

  std::optional<BatchView> next(std::span<const ColumnRequest> requests) override {
    if (done_ >= total_rows_) return std::nullopt;
    for (std::size_t column = decoders_.size(); column < requests.size(); ++column) start(requests[column]);
    const auto usual = static_cast<std::int64_t>(std::max<std::size_t>(batch_bytes / 8 / requests.size(), 1024));
    const std::int64_t count = std::min(usual, total_rows_ - done_);
    views_.resize(requests.size());
    host_.parallel_for(requests.size(), [&](std::size_t column, unsigned) {
      views_[column] = readers_[column] ? decoders_[column].decode(read(*readers_[column], count)->chunks())
                                        : repeat_folder(decoders_[column], requests[column].position, count);
    });
    done_ += count;
    return BatchView{.layout = BatchLayout::columns,
                     .rows = static_cast<std::uint64_t>(count),
                     .cols = views_.size(),
                     .columns = views_};
  }

  [[nodiscard]] std::uint64_t position() const override {
    const double share = static_cast<double>(done_) / static_cast<double>(std::max<std::int64_t>(total_rows_, 1));
    return static_cast<std::uint64_t>(share * static_cast<double>(file_.bytes));
  }

 private:
  void check(const ::arrow::Status& status) const {
    if (!status.ok()) throw FormatError(message("cannot read {} as Parquet: {}", file_.path, status.message()));
  }

  void read_folders() {
    for (std::string_view rest = file_.folders; !rest.empty();) {
      const std::string_view folder = rest.substr(0, rest.find('/'));
      rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
      const std::size_t equals = folder.find('=');
      std::string key = ::arrow::util::UriUnescape(folder.substr(0, equals));
      if (equals == std::string_view::npos || std::ranges::count(names, key) != 0) continue;
      names.push_back(std::move(key));
      std::optional<std::string>& value =
          folder_values_.emplace_back(::arrow::util::UriUnescape(folder.substr(equals + 1)));
      if (value == "__HIVE_DEFAULT_PARTITION__") value.reset();
    }
  }

  [[nodiscard]] bool is_folder(std::size_t position) const { return position >= schema_->fields().size(); }

  [[nodiscard]] const std::optional<std::string>& folder_value(std::size_t position) const {
    return folder_values_[position - schema_->fields().size()];
  }

  /// Nothing for the null type, which fits any kind.
  [[nodiscard]] std::optional<CellKind> checked_kind(std::size_t position) const {
    const ::arrow::DataType& type = value_type(*schema_->fields()[position]->type());
    if (kind_of(type) || type.id() == Type::NA) return kind_of(type);
    throw DataError(message("{}: {} has the {} type {}; flatten it, or leave it out with --ignore {}", file_.path,
                            describe_column(names, position), ::arrow::is_nested(type.id()) ? "nested" : "unsupported",
                            type.name(), quote(names[position])));
  }

  [[nodiscard]] std::unique_ptr<::parquet::arrow::ColumnReader> open_column(std::size_t position) const {
    std::unique_ptr<::parquet::arrow::ColumnReader> column;
    check(reader_->GetColumn(static_cast<int>(position), &column));
    return column;
  }

  std::shared_ptr<::arrow::ChunkedArray> read(::parquet::arrow::ColumnReader& column, std::int64_t count) const {
    std::shared_ptr<::arrow::ChunkedArray> cells;
    check(column.NextBatch(count, &cells));
    if (cells->length() != count) throw FormatError(message("{} has fewer rows than its footer says", file_.path));
    return cells;
  }

  /// Only for the warnings about text: the stored type decides the kind.
  void sample_text(std::size_t position, ColumnTally& tally) const {
    const auto count = std::min<std::int64_t>(total_rows_, ColumnTally::sample_size);
    ColumnDecoder decoder(spelling_, {.kind = CellKind::text});
    const ColumnView view = decoder.decode(read(*open_column(position), count)->chunks());
    for (std::uint64_t row = 0; row < view.values.size; ++row) {
      spelling_.count(view.dictionary[view.values.at<std::uint32_t>(row)], tally);
    }
  }

  void start(ColumnRequest request) {
    const bool stored = !is_folder(request.position);
    if (stored) request.kind = checked_kind(request.position).value_or(request.kind);
    decoders_.emplace_back(spelling_, request);
    readers_.push_back(stored ? open_column(request.position) : nullptr);
  }

  ColumnView repeat_folder(ColumnDecoder& decoder, std::size_t position, std::int64_t count) const {
    const std::optional<std::string>& value = folder_value(position);
    const std::string_view text = value ? std::string_view(*value) : std::string_view();
    if (const std::optional<ColumnView> view = decoder.repeat(text, static_cast<std::size_t>(count))) return *view;
    throw DataError(
        message("{}: its folder's value {} is not a plain number or date like the rest of {}; use --missing "
                "or --categorical",
                file_.path, quote(text), describe_column(names, position)));
  }

  InputFile file_;
  FileOptions plain_;  ///< A text file's marks do not apply here.
  Spelling spelling_;
  Host host_;
  std::unique_ptr<::parquet::arrow::FileReader> reader_;
  std::shared_ptr<::arrow::Schema> schema_;
  std::vector<std::optional<std::string>> folder_values_;
  std::int64_t total_rows_ = 0;
  std::int64_t done_ = 0;
  std::vector<std::unique_ptr<::parquet::arrow::ColumnReader>> readers_;  ///< Null for a folder's column.
  std::vector<ColumnDecoder> decoders_;
  std::vector<ColumnView> views_;
};

}  // namespace

std::unique_ptr<Input> open_parquet(const InputFile& file, const FileOptions& options) {
  return std::make_unique<ParquetInput>(file, options);
}

}  // namespace quantbin::detail::files
