#include "boundary.hpp"

import quantbin.store;

using namespace quantbin;
using namespace quantbin::capi;

namespace {

StoreOptions store_options(const qb_store_options* store) {
  const qb_store_options given = read_options(store, "store");
  StoreOptions result{.path = given.path == nullptr ? "" : given.path,
                      .scratch = given.scratch == nullptr ? "" : given.scratch,
                      .memory = given.memory};
  if (given.page_bytes != 0) result.page_bytes = given.page_bytes;
  return result;
}

template <class P>
Pages<Ellpack<P>> pages_of(const PagedQuantizedMatrix& table, const P& policy) {
  ReadOptions options;
#ifdef QUANTBIN_C_CUDA
  if (P::space == MemorySpace::device) options.staging = pinned_memory();
#endif
  return table.pages(policy, options);
}

}  // namespace

qb_status qb_paged_create(const qb_source* source, const qb_options* options, const qb_store_options* store,
                          qb_paged** out) {
  return create(out, [&] {
    const Settings settings(options);
    std::optional<CallbackSource> batches;
    const qb_batch* whole = nullptr;
    std::optional<PagedMatrix> spilled;
    AnyPolicy policy;
    Options chosen;
    StoreOptions where;
    together(settings.world(), [&] {
      policy = settings.policy();
      chosen = settings.options();
      where = store_options(store);
      where.labels = batches.emplace(source).labels();
      if (settings.single_batch()) whole = batches->only_batch();
      if (whole != nullptr || batches->replayable() || settings.reference() != nullptr) return;
      const SpillOptions spill{.scratch = where.scratch, .memory = where.memory, .page_bytes = where.page_bytes};
      std::visit([&](const auto& own) { spilled.emplace(own, *batches, spill, chosen); }, policy);
    });
    const auto build = [&](const auto& own) {
      const auto from = [&](auto&& rows) {
        const Cuts* cuts = settings.reference();
        return cuts != nullptr ? quantize_paged(own, rows, where, settings.world(), *cuts, settings.pack_options())
                               : quantize_paged(own, rows, where, settings.world(), chosen);
      };
      if (whole != nullptr) return from(*whole);
      if (spilled) return from(*spilled);
      return settings.stable_source() ? from(StableCallbackSource{*batches}) : from(*batches);
    };
    return qb_paged{std::visit(build, policy), policy};
  });
}

qb_status qb_paged_open(const char* path, const qb_options* options, qb_paged** out) {
  return create(out, [&] {
    const Settings settings(options);
    return qb_paged{PagedQuantizedMatrix::open(&required(path, "path"), {.max_bin = settings.max_bin()}),
                    settings.policy()};
  });
}

qb_status qb_paged_get_info(const qb_paged* paged, qb_info* out) {
  return guard([&] {
    const PagedQuantizedMatrix& table = required(paged, "paged").table;
    write_struct(out, {.struct_size = 0,
                       .rows = table.rows(),
                       .first_row = table.first_row(),
                       .unseen = table.unseen(),
                       .pages = table.page_infos().size(),
                       .features = table.features(),
                       .device = std::holds_alternative<Host>(paged->policy) ? QB_HOST : QB_CUDA,
                       .layouts = QB_ELLPACK});
  });
}

qb_status qb_paged_get_cuts(const qb_paged* paged, qb_cuts** out) {
  return create(out, [&] { return required(paged, "paged").table.cuts(); });
}

qb_status qb_paged_read(const qb_paged* paged, uint64_t page, qb_matrix** out) {
  return create(out, [&] {
    const PagedQuantizedMatrix& table = required(paged, "paged").table;
    const auto read = [&]<class P>(const P& policy) -> AnyMatrix {
      return QuantizedMatrix<P>(pages_of(table, policy)[page], *table.metadata_pages()[page]);
    };
    return std::visit(read, paged->policy);
  });
}

qb_status qb_paged_for_each(const qb_paged* paged, int (*visit)(void*, const qb_matrix*), void* user) {
  return guard([&] {
    const PagedQuantizedMatrix& table = required(paged, "paged").table;
    required(visit, "visit");
    const auto sweep = [&]<class P>(const P& policy) {
      const Pages<Metadata> metadata = table.metadata_pages();
      std::uint64_t index = 0;
      for (const std::shared_ptr<const Ellpack<P>>& bins : pages_of(table, policy)) {
        const qb_matrix page{QuantizedMatrix<P>(bins, *metadata[index++])};
        check_callback(visit(user, &page), "visit");
      }
    };
    std::visit(sweep, paged->policy);
  });
}

void qb_paged_free(qb_paged* paged) { delete paged; }
