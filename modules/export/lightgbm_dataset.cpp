// LightGBM's binary dataset is a token and then blocks, each led by its size: a header, the rows' metadata, and each
// group of features with its bins' bounds and its columns. Every field is padded to 8 bytes. All
// sizes are found first, so that each page's part of a column can be written straight to its place.

module;
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <quantbin/api/ellpack_view.hpp>
#include <quantbin/api/encoding.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/host/host.hpp>
#include <quantbin/host/layouts/bundles.hpp>
#include <quantbin/host/layouts/coded_columns.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.exports;

import quantbin.core;
import quantbin.sketch;
import quantbin.pages;
import quantbin.store;

namespace quantbin {
namespace {

using detail::CodedColumn;

using detail::padded;

class PaddedFields {
 public:
  template <class... T>
  void put(T... values) {
    (put_array(std::span<const T>(&values, 1)), ...);
  }

  template <class R>
  void put_array(const R& values) {
    const std::span<const std::byte> more = std::as_bytes(std::span(values));
    bytes.insert(bytes.end(), more.begin(), more.end());
    bytes.resize(bytes.size() + padded(more.size()) - more.size());
  }

  /// Not padded, and led by its size, which counts so many bytes that are yet to follow.
  void put_block(const PaddedFields& block, std::uint64_t more = 0) {
    put(std::uint64_t{block.bytes.size() + more});
    bytes.insert(bytes.end(), block.bytes.begin(), block.bytes.end());
  }

  std::vector<std::byte> bytes;
};

/// A feature as LightGBM has it. All that two datasets must agree on follows from the cuts and the trimming, so a
/// feature starts with a place for missing cells whether or not this table has any.
struct LightgbmFeature {
  LightgbmFeature(const Cuts& cuts, std::uint32_t its_feature, BridgeLosses& losses) : feature(its_feature) {
    cuts.kind(feature) == FeatureKind::categorical ? set_categories(cuts) : set_bounds(cuts, losses);
  }

  /// Bin 0 is for missing cells, and for the code 0 where an absent cell, which LightGBM reads as that, is missing.
  void set_categories(const Cuts& cuts) {
    const bool zero_is_missing = detail::has_missing_absent_cells(cuts) && detail::codes_are_values(cuts, feature);
    categories = {-1};
    for (const std::uint32_t code : category_codes(cuts, feature)) {
      if (code != 0 || !zero_is_missing) categories.push_back(static_cast<std::int32_t>(code));
      bin_of.push_back(static_cast<std::uint32_t>(categories.size() - 1));
    }
    bin_of.push_back(0);
    bins = static_cast<std::uint32_t>(categories.size());
    bin_of_zero = bins > 1 && categories[1] == 0 ? 1 : 0;
  }

  void set_bounds(const Cuts& cuts, BridgeLosses& losses) {
    using detail::LightgbmMissing;
    detail::TrainerBins<double> theirs(cuts, feature, losses);
    missing = detail::lightgbm_missing(cuts, feature);
    bin_of = std::move(theirs.bin_of);
    if (missing == LightgbmMissing::as_zero) {
      // The bin of zero comes first, and is known by its number. Among values of both signs its range is empty, since
      // it would otherwise split one of ours.
      const bool positive = detail::lightgbm_zero_range < cuts.stats(feature).minimum &&
                            (theirs.cuts.empty() || theirs.cuts.front() > 2 * detail::lightgbm_zero_range);
      bounds.push_back(positive ? detail::lightgbm_zero_range : std::numeric_limits<double>::lowest());
      for (std::uint32_t& bin : bin_of) ++bin;
    } else {
      bin_of_zero = static_cast<std::uint32_t>(std::ranges::upper_bound(theirs.cuts, 0.0) - theirs.cuts.begin());
    }
    bounds.reserve(theirs.cuts.size() + 3);
    for (const double cut : theirs.cuts) bounds.push_back(detail::step(cut, -1));  // Its bins are closed on the right.
    bounds.push_back(std::numeric_limits<double>::infinity());
    if (missing == LightgbmMissing::as_nan) bounds.emplace_back();
    bin_of.emplace_back();
    close_bounds();
  }

