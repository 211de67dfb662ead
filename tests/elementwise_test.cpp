// Quantize and pack on a device. tests/python covers their special values.
#include "tests/support.hpp"

namespace kiln::test {
namespace {

using Bytes = std::vector<unsigned char>;
constexpr Index kRows = 37;
constexpr Index kColumns = 416;

// Returns the quantised values, the scales, and the packed form of each. Bytes that are not written stay 0xa5.
std::vector<Bytes> quantize_and_pack(const Runtime& test_runtime, const std::vector<float>& values, Type type,
                                     Scale scale) {
  std::vector<Buffer> buffers;
  const auto allocate_tensor = [&](Tensor tensor) {
    tensor.data = buffers.emplace_back(upload(test_runtime, Bytes(tensor.storage_bytes() + 64, 0xa5))).data();
    return tensor;
  };
  const Buffer input = upload(test_runtime, values);
  const auto get_group_count = [](Index extent, int size) { return size == 0 ? 1 : (extent + size - 1) / size; };
  const QuantizeCall call = {
      .x = {input.data(), Type::fp32, {kRows, kColumns}},
      .out = allocate_tensor({nullptr, test_runtime.target().resolve_fp8_type(type), {kRows, kColumns}}),
      .scale = allocate_tensor(
          {nullptr, scale.type, {get_group_count(kRows, scale.rows), get_group_count(kColumns, scale.k)}}),
      .group = ScaleGranularity{scale.rows, scale.k}};
  test_runtime.quantize(call);
  for (const auto& [x, packing] : {std::pair(call.out, Packing::weights), {call.scale, Packing::a_scale}})
    test_runtime.pack({x, allocate_tensor(packed_like(x, packing)), packing});
  test_runtime.synchronize();
  std::vector<Bytes> results;
  results.reserve(buffers.size());
  for (const Buffer& buffer : buffers) results.push_back(download<unsigned char>(buffer));
  return results;
}

}  // namespace

TEST_CASE("a GPU quantises and packs to the same bytes as sim", "[device]") {
  if (runtime().target().simulated) SKIP("needs a GPU");
  const auto [type, scale] = GENERATE(table<const char*, const char*>({{"fp8", "tensor"},
                                                                       {"int8", "row"},
                                                                       {"bf8", "1x128"},
                                                                       {"fp8", "128x128"},
                                                                       {"fp4", "1x32:e8m0"},
                                                                       {"int4", "1x64:bf16"}}));
  INFO(type << ' ' << scale);
  RandomGenerator generator(6);
  std::vector<float> values(kRows * kColumns);
  for (float& value : values) value = static_cast<float>(generator.generate_integer(-9999, 9999)) / 777;
  const Runtime sim({.device = "sim:" + runtime().target().processor});
  CHECK((quantize_and_pack(runtime(), values, parse_type(type), parse_scale(scale)) ==
         quantize_and_pack(sim, values, parse_type(type), parse_scale(scale))));
}

TEST_CASE("quantize produces the documented values and scales", "[device]") {
  std::vector<std::string> problems;
  for (const char* options :
       {"out=fp8 a_scale=tensor batch=2", "out=int8 a_scale=row:bf16 a_align=4 out_align=2",
        "out=bf8 a_scale=1x128 preshuffle=a_scale", "out=fp8 a_scale=128x128 a=fp32",
        "out=e4m3fnuz a_scale=8x64:fp16 a=fp16", "out=fp4 a_scale=1x32:e8m0 preshuffle=b_scale",
        "out=int4 a_scale=1x64:bf16 a_nibbles=high", "out=int4 a_scale=1x128 zero_points=1 batch=3"})
    problems.push_back(fmt::format("quantize m=37 k=416 {}", options));
  verify_all(problems);
}

TEST_CASE("pack produces the documented layout", "[device]") {
  std::vector<std::string> problems;
  for (const char* options :
       {"preshuffle=b batch=2", "a=int4 a_nibbles=high preshuffle=b", "a=e4m3 out=e4m3fnuz preshuffle=b",
        "a=int8 a_order=col preshuffle=b", "a=fp32 preshuffle=a_scale", "a=e8m0 preshuffle=b_scale"})
    problems.push_back(fmt::format("pack m=77 k=202 {}", options));
  verify_all(problems);
}

}  // namespace kiln::test
