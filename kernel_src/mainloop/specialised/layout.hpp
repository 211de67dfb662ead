// Warp roles and shared memory layout of the specialised family.
#pragma once

#include "common/alignment.hpp"
#include "common/conv_geometry.hpp"
#include "common/math.hpp"
#include "common/mma_traits.hpp"
#include "common/operand.hpp"
#include "common/tiling.hpp"
#include "common/tma_traits.hpp"

namespace kiln {

// TMA is slow to zero-fill out-of-bounds rows, so the last rows of an operand use a tensor map with a shorter box. The
// rest of the stage then holds stale data, which affects only results that are not stored.
constexpr bool uses_tail_tensor_map(const KernelTraits& traits, OperandId operand_id) {
  const GemmDesc& gemm = traits.gemm;
  const bool has_partial_tile =
      operand_id == OperandId::a ? !uses_im2col(gemm) : gemm.n % (traits.config.tile.n * traits.config.cluster.n) != 0;
  return (has_partial_tile || gemm.grouping == Grouping::list) && !is_transposed(traits, operand_id);
}

// The rows of a tile that one CTA loads and multicasts to the CTAs of its cluster that share them.
constexpr int get_tma_box_rows(const Config& config, OperandId operand_id) {
  return get_extent(config.tile, operand_id) / (operand_id == OperandId::a ? config.cluster.n : config.cluster.m);
}

struct SpecialisedLayout {
  static constexpr int kSmemBytesPerSm = 233472;  // each CTA also reserves 1 KiB of it

  // wgmma has M = 64, and N any multiple of 8. The warps divide M. Either operand can take the M role (swap_ab).
  OperandId mma_m_operand = OperandId::a;
  OperandId mma_n_operand = OperandId::b;
  int consumer_warps = 0;
  int threads = 0;
  bool uses_setmaxnreg = false;
  int m_block_count = 0;  // m-blocks, of 64 rows each, per warpgroup
  int mma_n = 0;          // N of the wgmma
  int panel_count = 0;    // A has several if a k-tile exceeds the widest swizzle, or if its taps need separate loads
  int a_row_bytes = 0;    // per panel
  int b_row_bytes = 0;
  int taps = 0;
  int k_block_count = 0;  // k-blocks per k-tile, tap and m-block
  int scale_warps = 0;

  int scale_block_count = 0;         // scale blocks per stage: K ranges that have their own scales
  int accumulation_block_count = 0;  // K ranges per stage that are accumulated separately
  int b_rows_per_scale = 1;          // adjacent rows of B that share a scale in every tile
  int a_scales = 0;                  // per scale block
  int b_scales = 0;
  int zero_points = 0;

  bool uses_smem_epilogue = false;  // results pass through shared memory, one epilogue tile at a time
  bool uses_tma_store = false;
  bool is_epilogue_transposed = false;  // the output is contiguous along wgmma's M
  int epilogue_tile_n = 0;              // along wgmma's N
  int epilogue_buffer_count = 0;
  int smem_operand_count = 0;  // fp32 epilogue operands in shared memory per index of wgmma's N

  int warp_reduction_bytes = 0;  // sent to a warp by the other K splits; reused as its epilogue buffers

  int panel_bytes = 0;
  int a_bytes = 0;
  int b_bytes = 0;  // per tap
  int stage_bytes = 0;
  int epilogue_buffer_offset = 0;
  int reduction_buffer_offset = 0;
  int scale_offset = 0;
  int smem_operand_offset = 0;
  int barrier_offset = 0;
  int bytes = 0;

  constexpr explicit SpecialisedLayout(const KernelTraits& traits) {
    assign_warp_roles(traits);
    configure_epilogue(traits);
    configure_scales(traits);
    assign_smem_offsets(traits);
  }

  // Per thread, after setmaxnreg.
  constexpr int get_producer_registers() const { return consumer_warps == 8 ? 40 : 32; }
  constexpr int get_consumer_registers() const { return consumer_warps == 8 ? 232 : 160; }

  constexpr int get_epilogue_box_rows() const { return is_epilogue_transposed ? epilogue_tile_n : 16; }
  constexpr int get_epilogue_box_columns() const { return is_epilogue_transposed ? 64 : epilogue_tile_n; }
  constexpr int get_row_bytes(OperandId operand_id) const {
    return operand_id == OperandId::a ? a_row_bytes : b_row_bytes;
  }
  constexpr int get_scale_block_words() const { return a_scales + b_scales + zero_points; }
  constexpr int get_stage_scale_bytes() const { return round_up(scale_block_count * get_scale_block_words() * 4, 16); }

