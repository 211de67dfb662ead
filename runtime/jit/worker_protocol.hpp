// The messages between the runtime and a compile worker. On the socket, each is a list of length-prefixed strings.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/jit/compile_result.hpp"

namespace kiln::worker {

using Message = std::vector<std::string>;
using Deadline = std::chrono::steady_clock::time_point;

// The worker's end of the socket. Its standard streams capture the compiler's output.
constexpr int kWorkerSocket = 3;

enum class Backend { command, hiprtc, nvrtc, nvrtc_ptx, comgr_disassembler };

struct CompileRequest {
  Backend backend;
  std::string compiler_path;  // a program or a library
  std::string source;         // for the disassembler, a code object
  std::vector<std::string> options;
  std::string temporary_directory = {};  // set by WorkerPool
};

inline Message encode_request(const CompileRequest& request) {
  Message message = {std::to_string(std::to_underlying(request.backend)), request.compiler_path, request.source,
                     request.temporary_directory};
  message.insert(message.end(), request.options.begin(), request.options.end());
  return message;
}

inline CompileRequest decode_request(const Message& message) {
  return {Backend{std::stoi(message.at(0))}, message.at(1), message.at(2), Message(message.begin() + 4, message.end()),
          message.at(3)};
}

inline Message encode_result(const CompileResult& result) {
  return {result.code, result.log, std::to_string(result.usage.register_count),
          std::to_string(result.usage.spill_count)};
}

inline CompileResult decode_result(Message message) {
  return {std::move(message.at(0)), std::move(message.at(1)), {std::stoi(message.at(2)), std::stoi(message.at(3))}};
}

inline bool send_message(int socket, const Message& message) {
  std::string bytes;
  const auto append_count = [&](std::uint64_t count) {
    bytes.append(reinterpret_cast<const char*>(&count), sizeof(count));
  };
  append_count(message.size());
  for (const std::string& field : message) {
    append_count(field.size());
    bytes += field;
  }
  for (std::size_t offset = 0; offset < bytes.size();) {
    const ssize_t count = send(socket, bytes.data() + offset, bytes.size() - offset, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) offset += count;
  }
  return true;
}

inline bool receive_bytes(int socket, void* buffer, std::size_t size, Deadline deadline,
                          const std::function<void()>& on_wait) {
  for (std::size_t offset = 0; offset < size;) {
    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (timeout.count() <= 0) return false;
    pollfd ready = {socket, POLLIN, 0};
    if (on_wait) on_wait();
    if (poll(&ready, 1, static_cast<int>(std::min<std::int64_t>(timeout.count(), on_wait ? 20 : 60000))) <= 0) continue;
    const ssize_t count = read(socket, static_cast<char*>(buffer) + offset, size - offset);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) offset += count;
  }
  return true;
}

// Returns nullopt if the peer closes the socket or `deadline` passes. `on_wait` is called every 20 ms, and may throw.
inline std::optional<Message> receive_message(int socket, Deadline deadline,
                                              const std::function<void()>& on_wait = {}) {
  std::uint64_t count = 0;
  if (!receive_bytes(socket, &count, sizeof(count), deadline, on_wait)) return std::nullopt;
  Message message(count);
  for (std::string& field : message) {
    if (!receive_bytes(socket, &count, sizeof(count), deadline, on_wait)) return std::nullopt;
    field.resize(count);
    if (!receive_bytes(socket, field.data(), field.size(), deadline, on_wait)) return std::nullopt;
  }
  return message;
}

}  // namespace kiln::worker
