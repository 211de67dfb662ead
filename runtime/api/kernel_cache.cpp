#include "runtime/api/kernel_cache.hpp"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include "kiln/cache.hpp"
#include "runtime/jit/cache_miss.hpp"
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/util/log.hpp"
#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;

fs::path open_cache_directory(const Options& options) {
  fs::path directory = cache::make_private_directory(options.cache_dir);
  // In a prebuilt cache, the per-user subdirectory must be readable by all users who can read its parent.
  if (options.builds_prebuilt_cache && !directory.empty() && !fs::equivalent(directory, options.cache_dir))
    chmod(directory.c_str(), 0755);
  return directory;
}

cache::Store find_existing_store(const Options& options) {
  std::error_code ignored;
  if (has_explicit_cache_directory(options) && !fs::is_directory(apply_environment(options).cache_dir, ignored))
    throw_error("the cache directory {} does not exist", apply_environment(options).cache_dir.string());
  return cache::Store(cache::find_private_directory(apply_environment(options).cache_dir));
}

// A blob is a line with the instance string, a line with the register and spill counts, and the code object.
std::string serialize_blob(const std::string& instance, const CompileResult& compiled) {
  return fmt::format("{}\n{} {}\n{}", instance, compiled.usage.register_count, compiled.usage.spill_count,
                     compiled.code);
}

CompileResult parse_blob(std::string_view blob) {
  blob.remove_prefix(blob.find('\n') + 1);
  const auto counts = split(blob.substr(0, blob.find('\n')), " ");
  return {.code = std::string(blob.substr(blob.find('\n') + 1)),
          .usage = {parse_number<int>(counts.front()).value_or(0), parse_number<int>(counts.back()).value_or(0)}};
}

CodeObject make_binary(const Instance& instance, CompileResult compiled) {
  const KernelTraits& traits = instance.traits();
  const auto [thread_count, lds_bytes] = get_kernel_family(traits.config.loop).get_workgroup_size(traits);
  const ResourceUsage resources = {
      compiled.usage.register_count, compiled.usage.spill_count, lds_bytes,
      GpuModel(instance.target()).get_max_active_workgroups(thread_count, compiled.usage.register_count, lds_bytes)};
  return {std::make_shared<const std::string>(std::move(compiled.code)), resources};
}

}  // namespace

KernelCache::KernelCache(const Target& target, const Options& options)
    : options_(options), toolchain_(target, options), store_(open_cache_directory(options)) {
  for (const fs::path& directory : options.prebuilt_dirs) {
    std::error_code error;
    if (const fs::directory_iterator listing(directory, error); error)
      log_warning(options,
                  fmt::format("the prebuilt cache {} cannot be read: {}", directory.string(), error.message()));
  }
}

Counters KernelCache::get_counters() const { return {memory_hits_, disk_hits_, compiles_, compile_ms_}; }

CodeObject KernelCache::build(const Instance& instance) const {
  bool is_miss = false;
  CodeObject binary = binaries_.get(instance.string(), [&] {
    is_miss = true;
    return load_or_compile(instance);
  });
  if (!is_miss) {
    ++memory_hits_;
    binary.cache_status = CacheStatus::memory;
    binary.compile_ms = 0;
  }
  return binary;
}

fs::path KernelCache::store_blob(std::string_view partition, const std::string& key, const std::string& blob) const {
  try {
    return store_.put(partition, key, blob,
                      options_.builds_prebuilt_cache ? cache::Store::kNoLimit : options_.cache_limit_mb << 20);
  } catch (const std::system_error& error) {
    log_message(options_, fmt::format("the kernel is cached only in memory: {}", error.what()));
    return {};
  }
}

