// Conversion of CK and aiter configs to the nearest supported config.
#include "tests/support.hpp"

namespace kiln::test {
namespace {

std::string make_ck_string(std::string_view flags, std::string_view tiling, std::string_view pipeline) {
  return fmt::format(
      "GroupedConvolutionForwardKernel<2,Default,NHWGC,GKYXC,Tuple(NHWGK,NHWGK),NHWGK,4,4,4,{},{},16,16,16,bf16,bf16,{}"
      ",fp32,bf16,Tuple(bf16,bf16),PassThrough>",
      flags, tiling, pipeline);
}

Solution choose_for_target(const char* target, const std::string& problem_string) {
  const Request request = parse_request(problem_string);
  return Compiler(Target::parse(target)).find_solution(request.problem, request.config);
}

constexpr const char* kConv = "conv n=64 c=128 k=128 size=28x28 filter=3x3 type=bf16 ";

}  // namespace

TEST_CASE("a CK instance string is a config, with 30 fields or 31") {
  const auto* flags = GENERATE("1,0,0", "1,0");
  const auto [pipeline, pipeline_options] = GENERATE(table<const char*, const char*>({
      {"COMPUTE_V3,Intrawave,0,1", "pipeline=interleaved scheduler=intrawave lds_buffers=1 wave_groups=1"},
      {"COMPUTE_V4,Intrawave,1,1", "pipeline=interleaved scheduler=intrawave lds_buffers=2 wave_groups=1"},
      {"MEMORY,Interwave,0,1", "pipeline=memory scheduler=interwave lds_buffers=1 wave_groups=1"},
      {"COMPUTE_V5,Default,0,2", "pipeline=ping_pong lds_buffers=1 wave_groups=2"},
  }));
  const std::string text = make_ck_string(flags, "128,64,32,4,1,1", pipeline);
  const std::string expected_config = fmt::format("tile=128x64x32 waves=4x1x1 {}", pipeline_options);
  CHECK(to_string(parse_config(text)) == expected_config + " nearest=1");
  const Solution solution = choose_for_target("mi300x", kConv + text);
  CHECK(solution.note == "kept " + expected_config);
  CHECK(solution.instance.traits() == choose_for_target("mi300x", kConv + expected_config).instance.traits());
}

TEST_CASE("an unsupported hint is replaced and reported") {
  const Solution solution =
      choose_for_target("mi300x", kConv + make_ck_string("1,0,0", "128,128,48,2,2,1", "BASIC_V1,Intrawave,0,1"));
  const Config& config = solution.instance.traits().config;
  CHECK(config.tile == GemmShape{128, 128, 64});
  CHECK(config.pipeline == Pipeline::basic);
  CHECK_THAT(solution.note, ContainsSubstring("kept waves=2x2x1 pipeline=basic") &&
                                ContainsSubstring("not tile=128x128x48 (") &&
                                ContainsSubstring("not scheduler=intrawave ("));
}

TEST_CASE("a row of aiter's tuned tables is a config") {
  const auto [row, expected_config] = GENERATE(table<const char*, const char*>({
      {"gfx950,256,1,2048,3072,ck,8,2,4.8,a8w8_blockscale_1x128x128_256x16x64x256_16x16_16x16_1x1_16x16x1_intrawave_v1,"
       "2.6,1304.2,0.0",
       "tile=16x64x256 pipeline=basic scheduler=intrawave lds_buffers=1 split_k=4"},
      {"gfx950,256,9,8,7,cktile,20,0,8.6,a8w8_blockscale_cktile_192x256x128_4x2x1_16x16x128_intrawave_0x1x0_1,1,1,0",
       "tile=192x256x128 waves=4x2x1 scheduler=intrawave split_k=1"},
      {"gfx942,80,128,128,5120,torch.int8,asm,0,8,7.3,_ZN5aiter41I8gemm_bf16_perTokenI8_BpreShuffle_16x128E,1,1,0",
       "tile=16x128x128 pipeline=register_b lds_buffers=2 split_k=8"},
      {"flydsl_bpreshuflle_32x64x512_F8_F8_B16_1x1x1x2_default", "tile=32x64x512 pipeline=register_b lds_buffers=2"},
      {"a8w8_bpreshuffle_cktile_0x0x8x4x1x0x0x0x0x2_32x64x512_1x4x1_16x16x128_default",
       "tile=32x64x512 waves=1x4x1 pipeline=register_b lds_buffers=2"},
      {"0,1.0,flydsl_bpreshuffle_wmma_t16x64x1024_mw1_nw4_nb3_sk4_cm1_cn1",
       "tile=16x64x1024 waves=1x4x1 pipeline=register_b lds_buffers=2 split_k=4"},
      {"14,1.0,flydsl_bpreshuflle_16x64x512_F8_F8_B16_1x2x4_default",
       "tile=16x64x512 pipeline=register_b lds_buffers=2 split_k=14"},
      {"3,1.0,flydsl_hgemm_abf16_wbf16_bf16_t96x64x64x4_ks3ws_w2x2x1_bias0", "tile=96x64x64 waves=2x2x1 split_k=3"},
      {"flydsl_blockscale_8w_2x4lds_pf1_256x256x128_F8_F8_B16_ps0", "tile=256x256x128"},
      {"flydsl_mxfp8_kw_80x48_kw4_d2_F8_F8_B16", "tile=80x48x128"},
      {"5,1.0,opus_gemm_flatmm_splitk_256x32x128x64_2x1_16x16x32_0x0x0_wgpcu2", "tile=32x128x64 split_k=5"},
      {"opus_gemm_gfx950_direct_b_m80n64k256_w1x4_p3", "tile=80x64x256 waves=1x4x1"},
      {"0,1.0,triton_preshuffle_bm32_bn64_bk256_ks8_w4", "tile=32x64x256 pipeline=register_b lds_buffers=2 split_k=8"},
      {"1,1.0,bf16_batched_128x16x32x64_16x16_1x1_8x16x1_interwave_v2",
       "tile=16x32x64 pipeline=memory scheduler=interwave lds_buffers=1 split_k=2"},
      {"2,1.0,_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128E",
       "tile=32x128x128 pipeline=register_b lds_buffers=2 split_k=4"},
      {"0,torch.bfloat16,8,_ZN5aiter47f8gemm_bf16_mxfp8fp8_BpreShuffle_256x256_4x2_psE,15.5",
       "tile=256x256x128 pipeline=register_b lds_buffers=2 split_k=8"},
  }));
  CHECK(to_string(parse_config(row)) == fmt::format("{} nearest=1", expected_config));
  const auto* target = GENERATE("mi300x", "gfx950", "gfx1100", "h100");
  CHECK(choose_for_target(target, fmt::format("gemm m=16 n=2048 k=3072 a=int8 {}", row)).note.starts_with("kept "));
}

TEST_CASE("an invalid CK or aiter config is rejected with the cause") {
  CHECK_THROWS_WITH(parse_config(make_ck_string("1", "128,64,32,4,1,1", "MEMORY,Default,0,1")),
                    ContainsSubstring("this one has 29"));
  CHECK_THROWS_WITH(parse_config(make_ck_string("1,0", "128,x,32,4,1,1", "MEMORY,Default,0,1")),
                    ContainsSubstring("field 13 "));
  CHECK_THROWS_WITH(parse_config(make_ck_string("1,0", "128,64,32,4,1,1", "NEW,Default,0,1")),
                    ContainsSubstring("\"new\" is unknown"));
  CHECK_THROWS_WITH(parse_config("gfx950,256,1,8,8,triton,0,0,1.0,none,1,1,0"), ContainsSubstring("names no kernel"));
  CHECK_THROWS_WITH(parse_config("99,1.0,a8w8_256x16x64x256"), ContainsSubstring("from 0 to 10"));
  CHECK_THROWS_WITH(parse_config("a8w8_blockscale"), ContainsSubstring("contains no tile"));
}

}  // namespace kiln::test
