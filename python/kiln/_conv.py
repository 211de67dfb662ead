"""Convolution, and the memory layouts of its PyTorch operands."""

import math
import sys
from collections.abc import Sequence
from typing import Literal, TypeAlias

from kiln import _core
from kiln._arrays import Array, is_torch
from kiln._gemm import Activation
from kiln._tracing import import_torch_ops, is_tracing

PerDimension: TypeAlias = int | Sequence[int]


def conv(
    x: Array,
    w: Array,
    bias: Array = None,
    stride: PerDimension = 1,
    padding: PerDimension | Literal["same", "valid"] = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
    activation: Activation | None = None,
    out: Array = None,
    config: str | None = None,
    *,
    padding_end: PerDimension | None = None,
    x_scale: Array = None,
    w_scale: Array = None,
    residual: Array = None,
    clamp: tuple[float, float] | None = None,
    out_dtype: object = None,
) -> Array:
    """Computes PyTorch's `conv1d`, `conv2d` or `conv3d`, then adds `bias` and `residual` and applies `activation`.

    See docs/convolution.md.

    Args:
        x: The input, `[N, C, ...]`. Its strides determine the layout, channels first or last. A PyTorch tensor may
            omit N.
        w: The filters, `[K, C / groups, ...]`. A PyTorch tensor whose layout differs from that of `x` is copied in
            each call.
        bias: `[K]`, in fp32, fp16 or bf16.
        stride: One integer, or one for each spatial dimension.
        padding: Zero padding: one integer, one for each spatial dimension, `"valid"` for none, or `"same"` for
            `ceil(size / stride)` outputs, with the odd pixel at the end.
        dilation: One integer, or one for each spatial dimension.
        groups: The number of channel groups, which must divide C and K.
        activation: As for `gemm`.
        out: The output, `[N, K, ...]`, channels first or last. Allocated if None.
        config: As for `gemm`.
        padding_end: The padding at the end of each dimension, if it differs from `padding`.
        x_scale: One factor for all of `x`.
        w_scale: One factor for all of `w`, or one for each output channel.
        residual: Added before the activation. It has the type, shape and strides of the output.
        clamp: As for `gemm`.
        out_dtype: fp32, fp16 or bf16, as a dtype or a name. Defaults to the type of `out`, else that of `x`, or fp16
            if `x` is quantised.

    Returns:
        `out`, or a new array with the layout of `residual`, else that of `x`.
    """
    x_rank, w_rank = (x.ndim, w.ndim) if is_torch(x) and is_torch(w) else (0, 0)
    is_unbatched = x_rank == w_rank - 1
    if is_unbatched:
        x, out, residual = (None if tensor is None else tensor[None] for tensor in (x, out, residual))
    is_channels_last = None
    if x_rank + is_unbatched == w_rank > 2:
        is_channels_last = is_conv_channels_last(x, w)
        w = _make_filter_channels_last(w) if is_channels_last else w.contiguous()
        # The output must have the layout of the residual.
        if is_torch(residual) and residual.ndim == w_rank and residual.size(1) > 1 < math.prod(residual.shape[2:]):
            is_channels_last = bool(residual.stride(1) == 1)
    output = (import_torch_ops() if is_tracing() else _core).conv(
        x,
        w,
        bias,
        stride,
        padding,
        dilation,
        groups,
        activation,
        out,
        config,
        padding_end=padding_end,
        x_scale=x_scale,
        w_scale=w_scale,
        residual=residual,
        clamp=clamp,
        out_dtype=out_dtype,
        is_channels_last=is_channels_last,
    )
    return output[0] if is_unbatched else output


def make_channels_last(tensor: Array) -> Array:
    """A PyTorch tensor of any rank, dense and with its second dimension innermost."""
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def _make_filter_channels_last(w: Array) -> Array:
    """Returns `w` itself in the common cases, which saves the host time of three PyTorch operators."""
    if w.ndim == 4 and w.is_contiguous(memory_format=sys.modules["torch"].channels_last):
        return w
    return w if w.size(1) == 1 and w.is_contiguous() else make_channels_last(w)


def is_conv_channels_last(x: Array, w: Array) -> bool:
    """The layout of the PyTorch tensor `x`. If sizes of 1 make that ambiguous, the layout of PyTorch's output."""
    shape = x.shape
    if shape[1] > 1 and math.prod(shape[2:]) > 1:
        return bool(x.stride(1) == 1)
    return len(shape) > 3 and (_has_channels_last_strides(x) or _has_channels_last_strides(w))


def _has_channels_last_strides(tensor: Array) -> bool:
    """PyTorch's test: the strides increase from the channels to the batch, those of size-1 dimensions included."""
    min_stride = channel_stride = tensor.stride(1)
    for dimension in (1, *range(tensor.dim() - 1, 1, -1), 0):
        size, stride = tensor.size(dimension), tensor.stride(dimension)
        if size == 0 or stride == 0 or stride < min_stride or (dimension == 0 and min_stride == channel_stride):
            return False
        min_stride = stride * size
    return True
