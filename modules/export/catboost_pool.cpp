// CatBoost's quantized pool is a header, then chunks that each hold some rows of one column, then two Protocol Buffers
// messages that describe the columns and their bins, an index of the chunks, and the places of those four parts.

module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/coded_columns.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

module quantbin.exports;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin {
namespace {

using detail::ByteWriter;

/// As much of the wire format of Protocol Buffers as the pool needs. A map is a repeated message of a key and a value.
class Message {
 public:
  Message& number(std::uint32_t field, std::uint64_t value) { return varint(std::uint64_t{field} * 8).varint(value); }

  Message& text(std::uint32_t field, std::string_view value) {
    varint(std::uint64_t{field} * 8 + 2).varint(value.size()).bytes_ += value;
    return *this;
  }

  Message& entry(std::uint32_t field, std::uint64_t key, std::string_view value) {
    return text(field, Message().number(1, key).text(2, value).bytes());
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  Message& varint(std::uint64_t value) {
    for (; value >= 128; value /= 128) bytes_ += static_cast<char>(128 + value % 128);
    bytes_ += static_cast<char>(value);
    return *this;
  }

  std::string bytes_;
};

enum class PoolColumn : std::uint8_t {
  numeric = 1,
  label = 2,
  weight = 3,
  group_weight = 4,
  baseline = 5,
  group = 8,
  categorical = 9,
};

class PoolWriter {
 public:
  explicit PoolWriter(const detail::File& file) : file_(&file) {
    constexpr std::uint32_t hash_of_version = 0x62ba'f5a0;
    ByteWriter header;
    put_token(header, "CatboostQuantizedPool");
    header.put<std::uint32_t>(1);
    header.put(hash_of_version);
    file.write(0, header.bytes());
  }

  /// The next column of the open page. Returns where its values go.
  std::uint64_t add_chunk(PoolColumn kind, const std::string& name, std::uint64_t rows, std::uint32_t bits) {
    constexpr std::uint64_t prefix_bytes = 28;
    const std::uint64_t bytes = rows * bits / 8;
    if (prefix_bytes + bytes > std::numeric_limits<std::int32_t>::max())
      throw LimitError(
          detail::message("a page of {} rows is too long for CatBoost; save the matrix, and open that", rows));
    if (first_row_ == 0) {
      columns_.text(1, Message().number(1, next_).number(2, static_cast<std::uint64_t>(kind)).bytes());
      columns_.entry(7, next_, name);
      index_.emplace_back();
    }
    if (next_ == index_.size()) throw FormatError("the matrix's pages differ in their metadata");
    const std::uint64_t start = detail::divide_up(end_, 16) * 16;
    ByteWriter& index = index_[next_++];
    index.put(static_cast<std::uint32_t>(prefix_bytes + bytes));
    index.put(start);
    for (const std::uint64_t count : {first_row_, rows}) index.put(static_cast<std::uint32_t>(count));
    // A FlatBuffers table of a width and a vector: the root's offset, the fields' offsets, and then the table.
    ByteWriter prefix;
    prefix.put<std::uint32_t>(12);
    for (const int offset : {8, 12, 8, 4}) prefix.put(static_cast<std::uint16_t>(offset));
    for (const std::uint32_t word : {8U, 8U, bits, static_cast<std::uint32_t>(bytes)}) prefix.put(word);
    file_->write(start, prefix.bytes());
    end_ = start + prefix_bytes + bytes;
    return start + prefix_bytes;
  }

  /// Each of the `count` columns of a row-major table, which may be empty.
  template <class T>
  void add_columns(PoolColumn kind, std::span<const T> values, std::uint64_t count = 1) {
    for (std::uint64_t column = 0; !values.empty() && column < count; ++column) {
      std::vector<T> gathered;
      for (std::uint64_t at = column; count > 1 && at < values.size(); at += count) gathered.push_back(values[at]);
      const std::span<const T> own = count > 1 ? std::span<const T>(gathered) : values;
      file_->write(add_chunk(kind, "", own.size(), 8 * sizeof(T)), std::as_bytes(own));
    }
  }

  void close_page(std::uint64_t rows) {
    first_row_ += rows;
    next_ = 0;
    ++pages_;
  }

