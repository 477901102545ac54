module;
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <map>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/cuts_view.hpp>
#include <quantbin/api/error.hpp>
#include <quantbin/api/function_ref.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module quantbin.exports;

import quantbin.core;
import quantbin.sketch;

// One text must parse and type-check in SQLite, DuckDB and PostgreSQL, for every type that a column may have.
// Conditions on constants choose among its parts, and DuckDB and PostgreSQL drop the others as they plan the query.

namespace quantbin {
namespace {

using detail::message;

// A feature as a step function.

/// The values from `start` up to the next step's have this bin. The first step has no lower end.
template <class T>
struct BinStep {
  T start;
  std::uint32_t bin;

  bool operator==(const BinStep&) const = default;
};

using NumberSteps = std::vector<BinStep<Scalar>>;

/// Replaces the last step if no value lies in it, and adds nothing if the bin stays the same.
template <class T>
void add_step(std::vector<BinStep<T>>& steps, const T& start, std::uint32_t bin) {
  if (!steps.empty() && steps.back().start == start) steps.pop_back();
  if (steps.empty() || steps.back().bin != bin) steps.push_back({start, bin});
}

/// Rising keys of the domain: its ends, and those at and beside each category and missing value. So if two neighbours
/// among them have the same bin, everything between them has it too.
std::vector<std::uint64_t> landmark_keys(const Cuts& cuts, std::uint32_t feature, Domain domain) {
  const auto around = [](Scalar value, Domain in, const auto& visit) {
    const std::uint64_t floor = detail::cross(value.key, value.domain, in).key;
    for (const std::uint64_t key : {floor - 1, floor, floor + 1, floor + 2}) {
      if (key >= detail::lowest_key(in) && key <= detail::highest_key(in)) visit(Scalar(key, in));
    }
  };
  std::vector<std::uint64_t> keys{detail::lowest_key(domain), detail::highest_key(domain)};
  const auto mark = [&](Scalar value) { around(value, domain, [&](Scalar near) { keys.push_back(near.key); }); };
  std::vector<Scalar> values;
  if (cuts.kind(feature) == FeatureKind::categorical) values = cuts.values(feature);
  const Domain own = cuts.type(feature).domain;
  for (const std::span<const Scalar> given : {cuts.missing(), cuts.missing(feature)}) {
    const detail::MissingKeys missing = detail::missing_keys(given);
    for (const Domain in : {domain, own}) {
      for (int at = 0; at < missing.count(in); ++at) values.emplace_back(missing.keys[static_cast<int>(in)][at], in);
    }
  }
  for (const Scalar value : values) {
    mark(value);
    // A float32 stands for a range of doubles.
    if (own == Domain::f32) around(value, Domain::f32, mark);
  }
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return keys;
}

/// The bins of every value of one type. They are found by bisection with `CutsView::bin`, which alone says how cuts,
/// categories and missing values of another type apply.
NumberSteps steps_in(const Cuts& cuts, std::uint32_t feature, Domain domain) {
  const auto bin_at = [&](std::uint64_t key) { return cuts.view().bin(feature, Scalar(key, domain)); };
  std::uint64_t key = detail::lowest_key(domain);
  NumberSteps steps{{Scalar(key, domain), bin_at(key)}};
  for (const std::uint64_t landmark : landmark_keys(cuts, feature, domain)) {
    while (bin_at(landmark) != steps.back().bin) {
      key = detail::first_where(key + 1, landmark, [&](std::uint64_t at) { return bin_at(at) != steps.back().bin; });
      steps.push_back({Scalar(key, domain), bin_at(key)});
    }
    key = landmark;
  }
  return steps;
}

/// For signed and unsigned integers together.
NumberSteps integer_steps(const Cuts& cuts, std::uint32_t feature) {
  NumberSteps steps = steps_in(cuts, feature, Domain::i64);
  NumberSteps beyond;
  const Scalar least_beyond(std::uint64_t{1} << 63U);
  for (const auto& [start, bin] : steps_in(cuts, feature, Domain::u64))
    add_step(beyond, std::max(start, least_beyond), bin);
  for (const auto& [start, bin] : beyond) add_step(steps, start, bin);
  return steps;
}

/// What the steps of doubles give for float32 values that are widened.
NumberSteps for_widened_floats(const NumberSteps& doubles) {
  NumberSteps steps;
  for (const auto& [start, bin] : doubles) {
    std::uint64_t key = 0;
    if (detail::cross_up(start.key, start.domain, Domain::f32, key)) add_step(steps, Scalar(key, Domain::f32), bin);
  }
  return steps;
}

/// Wide enough for the years 1 to 9999, which nanoseconds in 64 bits are not.
struct SqlTime {
  std::int64_t microseconds;
  std::int64_t nanoseconds;  ///< From 0 to 999.

