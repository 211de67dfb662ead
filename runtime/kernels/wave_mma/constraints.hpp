// The constraints of kernel_src/mainloop/wave_mma.hpp, which the staged, streaming and direct families use.
#pragma once

#include "runtime/kernels/constraints.hpp"
#include "runtime/problem/limits.hpp"

namespace kiln {

inline bool check_wave_mma_constraints(const KernelTraits& traits, Diagnostic& diagnostic) {
  const Config& config = traits.config;
  KILN_REQUIRE(config.tile.m % (16 * config.waves.m) == 0 && config.tile.n % (16 * config.waves.n) == 0,
               "tile={} with waves={} must give each wave a multiple of 16x16", config.tile, config.waves);
  KILN_REQUIRE(is_power_of_two(config.tile.k) && config.tile.k / config.waves.k <= kMaxWaveK,
               "tile={} with waves={} must have a k that is a power of two, and at most {} for each wave", config.tile,
               config.waves, kMaxWaveK);
  const int wave_area = config.tile.m / config.waves.m * (config.tile.n / config.waves.n);
  KILN_REQUIRE(wave_area <= 256 * get_wave_size(traits.arch),
               "tile={} with waves={} gives each thread {} accumulators; the maximum is 256", config.tile, config.waves,
               wave_area / get_wave_size(traits.arch));
  KILN_REQUIRE(config.stages <= 8, "stages={} does not fit in registers; the maximum for loop={} is 8", config.stages,
               config.loop);
  return true;
}

}  // namespace kiln
