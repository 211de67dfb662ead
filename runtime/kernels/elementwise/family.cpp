#include "runtime/kernels/elementwise/family.hpp"
#include "auxiliary/layout.hpp"
#include "kiln/text.hpp"
#include "runtime/kernels/coefficients.hpp"
#include "runtime/kernels/search_space.hpp"
#include "runtime/kernels/tile_step.hpp"
#include "runtime/kernels/workload.hpp"

namespace kiln {

struct ElementwiseCoefficients {
  double launch_weight = 1;
  double dram_weight = 1;
};

namespace {

constexpr std::string_view kAmaxEntry = "_amax";

}  // namespace

bool ElementwiseFamily::check_problem(const KernelTraits& traits, Diagnostic& diagnostic) const {
  const Op op = traits.gemm.op;
  KILN_REQUIRE(op == Op::quantize || op == Op::pack, "loop=elementwise is for quantize and pack, not {}", op);
  return true;
}

bool ElementwiseFamily::check_config(const GpuModel& /*gpu*/, const KernelTraits& /*traits*/,
                                     Diagnostic& /*diagnostic*/) const {
  return true;
}

void ElementwiseFamily::enumerate_configs(KernelTraits traits, ConfigSearch& search) const {
  traits.config = {.loop = loop,
                   .tile = {16, 16, 256},
                   .waves = {kElementwiseThreads / get_wave_size(traits.arch), 1, 1},
                   .cluster = {1, 1, 1},
                   .pipeline = Pipeline::basic,
                   .scheduler = Scheduler::compiler,
                   .lds_buffers = 1,
                   .wave_groups = 1,
                   .stages = 1,
                   .split_k = 1,
                   .band = 1,
                   .xcds = 1,
                   .occupancy = 1,
                   .start = get_default_start(traits.arch),
                   .stream_k = StreamK::off};
  if (search.has_pins && search.pinned != traits.config)
    throw_error("quantize and pack have one config, {:?}", to_string(traits.config));
  search.add_if_legal(traits);
}

WorkgroupSize ElementwiseFamily::get_workgroup_size(const KernelTraits& /*traits*/) const {
  return {kElementwiseThreads, 256};
}

int ElementwiseFamily::estimate_registers(const KernelTraits& /*traits*/) const { return 64; }

CoefficientSet ElementwiseFamily::make_default_coefficients(Arch /*arch*/) const {
  return make_coefficient_set(ElementwiseCoefficients{});
}

double ElementwiseFamily::estimate_time_us(const CostModel& model, const KernelTraits& traits) const {
  const auto& coefficients = model.get_coefficients(loop).get_struct<ElementwiseCoefficients>();
  const GpuModel& gpu = model.gpu;
  return coefficients.launch_weight * gpu.throughput.launch_us +
         coefficients.dram_weight * get_operand_bytes(traits.gemm) / (gpu.dram_bytes_per_us * gpu.compute_units);
}

std::string ElementwiseFamily::get_kernel_name(const KernelTraits& traits) const {
  return fmt::format("kiln_{}_{}_{}", traits.gemm.op, traits.gemm.a.type, traits.gemm.epilogue.out);
}

std::string ElementwiseFamily::describe_arithmetic(const KernelTraits& /*traits*/) const { return "fp32 on the VALU"; }

std::vector<KernelEntry> ElementwiseFamily::list_entries(const KernelTraits& traits) const {
  std::vector<KernelEntry> entries = KernelFamily::list_entries(traits);
  if (traits.gemm.op == Op::pack) entries.front().header = "auxiliary/pack.hpp";
  if (needs_amax_pass(traits.gemm)) {
    KernelEntry amax = entries.front();
    amax.suffix = kAmaxEntry;
    amax.body = "compute_amax";
    entries.push_back(amax);
  }
  return entries;
}

Index ElementwiseFamily::get_work_tile_count(const GemmDesc& gemm, const Config& /*config*/) const {
  return gemm.batch * get_elementwise_workgroup_count(gemm, gemm.m);
}

WorkspaceLayout ElementwiseFamily::get_workspace_layout(const KernelTraits& traits) const {
  if (!needs_amax_pass(traits.gemm)) return {};
  return {.partial_bytes = get_work_tile_count(traits.gemm, traits.config) * kAccumulatorBytes};
}

Steps ElementwiseFamily::make_steps(const Module& module) const {
  Steps steps;
  if (needs_amax_pass(module.traits.gemm)) steps.push_back(std::make_unique<TileStep>(module, kAmaxEntry));
  steps.push_back(std::make_unique<TileStep>(module));
  return steps;
}

}  // namespace kiln
