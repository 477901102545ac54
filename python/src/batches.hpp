#pragma once

// Batches over Python's memory.

namespace bindings {

// Arrow's C data and stream interfaces, whose layout is fixed by their specification.

struct ArrowSchema {
  const char *format, *name, *metadata;
  std::int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

/// The categories of a text column, converted once for all the batches that share them.
struct Dictionary {
  struct Texts {
    std::vector<std::string> strings;
    std::vector<std::string_view> views;
  };

  Dictionary(const nb::iterable& categories, bool is_ordered) : ordered(is_ordered) {
    texts->strings = from_texts(categories);
    texts->views.assign(texts->strings.begin(), texts->strings.end());
  }

  std::shared_ptr<Texts> texts = std::make_shared<Texts>();
  bool ordered;
};

/// Some rows, with whatever keeps their memory alive. It may be copied and destroyed without the GIL.
class Batch {
 public:
  Batch() = default;
  explicit Batch(const qb::BatchView& view) : view_(view), columns_(view.columns.begin(), view.columns.end()) {}

  [[nodiscard]] qb::BatchView view() const {
    qb::BatchView view = view_;
    view.columns = columns_;
    if (names_) view.names = *names_;
    return view;
  }

  /// The CUDA device that holds it, or -1.
  [[nodiscard]] int device() const { return device_; }

  template <class T>
  const T& keep(T owner) {
    auto kept = std::make_shared<const T>(std::move(owner));
    owners_.push_back(kept);
    return *kept;
  }

  static Batch dense(const Array& array) {
    const qb::MatrixView cells = matrix_of(array);
    Batch batch({.rows = cells.first_column.size, .cols = cells.columns, .dense = cells});
    batch.device_ = device_of(array);
    batch.view_.space = batch.device_ < 0 ? qb::MemorySpace::host : qb::MemorySpace::device;
    batch.keep(array);
    return batch;
  }

  static Batch sparse(const Array& offsets, const Array& indices, const Array& values, std::uint64_t cols) {
    Batch batch({.layout = qb::BatchLayout::sparse, .rows = offsets.size() - 1, .cols = cols});
    batch.view_.sparse = {batch.borrow(offsets).first_column, batch.borrow(indices).first_column,
                          batch.borrow(values).first_column};
    return batch;
  }

  /// `validity` has a bit for each row. With a dictionary, the values are positions in it.
  static Batch column(const Array& values, const std::optional<Array>& validity, const Dictionary* dictionary,
                      bool categorical, const std::string& time) {
    Batch batch({.layout = qb::BatchLayout::columns, .rows = values.size(), .cols = 1});
    qb::ColumnView column{.values = batch.borrow(values).first_column, .categorical = categorical};
    column.time = to_time_kind(time);
    if (validity) column.validity = static_cast<const std::uint8_t*>(batch.borrow(*validity).first_column.data);
    if (dictionary != nullptr) {
      column.dictionary = batch.keep(dictionary->texts)->views;
      column.ordered = dictionary->ordered;
    }
    batch.columns_ = {column};
    return batch;
  }

  /// Columns of these batches, each given as the batch and the position in it.
  static Batch join(const std::vector<std::pair<const Batch*, std::uint64_t>>& picks) {
    if (picks.empty()) throw qb::DataError("the table has no columns left to be features");
    const Batch& first = *picks.front().first;
    Batch batch({.layout = qb::BatchLayout::columns,
                 .space = first.view_.space,
                 .rows = first.view_.rows,
                 .cols = picks.size()});
    batch.device_ = first.device_;
    for (const Batch* last = nullptr; const auto& [part, position] : picks) {
      batch.columns_.push_back(part->column_at(position));
      if (std::exchange(last, part) != part)
        batch.owners_.insert(batch.owners_.end(), part->owners_.begin(), part->owners_.end());
    }
    return batch;
  }

  /// Some rows of a sparse batch, without their labels and weights.
  [[nodiscard]] Batch sparse_rows(std::uint64_t first, std::uint64_t count) const {
    if (view_.layout != qb::BatchLayout::sparse || first > view_.rows)
      throw qb::UsageError("the batch has no such sparse rows");
    Batch part = *this;
    part.view_.rows = std::min(count, view_.rows - first);
    part.view_.sparse.offsets = view_.sparse.offsets.slice(first, part.view_.rows + 1);
    part.view_.row_data = {};
    return part;
  }

  void set_names(const nb::iterable& names) {
    names_ = std::make_shared<const std::vector<std::string>>(from_texts(names));
  }

