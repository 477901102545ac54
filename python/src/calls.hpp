#pragma once

// What every long call needs: a source, a policy, options, and a way to be stopped.

namespace bindings {

/// A table in memory, or a function that starts a pass over one.
using Table = std::variant<std::vector<const Batch*>, nb::callable>;

/// Null at the end.
inline nb::object next_item(const nb::object& iterator) {
  nb::object item = nb::steal(PyIter_Next(iterator.ptr()));
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return item;
}

/// Batches from Python, for a caller that does not hold the GIL. It must be destroyed with the GIL.
class IteratedSource {
 public:
  explicit IteratedSource(nb::callable start) : start_(std::move(start)) {}

  void reset() {
    const nb::gil_scoped_acquire acquired;
    iterator_ = nb::iter(start_());
  }

  const Batch* next() {
    const nb::gil_scoped_acquire acquired;
    current_.reset();
    current_ = next_item(iterator_);
    return current_ ? nb::cast<const Batch*>(current_) : nullptr;
  }

 private:
  nb::callable start_;
  nb::object iterator_;
  nb::object current_;
};

/// Returns `call(source)`, which runs without the GIL.
template <class Call>
auto with_source(const Table& table, const Call& call) {
  if (const auto* start = std::get_if<nb::callable>(&table)) {
    IteratedSource source(*start);
    const nb::gil_scoped_release released;
    return call(source);
  }
  std::vector<Batch> batches;
  for (const Batch* batch : std::get<0>(table)) batches.push_back(*batch);
  const nb::gil_scoped_release released;
  return batches.size() == 1 ? call(batches.front()) : call(batches);
}

#ifdef QUANTBIN_PYTHON_CUDA
template <template <class> class Of, class... More>
using OnAnyPolicy = std::variant<Of<qb::Host>, Of<qb::Cuda>, More...>;
#else
template <template <class> class Of, class... More>
using OnAnyPolicy = std::variant<Of<qb::Host>, More...>;
#endif

/// 0 is all cores.
inline qb::Host host_with(unsigned threads) { return threads == 0 ? qb::Host() : qb::Host::with_threads(threads); }

/// Returns `call(policy)`. A `device` of -1 is the host.
template <class Call>
auto with_policy(int device, unsigned threads, const Call& call) {
  if (device < 0) return call(host_with(threads));
#ifdef QUANTBIN_PYTHON_CUDA
  return call(qb::Cuda::with_own_stream({.device = device}));
#else
  throw qb::DeviceError("this quantbin was built without CUDA");
#endif
}

/// The reverse of `with_policy`.
template <class P>
int device_of_policy([[maybe_unused]] const P& policy) {
  if constexpr (P::space == qb::MemorySpace::device) return policy.options().device;
  return -1;
}

/// Lets Python's signal handlers run, so that Ctrl-C stops the call, and tells `progress`, which it borrows.
inline qb::Control control_for(nb::handle progress = nb::none()) {
  return {.progress = [progress](const qb::Progress& done) {
    constexpr std::array stages{"sketch", "reduce", "cuts", "refine", "pack"};  // In the order of `Stage`.
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!progress.is_none()) progress(stages.at(static_cast<std::size_t>(done.stage)), done.rows_done, done.rows_total);
  }};
}

inline void bind_settings(nb::module_& core) {
  core.def("parse_scalar", [](nb::handle text) {
    const std::optional<qb::Scalar> value = qb::parse_scalar(from_text(text));
    return value ? std::optional(to_number(*value)) : std::nullopt;
  });
  core.def("scalar_text", [](nb::handle value, const std::string& time) {
    return to_text(qb::to_string(to_scalar(value), to_time_kind(time)));
  });
  nb::class_<qb::Options>(core, "Options")
      .def(nb::init<>())
      .def_rw("max_bin", &qb::Options::max_bin)
      .def_rw("max_error", &qb::Options::max_error)
      .def_rw("exact", &qb::Options::exact)
      .def_rw("max_categories", &qb::Options::max_categories)
      .def_rw("categorical", &qb::Options::categorical)
      .def("set_missing",
           [](qb::Options& options, const nb::iterable& values, bool absent_is_zero) {
             options.missing = to_scalars(values);
             options.absent = absent_is_zero ? qb::Absent::zero : qb::Absent::missing;
           })
      .def("remember_classes", [](qb::Options& options, const nb::iterable& classes) {
        options.reading["classes/0"] = from_texts(classes);
      });
  nb::class_<qb::StoreOptions>(core, "Store")
      .def("__init__",
           [](qb::StoreOptions* store, const nb::bytes& path, std::uint64_t memory) {
             new (store) qb::StoreOptions{.path = from_text(path), .memory = memory};
           })
      .def("set_classes", [](qb::StoreOptions& store, nb::handle label, const nb::iterable& classes) {
        store.labels = {{from_text(label), from_texts(classes)}};
      });
}

}  // namespace bindings
