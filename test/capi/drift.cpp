#include "fixture.hpp"

using namespace c_fixture;

TEST_CASE_TEMPLATE("matrices and files give one index, over any number of groups", P, POLICIES) {
  // Each of 0 to 99 ten times, beside zeros. Later, half of the first column is 0, and the second has left its range.
  std::vector<float> before;
  std::vector<float> now;
  for (int row = 0; row < 1000; ++row) {
    const int tenth = row / 10;
    const int fifth = row < 500 ? row / 5 : 0;
    before.insert(before.end(), {static_cast<float>(tenth), 0});
    now.insert(now.end(), {static_cast<float>(fifth), 1});
  }
  const Source first({[&](qb_batch* out) { qb_batch_set_dense(out, before.data(), QB_FLOAT32, 1000, 2); }});
  const Source second({[&](qb_batch* out) { qb_batch_set_dense(out, now.data(), QB_FLOAT32, 1000, 2); }});
  const P policy = make_policy<P>();
  const qb_options options = options_for(policy);
  const Matrix train = create(first, options);
  const CutsHandle cuts = cuts_from(train.get());
  qb_options under = options;
  under.reference = cuts.get();
  const Matrix later = create(second, under);
  const auto store = [&](const Source& source) {
    qb_paged* paged = nullptr;
    REQUIRE_OK(qb_paged_create(&source.calls, &under, nullptr, &paged));
    return std::unique_ptr<qb_paged, void (*)(qb_paged*)>(paged, qb_paged_free);
  };
  const auto train_file = store(first);
  const auto later_file = store(second);

  std::array<double, 2> psi{};
  std::array<double, 2> from_files{};
  REQUIRE_OK(qb_matrix_compare(train.get(), later.get(), 2, psi.data()));
  REQUIRE_OK(qb_paged_compare(train_file.get(), later_file.get(), 2, from_files.data()));
  CHECK(psi[0] == doctest::Approx(0.45 * std::log(5.5) + 0.45 * std::log(2)));
  CHECK((psi[1] > 5 && from_files == psi));
  REQUIRE_OK(qb_matrix_compare_groups(train.get(), later.get(), 0, 2, psi.data()));
  REQUIRE_OK(qb_paged_compare_groups(train_file.get(), later_file.get(), 0, 2, from_files.data()));
  CHECK(psi[0] == doctest::Approx(0.495 * std::log(50.5) + 0.495 * std::log(2)));
  CHECK(from_files == psi);
}
