// Types and constants for all device code, which also gets common/kernel_params.hpp and its includes from here. The
// generated source defines kTraits, kThreads and kLdsBytes, and then includes the target's primitives.
#pragma once

#include "common/alignment.hpp"
#include "common/arch_info.hpp"
#include "common/kernel_params.hpp"
#include "common/math.hpp"
#include "common/mma_traits.hpp"
#include "common/operand.hpp"

#if defined(__CUDACC_RTC__)
#define KILN_FN __device__ __forceinline__
#define KILN_UNROLL _Pragma("unroll")
#define KILN_NO_UNROLL _Pragma("unroll 1")
#elif defined(__AMDGCN__)
#define KILN_FN __attribute__((device, always_inline)) inline
#define KILN_UNROLL _Pragma("unroll")
#define KILN_NO_UNROLL _Pragma("nounroll")
#else
#define KILN_FN inline
#define KILN_UNROLL
#define KILN_NO_UNROLL
#endif

namespace kiln {

constexpr GemmDesc kGemm = kTraits.gemm;
constexpr ConvDesc kConv = kGemm.conv;
constexpr EpilogueDesc kEpilogue = kGemm.epilogue;
constexpr Config kConfig = kTraits.config;
constexpr Arch kArch = kTraits.arch;
constexpr GemmShape kTile = kConfig.tile;
constexpr int kWaveSize = get_wave_size(kArch);
constexpr ArchInfo kArchInfo = get_arch_info(kArch);
constexpr int kOutAlignment = get_out_alignment(kTraits);
constexpr Type kMmaTypeA = get_mma_type(kTraits, OperandId::a);
constexpr Type kMmaTypeB = get_mma_type(kTraits, OperandId::b);
constexpr MmaKind kMmaKind = get_mma_kind(kTraits);
constexpr bool kNeedsPromotion = needs_accumulator_promotion(kTraits);

// Whether a plain fp32 FMA issues in half the cycles of one that also converts an fp16 operand.
constexpr bool kHasDoubleRateFma = kArch == Arch::gfx950;

template <bool condition, class Then, class Else>
struct Conditional {
  using Result = Then;
};
template <class Then, class Else>
struct Conditional<false, Then, Else> {
  using Result = Else;
};
template <bool condition, class Then, class Else>
using conditional_t = typename Conditional<condition, Then, Else>::Result;

using Accumulator =
    conditional_t<kMmaTypeA == Type::int8, int, conditional_t<uses_fp64_accumulators(kTraits), double, float>>;

// A byte offset from the base of a BufferResource. A negative offset is invalid: loads return zeros, and stores are
// dropped.
using Offset = conditional_t<kGemm.wide, Index, int>;
constexpr Offset kInvalidOffset = Offset{-1} * (Offset{1} << (sizeof(Offset) * 8 - 2)) * 2;

KILN_FN Offset predicate_offset(bool is_valid, Offset offset) { return is_valid ? offset : kInvalidOffset; }

// The product is unsigned because it may wrap for a row that is then predicated off.
KILN_FN Offset wrapping_mul(int count, Index stride_bytes) {
  using Wrapping = conditional_t<kGemm.wide, u64, u32>;
  return static_cast<Offset>(static_cast<Wrapping>(count) * static_cast<Wrapping>(stride_bytes));
}

// Untyped data in registers. Fewer than four bytes occupy the low end of one word.
template <int bytes>
struct RegisterArray {
  u32 word[(bytes + 3) / 4];
};

// 16 bytes of consecutive K, in the MMA input type.
using Chunk = RegisterArray<16>;

enum class CachePolicy { normal, none };

// Instruction classes, with the mask values of AMD's sched_group_barrier.
enum class SchedGroup { vector = 0x2, matrix = 0x8, global_load = 0x20, lds_load = 0x100, lds_store = 0x200 };

// Each architecture defines the MMA instructions that it has. arch/mma_atom.hpp gives their lane layouts.
template <Type x_type, Type y_type, int bytes>
KILN_FN void mfma(RegisterArray<bytes> x, RegisterArray<bytes> y, Accumulator* accumulators);
template <Type x_type, Type y_type, int bytes>
KILN_FN void scaled_mfma(RegisterArray<bytes> x, RegisterArray<bytes> y, u32 x_scale, u32 y_scale,
                         Accumulator* accumulators);
template <Type x_type, Type y_type, int bytes>
KILN_FN void wmma(RegisterArray<bytes> x, RegisterArray<bytes> y, Accumulator* accumulators);
template <Type x_type, Type y_type, class T>
KILN_FN void mma_sync(RegisterArray<16> x, RegisterArray<8> y, T& top_left, T& top_right, T& bottom_left,
                      T& bottom_right);

// Only CDNA can load directly from global memory to LDS.
class BufferResource;
template <int bytes>
KILN_FN void load_to_lds(const BufferResource& resource, Offset offset, int wave_lds_offset);
template <int in_flight>
KILN_FN void wait_vmcnt();

// Conversion primitives that only CDNA uses. arch/amd.hpp documents them.
constexpr bool kHasScaledUpconvert = kArch == Arch::gfx950;
constexpr u32 kZeroByteSelector = 12;
template <class Word>
KILN_FN Word select_bytes(Word selectors, u32 low, u32 high);
template <Type type>
KILN_FN void convert_fp8_word(u32 word, float* values);
template <Type type>
KILN_FN void convert_scaled_fp8_word(u32 word, float scale, float* values);
template <Type type>
KILN_FN Chunk convert_fp4_word(u32 word);

// Copies `bytes` from an array of words.
template <int bytes>
KILN_FN RegisterArray<bytes> load_words(const u32* words) {
  RegisterArray<bytes> result;
  KILN_UNROLL for (int i = 0; i < (bytes + 3) / 4; ++i) result.word[i] = words[i];
  return result;
}

// Returns `bytes` of `value` from `byte_offset` on, for an access that is narrower than `value`.
template <int bytes, int total_bytes>
KILN_FN RegisterArray<bytes> extract_bytes(const RegisterArray<total_bytes>& value, int byte_offset) {
  RegisterArray<bytes> part = load_words<bytes>(value.word + byte_offset / 4);
  part.word[0] >>= byte_offset % 4 * 8;
  return part;
}

// The unsigned integer type of 1, 2 or 4 bytes.
template <int bytes>
using Unsigned = conditional_t<bytes == 1, u8, conditional_t<bytes == 2, u16, u32>>;

}  // namespace kiln
