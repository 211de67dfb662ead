// Properties of operands, scales and tile shapes.
#pragma once

#include "common/arch_info.hpp"
#include "common/math.hpp"

namespace kiln {

constexpr const Operand& get_operand(const GemmDesc& gemm, OperandId operand_id) {
  return operand_id == OperandId::a ? gemm.a : gemm.b;
}
constexpr int get_extent(GemmShape shape, OperandId operand_id) {
  return operand_id == OperandId::a ? shape.m : shape.n;
}
constexpr Index get_area(GemmShape shape) { return Index{shape.m} * shape.n; }
constexpr int get_volume(GemmShape shape) { return shape.m * shape.n * shape.k; }

constexpr bool is_fnuz(Type type) { return type == Type::e4m3fnuz || type == Type::e5m2fnuz; }
constexpr bool is_ocp(Type type) { return type == Type::e4m3 || type == Type::e5m2; }
constexpr bool is_fp8(Type type) { return is_fnuz(type) || is_ocp(type); }
constexpr bool is_e4m3(Type type) { return type == Type::e4m3 || type == Type::e4m3fnuz; }

// Replaces Type::fp8 and Type::bf8 by the encoding of the architecture.
constexpr Type resolve_fp8_type(Arch arch, Type type) {
  const bool uses_fnuz = get_arch_info(arch).fp8_mma == Fp8Encoding::fnuz;
  if (type == Type::fp8) return uses_fnuz ? Type::e4m3fnuz : Type::e4m3;
  if (type == Type::bf8) return uses_fnuz ? Type::e5m2fnuz : Type::e5m2;
  return type;
}

constexpr bool has_fp8_mma(Arch arch, Type type) {
  return is_fp8(type) && get_arch_info(arch).fp8_mma == (is_fnuz(type) ? Fp8Encoding::fnuz : Fp8Encoding::ocp);
}

constexpr bool has_experts(const GemmDesc& gemm) {
  return gemm.grouping == Grouping::contiguous || gemm.grouping == Grouping::masked;
}

// A scale that varies along K is applied in the mainloop, and any other in the epilogue.
constexpr bool is_mainloop_scale(Scale scale) { return scale.type != Type::none && scale.k != 0; }
constexpr bool is_epilogue_scale(Scale scale) { return scale.type != Type::none && scale.k == 0; }

constexpr bool has_mainloop_scales(const GemmDesc& gemm) {
  return is_mainloop_scale(gemm.a.scale) || is_mainloop_scale(gemm.b.scale);
}

}  // namespace kiln
