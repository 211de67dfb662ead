"""Linear layers from the tensors of quantised checkpoints."""

from typing import Literal

import torch
from torch import Tensor, nn

from kiln._arrays import get_type_name
from kiln._core import ArgumentError
from kiln.nn._dispatch import FLOAT_DTYPES
from kiln.nn._fp8 import FP8_TYPES
from kiln.nn._int4_groups import assign_groups, make_grouped_matrix
from kiln.nn._linear import Linear
from kiln.nn._quantized_matrix import QuantizedMatrix, ceil_div, make_8bit_matrix
from kiln.nn._quantized_weight import make_parameter

ZeroPointEncoding = Literal["per_nibble", "per_word"]

# The nibble of an int32 that holds each of its eight columns.
_GPTQ_NIBBLE_ORDER = tuple(range(8))
_AWQ_NIBBLE_ORDER = (0, 4, 1, 5, 2, 6, 3, 7)


def from_block_fp8(weight: Tensor, weight_scale_inv: Tensor, bias: Tensor | None = None) -> Linear:
    """Makes a quantised `Linear` from a block-scaled fp8 checkpoint, the format of DeepSeek and Qwen.

    Args:
        weight: `[N, K]` in a float8 dtype.
        weight_scale_inv: The floating-point factor of each 128x128 block, `[ceil(N / 128), ceil(K / 128)]`.
        bias: `[N]` in float32, float16 or bfloat16.
    """
    _check_matrices(weight=weight, weight_scale_inv=weight_scale_inv)
    if get_type_name(weight.dtype) not in (*FP8_TYPES, "int8"):
        raise ArgumentError(
            f"weight is {weight.dtype}; expected a float8 dtype. For raw bytes, state their encoding, as in "
            "weight.view(torch.float8_e4m3fn)"
        )
    scale = _read_scale("weight_scale_inv", weight_scale_inv)
    expected_shape = tuple(ceil_div(size, 128) for size in weight.shape)
    if scale.shape != expected_shape:
        raise ArgumentError(
            f"weight_scale_inv has shape {tuple(scale.shape)}; a weight of shape {tuple(weight.shape)} in blocks of "
            f"128x128 needs {expected_shape}"
        )
    layer = _make_layer(make_8bit_matrix(weight.detach().contiguous(), scale.clone(), (128, 128)), bias, None)
    layer.checkpoint_scale_dtype = weight_scale_inv.dtype
    return layer


def from_gptq(
    qweight: Tensor,
    qzeros: Tensor,
    scales: Tensor,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    checkpoint_format: str = "gptq",
    group_size: int | None = None,
    input_offset: int | None = None,
    zero_point_encoding: ZeroPointEncoding | None = None,
) -> Linear:
    """Makes a quantised `Linear` from a 4-bit GPTQ checkpoint, with or without activation order.

    Args:
        qweight: int32 `[K / 8, N]`.
        qzeros: int32 `[groups, N / 8]`.
        scales: Floating-point `[groups, N]`.
        g_idx: The group index of each input feature, `[K]`.
        bias: `[N]` in float32, float16 or bfloat16.
        checkpoint_format: From the model's quantisation config. `"gptq"` stores each zero point minus 1, and
            `"gptq_v2"` stores it unchanged.
        group_size: From the model's quantisation config; -1 is one group. Without it or `g_idx`, it is inferred from
            the shapes, and an ambiguous shape is an error.
        input_offset: The index of a row-parallel shard's first input feature. Needed without `g_idx` if the shard
            starts inside a group or has the scales of the whole layer.
        zero_point_encoding: Whether the writer of a `"gptq"` checkpoint subtracted from each nibble (`"per_nibble"`)
            or from each int32 (`"per_word"`). Needed only if a zero point of 0 makes them differ.
    """
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ArgumentError(f'checkpoint_format is {checkpoint_format!r}; expected "gptq" or "gptq_v2"')
    if zero_point_encoding not in (None, "per_nibble", "per_word"):
        raise ArgumentError(f'zero_point_encoding is {zero_point_encoding!r}; expected "per_nibble" or "per_word"')
    _check_int4_tensors(qweight, qzeros, scales, columns_per_word=1)
    row_count = scales.size(1)
    if checkpoint_format == "gptq":
        zero_points = _decode_v1_zero_points(qzeros, row_count, zero_point_encoding)
    else:
        zero_points = _unpack_nibbles(qzeros, _GPTQ_NIBBLE_ORDER)[:, :row_count]
    values = _unpack_nibbles(qweight.T, _GPTQ_NIBBLE_ORDER)
    return _make_int4_layer(values, zero_points, scales, bias, g_idx, group_size, input_offset)


def from_awq(
    qweight: Tensor,
    qzeros: Tensor,
    scales: Tensor,
    bias: Tensor | None = None,
    *,
    group_size: int | None = None,
    input_offset: int | None = None,
) -> Linear:
    """Makes a quantised `Linear` from a 4-bit AWQ checkpoint in the GEMM format.

    Args:
        qweight: int32 `[K, N / 8]`.
        qzeros: int32 `[groups, N / 8]`.
        scales: Floating-point `[groups, N]`.
        bias: `[N]` in float32, float16 or bfloat16.
        group_size: As for `from_gptq`.
        input_offset: As for `from_gptq`.
    """
    _check_int4_tensors(qweight, qzeros, scales, columns_per_word=8)
    values, zero_points = (
        _unpack_nibbles(words, _AWQ_NIBBLE_ORDER)[:, : scales.size(1)] for words in (qweight, qzeros)
    )
    return _make_int4_layer(values.T, zero_points, scales, bias, None, group_size, input_offset)


