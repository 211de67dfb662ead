// The staged mainloop, which supports any problem: operands pass through LDS. layout.hpp explains phases and parts.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "common/conv_geometry.hpp"
#include "common/mma_traits.hpp"
#include "epilogue/split_k.hpp"
#include "loader/filter_window.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/fragment_loader.hpp"
#include "mainloop/staged/layout.hpp"
#include "mainloop/staged/lds_tile.hpp"
#include "mainloop/staged/tile_copy.hpp"
#include "mainloop/wave_coord.hpp"
#include "mainloop/wave_epilogue.hpp"
#include "mainloop/wave_mma.hpp"
#include "mainloop/wave_scale_loader.hpp"
#include "scheduler/tile_scheduler.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr int kPhases = kLayout.phase_count;
constexpr int kPhaseFragments = kFragmentsM / kPhases;  // of A
constexpr int kKBlockCount = kTile.k / kFragmentK;
constexpr int kMmasPerFragment = kMmaKind == MmaKind::mfma ? 16 / kMfmaBytes : 1;
constexpr int kMmasPerPhase = kKBlockCount * kPhaseFragments * kFragmentsN * kMmasPerFragment;
constexpr bool kIsOverlapped = is_overlapped_pipeline(kConfig.pipeline);
constexpr bool kKeepsBInRegisters = kConfig.pipeline == Pipeline::register_b;

// The k-blocks that are accumulated before their scales are applied. At most two, because all their chunks are in
// registers at once.
constexpr int kGroupKBlocks = kNeedsPromotion ? min(min(kScaleBlockK, kTile.k) / kFragmentK, 2) : 1;
constexpr int kScaleBlockCount = ceil_div(kTile.k, kScaleBlockK);

// Filter rows can be reordered only if each k-tile lies within one row. The reordering helps AMD's small L2. On an H100
// it saves this mainloop some reads, but no time.
constexpr int kFilterRowK = get_axis_value(kConv.filter, 2, 1) * FilterTap::kChannels;
constexpr bool kReordersFilterRows =
    !is_nvidia(kArch) && kFilterRowStride > 1 && kFilterRowK % kTile.k == 0 && kConv.w_layout == Layout::nhwc;

// The loads of a k-tile that bypass LDS.
struct RegisterOperands {
  using WeightLoader = FragmentLoader<OperandId::b, get_chunk_k(kTraits), kTileCachePolicy<OperandId::b>>;
  struct Empty {};

  BlockScales scales[kScaleBlockCount];
  conditional_t<kKeepsBInRegisters, WeightLoader::Registers, Empty> b;
};

struct LdsChunks {
  const WaveCoord& wave;
  int buffer_offset;

  template <OperandId operand_id>
  KILN_FN Chunk get_chunk(int fragment, int k_block, int i) const {
    const Coord coord = get_chunk_coord<operand_id>(wave.lane, i);
    const int first_row = (operand_id == OperandId::a ? wave.row : wave.column) + 16 * fragment;
    return lds_load<16>(buffer_offset + first_row * kLdsRowBytes +
                        LdsTile<operand_id>::get_chunk_offset(coord.row, k_block * kFragmentChunks + coord.column));
  }
};

// The operands of one phase, loaded before its first MMA. B stays in registers for the whole k-tile.
class PhaseChunks {
 public:
  template <int part, class Operands>
  KILN_FN void load(const LdsChunks& lds, const Operands& register_operands) {
    KILN_UNROLL for (int k_block = 0; k_block < kKBlockCount; ++k_block) {
      KILN_UNROLL for (int i = 0; i < kPhaseFragments * Mma::kAChunks; ++i) {
        a_[k_block][i] =
            lds.get_chunk<OperandId::a>(part * kPhaseFragments + i / Mma::kAChunks, k_block, i % Mma::kAChunks);
      }
      KILN_UNROLL for (int i = 0; part == 0 && i < kFragmentsN * Mma::kBChunks; ++i) {
        if constexpr (kKeepsBInRegisters) {
          b_[k_block][i] = register_operands.b.get_chunk(i / Mma::kBChunks, k_block, i % Mma::kBChunks);
        } else {
          b_[k_block][i] = lds.get_chunk<OperandId::b>(i / Mma::kBChunks, k_block, i % Mma::kBChunks);
        }
      }
    }
  }

