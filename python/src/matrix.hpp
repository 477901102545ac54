#pragma once

namespace bindings {

/// Writes a page's bins into memory on a CUDA device or, for -1, on the host. A page that is elsewhere is copied there
/// first, since it is smaller than its bins.
template <class P>
void unpack_on(int device, const qb::Ellpack<P>& page, void* out, qb::ElementType type) {
  const auto unpack = [&]<class Policy>(const qb::Ellpack<Policy>& there) {
    // The package has made the array ready on CUDA's default stream.
    if constexpr (Policy::space == qb::MemorySpace::device) there.policy().wait_for(nullptr);
    qb::unpack(there, out, type, page.rows() * page.features());
  };
  if (device_of_policy(page.policy()) == device) return unpack(page);
  with_policy(device, 0, [&](const auto& policy) { unpack(page.to(policy)); });
}

/// Gathers a kept column's pages.
class KeptCells {
 public:
  KeptCells(const qb::KeptInfo& info, std::uint64_t rows) : is_text_(!info.domain) {
    if (is_text_) return;
    if (info.domain == qb::Domain::u64) numbers_ = std::vector<std::uint64_t>();
    if (info.domain == qb::Domain::f32 || info.domain == qb::Domain::f64) numbers_ = std::vector<double>();
    std::visit([rows](auto& numbers) { numbers.reserve(rows); }, numbers_);
  }

  void append(const qb::KeptColumn& page) {
    for (const std::optional<std::string>& text : page.strings) texts_.append(text ? to_text(*text) : nb::none());
    std::visit(
        [&]<class T>(std::vector<T>& numbers) {
          for (const qb::Scalar& number : page.numbers) {
            if (number.is_nan()) null_rows_.push_back(numbers.size());
            numbers.push_back(number.is_nan() ? T{0} : number.as<T>());
          }
        },
        numbers_);
  }

  /// A list of strings and None, or else an array of numbers with an array of the rows that are null.
  nb::object take() {
    if (is_text_) return texts_;
    return nb::make_tuple(std::visit([](auto& numbers) { return to_array(std::move(numbers)); }, numbers_),
                          to_array(std::move(null_rows_)));
  }

 private:
  bool is_text_;
  nb::list texts_;
  std::variant<std::vector<std::int64_t>, std::vector<std::uint64_t>, std::vector<double>> numbers_;
  std::vector<std::uint64_t> null_rows_;
};

/// Bins with their rows' metadata: in host memory, on a device, or in a file.
struct Matrix {
  template <class Use>
  decltype(auto) visit(const Use& use) const {
    return std::visit(use, held);
  }

  void read_bins(const nb::ndarray<>& out) const {
    const Array array(out);
    const auto width = static_cast<std::int64_t>(out.itemsize());
    const int device = device_of(array);
    if (out.dtype() == nb::dtype<bool>()) throw qb::UsageError("`out` holds booleans; give integers");
    const nb::gil_scoped_release released;
    visit([&]<class Held>(const Held& matrix) {
      if (out.ndim() != 2 || out.shape(0) != matrix.rows() || out.shape(1) != matrix.features()) {
        throw qb::UsageError("`out` must have the shape (" + std::to_string(matrix.rows()) + ", " +
                             std::to_string(matrix.features()) + ")");
      }
      const qb::MatrixView cells = matrix_of(array);
      const std::int64_t row_bytes = width * matrix.features();
      check_row_major(array);
      if constexpr (std::is_same_v<Held, qb::PagedQuantizedMatrix>) {
        for (const auto& page : matrix.pages()) {
          const auto skipped = static_cast<std::int64_t>(page->first_row() - matrix.first_row());
          unpack_on(device, *page, static_cast<std::byte*>(out.data()) + skipped * row_bytes, cells.first_column.type);
        }
      } else {
        unpack_on(device, *matrix.ellpack(), out.data(), cells.first_column.type);
      }
    });
  }

  [[nodiscard]] nb::dict row_data() const {
    return visit([](const auto& matrix) {
      const qb::Metadata& rows = matrix.metadata();
      const bool weighted = !rows.weights().empty() || !rows.group_weights().empty();
      nb::dict arrays;
      arrays["label"] = to_array(rows.labels());
      arrays["weight"] = to_array(weighted ? rows.row_weights() : std::vector<double>());
      arrays["base_margin"] = to_array(rows.base_margins());
      arrays["group_offsets"] = to_array(rows.group_offsets());
      return arrays;
    });
  }

