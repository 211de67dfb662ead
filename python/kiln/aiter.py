"""aiter's a8w8 operators, with its names, arguments and layouts. docs/migrating.md lists the differences.

An argument has the same meaning in every function that has it.

Args:
    XQ: int8 or fp8 activations, `[M, K]`.
    WQ: int8 or fp8 weights, `[N, K]`. The `bpreshuffle` operators take the (16, 16) layout of `shuffle_weight`.
    x_scale: The scale of `XQ`: `[M, 1]` or one element, or `[M, K blocks]` in the block-scaled operators.
    w_scale: The scale of `WQ`: `[N, 1]` or one element, or `[N blocks, K blocks]` in the block-scaled operators.
    bias: Added to each row of the output.
    dtype: The type of an allocated output.
    out: The output, `[M, N]`. If it is optional, None allocates it.
    Out: The same as `out`.
    splitK: The base-2 logarithm of the split-K count. The default value lets the planner choose.
    isBpreshuffled: Whether `WQ` has the (16, 16) layout.
    kernelName: Ignored. It selects one of aiter's kernels.
    config: Ignored. It selects one of aiter's kernels.
    check: Ignored.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor

from kiln._core import ArgumentError
from kiln._gemm import gemm
from kiln._packed import Packed

_Scale: TypeAlias = tuple[Tensor, tuple[int, int]]
"""A scale tensor and its group, as kiln.gemm takes them."""

_VECTOR_BYTES = 16
_LAYOUTS = ((16, 16), (32, 16))

# Weight layouts


def _interleave_rows(data: Tensor, row_count: int) -> Tensor:
    """A view of row-major bytes in which each `row_count` rows alternate in 16-byte vectors."""
    return data.reshape(-1, row_count, data.size(-1) // _VECTOR_BYTES, _VECTOR_BYTES).transpose(1, 2)


def shuffle_weight(
    x: Tensor,
    layout: tuple[int, int] = (16, 16),
    use_int4: bool = False,
    is_guinterleave: bool = False,
    gate_up: bool = False,
    pad_k_to: int = 0,
    allow_unaligned_k: bool = False,
    alloc: Callable[[torch.Size, torch.dtype, torch.device], Tensor] | None = None,
) -> Tensor:
    """Copies weights into one of aiter's shuffled layouts, which it records in attributes of the result.

    Args:
        x: Row-major weights, `[..., N, K]`. N is a multiple of `layout[0]`, and the padded K of 32.
        layout: `(16, 16)` or `(32, 16)`.
        use_int4: Must be False.
        is_guinterleave: Must be False.
        gate_up: Ignored.
        pad_k_to: If positive, K is zero-padded to a multiple of it.
        allow_unaligned_k: Accepts any K that fills a multiple of 16 bytes.
        alloc: Allocates the result, as `alloc(shape, dtype, device)`.
    """
    if tuple(layout) not in _LAYOUTS or use_int4 or is_guinterleave:
        raise ArgumentError(
            f"layout={layout}, use_int4={use_int4} and is_guinterleave={is_guinterleave} are not supported; "
            "expected layout (16, 16) or (32, 16), and both flags False"
        )
    if pad_k_to < 0:
        raise ArgumentError(f"invalid pad_k_to={pad_k_to}: expected an integer >= 0")
    _check_not_shuffled(x, "x")
    element_bytes = x.element_size()
    k_multiple = _VECTOR_BYTES // element_bytes if allow_unaligned_k or "float4" in str(x.dtype) else 32
    padding = -x.size(-1) % pad_k_to if pad_k_to and x.dim() > 0 else 0
    if x.dim() < 2 or x.size(-2) % layout[0] or (x.size(-1) + padding) % k_multiple:
        raise ArgumentError(
            f"x has shape {tuple(x.shape)}; expected [..., N, K] with N a multiple of {layout[0]} and K of "
            f"{k_multiple}. kiln.pack takes any shape"
        )
    data = x.contiguous().view(torch.uint8)
    if padding:
        data = torch.nn.functional.pad(data, (0, padding * element_bytes))
    shape = torch.Size((*x.shape[:-1], x.size(-1) + padding))
    vectors = _interleave_rows(data, layout[0])
    result: Any
    if alloc is None:
        result = vectors.clone(memory_format=torch.contiguous_format).view(data.shape).view(x.dtype)
    else:
        result = alloc(shape, x.dtype, x.device)
        result.view(torch.uint8).view(vectors.shape).copy_(vectors)
    result.is_shuffled = True
    result.aiter_shuffle_layout = tuple(layout)
    result.aiter_shuffle_is_guinterleave = False
    if pad_k_to:
        result.aiter_original_k = x.size(-1)
        result.aiter_padded_k = shape[-1]
    shuffled: Tensor = result
    return shuffled


def _get_layout(weight: Tensor) -> tuple[int, ...] | None:
    """The recorded layout. Views, copies and nn.Parameter drop the attribute, so None does not mean row-major."""
    layout = getattr(weight, "aiter_shuffle_layout", None)
    return None if layout is None else tuple(layout)


def _check_not_shuffled(weight: Tensor, name: str) -> None:
    if getattr(weight, "is_shuffled", False) or _get_layout(weight) is not None:
        raise ArgumentError(
            f"{name} is already shuffled (it has is_shuffled or aiter_shuffle_layout), but this call takes row-major "
            "weights; shuffled weights go to the bpreshuffle operators"
        )


def _make_weight_operand(XQ: Tensor, WQ: Tensor, is_shuffled: bool) -> Tensor | Packed:
    """WQ as kiln.gemm takes it, provided that its attributes agree with the layout that the operator takes."""
    if torch.uint8 in (XQ.dtype, WQ.dtype):
        raise ArgumentError(
            f"XQ is {XQ.dtype} and WQ is {WQ.dtype}; uint8 has no encoding, so view it as torch.int8 or a float8 type"
        )
    if not is_shuffled:
        _check_not_shuffled(WQ, "WQ")
        return WQ
    if not getattr(WQ, "is_shuffled", True):
        raise ArgumentError("WQ.is_shuffled is False; expected the result of shuffle_weight(w, layout=(16, 16))")
    if _get_layout(WQ) not in (None, (16, 16)) or getattr(WQ, "aiter_shuffle_is_guinterleave", False):
        raise ArgumentError(
            f"WQ has aiter_shuffle_layout={_get_layout(WQ)} and aiter_shuffle_is_guinterleave="
            f"{getattr(WQ, 'aiter_shuffle_is_guinterleave', False)}; expected (16, 16) and False"
        )
    k = XQ.size(-1)
    if WQ.dim() != 2 or not getattr(WQ, "aiter_original_k", 0) <= k <= WQ.size(-1):
        raise ArgumentError(
            f"XQ has K={k}, and WQ has shape {tuple(WQ.shape)} with K={getattr(WQ, 'aiter_original_k', WQ.size(-1))} "
            "before padding; expected a matrix with the K of XQ"
        )
    return Packed(WQ, layout="weights", shape=(WQ.size(0), k))


def _convert_asm_weight(WQ: Tensor) -> Tensor:
    """aiter documents (32, 16) for its int8 assembly kernels and tests them with (16, 16), so neither is assumed."""
    layout = _get_layout(WQ)
    if layout is None:
        raise ArgumentError(
            "WQ has no aiter_shuffle_layout attribute, and this operator is used with both (16, 16) and (32, 16); "
            "pass the tensor that shuffle_weight returned, or set WQ.aiter_shuffle_layout"
        )
    is_plain_shuffle = getattr(WQ, "is_shuffled", True) and not getattr(WQ, "aiter_shuffle_is_guinterleave", False)
    if layout != (32, 16) or not is_plain_shuffle:
        return WQ
    data = WQ.view(torch.uint8)
    converted: Any = data.reshape(-1, data.size(-1) // _VECTOR_BYTES, 2, 16 * _VECTOR_BYTES).transpose(1, 2)
    converted = converted.reshape(data.shape).view(WQ.dtype)
    converted.aiter_original_k = getattr(WQ, "aiter_original_k", 0)
    weight: Tensor = converted
    return weight


def _reject_layout(description: str, alternative: str) -> NoReturn:
    raise ArgumentError(f"{description}, which Kiln does not read; use {alternative}")


# Scales


def _check_scale_type(scale: Tensor, name: str) -> None:
    if not scale.is_floating_point():
        raise ArgumentError(
            f"{name} is {scale.dtype}; expected a floating-point type. For e8m0 bytes, pass "
            f"{name}.view(torch.float8_e8m0fnu)"
        )


def _make_row_scale(scale: Tensor, name: str, row_count: int) -> _Scale:
    _check_scale_type(scale, name)
    if scale.numel() != 1:
        return scale, (1, 0)
    # A single row keeps the row group, so that M = 1 shares the kernels of other M.
    return scale.reshape(1, 1), (1, 0) if row_count == 1 else (0, 0)


def _make_block_scale(scale: Tensor, name: str, operand: Tensor, k: int, group_rows: tuple[int, ...]) -> _Scale:
    """Finds the group from the shape. Where two groups give one shape, they also give the same result."""
    is_e8m0 = scale.dtype in (torch.uint8, torch.float8_e8m0fnu)
    # As in aiter, only e8m0 scales have blocks other than 128 wide, and uint8 is e8m0 only in blocks of 32.
    groups = [(rows, 32) for rows in group_rows if rows != 128 and is_e8m0]
    if scale.dtype != torch.uint8:
        groups += [(rows, 128) for rows in group_rows if rows == group_rows[0] or (is_e8m0 and rows == 1)]
    row_count = operand.size(-2)
    for rows, columns in groups:
        if scale.shape[-2:] == ((row_count + rows - 1) // rows, (k + columns - 1) // columns):
            return scale.view(torch.float8_e8m0fnu) if scale.dtype == torch.uint8 else scale, (rows, columns)
    _check_scale_type(scale, name)
    if scale.numel() == 1:
        return scale.reshape(1, 1), (0, 0)
    if scale.dim() == 1 and k <= 128:
        return scale, (group_rows[0], 128)
    raise ArgumentError(
        f"{name} is {scale.dtype} with shape {tuple(scale.shape)}; for an operand of [{row_count}, {k}], expected one "
        f"element, or [row blocks, K blocks] with blocks of {' or '.join([f'{r}x{c}' for r, c in groups])}"
    )


def _make_block_scales(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, is_column_major: bool
) -> tuple[_Scale, _Scale]:
    x_scale, x_group = _make_block_scale(x_scale, "x_scale", XQ, XQ.size(-1), (1,))
    # aiter's callers label column-major 1x128 scales as contiguous. Its 1x32 scales are always row-major.
    if is_column_major and x_group == (1, 128) and x_scale.dim() == 2 and x_scale.is_contiguous():
        x_scale = x_scale.view(x_scale.size(1), x_scale.size(0)).T
    return (x_scale, x_group), _make_block_scale(w_scale, "w_scale", WQ, XQ.size(-1), (128, 32, 1))


# Row-scaled and block-scaled GEMM


def _convert_log2_split(splitK: int | None) -> int | None:
    if splitK is not None and not 0 <= splitK <= 10:
        raise ArgumentError(f"invalid splitK={splitK}: expected the base-2 logarithm of the split count, 0 to 10")
    return None if splitK is None else 2**splitK


def _convert_asm_split(splitK: int | None) -> int | None:
    """The assembly kernels take a count, or -1 for their heuristic."""
    return None if splitK is None or splitK < 0 else max(splitK, 1)


def _run_gemm(
    XQ: Tensor,
    weight: Tensor | Packed,
    scales: tuple[_Scale, _Scale],
    output: Tensor | torch.dtype,
    bias: Tensor | None,
    split_k: int | None,
    batch_invariant: bool = False,
) -> Tensor:
    (x_scale, x_group), (w_scale, w_group) = scales
    result: Tensor = gemm(
        XQ,
        weight,
        x_scale,
        w_scale,
        bias,
        out=output if isinstance(output, Tensor) else None,
        out_dtype=None if isinstance(output, Tensor) else output,
        config=None if split_k is None else f"split_k={split_k}",
        a_group=x_group,
        b_group=w_group,
        batch_invariant=batch_invariant,
    )
    return result


def _run_row_scaled(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    output: Tensor | torch.dtype,
    *,
    is_shuffled: bool,
    bias: Tensor | None = None,
    split_k: int | None = None,
) -> Tensor:
    _check_ranks(XQ, WQ)
    scales = _make_row_scale(x_scale, "x_scale", XQ.size(-2)), _make_row_scale(w_scale, "w_scale", WQ.size(-2))
    return _run_gemm(XQ, _make_weight_operand(XQ, WQ, is_shuffled), scales, output, bias, split_k)


def _run_block_scaled(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    output: Tensor | torch.dtype,
    *,
    is_shuffled: bool,
    bias: Tensor | None = None,
    split_k: int | None = None,
    batch_invariant: bool = False,
) -> Tensor:
    _check_ranks(XQ, WQ)
    weight = _make_weight_operand(XQ, WQ, is_shuffled)
    scales = _make_block_scales(XQ, WQ, x_scale, w_scale, is_column_major=is_shuffled)
    return _run_gemm(XQ, weight, scales, output, bias, split_k, batch_invariant)


def _check_ranks(XQ: Tensor, WQ: Tensor) -> None:
    if XQ.dim() < 2 or WQ.dim() < 2:
        raise ArgumentError(f"XQ has shape {tuple(XQ.shape)} and WQ {tuple(WQ.shape)}; expected [M, K] and [N, K]")


# Row-wise or per-tensor scales


def gemm_a8w8(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None = None,
    dtype: torch.dtype = torch.bfloat16,
    splitK: int | None = None,
) -> Tensor:
    """GEMM with row-major weights, and row-wise or per-tensor scales."""
    split_k = _convert_log2_split(splitK)
    return _run_row_scaled(XQ, WQ, x_scale, w_scale, dtype, is_shuffled=False, bias=bias, split_k=split_k)


gemm_a8w8_CK = gemm_a8w8


def gemm_a8w8_ck(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, bias: Tensor | None = None, splitK: int = 0
) -> Tensor:
    """`gemm_a8w8` into `Out`."""
    split_k = _convert_log2_split(splitK or None)
    return _run_row_scaled(XQ, WQ, x_scale, w_scale, Out, is_shuffled=False, bias=bias, split_k=split_k)


def gemm_a8w8_ASM(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype = torch.bfloat16,
    check: bool = False,
) -> Tensor:
    """`gemm_a8w8` with shuffled weights, which must have the attribute `aiter_shuffle_layout`.

    The layout (32, 16) costs a copy of `WQ` in each call.
    """
    return _run_row_scaled(XQ, _convert_asm_weight(WQ), x_scale, w_scale, dtype, is_shuffled=True, bias=bias)


def gemm_a8w8_asm(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    Out: Tensor,
    kernelName: str = "",
    bias: Tensor | None = None,
    bpreshuffle: bool | None = True,
    splitK: int | None = None,
) -> Tensor:
    """`gemm_a8w8_ASM` into `Out`.

    Args:
        bpreshuffle: False takes row-major weights.
        splitK: The split-K count itself. None or -1 lets the planner choose.
    """
    is_shuffled = bpreshuffle is None or bool(bpreshuffle)
    weight, split_k = _convert_asm_weight(WQ) if is_shuffled else WQ, _convert_asm_split(splitK)
    return _run_row_scaled(XQ, weight, x_scale, w_scale, Out, is_shuffled=is_shuffled, bias=bias, split_k=split_k)


def gemm_a8w8_bpreshuffle(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None = None,
    dtype: torch.dtype = torch.bfloat16,
    check: bool = False,
) -> Tensor:
    """`gemm_a8w8` with weights in the (16, 16) layout, whose K may be zero-padded."""
    return _run_row_scaled(XQ, WQ, x_scale, w_scale, dtype, is_shuffled=True, bias=bias)


def gemm_a8w8_bpreshuffle_ck(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, splitK: int = 0
) -> Tensor:
    """`gemm_a8w8_bpreshuffle` into `Out`."""
    return _run_row_scaled(XQ, WQ, x_scale, w_scale, Out, is_shuffled=True, split_k=_convert_log2_split(splitK or None))


def gemm_a8w8_bpreshuffle_cktile(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, out: Tensor, splitK: int = 0
) -> Tensor:
    """`gemm_a8w8_bpreshuffle` into `out`."""
    return gemm_a8w8_bpreshuffle_ck(XQ, WQ, x_scale, w_scale, out, splitK)


def gemm_a8w8_bpreshuffle_flydsl(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, config: object, bias: Tensor | None = None
) -> Tensor:
    """`gemm_a8w8_bpreshuffle` into `Out`."""
    return _run_row_scaled(XQ, WQ, x_scale, w_scale, Out, is_shuffled=True, bias=bias)


gemm_a8w8_bpreshuffle_flydsl_preset = gemm_a8w8_bpreshuffle_flydsl


def gemm_a8w8_bpreshuffle_out(out: Tensor, XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor) -> None:
    """`gemm_a8w8_bpreshuffle` into `out`. Returns None."""
    _run_row_scaled(XQ, WQ, x_scale, w_scale, out, is_shuffled=True)


def gemm_a8w8_bpreshuffle_splitk_deferred(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, dtype: torch.dtype = torch.bfloat16, max_m: int = 64
) -> Tensor:
    """`gemm_a8w8_bpreshuffle`. aiter may defer the split-K reduction; Kiln's result is always complete.

    Args:
        max_m: Ignored.
    """
    return gemm_a8w8_bpreshuffle(XQ, WQ, x_scale, w_scale, dtype=dtype)


def gemm_a8w8_bpreshuffle_splitk_partials(y: Tensor) -> None:
    """Returns None, because Kiln defers no reduction.

    Args:
        y: The result of `gemm_a8w8_bpreshuffle_splitk_deferred`.
    """
    return None


def gemm_a8w8_bpreshuffle_splitk_reduce(y: Tensor, partials: Tensor | None = None) -> Tensor:
    """Returns `y`, which is already reduced.

    Args:
        y: The result of `gemm_a8w8_bpreshuffle_splitk_deferred`.
        partials: Must be None.
    """
    if partials is not None:
        raise ArgumentError("partials is a tensor, but Kiln's GEMMs produce none; expected None")
    return y


# Block scales


def gemm_a8w8_blockscale(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    isBpreshuffled: bool = False,
    split_k: int | None = None,
    deterministic: bool = False,
) -> Tensor:
    """GEMM with scale blocks of 1x128 for `XQ` and 128x128 for `WQ`, or e8m0 blocks of 1x32 and of 1x32 or 32x32.

    Args:
        isBpreshuffled: Whether `WQ` has the (16, 16) layout. Not supported with 1x128 scales.
        split_k: The split-K count. None lets the planner choose.
        deterministic: The `batch_invariant` of `kiln.gemm`.
    """
    _check_ranks(XQ, WQ)
    if isBpreshuffled and _make_block_scales(XQ, WQ, x_scale, w_scale, is_column_major=False)[0][1] == (1, 128):
        _reject_layout(
            "isBpreshuffled=True with 1x128 scales names the layouts of one gfx950 assembly kernel",
            "gemm_a8w8_blockscale_bpreshuffle",
        )
    return _run_block_scaled(
        XQ, WQ, x_scale, w_scale, dtype, is_shuffled=isBpreshuffled, split_k=split_k, batch_invariant=deterministic
    )


def gemm_a8w8_blockscale_ck(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, splitK: int = 0, kernelName: str = ""
) -> Tensor:
    """`gemm_a8w8_blockscale` into `Out`."""
    return gemm_a8w8_blockscale_cktile(XQ, WQ, x_scale, w_scale, Out, False, splitK)


def gemm_a8w8_blockscale_cktile(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    Out: Tensor,
    isBpreshuffled: bool = False,
    splitK: int = 0,
    kernelName: str = "",
) -> Tensor:
    """`gemm_a8w8_blockscale` into `Out`. `isBpreshuffled` selects the layouts of `gemm_a8w8_blockscale_bpreshuffle`."""
    split_k = _convert_log2_split(splitK or None)
    return _run_block_scaled(XQ, WQ, x_scale, w_scale, Out, is_shuffled=isBpreshuffled, split_k=split_k)


def gemm_a8w8_blockscale_flydsl(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, config: object, isBpreshuffled: bool = False
) -> Tensor:
    """The same as `gemm_a8w8_blockscale_cktile`."""
    return _run_block_scaled(XQ, WQ, x_scale, w_scale, Out, is_shuffled=isBpreshuffled)


def gemm_a8w8_blockscale_group32_supported(w_scale_block: str, bpreshuffle: bool = False) -> bool:
    """Whether weight scales in blocks of 32 along K are supported.

    Args:
        w_scale_block: The block, such as `"1x32"` or `"32x32"`.
        bpreshuffle: Ignored.
    """
    return w_scale_block in ("1x32", "32x32")


def gemm_a8w8_blockscale_bpreshuffle(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    out: Tensor | None = None,
    scales_preshuffled: bool = False,
) -> Tensor:
    """Block-scaled GEMM with shuffled weights. A 1x128 `x_scale` is column-major, even if its strides are contiguous.

    Args:
        scales_preshuffled: Must be False.
    """
    if scales_preshuffled:
        _reject_layout("scales_preshuffled=True names the layout of aiter's shuffle_scale", "row-major scales")
    return _run_block_scaled(XQ, WQ, x_scale, w_scale, dtype if out is None else out, is_shuffled=True)


def gemm_a8w8_blockscale_bpreshuffle_ck(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Out: Tensor, kernelName: str = ""
) -> Tensor:
    """`gemm_a8w8_blockscale_bpreshuffle` into `Out`."""
    return _run_block_scaled(XQ, WQ, x_scale, w_scale, Out, is_shuffled=True)


def gemm_a8w8_blockscale_bpreshuffle_cktile(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    Out: Tensor,
    isBpreshuffled: bool = True,
    kernelName: str = "",
) -> Tensor:
    """`gemm_a8w8_blockscale_cktile`, with shuffled weights by default."""
    return _run_block_scaled(XQ, WQ, x_scale, w_scale, Out, is_shuffled=isBpreshuffled)


def gemm_a8w8_blockscale_bpreshuffle_asm(
    A: Tensor,
    B: Tensor,
    out: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    bias: Tensor | None = None,
    splitK: int | None = None,
    kernelName: str | None = None,
    bpreshuffle: bool | None = True,
    zero_bias_buf: Tensor | None = None,
) -> Tensor:
    """`gemm_a8w8_blockscale_bpreshuffle` into `out`.

    Args:
        A: As `XQ`.
        B: As `WQ`.
        A_scale: As `x_scale`.
        B_scale: As `w_scale`.
        splitK: The split-K count itself. None or -1 lets the planner choose.
        bpreshuffle: Must be True or None.
        zero_bias_buf: Ignored.
    """
    if bpreshuffle is not None and not bpreshuffle:
        raise ArgumentError("bpreshuffle=False leaves the order of A_scale undefined; use gemm_a8w8_blockscale")
    split_k = _convert_asm_split(splitK)
    return _run_block_scaled(A, B, A_scale, B_scale, out, is_shuffled=True, bias=bias, split_k=split_k)


def _run_flatmm(XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, output: Tensor | torch.dtype) -> Tensor:
    _check_ranks(XQ, WQ)
    if not (x_scale.dim() == w_scale.dim() == 2 and x_scale.is_contiguous() and w_scale.is_contiguous()):
        raise ArgumentError("flatmm takes contiguous matrices as x_scale [K / 128, M] and w_scale [K / 128, N / 128]")
    scales = (
        _make_block_scale(x_scale.T, "x_scale.T", XQ, XQ.size(-1), (1,)),
        _make_block_scale(w_scale.T, "w_scale.T", WQ, XQ.size(-1), (128,)),
    )
    return _run_gemm(XQ, _make_weight_operand(XQ, WQ, is_shuffled=True), scales, output, None, None)


def flatmm_a8w8_blockscale_ASM(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, dtype: torch.dtype = torch.float16
) -> Tensor:
    """Block-scaled GEMM with weights in the (16, 16) layout, and transposed scales.

    Args:
        x_scale: Contiguous `[K / 128, M]`.
        w_scale: Contiguous `[K / 128, N / 128]`.
    """
    return _run_flatmm(XQ, WQ, x_scale, w_scale, dtype)


def flatmm_a8w8_blockscale_asm(XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, out: Tensor) -> Tensor:
    """`flatmm_a8w8_blockscale_ASM` into `out`, with the same transposed scales."""
    return _run_flatmm(XQ, WQ, x_scale, w_scale, out)


def gemm_a8w8_mxfp8_bpreshuffle(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    out: Tensor | None = None,
    a_scale_preshuffled: bool = False,
) -> Tensor:
    """GEMM with shuffled weights and row-major 1x32 e8m0 scales, as aiter takes them on gfx950.

    Args:
        a_scale_preshuffled: Must be False.
    """
    if a_scale_preshuffled:
        _reject_layout("a_scale_preshuffled=True names a gfx1250 layout", "a row-major x_scale")
    _check_ranks(XQ, WQ)
    if _make_block_scale(x_scale, "x_scale", XQ, XQ.size(-1), (1,))[1] == (1, 128):
        raise ArgumentError(
            f"x_scale is {x_scale.dtype} with shape {tuple(x_scale.shape)}; expected e8m0 [M, K / 32]. "
            "gemm_a8w8_blockscale_bpreshuffle takes 1x128 scales"
        )
    return gemm_a8w8_blockscale_bpreshuffle(XQ, WQ, x_scale, w_scale, dtype, out)


# These can be imported, so that a program which never calls them runs unchanged.


def gemm_a8w8_mxfp8(
    A: Tensor,
    B: Tensor,
    ScaleA: Tensor,
    ScaleB: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    a_preshuffle: bool = True,
    kernelName: str = "",
    splitk: int | None = None,
) -> NoReturn:
    """Not supported: always raises `ArgumentError`, because aiter's operator takes scales in a gfx1250 layout.

    Args:
        A: Ignored.
        B: Ignored.
        ScaleA: Ignored.
        ScaleB: Ignored.
        a_preshuffle: Ignored.
        splitk: Ignored.
    """
    _reject_layout(
        "gemm_a8w8_mxfp8 takes scales in a gfx1250 layout", "gemm_a8w8_mxfp8_bpreshuffle with row-major A and scales"
    )


def gemm_a8w8_mxfp8_128_bpreshuffle_flydsl(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    Out: Tensor,
    config: object,
    a_is_preshuffled: bool = False,
) -> NoReturn:
    """Not supported: always raises `ArgumentError`, because aiter's operator takes gfx1250 layouts.

    Args:
        a_is_preshuffled: Ignored.
    """
    _reject_layout("gemm_a8w8_mxfp8_128_bpreshuffle_flydsl takes gfx1250 layouts", "gemm_a8w8_blockscale_bpreshuffle")


def gemm_a8w8_blockscale_abpreshuffle(
    XQ: Tensor,
    WQ: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    out: Tensor | None = None,
) -> NoReturn:
    """Not supported: always raises `ArgumentError`, because aiter's operator takes `XQ` in a gfx1250 layout."""
    _reject_layout(
        "gemm_a8w8_blockscale_abpreshuffle takes XQ in a gfx1250 layout",
        "gemm_a8w8_blockscale_bpreshuffle with a row-major XQ",
    )


def gfx950_a8w8_blockscale_ASM(
    XQ: Tensor, WQ: Tensor, x_scale: Tensor, w_scale: Tensor, Y: Tensor, dtype: torch.dtype = torch.bfloat16
) -> NoReturn:
    """Not supported: always raises `ArgumentError`, because aiter's operator takes the layouts of one assembly kernel.

    Args:
        Y: Ignored.
    """
    _reject_layout(
        "gfx950_a8w8_blockscale_ASM takes the layouts of one assembly kernel", "gemm_a8w8_blockscale_bpreshuffle"
    )
