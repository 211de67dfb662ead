// Boundary sizes, and cases in which similar libraries have had bugs.
#include "tests/support.hpp"

namespace kiln::test {

TEST_CASE("tile swizzling covers any number of tile rows", "[device]") {
  std::vector<std::string> problems;
  for (const char* options : {"band=3", "band=4 batch=2", "band=4 experts=2"}) {
    for (int m = 9; m < 200; m += 16)
      problems.push_back(fmt::format("gemm m={} n=40 k=64 loop=staged tile=16x16x64 waves=1x1x1 {}", m, options));
  }
  verify_all(problems);
}

TEST_CASE("sizes of 0 and 1", "[device]") {
  verify_all({"gemm m=0 n=8 k=8", "gemm m=8 n=0 k=8", "gemm m=8 n=8 k=0 bias=fp32", "gemm m=8 n=8 k=8 batch=0",
              "gemm m=1 n=1 k=1", "gemm m=5 n=8 k=0 a=fp8 a_scale=1x128 b_scale=128x128 split_k=2",
              "gemm m=0 n=16 k=64 experts=4", "quantize m=0 k=8 out=int8 a_scale=tensor",
              "quantize m=3 k=0 out=int8 a_scale=row", "pack m=3 k=0 preshuffle=b",
              "conv n=0 c=8 k=8 size=4x4 filter=3x3", "conv n=1 c=1 k=1 size=1x1 filter=1x1",
              "conv n=2 c=8 k=8 size=1x1 filter=3x3 pad=4 stride=3"});
}

TEST_CASE("K splits align to scale group boundaries", "[device]") {
  const std::string mode = " a=fp8 a_scale=1x128 b_scale=128x128 ";
  verify_all({"gemm m=8 n=32 k=12800" + mode + "split_k=8", "gemm m=3 n=32 k=300" + mode + "split_k=7",
              "gemm m=3 n=32 k=1000" + mode + "split_k=100"});
}

TEST_CASE("preshuffled weights with a partial k-tile", "[device]") {
  verify_all({"gemm m=4 n=40 k=10944 a=fp8 a_scale=1x128 b_scale=128x128 preshuffle=b",
              "gemm m=4 n=21 k=75 a=int8 preshuffle=b"});
}

TEST_CASE("every 4-bit and 8-bit weight value upconverts exactly", "[device]") {
  std::vector<std::string> problems;
  for (const char* mode : {"a=fp8 b=int4", "a=bf8 b=fp4 b_nibbles=high b_scale=1x64",
                           "a=fp8 b=int4 b_scale=row zero_points=1", "a=fp16 b=int8 b_scale=row", "a=bf16 b=int8"}) {
    for (const char* loop : {"staged", "streaming"})
      problems.push_back(fmt::format("gemm m=5 n=40 k=160 out=fp32 {} loop={}", mode, loop));
  }
  verify_all(problems);
}

TEST_CASE("1D NCHW depthwise outputs are stored correctly at each vector alignment", "[device]") {
  std::vector<std::string> problems;
  for (const char* options :
       {"size=70 patch=4", "size=72 patch=8 residual=1 bias=fp32", "size=71 patch=4", "size=70 patch=4 out=fp32"})
    problems.push_back(fmt::format("conv n=2 c=6 k=12 groups=6 filter=7 pad=3 layout=nchw loop=depthwise {}", options));
  verify_all(problems);
}

TEST_CASE("int8 accumulation beyond the range of int32", "[device]") {
  constexpr Index kExtentK = 140000;
  const Buffer values = upload(runtime(), std::vector<std::int8_t>(kExtentK, -128));
  const Buffer out = runtime().allocate(sizeof(float));
  const Tensor operand(values.data(), Type::int8, {1, kExtentK});
  runtime().gemm({.a = operand, .b = operand, .out = {out.data(), Type::fp32, {1, 1}}, .config = {.split_k = 1}});
  runtime().synchronize();
  CHECK(download<float>(out).at(0) == 128.0F * 128 * kExtentK);
}

TEST_CASE("fp32 inputs keep full precision", "[device]") {
  const float value = 1 + 0x1p-22F;
  const Buffer a = upload(runtime(), std::vector{value, 0.0F, 0.0F, 0.0F});
  const Buffer b = upload(runtime(), std::vector{1.0F, 0.0F, 0.0F, 0.0F});
  const Buffer out = runtime().allocate(sizeof(float));
  runtime().gemm({.a = {a.data(), Type::fp32, {1, 4}},
                  .b = {b.data(), Type::fp32, {1, 4}},
                  .out = {out.data(), Type::fp32, {1, 1}}});
  runtime().synchronize();
  CHECK(download<float>(out).at(0) == value);
}

TEST_CASE("split-K is bitwise deterministic", "[device]") {
  const Plan plan = runtime().plan(
      find_solution(runtime(), "gemm m=4 n=128 k=4096 a=fp8 a_scale=1x128 b_scale=128x128 out=fp32 split_k=8"));
  const Profiler profiler(runtime(), plan.problem());
  const VerificationResult first_result = profiler.verify(plan);
  CHECK(first_result.passed);
  for (int i = 0; i < 3; ++i) CHECK(profiler.verify(plan).checksum == first_result.checksum);
}

TEST_CASE("64-bit offsets in every mainloop, on small tensors", "[device][threads]") {
  verify_all({"gemm m=70 n=80 k=200 loop=staged wide=1", "gemm m=7 n=80 k=200 loop=streaming wide=1 split_k=2",
              "conv n=3 c=16 k=16 size=9x9 filter=3x3 loop=staged wide=1 split_k=2",
              "conv n=3 c=16 k=16 groups=4 size=9x9 filter=3x3 loop=direct wide=1",
              "conv n=3 c=16 k=16 groups=16 size=9x9 filter=3x3 loop=depthwise wide=1 layout=nchw"});
}

TEST_CASE("depthwise convolution at any image size", "[device]") {
  std::vector<std::string> problems;
  for (const int extent : {20, 40, 80})
    problems.push_back(fmt::format("conv n=1 c=8 k=8 groups=8 size={0}x{0} filter=3x3 pad=1", extent));
  for (const char* options :
       {"size=90 filter=31 pad=15 patch=7", "size=90 filter=4 stride=2 dilation=2 layout=nchw patch=4",
        "size=200 filter=70 patch=2", "size=9x11 filter=5x5 stride=2 pad=2 patch=2x2",
        "size=4x5x7 filter=3 pad=1 layout=nchw patch=1x2x2"})
    problems.push_back(fmt::format("conv n=2 c=12 k=12 groups=12 {} loop=depthwise occupancy=2", options));
  for (const std::string& problem_string : problems)
    CHECK(find_solution(runtime(), problem_string).instance.traits().config.loop == Loop::depthwise);
  verify_all(problems);
}

TEST_CASE("NCHW outputs are stored as pixel vectors, aligned or not", "[device]") {
  std::vector<std::string> problems;
  for (const char* options : {"size=8x12 loop=staged", "size=8x12 loop=direct patch=4x8 out=fp32",
                              "size=6x10 loop=direct patch=4x8 residual=1",
                              "size=4x7 loop=direct patch=4x4 type=int8 a_scale=tensor b_scale=row"})
    problems.push_back(fmt::format("conv n=3 c=3 k=24 filter=3 pad=1 layout=nchw bias=fp32 {}", options));
  verify_all(problems);
}

TEST_CASE("column-major operands are loaded four rows at a time", "[device]") {
  verify_all({"gemm m=44 n=52 k=70 a_order=col b_order=col loop=staged",
              "gemm m=44 n=52 k=70 a=fp32 a_order=col loop=staged",
              "gemm m=132 n=72 k=200 a=int8 a_order=col b_order=col pipeline=interleaved",
              "conv n=3 c=20 k=24 size=6x6 filter=1 layout=nchw loop=staged"});
}

TEST_CASE("tensors with more than 2^31 elements", "[large]") {
  require_gpu();
  const auto* problem_string =
      GENERATE("gemm m=30840 n=34816 k=256 a=fp8 a_scale=1x128 b_scale=128x128", "gemm m=270000 n=64 k=8192",
               "gemm m=16 n=270000 k=8192 a=int8", "gemm m=70001 n=32768 k=64 split_k=9",
               "gemm m=4200000 n=16 k=600 a_order=col", "conv n=1 c=256 k=256 size=19x146x258 filter=3x3x3 layout=nchw",
               "conv n=1 c=64 k=64 size=6000x6000 filter=3x3 pad=1",
               "conv n=1 c=64 k=64 groups=64 size=6000x6000 filter=3x3 pad=1 layout=nchw",
               "conv n=1 c=64 k=64 groups=8 size=6000x6000 filter=3x3 pad=1",
               "conv n=257 c=512 k=16 size=96x96 filter=3x3 layout=nchw",
               "conv n=257 c=512 k=64 size=96x96 filter=3x3 pad=1 split_k=9");
  INFO(problem_string);
  const Plan plan = runtime().plan(find_solution(runtime(), problem_string));
  CHECK(plan.workspace_bytes() < 256'000'000);
  const VerificationResult verification = Profiler(runtime(), plan.problem(), {.uses_integers = true}).verify(plan);
  INFO(verification.failure_message);
  CHECK(verification.passed);
}

}  // namespace kiln::test