  /// For each kept column, its name, its kind of time, and its cells as `KeptCells::take` gives them.
  [[nodiscard]] nb::list kept() const {
    nb::list columns;
    const auto* matrix = std::get_if<qb::PagedQuantizedMatrix>(&held);
    if (matrix == nullptr || matrix->kept_infos().empty()) return columns;
    std::vector<KeptCells> cells;
    for (const qb::KeptInfo& info : matrix->kept_infos()) cells.emplace_back(info, matrix->rows());
    for (const auto& page : matrix->kept_pages()) {
      for (std::size_t i = 0; i < cells.size(); ++i) cells[i].append((*page)[i]);
    }
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const qb::KeptInfo& info = matrix->kept_infos()[i];
      columns.append(nb::make_tuple(to_text(info.name),
                                    to_text(time_kinds[info.domain ? static_cast<std::size_t>(info.time) : 0]),
                                    cells[i].take()));
    }
    return columns;
  }

  /// What the numbers of a stored matrix's one label stand for, if it was text.
  [[nodiscard]] nb::list classes() const {
    const auto* matrix = std::get_if<qb::PagedQuantizedMatrix>(&held);
    const bool has_one = matrix != nullptr && matrix->label_infos().size() == 1;
    return has_one ? to_texts(matrix->label_infos()[0].classes) : nb::list();
  }

  /// Bins on a device are copied to the host.
  [[nodiscard]] qb::MatrixRef ref() const {
    return visit([](const auto& matrix) { return qb::MatrixRef(matrix); });
  }

  /// -1 unless the bins are on a GPU.
  [[nodiscard]] int device() const {
    return visit([]<class Held>(const Held& matrix) {
      if constexpr (std::is_same_v<Held, qb::PagedQuantizedMatrix>) {
        return -1;
      } else {
        return device_of_policy(matrix.policy());
      }
    });
  }

  [[nodiscard]] bool in_file() const { return std::holds_alternative<qb::PagedQuantizedMatrix>(held); }

  OnAnyPolicy<qb::QuantizedMatrix, qb::PagedQuantizedMatrix> held;
};

inline Matrix quantize(const Table& table, std::variant<qb::Options, qb::Cuts> how,
                       const std::optional<qb::StoreOptions>& store, bool refuse_unseen, int device, unsigned threads,
                       nb::handle progress) {
  const qb::Control control = control_for(progress);
  return with_source(table, [&](auto& source) {
    return with_policy(device, threads, [&](const auto& policy) {
      const auto run = [&](const auto&... rest) {
        return store ? Matrix{qb::quantize_paged(policy, source, *store, rest...)}
                     : Matrix{qb::quantize_matrix(policy, source, rest...)};
      };
      if (const auto* cuts = std::get_if<qb::Cuts>(&how)) {
        return run(*cuts, qb::PackOptions{.unseen = refuse_unseen ? qb::Unseen::error : qb::Unseen::missing,
                                          .control = control});
      }
      qb::Options& options = std::get<qb::Options>(how);
      options.control = control;
      return run(options);
    });
  });
}

inline void bind_matrix(nb::module_& core) {
  using nb::literals::operator""_a;
  nb::class_<Matrix>(core, "Matrix")
      .def_static("open",
                  [](const nb::bytes& its_path, std::uint32_t part, std::uint32_t parts) {
                    const std::string path = from_text(its_path);
                    const nb::gil_scoped_release released;
                    return Matrix{qb::PagedQuantizedMatrix::open(path, {.part = part, .parts = parts})};
                  })
      .def_prop_ro("cuts",
                   [](const Matrix& matrix) { return matrix.visit([](const auto& held) { return held.cuts(); }); })
      .def_prop_ro("rows",
                   [](const Matrix& matrix) { return matrix.visit([](const auto& held) { return held.rows(); }); })
      .def_prop_ro("unseen",
                   [](const Matrix& matrix) { return matrix.visit([](const auto& held) { return held.unseen(); }); })
      .def("read_bins", &Matrix::read_bins, "out"_a.noconvert())
      .def("kept", &Matrix::kept)
      .def("classes", &Matrix::classes)
      .def_prop_ro("device", &Matrix::device)
      .def_prop_ro("in_file", &Matrix::in_file)
      .def("row_data", &Matrix::row_data);
  core.def("finish_folder", [](const nb::bytes& its_folder, const nb::iterable& its_names) {
    const std::string folder = from_text(its_folder);
    const std::vector<std::string> names = from_texts(its_names);
    const nb::gil_scoped_release released;
    qb::finish_folder(folder, names);
  });
  core.def("quantize", &quantize, "table"_a, "how"_a, "store"_a.none(), "refuse_unseen"_a, "device"_a, "threads"_a,
           "progress"_a.none());
}

}  // namespace bindings
