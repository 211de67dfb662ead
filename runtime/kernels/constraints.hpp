// Which configs a kernel can be compiled for.
#pragma once

#include <bit>
#include <optional>

#include "runtime/kernels/diagnostic.hpp"
#include "runtime/target/gpu_model.hpp"

namespace kiln {

class KernelFamily;

// All constraints: the family's on the problem, the common ones, the family's on the config, and the resources.
bool check_constraints(const KernelFamily& family, const GpuModel& gpu, const KernelTraits& traits,
                       Diagnostic& diagnostic);

// The same, as the message of the first violation.
std::optional<std::string> find_constraint_violation(const Target& target, const KernelTraits& traits);

// Checks the range of each pinned field.
bool check_pinned_ranges(Config pinned_config, Diagnostic& diagnostic);

constexpr bool is_between(Index value, Index min_value, Index max_value) {
  return value >= min_value && value <= max_value;
}

constexpr bool is_power_of_two(int value) { return value > 0 && std::has_single_bit(static_cast<unsigned>(value)); }

}  // namespace kiln
