// Enumerators as text. Problem strings and generated source both spell them as they are declared.
#pragma once

#include <fmt/ranges.h>

// The library instantiates a template for each value of this range.
#define MAGIC_ENUM_RANGE_MIN 0
#define MAGIC_ENUM_RANGE_MAX 31
#include <magic_enum/magic_enum.hpp>

#include "kiln/config.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {

template <class Enum>
  requires std::is_enum_v<Enum>
constexpr std::string_view format_as(Enum value) {
  return magic_enum::enum_contains(value) ? magic_enum::enum_name(value) : "invalid";
}

template <class Enum>
Enum parse_enumerator(std::string_view name) {
  if (const auto value = magic_enum::enum_cast<Enum>(name)) return *value;
  throw_error("{:?} is not one of {}", name, fmt::join(magic_enum::enum_names<Enum>(), ", "));
}

}  // namespace kiln
