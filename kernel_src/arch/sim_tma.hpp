// TMA's address generation on the CPU: tiled and im2col traversal, swizzling and out-of-bounds handling.
#pragma once

#include "arch/hopper_base.hpp"
#include "arch/sim_workgroup.hpp"

namespace kiln::sim {

// The address of dynamic shared memory. As on the GPU, the first KiB is reserved.
constexpr int kSmemBaseAddress = 1024;

// Bits 7 to 9 of an address select the permutation of its 16-byte chunk within `swizzle_bytes`.
inline int apply_swizzle(int offset, int swizzle_bytes) {
  return offset ^ ((offset + kSmemBaseAddress) >> 3 & (swizzle_bytes - 1) & 0x70);
}

inline const SimTensorMap& get_sim_tensor_map(const TensorMap& map) {
  return *reinterpret_cast<const SimTensorMap*>(&map);
}

// The operands of one cp.async.bulk.tensor. A row is a box's innermost dimension, or a pixel's channels.
struct TensorCopy {
  using Mode = SimTensorMap::Mode;

  const SimTensorMap* map;
  TmaCoord start;
  TmaCoord im2col_offsets;

  int get_row_bytes() const { return map->box[0] * static_cast<int>(map->stride_bytes[0]); }

  int get_byte_count() const {
    int bytes = get_row_bytes();
    for (int i = 1; i < (map->mode == Mode::im2col ? 2 : map->rank); ++i) bytes *= map->box[i];
    return bytes;
  }

  // Checks the operands against the instruction's `mode` and `rank`.
  bool check_operands(Mode mode, int rank) const {
    Workgroup& cta = get_workgroup();
    if (map->mode != mode || map->rank != rank)
      return cta.fail("used a tensor map that is not encoded for %s mode and rank %d",
                      mode == Mode::tiled ? "tiled" : "im2col", rank);
    if (start.at[0] * map->stride_bytes[0] % 16 != 0)
      return cta.fail("started a TMA box at element %d, which is not aligned to 16 bytes", start.at[0]);
    for (int i = 1; mode == Mode::im2col && i < rank - 1; ++i) {
      const int offset_limit = rank == 3 ? 1 << 16 : rank == 4 ? 1 << 8 : 1 << 5;
      if (start.at[i] < map->lower_corner[i - 1] || start.at[i] >= get_bounding_box_end(i))
        return cta.fail("started an im2col load at %d in dimension %d, outside the bounding box", start.at[i], i);
      if (im2col_offsets.at[i - 1] < 0 || im2col_offsets.at[i - 1] >= offset_limit)
        return cta.fail("passed the im2col offset %d; expected 0 to %d", im2col_offsets.at[i - 1], offset_limit - 1);
    }
    return true;
  }

  // Outside the tensor, a load reads zeros and a store writes nothing. The caller has checked the shared memory range.
  KILN_SIM_NOINLINE void execute(int smem_offset, bool is_store) const {
    Workgroup& cta = get_workgroup();
    const int row_bytes = get_row_bytes();
    const Index element_bytes = map->stride_bytes[0];
    const Index valid_begin = max(-start.at[0] * element_bytes, Index{0});
    const Index valid_end = min((map->size[0] - start.at[0]) * element_bytes, Index{row_bytes});
    const int smem_end = smem_offset + get_byte_count();
    TmaCoord position = start;
    for (int row_offset = smem_offset; row_offset < smem_end; row_offset += row_bytes, advance_row(position)) {
      char* const row = valid_begin < valid_end ? find_row(position) : nullptr;
      if (row != nullptr && !cta.check_global_access(row + valid_begin, valid_end - valid_begin, 16, is_store)) return;
      for (int byte = 0; byte < row_bytes; byte += 16) {
        char* const chunk =
            cta.get_lds_base() + apply_swizzle(row_offset + byte, max<int, int>(map->swizzle_bytes, 16));
        if (!is_store) __builtin_memset(chunk, 0, 16);
        if (row == nullptr || byte < valid_begin || byte >= valid_end) continue;
        __builtin_memcpy(is_store ? row + byte : chunk, is_store ? chunk : row + byte,
                         min(valid_end - byte, Index{16}));
      }
    }
  }

 private:
  Index get_bounding_box_end(int dimension) const { return map->size[dimension] + map->upper_corner[dimension - 1]; }

  // Null if an outer coordinate is out of bounds.
  char* find_row(const TmaCoord& position) const {
    Index offset = position.at[0] * map->stride_bytes[0];
    for (int i = 1; i < map->rank; ++i) {
      const Index coordinate = Index{position.at[i]} + (i < map->rank - 1 ? im2col_offsets.at[i - 1] : 0);
      if (coordinate < 0 || coordinate >= map->size[i]) return nullptr;
      offset += coordinate * map->stride_bytes[i];
    }
    return map->data + offset;
  }

  // Tiled mode wraps around within the box, and im2col mode within the bounding box of the filter's base.
  void advance_row(TmaCoord& position) const {
    const bool is_tiled = map->mode == Mode::tiled;
    for (int i = 1; i < map->rank; ++i) {
      position.at[i] += map->traversal_stride[i];
      if (i == map->rank - 1 || position.at[i] < (is_tiled ? start.at[i] + map->box[i] : get_bounding_box_end(i)))
        return;
      position.at[i] = is_tiled ? start.at[i] : map->lower_corner[i - 1];
    }
  }
};

}  // namespace kiln::sim
