#include "runtime/importers/aiter_table.hpp"

#include <array>

#include "runtime/importers/csv.hpp"
#include "runtime/importers/foreign_config.hpp"
#include "runtime/importers/foreign_table.hpp"
#include "runtime/importers/torch_types.hpp"
#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr auto kAiterColumns = std::to_array<std::string_view>(
    {"M", "N", "K", "B", "dtype", "outdtype", "q_dtype_a", "q_dtype_w", "b_intype", "w_scale_block", "scaleAB", "bias",
     "bpreshuffle", "a_preshuffle", "kernelId", "splitK", "kernelName"});

// Spreadsheets and pandas write integers as 16.0. Three digits after the separator could be a thousands group.
std::string_view strip_zero_fraction(std::string_view cell) {
  const auto separator_index = cell.find_first_of(".,");
  if (separator_index == std::string_view::npos) return cell;
  const std::string_view fraction = cell.substr(separator_index + 1);
  return fraction.size() != 3 && fraction.find_first_not_of('0') == std::string_view::npos
             ? cell.substr(0, separator_index)
             : cell;
}

// Exponent notation must show every digit of the integer, because a spreadsheet writes 1024 as 1.02E+03.
std::optional<Index> parse_integer_cell(std::string_view cell) {
  const auto exponent_index = cell.find('e');
  if (exponent_index == std::string_view::npos) return parse_number<Index>(strip_zero_fraction(cell));
  const auto mantissa = split(cell.substr(0, exponent_index), ".,");
  const std::string_view fraction = mantissa.size() == 2 ? mantissa[1] : "";
  cell.remove_prefix(exponent_index + 1);
  const auto exponent = parse_number<std::size_t>(cell.substr(cell.starts_with('+') ? 1 : 0));
  if (!exponent || mantissa.size() > 2 || *exponent > fraction.size() ||
      fraction.find_first_not_of('0', *exponent) != std::string_view::npos)
    return std::nullopt;
  return parse_number<Index>(fmt::format("{}{}", mantissa[0], fraction.substr(0, *exponent)));
}

// The cells of one row, by column name.
class TableRecord {
 public:
  TableRecord(const std::map<std::string_view, std::size_t>& indices, const std::vector<std::string>& cells)
      : indices_(indices), cells_(cells) {}

  [[nodiscard]] bool has_column(std::string_view column) const { return indices_.contains(column); }

  // In lower case. It is empty if the table lacks the column.
  [[nodiscard]] std::string get_string(std::string_view column) const {
    return has_column(column) ? to_lower_case(cells_[indices_.at(column)]) : "";
  }

  [[nodiscard]] Index get_integer(std::string_view column) const {
    const auto value = parse_integer_cell(get_string(column));
    if (!value) reject_cell(column, "an integer with all its digits and no thousands separator");
    return *value;
  }

  [[nodiscard]] bool get_boolean(std::string_view column) const {
    const std::string value(strip_zero_fraction(get_string(column)));
    if (value == "true" || value == "yes" || value == "1") return true;
    if (value == "false" || value == "no" || value == "0" || !has_column(column)) return false;
    reject_cell(column, "True, False, 1 or 0");
  }

  // Kiln's name for the type. It is empty if the table lacks the column.
  [[nodiscard]] std::string_view get_type(std::string_view column) const {
    if (!has_column(column)) return "";
    std::string name = get_string(column);
    if (name.starts_with("torch.")) name.erase(0, 6);
    if (name == "fp8") return "fp8";
    for (const TorchType& type : kTorchTypes) {
      if (name == type.name || name == to_string(type.type)) return to_string(type.type);
    }
    reject_cell(column, "torch.float32, float16, bfloat16, int8, or a float8 type such as torch.float8_e4m3fn");
  }

  [[noreturn]] void reject_cell(std::string_view column, std::string_view expected) const {
    throw_error("column {} contains {:?}; expected {}", column, cells_[indices_.at(column)], expected);
  }

 private:
  const std::map<std::string_view, std::size_t>& indices_;
  const std::vector<std::string>& cells_;
};

// Options that the table does not determine are empty, so that the command line's or the defaults apply.
struct TableOperands {
  std::string_view a = {};
  std::string_view b = {};
  std::string_view out = {};
  std::string a_scale = {};
  std::string b_scale = {};
};

void read_e8m0_scales(const TableRecord& record, TableOperands& operands) {
  std::string block = record.get_string("w_scale_block");
  if (record.has_column("b_intype")) {
    const std::string type = record.get_string("b_intype");
    if (type != "mxfp8" && type != "mxfp4") record.reject_cell("b_intype", "mxfp8 or mxfp4");
    if (type == "mxfp4") operands.b = "fp4";
    if (block.empty()) block = "1x32";
  }
  // aiter's value for the cells that merging with an older table leaves empty.
  if (block.empty() || strip_zero_fraction(block) == "0" || block == "nan") block = "128x128";
  const auto extents = split(block, "x");
  if (extents.size() != 2 || !parse_number<int>(extents[0]) || !parse_number<int>(extents[1]))
    record.reject_cell("w_scale_block", "ROWSxK, such as 1x32, 32x32 or 128x128");
  if (operands.a.empty()) operands.a = "fp8";
  operands.a_scale = fmt::format("1x{}:e8m0", extents[1]);
  operands.b_scale = block + ":e8m0";
}

