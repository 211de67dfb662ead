// Kernel parameters, which the host writes and the kernels read.
#pragma once

#include "common/math.hpp"
#include "common/tiling.hpp"

namespace kiln {

// Strides are in elements.
struct StridedMatrix {
  char* data;
  Index row_stride;
  Index col_stride;
  Index batch_stride;
};

struct GemmOperands {
  StridedMatrix a;
  StridedMatrix b;
  StridedMatrix out;
  StridedMatrix a_scale;
  StridedMatrix b_scale;
  StridedMatrix zero_points;
  StridedMatrix bias;
  char* residual;  // has the strides of `out`
  int m;
  int n;
  int k;
  u32 tile_end;  // in a list: the tile count of this problem and all preceding ones
};

// The axes are depth, height and width. A convolution of lower rank has extent 1 in the leading axes.
struct ImageParams {
  Index image_stride;
  Index stride[3];
  Index out_image_stride;
  int batch_size;
  int size[3];
  int out_size[3];
  FastDivmod patches[3];  // patch count along each axis, for direct convolution
  FastDivmod out_pixels;
  FastDivmod out_plane;
  FastDivmod out_width;
  Index prefetched_bytes;  // the size of the input tensor, or 0 to disable the prefetch
  Index prefetch_bytes_per_tile;
};

// The tiles whose K range stream-K divides. In the specialised family, the first `contributor_count` clusters compute
// partial tiles from the start of K. Each other cluster computes the rest of one tile and reduces its partial tiles.
struct StreamKParams {
  u32 first_work_tile;
  u32 tile_count = 0;  // 0 disables stream-K
  u32 contributor_count = 0;
  u32 splits_per_tile = 0;
  int split_k_extent = 0;
};

// The stream-K workspace holds a flag for each workgroup of each partial tile, followed by their accumulators.
constexpr int kMaxPartialTiles = 132;
constexpr int kPartialTileFlagBytes = round_up(kMaxPartialTiles * 8, 256);

struct KernelParams {
  GemmOperands operands;
  ImageParams image;
  const char* list;   // uploaded entries, of get_list_entry_bytes() each
  const int* counts;  // row count of each expert
  float* partials;    // one tile of fp32 accumulators for each work tile of this launch
  float clamp_low;
  float clamp_high;
  int batch;
  int a_origin;         // if A is staged in row chunks: the chunk's first row, or its outermost image coordinate
  u32 first_work_tile;  // a work tile is one K split of one output tile
  u32 work_tile_count;
  u32 workgroup_count;
  StreamKParams stream_k;
  u64 flag_value;  // random, so that uninitialized workspace is not mistaken for a set flag
};

constexpr int kZeroFillThreads = 256;

constexpr int kRelayoutThreads = 128;
constexpr int kRelayoutBytes = 64;  // per thread, from one pixel

struct RelayoutCopy {
  char* source;
  char* destination;
  ImageParams image;     // the source's strides, with the source's extents in the out_* fields
  StridedMatrix scales;  // scales to fold into the values of a matrix
  Index channel_stride;
  int channel_count;
  FastDivmod chunks_per_row;  // 16-byte chunks per destination row
  u32 first_row;
  u32 row_count;
  bool is_vectorized;  // four pixels of a 16-bit channel can be loaded in one access

  constexpr u32 get_pitch_bytes() const { return 16 * chunks_per_row.value; }
  constexpr u32 get_workgroup_count() const {
    return ceil_div(row_count, kRelayoutThreads) * ceil_div(get_pitch_bytes(), kRelayoutBytes);
  }
};

// One launch copies both operands. Either may have 0 rows.
struct RelayoutParams {
  RelayoutCopy a;
  RelayoutCopy b;
};

struct alignas(64) TensorMap {
  u64 opaque[16];
};

struct OperandMaps {
  TensorMap full;
  TensorMap tail;  // has a shorter box, for the last rows
};

struct TensorMaps {
  OperandMaps a;
  OperandMaps b;
  TensorMap out;
};

// One problem of a list. Only the specialised family stores `maps`.
struct ListEntry {
  GemmOperands operands;
  TensorMaps maps;
};

constexpr int get_list_entry_bytes(const Config& config) {
  return config.loop == Loop::specialised ? sizeof(ListEntry) : round_up(sizeof(GemmOperands), 16);
}

// Part of a list as a kernel parameter, which a graph captures by value. Only Hopper guarantees more than 4 KiB of
// parameters.
template <bool specialised>
struct ListChunk {
  static constexpr int kCapacity = specialised ? 32 : 15;
  static constexpr int kEntryBytes = get_list_entry_bytes({.loop = specialised ? Loop::specialised : Loop::staged});
  alignas(specialised ? alignof(ListEntry) : 8) u32 entries[kCapacity][kEntryBytes / 4];
  char* destination;
};

// The number of list entries in the main kernel's own parameters. Earlier launches upload the other entries to the
// workspace, or all of them if the reduction kernel also needs them.
constexpr int get_inline_entry_count(const Config& config) {
  return config.loop == Loop::specialised && !needs_reduction_kernel(config) ? ListChunk<true>::kCapacity : 0;
}

}  // namespace kiln
