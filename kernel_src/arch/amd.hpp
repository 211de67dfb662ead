// Primitives of AMD GPUs.
#pragma once

#include "arch/base.hpp"

#define KILN_KERNEL(name, threads, occupancy, Parameter, body)                                       \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads),                   \
                            amdgpu_waves_per_eu(kiln::get_waves_per_simd(threads, occupancy)))) void \
  name(const Parameter params) {                                                                     \
    body(params);                                                                                    \
  }

namespace kiln {

constexpr int get_waves_per_simd(int threads, int occupancy) { return ceil_div(threads / kWaveSize * occupancy, 4); }

template <class T, int count>
using Vector = T __attribute__((ext_vector_type(count)));

template <class To, class Loader>
KILN_FN To bit_cast(Loader resource) {
  return __builtin_bit_cast(To, resource);
}

KILN_FN int get_thread_index() { return static_cast<int>(__builtin_amdgcn_workitem_id_x()); }
KILN_FN u32 get_workgroup_index() { return __builtin_amdgcn_workgroup_id_x(); }
KILN_FN int get_wave_index() { return __builtin_amdgcn_readfirstlane(get_thread_index() / kWaveSize); }

// The compiler schedules no instruction across this.
KILN_FN void sched_barrier() { __builtin_amdgcn_sched_barrier(0); }

// A workgroup barrier that orders only LDS accesses, so global loads stay in flight across it.
KILN_FN void barrier() {
  sched_barrier();  // with sched_group_barrier, LLVM 19 would move LDS accesses across the barrier
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  // LLVM 19 drops the fence's wait if the stores reach it through a loop's back edge. This waits only for lgkmcnt(0).
  if constexpr (kArch == Arch::gfx12) {
    asm volatile("s_wait_dscnt 0");
  } else {
    __builtin_amdgcn_s_waitcnt(is_cdna(kArch) ? 0xc07f : 0xfc07);
  }
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
  sched_barrier();
}

// A workgroup barrier for a wave with no LDS access in flight. The fences constrain only the compiler.
KILN_FN void execution_barrier() {
  sched_barrier();
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "singlethread");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "singlethread");
  sched_barrier();
}

// Among the waves of a SIMD, those with a higher `level` issue first.
template <int level>
KILN_FN void set_priority() {
  sched_barrier();
  __builtin_amdgcn_s_setprio(level);
  sched_barrier();
}

KILN_FN float shuffle_xor(float value, int lane_mask) {
  const int source = (get_thread_index() % kWaveSize) ^ lane_mask;
  return bit_cast<float>(__builtin_amdgcn_ds_bpermute(source * 4, bit_cast<int>(value)));
}

// Materializes `value` in a VGPR. Otherwise the compiler may keep the lane masks that select it, and spill them.
template <class Word>
KILN_FN Word force_vgpr(Word value) {
  asm("" : "+v"(value));
  return value;
}

KILN_FN void wait_on_dependent_grids() {}

// Accesses global memory from a wave-uniform base address. If `is_valid` is false, every access is predicated off.
class BufferResource {
 public:
  KILN_FN explicit BufferResource(char* base, bool is_valid = true) : base_(base), is_valid_(is_valid) {}

