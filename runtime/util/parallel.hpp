#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <boost/scope/defer.hpp>
#include <future>
#include <vector>

#include "kiln/cancellation.hpp"

namespace kiln {

inline std::size_t get_usable_core_count() {
  cpu_set_t affinity_mask;
  return sched_getaffinity(0, sizeof(affinity_mask), &affinity_mask) == 0 ? CPU_COUNT(&affinity_mask) : 1;
}

constexpr auto kCancellationPeriod = std::chrono::milliseconds(20);

template <class Future>
void wait_cancellably(const Future& future) {
  while (future.wait_for(kCancellationPeriod) != std::future_status::ready) CancellationScope::throw_if_cancelled();
}

// Calls work(i) for each i in [0, count), on all cores. An exception cancels the remaining calls, and is rethrown.
template <class Work>
void parallel_for(std::size_t count, const Work& work) {
  std::atomic<std::size_t> next_index = 0;
  std::atomic<bool> is_cancelled = false;
  const auto run_remaining = [&] {
    for (std::size_t i = next_index++; i < count && !is_cancelled; i = next_index++) work(i);
  };
  const auto run_worker = [&] {
    const CancellationScope scope([&] { return is_cancelled.load(); });
    run_remaining();
  };
  std::vector<std::future<void>> workers;
  BOOST_SCOPE_DEFER[&] { is_cancelled = true; };  // before the futures' destructors block
  while (workers.size() + 1 < std::min(count, get_usable_core_count()))
    workers.push_back(std::async(std::launch::async, run_worker));
  run_remaining();
  for (auto& worker : workers) {
    wait_cancellably(worker);
    worker.get();
  }
}

}  // namespace kiln
