// What Kiln keeps on disk: compiled kernels and tuned tables. [Serving](serving.md) gives the formats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "kiln/compiler.hpp"

namespace kiln {

// A file of the kernel cache.
struct CacheEntry {
  std::filesystem::path file;
  std::uint64_t bytes = 0;
  bool is_intact = false;     // its checksum matches
  std::string instance = {};  // the instance string
};

// Reads and checks every entry of the writable cache.
KILN_API std::vector<CacheEntry> list_cache(const Options& options = {});

// Removes corrupt entries, then the least recently used until `bytes` are left. Returns the number removed.
KILN_API std::size_t prune_cache(const Options& options, std::uint64_t bytes);

// A line of a tuned table.
struct TunedEntry {
  std::string target;
  std::string problem;
  std::string config;
  double time_us = 0;
  double default_us = 0;  // of the untuned solution
};

// The entries in use: where tables repeat a target and problem, the one that takes precedence.
KILN_API std::vector<TunedEntry> list_tuned(const Options& options = {});

}  // namespace kiln
