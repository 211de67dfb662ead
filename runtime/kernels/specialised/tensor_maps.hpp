#pragma once

#include "mainloop/specialised/layout.hpp"
#include "runtime/device/device.hpp"

namespace kiln {

// Encodes a launch's tensor maps, with the boxes that mainloop/specialised/tma_producer.hpp loads.
void encode_tensor_maps(Device& device, const KernelTraits& traits, const SpecialisedLayout& layout,
                        const GemmDesc& call_gemm, const KernelParams& params, TensorMaps& maps);

}  // namespace kiln
