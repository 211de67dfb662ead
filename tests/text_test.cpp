// Problem strings and problem files.
#include <boost/algorithm/string/replace.hpp>

#include "runtime/api/tuned_table.hpp"
#include "runtime/importers/problem_file.hpp"
#include "tests/parser_properties.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

std::vector<std::string> read_problems(const std::string& content) {
  const TemporaryDirectory directory;
  std::vector<std::string> problems;
  for (const Row& row : read_rows(directory.write("rows", content))) {
    if (!row.error.empty()) problems.push_back(fmt::format("line {}: {}", row.line, row.error));
    if (!row.problem.empty()) problems.push_back(to_string(parse_problem(row.problem)));
  }
  return problems;
}

// The single problem or error of `content`.
std::string read_single_problem(const std::string& content) {
  return fmt::format("{}", fmt::join(read_problems(content), "\n"));
}

// Replaces each CMD, HEAD and TAIL in `pattern` with the command or one of its halves.
std::string expand_command(std::string pattern) {
  for (const auto& [name, text] : {std::pair<std::string_view, std::string_view>("CMD", "./bin/MIOpenDriver HEAD TAIL"),
                                   {"HEAD", "convfp16 -n 2 -c 8 -H 9 -W 10"},
                                   {"TAIL", "-k 16 -y 3 -x 1 -m conv -F 1 -g 2"}}) {
    boost::replace_all(pattern, name, text);
  }
  return pattern;
}

constexpr const char* kCommandProblem =
    "conv n=2 c=8 k=16 groups=2 size=9x10 filter=3x1 stride=1x1 pad=0x0 dilation=1x1 type=fp16 layout=nchw";

}  // namespace

TEST_CASE("options are accepted in any order and case, and later ones override") {
  CHECK(parse_problem("K=3 n=2 GEMM m=9 m=1") == parse_problem("gemm m=1 n=2 k=3"));
  CHECK(std::get<GemmProblem>(parse_problem("gemm experts=4")).grouping == Grouping::contiguous);
  CHECK_THROWS_WITH(parse_problem("gemm grouping=strided experts=4"), ContainsSubstring("experts=4 needs grouping="));
  CHECK(parse_scale("1x32:e8m0") == Scale{1, 32, Type::e8m0});
  CHECK(parse_request("gemm m=1..64").max_m == 64);
  CHECK_THROWS_WITH(parse_problem("gemm size=3"), ContainsSubstring("unknown key \"size\"; expected one of m, n, k"));
  CHECK_THROWS_WITH(parse_problem("gemm m=1e3"), ContainsSubstring("m: \"1e3\" is not an integer"));
  CHECK_THROWS_WITH(parse_problem("gemm a=x;}evil{"), ContainsSubstring("is not one of none, fp32"));
  CHECK_THROWS_WITH(parse_request("v2 gfx942 gemm"), ContainsSubstring("version v2 is unknown"));
}

TEST_CASE("a table parses identically in every supported file format") {
  const auto* content = GENERATE(
      "M,N,K\n16, 32, 64\n1,2,3\t\n", "\xef\xbb\xbfm;n;k\r\n16;32;64\r\n;;\r\n\r\n1;2;3",
      "My shapes, 2 rows\n\nK\tN\tM\tnote\n64\t32\t16\t\"a\tb\"\n3\t2\t1\t\n",
      "\"M\",\"N\",\"K\"\r\"16\",\"32\",\"64\"\r1.0,2.00,3\r", ",M,N,K\n0,16,32,64\n# a comment\n,M,N,K\n1,1,2,3\n",
      "Report,,\n,,\nM,N,K\n16,32,64\n1,2,3\n", "Layers\ngemm m=16 n=32 k=64 # first\n  GEMM m=1 n=2 k=3\n",
      "```csv\nM,N,K\r16,32,64\r\n1,2,3\n```\n", "| **M** | N | K |\n|:--|---|--:|\n| 16 | 32 | 64 |\n| 1 | 2 | 3 |\n",
      "M,N,K,note\n16,32,64,\"two\n\n7,7,7 \"\"lines\"\"\"\n1,2,3,a 5\" tile\n",
      "sep=;\nlayer;M;N;K\nqkv;16;32;64\no;1;2;3\nTotal;17;34;67\n", "M,N,K\n16,\u00a032,64\n\ufeffK,N,M\n3,2,1\n",
      "M;N;K\n1.6E+01;3,200000e+01;64\n1e0;2;3\n",
      "shape,shape,shape,time\nM,N,K,type\n16,32,64,prefill\n1,2,3,decode\n",
      "- `gemm m=16 n=32 k=64`\n2. \"gemm m=1\u00a0n=2 k=3\"\n",
      "gemm m=16 \\\r\n  n=32 k=64\r\n> gemm m=1 n=2 k=3 \\");
  CHECK(read_problems(content) == std::vector<std::string>{"gemm m=16 n=32 k=64", "gemm m=1 n=2 k=3"});
}

