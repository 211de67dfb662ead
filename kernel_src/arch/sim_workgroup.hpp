// Runs the threads of a workgroup as fibers, and checks their memory accesses.
#pragma once

#include "arch/sim_bank_conflicts.hpp"
#include "arch/sim_vector.hpp"
#include "common/sim_launch.hpp"

#if !defined(__x86_64__)
#error "sim runs on x86-64 hosts only"
#endif

// Pushes the callee-saved registers, stores the stack pointer in *from, and resumes the stack `to`.
extern "C" void kiln_switch_fiber(void** from, void* to);
asm(".text\n.hidden kiln_switch_fiber\nkiln_switch_fiber:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "pop %rax; jmp *%rax\n");

namespace kiln::sim {

// All ones are NaN in the floating-point types, so a premature read spoils the result.
inline void poison(void* memory, Index bytes) { __builtin_memset(memory, 0xff, bytes); }

// A linear congruential generator.
struct Random {
  u32 state;

  int draw_below(int limit) {
    state = state * 1664525 + 1013904223;
    return static_cast<int>(u64{state} * limit >> 32);
  }
};

// The indices below `count`, from a random one and in a random direction.
class RandomOrder {
 public:
  RandomOrder(Random& random, int count)
      : count_(count), first_(random.draw_below(count)), step_(random.draw_below(2) == 0 ? 1 : count - 1) {}

  int operator[](int position) const { return (first_ + position * step_) % count_; }

 private:
  int count_;
  int first_;
  int step_;
};

using AliasedWord __attribute__((may_alias)) = u64;

// A thread is blocked until (*word & mask) == value. `object` and `id` describe it in a deadlock's message.
struct WaitCondition {
  const AliasedWord* word;
  u64 mask;
  u64 value;
  const char* object;
  u64 id;

  bool is_satisfied() const { return word == nullptr || (*word & mask) == value; }
};

struct Barrier {
  u64 generation;
  int arrival_count;
};

struct Lane;

// An instruction of the whole wave. It runs once, on the operands of all lanes.
using Collective = void (*)(const Lane* lanes);

struct Lane {
  void* stack_pointer;
  bool is_active;         // neither at a collective nor exited
  Collective collective;  // null after exit
  void* operands;
  WaitCondition condition;

  template <class Operands>
  Operands& get_operands() const {
    return *static_cast<Operands*>(operands);
  }
};

// One lane's in-flight loads from global memory to LDS, as a circular buffer.
struct LdsLoadQueue {
  static constexpr int kCapacity = 63;  // the maximum of vmcnt

  struct Load {
    char* destination;
    int bytes;
    char value[16];
  };

  u32 issued_count;
  u32 completed_count;
  Load loads[kCapacity];
};

class Workgroup {
 public:
  using Body = void (*)(const SimLaunch&);

  static Workgroup*& get_current() {
    static thread_local Workgroup* current;
    return current;
  }

  // `slot` is the index among the resident workgroups.
  virtual void start(SimLaunch& launch, Body body, u32 index, int slot) {
    launch_ = &launch;
    body_ = body;
    index_ = index;
    random_ = {(launch.schedule_seed + index) * 2654435761U};
    active_wave_count_ = launch.thread_count / kWaveSize;
    for (Barrier& barrier : barriers_) barrier = {};
    lds_.resize(max(launch.lds_bytes, 16));
    poison(lds_.begin(), launch.lds_bytes);
    lanes_.resize(launch.thread_count);
    lds_logs_.resize(launch.thread_count);
    lds_loads_.resize(launch.thread_count);
    for (int thread = 0; thread < launch.thread_count; ++thread) {
      // The offset spreads the stacks over the host's cache sets.
      char* top =
          launch.stacks + (slot * launch.thread_count + thread + 1) * SimLaunch::kStackBytes - Index{thread % 64} * 320;
      void** frame = reinterpret_cast<void**>(top) - 8;  // six registers, the entry point, and padding for alignment
      frame[6] = reinterpret_cast<void*>(&run_fiber);
      lanes_.begin()[thread] = {static_cast<void*>(frame), true, nullptr, nullptr, {}};
      lds_logs_.begin()[thread].count = 0;
      lds_loads_.begin()[thread].issued_count = lds_loads_.begin()[thread].completed_count = 0;
    }
  }

  // Runs each wave once, in a random order, until it blocks, yields or exits. Returns whether any made progress.
  virtual bool run_waves() {
    get_current() = this;
    const int wave_count = launch_->thread_count / kWaveSize;
    const RandomOrder order(random_, wave_count);
    bool has_progress = false;
    for (int i = 0; i < wave_count; ++i) has_progress |= run_wave(order[i]);
    return has_progress;
  }

  bool has_exited() const { return active_wave_count_ == 0; }
  bool has_fault() const { return launch_->fault_message[0] != 0; }
  int get_thread_index() const { return thread_; }
  u32 get_index() const { return index_; }
  const SimLaunch& get_launch() const { return *launch_; }
  const Vector<Lane>& get_lanes() const { return lanes_; }
  Random& get_random() { return random_; }

  // Records the launch's first fault, and returns false.
  __attribute__((cold, noinline, format(printf, 2, 3))) bool fail(const char* format, ...) {
    if (has_fault()) return false;
    char* const message = launch_->fault_message;
    constexpr int kCapacity = sizeof(SimLaunch::fault_message);
    const int length = __builtin_snprintf(message, kCapacity, "thread %d of workgroup %u ", thread_, index_);
    __builtin_va_list arguments;
    __builtin_va_start(arguments, format);
    __builtin_vsnprintf(message + length, kCapacity - length, format, arguments);
    __builtin_va_end(arguments);
    return false;
  }

  // Blocks until all lanes of the wave have called it, and `collective` has run.
  KILN_SIM_NOINLINE void run_wave_collective(void* operands, Collective collective) {
    Lane& lane = get_lane();
    lane.operands = operands;
    lane.collective = collective;
    lane.is_active = false;
    suspend();
  }

  KILN_SIM_NOINLINE void wait_until(const WaitCondition& condition) {
    if (condition.is_satisfied()) return;
    get_lane().condition = condition;
    suspend();
  }

  // Lets other waves run before this wave's remaining lanes do.
  void yield() {
    is_preempted_ = true;
    suspend();
  }

  // The whole wave arrives at `barrier`, and blocks until `thread_count` threads have.
  KILN_SIM_NOINLINE void arrive_and_wait(Barrier& barrier, int thread_count, const char* object, int id) {
    struct Arrival {
      Barrier& barrier;
      int thread_count;
    } arrival = {barrier, thread_count};
    get_lane().condition = {&barrier.generation, ~u64{0}, barrier.generation + 1, object, static_cast<u64>(id)};
    run_wave_collective(&arrival, [](const Lane* lanes) {
      const Arrival& wave = lanes->get_operands<Arrival>();
      wave.barrier.arrival_count += kWaveSize;
      if (wave.barrier.arrival_count == wave.thread_count) wave.barrier = {wave.barrier.generation + 1, 0};
      get_current()->is_preempted_ = true;
    });
  }

  void sync_named_barrier(int id, int thread_count) { arrive_and_wait(barriers_[id], thread_count, "barrier", id); }

  KILN_SIM_NOINLINE bool check_global_access(const char* address, Index bytes, int alignment, bool is_store) {
    const void* const pointer = address;
    if ((reinterpret_cast<u64>(address) & (alignment - 1)) != 0)
      return fail("made a misaligned access: address %p is not a multiple of %d", pointer, alignment);
    for (int i = 0; i < launch_->range_count; ++i) {
      const SimRange& range = launch_->ranges[i];
      if (address >= range.begin && address + bytes <= range.end && (range.is_writable || !is_store)) return true;
    }
    return fail("%s: %lld bytes at address %p", is_store ? "wrote outside its output" : "read outside its tensors",
                static_cast<long long>(bytes), pointer);
  }

  bool check_lds_access(int offset, int bytes, int alignment) {
    if (offset >= 0 && offset <= launch_->lds_bytes - bytes && (offset & (alignment - 1)) == 0) return true;
    return fail("accessed %d bytes at LDS offset %d; expected a multiple of %d, within %d bytes of LDS", bytes, offset,
                alignment, launch_->lds_bytes);
  }

  char* get_lds_base() const { return lds_.begin(); }

  // For an access of up to 16 bytes by the current thread. After a fault the address is arbitrary but valid.
  KILN_SIM_NOINLINE char* access_lds(int offset, int bytes, bool is_store) {
    if (!check_lds_access(offset, bytes, bytes)) return get_lds_base();
    lds_logs_.begin()[thread_].append({offset, static_cast<short>(bytes), is_store});
    return get_lds_base() + offset;
  }

  void start_lds_load(int offset, const void* value, int bytes) {
    complete_lds_loads(LdsLoadQueue::kCapacity - 1);
    LdsLoadQueue& queue = lds_loads_.begin()[thread_];
    LdsLoadQueue::Load& load = queue.loads[queue.issued_count++ % LdsLoadQueue::kCapacity];
    load = {access_lds(offset, bytes, true), bytes, {}};
    __builtin_memcpy(load.value, value, bytes);
    poison(load.destination, bytes);
  }

  void complete_lds_loads(u32 in_flight_count) {
    LdsLoadQueue& queue = lds_loads_.begin()[thread_];
    for (; queue.issued_count - queue.completed_count > in_flight_count; ++queue.completed_count) {
      const LdsLoadQueue::Load& load = queue.loads[queue.completed_count % LdsLoadQueue::kCapacity];
      __builtin_memcpy(load.destination, load.value, load.bytes);
    }
  }

 private:
  static void run_fiber() {
    Workgroup& self = *get_current();
    self.body_(*self.launch_);
    self.run_wave_collective(nullptr, nullptr);
  }

  Lane& get_lane() { return lanes_.begin()[thread_]; }
  void suspend() { kiln_switch_fiber(&get_lane().stack_pointer, scheduler_stack_pointer_); }

  bool run_wave(int wave) {
    Lane* const lanes = lanes_.begin() + wave * kWaveSize;
    bool has_progress = false;
    for (is_preempted_ = false; !is_preempted_ && !has_fault(); has_progress = true) {
      int resumed_count = 0;
      int active_count = 0;
      for (int lane = 0; lane < kWaveSize; ++lane) {
        if (lanes[lane].is_active && lanes[lane].condition.is_satisfied()) {
          lanes[lane].condition.word = nullptr;
          thread_ = wave * kWaveSize + lane;
          kiln_switch_fiber(&scheduler_stack_pointer_, lanes[lane].stack_pointer);
          if (is_preempted_) return true;
          ++resumed_count;
        }
        active_count += int{lanes[lane].is_active};
      }
      if (resumed_count == 0) break;
      if (active_count == 0) converge_wave(wave);
    }
    return has_progress;
  }

  // Every lane is at a collective or has exited.
  void converge_wave(int wave) {
    Lane* const lanes = lanes_.begin() + wave * kWaveSize;
    LdsAccessLog* const logs = lds_logs_.begin() + wave * kWaveSize;
    launch_->bank_conflict_cycles += count_bank_conflict_cycles(logs);
    for (int lane = 0; lane < kWaveSize; ++lane) {
      logs[lane].count = 0;
      lanes[lane].is_active = lanes[0].collective != nullptr;
      if (lanes[lane].collective == lanes[0].collective && lanes[lane].condition.word == lanes[0].condition.word)
        continue;
      thread_ = wave * kWaveSize + lane;
      fail("diverged from lane 0 at a barrier or another instruction of the whole wave");
    }
    thread_ = wave * kWaveSize;
    if (lanes[0].collective == nullptr) {
      --active_wave_count_;
    } else if (!has_fault()) {
      lanes[0].collective(lanes);
    }
  }

  SimLaunch* launch_ = nullptr;
  Body body_ = nullptr;
  u32 index_ = 0;
  int thread_ = 0;
  int active_wave_count_ = 0;
  bool is_preempted_ = false;
  void* scheduler_stack_pointer_ = nullptr;
  Random random_ = {};
  Barrier barriers_[16] = {};
  Vector<char> lds_;
  Vector<Lane> lanes_;
  Vector<LdsAccessLog> lds_logs_;
  Vector<LdsLoadQueue> lds_loads_;
};

inline Workgroup& get_workgroup() { return *Workgroup::get_current(); }

}  // namespace kiln::sim