  template <int bytes, CachePolicy cache_policy = CachePolicy::normal>
  KILN_FN RegisterArray<bytes> load(Offset offset) const {
    constexpr int kPolicy = cache_policy == CachePolicy::normal ? 0 : kArch == Arch::gfx12 ? 1 : 2;
    if constexpr (kGemm.wide) {
      if (!is_valid_ || offset < 0) return {};
      if constexpr (bytes <= 4) return {{*reinterpret_cast<const Unsigned<bytes>*>(base_ + offset)}};
      return *reinterpret_cast<const RegisterArray<bytes>*>(base_ + offset);
    } else if constexpr (bytes == 16) {
      return bit_cast<RegisterArray<16>>(__builtin_amdgcn_raw_buffer_load_b128(make_descriptor(), offset, 0, kPolicy));
    } else if constexpr (bytes == 8) {
      return bit_cast<RegisterArray<8>>(__builtin_amdgcn_raw_buffer_load_b64(make_descriptor(), offset, 0, kPolicy));
    } else if constexpr (bytes == 4) {
      return {{__builtin_amdgcn_raw_buffer_load_b32(make_descriptor(), offset, 0, kPolicy)}};
    } else if constexpr (bytes == 2) {
      return {{static_cast<u16>(__builtin_amdgcn_raw_buffer_load_b16(make_descriptor(), offset, 0, kPolicy))}};
    } else {
      return {{static_cast<u8>(__builtin_amdgcn_raw_buffer_load_b8(make_descriptor(), offset, 0, kPolicy))}};
    }
  }

  template <int bytes>
  KILN_FN void store(Offset offset, RegisterArray<bytes> value) const {
    if constexpr (kGemm.wide) {
      if (!is_valid_ || offset < 0) return;
      if constexpr (bytes <= 4) {
        *reinterpret_cast<Unsigned<bytes>*>(base_ + offset) = static_cast<Unsigned<bytes>>(value.word[0]);
      } else {
        *reinterpret_cast<RegisterArray<bytes>*>(base_ + offset) = value;
      }
    } else if constexpr (bytes == 16) {
      __builtin_amdgcn_raw_buffer_store_b128(bit_cast<Vector<u32, 4>>(value), make_descriptor(), offset, 0, 0);
    } else if constexpr (bytes == 8) {
      __builtin_amdgcn_raw_buffer_store_b64(bit_cast<Vector<u32, 2>>(value), make_descriptor(), offset, 0, 0);
    } else if constexpr (bytes == 4) {
      __builtin_amdgcn_raw_buffer_store_b32(value.word[0], make_descriptor(), offset, 0, 0);
    } else if constexpr (bytes == 2) {
      __builtin_amdgcn_raw_buffer_store_b16(static_cast<u16>(value.word[0]), make_descriptor(), offset, 0, 0);
    } else {
      __builtin_amdgcn_raw_buffer_store_b8(static_cast<u8>(value.word[0]), make_descriptor(), offset, 0, 0);
    }
  }

  KILN_FN void prefetch(Offset /*offset*/) const {}
  KILN_FN void prefetch_bytes(int /*bytes*/) const {}

  // The buffer descriptor as an inline assembly operand.
  KILN_FN Vector<int, 4> get_descriptor_words() const {
    const auto address = bit_cast<Vector<int, 2>>(base_);
    return {__builtin_amdgcn_readfirstlane(address.x), __builtin_amdgcn_readfirstlane(address.y & 0xffff),
            __builtin_amdgcn_readfirstlane(get_range()), kFormat};
  }

 private:
  static constexpr int kFormat = is_cdna(kArch) ? 0x00020000 : 0x31004000;

  // The range check implements predication: a negative offset is at least 2^31 as unsigned, so it is out of range.
  KILN_FN int get_range() const { return is_valid_ ? 0x7fffffff : 0; }
  KILN_FN __amdgpu_buffer_rsrc_t make_descriptor() const {
    return __builtin_amdgcn_make_buffer_rsrc(base_, 0, get_range(), kFormat);
  }

  char* base_;
  bool is_valid_;
};

KILN_FN char* get_lds_base() {
  static __attribute__((shared, aligned(16))) char memory[max(kLdsBytes, 16)];
  return memory;
}

template <int bytes>
KILN_FN RegisterArray<bytes> lds_load(int offset) {
  using Words = Vector<u32, bytes / 4>;
  // If an 8-bit MFMA uses half of an LDS read, LLVM 19 would read that half again.
  using Source = conditional_t<sizeof_bits(kMmaTypeA) == 8 && kArch == Arch::gfx942, const volatile Words, const Words>;
  const Words words = *(__attribute__((address_space(3))) Source*)(get_lds_base() + offset);
  return bit_cast<RegisterArray<bytes>>(words);
}

