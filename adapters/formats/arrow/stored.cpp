// Columns of the formats that store types: Parquet and Feather.

module;
#include <arrow/array/array_dict.h>
#include <arrow/array/array_primitive.h>
#include <arrow/extension_type.h>
#include <map>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "arrays.hpp"
#include "arrow_file.hpp"

module quantbin.arrow;

import quantbin.core;
import quantbin.files;

namespace quantbin::detail::files {
namespace {

using ::arrow::Type;

/// The longest lists that a file without rows is trusted to declare.
constexpr std::size_t most_unread_items = 65'536;

/// Nothing for a type that cannot be a column.
std::optional<CellKind> kind_of(const ::arrow::DataType& type) {
  const Type::type id = type.id();
  if (tick_of(type) != 0) return CellKind::time;
  if (id == Type::BOOL) return CellKind::boolean;
  if (element_type(id) || ::arrow::is_decimal(id)) return CellKind::number;
  if (::arrow::is_base_binary_like(id) || ::arrow::is_binary_view_like(id) || id == Type::FIXED_SIZE_BINARY) {
    return CellKind::text;
  }
  return std::nullopt;
}

/// Of two ordered dictionaries in one batch. Throws `DataError` unless it starts with the other.
const ::arrow::Array& longer_order(const ::arrow::Array& one, const ::arrow::Array& two) {
  if (one.RangeEquals(two, 0, std::min(one.length(), two.length()), 0)) return one.length() < two.length() ? two : one;
  throw DataError("a column is ordered, but its row groups declare different categories; give them all the same");
}

/// Turns one column's Arrow arrays into views, which last until the next. Plain numbers are not copied.
class ColumnDecoder {
 public:
  ColumnDecoder(const CellParser& cell_parser, const ColumnRequest& request)
      : cell_parser_(&cell_parser), kept_(request.kept), cells_(cell_parser, request, true) {}

  /// Borrows the chunks, and may replace them. Gives nothing for a decimal that cannot be kept.
  std::optional<ColumnView> decode(::arrow::ArrayVector& chunks) {
    const ::arrow::DataType& type = value_type(*chunks[0]->type());
    const std::int64_t tick = tick_of(type);
    const std::optional<ElementType> element = element_type(type.id());
    const bool text = kind_of(type) == CellKind::text;
    for (std::shared_ptr<::arrow::Array>& chunk : chunks) {
      if (chunk->type_id() == Type::EXTENSION) chunk = static_cast<const ::arrow::ExtensionArray&>(*chunk).storage();
      if (chunk->type_id() == Type::DICTIONARY && !text) chunk = expanded(*chunk);
    }
    if (chunks[0]->type_id() == Type::DICTIONARY) return from_dictionaries(chunks);
    if (element || chunks[0]->type_id() == Type::BOOL) {
      chunks = {joined(chunks)};
      if (!element) return from_booleans(static_cast<const ::arrow::BooleanArray&>(*chunks[0]));
      const ColumnView view = view_of(*chunks[0], *element);
      return tick > 1 ? nanoseconds_.convert(view, static_cast<double>(tick)) : view;
    }
    texts_.clear();
    decimals_.clear();
    for (const std::shared_ptr<::arrow::Array>& chunk : chunks) {
      // Decimals go through their digits, so that they round exactly as they do from a CSV file.
      const bool decimal = ::arrow::is_decimal(chunk->type_id());
      for (std::int64_t row = 0; row < chunk->length(); ++row) {
        texts_.push_back(decimal && chunk->IsValid(row)
                             ? std::string_view(decimals_.emplace_back(decimal_at(*chunk, row)))
                             : text_at(*chunk, row));
      }
    }
    return cells_.read(texts_, bad_row_);
  }

  /// The row and the text that the last call gave nothing for.
  [[nodiscard]] std::pair<std::size_t, std::string_view> bad_cell() const { return {bad_row_, texts_[bad_row_]}; }

 private:
  ColumnView from_booleans(const ::arrow::BooleanArray& array) {
    truths_.resize(static_cast<std::size_t>(array.length()));
    for (std::size_t row = 0; row < truths_.size(); ++row)
      truths_[row] = array.Value(static_cast<std::int64_t>(row)) ? 1 : 0;
    return {.values = ArrayView::of(truths_),
            .validity = array.null_count() == 0 ? nullptr : array.null_bitmap_data(),
            .validity_offset = static_cast<std::uint64_t>(array.offset())};
  }

