#include "runtime/planner/config_hints.hpp"

#include <cmath>

#include "kiln/text.hpp"
#include "runtime/kernels/kernel_family.hpp"
#include "runtime/planner/candidates.hpp"
#include "runtime/problem/field.hpp"

namespace kiln {
namespace {

// Why no config can have the pinned fields; empty if one can.
std::string get_rejection_reason(const CostModel& model, const GemmDesc& gemm, const Config& pinned_config) {
  const auto candidates = find_candidates(model, gemm, pinned_config);
  if (!candidates) return candidates.error();
  const Config& config = candidates->front().config;
  return get_kernel_family(config.loop).fits_registers(model.gpu, {model.gpu.arch, gemm, config})
             ? ""
             : "it is estimated to spill registers";
}

// m and n decide the work tiles, so they have a higher weight than k.
GemmShape find_nearest_tile(const CostModel& model, const GemmDesc& gemm, const Config& pinned_config, GemmShape hint) {
  const auto get_distance = [&](const Candidate& candidate) {
    const GemmShape tile = candidate.config.tile;
    const auto get_log_ratio = [](double x, double y) { return std::abs(std::log2(x / y)); };
    return 4 * (get_log_ratio(tile.m, hint.m) + get_log_ratio(tile.n, hint.n)) + get_log_ratio(tile.k, hint.k);
  };
  return std::ranges::min(list_candidates(model, gemm, pinned_config), {}, get_distance).config.tile;
}

}  // namespace

ResolvedHints resolve_hints(const CostModel& model, GemmDesc gemm, const Config& hints) {
  if (!hints.nearest) return {hints, hints == Config{} ? "" : "pinned: " + to_string(hints)};
  if (gemm.op == Op::gemm) gemm.m = hints.tile.m <= 0 ? 256 : hints.tile.m;
  Config accepted_config;
  std::string changes;
  for (const Field<Config>& field : list_config_fields()) {
    if (field.kind == FieldKind::search || field.is_equal(hints, {})) continue;
    Config trial_config = accepted_config;
    field.copy(hints, trial_config);
    const std::string reason = get_rejection_reason(model, gemm, trial_config);
    if (reason.empty()) {
      accepted_config = trial_config;
      continue;
    }
    if (field.key == "tile") accepted_config.tile = find_nearest_tile(model, gemm, accepted_config, hints.tile);
    changes += fmt::format("; not {}={} ({})", field.key, field.format(hints), reason);
  }
  Config unchanged = accepted_config;
  if (unchanged.tile != hints.tile) unchanged.tile = {};
  return {accepted_config, fmt::format("kept {}{}", unchanged == Config{} ? "nothing" : to_string(unchanged), changes)};
}

}  // namespace kiln
