#include "kiln/output_inference.hpp"
#include "runtime/problem/validation.hpp"

namespace kiln {

Type infer_output_type(Op op, Type input) {
  return is_fp32_or_16bit_float(input) ? input : op == Op::conv ? Type::fp16 : Type::bf16;
}

}  // namespace kiln
