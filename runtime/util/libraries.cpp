#include "runtime/util/libraries.hpp"

#include <glob.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime/util/environment.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;

struct LibraryName {
  std::string_view stem;
  std::array<std::string_view, 2> versions;  // newest first
};

constexpr LibraryName get_library_name(Library library) {
  switch (library) {
    case Library::hip_runtime: return {"libamdhip64.so", {".7", ".6"}};
    case Library::hiprtc: return {"libhiprtc.so", {".7", ".6"}};
    case Library::comgr: return {"libamd_comgr.so", {".3", ".2"}};
    case Library::nvrtc: return {"libnvrtc.so", {".13", ".12"}};
  }
  std::unreachable();
}

// PyTorch's wheels ship these under unversioned names, so the match is on the stem.
fs::path find_loaded_library(Library library) {
  struct Search {
    std::string_view stem;
    fs::path result;
  } search = {get_library_name(library).stem, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* context) {
        auto& search = *static_cast<Search*>(context);
        const std::string_view path = object->dlpi_name;
        if (path.substr(path.rfind('/') + 1).starts_with(search.stem)) search.result = path;
        return int{!search.result.empty()};
      },
      &search);
  return search.result;
}

std::vector<fs::path> list_search_directories(Library library) {
  std::vector<fs::path> directories = get_env_paths("LD_LIBRARY_PATH");
  const bool is_nvrtc = library == Library::nvrtc;
  for (const fs::path& root : get_env_paths(is_nvrtc ? "CUDA_HOME" : "ROCM_PATH"))
    directories.insert(directories.end(), {root / "lib64", root / "lib"});
  std::ranges::move(get_env_paths("KILN_LIBRARY_PATH"), std::back_inserter(directories));
  directories.emplace_back(is_nvrtc ? "/usr/local/cuda/lib64" : "/opt/rocm/lib");
  // From ROCm 7.14, only the meta package creates /opt/rocm/lib.
  if (glob_t matches = {}; !is_nvrtc && glob("/opt/rocm/core-*/lib", 0, nullptr, &matches) == 0) {
    std::vector<fs::path> releases(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    globfree(&matches);
    std::ranges::sort(releases,
                      [](const fs::path& x, const fs::path& y) { return strverscmp(x.c_str(), y.c_str()) > 0; });
    std::ranges::move(releases, std::back_inserter(directories));
  }
  directories.insert(directories.end(), {"/usr/lib/x86_64-linux-gnu", "/usr/lib64", KILN_VENDOR_DIR});
  return directories;
}

// PyTorch's wheels have only unversioned names. A development link to a release that Kiln does not support is skipped.
fs::path find_in_directory(const LibraryName& name, const fs::path& directory) {
  std::error_code ignored;
  if (directory.empty()) return {};
  for (const std::string_view version : name.versions) {
    fs::path file = directory / (std::string(name.stem) += version);
    if (fs::exists(file, ignored)) return file;
  }
  fs::path file = directory / name.stem;
  const std::string real_name = fs::canonical(file, ignored).filename();
  const auto is_version = [&](std::string_view version) {
    return real_name.starts_with(std::string(name.stem) += version);
  };
  return real_name == name.stem || std::ranges::any_of(name.versions, is_version) ? file : fs::path();
}

}  // namespace

fs::path find_library(Library library, const fs::path& preferred_directory) {
  const LibraryName name = get_library_name(library);
  if (fs::path file = find_in_directory(name, preferred_directory); !file.empty()) return file;
  if (fs::path loaded = find_loaded_library(library); !loaded.empty()) return loaded;
  std::vector<fs::path> candidates = list_search_directories(library);
  // hipRTC must come from the same release as the runtime that loads its code objects.
  if (library == Library::hiprtc)
    candidates.insert(candidates.begin(), find_loaded_library(Library::hip_runtime).parent_path());
  for (const fs::path& directory : candidates) {
    if (fs::path file = find_in_directory(name, directory); !file.empty()) return file;
  }
  return {};
}

fs::path find_program(const std::string& name) {
  const auto is_executable = [](const fs::path& file) { return access(file.c_str(), X_OK) == 0; };
  if (name.contains('/')) return is_executable(name) ? fs::absolute(name) : fs::path();
  for (const fs::path& directory : get_env_paths("PATH")) {
    if (is_executable(directory / name)) return fs::absolute(directory / name);
  }
  return {};
}

}  // namespace kiln