def _check_matrices(**matrices: Tensor) -> None:
    for name, matrix in matrices.items():
        if not isinstance(matrix, Tensor):
            raise ArgumentError(f"{name} is a {type(matrix).__name__}; expected a tensor")
        if matrix.dim() != 2 or matrix.numel() == 0:
            raise ArgumentError(f"{name} has shape {tuple(matrix.shape)}; expected a non-empty matrix")
    if len({matrix.device for matrix in matrices.values()}) > 1:
        devices = ", ".join(f"{name} is on {matrix.device}" for name, matrix in matrices.items())
        raise ArgumentError(f"{devices}; expected one device")


def _check_int4_tensors(qweight: Tensor, qzeros: Tensor, scales: Tensor, columns_per_word: int) -> None:
    """`columns_per_word` is the number of output features in an int32 of qweight."""
    _check_matrices(qweight=qweight, qzeros=qzeros, scales=scales)
    if qweight.dtype != torch.int32 or qzeros.dtype != torch.int32:
        raise ArgumentError(f"qweight is {qweight.dtype} and qzeros is {qzeros.dtype}; expected torch.int32")
    group_count, row_count = scales.shape
    word_count, zeros_shape = ceil_div(row_count, columns_per_word), (group_count, ceil_div(row_count, 8))
    if qweight.size(1) != word_count or qzeros.shape != zeros_shape:
        raise ArgumentError(
            f"qweight has shape {tuple(qweight.shape)} and qzeros {tuple(qzeros.shape)}; with 4 bits and scales of "
            f"shape {tuple(scales.shape)}, expected {word_count} columns in qweight and qzeros of shape {zeros_shape}"
        )


def _read_scale(name: str, scale: Tensor) -> Tensor:
    if scale.dtype == torch.uint8:
        raise ArgumentError(
            f"{name} is torch.uint8, which may hold exponents or integers; pass {name}.view(torch.float8_e8m0fnu) for "
            f"e8m0 exponents, or {name}.float() for integers"
        )
    if not scale.is_floating_point():
        raise ArgumentError(f"{name} is {scale.dtype}; expected a floating-point dtype")
    return scale.detach() if scale.dtype in FLOAT_DTYPES else scale.detach().float()


def _unpack_nibbles(words: Tensor, order: tuple[int, ...]) -> Tensor:
    return torch.stack([(words >> 4 * nibble & 15).to(torch.uint8) for nibble in order], -1).flatten(1)


def _decode_v1_zero_points(qzeros: Tensor, row_count: int, encoding: ZeroPointEncoding | None) -> Tensor:
    """The encodings differ only after a zero point of 0, where subtraction from a word borrows from the next nibble."""
    per_nibble = (_unpack_nibbles(qzeros, _GPTQ_NIBBLE_ORDER)[:, :row_count] + 1) & 15
    per_word = _unpack_nibbles(qzeros.long() + 0x11111111, _GPTQ_NIBBLE_ORDER)[:, :row_count]
    if encoding is None and not torch.equal(per_nibble, per_word):
        raise ArgumentError(
            'qzeros has a zero point of 0, which writers of checkpoint_format="gptq" encode differently; pass '
            'zero_point_encoding="per_word" if the writer subtracted 0x11111111 from each int32, as GPTQModel 7.3 and '
            'earlier do, or "per_nibble" if it subtracted 1 from each nibble modulo 16. AutoGPTQ overwrites the '
            "following zero points of that int32, so its checkpoint must be quantised again"
        )
    return per_word if encoding == "per_word" else per_nibble


def _make_int4_layer(
    values: Tensor,
    zero_points: Tensor,
    scales: Tensor,
    bias: Tensor | None,
    g_idx: Tensor | None,
    group_size: int | None,
    input_offset: int | None,
) -> Linear:
    """`values` is [N, K]; `zero_points` and `scales` are [groups, N]."""
    scales = _read_scale("scales", scales)
    group_indices = assign_groups(values.size(1), scales.size(0), g_idx, group_size, input_offset)
    matrix = make_grouped_matrix(values, zero_points, scales, group_indices)
    return _make_layer(matrix, bias, scales.dtype if scales.itemsize == 2 else None)


def _make_layer(matrix: QuantizedMatrix, bias: Tensor | None, dtype: torch.dtype | None) -> Linear:
    """The layer's dtype is that of a 16-bit bias, else `dtype`, else bfloat16."""
    out_features, device = matrix.format.out_features, matrix.values.device
    if bias is not None:
        if not isinstance(bias, Tensor):
            raise ArgumentError(f"bias is a {type(bias).__name__}; expected a tensor or None")
        if bias.shape != (out_features,) or bias.dtype not in FLOAT_DTYPES or bias.device != device:
            raise ArgumentError(
                f"bias is {bias.dtype} of shape {tuple(bias.shape)} on {bias.device}; expected float32, float16 or "
                f"bfloat16 of shape ({out_features},) on {device}"
            )
        dtype = bias.dtype if bias.itemsize == 2 else dtype
    layer = Linear(matrix.format.in_features, out_features, bias=False, device="meta")
    layer._set_weight(make_parameter(matrix, dtype or torch.bfloat16))
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach(), requires_grad=False)
    return layer.eval()
