#include "runtime/planner/candidates.hpp"

#include "kiln/text.hpp"

namespace kiln {

std::expected<std::vector<Candidate>, std::string> find_candidates(const CostModel& model, const GemmDesc& gemm,
                                                                   const Config& pinned_config, SearchMode mode) {
  Diagnostic disabled(false);
  std::vector<Candidate> candidates = ConfigSearch(model, pinned_config, disabled).find_candidates(gemm, mode);
  if (!candidates.empty()) return candidates;
  // Only a search that fails is repeated to format a message.
  Diagnostic diagnostic;
  ConfigSearch(model, pinned_config, diagnostic).find_candidates(gemm, mode);
  const std::string& message = diagnostic.get_message();
  return std::unexpected(message.empty() ? "the search space has no tile for these fields; pin tile as well" : message);
}

std::vector<Candidate> list_candidates(const CostModel& model, const GemmDesc& gemm, const Config& pinned_config,
                                       SearchMode mode) {
  auto candidates = find_candidates(model, gemm, pinned_config, mode);
  if (!candidates) {
    throw_error("no config with {:?} can run this problem on {}: {}", to_string(pinned_config), model.target.name(),
                candidates.error());
  }
  return *std::move(candidates);
}

}  // namespace kiln