  /// Keeps these columns of a host batch that this one was joined from.
  void set_kept(const Batch& whole, const std::vector<std::uint64_t>& positions, const nb::iterable& names) {
    if (device_ >= 0) throw qb::UsageError("a column on a GPU cannot be kept");
    const std::vector<std::string>& titles = keep(from_texts(names));
    std::vector<qb::KeptColumnView> kept(positions.size());
    for (std::size_t i = 0; i < kept.size(); ++i) kept[i] = {titles.at(i), whole.column_at(positions[i])};
    view_.kept = keep(std::move(kept));
  }

  void set_rows(const std::optional<Array>& labels, const std::optional<Array>& weights,
                const std::optional<Array>& groups, const std::optional<Array>& base_margins) {
    qb::RowData& data = view_.row_data;
    if (labels) data.labels = borrow(*labels);
    if (weights) data.weights = borrow(*weights).first_column;
    if (groups) data.groups = borrow(*groups).first_column;
    if (base_margins) data.base_margins = borrow(*base_margins);
  }

  /// A host column as float64 with NaN for nulls, or as 64-bit integers if `exact` and it has only those. Nothing for
  /// text.
  [[nodiscard]] nb::object numbers(std::uint64_t position, bool exact) const {
    const qb::ColumnView column = column_at(position);
    if (device_ >= 0) throw qb::UsageError("a column on a GPU cannot be read here; give it as an array of its own");
    if (column.holds_text()) return nb::none();
    const auto convert = [&]<class T>(T missing) {
      std::vector<T> values(view_.rows);
      for (std::uint64_t row = 0; row < values.size(); ++row)
        values[row] = column.is_valid(row) ? column.values.as<T>(row) : missing;
      return to_array(std::move(values));
    };
    bool whole = exact && column.values.type >= qb::ElementType::i8 && column.values.type <= qb::ElementType::u64;
    for (std::uint64_t row = 0; whole && row < view_.rows; ++row) whole = column.is_valid(row);
    if (!whole) return convert(std::numeric_limits<double>::quiet_NaN());
    return column.values.type == qb::ElementType::u64 ? convert(std::uint64_t{0}) : convert(std::int64_t{0});
  }

  /// A text column as each row's position among its distinct strings, or -1 for a null, and those strings.
  [[nodiscard]] nb::tuple factorize(std::uint64_t position) const {
    const qb::ColumnView column = column_at(position);
    if (!column.holds_text()) throw qb::UsageError("the column holds no text");
    const auto text_at = [&](std::uint64_t row) {
      if (column.dictionary.empty()) return column.values.at<std::string_view>(row);
      const auto code = column.values.as<std::int64_t>(row);
      if (code < 0 || code >= std::ssize(column.dictionary)) throw qb::DataError("a code is outside its dictionary");
      return column.dictionary[static_cast<std::size_t>(code)];
    };
    std::unordered_map<std::string_view, std::int64_t> places;
    nb::list texts;
    std::vector<std::int64_t> codes(view_.rows, -1);
    for (std::uint64_t row = 0; row < codes.size(); ++row) {
      if (!column.is_valid(row)) continue;
      const auto [entry, is_new] = places.try_emplace(text_at(row), std::ssize(places));
      if (is_new) texts.append(to_text(entry->first));
      codes[row] = entry->second;
    }
    return nb::make_tuple(to_array(std::move(codes)), texts);
  }

  [[nodiscard]] qb::ColumnView column_at(std::uint64_t position) const {
    if (view_.layout == qb::BatchLayout::sparse || position >= view_.cols)
      throw qb::UsageError("the batch has no such column");
    return view().column(position);
  }

 private:
  qb::MatrixView borrow(const Array& array) {
    if (device_of(array) >= 0 && device_of(array) != device_)
      throw qb::UsageError("labels, weights and groups must be in host memory, or on the same device as their rows");
    return matrix_of(keep(array));
  }

  qb::BatchView view_;
  std::vector<qb::ColumnView> columns_;
  std::shared_ptr<const std::vector<std::string>> names_;
  std::vector<std::shared_ptr<const void>> owners_;
  int device_ = -1;
};

/// The stream in a capsule of Arrow's PyCapsule interface, which releases it.
class ArrowStream {
 public:
  explicit ArrowStream(nb::capsule capsule)
      : capsule_(std::move(capsule)),
        stream_(static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule_.ptr(), "arrow_array_stream"))) {
    if (stream_ == nullptr) throw nb::python_error();
    ArrowSchema schema{};
    if (stream_->release == nullptr || stream_->get_schema(stream_, &schema) != 0)
      throw qb::IoError("the Arrow stream has no schema; has it been read already?");
    is_table_ = std::string_view(schema.format) == "+s";
    for (std::int64_t i = 0; is_table_ && i < schema.n_children; ++i) add_names(*schema.children[i]);
    if (!is_table_) width_ = std::max<std::size_t>(list_size(schema), 1);
    index_ = qb::pandas_index_columns(schema.metadata);
    schema.release(&schema);
  }

