#pragma once

// Matrices from other matrices. That of one in a file goes to a scratch file. Long work runs without the GIL.

namespace bindings {

template <class T>
using Flat = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> span_of(const Flat<T>& array) {
  return {array.data(), array.size()};
}

/// `control_for`, with or without the GIL.
inline qb::Control interruptible() {
  const nb::gil_scoped_acquire acquired;
  return control_for();
}

/// `classes` describe the label of a matrix in memory. A file has its own.
inline void save_matrix(const Matrix& matrix, const nb::bytes& path, const nb::iterable& classes) {
  qb::StoreOptions store{.path = from_text(path), .labels = {{.classes = from_texts(classes)}}};
  const nb::gil_scoped_release released;
  const qb::MatrixRef ref = matrix.ref();
  if (store.labels[0].classes.empty() || !ref.label_infos().empty()) store.labels.clear();
  qb::concat({&ref, 1}, store, interruptible());
}

inline Matrix subset(const Matrix& matrix, const Flat<std::uint64_t>& rows) {
  return matrix.visit([&]<class Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, qb::PagedQuantizedMatrix>) {
      return Matrix{qb::subset(held, span_of(rows), {}, interruptible())};
    } else {
      return Matrix{held.subset(span_of(rows))};
    }
  });
}

inline Matrix select_features(const Matrix& matrix, const std::vector<std::uint64_t>& features) {
  if (matrix.in_file()) return {qb::select_features(matrix.ref(), features, {}, interruptible())};
  return {qb::select_features(matrix.ref(), features)};
}

inline Matrix concat(const std::vector<const Matrix*>& matrices, bool in_file) {
  std::vector<qb::MatrixRef> parts;
  parts.reserve(matrices.size());
  for (const Matrix* matrix : matrices) parts.push_back(matrix->ref());
  return in_file ? Matrix{qb::concat(parts, {}, interruptible())} : Matrix{qb::concat(parts)};
}

inline qb::RowArrays row_arrays_of(const Matrix& matrix) {
  return matrix.visit([](const auto& held) { return qb::RowArrays(held.metadata().arrays()); });
}

/// Takes the named roles from `donor`, which has as many rows. `cuts` are the matrix's, and say how to read a table
/// now.
inline Matrix replace_roles(const Matrix& matrix, const Matrix& donor, const std::vector<std::string>& roles,
                            const qb::Cuts& cuts) {
  const auto replaces = [&](std::string_view role) { return std::ranges::find(roles, role) != roles.end(); };
  qb::RowArrays rows = row_arrays_of(matrix);
  qb::RowArrays given = row_arrays_of(donor);
  if (replaces("group") && !rows.group_weights.empty()) {
    rows.weights = qb::Metadata(rows).row_weights();
    rows.group_weights.clear();
  }
  if (replaces("group")) {
    rows.group_ids = std::move(given.group_ids);
    rows.group_offsets = std::move(given.group_offsets);
  }
  if (replaces("label")) {
    rows.targets = given.targets;
    rows.labels = std::move(given.labels);
  }
  if (replaces("weight")) {
    rows.weights = std::move(given.weights);
    rows.group_weights.clear();
  }
  if (replaces("base_margin")) {
    rows.outputs = given.outputs;
    rows.base_margins = std::move(given.base_margins);
  }
  qb::Metadata metadata(std::move(rows));
  return matrix.visit([&]<class Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, qb::PagedQuantizedMatrix>) {
      qb::StoreOptions store;
      if (!replaces("label")) store.labels.assign(held.label_infos().begin(), held.label_infos().end());
      return Matrix{qb::with_metadata(qb::MatrixRef(held).under(cuts), metadata, store, interruptible())};
    } else {
      using Page = std::remove_cvref_t<decltype(*held.ellpack())>;
      return Matrix{Held(std::make_shared<const Page>(held.ellpack(), cuts), std::move(metadata))};
    }
  });
}

/// Pairs of sums: for each feature those of its bins and then of its missing cells, and last those of all the rows.
inline std::vector<double> flattened(const qb::GradientHistogram& sums) {
  std::vector<double> flat;
  const auto add = [&](qb::GradientPair pair) { flat.insert(flat.end(), {pair.gradient, pair.hessian}); };
  for (std::uint32_t f = 0; f < sums.cuts().features(); ++f) {
    std::ranges::for_each(sums.bins(f), add);
    add(sums.missing(f));
  }
  add(sums.total());
  return flat;
}