  void leave_out_missing_bin() {
    if (!has_missing_bin()) return;
    missing = detail::LightgbmMissing::in_bin_of_zero;
    bounds.pop_back();
    close_bounds();
  }

  [[nodiscard]] bool has_missing_bin() const { return !bounds.empty() && missing == detail::LightgbmMissing::as_nan; }

  /// LightGBM reads the last bound only to compare a validation set's features with the training set's, by their
  /// places. With one for each feature, it refuses a set that leaves out others, even if their bins are alike.
  void close_bounds() {
    bounds.back() = detail::from_key<double>(Scalar(std::numeric_limits<double>::max()).key - feature);
    bins = static_cast<std::uint32_t>(bounds.size());
    bin_of.back() = has_missing_bin() ? bins - 1 : bin_of_zero;
  }

  /// A column stores 0 for `usual_bin`. Unless that is bin 0, it stores other bins plus one.
  [[nodiscard]] std::uint32_t codes() const { return bins + (usual_bin == 0 ? 0 : 1); }

  /// In a column whose codes up to `last_code` belong to other features.
  [[nodiscard]] detail::CodedFeature coded(std::uint32_t last_code = 0) const {
    detail::CodedFeature result{feature, bin_of};
    for (std::uint32_t& code : result.codes) code = code == usual_bin ? 0 : last_code + code + codes() - bins;
    return result;
  }

  /// A number that LightGBM puts in this bin of its own.
  [[nodiscard]] double value_in(std::uint32_t bin) const {
    if (bounds.empty()) return categories[bin];
    if (bin + 1 < bins) return bounds[bin];
    return has_missing_bin() ? std::numeric_limits<double>::quiet_NaN() : std::numeric_limits<double>::infinity();
  }

  /// A sparse column has its number of entries, a step in rows for each and one more, and then their codes.
  [[nodiscard]] std::uint64_t steps_bytes() const { return entries ? sizeof(std::uint64_t) + padded(*entries + 1) : 0; }

  void put_definition(PaddedFields& out, const Cuts& cuts) const {
    const bool numeric = cuts.kind(feature) == FeatureKind::numeric;
    const auto finite = [](Scalar value) { return value.is_nan() ? 0 : std::clamp(value.as<double>(), -1e300, 1e300); };
    out.put(bins, static_cast<std::int32_t>(missing), false, usual_share, std::int32_t{numeric ? 0 : 1});
    out.put(numeric ? finite(cuts.stats(feature).minimum) : 0,
            numeric ? finite(cuts.stats(feature).maximum) : categories.back());
    out.put(bin_of_zero, usual_bin);
    if (numeric) return out.put_array(bounds);
    // Only this array is not padded.
    out.put_array(categories);
    out.bytes.resize(out.bytes.size() - bins % 2 * sizeof(std::int32_t));
  }

