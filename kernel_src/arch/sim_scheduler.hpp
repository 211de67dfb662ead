// Interleaves the resident workgroups of a launch in a seeded random order, and detects deadlocks.
#pragma once

#include "arch/sim_workgroup.hpp"

namespace kiln::sim {

// Appends what the threads wait on to the fault message. Adjacent threads with the same condition share an entry.
__attribute__((cold)) inline void report_deadlock(SimLaunch& launch, const Workgroup& workgroup) {
  const Lane* const lanes = workgroup.get_lanes().begin();
  for (int begin = 0, end = 0; begin < launch.thread_count; begin = end) {
    const WaitCondition& condition = lanes[begin].condition;
    while (end < launch.thread_count && lanes[end].condition.word == condition.word) ++end;
    if (condition.is_satisfied()) continue;
    const u64 length = __builtin_strlen(launch.fault_message);
    __builtin_snprintf(launch.fault_message + length, sizeof(launch.fault_message) - length,
                       "%s threads %d to %d of workgroup %u wait on %s %llu", length == 0 ? "deadlock:" : ";", begin,
                       end - 1, workgroup.get_index(), condition.object, condition.id);
  }
}

// Runs `count` workgroups until they exit or one faults. Each has its own random speed, so any may run far ahead.
template <class WorkgroupType>
void run_resident_workgroups(SimLaunch& launch, WorkgroupType* workgroups, int count) {
  Random& random = workgroups->get_random();
  int max_round_counts[SimLaunch::kMaxResidentCount];
  for (int& max_round_count : max_round_counts) max_round_count = 1 << 2 * random.draw_below(5);
  for (bool has_progress = true; has_progress;) {
    has_progress = false;
    const RandomOrder order(random, count);
    for (int i = 0; i < count; ++i) {
      WorkgroupType& workgroup = workgroups[order[i]];
      for (int round_count = 1 + random.draw_below(max_round_counts[order[i]]); round_count > 0; --round_count) {
        if (workgroup.has_exited() || workgroup.has_fault() || !workgroup.run_waves()) break;
        has_progress = true;
      }
    }
  }
  if (workgroups->has_fault()) return;
  for (int i = 0; i < count; ++i) report_deadlock(launch, workgroups[i]);
}

// WorkgroupType is Workgroup or derives from it.
template <class WorkgroupType>
__attribute__((cold)) void run_workgroups(SimLaunch& launch, Workgroup::Body body) {
  WorkgroupType workgroups[SimLaunch::kMaxResidentCount];
  for (u32 begin = launch.workgroup_begin; begin < launch.workgroup_end; begin += launch.resident_count) {
    const int count = min<int, int>(launch.resident_count, launch.workgroup_end - begin);
    for (int slot = 0; slot < count; ++slot) workgroups[slot].start(launch, body, begin + slot, slot);
    run_resident_workgroups(launch, workgroups, count);
    if (workgroups->has_fault()) break;
  }
  Workgroup::get_current() = nullptr;
}

}  // namespace kiln::sim

// The variadic argument is the statement that each thread runs, in which `launch` is the SimLaunch.
#define KILN_SIM_KERNEL(name, WorkgroupType, needs_ordered_dispatch, ...)                                    \
  extern "C" __attribute__((visibility("default"))) constexpr kiln::SimKernel name = {                       \
      [](kiln::SimLaunch& range) {                                                                           \
        kiln::sim::run_workgroups<WorkgroupType>(range, [](const kiln::SimLaunch& launch) { __VA_ARGS__; }); \
      },                                                                                                     \
      needs_ordered_dispatch};
