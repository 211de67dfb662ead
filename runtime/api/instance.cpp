#include "runtime/api/instance.hpp"
#include "kiln/compiler.hpp"
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/source.hpp"
#include "runtime/ops/operators.hpp"

namespace kiln {

Instance::Instance(Target target, const Problem& problem, const Config& config)
    : target_(std::move(target)),
      problem_(get_static_problem(problem)),
      traits_{target_.arch, lower_problem(problem_), config} {}

std::string Instance::string() const {
  std::string text = fmt::format("{} {} {}", kInstanceVersion, target_.architecture(), format_static_problem(problem_));
  for (const Field<Config>& field : list_config_fields()) {
    if (field.kind == FieldKind::config || (field.kind == FieldKind::conv_config && traits_.gemm.op == Op::conv))
      text += ' ' + field.format_option(traits_.config);
  }
  return text;
}

std::string Instance::source() const { return generate_source(target_, traits_, string()); }
std::string Instance::kernel_name() const { return get_kernel_family(traits_.config.loop).get_kernel_name(traits_); }
std::string Instance::describe_arithmetic() const {
  return get_kernel_family(traits_.config.loop).describe_arithmetic(traits_);
}

std::size_t Solution::workspace_bytes() const {
  const KernelTraits traits = make_call_traits(instance.traits(), lower_problem(problem));
  return get_kernel_family(traits.config.loop).get_workspace_layout(traits).get_total_bytes();
}

}  // namespace kiln
