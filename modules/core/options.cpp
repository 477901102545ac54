module;
#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <optional>
#include <quantbin/algebra/sorted_run.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.core;

namespace quantbin {

std::string to_string(Scalar value) {
  std::array<char, 32> text{};
  const auto shortest = [&](auto number) {
    return std::string(text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr);
  };
  switch (value.domain) {
    case Domain::f32: return value.is_nan() ? "nan" : shortest(value.as<float>());
    case Domain::f64: return value.is_nan() ? "nan" : shortest(value.as<double>());
    case Domain::u64: return std::to_string(value.as<std::uint64_t>());
    default: return std::to_string(value.as<std::int64_t>());
  }
}

namespace detail {
namespace {

/// In a list that rises by feature, or null. A wide table asks for each of its columns several times, so the search
/// starts where an even spread would have it.
template <class Item, class FeatureOf>
const Item* find_feature(std::span<const Item> items, std::uint64_t feature, const FeatureOf& feature_of) {
  if (items.empty() || feature > feature_of(items.back())) return nullptr;
  const std::uint64_t guess = feature * items.size() / std::max<std::uint64_t>(feature_of(items.back()), 1);
  const Item& found = items[search_near(0, items.size() - 1, guess,
                                        [&](std::uint64_t at) { return feature_of(items[at]) >= feature; })];
  return feature_of(found) == feature ? &found : nullptr;
}

void check_category_cap(std::uint32_t cap) {
  if (cap == 1 || cap > max_categories) {
    throw UsageError(message("max_categories is {}; it must be from 2 to {}", cap, max_categories));
  }
}

void check_missing_count(std::size_t count) {
  if (count > max_missing_values)
    throw UsageError(message("{} missing values were given; the limit is {}", count, max_missing_values));
}

template <class T>
void sort_distinct(std::vector<T>& values) {
  if (values.size() < 2) return;
  std::stable_sort(values.begin(), values.end());  // NOLINT(modernize-use-ranges): Scalar has only < and ==.
  values.erase(std::ranges::unique(values).begin(), values.end());
}

void check_special_values(const FeatureOptions& own, const Options& options) {
  const auto refuse = [&](const std::string& value) {
    throw UsageError(message("{} is both special and missing in feature {}", value, own.feature));
  };
  const std::size_t count = options.missing.size() + own.missing.size();
  check_missing_count(count);
  if (count != 0 && !own.special.empty()) {
    const MissingKeys of_table = missing_keys(options.missing);
    const MissingKeys of_feature = missing_keys(own.missing);
    for (const Scalar& value : own.special) {
      if (of_table.holds(value.key, value.domain) || of_feature.holds(value.key, value.domain))
        refuse(to_string(value));
    }
  }
  for (const std::string& word : own.special_words) {
    if (std::ranges::binary_search(own.missing_words, word)) refuse('"' + word + '"');
  }
}

void check_feature_options(FeatureOptions& own, const Options& options) {
  if (own.max_bin == 0) own.max_bin = options.max_bin;
  check_max_bin(own.max_bin);
  check_category_cap(own.max_categories);
  std::vector<Scalar>& forced = own.forced_cuts;
  if (std::ranges::any_of(forced, &Scalar::is_nan) || std::ranges::any_of(own.special, &Scalar::is_nan)) {
    throw UsageError(message("a {} of feature {} is NaN",
                             std::ranges::any_of(forced, &Scalar::is_nan) ? "forced cut" : "special value",
                             own.feature));
  }
  std::erase_if(own.missing, [](Scalar value) { return value.is_nan(); });
  for (const std::string& word : own.missing_words) {
    if (const std::optional<Scalar> number = parse_scalar(word)) own.missing.push_back(*number);
  }
  // A float is written as the double that equals it, so that its word adds no other number the next time.
  for (const Scalar& number : own.missing)
    own.missing_words.push_back(to_string(number.domain == Domain::f32 ? Scalar(number.as<double>()) : number));
  for (std::vector<Scalar>* values : {&forced, &own.special, &own.missing}) sort_distinct(*values);
  for (std::vector<std::string>* words : {&own.special_words, &own.missing_words}) sort_distinct(*words);
  if (forced.size() >= own.max_bin) {
    throw UsageError(message("feature {} has {} forced cuts, but its max_bin of {} allows {}", own.feature,
                             forced.size(), own.max_bin, own.max_bin - 1));
  }
  check_special_values(own, options);
  check_own_missing(own, options.absent);
}

}  // namespace

void check_max_bin(std::uint64_t max_bin) {
  if (max_bin < 2 || max_bin > largest_max_bin) {
    throw UsageError(message("max_bin is {}; it must be from 2 to {}", max_bin, largest_max_bin));
  }
}

void check_own_missing(const FeatureOptions& own, Absent absent) {
  if (absent != Absent::zero || std::ranges::count(own.missing, Scalar(0)) == 0) return;
  throw UsageError(message("0 cannot be missing in feature {} alone while absent cells are zero", own.feature));
}

Options checked(Options options) {
  check_max_bin(options.max_bin);
  check_category_cap(options.max_categories);
  if (options.index_base > 1) throw UsageError(message("index_base is {}; it must be 0 or 1", options.index_base));
  if (!std::isfinite(options.max_error) || options.max_error < 0) {
    throw UsageError(message("max_error is {}; it must be a number of bins, 0 or more", options.max_error));
  }
  if (missing_keys(options.missing).holds(zero_key(Domain::f64), Domain::f64)) options.absent = Absent::missing;
  if (!std::ranges::is_sorted(options.categorical)) std::ranges::sort(options.categorical);
  if (!std::ranges::is_sorted(options.per_feature, {}, &FeatureOptions::feature))
    std::ranges::sort(options.per_feature, {}, &FeatureOptions::feature);
  const auto twice = std::ranges::adjacent_find(options.per_feature, {}, &FeatureOptions::feature);
  if (twice != options.per_feature.end()) {
    throw UsageError(message("per_feature names feature {} twice", twice->feature));
  }
  for (FeatureOptions& own : options.per_feature) check_feature_options(own, options);
  for (std::size_t group = 0; group < options.group_weights.size(); ++group) {
    const double weight = options.group_weights[group];
    if (!std::isfinite(weight) || weight < 0) {
      throw DataError(message("group {} has weight {}; weights must be finite and >= 0", group, weight));
    }
  }
  return options;
}

MissingKeys missing_keys(std::span<const Scalar> values) {
  check_missing_count(values.size());
  MissingKeys missing;
  for (const Scalar& value : values) {
    for (int index = 0; index < domain_count && !value.is_nan(); ++index) {
      const auto domain = static_cast<Domain>(index);
      const auto add = [&](std::uint64_t key) { missing.keys[index][missing.counts[index]++] = key; };
      const Crossing crossed = cross(value.key, value.domain, domain);
      if (are_two_float_widths(value.domain, domain) && domain == Domain::f64) {
        double decimal = 0;
        const std::string digits = to_string(value);
        std::from_chars(digits.data(), digits.data() + digits.size(), decimal);
        if (to_key(decimal) != crossed.key) add(to_key(decimal));
      }
      if (crossed.exact) {
        add(crossed.key);
      } else if (are_two_float_widths(value.domain, domain)) {
        // A double beyond a float's range does not make its infinities or its zero missing.
        const std::uint64_t nearest = nearest_float(value.key);
        if (nearest != zero_key(domain) && nearest != lowest_key(domain) && nearest != highest_key(domain))
          add(nearest);
      }
    }
  }
  return missing;
}

const FeatureOptions* options_of(std::span<const FeatureOptions> settings, std::uint64_t feature) {
  return find_feature(settings, feature, [](const FeatureOptions& own) { return own.feature; });
}

bool lists_categorical(const Options& options, std::uint64_t feature) {
  return find_feature(std::span(options.categorical), feature, [](std::uint64_t own) { return own; }) != nullptr;
}

std::uint32_t category_cap(const Options& options, std::uint64_t feature) {
  const FeatureOptions* own = options_of(options.per_feature, feature);
  return own == nullptr || own->max_categories == 0 ? options.max_categories : own->max_categories;
}

bool caps_categories(const Options& options) {
  return options.max_categories != 0 || std::ranges::any_of(options.per_feature, &FeatureOptions::max_categories);
}

std::string element_name(std::string_view list, std::uint64_t element) { return message("{}[{}]", list, element); }

std::optional<std::pair<std::string_view, std::uint64_t>> split_element_name(std::string_view name) {
  const std::size_t open = name.rfind('[');
  if (open == std::string_view::npos) return std::nullopt;
  std::uint64_t element = 0;
  std::from_chars(name.data() + open + 1, name.data() + name.size(), element);
  if (element_name(name.substr(0, open), element) != name) return std::nullopt;
  return std::pair(name.substr(0, open), element);
}

std::string describe_feature(std::span<const std::string> names, std::uint64_t feature) {
  if (feature >= names.size()) return message("feature {}", feature);
  return message("feature {} (\"{}\")", feature, names[feature]);
}

}  // namespace detail
}  // namespace quantbin

namespace quantbin::detail {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void throw_if_stopped(const Control& control) {
  if (control.stop.stop_requested()) throw Cancelled("stopped at the caller's request");
}

}  // namespace

Monitor::Monitor(const Control& control, Stage stage, std::uint64_t rows_total)
    : control_(&control), progress_{stage, 0, rows_total}, start_seconds_(now()) {
  throw_if_stopped(control);
}

Monitor::~Monitor() {
  if (control_->times == nullptr) return;
  constexpr std::array fields{&StageTimes::sketch, &StageTimes::reduce, &StageTimes::cuts, &StageTimes::refine,
                              &StageTimes::pack};
  control_->times->*fields[static_cast<std::size_t>(progress_.stage)] += now() - start_seconds_;
}

void Monitor::advance(std::uint64_t rows) {
  progress_.rows_done += rows;
  if (control_->progress) control_->progress(progress_);
  throw_if_stopped(*control_);
}

}  // namespace quantbin::detail
