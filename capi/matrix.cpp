#include "boundary.hpp"

using namespace quantbin;
using namespace quantbin::capi;

namespace {

static_assert(QB_SPARSE_ZERO == static_cast<int>(EllpackLayout::sparse_zero));

template <class Use>
qb_status with_matrix(const qb_matrix* matrix, const Use& use) {
  return guard([&] { std::visit(use, required(matrix, "matrix").any); });
}

template <class T>
const T* or_null(std::span<const T> values) {
  return values.empty() ? nullptr : values.data();
}

Layout layout_of(qb_layout flag) {
  switch (flag) {
    case QB_ELLPACK: return Layout::ellpack;
    case QB_GRADIENT_INDEX: return Layout::gradient_index;
    case QB_COLUMN_MATRIX: return Layout::column_matrix;
    default: throw UsageError(detail::message("there is no layout {}", flag));
  }
}

qb_encoding code_of(const GradientIndexView& view) {
  if (!view.is_sparse()) return view.missing.words == nullptr ? QB_DENSE : QB_DENSE_WITH_MISSING;
  return view.layout == IndexLayout::sparse ? QB_SPARSE : QB_SPARSE_ZERO;
}

}  // namespace

qb_status qb_matrix_create(const qb_source* source, const qb_options* options, qb_matrix** out) {
  return create(out, [&] {
    const Settings settings(options);
    std::optional<CallbackSource> batches;
    const qb_batch* whole = nullptr;
    AnyPolicy policy;
    Options chosen;
    together(settings.world(), [&] {
      batches.emplace(source);
      if (settings.single_batch()) whole = batches->only_batch();
      if (whole == nullptr && !batches->replayable() && settings.reference() == nullptr) {
        throw UsageError("making cuts takes two passes, so the source needs a reset callback or reference cuts");
      }
      policy = settings.policy();
      chosen = settings.options();
    });
    const auto build = [&](const auto& own) -> AnyMatrix {
      const auto from = [&](auto&& rows) {
        const Cuts* cuts = settings.reference();
        return cuts != nullptr ? quantize_matrix(own, rows, settings.world(), *cuts, settings.pack_options())
                               : quantize_matrix(own, rows, settings.world(), chosen);
      };
      if (whole != nullptr) return from(*whole);
      return settings.stable_source() ? from(StableCallbackSource{*batches}) : from(*batches);
    };
    return std::visit(build, policy);
  });
}

qb_status qb_matrix_subset(const qb_matrix* matrix, const uint64_t* rows, uint64_t count, qb_matrix** out) {
  return create(out, [&] {
    const auto pick = [&](const auto& own) -> AnyMatrix { return own.subset(array(rows, count, "rows")); };
    return std::visit(pick, required(matrix, "matrix").any);
  });
}

qb_status qb_matrix_make_fold(const qb_matrix* matrix, uint32_t index, const qb_fold_options* options,
                              qb_matrix** train, qb_matrix** test) {
  return guard([&] {
    required(train, "train") = required(test, "test") = nullptr;
    const qb_fold_options given = read_options(options, "options");
    FoldOptions chosen{.shuffle = given.in_order == 0, .seed = given.seed};
    if (given.folds != 0) chosen.folds = given.folds;
    const auto split = [&](const auto& own) {
      auto fold = make_fold(own, index, chosen);
      auto kept = std::make_unique<qb_matrix>(std::move(fold.train));
      *test = new qb_matrix{std::move(fold.test)};
      *train = kept.release();
    };
    std::visit(split, required(matrix, "matrix").any);
  });
}

qb_status qb_matrix_get_info(const qb_matrix* matrix, qb_info* out) {
  return with_matrix(matrix, [&](const auto& own) {
    std::uint32_t layouts = 0;
    for (const qb_layout flag : {QB_ELLPACK, QB_GRADIENT_INDEX, QB_COLUMN_MATRIX}) {
      if (own.holds(layout_of(flag))) layouts += static_cast<std::uint32_t>(flag);
    }
    write_struct(out, {.struct_size = 0,
                       .rows = own.rows(),
                       .first_row = own.first_row(),
                       .unseen = own.unseen(),
                       .pages = 1,
                       .features = own.features(),
                       .device = own.space == MemorySpace::host ? QB_HOST : QB_CUDA,
                       .layouts = layouts});
  });
}

qb_status qb_matrix_count_present(const qb_matrix* matrix, uint64_t* out) {
  return with_matrix(matrix, [&](const auto& own) { required(out, "out") = own.present(); });
}

qb_status qb_matrix_get_cuts(const qb_matrix* matrix, qb_cuts** out) {
  return create(out,
                [&] { return std::visit([](const auto& own) { return own.cuts(); }, required(matrix, "matrix").any); });
}

