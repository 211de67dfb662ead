// Explaining why no config is legal.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "runtime/problem/values.hpp"

// Returns false from a function that has a `diagnostic`, unless the condition holds. A format and its values follow.
#define KILN_REQUIRE(condition, ...)                                             \
  if (diagnostic.count_constraint(); !(condition)) {                             \
    if (diagnostic.has_highest_rank()) diagnostic.record_violation(__VA_ARGS__); \
    return false;                                                                \
  }                                                                              \
  static_assert(true)

namespace kiln {

// In the order of checking.
enum class ConstraintPhase : std::uint16_t { problem, common, family, resources };

// Keeps the violation of the config that passed the most phases, and then the most constraints.
class Diagnostic {
 public:
  // A disabled one formats nothing.
  explicit Diagnostic(bool is_enabled = true) : recorded_rank_(is_enabled ? 0 : UINT16_MAX) {}

  void begin_phase(ConstraintPhase phase) { rank_ = std::to_underlying(phase) * kMaxConstraintsPerPhase; }
  void count_constraint() { ++rank_; }
  [[nodiscard]] bool has_highest_rank() const { return rank_ > recorded_rank_; }

  template <class... Values>
  void record_violation(fmt::format_string<const Values&...> format, const Values&... values) {
    record_message(format, fmt::make_format_args(values...));
  }

  [[nodiscard]] const std::string& get_message() const { return message_; }

 private:
  static constexpr std::uint16_t kMaxConstraintsPerPhase = 256;

  [[gnu::cold, gnu::noinline]] void record_message(fmt::string_view format, fmt::format_args values) {
    message_ = fmt::vformat(format, values);
    recorded_rank_ = rank_;
  }

  // No field of KernelTraits has this type, so counting does not make the compiler reload them.
  std::uint16_t rank_ = 0;
  std::uint16_t recorded_rank_;
  std::string message_;
};

}  // namespace kiln