  template <OperandId operand_id>
  KILN_FN Chunk get_chunk(int fragment, int k_block, int i) const {
    if constexpr (operand_id == OperandId::a) return a_[k_block][fragment % kPhaseFragments * Mma::kAChunks + i];
    return b_[k_block][fragment * Mma::kBChunks + i];
  }

 private:
  Chunk a_[kKBlockCount][kPhaseFragments * Mma::kAChunks];
  Chunk b_[kKBlockCount][kFragmentsN * Mma::kBChunks];
};

class StagedMainloop {
 public:
  KILN_FN StagedMainloop(const KernelParams& params, const WorkTile& tile, Range<int> k_range, const WaveCoord& wave)
      : wave_(wave),
        k_range_(k_range),
        a_(params, tile, get_memory_k_end()),
        b_(params, tile, get_memory_k_end()),
        weights_(params, tile, wave, get_memory_k_end()),
        scales_(tile, wave, k_range_.end) {}

  // K-tiles past the end load zeros, so the loop needs no tail and its code is not duplicated.
  KILN_FN void run(WaveMma& accumulators) {
    run_prologue<-kLayout.prefetch_phase_count - kLayout.register_stage_count * kPhases>();
    if constexpr (kIsOverlapped) wait_for_next_part();
    // An extra barrier delays the second wave group by half a phase, so it issues MMAs while the first moves data.
    const bool is_second_group = kConfig.wave_groups == 2 && get_wave_index() >= get_volume(kConfig.waves) / 2;
    if (is_second_group) execution_barrier();
    KILN_NO_UNROLL for (int k = k_range_.begin; k < k_range_.end; k += kLayout.unroll_count * kTile.k) {
      run_phase<0>(accumulators, k);
      if constexpr (kLayout.unroll_count % kConfig.lds_buffers != 0) buffer_xor_ ^= kLayout.buffer_bytes;
    }
    if (kConfig.wave_groups == 2 && !is_second_group) execution_barrier();
  }

 private:
  static constexpr int kStages = max(kLayout.register_stage_count, 1);
  static constexpr int kALoadCount = TileCopy<OperandId::a>::kLoadCount;
  static constexpr int kBLoadCount = kKeepsBInRegisters ? 0 : TileCopy<OperandId::b>::kLoadCount;

  // The K coordinate in memory of the k-tile at `k`. With reordered filter rows, the k-tiles of a split can be
  // anywhere, so those past the split's end map to the end of K.
  KILN_FN int get_memory_k(int k) const {
    if constexpr (kReordersFilterRows)
      return k < k_range_.end ? permute_filter_rows<kFilterRowK>(k) : get_memory_k_end();
    return k;
  }

  KILN_FN int get_memory_k_end() const { return kReordersFilterRows ? static_cast<int>(kGemm.k) : k_range_.end; }

  KILN_FN int get_buffer_offset(int k_tile) const {
    return buffer_xor_ ^ (k_tile % kConfig.lds_buffers * kLayout.buffer_bytes);
  }

  // The phases before 0 only move data. The loop's wait counts must also hold on entry, so the loads keep the loop's
  // order.
  template <int phase>
  KILN_FN void run_prologue() {
    advance_loads<phase>(k_range_.begin);
    sched_barrier();
    if constexpr (phase + 1 < 0) run_prologue<phase + 1>();
  }

