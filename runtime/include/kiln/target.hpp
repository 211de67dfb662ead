// The GPUs that kernels are planned and compiled for. See [Hardware](hardware.md).
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/config.hpp"
#include "kiln/error.hpp"

namespace kiln {

// A processor and a GPU model.
struct KILN_API Target {
  std::string processor;  // gfx942, sm_90
  std::string model;      // mi300x, h100; empty for a GPU that Kiln does not know
  Arch arch = Arch::gfx942;
  int compute_units = 0;
  bool simulated = false;  // the kernels run on the CPU

  // Takes "mi300x", "gfx942", "gfx942:cu=80", "sm_90:portable" or any of them after "sim:".
  static Target parse(std::string_view text);

  // The known GPU models, each processor's default first.
  static std::vector<Target> list_models();

  // Parses back to this target, and keys its tuned entries.
  [[nodiscard]] std::string name() const;

  // The part of the name that decides the code, as an instance string has it.
  [[nodiscard]] std::string architecture() const;

  // Replaces fp8 and bf8 by this target's encoding, and returns any other type unchanged.
  [[nodiscard]] Type resolve_fp8_type(Type type) const;

  bool operator==(const Target&) const = default;
};

}  // namespace kiln
