#pragma once

// The shared library, through its header alone. The modules are here only to place data and read results.
// The last header of each file: it ends in imports.

#include <quantbin.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "support/test.hpp"

namespace c_fixture {

using namespace testing;

using Matrix = std::unique_ptr<qb_matrix, void (*)(qb_matrix*)>;
using CutsHandle = std::unique_ptr<qb_cuts, void (*)(qb_cuts*)>;
using Describe = std::function<void(qb_batch*)>;

#define REQUIRE_OK(call) REQUIRE_MESSAGE((call) == QB_OK, std::string(qb_last_error()))

inline void check_failure(qb_status found, qb_status expected, const std::string& text) {
  INFO(std::string(qb_last_error()));
  CHECK(found == expected);
  CHECK(std::string(qb_last_error()).find(text) != std::string::npos);
}

/// Calls one function for each batch.
struct Source {
  explicit Source(std::vector<Describe> its_batches) : batches(std::move(its_batches)) {
    calls.user = this;
    calls.reset = [](void* user) {
      static_cast<Source*>(user)->done = 0;
      return 0;
    };
    calls.next = [](void* user, qb_batch* batch) {
      Source& self = *static_cast<Source*>(user);
      if (self.done == self.batches.size()) return 0;
      self.batches[self.done++](batch);
      return 1;
    };
  }

  std::vector<Describe> batches;
  std::size_t done = 0;
  qb_source calls = QB_INIT(qb_source);
};

/// Row r has label r.
template <class P>
struct Table {
  static constexpr std::size_t cols = samples::all_shapes.size();

  Table(const P& policy, std::size_t rows, std::uint64_t seed)
      : cells(samples::table<float>(rows, cols, seed)), placed(place(policy, cells)), labels(policy) {
    std::vector<double> numbers(rows);
    std::iota(numbers.begin(), numbers.end(), 0);
    labels = place(policy, numbers);
  }

  [[nodiscard]] Describe batch(std::size_t first, std::size_t rows) const {
    return [this, first, rows](qb_batch* out) {
      qb_batch_set_dense(out, placed.data() + first * cols, QB_FLOAT32, rows, cols);
      qb_batch_set_field(out, QB_LABELS, labels.data() + first, QB_FLOAT64, rows, 1);
      if constexpr (P::space == qb::MemorySpace::device) qb_batch_set_device(out, placed.policy().stream());
    };
  }

  std::vector<float> cells;
  qb::Buffer<float, P> placed;
  qb::Buffer<double, P> labels;
};

template <class P>
qb_options options_for([[maybe_unused]] const P& policy) {
  qb_options options = QB_INIT(qb_options);
  if constexpr (P::space == qb::MemorySpace::device) {
    options.device = QB_CUDA;
    options.stream = policy.stream();
  }
  return options;
}

inline Matrix create(const Source& source, const qb_options& options) {
  qb_matrix* matrix = nullptr;
  REQUIRE_OK(qb_matrix_create(&source.calls, &options, &matrix));
  return {matrix, qb_matrix_free};
}

inline CutsHandle cuts_from(const qb_matrix* matrix) {
  qb_cuts* cuts = nullptr;
  REQUIRE_OK(qb_matrix_get_cuts(matrix, &cuts));
  return {cuts, qb_cuts_free};
}

inline qb_info info_of(const qb_matrix* matrix) {
  qb_info info = QB_INIT(qb_info);
  REQUIRE_OK(qb_matrix_get_info(matrix, &info));
  return info;
}

inline qb_metadata_view metadata_of(const qb_matrix* matrix) {
  qb_metadata_view view = QB_INIT(qb_metadata_view);
  REQUIRE_OK(qb_matrix_get_metadata(matrix, &view));
  return view;
}

inline std::vector<oracle::Value> numeric_cuts(const qb_cuts* cuts, std::size_t feature) {
  qb_cuts_view view = QB_INIT(qb_cuts_view);
  REQUIRE_OK(qb_cuts_get_view(cuts, &view));
  return {view.values + view.offsets[feature] + 1, view.values + view.offsets[feature + 1]};
}

inline Bins expected_bins(const Truth& truth, const qb_cuts* cuts) {
  Bins all(truth.cells.size());
  for (std::size_t f = 0; f < truth.cols; ++f) {
    const Bins own = oracle::bins(truth.column(f), numeric_cuts(cuts, f));
    for (std::size_t row = 0; row < own.size(); ++row) all[row * truth.cols + f] = own[row];
  }
  return all;
}

inline bool bit(const std::uint32_t* words, std::uint64_t at) {
  return words != nullptr && (words[at / 32] >> at % 32) % 2 != 0;
}

// The next three read dense layouts of byte-sized bins as the header describes them.

template <class P>
Bins ellpack_bins(const P& policy, const qb_matrix* matrix) {
  qb_ellpack_view view = QB_INIT(qb_ellpack_view);
  REQUIRE_OK(qb_matrix_get_ellpack(matrix, &view));
  const auto words = qb::Buffer<std::uint32_t, P>(policy, std::span(view.words, view.word_count)).to_vector();
  Bins bins(info_of(matrix).rows * view.stride);
  for (std::size_t slot = 0; slot < bins.size(); ++slot) {
    for (std::uint32_t i = 0; i < view.bits; ++i) bins[slot] |= bit(words.data(), slot * view.bits + i) ? 1U << i : 0;
    if (view.encoding == QB_DENSE_WITH_MISSING && bins[slot] == view.null_symbol) bins[slot] = M;
  }
  return bins;
}

inline Bins index_bins(const qb_matrix* matrix) {
  qb_gradient_index_view view = QB_INIT(qb_gradient_index_view);
  REQUIRE_OK(qb_matrix_get_gradient_index(matrix, &view));
  REQUIRE((view.bin_bytes == 1 && view.row_offsets == nullptr));
  Bins bins(info_of(matrix).rows * info_of(matrix).features);
  for (std::size_t slot = 0; slot < bins.size(); ++slot) {
    bins[slot] = bit(view.missing, slot) ? M : static_cast<const std::uint8_t*>(view.bins)[slot];
  }
  return bins;
}

inline Bins column_bins(const qb_matrix* matrix) {
  qb_column_matrix_view view = QB_INIT(qb_column_matrix_view);
  REQUIRE_OK(qb_matrix_get_column_matrix(matrix, 0, &view));
  const qb_info info = info_of(matrix);
  Bins bins(info.rows * info.features);
  for (std::size_t cell = 0; cell < bins.size(); ++cell) {
    const std::uint64_t slot = view.slot_offsets[cell % info.features] + cell / info.features;
    bins[cell] = bit(view.missing, slot) ? M : static_cast<const std::uint8_t*>(view.bins)[slot];
  }
  return bins;
}

}  // namespace c_fixture
