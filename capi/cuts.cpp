#include <limits>

#include "boundary.hpp"

import quantbin.store;

using namespace quantbin;
using namespace quantbin::capi;

static_assert(sizeof(qb_feature_type) == sizeof(FeatureType) && offsetof(FeatureType, kind) == 1 &&
              QB_KEY_U64 == static_cast<int>(Domain::u64) && QB_MISSING_BIN == missing_bin);

qb_cuts::qb_cuts(Cuts its_cuts) : cuts(std::move(its_cuts)) {
  const CutsView& view = cuts.view();
  values.reserve(cuts.total_bins());
  for (std::uint32_t f = 0; f < view.features; ++f) {
    if (view.types[f].kind == FeatureKind::numeric) values.push_back(-std::numeric_limits<double>::infinity());
    while (values.size() < view.offsets[f + 1]) {
      values.push_back(Scalar(view.lower[values.size()], view.types[f].domain).as<double>());
    }
  }
}

qb_status qb_cuts_from_values(const uint64_t* offsets, uint32_t features, const void* values, qb_type type,
                              const qb_options* options, qb_cuts** out) {
  return create(out, [&] {
    const std::span<const std::uint64_t> ends = array(offsets, std::uint64_t{features} + 1, "offsets");
    if (!std::ranges::is_sorted(ends)) throw DataError("the offsets of the cuts must not fall");
    const ArrayView given = typed_array(values, type, ends.back(), "values");
    std::vector<std::vector<Scalar>> cuts(features);
    for (std::uint32_t f = 0; f < features; ++f) {
      for (std::uint64_t at = ends[f]; at < ends[f + 1]; ++at) cuts[f].push_back(scalar_at(given, at));
    }
    return Cuts::from_values(cuts, Settings(options).options());
  });
}

qb_status qb_cuts_from_bytes(const void* bytes, size_t length, qb_cuts** out) {
  return create(out, [&] { return cuts_from_bytes(array(static_cast<const std::byte*>(bytes), length, "bytes")); });
}

qb_status qb_cuts_to_bytes(const qb_cuts* cuts, void* bytes, size_t capacity, size_t* length) {
  return guard([&] { hand_over(to_bytes(required(cuts, "cuts").cuts), bytes, capacity, length, "the cuts"); });
}

qb_status qb_cuts_to_sql(const qb_cuts* cuts, const qb_sql_options* options, char* text, size_t capacity,
                         size_t* length) {
  return guard([&] {
    const qb_sql_options given = read_struct(options, "options");
    const std::string sql = to_sql(required(cuts, "cuts").cuts,
                                   {&required(given.table, "table"), given.schema == nullptr ? "" : given.schema,
                                    copy_strings(given.keep, given.keep_count, "keep")});
    hand_over(std::as_bytes(std::span(sql.c_str(), sql.size() + 1)), text, capacity, length, "the SQL's characters");
  });
}

qb_status qb_cuts_is_pooled(const qb_cuts* cuts, uint32_t feature, int32_t* out) {
  return guard([&] { required(out, "out") = required(cuts, "cuts").cuts.pooled(feature) ? 1 : 0; });
}

qb_status qb_cuts_get_time(const qb_cuts* cuts, uint32_t feature, qb_time* out) {
  return guard([&] { required(out, "out") = static_cast<qb_time>(required(cuts, "cuts").cuts.time_kind(feature)); });
}

qb_status qb_cuts_encode(const qb_cuts* cuts, const qb_source* source, void* out, qb_type type, uint64_t capacity,
                         uint64_t* rows) {
  return guard([&] {
    const Cuts& own = required(cuts, "cuts").cuts;
    std::uint64_t& done = required(rows, "rows") = 0;
    if (type != QB_FLOAT32 && type != QB_FLOAT64) throw UsageError("rows are encoded as QB_FLOAT32 or QB_FLOAT64");
    typed_array(out, type, capacity, "out");
    CallbackSource batches(source);
    std::optional<MemorySpace> space;
    const auto encode = [&]<class Real>(std::optional<Encoder<Real>>& encoder) {
      if (const std::scoped_lock held(cuts->lock); !encoder) encoder.emplace(own);
      detail::SourceRef(batches).for_each_batch([&](const BatchView& batch) {
        if (batch.rows > capacity / own.features() - done)
          throw UsageError(detail::message("there is room for {} values, but the rows need more", capacity));
        const std::span room(static_cast<Real*>(out) + done * own.features(), batch.rows * own.features());
        if (std::exchange(space, batch.space).value_or(batch.space) != batch.space)
          throw UsageError("the batches to encode must all be in host memory, or all on the device");
        std::visit([&](const auto& policy) { encoder->encode_rows(policy, batch, room); }, policy_of(batch));
        done += batch.rows;
      });
    };
    type == QB_FLOAT32 ? encode(cuts->float_encoder) : encode(cuts->double_encoder);
  });
}

qb_status qb_cuts_get_view(const qb_cuts* cuts, qb_cuts_view* out) {
  return guard([&] {
    const CutsView& view = required(cuts, "cuts").cuts.view();
    write_struct(out, {.struct_size = 0,
                       .features = view.features,
                       .max_bin = cuts->cuts.max_bin(),
                       .offsets = view.offsets,
                       .types = reinterpret_cast<const qb_feature_type*>(view.types),
                       .values = cuts->values.data(),
                       .keys = view.lower});
  });
}

qb_status qb_cuts_bin_row(const qb_cuts* cuts, const void* values, qb_type type, uint32_t features, uint32_t* bins) {
  return guard([&] {
    const CutsView& view = required(cuts, "cuts").cuts.view();
    if (features != view.features) {
      throw DataError(detail::message("the cuts have {} features, but the row has {}", view.features, features));
    }
    const ArrayView row = typed_array(values, type, features, "values");
    required(bins, "bins");
    detail::visit_type(row.type, [&](auto zero) {
      detail::bin_values(
          view, view.features, [&row](std::uint32_t f) { return Scalar(row.at<decltype(zero)>(f)); }, bins);
    });
  });
}

qb_status qb_cuts_bin_text(const qb_cuts* cuts, uint32_t feature, const char* text, uint32_t* bin) {
  return guard([&] {
    const Cuts& own = required(cuts, "cuts").cuts;
    if (!own.type(feature).text) throw UsageError(detail::describe_feature(own.names(), feature) + " holds no text");
    required(bin, "bin") = own.bin(feature, std::string_view(&required(text, "text")));
  });
}

qb_status qb_cuts_get_text(const qb_cuts* cuts, uint32_t feature, uint32_t bin, const char** out) {
  return guard([&] {
    const std::span<const std::string> strings = required(cuts, "cuts").cuts.strings(feature);
    if (bin >= strings.size()) throw UsageError(detail::message("feature {} has no text for bin {}", feature, bin));
    required(out, "out") = strings[bin].c_str();
  });
}

qb_status qb_cuts_get_name(const qb_cuts* cuts, uint32_t feature, const char** out) {
  return guard([&] {
    const Cuts& own = required(cuts, "cuts").cuts;
    detail::check_feature_index(feature, own.features());
    required(out, "out") = own.names().empty() ? "" : own.names()[feature].c_str();
  });
}

void qb_cuts_free(qb_cuts* cuts) { delete cuts; }
