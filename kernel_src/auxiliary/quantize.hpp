// The quantize kernels. The threads of a group reduce its absolute maximum, and then store its scale and its codes.
#pragma once

#include "arch/base.hpp"
#include "auxiliary/layout.hpp"
#include "common/preshuffle.hpp"
#include "numeric/convert.hpp"
#include "numeric/quantize_params.hpp"

namespace kiln {

constexpr int kQuantizeVectorSize = get_quantize_vector_size(kGemm);
constexpr int kThreadsPerGroup = get_threads_per_group(kGemm);
constexpr int kGroupK = static_cast<int>(get_quantize_group_k(kGemm));
constexpr u32 kKGroupCount = max(get_quantize_k_group_count(kGemm), 1);
constexpr int kVectorsPerRow = ceil_div(kGroupK, kQuantizeVectorSize);
constexpr bool kIsPerTensor = needs_amax_pass(kGemm);
constexpr bool kHasOnlyFullGroups = kGemm.k > 0 && kGemm.k % (Index{kVectorsPerRow} * kQuantizeVectorSize) == 0;

// If a thread has few vectors, they stay in registers between the two passes. Otherwise they are loaded again.
constexpr Index kVectorsPerThread = ceil_div(Index{kScale.rows} * kVectorsPerRow, kThreadsPerGroup);
constexpr bool kKeepsVectorsInRegisters = !kIsPerTensor && kVectorsPerThread * kQuantizeVectorSize <= 64;

// The largest magnitudes below and above zero. Without zero points, `positive_amax` covers both signs. Magnitudes are
// compared as integers, so that NaN is the largest.
struct AbsMax {
  u32 negative_amax = 0;
  u32 positive_amax = 0;

  KILN_FN void add(float value) {
    const u32 magnitude = bit_cast<u32>(value) & 0x7fffffff;
    const bool is_negative = kGemm.zero_points && value < 0;
    negative_amax = max(negative_amax, is_negative ? magnitude : 0);
    positive_amax = max(positive_amax, is_negative ? 0 : magnitude);
  }

  static KILN_FN u32 reduce_max(u32 value, int lds_offset) {
    KILN_UNROLL for (int distance = 1; distance < min(kThreadsPerGroup, kWaveSize); distance *= 2) {
      value = max(value, bit_cast<u32>(shuffle_xor(bit_cast<float>(value), distance)));
    }
    if constexpr (kThreadsPerGroup > kWaveSize) {
      if (get_thread_index() % kWaveSize == 0)
        lds_store(lds_offset + get_thread_index() / kWaveSize * 4, RegisterArray<4>{{value}});
      barrier();
      const int first_wave = get_thread_index() / kThreadsPerGroup * (kThreadsPerGroup / kWaveSize);
      KILN_UNROLL for (int wave = 0; wave < kThreadsPerGroup / kWaveSize; ++wave) {
        value = max(value, lds_load<4>(lds_offset + (first_wave + wave) * 4).word[0]);
      }
    }
    return value;
  }

  KILN_FN void reduce_across_group() {
    positive_amax = reduce_max(positive_amax, 0);
    if constexpr (kGemm.zero_points) negative_amax = reduce_max(negative_amax, 128);
  }
};

// The quantization group of this thread. The groups of a workgroup are consecutive, first along K and then along rows.
class QuantGroup {
  static constexpr Type kInType = kGemm.a.type;
  static constexpr int kVectorBytes = kQuantizeVectorSize * sizeof_bits(kInType) / 8;
  using ScaleCode = Unsigned<sizeof_bits(kScale.type) / 8>;

 public:
  using Values = RegisterArray<kVectorBytes>;

  KILN_FN explicit QuantGroup(const KernelParams& params) : operands_(params.operands) {
    constexpr GemmDesc kLocalProblem = kGemm;
    constexpr u32 kGroupsPerWorkgroup = kElementwiseThreads / kThreadsPerGroup;
    const int group_rows = static_cast<int>(get_quantize_group_rows(kLocalProblem, operands_.m));
    workgroup_count = static_cast<u32>(get_elementwise_workgroup_count(kLocalProblem, operands_.m));
    batch = static_cast<int>((params.first_work_tile + get_workgroup_index()) / workgroup_count);
    const u64 first_group =
        u64{(params.first_work_tile + get_workgroup_index()) % workgroup_count} * kGroupsPerWorkgroup;
    const u32 linear_group = static_cast<u32>(first_group % kKGroupCount) + get_thread_index() / kThreadsPerGroup;
    base_row_group_ = static_cast<int>(first_group / kKGroupCount);
    row_group_ = static_cast<int>(linear_group / kKGroupCount);
    k_group_ = static_cast<int>(linear_group % kKGroupCount);
    base_row_ = Index{base_row_group_} * group_rows;
    first_row_ = row_group_ * group_rows;
    row_count_ = static_cast<int>(max(min(operands_.m - base_row_ - first_row_, group_rows), 0));
  }

