// The subcommands that report on the machine: devices, cache and tuned.
#include <fmt/ranges.h>

#include "cli/commands.hpp"

namespace kiln::cli {

void run_devices_command(const Settings& /*settings*/, Report& report) {
  for (const DeviceListing& device : list_devices()) {
    if (!device.error.empty()) {
      report.print_error(fmt::format("{} cannot be used: {}", device.name, device.error));
      continue;
    }
    const Target target = Target::parse(device.target);
    report.print_record({{"device", device.name},
                         {"model", device.model},
                         {"target", device.target},
                         {"processor", target.processor},
                         {"compute_units", target.compute_units}});
  }
  std::vector<std::string> gpu_models;
  for (const Target& target : Target::list_models())
    gpu_models.push_back(fmt::format("{} ({})", target.model, target.processor));
  report.print_note(fmt::format("--target and sim: accept {}", fmt::join(gpu_models, ", ")));
}

void run_cache_list_command(const Settings& settings, Report& report) {
  for (const CacheEntry& entry : list_cache(settings.options)) {
    report.print_record(
        {{"file", entry.file}, {"bytes", entry.bytes}, {"intact", entry.is_intact}, {"instance", entry.instance}});
  }
}

void run_cache_verify_command(const Settings& settings, Report& report) {
  const std::vector<CacheEntry> entries = list_cache(settings.options);
  std::size_t corrupt_count = 0;
  for (const CacheEntry& entry : entries) {
    if (entry.is_intact) continue;
    ++corrupt_count;
    report.print_error(entry.file.string() + " is corrupt; `kiln cache prune` removes it");
  }
  report.print_record({{"cache_dir", apply_environment(settings.options).cache_dir},
                       {"entries", entries.size()},
                       {"damaged", corrupt_count}});
}

void run_cache_prune_command(const Settings& settings, Report& report) {
  const Options options = apply_environment(settings.options);
  report.print_record(
      {{"cache_dir", options.cache_dir},
       {"removed", prune_cache(settings.options, settings.keep_mb.value_or(options.cache_limit_mb) << 20)}});
}

void run_tuned_command(const Settings& settings, Report& report) {
  Options options = settings.options;
  options.log = [&](const std::string& message) { report.print_error(message); };
  for (const TunedEntry& entry : list_tuned(options)) {
    report.print_record({{"problem", entry.problem},
                         {"target", entry.target},
                         {"config", entry.config},
                         {"us", entry.time_us},
                         {"default_us", entry.default_us}});
  }
}

}  // namespace kiln::cli