  std::uint32_t feature;
  std::uint32_t bins = 0;
  std::vector<std::uint32_t> bin_of;     ///< For each of our bins, and then for a missing cell.
  std::vector<double> bounds;            ///< The greatest value of each numeric bin.
  std::vector<std::int32_t> categories;  ///< The code of each categorical bin.
  detail::LightgbmMissing missing = detail::LightgbmMissing::as_nan;
  std::uint32_t bin_of_zero = 0;
  std::uint32_t usual_bin = 0;
  double usual_share = 0;
  std::optional<std::uint64_t> entries;  ///< Those of a sparse column, which leaves out `usual_bin`.
};

/// The features that can tell rows apart.
std::vector<LightgbmFeature> used_features(const Cuts& cuts, BridgeLosses& losses) {
  std::uint64_t most_present = 0;
  for (const FeatureStats& stats : detail::internals(cuts).stats.values)
    most_present = std::max(most_present, stats.present);
  std::vector<LightgbmFeature> used;
  used.reserve(std::min(cuts.features(), cuts.total_bins()));
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const std::uint64_t present = cuts.stats(f).present;
    const bool constant = present == 0 || (cuts.absent() == Absent::zero && present == most_present);
    if (cuts.bins(f) > (constant ? 1 : 0) && used.emplace_back(cuts, f, losses).bins < 2) used.pop_back();
  }
  return used;
}

using FeatureSpan = std::span<const LightgbmFeature>;

/// The one column that these features share.
CodedColumn column_of(FeatureSpan features) {
  CodedColumn column;
  std::uint32_t last_code = 0;
  for (const LightgbmFeature& own : features) {
    column.members.push_back(own.coded(last_code));
    last_code += own.codes() - 1;
  }
  column.bits = last_code < 16 && !features[0].entries ? 4 : last_code < 256 ? 8 : last_code < 65'536 ? 16 : 32;
  return column;
}

/// Gives a `usual_bin` to the features that may be mostly in one, and returns their places. In a sparse table it is
/// that of an absent cell. In a dense one it is that of zero or of a missing cell, if that has 30% of the first rows.
std::vector<std::size_t> choose_usual_bins(const MatrixRef& table, std::span<LightgbmFeature> features) {
  constexpr std::uint64_t most_sampled = 512;
  const bool sparse = table.has_sparse_pages();
  const std::uint64_t sampled = sparse ? 0 : std::min(most_sampled, table.rows());
  std::vector<std::uint32_t> bin_of_zero;
  for (const LightgbmFeature& own : features) bin_of_zero.push_back(table.cuts().view().bin(own.feature, 0));
  std::vector<std::uint64_t> zeros(features.size());
  std::vector<std::uint64_t> missing(features.size());
  for (std::uint64_t index = 0, done = 0; done < sampled; ++index) {
    const auto page = table.pages()[index];
    const EllpackView view = page->view();
    for (std::uint64_t row = 0; row < view.rows && done < sampled; ++row, ++done) {
      for (std::size_t at = 0; at < features.size(); ++at) {
        const std::uint32_t bin = view.bin(row, features[at].feature);
        zeros[at] += bin == bin_of_zero[at] ? 1 : 0;
        missing[at] += bin == missing_bin ? 1 : 0;
      }
    }
  }
  std::vector<std::size_t> places;
  for (std::size_t at = 0; at < features.size(); ++at) {
    if (10 * std::max(zeros[at], missing[at]) < 3 * sampled) continue;
    const bool is_zero = sparse ? table.cuts().absent() == Absent::zero : zeros[at] > missing[at];
    LightgbmFeature& own = features[at];
    own.usual_bin = is_zero && bin_of_zero[at] != missing_bin ? own.bin_of[bin_of_zero[at]] : own.bin_of.back();
    places.push_back(at);
  }
  return places;
}

/// For each feature. One that has no usual bin counts as using every row.
std::vector<detail::ColumnUse> measure_use(const MatrixRef& table, std::span<LightgbmFeature> features,
                                           bool distributed, const Control& control) {
  std::vector<detail::ColumnUse> uses;
  for (const LightgbmFeature& own : features) uses.push_back({.feature = own.feature, .rows = table.rows()});
  // Workers add up histograms that leave out the usual bins, so their own rows must not choose those.
  if (distributed && !table.has_sparse_pages()) return uses;
  const std::vector<std::size_t> places = choose_usual_bins(table, features);
  if (places.size() < 2) return uses;
  std::vector<CodedColumn> columns;
  columns.reserve(places.size());
  for (const std::size_t at : places) columns.push_back(column_of(features.subspan(at, 1)));
  detail::UseCounter counter(columns);
  detail::Monitor monitor(control, Stage::sketch, table.rows());
  for (const auto& page : table.pages()) {
    counter.add(page->policy(), page->view());
    monitor.advance(page->rows());
  }
  for (std::size_t column = 0; column < places.size(); ++column) uses[places[column]] = counter.use(column);
  return uses;
}

LightgbmTrimming choose_trimming(FeatureSpan features, std::span<const detail::ColumnUse> uses,
                                 std::uint64_t table_rows, std::uint64_t leaf_rows) {
  constexpr std::size_t worth_having = 100;
  LightgbmTrimming trimming;
  for (std::size_t at = 0; at < features.size(); ++at) {
    const LightgbmFeature& own = features[at];
    if (own.categories.empty() && uses[at].rows < std::min(leaf_rows, table_rows))
      trimming.features.push_back(own.feature);
    // With that bin LightGBM tries each split twice, which is most of the work for a one-hot feature.
    if (own.has_missing_bin() && !uses[at].may_be_missing) trimming.missing_bins.push_back(own.feature);
  }
  if (trimming.features.size() < worth_having) trimming.features.clear();
  if (trimming.missing_bins.size() < worth_having) trimming.missing_bins.clear();
  return trimming;
}

void count_sparse_entries(const MatrixRef& table, std::span<LightgbmFeature> features, bool distributed) {
  constexpr double least_share = 0.7;  // LightGBM takes a column with this `usual_share` for a sparse one.
  std::vector<CodedColumn> columns;
  std::vector<LightgbmFeature*> sparse;
  for (LightgbmFeature& own : features) {
    if (own.usual_share < least_share) {
      if (!distributed) own.usual_bin = 0;
      own.usual_share = 0;
      continue;
    }
    columns.push_back(column_of({&own, 1}));
    sparse.push_back(&own);
  }
  detail::SparseColumns counter(columns);
  for (const auto& page : table.pages()) {
    counter.add(
        page->policy(), page->view(),
        [](const CodedColumn&, std::uint64_t, std::span<const std::uint8_t>, std::span<const std::uint32_t>) {});
  }
  for (std::size_t column = 0; column < sparse.size(); ++column) sparse[column]->entries = counter.entries(column);
}

/// Features share a column, unless the group is "multi-value". Each then has its own, which may be sparse, and LightGBM
/// builds their histograms a row at a time. It sums quantized gradients wrongly for a sparse column outside one.
struct FeatureGroup {
  FeatureSpan features;
  bool multi_value;

