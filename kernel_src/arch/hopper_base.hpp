// The operand types of Hopper's primitives, which arch/hopper.hpp and arch/sim_hopper.hpp share.
#pragma once

#include "arch/base.hpp"

namespace kiln {

// The shared::cta address of a byte offset into dynamic shared memory.
KILN_FN u32 get_smem_address(int offset);

// Named barrier 0 is the CTA's. Each of the up to three consumer warpgroups has one, and the next is theirs together.
constexpr int kFirstWarpgroupBarrier = 1;
constexpr int kConsumerBarrier = 4;

// Tensor coordinates or im2col offsets, innermost first.
struct TmaCoord {
  int at[5];
};

// The offset of a row's 16-byte chunk under the swizzle mode whose span is `row_bytes`.
template <int row_bytes>
KILN_FN int get_swizzled_offset(int row, int chunk) {
  const int linear_offset = row * row_bytes + chunk * 16;
  return linear_offset ^ (linear_offset >> 7 & (row_bytes / 16 - 1)) << 4;
}

// The layout of a wgmma operand in shared memory.
struct MatrixDescriptor {
  u32 low;
  u32 high;

  // `swizzle_bytes` is 32, 64, 128, or 0 for no swizzle.
  static KILN_FN MatrixDescriptor make(int offset, u32 leading_byte_offset, u32 stride_byte_offset, int swizzle_bytes) {
    const u32 mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : swizzle_bytes == 32 ? 3 : 0;
    return {(get_smem_address(offset) & 0x3ffff) >> 4 | leading_byte_offset >> 4 << 16,
            stride_byte_offset >> 4 | mode << 30};
  }

  KILN_FN MatrixDescriptor add_offset(int bytes) const { return {low + (bytes >> 4), high}; }
  KILN_FN u64 get_bits() const { return u64{high} << 32 | low; }
};

}  // namespace kiln
