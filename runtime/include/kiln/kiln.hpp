// The whole C++ API.
#pragma once

#include "kiln/cache.hpp"
#include "kiln/calibration.hpp"
#include "kiln/cancellation.hpp"
#include "kiln/profiler.hpp"
#include "kiln/runtime.hpp"
#include "kiln/text.hpp"
