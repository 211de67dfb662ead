// The pack kernel: preshuffles weights into the (16,16) layout, or scales into theirs, and zeroes the padding.
#pragma once

#include "arch/base.hpp"
#include "auxiliary/layout.hpp"
#include "common/minifloat.hpp"
#include "common/preshuffle.hpp"
#include "loader/matrix_loader.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

// The same bits have half the value in fnuz, which has one NaN code and neither -0 nor infinities.
KILN_FN u32 reinterpret_as_fnuz(u32 word) {
  constexpr u32 kMaxCode = get_minifloat(kGemm.a.type).max_code;
  u32 result = 0;
  KILN_UNROLL for (int shift = 0; shift < 32; shift += 8) {
    const u32 magnitude = word >> shift & 0x7f;
    result |= (magnitude > kMaxCode ? 0x80 : magnitude == 0 ? 0 : word >> shift & 0xff) << shift;
  }
  return result;
}

// Each workgroup stores 16 rows of 16 chunks or scales.
KILN_FN void run_kernel(const KernelParams& params) {
  constexpr u32 kColumnCount = max(get_pack_column_count(kGemm), 1);
  constexpr u32 kColumnBlockCount = ceil_div(kColumnCount, 16);
  constexpr Type kType = kGemm.a.type;
  constexpr int kVectorK = kGemm.preshuffle.b ? 128 / sizeof_bits(kType) : sizeof_bits(kType) == 4 ? 2 : 1;
  wait_on_dependent_grids();
  const GemmOperands& operands = params.operands;
  const u32 block = params.first_work_tile + get_workgroup_index();
  constexpr u32 kRowMultiple = get_pack_row_multiple(kGemm);
  const u32 row_block_count = round_up(static_cast<u32>(operands.m), kRowMultiple) / 16;
  const WorkTile tile = {.operands = &operands,
                         .batch = static_cast<int>(block / kColumnBlockCount / row_block_count),
                         .row = static_cast<int>(block / kColumnBlockCount % row_block_count * 16),
                         .row_end = operands.m,
                         .column = 0,
                         .column_end = 0,
                         .split_index = 0};
  const int first_column = static_cast<int>(block % kColumnBlockCount * 16);
  const int row = get_thread_index() % 16;
  const int column = get_thread_index() / 16;

  const MatrixLoader<OperandId::a> loader(params, tile, static_cast<int>(kGemm.k));
  auto vector = loader.load<kVectorK>(loader.make_row(row), first_column * kVectorK, column * kVectorK).data;
  if constexpr (kType != kEpilogue.out) {
    KILN_UNROLL for (u32& word : vector.word) word = reinterpret_as_fnuz(word);
  }
  char* matrix = operands.out.data + get_byte_count(kType, tile.batch * operands.out.batch_stride);
  const bool is_in_bounds = first_column + column < kColumnCount;
  if constexpr (kGemm.preshuffle.b) {
    const BufferResource resource(
        matrix + get_shuffled_byte_offset<Index>(tile.row, Index{16} * first_column, Index{16} * kColumnCount));
    resource.store(predicate_offset(is_in_bounds, get_shuffled_byte_offset(row, 16 * column, 0)), vector);
  } else {
    const u32 scale_index =
        get_shuffled_scale_index(kGemm.preshuffle.a_scale ? OperandId::a : OperandId::b, tile.row + row);
    const BufferResource resource(matrix + get_byte_count(kType, first_column * operands.out.col_stride));
    resource.store(predicate_offset(is_in_bounds, static_cast<Offset>(get_byte_count(
                                                      kType, column * operands.out.col_stride + scale_index))),
                   vector);
  }
}

}  // namespace kiln
