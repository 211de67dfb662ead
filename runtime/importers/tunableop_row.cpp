// The fields that matter contain no delimiter, so one tokenizer reads any CSV dialect and TunableOp's verbose log.
#include "runtime/importers/tunableop_row.hpp"

#include <span>

#include "runtime/importers/blas_gemm.hpp"
#include "runtime/importers/torch_types.hpp"
#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr std::string_view kTunableSeparators = " \t\n,;|:\"'`*()[]{}<>";
constexpr std::string_view kTunableSuffix = "tunableop_";

// File names such as gemm_tunableop_results.csv and variables such as PYTORCH_TUNABLEOP_ENABLED do not match.
bool is_tunable_operator(std::string_view token) {
  const std::string name = to_lower_case(token);
  const auto suffix_index = name.find(kTunableSuffix);
  return suffix_index != std::string::npos && name.find("gemm") < suffix_index &&
         std::isalpha(static_cast<unsigned char>(name[suffix_index - 1])) != 0;
}

// Such as tn_64_16_32.
bool is_tunable_signature(std::string_view token) {
  if (token.find_first_not_of("ntNT") != 2 || token[2] != '_') return false;
  const auto parts = split(token, "_");
  return parts.size() >= 4 && parse_number<Index>(parts[1]) && parse_number<Index>(parts[2]);
}

// Consumes the parts of a field that underscores separate, in any letter case.
class TunableField {
 public:
  TunableField(std::string_view text, std::string_view format)
      : text_(text), format_(format), remaining_(to_lower_case(text) + '_') {}

  bool pop_keyword(std::string_view keyword) {
    const bool is_next = remaining_.starts_with(fmt::format("{}_", keyword));
    if (is_next) remaining_.erase(0, keyword.size() + 1);
    return is_next;
  }

  std::string pop_part() {
    if (remaining_.empty()) reject_field();
    std::string part = remaining_.substr(0, remaining_.find('_'));
    remaining_.erase(0, part.size() + 1);
    return part;
  }

  Index pop_count() {
    const auto value = parse_number<Index>(pop_part());
    if (!value || *value < 0) reject_field();
    return *value;
  }

  Type pop_type() {
    for (const TorchType& type : kTorchTypes) {
      if (pop_keyword(type.name)) return type.type;
    }
    throw_error(
        "{:?} has the unsupported type {:?}; expected float, tf32, Half, BFloat16, Float8_e4m3fn, Float8_e4m3fnuz, "
        "Float8_e5m2 or Float8_e5m2fnuz",
        text_, pop_part());
  }

  void check_end() const {
    if (!remaining_.empty()) reject_field();
  }

  [[noreturn]] void reject_field() const { throw_error("{:?} is not of the form {}", text_, format_); }

 private:
  std::string_view text_;
  std::string_view format_;
  std::string remaining_;
};

struct TunableOperator {
  bool is_batched = false;
  bool is_scaled = false;
  std::string transposes = {};
};

TunableOperator read_tunable_operator(std::string_view text, BlasGemm& gemm) {
  TunableField field(text,
                     "GemmTunableOp_TYPE_XY, GemmAndBiasTunableOp_TYPE_XY, GemmStridedBatchedTunableOp_TYPE_XY or "
                     "ScaledGemmTunableOp_TYPE_TYPE_TYPE_XY");
  const std::string name = field.pop_part();
  const bool has_bias = name == "gemmandbiastunableop";
  TunableOperator result = {.is_batched = name == "gemmstridedbatchedtunableop",
                            .is_scaled = name == "scaledgemmtunableop"};
  if (!has_bias && !result.is_batched && !result.is_scaled && name != "gemmtunableop") field.reject_field();
  const bool is_tf32 = field.pop_keyword("tf32");
  if (is_tf32) add_compute_type_note(gemm, "tf32");
  // The first type is that of torch._scaled_mm's first matrix, which is BLAS's B.
  gemm.b.type = is_tf32 ? Type::fp32 : field.pop_type();
  gemm.a.type = result.is_scaled ? field.pop_type() : gemm.b.type;
  gemm.d.type = result.is_scaled ? field.pop_type() : gemm.b.type;
  if (has_bias) gemm.bias = gemm.d.type;
  result.transposes = field.pop_part();
  field.check_end();
  return result;
}