 private:
  constexpr void assign_warp_roles(const KernelTraits& traits) {
    const Config& config = traits.config;
    const GemmDesc& gemm = traits.gemm;
    if (config.waves.n > 1) {
      mma_m_operand = OperandId::b;
      mma_n_operand = OperandId::a;
    }
    consumer_warps = get_volume(config.waves);
    m_block_count = get_extent(config.tile, mma_m_operand) / (16 * consumer_warps);
    mma_n = get_extent(config.tile, mma_n_operand);
    const bool permutes_a = uses_mma_sync(traits);
    // setmaxnreg applies to whole warpgroups. If there are few accumulators, the scale warps need the registers more
    // than the consumers.
    const bool has_producer_warpgroup = consumer_warps > 4 && config.occupancy == 1;
    const int estimated_registers = (m_block_count + int{needs_accumulator_promotion(traits)}) * mma_n / 2 +
                                    (needs_wgmma_upconvert(traits) ? 40 : 0);
    const bool should_keep_registers =
        permutes_a || (has_mainloop_scales(gemm) && estimated_registers <= (consumer_warps == 8 ? 96 : 64));
    uses_setmaxnreg = has_producer_warpgroup && !should_keep_registers;
    const bool has_many_scales =
        needs_wgmma_upconvert(traits) && get_scale_block_k(traits) < 128 && config.tile.m <= 64;
    scale_warps = has_producer_warpgroup || has_many_scales ? 3 - int{permutes_a} : 1;
    threads = 32 * (consumer_warps + 1 + scale_warps + int{permutes_a});
    panel_count = config.taps > 1 ? min(config.taps, get_tap_period(gemm)) : ceil_div(get_k_tile_bytes(traits), 128);
    a_row_bytes = min(get_k_tile_bytes(traits), 128);
    b_row_bytes = config.tile.k * sizeof_bits(gemm.b.type) / 8;
    taps = max(config.taps, 1);
    const Index valid_k =
        uses_tma_im2col(traits) ? min(gemm.conv.in_channels / gemm.conv.groups, Index{config.tile.k}) : config.tile.k;
    k_block_count = needs_accumulator_promotion(traits) ? config.tile.k / get_fragment_k(traits)
                                                        : static_cast<int>(ceil_div(valid_k, get_fragment_k(traits)));
  }

  constexpr void configure_epilogue(const KernelTraits& traits) {
    const Config& config = traits.config;
    const GemmDesc& gemm = traits.gemm;
    const bool is_nchw = has_nchw_output(gemm);
    // A residual is loaded by rows. A decode-sized tile has too few results to gain from staging them.
    const bool can_stage_output = mma_m_operand == OperandId::a || (!gemm.epilogue.residual && (is_nchw || mma_n > 32));
    is_epilogue_transposed = is_nchw == (mma_m_operand == OperandId::a);
    const bool has_final_accumulators = config.split_k == 1 || (config.cluster.k > 1 && !is_epilogue_transposed);
    uses_smem_epilogue =
        can_stage_output && has_final_accumulators && sizeof_bits(gemm.epilogue.out) == 16 && mma_n % 16 == 0;
    uses_tma_store = uses_smem_epilogue && get_out_alignment(traits) == 16 && (!is_nchw || gemm.conv.groups == 1);
    epilogue_tile_n = gcd(mma_n, 64);
    if (uses_smem_epilogue)
      smem_operand_count = int{is_epilogue_scale(get_operand(gemm, mma_n_operand).scale)} +
                           int{mma_n_operand == OperandId::b && gemm.epilogue.bias != Type::none};
    warp_reduction_bytes = (config.cluster.k - 1) * m_block_count * 16 * mma_n * 4;
  }

  constexpr void configure_scales(const KernelTraits& traits) {
    const GemmDesc& gemm = traits.gemm;
    const GemmShape tile = traits.config.tile;
    scale_block_count = max(1, tile.k / get_scale_block_k(traits));
    accumulation_block_count = should_fold_b_scales(traits) ? ceil_div(tile.k, 128) : scale_block_count;
    const int shared_rows = gcd(tile.n, gemm.b.scale.rows);
    b_rows_per_scale = shared_rows % 8 == 0 ? shared_rows : 1;
    a_scales = is_mainloop_scale(gemm.a.scale) && !should_fold_a_scales(traits) ? tile.m : 0;
    b_scales = is_mainloop_scale(gemm.b.scale) ? round_up(tile.n / b_rows_per_scale, 2) : 0;
    zero_points = gemm.zero_points ? round_up(tile.n / b_rows_per_scale, 2) : 0;
  }

  constexpr void assign_smem_offsets(const KernelTraits& traits) {
    const Config& config = traits.config;
    panel_bytes = round_up((config.tile.m + get_padding_row_count(traits.gemm, config)) * a_row_bytes, 1024);
    a_bytes = panel_count * panel_bytes;
    b_bytes = round_up(config.tile.n * b_row_bytes, 1024);
    stage_bytes = a_bytes + taps * b_bytes;
    epilogue_buffer_offset = config.stages * stage_bytes;

    const int reduction_bytes = ceil_div(consumer_warps, config.cluster.k) * warp_reduction_bytes;
    const int scale_bytes = config.stages * get_stage_scale_bytes();
    const int get_operand_bytes = consumer_warps / 4 * smem_operand_count * mma_n * 4;
    const int buffer_set_bytes = config.cluster.k > 1 ? 0 : consumer_warps * 16 * epilogue_tile_n * 2;
    const int barrier_bytes = ((uses_mma_sync(traits) ? 3 : 2) * config.stages + 1) * 8;
    if (uses_smem_epilogue) {
      const int free_bytes = kSmemBytesPerSm / config.occupancy - 1024 - epilogue_buffer_offset - scale_bytes -
                             get_operand_bytes - barrier_bytes;
      const int epilogue_tile_count = m_block_count * mma_n / epilogue_tile_n;
      epilogue_buffer_count =
          buffer_set_bytes == 0 ? epilogue_tile_count : max(1, min(epilogue_tile_count, free_bytes / buffer_set_bytes));
      while (epilogue_tile_count % epilogue_buffer_count != 0) --epilogue_buffer_count;
    }
    reduction_buffer_offset = epilogue_buffer_offset + epilogue_buffer_count * buffer_set_bytes;
    scale_offset = reduction_buffer_offset + reduction_bytes;
    smem_operand_offset = scale_offset + scale_bytes;
    barrier_offset = smem_operand_offset + get_operand_bytes;
    bytes = barrier_offset + barrier_bytes;
  }
};

}  // namespace kiln