  /// How its block starts, after the block's size.
  [[nodiscard]] PaddedFields definition(const Cuts& cuts) const {
    PaddedFields out;
    out.put(multi_value, false, false, static_cast<std::int32_t>(features.size()));
    for (const LightgbmFeature& own : features) own.put_definition(out, cuts);
    return out;
  }
};

/// Trims the features, and says how. Those that are left keep their order, which a validation set must share.
std::vector<FeatureGroup> group_features(const MatrixRef& table, std::vector<LightgbmFeature>& features,
                                         const LightgbmOptions& options, LightgbmTrimming& trimming) {
  const auto leave_out_missing_bins = [&] {
    for (LightgbmFeature& own : features) {
      if (std::ranges::binary_search(trimming.missing_bins, own.feature)) own.leave_out_missing_bin();
    }
  };
  const bool distributed = options.distributed || detail::internals(table).is_share;
  if (!options.min_data_in_leaf) trimming = options.trimming;
  leave_out_missing_bins();  // A given trimming moves this table's missing cells, and so comes before they are counted.
  std::vector<detail::ColumnUse> uses = measure_use(table, features, distributed, options.control);
  if (options.min_data_in_leaf && !distributed)
    trimming = choose_trimming(features, uses, table.rows(), *options.min_data_in_leaf);
  leave_out_missing_bins();
  const auto is_left_out = [&](const auto& own) { return std::ranges::binary_search(trimming.features, own.feature); };
  std::erase_if(features, is_left_out);
  std::erase_if(uses, is_left_out);
  for (std::size_t at = 0; at < features.size(); ++at) {
    features[at].usual_share = 1 - static_cast<double>(uses[at].rows) / static_cast<double>(table.rows());
    uses[at].codes = features[at].codes() - 1;
  }
  const detail::BundleLimits limits{.rows = table.rows(),
                                    .most_codes = options.cpu_only ? 65'536U : 256U,
                                    .may_be_sparse = options.cpu_only || table.has_sparse_pages()};
  std::vector<FeatureGroup> groups;
  for (const detail::Bundle& bundle : detail::find_bundles(uses, limits)) {
    const std::span<LightgbmFeature> members = std::span(features).subspan(bundle.first, bundle.count);
    groups.push_back({members, bundle.sparse});
    if (bundle.sparse) {
      count_sparse_entries(table, members, distributed);
    } else if (bundle.count == 1) {
      if (!distributed) members[0].usual_bin = 0;  // Any other would take one more code.
      members[0].usual_share = 0;
    }
  }
  return groups;
}

std::vector<std::string> lightgbm_names(const Cuts& cuts, std::vector<std::uint32_t>& renamed) {
  std::vector<std::string> names(cuts.names().begin(), cuts.names().end());
  std::set<std::string> taken;
  for (std::uint32_t f = 0; f < names.size(); ++f) {
    const auto is_refused = [](char letter) {
      return static_cast<unsigned char>(letter) <= ' ' ||
             std::string_view(R"(",:[]{})").find(letter) != std::string_view::npos;
    };
    std::ranges::replace_if(names[f], is_refused, '_');
    while (names[f].empty() || !taken.insert(names[f]).second) names[f] += detail::message("_{}", f);
    if (names[f] != cuts.names()[f]) renamed.push_back(f);
  }
  while (names.size() < cuts.features()) names.push_back("Column_" + std::to_string(names.size()));
  return names;
}

/// Of a file with the features from `first_feature` on that have these names.
PaddedFields header_of(const MatrixRef& table, std::span<const FeatureGroup> groups, std::uint32_t first_feature,
                       std::span<const std::string> names) {
  const auto width = static_cast<std::uint32_t>(names.size());
  std::int32_t used = 0;
  for (const FeatureGroup& group : groups) used += static_cast<std::int32_t>(group.features.size());
  PaddedFields out;
  out.put(static_cast<std::int32_t>(table.rows()), used, width, std::int32_t{0});
  // LightGBM refuses a file unless its max_bin, bin_construct_sample_cnt, min_data_in_bin, use_missing and
  // zero_as_missing are those in force, so these are its defaults. The last says that no raw values follow.
  out.put(std::int32_t{255}, std::int32_t{200'000}, std::int32_t{3}, true, false, false);
  std::vector<std::int32_t> place_of(width, -1);
  std::vector<std::uint32_t> feature_in;
  std::vector<std::int32_t> group_of;
  std::vector<std::int32_t> place_in_group;
  std::vector<std::uint64_t> first_codes{0};
  std::vector<std::int32_t> group_starts;
  std::vector<std::int32_t> group_sizes;
  for (const FeatureGroup& group : groups) {
    group_starts.push_back(static_cast<std::int32_t>(feature_in.size()));
    group_sizes.push_back(0);
    first_codes.push_back(first_codes.back() + 1);  // A group's features share the code 0.
    for (const LightgbmFeature& own : group.features) {
      place_of[own.feature - first_feature] = static_cast<std::int32_t>(feature_in.size());
      feature_in.push_back(own.feature - first_feature);
      group_of.push_back(static_cast<std::int32_t>(group_starts.size() - 1));
      place_in_group.push_back(group_sizes.back()++);
      first_codes.back() += own.codes() - 1;
    }
  }
  out.put_array(place_of);
  out.put(static_cast<std::int32_t>(group_starts.size()));
  out.put_array(feature_in);
  out.put_array(group_of);
  out.put_array(place_in_group);
  out.put_array(first_codes);
  out.put_array(group_starts);
  out.put_array(group_sizes);
  out.put_array(std::vector<std::int32_t>(width, -1));  // No max_bin_by_feature.
  for (const std::string& name : names) {
    out.put(static_cast<std::int32_t>(name.size()));
    out.put_array(name);
  }
  out.put_array(std::vector<std::uint64_t>(width, 0));  // No forced bounds.
  return out;
}

/// Hands over the text of the base margins: one to a line, all rows of each output in turn. That is how LightGBM holds
/// them, and its reader of several to a line is not safe on more than one thread.
void write_lightgbm_margins(const MatrixRef& table, detail::FunctionRef<void(std::string_view)> write) {
  for (std::uint64_t output = 0, outputs = 1; output < outputs; ++output) {
    for (const auto& page : table.metadata_pages()) {
      outputs = page->outputs();
      std::string lines;
      const std::span<const double> margins = page->base_margins();
      for (std::size_t at = output; at < margins.size(); at += outputs) lines += detail::message("{}\n", margins[at]);
      if (!lines.empty()) write(lines);
    }
  }
}

/// Writes the block of metadata at `start`, and returns where it ends.
std::uint64_t write_lightgbm_metadata(const MatrixRef& table, const detail::File& file, std::uint64_t start) {
  const std::uint64_t labels_at = start + 4 * sizeof(std::uint64_t);
  const std::uint64_t array_bytes = padded(table.rows() * sizeof(float));
  std::uint64_t done = 0;
  std::uint64_t groups = 0;
  std::optional<std::int64_t> last_group;
  bool weighted = false;
  const auto write_group_starts = [&](std::span<const std::int32_t> starts) {
    file.write(labels_at + (weighted ? 2 : 1) * array_bytes + groups * sizeof(std::int32_t), std::as_bytes(starts));
    groups += starts.size();
  };
  for (const auto& held : table.metadata_pages()) {
    const Metadata& page = *held;
    if (page.targets() > 1 || !page.label_lower_bounds().empty()) {
      throw UsageError(detail::message("LightGBM takes one label to a row, but the table has {}",
                                       detail::describe_parts(page.arrays())));
    }
    const auto write = [&](std::uint64_t at, std::span<const double> values, const char* role) {
      constexpr std::size_t piece = 65'536;  // Their floats stay in the cache.
      for (std::size_t first = 0; first < values.size(); first += piece) {
        const std::vector<float> floats =
            detail::as_floats(values.subspan(first, std::min(piece, values.size() - first)), role, "LightGBM");
        file.write(at + (done + first) * sizeof(float), std::as_bytes(std::span(floats)));
      }
    };
    write(labels_at, page.labels(), "label");
    weighted = !page.weights().empty() || !page.group_weights().empty();
    if (weighted) write(labels_at + array_bytes, page.row_weights(), "weight");
    std::vector<std::int32_t> starts;
    for (std::size_t group = 0; group < page.groups(); ++group) {
      if (group != 0 || last_group != page.group_ids()[0])
        starts.push_back(static_cast<std::int32_t>(done + page.group_offsets()[group]));
      last_group = page.group_ids()[group];
    }
    write_group_starts(starts);
    done += page.rows();
  }
  const auto rows = static_cast<std::int32_t>(table.rows());
  const auto queries = static_cast<std::int32_t>(groups);
  if (queries != 0) write_group_starts({&rows, 1});
  const std::uint64_t end = labels_at + (weighted ? 2 : 1) * array_bytes + padded(groups * sizeof(std::int32_t));
  PaddedFields sizes;
  sizes.put(end - start - sizeof(std::uint64_t), rows, weighted ? rows : 0, queries);
  file.write(start, sizes.bytes);
  return end;
}

/// Writes all of a file that comes before its groups, and returns where that ends.
std::uint64_t write_lightgbm_front(const MatrixRef& table, const PaddedFields& header, bool with_metadata,
                                   const detail::File& file) {
  PaddedFields front;
  front.put_array(std::string_view("______LightGBM_Binary_File_Token______\n"));
  front.put_block(header);
  if (!with_metadata) front.put(std::uint64_t{3 * sizeof(std::uint64_t)}, 0, 0, 0);  // No labels, weights or groups.
  file.write(0, front.bytes);
  return with_metadata ? write_lightgbm_metadata(table, file, front.bytes.size()) : front.bytes.size();
}

struct LightgbmColumns {
  std::vector<CodedColumn> dense;
  std::vector<CodedColumn> sparse;
};

/// Writes each group's block from `start` on, but for its columns, and adds those with their places.
void write_lightgbm_groups(const MatrixRef& table, std::span<const FeatureGroup> groups, const detail::File& file,
                           std::size_t output, std::uint64_t start, LightgbmColumns& columns) {
  for (const FeatureGroup& group : groups) {
    const FeatureSpan features = group.features;
    const PaddedFields definition = group.definition(table.cuts());
    const std::uint64_t columns_at = start + sizeof(std::uint64_t) + definition.bytes.size();
    std::uint64_t end = columns_at;
    const std::size_t members = group.multi_value ? 1 : features.size();
    for (std::size_t first = 0; first < features.size(); first += members) {
      const LightgbmFeature& own = features[first];
      CodedColumn& column =
          (own.entries ? columns.sparse : columns.dense).emplace_back(column_of(features.subspan(first, members)));
      column.output = output;
      if (own.entries) file.write(end, std::as_bytes(std::span(&*own.entries, 1)));
      column.steps_at = end + sizeof(std::uint64_t);
      column.codes_at = end + own.steps_bytes();
      end = column.codes_at + padded(detail::divide_up(own.entries.value_or(table.rows()) * column.bits, 8));
    }
    PaddedFields fields;
    fields.put_block(definition, end - columns_at);
    file.write(std::exchange(start, end), fields.bytes);
  }
  if (::ftruncate(file.descriptor(), static_cast<off_t>(start)) != 0)
    throw IoError("cannot make room for " + file.name());
}

void write_lightgbm_columns(const MatrixRef& table, const LightgbmColumns& columns, std::span<const detail::File> files,
                            const LightgbmOptions& options) {
  detail::DenseColumns dense_columns(columns.dense);
  detail::SparseColumns sparse_columns(columns.sparse);
  detail::Monitor monitor(options.control, Stage::pack, table.rows());
  for (const auto& held : table.pages()) {
    const Ellpack<Host>& page = *held;
    dense_columns.add(page.policy(), page.view(),
                      [&](const CodedColumn& column, std::uint64_t offset, std::span<const std::byte> bytes) {
                        files[column.output].write(offset, bytes);
                      });
    sparse_columns.add(page.policy(), page.view(),
                       [&](const CodedColumn& column, std::uint64_t first, std::span<const std::uint8_t> steps,
                           std::span<const std::uint32_t> codes) {
                         const detail::File& file = files[column.output];
                         file.write(column.steps_at + first, std::as_bytes(steps));
                         std::vector<std::byte> bytes;
                         for (const std::uint32_t& code : codes) {
                           const auto low = std::as_bytes(std::span(&code, 1)).first(column.bits / 8);
                           bytes.insert(bytes.end(), low.begin(), low.end());
                         }
                         file.write(column.codes_at + first * column.bits / 8, bytes);
                       });
    if (options.durability == Durability::synced) std::ranges::for_each(files, &detail::File::start_sync);
    monitor.advance(page.rows());
  }
}

/// All that is chosen before a dataset is written. Its groups point into its features.
struct LightgbmPlan {
  LightgbmPlan(const MatrixRef& table, const LightgbmOptions& options) {
    if (table.rows() == 0 || table.rows() > std::numeric_limits<std::int32_t>::max()) {
      throw LimitError(
          detail::message("a LightGBM dataset has 1 to 2^31 - 1 rows, but the table has {}", table.rows()));
    }
    features = used_features(table.cuts(), report.losses);
    groups = group_features(table, features, options, report.trimming);
    for (const LightgbmFeature& own : features) {
      if (own.codes() > 256) report.over_256_bins.push_back(own.feature);
    }
    names = lightgbm_names(table.cuts(), report.renamed);
  }

  LightgbmDatasetReport report;
  std::vector<LightgbmFeature> features;
  std::vector<FeatureGroup> groups;
  std::vector<std::string> names;
};

LightgbmDatasetReport write_lightgbm_files(std::span<const detail::File> files, const MatrixRef& table,
                                           const LightgbmOptions& options) {
  const LightgbmPlan plan(table, options);
  const std::span<const FeatureGroup> groups = plan.groups;
  // Nearly all of a sparse table is its one multi-value group.
  const bool is_divided = !groups.empty() && std::ranges::none_of(groups, &FeatureGroup::multi_value);
  const std::size_t parts = is_divided ? std::min(files.size(), groups.size()) : 1;
  LightgbmColumns columns;
  std::uint32_t first_feature = 0;
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t first = groups.size() * part / parts;
    const std::size_t end = groups.size() * (part + 1) / parts;
    const std::uint32_t end_feature = end < groups.size() ? groups[end].features[0].feature : table.cuts().features();
    const std::span<const FeatureGroup> own = groups.subspan(first, end - first);
    const PaddedFields header =
        header_of(table, own, first_feature, std::span(plan.names).subspan(first_feature, end_feature - first_feature));
    write_lightgbm_groups(table, own, files[part], part, write_lightgbm_front(table, header, part == 0, files[part]),
                          columns);
    first_feature = end_feature;
  }
  write_lightgbm_columns(table, columns, files, options);
  return plan.report;
}

}  // namespace

std::optional<LightgbmRows> to_lightgbm_rows(const MatrixRef& table, const LightgbmOptions& options) {
  if (table.page_infos().size() != 1) return std::nullopt;
  const auto metadata = table.metadata_pages()[0];
  if (metadata->targets() > 1 || !metadata->label_lower_bounds().empty()) return std::nullopt;
  const LightgbmPlan plan(table, options);
  const auto page = table.pages()[0];
  const EllpackView view = page->view();
  LightgbmRows rows{.values = std::vector<double>(view.rows * view.cuts.features), .report = plan.report};
  for (const LightgbmFeature& own : plan.features) {
    if (own.bounds.size() > 2 && own.bounds[0] >= own.bounds[1]) return std::nullopt;  // No number is in bin 1.
    for (std::uint64_t row = 0; row < view.rows; ++row) {
      const std::size_t bin = std::min<std::size_t>(view.bin(row, own.feature), own.bin_of.size() - 1);
      rows.values[row * view.cuts.features + own.feature] = own.value_in(own.bin_of[bin]);
    }
  }
  PaddedFields reference;
  reference.put_array(std::string_view("______LightGBM_Binary_Serialized_Token______\n"));
  reference.put_array(std::string_view("v1"));
  reference.put_block(header_of(table, plan.groups, 0, plan.names));
  for (const FeatureGroup& group : plan.groups) reference.put_block(group.definition(table.cuts()));
  rows.reference = std::move(reference.bytes);
  rows.labels = detail::as_floats(metadata->labels(), "label", "LightGBM");
  if (!metadata->weights().empty() || !metadata->group_weights().empty())
    rows.weights = detail::as_floats(metadata->row_weights(), "weight", "LightGBM");
  const std::span<const std::uint64_t> starts = metadata->group_offsets();
  for (std::size_t group = 0; group < metadata->groups(); ++group)
    rows.group_sizes.push_back(static_cast<std::uint32_t>(starts[group + 1] - starts[group]));
  return rows;
}

LightgbmDatasetReport write_lightgbm_dataset(std::span<const int> descriptors, const MatrixRef& table,
                                             const LightgbmOptions& options) {
  if (descriptors.empty()) throw UsageError("there is no file for LightGBM's dataset");
  std::vector<detail::File> files;
  for (const int descriptor : descriptors) {
    const detail::File& file =
        files.emplace_back(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "the file for LightGBM's dataset");
    if (file.descriptor() < 0) throw IoError("cannot open " + file.name());
  }
  return write_lightgbm_files(files, table, options);
}

LightgbmDatasetReport write_lightgbm_dataset(int descriptor, const MatrixRef& table, const LightgbmOptions& options) {
  return write_lightgbm_dataset(std::span(&descriptor, 1), table, options);
}

LightgbmDatasetReport save_lightgbm_dataset(const std::string& path, const MatrixRef& table,
                                            const LightgbmOptions& options) {
  OutputFile output(path, options.durability);
  const std::string margins_path = path + ".init";
  std::optional<OutputFile> margins;
  write_lightgbm_margins(table, [&](std::string_view lines) {
    (margins ? *margins : margins.emplace(margins_path, options.durability)).write(lines);
  });
  if (!margins && ::access(margins_path.c_str(), F_OK) == 0) {
    throw IoError(
        detail::message("LightGBM would take base margins from {}, but the table has none; remove it", margins_path));
  }
  LightgbmDatasetReport report = write_lightgbm_files({&detail::internals(output), 1}, table, options);
  if (margins) margins->commit();
  output.commit();
  return report;
}

LightgbmDatasetReport save_lightgbm_dataset(const std::string& path, const PagedQuantizedMatrix& matrix,
                                            const Control& control, Durability durability) {
  return save_lightgbm_dataset(path, MatrixRef(matrix), {.control = control, .durability = durability});
}

LightgbmDatasetReport save_lightgbm_dataset(const std::string& path, const Ellpack<Host>& page,
                                            const Metadata& metadata, const Control& control, Durability durability) {
  return save_lightgbm_dataset(path, MatrixRef(page, metadata), {.control = control, .durability = durability});
}

}  // namespace quantbin
