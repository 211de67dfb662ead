// PyTorch's element types.
#pragma once

#include <array>
#include <string_view>

#include "kiln/types.hpp"

namespace kiln {

struct TorchType {
  std::string_view name;  // in lower case, without "torch."
  Type type;
};

constexpr auto kTorchTypes = std::to_array<TorchType>({
    {"float32", Type::fp32},
    {"float", Type::fp32},
    {"float16", Type::fp16},
    {"half", Type::fp16},
    {"bfloat16", Type::bf16},
    {"int8", Type::int8},
    {"float8_e4m3fn", Type::e4m3},
    {"float8_e4m3fnuz", Type::e4m3fnuz},
    {"float8_e5m2", Type::e5m2},
    {"float8_e5m2fnuz", Type::e5m2fnuz},
});

}  // namespace kiln
