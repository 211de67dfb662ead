"""Random operands of a GEMM, and their exact values."""

from typing import Any

import kiln
import torch

from bench.case import DTYPES, ProblemOptions, make_uniform

FP4_VALUES = (0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -1.5, -2, -3, -4, -6)


def make_column_major(batch_index: torch.Tensor) -> torch.Tensor:
    return batch_index.mT.contiguous().mT


def quantize_operand(
    options: ProblemOptions, x: torch.Tensor, dtype: str, operand_name: str, **extra_arguments: Any
) -> kiln.Quantized:
    nibbles: Any = options.get(f"{operand_name}_nibbles", "low")
    zero_points = "zero_points" in options and dtype == "int4"
    return kiln.quantize(
        x, dtype, options[f"{operand_name}_scale"], zero_points=zero_points, nibbles=nibbles, **extra_arguments
    )


def make_operand(options: ProblemOptions, operand_name: str, *shape: int) -> kiln.Quantized:
    """`a` or `b`, in the storage orders that `options` states."""
    if f"{operand_name}_scale" in options:
        values, scale, zero_points = quantize_operand(
            options, make_uniform(*shape, dtype=torch.bfloat16), options[operand_name], operand_name
        )
    else:
        values, scale, zero_points = make_uniform(*shape, dtype=DTYPES[options[operand_name]]), None, None
    return kiln.Quantized(
        make_column_major(values) if options.get(f"{operand_name}_order") == "col" else values,
        make_column_major(scale) if options.get(f"{operand_name}_scale_order") == "col" else scale,
        zero_points,
    )


def get_storage(array: Any) -> torch.Tensor:
    return array.data if isinstance(array, kiln.Packed) else array  # type: ignore[no-any-return]


def dequantize_rows(operand: kiln.Quantized, rows: torch.Tensor, batch_index: int | None = None) -> torch.Tensor:
    """The `rows` of an operand, or of one matrix of a batch, in fp64."""
    values, index = operand.values, ... if batch_index is None else batch_index
    data = get_storage(values)[index].contiguous()
    if isinstance(values, kiln.Packed):
        halves = (data[rows] % 16, data[rows] // 16)
        nibbles = torch.stack(halves if values.nibbles == "low" else halves[::-1], -1).flatten(-2).long()
        table = torch.tensor(FP4_VALUES if values.dtype == "fp4" else range(-8, 8), device="cuda", dtype=torch.float64)
        unscaled = table[nibbles]
    else:
        unscaled = data.view(torch.uint8)[rows].view(data.dtype).double()

    def expand_groups(groups: torch.Tensor) -> torch.Tensor:
        group_rows, group_k = (
            1 << (-(-size // count) - 1).bit_length()
            for size, count in zip(values.shape[-2:], groups.shape[-2:], strict=True)
        )
        return groups[index].float()[rows // group_rows][:, torch.arange(unscaled.size(1), device="cuda") // group_k]

    if operand.zero_points is not None:
        unscaled += 8 - expand_groups(operand.zero_points)
    return unscaled if operand.scale is None else unscaled * expand_groups(operand.scale)
