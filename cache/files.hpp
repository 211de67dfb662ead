// File operations that stay correct when processes race or are killed. They throw std::system_error.
#pragma once

#include <boost/scope/unique_fd.hpp>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace kiln::cache {

using FileDescriptor = boost::scope::unique_fd;

[[noreturn]] void throw_errno(const std::filesystem::path& file);

// Returns nullopt unless `file` is a readable regular file.
std::optional<std::string> read_file(const FileDescriptor& file, std::size_t max_bytes = SIZE_MAX,
                                     std::size_t offset = 0);
std::optional<std::string> read_file(const std::filesystem::path& file, std::size_t max_bytes = SIZE_MAX);

// Returns false, with errno set, on a failure. A file size limit is such a failure, and raises no signal.
bool write_all(const FileDescriptor& file, std::string_view content);

// Writes a temporary file and renames it, so that readers see the old content or all of the new.
void write_file_atomically(const std::filesystem::path& file, std::string_view content);

// A text file that several processes append to. It is locked for the lifetime of this object.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path file);

  // Set if the lock was not acquired. Appends from several hosts may then overwrite each other.
  [[nodiscard]] std::error_code get_lock_error() const { return lock_error_; }

  [[nodiscard]] std::string read(std::size_t max_bytes, std::size_t offset = 0) const;

  // Appends all of `lines` or nothing, and syncs the file.
  void append(std::string_view lines) const;

 private:
  std::filesystem::path path_;
  FileDescriptor file_;
  std::error_code lock_error_;
};

}  // namespace kiln::cache
