"""Timing: a graph of back-to-back calls, weights rotating through 256 MB, and the median of several replays."""

import functools
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch

ROTATION_BYTES = 256 << 20
MAX_CALL_COUNT = 512
TARGET_REPLAY_US = 2000
REPLAY_COUNT = 7

Call = Callable[[int], object]
"""Runs an operation on copy i of its weights."""


class RotatingCopies:
    """Enough copies of a tensor that each is evicted from the caches before it is used again."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._copies = [tensor]
        self._count = min(-(-ROTATION_BYTES // max(tensor.nbytes, 1)), MAX_CALL_COUNT)

    def __getitem__(self, call_index: int) -> torch.Tensor:
        while len(self._copies) <= call_index % self._count:
            self._copies.append(self._copies[0].clone())
        return self._copies[call_index % self._count]


class _CallGraph:
    """A graph of back-to-back calls."""

    def __init__(self, call: Call, call_count: int) -> None:
        for i in range(call_count):  # also allocates the copies, which must not happen during capture
            call(i)
        torch.cuda.synchronize()
        self._graph, self._call_count = torch.cuda.CUDAGraph(), call_count
        self._event_pairs: list[list[torch.cuda.Event]] = []
        with torch.cuda.stream(_get_capture_stream()):
            self._graph.capture_begin()
            for i in range(call_count):
                call(i)
            self._graph.capture_end()
        self._graph.replay()

    def time_replay(self) -> "_CallGraph":
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        self._graph.replay()
        end.record()
        self._event_pairs.append([start, end])
        return self

    def get_median_us(self) -> float:
        torch.cuda.synchronize()
        return (
            float(statistics.median(start.elapsed_time(end) for start, end in self._event_pairs))
            * 1e3
            / self._call_count
        )


@functools.cache
def _get_capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def measure_times_us(*calls: Call, replay_count: int = REPLAY_COUNT) -> list[float]:
    """Replays are interleaved, because the clock drops as the GPU heats, which would penalise the last call."""
    # A long call moves enough data to flush the caches, so its graph needs fewer calls.
    counts = [
        min(max(round(TARGET_REPLAY_US / _CallGraph(call, 2).time_replay().get_median_us()), 2), MAX_CALL_COUNT)
        for call in calls
    ]
    graphs = [_CallGraph(call, count) for call, count in zip(calls, counts, strict=True)]
    for graph in graphs * replay_count:
        graph.time_replay()
    return [graph.get_median_us() for graph in graphs]


def measure_time_us(call: Call) -> float:
    return measure_times_us(call)[0]


@dataclass(frozen=True)
class Roofline:
    """The GPU's measured peak throughput and launch latency."""

    fp16_operations_per_us: float
    launch_us: float
    bytes_per_us: float

    def compute_bound_us(self, operation_count: float, operand_bits: int, moved_bytes: float) -> float:
        # 8-bit MMA has twice the 16-bit throughput. fp32 is bounded by the 16-bit throughput.
        compute_us = operation_count / self.fp16_operations_per_us * min(operand_bits, 16) / 16
        return max(compute_us, self.launch_us + moved_bytes / self.bytes_per_us)


@functools.cache
def measure_roofline() -> Roofline:
    size = 8192
    a, b = (torch.rand(size, size, device="cuda", dtype=torch.bfloat16) * 2 - 1 for _ in range(2))
    fp16_operations_per_us = 2 * size**3 / measure_time_us(lambda _: a @ b.T)

    def measure_copy_us(byte_count: int) -> float:
        sources = RotatingCopies(torch.rand(byte_count // 4, device="cuda"))
        out = torch.empty_like(sources[0])
        return measure_time_us(lambda i: torch.neg(sources[i], out=out))

    small_bytes, large_bytes = 1 << 19, 1 << 29
    small_us = measure_copy_us(small_bytes)
    bytes_per_us = 2 * (large_bytes - small_bytes) / (measure_copy_us(large_bytes) - small_us)
    return Roofline(fp16_operations_per_us, small_us - small_bytes / bytes_per_us, bytes_per_us)