  // Runs `phase` and the remaining unrolled phases. Phase 0 belongs to the k-tile at `k`.
  template <int phase>
  KILN_FN void run_phase(WaveMma& accumulators, int k) {
    constexpr int kPart = phase % kPhases;
    const LdsChunks lds = {wave_, get_buffer_offset(phase / kPhases)};
    const RegisterOperands register_operands = register_operands_[phase / kPhases % kLayout.register_k_tile_count];
    if constexpr (kIsOverlapped) {
      chunks_.load<kPart>(lds, register_operands);
      advance_loads<phase>(k);
      if constexpr (kConfig.wave_groups == 2) wait_for_next_part();
      multiply<kPart>(accumulators, chunks_, register_operands);
      if constexpr (kConfig.scheduler == Scheduler::intrawave) interleave_memory_ops<kPart>();
      if constexpr (kConfig.wave_groups == 2) execution_barrier();
      if constexpr (kConfig.wave_groups == 1) wait_for_next_part();
    } else {
      advance_loads<phase>(k);
      barrier();
      if constexpr (kConfig.scheduler == Scheduler::interwave) {
        chunks_.load<kPart>(lds, register_operands);
        multiply<kPart>(accumulators, chunks_, register_operands);
      } else {
        multiply<kPart>(accumulators, lds, register_operands);
      }
      if constexpr (kConfig.lds_buffers == 1) barrier();
    }
    if constexpr (phase + 1 < kLayout.unroll_count * kPhases) run_phase<phase + 1>(accumulators, k);
  }

  // Stores one part to LDS, and starts to load the part that reuses its registers.
  template <int phase>
  KILN_FN void advance_loads(int k) {
    constexpr int kStorePhase = phase + kLayout.prefetch_phase_count;
    constexpr int kLoadPhase = kStorePhase + kLayout.register_stage_count * kPhases;
    constexpr int kPart = kLoadPhase % kPhases;
    constexpr bool kIncludesB = kPart == 0 && !kKeepsBInRegisters;
    Stage& stage = stages_[kLoadPhase / kPhases % kStages];
    if constexpr (kStorePhase >= 0) {
      a_.store_lds(stage.a, kPart, get_buffer_offset(kStorePhase / kPhases));
      if constexpr (kIncludesB) b_.store_lds(stage.b, 0, get_buffer_offset(kStorePhase / kPhases));
    }
    if constexpr (kConfig.wave_groups == 2) sched_barrier();  // loads hoisted above the stores need extra registers
    const int load_k = get_memory_k(k + kLoadPhase / kPhases * kTile.k);
    a_.load_global(stage.a, kPart, load_k, get_buffer_offset(kLoadPhase / kPhases));
    if constexpr (kIncludesB) b_.load_global(stage.b, 0, load_k, get_buffer_offset(kLoadPhase / kPhases));

    constexpr int kRegisterKTile = phase / kPhases + kLayout.register_k_tile_count - int{kIsOverlapped};
    if constexpr (phase % kPhases == 0 && kRegisterKTile >= 0)
      load_global(register_operands_[kRegisterKTile % kLayout.register_k_tile_count], k + kRegisterKTile * kTile.k);
  }

  template <class Operands>
  KILN_FN void load_global(Operands& register_operands, int k) const {
    KILN_UNROLL for (int i = 0; i < kScaleBlockCount; ++i) {
      register_operands.scales[i] = scales_.load(k + i * kScaleBlockK);
    }
    if constexpr (kKeepsBInRegisters) weights_.load_global(register_operands.b, get_memory_k(k));
  }

  // After this, every wave can read the next part. Direct-to-LDS loads of later parts stay in flight.
  static KILN_FN void wait_for_next_part() {
    constexpr int kInFlightCount = (kLayout.prefetch_phase_count - 1) / kPhases * (kPhases * kALoadCount + kBLoadCount);
    TileCopy<OperandId::a>::wait_for_loads<kInFlightCount>();
    barrier();
  }

