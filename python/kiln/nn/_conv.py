"""The convolution layers."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from kiln._conv import conv, make_channels_last
from kiln.nn._dispatch import Epilogue, prepare_operands


class ChannelNormalization(NamedTuple):
    """The operands of an eval-mode batch norm."""

    mean: Tensor
    variance: Tensor
    weight: Tensor | None
    bias: Tensor | None
    eps: float


class Conv(nn.modules.conv._ConvNd):
    """The base class of the convolution layers that run on Kiln. They read their parameters in each call."""

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, get_bias(self)
        output = run_conv(self, input, weight, bias, None, {})
        return self._conv_forward(input, weight, bias) if output is None else output

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        # folded_bias belongs to the filter that it was saved with, so it is added and removed with that filter.
        folded_bias = state_dict.get(prefix + "folded_bias")
        if isinstance(folded_bias, Tensor) and "folded_bias" not in self._buffers:
            self.register_buffer("folded_bias", self.weight.new_zeros(self.out_channels, dtype=torch.float32))
        elif folded_bias is None and prefix + "weight" in state_dict:
            self._buffers.pop("folded_bias", None)
        super()._load_from_state_dict(state_dict, prefix, *arguments)


class Conv1d(Conv, nn.Conv1d):
    """An `nn.Conv1d` that runs on Kiln, with the same constructor."""


class Conv2d(Conv, nn.Conv2d):
    """An `nn.Conv2d` that runs on Kiln, with the same constructor."""


class Conv3d(Conv, nn.Conv3d):
    """An `nn.Conv3d` that runs on Kiln, with the same constructor."""


def get_bias(layer: Conv) -> Tensor | None:
    """The layer's bias, plus that of a batch norm which a state dict of Kiln 0.1 had folded into it."""
    bias, folded_bias = layer.bias, layer._buffers.get("folded_bias")
    if folded_bias is None:
        return bias
    return (folded_bias if bias is None else folded_bias + bias).to(layer.weight.dtype)


def _fold_normalization(norm: ChannelNormalization, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    """The w_scale and bias of kiln.conv, in fp32. They are never cached: many updates leave no version counter."""
    scale = (norm.variance.float() + norm.eps).rsqrt_()
    if norm.weight is not None:
        scale = scale.mul_(norm.weight)
    mean = norm.mean if bias is None else norm.mean.float() - bias
    return scale, (mean * scale).neg_() if norm.bias is None else torch.addcmul(norm.bias, mean, scale, value=-1)


def _match_pytorch_layout(input: Tensor, weight: Tensor) -> Tensor:
    """Kiln's output has the input's layout. PyTorch's is contiguous in 1D, else channels last if either operand is."""
    if weight.dim() == 3:
        return input.contiguous()
    if input.stride(1) != 1 and weight.stride(1) == 1 and weight.stride(2) != 1:
        converted: Tensor = make_channels_last(input)
        return converted
    return input


def run_conv(
    layer: Conv,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    norm: ChannelNormalization | None,
    epilogue: Epilogue,
) -> Tensor | None:
    """The layer's convolution, the batch norm and the epilogue, or None if Kiln cannot run this call."""
    operands = prepare_operands(input, weight, bias) if layer.padding_mode == "zeros" else None
    if operands is None:
        return None
    input, weight, bias = operands
    rank = len(layer.kernel_size) + 2
    is_batched = input.dim() == rank
    if weight.dim() != rank or not (is_batched or (input.dim() == rank - 1 and norm is None)):
        return None
    scale = None
    if norm is not None:
        scale, bias = _fold_normalization(norm, bias)
    input = _match_pytorch_layout(input if is_batched else input.unsqueeze(0), weight)
    padding: Any = layer.padding
    output: Tensor = conv(
        input, weight, bias, layer.stride, padding, layer.dilation, layer.groups, w_scale=scale, **epilogue
    )
    return output if is_batched else output.squeeze(0)
