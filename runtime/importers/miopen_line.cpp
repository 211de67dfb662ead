#include "runtime/importers/miopen_line.hpp"

#include <fmt/ranges.h>

#include <array>
#include <map>

#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

struct DriverFlag {
  char letter;
  std::string_view name;
  std::string_view default_value = {};
};

constexpr auto kDriverFlags = std::to_array<DriverFlag>({
    {'n', "batchsize", "100"},
    {'g', "group_count", "1"},
    {'c', "in_channels", "3"},
    {'k', "out_channels", "32"},
    {'!', "in_d", "32"},
    {'H', "in_h", "32"},
    {'W', "in_w", "32"},
    {'@', "fil_d", "3"},
    {'y', "fil_h", "3"},
    {'x', "fil_w", "3"},
    {'#', "conv_stride_d", "1"},
    {'u', "conv_stride_h", "1"},
    {'v', "conv_stride_w", "1"},
    {'$', "pad_d", "0"},
    {'p', "pad_h", "0"},
    {'q', "pad_w", "0"},
    {'^', "dilation_d", "1"},
    {'l', "dilation_h", "1"},
    {'j', "dilation_w", "1"},
    {'_', "spatial_dim", "2"},
    {'I', "in_layout", "nchw"},
    {'f', "fil_layout", "nchw"},
    {'O', "out_layout", "nchw"},
    {'F', "forw", "0"},
    {'m', "mode", "conv"},
    {'z', "pad_mode", "default"},
    {'b', "bias", "0"},
    {'r', "pad_val", "0"},
    {'Z', "tensor_vect", "0"},
    {'L', "vector_length", "1"},
    {'U', "in_cast_type", "-1"},
    {'R', "wei_cast_type", "-1"},
    {'T', "out_cast_type", "-1"},
    // These apply only to transposed convolution, or to how the driver runs.
    {'%', "trans_output_pad_d"},
    {'Y', "trans_output_pad_h"},
    {'X', "trans_output_pad_w"},
    {'t', "time"},
    {'V', "verify"},
    {'i', "iter"},
    {'w', "wall"},
    {'s', "search"},
    {'S', "solution"},
    {'P', "printconv"},
    {'G', "gpualloc"},
    {'o', "dump_output"},
    {'d', "in_data"},
    {'e', "weights"},
    {'a', "in_bias"},
    {'D', "dout_data"},
    {'C', "verification_cache"},
    {'N', "init_output_nan"},
    {'&', "tuning_policy"},
    {'~', "gpubuffer_check"},
    {'J', "use_hip_graph"},
    {'M', "math_type"},  // permits or forbids TF32, and full fp32 satisfies both
});

class DriverFlags {
 public:
  explicit DriverFlags(const std::vector<CommandArgument>& arguments) {
    for (const DriverFlag& flag : kDriverFlags) values_[flag.name] = flag.default_value;
    for (const CommandArgument& argument : arguments) {
      const auto* flag = std::ranges::find_if(kDriverFlags, [&](const DriverFlag& driver_flag) {
        return argument.flag == driver_flag.name || argument.flag == std::string_view(&driver_flag.letter, 1);
      });
      if (flag == kDriverFlags.end()) throw_error("{:?} is not a flag of MIOpenDriver conv", argument.spelling);
      values_[flag->name] = argument.value;
    }
  }

  [[nodiscard]] std::string get_string(std::string_view name) const { return to_lower_case(values_.at(name)); }

  [[nodiscard]] Index get_integer(std::string_view name) const {
    return parse_integer_argument({.flag = name, .value = values_.at(name), .spelling = fmt::format("--{}", name)});
  }

  // The depth flags of a 2D command often have invalid values, and are not read.
  [[nodiscard]] std::vector<Index> get_extents(std::string_view prefix) const {
    const Index rank = get_integer("spatial_dim");
    if (rank != 2 && rank != 3) throw_error("--spatial_dim is {}; expected 2 or 3", rank);
    std::vector<Index> values;
    for (const char axis : std::string_view("dhw").substr(3 - rank))
      values.push_back(get_integer(fmt::format("{}_{}", prefix, axis)));
    return values;
  }

  [[nodiscard]] std::string_view get_layout(std::string_view name) const {
    const std::string layout = get_string(name);
    if (layout == "nhwc" || layout == "ndhwc") return "nhwc";
    if (layout == "nchw" || layout == "ncdhw" || layout.empty()) return "nchw";
    throw_error("--{} is {:?}; expected NCHW, NHWC, NCDHW or NDHWC", name, values_.at(name));
  }

 private:
  std::map<std::string_view, std::string_view> values_;
};

