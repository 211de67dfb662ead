// The checks of sizes, types and scales that several operators share. Each throws ArgumentError.
#pragma once

#include <string_view>
#include "common/operand.hpp"

namespace kiln {

constexpr bool is_fp32_or_16bit_float(Type type) { return type == Type::fp32 || sizeof_bits(type) == 16; }

constexpr bool is_quantized_type(Type type) {
  return is_fp8(type) || type == Type::int8 || type == Type::int4 || type == Type::fp4;
}

// A value of -1 is reported as missing.
void check_range(std::string_view name, Index value, Index min_value, Index max_value);
void check_element_count(std::string_view name, double count);

// Of `batch` matrices a[m, k].
void check_matrix_sizes(Index batch, Index m, Index k);

void check_alignment(std::string_view name, int align, Type type);
void check_storage(std::string_view name, const Operand& operand, Index k);
void check_scale(std::string_view name, Scale scale, bool is_preshuffled, Type scaled_type);

// What the GEMM kernels accept. Messages give the operands these names.
void check_gemm_desc(const GemmDesc& gemm, std::string_view a_name, std::string_view b_name);

}  // namespace kiln
