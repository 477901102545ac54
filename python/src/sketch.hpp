#pragma once

namespace bindings {

/// A sketch on any policy. The package keeps two threads from using one at once.
struct Sketch {
  static Sketch make(qb::Options options, int device, unsigned threads) {
    options.control = control_for();
    return with_policy(device, threads,
                       [&]<class P>(const P& policy) { return Sketch{qb::Sketch<P>(policy, options)}; });
  }

  static Sketch from_bytes(const nb::bytes& bytes, unsigned threads) {
    return {qb::Sketch<qb::Host>(host_with(threads), qb::sketch_from_bytes(bytes_of(bytes)), control_for())};
  }

  /// One node in a tree of merges, which spends this share of the error budget that the stored sketches have left.
  static Sketch merged(const std::vector<nb::bytes>& stored, double share, unsigned threads) {
    std::optional<qb::Sketch<qb::Host>> all;
    const qb::Control control = control_for();
    double spend = 0;
    for (const nb::bytes& own : stored) {
      const std::span<const std::byte> bytes = bytes_of(own);
      const nb::gil_scoped_release released;
      const qb::SketchSnapshot part = qb::sketch_from_bytes(bytes);
      const double spent = qb::detail::internals(part).spent;
      spend = std::max(spend, spent + share * (1 - spent));
      if (all) {
        qb::detail::internals(*all).merge(part, spend);
      } else {
        all.emplace(host_with(threads), part, control);
      }
    }
    if (!all) throw qb::UsageError("there are no sketches to merge");
    return {std::move(*all)};
  }

  template <class Use>
  auto without_gil(const Use& use) {
    const nb::gil_scoped_release released;
    return std::visit(use, held);
  }

  qb::SketchSnapshot snapshot() {
    return without_gil([](auto& sketch) { return sketch.snapshot(); });
  }

  void push(const Table& table) {
    with_source(table, [this](auto& source) { std::visit([&](auto& sketch) { sketch.push(source); }, held); });
  }

  /// `names` are our features', or their numbers if they have none.
  void merge(Sketch& other, const nb::iterable& names) {
    const qb::SketchSnapshot part = other.snapshot().matched_to(from_texts(names));
    without_gil([&](auto& sketch) { sketch.merge(part); });
  }

  OnAnyPolicy<qb::Sketch> held;
};

inline void bind_sketch(nb::module_& core) {
  nb::class_<Sketch>(core, "Sketch")
      .def_static("make", &Sketch::make)
      .def_static("from_bytes", &Sketch::from_bytes)
      .def_static("merged", &Sketch::merged)
      .def("to_bytes", [](Sketch& sketch) { return to_bytes(qb::to_bytes(sketch.snapshot())); })
      .def("names", [](Sketch& sketch) { return to_texts(sketch.snapshot().names()); })
      .def_prop_ro("rows", [](Sketch& sketch) { return sketch.without_gil([](auto& held) { return held.rows(); }); })
      .def("push", &Sketch::push)
      .def("merge", &Sketch::merge)
      .def("cuts", [](Sketch& sketch, std::uint32_t max_bin) {
        return sketch.without_gil([max_bin](auto& held) { return qb::make_cuts(held, {max_bin}); });
      });
}

}  // namespace bindings
