#pragma once

// The library's file readers, with the package's `_decoders` where the tool has Arrow. As adapters/arrow does,
// this implements the readers' own interface for decoders, which is no part of the public API.

namespace bindings {

namespace files = qb::detail::files;

/// A Python object that may be destroyed without the GIL.
class Held {
 public:
  Held() = default;
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    const nb::gil_scoped_acquire acquired;
    object.reset();
  }

  nb::object object;
};

inline nb::object decoder(const char* name) { return nb::module_::import_("quantbin._decoders").attr(name); }

/// Null at the end.
inline nb::object next_item(const nb::object& iterator) {
  nb::object item = nb::steal(PyIter_Next(iterator.ptr()));
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return item;
}

class DecodedText final : public files::ByteStream {
 public:
  DecodedText(const std::string& path, const std::string& compression, const std::string& encoding) {
    const nb::gil_scoped_acquire acquired;
    chunks_.object = decoder("text_chunks")(to_text(path), compression, encoding);
  }

  std::size_t read(std::span<char> into) override {
    if (ready_.empty()) {
      const nb::gil_scoped_acquire acquired;
      const nb::object chunk = next_item(chunks_.object);
      ready_ = chunk_ = chunk ? from_text(chunk) : std::string();
    }
    const std::size_t count = ready_.copy(into.data(), into.size());
    ready_.remove_prefix(count);
    return count;
  }

  /// Python's progress counts rows.
  [[nodiscard]] std::uint64_t position() const override { return 0; }

 private:
  Held chunks_;
  std::string chunk_;
  std::string_view ready_;
};

/// A Parquet or Feather file, whose columns PyArrow decodes.
class DecodedTable final : public files::Input {
 public:
  DecodedTable(const files::InputFile& file, files::FileFormat format, const qb::FileOptions& options)
      : path_(file.path), plain_{.missing = options.missing, .batch_bytes = options.batch_bytes}, parser_(plain_) {
    const nb::gil_scoped_acquire acquired;
    file_.object = decoder("StoredFile")(to_text(path_), format == files::FileFormat::parquet);
    names = from_texts(nb::cast<nb::iterable>(file_.object.attr("names")));
    width = names.size();
    index_columns = nb::cast<std::vector<std::size_t>>(file_.object.attr("index"));
  }

  void count_types(std::span<const files::ColumnRequest> columns, std::span<files::TypeCounts> all_counts) override {
    files::count_stored_types(
        columns, all_counts, parser_, [this](const files::ColumnRequest& request) { return type_of(request).stored; },
        [this](std::span<const files::ColumnRequest> texts, std::size_t bytes) { return read(texts, bytes); });
  }

  std::optional<qb::BatchView> next(std::span<const files::ColumnRequest> requests) override {
    return read(requests, plain_.batch_bytes);
  }

  std::size_t list_length(std::size_t position) override {
    const nb::gil_scoped_acquire acquired;
    return nb::cast<std::size_t>(file_.object.attr("list_length")(position));
  }

  [[nodiscard]] std::uint64_t position() const override { return 0; }

 private:
  struct Type {
    files::StoredType stored;
    bool decimal = false;  ///< Its cells come as their digits.
  };

  struct Column {
    Type type;
    files::CellColumn cells;
    qb::detail::NanosecondColumn nanoseconds{};
    std::vector<std::uint8_t> validity{};
  };

  [[nodiscard]] Type type_of(const files::ColumnRequest& request) const {
    constexpr std::array<std::string_view, 4> kinds{"number", "boolean", "time", "text"};  // As in `CellKind`.
    const nb::gil_scoped_acquire acquired;
    const nb::object described = file_.object.attr("describe")(request.position, request.list_length != 0);
    const std::string kind = from_text(described[0]);
    Type type{{.categories = nb::cast<bool>(described[2])}, kind == "decimal"};
    const auto* found = std::ranges::find(kinds, type.decimal ? kinds[0] : kind);
    if (found != kinds.end()) type.stored.kind = static_cast<files::CellKind>(found - kinds.begin());
    if (found == kinds.end() && kind != "null")
      files::refuse_type(path_, names, request.position, from_text(described[1]), kind == "nested");
    return type;
  }

  void start(std::span<const files::ColumnRequest> requests, std::size_t bytes) {
    nb::list wanted;
    for (files::ColumnRequest request : requests) {
      const Type type = type_of(request);
      request.kind = type.decimal && request.kept ? files::CellKind::text : type.stored.kind.value_or(request.kind);
      columns_.push_back({type, files::CellColumn(parser_, request, true)});
      wanted.append(nb::make_tuple(request.position, request.list_length, request.element));
    }
    batches_.object = file_.object.attr("batches")(wanted, bytes);
  }

