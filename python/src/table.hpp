#pragma once

// The library's table plan, for files and for Python's own tables. The package only says what columns those have, and
// hands over the ones that the plan asks for. This is no part of the public API.

namespace bindings {

/// Flags for what the plan wants of a column's cells. `_columns.py` has the same.
inline constexpr unsigned as_text = 1, as_doubles = 2, without_order = 4;

/// Columns to read of a table in memory.
struct Requests {
  std::vector<files::ColumnRequest> columns;

  /// Each one's position and flags.
  [[nodiscard]] nb::list listed() const {
    nb::list result;
    for (const files::ColumnRequest& own : columns) {
      const bool rounds = own.domain == qb::Domain::f64 || own.domain == qb::Domain::f32;
      result.append(nb::make_tuple(own.position, (own.kind == files::CellKind::text ? as_text : 0U) |
                                                     (rounds ? as_doubles : 0U) |
                                                     (own.keeps_order ? 0U : without_order)));
    }
    return result;
  }
};

/// Arrow data in memory.
class ArrowFrame {
 public:
  /// Takes an object with `__arrow_c_stream__`.
  explicit ArrowFrame(nb::handle exporter, unsigned threads)
      : stream_(from_capsule<qb::detail::CStream>(exporter.attr("__arrow_c_stream__")(), "arrow_array_stream")) {
    const nb::gil_scoped_release released;
    input_ = files::open_arrow(files::stream_batches(stream_.get()), "", {.threads = threads});
    for (std::size_t position = 0; position < input_->width; ++position) {
      if (const std::size_t length = input_->list_length(position); length != 0) lists.emplace_back(position, length);
    }
  }

  [[nodiscard]] const files::Header& header() const { return *input_; }

  std::optional<Batch> next(const Requests& requests) {
    const nb::gil_scoped_release released;
    const std::optional<qb::BatchView> read = input_->next(requests.columns);
    return read ? std::optional(Batch(*read, std::move(input_->memory))) : std::nullopt;
  }

  std::vector<std::pair<std::size_t, std::size_t>> lists;  ///< The position and length of each column of them.

 private:
  std::shared_ptr<qb::detail::CStream> stream_;
  std::shared_ptr<files::Input> input_;
};

/// Takes an array with `__arrow_c_array__`, or a stream of one array.
inline Batch arrow_column(nb::handle exporter, nb::handle name, unsigned read_as) {
  const auto data = std::make_shared<std::pair<qb::detail::ArrowData, qb::detail::CSchema>>();
  if (nb::hasattr(exporter, "__arrow_c_array__")) {
    data->first = arrow_data_of(exporter);
  } else {
    const auto stream = from_capsule<qb::detail::CStream>(exporter.attr("__arrow_c_stream__")(), "arrow_array_stream");
    data->first = files::stream_batches(stream.get())->next();
  }
  if (!data->first.array || std::cmp_not_equal(data->first.array->length, nb::len(exporter)) ||
      data->first.schema->n_children != 0)
    throw qb::DataError("column \"" + from_text(name) + "\" has several chunks or nested values; give an Arrow table");
  const std::string title = from_text(name);
  data->second = *data->first.schema;
  data->second.name = title.c_str();
  const auto input = files::open_arrow(files::one_batch(&data->second, data->first.array.get(), data), "", {});
  files::ColumnRequest request{.kind = (read_as & as_text) != 0 ? files::CellKind::text : files::CellKind::number,
                               .keeps_order = (read_as & without_order) == 0};
  if ((read_as & as_doubles) != 0) request.domain = qb::Domain::f64;
  const qb::BatchView read = input->next({&request, 1}).value();
  return {read, input->memory};
}

inline files::KnownFeatures known_features(const std::optional<nb::iterable>& names) {
  return names ? files::KnownFeatures(from_texts(*names)) : std::nullopt;
}

/// Its calls run without the GIL, so the package keeps two threads from using one at once.
class FileReader : public qb::FileSource {
 public:
  FileReader(const std::vector<std::string>& paths, const qb::FileOptions& options, const files::KnownFeatures& known)
      : FileSource(paths, options, {open_text, open_stored}, known) {}

  using FileSource::planned;

  static FileReader open(const nb::iterable& its_paths, const qb::FileOptions& options,
                         const std::optional<nb::iterable>& names) {
    const std::vector<std::string> paths = from_texts(its_paths);
    const files::KnownFeatures known = known_features(names);
    const nb::gil_scoped_release released;
    return {paths, options, known};
  }

