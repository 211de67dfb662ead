"""The storage of a quantised weight matrix, and its description."""

import json
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from kiln._arrays import get_dtype, get_type_name
from kiln._core import ArgumentError
from kiln._pack import pack, pack_scale
from kiln._packed import Packed
from kiln._quantize import quantize, resolve_type_name
from kiln.nn._fp8 import FP8_TYPES, convert_to_fnuz, convert_to_ocp

Quantization = Literal["fp8", "int8", "int4"]

INT4_GROUP_SIZES = (128, 64, 32)
_FORMAT_VERSION = 1


class MatrixFormat(NamedTuple):
    value_type: str
    scale_type: str
    out_features: int
    in_features: int
    column_count: int
    """The stored columns: in_features, plus the padding that input_order adds."""
    group_rows: int
    group_columns: int
    """0 spans the row."""
    has_input_order: bool = False


class QuantizedMatrix(NamedTuple):
    format: MatrixFormat
    values: Tensor
    """Bytes in the packed weights layout."""
    scale: Tensor
    """Bytes: in the b_scale layout for int4, else fp32 [row groups, column groups]."""
    zero_points: Tensor | None = None
    """int8 [out_features, column groups], for int4."""
    input_order: Tensor | None = None
    """For each stored column, the index of the input feature that it multiplies."""


TENSOR_FIELDS = QuantizedMatrix._fields[1:]


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def view_as_bytes(matrix: Tensor) -> Tensor:
    """Integers survive the casts that models and state dicts apply to their floating-point tensors."""
    return matrix.contiguous().flatten().view(torch.uint8).view(matrix.size(0), matrix.size(1) * matrix.itemsize)


def make_8bit_matrix(values: Tensor, scale: Tensor, group: tuple[int, int]) -> QuantizedMatrix:
    row_count, column_count = values.shape
    format = MatrixFormat(get_type_name(values.dtype), "fp32", row_count, column_count, column_count, *group)
    return QuantizedMatrix(format, view_as_bytes(pack(values).data), view_as_bytes(scale.float()))


def make_int4_matrix(
    values: Packed, scale: Tensor, zero_points: Tensor, group_size: int, in_features: int, input_order: Tensor | None
) -> QuantizedMatrix:
    row_count, column_count = values.shape
    format = MatrixFormat(
        "int4", get_type_name(scale.dtype), row_count, in_features, column_count, 1, group_size, input_order is not None
    )
    scale_bytes = view_as_bytes(pack_scale(scale, "b").data)
    return QuantizedMatrix(format, pack(values).data, scale_bytes, zero_points.contiguous(), input_order)


def quantize_matrix(weight: Tensor, quantization: Quantization) -> QuantizedMatrix:
    weight = weight.detach().contiguous()
    if quantization != "int4":
        values, scale, _ = quantize(weight, quantization, "row")
        return make_8bit_matrix(values, scale, (1, 0))
    if weight.itemsize != 2:
        raise ArgumentError(f'weights="int4" needs a float16 or bfloat16 layer, but its weight is {weight.dtype}')
    values, scale, zero_points = quantize(weight, "int4", "1x128:bf16", zero_points=True)
    return make_int4_matrix(values, scale, zero_points, 128, weight.size(1), None)


def get_native_type(matrix: QuantizedMatrix) -> str:
    """The value type that the MMA instructions of the matrix's device support."""
    value_type, values = matrix.format.value_type, matrix.values
    if value_type not in FP8_TYPES or not (values.is_cuda or values.is_cpu):
        return value_type
    return resolve_type_name(values.device, "fp8" if value_type.startswith("e4m3") else "bf8")


def convert_to_native_type(matrix: QuantizedMatrix) -> QuantizedMatrix:
    value_type = get_native_type(matrix)
    if value_type == matrix.format.value_type:
        return matrix
    convert_encoding = convert_to_fnuz if value_type.endswith("fnuz") else convert_to_ocp
    values, scale = convert_encoding(matrix.values, matrix.scale.view(torch.float32), value_type.removesuffix("fnuz"))
    return QuantizedMatrix(matrix.format._replace(value_type=value_type), values, view_as_bytes(scale))


def _get_scale_shape(format: MatrixFormat) -> tuple[int, int]:
    column_groups = ceil_div(format.column_count, format.group_columns) if format.group_columns else 1
    return ceil_div(format.out_features, format.group_rows), column_groups