void read_tunable_scales(TunableField& field, BlasGemm& gemm) {
  const bool has_granularity = field.pop_keyword("rw");
  const Index row_wise = has_granularity ? field.pop_count() : 0;
  if (row_wise > 1) field.reject_field();
  gemm.a.scale = gemm.b.scale = row_wise == 1 ? "row" : "tensor";
  if (!has_granularity) gemm.notes.emplace_back("the row has no rw field; the scales default to per-tensor");
  if (field.pop_keyword("bias") && !field.pop_keyword("none")) gemm.bias = field.pop_type();
}

void read_tunable_signature(std::string_view text, const TunableOperator& tunable_operator, BlasGemm& gemm) {
  TunableField field(text, tunable_operator.is_batched  ? "XY_M_N_K_B_BATCH[_ld_LDA_LDB_LDC]"
                           : tunable_operator.is_scaled ? "XY_M_N_K[_ld_LDA_LDB_LDC][_rw_0|_rw_1][_bias_TYPE]"
                                                        : "XY_M_N_K[_ld_LDA_LDB_LDC]");
  const std::string transposes = field.pop_part();
  if (transposes != tunable_operator.transposes) {
    throw_error("the operator has the transposes {:?}, but {:?} has {:?}; they must be equal",
                tunable_operator.transposes, text, transposes);
  }
  gemm.a.is_transposed = transposes[0] == 't';
  gemm.b.is_transposed = transposes[1] == 't';
  for (Index* size : {&gemm.m, &gemm.n, &gemm.k}) *size = field.pop_count();
  if (tunable_operator.is_batched) {
    if (!field.pop_keyword("b")) field.reject_field();
    gemm.batch_count = field.pop_count();
  }
  if (field.pop_keyword("ld")) {
    for (BlasMatrix* matrix : {&gemm.a, &gemm.b, &gemm.d}) matrix->leading_dimension = field.pop_count();
  }
  if (tunable_operator.is_scaled) read_tunable_scales(field, gemm);
  field.check_end();
}

// PYTORCH_TUNABLEOP_BLAS_LOG=1 appends "KEY: VALUE" pairs, with the parameters that the signature lacks.
void read_tunable_blas_parameters(std::span<const std::string_view> tokens, BlasGemm& gemm) {
  for (std::size_t index = 0; index + 1 < tokens.size(); ++index) {
    const std::string key = to_lower_case(tokens[index]);
    const std::string_view text = tokens[index + 1];
    const auto parse_into = [&]<class Number>(Number& number) {
      const auto value = parse_number<Number>(text);
      if (!value) throw_error("{} is {:?}; expected a number", key, text);
      number = *value;
    };
    if (key == "alpha") parse_into(gemm.alpha);
    if (key == "beta") parse_into(gemm.beta);
    if (key == "stride_a") parse_into(gemm.a.batch_stride.emplace());
    if (key == "stride_b") parse_into(gemm.b.batch_stride.emplace());
    if (key == "stride_d") parse_into(gemm.d.batch_stride.emplace());
    if (key == "activation") gemm.activation = to_lower_case(text);
  }
}

}  // namespace

bool is_tunableop_validator(std::string_view line) {
  const auto tokens = split_tokens(line, kTunableSeparators);
  return tokens.size() >= 2 && to_lower_case(tokens[0]) == "validator" && tokens[1].contains('_') &&
         !is_tunableop_row(line);
}

bool is_tunableop_row(std::string_view line) {
  if (!line.contains('_')) return false;
  const auto tokens = split_tokens(line, kTunableSeparators);
  return std::ranges::any_of(tokens, is_tunable_operator) || std::ranges::any_of(tokens, is_tunable_signature);
}

Row parse_tunableop_row(std::string_view line) {
  const auto tokens = split_tokens(line, kTunableSeparators);
  const auto operator_count = std::ranges::count_if(tokens, is_tunable_operator);
  const auto signature_count = std::ranges::count_if(tokens, is_tunable_signature);
  if (operator_count != 1 || signature_count != 1) {
    throw_error(
        "the line has {} TunableOp operator(s) and {} parameter field(s); expected one of each, such as "
        "GemmTunableOp_Half_TN,tn_64_16_32",
        operator_count, signature_count);
  }
  const auto signature = std::ranges::find_if(tokens, is_tunable_signature);
  BlasGemm gemm;
  const TunableOperator tunable_operator =
      read_tunable_operator(*std::ranges::find_if(tokens, is_tunable_operator), gemm);
  read_tunable_signature(*signature, tunable_operator, gemm);
  read_tunable_blas_parameters({signature + 1, tokens.end()}, gemm);
  gemm.c = gemm.d;
  return convert_blas_gemm(std::move(gemm));
}

}  // namespace kiln
