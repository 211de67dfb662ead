"""GEMM and grouped GEMM."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from kiln import _core
from kiln._arrays import Array
from kiln._tracing import import_torch_ops, is_tracing

Activation: TypeAlias = Literal["relu", "gelu", "silu", "hardswish", "clamp"]


def gemm(
    a: Array,
    b: Array,
    a_scale: Array = None,
    b_scale: Array = None,
    bias: Array = None,
    activation: Activation | None = None,
    out: Array = None,
    out_dtype: object = None,
    config: str | None = None,
    *,
    residual: Array = None,
    zero_points: Array = None,
    counts: Array = None,
    a_group: tuple[int, int] | None = None,
    b_group: tuple[int, int] | None = None,
    clamp: tuple[float, float] | None = None,
    batch_invariant: bool = False,
) -> Array:
    """Computes `activation(a @ b.T + bias + residual)`, with `a` and `b` first multiplied by their scales.

    See docs/gemm.md for batches and experts, and docs/quantisation.md for types and scales.

    Args:
        a: `[M, K]` or `[batch, M, K]`. Either matrix dimension may be the contiguous one.
        b: `[N, K]` or `[batch, N, K]`, or the result of `pack`.
        a_scale: One factor for each scale group of `a`.
        b_scale: One factor for each scale group of `b`.
        bias: `[N]` or `[batch, N]`, in fp32, fp16 or bf16.
        activation: `"relu"`, `"gelu"` (the erf form), `"silu"`, `"hardswish"` or `"clamp"`.
        out: The output, `[M, N]` or `[batch, M, N]` with contiguous rows. It may be `residual`, and must overlap no
            other input. Allocated if None.
        out_dtype: fp32, fp16 or bf16, as a dtype or a name. Defaults to the type of `out`, else that of `a`, or bf16
            if `a` is quantised.
        config: A config string, such as `"tile=64x64x64 split_k=2"`, that pins part of the planner's choice.
        residual: Added before the activation. It has the type, shape and strides of the output.
        zero_points: int8 zero points of an int4 `b`, in the shape of `b_scale`.
        counts: int32 `[experts]` on the device: the number of rows of `a` for each matrix of `b`. Rows of no expert
            are zero in an allocated output, and are not written in `out`.
        a_group: The `(rows, k)` that one element of `a_scale` covers; 0 spans the dimension. Defaults to the group
            that the scale carries, else to that which its shape implies.
        b_group: The same for `b_scale`.
        clamp: The `(low, high)` bounds of the clamp activation, which they select if `activation` is None.
        batch_invariant: Makes each output row bitwise independent of M and of the other rows.

    Returns:
        `out`, or a new array with the library and the device of `a`.
    """
    return (import_torch_ops() if is_tracing() else _core).gemm(
        a,
        b,
        a_scale,
        b_scale,
        bias,
        activation,
        out,
        out_dtype,
        config,
        residual=residual,
        zero_points=zero_points,
        counts=counts,
        a_group=a_group,
        b_group=b_group,
        clamp=clamp,
        batch_invariant=batch_invariant,
    )


_GEMM_PARAMETERS = inspect.signature(gemm).parameters
_GEMM_NAMES = frozenset(_GEMM_PARAMETERS)


def grouped_gemm(problems: Sequence[Mapping[str, Any]], **shared: Any) -> list[Array]:
    """Computes independent GEMMs in one launch.

    Args:
        problems: For each GEMM, arguments of `gemm` by name. The GEMMs have no batch and no `counts`, and agree in
            types, orders, scale groups, epilogue and config. No output may overlap a tensor of another GEMM.
        **shared: Arguments of `gemm` for every problem that does not state them.

    Returns:
        The output of each problem.
    """
    calls = [{**shared, **problem} for problem in problems]
    for arguments in calls:
        if not _GEMM_NAMES.issuperset(arguments) or arguments.get("a") is None or arguments.get("b") is None:
            names = ", ".join(name for name, value in arguments.items() if value is not None or name not in ("a", "b"))
            raise TypeError(
                f"a problem has {names or 'no arguments'}; it needs a and b, and takes {', '.join(_GEMM_PARAMETERS)}"
            )
    if is_tracing():
        return [gemm(**arguments) for arguments in calls]
    gemm_list = _core.GemmList()
    outputs = [gemm_list.add(**arguments) for arguments in calls]
    gemm_list.launch()
    return outputs
