// The primitives on the CPU. arch/amd.hpp and arch/nvidia.hpp document them.
#pragma once

#include "arch/sim_mma.hpp"
#include "arch/sim_scheduler.hpp"

#define KILN_KERNEL(name, threads, occupancy, Parameter, body) \
  KILN_SIM_KERNEL(name, kiln::sim::Workgroup, false, body(*static_cast<const Parameter*>(launch.params)))

namespace kiln {

template <class To, class From>
To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

inline int get_thread_index() { return sim::get_workgroup().get_thread_index(); }
inline u32 get_workgroup_index() { return sim::get_workgroup().get_index(); }
inline int get_wave_index() { return get_thread_index() / kWaveSize; }
inline void barrier() { sim::get_workgroup().sync_named_barrier(0, sim::get_workgroup().get_launch().thread_count); }
inline void execution_barrier() { barrier(); }
inline void wait_on_dependent_grids() {}
inline void sched_barrier() {}

template <SchedGroup kind, int count>
void sched_group_barrier() {}

template <class Word>
Word force_vgpr(Word value) {
  return value;
}

template <int level>
void set_priority() {}

template <class T>
T make_wave_uniform(T value) {
  sim::get_workgroup().run_wave_collective(&value, [](const sim::Lane* lanes) {
    for (int lane = 1; lane < kWaveSize; ++lane) lanes[lane].get_operands<T>() = lanes->get_operands<T>();
  });
  return value;
}

inline float shuffle_xor(float value, int lane_mask) {
  struct Shuffle {
    float input;
    int lane_mask;
    float output;
  } shuffle = {value, lane_mask, 0};
  sim::get_workgroup().run_wave_collective(&shuffle, [](const sim::Lane* lanes) {
    for (int lane = 0; lane < kWaveSize; ++lane) {
      auto& operands = lanes[lane].get_operands<Shuffle>();
      operands.output = lanes[lane ^ operands.lane_mask].get_operands<Shuffle>().input;
    }
  });
  return shuffle.output;
}

class BufferResource {
 public:
  explicit BufferResource(char* base, bool is_valid = true) : base_(base), is_valid_(is_valid) {}

  template <int bytes, CachePolicy cache_policy = CachePolicy::normal>
  KILN_SIM_NOINLINE RegisterArray<bytes> load(Offset offset) const {
    RegisterArray<bytes> value = {};
    if (check_access(offset, bytes, false)) __builtin_memcpy(&value, address(offset), bytes);
    return value;
  }

  template <int bytes>
  KILN_SIM_NOINLINE void store(Offset offset, RegisterArray<bytes> value) const {
    if (check_access(offset, bytes, true)) __builtin_memcpy(address(offset), &value, bytes);
  }

  void prefetch(Offset /*offset*/) const {}
  void prefetch_bytes(int /*bytes*/) const {}
  char* address(Offset offset) const { return base_ + offset; }

 private:
  bool check_access(Offset offset, int bytes, bool is_store) const {
    return is_valid_ && offset >= 0 &&
           sim::get_workgroup().check_global_access(address(offset), bytes, bytes, is_store);
  }