  /// It is valid until the next call.
  std::optional<Batch> next_batch() {
    const nb::gil_scoped_release released;
    const std::optional<qb::FileBatch> read = next();
    return read ? std::optional(Batch(read->view())) : std::nullopt;
  }
};

inline qb::FileOptions reading_options(std::optional<qb::Cuts> reference, unsigned threads, std::uint64_t memory) {
  qb::FileOptions options{.threads = threads, .reference = std::move(reference)};
  if (memory != 0) options.fit_batches_to(memory);
  options.warn = [](const std::string& text) {
    const nb::gil_scoped_acquire acquired;
    nb::module_::import_("quantbin._reading").attr("warn")(to_text(text, "replace"));
  };
  options.poll = [] {
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  return options;
}

/// Nothing if the table is wanted as it is.
inline std::optional<Requests> locate(files::PlannedTable& table, const nb::iterable& names, std::size_t width,
                                      std::vector<std::size_t> index, bool is_matrix,
                                      const std::vector<std::pair<std::size_t, std::size_t>>& lists) {
  const std::unordered_map<std::size_t, std::size_t> lengths(lists.begin(), lists.end());
  const auto list_length = [&](std::size_t position) { return lengths.contains(position) ? lengths.at(position) : 0; };
  Requests requests{table.locate({from_texts(names), width, false, is_matrix, true, std::move(index)}, list_length)};
  return requests.columns.empty() ? std::nullopt : std::optional(std::move(requests));
}

inline void bind_plan(nb::module_& core) {
  using Plan = files::PlannedTable;
  nb::class_<Plan>(core, "Plan")
      .def(
          "__init__",
          [](Plan* table, const qb::FileOptions& options, const std::optional<nb::iterable>& known) {
            new (table) Plan(options, known_features(known));
          },
          nb::arg(), nb::arg().none())
      .def("locate", &locate)
      .def("labels_among",
           [](const Plan& table, const Requests& requests) {
             const auto labels = std::span(requests.columns).subspan(table.features(), table.options().labels.size());
             return Requests{{labels.begin(), labels.end()}};
           })
      .def("lacks_classes", [](const Plan& table, const Batch& read) { return table.lacks_classes(read.view()); })
      .def("note_classes", [](Plan& table, const Batch& labels) { table.note_classes(labels.view().columns); })
      .def("settle_classes", &Plan::settle_classes)
      .def("assemble",
           [](Plan& table, const Batch& read) {
             const auto held = std::make_shared<const Batch>(read);
             const std::shared_ptr<const qb::BatchView> batch = table.batch_of(held->view(), held);
             return Batch(*batch, batch, read.device());
           })
      .def("reset", &Plan::reset)
      .def("finish", &Plan::finish)
      .def("complete", &Plan::complete)
      .def("describe_labels", [](const Plan& table, qb::StoreOptions& store) { store.labels = table.labels(); })
      .def_prop_ro("keeps_columns", [](const Plan& table) { return !table.options().keep.empty(); })
      .def_prop_ro("classes",
                   [](const Plan& table) {
                     nb::list each;
                     for (std::size_t label = 0; label < table.options().labels.size(); ++label)
                       each.append(to_texts(table.label_classes(label)));
                     return each;
                   })
      .def_prop_ro("names", [](const Plan& table) { return to_texts(table.feature_names()); });
}

inline void bind_tables(nb::module_& core) {
  core.def("arrow_column", &arrow_column);
  core.def("remembered", [](const qb::Cuts& cuts, const std::string& option) {
    return to_texts(files::stored_option(cuts, option));
  });
  core.def("with_remembered", [](const qb::Cuts& cuts, const std::string& option, const nb::iterable& values) {
    return files::with_stored_option(cuts, option, from_texts(values));
  });
  nb::class_<qb::FileOptions>(core, "ReadingOptions")
      .def_static("make", &reading_options, nb::arg().none(), nb::arg(), nb::arg())
      .def("set",
           [](qb::FileOptions& options, const std::string& name, const nb::iterable& values) {
             for (const nb::handle value : values) options.set(name, from_text(value));
           })
      .def("add_column",
           [](qb::FileOptions& options, nb::handle column, std::uint32_t max_bin, std::uint32_t max_categories,
              const nb::iterable& cuts, const nb::iterable& special, const nb::iterable& special_words,
              const nb::iterable& missing, const nb::iterable& missing_words) {
             options.columns.push_back({from_text(column),
                                        {0, max_bin, to_scalars(cuts), to_scalars(special), to_scalars(missing),
                                         max_categories, from_texts(special_words), from_texts(missing_words)}});
           });
  nb::class_<Requests>(core, "Requests").def("listed", &Requests::listed);
  nb::class_<ArrowFrame>(core, "ArrowFrame")
      .def(nb::init<nb::handle, unsigned>())
      .def_prop_ro("names", [](const ArrowFrame& frame) { return to_texts(frame.header().names); })
      .def_prop_ro("width", [](const ArrowFrame& frame) { return frame.header().width; })
      .def_prop_ro("index", [](const ArrowFrame& frame) { return frame.header().index_columns; })
      .def_ro("lists", &ArrowFrame::lists)
      .def("next", &ArrowFrame::next);
  bind_plan(core);
  nb::class_<FileReader>(core, "FileReader")
      .def_static("open", &FileReader::open, nb::arg(), nb::arg(), nb::arg().none())
      .def("reset", [](FileReader& reader) { reader.reset(); })
      .def("next", &FileReader::next_batch)
      .def_prop_ro("plan", [](const FileReader& reader) -> files::PlannedTable& { return reader.planned(); })
      .def("complete", [](FileReader& reader, const qb::Cuts& cuts) {
        return qb::detail::cuts_for_source(cuts, qb::detail::SourceRef(reader));
      });
}

}  // namespace bindings
