#include "runtime/kernels/constraints.hpp"

#include "runtime/kernels/kernel_family.hpp"
#include "runtime/problem/limits.hpp"

namespace kiln {
namespace {

bool check_count(std::string_view name, int value, int max_value, Diagnostic& diagnostic) {
  KILN_REQUIRE(is_between(value, 1, max_value), "{}={} must be from 1 to {}", name, value, max_value);
  return true;
}

bool check_shape(std::string_view name, const GemmShape& shape, GemmShape max_shape, Diagnostic& diagnostic) {
  KILN_REQUIRE(
      is_between(shape.m, 1, max_shape.m) && is_between(shape.n, 1, max_shape.n) && is_between(shape.k, 1, max_shape.k),
      "{}={} must be from 1x1x1 to {}", name, shape, max_shape);
  return true;
}

// These come first, as the other constraints and the search divide by the fields and multiply them.
bool check_ranges(const Config& config, Diagnostic& diagnostic) {
  if (!check_shape("tile", config.tile, {kMaxTileExtent, kMaxTileExtent, 4096}, diagnostic) ||
      !check_shape("waves", config.waves, {16, 16, 16}, diagnostic) ||
      !check_shape("cluster", config.cluster, {4, 4, 8}, diagnostic))
    return false;
  KILN_REQUIRE(get_volume(config.waves) <= 16, "waves={} is {} waves in a workgroup; the maximum is 16", config.waves,
               get_volume(config.waves));
  const Extents& patch = config.patch;
  KILN_REQUIRE(is_between(patch.rank, 0, 3) &&
                   std::all_of(patch.at, patch.at + patch.rank, [](int extent) { return is_between(extent, 1, 256); }),
               "patch={} must have 1 to 3 extents, each from 1 to 256", patch);
  return (config.taps == 0 || check_count("taps", config.taps, 8, diagnostic)) &&
         check_count("split_k", config.split_k, 1024, diagnostic) &&
         check_count("stages", config.stages, 16, diagnostic) &&
         check_count("lds_buffers", config.lds_buffers, 4, diagnostic) &&
         check_count("wave_groups", config.wave_groups, 2, diagnostic) &&
         check_count("band", config.band, 64, diagnostic) && check_count("xcds", config.xcds, 16, diagnostic) &&
         check_count("occupancy", config.occupancy, 8, diagnostic);
}

bool check_common_constraints(const KernelFamily& family, const KernelTraits& traits, Diagnostic& diagnostic) {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  const bool is_conv = gemm.op == Op::conv;
  KILN_REQUIRE(
      config.start == Start::late || (config.start == Start::early && get_arch_info(traits.arch).has_hopper_features),
      "start={} must be late, or early on a Hopper GPU; the architecture is {}", config.start, traits.arch);
  KILN_REQUIRE(config.stream_k == StreamK::off || (config.stream_k == StreamK::on && family.can_stream_k(traits)),
               "stream_k={} needs loop=staged with a split_k above 1, or loop=specialised with split_k=1 and no "
               "operand staged in the workspace; it takes no list, experts or batch_invariant. The config has loop={} "
               "split_k={}",
               config.stream_k, config.loop, config.split_k);
  KILN_REQUIRE(!config.nearest, "nearest=1 belongs in a request, not in a complete config");
  const auto get_invariant_tile_k = [&] { return needs_wgmma_upconvert(traits) ? 128 : 8 * get_chunk_k(traits); };
  KILN_REQUIRE(!gemm.batch_invariant || (config.split_k == 1 && config.tile.k == get_invariant_tile_k()),
               "batch_invariant fixes the order of accumulation, so it needs split_k=1 and a tile with k={}; the "
               "config has split_k={} tile={}",
               get_invariant_tile_k(), config.split_k, config.tile);
  KILN_REQUIRE(
      family.features.has_pipelines || (config.pipeline == Pipeline::basic && config.scheduler == Scheduler::compiler &&
                                        config.lds_buffers == 1 && config.wave_groups == 1),
      "loop={} needs pipeline=basic scheduler=compiler lds_buffers=1 wave_groups=1; the config has pipeline={} "
      "scheduler={} lds_buffers={} wave_groups={}",
      config.loop, config.pipeline, config.scheduler, config.lds_buffers, config.wave_groups);
  KILN_REQUIRE(family.features.has_patches || config.patch == (is_conv ? Extents(1) : Extents()),
               "loop={} has no patches, but the config has patch={}", config.loop, config.patch);
  KILN_REQUIRE(uses_tma_im2col(traits) ? config.taps >= 1 : config.taps == int{is_conv},
               "taps={} must be 1 here: only loop=specialised with im2col shares a load among taps", config.taps);
  KILN_REQUIRE(family.features.has_clusters || config.cluster == GemmShape(1, 1, 1),
               "loop={} has no clusters, but the config has cluster={}", config.loop, config.cluster);
  return true;
}

bool check_resources(const GpuModel& gpu, const Config& config, WorkgroupSize size, Diagnostic& diagnostic) {
  KILN_REQUIRE(size.thread_count * config.occupancy <= gpu.max_threads_per_cu,
               "waves={} with occupancy={} needs {} threads on a compute unit; the maximum is {}", config.waves,
               config.occupancy, size.thread_count * config.occupancy, gpu.max_threads_per_cu);
  const int max_lds_bytes =
      std::min(gpu.max_lds_bytes, gpu.lds_bytes_per_cu / config.occupancy - gpu.reserved_lds_bytes);
  KILN_REQUIRE(size.lds_bytes <= max_lds_bytes,
               "tile={} with lds_buffers={} stages={} needs {} bytes of LDS; with occupancy={} the maximum is {}",
               config.tile, config.lds_buffers, config.stages, size.lds_bytes, config.occupancy, max_lds_bytes);
  return true;
}

}  // namespace

bool check_pinned_ranges(Config config, Diagnostic& diagnostic) {
  for (GemmShape* shape : {&config.tile, &config.waves, &config.cluster}) {
    if (*shape == GemmShape{}) *shape = {1, 1, 1};
  }
  for (int* count : {&config.split_k, &config.stages, &config.lds_buffers, &config.wave_groups, &config.band,
                     &config.xcds, &config.occupancy}) {
    if (*count == 0) *count = 1;
  }
  return check_ranges(config, diagnostic);
}

[[gnu::flatten]] bool check_constraints(const KernelFamily& family, const GpuModel& gpu, const KernelTraits& traits,
                                        Diagnostic& diagnostic) {
  diagnostic.begin_phase(ConstraintPhase::problem);
  if (!family.check_problem(traits, diagnostic)) return false;
  diagnostic.begin_phase(ConstraintPhase::common);
  if (!check_ranges(traits.config, diagnostic) || !check_common_constraints(family, traits, diagnostic)) return false;
  diagnostic.begin_phase(ConstraintPhase::family);
  if (!family.check_config(gpu, traits, diagnostic)) return false;
  diagnostic.begin_phase(ConstraintPhase::resources);
  return check_resources(gpu, traits.config, family.get_workgroup_size(traits), diagnostic);
}

std::optional<std::string> find_constraint_violation(const Target& target, const KernelTraits& traits) {
  if (traits.config.loop == Loop::automatic) return "invalid loop=automatic: a complete config names a kernel family";
  Diagnostic diagnostic;
  if (check_constraints(get_kernel_family(traits.config.loop), GpuModel(target), traits, diagnostic)) return {};
  return diagnostic.get_message();
}

}  // namespace kiln
