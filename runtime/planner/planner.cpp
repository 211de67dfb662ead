#include "runtime/planner/planner.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/tile_counts.hpp"
#include "runtime/problem/desc_source.hpp"

namespace kiln {

// The last bucket also covers all larger M.
struct MBucket {
  Index min_m;
  Index max_m;
  int kernel_count;
};

namespace {

// Together they have the 16 kernels for one weight that the manual states.
constexpr auto kMBuckets = std::to_array<MBucket>(
    {{0, 8, 1}, {9, 16, 1}, {17, 32, 1}, {33, 64, 1}, {65, 128, 1}, {129, 256, 2}, {257, 8192, 9}});

constexpr Index kLargeM = 65536;

// AMD's throughputs are estimates, so in decode a config is penalised if it leaves compute units idle or caches its
// weights.
Candidate select_min_cost(const GpuModel& gpu, const GemmDesc& gemm, const std::vector<Candidate>& candidates) {
  if (is_nvidia(gpu.arch) || gemm.op != Op::gemm || gemm.m > 64)
    return std::ranges::min(candidates, {}, &Candidate::time_us);
  return std::ranges::min(candidates, {}, [&](const Candidate& candidate) {
    const Config& config = candidate.config;
    const bool leaves_cus_idle =
        100 * get_kernel_family(config.loop).get_work_tile_count(gemm, config) < 85L * gpu.compute_units;
    const bool caches_weights = is_cdna(gpu.arch) && config.band > 1;
    return candidate.time_us * (leaves_cus_idle || caches_weights ? 1.5 : 1);
  });
}

GemmDesc make_with_expected_m(GemmDesc gemm, Index m) {
  gemm.m = m * get_experts_sharing_m(gemm);
  return gemm;
}

// The best config of each tile and split, for those that are near the best at the problem's M.
void add_top_candidates(const CostModel& model, const GemmDesc& gemm, const Config& pinned_config,
                        std::vector<Config>& candidate_configs) {
  constexpr double kMaxTimeRatio = 1.35;
  constexpr std::size_t kMaxAddedCount = 48;
  std::vector<Candidate> candidates = list_candidates(model, gemm, pinned_config, SearchMode::pruned);
  const double min_us = std::ranges::min(candidates, {}, &Candidate::time_us).time_us;
  const double max_us = std::max(kMaxTimeRatio * min_us, min_us);  // an edited calibration can predict below 0
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.time_us > max_us; });
  std::ranges::stable_sort(candidates, {}, &Candidate::time_us);
  std::vector<Config> added;
  for (const Config& config : candidates | std::views::transform(&Candidate::config)) {
    const auto is_similar = [&](const Config& other) {
      return other.tile.m == config.tile.m && other.tile.n == config.tile.n && other.split_k == config.split_k &&
             other.cluster.m == config.cluster.m && other.start == config.start;
    };
    if (std::ranges::any_of(added, is_similar)) continue;
    added.push_back(config);
    if (!std::ranges::contains(candidate_configs, config)) candidate_configs.push_back(config);
    if (added.size() == kMaxAddedCount) return;
  }
}

// `costs` has a row of sample_count values for each config. Returns the `count` rows whose elementwise minimum has the
// lowest sum, by greedy selection. A second round may replace the early ones.
std::vector<std::size_t> select_rows(std::span<const double> costs, std::size_t sample_count, int count) {
  const auto get_row = [&](std::size_t row) { return costs.subspan(row * sample_count, sample_count); };
  std::vector<std::size_t> selected(count, 0);
  for (int iteration = 0; iteration < 2 * count; ++iteration) {
    std::size_t& slot = selected[(iteration + 1) % count];
    std::vector<double> other_costs(sample_count, std::numeric_limits<double>::infinity());
    for (const std::size_t& other : selected) {
      if (&other != &slot) std::ranges::transform(other_costs, get_row(other), other_costs.begin(), std::ranges::min);
    }
    std::vector<double> totals(costs.size() / sample_count);
    for (std::size_t row = 0; row < totals.size(); ++row) {
      totals[row] = std::transform_reduce(other_costs.begin(), other_costs.end(), get_row(row).begin(), 0.0,
                                          std::plus(), std::ranges::min);
    }
    slot = std::ranges::min_element(totals) - totals.begin();
  }
  return selected;
}