  bool operator==(const SqlTime&) const = default;
};

constexpr std::int64_t microseconds_per_hour = 3'600'000'000;
constexpr std::int64_t microseconds_per_day = 24 * microseconds_per_hour;
constexpr std::int64_t start_of_year_1 = -719'162 * microseconds_per_day;
constexpr std::int64_t end_of_year_9999 = 2'932'897 * microseconds_per_day;

/// The quotient rounded down, and a remainder that is not negative.
std::pair<std::int64_t, std::int64_t> floor_divide(std::int64_t number, std::int64_t divisor) {
  const std::int64_t borrow = number % divisor < 0 ? 1 : 0;
  return {number / divisor - borrow, number % divisor + borrow * divisor};
}

/// The bins of the times from `first` to `last`, in microseconds. Times beyond those have the bins of the ends.
std::vector<BinStep<SqlTime>> time_steps(const Cuts& cuts, std::uint32_t feature, std::int64_t first,
                                         std::int64_t last) {
  const bool doubles = detail::is_floating(cuts.type(feature).domain);
  std::vector<BinStep<SqlTime>> steps;
  for (const BinStep<Scalar>& step : steps_in(cuts, feature, doubles ? Domain::f64 : Domain::i64)) {
    SqlTime time{first, 0};
    if (doubles) {
      // The first microsecond to reach the step, once it is rounded as a column with a far date is when it is read.
      time.microseconds += static_cast<std::int64_t>(
          detail::first_where(0, static_cast<std::uint64_t>(last - first), [&](std::uint64_t later) {
            return static_cast<double>(first + static_cast<std::int64_t>(later)) * 1000 >= step.start.as<double>();
          }));
    } else if (const auto [whole, rest] = floor_divide(step.start.as<std::int64_t>(), 1000); whole >= first) {
      time = whole < last ? SqlTime{whole, rest} : SqlTime{last, 0};
    }
    add_step(steps, time, step.bin);
  }
  return steps;
}

// Names, literals and other pieces of SQL.

/// SQLite alone does not convert the text to a number.
constexpr std::string_view is_sqlite = "1 <> '1'";

/// Code that only SQLite reads, and code that only the others read, for what they have no common word for. Their block
/// comments nest and SQLite's do not. Each part is a comment to someone, so neither may hold a user's text.
std::string sqlite_or(std::string_view sqlite, std::string_view others) {
  return message("/*/**/{}--*/{}\n", sqlite, others);
}

std::string in_quotes(std::string_view text, char quote) {
  if (text.find('\0') != std::string_view::npos) {
    throw DataError(
        message("\"{}\" is followed by a null character, which SQL cannot hold", text.substr(0, text.find('\0'))));
  }
  std::string result(1, quote);
  for (const char byte : text) result.append(byte == quote ? 2 : 1, byte);
  return result + quote;
}

std::string identifier(std::string_view name) {
  if (name.empty()) throw DataError("a column has an empty name, which SQL cannot hold; name it or leave it out");
  return in_quotes(name, '"');
}

/// PostgreSQL takes a backslash for an escape if `standard_conforming_strings` is off, and the text could then end its
/// own literal. So backslashes are written as `/b`, and the database puts them back.
std::string text_literal(std::string_view text) {
  if (text.find('\\') == std::string_view::npos) return in_quotes(text, '\'');
  std::string escaped;
  for (const char byte : text) escaped += byte == '\\' ? "/b" : byte == '/' ? "/s" : std::string(1, byte);
  return message("replace(replace({}, '/b', {}(92)), '/s', '/')", in_quotes(escaped, '\''), sqlite_or("char", "chr"));
}

/// For a finite number. A float has 17 digits, since SQLite misreads some of the shortest forms, and an exponent,
/// without which DuckDB reads a decimal.
std::string number_literal(Scalar value) {
  if (!detail::is_floating(value.domain)) return to_string(value);
  const auto number = value.as<double>();
  if (std::abs(number) < 0x1p53 && number == std::trunc(number)) return std::to_string(value.as<std::int64_t>());
  // SQLite misreads the smallest doubles in any form. This product is exact.
  if (std::abs(number) < 0x1p-900)
    return message("CAST({} AS FLOAT8) * {}", number_literal(number * 0x1p300), number_literal(0x1p-300));
  std::array<char, 32> buffer{};
  const std::string digits(
      buffer.data(),
      std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, std::chars_format::general, 17).ptr);
  return digits.find('e') == std::string::npos ? digits + "e0" : digits;
}

/// One of `count` literals that a column is compared with. SQLite checks each bare constant against all before it,
/// which takes most of a minute for 65,536. It does not keep those that are in calls. A quoted literal takes the type
/// of `like`.
std::string one_of_many(const std::string& literal, std::size_t count, std::string_view like = "NULL") {
  return count <= 16 ? literal : message("COALESCE({}, {})", literal, like);
}

/// A step often starts at the float just after a short one, which is then written. No literal is infinite.
std::string is_below(const std::string& number, Scalar start, std::size_t steps) {
  const Scalar before(start.key - 1, start.domain);
  const bool inclusive =
      detail::is_floating(start.domain) && std::isfinite(before.as<double>()) &&
      (std::isinf(start.as<double>()) || number_literal(before).size() < number_literal(start).size());
  return message("{} {} {}", number, inclusive ? "<=" : "<",
                 one_of_many(number_literal(inclusive ? before : start), steps));
}

/// Such as `123:00:01.5`, for a time that is not negative.
std::string hours_text(SqlTime time) {
  const std::int64_t hours = time.microseconds / microseconds_per_hour;
  const std::int64_t rest = time.microseconds % microseconds_per_hour * 1000 + time.nanoseconds;
  return message("{}{}{}", hours < 10 ? "0" : "", hours, to_string(rest, TimeKind::time_of_day).substr(2));
}

/// In UTC. The end of the year 9999 is 24:00 on its last day, which also sorts rightly as text.
std::string instant_text(SqlTime time) {
  const std::int64_t day = floor_divide(std::min(time.microseconds, end_of_year_9999 - 1), microseconds_per_day).first;
  return message("{} {}", to_string(static_cast<double>(day * microseconds_per_day) * 1000, TimeKind::instant),
                 hours_text({time.microseconds - day * microseconds_per_day, time.nanoseconds}));
}

std::string bin_literal(std::uint32_t bin) { return bin == missing_bin ? "NULL" : std::to_string(bin); }

using TextAt = detail::FunctionRef<std::string(std::size_t)>;

/// SQLite's parser has a stack of 100 symbols, of which each level takes up to 6. The rest is for the query around
/// ours.
constexpr int most_nested_levels = 6;

/// An expression that finds, among the ranges from `first` up to `last`, the one that holds a value. It halves them, or
/// divides them into more parts where halves would nest too deeply. The last few are tried in order.
std::string search_by_halves(std::size_t first, std::size_t last, TextAt is_before, TextAt result, int level = 0) {
  constexpr std::size_t few = 4;
  const std::size_t count = last - first;
  if (count == 1) return result(first);
  std::size_t parts = count <= few ? count : 2;
  const double lists = static_cast<double>(count) / few;
  while (count > few && std::pow(static_cast<double>(parts), most_nested_levels - level) < lists) ++parts;
  const std::string gap = count <= few ? " " : "\n" + std::string(6 + static_cast<std::size_t>(level), ' ');
  std::string sql = "CASE";
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t end = first + count * (part + 1) / parts;
    sql += gap + (end == last ? "ELSE " : message("WHEN {} THEN ", is_before(end)));
    sql += search_by_halves(first + count * part / parts, end, is_before, result, level + 1);
  }
  return sql + " END";
}

