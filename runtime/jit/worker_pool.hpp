// Persistent compiler processes, so that compiles run in parallel and a compiler crash does not end the caller.
#pragma once

#include <condition_variable>
#include <expected>
#include <filesystem>
#include <memory>
#include <mutex>

#include "runtime/jit/worker_protocol.hpp"
#include "runtime/util/fork_local.hpp"

namespace kiln {

struct WorkerFailure {
  std::string message;    // the cause, and the worker's output
  bool is_crash = false;  // the worker raised a signal such as SIGSEGV
};

class WorkerPool {
 public:
  // Workers search `library_directory` first for the compiler library's dependencies. They load `preloaded_library` by
  // path, so that a later lookup by soname finds it regardless of its file name.
  explicit WorkerPool(std::filesystem::path library_directory, std::filesystem::path preloaded_library = {});
  ~WorkerPool();

  // Fails if the worker terminates or exceeds `timeout`. Throws CompileError if no worker can be started.
  [[nodiscard]] std::expected<CompileResult, WorkerFailure> send_request(worker::CompileRequest request,
                                                                         std::chrono::milliseconds timeout) const;

 private:
  class Worker;

  struct State {
    std::mutex mutex;
    std::condition_variable worker_released;
    std::size_t busy_count = 0;
    std::vector<std::unique_ptr<Worker>> idle_workers;
  };

  std::filesystem::path library_directory_;
  std::filesystem::path preloaded_library_;
  ForkLocal<State> state_;
};

}  // namespace kiln
