#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/chunked_array.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <limits>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>

#include "arrow_file.hpp"

namespace quantbin::detail::files {
namespace {

using ::parquet::arrow::ColumnReader;
using ::parquet::arrow::FileReader;

/// Whether all pages hold codes. Arrow would otherwise build a dictionary as large as the row group.
bool is_dictionary_coded(const ::parquet::ColumnChunkMetaData& chunk) {
  using ::parquet::Encoding;
  const auto holds_codes = [](const ::parquet::PageEncodingStats& pages) {
    return pages.page_type == ::parquet::PageType::DICTIONARY_PAGE || pages.encoding == Encoding::RLE_DICTIONARY ||
           pages.encoding == Encoding::PLAIN_DICTIONARY;
  };
  const auto uses = [&](Encoding::type encoding) { return std::ranges::count(chunk.encodings(), encoding) != 0; };
  return (uses(Encoding::RLE_DICTIONARY) || uses(Encoding::PLAIN_DICTIONARY)) &&
         std::ranges::all_of(chunk.encoding_stats(), holds_codes);
}

/// Arrow reads an INT96 time as nanoseconds that wrap, or as milliseconds that do not. The two together give it whole:
/// as they are if int64 holds all, and otherwise as doubles.
::arrow::Result<std::shared_ptr<::arrow::Array>> unwrapped(const std::shared_ptr<::arrow::Array>& nanoseconds,
                                                           const ::arrow::Array& milliseconds) {
  const auto& fine = static_cast<const ::arrow::TimestampArray&>(*nanoseconds);
  const auto& coarse = static_cast<const ::arrow::TimestampArray&>(milliseconds);
  ::arrow::DoubleBuilder rounded;
  bool wraps = false;
  for (std::int64_t row = 0; row < fine.length(); ++row) {
    const auto rest = static_cast<std::int64_t>(static_cast<std::uint64_t>(fine.Value(row)) -
                                                static_cast<std::uint64_t>(coarse.Value(row)) * 1'000'000);
    const long double whole = static_cast<long double>(coarse.Value(row)) * 1e6L + static_cast<long double>(rest);
    wraps = wraps || (fine.IsValid(row) && whole != static_cast<long double>(fine.Value(row)));
    ARROW_RETURN_NOT_OK(fine.IsValid(row) ? rounded.Append(static_cast<double>(whole)) : rounded.AppendNull());
  }
  return wraps ? rounded.Finish() : nanoseconds;
}

/// Columns are decoded in parallel.
class ParquetFile final : public ArrowFile {
 public:
  ParquetFile(const std::string& its_path, std::uint64_t file_bytes, const Host& threads)
      : ArrowFile(its_path, "Parquet", threads),
        file_bytes_(file_bytes),
        reader_(open(::parquet::ArrowReaderProperties())) {
    std::shared_ptr<::arrow::Schema> stored;
    check(reader_->GetSchema(&stored));
    fields_ = stored->fields();
    metadata_ = reader_->parquet_reader()->metadata();
    for (std::size_t at = 0; at < fields_.size(); ++at) {
      // Arrow gives Parquet's INTERVAL as plain bytes, which would pass for text.
      if (leaf_of(at) >= 0 && metadata_->schema()->Column(leaf_of(at))->logical_type()->is_interval())
        fields_[at] = fields_[at]->WithType(::arrow::month_day_nano_interval());
    }
    set_schema(::arrow::Schema(fields_, stored->metadata()));
  }

  [[nodiscard]] std::uint64_t position() const override {
    const double share =
        static_cast<double>(done_) / static_cast<double>(std::max<std::int64_t>(metadata_->num_rows(), 1));
    return static_cast<std::uint64_t>(share * static_cast<double>(file_bytes_));
  }

 private:
  void start(std::span<const std::size_t> positions) override {
    ::parquet::ArrowReaderProperties properties;
    columns_ = std::vector<Column>(positions.size());
    bool has_int96 = false;
    for (std::size_t column = 0; column < positions.size(); ++column) {
      const int leaf = leaf_of(positions[column]);
      columns_[column].varies = leaf < 0;
      has_int96 = has_int96 || stored_type(leaf) == ::parquet::Type::INT96;
      if (stored_type(leaf) == ::parquet::Type::FIXED_LEN_BYTE_ARRAY) {
        columns_[column].row_bytes += metadata_->schema()->Column(leaf)->type_length();
      }
      // A field that was written as a dictionary is read as one anyway, and asking for that would drop its order.
      const bool coded = fields_[positions[column]]->type()->id() == ::arrow::Type::DICTIONARY;
      if (stored_type(leaf) == ::parquet::Type::BYTE_ARRAY)
        properties.set_read_dictionary(leaf, plan_strings(leaf, columns_[column]) && !coded);
    }
    reader_ = open(properties);
    properties.set_coerce_int96_timestamp_unit(::arrow::TimeUnit::MILLI);
    if (has_int96) coarse_reader_ = open(properties);
    for (std::size_t column = 0; column < positions.size(); ++column) {
      const auto field = static_cast<int>(positions[column]);
      check(reader_->GetColumn(field, &columns_[column].reader));
      if (stored_type(leaf_of(positions[column])) != ::parquet::Type::INT96) continue;
      check(coarse_reader_->GetColumn(field, &columns_[column].milliseconds));
    }
    done_ = 0;
  }

