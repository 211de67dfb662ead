"""The bias, residual and activation that a problem states, for Kiln and as PyTorch applies them."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from bench.case import DTYPES, ProblemOptions, make_uniform

CLAMP_BOUNDS = (0, 6)
ACTIVATIONS: dict[str | None, Callable[[torch.Tensor], torch.Tensor]] = {
    None: lambda x: x,
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "silu": lambda x: functional.silu(x, inplace=True),
    "hardswish": lambda x: functional.hardswish(x, inplace=True),
    "clamp": lambda x: x.clamp_(*CLAMP_BOUNDS),
}


class Epilogue:
    def __init__(self, options: ProblemOptions, channel_count: int, make_residual: Callable[[], torch.Tensor]) -> None:
        self.bias = make_uniform(channel_count, dtype=DTYPES[options["bias"]]) if "bias" in options else None
        self.residual = make_residual() if "residual" in options else None
        self.activation = options.get("activation")
        self.activate = ACTIVATIONS[self.activation]
        arguments = {
            "bias": self.bias,
            "residual": self.residual,
            "activation": self.activation,
            "clamp": CLAMP_BOUNDS if self.activation == "clamp" else None,
        }
        self.arguments: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
        self.read_bytes = 0 if self.residual is None else self.residual.nbytes

    def apply(self, biased: torch.Tensor, index: Any = ...) -> torch.Tensor:
        """Applies the residual and the activation to `biased`, which is output[index]."""
        return self.activate(biased if self.residual is None else biased.add_(self.residual[index]))