  /// Keeps the codes, renumbered to the entries in use. No cell has code 0, which stands for missing here.
  /// An ordered dictionary keeps all its entries, in their order.
  ColumnView from_dictionaries(const ::arrow::ArrayVector& chunks) {
    constexpr std::uint32_t unseen = ~std::uint32_t{0};
    const bool ordered = static_cast<const ::arrow::DictionaryType&>(*chunks[0]->type()).ordered();
    const ::arrow::Array* longest = nullptr;
    texts_.assign(1, "");
    codes_.clear();
    for (const std::shared_ptr<::arrow::Array>& chunk : chunks) {
      const auto& coded = static_cast<const ::arrow::DictionaryArray&>(*chunk);
      const ::arrow::Array& entries = *coded.dictionary();
      const ColumnView indices =
          view_of(*coded.indices(), element_type(coded.indices()->type_id()).value_or(ElementType::i32));
      renumbered_.assign(static_cast<std::size_t>(entries.length()), unseen);
      if (ordered) {
        longest = &longer_order(longest == nullptr ? entries : *longest, entries);
        for (std::size_t index = 0; index < renumbered_.size(); ++index)
          renumbered_[index] = add_entry(text_at(entries, static_cast<std::int64_t>(index)));
      }
      codes_.resize(codes_.size() + indices.values.size);
      const std::span<std::uint32_t> out = std::span(codes_).last(indices.values.size);
      for (std::size_t row = 0; row < out.size(); ++row) {
        if (!indices.is_valid(row)) continue;
        const auto index = indices.values.as<std::uint64_t>(row);
        if (index >= renumbered_.size()) throw FormatError("a dictionary code is out of range");
        if (renumbered_[index] == unseen)
          renumbered_[index] = add_entry(text_at(entries, static_cast<std::int64_t>(index)));
        out[row] = renumbered_[index];
      }
    }
    if (ordered && texts_.size() > 1) texts_[0] = texts_[1];  // It must not pass for the first category.
    ColumnView view{.values = ArrayView::of(codes_), .dictionary = texts_, .ordered = ordered && texts_.size() > 1};
    if (std::ranges::find(codes_, 0U) == codes_.end()) return view;
    validity_.assign((codes_.size() + 7) / 8, 0);
    for (std::size_t row = 0; row < codes_.size(); ++row) {
      validity_[row / 8] |= static_cast<std::uint8_t>((codes_[row] != 0 ? 1U : 0U) << (row % 8));
    }
    view.validity = validity_.data();
    return view;
  }

  std::uint32_t add_entry(std::string_view text) {
    if (text.data() == nullptr || (!kept_ && cell_parser_->is_users_missing(text))) return 0;
    texts_.push_back(text);
    return static_cast<std::uint32_t>(texts_.size() - 1);
  }

  const CellParser* cell_parser_;
  bool kept_;
  CellColumn cells_;
  std::vector<std::string_view> texts_;
  std::deque<std::string> decimals_;
  std::vector<std::int64_t> truths_;
  std::vector<std::uint32_t> codes_;
  std::vector<std::uint32_t> renumbered_;
  std::vector<std::uint8_t> validity_;
  NanosecondColumn nanoseconds_;
  std::size_t bad_row_ = 0;
};

class StoredInput final : public Input {
 public:
  StoredInput(std::unique_ptr<ArrowFile> reader, InputFile file, const FileOptions& options)
      : reader_(std::move(reader)),
        file_(std::move(file)),
        plain_{.missing = options.missing, .batch_bytes = options.batch_bytes},
        cell_parser_(plain_),
        host_(reading_threads(options)) {
    names = reader_->schema->field_names();
    width = names.size();
    read_pandas_metadata(*reader_);
    index_columns = reader_->index_fields;
  }

  void count_types(std::span<const ColumnRequest> columns, std::span<TypeCounts> all_counts) override {
    const auto stored_type = [this](const ColumnRequest& request) {
      return StoredType{checked_kind(request),
                        reader_->categories.contains(names[request.position]) ||
                            reader_->schema->fields()[request.position]->type()->id() == Type::DICTIONARY};
    };
    count_stored_types(columns, all_counts, cell_parser_, stored_type,
                       [this](std::span<const ColumnRequest> texts, std::size_t bytes) { return read(texts, bytes); });
  }

  std::optional<BatchView> next(std::span<const ColumnRequest> requests) override {
    return read(requests, plain_.batch_bytes);
  }

  std::size_t list_length(std::size_t position) override {
    if (item_type(*reader_->schema->fields()[position]->type()) == nullptr) return 0;
    const auto [known, is_new] = list_lengths_.try_emplace(position);
    if (!is_new) return known->second;
    // Even a declared length is read from the rows: a damaged one could call for gigabytes of features.
    reader_->select({&position, 1});
    bool has_rows = false;
    for (::arrow::ArrayVector chunks; reader_->read(host_, piece_bytes, {&chunks, 1}) != 0; has_rows = true) {
      if (const std::optional<OddList> first = find_odd_list(*joined(chunks), -1))
        return known->second = static_cast<std::size_t>(first->length);
    }
    const ::arrow::DataType& type = value_type(*reader_->schema->fields()[position]->type());
    if (type.id() != Type::FIXED_SIZE_LIST) return 0;
    known->second = static_cast<std::size_t>(static_cast<const ::arrow::FixedSizeListType&>(type).list_size());
    if (has_rows || known->second <= most_unread_items) return known->second;
    throw FormatError(message("{}: {} is declared to have lists of {} items, but has no rows to bear that out",
                              file_.path, describe_column(names, position), known->second));
  }

