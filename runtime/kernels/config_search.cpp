#include "runtime/kernels/config_search.hpp"

#include <limits>

#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/search_space.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {

std::vector<Candidate> ConfigSearch::find_candidates(const GemmDesc& gemm, SearchMode mode) && {
  if (!check_pinned_ranges(pinned, diagnostic_)) return {};
  // A small M has few tiles to enumerate, and their variants differ more.
  is_pruning_enabled_ = mode == SearchMode::pruned && !has_pins && get_expected_m(gemm) > 64;
  for (const KernelFamily* family : list_kernel_families()) {
    if (get_pinned_or(pinned.loop, family->loop) != family->loop) continue;
    if (std::ranges::contains(skipped_families_, family->loop)) continue;
    family_ = family;
    best_basic_ = {{}, std::numeric_limits<double>::infinity()};
    const KernelTraits traits = {gpu.arch, gemm, make_initial_config(gemm)};
    diagnostic_.begin_phase(ConstraintPhase::problem);
    if (family->check_problem(traits, diagnostic_)) family->enumerate_configs(traits, *this);
  }
  return std::move(candidates_.empty() ? spilling_candidates_ : candidates_);
}

Config ConfigSearch::make_initial_config(const GemmDesc& gemm) const {
  Config config = pinned;
  config.loop = family_->loop;
  config.cluster = get_pinned_or(pinned.cluster, GemmShape{1, 1, 1});
  config.pipeline = get_pinned_or(pinned.pipeline, Pipeline::basic);
  config.scheduler = get_pinned_or(pinned.scheduler, Scheduler::compiler);
  config.lds_buffers = get_pinned_or(pinned.lds_buffers, 1);
  config.wave_groups = get_pinned_or(pinned.wave_groups, 1);
  config.start = get_pinned_or(pinned.start, get_default_start(gpu.arch));
  config.stream_k = get_pinned_or(pinned.stream_k, StreamK::off);
  for (int* count : {&config.stages, &config.split_k, &config.band, &config.xcds}) *count = get_pinned_or(*count, 1);
  if (gemm.op == Op::conv) {
    config.patch = get_pinned_or(pinned.patch, Extents(1));
    config.taps = get_pinned_or(pinned.taps, 1);
  }
  return config;
}

void ConfigSearch::add_candidate(const KernelTraits& traits) {
  const bool fits = family_->fits_registers(gpu, traits);
  if (fits || candidates_.empty())
    (fits ? candidates_ : spilling_candidates_).push_back({traits.config, family_->estimate_time_us(model, traits)});
}

void ConfigSearch::add_if_legal(const KernelTraits& traits) {
  if (is_legal(traits)) add_candidate(traits);
}

// Without an occupancy, the compiler keeps rematerialisable values in all the registers that it has.
void ConfigSearch::add_with_max_occupancy(KernelTraits& traits, int max_occupancy) {
  traits.config.occupancy = get_pinned_or(pinned.occupancy, 1);
  if (pinned.occupancy == 0 && max_occupancy > 1) {
    if (!is_legal(traits)) return;
    const WorkgroupSize size = family_->get_workgroup_size(traits);
    traits.config.occupancy =
        std::min(max_occupancy,
                 gpu.get_max_active_workgroups(size.thread_count, family_->estimate_registers(traits), size.lds_bytes));
  }
  add_if_legal(traits);
}

void ConfigSearch::add_split_variants(Position position, const GemmDesc& gemm, std::span<const int> split_counts,
                                      int stream_k_split) {
  if (split_counts.empty() && stream_k_split == 1) return;
  for (const auto& [list, index] :
       {std::pair(&candidates_, position.candidate_count), std::pair(&spilling_candidates_, position.spilling_count)}) {
    if (index == list->size()) continue;
    KernelTraits traits = {gpu.arch, gemm, (*list)[index].config};
    const auto add_variant = [&](int split_k) {
      traits.config.split_k = split_k;
      list->push_back({traits.config, family_->estimate_time_us(model, traits)});
    };
    std::ranges::for_each(split_counts, add_variant);
    traits.config.stream_k = StreamK::on;
    if (stream_k_split > 1) add_variant(stream_k_split);
  }
}

bool ConfigSearch::should_prune_variants(Position position) {
  constexpr double kPruneRatio = 1.45;
  if (!is_pruning_enabled_ || !has_added_since(position)) return false;
  const Candidate& basic =
      *std::ranges::min_element(std::span(candidates_).subspan(position.candidate_count), {}, &Candidate::time_us);
  if (basic.time_us < best_basic_.time_us) best_basic_ = basic;
  return basic.time_us > kPruneRatio * best_basic_.time_us;
}

}  // namespace kiln
