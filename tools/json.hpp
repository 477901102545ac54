#pragma once

// Every JSON document that the tool writes. The text is ASCII: bytes that are not UTF-8 become U+FFFD. Numbers read
// back exactly, and one that is not finite is a string, such as "inf".

#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <span>
#include <string>
#include <vector>

namespace quantbin::tool {

struct Label {
  std::string name;
  std::vector<std::string> classes;  ///< Empty for a label of numbers.
};

struct FeatureBins {
  std::string name;
  bool numeric;
  std::uint32_t bins;
  std::vector<Scalar> values;            ///< The cuts, or categories that are numbers.
  std::span<const std::string> strings;  ///< Categories that are text.
  bool pooled;                           ///< Whether one more bin takes all other categories.
  bool is_time;
  std::span<const Scalar> missing;  ///< The feature's own.
  std::span<const std::string> missing_words;
  std::vector<std::uint32_t> codes{};  ///< In a trainer's notes, the number that it takes for each bin of categories.
};

struct FeatureCounts {
  FeatureBins feature;
  std::optional<std::span<const std::uint64_t>> counts;  ///< Rows in each bin. A sketch has none.
  std::uint64_t missing;
  double rank_error;
};

/// One table's rows in a feature.
struct DriftCounts {
  std::span<const std::uint64_t> counts;
  std::uint64_t missing;
  std::uint64_t unseen;
  std::optional<std::uint64_t> below{};  ///< The range. Unset, as `above` is, if the table does not record them.
  std::optional<std::uint64_t> above{};
};

struct FeatureDrift {
  std::string name;
  double psi;
  DriftCounts now;
  DriftCounts reference;
};

/// What is written beside a trainer's own file. docs/trainers.md explains each member.
struct TrainerNotes {
  std::string trainer{};
  std::uint32_t max_bin = 0;                        ///< For XGBoost.
  std::string bounds_path{};                        ///< For LightGBM.
  std::vector<std::uint32_t> max_bin_by_feature{};  ///< For LightGBM.
  std::vector<std::uint32_t> merged{};              ///< Positions in `features`.
  std::vector<std::uint32_t> not_finite{};          ///< Positions in `features`.
  std::span<const Scalar> missing{};
  bool absent_is_zero = false;
  std::span<const Label> labels{};
  std::vector<FeatureBins> features{};
};

std::string labels_json(std::span<const Label> labels);

/// What `inspect --json` prints: one line.
std::string inspect_json(std::uint64_t rows, std::span<const FeatureCounts> features, std::span<const Label> labels);

/// What `compare --json` prints: one line.
std::string compare_json(std::uint64_t rows, std::uint64_t reference_rows, std::span<const FeatureDrift> features);

/// Indented, since people copy the parameters out of it.
std::string trainer_json(const TrainerNotes& notes);

}  // namespace quantbin::tool
