"""Convolution cases: Kiln against cuDNN or MIOpen, through PyTorch."""

from typing import Any

import kiln
import torch

from bench.case import DTYPES, Case, ProblemOptions, check_close, make_uniform
from bench.epilogue import Epilogue
from bench.timing import RotatingCopies


def _get_group_name(options: ProblemOptions) -> str:
    if options.get("activation") == "relu" and "residual" not in options:
        return "convolution + bias + ReLU"
    if options.keys() & {"bias", "residual", "activation"}:
        return "convolution, with another epilogue"
    if "a_scale" in options:
        return "8-bit convolution"
    if int(options["groups"]) > 1:
        kind = "depthwise" if options["groups"] == options["c"] else "grouped"
    else:
        kind = "3-channel" if options["c"] == "3" else "dense"
    return f"{kind} convolution, {'fp32' if options['type'] == 'fp32' else '16-bit'}, {options['layout'].upper()}"


def make_conv_case(options: ProblemOptions) -> Case:
    n, c, k, groups = (int(options[name]) for name in ("n", "c", "k", "groups"))
    size, filter_size, stride, pad, dilation = (
        tuple(map(int, options[name].split("x"))) for name in ("size", "filter", "stride", "pad", "dilation")
    )
    is_quantized = "a_scale" in options
    dtype = torch.float16 if is_quantized else DTYPES[options["type"]]

    def make_tensor(outer: int, channels: int, extents: tuple[int, ...]) -> torch.Tensor:
        if options["layout"] == "nchw":
            return make_uniform(outer, channels, *extents, dtype=dtype)
        return make_uniform(outer, *extents, channels, dtype=dtype).movedim(-1, 1)

    x, w = make_tensor(n, c, size), RotatingCopies(make_tensor(k, c // groups, filter_size))
    scales: dict[str, Any] = {}
    kiln_x, kiln_w = x, w
    if is_quantized:  # PyTorch has no such convolution, so the baseline takes the same values in fp16
        kiln_x, kiln_w = (x * 127).to(DTYPES[options["type"]]), RotatingCopies((w[0] * 127).to(DTYPES[options["type"]]))
        x, w = kiln_x.half() / 128, RotatingCopies(kiln_w[0].half() / 128)
        scales = {
            name: torch.full((count,), 1 / 128, device="cuda") for name, count in (("x_scale", 1), ("w_scale", k))
        }
    convolve: Any = getattr(torch.nn.functional, f"conv{len(size)}d")

    geometry: dict[str, Any] = {"stride": stride, "padding": pad, "dilation": dilation, "groups": groups}
    with torch.backends.cudnn.flags(enabled=False):
        accumulators = convolve(x[-1:].float(), w[0].float(), **geometry).double()
    epilogue = Epilogue(options, k, lambda: make_tensor(n, k, accumulators.shape[2:]))
    bias = 0 if epilogue.bias is None else epilogue.bias.view(k, *[1] * len(size))
    expected = epilogue.apply(accumulators + bias, slice(-1, None))
    output_count = n * expected.numel()
    return Case(
        group=_get_group_name(options),
        kiln=lambda i: kiln.conv(kiln_x, kiln_w[i], **geometry, **epilogue.arguments, **scales),
        check=lambda result: check_close(result[-1:], expected),
        operation_count=2 * output_count * w[0][0].numel(),
        operand_bits=8 * kiln_x.itemsize,
        moved_bytes=min(kiln_x.nbytes, output_count // k * c * w[0][0, 0].numel() * kiln_x.itemsize)
        + kiln_w[0].nbytes
        + output_count * x.itemsize
        + epilogue.read_bytes,
        baselines={"torch.conv": lambda: lambda i: epilogue.apply(convolve(x, w[i], epilogue.bias, **geometry))},
    )
