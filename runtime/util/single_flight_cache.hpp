#pragma once

#include <future>
#include <mutex>
#include <string>
#include <unordered_map>

#include "runtime/util/fork_local.hpp"
#include "runtime/util/parallel.hpp"

namespace kiln {

// A map whose values are computed once: the first thread to request a key computes it while the others wait. Exceptions
// are not cached.
template <class Value>
class SingleFlightCache {
 public:
  template <class ComputeValue>
  Value get(const std::string& key, const ComputeValue& compute_value) const {
    while (true) {
      std::promise<Value> promise;
      std::unique_lock lock(state_->mutex);
      const auto [entry, is_first] = state_->values.try_emplace(key);
      if (is_first) entry->second = promise.get_future().share();
      const std::shared_future<Value> value = entry->second;
      lock.unlock();
      if (is_first) {
        try {
          promise.set_value(compute_value());
        } catch (...) {
          lock.lock();
          state_->values.erase(key);
          promise.set_exception(std::current_exception());
        }
      }
      wait_cancellably(value);
      try {
        return value.get();
      } catch (const CancelledError&) {
        if (is_first) throw;  // otherwise the computing thread was cancelled, and this one retries
      }
    }
  }

 private:
  struct State {
    std::mutex mutex;
    std::unordered_map<std::string, std::shared_future<Value>> values;
  };

  ForkLocal<State> state_;
};

}  // namespace kiln
