// Each kind of field as the value of a KEY=VALUE option.
#pragma once

#include <concepts>
#include <string>

#include "runtime/problem/enum_names.hpp"

namespace kiln {

std::string format_as(const Extents& value);
std::string format_as(const GemmShape& value);
std::string format_as(const Scale& value);
std::string format_as(const Preshuffle& value);

void parse_value(std::string_view text, Index& value);
void parse_value(std::string_view text, int& value);
void parse_value(std::string_view text, bool& value);
void parse_value(std::string_view text, Extents& value);
void parse_value(std::string_view text, GemmShape& value);
void parse_value(std::string_view text, Scale& value);
void parse_value(std::string_view text, Preshuffle& value);
void parse_value(std::string_view text, Layout& value);

template <class Enum>
  requires std::is_enum_v<Enum>
void parse_value(std::string_view text, Enum& value) {
  value = parse_enumerator<Enum>(text);
}

template <class Value>
std::string format_value(const Value& value) {
  if constexpr (std::same_as<Value, bool>) return value ? "1" : "0";
  return fmt::format("{}", value);
}

}  // namespace kiln
