// Interrupting the calls of a thread.
#pragma once

#include <functional>

#include "kiln/error.hpp"

namespace kiln {

// While it exists, this thread's calls poll the predicate whenever they wait for a compile, tune, or run on sim.
// Once it returns true, they stop their compilers and throw CancelledError.
class KILN_API CancellationScope {
 public:
  // Scopes nest, and each must be destroyed on the thread that constructed it.
  explicit CancellationScope(std::function<bool()> is_cancelled);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

  // Polls the innermost scope of this thread, if there is one.
  static void throw_if_cancelled();

 private:
  std::function<bool()> is_cancelled_;
  CancellationScope* outer_;
};

}  // namespace kiln
