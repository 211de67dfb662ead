// The cost model that the staged and streaming families share. Each has its own values of the coefficients.
#pragma once

#include "runtime/kernels/kernel_family.hpp"
#include "runtime/kernels/workload.hpp"

namespace kiln {

struct WaveMmaCoefficients {
  // Each weight multiplies a time that follows from the GPU's peak throughput.
  double mma_weight = 1;
  double lds_weight = 1;
  double l2_weight = 1;
  double dram_weight = 1;
  double latency_weight = 1;
  double launch_weight = 1;

  double access_cycles = 1.0 / 12;       // of one lane's global load
  double unaligned_line_cycles = 0.818;  // NVIDIA's L1 looks up one line in each cycle
  double subword_line_cycles = 0.92;     // where the parts of a word must then be joined
  double lds_write_weight = 1.5;         // of a write from registers, against a read
  double redundant_a_weight = 0.5;       // of each further wave that loads the same rows of A
  double valu_lanes = 96;                // operations in a cycle
  double address_operations = 2;         // for each access
  double im2col_address_operations = 10;
  double upconvert_operations = 2;    // for each element
  double promotion_operations = 1.5;  // for each accumulator

  double exposed_share = 0.6;             // of the time of the resources that are not the busiest
  double overlapped_exposed_share = 0.3;  // the same, in a pipeline that overlaps
  double barrier_cycles = 80;
  double ping_pong_valu_share = 0.25;
  double ping_pong_lds_latency_cycles = 150;
  double ping_pong_switch_cycles = 25;
  double ping_pong_exposed_share = 0.08;

  double bandwidth_share = 1;     // a compute unit's DRAM bandwidth over its even share
  double epilogue_cycles = 0.04;  // for each output
  double tile_us = 0.1;
  double im2col_row_round_trips = 0.00705;  // NVIDIA: a tile's first loads wait for its rows' addresses
  double memory_overlap = 0.4;              // the share of the shorter of mainloop and DRAM time that is exposed
  double matrix_memory_overlap = 0.123;     // NVIDIA's staged family, whose prologue overlaps DRAM too
  double matrix_prologue_weight = 0.529;
  double stream_k_slowdown = 1.04;
};

CoefficientSet make_wave_mma_coefficients(Arch arch);

// Of the main kernel and, with split-K, the reduction.
double estimate_wave_mma_us(const KernelFamily& family, const CostModel& model, const KernelTraits& traits,
                            const Workload& work);

}  // namespace kiln
