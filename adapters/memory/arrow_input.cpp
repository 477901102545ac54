// Arrow's record batches as a table's columns. Frames, Parquet and Feather all come this way.

module;
#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <quantbin/api/arrow_batches.hpp>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pandas_metadata.hpp"

module quantbin.frames;

import quantbin.core;
import quantbin.files;
import :arrow_column;

namespace quantbin::detail::files {
namespace {

/// The longest lists that a table without rows is trusted to declare.
constexpr std::size_t most_unread_items = 65'536;

/// Converting fewer cells than this does not repay waking other threads.
constexpr std::uint64_t least_parallel_cells = 1U << 16U;

bool is_null(const CSchema& schema) { return std::string_view(schema.format) == "n"; }

bool holds_lists(const CSchema& schema) {
  const std::string_view format = schema.format;
  return (format == "+l" || format == "+L" || format.starts_with("+w:")) && schema.n_children == 1;
}

/// For lists of fixed size; otherwise 0.
std::uint32_t fixed_length(std::string_view format) {
  std::uint32_t length = 0;
  if (format.starts_with("+w:")) std::from_chars(format.data() + 3, format.data() + format.size(), length);
  return length;
}

std::string type_name(const CSchema& schema) {
  const std::string_view format = (schema.dictionary == nullptr ? schema : *schema.dictionary).format;
  if (format.starts_with("ti")) return "unsupported type interval";
  if (format == "+s") return "nested type struct";
  if (format == "+m") return "nested type map";
  return holds_lists(schema) ? "nested type list" : "unsupported type " + quote(format);
}

/// Where each list lies among the items of its column.
class Lists {
 public:
  explicit Lists(const ArrowRows& lists)
      : validity(lists.validity()), rows_(lists), fixed_(fixed_length(lists.format)) {
    if (lists.format[1] == 'w') return;
    const auto type = lists.format == "+l" ? ElementType::i32 : ElementType::i64;
    offsets_ = {lists.buffer(1, lists.rows != 0), lists.first + lists.rows + 1,
                static_cast<std::int64_t>(size_of(type)), type};
  }

  /// Rows count from the first that is read, up to their number.
  [[nodiscard]] std::uint64_t start(std::uint64_t row) const {
    if (rows_.rows == 0) return 0;
    return offsets_.empty() ? (rows_.first + row) * fixed_ : offsets_.as<std::uint64_t>(rows_.first + row);
  }

  [[nodiscard]] std::uint64_t length(std::uint64_t row) const {
    if (start(row + 1) < start(row)) refuse_malformed(rows_.name, "the offsets of its lists fall");
    return start(row + 1) - start(row);
  }

  [[nodiscard]] ArrowRows items() const { return {rows_, 0, start(0), start(rows_.rows) - start(0)}; }

  ColumnView validity;

 private:
  ArrowRows rows_;
  std::uint64_t fixed_;
  ArrayView offsets_;
};

/// A column of lists, all of one length.
struct ListColumn {
  ColumnView items;
  ColumnView starts;  ///< Of each row among the items, with the lists' validity.
  bool evenly_spaced = true;

  [[nodiscard]] ColumnView element(const ColumnRequest& request, Arena& arena) const {
    if (!evenly_spaced || starts.validity != nullptr || items.validity != nullptr || items.values.empty())
      return gather(items, starts, request.element, arena);
    ColumnView column = items;
    column.values = {items.values.address(request.element), starts.values.size,
                     items.values.stride * static_cast<std::int64_t>(request.list_length), items.values.type};
    return column;
  }
};

class ArrowInput final : public Input {
 public:
  ArrowInput(std::unique_ptr<ArrowBatches> batches, const std::string& path, const FileOptions& options)
      : batches_(std::move(batches)),
        path_(path.empty() ? table_in_memory : path),
        plain_{.missing = options.missing, .batch_bytes = options.batch_bytes},
        host_(reading_threads(options)) {
    const CSchema& schema = checked_schema(batches_->schema.get());
    in_memory = path.empty();
    is_table_ = std::string_view(schema.format) == "+s";
    width = is_table_ ? static_cast<std::size_t>(std::max<std::int64_t>(schema.n_children, 0)) : 1;
    PandasColumns pandas = pandas_columns(schema.metadata);
    categories_ = std::move(pandas.categories);
    names.reserve(width);
    for (std::size_t position = 0; position < width; ++position) {
      const char* name = field(position).name;
      if (pandas.index.contains(names.emplace_back(name == nullptr ? "" : name))) index_columns.push_back(position);
    }
    if (in_memory && std::ranges::count(names, "") == std::ssize(names)) names.clear();
  }