  std::int64_t read(std::size_t bytes, std::span<::arrow::ArrayVector> columns) override {
    std::int64_t row_bytes = 8;
    std::int64_t count = metadata_->num_rows() - done_;
    for (const Column& column : columns_) {
      row_bytes += column.row_bytes;
      // Encoded strings and lists may be any number of times shorter than decoded ones, so a few are measured first.
      if (column.varies && done_ == 0) count = std::min<std::int64_t>(count, 1024);
    }
    count = std::min(count, std::max<std::int64_t>(static_cast<std::int64_t>(bytes) / row_bytes, 64));
    if (count <= 0) return 0;
    host.parallel_for(columns.size(), [&](std::size_t index, unsigned) {
      Column& column = columns_[index];
      ::arrow::ArrayVector& chunks = columns[index];
      const std::shared_ptr<::arrow::ChunkedArray> cells = next_cells(*column.reader, count);
      chunks = cells->chunks();
      if (column.varies)
        column.row_bytes = std::max(column.row_bytes, 32 + ::arrow::util::TotalBufferSize(*cells) / count);
      if (!column.milliseconds) return;
      check(unwrapped(chunks[0], *next_cells(*column.milliseconds, count)->chunk(0)).Value(chunks.data()));
    });
    done_ += count;
    return count;
  }

  struct Column {
    std::unique_ptr<ColumnReader> reader;
    std::unique_ptr<ColumnReader> milliseconds;  ///< For INT96.
    std::int64_t row_bytes = 8;                  ///< Once decoded.
    bool varies = false;                         ///< Lists or plain strings, whose size is measured as they are read.
  };

  [[nodiscard]] std::unique_ptr<FileReader> open(::parquet::ArrowReaderProperties arrow_properties) const {
    ::parquet::ReaderProperties properties;
    properties.enable_buffered_stream();
    properties.set_page_checksum_verification(true);
    arrow_properties.set_pre_buffer(false);
    ::parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(path, false, properties, metadata_));
    std::unique_ptr<FileReader> reader;
    check(builder.properties(arrow_properties)->Build(&reader));
    return reader;
  }

  /// A field's column in the file; negative if it is nested.
  [[nodiscard]] int leaf_of(std::size_t position) const {
    return reader_->manifest().schema_fields[position].column_index;
  }

  [[nodiscard]] ::parquet::Type::type stored_type(int leaf) const {
    return leaf < 0 ? ::parquet::Type::UNDEFINED : metadata_->schema()->Column(leaf)->physical_type();
  }

  /// Returns whether the column can keep its dictionaries. If not, it estimates the size of a cell.
  bool plan_strings(int leaf, Column& column) const {
    std::int64_t longest = 0;
    try {
      for (int group = 0; group < metadata_->num_row_groups(); ++group) {
        const auto chunk = metadata_->RowGroup(group)->ColumnChunk(leaf);
        if (chunk->num_values() <= 0) continue;
        column.varies = column.varies || !is_dictionary_coded(*chunk);
        longest = std::max(longest, chunk->total_uncompressed_size() / chunk->num_values());
      }
    } catch (const ::parquet::ParquetException& error) {
      check(::arrow::Status::Invalid(error.what()));
    }
    if (column.varies) column.row_bytes = 32 + std::min<std::int64_t>(longest, std::numeric_limits<int>::max());
    return !column.varies;
  }

  std::shared_ptr<::arrow::ChunkedArray> next_cells(ColumnReader& column, std::int64_t count) const {
    std::shared_ptr<::arrow::ChunkedArray> cells;
    check(column.NextBatch(count, &cells));
    if (cells->length() != count) throw FormatError(message("{} has fewer rows than its footer says", path));
    return cells;
  }

  std::uint64_t file_bytes_;
  ::arrow::FieldVector fields_;
  std::shared_ptr<::parquet::FileMetaData> metadata_;
  std::unique_ptr<FileReader> reader_;
  std::unique_ptr<FileReader> coarse_reader_;
  std::vector<Column> columns_;
  std::int64_t done_ = 0;
};

}  // namespace

std::unique_ptr<ArrowFile> open_parquet(const std::string& path, std::uint64_t file_bytes, const Host& host) {
  return std::make_unique<ParquetFile>(path, file_bytes, host);
}

}  // namespace quantbin::detail::files