  KILN_FN int get_vector_count() const { return row_count_ * kVectorsPerRow; }

  KILN_FN Values load(int vector_index) const {
    constexpr int kAccessBytes = min(kGemm.a.align, kVectorBytes);
    Values values = {};
    KILN_UNROLL for (int byte = 0; byte < kVectorBytes; byte += kAccessBytes) {
      const RegisterArray<kAccessBytes> part =
          make_resource<kInType>(operands_.a).load<kAccessBytes>(get_offset<kInType>(operands_.a, vector_index, byte));
      KILN_UNROLL for (int i = 0; i < ceil_div(kAccessBytes, 4); ++i) {
        values.word[byte / 4 + i] |= part.word[i] << byte % 4 * 8;
      }
    }
    return values;
  }

  static KILN_FN void update_amax(const Values& values, AbsMax& amax) {
    KILN_UNROLL for (int i = 0; i < kQuantizeVectorSize; ++i) amax.add(extract_float<kInType>(values.word, i));
  }

  KILN_FN void store(int vector_index, const Values& values, const QuantParams& quant_params) const {
    constexpr int kBytes = kQuantizeVectorSize * sizeof_bits(kCodeType) / 8;
    constexpr int kAccessBytes = min(kEpilogue.out_align, kBytes);
    RegisterArray<kBytes> codes = {};
    KILN_UNROLL for (int i = 0; i < kQuantizeVectorSize; i += 2) {
      const u32 pair = quant_params.quantize_pair(extract_float<kInType>(values.word, i),
                                                  extract_float<kInType>(values.word, i + 1));
      codes.word[i * sizeof_bits(kCodeType) / 32] |= pair << i * sizeof_bits(kCodeType) % 32;
    }
    KILN_UNROLL for (u32& word : codes.word) word = quant_params.propagate_non_finite_scale(word);
    KILN_UNROLL for (int byte = 0; byte < kBytes; byte += kAccessBytes) {
      make_resource<kCodeType>(operands_.out)
          .store(get_offset<kCodeType>(operands_.out, vector_index, byte), extract_bytes<kAccessBytes>(codes, byte));
    }
  }

  KILN_FN void store_quant_params(const QuantParams& quant_params) const {
    const u32 row_group = base_row_group_ + row_group_;
    if (get_thread_index() % kThreadsPerGroup != 0 || (kIsPerTensor ? row_group != 0 : row_count_ == 0)) return;
    const u32 row = kGemm.preshuffle.a_scale ? get_shuffled_scale_index(OperandId::a, row_group) : row_group;
    *get_scale_address(row) = static_cast<ScaleCode>(quant_params.scale_code);
    if constexpr (kGemm.zero_points)
      operands_.zero_points.data[get_element_index(operands_.zero_points, row_group)] =
          static_cast<char>(quant_params.zero_point);
  }

  // The threads of the last row group zero the padding of the preshuffled layout.
  KILN_FN void zero_scale_padding() const {
    if constexpr (kGemm.preshuffle.a_scale || kGemm.preshuffle.b_scale) {
      constexpr OperandId kOperandId = kGemm.preshuffle.a_scale ? OperandId::a : OperandId::b;
      constexpr u32 kBlockRows = get_shuffled_scale_row_multiple(kOperandId);
      if (row_count_ == 0 || base_row_ + first_row_ + row_count_ < operands_.m) return;
      const u32 last_row = base_row_group_ + row_group_;
      ScaleCode* const block = get_scale_address(last_row / kBlockRows * kBlockRows);
      KILN_UNROLL for (u32 first = 0; first < kBlockRows; first += kThreadsPerGroup) {
        const u32 row = first + get_thread_index() % kThreadsPerGroup;
        if (row > last_row % kBlockRows && row < kBlockRows) block[get_shuffled_scale_index(kOperandId, row)] = 0;
      }
    }
  }

  u32 workgroup_count;  // per matrix
  int batch;

 private:
  KILN_FN ScaleCode* get_scale_address(u32 row) const {
    return reinterpret_cast<ScaleCode*>(operands_.a_scale.data) + get_element_index(operands_.a_scale, row);
  }

  KILN_FN Index get_element_index(const StridedMatrix& matrix, u32 row) const {
    return batch * matrix.batch_stride + row * matrix.row_stride + k_group_ * matrix.col_stride;
  }

