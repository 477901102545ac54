// Times what a trainer and a server call, on one thread and 2 million x 32 floats: a root histogram, a split, and live
// rows. Each is beside what its caller would otherwise write.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "support/timing.hpp"

import quantbin;

namespace qb = quantbin;

namespace {

bool time_partition(const qb::ColumnMatrix& matrix) {
  const std::size_t rows = matrix.rows();
  const auto* bins = static_cast<const std::uint8_t*>(matrix.view().bins.data);
  std::vector<std::uint64_t> ours(rows);
  std::vector<std::uint64_t> theirs(rows);
  std::vector<std::uint64_t> rights(rows);
  double split = 1e9;
  double by_hand = 1e9;
  for (int run = 0; run < 9; ++run) {
    std::iota(ours.begin(), ours.end(), 0);
    theirs = ours;
    split = std::min(split, bench::seconds_of([&] { qb::partition_rows(matrix, {.feature = 0, .bin = 128}, ours); }));
    by_hand = std::min(by_hand, bench::seconds_of([&] {
                         std::size_t lefts = 0;
                         for (std::size_t i = 0; i < rows; ++i) {
                           const std::uint64_t row = theirs[i];
                           theirs[lefts] = rights[i - lefts] = row;
                           lefts += bins[row] < 128 ? 1 : 0;
                         }
                         std::copy_n(rights.data(), rows - lefts, theirs.data() + lefts);
                       }));
  }
  std::printf("partition_rows %.2f ms, a loop without branches or checks %.2f ms\n", 1e3 * split, 1e3 * by_hand);
  return ours == theirs;
}

struct Visit {
  float age, income, balance;
  std::string town;
};

bool time_records() {
  std::mt19937 random(2);
  std::normal_distribution<float> normal;
  std::vector<Visit> visits(100'000);
  for (Visit& visit : visits)
    visit = {normal(random), normal(random), normal(random), "town " + std::to_string(random() % 1000)};
  const auto schema = qb::record_schema(&Visit::age, &Visit::income, &Visit::balance, &Visit::town);
  const qb::Cuts cuts = qb::quantize(qb::records(visits, schema)).cuts();
  std::unordered_map<std::string, std::uint32_t> towns;
  for (const std::string& town : cuts.strings(3)) towns.emplace(town, towns.size());
  const std::array plain{cuts.values<float>(0), cuts.values<float>(1), cuts.values<float>(2)};
  const auto search = [&](std::size_t feature, float value) {
    return static_cast<std::uint32_t>(std::ranges::upper_bound(plain[feature], value) - plain[feature].begin());
  };
  const auto compare = [&](const char* names, const auto& ours, const auto& theirs) {
    std::array<std::vector<decltype(ours(visits[0]))>, 2> bins;
    const auto nanoseconds = [&](const auto& bin_of, auto& out) {
      out.resize(visits.size());
      return 1e9 * bench::least_seconds(9, [&] { std::ranges::transform(visits, out.begin(), bin_of); }) /
             static_cast<double>(visits.size());
    };
    std::printf("%s: %.1f ns, %.1f ns\n", names, nanoseconds(ours, bins[0]), nanoseconds(theirs, bins[1]));
    return bins[0] == bins[1];
  };
  return compare(
             "a string's bin, and std::unordered_map", [&](const Visit& visit) { return cuts.bin(3, visit.town); },
             [&](const Visit& visit) { return towns.at(visit.town); }) &&
         compare(
             "schema.bin, and that with std::upper_bound", [&](const Visit& visit) { return schema.bin(cuts, visit); },
             [&](const Visit& visit) {
               return std::array{search(0, visit.age), search(1, visit.income), search(2, visit.balance),
                                 towns.at(visit.town)};
             });
}

}  // namespace

int main() {
  constexpr std::size_t rows = 2'000'000;
  constexpr std::uint32_t cols = 32;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(rows * cols);
  for (float& value : values) value = normal(random);
  const qb::Host host = qb::Host::with_threads(1);
  const qb::GradientIndex index = qb::to_gradient_index(qb::quantize(host, qb::dense(values, rows, cols)));
  const qb::Cuts& cuts = index.cuts();

  qb::Gradients gradients(host);
  const double rounding =
      bench::least_seconds(5, [&] { gradients.assign(std::span(values).first(rows), std::span(values).last(rows)); });
  qb::GradientHistogram histogram(cuts);
  const double built = bench::least_seconds(5, [&] { histogram = qb::build_histogram(index, gradients); });
  std::vector<qb::GradientPair> sums;
  const double walked = bench::least_seconds(5, [&] {
    sums.assign(cuts.total_bins(), {});
    const qb::GradientIndexView view = index.view();
    for (std::size_t row = 0; row < rows; ++row) {
      const qb::GradientPair pair = gradients.pairs()[row];
      view.for_each_present(row, [&](std::uint32_t f, std::uint32_t bin) { sums[view.cuts.offsets[f] + bin] += pair; });
    }
  });
  std::printf("rounding %.1f ms, build_histogram %.1f ms, for_each_present %.1f ms\n", 1e3 * rounding, 1e3 * built,
              1e3 * walked);

  constexpr std::size_t live_rows = 100'000;
  std::vector<std::vector<float>> plain(cols);
  for (std::uint32_t f = 0; f < cols; ++f) plain[f] = cuts.values<float>(f);
  std::vector<std::uint32_t> ours(live_rows * cols);
  std::vector<std::uint32_t> theirs(ours.size());
  const double binned = bench::least_seconds(9, [&] {
    for (std::size_t at = 0; at < ours.size(); at += cols) cuts.view().bin_row(&values[at], &ours[at]);
  });
  const double searched = bench::least_seconds(9, [&] {
    for (std::size_t at = 0; at < theirs.size(); ++at) {
      const std::vector<float>& own = plain[at % cols];
      theirs[at] = static_cast<std::uint32_t>(std::upper_bound(own.begin(), own.end(), values[at]) - own.begin());
    }
  });
  std::printf("bin_row %.0f ns, std::upper_bound %.0f ns: %.1f times\n", 1e9 * binned / live_rows,
              1e9 * searched / live_rows, searched / binned);
  const bool right = ours == theirs && std::ranges::equal(sums, histogram.bins());
  return right && time_partition(qb::to_column_matrix(index)) && time_records() ? 0 : 1;
}
