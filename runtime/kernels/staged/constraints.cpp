// Which configs of the staged family are legal.
#include "runtime/kernels/wave_mma/constraints.hpp"
#include "mainloop/staged/layout.hpp"
#include "runtime/kernels/staged/family.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {
namespace {

bool check_pipeline_constraints(const KernelTraits& traits, Diagnostic& diagnostic) {
  const Config& config = traits.config;
  const Pipeline pipeline = config.pipeline;
  const bool has_one_buffer = pipeline == Pipeline::basic || pipeline == Pipeline::memory;
  KILN_REQUIRE(config.scheduler != Scheduler::automatic && pipeline != Pipeline::automatic,
               "pipeline={} scheduler={}: a complete config names both", pipeline, config.scheduler);
  KILN_REQUIRE(!is_nvidia(traits.arch) || config.scheduler == Scheduler::compiler,
               "scheduler={} is for AMD GPUs; {} takes scheduler=compiler and wave_groups=1", config.scheduler,
               traits.arch);
  KILN_REQUIRE(!has_one_buffer || (pipeline == Pipeline::basic) == (config.stages == 1),
               "pipeline={} has stages={}; pipeline=basic takes 1, and pipeline=memory more", pipeline, config.stages);
  KILN_REQUIRE(is_overlapped_pipeline(pipeline) || config.scheduler != Scheduler::intrawave,
               "pipeline={} takes scheduler=compiler or interwave, not intrawave", pipeline);
  const int min_buffers = pipeline == Pipeline::direct_to_lds || pipeline == Pipeline::double_buffer ? 2 : 1;
  const int max_buffers = pipeline == Pipeline::direct_to_lds ? 4 : has_one_buffer ? 1 : 2;
  KILN_REQUIRE(
      is_between(config.lds_buffers, min_buffers, max_buffers), "lds_buffers={} must be {} for pipeline={}",
      config.lds_buffers,
      min_buffers == max_buffers ? fmt::to_string(min_buffers) : fmt::format("from {} to {}", min_buffers, max_buffers),
      pipeline);
  const int required_groups = pipeline == Pipeline::ping_pong ? 2 : 1;
  KILN_REQUIRE(
      pipeline == Pipeline::direct_to_lds || pipeline == Pipeline::register_b || config.wave_groups == required_groups,
      "wave_groups={} must be {} for pipeline={}", config.wave_groups, required_groups, pipeline);
  KILN_REQUIRE(
      config.wave_groups == 1 || (config.scheduler == Scheduler::interwave && get_volume(config.waves) % 2 == 0),
      "wave_groups=2 needs scheduler=interwave and an even number of waves; the config has scheduler={} "
      "waves={}",
      config.scheduler, config.waves);
  KILN_REQUIRE(
      !is_overlapped_pipeline(pipeline) || StagedLayout(traits).prefetch_phase_count >= 1,
      "pipeline={} with lds_buffers=1 needs a multiple of 32 rows for each wave; tile={} with waves={} gives {}",
      pipeline, config.tile, config.waves, config.tile.m / config.waves.m);
  return true;
}

bool check_direct_to_lds_constraints(const KernelTraits& traits, Diagnostic& diagnostic) {
  const GemmDesc& gemm = traits.gemm;
  const int load_bytes = get_direct_load_bytes(traits.arch);
  KILN_REQUIRE(load_bytes > 0, "pipeline=direct_to_lds needs gfx90a, gfx942 or gfx950; the architecture is {}",
               traits.arch);
  const Type a_type = get_mma_type(traits, OperandId::a);
  const Type b_type = get_mma_type(traits, OperandId::b);
  KILN_REQUIRE(gemm.a.type == a_type && gemm.b.type == b_type && gemm.a.nibbles == gemm.b.nibbles,
               "pipeline=direct_to_lds cannot convert types or nibble orders; a={} b={} are multiplied as {} and {}",
               gemm.a.type, gemm.b.type, a_type, b_type);
  const int access_bytes = std::min(get_access_bytes(traits, OperandId::a), get_access_bytes(traits, OperandId::b));
  KILN_REQUIRE(!gemm.wide && access_bytes >= load_bytes,
               "pipeline=direct_to_lds needs wide=0 and vectors along k that are aligned to {} bytes; the problem has "
               "wide={:d} and {} bytes",
               load_bytes, gemm.wide, access_bytes);
  KILN_REQUIRE(traits.config.stages == 1, "stages={} must be 1 for pipeline=direct_to_lds, whose depth is lds_buffers",
               traits.config.stages);
  return true;
}

}  // namespace

[[gnu::flatten]] bool StagedFamily::check_config(const GpuModel& /*gpu*/, const KernelTraits& traits,
                                                 Diagnostic& diagnostic) const {
  const Config& config = traits.config;
  if (!check_wave_mma_constraints(traits, diagnostic)) return false;
  KILN_REQUIRE(config.waves.k == 1, "waves={} must have 1 along k for loop=staged", config.waves);
  const int min_k = std::max(get_fragment_k(traits), 4 * get_chunk_k(traits));
  KILN_REQUIRE(is_between(config.tile.k, min_k, Index{32} * get_chunk_k(traits)),
               "tile={} must have a k from {} to {} for loop=staged with these types", config.tile, min_k,
               32 * get_chunk_k(traits));
  return check_pipeline_constraints(traits, diagnostic) &&
         (config.pipeline != Pipeline::direct_to_lds || check_direct_to_lds_constraints(traits, diagnostic));
}

bool StagedFamily::can_stream_k(const KernelTraits& traits) const {
  return traits.config.split_k > 1 && can_problem_stream_k(traits.gemm);
}

}  // namespace kiln
