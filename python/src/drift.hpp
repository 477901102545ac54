#pragma once

namespace bindings {

inline qb::BinCounts count_matrix(const Matrix& matrix) {
  const qb::Control control = control_for();
  const nb::gil_scoped_release released;
  return matrix.visit([&]<class Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, qb::PagedQuantizedMatrix>) {
      return qb::count_bins(held, control);
    } else {
      return qb::count_bins(*held.ellpack());
    }
  });
}

inline qb::BinCounts count_rows(const Table& table, const qb::Cuts& cuts, int device, unsigned threads) {
  const qb::PackOptions options{.control = control_for()};
  return with_source(table, [&](auto& source) {
    return with_policy(device, threads,
                       [&](const auto& policy) { return qb::count_bins(policy, source, cuts, options); });
  });
}

inline void bind_drift(nb::module_& core) {
  using nb::literals::operator""_a;
  nb::class_<qb::BinCounts>(core, "BinCounts")
      .def_static("of_matrix", &count_matrix)
      .def_static("of_rows", &count_rows)
      .def_prop_ro("counts", [](const qb::BinCounts& table) { return to_array(table.counts); })
      .def_prop_ro("missing", [](const qb::BinCounts& table) { return to_array(table.missing); })
      .def_prop_ro("unseen", [](const qb::BinCounts& table) { return to_array(table.unseen); })
      .def_prop_ro("below", [](const qb::BinCounts& table) { return to_array(table.below); })
      .def_prop_ro("above", [](const qb::BinCounts& table) { return to_array(table.above); })
      .def_ro("unseen_apart", &qb::BinCounts::unseen_apart)
      .def(
          "stability",
          [](const qb::BinCounts& reference, const qb::BinCounts& other, std::optional<std::uint32_t> groups) {
            return to_array(qb::population_stability(reference, other, groups));
          },
          "other"_a, "groups"_a.none());
}

}  // namespace bindings
