// The threads, LDS and registers of the staged family.
#include "mainloop/staged/layout.hpp"
#include "runtime/kernels/staged/family.hpp"
#include "runtime/kernels/wave_mma/registers.hpp"

namespace kiln {
namespace {

// For a thread's share of copying an operand's tiles to LDS.
int get_tile_copy_registers(const KernelTraits& traits, const StagedLayout& schedule, OperandId operand_id) {
  const Config& config = traits.config;
  const int load_bits = 8 * (config.pipeline == Pipeline::direct_to_lds ? get_direct_load_bytes(traits.arch) : 16);
  const int vector_k = std::min(load_bits / sizeof_bits(get_operand(traits.gemm, operand_id).type), config.tile.k);
  const int part_count = operand_id == OperandId::a ? schedule.phase_count : 1;
  const int rows = get_rows_per_access(traits, operand_id);
  const int vector_count =
      part_count * ceil_div(get_extent(config.tile, operand_id) / part_count / rows * config.tile.k / vector_k,
                            get_volume(config.waves) * get_wave_size(traits.arch));
  // A block of rows is 16 words, and the address of each of its columns.
  const int data_registers = rows > 1
                                 ? vector_k + 16 * schedule.register_stage_count
                                 : schedule.register_stage_count * get_vector_registers(traits, operand_id, vector_k);
  return vector_count * (get_row_address_registers(traits, operand_id) + data_registers);
}

// Planning calls these two thousands of times, so each is flattened. They are not inlined into their caller, as GCC's
// compile time grows quadratically with the size of a function.
[[gnu::flatten, gnu::noinline]] int estimate_sequential_registers(const KernelTraits& traits) {
  const Config& config = traits.config;
  const StagedLayout schedule(traits);
  const GemmShape wave_tile = get_wave_tile(config);
  const int k_fragment_count = config.tile.k / get_fragment_k(traits);
  const bool prefetches_fragments = needs_accumulator_promotion(traits) || get_mma_kind(traits) == MmaKind::fma;
  const int live_k_fragments = config.scheduler == Scheduler::interwave ? k_fragment_count
                               : prefetches_fragments                   ? std::min(2, k_fragment_count)
                                                                        : 1;
  return get_wave_mma_registers(traits) + get_tile_copy_registers(traits, schedule, OperandId::a) +
         get_tile_copy_registers(traits, schedule, OperandId::b) +
         live_k_fragments * (wave_tile.m / 16 * get_fragment_registers(traits, OperandId::a) +
                             wave_tile.n / 16 * get_fragment_registers(traits, OperandId::b));
}

// These pipelines fix what is live at each point, so the estimate needs less margin.
[[gnu::flatten, gnu::noinline]] int estimate_overlapped_registers(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  const StagedLayout schedule(traits);
  const GemmShape wave_tile = get_wave_tile(config);
  const int k_fragment_count = config.tile.k / get_fragment_k(traits);
  const int a_registers =
      k_fragment_count * wave_tile.m / schedule.phase_count / 16 * get_fragment_registers(traits, OperandId::a);
  const int b_registers = k_fragment_count * wave_tile.n / 16 * get_fragment_registers(traits, OperandId::b);
  int count =
      18 + 2 * k_fragment_count + wave_tile.m * wave_tile.n / get_wave_size(traits.arch) + a_registers + b_registers;
  if (needs_accumulator_promotion(traits)) count += config.scheduler == Scheduler::interwave ? 24 : 48;
  if (needs_b_upconvert(traits)) count += 32;
  count += uses_im2col(gemm) ? 28 : gemm.k % config.tile.k != 0 ? 12 : 0;
  if (uses_im2col(gemm) && config.pipeline == Pipeline::direct_to_lds) count += 16;  // each load has its own tap
  count += get_scale_registers(traits, schedule.register_k_tile_count);
  count += get_tile_copy_registers(traits, schedule, OperandId::a);
  if (config.pipeline != Pipeline::register_b) return count + get_tile_copy_registers(traits, schedule, OperandId::b);
  const int prefetch_registers =
      (schedule.register_k_tile_count - 1) * get_vector_registers(traits, OperandId::b, get_chunk_k(traits));
  return count + b_registers / 4 * (get_row_address_registers(traits, OperandId::b) + prefetch_registers);
}

}  // namespace

[[gnu::flatten]] WorkgroupSize StagedFamily::get_workgroup_size(const KernelTraits& traits) const {
  return {get_volume(traits.config.waves) * get_wave_size(traits.arch),
          StagedLayout(traits).buffer_bytes * traits.config.lds_buffers};
}

int StagedFamily::estimate_registers(const KernelTraits& traits) const {
  return is_overlapped_pipeline(traits.config.pipeline) ? estimate_overlapped_registers(traits)
                                                        : estimate_sequential_registers(traits);
}

}  // namespace kiln
