#include "runtime/jit/toolchain.hpp"

#include <sys/stat.h>

#include "cache/store.hpp"
#include "common/tiling.hpp"
#include "runtime/util/environment.hpp"
#include "runtime/util/libraries.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;

using worker::Backend;

// hipRTC's version is a constant and its libraries have no build ID, so file metadata identifies a build.
std::string get_file_fingerprint(const fs::path& file) {
  std::error_code ignored;
  const fs::path canonical_path = fs::canonical(file, ignored);
  struct stat status = {};
  stat(canonical_path.c_str(), &status);
  return fmt::format("{} {} {}.{}\n", canonical_path.string(), status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

}  // namespace

// Floating-point contraction is disabled, so that the source, and not the optimiser, determines a result's bits.
std::vector<std::string> get_codegen_options(const Instance& instance) {
  const Target& target = instance.target();
  if (target.simulated)
    return {"-std=c++20",          "-O2", "-ffp-contract=off", "-fno-exceptions", "-fPIC", "-fvisibility=hidden",
            "-fcf-protection=none"};
  if (is_nvidia(target.arch)) {
    return {"-std=c++20", "-default-device", "--fmad=false",
            fmt::format("-arch={}{}", target.processor, target.arch == Arch::sm90 ? "a" : "")};
  }
  std::vector<std::string> options = {"-std=c++20", "-O3", "-ffp-contract=off", "--offload-arch=" + target.processor};
  if (!is_cdna(target.arch)) options.emplace_back("-mno-cumode");
  // Packed fp32 instructions cannot issue while an MFMA runs, and plain ones can.
  if (instance.traits().config.loop != Loop::depthwise) options.emplace_back("-fno-slp-vectorize");
  return options;
}

Toolchain::Tool Toolchain::find_tool(const Target& target, const Options& options) {
  if (target.simulated) {
    const std::string host_compiler = get_env("KILN_SIM_CXX");
    return {"host",
            Backend::command,
            find_program(host_compiler.empty() ? "c++" : host_compiler),
            {"-x", "c++", "-shared"},
            "sim needs a C++20 compiler: install g++, or set KILN_SIM_CXX"};
  }
  if (is_nvidia(target.arch)) {
    return {"nvrtc",
            Backend::nvrtc,
            find_library(Library::nvrtc),
            {"--ptxas-options=-v", "--diag-suppress=177"},
            "NVRTC (libnvrtc.so.12 or .13) was not found: install the CUDA toolkit, or set CUDA_HOME"};
  }
  std::vector<std::string> flags = {"-nogpuinc", "-nogpulib", "-nostdinc", "-fuse-cuid=none"};
  if (options.clang.empty()) {
    flags.emplace_back("--hiprtc-no-builtin-header");
    const fs::path hiprtc = find_library(Library::hiprtc);
    return {"hiprtc",
            Backend::hiprtc,
            hiprtc,
            flags,
            "hipRTC (libhiprtc.so.6 or .7) was not found: install ROCm, or set ROCM_PATH",
            find_library(Library::comgr, hiprtc.parent_path())};
  }
  flags.insert(flags.end(),
               {"-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-mcode-object-version=5"});
  return {"clang", Backend::command, find_program(options.clang), flags,
          fmt::format("the clang {:?} was not found", options.clang.string())};
}

Toolchain::Toolchain(const Target& target, const Options& options)
    : tool_(find_tool(target, options)),
      timeout_(options.compile_timeout),
      workers_(tool_.backend == Backend::command ? fs::path() : tool_.file.parent_path(), tool_.comgr) {
  std::string fingerprint = get_file_fingerprint(tool_.file);
  if (tool_.backend == Backend::hiprtc) {
    fingerprint += get_file_fingerprint(tool_.comgr);
    crash_hint_ = fmt::format(
        "hipRTC crashes if it does not support {}. Use a newer ROCm, or set KILN_CLANG to a clang.", target.processor);
  }
  for (const std::string& flag : tool_.flags) fingerprint += flag + '\n';
  cache_partition_ = tool_.name + '-' + cache::compute_digest(fingerprint).substr(0, 16);
}

CompileResult Toolchain::compile(const std::string& source, const std::vector<std::string>& options) const {
  return send_request(make_request(source, options));
}

std::string Toolchain::assembly(const Instance& instance) const {
  worker::CompileRequest request = make_request(instance.source(), get_codegen_options(instance));
  if (tool_.backend == Backend::hiprtc) {
    request = {Backend::comgr_disassembler, tool_.comgr, send_request(request).code, {instance.target().processor}};
  } else if (tool_.backend == Backend::nvrtc) {
    request.backend = Backend::nvrtc_ptx;
  } else {
    request.options.emplace_back("-S");
  }
  return send_request(std::move(request)).code;
}

worker::CompileRequest Toolchain::make_request(const std::string& source,
                                               const std::vector<std::string>& options) const {
  if (tool_.file.empty()) throw CompileError(tool_.install_hint);
  worker::CompileRequest request = {tool_.backend, tool_.file, source, tool_.flags};
  request.options.insert(request.options.end(), options.begin(), options.end());
  return request;
}

CompileResult Toolchain::send_request(worker::CompileRequest request) const {
  auto result = workers_.send_request(std::move(request), timeout_);
  if (!result) {
    const auto& [message, is_crash] = result.error();
    throw_error<CompileError>("{}: {}{}", tool_.file.string(), message, is_crash ? crash_hint_ : "");
  }
  if (result->code.empty()) throw_error<CompileError>("{} failed:\n{}", tool_.file.string(), result->log);
  return std::move(*result);
}

}  // namespace kiln
