#pragma once

// The library's table plan, for files and for Python's own tables. The package only says what columns those have, and
// hands over the ones that the plan asks for. This is no part of the public API.

namespace bindings {

/// Flags for what the plan wants of a column's cells. `_columns.py` has the same.
inline constexpr unsigned as_text = 1, as_doubles = 2, without_order = 4;

inline unsigned flags_of(const files::ColumnRequest& own) {
  const bool rounds = own.domain == qb::Domain::f64 || own.domain == qb::Domain::f32;
  return (own.kind == files::CellKind::text ? as_text : 0U) | (rounds ? as_doubles : 0U) |
         (own.keeps_order ? 0U : without_order);
}

/// Columns to read of a table in memory.
struct Requests {
  using Positions = nb::ndarray<const std::int64_t, nb::ndim<1>>;

  std::vector<files::ColumnRequest> columns;

  /// Each one's position and flags.
  [[nodiscard]] nb::list listed() const {
    nb::list result;
    for (const files::ColumnRequest& own : columns) result.append(nb::make_tuple(own.position, flags_of(own)));
    return result;
  }

  /// Reads them from a frame that keeps its columns in blocks. `convert` is given the position and flags of each that
  /// is in no block, or in one that is None.
  [[nodiscard]] Batch pick(const nb::list& blocks, const Positions& block_of, const Positions& place_in,
                           const nb::callable& convert) const {
    std::vector<const Batch*> borrowed;
    for (const nb::handle block : blocks) borrowed.push_back(block.is_none() ? nullptr : nb::cast<const Batch*>(block));
    std::vector<std::pair<const Batch*, std::uint64_t>> picks;
    picks.reserve(columns.size());
    nb::list converted;
    for (const files::ColumnRequest& own : columns) {
      const bool is_in_block = own.position < std::min(block_of.size(), place_in.size());
      if (const Batch* block = is_in_block ? borrowed.at(static_cast<std::size_t>(block_of(own.position))) : nullptr) {
        picks.emplace_back(block, place_in(own.position));
      } else {
        const nb::object column = convert(own.position, flags_of(own));
        converted.append(column);
        picks.emplace_back(nb::cast<const Batch*>(column), 0);
      }
    }
    return Batch::join(picks);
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

  /// Every column, as it is.
  [[nodiscard]] Requests all() const {
    Requests requests;
    for (std::size_t position = 0; position < input_->width; ++position)
      requests.columns.push_back({.position = position});
    return requests;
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
  const auto input =
      files::open_arrow(files::one_batch(&data->second, data->first.array.get(), data), "", {.threads = 1});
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

/// Reads a list of Python's own numbers and, if they may be there, words. Unless it is `checked`, it is false for
/// anything else.
inline bool read_values(nb::handle list, bool checked, std::vector<qb::Scalar>& numbers,
                        std::vector<std::string>* words) {
  if (!nb::isinstance<nb::list>(list)) return false;
  for (const nb::handle value : nb::borrow<nb::list>(list)) {
    if (words != nullptr && nb::isinstance<nb::str>(value)) {
      words->push_back(from_text(value));
    } else if (checked || is_plain_number(value)) {
      numbers.push_back(to_scalar(value));
    } else {
      return false;
    }
  }
  return true;
}

/// The same for an entry of `columns`.
inline bool read_settings(nb::handle given, bool checked, qb::FeatureOptions& own) {
  if (!PyDict_CheckExact(given.ptr())) return false;
  for (const auto [key, value] : nb::borrow<nb::dict>(given)) {
    const auto read_count = [count = value](std::uint32_t& field, std::uint32_t most) {
      return nb::try_cast(count, field, false) && field >= 2 && field <= most;
    };
    const std::string name = nb::isinstance<nb::str>(key) ? from_text(key) : "";
    const bool is_read = name == "max_bin"          ? read_count(own.max_bin, qb::largest_max_bin)
                         : name == "max_categories" ? read_count(own.max_categories, qb::max_categories)
                         : name == "cuts"           ? read_values(value, checked, own.forced_cuts, nullptr)
                         : name == "special"
                             ? read_values(value, checked, own.special, &own.special_words)
                             : name == "missing" && read_values(value, checked, own.missing, &own.missing_words);
    if (!is_read) return false;
  }
  return true;
}

/// A table may have settings for thousands of columns, so only the unusual ones go through `to_plain`, in Python.
inline void add_columns(qb::FileOptions& options, const nb::list& columns, const nb::list& settings,
                        const nb::callable& to_plain) {
  options.columns.reserve(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    qb::FeatureOptions& own = options.columns.emplace_back(from_text(columns[i])).settings;
    if (!read_settings(settings[i], false, own)) read_settings(to_plain(columns[i], settings[i]), true, own = {});
  }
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
      .def("cache_in_spare_memory", &qb::FileOptions::cache_in_spare_memory)
      .def("add_columns", &add_columns);
  nb::class_<Requests>(core, "Requests").def("listed", &Requests::listed).def("pick", &Requests::pick);
  nb::class_<ArrowFrame>(core, "ArrowFrame")
      .def(nb::init<nb::handle, unsigned>())
      .def_prop_ro("names", [](const ArrowFrame& frame) { return to_texts(frame.header().names); })
      .def_prop_ro("width", [](const ArrowFrame& frame) { return frame.header().width; })
      .def_prop_ro("index", [](const ArrowFrame& frame) { return frame.header().index_columns; })
      .def_ro("lists", &ArrowFrame::lists)
      .def("all", &ArrowFrame::all)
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
