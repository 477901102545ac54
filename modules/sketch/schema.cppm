module;
#include <cstdint>
#include <map>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/summary.hpp>
#include <set>
#include <string>
#include <vector>

export module quantbin.sketch:schema;

import quantbin.core;
import quantbin.policies;
import :table;

export namespace quantbin::detail {

/// What a sketch has learnt of its table, apart from the numbers.
struct Schema {
  std::vector<FeatureType> types;
  std::vector<std::string> names;                                     ///< Empty, or one per feature.
  std::map<std::uint64_t, std::set<std::string, std::less<>>> texts;  ///< The strings seen in each text feature.
  bool fixed_width = false;  ///< A dense batch has settled the number of features.
  std::uint64_t rows = 0;
  std::uint64_t longest_row = 0;  ///< In stored cells; a dense row stores them all.

  /// Takes in the batch's width, names and kinds, or throws `DataError` and changes nothing.
  void admit(const BatchView& batch, const Options& options);

  /// The same for another part of the table, whose rows and strings it also adds.
  void join(const Schema& other);

  /// Records the batch's strings, and returns it with all of them replaced by zero.
  BatchView note_text(const BatchView& batch, TextCoder& coder);

  /// Throws `LimitError`: the feature has too many.
  [[noreturn]] void refuse_categories(std::uint64_t feature) const;

  /// Whether every column of an admitted batch is in its feature's domain.
  [[nodiscard]] bool matches_domains(const BatchView& batch) const;

  [[nodiscard]] std::vector<Domain> domains() const;
  [[nodiscard]] std::vector<FeatureRule> rules(const Options& options) const;
};

/// The domains in which a batch's columns are read.
std::vector<Domain> domains_of(const BatchView& batch);

/// The schema that bare summaries imply.
Schema schema_of(const SummaryTable& table, const Options& options);

/// Throws `UsageError`, naming the option, unless sketches made with these options can be merged.
void check_mergeable(const Options& one, const Options& two);

/// Throws `DataError` if both lists name some feature and differ on it.
void check_names(std::span<const std::string> known, std::span<const std::string> given);

}  // namespace quantbin::detail
