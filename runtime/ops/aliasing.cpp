#include "runtime/ops/aliasing.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

// Column slices of one wider tensor interleave in memory without overlapping.
bool are_disjoint_strided_views(const Tensor& x, const Tensor& y) {
  const auto get_pitch_and_width = [](const Tensor& tensor) {
    Index pitch = 0;
    Index width = 1;
    for (int i = 0; i < tensor.rank; ++i) {
      if (tensor.shape[i] > 1 && tensor.strides[i] == 1) width += tensor.shape[i] - 1;
      if (tensor.shape[i] > 1 && tensor.strides[i] != 1) pitch = std::gcd(pitch, tensor.strides[i]);
    }
    return std::pair(get_byte_count(tensor.type, pitch), ceil_div(width * sizeof_bits(tensor.type), 8));
  };
  const auto [x_pitch, x_width] = get_pitch_and_width(x);
  const auto [y_pitch, y_width] = get_pitch_and_width(y);
  const Index pitch = std::gcd(x_pitch, y_pitch);
  if (pitch == 0 || x.preshuffled || y.preshuffled) return false;
  const Index offset = ((std::bit_cast<Index>(y.data) - std::bit_cast<Index>(x.data)) % pitch + pitch) % pitch;
  return offset >= x_width && offset + y_width <= pitch;
}

}  // namespace

void check_no_aliasing(const BoundArguments& bound) {
  for (const NamedTensor& out : bound.tensors) {
    if (!out.is_output()) continue;
    const auto begin = std::bit_cast<Index>(out.tensor->data);
    const Index end = begin + out.tensor->storage_bytes();
    for (const NamedTensor& other : bound.tensors) {
      const auto address = std::bit_cast<Index>(other.tensor->data);
      if (&other == &out || address >= end || address + other.tensor->storage_bytes() <= begin) continue;
      if ((other.use == TensorUse::in_place_input && address == begin) ||
          are_disjoint_strided_views(*out.tensor, *other.tensor))
        continue;
      throw_error("{} overlaps {}; an output needs memory of its own", out.name, other.name);
    }
  }
}

ListAliasingCheck::ListAliasingCheck()
    : ranges_([]() -> auto& {
        thread_local std::vector<AddressRange> ranges;
        return ranges;
      }()) {
  ranges_.clear();
}

void ListAliasingCheck::add_entry(const BoundArguments& bound, std::size_t problem_index) {
  for (const NamedTensor& named : bound.tensors) {
    const auto begin = std::bit_cast<Index>(named.tensor->data);
    ranges_.push_back({begin, begin + named.tensor->storage_bytes(), named, problem_index});
  }
}

void ListAliasingCheck::check_no_overlap() {
  const auto inputs =
      std::ranges::partition(ranges_, [](const AddressRange& range) { return range.named.is_output(); });
  const std::span outputs(ranges_.begin(), inputs.begin());
  std::ranges::sort(outputs, {}, &AddressRange::begin);
  // With running maxima as the ends, the outputs that can overlap a range are consecutive.
  for (std::size_t i = 1; i < outputs.size(); ++i) outputs[i].end = std::max(outputs[i].end, outputs[i - 1].end);
  for (const AddressRange& other : ranges_) {
    const Index end = other.begin + other.named.tensor->storage_bytes();
    for (auto out = std::ranges::upper_bound(outputs, other.begin, {}, &AddressRange::end);
         out != outputs.end() && out->begin < end; ++out) {
      const Tensor& tensor = *out->named.tensor;
      if (out->problem_index == other.problem_index || out->begin + tensor.storage_bytes() <= other.begin ||
          are_disjoint_strided_views(tensor, *other.named.tensor))
        continue;
      throw_error(
          "out of problem {} overlaps {} of problem {}; the problems of a list run concurrently, so launch "
          "dependent ones separately",
          out->problem_index, other.named.name, other.problem_index);
    }
  }
}

}  // namespace kiln
