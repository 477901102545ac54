module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/join.hpp>
#include <range/v3/view/transform.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.quantize;

import quantbin.core;
import quantbin.sketch;
import quantbin.store;

namespace quantbin::detail {
namespace {

template <class T, class Describe>
std::string listed(const std::vector<T>& items, const Describe& describe) {
  const auto words = items | ranges::views::transform(describe) | ranges::to_vector;
  return "{" + (words | ranges::views::join(std::string_view(", ")) | ranges::to<std::string>()) + "}";
}

std::string listed(const std::vector<Scalar>& values) {
  return listed(values, [](Scalar value) { return to_string(value); });
}

/// The name and value of each option that workers must share.
std::array<std::pair<std::string_view, std::string>, 8> shared_options(const Options& given) {
  Options options = checked(given);
  std::erase_if(options.missing, [](Scalar value) { return value.is_nan(); });
  std::sort(options.missing.begin(), options.missing.end());
  const auto describe = [](const FeatureOptions& own) {
    const auto quoted = [](const std::string& word) { return '"' + word + '"'; };
    std::string text =
        message("feature {}: max_bin {}, forced_cuts {}", own.feature, own.max_bin, listed(own.forced_cuts));
    if (own == FeatureOptions{own.feature, own.max_bin, own.forced_cuts}) return text;
    return text + message(", special {} {}, missing {} {}, max_categories {}", listed(own.special),
                          listed(own.special_words, quoted), listed(own.missing), listed(own.missing_words, quoted),
                          own.max_categories);
  };
  return {{{"max_bin", std::to_string(options.max_bin)},
           {"max_error", message("{}", options.max_error)},
           {"missing", listed(options.missing)},
           {"absent", options.absent == Absent::zero ? "zero" : "missing"},
           {"categorical", listed(options.categorical, [](std::uint64_t feature) { return std::to_string(feature); })},
           {"per_feature", listed(options.per_feature, describe)},
           {"max_categories", std::to_string(options.max_categories)},
           {"exact", options.exact ? "on" : "off"}}};
}

}  // namespace

void agree_on_options(CommunicatorRef world, const Options& options) {
  broadcast(
      world,
      [&] {
        ByteWriter out;
        for (const auto& option : shared_options(options)) out.put_array(option.second);
        return out.take();
      },
      [&](std::span<const std::byte> bytes) {
        ByteReader in(bytes);
        for (const auto& [name, value] : shared_options(options)) {
          const std::string_view first = in.get_text();
          if (value != first) throw UsageError(message("{} is {} here, but {} on worker 0", name, value, first));
        }
      });
}

Cuts share_cuts(CommunicatorRef world, FunctionRef<Cuts()> make) {
  if (world.size() == 1) return make();
  std::optional<Cuts> cuts;
  broadcast(
      world, [&] { return to_bytes(make()); },
      [&](std::span<const std::byte> bytes) { cuts = cuts_from_bytes(bytes); });
  return *cuts;
}

}  // namespace quantbin::detail
