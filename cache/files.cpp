#include "cache/files.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/scope/scope_fail.hpp>
#include <utility>

#include "cache/file_lock.hpp"

namespace kiln::cache {

namespace fs = std::filesystem;

void throw_errno(const fs::path& file) { throw std::system_error(errno, std::generic_category(), file.string()); }

std::optional<std::string> read_file(const FileDescriptor& file, std::size_t max_bytes, std::size_t offset) {
  struct stat status = {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const auto size = static_cast<std::size_t>(status.st_size);
  std::string content(std::min(size - std::min(offset, size), max_bytes), '\0');
  for (std::size_t read_bytes = 0; read_bytes < content.size();) {
    const ssize_t count =
        pread(file.get(), &content[read_bytes], content.size() - read_bytes, static_cast<off_t>(offset + read_bytes));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return std::nullopt;
    read_bytes += count;
  }
  return content;
}

std::optional<std::string> read_file(const fs::path& file, std::size_t max_bytes) {
  return read_file(FileDescriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), max_bytes);
}

bool write_all(const FileDescriptor& file, std::string_view content) {
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (lseek(file.get(), 0, SEEK_CUR) + content.size() > limit.rlim_cur) {  // SIGXFSZ would terminate the process
    errno = EFBIG;
    return false;
  }
  while (!content.empty()) {
    const ssize_t count = write(file.get(), content.data(), content.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    content.remove_prefix(count);
  }
  return true;
}

void write_file_atomically(const fs::path& file, std::string_view content) {
  std::string temporary_path = file.string() + ".XXXXXX";
  const FileDescriptor temporary_file(mkostemp(temporary_path.data(), O_CLOEXEC));
  if (temporary_file.get() < 0) throw_errno(file);
  const boost::scope::scope_fail remove_temporary([&] { unlink(temporary_path.c_str()); });
  // The directory's mode restricts access. A copy of the directory must be readable by any user.
  if (!write_all(temporary_file, content) || fchmod(temporary_file.get(), 0644) != 0 ||
      rename(temporary_path.c_str(), file.c_str()) != 0)
    throw_errno(file);
}

AppendFile::AppendFile(fs::path file)
    : path_(std::move(file)), file_(open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644)) {
  struct stat status = {};
  if (file_.get() < 0 || fstat(file_.get(), &status) != 0) throw_errno(path_);
  if (!S_ISREG(status.st_mode))
    throw std::system_error(std::make_error_code(std::errc::not_supported), path_.string() + " is not a regular file");
  lock_error_ = lock_file(file_, std::chrono::seconds(10));
}

std::string AppendFile::read(std::size_t max_bytes, std::size_t offset) const {
  auto content = read_file(file_, max_bytes, offset);
  if (!content) throw_errno(path_);
  return std::move(*content);
}

void AppendFile::append(std::string_view lines) const {
  const off_t end = lseek(file_.get(), 0, SEEK_END);
  const bool lacks_newline = end > 0 && read(1, end - 1) != "\n";
  const std::string text = (lacks_newline ? "\n" : "") + std::string(lines);
  if (write_all(file_, text) && (fsync(file_.get()) == 0 || errno == EINVAL)) return;
  const int error = errno;
  // A partial line is removed, unless another writer's lines may follow it.
  if (!lock_error_ && text.starts_with(read(text.size() + 1, end))) std::ignore = ftruncate(file_.get(), end);
  errno = error;
  throw_errno(path_);
}

}  // namespace kiln::cache
