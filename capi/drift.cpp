#include "boundary.hpp"

using namespace quantbin;
using namespace quantbin::capi;

namespace {

BinCounts counts_of(const qb_matrix& matrix) {
  return std::visit([](const auto& own) { return count_bins(own); }, matrix.any);
}

BinCounts counts_of(const qb_paged& paged) { return count_bins(paged.table); }

template <class Handle>
qb_status write_stability(const Handle* reference, const Handle* other, std::optional<std::uint32_t> groups,
                          std::uint32_t features, double* psi) {
  return guard([&] {
    const BinCounts before = counts_of(required(reference, "reference"));
    if (features != before.cuts.features()) {
      throw UsageError(
          detail::message("the cuts have {} features, but psi has room for {}", before.cuts.features(), features));
    }
    std::ranges::copy(population_stability(before, counts_of(required(other, "other")), groups), &required(psi, "psi"));
  });
}

}  // namespace

qb_status qb_matrix_compare(const qb_matrix* reference, const qb_matrix* other, uint32_t features, double* psi) {
  return write_stability(reference, other, std::nullopt, features, psi);
}

qb_status qb_matrix_compare_groups(const qb_matrix* reference, const qb_matrix* other, uint32_t groups,
                                   uint32_t features, double* psi) {
  return write_stability(reference, other, groups, features, psi);
}

qb_status qb_paged_compare(const qb_paged* reference, const qb_paged* other, uint32_t features, double* psi) {
  return write_stability(reference, other, std::nullopt, features, psi);
}

qb_status qb_paged_compare_groups(const qb_paged* reference, const qb_paged* other, uint32_t groups, uint32_t features,
                                  double* psi) {
  return write_stability(reference, other, groups, features, psi);
}
