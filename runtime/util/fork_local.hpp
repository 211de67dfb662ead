#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace kiln {

inline unsigned get_fork_generation() {
  static std::atomic<unsigned> generation = 0;
  [[maybe_unused]] static const int status = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

// State that is reinitialised in the child of a fork. The parent's copy may hold locks of threads that the child lacks,
// so the child leaks it instead of destroying it.
template <class State>
class ForkLocal {
 public:
  ForkLocal() = default;
  ForkLocal(const ForkLocal&) = delete;
  ForkLocal& operator=(const ForkLocal&) = delete;

  ~ForkLocal() {
    Slot* slot = slot_;
    if (slot->fork_generation == get_fork_generation()) delete slot;
  }

  State* operator->() const {
    Slot* slot = slot_;
    if (slot->fork_generation == get_fork_generation()) return &slot->state;
    auto new_slot = std::make_unique<Slot>();
    return slot_.compare_exchange_strong(slot, new_slot.get()) ? &new_slot.release()->state : &slot->state;
  }

 private:
  struct Slot {
    unsigned fork_generation = get_fork_generation();
    State state;
  };

  mutable std::atomic<Slot*> slot_ = new Slot;
};

}  // namespace kiln
