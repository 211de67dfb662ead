// The limits of problems and tiles.
#pragma once

#include "kiln/types.hpp"

namespace kiln {

constexpr Index kMaxRows = (Index{1} << 31) - 1024;  // of m, n, and a convolution's output pixels
constexpr Index kMaxK = Index{1} << 30;
constexpr Index kMaxBatch = Index{1} << 24;
constexpr Index kMaxElements = Index{1} << 46;  // of one tensor
constexpr int kMaxTileExtent = 256;
constexpr int kMaxThreadTilePixels = 16;  // of the depthwise family
constexpr int kMaxWaveK = 512;

}  // namespace kiln