  void finish(const Message& schema) {
    columns_.number(2, first_row_);
    // The numbers of three columns of text ids, which must be those of no other column.
    for (std::uint32_t at = 0; at < 3; ++at) columns_.number(4 + at, index_.size() + at);
    ByteWriter tail;
    std::vector<std::uint64_t> starts{header_bytes};
    for (const std::string& bytes : {columns_.bytes(), schema.bytes()}) {
      starts.push_back(end_ + tail.bytes().size());
      tail.put(static_cast<std::uint32_t>(bytes.size()));
      tail.put_bytes(std::as_bytes(std::span(bytes)));
    }
    starts.push_back(end_ + tail.bytes().size());
    tail.put(static_cast<std::uint32_t>(index_.size()));
    for (std::uint32_t column = 0; column < index_.size(); ++column) {
      tail.put(column);
      tail.put(pages_);
      tail.put_bytes(index_[column].bytes());
    }
    for (const std::uint64_t start : starts) tail.put(start);
    put_token(tail, "CatboostQuantizedPoolEnd");
    file_->write(end_, tail.bytes());
  }

 private:
  static constexpr std::uint64_t header_bytes = 48;

  static void put_token(ByteWriter& out, std::string_view token) {
    out.put_bytes(std::as_bytes(std::span(token)));
    out.put<std::uint8_t>(0);
  }

  const detail::File* file_;
  Message columns_;
  std::vector<ByteWriter> index_;  ///< For each column.
  std::uint64_t end_ = header_bytes;
  std::uint64_t first_row_ = 0;
  std::uint32_t pages_ = 0;
  std::uint32_t next_ = 0;
};

/// Whether a raw cell's text or digits tell its category.
bool has_plain_categories(const Cuts& cuts, std::uint32_t feature) {
  if (cuts.pooled(feature) || cuts.time_kind(feature) != TimeKind::none || !cuts.missing(feature).empty() ||
      !cuts.missing_words(feature).empty()) {
    return false;
  }
  const auto is_integer = [](Scalar category) { return category == category.as<std::int64_t>(); };
  return cuts.type(feature).text || (cuts.missing().empty() && std::ranges::all_of(cuts.values(feature), is_integer));
}

std::vector<std::string> category_texts(const Cuts& cuts, std::uint32_t feature) {
  std::vector<std::string> texts;
  if (!has_plain_categories(cuts, feature)) {
    for (const std::uint32_t code : category_codes(cuts, feature)) texts.push_back(std::to_string(code));
  } else if (cuts.type(feature).text) {
    texts.assign(cuts.strings(feature).begin(), cuts.strings(feature).end());
  } else {
    for (const std::int64_t value : cuts.values<std::int64_t>(feature)) texts.push_back(std::to_string(value));
  }
  return texts;
}

/// The features as CatBoost is to have them.
class PoolFeatures {
 public:
  PoolFeatures(const MatrixRef& matrix, const Control& control) {
    const Cuts& cuts = matrix.cuts();
    std::vector<std::uint64_t> counts;
    std::set<std::string> taken;
    for (std::uint32_t f = 0; f < cuts.features(); ++f) {
      std::string name = cuts.names().empty() ? std::to_string(f) : cuts.names()[f];
      if (cuts.kind(f) == FeatureKind::numeric) {
        add_numeric(cuts, f);
      } else {
        if (counts.empty()) {
          const Control stop_only{control.stop};
          detail::Monitor monitor(stop_only, Stage::pack);
          counts = detail::count_pages(cuts, matrix.pages(), monitor);
        }
        add_categorical(cuts, f, std::span(counts).subspan(cuts.offsets()[f], cuts.bins(f)), matrix.rows());
        if (!has_plain_categories(cuts, f)) name += "_code";
      }
      while (name.empty() || !taken.insert(name).second) name += "_" + std::to_string(f);
      names.push_back(std::move(name));
    }
  }

  std::vector<detail::CodedColumn> columns;
  std::vector<std::string> names;
  Message schema;
  BridgeLosses losses;

