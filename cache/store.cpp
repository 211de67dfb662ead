#include "cache/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace kiln::cache {
namespace {

constexpr std::string_view kKernelDirectory = "kernels";
constexpr std::string_view kEntrySuffix = ".kiln";

namespace fs = std::filesystem;

struct Header {
  std::array<char, 8> magic;
  std::uint64_t length;
  std::uint64_t checksum;

  bool operator==(const Header&) const = default;
};

// The key seeds the checksum, so an entry that is stored under another key is corrupt too.
Header make_header(std::string_view key, std::string_view blob) {
  return {{'k', 'i', 'l', 'n', 'b', 'l', 'b', '1'},
          blob.size(),
          XXH3_64bits_withSeed(blob.data(), blob.size(), XXH3_64bits(key.data(), key.size()))};
}

std::optional<std::string> extract_blob(std::optional<std::string> content, std::string_view key) {
  if (!content || content->size() < sizeof(Header)) return std::nullopt;
  Header stored_header{};
  std::memcpy(&stored_header, content->data(), sizeof(stored_header));
  content->erase(0, sizeof(stored_header));
  return stored_header == make_header(key, *content) ? content : std::nullopt;
}

std::string make_hex_pattern(int digit_count) {
  std::string pattern;
  for (int i = 0; i < digit_count; ++i) pattern += "[0123456789abcdef]";
  return pattern;
}

// The sorted entries of `directory` whose names match the glob `pattern`. A missing directory is not an error.
std::vector<fs::path> list_matching_paths(const fs::path& directory, const std::string& pattern,
                                          std::error_code* error_out = nullptr) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(directory, error); !error && it != fs::directory_iterator(); it.increment(error)) {
    if (fnmatch(pattern.c_str(), it->path().filename().c_str(), 0) == 0) paths.push_back(it->path());
  }
  if (error_out != nullptr && error && error != std::errc::no_such_file_or_directory) *error_out = error;
  std::ranges::sort(paths);
  return paths;
}

std::vector<fs::path> list_partitions(const fs::path& root, std::error_code* error = nullptr) {
  return list_matching_paths(root, "[a-z]*-" + make_hex_pattern(16), error);
}

std::vector<fs::path> list_files(const fs::path& root, std::string_view suffix_pattern,
                                 std::error_code* error = nullptr) {
  std::vector<fs::path> paths;
  for (const fs::path& partition : list_partitions(root, error))
    std::ranges::move(list_matching_paths(partition, make_hex_pattern(32) += suffix_pattern, error),
                      std::back_inserter(paths));
  return paths;
}

// The group bits also reflect the permissions that an ACL grants to named users.
bool is_writable_by_others(const struct stat& status) {
  return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 || (status.st_uid != geteuid() && status.st_uid != 0);
}

bool is_private_cache(const fs::path& directory) {
  std::vector<fs::path> paths = list_partitions(directory / kKernelDirectory);
  paths.insert(paths.end(), {directory, directory / kKernelDirectory});
  return std::ranges::none_of(paths, [](const fs::path& path) {
    struct stat status = {};
    return stat(path.c_str(), &status) == 0 && is_writable_by_others(status);
  });
}

// Checks the open descriptor and not the path, which another process could replace after the check.
FileDescriptor open_trusted(int directory, const fs::path& name) {
  FileDescriptor file(openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  return fstat(file.get(), &status) == 0 && !is_writable_by_others(status) ? std::move(file) : FileDescriptor();
}

}  // namespace

// The total size of all entries, so that put() need not scan the store. It is locked for the lifetime of this object.
class Store::SizeFile {
 public:
  explicit SizeFile(const fs::path& root)
      : file_(open((root / ".kiln-size").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644)) {
    if (file_.get() < 0) throw_errno(root);
    std::ignore = lock_file(file_, std::chrono::seconds(2));  // the next scan corrects a lost update
  }

  [[nodiscard]] std::optional<std::uint64_t> read() const {
    std::uint64_t bytes = 0;
    return pread(file_.get(), &bytes, sizeof(bytes), 0) == sizeof(bytes) ? std::optional(bytes) : std::nullopt;
  }

  void write(std::uint64_t bytes) const {
    lseek(file_.get(), 0, SEEK_SET);
    write_all(file_, {reinterpret_cast<const char*>(&bytes), sizeof(bytes)});
  }

 private:
  FileDescriptor file_;
};

std::string compute_digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

fs::path find_private_directory(const fs::path& directory) {
  if (directory.empty()) return {};
  fs::path base_directory = directory.has_filename() ? directory : directory.parent_path();
  if (is_private_cache(base_directory)) return base_directory;
  fs::path private_directory = base_directory / fmt::format("kiln-{}", geteuid());
  std::error_code ignored;
  return !fs::is_symlink(private_directory, ignored) && is_private_cache(private_directory) ? private_directory
                                                                                            : fs::path();
}

fs::path make_private_directory(const fs::path& directory) {
  fs::path private_directory = find_private_directory(directory);
  std::error_code error;
  if (private_directory.empty() || fs::is_directory(private_directory, error)) return private_directory;
  fs::create_directories(private_directory.parent_path(), error);
  mkdir(private_directory.c_str(), 0700);
  return fs::is_directory(private_directory, error) && is_private_cache(private_directory) ? private_directory
                                                                                           : fs::path();
}

