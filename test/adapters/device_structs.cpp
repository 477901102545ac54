#include "device_ticks.hpp"
#include "support/test.hpp"

static_assert(!qb::SourceFor<fixture::DeviceTicks, qb::Host>);

#ifdef QUANTBIN_TEST_CUDA

using namespace testing;

TEST_CASE_TEMPLATE("a user's source over device structs, and a user's kernel over the cuts", P, qb::Cuda) {
  std::vector<fixture::Tick> ticks;
  std::vector<double> cells;
  for (const double size : samples::column(samples::Shape::holes, 4000, 1)) {
    const auto cents = static_cast<std::int32_t>(ticks.size() * 7919 % 10'007);
    ticks.push_back({{cents / 100, cents % 100}, static_cast<float>(size)});
    cells.insert(cells.end(), {static_cast<double>(cents), ticks.back().size});
  }
  const P policy = make_policy<P>();
  const auto on_device = place(policy, ticks);
  qb::Buffer<std::int64_t, P> scratch(policy, 1500);
  fixture::DeviceTicks source{on_device.data(), ticks.size(), scratch.data(), scratch.size(), policy.stream()};
  const auto page = qb::quantize(policy, source);
  const Truth truth(cells, 2);
  CHECK(truth.departure_from_rule(page.cuts()) == "");
  CHECK((bins_of(page) == truth.bins(page.cuts())));
  qb::Buffer<std::uint32_t, P> bins(policy, cells.size());
  fixture::bin_ticks(source, page.resident_cuts().view(), bins.data());
  CHECK((bins.to_vector() == truth.bins(page.cuts())));
}

#endif
