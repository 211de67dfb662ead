// The compiler for a target: hipRTC or a specified clang, NVRTC, or the host compiler for sim.
#pragma once

#include "kiln/compiler.hpp"
#include "runtime/jit/worker_pool.hpp"

namespace kiln {

// The options that affect code generation, for any compiler. They are part of the cache key.
std::vector<std::string> get_codegen_options(const Instance& instance);

class Toolchain {
 public:
  Toolchain(const Target& target, const Options& options);

  // The cache partition of this compiler build. It is derived without running the compiler.
  [[nodiscard]] const std::string& get_cache_partition() const { return cache_partition_; }

  [[nodiscard]] CompileResult compile(const std::string& source, const std::vector<std::string>& options) const;

  // Returns the assembly of `instance`; for NVIDIA, the PTX.
  [[nodiscard]] std::string assembly(const Instance& instance) const;

 private:
  struct Tool {
    std::string name;
    worker::Backend backend;
    std::filesystem::path file;  // empty if the compiler was not found
    std::vector<std::string> flags;
    std::string install_hint;
    std::filesystem::path comgr = {};  // only for hipRTC
  };

  static Tool find_tool(const Target& target, const Options& options);

  [[nodiscard]] worker::CompileRequest make_request(const std::string& source,
                                                    const std::vector<std::string>& options) const;
  [[nodiscard]] CompileResult send_request(worker::CompileRequest request) const;

  Tool tool_;
  std::string cache_partition_;
  std::string crash_hint_;
  std::chrono::milliseconds timeout_;
  WorkerPool workers_;
};

}  // namespace kiln