TEST_CASE("an invalid row is reported with its line number, and the others are kept") {
  const auto problems = read_problems(
      "M,N,K,q_dtype_w\n1,2,4,torch.int8\n1.024,2,4,torch.int8\n1,2\n1,2,4,torch.int2\n1,024,2,4,torch.int8\n");
  REQUIRE(problems.size() == 5);
  CHECK(problems[0] == "gemm m=1 n=2 k=4 a=int8 a_scale=row b_scale=row");
  CHECK_THAT(problems[1], ContainsSubstring("line 3: column M contains \"1.024\""));
  CHECK_THAT(problems[2], ContainsSubstring("line 4: column K contains \"\""));
  CHECK_THAT(problems[3], ContainsSubstring("line 5: column q_dtype_w"));
  CHECK_THAT(problems[4], ContainsSubstring("line 6: the row has 5 cells"));
  CHECK_THAT(read_problems("gemm m=1 n=1 k=1\n" + std::string(9000, 'x')).at(1),
             ContainsSubstring("the limit is 8192"));
  CHECK_THAT(read_problems("M,N,K\n#N/A,2,4\n").at(0), ContainsSubstring("line 2: column M contains"));
  CHECK(read_problems("M,N,K,Q Dtype W\n1,2,4,torch.int8\n").at(0) == problems[0]);
  CHECK_THROWS_WITH(read_problems("just words\n"), ContainsSubstring("contains no problem"));
  CHECK_THROWS_WITH(read_rows("/dev/zero"), ContainsSubstring("larger than the limit"));
}

TEST_CASE("aiter's columns determine the problem") {
  const auto [columns, cells, options] = GENERATE(table<const char*, const char*, const char*>({
      {"bias,dtype,outdtype", "True,torch.bfloat16,torch.float32", "a=bf16 out=fp32 bias=fp32"},
      {"bias,dtype,scaleAB,bpreshuffle", "TRUE,torch.float16,FALSE,0", "a=fp16 bias=fp16"},
      {"Bias,DType,Out Dtype,BPreshuffle", "0.0,bf16,half,1", "a=bf16 out=fp16 preshuffle=b"},
      {"bias,outdtype,splitK", "True,torch.bfloat16,8", "out=bf16 bias=fp32"},
      {"dtype,scaleAB", "torch.float8_e4m3fnuz,True", "a=e4m3fnuz a_scale=row b_scale=row"},
      {"dtype,scaleAB", "torch.bfloat16,True", "a=bf16 a_scale=tensor b_scale=tensor"},
      {"dtype,q_dtype_w", "torch.float16,torch.int8", "a=int8 out=fp16 a_scale=row b_scale=row"},
      {"q_dtype_a,q_dtype_w", "torch.float8_e4m3fn,torch.int8", "a=e4m3 b=int8 a_scale=row b_scale=row"},
      {"b,w_scale_block", "3,32x32", "batch=3 a=fp8 a_scale=1x32:e8m0 b_scale=32x32:e8m0"},
      {"w_scale_block,us", ",1.5", "a=fp8 a_scale=1x128:e8m0 b_scale=128x128:e8m0"},
      {"b_intype,a_preshuffle", "mxfp4,1", "a=fp8 b=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0"},
      {"gfx,libtype,note", "gfx950,torch,fp8", ""},
  }));
  CHECK(read_single_problem(fmt::format("M,N,K,{}\n16,32,256,{}\n", columns, cells)) ==
        to_string(parse_problem(fmt::format("gemm m=16 n=32 k=256 {}", options))));
}