std::string_view get_driver_type(std::string_view base_argument) {
  const std::string name = to_lower_case(base_argument);
  if (name == "conv") return "fp32";
  if (name == "convfp16") return "fp16";
  if (name == "convbfp16") return "bf16";
  if (name == "convint8") return "int8";
  if (name == "convfp8") return "fp8";
  if (name == "convbfp8") return "bf8";
  throw_error("MIOpenDriver {:?} is not supported; expected conv, convfp16, convbfp16, convint8, convfp8 or convbfp8",
              base_argument);
}

// The driver applies a padding mode only where nothing is dilated.
std::vector<Index> compute_driver_padding(const DriverFlags& flags) {
  const std::string mode = flags.get_string("pad_mode");
  if (mode != "default" && mode != "same" && mode != "valid")
    throw_error("--pad_mode is {:?}; expected default, same or valid", mode);
  auto pads = flags.get_extents("pad");
  const auto are_all_one = [](const auto& values) { return std::ranges::count(values, 1) == std::ssize(values); };
  const auto filter = flags.get_extents("fil");
  if (mode == "default" || !(are_all_one(flags.get_extents("dilation")) || are_all_one(filter))) return pads;
  for (std::size_t axis = 0; axis < pads.size(); ++axis) {
    const Index stride = std::max<Index>(flags.get_extents("conv_stride")[axis], 1);
    const Index remainder = flags.get_extents("in")[axis] % stride;
    const Index covered = remainder <= 0 ? stride : remainder;
    pads[axis] = mode == "valid" || filter[axis] < covered ? 0 : (filter[axis] - covered) / 2;
  }
  return pads;
}

void check_driver_flags(const DriverFlags& flags) {
  const Index directions = flags.get_integer("forw");
  if (directions < 0 || directions > 7) throw_error("-F is {}; expected 0 to 7", directions);
  if (directions != 0 && directions % 2 == 0)
    throw_error("-F {} requests only backward passes; Kiln runs forward convolution (-F 1)", directions);
  if (const std::string mode = flags.get_string("mode"); mode != "conv")
    throw_error("--mode {:?} is not supported: Kiln runs no transposed convolution, only --mode conv", mode);
  for (const std::string_view name :
       {"pad_val", "tensor_vect", "vector_length", "in_cast_type", "wei_cast_type", "out_cast_type"}) {
    const std::string_view expected = std::ranges::find(kDriverFlags, name, &DriverFlag::name)->default_value;
    if (flags.get_string(name) != expected)
      throw_error("--{} {:?} is not supported; expected {}", name, flags.get_string(name), expected);
  }
}

}  // namespace

FlagValue get_miopen_flag_value(std::string_view /*flag*/) { return FlagValue::required; }

Row parse_miopen_command(const CommandText& source) {
  const Command command = split_command(source, get_miopen_flag_value);
  const std::string_view type = get_driver_type(command.first_token);
  if (command.arguments.empty()) return {.note = "skipped a MIOpenDriver command with no flags"};  // a title, usually
  const DriverFlags flags(command.arguments);
  check_driver_flags(flags);
  const auto format_extents = [&](std::string_view prefix) {
    return fmt::format("{}", fmt::join(flags.get_extents(prefix), "x"));
  };
  const std::string_view layout = flags.get_layout("in_layout");
  Row row;
  row.problem =
      fmt::format("conv n={} c={} k={} groups={} size={} filter={} stride={} pad={} dilation={} type={} layout={}",
                  flags.get_integer("batchsize"), flags.get_integer("in_channels"), flags.get_integer("out_channels"),
                  std::max<Index>(flags.get_integer("group_count"), 1), format_extents("in"), format_extents("fil"),
                  format_extents("conv_stride"), fmt::join(compute_driver_padding(flags), "x"),
                  format_extents("dilation"), type, layout);
  // Only layouts that differ are named, so that a later layout= option changes all three.
  for (const auto& [flag, key] : {std::pair("fil_layout", "w_layout"), std::pair("out_layout", "out_layout")}) {
    if (flags.get_layout(flag) != layout) row.problem += fmt::format(" {}={}", key, flags.get_layout(flag));
  }
  const bool is_8bit = type.ends_with('8');
  if (flags.get_integer("bias") != 0) row.problem += fmt::format(" bias={}", is_8bit ? "fp32" : type);
  std::vector<std::string_view> notes;
  if (flags.get_integer("forw") != 1)
    notes.emplace_back("the line also asks for backward passes; only the forward one runs");
  if (is_8bit) notes.emplace_back("Kiln has no int32 or 8-bit output; the output is fp16 unless out= is given");
  row.note = fmt::format("{}", fmt::join(notes, "; "));
  return row;
}

}  // namespace kiln
