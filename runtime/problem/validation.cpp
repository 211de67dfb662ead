#include "runtime/problem/validation.hpp"
#include "common/alignment.hpp"
#include "runtime/problem/limits.hpp"
#include "runtime/problem/values.hpp"

namespace kiln {
namespace {

void check_operand_types(const GemmDesc& gemm, std::string_view a_name, std::string_view b_name) {
  const Type a = gemm.a.type;
  const Type b = gemm.b.type;
  for (const auto& [name, type] : {std::pair(a_name, a), std::pair(b_name, b)}) {
    if (!is_fp32_or_16bit_float(type) && !is_quantized_type(type))
      throw_error("{} is {}; operands are fp32, fp16, bf16, int8, int4, fp4 or an fp8 type", name, type);
  }
  if (is_fp8(a) && is_fp8(b) && is_fnuz(a) != is_fnuz(b)) {
    throw_error("{} is {} and {} is {}: OCP and fnuz are distinct types. Packing converts OCP weights to fnuz", a_name,
                a, b_name, b);
  }
  const bool is_supported =
      a == Type::int4 ? is_fp8(b) : a == b || ((sizeof_bits(a) == 16 || is_fp8(a)) && is_quantized_type(b));
  if (!is_supported) {
    throw_error(
        "{} is {} and {} is {}; they must match, or be 4- or 8-bit weights under 16-bit or fp8 activations, or fp8 "
        "weights under int4 activations",
        a_name, a, b_name, b);
  }
}

void check_epilogue(const EpilogueDesc& epilogue) {
  if (!is_fp32_or_16bit_float(epilogue.out)) throw_error("out is {}; it must be fp32, fp16 or bf16", epilogue.out);
  if (epilogue.bias != Type::none && !is_fp32_or_16bit_float(epilogue.bias))
    throw_error("bias is {}; it must be fp32, fp16 or bf16", epilogue.bias);
  check_alignment("out", epilogue.out_align, epilogue.out);
}

}  // namespace

void check_range(std::string_view name, Index value, Index min_value, Index max_value) {
  if (value == -1) throw_error("{} is missing", name);
  if (value < min_value || value > max_value)
    throw_error("{} is {}; it must be from {} to {}", name, value, min_value, max_value);
}

void check_element_count(std::string_view name, double count) {
  if (count > kMaxElements) throw_error("{} would have {:.3g} elements; the limit is 2^46", name, count);
}

void check_matrix_sizes(Index batch, Index m, Index k) {
  check_range("m", m, 0, kMaxRows);
  check_range("k", k, 0, kMaxK);
  check_range("batch", batch, 0, kMaxBatch);
  check_element_count("a", static_cast<double>(batch) * static_cast<double>(m * k));
}

void check_alignment(std::string_view name, int align, Type type) {
  const int min_align = std::max(sizeof_bits(type) / 8, 1);
  if (align < min_align || align != get_alignment(align))
    throw_error("{} is aligned to {} bytes; {} needs a power of two from {} to 16", name, align, type, min_align);
}

void check_storage(std::string_view name, const Operand& operand, Index k) {
  if (sizeof_bits(operand.type) == 4) {
    if (operand.order != Order::row)
      throw_error("{} is {}, which must keep k contiguous ({}_order=row)", name, operand.type, name);
    if (k % 2 != 0) throw_error("k is {}; with {} it must be even, as a byte holds two elements", k, operand.type);
  } else if (operand.nibbles != Nibbles::low) {
    throw_error("{}_nibbles applies to int4 and fp4, but {} is {}", name, name, operand.type);
  }
  check_alignment(name, operand.align, operand.type);
}

void check_scale(std::string_view name, Scale scale, bool is_preshuffled, Type scaled_type) {
  if (is_preshuffled && !is_mainloop_scale(scale))
    throw_error("{} can be preshuffled only with groups along k, such as 1x128, but it is {}", name, scale);
  if (scale.type == Type::none) return;
  if (!is_fp32_or_16bit_float(scale.type) && !is_fp8(scale.type) && scale.type != Type::e8m0)
    throw_error("{} is {}; scales are fp32, fp16, bf16, an fp8 type or e8m0", name, scale.type);
  if (scale.k != 0 && scale.k != 32 && scale.k != 64 && scale.k != 128)
    throw_error("{} has groups of {} along k; they must be 32, 64, 128 or all of k", name, scale.k);
  if (scale.rows < 0 || scale.rows > 128)
    throw_error("{} has groups of {} rows; they must be 1 to 128, or all rows", name, scale.rows);
  if (scale.k != 0 && scaled_type == Type::fp32)
    throw_error("{} has groups along k, which fp32 operands do not take", name);
}

void check_gemm_desc(const GemmDesc& gemm, std::string_view a_name, std::string_view b_name) {
  check_matrix_sizes(gemm.batch, gemm.m, gemm.k);
  check_range("n", gemm.n, 0, kMaxRows);
  check_element_count("b", static_cast<double>(gemm.batch) * static_cast<double>(gemm.n * gemm.k));
  check_element_count("out", static_cast<double>(gemm.batch) * static_cast<double>(gemm.m * gemm.n));
  check_operand_types(gemm, a_name, b_name);
  check_epilogue(gemm.epilogue);
  check_storage("a", gemm.a, gemm.k);
  check_storage("b", gemm.b, gemm.k);
  check_scale("a_scale", gemm.a.scale, gemm.preshuffle.a_scale, gemm.a.type);
  check_scale("b_scale", gemm.b.scale, gemm.preshuffle.b_scale, gemm.b.type);
  if (gemm.preshuffle.b && (gemm.b.order != Order::row || gemm.b.align != 16)) {
    throw_error("preshuffled b must have b_order=row and be aligned to 16 bytes; it has b_order={} b_align={}",
                gemm.b.order, gemm.b.align);
  }
  if (gemm.zero_points && (gemm.b.type != Type::int4 || gemm.b.scale.type == Type::none))
    throw_error("zero_points need int4 weights with a b_scale, but b is {} and b_scale is {}", gemm.b.type,
                gemm.b.scale);
  if (gemm.grouping == Grouping::contiguous && (gemm.a.scale.rows > 1 || gemm.a.order != Order::row)) {
    throw_error(
        "with grouping=contiguous experts start at any row, so a must have a_order=row and scale groups of one row; "
        "it has a_order={} a_scale={}",
        gemm.a.order, gemm.a.scale);
  }
}

}  // namespace kiln