TEST_CASE("a table that would be misread is rejected once, with the cause") {
  const auto [content, message] = GENERATE(table<const char*, const char*>({
      {"transA,transB,m,n,k,a_type\nT,N,64,16,32,f16_r\nT,N,8,8,8,f16_r\n", "\"transA\" belongs to a BLAS table"},
      {"M,N,K,lda,ldb\n64,16,32,64,32\n", "\"lda\" belongs to a BLAS table"},
      {"M,N,K,d_type\n64,16,32,fp16\n", "column \"d_type\" contains the element type"},
      {"M,N,K,batch_count\n64,16,32,4\n", "rename it to B"},
      {"E,M,N,K\n8,64,16,32\n", "grouped or MoE"},
      {"N,C,H,W,K,M\n1,3,8,8,4,64\n", "describes a convolution"},
      {"m,n,k,A,D\n64,16,32,f16:column,f32:row\n", "column \"A\" contains the element type"},
      {"M,N,K,precision\n64,16,32,FP16\n", "column \"precision\" contains the element type"},
      {"M,N,K,bias\n64,16,32,\n", "column bias contains \"\"; expected True"},
      {"M,N,K,w_scale_block\n64,16,32,1x32 m=1\n", "column w_scale_block contains"},
      {"M,N,K\n1.02E+03,2,3\n", "an integer with all its digits"},
      {"M,N\n1,2\n", "the header lacks one of M, N and K"},
      {"M,N,K,m\n1,2,3,4\n", "more than one column named M"},
      {"M,N,K,note\n1,2,3,\"open\n", "no closing quote"},
      {"token,model_dim,inter_dim,expert,topk,_tag\n1,64,32,8,2,\n2,64,32,8,2,\n", "a fused MoE table"},
      {"N,C,D,H,W,K,kT\n1,3,1,8,8,4,1\n", "a convolution table"},
      {"heads,head_dim,seq_len\n8,64,128\n", "the header lacks one of M, N and K"},
      {"rocblas_sgemm,T,N,64,16,32,1,0x10,32,0x20,32,0,0x30,64\n", "another kind of BLAS log"},
      {"hipblas-bench -f gemm -m 64 -n 16 -k 32\n", "another kind of BLAS log"},
      {"- { rocblas_function: \"rocblas_sgemm\", transA: 'N', M: 64, N: 16, K: 32 }\n", "another kind of BLAS log"},
  }));
  const auto problems = read_problems(content);
  REQUIRE(problems.size() == 1);
  CHECK_THAT(problems[0], ContainsSubstring(message));
}

TEST_CASE("rows under a rejected header are not read with the previous header") {
  const auto* header = GENERATE("m,n,k,alpha", "token,inter_dim,topk", "a,b,c,d");
  const std::string row = std::string_view(header).starts_with("token") ? "7,7,7" : "7,7,7,";
  const auto problems = read_problems(fmt::format("M,N,K\n1,2,3\n{}\n{}\nM,N,K\n4,5,6\n", header, row));
  REQUIRE(problems.size() == 3);
  CHECK(problems[1].starts_with("line 3: "));
  CHECK(problems[2] == "gemm m=4 n=5 k=6");
}

