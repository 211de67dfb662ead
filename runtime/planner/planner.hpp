// The cost model's choice for a problem.
#pragma once

#include <vector>

#include "runtime/planner/candidates.hpp"
#include "runtime/util/single_flight_cache.hpp"

namespace kiln {

struct MBucket;

// Each bucket of M has a few configs, which follow from the rest of the problem. An M takes the best of its bucket's.
class Planner {
 public:
  explicit Planner(const CostModel& model) : model_(model) {}

  [[nodiscard]] Candidate find_best(const GemmDesc& gemm, const Config& pinned_config) const;

  // The configs that find_best can return for some M from problem.m to max_m.
  [[nodiscard]] std::vector<Candidate> list_for_range(const GemmDesc& gemm, Index max_m,
                                                      const Config& pinned_config) const;

  // What to try, in order, when the best config turns out to spill. Every M that shares it gets the same list.
  [[nodiscard]] std::vector<Config> get_spill_fallbacks(GemmDesc gemm, Config spilled) const;

 private:
  [[nodiscard]] std::vector<Config> get_bucket_configs(const GemmDesc& gemm, const Config& pinned_config,
                                                       const MBucket& bucket) const;

  const CostModel& model_;
  SingleFlightCache<std::vector<Config>> bucket_configs_;  // so that a new M of a known weight costs no search
};

}  // namespace kiln