  template <int part, class Chunks>
  static KILN_FN void multiply(WaveMma& accumulators, const Chunks& chunks, const RegisterOperands& register_operands) {
    if constexpr (kConfig.scheduler == Scheduler::interwave) set_priority<1>();
    KILN_UNROLL for (int first = 0; first < kKBlockCount; first += kGroupKBlocks) {
      accumulators.accumulate<kGroupKBlocks, kPhaseFragments>(
          chunks, first, register_operands.scales[first * kFragmentK / kScaleBlockK], part * kPhaseFragments);
      if constexpr (!is_cdna(kArch)) sched_barrier();  // or RDNA's compiler hoists a k-tile's reads, and spills
    }
    if constexpr (kConfig.scheduler == Scheduler::interwave) {
      if constexpr (kNeedsPromotion && is_cdna(kArch)) interleave_scaling();
      set_priority<0>();
    }
  }

  // Schedules the scaling of a group's accumulators between the MMAs of later groups, when its own MMAs have completed.
  static KILN_FN void interleave_scaling() {
    constexpr int kMmasPerGroup = kGroupKBlocks * kMmasPerFragment;
    constexpr int kLeadingMmaCount = max(2 * kMmasPerGroup, 4);
    sched_group_barrier<SchedGroup::matrix, kLeadingMmaCount>();
    KILN_UNROLL for (int i = kLeadingMmaCount; i < kMmasPerPhase; ++i) {
      sched_group_barrier<SchedGroup::vector, ceil_div(kMmaTypeA == Type::int8 ? 8 : 4, kMmasPerGroup)>();
      sched_group_barrier<SchedGroup::matrix, 1>();
    }
  }

  // Distributes the LDS stores and global loads of a phase evenly among its MMAs.
  template <int part>
  static KILN_FN void interleave_memory_ops() {
    constexpr int kCopyCount = kALoadCount + (part == kPhases - 1 ? kBLoadCount : 0);
    constexpr int kLoadCount =
        kCopyCount + (part == 0 && kKeepsBInRegisters ? RegisterOperands::WeightLoader::kLoadCount : 0);
    constexpr int kBReadCount = part == 0 && !kKeepsBInRegisters ? kFragmentsN * Mma::kBChunks : 0;
    constexpr int kReadCount = kKBlockCount * (kPhaseFragments * Mma::kAChunks + kBReadCount);
    sched_group_barrier<SchedGroup::lds_load, kReadCount>();
    KILN_UNROLL for (int i = 0; i < kLoadCount; ++i) {
      sched_group_barrier<SchedGroup::matrix, kMmasPerPhase / kLoadCount>();
      if (i < kCopyCount) sched_group_barrier<SchedGroup::lds_store, 1>();
      sched_group_barrier<SchedGroup::global_load, 1>();
    }
  }

  struct Stage {
    TileCopy<OperandId::a>::Registers a;
    TileCopy<OperandId::b>::Registers b;
  };

  const WaveCoord& wave_;
  Range<int> k_range_;
  TileCopy<OperandId::a> a_;
  TileCopy<OperandId::b> b_;
  RegisterOperands::WeightLoader weights_;
  WaveScaleLoader scales_;
  Stage stages_[kStages];
  RegisterOperands register_operands_[kLayout.register_k_tile_count];
  PhaseChunks chunks_;
  int buffer_xor_ = 0;  // toggles between two buffers if the unroll count is odd
};

KILN_FN void run_kernel(const KernelParams& params) {
  if constexpr (kSchedulerReadsMemory) wait_on_dependent_grids();
  const u32 work_tile_index = remap_xcd(params);
  WorkTile tile;
  const bool is_data_parallel = is_data_parallel_launch(params);
  if (!TileScheduler(params).find_work_tile(is_data_parallel ? work_tile_index * kConfig.split_k : work_tile_index,
                                            tile))
    return;
  const WaveCoord wave;
  WaveMma accumulators;
  StagedMainloop mainloop(
      params, tile, is_data_parallel ? Range<int>{0, tile.get_k()} : get_split_k_range(tile.get_k(), tile.split_index),
      wave);
  if constexpr (!kSchedulerReadsMemory) wait_on_dependent_grids();
  mainloop.run(accumulators);
  store_wave_accumulators(accumulators, params, tile, work_tile_index, wave);
}

}  // namespace kiln
