"""Quantisation of a matrix, with a scale for each group of elements."""

from typing import Any, Literal, NamedTuple

from kiln import _core
from kiln._arrays import LIBRARY_NAMES, Array, allocate_array, get_torch_api, get_type_name, is_torch
from kiln._core import ArgumentError
from kiln._packed import GROUP_ATTRIBUTE, Nibbles, Packed, allocate_matrix, get_matrix_shape
from kiln._tracing import import_torch_ops, is_tracing


class Quantized(NamedTuple):
    """The named tuple that `quantize` returns.

    Args:
        values: The quantised values, in the shape of the input. A `Packed` for int4 and fp4.
        scale: `[row groups, k groups]`, with the input's batch. A `Packed` if it is preshuffled, or if an array could
            not keep its group.
        zero_points: int8 in the shape of `scale`, or None.
    """

    values: Any
    scale: Any
    zero_points: Any = None


def resolve_type_name(device: Any, dtype: object) -> str:
    """Kiln's name for a dtype, with fp8 and bf8 replaced by the encoding of `device`."""
    name = get_type_name(dtype)
    if name not in ("fp8", "bf8"):
        return name
    if getattr(device, "type", device) == "cpu":
        return _core.resolve_fp8_type(name, ordinal=-1, is_hip=False)
    torch_api = get_torch_api()
    ordinal: Any = getattr(device, "index", None) or getattr(device, "id", 0)
    return _core.resolve_fp8_type(name, ordinal, is_hip=bool(torch_api and torch_api.is_hip))


def describe_scale(shape: tuple[int, ...], scale: str) -> tuple[tuple[int, int], tuple[int, ...], str]:
    """The group, shape and type of the scale that the string `scale` specifies for a matrix of `shape`."""
    (rows, k), dtype = _core.parse_scale(scale)
    return (rows, k), (*shape[:-2], -(-shape[-2] // rows) if rows else 1, -(-shape[-1] // k) if k else 1), dtype


def quantize(
    x: Array,
    dtype: object = "fp8",
    scale: str = "row",
    *,
    zero_points: bool = False,
    preshuffle: Literal["a_scale", "b_scale"] | None = None,
    nibbles: Nibbles = "low",
) -> Quantized:
    """Quantises a matrix, with a scale for each group of elements. See docs/quantisation.md for the rounding.

    Under `torch.compile` or a trace, only int8 and the fp8 types are supported, without `zero_points` or `preshuffle`.

    Args:
        x: `[rows, K]` or `[batch, rows, K]` in fp32, fp16 or bf16, with K contiguous.
        dtype: int8, int4, fp4 or an fp8 type, as a dtype or a name. `"fp8"` and `"bf8"` are the device's own e4m3 and
            e5m2.
        scale: The scale group: `"tensor"`, `"row"` or `"ROWSxK"`. A suffix, as in `"1x32:e8m0"`, gives the scale
            another type than fp32.
        zero_points: Quantises int4 asymmetrically, with a zero point for each group.
        preshuffle: Writes the scale in the layout `"a_scale"` or `"b_scale"`.
        nibbles: As for `Packed`.

    Returns:
        A `Quantized`.
    """
    if not is_tracing():
        return run_quantize(x, dtype, scale, zero_points, preshuffle, nibbles)
    if zero_points or preshuffle:
        raise ArgumentError("under torch.compile or a trace, quantize takes neither zero_points nor preshuffle")
    return Quantized(*import_torch_ops().quantize(x, dtype, scale))


def run_quantize(
    x: Array,
    dtype: object,
    scale: str,
    zero_points: bool = False,
    preshuffle: Literal["a_scale", "b_scale"] | None = None,
    nibbles: Nibbles = "low",
) -> Quantized:
    shape = get_matrix_shape(x)
    name = resolve_type_name(x.device, dtype)
    group, scale_shape, scale_type = describe_scale(shape, scale)
    if name not in (*LIBRARY_NAMES, "int4", "fp4") or "none" in (name, scale_type) or scale_type not in LIBRARY_NAMES:
        raise ArgumentError(
            f"dtype is {dtype} and scale is {scale!r}; expected int8, int4, fp4 or an fp8 type, with a scale"
        )
    if preshuffle not in (None, "a_scale", "b_scale"):
        raise ArgumentError(f"preshuffle is {preshuffle!r}; expected a_scale, b_scale or None")
    result = Quantized(
        allocate_matrix(x, shape, name, nibbles=nibbles),
        allocate_matrix(x, scale_shape, scale_type, preshuffle or "plain", group=group),
        allocate_array(x, scale_shape, "int8") if zero_points else None,
    )
    _core.quantize(x, result.values, result.scale, result.zero_points, group)
    if preshuffle:
        return result
    # A copy of a tensor loses its attribute, which is safe only if its shape does not imply another group.
    if is_torch(x) and not _core.implies_other_group(shape[-2], shape[-1], group):
        setattr(result.scale, GROUP_ATTRIBUTE, group)
        return result
    is_implied = all(
        extent == 0 or (extent.bit_count() == 1 and (size <= extent or size % extent == 0))
        for size, extent in zip(shape[-2:], group, strict=True)
    )
    return result if is_implied else result._replace(scale=Packed(result.scale, scale_type, group=group))
