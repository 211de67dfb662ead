// The element types and layouts of operands. Kernels compile this header too, so it includes nothing.
#pragma once

namespace kiln {

// Sizes, strides and offsets.
using Index = long long;

// An element type. fp8 and bf8 stand for the target's own encoding, OCP or FNUZ, which replaces them in planning.
enum class Type { none, fp32, fp16, bf16, int8, int4, fp4, e4m3, e4m3fnuz, e5m2, e5m2fnuz, e8m0, int32, fp8, bf8 };

// An operand of a GEMM.
enum class OperandId { a, b };

// The storage of a [rows, k] matrix: with `row`, k is contiguous.
enum class Order { row, col };

// The half of a byte that holds the 4-bit element with even k.
enum class Nibbles { low, high };

// The function that the epilogue applies last.
enum class Activation { none, relu, gelu, silu, hardswish, clamp };

// How the GEMMs of one launch are stored. See [GEMM](gemm.md).
enum class Grouping { strided, list, contiguous, masked };

// Channels last or first, for any number of spatial dimensions.
enum class Layout { automatic, nhwc, nchw };

// One value for each of one to three spatial dimensions, outermost first. Rank 0 means the default.
struct Extents {
  int rank = 0;
  int at[3] = {};

  constexpr Extents() = default;

  // The number of arguments is the rank.
  constexpr Extents(int width) : rank(1), at{width, 0, 0} {}
  constexpr Extents(int height, int width) : rank(2), at{height, width, 0} {}
  constexpr Extents(int depth, int height, int width) : rank(3), at{depth, height, width} {}
  constexpr bool operator==(const Extents&) const = default;
};

// One factor for each group of rows x k elements. An extent of 0 spans the whole dimension.
struct Scale {
  int rows = 0;
  int k = 0;
  Type type = Type::none;  // none if there is no scale

  constexpr bool operator==(const Scale&) const = default;
};

// The tensors that have a preshuffled layout. See [Quantisation](quantisation.md).
struct Preshuffle {
  bool b = false;
  bool a_scale = false;
  bool b_scale = false;

  constexpr bool operator==(const Preshuffle&) const = default;
};

// How an input matrix is stored.
struct Operand {
  Type type = Type::none;
  Order order = Order::row;
  int align = 16;  // bytes that divide the address, the strides and the contiguous extent
  Nibbles nibbles = Nibbles::low;
  Scale scale = {};
  Order scale_order = Order::row;

  constexpr bool operator==(const Operand&) const = default;
};

// The width of one element.
constexpr int sizeof_bits(Type type) {
  switch (type) {
    case Type::none: return 0;
    case Type::int4:
    case Type::fp4: return 4;
    case Type::fp16:
    case Type::bf16: return 16;
    case Type::fp32:
    case Type::int32: return 32;
    default: return 8;
  }
}

}  // namespace kiln