template <class T, class IsBefore>
std::string search_steps(const std::vector<BinStep<T>>& steps, const IsBefore& is_before) {
  const auto condition = [&](std::size_t at) { return is_before(steps[at].start); };
  const auto result = [&](std::size_t at) { return bin_literal(steps[at].bin); };
  return search_by_halves(0, steps.size(), condition, result);
}

std::string by_bytes(const std::string& text) { return message("{} COLLATE {}", text, sqlite_or("BINARY", "\"C\"")); }

/// In the order of the words' bytes.
using WordResults = std::vector<std::pair<std::string_view, std::string>>;

/// An expression for the result of the word that the text equals, or else `rest`. There is at least one word.
std::string search_words(const std::string& text, const WordResults& words, const std::string& rest) {
  constexpr std::size_t group = 8;
  const std::string bytes = by_bytes(text);
  const auto literal = [&](std::size_t at) { return one_of_many(text_literal(words[at].first), words.size()); };
  const auto try_each = [&](std::size_t first, std::size_t count) {
    std::string sql = "CASE " + bytes;
    for (std::size_t at = first; at < std::min(first + count, words.size()); ++at)
      sql += message(" WHEN {} THEN {}", literal(at), words[at].second);
    return sql + message(" ELSE {} END", rest);
  };
  const auto is_before = [&](std::size_t at) { return bytes + " < " + literal(at * group); };
  const auto in_group = [&](std::size_t at) { return try_each(at * group, group); };
  std::string by_halves = search_by_halves(0, (words.size() + group - 1) / group, is_before, in_group);
  const auto beyond_ascii = std::ranges::find_if(words, [](const auto& word) {
    return std::ranges::any_of(word.first, [](char byte) { return static_cast<unsigned char>(byte) > 127; });
  });
  if (words.size() <= group || beyond_ascii == words.end()) return by_halves;
  // In a database that is not in UTF-8 such a word has another length, and the words another order.
  return message("CASE WHEN {}({}) <> {} THEN {} ELSE {} END",
                 sqlite_or("length(CAST('a' AS BLOB)) > 1 AND -length", "bit_length"),
                 text_literal(beyond_ascii->first), 8 * beyond_ascii->first.size(), try_each(0, words.size()),
                 by_halves);
}

