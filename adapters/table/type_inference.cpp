#include "type_inference.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "numbers.hpp"

namespace quantbin::detail::files {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view digits = "0123456789";
constexpr std::size_t npos = std::string_view::npos;

char lower_case(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter; }
bool is_letter(char letter) { return lower_case(letter) >= 'a' && lower_case(letter) <= 'z'; }

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

/// Typographic minus signs, spaces and apostrophes as ASCII, and no spaces at the ends.
std::string with_ascii_marks(std::string_view cell) {
  std::string text(cell);
  replace_all(text, "\u2212", "-");
  replace_all(text, "\u00a0", " ");
  replace_all(text, "\u202f", " ");
  replace_all(text, "\u2019", "'");
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

std::size_t digits_at(std::string_view text, std::size_t first) {
  return first >= text.size() ? 0 : std::min(text.find_first_not_of(digits, first), text.size()) - first;
}

/// The text with a 9 for each run of digits, an m for each month's name, and an a for each other word.
std::string shape_of(std::string_view text) {
  constexpr std::array months{"january"sv, "february"sv, "march"sv,     "april"sv,   "may"sv,      "june"sv,
                              "july"sv,    "august"sv,   "september"sv, "october"sv, "november"sv, "december"sv};
  std::string shape;
  while (!text.empty()) {
    const auto letters = static_cast<std::size_t>(std::ranges::find_if_not(text, is_letter) - text.begin());
    const auto names = [&](std::string_view month) {
      return same_letters(text.substr(0, letters), month.substr(0, letters));
    };
    if (letters != 0) {
      shape += letters >= 3 && std::ranges::any_of(months, names) ? 'm' : 'a';
    } else {
      shape += is_digit(text[0]) ? '9' : text[0];
    }
    text.remove_prefix(std::max({letters, digits_at(text, 0), std::size_t{1}}));
  }
  return shape;
}

}  // namespace

bool same_letters(std::string_view cell, std::string_view lower) {
  return std::ranges::equal(cell, lower, {}, lower_case);
}

bool is_missing_text(std::string_view cell) {
  static constexpr std::array spellings{"NA"sv,  "N/A"sv, "n/a"sv,  "#N/A"sv, "#NA"sv, "<NA>"sv,
                                        "NaN"sv, "nan"sv, "NULL"sv, "null"sv, "NaT"sv, "\\N"sv};
  // Most words are told by their first letter, and so take no branch on their length, which would be mispredicted.
  static constexpr auto starts_one = [] {
    std::array<bool, 256> starts{};
    for (const std::string_view word : spellings) starts[static_cast<unsigned char>(word.front())] = true;
    return starts;
  }();
  return cell.empty() || (starts_one[static_cast<unsigned char>(cell.front())] && cell.size() <= 4 &&
                          std::ranges::count(spellings, cell) != 0);
}

bool is_missing_number(std::string_view cell) {
  constexpr std::array spellings{"na"sv, "n/a"sv, "n.a."sv, "nan"sv, "null"sv,   "none"sv,  "-"sv,
                                 "--"sv, "?"sv,   "."sv,    "nil"sv, "\u2013"sv, "\u2014"sv};
  const auto spells = [cell](std::string_view word) { return same_letters(cell, word); };
  return is_missing_text(cell) ||
         (!is_digit(cell.back()) && cell.size() <= 4 && std::ranges::any_of(spellings, spells));
}

std::string as_plain_number(std::string_view cell, char decimal, char thousands) {
  std::string text = with_ascii_marks(cell);
  std::size_t at = text.find_first_of(digits);
  if (thousands == '\0' || at == npos || text[at] == '0' || digits_at(text, at) > 3) return text;
  for (at += digits_at(text, at); at < text.size() && text[at] == thousands && at < text.find(decimal);) {
    const std::size_t group = digits_at(text, at + 1);
    // In India, groups before the last have two digits.
    if (group != 3 && (group != 2 || text[at + 3] != thousands)) break;
    text.erase(at, 1);
    at += group;
  }
  return text;
}

std::string as_iso_time(std::string_view cell) {
  std::string text(cell);
  const std::string shape = shape_of(cell);
  const bool year_first = digits_at(text, 0) == 4;
  if (shape.starts_with("9:9")) {
    text.insert(0, "1970-01-01 ");
  } else if (year_first && shape == "9-9" && text.size() == 7) {
    text += "-01";
  } else if (year_first && (shape.starts_with("9/9/9") || (shape.starts_with("9.9.9") && text.size() >= 10))) {
    text[4] = '-';
    text[5 + digits_at(text, 5)] = '-';
  } else if (!year_first || !shape.starts_with("9-9-9")) {
    return {};
  }
  for (const std::size_t field : {5U, 8U, 11U}) {
    if (digits_at(text, field) == 1) text.insert(field, "0");
  }
  if (text.ends_with(" UTC")) text.resize(text.size() - 4);
  replace_all(text, " +", "+");
  replace_all(text, " -", "-");
  return text;
}

bool starts_like_number(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of("+-<>=~ ");
  return first != npos && is_digit(cell[first]);
}

bool looks_like_number(std::string_view cell) {
  // Most words end here. The letters that are left start the currencies below.
  if (!cell.empty() && is_letter(cell[0]) && "UEGC"sv.find(cell[0]) == npos) return false;
  std::string text = with_ascii_marks(cell);
  for (const std::string_view sign :
       {"\u20ac"sv, "\u00a3"sv, "\u00a5"sv, "\u20b9"sv, "USD"sv, "EUR"sv, "GBP"sv, "CHF"sv}) {
    replace_all(text, sign, "$");
  }
  text.erase(text.find_last_not_of("$%)- ") + 1);
  text.erase(0, text.find_first_not_of("$(+-=\"' "));
  if (text.ends_with('"')) text.pop_back();
  if (const std::size_t exponent = text.find_first_of("eE"); exponent != npos) {
    if (std::int64_t power = 0; !parse_number(std::string_view(text).substr(exponent + 1), power)) return false;
    text.resize(exponent);
  }
  if (text.empty() || !is_digit(text.back())) return false;
  for (std::size_t at = digits_at(text, 0); at < text.size(); at += 1 + digits_at(text, at + 1)) {
    const std::size_t group = digits_at(text, at + 1);
    const bool last = at + 1 + group == text.size();
    const bool point = text[at] == '.' || text[at] == ',';
    if (!point && text[at] != ' ' && text[at] != '\'' && text[at] != '_') return false;
    if (group != 3 && !(point && (last || group == 2))) return false;
  }
  return true;
}

bool looks_like_time(std::string_view cell) {
  if (cell.size() > 48) return false;
  const std::string shape = shape_of(cell);
  for (const std::string_view date : {"9/9/9"sv, "9-9-9"sv, "9.9.9"sv}) {
    if (!shape.starts_with(date) || (shape.size() > 5 && shape[5] != ' ' && shape[5] != 'a' && shape[5] != ','))
      continue;
    const std::size_t first = digits_at(cell, 0);
    const std::size_t second = digits_at(cell, first + 1);
    const std::size_t third = digits_at(cell, first + second + 2);
    return second <= 2 && (first == 4 ? third <= 2 : first <= 2 && (third == 2 || third == 4));
  }
  if (shape == "9:9 a" || shape == "9:9:9 a" || shape == "9:9:9") return true;
  std::string words = shape;
  std::erase_if(words, [](char letter) { return " ,./-"sv.find(letter) != npos; });
  if (words.starts_with('a')) words.erase(0, 1);  // A weekday.
  return words == "m9" || words == "9m" || words.starts_with("9m9") || words.starts_with("m99") ||
         words.starts_with("9am9") || words.starts_with("m9a9");
}

std::string marks_that_read(std::string_view cell) {
  std::vector<std::string> choices;
  for (const char decimal : {',', '.'}) {
    for (const char thousands : {'\0', ',', '.', ' ', '\'', '_'}) {
      double value = 0;
      if (thousands == decimal || !parse_number(as_plain_number(cell, decimal, thousands), value, decimal)) continue;
      std::string& choice = choices.emplace_back(std::string("`decimal = \"") + decimal + "\"`");
      if (thousands != '\0') choice += std::string(" `thousands = \"") + thousands + "\"`";
      break;
    }
  }
  if (choices.empty()) return {};
  return choices.size() == 1 ? choices[0] : choices[0] + ", or " + choices[1];
}

}  // namespace quantbin::detail::files
