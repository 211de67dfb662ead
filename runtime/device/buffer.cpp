#include "runtime/device/device.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

void check_buffer_bounds(std::size_t bytes, std::size_t offset, std::size_t buffer_bytes) {
  if (offset > buffer_bytes || bytes > buffer_bytes - offset)
    throw_error("a copy of {} bytes at offset {} exceeds the buffer size of {} bytes", bytes, offset, buffer_bytes);
}

}  // namespace

Buffer::Buffer(std::shared_ptr<Device> device, std::size_t bytes) : device_(std::move(device)), size_(bytes) {
  if (bytes == 0) return;
  memory_.reset(static_cast<std::byte*>(device_->allocate(bytes)),
                [owner = device_](std::byte* memory) { owner->release(memory); });
}

void Buffer::write(std::span<const std::byte> from, std::size_t offset) const {
  check_buffer_bounds(from.size(), offset, size_);
  if (!from.empty()) device_->copy(data() + offset, from.data(), from.size());
}

void Buffer::read(std::span<std::byte> into, std::size_t offset) const {
  check_buffer_bounds(into.size(), offset, size_);
  if (!into.empty()) device_->copy(into.data(), data() + offset, into.size());
}

}  // namespace kiln
