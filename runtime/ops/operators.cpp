#include "runtime/ops/operators.hpp"
#include <boost/mp11/algorithm.hpp>
#include "kiln/text.hpp"
#include "runtime/problem/limits.hpp"

namespace kiln {
namespace {

// Calls visit(Operator<P>(), problem) with the problem as its own type P.
template <class AnyProblem, class Visit>
auto visit_operator(AnyProblem& problem, const Visit& visit) {
  return std::visit(
      [&](auto& typed_problem) {
        return visit(Operator<std::remove_cvref_t<decltype(typed_problem)>>(), typed_problem);
      },
      problem);
}

template <class Predicate>
Problem clear_fields(Problem problem, const Predicate& should_clear) {
  visit_operator(problem, [&](auto op, auto& typed_problem) {
    for (const auto& field : op.kFields) {
      if (should_clear(field, typed_problem)) field.copy({}, typed_problem);
    }
  });
  return problem;
}

Index& get_m_field(Problem& problem) {
  return *visit_operator(problem, [](auto op, auto& typed_problem) -> Index* {
    if constexpr (requires { typed_problem.m; }) return &typed_problem.m;
    throw_error("{} does not support m=FIRST..LAST", op.kName);
  });
}

}  // namespace

Problem apply_defaults(Problem problem) {
  visit_operator(problem, [](auto op, auto& typed_problem) { op.apply_defaults(typed_problem); });
  return problem;
}

Problem canonicalize_problem(Problem problem, Arch arch) {
  visit_operator(problem, [&](auto op, auto& typed_problem) {
    op.apply_defaults(typed_problem);
    op.canonicalize(typed_problem, arch);
  });
  return problem;
}

GemmDesc lower_problem(const Problem& problem) {
  return visit_operator(problem, [](auto op, const auto& typed_problem) { return op.lower_to_gemm(typed_problem); });
}

Problem get_call_form(const Problem& problem, bool infers_groups) {
  return visit_operator(problem, [&](auto op, const auto& typed_problem) {
    return Problem(op.get_call_form(typed_problem, infers_groups));
  });
}

Problem get_static_problem(Problem problem) {
  return clear_fields(problem,
                      [](const auto& field, const auto& typed_problem) { return field.is_dynamic(typed_problem); });
}

std::string make_tuning_key(Problem problem) {
  return to_string(clear_fields(
      problem, [](const auto& field, const auto& /*own*/) { return field.kind == FieldKind::interpolated; }));
}

std::string to_string(const Problem& problem) {
  return visit_operator(problem, []<class P>(auto op, const P& typed_problem) {
    P complete = typed_problem;
    op.apply_defaults(complete);
    std::string text(op.kName);
    for (const Field<P>& field : op.kFields) {
      P omitted = typed_problem;
      field.copy({}, omitted);
      if (field.is_equal(typed_problem, omitted) && field.key != "groups") continue;
      if (field.kind == FieldKind::detail || field.kind == FieldKind::alignment) {
        op.apply_defaults(omitted);
        if (omitted == complete) continue;
      }
      text += ' ' + field.format_option(typed_problem);
    }
    return text;
  });
}

std::string format_static_problem(const Problem& problem) {
  return visit_operator(problem, [](auto op, const auto& typed_problem) {
    std::string text(op.kName);
    for (const auto& field : op.kFields) {
      if (!field.is_dynamic(typed_problem)) text += ' ' + field.format_option(typed_problem);
    }
    return text;
  });
}

std::optional<Problem> find_operator(std::string_view name) {
  std::optional<Problem> found;
  boost::mp11::mp_for_each<Problem>([&]<class P>(const P& problem) {
    if (name == Operator<P>::kName) found = problem;
  });
  return found;
}

std::vector<std::string_view> list_operator_names() {
  std::vector<std::string_view> names;
  boost::mp11::mp_for_each<Problem>([&]<class P>(const P& /*problem*/) { names.push_back(Operator<P>::kName); });
  return names;
}

bool parse_problem_option(std::string_view key, std::string_view value, Problem& problem) {
  return visit_operator(problem, [&]<class P>(auto op, P& typed_problem) {
    if constexpr (requires { op.resolve_alias(key, typed_problem); }) key = op.resolve_alias(key, typed_problem);
    return parse_field<P>(op.kFields, key, value, typed_problem) != nullptr;
  });
}

std::vector<std::string_view> list_problem_keys(const Problem& problem) {
  return visit_operator(problem, [](auto op, const auto& /*own*/) {
    std::vector<std::string_view> keys;
    keys.reserve(op.kFields.size());
    for (const auto& field : op.kFields) keys.push_back(field.key);
    return keys;
  });
}

Problem make_with_m(Problem problem, Index m) {
  get_m_field(problem) = m;
  return problem;
}

Index get_range_start(const Problem& problem, Index max_m) {
  Problem copy = problem;
  const Index m = get_m_field(copy);
  if (m < 0 || max_m < m || max_m > kMaxRows)
    throw_error("invalid range m={}..{}: expected 0 <= FIRST <= LAST <= {}", m, max_m, kMaxRows);
  return m;
}

}  // namespace kiln
