// Finds an instance's code object in memory or on disk, or compiles it.
#pragma once

#include "cache/store.hpp"
#include "runtime/jit/toolchain.hpp"
#include "runtime/util/single_flight_cache.hpp"

namespace kiln {

class KernelCache {
 public:
  KernelCache(const Target& target, const Options& options);

  CodeObject build(const Instance& instance) const;
  [[nodiscard]] Counters get_counters() const;
  [[nodiscard]] const Toolchain& get_toolchain() const { return toolchain_; }

 private:
  [[nodiscard]] CodeObject load_or_compile(const Instance& instance) const;
  [[nodiscard]] std::optional<cache::Entry> find_on_disk(const std::string& key) const;
  [[nodiscard]] CodeObject compile(const Instance& instance, const std::string& source, const std::string& key) const;
  [[nodiscard]] std::filesystem::path store_blob(std::string_view partition, const std::string& key,
                                                 const std::string& blob) const;

  const Options& options_;
  Toolchain toolchain_;
  cache::Store store_;
  SingleFlightCache<CodeObject> binaries_;
  mutable std::atomic<std::uint64_t> memory_hits_ = 0;
  mutable std::atomic<std::uint64_t> disk_hits_ = 0;
  mutable std::atomic<std::uint64_t> compiles_ = 0;
  mutable std::atomic<double> compile_ms_ = 0;
};

}  // namespace kiln
