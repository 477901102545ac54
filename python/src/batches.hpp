#pragma once

// Batches over Python's memory.

namespace bindings {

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
  static constexpr bool borrowed = true;

  Batch() = default;
  explicit Batch(const qb::BatchView& view) : view_(view), columns_(view.columns.begin(), view.columns.end()) {}
  Batch(const qb::BatchView& view, std::shared_ptr<const void> owner, int device = -1) : Batch(view) {
    owners_.push_back(std::move(owner));
    device_ = device;
  }

  [[nodiscard]] qb::BatchView view() const {
    qb::BatchView view = view_;
    view.columns = columns_;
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
    batch.columns_.reserve(picks.size());
    std::vector<std::shared_ptr<const void>> owners;
    for (const Batch* last = nullptr; const auto& [part, position] : picks) {
      if (part->device_ != first.device_)
        throw qb::UsageError("a table's columns must all be in host memory, or all on one GPU");
      batch.columns_.push_back(part->column_at(position));
      if (std::exchange(last, part) != part) owners.insert(owners.end(), part->owners_.begin(), part->owners_.end());
    }
    batch.keep(std::move(owners));
    return batch;
  }

  /// Makes a column of integers one of positions among `words`, which is one column of distinct strings.
  void set_dictionary(std::size_t position, const Batch& words) {
    const qb::ArrayView entries = keep(words).column_at(0).values;
    if (entries.type != qb::ElementType::string || entries.stride == 0) throw qb::UsageError("those are not strings");
    columns_.at(position).dictionary = {static_cast<const std::string_view*>(entries.data), entries.size};
    columns_[position].categorical = true;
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

  /// Only the labels, weights, groups or base margins of some rows.
  static Batch row_data(const std::string& role, const Array& array) {
    Batch batch({.rows = array.shape(0)});
    batch.device_ = device_of(array);
    const qb::MatrixView values = batch.borrow(array);
    qb::RowData& data = batch.view_.row_data;
    if (role == "label" || role == "base_margin") (role == "label" ? data.labels : data.base_margins) = values;
    if (role == "weight" || role == "group") (role == "weight" ? data.weights : data.groups) = values.first_column;
    return batch;
  }

  /// Gives the rows what `whole` has for those from `first` on.
  void add_row_data(const Batch& whole, std::uint64_t first) {
    if (whole.device_ >= 0 && whole.device_ != device_)
      throw qb::UsageError("labels, weights and groups must be in host memory, or on the same device as their rows");
    const qb::RowData& from = keep(whole).view_.row_data;
    qb::RowData& to = view_.row_data;
    if (from.labels.columns != 0) to.labels = from.labels.slice(first, view_.rows);
    if (from.base_margins.columns != 0) to.base_margins = from.base_margins.slice(first, view_.rows);
    if (!from.weights.empty()) to.weights = from.weights.slice(first, view_.rows);
    if (!from.groups.empty()) to.groups = from.groups.slice(first, view_.rows);
  }

  [[nodiscard]] qb::ColumnView column_at(std::uint64_t position) const {
    if (view_.layout == qb::BatchLayout::sparse || position >= view_.cols)
      throw qb::UsageError("the batch has no such column");
    return columns_.empty() ? view_.column(position) : columns_[position];
  }

 private:
  qb::MatrixView borrow(const Array& array) { return matrix_of(keep(array)); }

  qb::BatchView view_;
  std::vector<qb::ColumnView> columns_;
  std::vector<std::shared_ptr<const void>> owners_;
  int device_ = -1;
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
      .def("set_dictionary", &Batch::set_dictionary)
      .def("sparse_rows", &Batch::sparse_rows)
      .def_static("row_data", &Batch::row_data)
      .def("add_row_data", &Batch::add_row_data);
}

}  // namespace bindings
