#pragma once

namespace bindings {

template <class Call>
auto without_gil(const Call& call) {
  const nb::gil_scoped_release released;
  return call();
}

/// A sparse batch's row offsets from 0, and the indices of its entries.
inline nb::tuple sparse_pattern(const Batch& batch) {
  const qb::BatchView view = batch.view();
  if (view.layout != qb::BatchLayout::sparse) throw qb::UsageError("the batch is not sparse");
  std::vector<std::int64_t> offsets(view.rows + 1);
  const std::int64_t first = view.rows == 0 ? 0 : view.sparse.offsets.as<std::int64_t>(0);
  for (std::size_t row = 1; row < offsets.size(); ++row)
    offsets[row] = view.sparse.offsets.as<std::int64_t>(row) - first;
  if (first < 0 || offsets.back() < 0 || static_cast<std::uint64_t>(first + offsets.back()) > view.sparse.indices.size)
    throw qb::DataError("the offsets of the sparse rows do not fit their entries");
  std::vector<std::int32_t> indices(static_cast<std::size_t>(offsets.back()));
  const qb::ArrayView given = view.sparse.indices.slice(static_cast<std::uint64_t>(first), indices.size());
  for (std::size_t at = 0; at < indices.size(); ++at) indices[at] = given.as<std::int32_t>(at);
  return nb::make_tuple(to_array(std::move(offsets)), to_array(std::move(indices)));
}

/// Encodes the batch where it is, into memory on a CUDA device or, for -1, on the host.
template <class Real>
void encode_to(int device, const qb::Encoder<Real>& encoder, const Batch& batch, std::span<Real> out,
               unsigned threads) {
  // The package has made the array ready on CUDA's default stream.
  const auto await_array = [device]<class P>(const P& policy) {
    if constexpr (P::space == qb::MemorySpace::device) {
      if (device >= 0) policy.wait_for(nullptr);
    }
  };
  with_policy(batch.device(), threads, [&]<class P>(const P& policy) {
    if (device == batch.device()) {
      await_array(policy);
      return encoder.encode_rows(policy, batch.view(), out);
    }
    qb::Buffer<Real, P> rows(policy, out.size());
    encoder.encode_rows(policy, batch.view(), rows.span());
    with_policy(device < 0 ? batch.device() : device, threads, [&](const auto& copier) {
      await_array(copier);
      copier.copy(out.data(), rows.data(), out.size_bytes());
      copier.wait();
    });
  });
}

template <class Real>
void bind_encoder(nb::module_& core, const char* name) {
  using nb::literals::operator""_a;
  using Encoder = qb::Encoder<Real>;
  using Out = nb::ndarray<Real, nb::c_contig, nb::device::cpu>;
  const auto encode_rows = [](const Encoder& encoder, const Batch& batch, const nb::ndarray<>& out, unsigned threads) {
    const Array array(out);
    if (out.dtype() != nb::dtype<Real>()) throw qb::UsageError("`out` must hold float32 or float64");
    check_row_major(array);
    const nb::gil_scoped_release released;
    encode_to(device_of(array), encoder, batch, std::span(static_cast<Real*>(out.data()), out.size()), threads);
  };
  const auto encode_entries = [](const Encoder& encoder, const Batch& batch, const Out& out, unsigned threads) {
    const nb::gil_scoped_release released;
    encoder.encode_entries(host_with(threads), batch.view(), {out.data(), out.size()});
  };
  nb::class_<Encoder>(core, name)
      .def(nb::init<qb::Cuts>())
      .def_prop_ro("can_stay_sparse", &Encoder::can_stay_sparse)
      .def("encode_rows", encode_rows, "batch"_a, "out"_a.noconvert(), "threads"_a)
      .def("encode_entries", encode_entries, "batch"_a, "out"_a.noconvert(), "threads"_a);
}

inline void bind_encoders(nb::module_& core) {
  bind_encoder<float>(core, "FloatEncoder");
  bind_encoder<double>(core, "DoubleEncoder");
  core.def("sparse_pattern", &sparse_pattern);
  core.def("entry_bins", [](const Batch& batch, const qb::Cuts& cuts, unsigned threads) {
    return to_array(without_gil([&] { return qb::entry_bins(host_with(threads), batch.view(), cuts); }));
  });
}

}  // namespace bindings