template <int bytes>
KILN_FN void lds_store(int offset, RegisterArray<bytes> value) {
  if constexpr (bytes <= 4) {
    *reinterpret_cast<Unsigned<bytes>*>(get_lds_base() + offset) = static_cast<Unsigned<bytes>>(value.word[0]);
  } else {
    *reinterpret_cast<Vector<u32, bytes / 4>*>(get_lds_base() + offset) = bit_cast<Vector<u32, bytes / 4>>(value);
  }
}

// Starts a load of `bytes` per lane to consecutive LDS addresses from `wave_lds_offset`. An invalid offset loads zeros.
// This is assembly because the compiler would wait for all such loads before any LDS read. The s_nop supplies the wait
// states that the compiler would insert after a write to m0 or to the descriptor.
template <int bytes>
KILN_FN void load_to_lds(const BufferResource& resource, Offset offset, int wave_lds_offset) {
  const auto lds_address = static_cast<u32>(reinterpret_cast<u64>(get_lds_base())) + wave_lds_offset;
  if constexpr (bytes == 16) {
    asm volatile("s_nop 4\nbuffer_load_dwordx4 %0, %1, 0 offen lds" ::"v"(offset), "s"(resource.get_descriptor_words()),
                 "{m0}"(lds_address)
                 : "memory");
  } else {
    asm volatile("s_nop 4\nbuffer_load_dword %0, %1, 0 offen lds" ::"v"(offset), "s"(resource.get_descriptor_words()),
                 "{m0}"(lds_address)
                 : "memory");
  }
}

// Waits until at most the last `in_flight` loads of the wave are outstanding.
template <int in_flight>
KILN_FN void wait_vmcnt() {
  asm volatile("s_waitcnt vmcnt(%0)" ::"n"(min(in_flight, 63)) : "memory");
}

// Byte i of the result is byte (selector >> 4i) & 7 of high:low.
template <u32 selector>
KILN_FN u32 byte_perm(u32 low, u32 high) {
  constexpr u32 kByteSelector =
      (selector & 7) | (selector & 0x70) << 4 | (selector & 0x700) << 8 | (selector & 0x7000) << 12;
  return __builtin_amdgcn_perm(high, low, kByteSelector);
}

// Byte i of `selectors` is the index in high:low of byte i of the result, or kZeroByteSelector.
template <class Word>
KILN_FN Word select_bytes(Word selectors, u32 low, u32 high) {
  return __builtin_amdgcn_perm(high, low, selectors);
}

template <u32 mask>
KILN_FN u32 bit_select(u32 value, u32 other) {
  if constexpr (!is_cdna(kArch)) return (value & mask) | (other & ~mask);
  // CDNA's v_bfi_b32 takes no literal, so with a constant mask the compiler would use two or three instructions.
  u32 opaque_mask = mask;
  asm("" : "+s"(opaque_mask));
  return ((value ^ other) & opaque_mask) ^ other;
}

// Byte i of the result is byte (word >> 4i) & 15 of high:low.
template <u64 low, u64 high>
KILN_FN RegisterArray<8> lookup_nibbles(u32 word) {
  u32 result[2];  // for the even and the odd nibbles
  KILN_UNROLL for (int i = 0; i < 2; ++i) {
    const u32 indices = word >> 4 * i & 0x07070707;
    const u32 in_low = __builtin_amdgcn_perm(low >> 32, static_cast<u32>(low), indices);
    const u32 in_high = __builtin_amdgcn_perm(high >> 32, static_cast<u32>(high), indices);
    result[i] = __builtin_amdgcn_perm(in_high, in_low, bit_select<0x04040404>(word >> (4 * i + 1), 0x03020100));
  }
  return {{byte_perm<0x5140>(result[0], result[1]), byte_perm<0x7362>(result[0], result[1])}};
}

