// The interface between the runtime and a kernel that is compiled for sim.
#pragma once

#include "common/math.hpp"

namespace kiln {

struct SimRange {
  const char* begin;
  const char* end;
  bool is_writable;
};

// A range of whole clusters of one launch, which one host thread runs.
struct SimLaunch {
  static constexpr Index kStackBytes = Index{96} * 1024;
  static constexpr int kMaxResidentCount = 16;

  const void* params = nullptr;
  const void* tma_params = nullptr;
  const SimRange* ranges = nullptr;
  int range_count = 0;
  int thread_count = 0;
  int lds_bytes = 0;
  int cluster_size = 1;
  int resident_count = 1;  // workgroups that run concurrently; a multiple of cluster_size
  u32 workgroup_begin = 0;
  u32 workgroup_end = 0;
  u32 schedule_seed = 0;
  char* stacks = nullptr;  // kStackBytes for each resident thread

  u64 bank_conflict_cycles = 0;
  char fault_message[1024] = {};  // empty if there is no fault
};

// The symbol that an entry point exports.
struct SimKernel {
  void (*run)(SimLaunch&);
  bool needs_ordered_dispatch;  // a workgroup may wait on one with a lower index in another cluster
};

// The contents of a TensorMap on sim. Dimensions are innermost first.
struct SimTensorMap {
  enum class Mode : u32 { none, tiled = 0x7a11ed00, im2col = 0x122c0100 };  // unlikely in uninitialised memory

  char* data;
  Index size[5];
  Index stride_bytes[5];
  Mode mode;
  u16 box[5];  // im2col: channels per pixel, then pixels per column
  short lower_corner[3];
  short upper_corner[3];
  u8 traversal_stride[5];
  u8 rank;
  u8 swizzle_bytes;
};

}  // namespace kiln