std::string otherwise(const std::string& result) { return "\n    ELSE " + result; }

std::string when(std::string_view condition, std::string_view result) {
  return message("\n    WHEN {} THEN {}", condition, result);
}

/// The expression for one feature's bin.
class SqlColumn {
 public:
  /// The name is qualified, since SQLite would otherwise take one that the table lacks for a string.
  SqlColumn(const Cuts& cuts, std::uint32_t feature, const std::string& name)
      : cuts_(&cuts),
        feature_(feature),
        name_(name),
        column_("t." + identifier(name)),
        text_(message("CAST({} AS TEXT)", column_)) {}

  [[nodiscard]] std::string expression() const { return message("CASE{}\n  END", branches()); }

 private:
  [[nodiscard]] std::string branches() const {
    if (cuts_->type(feature_).text) return for_words();
    switch (cuts_->time_kind(feature_)) {
      case TimeKind::instant: return for_instants();
      case TimeKind::time_of_day: return for_times_of_day();
      case TimeKind::duration: return for_durations();
      default: break;
    }
    const FeatureStats& stats = cuts_->stats(feature_);
    const bool flags = !detail::is_floating(stats.minimum.domain) && !(stats.minimum < 0) && !(1 < stats.maximum);
    return flags ? for_flags() : for_numbers();
  }

