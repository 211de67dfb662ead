// Loads the scales that a wave applies in the mainloop.
#pragma once

#include "arch/base.hpp"
#include "arch/mma_atom.hpp"
#include "common/mma_traits.hpp"
#include "loader/scale_loader.hpp"
#include "mainloop/wave_coord.hpp"
#include "numeric/convert.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr bool kUsesScaledMfma = uses_scaled_mfma(kTraits);

// Loads a lane's scales of one operand for one scale block, directly to registers. They are the scales of its
// accumulators or, for scaled MFMA, those of the rows that it supplies, for its 32 of the 128 K elements.
template <OperandId operand_id>
class LaneScaleLoader {
  using Loader = ScaleLoader<operand_id>;
  static constexpr bool kIsA = operand_id == OperandId::a;
  static constexpr int kFragmentColumns = kUsesScaledMfma ? 1 : kLaneColumns;
  static constexpr int kPositionCount = kIsA ? kFragmentsM * kLaneRows : kFragmentsN * kFragmentColumns;

  static constexpr int get_positions_per_scale() {
    const int rows = gcd(kWaveColumns, Loader::kGroupRows);
    if (kIsA) return 1;
    return rows % 16 == 0 ? rows / 16 * kFragmentColumns : rows % 4 == 0 ? min(kFragmentColumns, 4) : 1;
  }

  // Preshuffling makes the scales of four fragments' rows, or of four columns, contiguous.
  static constexpr int get_scales_per_load() {
    if (!kHasPreshuffledScales<operand_id> || Loader::kGroupRows != 1) return 1;
    return !kIsA ? min(kFragmentColumns, 4) : kGemm.grouping == Grouping::contiguous ? 1 : gcd(kFragmentsM, 4);
  }

  static constexpr int kPositionsPerScale = get_positions_per_scale();
  static constexpr int kScalesPerLoad = get_scales_per_load();
  static constexpr int kLoadCount =
      Loader::kAppliesInMainloop ? kPositionCount / kPositionsPerScale / kScalesPerLoad : 1;

 public:
  struct Values {
    RegisterArray<kScalesPerLoad * Loader::kBytes> loads[kLoadCount];

    // Row positions are ordered by accumulator vector and then by fragment. Column positions are in column order.
    KILN_FN float get_value(int position) const {
      const float value = extract_float<Loader::kType>(loads[position / kPositionsPerScale / kScalesPerLoad].word,
                                                       position / kPositionsPerScale % kScalesPerLoad);
      // The compiler would repeat the conversion within each FMA that uses the scale.
      if constexpr (kHasDoubleRateFma && Loader::kType == Type::fp16 && kFragmentsM > 2) return force_vgpr(value);
      return value;
    }

    // The scale as an e8m0 code, in the low byte.
    KILN_FN u32 get_code(int position) const {
      if constexpr (!Loader::kAppliesInMainloop) return kE8m0One;
      return loads[position / kPositionsPerScale / kScalesPerLoad].word[0] >>
             position / kPositionsPerScale % kScalesPerLoad * 8;
    }
  };

  KILN_FN LaneScaleLoader(const WorkTile& tile, const WaveCoord& wave) : loader_(tile), lane_k_(wave.lane / 16 * 32) {
    if constexpr (Loader::kAppliesInMainloop) {
      KILN_UNROLL for (int i = 0; i < kLoadCount; ++i) {
        const int position = i * kPositionsPerScale * kScalesPerLoad;
        if constexpr (kUsesScaledMfma) {
          offsets_[i] = loader_.get_row_offset((kIsA ? wave.row : wave.column) + 16 * position + wave.lane % 16) +
                        loader_.get_k_offset(lane_k_);
        } else {
          offsets_[i] = loader_.get_row_offset(
              kIsA ? wave.get_accumulator_row(position % kFragmentsM, position / kFragmentsM)
                   : wave.get_accumulator_column(position / kLaneColumns, 0) + position % kLaneColumns);
        }
      }
    }
  }

  KILN_FN Values load(int k, int k_end) const {
    Values values = {};
    if constexpr (Loader::kAppliesInMainloop) {
      const BufferResource resource = loader_.make_resource(k, k < k_end);
      const bool is_in_bounds = !kUsesScaledMfma || !kHasPartialKTile || lane_k_ < k_end - k;
      KILN_UNROLL for (int i = 0; i < kLoadCount; ++i) {
        values.loads[i] = resource.load<kScalesPerLoad * Loader::kBytes>(predicate_offset(is_in_bounds, offsets_[i]));
      }
    }
    return values;
  }

 private:
  Loader loader_;
  int lane_k_;
  Offset offsets_[kLoadCount];
};

struct BlockScales {
  LaneScaleLoader<OperandId::a>::Values a;
  LaneScaleLoader<OperandId::b>::Values b;
};

class WaveScaleLoader {
 public:
  KILN_FN WaveScaleLoader(const WorkTile& tile, const WaveCoord& wave, int k_end)
      : a_(tile, wave), b_(tile, wave), k_end_(k_end) {}
  KILN_FN BlockScales load(int k) const { return {a_.load(k, k_end_), b_.load(k, k_end_)}; }

 private:
  LaneScaleLoader<OperandId::a> a_;
  LaneScaleLoader<OperandId::b> b_;
  int k_end_;
};

}  // namespace kiln