std::vector<fs::path> list_user_directories(const fs::path& directory) {
  std::vector<fs::path> paths = list_matching_paths(directory, "kiln-[0-9]*");
  paths.insert(paths.begin(), directory);
  return paths;
}

Store::Store(const fs::path& directory) : root_(directory.empty() ? directory : directory / kKernelDirectory) {}

fs::path Store::get_entry_path(std::string_view partition, std::string_view key) const {
  return root_ / partition / fmt::format("{}{}", key, kEntrySuffix);
}

void Store::make_partition(std::string_view partition) const {
  if (root_.empty()) {
    throw std::system_error(std::make_error_code(std::errc::permission_denied),
                            "there is no cache directory that only this user can write");
  }
  for (const fs::path& directory : {root_, root_ / partition}) {
    // The cache directory's mode controls read access, regardless of the umask.
    if (mkdir(directory.c_str(), 0755) == 0) chmod(directory.c_str(), 0755);
  }
}

std::optional<std::string> Store::read(const fs::path& file) {
  return extract_blob(read_file(file), file.stem().native());
}

std::string Store::read_first_line(const fs::path& file) {
  std::string prefix = read_file(file, 2048).value_or("");
  prefix.erase(0, sizeof(Header));
  return prefix.substr(0, prefix.find('\n'));
}

std::optional<Entry> Store::get(std::string_view partition, std::string_view key) const {
  const fs::path path = get_entry_path(partition, key);
  const FileDescriptor root = open_trusted(AT_FDCWD, root_);
  const FileDescriptor directory = open_trusted(root.get(), partition);
  const FileDescriptor file = open_trusted(directory.get(), path.filename());
  auto blob = extract_blob(read_file(file), key);
  if (!blob) return std::nullopt;
  futimens(file.get(), nullptr);
  return Entry{path, std::move(*blob)};
}

std::optional<Entry> Store::get_from_any_partition(std::string_view preferred_partition, std::string_view key) const {
  std::vector<fs::path> partitions = list_partitions(root_);
  std::ranges::stable_partition(partitions,
                                [&](const fs::path& path) { return path.filename() == preferred_partition; });
  for (const fs::path& partition : partitions) {
    const fs::path file = get_entry_path(partition.filename().native(), key);
    if (auto blob = read(file)) return Entry{file, std::move(*blob)};
  }
  return std::nullopt;
}

fs::path Store::put(std::string_view partition, std::string_view key, std::string_view blob,
                    std::uint64_t limit_bytes) const {
  make_partition(partition);
  const Header header = make_header(key, blob);
  std::string content(reinterpret_cast<const char*>(&header), sizeof(header));
  content += blob;
  {
    const SizeFile size_file(root_);
    const std::optional<std::uint64_t> total_bytes = size_file.read();
    if (!total_bytes || *total_bytes > limit_bytes || content.size() > limit_bytes - *total_bytes) {
      // Evicting to 7/8 of the limit makes scans rare.
      const std::uint64_t capacity = total_bytes ? limit_bytes - limit_bytes / 8 : limit_bytes;
      evict(capacity - std::min<std::uint64_t>(capacity, content.size()), size_file);
    }
    size_file.write(size_file.read().value_or(0) + content.size());
  }
  fs::path file = get_entry_path(partition, key);
  write_file_atomically(file, content);
  return file;
}

std::unique_ptr<CompileLock> Store::lock_entry(std::string_view partition, std::string_view key,
                                               std::chrono::milliseconds timeout,
                                               const std::function<void()>& on_wait) const {
  if (root_.empty()) return nullptr;
  make_partition(partition);
  return std::make_unique<CompileLock>(get_entry_path(partition, key).replace_extension(".lock"), timeout, on_wait);
}

std::vector<fs::path> Store::list_entries(std::error_code* error) const {
  return list_files(root_, kEntrySuffix, error);
}

std::size_t Store::evict(std::uint64_t max_bytes) const {
  return list_partitions(root_).empty() ? 0 : evict(max_bytes, SizeFile(root_));
}

std::size_t Store::evict(std::uint64_t max_bytes, const SizeFile& size_file) const {
  struct Candidate {
    std::pair<time_t, long> last_use;
    std::uint64_t size;
    fs::path file;
  };
  struct stat status = {};
  const auto is_regular = [&](const fs::path& file) {
    return lstat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  };
  for (const char* stale_file_suffix : {".kiln.??????", ".lock"}) {
    for (const fs::path& file : list_files(root_, stale_file_suffix)) {
      if (is_regular(file) && status.st_mtime < time(nullptr) - 3600) unlink(file.c_str());
    }
  }
  std::vector<Candidate> candidates;
  std::uint64_t total_bytes = 0;
  for (fs::path& file : list_entries()) {
    if (!is_regular(file)) continue;
    total_bytes += status.st_size;
    candidates.push_back(
        {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, static_cast<std::uint64_t>(status.st_size), std::move(file)});
  }
  std::ranges::sort(candidates, {}, &Candidate::last_use);
  std::size_t removed_count = 0;
  for (const Candidate& candidate : candidates) {
    if (total_bytes <= max_bytes || unlink(candidate.file.c_str()) != 0) continue;
    total_bytes -= candidate.size;
    ++removed_count;
  }
  size_file.write(total_bytes);
  return removed_count;
}

}  // namespace kiln::cache
