#pragma once

// Parquet and Feather files, as Arrow's record batches.

#include <arrow/table.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <quantbin/api/arrow_batches.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <utility>

namespace quantbin::detail::files {

/// Throws `FormatError` if the file is damaged.
class ArrowFile : public ArrowBatches {
 public:
  bool select(std::span<const std::size_t> positions, std::size_t bytes) final;
  ArrowData next() final;

 protected:
  ArrowFile(std::string its_path, const char* format, Host threads)
      : path(std::move(its_path)), host(std::move(threads)), format_(format) {}

  /// Starts reading these fields from the first row.
  virtual void start(std::span<const std::size_t> positions) = 0;

  /// Gives each selected field the chunks of the next rows, about `bytes` of them in all. Returns how many rows: 0 only
  /// at the end.
  virtual std::int64_t read(std::size_t bytes, std::span<::arrow::ArrayVector> columns) = 0;

  void set_schema(const ::arrow::Schema& fields);
  void check(const ::arrow::Status& status) const;

  template <class T>
  T take(::arrow::Result<T> result) const {
    check(result.status());
    return std::move(result).ValueUnsafe();
  }

  std::string path;
  Host host;

 private:
  const char* format_;
  std::size_t columns_ = 0;
  std::size_t bytes_ = 0;
  std::unique_ptr<::arrow::TableBatchReader> pending_;  ///< Rows that have been read, and not yet handed on.
};

std::unique_ptr<ArrowFile> open_parquet(const std::string& path, std::uint64_t file_bytes, const Host& host);
std::unique_ptr<ArrowFile> open_feather(const std::string& path, std::uint64_t file_bytes, const Host& host);

}  // namespace quantbin::detail::files
