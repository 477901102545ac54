module;
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>

#include "text.hpp"

module quantbin.tool;

import quantbin;

namespace quantbin::tool {
namespace {

using OrderedJson = nlohmann::ordered_json;

OrderedJson parse_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw IoError(formatted("cannot read {}: {}", path, std::strerror(errno)));
  // The parser would keep the last of a repeated key, and lose the others.
  std::vector<std::set<std::string>> keys;
  const auto refuse_repeats = [&](int, OrderedJson::parse_event_t event, OrderedJson& parsed) {
    if (event == OrderedJson::parse_event_t::object_start) keys.emplace_back();
    if (event == OrderedJson::parse_event_t::object_end) keys.pop_back();
    if (event != OrderedJson::parse_event_t::key || keys.back().insert(parsed.get<std::string>()).second) return true;
    throw UsageError(formatted("{} has the key {} twice", path, parsed.dump()));
  };
  try {
    return OrderedJson::parse(file.get(), refuse_repeats);
  } catch (const OrderedJson::exception& error) {
    const std::string_view cause = error.what();
    throw UsageError(formatted("{} is not JSON in UTF-8: {}", path, cause.substr(cause.find(' ') + 1)));
  }
}

/// `what` starts each message.
std::uint32_t count_in(const OrderedJson& value, const std::string& what, std::uint64_t most) {
  if (value.is_number_unsigned() && value >= 2 && value <= most) return value.get<std::uint32_t>();
  throw UsageError(formatted("{} is {}; it must be a whole number from 2 to {}", what, value.dump(), most));
}

void read_values(const OrderedJson& list, const std::string& what, std::vector<Scalar>& numbers,
                 std::vector<std::string>& words) {
  const auto refuse = [&] {
    throw UsageError(formatted("{} is {}; it must be a list of numbers or strings", what, list.dump()));
  };
  if (!list.is_array()) refuse();
  for (const OrderedJson& value : list) {
    if (value.is_string()) {
      words.push_back(value.get<std::string>());
    } else if (value.is_number_unsigned()) {
      numbers.emplace_back(value.get<std::uint64_t>());
    } else if (value.is_number_integer()) {
      numbers.emplace_back(value.get<std::int64_t>());
    } else if (value.is_number()) {
      numbers.emplace_back(value.get<double>());
    } else {
      refuse();
    }
  }
}

FeatureOptions settings_in(const std::string& path, const std::string& column, const OrderedJson& settings) {
  if (!settings.is_object())
    throw UsageError(formatted(R"({}: column "{}" needs an object, such as {{"max_bin": 10}})", path, column));
  FeatureOptions entry;
  std::vector<std::string> written_cuts;
  for (const auto& [key, value] : settings.items()) {
    const std::string what = formatted(R"({}: "{}" of column "{}")", path, key, column);
    if (key == "max_bin") {
      entry.max_bin = count_in(value, what, largest_max_bin);
    } else if (key == "max_categories") {
      entry.max_categories = count_in(value, what, max_categories);
    } else if (key == "cuts") {
      read_values(value, what, entry.forced_cuts, written_cuts);
    } else if (key == "special") {
      read_values(value, what, entry.special, entry.special_words);
    } else if (key == "missing") {
      read_values(value, what, entry.missing, entry.missing_words);
    } else {
      throw UsageError(what + " is unknown; the settings are max_bin, cuts, special, missing and max_categories");
    }
  }
  for (const std::string& word : written_cuts) {
    const std::optional<Scalar> cut = parse_scalar(word);
    if (!cut)
      throw UsageError(
          formatted(R"({}: the cut "{}" of column "{}" is neither a number nor a date)", path, word, column));
    entry.forced_cuts.push_back(*cut);
  }
  return entry;
}

}  // namespace

std::vector<ColumnOptions> read_column_file(const std::string& path) {
  const OrderedJson columns = parse_file(path);
  if (!columns.is_object()) {
    throw UsageError(formatted(R"({} must be one object, by column name, such as {{"age": {{"max_bin": 10}}}})", path));
  }
  std::vector<ColumnOptions> entries;
  for (const auto& [column, settings] : columns.items())
    entries.push_back({column, settings_in(path, column, settings)});
  return entries;
}

}  // namespace quantbin::tool
