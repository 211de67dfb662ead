// Primitives of NVIDIA GPUs from sm_80 on. arch/amd.hpp documents their semantics.
#pragma once

#include "arch/base.hpp"

#define KILN_KERNEL(name, threads, occupancy, Parameter, body)                                                      \
  extern "C" __global__ void __launch_bounds__(threads, occupancy) name(const __grid_constant__ Parameter params) { \
    body(params);                                                                                                   \
  }

namespace kiln {

template <class To, class Loader>
KILN_FN To bit_cast(Loader from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

KILN_FN int get_thread_index() { return static_cast<int>(threadIdx.x); }
KILN_FN u32 get_workgroup_index() { return blockIdx.x; }

// Tells the compiler that `value` is the same in all lanes.
template <class T>
KILN_FN T make_wave_uniform(T value) {
  return __shfl_sync(~0U, value, 0);
}

KILN_FN int get_wave_index() { return make_wave_uniform(get_thread_index() / 32); }

KILN_FN void barrier() { __syncthreads(); }
KILN_FN void execution_barrier() { barrier(); }
KILN_FN float shuffle_xor(float value, int lane_mask) { return __shfl_xor_sync(~0U, value, lane_mask); }

KILN_FN Offset force_vgpr(Offset value) { return value; }

// With programmatic dependent launch, a kernel may access memory only after this call, which also lets the next kernel
// launch. An earlier trigger would let a chain of small kernels fill the GPU, each confined to the few SMs that become
// free.
KILN_FN void wait_on_dependent_grids() {
  if constexpr (kConfig.start == Start::early) asm volatile("griddepcontrol.wait;" ::: "memory");
  if constexpr (kArchInfo.has_hopper_features) asm volatile("griddepcontrol.launch_dependents;");
}

// A predicated load that leaves zeros if it is predicated off. It is volatile so that it stays where the mainloop
// issues it. It computes its own predicate, because NVRTC uses two instructions to convert a sign to a predicate.
#define KILN_LOAD_IF(is_valid, sign) \
  "{.reg .pred p; setp.ne.b32 p, " is_valid ", 0; setp.ge.and.s32 p, " sign ", 0, p; @p ld.global"
#define KILN_LOAD(hint)                                                           \
  if constexpr (bytes == 16) {                                                    \
    asm volatile(KILN_LOAD_IF("%5", "%6") hint ".v4.b32 {%0, %1, %2, %3}, [%4];}" \
                 : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3]) \
                 : "l"(pointer), "r"(is_valid), "r"(sign));                       \
  } else if constexpr (bytes == 8) {                                              \
    asm volatile(KILN_LOAD_IF("%3", "%4") hint ".v2.b32 {%0, %1}, [%2];}"         \
                 : "+r"(words[0]), "+r"(words[1])                                 \
                 : "l"(pointer), "r"(is_valid), "r"(sign));                       \
  } else {                                                                        \
    asm volatile(KILN_LOAD_IF("%2", "%3") hint ".u%4 %0, [%1];}"                  \
                 : "+r"(words[0])                                                 \
                 : "l"(pointer), "r"(is_valid), "r"(sign), "n"(bytes * 8));       \
  }

class BufferResource {
 public:
  KILN_FN explicit BufferResource(char* base, bool is_valid = true) : base_(base), is_valid_(is_valid) {}

  template <int bytes, CachePolicy cache_policy = CachePolicy::normal>
  KILN_FN RegisterArray<bytes> load(Offset offset) const {
    RegisterArray<bytes> value = {};
    u32* words = value.word;
    const char* pointer = address(offset);
    const int is_valid = is_valid_;
    const int sign = static_cast<int>(offset >> (8 * sizeof(Offset) - 32));
    if constexpr (cache_policy == CachePolicy::none && bytes == 16) {
      KILN_LOAD(".L1::no_allocate.L2::128B")
    } else {
      KILN_LOAD("")
    }
    return value;
  }

  template <int bytes>
  KILN_FN void store(Offset offset, RegisterArray<bytes> value) const {
    if (!is_valid_ || offset < 0) return;
    const u32* words = value.word;
    if constexpr (bytes == 16) {
      *reinterpret_cast<uint4*>(address(offset)) = uint4{words[0], words[1], words[2], words[3]};
    } else if constexpr (bytes == 8) {
      *reinterpret_cast<uint2*>(address(offset)) = uint2{words[0], words[1]};
    } else {
      *reinterpret_cast<Unsigned<bytes>*>(address(offset)) = static_cast<Unsigned<bytes>>(words[0]);
    }
  }

  // L2 is coherent, so this is safe while an earlier kernel may still write the line.
  KILN_FN void prefetch(Offset offset) const {
    if (is_valid_ && offset >= 0) asm volatile("prefetch.global.L2 [%0];" ::"l"(address(offset)));
  }

  // Prefetches `bytes` from the base address to L2. Both must be multiples of 16.
  KILN_FN void prefetch_bytes(int bytes) const {
    if constexpr (kArchInfo.has_hopper_features) {
      if (is_valid_) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(base_), "r"(bytes));
    }
  }

  KILN_FN char* address(Offset offset) const {
    return base_ + static_cast<conditional_t<kGemm.wide, u64, u32>>(offset);
  }

 private:
  char* base_;
  bool is_valid_;
};

KILN_FN char* get_lds_base() {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}

template <int bytes>
using LdsAccess = conditional_t<bytes == 16, uint4, conditional_t<bytes == 8, uint2, Unsigned<bytes>>>;

template <int bytes>
KILN_FN RegisterArray<bytes> lds_load(int offset) {
  return bit_cast<RegisterArray<bytes>>(*reinterpret_cast<const LdsAccess<bytes>*>(get_lds_base() + offset));
}

