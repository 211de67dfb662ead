#include "kiln/cancellation.hpp"

#include <utility>

namespace kiln {
namespace {

thread_local CancellationScope* innermost_scope = nullptr;

}  // namespace

CancellationScope::CancellationScope(std::function<bool()> is_cancelled)
    : is_cancelled_(std::move(is_cancelled)), outer_(std::exchange(innermost_scope, this)) {}

CancellationScope::~CancellationScope() { innermost_scope = outer_; }

void CancellationScope::throw_if_cancelled() {
  if (innermost_scope != nullptr && innermost_scope->is_cancelled_ && innermost_scope->is_cancelled_())
    throw CancelledError("the call was cancelled");
}

}  // namespace kiln
