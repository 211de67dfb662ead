// kiln-compile: handles compile requests from a socket until its idle timeout expires or its parent exits.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <span>
#include <thread>

#include "cache/files.hpp"
#include "runtime/jit/worker/disassembler.hpp"
#include "runtime/jit/worker/resources.hpp"
#include "runtime/jit/worker/rtc_api.hpp"
#include "runtime/jit/worker_protocol.hpp"
#include "runtime/util/process.hpp"
#include "runtime/util/shared_library.hpp"

namespace kiln::worker {
namespace {

namespace fs = std::filesystem;

constexpr auto kIdleTimeout = std::chrono::seconds(30);

// hipRTC or NVRTC, which have the same interface.
class Rtc {
 public:
  Rtc(const std::string& file, Backend backend) {
    const bool is_hip = backend == Backend::hiprtc;
    const SharedLibrary<CompileError> library(file, is_hip ? "hipRTC" : "NVRTC");
#define KILN_BIND(member, hip_name, cuda_name, ...) \
  member##_ = library.get_function<__VA_ARGS__>(is_hip ? #hip_name : #cuda_name);
    KILN_RTC_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
    if (backend != Backend::nvrtc_ptx) return;
#define KILN_BIND(member, name, ...) member##_ = library.get_function<__VA_ARGS__>(#name);
    KILN_PTX_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
  }

  [[nodiscard]] CompileResult compile(const std::string& source, std::span<const std::string> options) const {
    std::vector<const char*> pointers;
    for (const std::string& option : options) pointers.push_back(option.c_str());
    void* program = nullptr;
    if (create_program_(&program, source.c_str(), "kiln", 0, nullptr, nullptr) != 0)
      return {.log = "cannot create the compiler's program object"};
    const int status = compile_program_(program, static_cast<int>(pointers.size()), pointers.data());
    CompileResult result = {.log = read_output(program, get_log_size_, get_log_)};
    if (status == 0) result.code = read_output(program, get_code_size_, get_code_);
    result.log.resize(std::strlen(result.log.c_str()));
    if (status != 0 && result.log.empty())
      result.log = fmt::format("status {} with no log; check that TMPDIR is a writable directory", status);
    destroy_program_(&program);
    return result;
  }

 private:
  static std::string read_output(void* program, int (*get_size)(void*, std::size_t*), int (*get_bytes)(void*, char*)) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    if (size > 0) get_bytes(program, bytes.data());
    return bytes;
  }

#define KILN_DECLARE(member, hip_name, cuda_name, ...) std::add_pointer_t<__VA_ARGS__> member##_ = nullptr;
  KILN_RTC_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

CompileResult compile_with_hiprtc(const std::string& library, const std::string& source,
                                  std::vector<std::string> options) {
  constexpr std::string_view kNoHeader = "--hiprtc-no-builtin-header";
  const Rtc rtc(library, Backend::hiprtc);
  CompileResult result = rtc.compile(source, options);
  // Only some releases support the option. The source also compiles with the header, more slowly.
  if (result.code.empty() && result.log.contains(kNoHeader)) {
    std::erase(options, kNoHeader);
    result = rtc.compile(source, options);
  }
  return result;
}

CompileResult compile_with_command(const std::string& program, const std::string& source,
                                   std::vector<std::string> arguments) {
  const fs::path directory = fs::temp_directory_path();
  std::ofstream(directory / "kiln.cpp") << source;
  arguments.insert(arguments.begin(), program);
  arguments.insert(arguments.end(), {directory / "kiln.cpp", "-o", directory / "kiln.out"});
  const cache::FileDescriptor log(memfd_create("kiln-compile-log", MFD_CLOEXEC));
  const auto pid = spawn_process({.arguments = std::move(arguments),
                                  .descriptors = {{log.get(), STDOUT_FILENO}, {log.get(), STDERR_FILENO}},
                                  .working_directory = directory});  // a linker searches its working directory
  if (!pid) return {.log = pid.error().message()};
  int status = 0;
  waitpid(*pid, &status, 0);
  CompileResult result = {.log = cache::read_file(log).value_or("")};
  result.log += WIFSIGNALED(status) ? fmt::format("the compiler crashed: {}", strsignal(WTERMSIG(status)))
                                    : fmt::format("the compiler exited with status {}", WEXITSTATUS(status));
  if (status == 0) result.code = cache::read_file(directory / "kiln.out").value_or("");
  return result;
}

CompileResult handle_request(const CompileRequest& request) {
  const auto& [backend, compiler_path, source, options, temporary_directory] = request;
  try {
    if (backend == Backend::comgr_disassembler) return {disassemble(compiler_path, source, options.at(0))};
    CompileResult result = backend == Backend::command  ? compile_with_command(compiler_path, source, options)
                           : backend == Backend::hiprtc ? compile_with_hiprtc(compiler_path, source, options)
                                                        : Rtc(compiler_path, backend).compile(source, options);
    if (backend == Backend::nvrtc_ptx) {
      result.code.resize(std::strlen(result.code.c_str()));
    } else if (backend == Backend::nvrtc) {
      result.usage = parse_ptxas_usage(result.log);
    } else if (!result.code.empty() && options.back() != "-S") {
      result.usage = read_code_object_usage(result.code);
    }
    return result;
  } catch (const std::exception& error) {
    return {.log = error.what()};
  }
}

// The current request's directory for temporary files, which is also TMPDIR.
class RequestDirectory {
 public:
  void set_path(const std::string& path) {
    const std::lock_guard lock(mutex_);
    path_ = path;
    setenv("TMPDIR", path.c_str(), 1);
  }

