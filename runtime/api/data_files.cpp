#include "runtime/api/data_files.hpp"

#include <algorithm>

#include "cache/store.hpp"

namespace kiln {

namespace fs = std::filesystem;

std::vector<fs::path> list_data_files(const Options& options, std::string_view name) {
  std::vector<fs::path> directories = {cache::find_private_directory(options.cache_dir)};
  std::error_code ignored;
  if (!fs::equivalent(directories.front(), options.cache_dir, ignored)) directories.push_back(options.cache_dir);
  for (const fs::path& prebuilt : options.prebuilt_dirs)
    std::ranges::move(cache::list_user_directories(prebuilt), std::back_inserter(directories));
  std::vector<fs::path> files;
  for (const fs::path& directory : directories) {
    if (!directory.empty() && fs::exists(directory / name, ignored)) files.push_back(directory / name);
  }
  return files;
}

void make_data_file_readable(const fs::path& file) {
  std::error_code ignored;
  fs::permissions(file, fs::perms::group_read | fs::perms::others_read, fs::perm_options::add, ignored);
}

}  // namespace kiln
