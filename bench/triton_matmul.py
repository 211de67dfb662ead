"""A persistent TMA matmul in Triton: the baseline for first-call latency."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

TILE_MN, TILE_K = 128, 64


@triton.jit  # type: ignore[untyped-decorator]
def _matmul_kernel(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    tile_count: tl.int32,
    n_tile_count: tl.constexpr,
    k: tl.constexpr,
    tile_mn: tl.constexpr,
    tile_k: tl.constexpr,
) -> None:
    for tile in tl.range(tl.program_id(0), tile_count, tl.num_programs(0), flatten=True):
        row, column = tile // n_tile_count * tile_mn, tile % n_tile_count * tile_mn
        accumulators = tl.zeros((tile_mn, tile_mn), tl.float32)
        for k_offset in range(0, k, tile_k):
            accumulators = tl.dot(a.load([row, k_offset]), b.load([column, k_offset]).T, accumulators)
        out.store([row, column], accumulators.to(tl.bfloat16))


def run_persistent_matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """a @ b.T in bf16. As in Kiln, N and K are static."""
    out = a.new_empty(a.size(0), b.size(0))
    n_tile_count = triton.cdiv(b.size(0), TILE_MN)
    tile_count = triton.cdiv(a.size(0), TILE_MN) * n_tile_count
    descriptors = [
        TensorDescriptor.from_tensor(x, [TILE_MN, width]) for x, width in ((a, TILE_K), (b, TILE_K), (out, TILE_MN))
    ]
    sm_count = torch.cuda.get_device_properties(a.device).multi_processor_count
    _matmul_kernel[(min(tile_count, sm_count),)](
        *descriptors, tile_count, n_tile_count, a.size(1), TILE_MN, TILE_K, num_warps=8, num_stages=4
    )
    return out
