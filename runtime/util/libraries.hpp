// The search for vendor libraries, which are loaded on first use and never linked, and for programs.
#pragma once

#include <filesystem>
#include <string>

namespace kiln {

enum class Library { hip_runtime, hiprtc, comgr, nvrtc };

// Searches `preferred_directory`, the libraries that the process has loaded, LD_LIBRARY_PATH, ROCM_PATH or CUDA_HOME,
// KILN_LIBRARY_PATH, the vendor's installation and KILN_VENDOR_DIR, in this order. Returns an empty path if not found.
std::filesystem::path find_library(Library library, const std::filesystem::path& preferred_directory = {});

// Searches PATH unless `name` contains a slash. Returns an empty path if not found.
std::filesystem::path find_program(const std::string& name);

}  // namespace kiln