  [[nodiscard]] std::uint64_t position() const override {
    return static_cast<std::uint64_t>(reader_->progress() * static_cast<double>(file_.bytes));
  }

 private:
  /// The type of the cells that are asked for.
  [[nodiscard]] const ::arrow::DataType& type_of(const ColumnRequest& request) const {
    const ::arrow::DataType& type = *reader_->schema->fields()[request.position]->type();
    if (request.list_length == 0) return value_type(type);
    if (const ::arrow::DataType* items = item_type(type)) return *items;
    throw DataError(message("{}: {} holds lists in the first file, but not here", file_.path,
                            describe_column(names, request.position)));
  }

  /// Nothing for the null type, which fits any kind.
  [[nodiscard]] std::optional<CellKind> checked_kind(const ColumnRequest& request) const {
    const ::arrow::DataType& type = type_of(request);
    const std::size_t position = request.position;
    const bool interval = reader_->intervals.contains(names[position]);
    if (!interval && (kind_of(type) || type.id() == Type::NA)) return kind_of(type);
    refuse_type(file_.path, names, position, interval ? "INTERVAL" : type.name(), ::arrow::is_nested(type.id()));
  }

  void start(std::span<const ColumnRequest> requests) {
    std::vector<std::size_t> positions;
    std::map<std::size_t, std::size_t> places;
    for (ColumnRequest request : requests) {
      request.kind = checked_kind(request).value_or(request.kind);
      if (request.kept && ::arrow::is_decimal(type_of(request).id())) request.kind = CellKind::text;
      decoders_.emplace_back(cell_parser_, request);
      const auto [place, is_new] = places.try_emplace(request.position, positions.size());
      if (is_new) positions.push_back(request.position);
      field_of_.push_back(place->second);
    }
    reader_->select(positions);
    fields_.resize(positions.size());
    chunks_.resize(requests.size());
    views_.resize(requests.size());
  }

  /// Joins the chunks of a column of lists, and checks their lengths.
  void check_lists(const ColumnRequest& request, ::arrow::ArrayVector& chunks) const {
    chunks = {joined(chunks)};
    const std::optional<OddList> odd = find_odd_list(*chunks[0], static_cast<std::int64_t>(request.list_length));
    if (!odd) return;
    refuse_list({file_.path, done_ + static_cast<std::uint64_t>(odd->row)}, names, request,
                static_cast<std::size_t>(odd->length));
  }

  std::optional<BatchView> read(std::span<const ColumnRequest> requests, std::size_t bytes) {
    if (!std::exchange(started_, true)) start(requests);
    std::ranges::fill(chunks_, ::arrow::ArrayVector());
    const auto count = static_cast<std::uint64_t>(reader_->read(host_, bytes, fields_));
    if (count == 0) return std::nullopt;
    std::vector<bool> checked(fields_.size());
    for (std::size_t column = 0; column < requests.size(); ++column) {
      if (requests[column].list_length == 0 || checked[field_of_[column]]) continue;
      checked[field_of_[column]] = true;
      check_lists(requests[column], fields_[field_of_[column]]);
    }
    host_.parallel_for(requests.size(), [&](std::size_t column, unsigned) {
      const ColumnRequest& request = requests[column];
      chunks_[column] = fields_[field_of_[column]];
      if (request.list_length != 0)
        chunks_[column] = {elements_of(*chunks_[column][0], static_cast<std::int64_t>(request.element))};
      if (const std::optional<ColumnView> view = decoders_[column].decode(chunks_[column])) {
        views_[column] = *view;
        views_[column].time = time_kind_of(type_of(request));
        return;
      }
      const auto [row, text] = decoders_[column].bad_cell();
      refuse_decimal({file_.path, done_ + row}, names, request.position, text);
    });
    done_ += count;
    return BatchView{.layout = BatchLayout::columns, .rows = count, .cols = views_.size(), .columns = views_};
  }

  std::unique_ptr<ArrowFile> reader_;
  InputFile file_;
  FileOptions plain_;  ///< A text file's marks do not apply here.
  CellParser cell_parser_;
  Host host_;
  bool started_ = false;
  std::uint64_t done_ = 0;
  std::map<std::size_t, std::size_t> list_lengths_;
  std::vector<::arrow::ArrayVector> fields_;  ///< Those that are read, each once.
  std::vector<std::size_t> field_of_;         ///< For each request.
  std::vector<::arrow::ArrayVector> chunks_;  ///< For each request.
  std::vector<ColumnDecoder> decoders_;
  std::vector<ColumnView> views_;
};

}  // namespace

std::unique_ptr<Input> open_stored(const InputFile& file, FileFormat format, const FileOptions& options) {
  return std::make_unique<StoredInput>(
      format == FileFormat::parquet ? open_parquet(file.path) : open_feather(file.path, file.bytes), file, options);
}

}  // namespace quantbin::detail::files
