// Interprocess locks. They are POSIX record locks, which, unlike flock, the child of a fork does not inherit. A lock is
// released when its owner exits or closes the file.
#pragma once

#include <functional>
#include <thread>

#include "cache/files.hpp"

namespace kiln::cache {

// Returns an error if the lock was not acquired within `timeout`.
std::error_code lock_file(const FileDescriptor& file, std::chrono::milliseconds timeout);

// Held during a compile, so that other processes wait for the result. It only avoids duplicate work: the compile
// proceeds if it cannot be acquired.
class CompileLock {
 public:
  // Waits up to `timeout`, for as long as the owner updates the file's modification time. `on_wait` is called every few
  // milliseconds, and may throw.
  CompileLock(std::filesystem::path file, std::chrono::milliseconds timeout, const std::function<void()>& on_wait);
  CompileLock(const CompileLock&) = delete;
  CompileLock& operator=(const CompileLock&) = delete;
  ~CompileLock();

  [[nodiscard]] bool has_timed_out() const { return has_timed_out_; }

 private:
  std::filesystem::path path_;
  FileDescriptor file_;
  bool has_timed_out_ = false;
  std::jthread heartbeat_;
};

}  // namespace kiln::cache
