"""The host time of a call from Python, for Kiln and its baselines: python -m bench.host_time."""

import importlib.util
import os
import statistics
import tempfile
import time
from collections.abc import Callable

import kiln
import torch

BURST_CALL_COUNT = 100


def measure_call_us(call: Callable[[], object]) -> float:
    """Bursts are short enough that the launch queue never fills."""
    times = []
    for _ in range(101):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(BURST_CALL_COUNT):
            call()
        times.append((time.perf_counter() - start) * 1e6 / BURST_CALL_COUNT)
    return statistics.median(times)


def measure_first_call_ms(multiply: Callable[[torch.Tensor, torch.Tensor], object], dtype: torch.dtype) -> float:
    """The median over shapes that each need a different kernel."""
    times = []
    for index, m in enumerate((16, 128, 512, 2048, 4096)):
        a, b = (torch.rand(rows, 4096 + 512 * index, device="cuda").to(dtype) for rows in (m, 2048))
        torch.cuda.synchronize()
        start = time.perf_counter()
        multiply(a, b)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times)


def make_block_scales(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    group_count = a.size(1) // 128
    return torch.ones(group_count, a.size(0), device="cuda").T, torch.ones(b.size(0) // 128, group_count, device="cuda")


def run_deep_gemm(a: torch.Tensor, b: torch.Tensor) -> None:
    import deep_gemm

    a_scale, b_scale = make_block_scales(a, b)
    deep_gemm.fp8_gemm_nt((a, a_scale), (b, b_scale), a.new_empty(a.size(0), b.size(0), dtype=torch.bfloat16))


def main() -> None:
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ.update(
            KILN_CACHE_DIR=f"{cache_directory}/kiln",
            DG_JIT_CACHE_DIR=f"{cache_directory}/dg",
            TRITON_CACHE_DIR=cache_directory,
        )
        from bench.triton_matmul import run_persistent_matmul

        fp8 = torch.float8_e4m3fn
        print(f"first call, bf16: kiln {measure_first_call_ms(kiln.gemm, torch.bfloat16):.0f} ms")
        print(f"first call, bf16: Triton {measure_first_call_ms(run_persistent_matmul, torch.bfloat16):.0f} ms")
        ms = measure_first_call_ms(lambda a, b: kiln.gemm(a, b, *make_block_scales(a, b)), fp8)
        print(f"first call, block-scale fp8: kiln {ms:.0f} ms")
        if importlib.util.find_spec("deep_gemm"):
            print(f"first call, block-scale fp8: DeepGEMM {measure_first_call_ms(run_deep_gemm, fp8):.0f} ms")

        a, b, out = (torch.rand(rows, 256, device="cuda", dtype=torch.bfloat16) for rows in (16, 256, 16))
        transposed = b.T
        for name, call in {
            "kiln.gemm": lambda: kiln.gemm(a, b),
            "torch.mm": lambda: torch.mm(a, transposed),
            "kiln.gemm with out": lambda: kiln.gemm(a, b, out=out),
            "torch.mm with out": lambda: torch.mm(a, transposed, out=out),
        }.items():
            print(f"{name}: {measure_call_us(call):.1f} us a call")


if __name__ == "__main__":
    main()
