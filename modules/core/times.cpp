module;
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <optional>
#include <quantbin/api/batch.hpp>
#include <quantbin/api/message.hpp>
#include <string>
#include <string_view>

module quantbin.core;

namespace quantbin {
namespace {

constexpr std::int64_t nanoseconds_per_day = 86'400'000'000'000;

Scalar marked(Scalar nanoseconds, TimeKind time) {
  nanoseconds.time = time;
  return nanoseconds;
}

std::string zero_padded(std::int64_t number, std::size_t width) {
  const std::string digits = std::to_string(number);
  return std::string(width - digits.size(), '0') + digits;
}

/// For less than a day.
std::string clock_text(std::int64_t nanoseconds) {
  const std::int64_t seconds = nanoseconds / 1'000'000'000;
  std::string text = detail::message("{}:{}:{}.{}", zero_padded(seconds / 3600, 2), zero_padded(seconds / 60 % 60, 2),
                                     zero_padded(seconds % 60, 2), zero_padded(nanoseconds % 1'000'000'000, 9));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

template <class T>
std::optional<Scalar> parse_as(std::string_view text) {
  T value{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  return status == std::errc() && end == text.data() + text.size() ? std::optional<Scalar>(value) : std::nullopt;
}

/// Takes `mark`, unless that is 0, and then so many digits off the front, if they make a number below `limit`.
bool take_field(std::string_view& text, char mark, std::size_t digits, int limit, int& value) {
  const std::size_t first = mark == '\0' ? 0 : 1;
  if (text.size() < first + digits || (first != 0 && text[0] != mark)) return false;
  int number = 0;
  for (const char letter : text.substr(first, digits)) {
    if (letter < '0' || letter > '9') return false;
    number = 10 * number + (letter - '0');
  }
  if (number >= limit) return false;
  value = number;
  text.remove_prefix(first + digits);
  return true;
}

/// Takes a point and the digits after it, of which nine count.
std::int64_t take_fraction(std::string_view& text) {
  const std::size_t end = text.starts_with('.') ? std::min(text.find_first_not_of("0123456789", 1), text.size()) : 0;
  if (end < 2) return 0;
  std::int64_t nanoseconds = 0;
  for (std::size_t at = 1; at < 10; ++at) nanoseconds = 10 * nanoseconds + (at < end ? text[at] - '0' : 0);
  text.remove_prefix(end);
  return nanoseconds;
}

}  // namespace

std::optional<detail::Instant> detail::parse_iso_time(std::string_view text) {
  int year = 0;
  int month = 0;
  int day = 0;
  if (!take_field(text, '\0', 4, 10'000, year) || !take_field(text, '-', 2, 13, month) ||
      !take_field(text, '-', 2, 32, day))
    return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  Instant instant{std::int64_t{86'400} * std::chrono::sys_days(date).time_since_epoch().count()};
  if (int hour = 0; take_field(text, 'T', 2, 24, hour) || take_field(text, ' ', 2, 24, hour)) {
    int minute = 0;
    int second = 0;
    if (take_field(text, ':', 2, 60, minute) && take_field(text, ':', 2, 60, second))
      instant.nanoseconds = take_fraction(text);
    const char sign = text.starts_with('-') ? '-' : '+';
    int zone_hours = 0;
    int zone_minutes = 0;
    if (text == "Z") text = {};
    if (take_field(text, sign, 2, 24, zone_hours))
      take_field(text, text.starts_with(':') ? ':' : '\0', 2, 60, zone_minutes);
    instant.seconds += (hour * 60 + minute + (sign == '-' ? 1 : -1) * (zone_hours * 60 + zone_minutes)) * 60 + second;
  }
  return text.empty() && date.ok() ? std::optional(instant) : std::nullopt;
}

std::optional<Scalar> parse_scalar(std::string_view text) {
  for (const auto parse : {parse_as<std::int64_t>, parse_as<std::uint64_t>, parse_as<double>}) {
    if (const std::optional<Scalar> number = parse(text)) return number->is_nan() ? std::nullopt : number;
  }
  const bool is_clock = text.find(':') == 2 && text.find_first_of("+-Z") == std::string_view::npos;
  const std::optional<detail::Instant> instant =
      detail::parse_iso_time((is_clock ? "1970-01-01 " : "") + std::string(text));
  if (!instant) return std::nullopt;
  const Scalar nanoseconds =
      instant->fits_integer() ? Scalar(instant->as<std::int64_t>()) : Scalar(instant->as<double>());
  return marked(nanoseconds, is_clock ? TimeKind::time_of_day : TimeKind::instant);
}

std::string to_string(Scalar value, TimeKind time) {
  const bool floating = detail::is_floating(value.domain);
  if (time == TimeKind::none || value.is_nan() || std::abs(value.as<double>()) > 1e21 ||
      (!floating && value != value.as<std::int64_t>())) {
    return to_string(value);
  }
  const std::int64_t tick = floating ? 1'000'000 : 1;
  const std::int64_t ticks = floating ? std::llround(value.as<double>() / 1e6) : value.as<std::int64_t>();
  std::int64_t days = ticks / (nanoseconds_per_day / tick);
  std::int64_t rest = ticks % (nanoseconds_per_day / tick) * tick;
  if (time != TimeKind::instant) {
    const std::string whole_days =
        days == 0 ? "" : detail::message("{} day{} ", std::abs(days), std::abs(days) == 1 ? "" : "s");
    return (ticks < 0 ? "-" : "") + whole_days + clock_text(std::abs(rest));
  }
  if (rest < 0) {
    --days;
    rest += nanoseconds_per_day;
  }
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
  if (days < -719'528 || days > 2'932'896) return to_string(value);  // The years 0 to 9999.
  return detail::message("{}-{}-{}{}", zero_padded(static_cast<int>(date.year()), 4),
                         zero_padded(static_cast<unsigned>(date.month()), 2),
                         zero_padded(static_cast<unsigned>(date.day()), 2), rest == 0 ? "" : " " + clock_text(rest));
}

}  // namespace quantbin