template <int bytes>
KILN_FN void lds_store(int offset, RegisterArray<bytes> value) {
  *reinterpret_cast<LdsAccess<bytes>*>(get_lds_base() + offset) = bit_cast<LdsAccess<bytes>>(value);
}

template <u32 selector>
KILN_FN u32 byte_perm(u32 low, u32 high) {
  return __byte_perm(low, high, selector);
}

// As byte_perm, with a per-lane `selector`. Its nibbles must be below 8, which saves a mask.
KILN_FN u32 byte_perm_dynamic(u32 selector, u32 low, u32 high) {
  asm("prmt.b32 %0, %1, %2, %0;" : "+r"(selector) : "r"(low), "r"(high));
  return selector;
}

// The compiler would use two instructions if both `mask` and `other` are constants.
template <u32 mask>
KILN_FN u32 bit_select(u32 value, u32 other) {
  asm("lop3.b32 %0, %0, %1, %2, 0xe2;" : "+r"(value) : "n"(mask), "r"(other));
  return value;
}

template <u64 low, u64 high>
KILN_FN RegisterArray<8> lookup_nibbles(u32 word) {
  const u32 half_selector = bit_select<0x44444444>(word >> 1, 0x32103210);
  RegisterArray<8> result;
  KILN_UNROLL for (int i = 0; i < 2; ++i) {
    const u32 indices = (word & 0x77777777) >> 16 * i;
    const u32 in_low = byte_perm_dynamic(indices, static_cast<u32>(low), low >> 32);
    const u32 in_high = byte_perm_dynamic(indices, static_cast<u32>(high), high >> 32);
    result.word[i] = byte_perm_dynamic(half_selector >> 16 * i, in_low, in_high);
  }
  return result;
}

KILN_FN float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
KILN_FN float abs(float x) { return fabsf(x); }
KILN_FN float ldexp(float x, int exponent) { return ldexpf(x, exponent); }

KILN_FN float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

KILN_FN float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

KILN_FN float convert_from_fp16(u32 low_half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(low_half)));
  return value;
}

template <Type type>
KILN_FN u32 convert_pair_from_float(float low, float high) {
  u32 pair;
  if constexpr (type == Type::fp16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <Type type>
constexpr bool kHasPackedFma = true;

template <Type type>
KILN_FN u32 fma_packed(u32 a, u32 b, u32 c) {
  if constexpr (type == Type::fp16) {
    asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  }
  return c;
}

template <Type type>
constexpr bool kHasFp8Upconvert = has_fp8_mma(kArch, type);

template <Type type>
KILN_FN void convert_fp8_pair(u32 low_half, float& first, float& second) {
  u32 pair;
  if constexpr (type == Type::e4m3) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<u16>(low_half)));
  } else {
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(pair) : "h"(static_cast<u16>(low_half)));
  }
  first = convert_from_fp16(pair);
  second = convert_from_fp16(pair >> 16);
}

template <Type type>
constexpr bool kHasFp8Downconvert = has_fp8_mma(kArch, type);

template <Type type>
KILN_FN u32 round_fp8_pair(float low, float high) {
  u16 pair;
  if constexpr (type == Type::e4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <SchedGroup kind, int count>
KILN_FN void sched_group_barrier() {}
template <int level>
KILN_FN void set_priority() {}
KILN_FN void sched_barrier() {}

#define KILN_MMA_SYNC(form, constraint)                                                                \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"      \
      : constraint(top_left), constraint(top_right), constraint(bottom_left), constraint(bottom_right) \
      : "r"(x.word[0]), "r"(x.word[1]), "r"(x.word[2]), "r"(x.word[3]), "r"(y.word[0]), "r"(y.word[1]))

template <Type x_type, Type y_type, class T>
KILN_FN void mma_sync(RegisterArray<16> x, RegisterArray<8> y, T& top_left, T& top_right, T& bottom_left,
                      T& bottom_right) {
  // In MmaAtom, the words of `x` come from two loads and must be in adjacent registers. ptxas would copy them again for
  // every MMA, unless an opaque operation puts them there. Grids are one-dimensional, so blockIdx.y is 0.
  if constexpr (x_type != Type::fp32 && x_type == kGemm.a.type && kMmaKind == MmaKind::mma_sync) {
    KILN_UNROLL for (u32& word : x.word) word ^= blockIdx.y;
  }
  if constexpr (x_type == Type::fp32) {
    const auto to_double = [](u32 word) -> T { return bit_cast<float>(word); };
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
        "%3};"
        : "+d"(top_left), "+d"(top_right), "+d"(bottom_left), "+d"(bottom_right)
        : "d"(to_double(x.word[0])), "d"(to_double(x.word[1])), "d"(to_double(x.word[2])), "d"(to_double(x.word[3])),
          "d"(to_double(y.word[0])), "d"(to_double(y.word[1])));
  } else if constexpr (x_type == Type::fp16) {
    KILN_MMA_SYNC("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (x_type == Type::bf16) {
    KILN_MMA_SYNC("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (x_type == Type::int8) {
    KILN_MMA_SYNC("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  } else if constexpr (x_type == Type::e4m3 && y_type == Type::e4m3) {
    KILN_MMA_SYNC("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
  } else if constexpr (x_type == Type::e4m3) {
    KILN_MMA_SYNC("m16n8k32.row.col.f32.e4m3.e5m2.f32", "+f");
  } else if constexpr (y_type == Type::e4m3) {
    KILN_MMA_SYNC("m16n8k32.row.col.f32.e5m2.e4m3.f32", "+f");
  } else {
    KILN_MMA_SYNC("m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f");
  }
}

}  // namespace kiln
