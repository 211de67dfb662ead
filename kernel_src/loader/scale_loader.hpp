// Addressing of scales and zero points, in either storage order or preshuffled.
#pragma once

#include "arch/base.hpp"
#include "common/mma_traits.hpp"
#include "common/preshuffle.hpp"
#include "numeric/convert.hpp"
#include "scheduler/work_tile.hpp"

namespace kiln {

constexpr int kScaleBlockK = get_scale_block_k(kTraits);

// Loads the value that an operand has for each quantization group: its scale or its zero point.
template <OperandId operand_id, Type type, bool is_preshuffled>
class GroupValueLoader {
 public:
  static constexpr Type kType = type;
  static constexpr int kBytes = max(sizeof_bits(type) / 8, 1);
  static constexpr int kGroupRows = get_operand(kGemm, operand_id).scale.rows;
  static constexpr int kGroupK = get_operand(kGemm, operand_id).scale.k;

  KILN_FN GroupValueLoader(const StridedMatrix& matrix, const WorkTile& tile)
      : base_(matrix.data + tile.batch * matrix.batch_stride * kBytes),
        row_stride_bytes_(matrix.row_stride * kBytes),
        k_stride_bytes_(wrapping_mul(kBytes, matrix.col_stride)),
        tile_(tile) {}

  // Returns an invalid offset for a row outside the problem, so that uninitialized padding is never loaded.
  KILN_FN Offset get_row_offset(int local) const {
    const u32 group =
        kGroupRows == 0 ? 0 : static_cast<u32>(tile_.get_origin<operand_id>() + local) / max(kGroupRows, 1);
    const Offset offset = is_preshuffled
                              ? wrapping_mul(static_cast<int>(get_shuffled_scale_index(operand_id, group)), kBytes)
                              : wrapping_mul(static_cast<int>(group), row_stride_bytes_);
    return predicate_offset(tile_.contains<operand_id>(local), offset);
  }

  // The resource for the values of all rows in the group that contains `k`.
  KILN_FN BufferResource make_resource(int k, bool is_valid = true) const {
    return BufferResource(base_ + (kGroupK == 0 ? 0 : Index{static_cast<u32>(k) / max(kGroupK, 1)} * k_stride_bytes_),
                          is_valid);
  }

  // Whether a row's values for the four groups from `k` on can be loaded in one access.
  KILN_FN bool can_load_four_groups(int k) const {
    const Index first_offset = Index{k / max(kGroupK, 1)} * kBytes;
    return k_stride_bytes_ == kBytes &&
           (reinterpret_cast<Index>(base_) | row_stride_bytes_ | first_offset) % (4 * kBytes) == 0;
  }

  // The offset from the value for k to the value for k + k_delta. Either k begins a group, or both are in one group.
  KILN_FN Offset get_k_offset(int k_delta) const {
    return kGroupK == 0 ? 0 : wrapping_mul(k_delta / max(kGroupK, 1), k_stride_bytes_);
  }

  KILN_FN float load_value(int local, int k) const {
    return convert_to_float<type>(make_resource(k).template load<kBytes>(get_row_offset(local)).word[0]);
  }

 private:
  char* base_;
  Index row_stride_bytes_;
  Offset k_stride_bytes_;  // with 64 bits, AMD's compiler moves the resource's base out of the SGPRs
  const WorkTile& tile_;
};

template <OperandId operand_id>
constexpr bool kHasPreshuffledScales = operand_id == OperandId::a ? kGemm.preshuffle.a_scale : kGemm.preshuffle.b_scale;

template <OperandId operand_id>
struct ScaleLoader
    : GroupValueLoader<operand_id, get_operand(kGemm, operand_id).scale.type, kHasPreshuffledScales<operand_id>> {
  static constexpr bool kAppliesInMainloop = is_mainloop_scale(get_operand(kGemm, operand_id).scale) &&
                                             !(operand_id == OperandId::a && should_fold_a_scales(kTraits));
  static constexpr bool kAppliesInEpilogue = is_epilogue_scale(get_operand(kGemm, operand_id).scale);

  KILN_FN explicit ScaleLoader(const WorkTile& tile)
      : ScaleLoader::GroupValueLoader(operand_id == OperandId::a ? tile.operands->a_scale : tile.operands->b_scale,
                                      tile) {}
};

struct ZeroPointLoader : GroupValueLoader<OperandId::b, Type::int8, false> {
  KILN_FN explicit ZeroPointLoader(const WorkTile& tile) : GroupValueLoader(tile.operands->zero_points, tile) {}
};

}  // namespace kiln
