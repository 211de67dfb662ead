// The exceptions that Kiln throws.
#pragma once

#include <stdexcept>

#include "kiln/abi.hpp"

namespace kiln {

// The base of all others.
struct KILN_API Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The caller asked for something that Kiln does not accept. Nothing was launched.
struct KILN_API ArgumentError : Error {
  using Error::Error;
};

// A kernel could not be compiled. The message holds the instance and the compiler's log.
struct KILN_API CompileError : Error {
  using Error::Error;
};

// The driver or the device failed, or no device is usable.
struct KILN_API DeviceError : Error {
  using Error::Error;
};

// The predicate of a CancellationScope returned true.
struct KILN_API CancelledError : Error {
  using Error::Error;
};

}  // namespace kiln