TEST_CASE("a MIOpenDriver command parses identically in logs, scripts and prose") {
  const auto* pattern = GENERATE(
      "CMD -t 1 -M 0 -S 85", "CMD -N 1 -& 2 -~ 0 -J 1 -# 1 -$ 0 -! 1 -@ 1 -% 0 -^ 1",
      "CMD --math_type 1 --init_output_nan 1 --tuning_policy 2 --gpubuffer_check 0 --use_hip_graph=1",
      "MIOpenDriver HEAD -\\& 2 '-#' 1 -'!' 1 \"-$\" 0 TAIL",
      "MIOpenDriver HEAD -C \"my cache\" -d '' -I \"NCHW\" TAIL",
      // Logs
      "[rank0]: MIOpen(HIP): Command [LogCmdConvolution] CMD\r\nMIOpen(HIP): Info2 [Find] conv args: -DX=1\r\n",
      "CMD\nMIOpen Forward Conv. Algorithm: 5\nstats: name, n, c, k\nstats: fwd-conv3x3u1, 2, 8, 16\n",
      "\x1b[32mCMD\x1b[0m", "{\"command\": \"CMD\\n\", \"time\": 3}", "name,command,ms\nfirst,CMD,0.25\n", "CMD\t0.25",
      // Scripts
      "#!/bin/bash\nset -e\nexport A=1 B=2\nmake -j 8\n\nCMD\necho done\n", "MIOPEN_FIND_MODE=1 time CMD # slow; -n 4",
      "A=1 \\\n  MIOpenDriver \\\n  HEAD \\ \r\n\r\n  TAIL\n", "MIOpenDriver.exe HEAD `\r\n  TAIL",
      "CMD > \"run.log\" 2>&1", "MIOpenDriver HEAD 2>/dev/null TAIL", "CMD 2>&1 | tee -a log", "CMD |& grep -c 3",
      "cd build && CMD; exit -n 1", "CMD &", "CMD || true", "out=$(CMD)", "bash -c 'CMD'", "\"$DRIVER\" HEAD TAIL",
      "HEAD TAIL", "MIOpenDriver HEAD # sizes\n  TAIL # filter\n",
      "run([\"MIOpenDriver\", \"convfp16\", \"-n\", \"2\", \"-c\", \"8\", \"-H\", \"9\", \"-W\", \"10\",\n"
      "     \"-k\", \"16\", \"-x\", \"1\", \"-F\", \"1\", \"-g\", \"2\"], check=True)",
      // Issues
      "$ CMD", "root@host:/src# CMD", "[me@host ~]$ CMD", "\"CMD\",", "\u201cCMD\u201d", "1. **CMD**",
      "<code>CMD</code>", "I ran MIOpenDriver conv like this:\n\n```bash\nCMD\n```\n", "- `CMD` is slow",
      "Try CMD. It hangs.", "| case | time |\n|---|---|\n| CMD | 0.25 |\n", "> MIOpenDriver HEAD \\\n> TAIL",
      "MIOpenDriver HEAD\nTAIL", "MIOpenDriver HEAD -k\n16 -x 1 -m\nconv -F 1 -g 2",
      "MIOpenDriver\u00a0HEAD \u2013t 1 \u2014in_h 9 TAIL", "MIOpenDriver convfp16\n\nCMD");
  INFO(pattern);
  CHECK(read_single_problem(expand_command(pattern)) == kCommandProblem);
}

TEST_CASE("each of several commands is a row, with the line on which it starts") {
  std::vector<int> lines;
  for (const Row& row : parse_rows(expand_command("CMD; CMD && \\\nMIOpenDriver HEAD \\\n TAIL\n# CMD\nCMD # CMD\n"))) {
    CHECK(to_string(parse_problem(row.problem)) == kCommandProblem);
    lines.push_back(row.line);
  }
  CHECK(lines == std::vector{1, 1, 2, 5});
}

TEST_CASE("a MIOpenDriver command is rejected where an argument could be lost") {
  const auto [pattern, message] = GENERATE(table<const char*, const char*>({
      {"CMD -n $N", "shell variables are not expanded"},
      {"CMD \"$@\"", "is a shell variable"},
      {"CMD ...", "\"...\" is not a flag"},
      {"CMD -n 1,024", "--batchsize is \"1,024\""},
      {"CMD -H 2\n24", "\"24\" is not a flag"},
      {"CMD -n | tee log", "-n has no value"},
      {"CMD (or with -n 4)", "separates the flag -n"},
      {"CMD -f CHWN", "--fil_layout is \"CHWN\""},
      {"CMD -F 9", "expected 0 to 7"},
      {"TAIL", "does not follow a MIOpenDriver,"},
      {"MIOpenDriver bnormfp16 -n 2", "\"bnormfp16\" is not supported"},
  }));
  const auto problems = read_problems(expand_command(pattern));
  REQUIRE(problems.size() == 1);
  CHECK_THAT(problems[0], ContainsSubstring(message));
  CHECK_THAT(read_problems(expand_command("CMD\ngem m=1 n=2 k=3\n")).at(1), ContainsSubstring("not a problem line"));
}

TEST_CASE("MIOpenDriver's flags and defaults") {
  CHECK_THAT(read_single_problem("MIOpenDriver convfp16 -b 1 -g 0"),
             ContainsSubstring("groups=1") && ContainsSubstring("bias=fp16"));
  CHECK_THAT(read_single_problem("MIOpenDriver convbfp8 -O NHWC"),
             ContainsSubstring("type=bf8 layout=nchw out_layout=nhwc"));
  CHECK(read_single_problem(
            "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver convbfp16 -n 2 -c 8 -H 5 -W 6 -k 4 -y 3 -x 1 "
            "-p 1 -u 2 -j 3 -g 2 -F 1 -t 1") ==
        "conv n=2 c=8 k=4 groups=2 size=5x6 filter=3x1 stride=2x1 pad=1x0 dilation=1x3 type=bf16 layout=nchw");
  CHECK(read_single_problem("MIOpenDriver conv --spatial_dim 2 --conv_stride_d 0 -I NHWC -f NHWC -O NHWC -z same") ==
        "conv n=100 c=3 k=32 groups=1 size=32x32 filter=3x3 stride=1x1 pad=1x1 dilation=1x1 type=fp32 layout=nhwc");
  CHECK_THAT(read_single_problem("MIOpenDriver convfp16 -_ 3 -! 4 -@ 2 -$ 1"),
             ContainsSubstring("size=4x32x32 filter=2x3x3 stride=1x1x1 pad=1x0x0"));
  CHECK_THAT(read_single_problem("MIOpenDriver conv -F 2"), ContainsSubstring("requests only backward passes"));
  CHECK_THAT(read_single_problem("MIOpenDriver conv -m trans"), ContainsSubstring("no transposed convolution"));
  CHECK_THAT(read_single_problem("MIOpenDriver conv --colour 1"), ContainsSubstring("\"--colour\" is not a flag"));
  CHECK_THAT(parse_rows("MIOpenDriver conv -n 1").at(0).note, ContainsSubstring("only the forward one runs"));
}

