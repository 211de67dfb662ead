// The one list of operators, and their functions for a Problem of any of them.
#pragma once

#include <optional>
#include <vector>

#include "runtime/ops/conv/operator.hpp"
#include "runtime/ops/gemm/operator.hpp"
#include "runtime/ops/pack/operator.hpp"
#include "runtime/ops/quantize/operator.hpp"

namespace kiln {

Problem apply_defaults(Problem problem);
Problem canonicalize_problem(Problem problem, Arch arch);
GemmDesc lower_problem(const Problem& problem);
Problem get_call_form(const Problem& problem, bool infers_groups);

// With the dynamic fields at their defaults.
Problem get_static_problem(Problem problem);

// The string of what the tuned entries of nearby sizes have in common.
std::string make_tuning_key(Problem problem);

// The operator's name and every static field.
std::string format_static_problem(const Problem& problem);

// The default problem of the operator that has this name.
std::optional<Problem> find_operator(std::string_view name);
std::vector<std::string_view> list_operator_names();

// Returns false if the problem's operator has no such key.
bool parse_problem_option(std::string_view key, std::string_view value, Problem& problem);
std::vector<std::string_view> list_problem_keys(const Problem& problem);

// The next two throw for an operator that has no m.
Problem make_with_m(Problem problem, Index m);
Index get_range_start(const Problem& problem, Index max_m);  // its m, after checking the range

}  // namespace kiln
