// hipblaslt-bench and rocblas-bench commands, and TunableOp files.
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "runtime/importers/problem_file.hpp"
#include "tests/support.hpp"

namespace kiln::test {
namespace {

// The problem strings and errors of `text`, one on each line. Every problem string must parse.
std::string read_blas_log(const std::string& text) {
  std::vector<std::string> lines;
  for (const Row& row : parse_rows(text)) {
    if (!row.error.empty()) lines.push_back(fmt::format("line {}: {}", row.line, row.error));
    if (row.problem.empty()) continue;
    CHECK_NOTHROW(parse_problem(row.problem));
    lines.push_back(row.problem);
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

// LT and ROC stand for the commands of a linear layer with 16 tokens, 32 inputs and 64 outputs.
std::string expand_bench_command(std::string pattern) {
  boost::replace_all(pattern, "LT", "hipblaslt-bench -m 64 -n 16 -k 32 --transA T");
  boost::replace_all(pattern, "ROC", "./rocblas-bench --transposeA T -m 64 -n 16 -k 32");
  return pattern;
}

constexpr const char* kLinearSizes = "gemm m=16 n=64 k=32 ";
constexpr const char* kLinearProblem = "gemm m=16 n=64 k=32 a=fp16 out=fp16";

}  // namespace

TEST_CASE("BLAS parameters determine the problem") {
  const auto [pattern, options] = GENERATE(table<const char*, const char*>({
      {"hipblaslt-bench --api_method c -m 64 -n 16 -k 32 --lda 32 --ldb 32 --ldc 64 --ldd 64  --stride_a 0 --stride_b "
       "0 "
       "--stride_c 0 --stride_d 0  --alpha 1.000000 --alphai 0.000000 --beta 0.000000 --transA T --transB N "
       "--batch_count 1 --batch_mode 0 --scaleA 0 --scaleB 0  --a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type "
       "bf16_r --scale_type f32_r --bias_type f32_r --compute_type f32_r --algo_method index --solution_index -7 "
       "--activation_type none --flush --any_stride --rotating 0 --cold_iters 0 --iters 0",
       "a=bf16 out=bf16"},
      {"hipblaslt-bench -m 64 -n 16 -k 32", "a=fp16 b_order=col out=fp16"},
      {"LT --transB C -v", "a=fp16 a_order=col out=fp16"},
      {"LT --lda 36 --ldb 34 --ldd 65", "a=fp16 a_align=4 b_align=8 out=fp16 out_align=2"},
      {"LT --lda 1 --ldb 40 --ldc 65 --stride_a 1", "a=fp16 out=fp16"},
      {"LT --lda 100000000", "a=fp16 out=fp16 wide=1"},
      {"LT --batch_count 3 --stride_a 2050 --stride_d 1028", "batch=3 a=fp16 b_align=4 out=fp16 out_align=8"},
      {"LT --beta 1 --bias_vector --activation_type swish", "a=fp16 out=fp16 bias=fp16 residual=1 activation=silu"},
      {"LT --bias_vector --bias_source d --bias_type f32_r", "a=fp16 out=fp16 bias=fp32"},
      {"LT --activation_type clamp --activation_arg1 -1 --activation_arg2 1", "a=fp16 out=fp16 activation=clamp"},
      {"LT --a_type f8_r --b_type bf8_r --scaleA 2 --scaleB 1 --scaleD 0",
       "a=bf8 a_scale=tensor b=fp8 b_scale=row out=fp16"},
      {"LT -r f8_fnuz_r --d_type f32_r --scaleA --scaleB v", "a=e4m3fnuz a_scale=row b_scale=tensor out=fp32"},
      {"LT -r f4_r --d_type bf16_r --scaleA 3 --scaleB 3", "a=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0 out=bf16"},
      {"ROC -f gemm --batch_count 3 --beta 1 --ldc 66", "a=fp32 out=fp32 out_align=8 residual=1"},
      {"ROC -f gemm_strided_batched -r h --batch 3 --stride_c 1025", "batch=3 a=fp16 out=fp16 out_align=2"},
      {"ROC -f gemm_batched_ex -r bf16_r --batch_count 3 --stride_a 1 --flags 10", "batch=3 a=bf16 out=bf16"},
      {"ROC -f gemm_ex -r h --c_type s --d_type s --compute_type s -v 1 --atomics_allowed", "a=fp16 out=fp32"},
      {"GemmTunableOp_float_NT,nt_64_16_32", "a=fp32 a_order=col b_order=col out=fp32"},
      {"GemmAndBiasTunableOp_BFloat16_TN,tn_64_16_32_ld_36_34_65,Default,0.1",
       "a=bf16 a_align=4 b_align=8 out=bf16 out_align=2 bias=bf16"},
      {"GemmStridedBatchedTunableOp_Half_NN,nn_64_16_32_B_5_ld_64_32_64", "batch=5 a=fp16 b_order=col out=fp16"},
      {"ScaledGemmTunableOp_Float8_e5m2fnuz_Float8_e4m3fnuz_Half_TN,tn_64_16_32_ld_32_32_64_rw_0_bias_None",
       "a=e5m2fnuz a_scale=tensor b=e4m3fnuz b_scale=tensor out=fp16"},
      {"ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_float_TN,tn_64_16_32_ld_32_32_64_rw_1_bias_BFloat16",
       "a=e4m3 a_scale=row b_scale=row out=fp32 bias=bf16"},
      {"GemmTunableOp_Half_TN,tn_64_16_32,Default,0.1,- { function: matmul, alpha: 1.0000, beta: 1.0000 }",
       "a=fp16 out=fp16 residual=1"},
      {"GemmAndBiasTunableOp_Half_TN,tn_64_16_32,- { stride_a: 0, activation: RELU, bias_type: f16_r }",
       "a=fp16 out=fp16 bias=fp16 activation=relu"},
  }));
  INFO(pattern);
  CHECK(read_blas_log(expand_bench_command(pattern)) == std::string(kLinearSizes) + options);
}

TEST_CASE("the leading dimension of a single column does not limit alignment") {
  CHECK(read_blas_log("GemmTunableOp_Half_TN,tn_64_1_32_ld_32_33_65") == "gemm m=1 n=64 k=32 a=fp16 out=fp16");
}

TEST_CASE("a note names each difference from the BLAS problem") {
  const auto [pattern, note] = GENERATE(table<const char*, const char*>({
      {"LT --activation_type gelu", "the erf form"},
      {"LT -r f32_r --compute_type xf32_r", "the compute type xf32_r is ignored"},
      {"LT --batch_count 2 --batch_mode 1", "read as a strided batch"},
      {"LT --batch_count 2 --stride_b 0", "the batch stride 0 of matrix B"},
      {"ROC -f gemm_ex -r h --flags 4", "fp16_alt_impl is ignored"},
      {"hipblaslt-bench -m 8 -n 8", "-k has its default, 128"},
      {"GemmTunableOp_tf32_TN,tn_64_16_32", "the compute type tf32 is ignored"},
      {"ScaledGemmTunableOp_Float8_e5m2_Float8_e5m2_Half_TN,tn_64_16_32", "no rw field"},
  }));
  const Row row = parse_rows(expand_bench_command(pattern)).at(0);
  CHECK(row.problem.starts_with("gemm "));
  CHECK_THAT(row.note, ContainsSubstring(note));
}

TEST_CASE("an unsupported BLAS row is reported with its cause, and the others are kept") {
  const auto [pattern, message] = GENERATE(table<const char*, const char*>({
      {"LT --alpha 0.125", "alpha is 0.125; only 1"},
      {"LT --alpha .1", "alpha is 0.1; only 1"},
      {"LT --beta 2", "beta is 2; only 0 and 1"},
      {"LT --beta 0,5", "--beta is \"0,5\""},
      {"LT --betai 1", "--betai is \"1\""},
      {"LT --beta 1 --ldc 72", "ldc 72 and ldd 64"},
      {"LT --beta 1 --c_type f32_r", "c_type fp32 and d_type fp16"},
      {"LT --beta 1 --batch_count 2 --stride_c 0 --stride_d 1024", "stride_c 0 and stride_d 1024"},
      {"LT -r f64_r", "-r is \"f64_r\", which is not supported; expected one of f32_r"},
      {"LT --compute_type f64_r", "--compute_type is \"f64_r\""},
      {"LT -r f4_r --lda 33", "the 4-bit matrix A is 33"},
      {"LT --transB X", "expected one of N, T, C"},
      {"LT --scaleA 1001", "--scaleA is \"1001\""},
      {"LT --scaleC --scaleD", "--scaleC is set"},
      {"LT --bias_vector --bias_source a", "--bias_source is \"a\""},
      {"LT --bias_vector=0", "expected no value"},
      {"LT --bias_vector 0", "\"0\" is not a flag of hipblaslt-bench"},
      {"LT --activation_type sigmoid", "the activation \"sigmoid\""},
      {"LT --activation_type relu --activation_arg1 2", "--activation_arg1 is \"2\""},
      {"LT --gradient", "--gradient requests a gradient epilogue"},
      {"LT --grouped_gemm -m 8", "--grouped_gemm requests"},
      {"LT --Sparse 1", "\"--Sparse\" is not a known GEMM flag"},
      {"LT --iters --bias_vector", "--iters has no value"},
      {"LT -m 8", "-m is both \"64\" and \"8\""},
      {"LT --lda -1", "a non-negative integer"},
      {"LT --lda 1,024", "--lda is \"1,024\""},
      {"LT --lda $K", "shell variables are not expanded"},
      {"hipblaslt-bench $ARGUMENTS", "is a shell variable"},
      {"$BENCH -m 64 -n 16 -k 32", "does not name hipblaslt-bench or rocblas-bench"},
      {"rocblas-bench --yaml problems.yaml", "problems from another file"},
      {"rocblas-bench -f axpy -n 8 --incx 1", "-f is \"axpy\""},
      {"ROC", "has no -f"},
      {"ROC -f gemm_ex -r i8_r --flags 1", "--flags is \"1\""},
      {"GemmTunableOp_double_TN,tn_64_16_32", "the unsupported type \"double\""},
      {"GemmTunableOp_Half_TN,nn_64_16_32", "the operator has the transposes \"tn\""},
      {"GemmTunableOp_Half_TN,tn_64_16_32_ld_32", "is not of the form XY_M_N_K["},
      {"GemmTunableOp_Half_TN,tn_64_16_32_B_2", "is not of the form XY_M_N_K["},
      {"GemmStridedBatchedTunableOp_Half_TN,tn_64_16_32", "is not of the form XY_M_N_K_B_BATCH"},
      {"GroupedGemmTunableOp_Half_TN,tn_64_16_32", "is not of the form GemmTunableOp_TYPE_XY"},
      {"GemmTunableOp_Half_TN,tn_64", "0 parameter field(s)"},
      {"Gemm,tn_64_16_32,Default,0.1", "0 TunableOp operator(s)"},
      {"GemmTunableOp_Half_TN,tn_64_16_32,- { alpha: 0.5000, beta: 0.0000 }", "alpha is 0.5"},
  }));
  const std::string result = read_blas_log(expand_bench_command(fmt::format("LT\n{}\nLT\n", pattern)));
  INFO(result);
  CHECK(result.starts_with(fmt::format("{}\nline 2: ", kLinearProblem)));
  CHECK(result.ends_with(fmt::format("\n{}", kLinearProblem)));
  CHECK(std::ranges::count(result, '\n') == 2);
  CHECK_THAT(result, ContainsSubstring(message));
}

TEST_CASE("a BLAS row parses identically in logs, scripts and spreadsheets") {
  const auto* pattern = GENERATE(
      "Shapes of my model\r\n\r\n[rank0]: LT \r\nloss 0.5, step 3\r\n", "\ufeff$ /opt/rocm/bin/LT > log 2>&1",
      "make hipblaslt-bench -j 8\nLT --flush\nepoch 1\n", "ROC -f gemm -r h --atomics_allowed\ndone\n",
      "ROC \\\n  --function=gemm \\\n  --precision=f16_r | tee log", "LT --scaleA\n0 --a_type\nf16_r\n--beta 0",
      "Run `LT -v`, which is slow.", "     12 LT", "count,command,us\n12,\"LT --flush\",3.5\n",
      "Validator,PT_VERSION,2.9.0\nValidator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-\n"
      "GemmTunableOp_Half_TN,tn_64_16_32_ld_32_32_64,Gemm_Hipblaslt_1,0.01\n",
      "Results\r\nop;params;solution;ms\r\n;;;\r\n\"GemmTunableOp_Half_TN\";\"tn_64_16_32\";Default;0,01\r\n",
      "| GemmTunableOp_Half_TN | tn_64_16_32 |", "gemm_tunableop_results0.csv:GemmTunableOp_Half_TN\ttn_64_16_32",
      "export PYTORCH_TUNABLEOP_ENABLED=1\nGemmTunableOp_Half_TN(tn_64_16_32) -> Default\n");
  const std::string text = expand_bench_command(pattern);
  INFO(text);
  CHECK(read_blas_log(text) == kLinearProblem);
  CHECK(read_blas_log(boost::to_upper_copy(text)) == kLinearProblem);
  CHECK(read_blas_log(boost::to_lower_copy(text)) == kLinearProblem);
}

TEST_CASE("BLAS rows mix with the other formats, and repeated rows are kept") {
  std::vector<int> lines;
  for (const Row& row : parse_rows(expand_bench_command("M,N,K\n1,2,3\nGemmTunableOp_Half_TN,tn_64_16_32\n4,5,6\n"
                                                        "LT; MIOpenDriver conv -F 1 && LT\nLT\ngemm m=1 n=2 k=3\n"))) {
    CHECK_FALSE(row.problem.empty());
    lines.push_back(row.line);
  }
  CHECK(lines == std::vector{2, 3, 4, 5, 5, 5, 6, 7});
}

}  // namespace kiln::test
