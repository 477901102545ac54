#include "arrow_file.hpp"

#include <arrow/array/array_dict.h>
#include <arrow/array/concatenate.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>

#include <algorithm>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <vector>

namespace quantbin::detail::files {
namespace {

/// Joining chunks merges their dictionaries. That would hide orders that disagree, and could overflow narrow codes.
bool can_join(const ::arrow::ArrayVector& chunks) {
  if (chunks[0]->type_id() != ::arrow::Type::DICTIONARY) return true;
  const auto& type = static_cast<const ::arrow::DictionaryType&>(*chunks[0]->type());
  const auto entries = [](const auto& chunk) {
    return static_cast<const ::arrow::DictionaryArray&>(*chunk).dictionary();
  };
  const auto is_like_first = [&](const auto& chunk) { return entries(chunk)->Equals(*entries(chunks[0])); };
  const auto has_no_nulls = [&](const auto& chunk) { return entries(chunk)->null_count() == 0; };
  return (!type.ordered() && type.bit_width() >= 32 && std::ranges::all_of(chunks, has_no_nulls)) ||
         std::ranges::all_of(chunks, is_like_first);
}

}  // namespace

void ArrowFile::check(const ::arrow::Status& status) const {
  if (status.ok()) return;
  std::string cause = status.message();  // Thrift's has several lines.
  std::ranges::replace(cause, '\n', ' ');
  throw FormatError(message("cannot read {} as {}: {}", path, format_, cause));
}

void ArrowFile::set_schema(const ::arrow::Schema& fields) {
  const std::shared_ptr<CSchema> exported = new_released<CSchema>();
  check(::arrow::ExportSchema(fields, reinterpret_cast<ArrowSchema*>(exported.get())));
  schema = exported;
}

bool ArrowFile::select(std::span<const std::size_t> positions, std::size_t bytes) {
  columns_ = positions.size();
  bytes_ = bytes;
  pending_.reset();
  start(positions);
  return true;
}

ArrowData ArrowFile::next() {
  std::shared_ptr<::arrow::RecordBatch> batch = pending_ ? take(pending_->Next()) : nullptr;
  if (!batch) {
    pending_.reset();
    std::vector<::arrow::ArrayVector> chunks(columns_);
    const std::int64_t rows = read(bytes_, chunks);
    if (rows == 0) return {};
    ::arrow::FieldVector fields(columns_);
    ::arrow::ChunkedArrayVector columns(columns_);
    // The library is fastest on long batches, so short row groups are joined.
    host.parallel_for(columns_, [&](std::size_t at, unsigned) {
      if (chunks[at].size() > 1 && can_join(chunks[at])) chunks[at] = {take(::arrow::Concatenate(chunks[at]))};
      columns[at] = take(::arrow::ChunkedArray::Make(chunks[at]));
      fields[at] = ::arrow::field("", columns[at]->type());
    });
    pending_ =
        std::make_unique<::arrow::TableBatchReader>(::arrow::Table::Make(::arrow::schema(fields), columns, rows));
    batch = take(pending_->Next());
  }
  const std::shared_ptr<CSchema> its_schema = new_released<CSchema>();
  const std::shared_ptr<CArray> array = new_released<CArray>();
  check(::arrow::ExportRecordBatch(*batch, reinterpret_cast<ArrowArray*>(array.get()),
                                   reinterpret_cast<ArrowSchema*>(its_schema.get())));
  return {its_schema, array};
}

}  // namespace quantbin::detail::files
