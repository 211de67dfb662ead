// Views of device memory.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <span>

#include "kiln/error.hpp"
#include "kiln/types.hpp"

namespace kiln {

// The rows and k that one scale covers; 0 spans the whole dimension.
struct ScaleGranularity {
  int rows = 0;
  int k = 0;

  bool operator==(const ScaleGranularity&) const = default;
};

// The preshuffled layouts.
enum class Packing { weights, a_scale, b_scale };

// A view of device memory. Shapes and strides count elements, 4-bit ones too. A default Tensor means "absent".
struct KILN_API Tensor {
  static constexpr int kMaxRank = 5;  // of a 3D convolution's tensors

  void* data = nullptr;
  Type type = Type::none;
  int rank = 0;
  std::array<Index, kMaxRank> shape = {};
  std::array<Index, kMaxRank> strides = {};
  Nibbles nibbles = Nibbles::low;
  bool preshuffled = false;                    // [Quantisation](quantisation.md) says what the strides then mean
  std::optional<Packing> packing = {};         // which preshuffled layout; packed_like sets it, and each call checks it
  std::optional<ScaleGranularity> group = {};  // of a scale; a call takes it instead of inferring one

  Tensor() = default;

  // Without strides, the last dimension is contiguous and the tensor is dense.
  Tensor(const void* data, Type type, std::span<const Index> shape, std::span<const Index> strides = {});
  Tensor(const void* data, Type type, std::initializer_list<Index> shape, std::initializer_list<Index> strides = {})
      : Tensor(data, type, std::span(shape.begin(), shape.size()), std::span(strides.begin(), strides.size())) {}

  // A dense tensor of shape [N, C, ...] that keeps C contiguous.
  static Tensor channels_last(const void* data, Type type, std::span<const Index> shape);
  static Tensor channels_last(const void* data, Type type, std::initializer_list<Index> shape) {
    return channels_last(data, type, std::span(shape.begin(), shape.size()));
  }

  // Whether the tensor is present.
  explicit operator bool() const { return type != Type::none; }

  // From `data` to the end of the last element, with the padding of a preshuffled layout.
  [[nodiscard]] Index storage_bytes() const;
};

}  // namespace kiln
