// The defaults of KernelFamily, which suit a tiled GEMM.
#include "runtime/kernels/kernel_family.hpp"

#include "runtime/kernels/list_step.hpp"
#include "runtime/kernels/tile_counts.hpp"
#include "runtime/kernels/tile_step.hpp"
#include "runtime/kernels/zero_fill_step.hpp"

namespace kiln {
namespace {

std::string_view get_instruction_name(MmaKind kind) {
  switch (kind) {
    case MmaKind::mfma: return "MFMA";
    case MmaKind::mfma_fp8:
    case MmaKind::mfma_fp4: return "scaled MFMA";
    case MmaKind::wmma_gfx11:
    case MmaKind::wmma_gfx12: return "WMMA";
    case MmaKind::mma_sync: return "mma.sync";
    case MmaKind::fma: return "FMA";
    case MmaKind::wgmma: return "wgmma";
  }
  std::unreachable();
}

}  // namespace

bool KernelFamily::check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const {
  const Op op = traits.gemm.op;
  KILN_REQUIRE(op == Op::gemm || op == Op::conv, "loop={} is for gemm and conv; {} has loop=elementwise", loop, op);
  return true;
}

bool KernelFamily::fits_registers(const GpuModel& gpu, const KernelTraits& traits) const {
  // Only accumulators can use CDNA's second 256 registers, so not all of those count.
  constexpr int kMaxUsableRegisters = 384;
  const int wave_count = get_volume(traits.config.waves) * traits.config.occupancy;
  return estimate_registers(traits) <= std::min(gpu.get_max_registers(wave_count), kMaxUsableRegisters);
}

std::string KernelFamily::get_kernel_name(const KernelTraits& traits) const {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  return fmt::format("kiln_{}_{}_{}_{}_{}{}", gemm.op, gemm.a.type, gemm.b.type, loop, config.tile,
                     config.split_k > 1 ? fmt::format("_split{}", config.split_k) : "");
}

std::string KernelFamily::describe_arithmetic(const KernelTraits& traits) const {
  const MmaKind kind = uses_mma_sync(traits) ? MmaKind::mma_sync : get_mma_kind(traits);
  std::string text = fmt::format("{} on {} x {}", get_instruction_name(kind), get_mma_type(traits, OperandId::a),
                                 get_mma_type(traits, OperandId::b));
  if (uses_scaled_mfma(traits)) text += ", which applies the scales";
  if (uses_fp64_accumulators(traits)) text += ", accumulated in fp64";
  for (const OperandId operand_id : {OperandId::a, OperandId::b}) {
    const Type stored_type = get_operand(traits.gemm, operand_id).type;
    if (stored_type != get_mma_type(traits, operand_id))
      text += fmt::format("; {} is upconverted exactly from {}", operand_id, stored_type);
  }
  return text;
}

std::string_view KernelFamily::get_arch_header(const Target& target) const {
  return target.simulated ? "arch/sim.hpp" : is_nvidia(target.arch) ? "arch/nvidia.hpp" : "arch/amd.hpp";
}

std::vector<KernelEntry> KernelFamily::list_entries(const KernelTraits& traits) const {
  const WorkgroupSize size = get_workgroup_size(traits);
  std::vector<KernelEntry> entries = {{.suffix = kMainEntry,
                                       .header = header,
                                       .body = "run_kernel",
                                       .thread_count = size.thread_count,
                                       .lds_bytes = size.lds_bytes,
                                       .occupancy = traits.config.occupancy}};
  if (needs_reduction_kernel(traits.config)) entries.push_back(kSplitKReductionEntry);
  if (traits.gemm.grouping == Grouping::list) entries.push_back(make_list_upload_entry(traits.config));
  if (has_experts(traits.gemm)) entries.push_back(kZeroFillEntry);
  return entries;
}

Index KernelFamily::get_work_tile_count(const GemmDesc& gemm, const Config& config) const {
  if (gemm.grouping != Grouping::contiguous)
    return gemm.batch * get_tile_count(config, get_padded_m(gemm, config), gemm.n) * config.split_k;
  // Each expert's last tile may be partial.
  const Index tile_m = Index{config.tile.m} * config.cluster.m;
  const Index padded_m = gemm.batch == 0 ? 0 : (gemm.m + std::min(gemm.batch, gemm.m) * (tile_m - 1)) / tile_m * tile_m;
  return get_tile_count(config, padded_m, gemm.n) * config.split_k;
}

Index KernelFamily::get_max_work_tiles_per_launch(const Config& config) const {
  return limit_work_tiles_to_workspace(config, kMaxWorkTilesPerLaunch);
}

WorkspaceLayout KernelFamily::get_workspace_layout(const KernelTraits& traits) const {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  WorkspaceLayout layout;
  if (gemm.grouping == Grouping::list) {
    const Index uploaded_count = std::max<Index>(gemm.batch - get_inline_entry_count(config), 0);
    layout.list_bytes = round_up(uploaded_count * get_list_entry_bytes(config), 256);
  }
  if (needs_reduction_kernel(config)) {
    layout.partial_bytes = std::min(get_work_tile_count(gemm, config), get_max_work_tiles_per_launch(config)) *
                           get_area(config.tile) * kAccumulatorBytes;
  }
  return layout;
}

}  // namespace kiln
