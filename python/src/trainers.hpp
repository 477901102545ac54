#pragma once

// A matrix's bins in the trainers' own forms.

namespace bindings {

/// In the order that SciPy takes them.
template <class Real>
nb::object to_csr(qb::SparseValues<Real> table) {
  return nb::make_tuple(to_array(std::move(table.values)), to_array(std::move(table.indices)),
                        to_array(std::move(table.offsets)));
}

/// A matrix's encoded rows, a block at a time. It borrows the matrix, and holds the last page that it read.
template <class Real>
class BinBlocks {
 public:
  BinBlocks(const Matrix& matrix, bool highest)
      : matrix_(matrix.ref()),
        encoder_(matrix_.cuts(), highest ? qb::BinEnd::highest : qb::BinEnd::lowest),
        is_sparse_(matrix_.has_sparse_pages() && encoder_.can_stay_sparse()) {}

  /// Each page's rows, and the most cells that a block has for one of them.
  [[nodiscard]] std::vector<std::pair<std::uint64_t, std::uint32_t>> shapes() const {
    std::vector<std::pair<std::uint64_t, std::uint32_t>> result;
    for (const qb::PageInfo& page : matrix_.page_infos())
      result.emplace_back(page.extent.rows, is_sparse_ ? page.format.stride : matrix_.cuts().features());
    return result;
  }

  /// A flat array, or the three of sparse rows.
  nb::object read(std::uint64_t index, std::uint64_t first, std::uint64_t count) {
    if (!page_ || index != index_) page_ = matrix_.pages()[index];
    index_ = index;
    const auto page = page_;
    if (is_sparse_) return to_csr(without_gil([&] { return encoder_.sparse_rows(*page, first, count); }));
    return to_array(without_gil([&] { return encoder_.rows(*page, first, count); }));
  }

 private:
  qb::MatrixRef matrix_;
  qb::BinEncoder<Real> encoder_;
  bool is_sparse_;
  std::shared_ptr<const qb::Ellpack<qb::Host>> page_;
  std::uint64_t index_ = 0;
};

template <class Real>
void bind_blocks(nb::module_& core, const char* name) {
  nb::class_<BinBlocks<Real>>(core, name)
      .def(nb::init<const Matrix&, bool>(), nb::keep_alive<1, 2>())
      .def("shapes", &BinBlocks<Real>::shapes)
      .def("read", &BinBlocks<Real>::read);
}

/// Returns the features that were renamed.
inline std::vector<std::uint32_t> save_lightgbm_dataset(const Matrix& matrix, const nb::bytes& its_path) {
  const std::string path = from_text(its_path);
  const qb::LightgbmOptions options{.control = interruptible()};
  return without_gil([&] { return qb::save_lightgbm_dataset(path, matrix.ref(), options).renamed; });
}

using Trimming = std::pair<std::vector<std::uint32_t>, std::vector<std::uint32_t>>;

/// Takes a trimming, or the rows in a leaf to choose one for.
inline qb::LightgbmOptions lightgbm_options(bool cpu_only, bool distributed,
                                            const std::variant<std::uint64_t, Trimming>& trim) {
  qb::LightgbmOptions options{.cpu_only = cpu_only,
                              .distributed = distributed,
                              .control = interruptible(),
                              .durability = qb::Durability::cached};
  if (const auto* leaf_rows = std::get_if<std::uint64_t>(&trim)) options.min_data_in_leaf = *leaf_rows;
  if (const auto* given = std::get_if<Trimming>(&trim)) options.trimming = {given->first, given->second};
  return options;
}

/// The features that were renamed, the trimming, and whether the matrix has base margins, which a dataset leaves out.
inline nb::tuple lightgbm_report(const qb::MatrixRef& ref, const qb::LightgbmDatasetReport& report) {
  return nb::make_tuple(report.renamed, Trimming(report.trimming.features, report.trimming.missing_bins),
                        ref.metadata_pages()[0]->outputs() != 0);
}

inline nb::tuple write_lightgbm_dataset(const Matrix& matrix, const std::vector<int>& descriptors, bool cpu_only,
                                        bool distributed, const std::variant<std::uint64_t, Trimming>& trim) {
  const qb::LightgbmOptions options = lightgbm_options(cpu_only, distributed, trim);
  const qb::MatrixRef ref = matrix.ref();
  return lightgbm_report(ref, without_gil([&] { return qb::write_lightgbm_dataset(descriptors, ref, options); }));
}

/// For the CPU. Returns the report, the reference, the values, and the fields by their names; or else None.
inline nb::object lightgbm_rows(const Matrix& matrix, bool distributed, std::uint64_t leaf_rows) {
  const qb::MatrixRef ref = matrix.ref();
  std::optional<qb::LightgbmRows> rows = qb::to_lightgbm_rows(ref, lightgbm_options(true, distributed, leaf_rows));
  if (!rows) return nb::none();
  const auto bytes = [](const auto& values) { return to_bytes(std::as_bytes(std::span(values))); };
  nb::dict fields;
  fields["label"] = bytes(rows->labels);
  fields["weight"] = bytes(rows->weights);
  fields["group"] = bytes(rows->group_sizes);
  return nb::make_tuple(lightgbm_report(ref, rows->report), bytes(rows->reference), bytes(rows->values), fields);
}

/// Returns the features whose bins merge.
inline std::vector<std::uint32_t> save_catboost_pool(const Matrix& matrix, const nb::bytes& its_path, bool temporary,
                                                     const nb::iterable& classes) {
  const qb::CatboostPoolOptions options{from_texts(classes), interruptible(),
                                        temporary ? qb::Durability::cached : qb::Durability::synced};
  const std::string path = from_text(its_path);
  return without_gil([&] { return qb::save_catboost_pool(path, matrix.ref(), options).merged; });
}

inline nb::tuple xgboost_anchor(const qb::Cuts& cuts) {
  qb::SparseXgboostAnchor anchor = qb::to_sparse_xgboost(cuts);
  std::vector<std::pair<std::uint32_t, std::size_t>> merged;  // Each with the bins that are left to it.
  for (const std::uint32_t f : anchor.cuts.losses.merged) merged.emplace_back(f, anchor.cuts.values[f].size() + 1);
  return nb::make_tuple(to_csr(std::move(anchor.table)), anchor.max_bin, merged);
}

inline void bind_trainers(nb::module_& core) {
  using Offsets = std::vector<std::uint32_t>;
  bind_blocks<float>(core, "FloatBlocks");
  bind_blocks<double>(core, "DoubleBlocks");
  core.def("save_lightgbm_dataset", &save_lightgbm_dataset);
  core.def("write_lightgbm_dataset", &write_lightgbm_dataset);
  core.def("lightgbm_rows", &lightgbm_rows);
  core.def("save_catboost_pool", &save_catboost_pool);
  core.def("xgboost_anchor", &xgboost_anchor);
  core.def("xgboost_placeholders", [](const Matrix& matrix, const Offsets& offsets, std::uint32_t max_bin) {
    return qb::xgboost_placeholders(matrix.ref(), {offsets, max_bin});
  });
  core.def("fill_xgboost_cache",
           [](const Matrix& matrix, const nb::bytes& its_path, const Offsets& offsets, std::uint32_t max_bin) {
             const std::string path = from_text(its_path);
             without_gil([&] { qb::fill_xgboost_cache(path, matrix.ref(), {offsets, max_bin}, interruptible()); });
           });
}

}  // namespace bindings
