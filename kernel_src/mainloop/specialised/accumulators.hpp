// The accumulators of a consumer thread, and their coordinates in the tile.
#pragma once

#include "arch/base.hpp"
#include "mainloop/specialised/constants.hpp"

namespace kiln {

constexpr int kMBlockCount = kLayout.m_block_count;
constexpr int kBlockAccumulators = kLayout.mma_n / 2;
constexpr int kBlockFragments = kBlockAccumulators / 4;
constexpr int kLaneFragments = kMBlockCount * kBlockFragments;

// A thread's position in wgmma's M and N. Each m-block has fragments of four accumulators per lane. Those of fragment j
// are at N = get_n(j) and get_n(j) + 1: the first two at M = get_m(m_block), and the other two 8 rows below.
struct ConsumerCoord {
  int warp;
  int lane;

  KILN_FN int get_warpgroup_m(int m_block) const { return (warp / 4 * kMBlockCount + m_block) * 64; }
  KILN_FN int get_warp_m(int m_block) const { return get_warpgroup_m(m_block) + warp % 4 * 16; }
  KILN_FN int get_m(int m_block) const { return get_warp_m(m_block) + lane / 4; }
  KILN_FN int get_n(int fragment) const { return 8 * fragment + lane % 4 * 2; }
};

struct LaneAccumulators {
  float data[kMBlockCount][kBlockAccumulators];

  KILN_FN void copy_fragment(int m_block, int fragment, float* values) const {
    KILN_UNROLL for (int e = 0; e < 4; ++e) values[e] = data[m_block][4 * fragment + e];
  }

  // `index` counts fragments across all m-blocks.
  KILN_FN const float* get_fragment(int index) const {
    return data[index / kBlockFragments] + index % kBlockFragments * 4;
  }

  KILN_FN void add(int index, const RegisterArray<16>& fragment) {
    KILN_UNROLL for (int e = 0; e < 4; ++e) {
      data[index / kBlockFragments][index % kBlockFragments * 4 + e] += bit_cast<float>(fragment.word[e]);
    }
  }
};

}  // namespace kiln
