#include "runtime/importers/foreign_table.hpp"

#include <set>

#include "runtime/importers/csv.hpp"
#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr std::string_view kBlasAdvice =
    "Kiln reads column-major BLAS problems only as hipblaslt-bench commands (HIPBLASLT_LOG_MASK=32), rocblas-bench "
    "commands (ROCBLAS_LAYER=2) or TunableOp rows. Otherwise, write problem lines (gemm m=... n=... k=...) with m and "
    "n "
    "swapped";

// `list` is separated by spaces.
bool is_listed(std::string_view name, std::string_view list) { return std::ranges::contains(split_tokens(list), name); }

// Such as fp16, f16_r, torch.half, HIP_R_16BF or CUTLASS's f16:column.
bool is_element_type_name(std::string_view cell) {
  const std::string name = to_lower_case(cell.substr(0, cell.find(':')));
  if (is_listed(name, "half float double bfloat fp8 bf8")) return true;
  for (const std::string_view prefix : {"torch.", "hip_r_", "cuda_r_", "float8", "float4", "e4m3", "e5m2"}) {
    if (name.starts_with(prefix)) return true;
  }
  const auto digit_index = name.find_first_of("0123456789");
  if (digit_index == std::string::npos) return false;
  return is_listed(name.substr(0, digit_index), "f fp bf bfp tf xf float bfloat i int uint s u mxfp nvfp") &&
         is_listed(name.substr(digit_index, name.find('_', digit_index) - digit_index), "4 6 8 16 32 64");
}

bool is_identifier_cell(const std::string& cell) {
  return std::isalpha(static_cast<unsigned char>(cell.front())) != 0 || cell.front() == '_';
}

}  // namespace

void check_not_blas_log(std::string_view line) {
  const std::string text = to_lower_case(line);
  const bool is_bench_command =
      (text.contains("hipblas-bench") || text.contains("hipblaslt-bench-")) && text.contains(" -");
  const bool is_yaml_record = text.contains("transa:") || text.contains("rocblas_function");
  if (is_bench_command || is_yaml_record || (text.starts_with("rocblas_") && text.contains(',')))
    throw_error("the line is from another kind of BLAS log; {}", kBlasAdvice);
}

void check_ignored_column(std::string_view column) {
  const std::string name = normalize_column_name(column);
  const auto check_not_listed = [&](std::string_view list, std::string_view meaning) {
    if (is_listed(name, list))
      throw_error("column {:?} {}. Remove the column if it does not change the problem", column, meaning);
  };
  check_not_listed(
      "transa transb transposea transposeb atrans btrans atranspose btranspose trans transpose ta tb at bt opa opb "
      "lda ldb ldc ldd stridea strideb stridec strided atype btype ctype computetype alpha beta",
      fmt::format("belongs to a BLAS table, such as hipBLASLt's or rocBLAS's; {}", kBlasAdvice));
  check_not_listed("batch batches batchcount batchsize nbatch numbatches bs l",
                   "may be the batch count of a batched GEMM; if so, rename it to B");
  check_not_listed("e g expert experts numexperts topk groups numgroups groupcount groupedgemm",
                   "describes a grouped or MoE GEMM, which a table cannot; write problem lines (gemm experts=...)");
  check_not_listed("c h w cin cout inchannels outchannels stride pad padding dilation",
                   "describes a convolution; write problem lines (conv n=... c=...) or MIOpenDriver commands");
  check_not_listed(
      "layout layouta layoutb alayout blayout clayout aorder border scalea scaleb ascale bscale groupsize qtype "
      "quanttype preshuffle activation activationtype acttype residual hasbias usebias biasvector biastype",
      "is not one of aiter's, and may change the problem; give it as an option, such as b_scale=row, for all rows");
}

void check_ignored_cell(std::string_view column, std::string_view cell) {
  if (is_element_type_name(cell) && !is_listed(normalize_column_name(column), "name note notes comment label tag")) {
    throw_error(
        "column {:?} contains the element type {:?}, but only dtype, outdtype, q_dtype_a and q_dtype_w are read; "
        "rename or remove the column",
        column, cell);
  }
}

std::optional<ForeignHeader> find_foreign_header(std::string_view line, std::string_view next_line) {
  for (const char separator : kCsvSeparators) {
    if (!line.contains(separator)) continue;
    std::vector<std::string> cells = split_csv_record(line, separator);
    const std::size_t column_count = cells.size();
    std::erase(cells, "");
    if (!std::ranges::all_of(cells, is_identifier_cell)) continue;
    std::set<std::string> names;
    for (const std::string& cell : cells) names.insert(normalize_column_name(cell));
    if (names.contains("topk") || names.contains("interdim"))
      return ForeignHeader{separator, column_count, "a fused MoE table"};
    if (names.contains("c") && names.contains("h") && names.contains("w"))
      return ForeignHeader{separator, column_count, "a convolution table"};
    const auto next_cells = split_csv_record(next_line, separator);
    const auto is_number = [](const std::string& cell) { return parse_number<double>(cell).has_value(); };
    const bool is_header_like = names.size() >= 3 || names.contains("m") || names.contains("n");
    if (is_header_like && next_cells.size() == column_count && std::ranges::any_of(next_cells, is_number))
      return ForeignHeader{separator, column_count, ""};
  }
  return std::nullopt;
}

}  // namespace kiln