  template <Type type>
  KILN_FN BufferResource make_resource(const StridedMatrix& matrix) const {
    return BufferResource(matrix.data +
                          get_byte_count(type, batch * matrix.batch_stride + base_row_ * matrix.row_stride));
  }

  template <Type type>
  KILN_FN Offset get_offset(const StridedMatrix& matrix, int vector_index, int byte) const {
    const int row = first_row_ + vector_index / kVectorsPerRow;
    const int k =
        k_group_ * kGroupK + vector_index % kVectorsPerRow * kQuantizeVectorSize + byte * 8 / sizeof_bits(type);
    return predicate_offset(vector_index < get_vector_count() && (kHasOnlyFullGroups || k < kGemm.k),
                            static_cast<Offset>(get_byte_count(type, row * matrix.row_stride + k)));
  }

  const GemmOperands& operands_;
  Index base_row_;  // first row of the workgroup
  int base_row_group_;
  int row_group_;  // relative to base_row_group_
  int k_group_;
  int first_row_;
  int row_count_;
};

// Calls visit(vector_index, values) for each vector of this thread, with several loads in flight.
template <class Visit>
KILN_FN void for_each_vector(const QuantGroup& group, const Visit& visit) {
  constexpr int kInFlightCount = 32 / kQuantizeVectorSize;
  KILN_NO_UNROLL for (int first = get_thread_index() % kThreadsPerGroup; first < group.get_vector_count();
                      first += kInFlightCount * kThreadsPerGroup) {
    QuantGroup::Values values[kInFlightCount];
    KILN_UNROLL for (int i = 0; i < kInFlightCount; ++i) values[i] = group.load(first + i * kThreadsPerGroup);
    KILN_UNROLL for (int i = 0; i < kInFlightCount; ++i) {
      if (first + i * kThreadsPerGroup < group.get_vector_count()) visit(first + i * kThreadsPerGroup, values[i]);
    }
  }
}

// The first of the two kernels for a per-tensor scale: each workgroup stores the absolute maximum of its rows to the
// workspace.
KILN_FN void compute_amax(const KernelParams& params) {
  const QuantGroup group(params);
  wait_on_dependent_grids();
  AbsMax amax;
  for_each_vector(group, [&](int, const QuantGroup::Values& values) { QuantGroup::update_amax(values, amax); });
  amax.reduce_across_group();
  if (get_thread_index() == 0)
    params.partials[params.first_work_tile + get_workgroup_index()] = bit_cast<float>(amax.positive_amax);
}

KILN_FN void run_kernel(const KernelParams& params) {
  constexpr int kRegisterVectors = kKeepsVectorsInRegisters ? kVectorsPerThread : 1;
  const QuantGroup group(params);
  wait_on_dependent_grids();
  const int thread_in_group = get_thread_index() % kThreadsPerGroup;
  QuantGroup::Values vectors[kRegisterVectors];
  AbsMax amax;
  if constexpr (kKeepsVectorsInRegisters) {
    KILN_UNROLL for (int i = 0; i < kRegisterVectors; ++i) {
      vectors[i] = group.load(thread_in_group + i * kThreadsPerGroup);
    }
  }
  group.zero_scale_padding();  // while the loads are in flight
  if constexpr (kIsPerTensor) {
    const BufferResource block_maxima(reinterpret_cast<char*>(params.partials + group.batch * group.workgroup_count));
    KILN_UNROLL for (int first = 0; first < kMaxAmaxBlocks; first += kThreadsPerGroup) {
      const u32 block_index = first + thread_in_group;
      amax.add(bit_cast<float>(
          block_maxima.load<4>(predicate_offset(block_index < group.workgroup_count, 4 * block_index)).word[0]));
    }
  } else if constexpr (kKeepsVectorsInRegisters) {
    KILN_UNROLL for (int i = 0; i < kRegisterVectors; ++i) QuantGroup::update_amax(vectors[i], amax);
  } else {
    for_each_vector(group, [&](int, const QuantGroup::Values& values) { QuantGroup::update_amax(values, amax); });
  }
  amax.reduce_across_group();
  const QuantParams quant_params(bit_cast<float>(amax.negative_amax), bit_cast<float>(amax.positive_amax));
  group.store_quant_params(quant_params);
  if constexpr (kKeepsVectorsInRegisters) {
    KILN_UNROLL for (int i = 0; i < kRegisterVectors; ++i) {
      group.store(thread_in_group + i * kThreadsPerGroup, vectors[i], quant_params);
    }
  } else {
    for_each_vector(group, [&](int vector_index, const QuantGroup::Values& values) {
      group.store(vector_index, values, quant_params);
    });
  }
}

}  // namespace kiln