std::optional<cache::Entry> KernelCache::find_on_disk(const std::string& key) const {
  if (auto entry = store_.get(toolchain_.get_cache_partition(), key)) return entry;
  for (const fs::path& prebuilt : options_.prebuilt_dirs) {
    for (const fs::path& directory : cache::list_user_directories(prebuilt)) {
      auto entry = cache::Store(directory).get_from_any_partition(toolchain_.get_cache_partition(), key);
      if (!entry) continue;
      // A prebuilt cache must not depend on the prebuilt caches that were in use when it was built.
      if (options_.builds_prebuilt_cache)
        entry->file = store_blob(entry->file.parent_path().filename().native(), key, entry->blob);
      return entry;
    }
  }
  return std::nullopt;
}

CodeObject KernelCache::load_or_compile(const Instance& instance) const {
  const std::string instance_string = instance.string();
  const std::string source = instance.source();
  const std::string key = cache::compute_digest(fmt::format(
      "{}\n{}\n{}", instance_string, fmt::join(get_codegen_options(instance), " "), cache::compute_digest(source)));

  std::unique_ptr<cache::CompileLock> lock;
  auto entry = find_on_disk(key);
  if (!entry && !options_.no_compile) {
    lock = store_.lock_entry(toolchain_.get_cache_partition(), key, options_.compile_timeout,
                             CancellationScope::throw_if_cancelled);
    if (lock && lock->has_timed_out())
      log_warning(options_, "timed out waiting for another process to compile a kernel; compiling it in this process");
    entry = store_.get(toolchain_.get_cache_partition(), key);  // another process may have compiled it meanwhile
  }
  if (entry) {
    ++disk_hits_;
    CodeObject binary = make_binary(instance, parse_blob(entry->blob));
    return {binary.code, binary.resources, key, entry->file, CacheStatus::disk, 0};
  }
  const auto explain_miss = [&] {
    return "no cache contains the kernel: " +
           explain_cache_miss(options_, toolchain_.get_cache_partition(), key, instance_string);
  };
  if (options_.no_compile)
    throw_error<CompileError>("compiling is forbidden (KILN_NO_COMPILE), and {}\ninstance: {}", explain_miss(),
                              instance_string);
  const bool expects_hit = !options_.prebuilt_dirs.empty();
  if (expects_hit && options_.log) options_.log(explain_miss());
  try {
    return compile(instance, source, key);
  } catch (const CompileError& error) {
    throw_error<CompileError>("{}\n{}instance: {}", error.what(), expects_hit ? explain_miss() + '\n' : "",
                              instance_string);
  }
}

CodeObject KernelCache::compile(const Instance& instance, const std::string& source, const std::string& key) const {
  const auto start = std::chrono::steady_clock::now();
  CompileResult compiled = toolchain_.compile(source, get_codegen_options(instance));
  const double compile_ms = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  ++compiles_;
  compile_ms_ += compile_ms;
  const fs::path file = store_blob(toolchain_.get_cache_partition(), key, serialize_blob(instance.string(), compiled));
  log_message(options_, fmt::format("compiled in {:.0f} ms: {}", compile_ms, instance.string()));
  const CodeObject binary = make_binary(instance, std::move(compiled));
  return {binary.code, binary.resources, key, file, CacheStatus::compiled, compile_ms};
}

std::vector<CacheEntry> list_cache(const Options& options) {
  std::vector<CacheEntry> entries;
  for (fs::path& file : find_existing_store(options).list_entries()) {
    const auto blob = cache::Store::read(file);
    std::error_code size_error;
    const std::uint64_t bytes = fs::file_size(file, size_error);
    if (size_error != std::errc::no_such_file_or_directory) {
      entries.push_back(
          {std::move(file), size_error ? 0 : bytes, blob.has_value(), blob ? blob->substr(0, blob->find('\n')) : ""});
    }
  }
  return entries;
}

std::size_t prune_cache(const Options& options, std::uint64_t bytes) {
  std::size_t removed_count = 0;
  for (const CacheEntry& entry : list_cache(options)) {
    if (!entry.is_intact && fs::is_regular_file(entry.file) && fs::remove(entry.file)) ++removed_count;
  }
  return removed_count + find_existing_store(options).evict(bytes);
}

}  // namespace kiln
