#include "runtime/profiler/test_tensor.hpp"

#include <algorithm>
#include <cstring>

#include "common/tiling.hpp"
#include "runtime/device/device.hpp"
#include "runtime/profiler/reference_formats.hpp"

namespace kiln {
namespace {

constexpr Index kGuardBytes = 512;
constexpr Index kPeriod = Index{2} * 131071;
constexpr Index kMaxAperiodicElements = 4 * kPeriod;

void store_element(std::vector<std::byte>& bytes, const Tensor& tensor, Index offset, std::uint32_t encoding) {
  if (sizeof_bits(tensor.type) == 4) {
    const bool is_high_nibble = (offset % 2 == 1) == (tensor.nibbles == Nibbles::low);
    bytes[offset / 2] |= static_cast<std::byte>(encoding % 16 << (is_high_nibble ? 4 : 0));
  } else {
    std::memcpy(&bytes[get_byte_count(tensor.type, offset)], &encoding, sizeof_bits(tensor.type) / 8);
  }
}

}  // namespace

GuardedBuffer::GuardedBuffer(const Runtime& runtime, Index bytes, int align)
    : device_(runtime.device()),
      buffer_(runtime.allocate(bytes + 2 * kGuardBytes + 16)),
      data_offset_(kGuardBytes + align % 16),
      bytes_(bytes) {
  const std::vector guard(kGuardBytes + 16, kPoison);
  buffer_.write(std::span(guard).first(data_offset_));
  buffer_.write(std::span(guard).first(kGuardBytes), data_offset_ + bytes_);
}

void GuardedBuffer::fill(std::span<const std::byte> pattern) const {
  Index filled_bytes = std::min<Index>(std::ssize(pattern), bytes_);
  buffer_.write(pattern.first(filled_bytes), data_offset_);
  for (; filled_bytes < bytes_; filled_bytes *= 2)
    device_->copy(data() + filled_bytes, data(), std::min(filled_bytes, bytes_ - filled_bytes));
}

void GuardedBuffer::poison() const { fill(std::vector(std::min<Index>(bytes_, Index{4} << 20), kPoison)); }

bool GuardedBuffer::are_guards_intact() const {
  std::vector<std::byte> guards(2 * kGuardBytes);
  read(std::span(guards).first(kGuardBytes), -kGuardBytes);
  read(std::span(guards).last(kGuardBytes), bytes_);
  return std::ranges::count(guards, kPoison) == std::ssize(guards);
}

TestTensor::TestTensor(const Runtime& runtime, Tensor layout, int align, const ValueGenerator& generate_value,
                       const Padding& padding)
    : tensor_(layout), memory_(runtime, layout.storage_bytes(), align) {
  const Type type = layout.type;
  const Index element_count = memory_.size() * 8 / sizeof_bits(type);
  const bool is_aperiodic = element_count <= kMaxAperiodicElements || (padding.is_valid && padding.is_zero);
  values_.resize(is_aperiodic ? element_count : kPeriod);
  std::vector<std::byte> bytes(get_byte_count(type, std::ssize(values_)));
  const std::uint32_t nan_encoding = is_fnuz(type) ? 0x80 : ~0U;
  for (Index offset = 0; offset < std::ssize(values_); ++offset) {
    const bool is_valid = !is_aperiodic || !padding.is_valid || padding.is_valid(offset);
    const std::uint32_t encoding = is_valid ? encode_value(type, generate_value()) : padding.is_zero ? 0 : nan_encoding;
    store_element(bytes, layout, offset, encoding);
    if (is_valid) values_[offset] = static_cast<float>(decode_value(type, encoding));
  }
  memory_.fill(bytes);
  tensor_.data = memory_.data();
}

}  // namespace kiln
