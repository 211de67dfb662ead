#include "runtime/api/recorder.hpp"

#include <fmt/format.h>

#include <utility>

#include "cache/files.hpp"
#include "kiln/text.hpp"
#include "runtime/util/log.hpp"
#include "runtime/util/strings.hpp"

namespace kiln {

void Recorder::record(const Problem& problem, const Config& pinned_config, Index max_m) const {
  if (options_.record_file.empty()) return;
  std::string line = to_string(problem);
  if (max_m >= 0) line.insert(line.find(' ', line.find(" m=") + 1), fmt::format("..{}", max_m));
  if (pinned_config != Config{}) line += ' ' + to_string(pinned_config);

  std::unique_lock lock(state_->mutex);
  if (state_->lines.contains(line)) return;
  try {
    const cache::AppendFile file(options_.record_file);
    const std::string new_text = file.read(SIZE_MAX, state_->read_bytes);
    state_->read_bytes += new_text.size();
    for (const std::string_view recorded_line : split_tokens(new_text, "\r\n")) state_->lines.emplace(recorded_line);
    if (!state_->lines.contains(line)) file.append(line + '\n');
    state_->lines.insert(line);
  } catch (const std::system_error& error) {
    if (std::exchange(state_->has_warned, true)) return;
    lock.unlock();
    log_warning(options_, fmt::format("cannot record problems (KILN_RECORD): {}", error.what()));
  }
}

}  // namespace kiln
