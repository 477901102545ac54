// Histogram gradient boosting for a binary label, on the host or a GPU. The library sums gradients and partitions rows,
// and the finished trees predict from raw values. The last fifth of the rows is held out.
//
//   example_trainer [--cuda] [FILE]
//
// Each row of the .npy file is a 0 or 1 label, then the features. Without one, the data is synthetic.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

import quantbin;
#ifdef WITH_CUDA
import quantbin.cuda;
#endif

namespace qb = quantbin;

namespace {

constexpr std::size_t rounds = 100;
constexpr int max_depth = 6;
constexpr double learning_rate = 0.1;
constexpr double lambda = 1;
constexpr double min_child_weight = 1;

struct Table {
  std::vector<float> values;
  std::vector<float> labels;

  [[nodiscard]] std::size_t cols() const { return values.size() / labels.size(); }

  [[nodiscard]] auto rows(std::size_t first, std::size_t count) const {
    return qb::dense(&values[first * cols()], count, cols()).with_labels(std::span(labels).subspan(first, count));
  }
};

Table read_npy(const std::string& path) {
  Table table;
  qb::NpySource source(path, {.labels = {"0"}});
  while (const auto batch = source.next()) {
    const qb::BatchView& view = batch->view();
    for (std::uint64_t row = 0; row < view.rows; ++row) {
      table.labels.push_back(view.row_data.labels.first_column.as<float>(row));
      for (std::uint64_t col = 0; col < view.cols; ++col)
        table.values.push_back(view.column(col).values.as<float>(row));
    }
  }
  if (table.labels.size() < 5) throw qb::DataError(path + " has fewer than five rows");
  return table;
}

Table synthetic() {
  Table table;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (int row = 0; row < 5000; ++row) {
    const std::vector<float> x{normal(random), normal(random), normal(random), normal(random)};
    const bool hidden = random() % 4 == 0;
    table.labels.push_back(x[0] * x[1] + (hidden ? 1 : x[2]) + normal(random) / 2 > 0 ? 1.0F : 0.0F);
    table.values.insert(table.values.end(), {x[0], x[1], hidden ? std::nanf("") : x[2], x[3]});
  }
  return table;
}

double score(qb::GradientPair sum) { return sum.gradient * sum.gradient / (sum.hessian + lambda); }

/// Bins below that of the split, which are the values below `threshold`, go left. A leaf has `left` 0.
struct Node {
  qb::Split split;
  float threshold = 0;
  std::size_t left = 0;
  float value = 0;

  [[nodiscard]] bool goes_left(std::uint32_t own) const {
    return own == qb::missing_bin ? split.missing_goes_left : own < split.bin;
  }
  [[nodiscard]] bool goes_left(float own) const { return std::isnan(own) ? split.missing_goes_left : own < threshold; }
};

using Tree = std::vector<Node>;

/// `cell(feature)` gives a bin or a raw value.
template <class Cell>
double predict(const std::vector<Tree>& model, const Cell& cell) {
  double margin = 0;
  for (const Tree& tree : model) {
    const Node* node = tree.data();
    while (node->left != 0) node = &tree[node->left + (node->goes_left(cell(node->split.feature)) ? 0 : 1)];
    margin += node->value;
  }
  return margin;
}

/// The split, and the sum of the rows on its left. Nothing if no split gains anything.
std::optional<std::pair<qb::Split, qb::GradientPair>> best_split(const qb::GradientHistogram& histogram) {
  std::optional<std::pair<qb::Split, qb::GradientPair>> best;
  const qb::GradientPair total = histogram.total();
  double best_score = score(total) + 1e-6;
  for (std::uint32_t feature = 0; feature < histogram.cuts().features(); ++feature) {
    const std::span<const qb::GradientPair> bins = histogram.bins(feature);
    const qb::GradientPair missing = histogram.missing(feature);
    qb::GradientPair below;
    for (std::uint32_t bin = 1; bin < bins.size(); ++bin) {
      below += bins[bin - 1];
      for (const bool missing_goes_left : {false, true}) {
        const qb::GradientPair left = missing_goes_left ? below + missing : below;
        const qb::GradientPair right = total - left;
        if (std::min(left.hessian, right.hessian) < min_child_weight || score(left) + score(right) <= best_score)
          continue;
        best_score = score(left) + score(right);
        best = {{feature, bin, missing_goes_left}, left};
      }
    }
  }
  return best;
}

/// Grows one tree. `summed` and `parted` are the layouts that build histograms and partition rows.
template <class P, class Summed, class Parted>
struct Grower {
  const Summed& summed;
  const Parted& parted;
  const qb::Gradients<P>& gradients;
  Tree tree = Tree(1);
  std::vector<std::pair<std::span<std::uint64_t>, float>> leaves{};  ///< Each one's rows and value.

  void make_leaf(std::size_t at, std::span<std::uint64_t> rows, qb::GradientPair sum) {
    tree[at].value = static_cast<float>(-learning_rate * sum.gradient / (sum.hessian + lambda));
    leaves.emplace_back(rows, tree[at].value);
  }

