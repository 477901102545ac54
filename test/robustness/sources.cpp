// The caller's source throws, at each of its calls in turn.

#include <stdexcept>

#include "inputs.hpp"

using namespace testing;
using namespace tables;
using namespace robustness;

namespace {

struct Unplugged : std::runtime_error {
  Unplugged() : std::runtime_error("unplugged") {}
};

/// Throws once, at the call of this number.
struct Flaky {
  std::vector<Rows> batches;
  int failing_call = -1;
  int calls = 0;
  std::size_t at = 0;

  void reset() {
    count_call();
    at = 0;
  }

  const Rows* next() {
    count_call();
    return at < batches.size() ? &batches[at++] : nullptr;
  }

  void count_call() {
    if (calls++ == failing_call) throw Unplugged();
  }
};

/// `call(policy, source)` lets the exception through and leaks nothing. The same policy and source then serve again.
template <class P, class Call>
void fail_each_call(const Call& call) {
  Watched<P> watched;
  Flaky sound{dense_table().batches(3)};
  const auto expected = call(watched.policy, sound);
  for (int failing = 0; failing < sound.calls; ++failing) {
    INFO("call ", failing);
    Flaky source{sound.batches, failing};
    CHECK_THROWS_AS(call(watched.policy, source), Unplugged);
    CHECK(watched.memory.in_use == 0);
    CHECK((call(watched.policy, source) == expected));
  }
}

}  // namespace

TEST_CASE_TEMPLATE("a source that throws in any pass leaks nothing", P, POLICIES) {
  fail_each_call<P>([](const P& policy, Flaky& source) {
    return qb::quantize_matrix(policy, source, {.max_bin = 4, .exact = true}).cuts();
  });
  fail_each_call<P>([](const P& policy, Flaky& source) {
    return qb::quantize_paged(policy, source, {.page_bytes = 50'000}, {.max_bin = 4}).cuts();
  });
}

TEST_CASE("a source that throws while it is spilled leaks nothing") {
  fail_each_call<qb::Host>([](const qb::Host& policy, Flaky& source) {
    return qb::PagedMatrix(policy, source, {.page_bytes = 50'000}).metadata();
  });
}

TEST_CASE_TEMPLATE("a sketch and a builder keep the batches before a source threw", P, POLICIES) {
  const P policy = make_policy<P>();
  const std::vector<Rows> batches = sparse_batches();
  const qb::Options options{.max_bin = 4, .absent = qb::Absent::zero};
  const qb::Ellpack<P> whole = qb::quantize(policy, batches, options);
  for (int failing = 0; failing < 5; ++failing) {
    Flaky first{batches, failing};
    Flaky second = first;
    qb::Sketch<P> sketch(policy, options);
    qb::EllpackBuilder<P> builder(policy, whole.cuts());
    CHECK_THROWS_AS(sketch.push(first), Unplugged);
    CHECK_THROWS_AS(builder.append(second), Unplugged);
    sketch.push(Once{batches, first.at});
    builder.append(Once{batches, second.at});
    CHECK((qb::make_cuts(sketch) == whole.cuts()));
    CHECK((bins_of(builder.finish()) == bins_of(whole)));
  }
}
