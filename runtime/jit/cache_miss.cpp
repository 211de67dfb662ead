#include "runtime/jit/cache_miss.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cstring>

#include "cache/store.hpp"
#include "runtime/util/strings.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;

std::string explain_unused_entry(const fs::path& file, std::string_view partition) {
  if (access(file.c_str(), R_OK) != 0) return fmt::format("{} cannot be read: {}", file.string(), std::strerror(errno));
  if (!cache::Store::read(file)) return file.string() + " is corrupt";
  const char* cause =
      file.parent_path().filename() == partition ? "another user could have written" : "another compiler built";
  return fmt::format("{} {}; add its cache to KILN_PREBUILT_DIR to use it", cause, file.string());
}

// Finds the cached instance string with the fewest differences. A problem field weighs more than all config fields.
class NearestInstance {
 public:
  explicit NearestInstance(const std::string& instance) : tokens_(split_tokens(instance)) {}

  void add_instance(const std::string& cached_instance) {
    const auto cached_tokens = split_tokens(cached_instance);
    if (cached_tokens.size() != tokens_.size()) return;
    std::vector<std::string> differences;
    std::size_t distance = 0;
    bool is_config = false;
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      is_config = is_config || tokens_[i].starts_with("loop=");
      if (tokens_[i] == cached_tokens[i]) continue;
      differences.push_back(fmt::format("{} for {}", cached_tokens[i], tokens_[i]));
      distance += is_config ? 1 : tokens_.size();
    }
    if (distance < distance_) std::tie(distance_, differences_) = std::pair(distance, differences);
  }

  [[nodiscard]] std::string describe_differences() const {
    if (distance_ == SIZE_MAX) return "the caches contain no kernel for this operation";
    if (distance_ == 0) return "another version of Kiln built this instance; build it again";
    return fmt::format(
        "the nearest cached kernel has {}{}", fmt::join(differences_, ", "),
        distance_ < tokens_.size() ? "; it was built for other sizes, another GPU model or other tuned tables" : "");
  }

 private:
  std::vector<std::string_view> tokens_;
  std::size_t distance_ = SIZE_MAX;
  std::vector<std::string> differences_;
};

}  // namespace

std::string explain_cache_miss(const Options& options, std::string_view partition, std::string_view key,
                               const std::string& instance) {
  std::vector<std::string> causes;
  NearestInstance nearest(instance);
  std::vector<fs::path> roots = options.prebuilt_dirs;
  for (const fs::path& root : roots) {
    if (access(root.c_str(), F_OK) != 0)
      causes.push_back(fmt::format("the prebuilt cache {} cannot be read: {}", root.string(), std::strerror(errno)));
  }
  if (!options.cache_dir.empty()) roots.push_back(options.cache_dir);
  for (const fs::path& root : roots) {
    for (const fs::path& directory : cache::list_user_directories(root)) {
      std::error_code error;
      for (const fs::path& file : cache::Store(directory).list_entries(&error)) {
        if (file.stem() == key) return explain_unused_entry(file, partition);
        nearest.add_instance(cache::Store::read_first_line(file));
      }
      if (error) causes.push_back(fmt::format("{} cannot be read: {}", directory.string(), error.message()));
    }
  }
  causes.push_back(nearest.describe_differences());
  return fmt::format("{}", fmt::join(causes, "; "));
}

}  // namespace kiln
