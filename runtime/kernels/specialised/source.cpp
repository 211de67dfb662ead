// What the specialised family adds to the generated source.
#include "mainloop/specialised/layout.hpp"
#include "runtime/kernels/specialised/family.hpp"
#include "runtime/kernels/specialised/staging_step.hpp"

namespace kiln {

std::string_view SpecialisedFamily::get_arch_header(const Target& target) const {
  return target.simulated ? "arch/sim_hopper.hpp" : "arch/hopper.hpp";
}

// arch/sim_wgmma.hpp parses these strings too. An asm statement cannot take its operand list from a template, so macros
// spell out the wgmma instruction.
std::string SpecialisedFamily::generate_preamble(const KernelTraits& traits) const {
  const SpecialisedLayout layout(traits);
  const auto get_ptx_type = [&](OperandId operand_id) {
    const Type type = get_mma_type(traits, operand_id);
    return type == Type::fp16 ? "f16" : type == Type::int8 ? "s8" : format_as(type);
  };
  const bool is_integer = traits.gemm.a.type == Type::int8;
  const int count = layout.mma_n / 2;
  std::vector<std::string> registers;
  std::vector<std::string> accumulators;
  for (int i = 0; i < count; ++i) {
    registers.push_back(fmt::format("%{}", i));
    accumulators.push_back(fmt::format(R"("+{}"((s)[{}]))", is_integer ? 'r' : 'f', i));
  }
  std::string modifiers = is_integer ? "" : ", 1, 1";
  if (get_mma_bits(traits) == 16) {
    if (!needs_wgmma_upconvert(traits)) modifiers += fmt::format(", {:d}", is_transposed(traits, layout.mma_m_operand));
    modifiers += fmt::format(", {:d}", is_transposed(traits, layout.mma_n_operand));
  }
  const std::string m_operand = needs_wgmma_upconvert(traits)
                                    ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 3, count + 4, count + 5, count + 6)
                                    : fmt::format("%{}", count);
  return fmt::format(
      "\n#define KILN_WGMMA_FORM \"m64n{}k{}.{}.{}.{}\"\n#define KILN_WGMMA_OPERANDS \"{{{}}}, {}, %{}, p{}\"\n"
      "#define KILN_WGMMA_SCALE_D \"%{}\"\n#define KILN_WGMMA_ACCUMULATORS(s) {}\n",
      layout.mma_n, get_fragment_k(traits), is_integer ? "s32" : "f32", get_ptx_type(layout.mma_m_operand),
      get_ptx_type(layout.mma_n_operand), fmt::join(registers, ", "), m_operand, count + 1, modifiers, count + 2,
      fmt::join(accumulators, ", "));
}

std::vector<KernelEntry> SpecialisedFamily::list_entries(const KernelTraits& traits) const {
  std::vector<KernelEntry> entries = KernelFamily::list_entries(traits);
  entries.front().macro = "KILN_TMA_KERNEL";
  if (has_workspace_staging(traits)) entries.push_back(kRelayoutEntry);
  return entries;
}

}  // namespace kiln