  /// Each element of a fixed-size list is a column.
  [[nodiscard]] std::size_t width() const { return is_table_ ? names_.size() : width_; }

  /// Nothing for a lone column.
  [[nodiscard]] nb::object names() const { return is_table_ ? to_texts(names_) : nb::none(); }

  /// The columns that hold a pandas frame's index.
  [[nodiscard]] nb::list index() const { return to_texts(index_); }

  /// Names `ArrowRoles::text`, before the first `next`.
  void read_as_text(const nb::iterable& columns) { text_ = from_texts(columns); }

  /// The named columns, which are the same on every call, or else all but the index.
  std::optional<Batch> next(const nb::iterable& columns) {
    if (!reader_) reader_.emplace(*stream_, qb::ArrowRoles{.features = from_texts(columns), .text = text_});
    const nb::gil_scoped_release released;
    std::optional<qb::SharedBatch> read = reader_->next();
    if (!read) return std::nullopt;
    Batch batch(read->view());
    batch.keep(std::move(*read));
    return batch;
  }

 private:
  /// 0 unless it is of fixed-size lists.
  static std::size_t list_size(const ArrowSchema& column) {
    return std::string_view(column.format).starts_with("+w:") ? std::strtoul(column.format + 3, nullptr, 10) : 0;
  }

  void add_names(const ArrowSchema& column) {
    const std::string name = column.name == nullptr ? "" : column.name;
    if (list_size(column) == 0) names_.push_back(name);
    for (std::size_t at = 0; at < list_size(column); ++at) names_.push_back(name + '[' + std::to_string(at) + ']');
  }

  nb::capsule capsule_;
  ArrowArrayStream* stream_;
  bool is_table_ = false;
  std::size_t width_ = 0;  ///< Of a lone column.
  std::vector<std::string> names_;
  std::vector<std::string> index_;
  std::vector<std::string> text_;
  std::optional<qb::ArrowStreamReader<ArrowArrayStream>> reader_;
};

/// A DLPack capsule over memory that `owner` keeps alive on a CUDA device. `kind` is NumPy's letter for the type, and
/// strides count elements.
inline Array cuda_array(nb::handle owner, std::uintptr_t address, const std::vector<std::size_t>& shape,
                        const std::vector<std::int64_t>& strides, char kind, std::uint8_t bits, int device) {
  using Code = nb::dlpack::dtype_code;
  const Code code = kind == 'f' ? Code::Float : kind == 'i' ? Code::Int : Code::UInt;
  return {reinterpret_cast<const void*>(address),  // NOLINT(performance-no-int-to-ptr)
          shape.size(),
          shape.data(),
          owner,
          strides.empty() ? nullptr : strides.data(),
          {static_cast<std::uint8_t>(code), bits, 1},
          nb::device::cuda::value,
          device};
}

inline void bind_batches(nb::module_& core) {
  using nb::literals::operator""_a;
  core.attr("max_features") = qb::max_features;
  core.def("cuda_array", &cuda_array, nb::rv_policy::reference);
  nb::class_<Dictionary>(core, "Dictionary").def(nb::init<const nb::iterable&, bool>());
  nb::class_<Batch>(core, "Batch")
      .def_static("dense", &Batch::dense)
      .def_static("sparse", &Batch::sparse)
      .def_static("column", &Batch::column, "values"_a, "validity"_a = nb::none(), "dictionary"_a = nb::none(),
                  "categorical"_a = false, "time"_a = "")
      .def_static("join", &Batch::join)
      .def_prop_ro("rows", [](const Batch& batch) { return batch.view().rows; })
      .def_prop_ro("cols", [](const Batch& batch) { return batch.view().cols; })
      .def_prop_ro("is_sparse", [](const Batch& batch) { return batch.view().layout == qb::BatchLayout::sparse; })
      .def_prop_ro("device", &Batch::device)
      .def("is_categorical",
           [](const Batch& batch, std::uint64_t position) {
             const qb::ColumnView column = batch.column_at(position);
             return column.categorical || column.holds_text();
           })
      .def("sparse_rows", &Batch::sparse_rows)
      .def("set_names", &Batch::set_names)
      .def("set_kept", &Batch::set_kept)
      .def("set_rows", &Batch::set_rows, "label"_a = nb::none(), "weight"_a = nb::none(), "group"_a = nb::none(),
           "base_margin"_a = nb::none())
      .def("factorize", &Batch::factorize)
      .def("numbers", &Batch::numbers);
  nb::class_<ArrowStream>(core, "ArrowStream")
      .def(nb::init<nb::capsule>())
      .def_prop_ro("width", &ArrowStream::width)
      .def_prop_ro("names", &ArrowStream::names)
      .def_prop_ro("index", &ArrowStream::index)
      .def("read_as_text", &ArrowStream::read_as_text)
      .def("next", &ArrowStream::next);
}

}  // namespace bindings
