// The ISA features of each architecture. Throughput belongs to the host's GpuModel.
#pragma once

#include "kiln/config.hpp"

namespace kiln {

enum class IsaFamily { cdna, rdna, nvidia };
enum class Fp8Encoding { none, ocp, fnuz };
enum class MmaKind { mfma, mfma_fp8, mfma_fp4, wmma_gfx11, wmma_gfx12, mma_sync, fma, wgmma };

struct ArchInfo {
  Arch arch;
  IsaFamily isa_family;
  int wave_size;
  MmaKind mma_kind;                         // for 16-bit operands, outside the specialised family
  Fp8Encoding fp8_mma = Fp8Encoding::none;  // the fp8 encoding that MMA instructions accept
  int direct_load_bytes = 0;                // per lane, of a load from global memory to LDS; 0 if unsupported
  int mfma_16bit_bytes = 8;                 // per lane and operand, of the widest MFMA on 16-bit types
  int mfma_int8_bytes = 8;                  // the same for int8
  int lds_bank_count = 32;
  bool has_scaled_mfma = false;
  bool flushes_fp16_subnormals = false;  // in MMA instructions
  bool has_fast_fp64_mma = false;        // faster than fp32 FMAs
  bool has_hopper_features = false;      // TMA, wgmma, clusters and programmatic dependent launch
};

// Indexed by Arch.
// clang-format off
constexpr ArchInfo kArchInfos[] = {
    {.arch = Arch::gfx90a, .isa_family = IsaFamily::cdna, .wave_size = 64, .mma_kind = MmaKind::mfma,
     .direct_load_bytes = 4, .mfma_int8_bytes = 4, .flushes_fp16_subnormals = true},
    {.arch = Arch::gfx942, .isa_family = IsaFamily::cdna, .wave_size = 64, .mma_kind = MmaKind::mfma,
     .fp8_mma = Fp8Encoding::fnuz, .direct_load_bytes = 4},
    {.arch = Arch::gfx950, .isa_family = IsaFamily::cdna, .wave_size = 64, .mma_kind = MmaKind::mfma,
     .fp8_mma = Fp8Encoding::ocp, .direct_load_bytes = 16, .mfma_16bit_bytes = 16, .mfma_int8_bytes = 16,
     .lds_bank_count = 64, .has_scaled_mfma = true},
    {.arch = Arch::gfx11, .isa_family = IsaFamily::rdna, .wave_size = 32, .mma_kind = MmaKind::wmma_gfx11},
    {.arch = Arch::gfx12, .isa_family = IsaFamily::rdna, .wave_size = 32, .mma_kind = MmaKind::wmma_gfx12,
     .fp8_mma = Fp8Encoding::ocp},
    {.arch = Arch::sm80, .isa_family = IsaFamily::nvidia, .wave_size = 32, .mma_kind = MmaKind::mma_sync},
    {.arch = Arch::sm89, .isa_family = IsaFamily::nvidia, .wave_size = 32, .mma_kind = MmaKind::mma_sync,
     .fp8_mma = Fp8Encoding::ocp},
    {.arch = Arch::sm90, .isa_family = IsaFamily::nvidia, .wave_size = 32, .mma_kind = MmaKind::mma_sync,
     .fp8_mma = Fp8Encoding::ocp, .has_fast_fp64_mma = true, .has_hopper_features = true},
};
// clang-format on

constexpr const ArchInfo& get_arch_info(Arch arch) { return kArchInfos[static_cast<int>(arch)]; }

constexpr bool is_nvidia(Arch arch) { return get_arch_info(arch).isa_family == IsaFamily::nvidia; }
constexpr bool is_cdna(Arch arch) { return get_arch_info(arch).isa_family == IsaFamily::cdna; }
constexpr int get_wave_size(Arch arch) { return get_arch_info(arch).wave_size; }
constexpr int get_direct_load_bytes(Arch arch) { return get_arch_info(arch).direct_load_bytes; }

}  // namespace kiln