  char* base_;
  bool is_valid_;
};

template <int bytes>
KILN_SIM_NOINLINE RegisterArray<bytes> lds_load(int offset) {
  RegisterArray<bytes> value;
  __builtin_memcpy(&value, sim::get_workgroup().access_lds(offset, bytes, false), bytes);
  return value;
}

template <int bytes>
KILN_SIM_NOINLINE void lds_store(int offset, RegisterArray<bytes> value) {
  __builtin_memcpy(sim::get_workgroup().access_lds(offset, bytes, true), &value, bytes);
}

// The load completes as late as the ISA allows, and its destination is poisoned until then.
template <int bytes>
inline void load_to_lds(const BufferResource& source, Offset offset, int wave_lds_offset) {
  const RegisterArray<bytes> value = source.load<bytes>(offset);
  sim::get_workgroup().start_lds_load(wave_lds_offset + get_thread_index() % kWaveSize * bytes, &value, bytes);
}

template <int in_flight_count>
inline void wait_vmcnt() {
  sim::get_workgroup().complete_lds_loads(in_flight_count);
}

inline u32 byte_perm_dynamic(u32 selector, u32 low, u32 high) {
  const u64 source = u64{high} << 32 | low;
  u32 result = 0;
  for (int i = 0; i < 4; ++i) result |= static_cast<u32>(source >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
  return result;
}

template <u32 selector>
u32 byte_perm(u32 low, u32 high) {
  return byte_perm_dynamic(selector, low, high);
}

template <class Word>
inline Word select_bytes(Word selectors, u32 low, u32 high) {
  Word result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 8) {
    if (selectors % 256 != kZeroByteSelector) result |= (byte_perm_dynamic(selectors % 8, low, high) & 0xff) << 8 * i;
  }
  return result;
}

template <u32 mask>
u32 bit_select(u32 if_set, u32 if_clear) {
  return (if_set & mask) | (if_clear & ~mask);
}

template <u64 low, u64 high>
RegisterArray<8> lookup_nibbles(u32 word) {
  RegisterArray<8> result = {};
  for (int i = 0; i < 8; ++i, word >>= 4)
    result.word[i / 4] |= static_cast<u32>((word % 16 < 8 ? low : high) >> word % 8 * 8 & 0xff) << i % 4 * 8;
  return result;
}

inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float abs(float x) { return __builtin_fabsf(x); }
inline float ldexp(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline float fast_exp2(float x) { return __builtin_exp2f(x); }
inline float fast_reciprocal(float x) { return 1 / x; }
inline float convert_from_fp16(u32 low_half) { return sim::decode_element<Type::fp16>(low_half); }

template <Type type>
u32 convert_pair_from_float(float low, float high) {
  return round_to_half(type, bit_cast<u32>(low)) | round_to_half(type, bit_cast<u32>(high)) << 16;
}

template <Type type>
constexpr bool kHasPackedFma = type == Type::fp16 || is_nvidia(kArch);

template <Type type>
u32 fma_packed(u32 a, u32 b, u32 c) {
  const auto compute_half = [&](int i) {
    return fma(sim::decode_element<type>(&a, i), sim::decode_element<type>(&b, i), sim::decode_element<type>(&c, i));
  };
  return convert_pair_from_float<type>(compute_half(0), compute_half(1));
}

template <Type type>
constexpr bool kHasFp8Upconvert = has_fp8_mma(kArch, type);

template <Type type>
void convert_fp8_pair(u32 low_half, float& first, float& second) {
  first = sim::decode_element<type>(low_half);
  second = sim::decode_element<type>(low_half >> 8);
}

template <Type type>
inline void convert_fp8_word(u32 word, float* values) {
  for (int i = 0; i < 4; ++i) values[i] = sim::decode_element<type>(&word, i);
}

template <Type type>
inline void convert_scaled_fp8_word(u32 word, float scale, float* values) {
  for (int i = 0; i < 4; ++i) values[i] = sim::decode_element<type>(&word, i) * scale;
}

template <Type type>
inline Chunk convert_fp4_word(u32 word) {
  Chunk chunk;
  for (int i = 0; i < 4; ++i) {
    chunk.word[i] = convert_pair_from_float<type>(sim::decode_element<Type::fp4>(&word, 2 * i),
                                                  sim::decode_element<Type::fp4>(&word, 2 * i + 1));
  }
  return chunk;
}

template <Type type>
constexpr bool kHasFp8Downconvert = false;

template <Type type>
u32 round_fp8_pair(float low, float high);

template <Type x_type, Type y_type, int bytes>
inline void mfma(RegisterArray<bytes> x, RegisterArray<bytes> y, Accumulator* accumulators) {
  using Layout = sim::AmdMmaLayout<bytes * 8 / sizeof_bits(x_type)>;
  sim::MmaOperands operands = {x.word, y.word, accumulators};
  sim::get_workgroup().run_wave_collective(&operands, sim::execute_mma<x_type, y_type, Layout>);
}

template <Type x_type, Type y_type, int bytes>
inline void scaled_mfma(RegisterArray<bytes> x, RegisterArray<bytes> y, u32 x_scale, u32 y_scale,
                        Accumulator* accumulators) {
  using Layout = sim::ScaledMfmaLayout<x_type>;
  sim::MmaOperands operands = {x.word, y.word, accumulators, x_scale, y_scale};
  sim::get_workgroup().run_wave_collective(&operands, sim::execute_mma<x_type, y_type, Layout, true>);
}

template <Type x_type, Type y_type, int bytes>
inline void wmma(RegisterArray<bytes> x, RegisterArray<bytes> y, Accumulator* accumulators) {
  mfma<x_type, y_type>(x, y, accumulators);
}

template <Type x_type, Type y_type, class T>
inline void mma_sync(RegisterArray<16> x, RegisterArray<8> y, T& top_left, T& top_right, T& bottom_left,
                     T& bottom_right) {
  T accumulators[4] = {top_left, top_right, bottom_left, bottom_right};
  sim::MmaOperands operands = {x.word, y.word, accumulators};
  sim::get_workgroup().run_wave_collective(&operands, sim::execute_mma<x_type, y_type, sim::MmaSyncLayout<x_type>>);
  top_left = accumulators[0];
  top_right = accumulators[1];
  bottom_left = accumulators[2];
  bottom_right = accumulators[3];
}

}  // namespace kiln
