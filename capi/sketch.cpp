#include "boundary.hpp"

using namespace quantbin;
using namespace quantbin::capi;

struct qb_sketch {
  AnySketch any;
};

struct qb_sorted_columns {
  SortedColumns columns;
};

namespace {

SketchSnapshot snapshot_of(qb_sketch* sketch, const char* name) {
  return std::visit([](auto& own) { return own.snapshot(); }, required(sketch, name).any);
}

template <class Use>
qb_status with_sketch(qb_sketch* sketch, const Use& use) {
  return guard([&] { std::visit(use, required(sketch, "sketch").any); });
}

}  // namespace

qb_status qb_sketch_create(const qb_options* options, qb_sketch** out) {
  return create(out, [&] {
    const Settings settings(options);
    const auto start = [&]<class P>(const P& policy) -> AnySketch {
      return Sketch<P>(policy, settings.sketch_options());
    };
    return std::visit(start, settings.policy());
  });
}

qb_status qb_sketch_from_bytes(const void* bytes, size_t length, const qb_options* options, qb_sketch** out) {
  return create(out, [&] {
    const Settings settings(options);
    const SketchSnapshot stored = sketch_from_bytes(array(static_cast<const std::byte*>(bytes), length, "bytes"));
    const auto resume = [&]<class P>(const P& policy) -> AnySketch {
      return Sketch<P>(policy, stored, settings.control());
    };
    return std::visit(resume, settings.policy());
  });
}

qb_status qb_sketch_to_bytes(qb_sketch* sketch, void* bytes, size_t capacity, size_t* length) {
  return guard(
      [&] { hand_over(to_bytes(snapshot_of(sketch, "sketch")), bytes, capacity, length, "the sketch's contents"); });
}

qb_status qb_sketch_push(qb_sketch* sketch, const qb_source* source) {
  return with_sketch(sketch, [&](auto& own) { own.push(CallbackSource(source)); });
}

qb_status qb_sketch_merge(qb_sketch* sketch, qb_sketch* other) {
  return with_sketch(sketch, [&](auto& own) { own.merge(snapshot_of(other, "other")); });
}

qb_status qb_sketch_all_reduce(qb_sketch* sketch, const qb_communicator* communicator) {
  return with_sketch(sketch, [&](auto& own) {
    const CallbackWorld world(communicator);
    all_reduce(own, world);
  });
}

qb_status qb_sketch_get_rows(const qb_sketch* sketch, uint64_t* out) {
  return guard([&] {
    required(out, "out") = std::visit([](const auto& own) { return own.rows(); }, required(sketch, "sketch").any);
  });
}

qb_status qb_sketch_make_cuts(qb_sketch* sketch, uint32_t max_bin, qb_cuts** out) {
  return create(out, [&] {
    return std::visit([&](auto& own) { return make_cuts(own, {max_bin}); }, required(sketch, "sketch").any);
  });
}

void qb_sketch_free(qb_sketch* sketch) { delete sketch; }

qb_status qb_resketch(const qb_source* source, const void* hessians, qb_type type, uint64_t rows,
                      const qb_options* options, qb_cuts** out) {
  return create(out, [&] {
    const Settings settings(options);
    CallbackSource batches(source);
    const ArrayView factors = typed_array(hessians, type, rows, "hessians");
    const auto cut = [&](const auto& policy) {
      return detail::resketch_source(policy, detail::SourceRef(batches), factors, settings.sketch_options());
    };
    return std::visit(cut, settings.policy());
  });
}

qb_status qb_sorted_columns_create(const qb_source* source, const qb_options* options, qb_sorted_columns** out) {
  return create(out, [&] {
    const Settings settings(options);
    const auto sort = [&](const auto& policy) {
      return SortedColumns(policy, CallbackSource(source), settings.sketch_options());
    };
    return std::visit(sort, settings.policy());
  });
}

qb_status qb_sorted_columns_resketch(const qb_sorted_columns* columns, const void* hessians, qb_type type,
                                     uint64_t rows, const qb_options* options, qb_cuts** out) {
  return create(out, [&] {
    return required(columns, "columns")
        .columns.cuts_for(typed_array(hessians, type, rows, "hessians"), Settings(options).control());
  });
}

void qb_sorted_columns_free(qb_sorted_columns* columns) { delete columns; }
