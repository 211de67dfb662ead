#include "runtime/target/target.hpp"

#include <fmt/ranges.h>

#include <ranges>
#include <span>

#include "runtime/target/gpu_table.hpp"
#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

// GPUs that differ only in memory are distinguished by model_name.
void set_model(Target& target, std::string_view model_name) {
  target.model.clear();
  for (const Gpu& gpu : kGpus) {
    if (gpu.processor != target.processor || gpu.compute_units != target.compute_units) continue;
    if (target.model.empty() || model_name.contains(gpu.name)) target.model = gpu.name;
  }
}

std::string_view get_portable_suffix(const Target& target) {
  return target.arch == get_processor(target.processor).arch ? "" : ":portable";
}

}  // namespace

const Processor& get_processor(std::string_view name) {
  if (name == "gfx11") name = "gfx1100";
  if (name == "gfx12") name = "gfx1201";
  if (name == "sm_90a") name = "sm_90";
  const auto* processor = std::ranges::find(kProcessors, name, &Processor::name);
  if (processor == kProcessors.end()) {
    throw_error("target {:?} is unknown; the targets are {}, {}", name,
                fmt::join(kProcessors | std::views::transform(&Processor::name), ", "),
                fmt::join(kGpus | std::views::transform(&Gpu::name), ", "));
  }
  return *processor;
}

Target Target::parse(std::string_view text) {
  const std::string lower_case = to_lower_case(trim_whitespace(text));
  auto tokens = split(lower_case, ":");
  const bool is_simulated = tokens.size() > 1 && tokens[0] == "sim";
  if (is_simulated) tokens.erase(tokens.begin());
  const auto* gpu = std::ranges::find(kGpus, tokens[0], &Gpu::name);
  const Processor& processor = get_processor(gpu == kGpus.end() ? tokens[0] : gpu->processor);
  Target target = {.processor = std::string(processor.name),
                   .model = "",
                   .arch = processor.arch,
                   .compute_units = gpu == kGpus.end() ? processor.compute_units : gpu->compute_units,
                   .simulated = is_simulated};
  for (const std::string_view option : std::span(tokens).subspan(1)) {
    const auto count = option.starts_with("cu=") ? parse_number<int>(option.substr(3)) : std::nullopt;
    if (count && *count >= 1 && *count <= 4096) {
      target.compute_units = *count;
    } else if (option == "portable") {
      target = make_portable(target);
    } else if (!option.starts_with("sramecc") && !option.starts_with("xnack")) {  // code without them loads on both
      throw_error("{:?} in target {:?} is not cu=COUNT (1 to 4096) or portable", option, text);
    }
  }
  set_model(target, tokens[0]);
  return target;
}

std::vector<Target> Target::list_models() {
  std::vector<Target> targets;
  targets.reserve(kGpus.size());
  for (const Gpu& gpu : kGpus) targets.push_back(parse(gpu.name));
  return targets;
}

std::string Target::name() const {
  return fmt::format("{}{}{}", simulated ? "sim:" : "",
                     model.empty() ? fmt::format("{}:cu={}", processor, compute_units) : model,
                     get_portable_suffix(*this));
}

std::string Target::architecture() const { return processor + std::string(get_portable_suffix(*this)); }

Type Target::resolve_fp8_type(Type type) const { return kiln::resolve_fp8_type(arch, type); }

Target make_device_target(std::string_view processor, int compute_units, std::string_view model_name) {
  Target target = Target::parse(processor);
  target.compute_units = compute_units;
  set_model(target, to_lower_case(model_name));
  return target;
}

Target make_portable(Target target) {
  if (target.arch == Arch::sm90) target.arch = Arch::sm89;
  return target;
}

bool is_integrated(const Target& target) { return get_processor(target.processor).is_integrated; }

}  // namespace kiln