def check_matrix(matrix: QuantizedMatrix) -> None:
    """Checks each tensor's dtype and shape against the format."""
    format = matrix.format
    is_int4 = format.value_type == "int4"
    row_groups, column_groups = _get_scale_shape(format)
    padded_rows = ceil_div(format.out_features, 16) * 16
    row_bytes = ceil_div(format.column_count, 64 if is_int4 else 32) * 32
    scale_bytes = get_dtype(torch, format.scale_type).itemsize
    scale_shape = (column_groups, padded_rows * scale_bytes) if is_int4 else (row_groups, column_groups * scale_bytes)
    expected_tensors = {
        "values": (torch.uint8, (padded_rows, row_bytes)),
        "scale": (torch.uint8, scale_shape),
        "zero_points": (torch.int8, (row_groups, column_groups)) if is_int4 else None,
        "input_order": (torch.int64, (format.column_count,)) if format.has_input_order else None,
    }
    for name, expected in expected_tensors.items():
        tensor = getattr(matrix, name)
        actual = None if tensor is None else (tensor.dtype, tuple(tensor.shape))
        if actual != expected:
            raise ArgumentError(
                f"the dtype and shape of {name} are {actual}; a {format.out_features}x{format.in_features} "
                f"{format.value_type} weight with groups of {format.group_rows}x{format.group_columns} needs {expected}"
            )


def make_gemm_operands(matrix: QuantizedMatrix) -> tuple[Packed, Packed]:
    """The b and b_scale of kiln.gemm."""
    format = matrix.format
    scale_layout: Literal["b_scale", "plain"] = "b_scale" if format.value_type == "int4" else "plain"
    return (
        Packed(matrix.values, format.value_type, "weights", (format.out_features, format.column_count)),
        Packed(matrix.scale, format.scale_type, scale_layout, _get_scale_shape(format)),
    )


def unpack_rows(values: Tensor) -> Tensor:
    """The row-major bytes of the packed weights layout, with its padding."""
    row_count, row_bytes = values.shape
    return values.reshape(row_count // 16, row_bytes // 16, 16, 16).transpose(1, 2).reshape(row_count, row_bytes)


def dequantize_matrix(matrix: QuantizedMatrix, dtype: torch.dtype) -> Tensor:
    check_matrix(matrix)
    format = matrix.format
    row_count, column_count = format.out_features, format.column_count
    compute_dtype = torch.promote_types(dtype, torch.float32)

    def expand_groups(table: Tensor) -> Tensor:
        table = table.to(compute_dtype).repeat_interleave(format.group_rows, 0)[:row_count]
        return table.repeat_interleave(format.group_columns, 1)[:, :column_count] if format.group_columns else table

    rows, scale = unpack_rows(matrix.values)[:row_count], matrix.scale.view(get_dtype(torch, format.scale_type))
    if matrix.zero_points is None:
        weight = rows.view(get_dtype(torch, format.value_type))[:, :column_count].to(compute_dtype)
    else:
        nibbles = torch.stack([rows & 15, rows >> 4], -1).flatten(1)[:, :column_count]
        weight, scale = nibbles - expand_groups(matrix.zero_points), scale.T
    weight = (weight * expand_groups(scale)).to(dtype).contiguous()
    if matrix.input_order is None:
        return weight
    # Padding columns repeat an index and are zero, so they must be added, not assigned.
    return weight.new_zeros(row_count, format.in_features).index_add_(1, matrix.input_order, weight)


def encode_format(format: MatrixFormat, dtype: torch.dtype) -> Tensor:
    """The format and the layer's dtype as JSON in a uint8 tensor, because safetensors stores only tensors."""
    text = json.dumps({"version": _FORMAT_VERSION, "dtype": str(dtype).removeprefix("torch."), **format._asdict()})
    return torch.tensor(list(text.encode()), dtype=torch.uint8, device="cpu")


def decode_format(encoded: Tensor) -> tuple[MatrixFormat, torch.dtype]:
    try:
        fields = json.loads(bytes(encoded.tolist()))
        version, dtype = fields.pop("version"), getattr(torch, fields.pop("dtype", ""), None)
        format = MatrixFormat(**fields) if version == _FORMAT_VERSION else None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ArgumentError(f"quantized_format is corrupt; expected a JSON object as uint8 ({error})") from error
    if format is None:
        raise ArgumentError(f"quantized_format has version {version}; this Kiln reads version {_FORMAT_VERSION}")
    scale_types = ("fp32", "fp16", "bf16") if format.value_type == "int4" else ("fp32",)
    if (
        format.value_type not in (*FP8_TYPES, "int8", "int4")
        or format.scale_type not in scale_types
        or not all(isinstance(size, int) and size >= 0 for size in format[2:])
        or format.group_rows == 0
        or not isinstance(dtype, torch.dtype)
    ):
        raise ArgumentError(f"quantized_format is corrupt: {format} with dtype {dtype} has an unsupported field")
    return format, dtype
