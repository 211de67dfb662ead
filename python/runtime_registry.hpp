// The options of kiln.configure, and a Runtime for each device.
#pragma once

#include <map>

#include "kiln/kiln.hpp"
#include "python/arrays.hpp"

namespace kiln::python {

class RuntimeRegistry {
 public:
  explicit RuntimeRegistry(Options options = {}) : options_(std::move(options)) {}

  // An empty `device_name` selects the device of the options.
  Runtime get_runtime(const std::string& device_name) {
    if (const auto found = by_name_.find(device_name); found != by_name_.end()) return found->second;
    Options options = options_;
    if (!device_name.empty()) options.device = device_name;
    const Runtime runtime(options);
    const Runtime& canonical = by_name_.try_emplace(runtime.device_name(), runtime).first->second;
    return by_name_.emplace(device_name, canonical).first->second;
  }

  // CPU arrays run on sim, with the target of the options if they name a sim device.
  Runtime get_runtime(const DeviceId& device) {
    if (const auto found = by_ordinal_.find(device.ordinal); found != by_ordinal_.end()) return found->second;
    const std::string configured = apply_environment(options_).device;
    const std::string name = !device.is_cpu() ? device.get_name() : configured.starts_with("sim") ? configured : "sim";
    return by_ordinal_.emplace(device.ordinal, get_runtime(name)).first->second;
  }

 private:
  Options options_;
  std::map<std::string, Runtime, std::less<>> by_name_;
  std::map<int, Runtime> by_ordinal_;
};

// Guarded by the GIL, and never freed: a thread may still be in a call when the interpreter exits.
inline RuntimeRegistry& get_registry() {
  static auto* registry = new RuntimeRegistry;
  return *registry;
}

}  // namespace kiln::python
