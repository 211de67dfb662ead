// Properties of the parsers for any input. The seeded tests and the fuzzer both check them.
#pragma once

#include "runtime/api/tuned_file.hpp"
#include "runtime/importers/problem_file.hpp"
#include "runtime/ops/operators.hpp"

namespace kiln::test {

// Input is rejected with an ArgumentError, or gives problems and configs that round-trip through text. Returns their
// count.
inline int check_parsers(std::string_view text) {
  std::vector<std::string> candidates;
  try {
    for (const TunedEntry& entry : parse_tuned_table(text).entries)
      candidates.push_back(entry.problem + ' ' + entry.config);
    for (const Row& row : parse_rows(text)) {
      candidates.push_back(row.problem);
      if (!row.config.empty()) candidates.push_back(row.problem + ' ' + row.config);
    }
  } catch (const ArgumentError&) {
    return 0;
  }
  int accepted_count = 0;
  for (const std::string& problem_string : candidates) {
    Request request;
    try {
      request = parse_request(problem_string);
      request.problem = canonicalize_problem(request.problem, Arch::gfx942);
    } catch (const ArgumentError&) {
      continue;
    }
    const Request reparsed = parse_request(to_string(request.problem) + ' ' + to_string(request.config));
    if (canonicalize_problem(reparsed.problem, Arch::gfx942) != request.problem || reparsed.config != request.config)
      throw std::logic_error(problem_string + " does not round-trip");
    ++accepted_count;
  }
  return accepted_count;
}

}  // namespace kiln::test
