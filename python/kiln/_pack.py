"""Packing of weights and scales into their preshuffled layouts."""

from typing import Literal

from kiln import _core
from kiln._arrays import Array, get_type_name, is_torch
from kiln._core import ArgumentError
from kiln._packed import GROUP_ATTRIBUTE, Layout, Packed, allocate_matrix, get_group, get_matrix_shape
from kiln._tracing import is_compiling, is_tracing


def _pack(x: Array, layout: Layout, dtype: str | None = None) -> Packed:
    if not is_compiling() and is_tracing():  # torch.compile inserts a graph break instead
        raise ArgumentError("a trace cannot record packing; pack weights and scales outside the traced function")
    source = x if isinstance(x, Packed) else Packed(x)
    packed: Packed = allocate_matrix(
        source.data, get_matrix_shape(x), dtype or source.dtype, layout, source.nibbles, source.group
    )
    _core.pack(source, packed)
    return packed


def pack(weights: Array) -> Packed:
    """Copies weights into the preshuffled layout, which is the same for every target, M and config.

    Args:
        weights: `[N, K]` or `[batch, N, K]`, as an array or a plain `Packed`.

    Returns:
        A `Packed` to pass as `b`.
    """
    return _pack(weights, "weights")


def pack_scale(scale: Array, operand: Literal["a", "b"]) -> Packed:
    """Copies a scale into the preshuffled layout of its operand.

    Args:
        scale: `[row groups, k groups]`, with an optional batch.
        operand: `"a"` or `"b"`, whose layouts differ.

    Returns:
        A `Packed` with the group of `scale`, to pass as `a_scale` or `b_scale`.
    """
    if operand not in ("a", "b"):
        raise ArgumentError(f'operand is {operand!r}; expected "a" or "b"')
    return _pack(scale, "a_scale" if operand == "a" else "b_scale")


def pack_as_fnuz(weights: Array, scale: Array) -> tuple[Packed, Array]:
    """Packs OCP fp8 weights in the fnuz encoding of gfx942. Every finite value is preserved.

    Args:
        weights: `[N, K]` or `[batch, N, K]` in e4m3 or e5m2.
        scale: Their floating-point scale, not preshuffled.

    Returns:
        The packed weights, and the scale times 2. An fp16 or fp8 scale becomes fp32.
    """
    name = weights.dtype if isinstance(weights, Packed) else get_type_name(weights.dtype)
    if name not in ("e4m3", "e5m2"):
        raise ArgumentError(f"weights is {name}; expected the OCP type e4m3 or e5m2")
    return _pack(weights, "weights", name + "fnuz"), _double_scale(scale)


def _double_scale(scale: Array) -> Array:
    """Exact: a type whose range is narrower than fp32's becomes fp32."""
    if isinstance(scale, Packed):
        if scale.layout != "plain":
            raise ArgumentError(f"scale has the {scale.layout} layout; pass the plain scale, and pack the result")
        return Packed(_double_scale(scale.data), None, "plain", scale.shape, group=scale.group)
    name = get_type_name(getattr(scale, "dtype", "fp32"))
    if name in ("none", "int8", "int32") or name.startswith(("int", "uint", "bool")):
        raise ArgumentError(
            f"scale is {scale.dtype}; expected a floating-point type. For e8m0 exponents in bytes, "
            "pass scale.view(torch.float8_e8m0fnu)"
        )
    if not is_torch(scale):
        return (scale.astype("float32") if name == "fp16" else scale) * 2
    doubled = (scale if name in ("fp32", "bf16") else scale.float()) * 2
    if (doubled.isinf() & scale.float().isfinite()).any():
        raise ArgumentError("scale has a value of 2^127 or more, which cannot be doubled; keep the weights in OCP")
    doubled = doubled.to(scale.dtype) if name == "e8m0" else doubled
    setattr(doubled, GROUP_ATTRIBUTE, get_group(scale))
    return doubled
