// Appends each distinct problem to the file that KILN_RECORD names.
#pragma once

#include <mutex>
#include <unordered_set>

#include "kiln/compiler.hpp"
#include "runtime/util/fork_local.hpp"

namespace kiln {

class Recorder {
 public:
  explicit Recorder(const Options& options) : options_(options) {}

  // Skips a problem that any process has recorded. A failure is only a warning, so that the call still runs.
  void record(const Problem& problem, const Config& pinned_config, Index max_m = -1) const;

 private:
  struct State {
    std::mutex mutex;
    std::unordered_set<std::string> lines;
    std::size_t read_bytes = 0;
    bool has_warned = false;
  };

  const Options& options_;
  ForkLocal<State> state_;
};

}  // namespace kiln