  /// Fails the query, with a message that the database quotes: as a bad JSON path in SQLite, or else as a bad integer.
  [[nodiscard]] std::string failure(std::string_view fault) const {
    return message("CAST({}{} || {}) AS INT)", sqlite_or("json_extract(0,", "("),
                   text_literal(message("column {} {}: ", name_, fault)), column_);
  }

  /// Any column of SQLite may hold text, which sorts after numbers, and which a cast would make 0.
  [[nodiscard]] std::string refuse_text() const {
    return when(sqlite_or("'' <= +", "NULL =") + column_, failure("holds text"));
  }

  [[nodiscard]] std::string bin_of(Scalar value) const { return bin_literal(cuts_->view().bin(feature_, value)); }

  static std::string search(const std::string& number, const NumberSteps& steps) {
    return search_steps(steps, [&](Scalar start) { return is_below(number, start, steps.size()); });
  }

  /// NaN equals itself where a database has it.
  static std::string for_doubles(const std::string& number, const NumberSteps& steps) {
    return when(number + " <> 'NaN'", search(number, steps));
  }

  /// A column is compared as doubles. Float32 and integers get conditions of their own if that would move any value.
  [[nodiscard]] std::string for_numbers() const {
    const Domain domain = cuts_->type(feature_).domain;
    const std::string number = message("CAST({} AS FLOAT8)", column_);
    const NumberSteps doubles = steps_in(*cuts_, feature_, Domain::f64);
    std::string sql = refuse_text();
    if (const NumberSteps floats = steps_in(*cuts_, feature_, Domain::f32); floats != for_widened_floats(doubles)) {
      // The constant takes the column's type, and only a float32 rounds it.
      sql += when(message("CASE WHEN 1 = 0 THEN {} ELSE 16777217 END = 16777216 AND {} <> 'NaN'", column_, number),
                  search(column_, floats));
    }
    const NumberSteps integers = integer_steps(*cuts_, feature_);
    const auto rounds_integers = [&](const BinStep<Scalar>& step) {
      const double size = std::abs(step.start.as<double>());
      return size >= (domain == Domain::f32 ? 0x1p24 : 0x1p53) && size <= 0x1p64;
    };
    if (std::any_of(integers.begin() + 1, integers.end(), rounds_integers) ||
        std::ranges::any_of(doubles, rounds_integers)) {
      // A decimal is a double, except that under cuts of integers one without a point keeps all its digits.
      const std::string type = message("CAST({}(+{}) AS TEXT)", sqlite_or("typeof", "pg_typeof"), column_);
      sql += when(detail::is_floating(domain) ? message("{} LIKE '%int%' AND {} IS NOT NULL", type, column_)
                                              : message("{} NOT IN ('real', 'float', 'double', 'double precision') AND "
                                                        "ltrim({}, '-0123456789') = ''",
                                                        type, text_),
                  search(column_, integers));
    }
    return sql + for_doubles(number, doubles);
  }

