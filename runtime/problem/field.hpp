// A struct has one table of fields, from which come its parser, its strings and its part of the cache key.
#pragma once

#include <span>
#include <string>
#include <utility>
#include "runtime/problem/values.hpp"

namespace kiln {

enum class FieldKind {
  primary,       // is printed unless it is missing
  detail,        // is printed unless it has its default value
  alignment,     // a detail; a kernel also supports a larger value
  offset_width,  // a detail; a kernel also supports a smaller value
  dynamic,       // is an input of the planner, but not of the compiler
  interpolated,  // is dynamic, and a tuned entry also matches other values
  list_dynamic,  // is primary, but dynamic in a list, where each problem has its own
  config,
  conv_config,  // only convolutions have it
  search,       // says how to search for a config, and is no part of one that was found
};

template <class Struct>
struct Field {
  std::string_view key;
  FieldKind kind;
  std::string (*format)(const Struct& from);
  void (*parse)(std::string_view text, Struct& to);
  void (*copy)(const Struct& from, Struct& to);
  bool (*is_equal)(const Struct& x, const Struct& y);
  bool (*is_less)(const Struct& x, const Struct& y);  // false unless the field is a number

  [[nodiscard]] std::string format_option(const Struct& from) const { return fmt::format("{}={}", key, format(from)); }

  [[nodiscard]] constexpr bool is_dynamic(const Struct& value) const {
    if constexpr (requires { value.grouping; }) {
      if (kind == FieldKind::list_dynamic) return value.grouping == Grouping::list;
    }
    return kind == FieldKind::dynamic || kind == FieldKind::interpolated;
  }
};

template <class Struct, class GetMember>
constexpr Field<Struct> make_field(std::string_view key, FieldKind kind, GetMember /*get_member*/) {
  return {key,
          kind,
          [](const Struct& from) { return format_value(GetMember()(from)); },
          [](std::string_view text, Struct& to) { parse_value(text, GetMember()(to)); },
          [](const Struct& from, Struct& to) { GetMember()(to) = GetMember()(from); },
          [](const Struct& x, const Struct& y) { return GetMember()(x) == GetMember()(y); },
          []([[maybe_unused]] const Struct& x, [[maybe_unused]] const Struct& y) {
            if constexpr (requires { GetMember()(x) < GetMember()(y); }) return GetMember()(x) < GetMember()(y);
            return false;
          }};
}

// A row of the table of `Self`.
#define KILN_FIELD(key, member, kind) \
  make_field<Self>(key, FieldKind::kind, [](auto& self) -> auto& { return self.member; })

// Sets the field that has `key`, and returns it. Returns null if there is none.
template <class Struct>
const Field<Struct>* parse_field(std::span<const Field<Struct>> fields, std::string_view key, std::string_view text,
                                 Struct& to) {
  const auto field = std::ranges::find(fields, key, &Field<Struct>::key);
  if (field == fields.end()) return nullptr;
  try {
    field->parse(text, to);
  } catch (const ArgumentError& error) {
    throw_error("{}: {}", key, error.what());
  }
  return &*field;
}

std::span<const Field<Config>> list_config_fields();

}  // namespace kiln
