#pragma once

namespace bindings {

/// In the feature's own number type.
inline nb::object cut_values(const qb::Cuts& cuts, std::uint64_t feature) {
  switch (cuts.type(feature).domain) {
    case qb::Domain::f32: return to_array(cuts.values<float>(feature));
    case qb::Domain::f64: return to_array(cuts.values<double>(feature));
    case qb::Domain::u64: return to_array(cuts.values<std::uint64_t>(feature));
    default: return to_array(cuts.values<std::int64_t>(feature));
  }
}

inline nb::object representatives(const qb::Cuts& cuts, std::uint32_t feature) {
  std::vector<double> values(cuts.bins(feature));
  for (std::uint32_t bin = 0; bin < values.size(); ++bin)
    values[bin] = cuts.view().representative(feature, bin).as<double>();
  return to_array(std::move(values));
}

inline std::vector<Number> to_numbers(std::span<const qb::Scalar> values) {
  std::vector<Number> numbers(values.size());
  std::ranges::transform(values, numbers.begin(), to_number);
  return numbers;
}

/// A loop in Python would take seconds on a wide table.
template <class Test>
std::vector<std::uint32_t> features_where(const qb::Cuts& cuts, const Test& test) {
  std::vector<std::uint32_t> features;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    if (test(f)) features.push_back(f);
  }
  return features;
}

inline void bind_cuts(nb::module_& core) {
  using qb::Cuts;
  nb::class_<Cuts>(core, "Cuts")
      .def_static("from_bytes", [](const nb::bytes& bytes) { return qb::cuts_from_bytes(bytes_of(bytes)); })
      .def_static("load", [](const nb::bytes& path) { return qb::load_cuts(from_text(path)); })
      .def("to_bytes", [](const Cuts& cuts) { return to_bytes(qb::to_bytes(cuts)); })
      .def("save", [](const Cuts& cuts, const nb::bytes& path) { qb::save(from_text(path), cuts); })
      .def("equals", [](const Cuts& one, const Cuts& other) { return one == other; })
      .def("same_bins", &Cuts::same_bins)
      .def_prop_ro("categorical",
                   [](const Cuts& cuts) {
                     return features_where(cuts, [&](auto f) { return cuts.kind(f) == qb::FeatureKind::categorical; });
                   })
      .def_prop_ro("times",
                   [](const Cuts& cuts) {
                     return features_where(cuts, [&](auto f) { return cuts.time_kind(f) != qb::TimeKind::none; });
                   })
      .def_prop_ro(
          "with_own_missing",
          [](const Cuts& cuts) { return features_where(cuts, [&](auto f) { return !cuts.missing(f).empty(); }); })
      .def_prop_ro("features", &Cuts::features)
      .def_prop_ro("max_bin", &Cuts::max_bin)
      .def_prop_ro("most_bins",
                   [](const Cuts& cuts) {
                     const qb::CutsView view = cuts.view();
                     std::uint32_t most = 0;
                     for (std::uint32_t f = 0; f < view.features; ++f) most = std::max(most, view.bins(f));
                     return most;
                   })
      .def_prop_ro("names", [](const Cuts& cuts) { return to_texts(cuts.names()); })
      .def_prop_ro("offsets", [](const Cuts& cuts) { return to_array(cuts.offsets()); })
      .def_prop_ro("missing", [](const Cuts& cuts) { return to_numbers(cuts.missing()); })
      .def("own_missing", [](const Cuts& cuts, std::uint64_t feature) { return to_numbers(cuts.missing(feature)); })
      .def("with_missing",
           [](const Cuts& cuts, nb::handle value) {
             std::vector<qb::Scalar> values(cuts.missing().begin(), cuts.missing().end());
             if (std::ranges::count(values, to_scalar(value)) == 0) values.push_back(to_scalar(value));
             return cuts.with_missing(values, cuts.absent());
           })
      .def_prop_ro("made_from_sparse", &Cuts::made_from_sparse)
      .def("category_codes", &qb::category_codes)
      .def_prop_ro("absent_is_zero", [](const Cuts& cuts) { return cuts.absent() == qb::Absent::zero; })
      .def("is_categorical",
           [](const Cuts& cuts, std::uint64_t feature) { return cuts.kind(feature) == qb::FeatureKind::categorical; })
      .def("values",
           [](const Cuts& cuts, std::uint64_t feature) -> nb::object {
             return cuts.type(feature).text ? to_texts(cuts.strings(feature)) : cut_values(cuts, feature);
           })
      .def("is_pooled", &Cuts::pooled)
      .def("time_kind",
           [](const Cuts& cuts, std::uint64_t feature) {
             return to_text(time_kinds[static_cast<std::size_t>(cuts.time_kind(feature))]);
           })
      .def("to_sql",
           [](const Cuts& cuts, nb::handle table, nb::handle schema, const nb::iterable& keep) {
             return to_text(qb::to_sql(cuts, {from_text(table), from_text(schema), from_texts(keep)}));
           })
      .def("representatives", &representatives)
      .def("stats",
           [](const Cuts& cuts, std::uint64_t feature) {
             const qb::FeatureStats& stats = cuts.stats(feature);
             return nb::make_tuple(to_number(stats.minimum), to_number(stats.maximum), stats.rank_error, stats.present);
           })
      .def("select", [](const Cuts& cuts, const std::vector<std::uint64_t>& features) {
        return qb::select_features(cuts, features);
      });
}

}  // namespace bindings
