#include "python/interruption.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace kiln::python {
namespace {

int active_thread_count = 0;  // guarded by the GIL
bool have_exit_callbacks_run = false;
std::atomic<bool> is_exiting = false;
thread_local int call_depth = 0;
thread_local bool is_exiting_thread = false;

bool should_stop() { return is_exiting && !is_exiting_thread; }

void block_if_exiting() {
  if (!should_stop()) return;
  PyEval_SaveThread();
  while (true) pause();
}

void stop_other_threads(void* /*capsule_data*/) noexcept {
  if (!have_exit_callbacks_run) return;  // multiprocessing clears the callbacks of a forked child
  is_exiting = is_exiting_thread = true;
  while (active_thread_count > int{call_depth > 0}) {
    const nb::gil_scoped_release gil_release;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

ActiveCall::ActiveCall() {
  if (call_depth++ > 0) return;
  block_if_exiting();
  ++active_thread_count;
}

ActiveCall::~ActiveCall() {
  if (--call_depth > 0) return;
  --active_thread_count;
  block_if_exiting();
}

// atexit releases its arguments after all callbacks have run, so a callback may still wait for a thread that uses Kiln.
void register_exit_handler() {
  const auto on_exit = [](nb::handle /*capsule*/) { have_exit_callbacks_run = true; };
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(on_exit),
                                                  nb::capsule(&is_exiting, stop_other_threads));
  pthread_atfork(nullptr, nullptr, [] { active_thread_count = int{call_depth > 0}; });
}

bool SignalPoller::is_interrupted() {
  if (error_ || should_stop()) return true;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_poll_) return false;
  next_poll_ = now + std::chrono::milliseconds(20);
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) error_.emplace();
  return error_.has_value();
}

void SignalPoller::rethrow_if_interrupted() {
  if (error_) throw std::move(*error_);
}

}  // namespace kiln::python