  /// Zeros and ones may be booleans there, which PostgreSQL turns into doubles only by way of text. A low
  /// `extra_float_digits` writes the floats beside 1 as 1.
  [[nodiscard]] std::string for_flags() const {
    const auto spells = [&](std::string_view word) { return message("lower({}) = '{}'", text_, word); };
    return when(spells("true"), bin_of(1)) + when(spells("false"), bin_of(0)) + refuse_text() +
           when(message("NOT {} AND {} AND {} <> '1'", is_sqlite, spells("1"), column_),
                message("CASE WHEN {} < '1' THEN {} ELSE {} END", column_, bin_of(0.5), bin_of(1.5))) +
           for_doubles(message("CAST(CAST({} AS {}) AS FLOAT8)", column_, sqlite_or("REAL", "TEXT")),
                       steps_in(*cuts_, feature_, Domain::f64));
  }

  [[nodiscard]] std::string when_null() const { return when(column_ + " IS NULL", "NULL"); }

  [[nodiscard]] std::string for_words() const {
    std::map<std::string_view, std::string> bins;
    for (const std::string& word : cuts_->strings(feature_))
      bins[word] = bin_literal(cuts_->bin(feature_, std::string_view(word)));
    for (const std::string& word : cuts_->missing_words(feature_)) bins[word] = "NULL";
    if (bins.empty()) return when_null();
    const std::string rest = bin_literal(cuts_->pooled(feature_) ? cuts_->bins(feature_) - 1 : missing_bin);
    const std::string plain = search_words(text_, {bins.begin(), bins.end()}, rest);
    // A cast drops the padding of PostgreSQL's char(n), which categories have if they were read from such a column.
    // Those are tried first, with -1 for a missing word, since NULL means that none matches.
    WordResults padded;
    for (const auto& [word, bin] : bins) {
      if (word.ends_with(' ')) padded.emplace_back(word, bin == "NULL" ? "-1" : bin);
    }
    if (padded.empty()) return when_null() + otherwise(plain);
    const std::string whole = message("CAST({}({}) AS TEXT)", sqlite_or("", "concat"), column_);
    return when_null() + otherwise(message("NULLIF(COALESCE({}, {}), -1)", search_words(whole, padded, "NULL"), plain));
  }

  [[nodiscard]] std::vector<BinStep<SqlTime>> times(std::int64_t first, std::int64_t last) const {
    for (const Scalar value : cuts_->values(feature_)) {
      // A double that far from 1970 is rounded by less than this.
      constexpr double slack = 1000;
      const double microseconds = value.as<double>() / 1000;
      if (microseconds < static_cast<double>(first) - slack || microseconds > static_cast<double>(last) + slack) {
        throw DataError(message("feature \"{}\" has a bin at {}, which is beyond the times that SQL can write", name_,
                                to_string(value, cuts_->time_kind(feature_))));
      }
    }
    return time_steps(*cuts_, feature_, first, last);
  }

  [[nodiscard]] std::string for_instants() const {
    const std::vector<BinStep<SqlTime>> steps = times(start_of_year_1, end_of_year_9999);
    // SQLite has text. Its `datetime` applies an offset, but would round a fraction, which is therefore kept apart.
    const std::string seconds = message("{}(substr({}, 1, 19) || ltrim(substr({}, 20), '.0123456789'))",
                                        sqlite_or("datetime", "lower"), text_, text_);
    // What follows the fraction must sort below the digits and the point.
    const std::string fraction = message(" || replace(rtrim(substr({}, 20), 'Zz'), ':', '+')", text_);
    const auto text_is_before = [&](SqlTime time) {
      const std::string literal = instant_text(time);
      return message("{}{} < {}", seconds, literal.find('.') == std::string::npos ? "" : fraction,
                     one_of_many(text_literal(literal), steps.size()));
    };
    // A literal takes the type of what it is compared with, so a date is first made a timestamp. One without a zone
    // ignores the literal's, and one of microseconds rounds its nanoseconds.
    const std::string stamp = message("COALESCE({}, CAST(NULL AS TIMESTAMP))", column_);
    const auto compare = [&](std::string_view sign, SqlTime time) {
      return message("{} {} {}", stamp, sign,
                     one_of_many(text_literal(instant_text(time) + "+00"), steps.size(), stamp));
    };
    const auto stamp_is_before = [&](SqlTime time) {
      if (time.nanoseconds == 0) return compare("<", time);
      return compare("<=", {time.microseconds, 0}) + (time.nanoseconds == 1 ? "" : " OR " + compare("<", time));
    };
    return when_null() + when(message("NOT {}", is_sqlite), search_steps(steps, stamp_is_before)) +
           when(message("{} NOT LIKE '____-__-__%' OR {} IS NULL", text_, seconds),
                failure("holds something other than an ISO 8601 date")) +
           otherwise(search_steps(steps, text_is_before));
  }

