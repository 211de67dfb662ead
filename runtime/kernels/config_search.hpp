// Collects the candidates that the kernel families enumerate for one problem.
#pragma once

#include <span>
#include <vector>

#include "runtime/kernels/constraints.hpp"
#include "runtime/kernels/cost_model.hpp"

namespace kiln {

struct Candidate {
  Config config;
  double time_us;  // predicted
};

// A first call waits for the planner, whose search therefore skips the variants of tiles that are far slower.
enum class SearchMode { exhaustive, pruned };

class ConfigSearch {
 public:
  ConfigSearch(const CostModel& model, const Config& pinned_config, Diagnostic& diagnostic)
      : model(model),
        gpu(model.gpu),
        pinned(pinned_config),
        has_pins(pinned_config != Config{}),
        diagnostic_(diagnostic) {}

  // Every legal config that has the pinned fields. Those expected to spill are returned only if there is no other.
  std::vector<Candidate> find_candidates(const GemmDesc& gemm, SearchMode mode) &&;

  // The rest is for KernelFamily::enumerate_configs.

  bool is_legal(const KernelTraits& traits) { return check_constraints(*family_, gpu, traits, diagnostic_); }

  // The config must be legal.
  void add_candidate(const KernelTraits& traits);
  void add_if_legal(const KernelTraits& traits);

  // With the highest occupancy that the estimated registers allow, up to max_occupancy, unless it is pinned.
  void add_with_max_occupancy(KernelTraits& traits, int max_occupancy = 8);

  // The candidates that were added since get_position() returned `position`.
  struct Position {
    std::size_t candidate_count;
    std::size_t spilling_count;
  };
  [[nodiscard]] Position get_position() const { return {candidates_.size(), spilling_candidates_.size()}; }
  [[nodiscard]] bool has_added_since(Position position) const { return candidates_.size() > position.candidate_count; }

  // Repeats the candidate that was added at `position`, if any, with each of split_counts, and with stream-K if
  // stream_k_split is above 1. Legality must not depend on the split.
  void add_split_variants(Position position, const GemmDesc& gemm, std::span<const int> split_counts,
                          int stream_k_split);

  [[nodiscard]] bool is_pruning_enabled() const { return is_pruning_enabled_; }

  // Whether a tile's basic configs, added since `position`, are so slow that none of its variants can be the best.
  bool should_prune_variants(Position position);

  // Once smaller tiles have stopped gaining, still smaller ones only load more.
  [[nodiscard]] bool should_prune_tile(GemmShape tile) const {
    return is_pruning_enabled_ && 4 * get_area(tile) < get_area(best_basic_.config.tile);
  }

  // For a family whose candidates are known to be faster than those of a later family.
  void skip_family(Loop loop) { skipped_families_.push_back(loop); }

  const CostModel& model;
  const GpuModel& gpu;
  const Config& pinned;
  const bool has_pins;

 private:
  [[nodiscard]] Config make_initial_config(const GemmDesc& gemm) const;

  Diagnostic& diagnostic_;
  const KernelFamily* family_ = nullptr;
  bool is_pruning_enabled_ = false;
  Candidate best_basic_ = {};
  std::vector<Candidate> candidates_;
  std::vector<Candidate> spilling_candidates_;
  std::vector<Loop> skipped_families_;
};

}  // namespace kiln
