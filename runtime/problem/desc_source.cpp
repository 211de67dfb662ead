#include "runtime/problem/desc_source.hpp"
#include <boost/pfr.hpp>
#include "runtime/problem/enum_names.hpp"

namespace kiln {
namespace {

// Members that have their value in `defaults` are omitted.
template <class Value>
void append_initializer(const Value& value, const Value& defaults, std::string& text) {
  if constexpr (std::is_enum_v<Value>) {
    fmt::format_to(std::back_inserter(text), "{}::{}", magic_enum::enum_type_name<Value>(), value);
  } else if constexpr (std::is_same_v<Value, Extents>) {
    fmt::format_to(std::back_inserter(text), "Extents({})", fmt::join(value.at, value.at + value.rank, ", "));
  } else if constexpr (std::is_class_v<Value>) {
    text += '{';
    boost::pfr::for_each_field(value, [&](const auto& member, auto index) {
      const auto& default_member = boost::pfr::get<index>(defaults);
      if (member == default_member) return;
      text.append(text.back() == '{' ? "." : ", .").append(boost::pfr::get_name<index, Value>()).append(" = ");
      append_initializer(member, default_member, text);
    });
    text += '}';
  } else {
    fmt::format_to(std::back_inserter(text), "{}", value);
  }
}

}  // namespace

std::string format_as_source(const KernelTraits& traits) {
  std::string text;
  append_initializer(traits, {}, text);
  return text;
}

}  // namespace kiln
