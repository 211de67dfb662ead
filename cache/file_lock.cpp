#include "cache/file_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <utility>

namespace kiln::cache {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kHeartbeatPeriod = std::chrono::milliseconds(250);
constexpr auto kHeartbeatTimeout = std::chrono::seconds(3);

std::error_code poll_for_lock(const FileDescriptor& file, const std::function<bool()>& should_wait) {
  struct flock whole_file = {};
  whole_file.l_type = F_WRLCK;
  while (fcntl(file.get(), F_SETLK, &whole_file) != 0) {
    if (errno != EAGAIN && errno != EACCES && errno != EINTR) return {errno, std::generic_category()};
    if (!should_wait()) return std::make_error_code(std::errc::timed_out);
    std::this_thread::sleep_for(std::chrono::milliseconds(4));
  }
  return {};
}

std::pair<time_t, long> get_modification_time(const FileDescriptor& file) {
  struct stat status = {};
  fstat(file.get(), &status);
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

std::error_code lock_file(const FileDescriptor& file, std::chrono::milliseconds timeout) {
  return poll_for_lock(file, [deadline = Clock::now() + timeout] { return Clock::now() < deadline; });
}

CompileLock::CompileLock(std::filesystem::path file, std::chrono::milliseconds timeout,
                         const std::function<void()>& on_wait)
    : path_(std::move(file)), file_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) {
  const auto deadline = Clock::now() + timeout;
  auto last_heartbeat = Clock::now();
  auto modification_time = get_modification_time(file_);
  const std::error_code error = poll_for_lock(file_, [&] {
    on_wait();
    if (const auto latest_time = get_modification_time(file_);
        std::exchange(modification_time, latest_time) != latest_time)
      last_heartbeat = Clock::now();
    return Clock::now() < std::min(deadline, last_heartbeat + kHeartbeatTimeout);
  });
  has_timed_out_ = error == std::errc::timed_out;
  if (error) return;
  heartbeat_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stop_condition;
    while (!stop_condition.wait_for(lock, stop, kHeartbeatPeriod, [&] { return stop.stop_requested(); }))
      futimens(file_.get(), nullptr);
  });
}

CompileLock::~CompileLock() { unlink(path_.c_str()); }

}  // namespace kiln::cache
