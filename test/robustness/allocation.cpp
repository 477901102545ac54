// The caller's memory resource gives out, at each of its calls in turn.

#include <new>
#include <tuple>

#include "inputs.hpp"

using namespace testing;
using namespace tables;
using namespace robustness;

namespace {

/// Runs a step while the memory lasts, and says whether it got through. Afterwards there is memory again.
using Attempt = std::function<bool(const std::function<void()>&)>;

/// Plays `scene(policy, attempt)` with 0, 1, 2, ... allocations for its one attempt, until that gets through.
template <class P, class Scene>
void fail_each_allocation(const Scene& scene) {
  std::size_t allowed = 0;
  for (bool failed = true; failed; allowed += thinning()) {
    INFO("allocations allowed: ", allowed);
    Watched<P> watched;
    failed = false;
    scene(watched.policy, Attempt([&](const std::function<void()>& step) {
            watched.memory.allocations_left = allowed;
            try {
              step();
            } catch (const std::bad_alloc&) {
              failed = true;
            }
            watched.memory.allocations_left = ~std::size_t{0};
            return !failed;
          }));
    CHECK(watched.memory.in_use == 0);
  }
  CHECK(allowed > thinning());
}

/// For a call that makes something new: it throws, or gives what it gives with all the memory it wants.
template <class P, class Call>
void check_call(const Call& call) {
  const auto expected = call(make_policy<P>());
  fail_each_allocation<P>(
      [&](const P& policy, const Attempt& attempt) { attempt([&] { CHECK((call(policy) == expected)); }); });
}

/// Whether each value that the sketch holds is in the table, or is an absent cell's zero.
template <class P>
bool holds_only_values_of(qb::Sketch<P>& sketch, const std::vector<float>& cells) {
  const qb::SummaryTable summaries = qb::sketch_from_bytes(qb::to_bytes(sketch.snapshot())).summaries();
  for (std::uint64_t f = 0; f < summaries.features(); ++f) {
    for (const qb::SummaryEntry& entry : summaries.of(f)) {
      const auto value = qb::Scalar(entry.key, summaries.domains[f]).as<float>();
      bool found = value == 0 && sketch.options().absent == qb::Absent::zero;
      for (std::size_t at = f; at < cells.size() && !found; at += sparse_cols) found = cells[at] == value;
      if (!found) return false;
    }
  }
  return true;
}

}  // namespace

TEST_CASE_TEMPLATE("out of memory: quantizing leaks nothing", P, POLICIES) {
  const std::vector<Rows> dense = dense_table().batches(2);
  for (const bool exact : {false, true}) {
    check_call<P>([&](const P& policy) { return qb::quantize(policy, dense, {.max_bin = 4, .exact = exact}).cuts(); });
    check_call<P>([&](const P& policy) {
      return bins_of(
          qb::quantize(policy, sparse_batches(), {.max_bin = 4, .absent = qb::Absent::zero, .exact = exact}));
    });
  }
  check_call<P>([](const P& policy) { return bins_of(*qb::quantize_matrix(policy, trees()).ellpack()); });
}

TEST_CASE_TEMPLATE("out of memory: a sketch stays valid and takes more rows", P, POLICIES) {
  const TempFolder folder;
  const std::vector<Rows> batches = sparse_batches();
  const std::vector<float>& cells = sparse_table().dense;
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    const qb::Options options{.max_bin = 4, .absent = absent};
    qb::save(folder / "other.qsk", qb::sketch(batches, options).snapshot());
    const auto check_step = [&](const std::function<void(qb::Sketch<P>&)>& step) {
      fail_each_allocation<P>([&](const P& policy, const Attempt& attempt) {
        qb::Sketch<P> sketch(policy, options);
        attempt([&] { step(sketch); });
        CHECK(holds_only_values_of(sketch, cells));
        sketch.push(batches);
        CHECK(holds_only_values_of(sketch, cells));
        CHECK(qb::make_cuts(sketch).features() == sparse_cols);
      });
    };
    check_step([&](qb::Sketch<P>& sketch) {
      sketch.push(batches);
      std::ignore = qb::make_cuts(sketch);
    });
    check_step([&](qb::Sketch<P>& sketch) {
      sketch.merge(qb::load_sketch(folder / "other.qsk"));
      sketch.push(qb::dense(cells, cells.size() / sparse_cols, sparse_cols));
      sketch.prune(5);
    });
  }
}

