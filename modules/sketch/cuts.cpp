module;
#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <quantbin/api/summary.hpp>
#include <quantbin/host/runtime/bin_keys.hpp>
#include <quantbin/host/runtime/strings.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

module quantbin.sketch;

import quantbin.core;

namespace quantbin {
namespace {

using detail::CutsData;

bool rises(const auto& values) { return std::ranges::adjacent_find(values, std::greater_equal()) == values.end(); }

/// Whether the items rise, but for that of a pooled bin, which comes last and need only differ from them.
bool are_ordered(std::span<const std::uint64_t> items, bool pooled) {
  if (!pooled) return rises(items);
  const std::span<const std::uint64_t> others = items.first(items.size() - 1);
  return rises(others) && !std::ranges::binary_search(others, items.back());
}

template <class Visit>
void for_each_feature(const CutsData& data, const Host* policy, const Visit& visit) {
  if (policy != nullptr) return host::for_each_index(*policy, data.types.size(), data.lower.size(), visit);
  for (std::uint64_t feature = 0; feature < data.types.size(); ++feature) visit(feature);
}

bool is_consistent(const CutsData& data, std::uint64_t feature) {
  const FeatureType type = data.types[feature];
  const auto keys =
      std::span(data.lower).subspan(data.offsets[feature], data.offsets[feature + 1] - data.offsets[feature]);
  const bool numeric = type.kind == FeatureKind::numeric;
  if (type.domain > Domain::u64 || type.kind > FeatureKind::categorical) return false;
  if (numeric ? type.text || keys.empty() || keys.size() > largest_max_bin : keys.size() > max_categories) return false;
  const FeatureOptions* own = data.settings_of(feature);
  const bool pooled = own != nullptr && own->max_categories != 0;
  if (pooled && (numeric || keys.size() != own->max_categories || keys.size() < 2)) return false;
  if (type.text) {
    const auto strings = data.texts.find(feature);
    if (strings == data.texts.end() || strings->second.size() != keys.size()) return false;
    if (type.domain != Domain::u32 || !rises(keys) || (!keys.empty() && keys.back() != keys.size() - 1)) return false;
  }
  if (data.keys_rise) return true;
  const auto used = keys.subspan(numeric ? 1 : 0);
  const auto fits = [&](std::uint64_t key) {
    return key >= detail::lowest_key(type.domain) && key <= detail::highest_key(type.domain);
  };
  return are_ordered(used, pooled) &&
         (used.empty() || (fits(used.front()) && fits(used.back()) && (!pooled || fits(used[used.size() - 2]))));
}

[[noreturn]] void refuse_feature(const CutsData& data, std::uint64_t feature) {
  throw DataError(detail::describe_feature(data.names, feature) + " needs valid, strictly rising cuts or categories");
}

/// Sets `ordered_features`, and checks that each feature's strings differ. The result borrows them.
std::vector<detail::CategoryIndex> index_strings(CutsData& data, const Host* policy) {
  data.ordered_features.clear();
  if (data.texts.empty()) return {};
  std::vector<detail::CategoryIndex> indexes(data.types.size());
  std::vector<std::uint8_t> is_ordered(data.types.size());
  for_each_feature(data, policy, [&](std::uint64_t feature) {
    if (!data.types[feature].text) return;
    const std::vector<std::string>& all = data.texts.at(feature);
    const FeatureOptions* own = data.settings_of(feature);
    const auto strings = std::span(all).first(all.size() - (own != nullptr && own->max_categories != 0 ? 1 : 0));
    const host::StringIndex& index = (indexes[feature] = {strings, host::StringIndex(strings)}).index;
    is_ordered[feature] = rises(strings) ? 0 : 1;
    for (std::size_t bin = 0; is_ordered[feature] != 0 && bin < strings.size(); ++bin) {
      if (index.position_of(strings, strings[bin]) != bin) refuse_feature(data, feature);
    }
    if (all.size() > strings.size() && index.position_of(strings, all.back()) != host::StringIndex::absent)
      refuse_feature(data, feature);
  });
  for (std::uint64_t feature = 0; feature < is_ordered.size(); ++feature) {
    if (is_ordered[feature] != 0) data.ordered_features.push_back(feature);
  }
  return indexes;
}

void validate(const CutsData& data, const Host* policy) {
  const std::size_t features = data.types.size();
  if (features == 0) throw DataError("the table has no columns");
  if (features > max_features || data.offsets.size() != features + 1 || data.offsets.front() != 0 ||
      !std::ranges::is_sorted(data.offsets) || data.offsets.back() != data.lower.size() ||
      data.representatives.size() != data.lower.size() || data.stats.size() != features ||
      (!data.names.empty() && data.names.size() != features) || data.absent > Absent::zero) {
    throw DataError("the parts of the cuts differ in length");
  }
  std::uint64_t next = 0;
  for (const FeatureOptions& own : data.settings) {
    if (own.feature < next || own.feature >= features || !rises(own.missing_words))
      throw DataError("the features' settings are out of order");
    detail::check_own_missing(own, data.absent);
    next = own.feature + 1;
  }
  if (!data.notes.times.empty() && data.notes.times.rbegin()->first >= features)
    throw DataError("a feature of times does not exist");
  for_each_feature(data, policy, [&](std::uint64_t feature) {
    if (!is_consistent(data, feature)) refuse_feature(data, feature);
  });
}

/// The cuts' common domain, or else the first wide one that holds them all.
Domain domain_for(std::span<const Scalar> cuts, std::uint64_t feature) {
  for (const Domain domain :
       {cuts.empty() ? Domain::f64 : cuts.front().domain, Domain::f64, Domain::i64, Domain::u64}) {
    const auto fits = [domain](Scalar cut) {
      return !cut.is_nan() && detail::cross(cut.key, cut.domain, domain).exact;
    };
    if (std::ranges::all_of(cuts, fits)) return domain;
  }
  throw DataError(detail::message("the cuts of feature {} hold NaN, or fit no one number type", feature));
}

/// The least float32 that is not below a cut of doubles. That is its nearest, unless the nearest stands for a value
/// that the cut was made to be above. `below` and `inside` represent the bins on either side.
std::uint64_t float_cut(std::uint64_t below, std::uint64_t cut, std::uint64_t inside) {
  const std::uint64_t nearest = detail::nearest_float(cut);
  if (nearest == detail::highest_key(Domain::f32) || below >= cut) return nearest;
  const auto is_float = [](std::uint64_t key) { return detail::cross(key, Domain::f64, Domain::f32).exact; };
  if (detail::nearest_float(below) == nearest && is_float(below)) return nearest + 1;
  // A cut that is no value of the data is forced, or else the very next double after a value. In that case the value
  // represents its bin, or is a float32, or at least has fewer digits than the cut.
  const auto digits = [](std::uint64_t key) {
    std::array<char, 32> text{};
    return std::to_chars(text.begin(), text.end(), detail::from_key<double>(key)).ptr - text.begin();
  };
  const bool follows_value =
      cut < inside && !is_float(cut) && (below == cut - 1 || is_float(cut - 1) || digits(cut - 1) < digits(cut));
  return follows_value ? detail::nearest_float(cut - 1) + 1 : nearest;
}

/// A quick test that nearly all cuts pass, and after which `float_cut` is sure to be the nearest: the cut is a value of
/// the data, and the one below it is no float32 or is more than one float32 away.
bool is_plain_cut(std::uint64_t below, std::uint64_t cut, std::uint64_t inside) {
  constexpr std::uint64_t float_step = std::uint64_t{1} << 29U;  // In keys of doubles, where float32 is normal.
  constexpr std::uint64_t zero = detail::zero_key(Domain::f64);
  const std::uint64_t exponent = (cut < zero ? zero - cut : cut - zero) >> 52U;
  const bool is_normal_float = exponent >= 1023 - 126 && exponent <= 1023 + 126;
  return cut >= inside && (below % float_step != 0 || (is_normal_float && cut - below > float_step));
}

/// `CutsView::float_cuts`, or nothing.
std::vector<std::uint32_t> float_cuts_of(const CutsData& data, const Host* policy) {
  if (std::ranges::find(data.types, FeatureType{Domain::f64}) == data.types.end()) return {};
  const auto for_each_cut = [&](const auto& visit) {
    for_each_feature(data, policy, [&](std::uint64_t f) {
      if (data.types[f] != FeatureType{Domain::f64}) return;
      for (std::uint32_t bin = data.offsets[f] + 1, last = data.offsets[f + 1]; bin < last; ++bin)
        visit(bin, data.representatives[bin - 1], data.lower[bin], data.representatives[bin]);
    });
  };
  std::atomic<bool> all_nearest = true;
  const auto compare = [&](std::uint32_t, std::uint64_t below, std::uint64_t cut, std::uint64_t inside) {
    if (is_plain_cut(below, cut, inside) || !all_nearest) return;
    if (float_cut(below, cut, inside) != detail::nearest_float(cut)) all_nearest = false;
  };
  for_each_cut(compare);
  std::vector<std::uint32_t> keys;
  if (all_nearest) return keys;
  host::reserve_huge(keys, data.lower.size());
  if (policy != nullptr) host::fault_in(*policy, keys.data(), data.lower.size() * sizeof(std::uint32_t));
  keys.resize(data.lower.size());
  // The element of a feature's first bin stays 0.
  const auto write = [&](std::uint32_t bin, std::uint64_t below, std::uint64_t cut, std::uint64_t inside) {
    const std::uint64_t key =
        is_plain_cut(below, cut, inside) ? detail::nearest_float(cut) : float_cut(below, cut, inside);
    keys[bin] = std::max(keys[bin - 1], static_cast<std::uint32_t>(key));
  };
  for_each_cut(write);
  return keys;
}

/// Orders features by what their `BinSettings` are made from.
struct BinSettingsOrder {
  bool operator()(const FeatureOptions* one, const FeatureOptions* two) const {
    if ((one->max_categories != 0) != (two->max_categories != 0)) return one->max_categories == 0;
    const auto bits = [](Scalar value) { return std::pair(value.key, value.domain); };
    return std::ranges::lexicographical_compare(one->missing, two->missing, {}, bits, bits);
  }
};

/// Calls `visit(pointer, bytes, place)` for the arrays of `gather_arrays` in a copy of the cuts' view. Returns their
/// size.
template <class Visit>
std::size_t for_each_gathered(const Cuts& cuts, CutsView& view, const Visit& visit) {
  std::size_t size = 0;
  const auto take = [&]<class T>(const T*& array, std::size_t count) {
    if (array == nullptr) return;
    visit(array, count * sizeof(T), size);
    size += detail::divide_up(count * sizeof(T), 16) * 16;
  };
  take(view.offsets, std::size_t{view.features} + 1);
  take(view.types, view.features);
  take(view.missing, 1);
  take(view.settings,
       view.settings_of == nullptr ? 0 : std::ranges::max(std::span(view.settings_of, view.features)) + 1);
  take(view.settings_of, view.features);
  take(view.float_cuts, cuts.total_bins());
  take(view.times, view.features);
  return size;
}

/// Whether the cuts were made from a column with no values, which says nothing of what it was meant to hold.
bool has_no_kind(const Cuts& cuts, std::uint32_t feature, bool for_text) {
  if (cuts.kind(feature) == FeatureKind::categorical) return cuts.bins(feature) == 0;
  if (cuts.bins(feature) != 1 || cuts.stats(feature).present != 0) return false;
  // Cuts that the user gave have no statistics either, but a representative. They take times, but no text.
  return cuts.view().representative(feature, 0).is_nan() || (!for_text && cuts.time_kind(feature) == TimeKind::none);
}

/// The kind of time that all of a feature's cuts are.
TimeKind time_kind_for(std::span<const Scalar> cuts, std::uint64_t feature) {
  const TimeKind time = cuts.empty() ? TimeKind::none : cuts.front().time;
  for (const Scalar& cut : cuts) {
    if (detail::is_same_kind(cut.time, time)) continue;
    throw DataError(detail::message("the cuts of feature {} are both {} and {}", feature,
                                    detail::kind_name(false, time), detail::kind_name(false, cut.time)));
  }
  return time;
}

}  // namespace

TimeKind detail::TableNotes::time_kind(std::uint64_t feature) const {
  const auto found = times.find(feature);
  return found == times.end() ? TimeKind::none : found->second;
}

void detail::check_total_bins(std::uint64_t bins) {
  if (bins > max_total_bins) throw LimitError(message("the table needs more than {} bins", max_total_bins));
}

const FeatureOptions* CutsData::settings_of(std::uint64_t feature) const {
  return detail::options_of(settings, feature);
}

bool CutsData::operator==(const CutsData& other) const {
  const auto fields = [](const CutsData& data) {
    return std::tie(data.offsets, data.types, data.lower, data.representatives, data.stats, data.names, data.texts,
                    data.missing, data.absent, data.max_bin, data.index_base, data.settings);
  };
  return fields(*this) == fields(other);
}

void CutsData::reserve(std::uint64_t features, std::uint64_t bins) {
  check_total_bins(bins);
  host::reserve_huge(offsets, features + 1);
  host::reserve_huge(types, features);
  host::reserve_huge(lower, bins);
  host::reserve_huge(representatives, bins);
}

void CutsData::append_copies(const CutsData& other, std::uint64_t feature, std::uint64_t count) {
  const std::uint32_t first = other.offsets[feature];
  const std::uint32_t last = other.offsets[feature + 1];
  check_total_bins(lower.size() + count * (last - first));
  const FeatureOptions* own = other.settings_of(feature);
  for (std::uint64_t copy = 0; copy < count; ++copy) {
    if (own != nullptr) settings.emplace_back(*own).feature = types.size();
    for (std::uint32_t bin = first; bin < last; ++bin) {
      lower.push_back(other.lower[bin]);
      representatives.push_back(other.representatives[bin]);
    }
    offsets.push_back(static_cast<std::uint32_t>(lower.size()));
    types.push_back(other.types[feature]);
  }
  stats.append(other.stats[feature], count);
}

bool detail::are_identical(const FeatureStats& one, const FeatureStats& two) {
  const auto same = [](Scalar left, Scalar right) { return left.key == right.key && left.domain == right.domain; };
  return same(one.minimum, two.minimum) && same(one.maximum, two.maximum) && one.present == two.present &&
         bit_copy<std::uint64_t>(one.rank_error) == bit_copy<std::uint64_t>(two.rank_error);
}

const FeatureStats& detail::StatsRuns::operator[](std::uint64_t feature) const {
  if (values.size() == size()) return values[feature];
  return values[static_cast<std::size_t>(std::ranges::upper_bound(ends, feature) - ends.begin())];
}

void detail::StatsRuns::append(const FeatureStats& stats, std::uint64_t count) {
  if (values.empty() || !are_identical(values.back(), stats)) {
    values.push_back(stats);
    ends.push_back(static_cast<std::uint32_t>(size()));
  }
  ends.back() += static_cast<std::uint32_t>(count);
}

std::uint64_t detail::memory_of(const Cuts& cuts) {
  const CutsData& data = detail::internals(cuts);
  std::uint64_t bytes = 0;
  std::uint64_t other_bins = cuts.total_bins();
  for (const auto& [feature, strings] : data.texts) {
    for (const std::string& text : strings) bytes += host::category_bytes(text.size());
    other_bins -= strings.size();
  }
  if (!data.settings.empty())
    bytes += data.settings.size() * 2 * sizeof(BinSettings) + cuts.features() * sizeof(std::uint32_t);
  if (cuts.view().float_cuts != nullptr) bytes += cuts.total_bins() * sizeof(std::uint32_t);
  return bytes + cuts_memory(cuts.features(), data.stats.values.size(), other_bins);
}

CutsView detail::gather_arrays(const Cuts& cuts, std::byte* bytes, const std::byte* destination) {
  CutsView view = cuts.view();
  for_each_gathered(cuts, view, [&]<class T>(const T*& array, std::size_t size, std::size_t place) {
    std::memcpy(bytes + place, array, size);
    array = reinterpret_cast<const T*>(destination + place);
  });
  return view;
}

std::size_t detail::gathered_size(const Cuts& cuts) {
  CutsView view = cuts.view();
  return for_each_gathered(cuts, view, [](const void*, std::size_t, std::size_t) {});
}

struct detail::KeysLoans {
  std::mutex mutex;
  std::set<const DeviceKeys*> keys;
};

detail::KeysLoan::KeysLoan(Cuts cuts, DeviceKeys keys, std::shared_ptr<const void> owner)
    : cuts_(std::move(cuts)), keys_(keys), owner_(std::move(owner)) {
  const std::scoped_lock lock(cuts_.contents_->loans->mutex);
  cuts_.contents_->loans->keys.insert(&keys_);
}

detail::KeysLoan::~KeysLoan() {
  const std::scoped_lock lock(cuts_.contents_->loans->mutex);
  cuts_.contents_->loans->keys.erase(&keys_);
}

void detail::KeysLoan::borrow(const Cuts& cuts, int device, FunctionRef<void(const DeviceKeys&)> use) {
  KeysLoans& loans = *cuts.contents_->loans;
  std::unique_lock lock(loans.mutex);
  for (const DeviceKeys* keys : loans.keys) {
    if (keys->device == device) return use(*keys);
  }
  lock.unlock();
  use({-1, cuts.view().lower, cuts.view().representatives});
}

Cuts::Cuts(const Cuts& other) = default;
Cuts::Cuts(Cuts&& other) noexcept = default;
Cuts& Cuts::operator=(const Cuts& other) = default;
Cuts& Cuts::operator=(Cuts&& other) noexcept = default;
Cuts::~Cuts() = default;

Cuts::Cuts(CutsData data, const Host* policy) {
  validate(data, policy);
  data.keys_rise = false;
  data.most_bins = 0;
  for (std::size_t f = 0; f < data.types.size(); ++f) {
    data.most_bins = std::max(data.most_bins, data.offsets[f + 1] - data.offsets[f]);
  }
  const detail::MissingKeys missing = detail::missing_keys(data.missing);
  std::vector<detail::BinSettings> settings(data.settings.empty() ? 0 : 1);
  std::vector<std::uint32_t> settings_of(data.settings.empty() ? 0 : data.types.size());
  std::map<const FeatureOptions*, std::uint32_t, BinSettingsOrder> places;
  for (const FeatureOptions& own : data.settings) {
    const auto [place, is_new] = places.try_emplace(&own, static_cast<std::uint32_t>(settings.size()));
    if (is_new) settings.push_back({detail::missing_keys(own.missing), own.max_categories != 0});
    settings_of[own.feature] = place->second;
  }
  std::vector<std::uint32_t> float_cuts = float_cuts_of(data, policy);
  std::vector<TimeKind> times(data.notes.times.empty() ? 0 : data.types.size());
  for (const auto& [feature, time] : data.notes.times) times[feature] = time;
  const auto contents = std::make_shared<Contents>(Contents{
      std::move(data), missing, std::move(settings), std::move(settings_of), std::move(float_cuts), std::move(times)});
  contents->categories = index_strings(contents->data, policy);
  if (!contents->data.names.empty()) contents->names = host::StringIndex(contents->data.names);
  contents->loans = std::make_shared<detail::KeysLoans>();
  contents_ = contents;
  const CutsData& own = contents_->data;
  view_ = {static_cast<std::uint32_t>(own.types.size()),
           own.offsets.data(),
           own.types.data(),
           own.lower.data(),
           own.representatives.data(),
           &contents_->missing,
           contents_->settings.data(),
           own.settings.empty() ? nullptr : contents_->settings_of.data(),
           contents_->float_cuts.empty() ? nullptr : contents_->float_cuts.data(),
           contents_->times.empty() ? nullptr : contents_->times.data(),
           own.notes.times_marked};
}

Cuts Cuts::from_values(const std::vector<std::vector<Scalar>>& cuts, const Options& options) {
  CutsData data;
  data.missing = options.missing;
  data.absent = detail::checked(options).absent;
  data.max_bin = options.max_bin;
  const detail::MissingKeys missing = detail::missing_keys(data.missing);
  for (const std::vector<Scalar>& own : cuts) {
    const Domain domain = domain_for(own, data.types.size());
    if (const TimeKind time = time_kind_for(own, data.types.size()); time != TimeKind::none)
      data.notes.times[data.types.size()] = time;
    const auto key_of = [domain](Scalar cut) { return detail::cross(cut.key, cut.domain, domain).key; };
    data.lower.push_back(0);
    const std::uint64_t lowest = detail::lowest_key(domain);
    const std::uint64_t below = own.empty() ? detail::zero_key(domain) : std::max(key_of(own.front()), lowest + 1) - 1;
    data.representatives.push_back(missing.first_present(below, lowest, domain));
    for (std::size_t i = 0; i < own.size(); ++i) {
      const std::uint64_t last = i + 1 < own.size() ? key_of(own[i + 1]) - 1 : detail::highest_key(domain);
      data.lower.push_back(key_of(own[i]));
      data.representatives.push_back(missing.first_present(key_of(own[i]), last, domain));
    }
    data.max_bin = std::max(data.max_bin, static_cast<std::uint32_t>(own.size() + 1));
    detail::check_total_bins(data.lower.size());
    data.offsets.push_back(static_cast<std::uint32_t>(data.lower.size()));
    data.types.push_back({.domain = domain});
    data.stats.append({});
  }
  return Cuts(std::move(data));
}

std::uint32_t Cuts::checked(std::uint64_t feature) const {
  if (feature >= features()) detail::check_feature_index(feature, features());
  return static_cast<std::uint32_t>(feature);
}

std::vector<Scalar> Cuts::values(std::uint64_t feature) const {
  std::vector<Scalar> result;
  const FeatureType own = type(feature);
  if (own.text) return result;
  const std::uint32_t first = offsets()[feature] + (own.kind == FeatureKind::numeric ? 1 : 0);
  for (std::uint32_t at = first; at < offsets()[feature + 1]; ++at)
    result.emplace_back(internals().lower[at], own.domain).time = time_kind(feature);
  return result;
}

std::span<const std::string> Cuts::strings(std::uint64_t feature) const {
  return type(feature).text ? std::span(internals().texts.at(feature)) : std::span<const std::string>();
}

std::span<const Scalar> Cuts::missing(std::uint64_t feature) const {
  const FeatureOptions* own = internals().settings_of(checked(feature));
  return own == nullptr ? std::span<const Scalar>() : own->missing;
}

std::span<const std::string> Cuts::missing_words(std::uint64_t feature) const {
  const FeatureOptions* own = internals().settings_of(checked(feature));
  return own == nullptr ? std::span<const std::string>() : own->missing_words;
}

TimeKind Cuts::time_kind(std::uint64_t feature) const { return detail::time_kind_of(view_, checked(feature)); }

void detail::check_kind(const Cuts& cuts, std::uint32_t feature, bool text, TimeKind time) {
  const CutsView& view = cuts.view();
  const TimeKind own = time_kind_of(view, feature);
  if (text == view.types[feature].text && (text || is_same_kind(time, own) || counts_in_ticks(view, feature))) return;
  if (has_no_kind(cuts, feature, text)) return;
  const bool lacks_unit = !text && time == TimeKind::none && own != TimeKind::none;
  throw DataError(message("{} holds {} here, but {} where the cuts were made{}",
                          describe_feature(cuts.names(), feature), kind_name(text, time),
                          kind_name(view.types[feature].text, own),
                          lacks_unit ? "; give it a type of time, which has a unit" : ""));
}

std::uint32_t Cuts::bin_as(std::uint64_t feature, Scalar value, TimeKind time) const {
  const std::uint32_t at = checked(feature);
  if (value.is_nan()) return missing_bin;
  if (view_.types[at].text || time != detail::time_kind_of(view_, at)) detail::check_kind(*this, at, false, time);
  return view_.bin(at, value);
}

std::uint32_t Cuts::bin(std::uint64_t feature, std::string_view text) const {
  if (!view_.types[checked(feature)].text) {
    detail::check_kind(*this, checked(feature), true, TimeKind::none);
    return missing_bin;
  }
  const detail::CategoryIndex& own = contents_->categories[feature];
  if (const std::uint32_t found = own.index.position_of(own.strings, text); found != host::StringIndex::absent)
    return found;
  const bool shares = pooled(feature) && !std::ranges::binary_search(missing_words(feature), text, std::less<>());
  return shares ? bins(feature) - 1 : missing_bin;
}

std::uint32_t Cuts::feature_named(std::string_view name) const {
  const std::uint32_t found = contents_->names.position_of(names(), name);
  if (found == host::StringIndex::absent) throw UsageError(detail::message("no feature is named \"{}\"", name));
  return found;
}

void detail::find_categories(const Cuts& cuts, const TextBlock& block) {
  static const CategoryIndex none;
  const CategoryIndex& own = cuts.contents_->categories.empty() ? none : cuts.contents_->categories[block.feature];
  own.index.positions_of(own.strings, block.texts, block.codes);
}

Cuts detail::with_notes(const Cuts& cuts, TableNotes notes) {
  if (notes == internals(cuts).notes) return cuts;
  CutsData data = internals(cuts);
  data.notes = std::move(notes);
  return Cuts(std::move(data));
}

Cuts detail::cuts_for_source(const Cuts& cuts, SourceRef source) {
  if (!source.has_settings()) return cuts;
  const CutsData& given = internals(cuts);
  Options options = source.complete({.max_bin = given.max_bin,
                                     .missing = given.missing,
                                     .absent = given.absent,
                                     .index_base = given.index_base,
                                     .reading = given.notes.reading});
  TableNotes notes = given.notes;
  notes.reading = std::move(options.reading);
  return with_notes(cuts.with_missing(options.missing, given.absent).with_index_base(options.index_base),
                    std::move(notes));
}

Cuts Cuts::with_missing(std::vector<Scalar> values, Absent absent_means) const {
  absent_means = detail::checked({.missing = values, .absent = absent_means}).absent;
  const auto same = [](Scalar one, Scalar two) { return one.key == two.key && one.domain == two.domain; };
  if (absent_means == absent() && std::ranges::equal(values, missing(), same)) return *this;
  detail::CutsData data = internals();
  data.absent = absent_means;
  data.missing = std::move(values);
  return Cuts(std::move(data));
}

Cuts Cuts::with_index_base(std::uint32_t base) const {
  if (base == index_base()) return *this;
  detail::CutsData data = internals();
  data.index_base = detail::checked({.index_base = base}).index_base;
  return Cuts(std::move(data));
}

bool Cuts::same_bins(const Cuts& other) const {
  const CutsData& ours = internals();
  const CutsData& theirs = other.internals();
  return &ours == &theirs ||
         (ours.offsets == theirs.offsets && ours.types == theirs.types && ours.lower == theirs.lower &&
          ours.texts == theirs.texts && ours.missing == theirs.missing && ours.absent == theirs.absent &&
          ours.settings == theirs.settings);
}

void detail::check_same_max_bin(const Cuts& cuts, std::uint32_t max_bin) {
  if (max_bin == 0 || max_bin == cuts.max_bin()) return;
  throw UsageError(message("max_bin is {}, but the cuts were made with {}; quantize the raw data again to change it",
                           max_bin, cuts.max_bin()));
}

}  // namespace quantbin
