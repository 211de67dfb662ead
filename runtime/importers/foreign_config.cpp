#include "runtime/importers/foreign_config.hpp"

#include <fmt/ranges.h>

#include <array>
#include <ranges>
#include <span>

#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr std::string_view kCkKernel = "groupedconvolutionforwardkernel<";
constexpr int kMaxFieldValue = 4096;

struct CkPipeline {
  std::string_view name;
  Pipeline pipeline;
  int lds_buffers;
};

constexpr auto kCkPipelines = std::to_array<CkPipeline>({
    {"basic_v1", Pipeline::basic, 1},
    {"basic_v2", Pipeline::basic, 1},
    {"memory", Pipeline::memory, 1},
    {"compute_v3", Pipeline::interleaved, 1},
    {"compute_v4", Pipeline::interleaved, 2},
    {"compute_v5", Pipeline::ping_pong, 1},
    {"compute_v6", Pipeline::interleaved, 1},
    {"compute_async", Pipeline::direct_to_lds, 2},
    {"preshuffle_v2", Pipeline::register_b, 2},
});

void set_pipeline(Config& config, std::string_view name) {
  const auto* ck_pipeline = std::ranges::find(kCkPipelines, name, &CkPipeline::name);
  if (ck_pipeline == kCkPipelines.end()) {
    throw_error("CK's pipeline {:?} is unknown; expected one of {}", name,
                fmt::join(std::views::transform(kCkPipelines, &CkPipeline::name), ", "));
  }
  config.pipeline = ck_pipeline->pipeline;
  config.lds_buffers = ck_pipeline->lds_buffers;
}

Scheduler parse_scheduler(std::string_view name) {
  return name == "intrawave" ? Scheduler::intrawave : name == "interwave" ? Scheduler::interwave : Scheduler::automatic;
}

// Splits at the commas outside brackets, since a field may be a list.
std::vector<std::string_view> split_ck_fields(std::string_view list) {
  std::vector<std::string_view> fields;
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t index = 0; index < list.size(); ++index) {
    depth += int{list[index] == '(' || list[index] == '<'} - int{list[index] == ')' || list[index] == '>'};
    if (depth < 0 || (depth == 0 && list[index] == ',')) {
      fields.push_back(list.substr(begin, index - begin));
      begin = index + 1;
    }
  }
  return fields;
}

Config parse_ck_config(std::string_view token) {
  const auto fields = split_ck_fields(token.substr(kCkKernel.size()));
  if (!token.ends_with('>') || (fields.size() != 30 && fields.size() != 31))
    throw_error("a CK instance string has 30 or 31 fields between < and >, and no spaces; this one has {}",
                fields.size());
  // The field that the 30-field form lacks precedes all that are read, so positions are those of the 31-field form.
  const auto get_field = [&](std::size_t position) { return fields[fields.size() + position - 32]; };
  const auto get_integer = [&](std::size_t position, int min_value = 1) {
    const int value = parse_number<int>(get_field(position)).value_or(-1);
    if (value < min_value || value > kMaxFieldValue)
      throw_error("field {} of the CK instance string is {:?}; expected an integer from {} to {}",
                  fields.size() + position - 31, get_field(position), min_value, kMaxFieldValue);
    return value;
  };
  Config config = {.tile = {get_integer(13), get_integer(14), get_integer(15)},
                   .waves = {get_integer(16), get_integer(17), get_integer(18)}};
  set_pipeline(config, get_field(24));
  config.scheduler = parse_scheduler(get_field(25));
  if (get_integer(26, 0) != 0) config.lds_buffers = 2;
  config.wave_groups = get_integer(27);
  return config;
}

// The extents of "16x64x256" after `prefix`. Empty unless all are valid.
std::vector<int> parse_name_extents(std::string_view token, std::string_view prefix = "") {
  if (!token.starts_with(prefix)) return {};
  std::vector<int> extents;
  for (const std::string_view text : split(token.substr(prefix.size()), "x")) {
    extents.push_back(parse_number<int>(text).value_or(0));
    if (extents.back() < 1 || extents.back() > kMaxFieldValue) return {};
  }
  return extents;
}

enum class AiterBackend { ck, ck_tile, assembly, flydsl, opus, triton };

std::optional<AiterBackend> find_aiter_backend(std::string_view name) {
  if (name.starts_with("_zn5aiter")) return AiterBackend::assembly;
  if (name.starts_with("flydsl_")) return AiterBackend::flydsl;
  if (name.starts_with("opus_")) return AiterBackend::opus;
  if (name.starts_with("triton_")) return AiterBackend::triton;
  if (!name.starts_with("a8w8_") && !name.starts_with("a4w4_") && !name.starts_with("bf16_")) return std::nullopt;
  return name.contains("cktile") ? AiterBackend::ck_tile : AiterBackend::ck;
}

// An aiter kernel name: tokens joined by underscores.
class AiterKernelName {
 public:
  AiterKernelName(std::string_view name, AiterBackend backend) : name_(name), backend_(backend) {
    if (backend == AiterBackend::assembly && name.ends_with('e')) name.remove_suffix(1);  // ends a mangled name
    tokens_ = split_tokens(name, "_");
  }