TableOperands read_table_operands(const TableRecord& record) {
  TableOperands operands = {.a = record.get_type("dtype"), .out = record.get_type("outdtype")};
  if (record.has_column("q_dtype_a") || record.has_column("q_dtype_w")) {
    if (operands.out.empty()) operands.out = operands.a;  // with quantized types, aiter's dtype is the output type
    operands.b = record.get_type("q_dtype_w");
    operands.a = record.has_column("q_dtype_a") ? record.get_type("q_dtype_a") : operands.b;
    operands.a_scale = operands.b_scale = "row";
  } else if (record.get_boolean("scaleAB")) {
    // aiter's tuner uses row scales for fp8, and tensor scales for other types.
    operands.a_scale = operands.b_scale = operands.a == "fp8" || operands.a.starts_with('e') ? "row" : "tensor";
  }
  if (record.has_column("w_scale_block") || record.has_column("b_intype")) read_e8m0_scales(record, operands);
  if (operands.b == operands.a) operands.b = "";  // so that a later a= option changes both
  return operands;
}

// The tuner of tables with a dtype column gives the bias the output type. The int8 assembly kernels take fp32.
std::string_view get_table_bias_type(const TableRecord& record, const TableOperands& operands) {
  if (!record.get_boolean("bias")) return "";
  if (!record.has_column("dtype")) return "fp32";
  if (!operands.out.empty()) return operands.out;
  return operands.a == "fp32" || operands.a == "fp16" ? operands.a : "bf16";
}

std::string make_table_problem(const TableRecord& record) {
  std::string problem = "gemm";
  const auto append_option = [&](std::string_view key, std::string_view value) {
    if (!value.empty()) problem += fmt::format(" {}={}", key, value);
  };
  for (const std::string_view column : {"M", "N", "K", "B"}) {
    if (record.has_column(column))
      append_option(column == "B" ? "batch" : to_lower_case(column), std::to_string(record.get_integer(column)));
  }
  const TableOperands operands = read_table_operands(record);
  append_option("a", operands.a);
  append_option("b", operands.b);
  append_option("out", operands.out);
  append_option("a_scale", operands.a_scale);
  append_option("b_scale", operands.b_scale);
  append_option("bias", get_table_bias_type(record, operands));
  append_option("preshuffle", record.get_boolean("bpreshuffle") ? "b" : "");
  return problem;
}

// The result is one token regardless of the cells' content. splitK is validated only if the config is used.
std::string make_table_config(const TableRecord& record) {
  const auto get_token = [&](std::string_view column) {
    std::string token(strip_zero_fraction(record.get_string(column)));
    std::ranges::replace_if(token, [](char c) { return c == '=' || c == ',' || kWhitespace.contains(c); }, '?');
    return token;
  };
  const std::string kernel_name = get_token("kernelName");
  if (!has_aiter_tile(kernel_name)) return "";
  return record.has_column("splitK") ? fmt::format("{},,{}", get_token("splitK"), kernel_name) : kernel_name;
}

// The label may be in an ignored column, and the row's totals would then be read as a problem.
bool is_summary_row(const std::vector<std::string>& cells) {
  const auto label = std::ranges::find_if(cells, [](const std::string& cell) { return !cell.empty(); });
  constexpr std::array kLabels = {"total", "totals", "total:", "grandtotal", "subtotal", "sum", "average", "mean"};
  return label != cells.end() && std::ranges::contains(kLabels, normalize_column_name(*label));
}

}  // namespace

std::optional<char> find_gemm_header_separator(std::string_view line) {
  if (line.find_first_of("kK") == std::string_view::npos) return std::nullopt;
  for (const char separator : kCsvSeparators) {
    if (!line.contains(separator)) continue;
    std::string dimensions;
    for (const std::string& cell : split_csv_record(line, separator)) {
      if (const std::string name = normalize_column_name(cell); name.size() == 1) dimensions += name;
    }
    if (dimensions.contains('m') && dimensions.contains('n') && dimensions.contains('k')) return separator;
  }
  return std::nullopt;
}

AiterTable::AiterTable(std::string_view header, char separator)
    : separator_(separator), column_names_(split_csv_record(header, separator)) {
  for (std::size_t index = 0; index < column_names_.size(); ++index) {
    const std::string& name = column_names_[index];
    const auto* column = std::ranges::find(kAiterColumns, normalize_column_name(name), normalize_column_name);
    if (column == kAiterColumns.end() || to_lower_case(name) == "d_type") {  // d_type is BLAS's output type
      check_ignored_column(name);
      ignored_indices_.push_back(index);
    } else if (!column_indices_.emplace(*column, index).second) {
      throw_error("the header has more than one column named {}; keep one", *column);
    }
  }
}

Row AiterTable::parse_row(std::string_view text) const {
  auto cells = split_csv_record(text, separator_);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  if (cells.size() > get_column_count())
    throw_error("the row has {} cells, but the header has {}", cells.size(), get_column_count());
  if (is_summary_row(cells)) return {.note = "skipped a summary row"};
  cells.resize(get_column_count());
  for (const std::size_t index : ignored_indices_) check_ignored_cell(column_names_[index], cells[index]);
  const TableRecord record(column_indices_, cells);
  Row row = {.problem = make_table_problem(record), .config = make_table_config(record)};
  if (record.get_boolean("a_preshuffle")) row.note = "a_preshuffle is ignored: Kiln reads A in row-major order";
  if (record.get_string("kernelId") == "gate_up_silu") row.note = "only the GEMM of the fused gate_up_silu kernel runs";
  return row;
}

}  // namespace kiln
