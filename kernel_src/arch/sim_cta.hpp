// A Hopper CTA on the CPU: its mbarriers, its asynchronous copies, and its access to the rest of its cluster.
//
// A copy into shared memory poisons its destination when it is issued. It reads its source and completes only when no
// warp of the CTA can run and one waits on its mbarrier. A TMA store reads shared memory only when it is waited for.
#pragma once

#include "arch/sim_wgmma.hpp"

namespace kiln::sim {

// The 64 bits of an mbarrier in shared memory.
struct __attribute__((may_alias)) MbarrierState {
  static constexpr int kMaxCount = (1 << 20) - 1;
  static constexpr u64 kInitialisedTag = 2;  // neither zeros nor poison

  u64 phase_parity : 1;
  u64 tag : 2;
  u64 expected_count : 20;
  u64 pending_count : 20;
  long long tx_count : 21;
};

// An asynchronous write to shared memory.
struct AsyncCopy {
  enum class Source { none, global, tensor, registers };

  Source source;
  int smem_offset;
  int bytes;
  int tx_count;       // subtracted from its mbarrier's on completion
  int arrival_count;  // likewise
  union {
    const char* global_address;
    TensorCopy tensor;
    float values[4];
  };
};

class Cta final : public Workgroup {
 public:
  static Cta& get_current() { return static_cast<Cta&>(get_workgroup()); }

  void start(SimLaunch& launch, Body body, u32 index, int slot) override {
    Workgroup::start(launch, body, index, slot);
    cluster_ = this - slot % launch.cluster_size;
    cluster_barrier_ = {};
  }

  bool run_waves() override {
    if (!Workgroup::run_waves()) return complete_awaited_copies();
    if (has_exited()) check_no_operation_in_flight();
    return true;
  }

  void sync_cluster() {
    arrive_and_wait(cluster_->cluster_barrier_, get_launch().thread_count * get_launch().cluster_size,
                    "the barrier of cluster", static_cast<int>(get_index()) / get_launch().cluster_size);
  }

  // After a fault, the result is this CTA.
  Cta& get_peer(u32 rank) {
    if (rank >= static_cast<u32>(get_launch().cluster_size)) {
      fail("accessed CTA rank %u of a cluster of %d", rank, get_launch().cluster_size);
    } else if (cluster_[rank].has_exited()) {
      fail("accessed the shared memory of CTA rank %u, which has exited", rank);
    }
    return has_fault() ? *this : cluster_[rank];
  }

  void init_mbarrier(u32 address, int count) {
    if (count < 1 || count > MbarrierState::kMaxCount)
      fail("initialised an mbarrier with count %d; expected 1 to %d", count, MbarrierState::kMaxCount);
    const auto bits = static_cast<u64>(count);
    access_mbarrier(address) = {0, MbarrierState::kInitialisedTag, bits, bits, 0};
  }

  // Applies an expect-tx or, if `tx_count` is negative, a complete-tx operation, and then an arrive-on operation.
  KILN_SIM_NOINLINE void update_mbarrier(u32 address, int tx_count, int arrival_count) {
    MbarrierState& state = get_mbarrier(address);
    const int new_tx_count = static_cast<int>(state.tx_count) + tx_count;
    const int pending_count = static_cast<int>(state.pending_count) - arrival_count;
    if (pending_count < 0 || max(new_tx_count, -new_tx_count) > MbarrierState::kMaxCount)
      get_workgroup().fail("overflowed the mbarrier at address %u: pending count %d, tx-count %d", address,
                           pending_count, new_tx_count);
    const bool is_phase_complete = pending_count == 0 && new_tx_count == 0;
    state.tx_count = new_tx_count;
    state.pending_count = is_phase_complete ? state.expected_count : pending_count;
    state.phase_parity ^= u64{is_phase_complete};
  }

  // Satisfied once the phase with `parity` has completed.
  KILN_SIM_NOINLINE WaitCondition make_phase_condition(u32 address, u32 parity) {
    return {reinterpret_cast<const AliasedWord*>(&get_mbarrier(address)), 1, parity ^ 1, kMbarrierObject, address};
  }

  KILN_SIM_NOINLINE void start_copy(const AsyncCopy& copy, int alignment, u32 mbarrier_address) {
    get_mbarrier(mbarrier_address);
    if (poison_destination(copy, alignment)) copies_.emplace_back() = {copy, mbarrier_address};
  }

  // Completes the copies of the mbarrier's current phase, in issue order. Returns whether there were any.
  KILN_SIM_NOINLINE bool complete_copies(u32 mbarrier_address) {
    const MbarrierState& state = get_mbarrier(mbarrier_address);
    const u64 parity = state.phase_parity;
    return 0 < copies_.erase_if([&](const TrackedCopy& tracked) {
      if (tracked.mbarrier_address != mbarrier_address || state.phase_parity != parity) return false;
      execute_copy(tracked.copy);
      update_mbarrier(mbarrier_address, -tracked.copy.tx_count, tracked.copy.arrival_count);
      return true;
    });
  }

