#pragma once

// Parquet and Feather files, as Arrow's arrays.

#include <arrow/type_fwd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <quantbin/host/host.hpp>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace quantbin::detail::files {

/// Throws `FormatError` if the file is damaged.
class ArrowFile {
 public:
  ArrowFile() = default;
  ArrowFile(const ArrowFile&) = delete;
  ArrowFile& operator=(const ArrowFile&) = delete;
  virtual ~ArrowFile() = default;

  /// Starts reading these fields from the first row.
  virtual void select(std::span<const std::size_t> positions) = 0;

  /// Gives each selected field the chunks of the next rows, about `bytes` of them in all. Returns how many rows: 0 only
  /// at the end.
  virtual std::int64_t read(const Host& host, std::size_t bytes, std::span<::arrow::ArrayVector> columns) = 0;

  /// The share of the file that has been read.
  [[nodiscard]] virtual double progress() const = 0;

  std::shared_ptr<::arrow::Schema> schema;
  std::set<std::string> intervals;        ///< The fields of Parquet's INTERVAL, which Arrow gives as plain bytes.
  std::set<std::string> categories;       ///< The fields that are categories in pandas, whatever their stored type.
  std::vector<std::size_t> index_fields;  ///< The fields that are a pandas index.
};

std::unique_ptr<ArrowFile> open_parquet(const std::string& path);
std::unique_ptr<ArrowFile> open_feather(const std::string& path, std::uint64_t file_bytes);

/// Fills in `categories` and `index_fields`, from what pandas recorded of its frame.
void read_pandas_metadata(ArrowFile& file);

}  // namespace quantbin::detail::files
