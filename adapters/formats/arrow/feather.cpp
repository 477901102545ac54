#include <arrow/array/array_base.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include <algorithm>

#include "arrow_file.hpp"

namespace quantbin::detail::files {
namespace {

namespace ipc = ::arrow::ipc;

/// Arrow's IPC file or stream. One of the writer's record batches is in memory at a time, and is handed on in slices.
class FeatherFile final : public ArrowFile {
 public:
  FeatherFile(const std::string& its_path, std::uint64_t file_bytes, const Host& threads)
      : ArrowFile(its_path, "Feather", threads), file_bytes_(file_bytes) {
    rewind();
    set_schema(indexed_ ? *indexed_->schema() : *streamed_->schema());
  }

  [[nodiscard]] std::uint64_t position() const override {
    if (!indexed_) return static_cast<std::uint64_t>(take(file_->Tell()));
    const double share = static_cast<double>(batches_read_) / std::max(indexed_->num_record_batches(), 1);
    return static_cast<std::uint64_t>(share * static_cast<double>(file_bytes_));
  }

 private:
  void start(std::span<const std::size_t> positions) override {
    positions_.assign(positions.begin(), positions.end());
    rewind();
  }

  std::int64_t read(std::size_t bytes, std::span<::arrow::ArrayVector> columns) override {
    std::int64_t rows = 0;
    for (auto room = static_cast<std::int64_t>(bytes); room > 0 && (left_ != 0 || advance());) {
      const std::int64_t count = std::min(left_, room / row_bytes_ + 1);
      for (std::size_t column = 0; column < columns.size(); ++column) {
        columns[column].push_back(
            batch_->column(static_cast<int>(positions_[column]))->Slice(batch_->num_rows() - left_, count));
      }
      left_ -= count;
      rows += count;
      room -= count * row_bytes_;
    }
    return rows;
  }

  void rewind() {
    ipc::IpcReadOptions options = ipc::IpcReadOptions::Defaults();
    options.use_threads = false;
    file_ = take(::arrow::io::ReadableFile::Open(path));
    const bool is_stream = take(file_->Read(4))->ToString() == "\xFF\xFF\xFF\xFF";
    check(file_->Seek(0));
    if (is_stream) {
      streamed_ = take(ipc::RecordBatchStreamReader::Open(file_, options));
    } else {
      indexed_ = take(ipc::RecordBatchFileReader::Open(file_, options));
    }
    left_ = batches_read_ = 0;
  }

  /// Moves to the next record batch that has rows. False at the end.
  bool advance() {
    while (left_ == 0) {
      batch_.reset();
      if (streamed_) batch_ = take(streamed_->Next());
      if (indexed_ && batches_read_ < indexed_->num_record_batches())
        batch_ = take(indexed_->ReadRecordBatch(batches_read_++));
      if (!batch_) return false;
      check(batch_->ValidateFull());  // The reader trusts offsets and codes.
      left_ = batch_->num_rows();
    }
    row_bytes_ =
        std::max(::arrow::util::TotalBufferSize(*batch_) / left_, 8 * static_cast<std::int64_t>(positions_.size() + 1));
    return true;
  }

  std::uint64_t file_bytes_;
  std::shared_ptr<::arrow::io::ReadableFile> file_;
  std::shared_ptr<ipc::RecordBatchFileReader> indexed_;
  std::shared_ptr<ipc::RecordBatchStreamReader> streamed_;
  std::vector<std::size_t> positions_;
  std::shared_ptr<::arrow::RecordBatch> batch_;
  int batches_read_ = 0;
  std::int64_t left_ = 0;  ///< Rows of `batch_`.
  std::int64_t row_bytes_ = 1;
};

}  // namespace

std::unique_ptr<ArrowFile> open_feather(const std::string& path, std::uint64_t file_bytes, const Host& host) {
  return std::make_unique<FeatherFile>(path, file_bytes, host);
}

}  // namespace quantbin::detail::files
