// String helpers for the parsers.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

constexpr std::string_view kWhitespace = " \t\r\n";

inline std::string_view trim_whitespace(std::string_view text) {
  const auto first = text.find_first_not_of(kWhitespace);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(kWhitespace) - first + 1);
}

inline std::string to_lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

// Splits at each character of `separators`, and keeps empty tokens.
inline std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> tokens;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, begin), text.size());
    tokens.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return tokens;
}

inline std::vector<std::string_view> split_tokens(std::string_view text, std::string_view separators = kWhitespace) {
  auto tokens = split(text, separators);
  std::erase(tokens, "");
  return tokens;
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace kiln
