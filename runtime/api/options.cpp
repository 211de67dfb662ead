#include "kiln/compiler.hpp"
#include "runtime/util/environment.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {

const char KILN_ABI_SYMBOL = 0;

namespace {

namespace fs = std::filesystem;

bool get_env_flag(const char* name) {
  const std::string value = get_env(name);
  if (!value.empty() && value != "0" && value != "1") throw_error("invalid {}={:?}: expected 0 or 1", name, value);
  return value == "1";
}

fs::path get_default_cache_directory() {
  if (fs::path directory = get_env("KILN_CACHE_DIR"); !directory.empty()) return directory;
  if (const fs::path xdg = get_env("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "kiln";
  const fs::path home = get_env("HOME");
  std::error_code ignored;
  return fs::is_directory(home, ignored) ? home / ".cache" / "kiln" : fs::path();
}

std::uint64_t get_default_cache_limit_mb() {
  const std::string value = get_env("KILN_CACHE_LIMIT_MB");
  const auto limit = value.empty() ? 2048 : parse_number<std::uint32_t>(value).value_or(0);
  if (limit == 0) throw_error("invalid KILN_CACHE_LIMIT_MB={:?}: expected an integer from 1 to 4294967295", value);
  return limit;
}

// The working directory may change later.
void make_absolute(fs::path& path) {
  if (!path.empty()) path = fs::absolute(path);
}

}  // namespace

bool has_explicit_cache_directory(const Options& options) {
  return !options.cache_dir.empty() || !get_env("KILN_CACHE_DIR").empty();
}

Options apply_environment(Options options) {
  if (options.cache_dir.empty()) options.cache_dir = get_default_cache_directory();
  if (options.device.empty()) options.device = get_env("KILN_DEVICE");
  if (options.prebuilt_dirs.empty()) options.prebuilt_dirs = get_env_paths("KILN_PREBUILT_DIR");
  if (options.tuned_tables.empty()) options.tuned_tables = get_env_paths("KILN_TUNED");
  if (options.record_file.empty()) options.record_file = get_env("KILN_RECORD");
  if (options.clang.empty()) options.clang = get_env("KILN_CLANG");
  if (options.cache_limit_mb == 0) options.cache_limit_mb = get_default_cache_limit_mb();
  options.no_compile = options.no_compile || get_env_flag("KILN_NO_COMPILE");
  options.portable = options.portable || get_env_flag("KILN_PORTABLE");
  if (options.compile_timeout.count() <= 0)
    throw_error("invalid compile_timeout={} ms: expected at least 1 ms", options.compile_timeout.count());
  // Larger values mean no limit, and would overflow as deadlines and as bytes.
  options.compile_timeout = std::min<std::chrono::milliseconds>(options.compile_timeout, std::chrono::years(1));
  options.cache_limit_mb = std::min<std::uint64_t>(options.cache_limit_mb, std::uint64_t{1} << 40);
  make_absolute(options.cache_dir);
  make_absolute(options.record_file);
  std::ranges::for_each(options.prebuilt_dirs, make_absolute);
  std::ranges::for_each(options.tuned_tables, make_absolute);
  return options;
}

}  // namespace kiln