KILN_FN float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
KILN_FN float abs(float x) { return __builtin_fabsf(x); }
KILN_FN float ldexp(float x, int exponent) { return __builtin_amdgcn_ldexpf(x, exponent); }
KILN_FN float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
KILN_FN float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
KILN_FN float convert_from_fp16(u32 low_half) { return bit_cast<_Float16>(static_cast<u16>(low_half)); }

template <Type type>
KILN_FN u32 convert_pair_from_float(float low, float high) {
  using Half = conditional_t<type == Type::fp16, _Float16, __bf16>;
  return bit_cast<u32>(Vector<Half, 2>{static_cast<Half>(low), static_cast<Half>(high)});
}

// Whether fma_packed is one instruction. No AMD target has a packed bf16 form.
template <Type type>
constexpr bool kHasPackedFma = type == Type::fp16;

template <Type type>
KILN_FN u32 fma_packed(u32 a, u32 b, u32 c) {
  using Pair = Vector<_Float16, 2>;
  return bit_cast<u32>(__builtin_elementwise_fma(bit_cast<Pair>(a), bit_cast<Pair>(b), bit_cast<Pair>(c)));
}

template <Type type>
constexpr bool kHasFp8Upconvert = has_fp8_mma(kArch, type);

template <Type type>
KILN_FN void convert_fp8_pair(u32 low_half, float& first, float& second) {
  const int word = static_cast<int>(low_half);
  Vector<float, 2> pair;
  // On gfx12 the packed form cannot read registers from v128 on, but LLVM 19 gives it those.
  if constexpr (kArch == Arch::gfx12 && is_e4m3(type)) {
    pair = {__builtin_amdgcn_cvt_f32_fp8(word, 0), __builtin_amdgcn_cvt_f32_fp8(word, 1)};
  } else if constexpr (kArch == Arch::gfx12) {
    pair = {__builtin_amdgcn_cvt_f32_bf8(word, 0), __builtin_amdgcn_cvt_f32_bf8(word, 1)};
  } else if constexpr (is_e4m3(type)) {
    pair = __builtin_amdgcn_cvt_pk_f32_fp8(word, false);
  } else {
    pair = __builtin_amdgcn_cvt_pk_f32_bf8(word, false);
  }
  first = pair.x;
  second = pair.y;
}

// Converts four e4m3 values in the target's encoding.
template <Type type>
KILN_FN void convert_fp8_word(u32 word, float* values) {
  static_assert(is_e4m3(type) && kHasFp8Upconvert<type>);
  const Vector<float, 2> low = __builtin_amdgcn_cvt_pk_f32_fp8(static_cast<int>(word), false);
  const Vector<float, 2> high = __builtin_amdgcn_cvt_pk_f32_fp8(static_cast<int>(word), true);
  KILN_UNROLL for (int i = 0; i < 4; ++i) values[i] = i < 2 ? low[i % 2] : high[i % 2];
}

#if defined(__gfx950__)
// As convert_fp8_word, and multiplies the values by `scale`, which must be a power of two.
template <Type type>
KILN_FN void convert_scaled_fp8_word(u32 word, float scale, float* values) {
  static_assert(type == Type::e4m3);
  const Vector<float, 2> low = __builtin_amdgcn_cvt_scalef32_pk_f32_fp8(word, scale, false);
  const Vector<float, 2> high = __builtin_amdgcn_cvt_scalef32_pk_f32_fp8(word, scale, true);
  KILN_UNROLL for (int i = 0; i < 4; ++i) values[i] = i < 2 ? low[i % 2] : high[i % 2];
}

template <Type type, int byte>
KILN_FN u32 convert_fp4_pair(u32 word) {
  if constexpr (type == Type::fp16) return bit_cast<u32>(__builtin_amdgcn_cvt_scalef32_pk_f16_fp4(word, 1, byte));
  return bit_cast<u32>(__builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(word, 1, byte));
}

