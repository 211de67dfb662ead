#include "runtime/jit/worker_pool.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <boost/scope/defer.hpp>
#include <boost/scope/scope_exit.hpp>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "cache/files.hpp"
#include "runtime/util/environment.hpp"
#include "runtime/util/parallel.hpp"
#include "runtime/util/process.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// The path is relative to this library, so that a package is relocatable. It is resolved at load time, because the
// library's path may be relative to a working directory that later changes.
fs::path find_worker_program() noexcept {
  Dl_info library_info = {};
  dladdr(reinterpret_cast<void*>(&find_worker_program), &library_info);
  std::error_code ignored;
  // For code in the executable, dladdr returns argv[0], which may have been resolved through PATH.
  const bool has_directory = std::string_view(library_info.dli_fname).find('/') != std::string_view::npos;
  return fs::canonical(has_directory ? library_info.dli_fname : "/proc/self/exe", ignored).parent_path().parent_path() /
         "libexec" / "kiln-compile";
}

const fs::path worker_program = find_worker_program();

// Compilers read options from many environment variables, so a worker inherits only these.
std::vector<std::string> make_worker_environment(const fs::path& library_directory) {
  std::vector<std::string> variables = {"AMD_COMGR_CACHE=0", "CUDA_CACHE_DISABLE=1", "LC_ALL=C"};
  if (const char* path = std::getenv("PATH")) variables.push_back(fmt::format("PATH={}", path));
  std::string library_path = library_directory;
  if (const char* inherited = std::getenv("LD_LIBRARY_PATH"); inherited != nullptr && *inherited != '\0') {
    library_path += fmt::format("{}{}", library_path.empty() ? "" : ":", inherited);
  }
  if (!library_path.empty()) variables.push_back("LD_LIBRARY_PATH=" + library_path);
  return variables;
}

// The caller owns a compile's temporary directory, because a killed worker cannot remove it. Sets `path`, and returns a
// guard that removes the directory. Failure is not an error: NVRTC needs no directory, and other compilers report it.
auto create_temporary_directory(std::string& path) {
  const std::string parent = get_env("TMPDIR");
  path = fs::absolute(parent.empty() ? "/tmp" : parent) / "kiln-XXXXXX";
  const bool is_created = mkdtemp(path.data()) != nullptr;
  return boost::scope::scope_exit([&path, is_created] {
    std::error_code ignored;
    if (is_created) fs::remove_all(path, ignored);
  });
}

}  // namespace