  std::optional<qb::BatchView> read(std::span<const files::ColumnRequest> requests, std::size_t bytes) {
    const nb::gil_scoped_acquire acquired;
    if (!batches_.object) start(requests, bytes);
    const nb::object item = next_item(batches_.object);
    if (!item) return std::nullopt;
    if (nb::isinstance<nb::tuple>(item)) {
      files::refuse_list({path_, done_ + nb::cast<std::uint64_t>(item[1])}, names,
                         requests[nb::cast<std::size_t>(item[0])], nb::cast<std::size_t>(item[2]));
    }
    const std::uint64_t count = nb::len(item);
    views_.resize(requests.size());
    if (count != 0 && !requests.empty()) {
      const nb::object capsule = item.attr("__arrow_c_stream__")();
      auto* stream = static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
      if (stream == nullptr) throw nb::python_error();
      batch_ = qb::ArrowStreamReader<ArrowArrayStream>(*stream).next();
      if (!batch_) throw qb::FormatError("cannot read " + path_ + ": PyArrow gave no batch");
      for (std::size_t at = 0; at < batch_->view().cols; ++at)
        views_[at] = finish(batch_->view().columns[at], columns_[at], requests[at]);
    }
    done_ += count;
    return qb::BatchView{.layout = qb::BatchLayout::columns, .rows = count, .cols = views_.size(), .columns = views_};
  }

  /// Reads decimals' digits, gives a column of nulls its type, and makes the user's missing words missing.
  qb::ColumnView finish(qb::ColumnView view, Column& column, const files::ColumnRequest& request) {
    const std::uint64_t count = view.values.size;
    const bool is_text = column.type.stored.kind == files::CellKind::text;
    if (column.type.decimal || !column.type.stored.kind || (is_text && !view.holds_text())) {
      texts_.assign(count, {});
      for (std::uint64_t row = 0; view.holds_text() && row < count; ++row) {
        if (view.is_valid(row)) texts_[row] = files::text_at(view, row);
      }
      std::size_t bad_row = 0;
      if (const std::optional<qb::ColumnView> cells = column.cells.read(texts_, bad_row)) return *cells;
      files::refuse_decimal({path_, done_ + bad_row}, names, request.position, texts_[bad_row]);
    }
    if (view.tick != 1) return column.nanoseconds.convert(view, view.tick);
    if (!is_text || request.kept || plain_.missing.empty()) return view;
    column.validity.assign((count + 7) / 8, 0);
    for (std::uint64_t row = 0; row < count; ++row) {
      if (view.is_valid(row) && !parser_.is_users_missing(files::text_at(view, row)))
        column.validity[row / 8] |= static_cast<std::uint8_t>(1U << (row % 8));
    }
    view.validity = column.validity.data();
    view.validity_offset = 0;
    return view;
  }

  std::string path_;
  qb::FileOptions plain_;  ///< A text file's marks do not apply here.
  files::CellParser parser_;
  Held file_;
  Held batches_;
  std::optional<qb::SharedBatch> batch_;
  std::uint64_t done_ = 0;
  std::vector<Column> columns_;
  std::vector<std::string_view> texts_;
  std::vector<qb::ColumnView> views_;
};

inline std::unique_ptr<files::ByteStream> open_text(const std::string& path, const std::string& compression,
                                                    const std::string& encoding) {
  return std::make_unique<DecodedText>(path, compression, encoding);
}

inline std::unique_ptr<files::Input> open_stored(const files::InputFile& file, files::FileFormat format,
                                                 const qb::FileOptions& options) {
  return std::make_unique<DecodedTable>(file, format, options);
}

