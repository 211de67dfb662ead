// Conversions between stored element types, fp32 and the MMA input types.
#pragma once

#include "arch/base.hpp"
#include "common/minifloat.hpp"

namespace kiln {

// Converts the element in the low bits of `code`. The higher bits are ignored.
template <Type type>
KILN_FN float convert_to_float(u32 code) {
  if constexpr (type == Type::fp32) {
    return bit_cast<float>(code);
  } else if constexpr (type == Type::fp16) {
    return convert_from_fp16(code);
  } else if constexpr (type == Type::bf16) {
    return bit_cast<float>(code << 16);
  } else if constexpr (type == Type::int8) {
    return static_cast<signed char>(code);
  } else if constexpr (type == Type::e8m0 && is_cdna(kArch)) {
    const float power = ldexp(0x1p-127F, static_cast<int>(code & 0xff));
    return fma(power, 0, power);  // code 255 overflows to infinity, which becomes NaN
  } else if constexpr (type == Type::e8m0) {
    // Code 0 is an fp32 subnormal. Code 255 becomes infinity, which the FMA turns into NaN.
    const float power = bit_cast<float>(max((code & 0xff) << 23, 0x400000U));
    return fma(power, 0, power);
  } else {
    return bit_cast<float>(expand_minifloat(type, code)) * bit_cast<float>(get_minifloat_rebias(type));
  }
}

template <Type type>
KILN_FN float extract_float(const u32* words, int index) {
  constexpr int kBits = sizeof_bits(type);
  return convert_to_float<type>(words[index * kBits / 32] >> index * kBits % 32);
}

// Rounds `count` values to an output type.
template <Type type, int count>
KILN_FN RegisterArray<count * sizeof_bits(type) / 8> convert_from_float(const float* values) {
  RegisterArray<count * sizeof_bits(type) / 8> result;
  if constexpr (type == Type::fp32) {
    KILN_UNROLL for (int i = 0; i < count; ++i) result.word[i] = bit_cast<u32>(values[i]);
  } else {
    KILN_UNROLL for (int i = 0; i < count; i += 2) {
      result.word[i / 2] = convert_pair_from_float<type>(values[i], i + 1 < count ? values[i + 1] : 0);
    }
  }
  return result;
}

// As convert_pair_from_float, for values that `type` represents exactly.
template <Type type>
KILN_FN u32 pack_exact_pair(float low, float high) {
  if constexpr (type == Type::bf16) return byte_perm<0x7632>(bit_cast<u32>(low), bit_cast<u32>(high));
  return convert_pair_from_float<type>(low, high);
}

// a * b + c on pairs of 16-bit values, for results that `type` represents exactly.
template <Type type>
KILN_FN u32 fma_exact_pair(u32 a, u32 b, u32 c) {
  if constexpr (kHasPackedFma<type>) {
    return fma_packed<type>(a, b, c);
  } else {
    return pack_exact_pair<type>(
        fma(extract_float<type>(&a, 0), extract_float<type>(&b, 0), extract_float<type>(&c, 0)),
        fma(extract_float<type>(&a, 1), extract_float<type>(&b, 1), extract_float<type>(&c, 1)));
  }
}

// Converts nibbles `index` and `index` + 4 of `word` to a pair of 16-bit values. fp4 values are also divided by
// 2^scale_shift, at no cost.
template <Type stored_type, Type target_type, int scale_shift = 0>
KILN_FN u32 upconvert_nibble_pair(u32 word, int index, u32 zero_point) {
  constexpr u32 kBothHalves = 0x00010001;
  constexpr bool kIsFp16 = target_type == Type::fp16;
  if constexpr (stored_type == Type::int4) {
    // An integer in the low mantissa bits of 1152 (fp16) or 128 (bf16) adds its value to that base. Both types
    // represent the base plus any int8 zero point exactly. Only the low byte of `zero_point` may be set.
    constexpr u32 kBase = kIsFp16 ? 0x6480 : 0x4300;
    constexpr u32 kOne = kIsFp16 ? 0x3c00 : 0x3f80;
    const u32 biased = bit_select<0xf * kBothHalves>(word >> 4 * index, kBase * kBothHalves);
    const u32 negated_offset =
        kIsFp16 ? zero_point ^ 0xe480 : bit_cast<u32>(0x1p23F - bit_cast<float>(zero_point ^ 0x4b000080)) >> 16;
    return fma_exact_pair<target_type>(biased, kOne * kBothHalves, negated_offset * kBothHalves);
  } else {
    // The three magnitude bits straddle the target's exponent and mantissa fields. A power of two corrects the bias.
    constexpr int kShift = kIsFp16 ? 9 : 6;
    constexpr u32 kRebias = kIsFp16 ? 0x7400 - (scale_shift << 10) : 0x7e80 - (scale_shift << 7);
    if constexpr (!kIsFp16) {
      // Moves the sign of each nibble of a byte to the distance from its magnitude that bf16 requires.
      const u32 upper = index < 2 ? word << 8 : word;
      const u32 spread = bit_select<0x8800 * kBothHalves>(upper, index < 2 ? word << 2 : word >> 6);
      const u32 aligned = index % 2 == 0 ? spread << 4 : spread;
      return fma_exact_pair<target_type>(aligned & (0x8000 | 7 << kShift) * kBothHalves, kRebias * kBothHalves, 0);
    }
    const u32 magnitudes = (4 * index <= kShift ? word << (kShift - 4 * index) : word >> (4 * index - kShift)) &
                           (7 << kShift) * kBothHalves;
    return fma_exact_pair<target_type>(bit_select<0x8000 * kBothHalves>(word << (12 - 4 * index), magnitudes),
                                       kRebias * kBothHalves, 0);
  }
}

// The e4m3 codes of the eight 4-bit codes from `first_code` on, one per byte.
constexpr u64 make_e4m3_table(Type stored_type, Type target_type, u32 first_code) {
  u64 table = 0;
  for (u32 code = first_code; code < first_code + 8; ++code) {
    const bool is_negative = (stored_type == Type::int4) == (code < 8);
    const u32 index = code % 8;
    const u32 twice_magnitude = stored_type == Type::int4 ? 2 * (is_negative ? 8 - index : index)
                                : index < 2               ? index
                                                          : (2 + index % 2) << (index / 2 - 1);
    u32 exponent = 0;
    while (twice_magnitude >> exponent > 1) ++exponent;
    const u32 magnitude = (get_minifloat(target_type).bias + exponent - 1) * 8 + (8 * twice_magnitude >> exponent) % 8;
    if (twice_magnitude > 0) table |= u64{(is_negative ? 0x80 : 0) | magnitude} << 8 * index;
  }
  return table;
}

// Converts a word of 4-bit weights to e4m3, in K order.
KILN_FN RegisterArray<8> upconvert_nibbles_to_fp8(u32 word) {
  constexpr Type kStoredType = kGemm.b.type;
  RegisterArray<8> bytes =
      lookup_nibbles<make_e4m3_table(kStoredType, kMmaTypeB, 0), make_e4m3_table(kStoredType, kMmaTypeB, 8)>(word);
  if constexpr (kGemm.b.nibbles == Nibbles::high) {
    KILN_UNROLL for (u32& packed : bytes.word) packed = byte_perm<0x2301>(packed, 0);
  }
  return bytes;
}

// Converts the low byte of each half of a word. It avoids conversion instructions, which have low throughput.
template <Type target_type>
KILN_FN u32 upconvert_int8_pair(u32 halves) {
  // fp16 gets the value plus 128 in the low mantissa bits of 1024. bf16 has only seven mantissa bits, so the sign bit
  // goes to the addend.
  if constexpr (target_type == Type::fp16)
    return fma_packed<target_type>((halves & 0x00ff00ff) ^ 0x64806480, 0x3c003c00, 0xe480e480);
  return fma_packed<target_type>(bit_select<0x007f007f>(halves, 0x43004300), 0x3f803f80,
                                 bit_select<0x00800080>(halves, 0xc300c300));
}

// e5m2 is the high byte of an fp16. The magnitude of e4m3 is shifted right by one bit, and a factor of 256 corrects the
// bias.
template <Type stored_type>
KILN_FN u32 upconvert_ocp_pair_to_fp16(u32 low_half) {
  const u32 upper = byte_perm<0x1404>(low_half, 0);
  if constexpr (stored_type == Type::e5m2) return upper;
  const u32 magnitudes = upper >> 1 & 0x3f803f80;
  // Only the magnitude of NaN, all ones, carries into the top exponent bit.
  const u32 unsigned_pair = bit_select<0x40004000>(magnitudes + 0x00800080, magnitudes);
  return fma_packed<Type::fp16>(bit_select<0x80008000>(upper, unsigned_pair), 0x5c005c00, 0x80008000);
}

template <Type stored_type, Type target_type>
KILN_FN u32 upconvert_byte_pair(u32 low_half) {
  if constexpr (is_ocp(stored_type) && target_type == Type::fp16 && !kHasFp8Upconvert<stored_type>)
    return upconvert_ocp_pair_to_fp16<stored_type>(low_half);
  if constexpr (stored_type == Type::int8 && kHasPackedFma<target_type>)
    return upconvert_int8_pair<target_type>(byte_perm<0x1100>(low_half, 0));
  float first = 0;
  float second = 0;
  if constexpr (kHasFp8Upconvert<stored_type>) {
    convert_fp8_pair<stored_type>(low_half, first, second);
  } else {
    first = convert_to_float<stored_type>(low_half);
    second = convert_to_float<stored_type>(low_half >> 8);
  }
  return pack_exact_pair<target_type>(first, second);
}

// As upconvert_ocp_pair_to_fp16 for four e4m3 values, which share the work on their high and low result bytes.
KILN_FN RegisterArray<8> upconvert_e4m3_word_to_fp16(u32 word) {
  const u32 magnitudes = word & 0x7f7f7f7f;
  const u32 with_nan_bits = bit_select<0x80808080>(magnitudes + 0x01010101, magnitudes);
  const u32 high = bit_select<0x80808080>(word, with_nan_bits >> 1);
  const u32 low = word << 7 & 0x80808080;
  return {{fma_packed<Type::fp16>(byte_perm<0x5140>(low, high), 0x5c005c00, 0x80008000),
           fma_packed<Type::fp16>(byte_perm<0x7362>(low, high), 0x5c005c00, 0x80008000)}};
}

// Converts the four 8-bit elements of `word` to a 16-bit type.
template <Type stored_type, Type target_type>
KILN_FN RegisterArray<8> upconvert_byte_word(u32 word) {
  if constexpr (stored_type == Type::e4m3 && !kHasFp8Upconvert<stored_type>) {
    RegisterArray<8> pairs = upconvert_e4m3_word_to_fp16(word);
    if constexpr (target_type != Type::fp16) {
      KILN_UNROLL for (u32& pair : pairs.word) {
        pair = pack_exact_pair<target_type>(convert_from_fp16(pair), convert_from_fp16(pair >> 16));
      }
    }
    return pairs;
  } else {
    return {{upconvert_byte_pair<stored_type, target_type>(word),
             upconvert_byte_pair<stored_type, target_type>(word >> 16)}};
  }
}

KILN_FN u32 swap_nibbles(u32 word) { return bit_select<0x0f0f0f0f>(word >> 4, word << 4); }

// Looks up the fp4 magnitudes in bits 6:4 of each byte in `table`, and keeps the signs in bit 7.
template <u64 table, class Word>
KILN_FN Word lookup_signed_bytes(Word bytes) {
  return bit_select<0x80808080>(bytes, select_bytes(bytes >> 4 & 0x07070707, static_cast<u32>(table), table >> 32));
}

// Converts a word of fp4 values to a 16-bit type, in K order.
template <Type target_type, Nibbles nibbles>
KILN_FN Chunk upconvert_fp4_word(u32 word) {
  // The even and the odd elements, each in the high nibble of a byte.
  const u32 even = nibbles == Nibbles::high ? word : word << 4;
  const u32 odd = nibbles == Nibbles::high ? word << 4 : word;
  Chunk chunk;
  if constexpr (kHasScaledUpconvert) {
    chunk = convert_fp4_word<target_type>(nibbles == Nibbles::high ? swap_nibbles(word) : word);
  } else if constexpr (target_type == Type::fp16) {
    constexpr u64 kHighBytes = 0x464442403e3c3800;  // the low bytes are zero
    const u32 even_bytes = lookup_signed_bytes<kHighBytes>(even);
    const u32 odd_bytes = lookup_signed_bytes<kHighBytes>(odd);
    KILN_UNROLL for (u32 i = 0; i < 4; ++i) {
      chunk.word[i] = select_bytes(kZeroByteSelector * 0x00010001 | i << 8 | (4 + i) << 24, even_bytes, odd_bytes);
    }
  } else {
    constexpr u64 kHighBytes = 0x404040403f3f3f00;
    constexpr u64 kLowBytes = 0xc0804000c0800000;
    KILN_UNROLL for (int i = 0; i < 4; i += 2) {
      const u32 bytes = i == 0 ? byte_perm<0x5140>(even, odd) : byte_perm<0x7362>(even, odd);
      const u32 high = lookup_signed_bytes<kHighBytes>(bytes);
      const u32 low = select_bytes(bytes >> 4 & 0x07070707, static_cast<u32>(kLowBytes), kLowBytes >> 32);
      chunk.word[i] = byte_perm<0x5140>(low, high);
      chunk.word[i + 1] = byte_perm<0x7362>(low, high);
    }
  }
  return chunk;
}

// Converts the low nibble of each byte of `word` to fp32, and adds `addend`.
template <Type fp8_type = resolve_fp8_type(kArch, Type::fp8)>
KILN_FN void convert_low_nibbles(u32 word, float addend, float* values) {
  const u32 codes = word & 0x0f0f0f0f;
  // The e4m3 codes below 16 are consecutive multiples of the smallest subnormal.
  constexpr float kInverseSubnormal = 4 << get_minifloat(fp8_type).bias;
  if constexpr (kHasScaledUpconvert) {
    convert_scaled_fp8_word<fp8_type>(codes, kInverseSubnormal, values);
    KILN_UNROLL for (int i = 0; i < 4; ++i) values[i] += addend;
  } else if constexpr (kHasFp8Upconvert<fp8_type>) {
    convert_fp8_word<fp8_type>(codes, values);
    KILN_UNROLL for (int i = 0; i < 4; ++i) values[i] = fma(values[i], kInverseSubnormal, addend);
  } else {
    KILN_UNROLL for (int i = 0; i < 4; ++i) values[i] = static_cast<float>(codes >> 8 * i & 0xff) + addend;
  }
}

// Converts a word of int4 codes to a 16-bit type, in K order. Only the low byte of `zero_point` may be set.
template <Type target_type, Nibbles nibbles>
KILN_FN Chunk upconvert_int4_word(u32 word, u32 zero_point) {
  constexpr bool kIsHighFirst = nibbles == Nibbles::high;
  Chunk chunk;
  if constexpr (target_type == Type::fp16) {
    // In the mantissa of 1024, a low nibble gives 1024 + code, and a high nibble 16 * (64 + code). The addends are
    // -(1024 + zero point) and -(64 + zero point), which come from -(1152 + zero point).
    constexpr u32 kMask = kIsHighFirst ? 0x000f00f0 : 0x00f0000f;
    constexpr u32 kFactors = kIsHighFirst ? 0x3c002c00 : 0x2c003c00;
    const u32 addends =
        fma_packed<target_type>((zero_point ^ 0xe480) * 0x00010001, 0x3c003c00, kIsHighFirst ? 0x58006440 : 0x64405800);
    KILN_UNROLL for (u32 i = 0; i < 4; ++i) {
      const u32 biased = bit_select<kMask>(select_bytes(i * 0x01010101, word, word), 0x64006400);
      chunk.word[i] = fma_packed<target_type>(biased, kFactors, addends);
    }
  } else {
    // The zero point plus 128 is placed in the mantissa of 2^23.
    const float addend = 0x1p23F + 128 - bit_cast<float>(zero_point ^ 0x4b000080);
    float even[4];
    float odd[4];
    convert_low_nibbles(kIsHighFirst ? word >> 4 : word, addend, even);
    convert_low_nibbles(kIsHighFirst ? word : word >> 4, addend, odd);
    KILN_UNROLL for (int i = 0; i < 4; ++i) chunk.word[i] = pack_exact_pair<target_type>(even[i], odd[i]);
  }
  return chunk;
}

// CDNA's VALU instructions compete with its MFMAs for issue, so it converts whole words in K order, which needs no
// permutation of the other operand.
constexpr bool kUpconvertsWords = is_cdna(kArch);

// Converts the stored elements in `words` to chunk `index` in the MMA input type. Pairs of nibbles convert to 16 bits
// fastest in the order 0 4 1 5 2 6 3 7, so without kUpconvertsWords the other operand is permuted to that order too.
template <OperandId operand_id>
KILN_FN Chunk decode_chunk(const u32* words, int index, u32 zero_point) {
  constexpr Operand kOperand = get_operand(kGemm, operand_id);
  constexpr Type kStoredType = kOperand.type;
  constexpr Type kTargetType = operand_id == OperandId::a ? kMmaTypeA : kMmaTypeB;
  Chunk chunk;
  if constexpr (kTargetType == Type::fp4) {
    constexpr bool kSwapsNibbles = operand_id == OperandId::a && kGemm.a.nibbles != kGemm.b.nibbles;
    KILN_UNROLL for (int i = 0; i < 4; ++i) {
      const u32 word = words[4 * index + i];
      chunk.word[i] = kSwapsNibbles ? swap_nibbles(word) : word;
    }
    return chunk;
  } else if constexpr (sizeof_bits(kStoredType) == 4 && is_fp8(kTargetType)) {
    const RegisterArray<8> first = upconvert_nibbles_to_fp8(words[2 * index]);
    const RegisterArray<8> second = upconvert_nibbles_to_fp8(words[2 * index + 1]);
    return {{first.word[0], first.word[1], second.word[0], second.word[1]}};
  } else if constexpr (kUpconvertsWords && kStoredType == Type::fp4) {
    return upconvert_fp4_word<kTargetType, kOperand.nibbles>(words[index]);
  } else if constexpr (kUpconvertsWords && kStoredType == Type::int4) {
    return upconvert_int4_word<kTargetType, kOperand.nibbles>(words[index], zero_point);
  } else if constexpr (kUpconvertsWords && kStoredType != kTargetType) {
    const RegisterArray<8> first = upconvert_byte_word<kStoredType, kTargetType>(words[2 * index]);
    const RegisterArray<8> second = upconvert_byte_word<kStoredType, kTargetType>(words[2 * index + 1]);
    return {{first.word[0], first.word[1], second.word[0], second.word[1]}};
  } else if constexpr (sizeof_bits(kStoredType) == 4) {
    constexpr int kIndexXor = kOperand.nibbles == Nibbles::high ? 1 : 0;
    KILN_UNROLL for (int i = 0; i < 4; ++i) {
      chunk.word[i] = upconvert_nibble_pair<kStoredType, kTargetType>(words[index], i ^ kIndexXor, zero_point);
    }
    return chunk;
  } else {
    KILN_UNROLL for (int i = 0; i < 4; ++i) {
      if constexpr (kStoredType == kTargetType) {
        chunk.word[i] = words[4 * index + i];
      } else {
        chunk.word[i] = upconvert_byte_pair<kStoredType, kTargetType>(words[2 * index + i / 2] >> i % 2 * 16);
      }
    }
    if constexpr (kUpconvertsWords || is_fp8(kTargetType) ||
                  (sizeof_bits(kGemm.a.type) != 4 && sizeof_bits(kGemm.b.type) != 4))
      return chunk;
    const u32* result = chunk.word;
    return {{byte_perm<0x5410>(result[0], result[2]), byte_perm<0x7632>(result[0], result[2]),
             byte_perm<0x5410>(result[1], result[3]), byte_perm<0x7632>(result[1], result[3])}};
  }
}

}  // namespace kiln
