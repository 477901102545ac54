#include "boundary.hpp"

using namespace quantbin;
using namespace quantbin::capi;

struct qb_table {
  std::variant<FileSource, ArrowTable> rows;
  std::vector<LabelInfo> labels = std::visit([](const auto& own) { return own.labels(); }, rows);
  std::size_t next = 0;          ///< An Arrow table's batch.
  std::exception_ptr failure{};  ///< Of starting a pass. The next batch reports it, as that keeps its type.

  std::optional<BatchView> next_batch() {
    if (failure) std::rethrow_exception(failure);
    if (auto* files = std::get_if<FileSource>(&rows)) {
      const std::optional<FileBatch> batch = files->next();
      return batch ? std::optional(batch->view()) : std::nullopt;
    }
    const ArrowTable& held = std::get<ArrowTable>(rows);
    return held.begin() + next == held.end() ? std::nullopt : std::optional(held.begin()[next++].view());
  }
};

namespace {

FileOptions file_options(const qb_table_options* options) {
  const qb_table_options given = read_options(options, "options");
  FileOptions result{.threads = given.threads};
  for (const char* const* pair = given.reading; pair != nullptr && *pair != nullptr; pair += 2)
    result.set(pair[0], &required(pair[1], "an option's value"));
  if (given.reference != nullptr) result.reference = given.reference->cuts;
  if (given.warn != nullptr)
    result.warn = [given](const std::string& text) { given.warn(given.warn_user, text.c_str()); };
  const std::vector<std::string> columns = copy_strings(given.columns, given.column_count, "columns");
  for (const FeatureOptions& own : feature_options(given.settings, given.column_count))
    result.columns.push_back({columns[result.columns.size()], own});
  return result;
}

int reset_table(void* user) {
  qb_table& table = *static_cast<qb_table*>(user);
  table.next = 0;
  table.failure = nullptr;
  try {
    if (auto* files = std::get_if<FileSource>(&table.rows)) files->reset();
  } catch (...) {
    table.failure = std::current_exception();
  }
  return 0;
}

int next_of_table(void* user, qb_batch* batch) {
  try {
    const std::optional<BatchView> view = static_cast<qb_table*>(user)->next_batch();
    if (!view) return 0;
    batch->described = *view;
    batch->layout = view->layout;
    batch->columns.assign(view->columns.begin(), view->columns.end());
    batch->names.assign(view->names.begin(), view->names.end());
    return 1;
  } catch (...) {
    batch->failure = std::current_exception();
    return -1;
  }
}

}  // namespace

bool CallbackSource::is_table() const { return calls_.next == next_of_table; }

Options CallbackSource::complete(Options options) const {
  if (!is_table()) return options;
  return std::visit([&](const auto& own) { return own.complete(options); }, static_cast<qb_table*>(calls_.user)->rows);
}

std::vector<LabelInfo> CallbackSource::labels() const {
  return is_table() ? static_cast<qb_table*>(calls_.user)->labels : std::vector<LabelInfo>();
}

qb_status qb_table_open(const char* const* paths, uint64_t count, const qb_table_options* options, qb_table** out) {
  return create(out, [&] { return open_table(copy_strings(paths, count, "paths"), file_options(options)); });
}

qb_status qb_table_from_arrow(ArrowArrayStream* stream, const qb_table_options* options, qb_table** out) {
  return create(out, [&] {
    return ArrowTable(required(reinterpret_cast<detail::CStream*>(stream), "stream"), file_options(options));
  });
}

qb_status qb_table_get_source(qb_table* table, qb_source* out) {
  return guard([&] { write_struct(out, {0, &required(table, "table"), reset_table, next_of_table}); });
}

qb_status qb_table_get_class(const qb_table* table, uint32_t label, uint32_t number, const char** out) {
  return guard([&] {
    const std::vector<LabelInfo>& labels = required(table, "table").labels;
    const bool exists = label < labels.size() && number < labels[label].classes.size();
    required(out, "out") = exists ? labels[label].classes[number].c_str() : nullptr;
  });
}

void qb_table_free(qb_table* table) { delete table; }
