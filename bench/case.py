"""A benchmark case: Kiln's call, its baselines and its roofline inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from bench.timing import Call

DTYPES = {
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "int8": torch.int8,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "e4m3fnuz": torch.float8_e4m3fnuz,
    "e5m2fnuz": torch.float8_e5m2fnuz,
    "e8m0": torch.float8_e8m0fnu,
}

ProblemOptions = dict[str, str]
"""The key=value options of a problem string."""
Baselines = dict[str, Callable[[], Call]]
"""By name, functions that prepare a baseline's operands in its preferred layout and return its call."""


@dataclass
class Case:
    group: str
    kiln: Call
    check: Callable[[torch.Tensor], None]
    operation_count: float
    operand_bits: int
    moved_bytes: int
    baselines: Baselines = field(default_factory=dict)
    unchecked_baselines: tuple[str, ...] = ()
    """Baselines that compute another result, such as an integer GEMM without its scales."""


def make_uniform(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(shape, device="cuda", dtype=dtype).uniform_(-1, 1)


def check_close(result: torch.Tensor, expected: torch.Tensor) -> None:
    """Prevents timing a wrong result. The tolerance admits every baseline; `kiln run` checks the strict bound."""
    tolerance = 2**-6 * expected.abs() + 2**-6 * expected.square().mean().sqrt()
    if not ((result.double() - expected).abs() <= tolerance).all():
        raise ArithmeticError("the result differs from the reference by more than the tolerance")
