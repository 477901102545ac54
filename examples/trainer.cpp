// Histogram gradient boosting for a binary label: the gradient index builds histograms, the column matrix
// partitions rows, and the finished trees predict from raw values. The last fifth of the rows is held out.
//
//   example_trainer [FILE.tsv]     each line is a 0 or 1 label, then the features; with no file, synthetic data

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <numeric>
#include <random>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

import quantbin;

namespace qb = quantbin;

namespace {

constexpr int rounds = 100;
constexpr int max_depth = 4;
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

Table read_tsv(const std::string& path) {
  Table table;
  std::ifstream file(path);
  std::size_t width = 0;
  for (std::string line; std::getline(file, line);) {
    std::istringstream cells(line);
    std::size_t count = 0;
    for (std::string cell; cells >> cell; ++count)
      (count == 0 ? table.labels : table.values).push_back(std::stof(cell));
    if (width == 0) width = count;
    if (count != 0 && count != width) throw std::runtime_error(path + " has lines of different lengths");
  }
  if (table.labels.size() < 5) throw std::runtime_error("cannot read five rows from " + path);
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

struct Gradient {
  double slope = 0;
  double curvature = 0;

  Gradient operator+(Gradient other) const { return {slope + other.slope, curvature + other.curvature}; }
  Gradient operator-(Gradient other) const { return {slope - other.slope, curvature - other.curvature}; }
  [[nodiscard]] double score() const { return slope * slope / (curvature + lambda); }
};

/// Bins below `bin`, which are the values below `threshold`, go left. A leaf has `left` 0.
struct Node {
  std::uint32_t feature = 0;
  std::uint32_t bin = 0;
  float threshold = 0;
  bool missing_goes_left = false;
  std::size_t left = 0;
  double value = 0;

  [[nodiscard]] bool goes_left(std::uint32_t own) const {
    return own == qb::missing_bin ? missing_goes_left : own < bin;
  }
  [[nodiscard]] bool goes_left(float own) const { return std::isnan(own) ? missing_goes_left : own < threshold; }
};

using Tree = std::vector<Node>;

/// `cell(feature)` gives a bin or a raw value.
template <class Cell>
double predict(const std::vector<Tree>& model, const Cell& cell) {
  double margin = 0;
  for (const Tree& tree : model) {
    const Node* node = tree.data();
    while (node->left != 0) node = &tree[node->left + (node->goes_left(cell(node->feature)) ? 0 : 1)];
    margin += node->value;
  }
  return margin;
}

/// Its `bin` is 0 if no split gains anything.
Node best_split(const qb::GradientIndexView& index, std::span<const std::size_t> rows,
                std::span<const Gradient> gradients, Gradient total) {
  const qb::CutsView& cuts = index.cuts;
  std::vector<Gradient> histogram(cuts.offsets[cuts.features]);
  for (const std::size_t row : rows) {
    index.for_each_present(row, [&](std::uint32_t feature, std::uint32_t bin) {
      Gradient& sum = histogram[cuts.offsets[feature] + bin];
      sum = sum + gradients[row];
    });
  }
  Node best;
  double best_score = total.score() + 1e-6;
  for (std::uint32_t feature = 0; feature < cuts.features; ++feature) {
    const auto own = std::span(histogram).subspan(cuts.offsets[feature], cuts.bins(feature));
    const Gradient missing = total - std::accumulate(own.begin(), own.end(), Gradient());
    Gradient below;
    for (std::uint32_t bin = 1; bin < own.size(); ++bin) {
      below = below + own[bin - 1];
      for (const bool missing_goes_left : {false, true}) {
        const Gradient left = missing_goes_left ? below + missing : below;
        const Gradient right = total - left;
        const double score = left.score() + right.score();
        if (std::min(left.curvature, right.curvature) < min_child_weight || score <= best_score) continue;
        best_score = score;
        best = {feature, bin, cuts.bounds(feature, bin).lower.as<float>(), missing_goes_left};
      }
    }
  }
  return best;
}

std::vector<Tree> train(const qb::QuantizedMatrix<>& matrix) {
  const auto index = matrix.gradient_index();
  const auto columns = matrix.column_matrix();
  const std::span<const double> labels = matrix.metadata().labels();
  std::vector<double> margins(matrix.rows());
  std::vector<Gradient> gradients(matrix.rows());
  std::vector<std::size_t> order(matrix.rows());
  std::vector<Tree> model(rounds, Tree(1));
  for (Tree& tree : model) {
    for (std::size_t row = 0; row < matrix.rows(); ++row) {
      const double chance = 1 / (1 + std::exp(-margins[row]));
      gradients[row] = {chance - labels[row], chance * (1 - chance)};
      order[row] = row;
    }
    std::vector<std::span<std::size_t>> rows_of{order};
    std::vector<int> depth_of{0};
    for (std::size_t at = 0; at < tree.size(); ++at) {
      const std::span<std::size_t> rows = rows_of[at];
      Gradient total;
      for (const std::size_t row : rows) total = total + gradients[row];
      Node node = depth_of[at] < max_depth ? best_split(index->view(), rows, gradients, total) : Node();
      if (node.bin == 0) {
        node.value = -learning_rate * total.slope / (total.curvature + lambda);
        for (const std::size_t row : rows) margins[row] += node.value;
      } else {
        const auto right = std::ranges::stable_partition(
            rows, [&](std::size_t row) { return node.goes_left(columns->view().bin(row, node.feature)); });
        node.left = tree.size();
        tree.resize(tree.size() + 2);
        rows_of.insert(rows_of.end(), {rows.first(rows.size() - right.size()), rows.last(right.size())});
        depth_of.resize(tree.size(), depth_of[at] + 1);
      }
      tree[at] = node;
    }
  }
  return model;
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
  const Table table = argc > 1 ? read_tsv(argv[1]) : synthetic();
  const std::size_t split = table.labels.size() * 4 / 5;
  const auto training = qb::quantize_matrix(table.rows(0, split), {.max_bin = 256});
  const auto held_out = qb::quantize_matrix(table.rows(split, table.labels.size() - split), training.cuts());
  const std::vector<Tree> model = train(training);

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
  return from_bins == from_values && (argc > 1 || area > 0.9) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