 private:
  void add_column(std::uint32_t feature, std::vector<std::uint32_t> codes, std::size_t distinct) {
    columns.push_back({{{feature, std::move(codes)}}, distinct <= 256 ? 8U : distinct <= 65'536 ? 16U : 32U});
  }

  /// Missing cells have bin 0, below a border at the lowest float. A value equal to a border is below it.
  void add_numeric(const Cuts& cuts, std::uint32_t feature) {
    constexpr std::uint32_t missing_is_lowest = 1;
    detail::TrainerBins<float> theirs(cuts, feature, losses);
    std::vector<float> borders{std::numeric_limits<float>::lowest()};
    for (const float cut : theirs.cuts) borders.push_back(detail::step(cut, -1));
    if (borders.size() >= 65'536)
      throw LimitError(detail::describe_feature(cuts.names(), feature) +
                       " has over 65,535 bins, too many for CatBoost");
    const std::string_view bytes(reinterpret_cast<const char*>(borders.data()), borders.size() * sizeof(float));
    schema.entry(1, feature, Message().text(1, bytes).number(2, missing_is_lowest).bytes());
    for (std::uint32_t& bin : theirs.bin_of) ++bin;
    theirs.bin_of.push_back(0);
    add_column(feature, std::move(theirs.bin_of), borders.size() + 1);
  }

  /// CatBoost takes a validation set's codes for the training set's, so they follow from the cuts alone. Missing cells
  /// come last, and only if there are any, since the number of categories decides how it treats a feature.
  void add_categorical(const Cuts& cuts, std::uint32_t feature, std::span<const std::uint64_t> counts,
                       std::uint64_t missing) {
    std::unordered_map<std::uint32_t, std::uint32_t> code_of;
    std::vector<std::pair<std::uint32_t, std::uint64_t>> categories;  // Each one's hash and rows.
    const auto add = [&](std::string_view text, std::uint64_t rows) {
      const std::uint32_t hash = detail::catboost_hash(text);
      const auto [found, is_new] = code_of.try_emplace(hash, static_cast<std::uint32_t>(categories.size()));
      if (is_new) categories.emplace_back(hash, 0);
      categories[found->second].second += rows;
      return found->second;
    };
    std::vector<std::uint32_t> codes;
    for (const std::string& text : category_texts(cuts, feature)) {
      missing -= counts[codes.size()];
      codes.push_back(add(text, counts[codes.size()]));
    }
    codes.push_back(missing == 0 ? 0 : add("nan", missing));
    Message table;
    for (std::size_t code = 0; code < categories.size(); ++code)
      table.entry(1, categories[code].first, Message().number(1, code).number(2, categories[code].second).bytes());
    schema.entry(3, feature, table.bytes());
    add_column(feature, std::move(codes), categories.size());
  }
};

/// Groups are numbered afresh, since an id may come back in a matrix that was joined from others.
class PoolMetadata {
 public:
  void add(const Metadata& page, PoolWriter& out) {
    if (!page.label_lower_bounds().empty()) throw UsageError("CatBoost's pool has no place for label bounds");
    out.add_columns<float>(PoolColumn::label, detail::as_floats(page.labels(), "label", "CatBoost"), page.targets());
    if (!page.weights().empty() || !page.group_weights().empty()) {
      out.add_columns<float>(page.weights().empty() ? PoolColumn::group_weight : PoolColumn::weight,
                             detail::as_floats(page.row_weights(), "weight", "CatBoost"));
    }
    out.add_columns(PoolColumn::baseline, page.base_margins(), page.outputs());
    std::vector<std::uint64_t> groups;
    for (std::size_t group = 0; group < page.groups(); ++group) {
      if (groups_ == 0 || group != 0 || last_id_ != page.group_ids()[0]) ++groups_;
      last_id_ = page.group_ids()[group];
      groups.resize(page.group_offsets()[group + 1], groups_ - 1);
    }
    out.add_columns<std::uint64_t>(PoolColumn::group, groups);
  }

 private:
  std::uint64_t groups_ = 0;
  std::int64_t last_id_ = 0;
};

}  // namespace

BridgeLosses save_catboost_pool(const std::string& path, const MatrixRef& matrix, const CatboostPoolOptions& options) {
  if (matrix.rows() == 0 || matrix.rows() > std::numeric_limits<std::uint32_t>::max())
    throw LimitError(detail::message("a CatBoost pool has 1 to 2^32 - 1 rows, but the table has {}", matrix.rows()));
  OutputFile output(path, options.durability);
  const detail::File& file = detail::internals(output);
  PoolFeatures features(matrix, options.control);
  const bool file_names_classes = options.classes.empty() && matrix.label_infos().size() == 1;
  for (const std::string& name : file_names_classes ? matrix.label_infos()[0].classes : options.classes)
    features.schema.text(2, name);
  PoolWriter out(file);
  PoolMetadata metadata;
  detail::Monitor monitor(options.control, Stage::pack, matrix.rows());
  std::uint64_t index = 0;
  for (const auto& page : matrix.pages()) {
    for (std::uint32_t f = 0; f < features.columns.size(); ++f) {
      const PoolColumn kind =
          matrix.cuts().kind(f) == FeatureKind::numeric ? PoolColumn::numeric : PoolColumn::categorical;
      features.columns[f].codes_at = out.add_chunk(kind, features.names[f], page->rows(), features.columns[f].bits);
    }
    detail::DenseColumns(features.columns)
        .add(page->policy(), page->view(),
             [&](const detail::CodedColumn&, std::uint64_t offset, std::span<const std::byte> bytes) {
               file.write(offset, bytes);
             });
    metadata.add(*matrix.metadata_pages()[index++], out);
    out.close_page(page->rows());
    monitor.advance(page->rows());
  }
  out.finish(features.schema);
  output.commit();
  return features.losses;
}

}  // namespace quantbin