// Converts eight fp4 values to a 16-bit type, from the lowest nibble on.
template <Type type>
KILN_FN Chunk convert_fp4_word(u32 word) {
  return {{convert_fp4_pair<type, 0>(word), convert_fp4_pair<type, 1>(word), convert_fp4_pair<type, 2>(word),
           convert_fp4_pair<type, 3>(word)}};
}
#endif

// Whether round_fp8_pair is defined. It rounds to nearest, ties to even, and saturates.
template <Type type>
constexpr bool kHasFp8Downconvert = false;

template <Type type>
KILN_FN u32 round_fp8_pair(float low, float high);

// Tells the instruction scheduler to issue `count` instructions of class `kind` next.
template <SchedGroup kind, int count>
KILN_FN void sched_group_barrier() {
  if constexpr (count > 0) __builtin_amdgcn_sched_group_barrier(static_cast<int>(kind), count, 0);
}

// Calls the builtin whose name consists of `prefix`, the two operand formats and `suffix`.
#define KILN_FP8_BUILTIN(prefix, suffix, a, b, ...) \
  if constexpr (is_e4m3(a) && is_e4m3(b))           \
    return prefix##_fp8_fp8##suffix(__VA_ARGS__);   \
  else if constexpr (is_e4m3(a))                    \
    return prefix##_fp8_bf8##suffix(__VA_ARGS__);   \
  else if constexpr (is_e4m3(b))                    \
    return prefix##_bf8_fp8##suffix(__VA_ARGS__);   \
  else                                              \
    return prefix##_bf8_bf8##suffix(__VA_ARGS__)

template <Type x_type, Type y_type, int bytes, class Accumulators>
KILN_FN Accumulators call_mfma_builtin(RegisterArray<bytes> x, RegisterArray<bytes> y, Accumulators c) {
  using Halves = Vector<_Float16, bytes / 2>;
  if constexpr (x_type == Type::fp32) {
    return __builtin_amdgcn_mfma_f32_16x16x4f32(bit_cast<float>(x), bit_cast<float>(y), c, 0, 0, 0);
  } else if constexpr (x_type == Type::fp16 && bytes == 8) {
    return __builtin_amdgcn_mfma_f32_16x16x16f16(bit_cast<Halves>(x), bit_cast<Halves>(y), c, 0, 0, 0);
  } else if constexpr (x_type == Type::fp16) {
    return __builtin_amdgcn_mfma_f32_16x16x32_f16(bit_cast<Halves>(x), bit_cast<Halves>(y), c, 0, 0, 0);
  } else if constexpr (x_type == Type::bf16 && bytes == 8) {
    using Shorts = Vector<short, 4>;
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(bit_cast<Shorts>(x), bit_cast<Shorts>(y), c, 0, 0, 0);
  } else if constexpr (x_type == Type::bf16) {
    using Bfloats = Vector<__bf16, 8>;
    return __builtin_amdgcn_mfma_f32_16x16x32_bf16(bit_cast<Bfloats>(x), bit_cast<Bfloats>(y), c, 0, 0, 0);
  } else if constexpr (x_type == Type::int8 && bytes == 4) {
    return __builtin_amdgcn_mfma_i32_16x16x16i8(bit_cast<int>(x), bit_cast<int>(y), c, 0, 0, 0);
  } else if constexpr (x_type == Type::int8 && bytes == 8) {
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(bit_cast<long>(x), bit_cast<long>(y), c, 0, 0, 0);
  } else if constexpr (x_type == Type::int8) {
    using Ints = Vector<int, 4>;
    return __builtin_amdgcn_mfma_i32_16x16x64_i8(bit_cast<Ints>(x), bit_cast<Ints>(y), c, 0, 0, 0);
  } else {
    KILN_FP8_BUILTIN(__builtin_amdgcn_mfma_f32_16x16x32, , x_type, y_type, bit_cast<long>(x), bit_cast<long>(y), c, 0,
                     0, 0);
  }
}

