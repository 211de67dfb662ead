// Device tensors of generated values, which the host can look up without storing all of them.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "kiln/runtime.hpp"

namespace kiln {

// Device memory between two guard regions, which are filled with a byte that is NaN in most types.
class GuardedBuffer {
 public:
  static constexpr std::byte kPoison{0xff};

  GuardedBuffer() = default;

  // The address is a multiple of `align`, and of no larger power of two unless `align` is 16.
  GuardedBuffer(const Runtime& runtime, Index bytes, int align = 16);

  [[nodiscard]] std::byte* data() const { return buffer_.data() + data_offset_; }
  [[nodiscard]] Index size() const { return bytes_; }
  void fill(std::span<const std::byte> pattern) const;
  void poison() const;
  void read(std::span<std::byte> destination, Index offset) const { buffer_.read(destination, data_offset_ + offset); }
  [[nodiscard]] bool are_guards_intact() const;

 private:
  std::shared_ptr<Device> device_;
  Buffer buffer_;
  Index data_offset_ = 0;
  Index bytes_ = 0;
};

// A large tensor repeats a pattern whose length is twice a prime, so that an overflowed offset reads different values.
class TestTensor {
 public:
  // Whether the element at `offset` belongs to the tensor, and not to its padding.
  using ValidityPredicate = std::function<bool(Index offset)>;
  using ValueGenerator = std::function<double()>;

  struct Padding {
    ValidityPredicate is_valid = {};
    bool is_zero = false;  // the layout requires zero padding; otherwise it is NaN, unless the tensor is large
  };

  TestTensor() = default;
  TestTensor(const Runtime& runtime, Tensor layout, int align, const ValueGenerator& generate_value,
             const Padding& padding);

  [[nodiscard]] const Tensor& get_tensor() const { return tensor_; }
  [[nodiscard]] double at(Index offset) const {
    return values_[offset < std::ssize(values_) ? offset : offset % std::ssize(values_)];
  }
  explicit operator bool() const { return static_cast<bool>(tensor_); }

 private:
  Tensor tensor_;
  GuardedBuffer memory_;
  std::vector<float> values_;
};

}  // namespace kiln
