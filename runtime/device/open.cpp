// Device enumeration and selection by name.
#include <fmt/ranges.h>
#include <unistd.h>

#include "cache/store.hpp"
#include "runtime/device/gpu_device.hpp"
#include "runtime/device/sim_device.hpp"
#include "runtime/target/target.hpp"
#include "runtime/util/single_flight_cache.hpp"
#include "runtime/util/strings.hpp"

namespace kiln {
namespace {

constexpr std::array kPlatforms = {&kHipPlatform, &kCudaPlatform};
constexpr std::string_view kDefaultSim = "sim:gfx942";

int count_permitted_devices(const GpuPlatform& platform) {
  const int count = platform.get_device_count();
  if (const std::string cause = count == 0 ? platform.explain_no_device() : ""; !cause.empty())
    throw_error<DeviceError>("{} finds no GPU: {}", platform.name, cause);
  return count;
}

// Throws if a GPU is present but unusable, so that there is no silent fallback to sim.
int count_visible_devices(const GpuPlatform& platform) {
  const bool may_have_gpu =
      access(platform.driver_file, F_OK) == 0 || (access(kWslDriverFile, F_OK) == 0 && platform.has_library());
  return may_have_gpu ? count_permitted_devices(platform) : 0;
}

// Calls on_device for each usable GPU until it returns true, and on_error for each unusable one.
void visit_gpus(const std::function<bool(std::shared_ptr<Device>)>& on_device,
                const std::function<void(std::string name, std::string error)>& on_error) {
  for (const GpuPlatform* platform : kPlatforms) {
    for (int ordinal = 0, count = 1; ordinal < count; ++ordinal) {
      try {
        if (ordinal == 0) count = count_visible_devices(*platform);
        if (count > 0 && on_device(platform->open_device(ordinal))) return;
      } catch (const Error& error) {
        on_error(fmt::format("{}:{}", platform->name, ordinal), error.what());
      }
    }
  }
}

std::shared_ptr<Device> open_default_device() {
  std::shared_ptr<Device> selected;
  std::vector<std::string> errors;
  visit_gpus(
      [&](std::shared_ptr<Device> device) {
        const bool is_discrete = !is_integrated(device->target());
        if (!selected || is_discrete) selected = std::move(device);
        return is_discrete;
      },
      [&](const std::string& /*name*/, std::string error) { errors.push_back(std::move(error)); });
  if (selected) return selected;
  if (!errors.empty())
    throw_error<DeviceError>("{}\nTo run on the CPU, set KILN_DEVICE={}", fmt::join(errors, "\n"), kDefaultSim);
  return std::make_shared<SimDevice>(Target::parse(kDefaultSim));
}

}  // namespace

std::vector<Function> Device::load(const std::shared_ptr<const std::string>& code,
                                   std::span<const EntryPoint> entries) {
  static const auto& modules = *new SingleFlightCache<std::vector<Function>>;
  return modules.get(get_context_key() + ' ' + cache::compute_digest(*code),
                     [&] { return load_module(code, entries); });
}

std::shared_ptr<Device> open_device(const std::string& raw_name) {
  const std::string name = to_lower_case(trim_whitespace(raw_name));
  if (name.empty()) return open_default_device();
  if (name == "sim" || name.starts_with("sim:"))
    return std::make_shared<SimDevice>(Target::parse(name == "sim" ? kDefaultSim : name));
  const auto tokens = split(name, ":");
  const int ordinal = tokens.size() == 1 ? 0 : parse_number<int>(tokens[1]).value_or(-1);
  for (const GpuPlatform* platform : kPlatforms) {
    if (tokens[0] != platform->name || tokens.size() > 2 || ordinal < 0) continue;
    count_permitted_devices(*platform);
    return platform->open_device(ordinal);
  }
  throw_error("invalid device {:?}: expected the form hip:0, cuda:0 or sim:gfx942", raw_name);
}

std::vector<DeviceListing> list_devices() {
  std::vector<DeviceListing> listings;
  visit_gpus(
      [&](const std::shared_ptr<Device>& device) {
        listings.push_back(device->get_listing());
        return false;
      },
      [&](std::string name, std::string error) {
        listings.push_back({.name = std::move(name), .error = std::move(error)});
      });
  listings.push_back(open_device(std::string(kDefaultSim))->get_listing());
  return listings;
}

}  // namespace kiln
