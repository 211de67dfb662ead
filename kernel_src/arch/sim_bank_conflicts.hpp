// Counts the cycles that a wave's LDS accesses lose to bank conflicts.
#pragma once

#include "arch/base.hpp"

namespace kiln::sim {

struct LdsAccess {
  int offset;
  short bytes;
  bool is_store;
};

// One lane's accesses since the last wave collective.
struct LdsAccessLog {
  static constexpr int kCapacity = 256;

  int count;
  LdsAccess accesses[kCapacity];

  void append(const LdsAccess& access) {
    if (count < kCapacity) accesses[count++] = access;
  }
};

// A phase is a set of lanes whose accesses LDS serves in the same cycle.
inline int get_lds_phase(int lane, const LdsAccess& access, int bytes_per_cycle) {
  const int phase_lane_count = min(bytes_per_cycle / max<int, int>(access.bytes, 4), kWaveSize);
  if (!is_cdna(kArch) || access.bytes != 16 || access.is_store) return lane / phase_lane_count;
  const int quarter = lane % 16 / 4;
  const int half = lane % 32 / 16;
  if (kArchInfo.lds_bank_count == 64) return lane / 32 * 2 + (int{quarter == 1 || quarter == 2} ^ half);
  return lane / 32 * 4 + (quarter ^ half);
}

// The i-th accesses of the lanes count as one instruction. Reads of one address are a broadcast.
inline int count_bank_conflict_cycles(const LdsAccessLog* logs) {
  int conflict_cycles = 0;
  for (int i = 0; i < logs[0].count; ++i) {
    const LdsAccess& first = logs[0].accesses[i];
    const int bytes_per_cycle = kArchInfo.lds_bank_count == 64 && !first.is_store ? 256 : 128;
    int last_index[8][64];
    int access_count[8][64] = {};
    int phase_cycles[8] = {};
    for (int lane = 0; lane < kWaveSize; ++lane) {
      const LdsAccess& access = logs[lane].accesses[i];
      if (i >= logs[lane].count || access.bytes != first.bytes || access.is_store != first.is_store) continue;
      const int phase = get_lds_phase(lane, access, bytes_per_cycle);
      const int width = max<int, int>(access.bytes, 4);
      const int bank = access.offset % bytes_per_cycle / width;
      if (access_count[phase][bank] != 0 && last_index[phase][bank] == access.offset / width) continue;
      last_index[phase][bank] = access.offset / width;
      phase_cycles[phase] = max(phase_cycles[phase], ++access_count[phase][bank]);
    }
    for (const int cycles : phase_cycles) conflict_cycles += max(cycles - 1, 0);
  }
  return conflict_cycles;
}

}  // namespace kiln::sim