// Configs that together minimise the cost over the bucket. Which of them fills the tail wave best changes from M to M.
std::vector<Config> select_bucket_configs(const CostModel& model, const GemmDesc& gemm, const Config& pinned_config,
                                          const MBucket& bucket) {
  if (bucket.kernel_count == 1) {
    const GemmDesc largest = make_with_expected_m(gemm, bucket.max_m);
    return {
        select_min_cost(model.gpu, largest, list_candidates(model, largest, pinned_config, SearchMode::pruned)).config};
  }
  const bool is_unbounded = &bucket == &kMBuckets.back();
  std::vector<Config> candidate_configs;
  add_top_candidates(model, make_with_expected_m(gemm, is_unbounded ? kLargeM : bucket.max_m), pinned_config,
                     candidate_configs);
  // With about one wave of tiles, the best config at one M is far from the best at the next.
  for (Index m = bucket.min_m - 1; m < std::min(bucket.max_m, kLargeM / 32); m *= 2)
    add_top_candidates(model, make_with_expected_m(gemm, m * 3 / 2), pinned_config, candidate_configs);

  // Pairs of M and weight. Servers pad their batches to powers of two, so those have a higher weight.
  std::vector<std::pair<Index, double>> samples;
  for (Index m = bucket.min_m - 1; m < bucket.max_m; m *= 2) {
    samples.insert(samples.end(),
                   {{m * 9 / 8, 1}, {m * 5 / 4, 1}, {m * 11 / 8, 1}, {m * 3 / 2, 1}, {m * 7 / 4, 1}, {2 * m, 4}});
  }
  if (is_unbounded) samples.emplace_back(kLargeM, 8);
  std::vector<double> costs;
  for (const Config& config : candidate_configs) {
    for (const auto& [m, weight] : samples)
      costs.push_back(weight * std::log(model.estimate_time_us(make_with_expected_m(gemm, m), config)));
  }
  std::vector<Config> configs;
  for (const std::size_t row : select_rows(costs, samples.size(), bucket.kernel_count))
    configs.push_back(candidate_configs[row]);
  return configs;
}

}  // namespace

std::vector<Config> Planner::get_bucket_configs(const GemmDesc& gemm, const Config& pinned_config,
                                                const MBucket& bucket) const {
  return bucket_configs_.get(
      format_as_source({model_.gpu.arch, make_with_expected_m(gemm, bucket.max_m), pinned_config}),
      [&] { return select_bucket_configs(model_, gemm, pinned_config, bucket); });
}

std::vector<Candidate> Planner::list_for_range(const GemmDesc& gemm, Index max_m, const Config& pinned_config) const {
  if (gemm.op != Op::gemm) return {select_min_cost(model_.gpu, gemm, list_candidates(model_, gemm, pinned_config))};
  std::vector<Candidate> candidates;
  for (const MBucket& bucket : kMBuckets) {
    if (bucket.min_m > ceil_div(max_m, get_experts_sharing_m(gemm))) break;
    if (bucket.max_m < get_expected_m(gemm) && &bucket != &kMBuckets.back()) continue;
    for (const Config& config : get_bucket_configs(gemm, pinned_config, bucket)) {
      if (!std::ranges::contains(candidates, config, &Candidate::config))
        candidates.push_back({config, model_.estimate_time_us(gemm, config)});
    }
  }
  return candidates;
}

Candidate Planner::find_best(const GemmDesc& gemm, const Config& pinned_config) const {
  return select_min_cost(model_.gpu, gemm, list_for_range(gemm, gemm.m, pinned_config));
}

std::vector<Config> Planner::get_spill_fallbacks(GemmDesc gemm, Config spilled) const {
  constexpr int kMaxFallbackCount = 4;
  for (const MBucket& bucket : gemm.op == Op::gemm ? kMBuckets : std::span<const MBucket>()) {
    gemm = make_with_expected_m(gemm, bucket.max_m);
    if (std::ranges::contains(get_bucket_configs(gemm, {}, bucket), spilled)) break;
  }
  std::vector<Config> fallbacks;
  if (spilled.occupancy > 1) {
    spilled.occupancy /= 2;
    fallbacks.push_back(spilled);
  }
  const auto estimate_registers = [&](const Config& config) {
    return get_kernel_family(config.loop).estimate_registers({model_.gpu.arch, gemm, config});
  };
  std::vector<Candidate> candidates = list_candidates(model_, gemm, {.occupancy = 1});
  while (fallbacks.size() < kMaxFallbackCount) {
    const double max_registers = 0.85 * estimate_registers(spilled);
    std::erase_if(candidates, [&](const Candidate& other) { return estimate_registers(other.config) > max_registers; });
    if (candidates.empty()) break;
    spilled = select_min_cost(model_.gpu, gemm, candidates).config;
    fallbacks.push_back(spilled);
  }
  return fallbacks;
}

}  // namespace kiln