inline qb::GradientHistogram histogram(const Matrix& matrix, const Flat<double>& gradients,
                                       const Flat<double>& hessians, const std::optional<Flat<std::uint64_t>>& listed) {
  const qb::MatrixRef ref = matrix.ref();
  const std::uint64_t first_row = ref.extent().first_row;
  qb::Gradients<qb::Host> pairs(qb::Host(), first_row);
  pairs.assign(span_of(gradients), span_of(hessians));
  std::vector<std::uint64_t> rows;
  for (std::size_t at = 0; listed && at < listed->size(); ++at) rows.push_back(first_row + listed->data()[at]);
  const auto sum = [&](const auto& pages) {
    return listed ? qb::build_histogram(pages, pairs, rows) : qb::build_histogram(pages, pairs);
  };
  const auto* file = std::get_if<qb::PagedQuantizedMatrix>(&matrix.held);
  if (file != nullptr) return sum(*file);
  return ref.rows() == 0 ? qb::GradientHistogram(ref.cuts()) : sum(*ref.pages()[0]);
}

/// Nothing unless the array is contiguous and of one dimension, and holds `T`s.
template <class T>
std::optional<std::span<const T>> elements_of(const Array& array) {
  if (array.dtype() != nb::dtype<T>() || array.ndim() != 1 || (array.size() > 1 && array.stride(0) != 1)) return {};
  return std::span(static_cast<const T*>(array.data()), array.size());
}

/// For gradients on the page's device. The list of rows may be there or on the host.
template <class P>
qb::GradientHistogram histogram_on_device(const qb::Ellpack<P>& page, const Array& gradients, const Array& hessians,
                                          const std::optional<Array>& listed) {
  const P& policy = page.policy();
  const int device = policy.options().device;
  const bool host_rows = listed && device_of(*listed) < 0;
  if (device_of(gradients) != device || device_of(hessians) != device ||
      (listed && !host_rows && device_of(*listed) != device))
    throw qb::UsageError(
        "with gradients on a GPU, the hessians, the matrix and any CUDA array of rows must be on the same one");
  policy.wait_for(nullptr);  // The package has made the arrays ready on CUDA's default stream.
  qb::Gradients<P> pairs(policy, page.first_row());
  const auto assign = [&]<class T>(T) {
    const auto first = elements_of<T>(gradients);
    const auto second = elements_of<T>(hessians);
    if (first && second) pairs.assign(*first, *second);
    return first && second;
  };
  if (gradients.size() != page.rows()) {
    throw qb::DataError("`gradients` has " + std::to_string(gradients.size()) + " values, but the matrix has " +
                        std::to_string(page.rows()) + " rows");
  }
  if (!assign(0.0F) && !assign(0.0))
    throw qb::UsageError("gradients and hessians on a GPU must be contiguous, and both float32 or both float64");
  if (!listed) return qb::build_histogram(page, pairs);
  const std::optional<std::span<const std::int64_t>> given = elements_of<std::int64_t>(*listed);
  if (!given) throw qb::UsageError("rows on a GPU must be a contiguous list of rising int64 positions");
  const std::span rows(reinterpret_cast<const std::uint64_t*>(given->data()), given->size());
  if (!host_rows) return qb::build_histogram(page, pairs, rows);
  const qb::Buffer<std::uint64_t, P> uploaded(policy, rows);
  return qb::build_histogram(page, pairs, uploaded.span());
}

inline std::vector<double> device_histogram(const Matrix& matrix, const Array& gradients, const Array& hessians,
                                            const std::optional<Array>& listed) {
  return matrix.visit([&]<class Held>(const Held& held) -> std::vector<double> {
    if constexpr (!std::is_same_v<Held, qb::PagedQuantizedMatrix>) {
      if constexpr (Held::space == qb::MemorySpace::device) {
        return flattened(histogram_on_device(*held.ellpack(), gradients, hessians, listed));
      }
    }
    throw qb::UsageError("the gradients are on a GPU, but the matrix is not; give them in host memory");
  });
}

inline void bind_reuse(nb::module_& core) {
  const nb::call_guard<nb::gil_scoped_release> released;
  core.def("save_matrix", &save_matrix);
  core.def("subset", &subset, released);
  core.def("select_features", &select_features, released);
  core.def("concat", &concat, released);
  core.def("replace_roles", &replace_roles, released);
  core.def("fold_rows",
           [](const Matrix& matrix, std::uint32_t index, std::uint32_t folds, bool shuffle, std::uint64_t seed) {
             qb::FoldRows rows = without_gil([&] {
               return matrix.visit(
                   [&](const auto& held) { return qb::fold_rows(held.metadata(), index, {folds, shuffle, seed}); });
             });
             return nb::make_tuple(to_array(std::move(rows.train)), to_array(std::move(rows.test)));
           });
  core.def(
      "histogram",
      [](const Matrix& matrix, const Flat<double>& gradients, const Flat<double>& hessians,
         const std::optional<Flat<std::uint64_t>>& rows) {
        return to_array(without_gil([&] { return flattened(histogram(matrix, gradients, hessians, rows)); }));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  core.def(
      "device_histogram",
      [](const Matrix& matrix, const Array& gradients, const Array& hessians, const std::optional<Array>& rows) {
        return to_array(without_gil([&] { return device_histogram(matrix, gradients, hessians, rows); }));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace bindings
