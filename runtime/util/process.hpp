#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <expected>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

namespace kiln {

struct SpawnOptions {
  std::vector<std::string> arguments;                        // the first is the program's path
  std::vector<std::pair<int, int>> descriptors;              // the parent's and the child's, duplicated in this order
  std::optional<std::vector<std::string>> environment = {};  // inherited by default
  std::string working_directory = {};                        // inherited by default
  bool creates_process_group = false;
};

// Starts a process whose standard input is /dev/null, and returns its ID.
inline std::expected<pid_t, std::error_code> spawn_process(SpawnOptions options) {
  const auto get_pointers = [](std::vector<std::string>& strings) {
    std::vector<char*> pointers(strings.size() + 1, nullptr);
    for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
    return pointers;
  };
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [parent, child] : options.descriptors) posix_spawn_file_actions_adddup2(&actions, parent, child);
  if (!options.working_directory.empty())
    posix_spawn_file_actions_addchdir_np(&actions, options.working_directory.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (options.creates_process_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, options.arguments.front().c_str(), &actions, &attributes,
                                get_pointers(options.arguments).data(),
                                options.environment ? get_pointers(*options.environment).data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return std::unexpected(std::error_code(error, std::generic_category()));
  return pid;
}

}  // namespace kiln
