#include "runtime/api/tuned_table.hpp"

#include <ranges>
#include <set>
#include <utility>

#include "cache/store.hpp"
#include "kiln/text.hpp"
#include "runtime/api/data_files.hpp"
#include "runtime/kernels/constraints.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/util/log.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDefaultTable = "tuned.txt";

struct LoadedTables {
  std::vector<std::vector<TunedEntry>> tables;
  std::vector<std::string> errors;  // one for each unreadable file, and one for each skipped line
};

LoadedTables read_all_tables(const Options& options) {
  LoadedTables loaded;
  std::vector<fs::path> files = options.tuned_tables;
  std::ranges::move(list_data_files(options, kDefaultTable), std::back_inserter(files));
  for (const fs::path& file : files) {
    try {
      TunedFile table = read_tuned_file(file);
      loaded.tables.push_back(std::move(table.entries));
      for (const std::string& error_message : table.errors)
        loaded.errors.push_back(fmt::format("{}: {}", file.string(), error_message));
    } catch (const ArgumentError& error) {
      loaded.errors.emplace_back(error.what());
    }
  }
  return loaded;
}

}  // namespace

std::vector<TunedEntry> list_tuned(const Options& user_options) {
  const Options options = apply_environment(user_options);
  LoadedTables loaded = read_all_tables(options);
  for (const std::string& error_message : loaded.errors) log_warning(options, error_message);
  std::vector<TunedEntry> effective_entries;
  std::set<std::pair<std::string, std::string>> seen_keys;
  for (std::vector<TunedEntry>& entries : loaded.tables) {
    // Within a table, the later line takes precedence.
    const auto first_index = std::ssize(effective_entries);
    for (TunedEntry& entry : std::views::reverse(entries)) {
      if (seen_keys.emplace(entry.target, entry.problem).second) effective_entries.push_back(std::move(entry));
    }
    std::reverse(effective_entries.begin() + first_index, effective_entries.end());
  }
  return effective_entries;
}

std::unique_lock<std::mutex> TunedTables::load_and_lock() const {
  std::unique_lock lock(state_->mutex);
  if (std::exchange(state_->is_loaded, true)) return lock;
  LoadedTables loaded = read_all_tables(options_);
  for (const std::vector<TunedEntry>& entries : loaded.tables) {
    for (const TunedEntry& entry : std::views::reverse(entries)) {
      try {
        const Target target = Target::parse(entry.target);
        const Problem problem = canonicalize_problem(parse_problem(entry.problem), target.arch);
        if (target == target_) {
          state_->configs_by_key[make_tuning_key(problem)][lower_problem(problem).m].push_back(entry.config);
        } else {
          state_->other_targets.try_emplace(make_tuning_key(problem), entry.target);
        }
      } catch (const ArgumentError& error) {
        loaded.errors.push_back(fmt::format("the tuned entry for {:?} is skipped: {}", entry.problem, error.what()));
      }
    }
  }
  if (loaded.errors.empty()) return lock;
  state_->first_error = loaded.errors.front();
  lock.unlock();  // the log callback may reenter
  log_warning(options_, loaded.errors.front());
  for (const std::string& error_message : loaded.errors | std::views::drop(1)) log_message(options_, error_message);
  lock.lock();
  return lock;
}

TunedTables::Match TunedTables::find_config(const Problem& problem) const {
  const auto lock = load_and_lock();
  const std::string& error_message = state_->first_error;
  if (state_->configs_by_key.empty() && state_->other_targets.empty())
    return {{}, error_message.empty() ? "there is no tuned table" : error_message};
  const std::string key = make_tuning_key(problem);
  const auto entries = state_->configs_by_key.find(key);
  if (entries == state_->configs_by_key.end()) {
    const auto other = state_->other_targets.find(key);
    if (other == state_->other_targets.end())
      return {{}, "no tuned entry matches this problem" + (error_message.empty() ? "" : "; " + error_message)};
    return {{}, fmt::format("this problem is tuned for {}, but the target is {}", other->second, target_.name())};
  }
  // A config tuned for a larger M also suits a smaller one, so the next larger entry is preferred.
  const ConfigsByM& configs_by_m = entries->second;
  const GemmDesc gemm = lower_problem(problem);
  auto nearest = configs_by_m.lower_bound(gemm.m);
  if (nearest != configs_by_m.begin() && (nearest == configs_by_m.end() || nearest->first >= 2 * gemm.m)) --nearest;
  const Index m = nearest->first;
  if (m != gemm.m && (m >= 2 * gemm.m || 4 * gemm.m > 5 * m))
    return {{},
            fmt::format("the nearest tuned entry, at m={}, is too far: it applies from m={} to {}", m, m / 2 + 1,
                        5 * m / 4)};
  // An invalid entry falls back to the next in precedence.
  std::string note;
  for (const std::string& text : nearest->second) {
    try {
      const Config config = parse_config(text);
      if (const auto violation = find_constraint_violation(target_, {target_.arch, gemm, config}))
        throw_error("{}", *violation);
      return {config, fmt::format("tuned at m={}", m)};
    } catch (const ArgumentError& error) {
      if (note.empty()) note = fmt::format("the tuned entry at m={} cannot be used: {}", m, error.what());
    }
  }
  return {{}, note};
}

std::vector<Index> TunedTables::list_tuned_m_values(const Problem& problem) const {
  const auto lock = load_and_lock();
  std::vector<Index> m_values;
  if (const auto entries = state_->configs_by_key.find(make_tuning_key(problem));
      entries != state_->configs_by_key.end()) {
    std::ranges::copy(std::views::keys(entries->second), std::back_inserter(m_values));
  }
  return m_values;
}

void TunedTables::append_lines(const std::string& lines) const {
  if (!options_.tuned_tables.empty()) return append_to_tuned_file(options_.tuned_tables.front(), lines);
  const fs::path directory = cache::make_private_directory(options_.cache_dir);
  if (directory.empty())
    throw_error<Error>(
        "there is no directory for the tuned table: set KILN_CACHE_DIR or KILN_TUNED to a writable path");
  const fs::path file = directory / kDefaultTable;
  std::error_code ignored;
  const bool is_new = !fs::exists(file, ignored);
  append_to_tuned_file(file, lines);
  if (is_new) make_data_file_readable(file);
}

void TunedTables::store_entry(const Problem& problem, const Config& config, double time_us, double default_us) const {
  append_lines(fmt::format("{} | {} | {} | {:.3f} | {:.3f}\n", target_.name(), to_string(problem), to_string(config),
                           time_us, default_us));
  const auto lock = load_and_lock();
  std::vector<std::string>& configs = state_->configs_by_key[make_tuning_key(problem)][lower_problem(problem).m];
  configs.insert(configs.begin(), to_string(config));
}

}  // namespace kiln