  void count_types(std::span<const ColumnRequest> columns, std::span<TypeCounts> all_counts) override {
    std::vector<ColumnRequest> sampled;
    std::vector<TypeCounts*> sampled_counts;
    for (std::size_t column = 0; column < columns.size(); ++column) {
      TypeCounts& counts = all_counts[column];
      if (counts.settled()) continue;
      const CSchema& type = checked_type(field(columns[column].position), columns[column]);
      if (is_null(type)) continue;  // It fits any kind.
      counts.stored_as_categories =
          type.dictionary != nullptr || categories_.contains(name_of(columns[column].position));
      // Text is sampled for the warnings about it, and a dictionary because one of numbers may be read as text.
      if (arrow_kind(type, columns[column]) != CellKind::text && type.dictionary == nullptr) {
        counts.declared = arrow_kind(type, columns[column]);
      } else {
        sampled.push_back(columns[column]);
        sampled_counts.push_back(&counts);
      }
    }
    if (sampled.empty()) return;
    plain_.batch_bytes = 16 * TypeCounts::sample_size * sampled.size();
    const std::optional<BatchView> sample = next(sampled);
    const CellParser parser(plain_);
    for (std::size_t column = 0; column < sampled.size(); ++column) {
      const ColumnView cells = sample ? sample->columns[column] : ColumnView();
      for (std::uint64_t row = 0; cells.holds_text() && row < cells.values.size; ++row) {
        if (cells.is_valid(row)) parser.count(text_at(cells, row), *sampled_counts[column]);
      }
      const CSchema& type = checked_type(field(sampled[column].position), sampled[column]);
      sampled_counts[column]->declared = cells.holds_text() ? CellKind::text : arrow_kind(type, sampled[column]);
    }
  }

  std::optional<BatchView> next(std::span<const ColumnRequest> requests) override {
    if (!std::exchange(started_, true)) start(requests);
    memory.reset();
    const ArrowData data = peeked_.empty() ? batches_->next() : peeked_.front();
    if (!peeked_.empty()) peeked_.pop_front();
    if (!data.array) return std::nullopt;
    const ArrowRows table(data.schema.get(), data.array.get(), "");
    const ColumnView whole_rows = is_table_ ? table.validity() : ColumnView();
    const auto owned = std::make_shared<Arena>(Arena{{data.schema, data.array}});
    const auto views = owned->make<ColumnView>(requests.size());
    const auto arenas = owned->make<Arena>(requests.size());
    std::map<std::size_t, ListColumn> lists;
    for (const ColumnRequest& request : requests) {
      if (request.list_length != 0 && holds_lists(field(request.position)) && !lists.contains(request.position))
        lists[request.position] = read_lists(column_of(table, request.position), request, *owned);
    }
    const auto convert = [&](std::size_t at, unsigned) {
      const ColumnRequest& request = requests[at];
      ColumnView& view = views[at];
      view = !lists.contains(request.position) ? read(column_of(table, request.position), request, arenas[at])
                                               : lists.at(request.position).element(request, arenas[at]);
      // Parquet's decoders give INT96 timestamps that int64 does not reach as plain doubles.
      if (std::string_view(field(request.position).format).starts_with("ts")) view.time = TimeKind::instant;
      if (whole_rows.validity != nullptr)
        arenas[at].mask(view, [&](std::uint64_t row) { return whole_rows.is_valid(row); });
      // A file's text is coded here, where columns are read in parallel, and so that it can be cached.
      if (!in_memory && view.values.type == ElementType::string)
        view = read_text(view, {.kind = CellKind::text}, "", {}, arenas[at]);
    };
    const bool in_parallel = converts_ && table.rows * requests.size() >= least_parallel_cells;
    if (in_parallel) host_.parallel_for(requests.size(), convert);
    for (std::size_t at = 0; !in_parallel && at < requests.size(); ++at) convert(at, 0);
    memory = owned;
    done_ += table.rows;
    return BatchView{.layout = BatchLayout::columns, .rows = table.rows, .cols = views.size(), .columns = views};
  }

  /// Even a declared length is read from the rows: a damaged one could call for gigabytes of features.
  std::size_t list_length(std::size_t position) override {
    if (!holds_lists(field(position))) return is_null(field(position)) ? nowhere : 0;
    const auto [known, is_new] = list_lengths_.try_emplace(position);
    if (!is_new) return known->second;
    const bool is_selected = batches_->select({&position, 1}, piece_bytes);
    places_.resize(width);
    places_[position] = is_selected ? 0 : position;
    bool has_rows = false;
    for (std::size_t at = 0;; ++at) {
      if (!is_selected && at == peeked_.size()) peeked_.push_back(batches_->next());
      const ArrowData data = is_selected ? batches_->next() : peeked_[at];
      if (!data.array) break;
      const ArrowRows cells = column_of({data.schema.get(), data.array.get(), ""}, position);
      const Lists lists(cells);
      has_rows = has_rows || lists.items().rows != 0;
      for (std::uint64_t row = 0; row < cells.rows; ++row) {
        if (lists.validity.is_valid(row) && lists.length(row) <= lists.items().rows)
          return known->second = lists.length(row);
      }
    }
    known->second = fixed_length(field(position).format);
    if (known->second == 0) return known->second = nowhere;
    if (known->second <= most_unread_items || (has_rows && known->second <= max_features)) return known->second;
    throw FormatError(message("{}: {} is declared to have lists of {} items, but has no rows to bear that out", path_,
                              describe_column(names, position), known->second));
  }