/// `given` has the fields that are set, by name. `settings` has those of its `columns`, each under its place there.
inline qb::FileOptions file_options(const nb::dict& given, const qb::Options& settings) {
  const auto texts = [&](const char* name) {
    return given.contains(name) ? from_texts(nb::cast<nb::iterable>(given[name])) : std::vector<std::string>();
  };
  const auto text = [&](const char* name) { return given.contains(name) ? from_text(given[name]) : std::string(); };
  const auto mark = [&](const char* name) {
    return given.contains(name) ? std::optional(text(name)[0]) : std::nullopt;  // An empty string is 0.
  };
  const auto set = [&]<class T>(std::optional<T>& field, const char* name) {
    if (given.contains(name)) field = nb::cast<T>(given[name]);
  };
  qb::FileOptions options{.labels = texts("label"),
                          .weight = text("weight"),
                          .group = text("group"),
                          .features = texts("features"),
                          .ignore = texts("ignore"),
                          .categorical = texts("categorical"),
                          .doubles = texts("doubles"),
                          .missing = texts("missing"),
                          .delimiter = text("delimiter")[0],
                          .decimal = mark("decimal"),
                          .thousands = mark("thousands"),
                          .date_format = text("date_format"),
                          .encoding = text("encoding"),
                          .text = texts("text"),
                          .quote = mark("quote"),
                          .escape = mark("escape"),
                          .weight_file = text("weight_file"),
                          .group_file = text("group_file"),
                          .keep = texts("keep"),
                          .base_margins = texts("base_margin"),
                          .features_only = given.contains("features_only"),
                          .may_widen = given.contains("may_widen")};
  set(options.index_base, "index_base");
  set(options.header, "header");
  set(options.skip_rows, "skip_rows");
  set(options.keep_empty_rows, "keep_empty_rows");
  set(options.reference, "reference");
  if (given.contains("threads")) options.threads = nb::cast<unsigned>(given["threads"]);
  if (given.contains("memory")) options.fit_batches_to(nb::cast<std::uint64_t>(given["memory"]));
  for (const nb::handle classes : given.contains("classes") ? nb::cast<nb::list>(given["classes"]) : nb::list())
    options.classes.push_back(from_texts(nb::cast<nb::iterable>(classes)));
  const std::vector<std::string> columns = texts("columns");
  for (const qb::FeatureOptions& own : settings.per_feature) options.columns.push_back({columns.at(own.feature), own});
  return options;
}

/// Its calls run without the GIL, so the package keeps two threads from using one at once.
class FileReader : public qb::FileSource {
 public:
  FileReader(const std::vector<std::string>& paths, const qb::FileOptions& options)
      : FileSource(paths, options, {open_text, open_stored}) {}

  static FileReader open(const nb::iterable& its_paths, const nb::dict& given, const qb::Options& settings) {
    const std::vector<std::string> paths = from_texts(its_paths);
    qb::FileOptions options = file_options(given, settings);
    options.warn = [](const std::string& text) {
      const nb::gil_scoped_acquire acquired;
      nb::module_::import_("quantbin._files").attr("warn")(to_text(text, "replace"));
    };
    options.poll = [] {
      const nb::gil_scoped_acquire acquired;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    };
    const nb::gil_scoped_release released;
    return {paths, options};
  }

  /// It is valid until the next call.
  std::optional<Batch> next_batch() {
    const nb::gil_scoped_release released;
    const std::optional<qb::FileBatch> read = next();
    if (!read) return std::nullopt;
    keeps_columns = !read->view().kept.empty();
    return Batch(read->view());
  }

  bool keeps_columns = false;  ///< Known from the first batch on.
};

inline void bind_files(nb::module_& core) {
  core.def("remember", [](qb::Options& options, const std::string& name, const nb::iterable& values) {
    options.reading[name] = from_texts(values);
  });
  core.def("remembered",
           [](const qb::Cuts& cuts, const std::string& name) { return to_texts(files::stored_option(cuts, name)); });
  nb::class_<FileReader>(core, "FileReader")
      .def_static("open", &FileReader::open)
      .def("reset", [](FileReader& reader) { reader.reset(); })
      .def("next", &FileReader::next_batch)
      .def_ro("keeps_columns", &FileReader::keeps_columns)
      .def_prop_ro("classes", [](const FileReader& reader) { return to_texts(reader.label_classes(0)); })
      .def_prop_ro("names", [](const FileReader& reader) { return to_texts(reader.feature_names()); })
      .def("complete", [](const FileReader& reader, const qb::Options& options) { return reader.complete(options); })
      .def("complete",
           [](FileReader& reader, const qb::Cuts& cuts) {
             return qb::detail::cuts_for_source(cuts, qb::detail::SourceRef(reader));
           })
      .def("describe_labels", [](const FileReader& reader, qb::StoreOptions& store) {
        for (const std::string& name : reader.label_names()) {
          const std::span<const std::string> classes = reader.label_classes(store.labels.size());
          store.labels.push_back({name, {classes.begin(), classes.end()}});
        }
      });
}

}  // namespace bindings
