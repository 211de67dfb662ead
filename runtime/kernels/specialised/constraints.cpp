// Which problems and configs of the specialised family are legal.
#include "common/preshuffle.hpp"
#include "mainloop/specialised/layout.hpp"
#include "runtime/kernels/specialised/family.hpp"
#include "runtime/kernels/specialised/staging_plan.hpp"
#include "runtime/kernels/specialised/stream_k.hpp"
#include "runtime/kernels/tile_counts.hpp"

namespace kiln {
namespace {

// The range of an im2col tensor map's corners, which narrows as the dimensions grow in number.
int get_max_im2col_corner(const KernelTraits& traits) {
  const int dimension_count = traits.gemm.conv.filter.rank + int{needs_tma_group_dim(traits)};
  return dimension_count == 1 ? 32768 : dimension_count == 2 ? 128 : 16;
}

bool fits_im2col_tensor_map(const KernelTraits& traits) {
  const GemmDesc& gemm = traits.gemm;
  const int max_corner = get_max_im2col_corner(traits);
  for (int i = 0; i < gemm.conv.filter.rank; ++i) {
    const Index last_tap = Index{gemm.conv.dilation.at[i]} * (gemm.conv.filter.at[i] - 1);
    if (gemm.conv.stride.at[i] > 8 || gemm.conv.pad.at[i] > max_corner || last_tap >= Index{2} * max_corner)
      return false;
    const int padding_rows = i == gemm.conv.filter.rank - 1 ? get_padding_row_count(gemm, traits.config) : 0;
    if (!is_between(gemm.conv.pad_end.at[i] - last_tap + Index{padding_rows} * gemm.conv.stride.at[i], -max_corner,
                    max_corner - 1))
      return false;
  }
  return true;
}

bool check_wgmma_constraints(const KernelTraits& traits, Diagnostic& diagnostic) {
  const Config& config = traits.config;
  const int warp_count = get_volume(config.waves);
  const int b_bits = sizeof_bits(traits.gemm.b.type);
  const int row_bytes = config.tile.k * b_bits / 8;
  KILN_REQUIRE(
      warp_count % 4 == 0 && warp_count <= 12 && (config.waves.m == warp_count || config.waves.n == warp_count),
      "waves={} must be 4, 8 or 12 waves, all along m or all along n, for loop=specialised", config.waves);
  KILN_REQUIRE(row_bytes == 32 || row_bytes == 64 || row_bytes == 128,
               "tile={} must have a k of {}, {} or {} for loop=specialised with b={}", config.tile, 256 / b_bits,
               512 / b_bits, 1024 / b_bits, traits.gemm.b.type);
  KILN_REQUIRE(!needs_wgmma_upconvert(traits) || config.waves.n == warp_count,
               "waves={} must all be along n, as loop=specialised upconverts b={} in registers", config.waves,
               traits.gemm.b.type);
  KILN_REQUIRE(config.xcds == 1 && config.stages >= 2,
               "loop=specialised needs xcds=1 and at least 2 stages; the config has xcds={} stages={}", config.xcds,
               config.stages);
  const bool swap_ab = config.waves.n > 1;
  const int mma_m = swap_ab ? config.tile.n : config.tile.m;
  const int mma_n = swap_ab ? config.tile.m : config.tile.n;
  KILN_REQUIRE(mma_m % (16 * warp_count) == 0, "tile={} with waves={} must have a multiple of {} along the waves",
               config.tile, config.waves, 16 * warp_count);
  const int n_multiple = traits.gemm.a.type == Type::int8 && mma_n > 32 ? 16 : 8;
  KILN_REQUIRE(mma_n % n_multiple == 0, "tile={} gives wgmma an n of {}, which must be a multiple of {}", config.tile,
               mma_n, n_multiple);
  return true;
}

bool check_tma_box_constraints(const KernelTraits& traits, OperandId operand_id, Diagnostic& diagnostic) {
  const Config& config = traits.config;
  const int multicast_count = operand_id == OperandId::a ? config.cluster.n : config.cluster.m;
  const bool is_column_major = is_transposed(traits, operand_id);
  const int row_multiple = is_column_major                                          ? 64
                           : operand_id == OperandId::b && traits.gemm.preshuffle.b ? kPreshuffleRows
                                                                                    : 8;
  KILN_REQUIRE(get_extent(config.tile, operand_id) % (multicast_count * row_multiple) == 0,
               "tile={} with cluster={} must give each workgroup a multiple of {} rows of {} to load", config.tile,
               config.cluster, row_multiple, operand_id);
  KILN_REQUIRE(!is_column_major || config.tile.k == 64, "tile={} must have a k of 64, as {} is column-major",
               config.tile, operand_id);
  return true;
}

bool check_im2col_constraints(const KernelTraits& traits, Diagnostic& diagnostic) {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  if (config.taps > 1) {
    KILN_REQUIRE(get_axis_value(gemm.conv.filter, 2, 1) % config.taps == 0,
                 "taps={} must divide the width of filter={}", config.taps, gemm.conv.filter);
    KILN_REQUIRE(config.cluster.n == 1 && !needs_accumulator_promotion(traits),
                 "taps={} needs a cluster with 1 along n, and a type other than fp8; they are cluster={} and {}",
                 config.taps, config.cluster, gemm.a.type);
    KILN_REQUIRE(get_padding_row_count(gemm, config) <= 64 && get_padded_m(gemm, config) <= kMaxRows,
                 "taps={} pads each output row by {} pixels, which gives {} GEMM rows; the limits are 64 and {}",
                 config.taps, get_padding_row_count(gemm, config), get_padded_m(gemm, config), kMaxRows);
  }
  const Index channel_count = gemm.conv.in_channels / gemm.conv.groups;
  KILN_REQUIRE(
      !needs_tma_group_dim(traits) ||
          (get_byte_count(gemm.a.type, channel_count) % 16 == 0 && gemm.conv.filter.rank < 3),
      "the k of tile={} must divide a group's {} channels, unless those are a multiple of 16 bytes, in 1D or 2D",
      config.tile, channel_count);
  KILN_REQUIRE(fits_im2col_tensor_map(traits),
               "TMA's im2col mode needs stride <= 8, pad <= {0}, (filter - 1) * dilation < 2 * {0}, and pad_end within "
               "{0} of that product; the problem has stride={1} pad={2} pad_end={3} filter={4} dilation={5}",
               get_max_im2col_corner(traits), gemm.conv.stride, gemm.conv.pad, gemm.conv.pad_end, gemm.conv.filter,
               gemm.conv.dilation);
  return true;
}

}  // namespace

[[gnu::flatten]] bool SpecialisedFamily::check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const {
  const GemmDesc& gemm = traits.gemm;
  if (!KernelFamily::check_problem(traits, diagnostic)) return false;
  KILN_REQUIRE(get_arch_info(traits.arch).has_hopper_features,
               "loop=specialised needs a Hopper GPU that is not in portable mode; the architecture is {}", traits.arch);
  KILN_REQUIRE(gemm.a.type != Type::fp32, "loop=specialised does not support a=fp32");
  KILN_REQUIRE(!needs_wgmma_upconvert(traits) || gemm.op == Op::gemm,
               "loop=specialised upconverts weights only in a GEMM; x is {} and w is {}", gemm.a.type, gemm.b.type);
  KILN_REQUIRE(gemm.a.type == get_tma_type(traits, OperandId::a) || gemm.a.order == Order::row,
               "loop=specialised upconverts a={} only with a_order=row", gemm.a.type);
  KILN_REQUIRE(gemm.k > 0, "loop=specialised needs k above 0");
  KILN_REQUIRE(uses_im2col(gemm) || gemm.conv.groups == 1 || (get_a_alignment(traits) == 16 && gemm.b.align == 16),
               "loop=specialised needs the groups of a 1x1 filter aligned to 16 bytes; x has {} and w has {}",
               get_a_alignment(traits), gemm.b.align);
  KILN_REQUIRE(!gemm.batch_invariant || gemm.a.order == Order::row,
               "loop=specialised does not support every M with a_order=col, as batch_invariant needs");
  KILN_REQUIRE(!has_workspace_staging(traits) ||
                   (gemm.grouping == Grouping::strided && !gemm.batch_invariant &&
                    (sizeof_bits(gemm.b.type) > 4 || !is_staged_in_workspace(traits, OperandId::b))),
               "loop=specialised would stage an operand in the workspace (a={} a_order={} a_align={} b={} b_order={} "
               "b_align={}), which it cannot do for 4-bit weights, a list, experts or batch_invariant",
               gemm.a.type, gemm.a.order, gemm.a.align, gemm.b.type, gemm.b.order, gemm.b.align);
  return true;
}

[[gnu::flatten]] bool SpecialisedFamily::check_config(const GpuModel& gpu, const KernelTraits& traits,
                                                      Diagnostic& diagnostic) const {
  const Config& config = traits.config;
  if (!check_wgmma_constraints(traits, diagnostic)) return false;
  const int cluster_size = get_volume(config.cluster);
  KILN_REQUIRE(is_power_of_two(config.cluster.m * config.cluster.n) && cluster_size <= 8 &&
                   (cluster_size == 1 || config.cluster.k == config.split_k),
               "cluster={} must be 1x1x1, or have up to 8 workgroups: 1, 2 or 4 along m and n, and split_k={} along k",
               config.cluster, config.split_k);
  const bool has_staging = has_workspace_staging(traits);
  KILN_REQUIRE(!needs_reduction_kernel(config) || !has_staging,
               "with an operand staged in the workspace, split_k={} needs as many along k in cluster={}",
               config.split_k, config.cluster);
  if (!check_tma_box_constraints(traits, OperandId::a, diagnostic) ||
      !check_tma_box_constraints(traits, OperandId::b, diagnostic) ||
      (uses_im2col(traits.gemm) && !check_im2col_constraints(traits, diagnostic)))
    return false;
  KILN_REQUIRE(!has_staging || StagingPlan(traits).fits_workspace(),
               "loop=specialised would stage the operands, and what band={} rows of tile={} read exceeds the "
               "workspace's {} bytes",
               config.band, config.tile, kMaxWorkspaceBytes);
  // ptxas also needs one wgmma's accumulators to fit the registers that a thread has at launch.
  const int mma_n = config.waves.n > 1 ? config.tile.m : config.tile.n;
  KILN_REQUIRE(get_volume(config.waves) < 12 || mma_n <= 192,
               "tile={} gives wgmma an n of {}; with waves={} the maximum is 192", config.tile, mma_n, config.waves);
  KILN_REQUIRE(fits_registers(gpu, traits),
               "tile={} with waves={} needs about {} registers in a thread; with occupancy={} the maximum is {}",
               config.tile, config.waves, estimate_registers(traits), config.occupancy,
               get_max_consumer_registers(gpu, traits));
  return true;
}

bool SpecialisedFamily::can_stream_k(const KernelTraits& traits) const { return can_persistent_stream_k(traits); }

}  // namespace kiln
