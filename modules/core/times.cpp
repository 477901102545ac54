module;
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <limits>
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

/// Takes the digits where `form` has zeros, and the same marks elsewhere, off the front. Gives them as one number.
std::optional<std::int64_t> take_form(std::string_view& text, std::string_view form) {
  if (text.size() < form.size()) return std::nullopt;
  std::int64_t digits = 0;
  for (std::size_t at = 0; at < form.size(); ++at) {
    if (form[at] == '0' ? text[at] < '0' || text[at] > '9' : text[at] != form[at]) return std::nullopt;
    if (form[at] == '0') digits = 10 * digits + (text[at] - '0');
  }
  text.remove_prefix(form.size());
  return digits;
}

std::optional<std::int64_t> parse_clock(std::string_view text) {
  const std::optional<std::int64_t> minutes = take_form(text, "00:00");
  const std::int64_t seconds = take_form(text, ":00").value_or(0);
  const std::string form = text.empty() ? "" : "." + std::string(std::min<std::size_t>(text.size() - 1, 9), '0');
  std::int64_t fraction = take_form(text, form).value_or(0);
  for (std::size_t length = form.size(); length < 10; ++length) fraction *= 10;
  if (!minutes || !text.empty() || *minutes / 100 > 23 || *minutes % 100 > 59 || seconds > 59) return std::nullopt;
  return ((*minutes / 100 * 60 + *minutes % 100) * 60 + seconds) * 1'000'000'000 + fraction;
}

}  // namespace

std::optional<Scalar> parse_scalar(std::string_view text) {
  for (const auto parse : {parse_as<std::int64_t>, parse_as<std::uint64_t>, parse_as<double>}) {
    if (const std::optional<Scalar> number = parse(text)) return number->is_nan() ? std::nullopt : number;
  }
  const std::optional<std::int64_t> digits = take_form(text, "0000-00-00");
  if (!digits) {
    const std::optional<std::int64_t> clock = parse_clock(text);
    return clock ? std::optional(marked(*clock, TimeKind::time_of_day)) : std::nullopt;
  }
  const std::chrono::year_month_day date{std::chrono::year(static_cast<int>(*digits / 10'000)),
                                         std::chrono::month(static_cast<unsigned>(*digits / 100 % 100)),
                                         std::chrono::day(static_cast<unsigned>(*digits % 100))};
  const std::optional<std::int64_t> clock = text.empty()                       ? 0
                                            : text[0] == ' ' || text[0] == 'T' ? parse_clock(text.substr(1))
                                                                               : std::nullopt;
  if (!date.ok() || !clock) return std::nullopt;
  const std::int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
  // As from files, a date beyond the reach of 64 bits is the nearest double.
  if (std::abs(days) < std::numeric_limits<std::int64_t>::max() / nanoseconds_per_day)
    return marked(days * nanoseconds_per_day + *clock, TimeKind::instant);
  return marked(
      static_cast<double>(static_cast<long double>(days) * nanoseconds_per_day + static_cast<long double>(*clock)),
      TimeKind::instant);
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
