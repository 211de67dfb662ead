// Converts a column-major BLAS GEMM to a problem string.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/text.hpp"

namespace kiln {

// Strides are in elements.
struct BlasMatrix {
  Type type = Type::none;
  bool is_transposed = false;
  Index leading_dimension = 0;             // raised to the row count, as the bench programs do
  std::optional<Index> batch_stride = {};  // dense by default
  std::string_view scale = {};             // as in a problem string
};

// D[m, n] = activation(alpha * op(A)[m, k] * op(B)[k, n] + beta * C + bias[m])
struct BlasGemm {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Index batch_count = 1;
  BlasMatrix a = {};
  BlasMatrix b = {};
  BlasMatrix c = {};
  BlasMatrix d = {};
  double alpha = 1;
  double beta = 0;
  Type bias = Type::none;
  std::string activation = "none";      // hipBLASLt's name, in lower case
  std::vector<std::string> notes = {};  // where Kiln's problem differs
};

// Records that the source permits less precise arithmetic than Kiln's.
void add_compute_type_note(BlasGemm& gemm, std::string_view compute_type);

// Throws for what a problem string cannot express. Types and sizes are validated later, so that options can override
// them.
Row convert_blas_gemm(BlasGemm gemm);

}  // namespace kiln