  // After the rename, a running compiler cannot add files.
  void remove() {
    const std::lock_guard lock(mutex_);
    const std::string renamed = path_ + ".removed";
    std::error_code ignored;
    if (!path_.empty() && rename(path_.c_str(), renamed.c_str()) == 0) fs::remove_all(renamed, ignored);
  }

 private:
  std::mutex mutex_;
  std::string path_;
};

// An orphaned worker removes its files, and kills its process group. The parent's ID is polled too, because a forked
// child of the parent may keep the socket open.
[[noreturn]] void exit_when_orphaned(pid_t parent, RequestDirectory& directory) {
  pollfd caller = {kWorkerSocket, POLLRDHUP, 0};
  while (poll(&caller, 1, 500) <= 0 && getppid() == parent) continue;
  directory.remove();
  kill(0, SIGKILL);
  std::_Exit(1);
}

}  // namespace
}  // namespace kiln::worker

int main(int argc, char** argv) {
  using namespace kiln::worker;
  if (argc != 2 || fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC) != 0 || getpgrp() != getpid()) {
    std::fputs("kiln-compile is started by the Kiln library, and cannot be run directly\n", stderr);
    return 2;
  }
  for (const auto& entry : std::vector(std::filesystem::directory_iterator("/proc/self/fd"), {})) {
    if (const int descriptor = std::stoi(entry.path().filename()); descriptor > kWorkerSocket) close(descriptor);
  }
  std::signal(SIGCHLD, SIG_DFL);  // if the caller ignores SIGCHLD, a compiler's exit status would be lost
  RequestDirectory directory;
  std::thread(exit_when_orphaned, getppid(), std::ref(directory)).detach();
  if (*argv[1] != '\0' && kiln::open_shared_library(argv[1]) == nullptr) {
    std::fputs(dlerror(), stderr);
    return 1;
  }
  while (
      const auto request =
          receive_message(kWorkerSocket, std::chrono::steady_clock::now() + kIdleTimeout).transform(decode_request)) {
    directory.set_path(request->temporary_directory);
    if (!send_message(kWorkerSocket, encode_result(handle_request(*request)))) break;
  }
  directory.remove();
  std::_Exit(0);  // skips the compiler libraries' slow static destructors
}
