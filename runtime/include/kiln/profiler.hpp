// Verifying, timing and tuning a problem on generated data.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kiln/runtime.hpp"

namespace kiln {

// How a Profiler generates its data.
struct ProfilerOptions {
  std::uint64_t seed = 1;
  bool uses_integers = false;  // small integers and power-of-two scales, for which results must be exact
  bool is_padded = false;      // row strides exceed the rows' length, with NaN in the padding
};

// The result of Profiler::verify.
struct VerificationResult {
  bool passed = false;
  std::uint64_t checksum = 0;        // of the output's bytes
  std::string failure_message = {};  // on the first wrong element
};

// The operands of one problem, with a reference in fp64: of every output, or of a sample where they are many.
class KILN_API Profiler {
 public:
  // Allocates and fills the operands on the runtime's device.
  Profiler(const Runtime& runtime, const Problem& problem, ProfilerOptions options = {});

  // Also fails if a result was left unwritten, or anything around the output or the workspace was written.
  [[nodiscard]] VerificationResult verify(const Plan& plan) const;

  // The time of one call: the median over replays of a graph, with the weights rotating through 256 MB.
  [[nodiscard]] double measure_time_us(const Plan& plan, int replay_count = 7) const;

  // The arithmetic of one call.
  [[nodiscard]] double get_flop_count() const;

  // The minimum memory traffic of one call.
  [[nodiscard]] double get_byte_count() const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

// A solution with its measured time.
struct TimedSolution {
  Solution solution;
  double time_us = 0;
};

// The limits of a search by `tune`.
struct TuneOptions {
  std::chrono::duration<double> budget = std::chrono::seconds(8);
  int max_candidate_count = 64;
  std::function<void(const TimedSolution&)> on_timed = {};  // is called for each candidate
};

// The result of `tune`.
struct TuningResult {
  TimedSolution winner;
  double default_us = 0;  // of the untuned solution
  bool is_stored = true;  // false if the search had pinned fields, and an earlier entry is at least as fast
};

// Times configs by ascending predicted time, and stores the fastest one that passes verification. An earlier entry for
// the problem competes too.
KILN_API TuningResult tune(const Runtime& runtime, const Problem& problem, const Config& pinned_config = {},
                           const TuneOptions& options = {});
TuningResult tune(const Runtime& runtime, const std::same_as<Description> auto& call) {
  return tune(runtime, call, call.config);
}

// The problem at each M whose tuned entries together cover its m to max_m. With a negative max_m, the problem.
KILN_API std::vector<Problem> expand_range_for_tuning(const Problem& problem, Index max_m);

}  // namespace kiln
