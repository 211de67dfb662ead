"""Reads a quantised layer's entries in a state dict of Kiln 0.1, which does not describe them."""

from typing import Any, Literal

import torch
from torch import Tensor

from kiln._core import ArgumentError
from kiln.nn._fp8 import FP8_TYPES, MAGNITUDE_MASK, MAX_OCP_MAGNITUDE, SIGN_BIT
from kiln.nn._quantized_matrix import (
    INT4_GROUP_SIZES,
    MatrixFormat,
    QuantizedMatrix,
    ceil_div,
    check_matrix,
    convert_to_native_type,
    unpack_rows,
    view_as_bytes,
)
from kiln.nn._quantized_state import make_state_entries
from kiln.nn._quantized_weight import QuantizedWeight, get_matrix

Fp8Encoding = Literal["ocp", "fnuz"]

_ENTRY_NAMES = ("values.data", "scale.data", "zero_points", "input_order")


def upgrade_linear_entries(layer: Any, state_dict: dict[str, Any], prefix: str, encoding: Fp8Encoding | None) -> None:
    """Replaces the entries of a kiln.nn.Linear in place, if they have the format of Kiln 0.1."""
    if prefix + "values.data" not in state_dict:
        return
    state_dict.pop(prefix + "weight", None)  # an empty placeholder
    values, scale, zero_points, input_order = (state_dict.pop(prefix + name, None) for name in _ENTRY_NAMES)
    for name, tensor in (("values.data", values), ("scale.data", scale)):
        if not isinstance(tensor, Tensor) or tensor.dtype != torch.uint8 or tensor.dim() != 2:
            raise ArgumentError(f"{prefix}{name} must be present, and a uint8 matrix")
    format = _get_layer_format(layer)._replace(has_input_order=input_order is not None)
    if format.value_type == "int4":
        group_sizes = [size for size in INT4_GROUP_SIZES if ceil_div(format.in_features, size) == scale.size(0)]
        format = format._replace(group_columns=group_sizes[0] if group_sizes else format.group_columns)
    elif format.group_columns:
        scale = _convert_block_scale(scale, format, layer.checkpoint_scale_dtype)
    matrix = QuantizedMatrix(format, values, scale, zero_points, input_order)
    check_matrix(matrix)
    if format.value_type in FP8_TYPES:
        matrix = _set_encoding(matrix, encoding or _infer_encoding(matrix, layer.weight))
    elif format.value_type == "int8" and not format.group_columns:
        maxima = _get_row_maxima(matrix, unpack_rows(values).view(torch.int8).abs())
        if not maxima <= {127}:
            raise ArgumentError("the rows were not quantised to int8; pass convert the same weights argument")
    state_dict.update(make_state_entries(matrix, layer.weight.dtype, prefix))


def _get_layer_format(layer: Any) -> MatrixFormat:
    """The layer's own format, without the padding columns that Kiln 0.1 never had."""
    weight = layer.weight
    row_count, column_count = weight.shape
    if isinstance(weight, QuantizedWeight):
        return weight.quantized_format._replace(column_count=column_count)
    if layer.quantization is None:
        raise ArgumentError("the state dict is quantised and the layer is not; pass convert the same weights argument")
    # Kiln 0.1 also quantised tied weights.
    if layer.quantization == "int4":
        return MatrixFormat("int4", "bf16", row_count, column_count, column_count, 1, 128)
    value_type = "e4m3" if layer.quantization == "fp8" else "int8"
    return MatrixFormat(value_type, "fp32", row_count, column_count, column_count, 1, 0)


def _convert_block_scale(scale: Tensor, format: MatrixFormat, dtype: torch.dtype | None) -> Tensor:
    """Kiln 0.1 kept the checkpoint's scale dtype, unless it converted the weights to fnuz."""
    column_groups = ceil_div(format.in_features, format.group_columns)
    if dtype is None or scale.size(1) != column_groups * dtype.itemsize:
        return scale
    return view_as_bytes(scale.contiguous().view(dtype).float())


def _set_encoding(matrix: QuantizedMatrix, encoding: Fp8Encoding) -> QuantizedMatrix:
    value_type = matrix.format.value_type.removesuffix("fnuz") + ("fnuz" if encoding == "fnuz" else "")
    return matrix._replace(format=matrix.format._replace(value_type=value_type))


def _get_row_maxima(matrix: QuantizedMatrix, magnitudes: Tensor) -> set[int]:
    """The largest magnitudes of the rows that are finite and not zero."""
    scale = matrix.scale.contiguous().view(torch.float32)[:, 0]
    is_regular = scale.isfinite() & (scale > torch.finfo(torch.float32).tiny)
    return set(magnitudes[: scale.size(0)].amax(1)[is_regular].unique().tolist()) - {0}


def _infer_encoding(matrix: QuantizedMatrix, current_weight: Tensor) -> Fp8Encoding:
    ocp_type = matrix.format.value_type.removesuffix("fnuz")
    max_ocp_magnitude = MAX_OCP_MAGNITUDE[ocp_type]
    magnitudes = matrix.values & MAGNITUDE_MASK
    if not matrix.format.group_columns:
        # convert scales each row to the encoding's largest magnitude.
        maxima = _get_row_maxima(matrix, unpack_rows(magnitudes))
        if maxima <= {max_ocp_magnitude}:
            return "ocp"
        if maxima == {MAGNITUDE_MASK}:
            return "fnuz"
        raise ArgumentError("the rows were not quantised to fp8; pass convert the same weights argument")
    # Weights are finite, so a byte that is NaN in one encoding proves the other.
    is_fnuz, is_ocp = bool((magnitudes > max_ocp_magnitude).any()), bool((matrix.values == SIGN_BIT).any())
    if is_fnuz != is_ocp:
        return "fnuz" if is_fnuz else "ocp"
    for encoding in ("ocp", "fnuz"):
        if _is_same_weight(_set_encoding(matrix, encoding), current_weight):
            return encoding
    raise ArgumentError(
        "this state dict of Kiln 0.1 does not record its fp8 encoding, and its bytes do not determine it; load "
        'kiln.nn.upgrade_state_dict(model, state_dict, fp8_encoding="fnuz") if it was quantised on gfx942 or the CPU, '
        'or with fp8_encoding="ocp" for any other GPU'
    )


def _is_same_weight(matrix: QuantizedMatrix, weight: Tensor) -> bool:
    """Whether the layer was built from the same checkpoint as the state dict."""
    if not isinstance(weight, QuantizedWeight) or weight.is_meta:
        return False
    moved = matrix._replace(values=matrix.values.to(weight.device), scale=matrix.scale.to(weight.device))
    stored, current = convert_to_native_type(moved), convert_to_native_type(get_matrix(weight))
    # Conversion to fnuz replaces negative zeros, so both sides are compared without them.
    current_values = current.values.masked_fill(current.values == SIGN_BIT, 0)
    return torch.equal(stored.scale, current.scale) and torch.equal(stored.values, current_values)
