#include "runtime/problem/values.hpp"

#include <limits>
#include <span>

#include "kiln/calls.hpp"
#include "kiln/text.hpp"
#include "runtime/util/strings.hpp"

namespace kiln {
namespace {

template <class Number>
Number parse_count(std::string_view text) {
  const auto value = parse_number<Number>(text);
  if (!value || *value < 0)
    throw_error("{:?} is not an integer from 0 to {}", text, std::numeric_limits<Number>::max());
  return *value;
}

std::span<const int> get_numbers(const Extents& value) {
  return {value.at, static_cast<std::size_t>(std::clamp(value.rank, 0, 3))};
}

}  // namespace

std::string format_as(const Extents& value) {
  return value == kSamePadding ? "same" : fmt::format("{}", fmt::join(get_numbers(value), "x"));
}

std::string format_as(const GemmShape& value) { return fmt::format("{}x{}x{}", value.m, value.n, value.k); }

std::string format_as(const Scale& value) {
  if (value.type == Type::none) return "none";
  const std::string type = value.type == Type::fp32 ? "" : fmt::format(":{}", value.type);
  if (value.k == 0 && value.rows <= 1) return (value.rows == 0 ? "tensor" : "row") + type;
  return fmt::format("{}x{}{}", value.rows, value.k, type);
}

std::string format_as(const Preshuffle& value) {
  std::vector<std::string_view> names;
  if (value.b) names.emplace_back("b");
  if (value.a_scale) names.emplace_back("a_scale");
  if (value.b_scale) names.emplace_back("b_scale");
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ","));
}

void parse_value(std::string_view text, Index& value) { value = parse_count<Index>(text); }
void parse_value(std::string_view text, int& value) { value = parse_count<int>(text); }

void parse_value(std::string_view text, bool& value) {
  value = text == "1" || text == "true";
  if (!value && text != "0" && text != "false") throw_error("{:?} is not 0 or 1", text);
}

void parse_value(std::string_view text, Extents& value) {
  if (text == "same" || text == "valid") {
    value = text == "same" ? kSamePadding : Extents(0);
    return;
  }
  const auto fields = split(text, "x");
  if (fields.size() > 3) throw_error("{:?} has more than three extents", text);
  value = {};
  for (const std::string_view field : fields) value.at[value.rank++] = parse_count<int>(field);
}

void parse_value(std::string_view text, GemmShape& value) {
  const auto fields = split(text, "x");
  if (fields.size() != 3) throw_error("{:?} is not of the form MxNxK", text);
  value = {parse_count<int>(fields[0]), parse_count<int>(fields[1]), parse_count<int>(fields[2])};
}

void parse_value(std::string_view text, Scale& value) {
  value = {};
  if (text == "none") return;
  const auto fields = split(text, ":");
  const auto group = split(fields[0], "x");
  const bool is_named = fields[0] == "tensor" || fields[0] == "row";
  if (fields.size() > 2 || (!is_named && group.size() != 2)) {
    throw_error("{:?} is not none, tensor, row or ROWSxK, with an optional type as in 1x32:e8m0", text);
  }
  value.type = fields.size() == 2 ? parse_enumerator<Type>(fields[1]) : Type::fp32;
  value.rows = is_named ? int{fields[0] == "row"} : parse_count<int>(group[0]);
  value.k = is_named ? 0 : parse_count<int>(group[1]);
}

void parse_value(std::string_view text, Preshuffle& value) {
  value = {};
  if (text == "none") return;
  for (const std::string_view name : split(text, ",")) {
    if (name != "b" && name != "a_scale" && name != "b_scale")
      throw_error("{:?} is not one of none, b, a_scale, b_scale", name);
    (name == "b" ? value.b : name == "a_scale" ? value.a_scale : value.b_scale) = true;
  }
}

void parse_value(std::string_view text, Layout& value) {
  if (text == "nwc" || text == "ndhwc") text = "nhwc";
  if (text == "ncw" || text == "ncdhw") text = "nchw";
  value = parse_enumerator<Layout>(text);
}

std::string_view to_string(Type type) { return format_as(type); }

}  // namespace kiln