template <Type x_type, Type y_type, int bytes, class Accumulators>
KILN_FN Accumulators call_wmma_builtin(RegisterArray<bytes> x, RegisterArray<bytes> y, Accumulators c) {
  using Halves = Vector<_Float16, bytes / 2>;
  using Shorts = Vector<short, bytes / 2>;
  using Ints = Vector<int, bytes / 4>;
  if constexpr (x_type == Type::fp16 && bytes == 32) {
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(bit_cast<Halves>(x), bit_cast<Halves>(y), c);
  } else if constexpr (x_type == Type::fp16) {
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(bit_cast<Halves>(x), bit_cast<Halves>(y), c);
  } else if constexpr (x_type == Type::bf16 && bytes == 32) {
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(bit_cast<Shorts>(x), bit_cast<Shorts>(y), c);
  } else if constexpr (x_type == Type::bf16) {
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(bit_cast<Shorts>(x), bit_cast<Shorts>(y), c);
  } else if constexpr (x_type == Type::int8 && bytes == 16) {
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, bit_cast<Ints>(x), true, bit_cast<Ints>(y), c, false);
  } else if constexpr (x_type == Type::int8) {
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, bit_cast<Ints>(x), true, bit_cast<Ints>(y), c, false);
  } else {
    KILN_FP8_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16, _w32_gfx12, x_type, y_type, bit_cast<Ints>(x),
                     bit_cast<Ints>(y), c);
  }
}

// accumulators += x * y on a 16x16 tile, with one instruction. arch/mma_atom.hpp gives the lane layouts.
template <Type x_type, Type y_type, int bytes>
KILN_FN void mfma(RegisterArray<bytes> x, RegisterArray<bytes> y, Accumulator* accumulators) {
  const auto result = call_mfma_builtin<x_type, y_type>(
      x, y, Vector<Accumulator, 4>{accumulators[0], accumulators[1], accumulators[2], accumulators[3]});
  KILN_UNROLL for (int i = 0; i < 4; ++i) accumulators[i] = result[i];
}

#if defined(__gfx950__)
// As mfma, with K = 128. The low byte of a lane's scale is the e8m0 code for its row and for the 32 elements from k =
// lane / 16 * 32.
template <Type x_type, Type y_type, int bytes>
KILN_FN void scaled_mfma(RegisterArray<bytes> x, RegisterArray<bytes> y, u32 x_scale, u32 y_scale,
                         Accumulator* accumulators) {
  constexpr int kXFormat = x_type == Type::fp4 ? 4 : is_e4m3(x_type) ? 0 : 1;
  constexpr int kYFormat = y_type == Type::fp4 ? 4 : is_e4m3(y_type) ? 0 : 1;
  Vector<int, 8> x_words = {};
  Vector<int, 8> y_words = {};
  KILN_UNROLL for (int i = 0; i < bytes / 4; ++i) {
    x_words[i] = static_cast<int>(x.word[i]);
    y_words[i] = static_cast<int>(y.word[i]);
  }
  // The hardware reads bits 30:23 of a scale in an SGPR or an inline constant, and LLVM before 22 puts constants there.
  const auto result = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
      x_words, y_words,
      bit_cast<Vector<float, 4>>(
          Vector<Accumulator, 4>{accumulators[0], accumulators[1], accumulators[2], accumulators[3]}),
      kXFormat, kYFormat, 0, static_cast<int>(force_vgpr(x_scale)), 0, static_cast<int>(force_vgpr(y_scale)));
  KILN_UNROLL for (int i = 0; i < 4; ++i) accumulators[i] = result[i];
}
#endif

template <Type x_type, Type y_type, int bytes>
KILN_FN void wmma(RegisterArray<bytes> x, RegisterArray<bytes> y, Accumulator* accumulators) {
  Vector<Accumulator, 8> c;
  KILN_UNROLL for (int i = 0; i < 8; ++i) c[i] = accumulators[i];
  const auto result = call_wmma_builtin<x_type, y_type>(x, y, c);
  KILN_UNROLL for (int i = 0; i < 8; ++i) accumulators[i] = result[i];
}

}  // namespace kiln
