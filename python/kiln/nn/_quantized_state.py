"""The state dict entries of a quantised weight."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kiln._core import ArgumentError
from kiln.nn._quantized_matrix import (
    TENSOR_FIELDS,
    QuantizedMatrix,
    check_matrix,
    convert_to_native_type,
    decode_format,
    encode_format,
)
from kiln.nn._quantized_weight import QuantizedWeight, get_matrix, make_parameter

STATE_NAMES = tuple(f"quantized_{field}" for field in QuantizedMatrix._fields)


def make_state_entries(matrix: QuantizedMatrix, dtype: torch.dtype, prefix: str) -> dict[str, Tensor]:
    tensors = zip(STATE_NAMES, (encode_format(matrix.format, dtype), *matrix[1:]), strict=True)
    return {prefix + name: tensor.detach() for name, tensor in tensors if tensor is not None}


def read_state_entries(state_dict: Mapping[str, Any], prefix: str) -> tuple[QuantizedMatrix, torch.dtype]:
    entries: list[Any] = [state_dict.get(prefix + name) for name in STATE_NAMES]
    for name, entry in zip(STATE_NAMES, entries, strict=True):
        if entry is not None and not isinstance(entry, Tensor):
            raise ArgumentError(f"{name} is a {type(entry).__name__}; expected a tensor")
    if entries[0] is None:
        raise ArgumentError("quantized_format is missing; a layer's quantized_* entries load only together")
    format, dtype = decode_format(entries[0])
    matrix = QuantizedMatrix(format, *entries[1:])
    check_matrix(matrix)
    order, in_features = matrix.input_order, matrix.format.in_features
    if order is not None and not order.is_meta and bool(((order < 0) | (order >= in_features)).any()):
        raise ArgumentError(f"input_order has an index outside [0, {in_features})")
    return matrix, dtype


def load_matrix(weight: Tensor, matrix: QuantizedMatrix, dtype: torch.dtype, assign: bool) -> QuantizedWeight:
    """The layer's weight after load_state_dict. With `assign`, it takes the matrix's device and `dtype`."""
    shape = matrix.format.out_features, matrix.format.in_features
    if shape != weight.shape:
        raise ArgumentError(f"size mismatch: the state dict has shape {shape}, and the layer {tuple(weight.shape)}")
    device, dtype = (matrix.values.device, dtype) if assign else (weight.device, weight.dtype)

    def move_tensor(tensor: Tensor) -> Tensor:
        # Kernels need packed tensors aligned to 16 bytes, which a memory-mapped file does not guarantee.
        must_copy = not assign or tensor.data_ptr() % 16 != 0
        return tensor.detach().to(device, copy=must_copy).contiguous()

    tensors: list[Any] = [None if tensor is None else move_tensor(tensor) for tensor in matrix[1:]]
    matrix = convert_to_native_type(QuantizedMatrix(matrix.format, *tensors))
    if assign or not isinstance(weight, QuantizedWeight):
        return make_parameter(matrix, dtype)
    if matrix.format != weight.quantized_format:
        return weight.update_storage(matrix, dtype)
    for field in TENSOR_FIELDS:  # in place, because captured graphs hold these addresses
        if (destination := getattr(get_matrix(weight), field)) is not None:
            destination.copy_(getattr(matrix, field))
    return weight