class WorkerPool::Worker {
 public:
  Worker(const fs::path& library_directory, const fs::path& preloaded_library)
      : output_(memfd_create("kiln-compile", MFD_CLOEXEC)) {
    std::array<int, 2> socket_pair = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, socket_pair.data()) != 0)
      throw_error<CompileError>("cannot start a compile worker: {}", std::strerror(errno));
    socket_ = cache::FileDescriptor(socket_pair[0]);
    const cache::FileDescriptor worker_end(socket_pair[1]);
    // Duplicates above the worker's descriptors 0 to 3, so that one dup2 cannot clobber the source of another.
    const cache::FileDescriptor socket(fcntl(worker_end.get(), F_DUPFD_CLOEXEC, 10));
    const cache::FileDescriptor output(fcntl(output_.get(), F_DUPFD_CLOEXEC, 10));

    const auto pid =
        spawn_process({.arguments = {worker_program, preloaded_library},
                       .descriptors = {{output.get(), STDOUT_FILENO},
                                       {output.get(), STDERR_FILENO},
                                       {socket.get(), worker::kWorkerSocket}},
                       .environment = make_worker_environment(library_directory),
                       .creates_process_group = true});  // so that one signal also kills a compiler's children
    if (!pid)
      throw_error<CompileError>("cannot start the compile worker {}: {}", worker_program.string(),
                                pid.error().message());
    pid_ = *pid;
    reaper_ = std::jthread([this] { reap_process(); });
  }

  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() { stop(); }

  std::optional<CompileResult> send_request(const worker::CompileRequest& request, worker::Deadline deadline) const {
    if (!worker::send_message(socket_.get(), worker::encode_request(request))) return std::nullopt;
    return worker::receive_message(socket_.get(), deadline, CancellationScope::throw_if_cancelled)
        .transform(worker::decode_result);
  }

  WorkerFailure stop_and_diagnose(bool has_timed_out, std::chrono::milliseconds timeout) {
    stop();
    const std::string output = cache::read_file(output_, 16384).value_or("");
    if (has_timed_out)
      return {fmt::format("the compiler timed out after {} ms and was killed\n{}", timeout.count(), output)};
    if (!WIFSIGNALED(status_))
      return {fmt::format("the compiler exited with status {}\n{}", WEXITSTATUS(status_), output)};
    const int signal = WTERMSIG(status_);
    const bool is_crash = std::ranges::contains(std::array{SIGSEGV, SIGABRT, SIGILL, SIGBUS, SIGFPE, SIGTRAP}, signal);
    return {fmt::format("the compiler {} signal {} ({}){}\n{}", is_crash ? "crashed with" : "was terminated by", signal,
                        strsignal(signal), signal == SIGKILL ? ": the kernel sends SIGKILL when memory runs out" : "",
                        output),
            is_crash};
  }

 private:
  // An idle worker exits by itself, and would remain a zombie until the next compile.
  void reap_process() {
    siginfo_t info = {};
    int result = 0;
    do {
      result = waitid(P_PID, pid_, &info, WEXITED | WNOWAIT);
    } while (result != 0 && errno == EINTR);
    const std::lock_guard lock(mutex_);
    is_reaped_ = true;
    if (result != 0) return;  // the program ignores SIGCHLD, or has reaped it
    kill(-pid_, SIGKILL);     // kills its children; the zombie prevents reuse of the group ID
    waitpid(pid_, &status_, 0);
  }

  void stop() {
    if (const std::lock_guard lock(mutex_); !is_reaped_) kill(-pid_, SIGKILL);
    if (reaper_.joinable()) reaper_.join();
  }

  cache::FileDescriptor output_;
  cache::FileDescriptor socket_;
  pid_t pid_ = 0;
  std::mutex mutex_;
  bool is_reaped_ = false;
  int status_ = 0;
  std::jthread reaper_;
};

WorkerPool::WorkerPool(fs::path library_directory, fs::path preloaded_library)
    : library_directory_(std::move(library_directory)), preloaded_library_(std::move(preloaded_library)) {}
WorkerPool::~WorkerPool() = default;

std::expected<CompileResult, WorkerFailure> WorkerPool::send_request(worker::CompileRequest request,
                                                                     std::chrono::milliseconds timeout) const {
  std::unique_ptr<Worker> idle_worker;
  {
    std::unique_lock lock(state_->mutex);
    const auto has_capacity = [&] { return state_->busy_count < std::min<std::size_t>(get_usable_core_count(), 32); };
    while (!state_->worker_released.wait_for(lock, kCancellationPeriod, has_capacity)) {
      lock.unlock();
      CancellationScope::throw_if_cancelled();
      lock.lock();
    }
    ++state_->busy_count;
    if (!state_->idle_workers.empty()) {
      idle_worker = std::move(state_->idle_workers.back());
      state_->idle_workers.pop_back();
    }
  }
  BOOST_SCOPE_DEFER[&] {
    const std::lock_guard lock(state_->mutex);
    --state_->busy_count;
    if (idle_worker) state_->idle_workers.push_back(std::move(idle_worker));
    state_->worker_released.notify_one();
  };
  const auto directory_guard = create_temporary_directory(request.temporary_directory);
  while (true) {
    // On a failure or an exception, this worker is killed before its directory is removed.
    const bool is_new = !idle_worker;
    auto worker = is_new ? std::make_unique<Worker>(library_directory_, preloaded_library_) : std::move(idle_worker);
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    if (auto result = worker->send_request(request, deadline)) {
      idle_worker = std::move(worker);
      return std::move(*result);
    }
    const bool has_timed_out = std::chrono::steady_clock::now() >= deadline;
    // A reused worker may have exited while idle, so the request is retried on a new one.
    if (is_new || has_timed_out) return std::unexpected(worker->stop_and_diagnose(has_timed_out, timeout));
  }
}

}  // namespace kiln