  void grow(std::size_t at, int depth, std::span<std::uint64_t> rows, qb::GradientHistogram histogram) {
    const auto best = best_split(histogram);
    if (!best) return make_leaf(at, rows, histogram.total());
    const auto [split, left_sum] = *best;
    const std::size_t left = tree.size();
    tree[at] = {split, summed.cuts().view().bounds(split.feature, split.bin).lower.template as<float>(), left};
    tree.resize(left + 2);
    const std::size_t left_rows = qb::partition_rows(parted, split, rows);
    const std::array sides{rows.first(left_rows), rows.subspan(left_rows)};
    if (depth + 1 == max_depth) {
      make_leaf(left, sides[0], left_sum);
      return make_leaf(left + 1, sides[1], histogram.total() - left_sum);
    }
    // Only the smaller side is summed: the other's histogram is what remains.
    const std::size_t smaller = sides[0].size() < sides[1].size() ? 0 : 1;
    qb::GradientHistogram part = qb::build_histogram(summed, gradients, sides[smaller]);
    histogram -= part;
    grow(left + smaller, depth + 1, sides[smaller], std::move(part));
    grow(left + 1 - smaller, depth + 1, sides[1 - smaller], std::move(histogram));
  }
};

/// The margins stay on the host, so that this needs no kernel of its own.
template <class P, class Summed, class Parted>
std::vector<Tree> train(const P& policy, const Summed& summed, const Parted& parted, std::span<const double> labels) {
  std::vector<float> margins(labels.size());
  std::vector<float> slopes(labels.size());
  std::vector<float> curvatures(labels.size());
  std::vector<std::uint64_t> all_rows(labels.size());
  std::iota(all_rows.begin(), all_rows.end(), 0U);
  qb::Gradients gradients(policy);
  std::vector<Tree> model;
  while (model.size() < rounds) {
    for (std::size_t row = 0; row < labels.size(); ++row) {
      const float chance = 1 / (1 + std::exp(-margins[row]));
      slopes[row] = chance - static_cast<float>(labels[row]);
      curvatures[row] = chance * (1 - chance);
    }
    gradients.assign(qb::Buffer<float, P>(policy, slopes).span(), qb::Buffer<float, P>(policy, curvatures).span());
    qb::Buffer<std::uint64_t, P> rows(policy, all_rows);
    Grower<P, Summed, Parted> grower{summed, parted, gradients};
    grower.grow(0, 0, rows.span(), qb::build_histogram(summed, gradients));
    const std::vector<std::uint64_t> by_leaf = rows.to_vector();
    for (const auto& [own, value] : grower.leaves) {
      for (const std::uint64_t row : std::span(by_leaf.begin() + (own.data() - rows.data()), own.size())) {
        margins[row] += value;
      }
    }
    model.push_back(std::move(grower.tree));
  }
  return model;
}

template <class P>
std::pair<std::vector<Tree>, qb::Cuts> train(const P& policy, const Table& table, std::size_t rows) {
  const auto matrix = qb::quantize_matrix(policy, table.rows(0, rows), {.max_bin = 256});
  const std::span<const double> labels = matrix.metadata().labels();
  if constexpr (P::space == qb::MemorySpace::host) {
    return {train(policy, *matrix.gradient_index(), *matrix.column_matrix(), labels), matrix.cuts()};
  } else {
    return {train(policy, *matrix.ellpack(), *matrix.ellpack(), labels), matrix.cuts()};
  }
}

std::pair<std::vector<Tree>, qb::Cuts> train_on(bool cuda, const Table& table, std::size_t rows) {
#ifdef WITH_CUDA
  if (cuda) return train(qb::Cuda::with_own_stream(), table, rows);
#endif
  if (cuda) throw qb::DeviceError("this build has no CUDA");
  return train(qb::Host(), table, rows);
}

/// The chance that a positive row outranks a negative one; a tie counts half.
double auc(std::span<const double> margins, std::span<const double> labels) {
  std::vector<double> negative;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (labels[row] == 0) negative.push_back(margins[row]);
  }
  std::ranges::sort(negative);
  double wins = 0;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    const auto ties = std::ranges::equal_range(negative, margins[row]);
    wins += labels[row] * static_cast<double>((ties.begin() - negative.begin()) + (ties.end() - negative.begin())) / 2;
  }
  return wins / static_cast<double>(negative.size() * (labels.size() - negative.size()));
}

}  // namespace

int main(int argc, char** argv) try {
  const bool cuda = argc > 1 && std::string(argv[1]) == "--cuda";
  const bool has_file = argc > (cuda ? 2 : 1);
  const Table table = has_file ? read_npy(argv[argc - 1]) : synthetic();
  const std::size_t split = table.labels.size() * 4 / 5;
  const auto start = std::chrono::steady_clock::now();
  const auto [model, cuts] = train_on(cuda, table, split);
  std::printf("trained in %.3f s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());

  const auto held_out = qb::quantize_matrix(table.rows(split, table.labels.size() - split), cuts);
  const auto page = held_out.ellpack();
  std::vector<double> from_bins;
  std::vector<double> from_values;
  for (std::size_t row = 0; row < held_out.rows(); ++row) {
    const float* raw = &table.values[(split + row) * table.cols()];
    from_bins.push_back(predict(model, [&](std::uint32_t feature) { return page->view().bin(row, feature); }));
    from_values.push_back(predict(model, [&](std::uint32_t feature) { return raw[feature]; }));
  }
  const double area = auc(from_values, held_out.metadata().labels());
  std::printf("held-out AUC %.4f\nraw rows and bins predict %s\n", area, from_bins == from_values ? "alike" : "apart");
  return from_bins == from_values && (has_file || area > 0.9) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