  // A cp.async has no mbarrier until its thread's next cp.async.mbarrier.arrive.
  void start_cp_async(const AsyncCopy& copy) {
    if (poison_destination(copy, copy.bytes)) untracked_copies_.emplace_back() = {copy, get_thread_index(), 0};
  }

  void track_cp_async(u32 mbarrier_address) {
    untracked_copies_.erase_if([&](const ThreadCopy& untracked) {
      if (untracked.thread == get_thread_index()) copies_.emplace_back() = {untracked.copy, mbarrier_address};
      return untracked.thread == get_thread_index();
    });
    start_copy({AsyncCopy::Source::none, 0, 0, 0, 1, {}}, 1, mbarrier_address);
  }

  void start_store(const AsyncCopy& copy) {
    if (check_lds_access(copy.smem_offset, copy.bytes, 128)) stores_.emplace_back() = {copy, get_thread_index(), 0};
  }

  void commit_stores() {
    for (ThreadCopy& store : stores_) store.commit_count += int{store.thread == get_thread_index()};
  }

  void complete_stores(int pending_group_count) {
    stores_.erase_if([&](const ThreadCopy& store) {
      if (store.thread != get_thread_index() || store.commit_count <= pending_group_count) return false;
      store.copy.tensor.execute(store.copy.smem_offset, true);
      return true;
    });
  }

  WgmmaQueue& get_wgmma_queue() { return wgmma_queues_[get_thread_index() / 32]; }

 private:
  static constexpr char kMbarrierObject[] = "the mbarrier at address";

  struct TrackedCopy {
    AsyncCopy copy;
    u32 mbarrier_address;
  };

  struct ThreadCopy {
    AsyncCopy copy;
    int thread;
    int commit_count;  // since it was issued
  };

  // Faults are those of the current CTA, which may be a peer of this one.
  MbarrierState& access_mbarrier(u32 address) {
    const int offset = static_cast<int>(address) - kSmemBaseAddress;
    return *reinterpret_cast<MbarrierState*>(get_lds_base() +
                                             (get_workgroup().check_lds_access(offset, 8, 8) ? offset : 0));
  }

  KILN_SIM_NOINLINE MbarrierState& get_mbarrier(u32 address) {
    MbarrierState& state = access_mbarrier(address);
    if (state.tag != MbarrierState::kInitialisedTag)
      get_workgroup().fail("used the uninitialised mbarrier at address %u of workgroup %u", address, get_index());
    return state;
  }

  bool poison_destination(const AsyncCopy& copy, int alignment) {
    if (!get_workgroup().check_lds_access(copy.smem_offset, copy.bytes, alignment)) return false;
    poison(get_lds_base() + copy.smem_offset, copy.bytes);
    return true;
  }

  void execute_copy(const AsyncCopy& copy) {
    using Source = AsyncCopy::Source;
    if (copy.source == Source::tensor) {
      copy.tensor.execute(copy.smem_offset, false);
    } else if (copy.source != Source::none) {
      const void* const source =
          copy.source == Source::global ? static_cast<const void*>(copy.global_address) : copy.values;
      __builtin_memcpy(get_lds_base() + copy.smem_offset, source, copy.bytes);
    }
  }

  bool complete_awaited_copies() {
    const RandomOrder order(get_random(), get_launch().thread_count);
    const AliasedWord* previous_word = nullptr;
    for (int i = 0; i < get_launch().thread_count; ++i) {
      const WaitCondition& condition = get_lanes().begin()[order[i]].condition;
      if (condition.is_satisfied() || condition.word == previous_word || condition.object != kMbarrierObject) continue;
      if (complete_copies(static_cast<u32>(condition.id))) return true;
      previous_word = condition.word;
    }
    return false;
  }

  void check_no_operation_in_flight() {
    if (!copies_.empty() || !untracked_copies_.empty()) fail("exited with a copy into shared memory in flight");
    if (!stores_.empty()) fail("exited before a TMA store had read shared memory");
    for (const WgmmaQueue& queue : wgmma_queues_) {
      if (!queue.empty()) fail("exited with a wgmma in flight");
    }
  }

  Cta* cluster_ = nullptr;  // rank 0, which the other ranks follow in memory
  Barrier cluster_barrier_ = {};
  Vector<TrackedCopy> copies_;
  Vector<ThreadCopy> untracked_copies_;
  Vector<ThreadCopy> stores_;
  WgmmaQueue wgmma_queues_[kThreads / 32];
};

}  // namespace kiln::sim
