// Preloaded to replace two system calls. MOCK_FILES lists the files of /dev that exist, and MOCK_DENIED_FILES those
// without permissions. With MOCK_NO_LOCKS, record locks fail as on some network file systems.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

namespace {

bool is_listed(const char* variable, const char* file) {
  const char* files = std::getenv(variable);
  return files != nullptr && std::strstr(files, file) != nullptr;
}

int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace

extern "C" int access(const char* file, int mode) noexcept {
  if (std::strncmp(file, "/dev/", 5) != 0) return static_cast<int>(syscall(SYS_access, file, mode));
  if (is_listed("MOCK_DENIED_FILES", file)) return mode == F_OK ? 0 : fail_with(EACCES);
  return is_listed("MOCK_FILES", file) ? 0 : fail_with(ENOENT);
}

extern "C" int fcntl(int descriptor, int command, ...) {
  if (command == F_SETLK && std::getenv("MOCK_NO_LOCKS") != nullptr) return fail_with(ENOLCK);
  va_list arguments;
  va_start(arguments, command);
  const long argument = va_arg(arguments, long);
  va_end(arguments);
  return static_cast<int>(syscall(SYS_fcntl, descriptor, command, argument));
}