TEST_CASE_TEMPLATE("out of memory: making cuts or saving loses nothing of a sketch", P, POLICIES) {
  for (const qb::Absent absent : {qb::Absent::missing, qb::Absent::zero}) {
    const qb::Options options{.max_bin = 4, .absent = absent};
    const qb::Cuts expected = qb::make_cuts(qb::sketch(make_policy<P>(), sparse_batches(), options));
    const TempFolder folder;
    fail_each_allocation<P>([&](const P& policy, const Attempt& attempt) {
      qb::Sketch<P> sketch = qb::sketch(policy, sparse_batches(), options);
      const bool saved = attempt([&] {
        std::ignore = qb::make_cuts(sketch);
        qb::save(folder / "t.qsk", sketch.snapshot());
      });
      CHECK(files_in(folder) == (saved ? 1 : 0));
      CHECK((qb::make_cuts(sketch) == expected));
    });
    CHECK((qb::load_cuts(folder / "t.qsk") == expected));
  }
}

TEST_CASE_TEMPLATE("out of memory: a builder keeps whole rows, and goes on from them", P, POLICIES) {
  const samples::SparseTable& table = sparse_table();
  const qb::Cuts cuts = qb::quantize(sparse_batches(), {.max_bin = 4}).cuts();
  const Bins expected = Truth(table.dense, sparse_cols).bins(cuts);
  const std::size_t rows = table.offsets.size() - 1;
  fail_each_allocation<P>([&](const P& policy, const Attempt& attempt) {
    qb::EllpackBuilder<P> builder(policy, cuts);
    std::optional<qb::Ellpack<P>> page;
    const bool finished = attempt([&] {
      builder.append(sparse_batches());
      page.emplace(builder.finish());
    });
    if (!finished) {
      builder.append(qb::dense(table.dense.data() + builder.rows() * sparse_cols, rows - builder.rows(), sparse_cols));
      page.emplace(builder.finish());
    }
    CHECK((bins_of(*page) == expected));
  });
}

TEST_CASE_TEMPLATE("out of memory: a matrix keeps its layouts, and makes the others later", P, POLICIES) {
  const qb::Cuts cuts = qb::quantize(sparse_batches(), {.max_bin = 4}).cuts();
  const Bins expected = Truth(sparse_table().dense, sparse_cols).bins(cuts);
  const std::vector<std::uint64_t> picked{3, 1};
  fail_each_allocation<P>([&](const P& policy, const Attempt& attempt) {
    auto matrix = qb::quantize_matrix(policy, sparse_batches(), cuts);
    attempt([&] {
      std::ignore = matrix.column_matrix();
      matrix.drop(qb::Layout::ellpack);
      std::ignore = matrix.subset(picked);
    });
    CHECK((bins_of(*matrix.ellpack()) == expected));
    const auto columns = matrix.column_matrix();
    Bins bins;
    for (std::size_t at = 0; at < expected.size(); ++at) {
      bins.push_back(columns->view().bin(at / sparse_cols, static_cast<std::uint32_t>(at % sparse_cols)));
    }
    CHECK((bins == expected));
  });
}

TEST_CASE_TEMPLATE("out of memory: a file is written whole or not at all, and can be read later", P, POLICIES) {
  const TempFolder folder;
  const qb::StoreOptions store{.path = folder.write("t.qbin", "old"), .page_bytes = 140};
  fail_each_allocation<P>([&](const P& policy, const Attempt& attempt) {
    const bool written = attempt([&] { qb::quantize_paged(policy, trees(), store); });
    CHECK((read_file(store.path) == "old") != written);
    CHECK(files_in(folder) == 1);
  });
  const auto matrix = qb::PagedQuantizedMatrix::open(store.path);
  fail_each_allocation<P>([&](const P& policy, const Attempt& attempt) {
    attempt([&] { CHECK(all_bins(matrix.pages(policy)) == tree_bins()); });
    CHECK(all_bins(matrix.pages(policy)) == tree_bins());
  });
}

TEST_CASE("out of memory: a paged matrix derives its pages later") {
  fail_each_allocation<qb::Host>([](const qb::Host& policy, const Attempt& attempt) {
    const qb::PagedMatrix matrix(policy, trees(), {.page_bytes = 140});
    attempt([&] { CHECK(all_bins(matrix.gradient_index_pages()) == tree_bins()); });
    CHECK(all_bins(matrix.gradient_index_pages()) == tree_bins());
  });
}
