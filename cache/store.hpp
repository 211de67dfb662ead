// The checksummed blobs of a cache directory, as kernels/PARTITION/KEY.kiln. A corrupt entry is a miss.
// A partition is named NAME-HASH, with 16 hexadecimal digits, and a key has 32. No other file is listed or removed.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cache/file_lock.hpp"

namespace kiln::cache {

// 128 bits of xxHash, as 32 hexadecimal digits.
std::string compute_digest(std::string_view bytes);

// Returns `directory` if no other user can write it, else its subdirectory kiln-UID if that is private, else an empty
// path. The result may not exist yet.
std::filesystem::path find_private_directory(const std::filesystem::path& directory);

// Like find_private_directory, but creates a missing directory with mode 700.
std::filesystem::path make_private_directory(const std::filesystem::path& directory);

// `directory`, and then the kiln-UID subdirectories of all users.
std::vector<std::filesystem::path> list_user_directories(const std::filesystem::path& directory);

struct Entry {
  std::filesystem::path file;
  std::string blob;
};

class Store {
 public:
  static constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 62;

  // With an empty `directory`, the store is always empty.
  explicit Store(const std::filesystem::path& directory);

  // Returns only an entry that no other user can have written, and marks it as recently used.
  [[nodiscard]] std::optional<Entry> get(std::string_view partition, std::string_view key) const;

  // For a trusted store. Writes nothing, and searches `preferred_partition` first.
  [[nodiscard]] std::optional<Entry> get_from_any_partition(std::string_view preferred_partition,
                                                            std::string_view key) const;

  // Returns the entry's path, or throws std::system_error. If the store would exceed `limit_bytes`, the least recently
  // used entries are evicted.
  std::filesystem::path put(std::string_view partition, std::string_view key, std::string_view blob,
                            std::uint64_t limit_bytes) const;

  // Returns null if the store has no directory.
  [[nodiscard]] std::unique_ptr<CompileLock> lock_entry(std::string_view partition, std::string_view key,
                                                        std::chrono::milliseconds timeout,
                                                        const std::function<void()>& on_wait) const;

  // Sets `error` if a directory of the store cannot be read.
  [[nodiscard]] std::vector<std::filesystem::path> list_entries(std::error_code* error = nullptr) const;

  // The blob of an entry, if it is intact and stored under its own key.
  static std::optional<std::string> read(const std::filesystem::path& file);

  // The first line of an entry's blob. The checksum is not verified.
  static std::string read_first_line(const std::filesystem::path& file);

  // Evicts the least recently used entries until at most `max_bytes` remain, and returns their count.
  std::size_t evict(std::uint64_t max_bytes) const;

 private:
  class SizeFile;

  [[nodiscard]] std::filesystem::path get_entry_path(std::string_view partition, std::string_view key) const;
  void make_partition(std::string_view partition) const;
  std::size_t evict(std::uint64_t max_bytes, const SizeFile& size_file) const;

  std::filesystem::path root_;
};

}  // namespace kiln::cache