  [[nodiscard]] std::uint64_t position() const override { return batches_->position(); }

 private:
  [[nodiscard]] const CSchema& field(std::size_t at) const {
    return is_table_ ? checked_schema(batches_->schema->children[at]) : *batches_->schema;
  }

  [[nodiscard]] const std::string& name_of(std::size_t at) const {
    static const std::string none;
    return names.empty() ? none : names[at];
  }

  /// The type of the cells that are asked for.
  const CSchema& checked_type(const CSchema& column, const ColumnRequest& request) const {
    if (is_null(column)) return column;
    if (request.list_length != 0 && !holds_lists(column)) {
      throw DataError(message("{}: {} holds lists in the first part, but not here", path_,
                              describe_column(names, request.position)));
    }
    if (request.list_length == 0 && holds_lists(column)) {
      throw DataError(
          message("{}: {} holds lists, but the first part has none with items, so their length is unknown; put a part "
                  "with some first, or leave it out with `ignore = {}`",
                  path_, describe_column(names, request.position), quote(name_of(request.position))));
    }
    const CSchema& type = request.list_length == 0 ? column : checked_schema(column.children[0]);
    if (arrow_kind(type, request)) return type;
    throw DataError(message("{}: {} has the {}; store it as plain numbers or text, or leave it out with `ignore = {}`",
                            path_, describe_column(names, request.position), type_name(type),
                            quote(name_of(request.position))));
  }

  void start(std::span<const ColumnRequest> requests) {
    std::vector<std::size_t> positions;
    places_.assign(width, nowhere);
    for (const ColumnRequest& request : requests) {
      const CSchema& type = checked_type(field(request.position), request);
      converts_ = converts_ || arrow_kind(type, request) != CellKind::number || request.list_length != 0 ||
                  type.dictionary != nullptr || type.format[0] == 'd';
      if (places_[request.position] != nowhere) continue;
      places_[request.position] = positions.size();
      positions.push_back(request.position);
    }
    if (batches_->select(positions, plain_.batch_bytes)) return;
    for (const std::size_t position : positions) places_[position] = position;
  }

  [[nodiscard]] ArrowRows column_of(ArrowRows table, std::size_t at) const {
    table.name = name_of(at);
    if (!is_table_) return table;
    const auto child = static_cast<std::int64_t>(places_.at(at));
    if (child >= table.array->n_children) refuse_malformed(table.name, "a batch lacks it");
    return {table, child, table.first, table.rows};
  }

  ColumnView read(const ArrowRows& cells, const ColumnRequest& request, Arena& arena) const {
    return read_arrow_column(cells, request, {path_, done_}, arena,
                             in_memory && request.list_length == 0 ? &host_ : nullptr);
  }

  ListColumn read_lists(const ArrowRows& cells, const ColumnRequest& request, Arena& arena) const {
    const Lists lists(cells);
    ListColumn column{read(lists.items(), request, arena), lists.validity};
    const auto starts = arena.make<std::uint64_t>(cells.rows);
    for (std::uint64_t row = 0; row < cells.rows; ++row) {
      starts[row] = lists.start(row) - lists.start(0);
      if (lists.length(row) == request.list_length) continue;
      column.evenly_spaced = false;
      if (!lists.validity.is_valid(row)) continue;
      throw DataError(
          message("{}, row {}, {}: its list has {} items, but the first has {}; only lists of one length are features, "
                  "so pad them, or leave the column out with `ignore = {}`",
                  path_, done_ + row, describe_column(names, request.position), lists.length(row), request.list_length,
                  quote(cells.name)));
    }
    column.starts.values = ArrayView::of(starts);
    return column;
  }

  std::unique_ptr<ArrowBatches> batches_;
  std::string path_;
  FileOptions plain_;  ///< A text file's marks do not apply here.
  Host host_;
  bool is_table_ = false;  ///< Otherwise it is one column.
  std::set<std::string> categories_;
  std::map<std::size_t, std::size_t> list_lengths_;
  std::deque<ArrowData> peeked_;  ///< A stream's batches that were read for the lengths of its lists.
  bool started_ = false;
  bool converts_ = false;            ///< Whether any column takes work for each row.
  std::vector<std::size_t> places_;  ///< Where each column that is read is in a batch.
  std::uint64_t done_ = 0;
};

}  // namespace

std::unique_ptr<Input> open_arrow(std::unique_ptr<ArrowBatches> batches, const std::string& path,
                                  const FileOptions& options) {
  return std::make_unique<ArrowInput>(std::move(batches), path, options);
}

}  // namespace quantbin::detail::files
