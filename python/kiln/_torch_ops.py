"""Kiln's operators as torch.ops.kiln.*, which torch.compile and PyTorch's tracers can record."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kiln import _core, _quantize
from kiln._arrays import LIBRARY_NAMES, allocate_array, get_dtype, get_type_name
from kiln._conv import is_conv_channels_last
from kiln._core import ArgumentError
from kiln._packed import GROUP_ATTRIBUTE, Packed, get_group, parse_format

_LIBRARY = torch.library.Library("kiln", "DEF")


def _define_operator(schema: str, run: Callable[..., Any], run_fake: Callable[..., Any]) -> None:
    """`run` and `run_fake` receive the schema's arguments by name. PyTorch omits those that have their default."""
    # Strides select the kernel and the output's layout, so the compiler must keep those that it traced.
    name = _LIBRARY.define(schema, tags=(torch.Tag.needs_fixed_stride_order,))
    names = [sys.intern(parameter.name) for parameter in getattr(torch.ops.kiln, name).default._schema.arguments]

    def bind_names(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *values, **keywords: function(**dict(zip(names, values, strict=False)), **keywords)

    _LIBRARY.impl(name, bind_names(run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"kiln::{name}", bind_names(run_fake), lib=_LIBRARY)


def _resolve_out_dtype(out: Tensor | None, out_dtype: Any) -> Any:
    """None leaves the type to the operator."""
    if out_dtype is None:
        return None if out is None else out.dtype
    return out_dtype if isinstance(out_dtype, torch.dtype) else get_dtype(torch, out_dtype)


def _check_no_grad(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled():
            raise ArgumentError(
                f"{name} requires a gradient, and Kiln has no backward pass; call it under torch.no_grad()"
            )


# GEMM

_PACKABLE_OPERANDS = ("a", "b", "a_scale", "b_scale")


def _split_formats(formats: str) -> dict[str, str]:
    """The format of each operand that is a Packed."""
    return {name: text for name, text in zip(_PACKABLE_OPERANDS, formats.split(";"), strict=True) if text}


def _run_gemm(shape: Any, formats: str, **arguments: Any) -> Any:
    for name, text in _split_formats(formats).items():
        arguments[name] = Packed.from_format(arguments[name], text)
    return _core.gemm(**arguments)


def _run_fake_gemm(a: Tensor, b: Tensor, counts: Tensor | None, out_dtype: Any, formats: str, **_: Any) -> Tensor:
    packed = {name: parse_format(text) for name, text in _split_formats(formats).items()}
    a_info, b_info = packed.get("a", a), packed.get("b", b)
    shape = _core.infer_gemm_shape(a_info.shape, b_info.shape, has_counts=counts is not None)
    return a.new_empty(shape, dtype=out_dtype or get_dtype(torch, _core.infer_gemm_type(a_info.dtype)))


# A Packed is passed as its data, with its format in `formats`. `shape` is ignored, but exported graphs pass it.
_define_operator(
    "gemm(Tensor a, Tensor b, Tensor? a_scale, Tensor? b_scale, Tensor? bias, str? activation, ScalarType? out_dtype,"
    " str? config, Tensor? residual, Tensor? zero_points, Tensor? counts, int[]? a_group, int[]? b_group,"
    " float[]? clamp, bool batch_invariant, SymInt[] shape, str formats) -> Tensor",
    _run_gemm,
    _run_fake_gemm,
)


def _resolve_group(operand_name: str, stated_group: Any, scale: Any) -> Any:
    """An operator's tensors lose their attributes, so the group that a scale carries becomes an argument."""
    scale_group = None if scale is None else get_group(scale)
    if stated_group is not None and scale_group is not None:
        extents = zip(stated_group, scale_group, (1, 1, *scale.shape)[-2:], strict=True)
        if any(stated != carried and group_count > 1 for stated, carried, group_count in extents):
            raise ArgumentError(
                f"{operand_name}_group is {stated_group}, but {operand_name}_scale was made for groups of {scale_group}"
            )
    return scale_group if stated_group is None else stated_group


def gemm(
    a: Any,
    b: Any,
    a_scale: Any,
    b_scale: Any,
    bias: Tensor | None,
    activation: str | None,
    out: Tensor | None,
    out_dtype: Any,
    config: str | None,
    **arguments: Any,
) -> Any:
    """kiln.gemm under a trace. `arguments` has its keyword-only arguments."""
    if out is not None and arguments["counts"] is not None:
        raise ArgumentError("under torch.compile or a trace, a GEMM with counts takes no out")
    arguments["a_group"] = _resolve_group("a", arguments["a_group"], a_scale)
    arguments["b_group"] = _resolve_group("b", arguments["b_group"], b_scale)
    formats = []
    for name, operand in zip(_PACKABLE_OPERANDS, (a, b, a_scale, b_scale), strict=True):
        formats.append(operand.format if isinstance(operand, Packed) else "")
        arguments[name] = operand.data if isinstance(operand, Packed) else operand
    arguments.update(bias=bias, activation=activation, out_dtype=_resolve_out_dtype(out, out_dtype), config=config)
    _check_no_grad(arguments)
    output = torch.ops.kiln.gemm(**arguments, shape=[], formats=";".join(formats))
    return output if out is None else out.copy_(output)


# Convolution


def _resolve_layout(
    x: Tensor, w: Tensor, residual: Tensor | None, is_channels_last: bool | None = None, **_: Any
) -> bool:
    if is_channels_last is None:
        return is_conv_channels_last(x if residual is None else residual, w)
    return is_channels_last


def _run_conv(padding: list[int] | None, **arguments: Any) -> Any:
    arguments["is_channels_last"] = _resolve_layout(**arguments)
    return _core.conv(padding="same" if padding is None else padding, **arguments)


def _run_fake_conv(
    x: Tensor,
    w: Tensor,
    stride: list[int],
    padding: list[int] | None,
    padding_end: list[int] | None,
    dilation: list[int],
    out_dtype: torch.dtype | None,
    **arguments: Any,
) -> Any:
    extents = [
        _core.infer_conv_extent(
            input=x.size(2 + axis),
            filter=w.size(2 + axis),
            stride=stride[axis],
            dilation=dilation[axis],
            padding=None if padding is None else padding[axis] + (padding_end or padding)[axis],
        )
        for axis in range(x.dim() - 2)
    ]
    type_name = _core.infer_conv_type(x.dtype) if out_dtype is None else get_type_name(out_dtype)
    return allocate_array(x, (x.size(0), w.size(0), *extents), type_name, _resolve_layout(x, w, **arguments))


# A padding of None means "same".
_define_operator(
    "conv(Tensor x, Tensor w, Tensor? bias, int[] stride, int[]? padding, int[] dilation, int groups, str? activation,"
    " str? config, int[]? padding_end, Tensor? x_scale, Tensor? w_scale, Tensor? residual, float[]? clamp,"
    " ScalarType? out_dtype, bool? is_channels_last=None) -> Tensor",
    _run_conv,
    _run_fake_conv,
)


def _expand_to_axes(value: Any, axis_count: int) -> list[int] | None:
    if value is None or value == "same":
        return None
    values = [0] if value == "valid" else [value] if isinstance(value, int) else list(value)
    return values * axis_count if len(values) == 1 else values


def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    activation: str | None,
    out: Tensor | None,
    config: str | None,
    **arguments: Any,
) -> Any:
    """kiln.conv under a trace. `arguments` has its keyword-only arguments, and is_channels_last."""
    arguments.update(x=x, w=w, bias=bias, groups=groups, activation=activation, config=config)
    arguments.update(stride=stride, padding=padding, dilation=dilation)
    for name in ("stride", "padding", "padding_end", "dilation"):
        arguments[name] = _expand_to_axes(arguments[name], w.dim() - 2)
    arguments["out_dtype"] = _resolve_out_dtype(out, arguments["out_dtype"])
    _check_no_grad(arguments)
    output = torch.ops.kiln.conv(**arguments)
    return output if out is None else out.copy_(output)


# Quantisation


def _run_quantize(x: Tensor, dtype: str, scale: str) -> tuple[Tensor, Tensor]:
    values, scales, _ = _quantize.run_quantize(x, dtype, scale)
    return values, scales.data if isinstance(scales, Packed) else scales


def _run_fake_quantize(x: Tensor, dtype: str, scale: str) -> tuple[Tensor, Tensor]:
    type_name = _quantize.resolve_type_name(x.device, dtype)
    if type_name not in LIBRARY_NAMES:
        raise ArgumentError(f"dtype is {dtype}; torch.ops.kiln.quantize supports int8 and the fp8 types")
    _, scale_shape, scale_type = _quantize.describe_scale(tuple(x.shape), scale)
    return allocate_array(x, x.shape, type_name), allocate_array(x, scale_shape, scale_type)


_define_operator("quantize(Tensor x, str dtype, str scale) -> (Tensor, Tensor)", _run_quantize, _run_fake_quantize)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _parse_group(scale: str) -> tuple[int, int]:
    group, _ = _core.parse_scale(scale)
    return group


def quantize(x: Tensor, dtype: object, scale: str) -> tuple[Tensor, Tensor]:
    """kiln.quantize under a trace."""
    _check_no_grad({"x": x})
    if dtype in ("int4", "fp4"):
        raise ArgumentError(f"dtype is {dtype}; under torch.compile or a trace, expected int8 or an fp8 type")
    values, scales = torch.ops.kiln.quantize(x, dtype if isinstance(dtype, str) else get_type_name(dtype), scale)
    scales = scales.detach()  # torch.compile sets attributes only on the single result of an operator
    setattr(scales, GROUP_ATTRIBUTE, _parse_group(scale))
    return values, scales
