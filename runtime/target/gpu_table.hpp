// The processors and GPUs that Kiln knows. A new GPU is one row of kGpus, and a new processor one of kProcessors.
#pragma once

#include <array>

#include "runtime/target/gpu_model.hpp"

namespace kiln {

// The columns are those of PeakThroughput, in its order.
inline constexpr PeakThroughput kCdna2Throughput = {1.4, 512, 512, 128, 128, 32, 13, 0.9, 4};
inline constexpr PeakThroughput kCdna3Throughput = {1.3, 1024, 2048, 128, 128, 48, 15, 0.9, 2};
inline constexpr PeakThroughput kCdna4Throughput = {1.6, 2048, 4096, 128, 256, 48, 26, 0.9, 2};
inline constexpr PeakThroughput kRdna3Throughput = {2.2, 512, 512, 128, 256, 32, 17, 0.7, 4};
inline constexpr PeakThroughput kRdna4Throughput = {2.4, 1024, 2048, 128, 256, 32, 19, 0.7, 4};
inline constexpr PeakThroughput kAmpereThroughput = {1.3, 1024, 2048, 64, 128, 32, 15, 0.7, 2.5};
inline constexpr PeakThroughput kAdaThroughput = {1.7, 1280, 1600, 128, 128, 32, 21, 0.7, 2.5};
inline constexpr PeakThroughput kHopperThroughput = {1.7, 1280, 1600, 128, 128, 32, 22, 0.7, 2.5};     // of mma.sync
inline constexpr PeakThroughput kBlackwellThroughput = {1.7, 1280, 1600, 128, 128, 32, 47, 0.7, 2.5};  // likewise

struct Processor {
  std::string_view name;
  Arch arch;
  int compute_units;  // of a typical GPU
  int lds_kib;        // of a compute unit
  int registers_per_lane;
  PeakThroughput throughput;
  bool is_integrated = false;
};

inline constexpr bool kIntegrated = true;

inline constexpr auto kProcessors = std::to_array<Processor>({
    {"gfx90a", Arch::gfx90a, 110, 64, 512, kCdna2Throughput},
    {"gfx942", Arch::gfx942, 304, 64, 512, kCdna3Throughput},
    {"gfx950", Arch::gfx950, 256, 160, 512, kCdna4Throughput},
    {"gfx1100", Arch::gfx11, 48, 128, 1536, kRdna3Throughput},
    {"gfx1101", Arch::gfx11, 30, 128, 1536, kRdna3Throughput},
    {"gfx1102", Arch::gfx11, 16, 128, 1024, kRdna3Throughput},
    {"gfx1103", Arch::gfx11, 6, 128, 1024, kRdna3Throughput, kIntegrated},
    {"gfx1150", Arch::gfx11, 8, 128, 1024, kRdna3Throughput, kIntegrated},
    {"gfx1151", Arch::gfx11, 20, 128, 1536, kRdna3Throughput, kIntegrated},
    {"gfx1152", Arch::gfx11, 4, 128, 1024, kRdna3Throughput, kIntegrated},
    {"gfx1153", Arch::gfx11, 2, 128, 1024, kRdna3Throughput, kIntegrated},
    {"gfx1200", Arch::gfx12, 16, 128, 1536, kRdna4Throughput},
    {"gfx1201", Arch::gfx12, 32, 128, 1536, kRdna4Throughput},
    {"sm_80", Arch::sm80, 108, 164, 512, kAmpereThroughput},
    {"sm_86", Arch::sm80, 84, 100, 512, kAmpereThroughput},
    {"sm_87", Arch::sm80, 16, 164, 512, kAmpereThroughput, kIntegrated},
    {"sm_89", Arch::sm89, 142, 100, 512, kAdaThroughput},
    {"sm_90", Arch::sm90, 132, 228, 512, kHopperThroughput},
    {"sm_100", Arch::sm89, 148, 228, 512, kBlackwellThroughput},
    {"sm_103", Arch::sm89, 160, 228, 512, kBlackwellThroughput},
    {"sm_120", Arch::sm89, 170, 100, 512, kAdaThroughput},
    {"sm_121", Arch::sm89, 48, 100, 512, kAdaThroughput, kIntegrated},
});

struct Gpu {
  std::string_view name;
  std::string_view processor;
  int compute_units;              // as the driver counts them: on RDNA, workgroup processors
  int compute_units_per_xcd = 0;  // 0 if the GPU has one L2
  double dram_scale = 1;          // multiplies the processor's dram_gb_per_s
};

// The first GPU of a processor is its default.
inline constexpr auto kGpus = std::to_array<Gpu>({
    {"mi250x", "gfx90a", 110},
    {"mi210", "gfx90a", 104},
    {"mi300x", "gfx942", 304, 38},
    {"mi325x", "gfx942", 304, 38, 1.13},
    {"mi300a", "gfx942", 228, 38, 1.33},
    {"mi308x", "gfx942", 80, 20, 1.67},
    {"mi355x", "gfx950", 256, 32},
    {"mi350x", "gfx950", 256, 32},
    {"w7900", "gfx1100", 48},
    {"r9700", "gfx1201", 32},
    {"a100", "sm_80", 108},
    {"a40", "sm_86", 84},
    {"l40s", "sm_89", 142},
    {"h100", "sm_90", 132},
    {"h200", "sm_90", 132, 0, 1.43},
});

// Throws if the name is unknown.
const Processor& get_processor(std::string_view name);

}  // namespace kiln
