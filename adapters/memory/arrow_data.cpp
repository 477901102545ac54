module;
#include <cstddef>
#include <memory>
#include <optional>
#include <quantbin/api/arrow_batches.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <utility>
#include <vector>

module quantbin.frames;

import quantbin.core;
import quantbin.adapters;
import quantbin.files;
import :arrow_column;

namespace quantbin::detail::files {
namespace {

class StreamBatches final : public ArrowBatches {
 public:
  explicit StreamBatches(CStream* stream) : stream_(stream) { schema = fetch(stream->get_schema); }

  ArrowData next() override {
    const std::shared_ptr<CArray> array = fetch(stream_->get_next);
    return {schema, array->release == nullptr ? nullptr : array};
  }

 private:
  template <class T>
  std::shared_ptr<T> fetch(int (*get)(CStream*, T*)) const {
    if (stream_->release == nullptr) refuse_malformed("", "the stream has been released");
    std::shared_ptr<T> out = new_released<T>();
    const int code = call_producer(get, stream_, out.get());
    if (code == 0) return out;
    out->release = nullptr;
    const char* cause = call_producer(stream_->get_last_error, stream_);
    throw IoError(message("the Arrow stream failed with code {}: {}", code, cause == nullptr ? "no message" : cause));
  }

  CStream* stream_;
};

class OneBatch final : public ArrowBatches {
 public:
  explicit OneBatch(ArrowData data) : left_(std::move(data)) { schema = left_.schema; }

  ArrowData next() override { return std::exchange(left_, {}); }

 private:
  ArrowData left_;
};

}  // namespace

std::unique_ptr<ArrowBatches> stream_batches(void* stream) {
  return std::make_unique<StreamBatches>(static_cast<CStream*>(stream));
}

std::unique_ptr<ArrowBatches> one_batch(const void* schema, const void* array, std::shared_ptr<const void> owner) {
  return std::make_unique<OneBatch>(
      ArrowData{{owner, static_cast<const CSchema*>(schema)}, {std::move(owner), static_cast<const CArray*>(array)}});
}

ArrowReader::ArrowReader(std::unique_ptr<ArrowBatches> batches, const FileOptions& options)
    : planned_(std::make_shared<PlannedTable>(options)),
      input_(open_arrow(std::move(batches), "", options)),
      requests_(planned_->locate(*input_, [this](std::size_t position) { return input_->list_length(position); })) {}

ArrowReader::ArrowReader(std::unique_ptr<ArrowBatches> batches, const ArrowRoles& roles)
    : ArrowReader(std::move(batches), FileOptions{.labels = roles.labels,
                                                  .weight = roles.weight,
                                                  .group = roles.group,
                                                  .features = roles.features,
                                                  .ignore = roles.ignore,
                                                  .keep = roles.keep}) {}

std::optional<SharedBatch> ArrowReader::next() {
  const std::optional<BatchView> read = input_->next(requests_);
  if (!read) return std::nullopt;
  return SharedBatch(planned_->batch_of(*read, std::move(input_->memory)));
}

std::vector<SharedBatch> ArrowReader::rest() {
  std::vector<std::pair<BatchView, std::shared_ptr<const void>>> parts;
  while (const std::optional<BatchView> read = input_->next(requests_)) parts.emplace_back(*read, input_->memory);
  const std::vector<ColumnView> no_cells(requests_.size());
  if (parts.empty())
    parts.emplace_back(BatchView{.layout = BatchLayout::columns, .cols = no_cells.size(), .columns = no_cells},
                       nullptr);
  const FileOptions& options = planned_->options();
  for (std::size_t part = 0; part < parts.size() && !options.reference; ++part)
    planned_->note_classes(parts[part].first.columns.subspan(planned_->features(), options.labels.size()));
  planned_->settle_classes();
  std::vector<SharedBatch> batches;
  batches.reserve(parts.size());
  for (const auto& [read, memory] : parts) batches.emplace_back(planned_->batch_of(read, memory));
  planned_->finish();
  return batches;
}

}  // namespace quantbin::detail::files
