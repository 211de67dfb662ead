// The configs that the planner and the tuner consider.
#pragma once

#include <expected>

#include "runtime/kernels/config_search.hpp"

namespace kiln {

// Every legal config that has the pinned fields, or else the violation of the config that came closest.
std::expected<std::vector<Candidate>, std::string> find_candidates(const CostModel& model, const GemmDesc& gemm,
                                                                   const Config& pinned_config,
                                                                   SearchMode mode = SearchMode::exhaustive);

// The same, but a violation is thrown.
std::vector<Candidate> list_candidates(const CostModel& model, const GemmDesc& gemm, const Config& pinned_config,
                                       SearchMode mode = SearchMode::exhaustive);

}  // namespace kiln