TEST_CASE("a problem line may start with a kernel name") {
  CHECK(parse_rows("a8w8_256x16x64x256 gemm m=1 n=2 k=3").at(0).problem.ends_with("k=3"));
}

TEST_CASE("lines end at LF, CRLF or CR") {
  std::vector<std::string_view> lines;
  for (const std::string_view line : split_lines("a\r\n\nb\rc\n")) lines.push_back(line);
  CHECK(lines == std::vector<std::string_view>{"a", "", "b", "c"});
}

TEST_CASE("mutated input is rejected or round-trips through text") {
  const std::vector<std::string> seeds = {
      "gemm m=16 n=2112 k=7168 a=fp8 a_scale=1x128 b_scale=128x128:e8m0 preshuffle=b,b_scale tile=64x64x128",
      "conv n=2 c=8 k=8 groups=2 size=9x9 filter=3x3 pad=same stride=2 layout=nchw",
      "M,N,K,q_dtype_w\n1,2,4,\"torch.int8\"\n",
      "MIOpenDriver convfp16 -n 2 -c 8 -k 8 -z same -u 2",
      "$ A=1 MIOpenDriver conv -n 2 \\\n '-&' 1 -C \"a b\" 2>&1 | tee log; `MIOpenDriver conv -c 8`.\n",
      "M,N,K,bias,dtype,splitK,kernelName\n1,2,4,True,torch.half,2,\"flydsl_t16x64x128_w1x4_sk2\"\n",
      "hipblaslt-bench -m 8 -n 4 -k 32 --lda 34 --transA T --beta 1 --batch_count 2 --stride_b 130 --bias_vector\n",
      "hipblaslt-bench -m 8 -n 4 -k 64 --transA T -r f4_r --d_type f16_r --scaleA 3 --scaleB 3 --alpha 1.0 -v",
      "./rocblas-bench -f gemm_ex -r h --transposeB T -m 8 -n 4 -k 2 --ldc 9 --flags 4 --atomics_allowed\n",
      "Validator,PT_VERSION,2\nGemmStridedBatchedTunableOp_Half_NT,nt_8_4_2_B_3_ld_8_4_9,- { stride_a: 17, beta: 1 }\n",
      "ScaledGemmTunableOp_Float8_e5m2_Float8_e4m3fn_Half_TN,tn_8_4_32_ld_32_32_8_rw_1_bias_Half,Default,0.1\n",
      "kiln-tuned 1\nmi300x | gemm m=1 n=2 k=3 | split_k=2 | 1.5 | 2\n"};
  RandomGenerator generator(7);
  int accepted_count = 0;
  for (int round = 0; round < RandomGenerator::scale_case_count(20000); ++round) {
    std::string text = seeds[round % seeds.size()];
    for (int edit_count = generator.generate_integer(1, 3); edit_count > 0; --edit_count) {
      text.replace(generator.generate_integer(0, static_cast<int>(text.size())), generator.generate_integer(0, 2),
                   generator.select({"",     "0",    "7",  "x",          "=",
                                     " ",    ",",    "\"", "-",          "\n",
                                     "|",    ":",    "..", "2147483647", "99999999999999999999",
                                     "\xff", "\\",   "'",  "#",          "_",
                                     "\r",   "\x1b["}));
    }
    INFO(text);
    REQUIRE_NOTHROW(accepted_count += check_parsers(text));
  }
  CHECK(accepted_count > 0);
}

}  // namespace kiln::test
