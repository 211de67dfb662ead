// A GEMM and a convolution, on the first GPU or else on sim.
#include <algorithm>
#include <iostream>
#include <kiln/kiln.hpp>
#include <vector>

namespace {

kiln::Buffer make_filled_buffer(const kiln::Runtime& runtime, int count, float value) {
  const std::vector<float> host_values(count, value);
  kiln::Buffer buffer = runtime.allocate(host_values.size() * sizeof(float));
  buffer.write(std::as_bytes(std::span(host_values)));
  return buffer;
}

bool check_all_equal(const char* name, const kiln::Buffer& buffer, float expected) {
  std::vector<float> host_values(buffer.size() / sizeof(float));
  buffer.read(std::as_writable_bytes(std::span(host_values)));
  std::cout << name << ": " << host_values.front() << ", expected " << expected << '\n';
  return std::ranges::count(host_values, expected) == std::ssize(host_values);
}

}  // namespace

int main() try {
  using kiln::Tensor;
  constexpr auto kType = kiln::Type::fp32;
  const kiln::Runtime runtime;  // or runtime({.cache_dir = "/var/cache/kiln"})

  const kiln::Buffer x = make_filled_buffer(runtime, 20 * 64, 2);
  const kiln::Buffer w = make_filled_buffer(runtime, 48 * 64, 3);
  const kiln::Buffer y = make_filled_buffer(runtime, 20 * 48, 0);
  runtime.gemm(
      {.a = {x.data(), kType, {20, 64}}, .b = {w.data(), kType, {48, 64}}, .out = {y.data(), kType, {20, 48}}});

  const kiln::Buffer image = make_filled_buffer(runtime, 8 * 9 * 9, 1);
  const kiln::Buffer filter = make_filled_buffer(runtime, 16 * 8 * 3 * 3, 0.5);
  const kiln::Buffer result = make_filled_buffer(runtime, 16 * 4 * 4, 0);
  runtime.conv({.x = Tensor::channels_last(image.data(), kType, {1, 8, 9, 9}),
                .w = Tensor::channels_last(filter.data(), kType, {16, 8, 3, 3}),
                .out = Tensor::channels_last(result.data(), kType, {1, 16, 4, 4}),
                .stride = {2, 2}});

  runtime.synchronize();
  return check_all_equal("gemm", y, 64 * 2 * 3) && check_all_equal("conv", result, 8 * 3 * 3 * 0.5) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
