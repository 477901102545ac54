// Every form of the three calls that make bins.

#include "api.hpp"

using namespace api;

namespace {

Bins bins_in(const qb::Ellpack<>& page) { return bins_of(page); }
Bins bins_in(const qb::QuantizedMatrix<>& matrix) { return bins_of(*matrix.ellpack()); }
Bins bins_in(const qb::PagedQuantizedMatrix& paged) { return bins_of(*paged.pages()[0]); }

/// `call(arguments...)` puts them after the source, and after the store if there is one.
template <class Call>
void check_forms(const Call& call) {
  const qb::CommunicatorRef world = qb::CommunicatorRef::alone();
  const qb::Cuts cuts = qb::Cuts::from_values({{3}, {20}});
  const Bins under_cuts{0, 0, 0, M, 1, 1, 1, 0};
  const qb::PackOptions later{.first_row = 7};
  CHECK(bins_in(call()) == cell_bins);
  CHECK(bins_in(call(world)) == cell_bins);
  CHECK(bins_in(call(cuts)) == under_cuts);
  CHECK(bins_in(call(world, cuts)) == under_cuts);
  CHECK(call(qb::Options{.max_bin = 2}).cuts().bins(0) == 2);
  CHECK(call(world, qb::Options{.max_bin = 2}).cuts().bins(0) == 2);
  CHECK(call(cuts, later).first_row() == 7);
  CHECK(call(world, cuts, later).first_row() == 7);
}

}  // namespace

TEST_CASE("each call that makes bins takes a policy, workers and given cuts, or leaves any of them out") {
  const qb::Host host;
  check_forms([&](const auto&... rest) { return qb::quantize(table(), rest...); });
  check_forms([&](const auto&... rest) { return qb::quantize(host, table(), rest...); });
  check_forms([&](const auto&... rest) { return qb::quantize_matrix(table(), rest...); });
  check_forms([&](const auto&... rest) { return qb::quantize_matrix(host, table(), rest...); });
  check_forms([&](const auto&... rest) { return qb::quantize_paged(table(), {}, rest...); });
  check_forms([&](const auto&... rest) { return qb::quantize_paged(host, table(), {}, rest...); });
}
