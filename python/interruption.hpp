// Calls that release the GIL: Ctrl-C interrupts them, and the interpreter's exit waits for them.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <optional>

#include "kiln/cancellation.hpp"

namespace kiln::python {

namespace nb = nanobind;

// The call guard of every function that may release the GIL. Python terminates a daemon thread that acquires the GIL
// during finalisation by unwinding its stack, which aborts in C++. This guard blocks such a thread before finalisation.
class ActiveCall {
 public:
  ActiveCall();
  ActiveCall(const ActiveCall&) = delete;
  ActiveCall& operator=(const ActiveCall&) = delete;
  ~ActiveCall();
};

constexpr nb::call_guard<ActiveCall> kActiveCall;

void register_exit_handler();

// Runs Python's signal handlers from a thread that has released the GIL.
class SignalPoller {
 public:
  bool is_interrupted();
  void rethrow_if_interrupted();

 private:
  std::chrono::steady_clock::time_point next_poll_ = {};
  std::optional<nb::python_error> error_;
};

template <class Function>
auto run_without_gil(const Function& function) {
  SignalPoller poller;
  try {
    const nb::gil_scoped_release gil_release;
    const CancellationScope scope([&poller] { return poller.is_interrupted(); });
    return function();
  } catch (const CancelledError&) {
    poller.rethrow_if_interrupted();
    throw;
  }
}

}  // namespace kiln::python
