// The parser of problem and config strings, including the configs of CK and aiter.
#include "kiln/text.hpp"
#include "runtime/api/instance.hpp"
#include "runtime/importers/foreign_config.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/problem/values.hpp"
#include "runtime/util/strings.hpp"

namespace kiln {
namespace {

// `problem` is null for a config string on its own.
void parse_config_option(std::string_view key, std::string_view value, Config& config, const Problem* problem) {
  const auto is_accepted = [&](const Field<Config>& field) {
    return field.kind != FieldKind::conv_config || problem == nullptr || std::holds_alternative<ConvProblem>(*problem);
  };
  const Field<Config>* field = parse_field(list_config_fields(), key, value, config);
  if (field == nullptr || !is_accepted(*field)) {
    auto keys = problem != nullptr ? list_problem_keys(*problem) : std::vector<std::string_view>();
    for (const Field<Config>& other : list_config_fields()) {
      if (is_accepted(other)) keys.push_back(other.key);
    }
    throw_error("unknown key {:?}; expected one of {}", key, fmt::join(keys, ", "));
  }
  // Zero means "unpinned" in Config, but aiter's splitK is a logarithm, so split_k=0 would be ambiguous.
  if (field->kind != FieldKind::search && field->is_equal(config, {}) && value != "automatic")
    throw_error("invalid {}={}: expected {} >= 1", key, value, value.contains('x') ? "integers" : "an integer");
}

std::pair<std::string_view, std::string_view> split_key_value(std::string_view token) {
  const auto equals_index = token.find('=');
  if (equals_index == std::string_view::npos) throw_error("{:?} is not of the form KEY=VALUE", token);
  return {token.substr(0, equals_index), token.substr(equals_index + 1)};
}

// Converts to lower case, and replaces the configs of CK and aiter by KEY=VALUE options.
std::string normalize_config_string(std::string_view input) {
  const std::string lowered = to_lower_case(input);
  std::string text;
  for (const std::string_view token : split_tokens(lowered)) {
    const std::optional<Config> imported_config = parse_foreign_config(token);
    text += (imported_config ? to_string(*imported_config) : std::string(token)) + ' ';
  }
  return text;
}

// Parses the operation, and an instance string's version and target. Returns the KEY=VALUE tokens.
std::vector<std::string_view> parse_prefix(const std::vector<std::string_view>& tokens, Request& request) {
  std::vector<std::string_view> options;
  std::optional<Problem> problem;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view token = tokens[i];
    if (token.contains('=')) {
      options.push_back(token);
    } else if (token.starts_with('v') && parse_number<int>(token.substr(1))) {
      if (token != kInstanceVersion)
        throw_error("instance version {} is unknown; this Kiln reads {}", token, kInstanceVersion);
      if (++i == tokens.size()) throw_error("a target must follow {}", token);
      request.target = Target::parse(tokens[i]);
    } else {
      problem = find_operator(token);
      if (!problem)
        throw_error("{:?} is neither an operation ({}) nor of the form KEY=VALUE", token,
                    fmt::join(list_operator_names(), ", "));
    }
  }
  if (!problem) throw_error("the operation is missing; start with one of {}", fmt::join(list_operator_names(), ", "));
  request.problem = *problem;
  return options;
}

}  // namespace

Request parse_request(std::string_view input) {
  const std::string text = normalize_config_string(input);
  Request request;
  auto options = parse_prefix(split_tokens(text), request);
  if (const auto experts =
          std::ranges::find_if(options, [](std::string_view token) { return token.starts_with("experts="); });
      experts != options.end() && std::ranges::contains(options, "grouping=strided"))
    throw_error("{} needs grouping=contiguous or masked; with grouping=strided, use batch", *experts);
  for (const std::string_view token : options) {
    auto [key, value] = split_key_value(token);
    if (key == "bias" && (value == "0" || value == "1")) value = value == "1" ? "fp32" : "none";
    if (key == "m") {
      const auto dots_index = value.find("..");
      request.max_m = -1;
      if (dots_index != std::string_view::npos) parse_value(value.substr(dots_index + 2), request.max_m);
      value = value.substr(0, dots_index);
    }
    if (!parse_problem_option(key, value, request.problem))
      parse_config_option(key, value, request.config, &request.problem);
  }
  return request;
}

Problem parse_problem(std::string_view input) {
  const Request request = parse_request(input);
  if (request.config != Config{} || request.max_m >= 0) {
    throw_error("{:?} contains a config or a range of m; use parse_request", input);
  }
  return request.problem;
}

Config parse_config(std::string_view input) {
  const std::string text = normalize_config_string(input);
  Config config;
  for (const std::string_view token : split_tokens(text)) {
    const auto [key, value] = split_key_value(token);
    parse_config_option(key, value, config, nullptr);
  }
  return config;
}

Type parse_type(std::string_view name) { return parse_enumerator<Type>(name); }
Activation parse_activation(std::string_view name) { return parse_enumerator<Activation>(name); }

Scale parse_scale(std::string_view text) {
  Scale scale;
  parse_value(text, scale);
  return scale;
}

}  // namespace kiln