qb_status qb_matrix_get_metadata(const qb_matrix* matrix, qb_metadata_view* out) {
  return with_matrix(matrix, [&](const auto& own) {
    const Metadata& metadata = own.metadata();
    write_struct(out, {.struct_size = 0,
                       .targets = metadata.targets(),
                       .outputs = metadata.outputs(),
                       .groups = metadata.groups(),
                       .labels = or_null(metadata.labels()),
                       .base_margins = or_null(metadata.base_margins()),
                       .weights = or_null(metadata.weights()),
                       .label_lower_bounds = or_null(metadata.label_lower_bounds()),
                       .label_upper_bounds = or_null(metadata.label_upper_bounds()),
                       .group_offsets = or_null(metadata.group_offsets()),
                       .group_ids = or_null(metadata.group_ids()),
                       .group_weights = or_null(metadata.group_weights())});
  });
}

qb_status qb_matrix_get_ellpack(const qb_matrix* matrix, qb_ellpack_view* out) {
  return with_matrix(matrix, [&](const auto& own) {
    const EllpackView view = own.ellpack()->view();
    write_struct(out, {.struct_size = 0,
                       .words = view.words,
                       .word_count = view.format.words(view.rows),
                       .bin_offsets = view.cuts.offsets,
                       .encoding = static_cast<qb_encoding>(view.format.layout),
                       .bits = view.format.bits,
                       .stride = view.format.stride,
                       .null_symbol = view.format.null_symbol});
  });
}

qb_status qb_matrix_unpack(const qb_matrix* matrix, void* bins, qb_type type, uint64_t count) {
  return with_matrix(matrix, [&](const auto& own) {
    unpack(*own.ellpack(), bins, typed_array(bins, type, count, "bins").type, count);
  });
}

qb_status qb_matrix_histogram(const qb_matrix* matrix, const void* gradients, const void* hessians, qb_type type,
                              const uint64_t* rows, uint64_t count, double* sums, uint64_t capacity) {
  return with_matrix(matrix, [&](const auto& own) {
    if (type != QB_FLOAT32 && type != QB_FLOAT64) throw UsageError("gradients must be QB_FLOAT32 or QB_FLOAT64");
    const std::uint64_t needed = 2 * (std::uint64_t{own.cuts().total_bins()} + 1);
    if (capacity < needed) {
      throw UsageError(detail::message("the histogram has {} doubles, but sums has room for {}", needed, capacity));
    }
    double* out = &required(sums, "sums");
    const auto page = own.ellpack();
    Gradients pairs(page->policy(), page->first_row());
    const auto assign = [&]<class T>(T) {
      pairs.assign(array(static_cast<const T*>(gradients), own.rows(), "gradients"),
                   array(static_cast<const T*>(hessians), own.rows(), "hessians"));
    };
    type == QB_FLOAT32 ? assign(0.0F) : assign(0.0);
    const GradientHistogram histogram =
        rows == nullptr ? build_histogram(*page, pairs) : build_histogram(*page, pairs, array(rows, count, "rows"));
    const auto put = [&out](GradientPair pair) {
      *out++ = pair.gradient;
      *out++ = pair.hessian;
    };
    std::ranges::for_each(histogram.bins(), put);
    put(histogram.total());
  });
}

qb_status qb_matrix_get_gradient_index(const qb_matrix* matrix, qb_gradient_index_view* out) {
  return with_matrix(matrix, [&](const auto& own) {
    const GradientIndexView view = own.gradient_index()->view();
    write_struct(out, {.struct_size = 0,
                       .bins = view.bins.data,
                       .row_offsets = view.row_offsets,
                       .missing = view.missing.words,
                       .hits = view.hits,
                       .encoding = code_of(view),
                       .bin_bytes = view.bins.width});
  });
}

qb_status qb_matrix_get_column_matrix(const qb_matrix* matrix, double sparse_threshold, qb_column_matrix_view* out) {
  return with_matrix(matrix, [&](const auto& own) {
    const ColumnMatrixView view = own.column_matrix({.columns = {sparse_threshold}})->view();
    write_struct(out, {.struct_size = 0,
                       .slot_offsets = view.slot_offsets,
                       .bins = view.bins.data,
                       .missing = view.missing.words,
                       .row_id_offsets = view.row_id_offsets,
                       .row_ids = view.row_ids.data,
                       .bin_bytes = view.bins.width,
                       .row_id_bytes = view.row_ids.width,
                       .absent_is_zero = view.absent == Absent::zero ? 1 : 0});
  });
}

qb_status qb_matrix_drop(qb_matrix* matrix, qb_layout layout) {
  return guard([&] { std::visit([&](auto& own) { own.drop(layout_of(layout)); }, required(matrix, "matrix").any); });
}

void qb_matrix_free(qb_matrix* matrix) { delete matrix; }