  /// Every database writes these alike, whatever its settings, so they are compared as text.
  [[nodiscard]] std::string for_times_of_day() const {
    const std::vector<BinStep<SqlTime>> steps = times(0, microseconds_per_day);
    const std::string text = by_bytes(text_);
    const auto is_before = [&](SqlTime time) {
      // Without its last zeros, it sorts below every way to write the same time.
      std::string literal = hours_text(time);
      literal.erase(literal.find_last_not_of("0:") + 1);
      return message("{} < {}", text, one_of_many(text_literal(literal), steps.size()));
    };
    return when_null() +
           when(message("{} NOT LIKE '__:__%' OR ltrim({}, '0123456789:.') <> ''", text, text_),
                failure("holds something other than a time of day without a zone")) +
           otherwise(search_steps(steps, is_before));
  }

  /// A number has no unit, so only an interval will do. Those have whole microseconds.
  [[nodiscard]] std::string for_durations() const {
    const auto is_before = [&](SqlTime time) {
      return message("{} {} CAST('{}{}' AS INTERVAL)", column_,
                     time.nanoseconds == 0 ? "<" : "<=", time.microseconds < 0 ? "-" : "",
                     hours_text({std::abs(time.microseconds), 0}));
    };
    return when_null() + when(is_sqlite, failure("must be an interval, which SQLite lacks")) +
           otherwise(search_steps(times(-end_of_year_9999, end_of_year_9999), is_before));
  }

  const Cuts* cuts_;
  std::uint32_t feature_;
  std::string name_;
  std::string column_;
  std::string text_;  ///< The column, cast to text.
};

/// The columns selected so far. SQLite and DuckDB ignore the case of ASCII letters in a name, even in quotes.
class SelectedNames {
 public:
  /// False if it is there already. Throws if another differs from it only in case.
  bool add(const std::string& name) {
    std::string folded = name;
    for (char& byte : folded) byte = byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
    const auto [found, added] = names_.try_emplace(std::move(folded), name);
    if (found->second != name) {
      throw DataError(
          message(R"(the columns "{}" and "{}" differ only in case, which SQL cannot tell apart; rename one)",
                  found->second, name));
    }
    return added;
  }

 private:
  std::map<std::string, std::string> names_;
};

}  // namespace

std::string to_sql(const Cuts& cuts, const SqlOptions& options) {
  if (options.table.empty()) throw UsageError("the SQL needs the name of a table");
  std::string sql = "SELECT";
  SelectedNames names;
  for (std::uint32_t f = 0; f < cuts.features(); ++f) {
    const std::string name = cuts.names().empty() ? message("f{}", f) : cuts.names()[f];
    if (!names.add(name)) throw DataError(message("two features are named \"{}\", which SQL cannot tell apart", name));
    sql += message("{}\n  {} AS {}", f == 0 ? "" : ",", SqlColumn(cuts, f, name).expression(), identifier(name));
  }
  for (const std::string& name : options.keep) {
    if (names.add(name)) sql += ",\n  t." + identifier(name);
  }
  return sql + message("\nFROM {}{} AS t\n", options.schema.empty() ? "" : identifier(options.schema) + ".",
                       identifier(options.table));
}

}  // namespace quantbin
