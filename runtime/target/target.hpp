// Making and changing targets.
#pragma once

#include "kiln/target.hpp"

namespace kiln {

// From what the driver reports of a device.
Target make_device_target(std::string_view processor, int compute_units, std::string_view model_name);

// The same target without the features that only Hopper has.
Target make_portable(Target target);

// Whether the processor exists only as an integrated GPU.
bool is_integrated(const Target& target);

}  // namespace kiln
