// Quantizes a table as a user of C++ or of C would.
//
//     conformance c++|c files|frames INPUT OUTPUT [NAME VALUE]...
//
// A frame is given as a file that holds an Arrow stream. A name is one of the reading options, or `ref`, `max_bin` or
// `max_categories`. `column` starts one column's settings, which `column/max_bin` and `column/missing` then give.

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <quantbin.h>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

import quantbin;
import quantbin.arrow;

namespace {

namespace qb = quantbin;

struct Column {
  const char* name;
  std::uint32_t max_bin = 0;
  std::vector<const char*> missing{};
};

struct Job {
  bool is_frame;
  const char* input;
  const char* output;
  const char* ref = nullptr;
  std::uint32_t max_bin = 256;
  std::uint32_t max_categories = 0;
  std::vector<const char*> reading{};
  std::vector<Column> columns{};
};

Job job_of(std::span<char*> words) {
  Job job{std::string(words[2]) == "frames", words[3], words[4]};
  for (std::size_t at = 5; at + 1 < words.size(); at += 2) {
    const std::string name = words[at];
    const char* value = words[at + 1];
    const auto number = [&] { return static_cast<std::uint32_t>(std::stoul(value)); };
    if (name == "ref") {
      job.ref = value;
    } else if (name == "max_bin" || name == "max_categories") {
      (name == "max_bin" ? job.max_bin : job.max_categories) = number();
    } else if (name == "column") {
      job.columns.push_back({value});
    } else if (name == "column/max_bin") {
      job.columns.back().max_bin = number();
    } else if (name == "column/missing") {
      job.columns.back().missing.push_back(value);
    } else {
      job.reading.insert(job.reading.end(), {words[at], value});
    }
  }
  return job;
}

/// Returns `read(stream)`, and releases the stream before the table is used.
template <class Read>
auto with_stream(const char* path, const Read& read) {
  ArrowArrayStream stream{};
  const auto reader = arrow::ipc::RecordBatchStreamReader::Open(arrow::io::ReadableFile::Open(path).ValueOrDie());
  if (!arrow::ExportRecordBatchReader(reader.ValueOrDie(), &stream).ok()) throw std::runtime_error("no stream");
  auto table = read(stream);
  stream.release(&stream);
  return table;
}

void through_cpp(const Job& job) {
  qb::FileOptions options;
  for (std::size_t at = 0; at < job.reading.size(); at += 2) options.set(job.reading[at], job.reading[at + 1]);
  for (const Column& own : job.columns)
    options.columns.push_back(
        {own.name, {.max_bin = own.max_bin, .missing_words = {own.missing.begin(), own.missing.end()}}});
  if (job.ref != nullptr) options.reference = qb::load_cuts(job.ref);
  const auto quantize = [&](auto&& table) {
    const qb::StoreOptions store{.path = job.output, .labels = table.labels()};
    const qb::Options settings{.max_bin = job.max_bin, .max_categories = job.max_categories};
    return options.reference ? qb::quantize_paged(table, store, *options.reference)
                             : qb::quantize_paged(table, store, settings);
  };
  if (job.is_frame) {
    quantize(with_stream(job.input, [&](ArrowArrayStream& stream) { return qb::ArrowTable(stream, options); }));
  } else {
    quantize(qb::open_files({job.input}, options));
  }
}

void check(qb_status status) {
  if (status != QB_OK) throw std::runtime_error(qb_last_error());
}

void through_c(Job job) {
  std::vector<const char*> names;
  std::vector<qb_feature_options> settings;
  for (const Column& own : job.columns) {
    names.push_back(own.name);
    qb_feature_options& its = settings.emplace_back(QB_INIT(qb_feature_options));
    its.max_bin = own.max_bin;
    its.missing_words = own.missing.data();
    its.missing_word_count = static_cast<std::uint32_t>(own.missing.size());
  }
  qb_cuts* reference = nullptr;
  if (job.ref != nullptr) {
    const auto bytes = qb::to_bytes(qb::load_cuts(job.ref));
    check(qb_cuts_from_bytes(bytes.data(), bytes.size(), &reference));
  }
  job.reading.push_back(nullptr);
  qb_table_options reading = QB_INIT(qb_table_options);
  reading.reading = job.reading.data();
  reading.reference = reference;
  reading.columns = names.data();
  reading.settings = settings.data();
  reading.column_count = static_cast<std::uint32_t>(names.size());
  qb_table* table = nullptr;
  check(job.is_frame
            ? with_stream(job.input,
                          [&](ArrowArrayStream& stream) { return qb_table_from_arrow(&stream, &reading, &table); })
            : qb_table_open(&job.input, 1, &reading, &table));
  qb_source source = QB_INIT(qb_source);
  check(qb_table_get_source(table, &source));
  qb_options options = QB_INIT(qb_options);
  options.reference = reference;
  options.max_bin = reference == nullptr ? job.max_bin : 0;
  options.max_categories = job.max_categories;
  qb_store_options store = QB_INIT(qb_store_options);
  store.path = job.output;
  qb_paged* paged = nullptr;
  check(qb_paged_create(&source, &options, &store, &paged));
  qb_paged_free(paged);
  qb_table_free(table);
  qb_cuts_free(reference);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 5) throw std::runtime_error("usage: conformance c++|c files|frames INPUT OUTPUT [NAME VALUE]...");
    const Job job = job_of({argv, static_cast<std::size_t>(argc)});
    std::string(argv[1]) == "c" ? through_c(job) : through_cpp(job);
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
