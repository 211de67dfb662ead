// Tuned tables: text files that map a target and a problem to the fastest config.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "runtime/api/tuned_file.hpp"
#include "runtime/util/fork_local.hpp"

namespace kiln {

// The entries of one target. The tables are loaded on the first lookup.
class TunedTables {
 public:
  struct Match {
    std::optional<Config> config;
    std::string note;
  };

  TunedTables(const Target& target, const Options& options) : target_(target), options_(options) {}

  [[nodiscard]] Match find_config(const Problem& problem) const;

  // The values of M at which `problem` has entries.
  [[nodiscard]] std::vector<Index> list_tuned_m_values(const Problem& problem) const;

  void store_entry(const Problem& problem, const Config& config, double time_us, double default_us) const;

  // Appends `lines` to the first table.
  void append_lines(const std::string& lines) const;

 private:
  using ConfigsByM = std::map<Index, std::vector<std::string>>;  // config strings, in order of precedence

  struct State {
    std::mutex mutex;
    bool is_loaded = false;
    std::unordered_map<std::string, ConfigsByM> configs_by_key;
    std::unordered_map<std::string, std::string> other_targets;  // by tuning key: another target that has an entry
    std::string first_error;
  };

  [[nodiscard]] std::unique_lock<std::mutex> load_and_lock() const;

  const Target& target_;
  const Options& options_;
  ForkLocal<State> state_;
};

}  // namespace kiln
