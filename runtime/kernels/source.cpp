#include "runtime/kernels/source.hpp"
#include "runtime/jit/include_inliner.hpp"
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/problem/desc_source.hpp"

namespace kiln {
namespace {

std::string generate_constants(const KernelTraits& traits, WorkgroupSize size) {
  return fmt::format(R"(
namespace kiln {{

constexpr KernelTraits kTraits = {};
constexpr int kThreads = {};
constexpr int kLdsBytes = {};

}}  // namespace kiln
)",
                     format_as_source(traits), size.thread_count, size.lds_bytes);
}

}  // namespace

std::string generate_source(const Target& target, const KernelTraits& traits, std::string_view title) {
  const KernelFamily& family = get_kernel_family(traits.config.loop);
  const std::vector<KernelEntry> entries = family.list_entries(traits);
  IncludeInliner source;
  source.append(fmt::format("// {}\n", title));
  source.include("kiln/config.hpp");
  source.append(generate_constants(traits, family.get_workgroup_size(traits)));
  source.append(family.generate_preamble(traits));
  source.include(family.get_arch_header(target));
  for (const KernelEntry& entry : entries) {
    if (!entry.header.empty()) source.include(entry.header);
  }
  const std::string name = family.get_kernel_name(traits);
  for (const KernelEntry& entry : entries) {
    source.append(fmt::format("\n{}({}{}, {}, {}, kiln::{}, kiln::{})\n", entry.macro, name, entry.suffix,
                              entry.thread_count, entry.occupancy, entry.parameter_type, entry.body));
  }
  return std::move(source).take();
}

std::vector<EntryPoint> list_entry_points(const KernelTraits& traits) {
  const KernelFamily& family = get_kernel_family(traits.config.loop);
  const std::string name = family.get_kernel_name(traits);
  std::vector<EntryPoint> entry_points;
  for (const KernelEntry& entry : family.list_entries(traits))
    entry_points.push_back({name + std::string(entry.suffix), entry.thread_count, entry.lds_bytes});
  return entry_points;
}

}  // namespace kiln