  [[nodiscard]] std::optional<GemmShape> find_tile() const {
    if (backend_ == AiterBackend::ck || backend_ == AiterBackend::opus) {  // the thread count comes first
      if (const auto block = find_extents("", 4); !block.empty()) return GemmShape{block[1], block[2], block[3]};
    }
    // FlyDSL's fourth extent is the stage count.
    for (const auto& tile : {find_extents("t", 3), find_extents("t", 4), find_extents("", 3), find_labeled_tile()}) {
      if (!tile.empty()) return GemmShape{tile[0], tile[1], tile[2]};
    }
    if (const auto tile = find_extents("", 2); !tile.empty())
      return GemmShape{tile[0], tile[1], 128};  // the name omits k
    return std::nullopt;
  }

  [[nodiscard]] Config make_config() const {
    const auto tile = find_tile();
    if (!tile) throw_error("aiter's kernel name {:?} contains no tile, such as 128x128x128", name_);
    Config config = {.tile = *tile, .waves = find_waves()};
    constexpr std::array kClassicPipelines = {"basic_v1", "memory", "compute_v3", "compute_v4", "compute_v5"};
    for (const std::string_view token : tokens_) {
      if (parse_scheduler(token) != Scheduler::automatic) config.scheduler = parse_scheduler(token);
    }
    if (const int version = find_count("v"); backend_ == AiterBackend::ck && version >= 1 && version <= 5)
      set_pipeline(config, kClassicPipelines.at(version - 1));
    if (name_.contains("preshuf") || name_.contains("bshuffle") || name_.contains("mxpsh"))
      set_pipeline(config, "preshuffle_v2");
    config.split_k = std::max(find_count("sk"), find_count("ks"));
    return config;
  }

  // The splitK column is a logarithm for CK and the fp4 assembly kernels, and a count for the others.
  [[nodiscard]] int parse_split_k(std::string_view cell) const {
    const bool is_logarithm = backend_ == AiterBackend::ck || backend_ == AiterBackend::ck_tile ||
                              (backend_ == AiterBackend::assembly && name_.contains("f4gemm"));
    const int max_value = is_logarithm ? 10 : 1024;
    const int value = parse_number<int>(cell).value_or(-1);
    if (value < 0 || value > max_value)
      throw_error("the row's splitK is {:?}; for this kernel, expected an integer from 0 to {}", cell, max_value);
    return is_logarithm ? 1 << value : std::max(value, 1);
  }

 private:
  [[nodiscard]] std::vector<int> find_extents(std::string_view prefix, std::size_t rank, int skip_count = 0) const {
    for (const std::string_view token : tokens_) {
      if (auto extents = parse_name_extents(token, prefix); extents.size() == rank && skip_count-- == 0) return extents;
    }
    return {};
  }

  // Returns the integer after `prefix`, such as 4 for "sk4", or 0.
  [[nodiscard]] int find_count(std::string_view prefix) const {
    const auto extents = find_extents(prefix, 1);
    return extents.empty() ? 0 : extents[0];
  }

  // Triton's "bm32_bn64_bk256", or opus's "m80n64k256".
  [[nodiscard]] std::vector<int> find_labeled_tile() const {
    std::vector<int> tile = {find_count("bm"), find_count("bn"), find_count("bk")};
    if (std::ranges::min(tile) > 0) return tile;
    for (const std::string_view token : tokens_) {
      tile = parse_name_extents(fmt::format("{}", fmt::join(split(token, "nk"), "x")), "m");
      if (tile.size() == 3) return tile;
    }
    return {};
  }

  [[nodiscard]] GemmShape find_waves() const {
    const auto waves = backend_ == AiterBackend::ck_tile ? find_extents("", 3, 1) : find_extents("w", 3);
    if (!waves.empty()) return {waves[0], waves[1], waves[2]};
    if (const auto mn_waves = find_extents("w", 2); !mn_waves.empty()) return {mn_waves[0], mn_waves[1], 1};
    if (find_count("mw") != 0 && find_count("nw") != 0) return {find_count("mw"), find_count("nw"), 1};
    return {};
  }

  std::string_view name_;
  AiterBackend backend_;
  std::vector<std::string_view> tokens_;
};

}  // namespace

bool has_aiter_tile(std::string_view kernel_name) {
  const auto backend = find_aiter_backend(kernel_name);
  return backend && AiterKernelName(kernel_name, *backend).find_tile();
}

std::optional<Config> parse_foreign_config(std::string_view token) {
  const auto cells = split(token, ",");
  const auto name =
      std::ranges::find_if(cells, [](std::string_view cell) { return find_aiter_backend(cell).has_value(); });
  Config config;
  if (token.starts_with(kCkKernel)) {
    config = parse_ck_config(token);
  } else if (name != cells.end()) {
    const AiterKernelName kernel(*name, *find_aiter_backend(*name));
    config = kernel.make_config();
    // A split in the name overrides the splitK column, as in aiter. One table has no time column between the two.
    if (name - cells.begin() >= 2 && config.split_k == 0)
      config.split_k = kernel.parse_split_k(name[-2].starts_with("torch.") ? name[-1] : name[-2]);
  } else if (cells.size() > 2 && !token.contains('=')) {
    throw_error("{:?} names no kernel with a tile; expected one of aiter's ck, cktile, asm, flydsl or opus kernels",
                token);
  } else {
    return std::nullopt;
  }
  config.nearest = true;
  return config;
}

}  // namespace kiln
