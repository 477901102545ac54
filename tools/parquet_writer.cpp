#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/utf8.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <algorithm>
#include <utility>

import quantbin;
import quantbin.tool;

namespace quantbin::tool {
namespace {

using parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::PrimitiveNode;

/// Collects Parquet's small writes, so that the sink gets large ones and throws outside Arrow's code.
class Pending final : public arrow::io::OutputStream {
 public:
  arrow::Status Write(const void* data, std::int64_t size) override {
    bytes_.append(static_cast<const char*>(data), static_cast<std::size_t>(size));
    position_ += size;
    return arrow::Status::OK();
  }

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
  [[nodiscard]] bool closed() const override { return false; }
  std::string take() { return std::exchange(bytes_, {}); }

 private:
  std::string bytes_;
  std::int64_t position_ = 0;
};

/// Whether each kept column's text, if it has any, is all UTF-8, as Parquet's strings must be.
std::vector<bool> are_utf8(const PagedQuantizedMatrix& matrix) {
  std::vector<bool> valid(matrix.kept_infos().size(), true);
  if (std::ranges::all_of(matrix.kept_infos(), [](const KeptInfo& kept) { return kept.domain.has_value(); }))
    return valid;
  arrow::util::InitializeUTF8();
  for (const auto& page : matrix.kept_pages()) {
    for (std::size_t column = 0; column < valid.size(); ++column) {
      for (const std::optional<std::string>& text : (*page)[column].strings) {
        if (text && !arrow::util::ValidateUTF8(*text)) valid[column] = false;
      }
    }
  }
  return valid;
}

parquet::schema::NodePtr kept_field(const KeptInfo& kept, const std::string& name, bool is_utf8) {
  const auto field = [&](const std::shared_ptr<const LogicalType>& meaning, parquet::Type::type type) {
    return PrimitiveNode::Make(name, Repetition::OPTIONAL, meaning, type);
  };
  constexpr auto nanoseconds = LogicalType::TimeUnit::NANOS;
  if (!kept.domain) return field(is_utf8 ? LogicalType::String() : LogicalType::None(), parquet::Type::BYTE_ARRAY);
  if (kept.domain == Domain::f32) return field(LogicalType::None(), parquet::Type::FLOAT);
  if (kept.domain == Domain::f64) return field(LogicalType::None(), parquet::Type::DOUBLE);
  if (kept.time == TimeKind::instant)
    return field(LogicalType::Timestamp(false, nanoseconds, false, true), parquet::Type::INT64);
  if (kept.time == TimeKind::time_of_day) return field(LogicalType::Time(false, nanoseconds), parquet::Type::INT64);
  return field(LogicalType::Int(64, kept.domain != Domain::u64), parquet::Type::INT64);
}

/// `cell(row)` gives an optional value.
template <class ColumnWriter, class Cell>
void write_optional(parquet::RowGroupWriter& group, std::uint64_t rows, const Cell& cell) {
  std::vector<std::int16_t> present(rows);
  std::vector<typename ColumnWriter::T> values;
  values.reserve(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    const auto value = cell(row);
    if (!value) continue;
    present[row] = 1;
    values.push_back(static_cast<typename ColumnWriter::T>(*value));
  }
  static_cast<ColumnWriter*>(group.NextColumn())
      ->WriteBatch(std::ssize(present), present.data(), nullptr, values.data());
}

void write_kept(parquet::RowGroupWriter& group, const KeptInfo& kept, const KeptColumn& cells, const BinBlock& block) {
  const auto numbers = [&]<class ColumnWriter, class T>() {
    write_optional<ColumnWriter>(group, block.rows, [&](std::size_t row) {
      const Scalar number = cells.numbers[block.first + row];
      return number.is_nan() ? std::nullopt : std::optional(number.as<T>());
    });
  };
  if (!kept.domain) {
    return write_optional<parquet::ByteArrayWriter>(group, block.rows, [&](std::size_t row) {
      return std::optional<std::string_view>(cells.strings[block.first + row]);
    });
  }
  switch (*kept.domain) {
    case Domain::f32: return numbers.operator()<parquet::FloatWriter, float>();
    case Domain::f64: return numbers.operator()<parquet::DoubleWriter, double>();
    case Domain::u64: return numbers.operator()<parquet::Int64Writer, std::uint64_t>();
    default: return numbers.operator()<parquet::Int64Writer, std::int64_t>();
  }
}

/// An empty array has no column.
template <class ColumnWriter, class Array>
void write_required(parquet::RowGroupWriter& group, const Array& values) {
  if (values.empty()) return;
  static_cast<ColumnWriter*>(group.NextColumn())->WriteBatch(std::ssize(values), nullptr, nullptr, values.data());
}

void write_group(parquet::RowGroupWriter& group, const PagedQuantizedMatrix& matrix, const BinBlock& block) {
  for (std::size_t feature = 0, width = matrix.features(); feature < width; ++feature) {
    write_optional<parquet::Int32Writer>(group, block.rows, [&](std::size_t row) {
      const std::int32_t bin = block.bins[row * width + feature];
      return bin < 0 ? std::nullopt : std::optional(bin);
    });
  }
  for (std::size_t column = 0; column < block.kept.size(); ++column)
    write_kept(group, matrix.kept_infos()[column], block.kept[column], block);
  const std::size_t targets = block.labels.size() / block.rows;
  std::vector<double> labels(block.rows);
  for (std::size_t target = 0; target < targets; ++target) {
    for (std::size_t row = 0; row < block.rows; ++row) labels[row] = block.labels[row * targets + target];
    write_required<parquet::DoubleWriter>(group, labels);
  }
  write_required<parquet::DoubleWriter>(group, block.weights);
  write_required<parquet::Int64Writer>(group, block.groups);
  group.Close();
}

/// The first block shows whether there are labels, weights and groups. It is empty if the table is.
std::shared_ptr<parquet::schema::GroupNode> schema_of(BinTable& table, const BinBlock& first) {
  const PagedQuantizedMatrix& matrix = table.matrix;
  parquet::schema::NodeVector fields;
  for (std::uint32_t feature = 0; feature < matrix.features(); ++feature) {
    int bits = 8;
    while (matrix.cuts().bins(feature) > (std::uint64_t{1} << bits)) bits *= 2;
    fields.push_back(PrimitiveNode::Make(table.names[feature], Repetition::OPTIONAL, LogicalType::Int(bits, false),
                                         parquet::Type::INT32));
  }
  const std::vector<bool> is_utf8 = are_utf8(matrix);
  for (std::size_t column = 0; column < is_utf8.size(); ++column)
    fields.push_back(kept_field(matrix.kept_infos()[column], table.names[fields.size()], is_utf8[column]));
  const auto add_required = [&](const std::string& name, parquet::Type::type type) {
    fields.push_back(PrimitiveNode::Make(table.add_name(name), Repetition::REQUIRED, type));
  };
  const std::size_t targets = first.rows == 0 ? matrix.label_infos().size() : first.labels.size() / first.rows;
  for (std::size_t target = 0; target < targets; ++target)
    add_required(targets == 1 ? "label" : "label_" + std::to_string(target), parquet::Type::DOUBLE);
  if (!first.weights.empty()) add_required("weight", parquet::Type::DOUBLE);
  if (!first.groups.empty()) add_required("group", parquet::Type::INT64);
  return std::static_pointer_cast<parquet::schema::GroupNode>(
      parquet::schema::GroupNode::Make("schema", Repetition::REQUIRED, fields));
}

}  // namespace

void write_parquet(BinTable& table, const ByteSink& sink) {
  constexpr std::uint64_t row_group_cells = std::uint64_t{1} << 24U;  // Small groups cost space.
  const auto pending = std::make_shared<Pending>();
  std::unique_ptr<parquet::ParquetFileWriter> file;
  table.for_each_block(row_group_cells, [&](const BinBlock& block) {
    if (!file) file = parquet::ParquetFileWriter::Open(pending, schema_of(table, block));
    write_group(*file->AppendRowGroup(), table.matrix, block);
    sink(pending->take());
  });
  if (!file) file = parquet::ParquetFileWriter::Open(pending, schema_of(table, {}));
  file->AddKeyValueMetadata(arrow::key_value_metadata({"quantbin.labels"}, {labels_json(table.matrix.label_infos())}));
  file->Close();
  sink(pending->take());
}

}  // namespace quantbin::tool
