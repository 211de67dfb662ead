"""Decides, for each call of a layer, whether Kiln or PyTorch runs it, and in which dtype."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch.autograd import forward_ad
from torch.jit._trace import is_tracing

FLOAT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)

Epilogue = dict[str, Any]
"""Keyword arguments of kiln.gemm and kiln.conv, such as activation and clamp."""


def is_dense_tensor(tensor: Any) -> bool:
    """A tensor subclass may define its own linear or convolution, and may have no memory for a kernel to read."""
    cls = type(tensor)
    if cls is nn.Parameter or cls is Tensor or (cls is FakeTensor and torch.compiler.is_compiling()):  # torch.export
        return (tensor.is_cuda or tensor.is_cpu) and tensor.layout is torch.strided and not tensor.is_nested
    return False


def are_supported(*tensors: Tensor | None) -> bool:
    """Whether Kiln's kernels can read these tensors, and no transform needs PyTorch's own operators."""
    for tensor in tensors:
        if tensor is not None and not (is_dense_tensor(tensor) and tensor.dtype in FLOAT_DTYPES):
            return False
    return not (torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0 or is_tracing())


def needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def get_autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    device_type = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else None


def prepare_operands(input: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None] | None:
    """The operands after autocast, or None if PyTorch must run the call or report its error."""
    if not are_supported(input, weight, bias):
        return None
    if needs_gradient(input, weight, bias):
        if not torch.compiler.is_compiling():
            warnings.warn(
                "a converted layer runs on PyTorch because its input or parameters require a gradient; "
                "call the model under torch.no_grad() or torch.inference_mode() to run it on Kiln",
                stacklevel=1,
            )
        return None
    if bias is not None and bias.shape != weight.shape[:1]:
        return None
    dtype = get_autocast_dtype(input)
    if dtype is not None:
        return input.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
    return (input, weight, bias) if input.dtype is weight.dtype else None


def is_call_customized(module: nn.Module) -> bool:
    """Whether calling the module runs more than its class's forward."""
    return bool(module._forward_hooks) or bool(module._forward_pre_hooks) or "forward" in module.__dict__
