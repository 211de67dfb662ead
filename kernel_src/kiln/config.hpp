// How a kernel computes its problem. [The command line](cli.md#config-strings) describes each field and value.
#pragma once

#include "kiln/gemm_desc.hpp"

namespace kiln {

// The kernel family.
enum class Loop { automatic, staged, streaming, specialised, direct, depthwise, elementwise };

// The software pipeline of the staged family.
enum class Pipeline { automatic, basic, memory, double_buffer, interleaved, ping_pong, direct_to_lds, register_b };

// Mainloop instruction scheduling. `compiler`: no hints. `intrawave`: loads interleave with the wave's MMAs.
// `interwave`: waves alternate between loads and MMAs.
enum class Scheduler { automatic, compiler, intrawave, interwave };

// `early` is Hopper's programmatic dependent launch (PDL): the prologue overlaps the end of the previous kernel.
enum class Start { automatic, early, late };

// Whether the compute units that the tail wave would leave idle take a part of each tile's k.
enum class StreamK { automatic, off, on };

// Extents or counts along the three dimensions of a GEMM.
struct GemmShape {
  int m = 0;
  int n = 0;
  int k = 0;

  constexpr bool operator==(const GemmShape&) const = default;
};

// The planner chooses each field that is zero or `automatic`. Any other value pins the field.
struct Config {
  Loop loop = Loop::automatic;
  GemmShape tile = {};     // of a workgroup
  GemmShape waves = {};    // that issue MMAs, along each dimension of the tile
  GemmShape cluster = {};  // workgroups that share operands (m, n) or reduce their K splits in shared memory (k)
  Extents patch = {};      // the output pixels of a direct tile, or of a depthwise thread
  int taps = 0;            // of a filter's row, that share one im2col load
  Pipeline pipeline = Pipeline::automatic;
  Scheduler scheduler = Scheduler::automatic;
  int lds_buffers = 0;  // k-tiles that LDS holds
  int wave_groups = 0;  // with two, one issues MMAs while the other loads
  int stages = 0;       // k-tiles in flight
  int split_k = 0;      // K splits, each in a workgroup of its own
  int band = 0;         // rows of tiles in one group of the tile swizzle
  int xcds = 0;         // L2 caches among which the hardware distributes workgroups
  int occupancy = 0;    // workgroups that must fit one compute unit
  Start start = Start::automatic;
  StreamK stream_k = StreamK::automatic;

  // Makes the pinned fields hints: the planner keeps those that it can, and rejects none. No instance has it set.
  bool nearest = false;

  constexpr bool operator==(const Config&) const = default;
};

// Processors that run the same device code.
enum class Arch { gfx90a, gfx942, gfx950, gfx11, gfx12, sm80, sm89, sm90 };

// Everything that a kernel is compiled for.
struct KernelTraits {
  Arch arch = Arch::gfx942;
  GemmDesc gemm = {};
  Config config = {};

  constexpr bool operator==(const KernelTraits&) const = default;
};

}  // namespace kiln
