"""fp64 references, and the preshuffled layouts from their documented formulas."""

import kiln
import torch

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.float64)


def make_uniform(*shape, dtype=torch.bfloat16, device="cpu"):
    return (torch.rand(shape) * 2 - 1).to(dtype).to(device)


def unpack_nibbles(packed):
    data = packed.data.cpu().long()
    nibbles = (data % 16, data // 16)
    return torch.stack(nibbles if packed.nibbles == "low" else nibbles[::-1], -1).flatten(-2)


def expand_groups(table, shape, group):
    """Repeats each group's value for the elements of that group."""
    rows, columns = (
        torch.arange(size) // (extent or max(size, 1)) for size, extent in zip(shape[-2:], group, strict=True)
    )
    return table.cpu().double()[..., rows, :][..., columns]


def dequantize(values, scale, group, zero_points=None):
    if not isinstance(values, kiln.Packed):
        unscaled = values.cpu().double()
    elif values.dtype == "fp4":
        unscaled = FP4_VALUES[unpack_nibbles(values)]
    else:
        unscaled = unpack_nibbles(values) - (
            8 if zero_points is None else expand_groups(zero_points, values.shape, group)
        )
    return unscaled * expand_groups(scale, values.shape, group)


def assert_within_bound(result, expected, magnitude, addition_count, has_fp8_accumulation=False):
    """Allows one fp32 ulp of `magnitude` for each addition, plus half an ulp of the output type."""
    accumulation_error = ((addition_count + 8) * 2**-23 + (2**-11 if has_fp8_accumulation else 0)) * magnitude
    type_info = torch.finfo(result.dtype)
    tolerance = accumulation_error + (expected.abs() + accumulation_error).clamp(min=type_info.tiny) * type_info.eps / 2
    assert result.shape == expected.shape
    assert ((result.cpu().double() - expected).abs() <= tolerance).all()


def assert_gemm_close(result, a, b, bias=None, has_fp8_accumulation=False):
    a, b = a.cpu().double(), b.cpu().double()
    bias = 0 if bias is None else bias.cpu().double()
    assert_within_bound(result, a @ b.mT + bias, a.abs() @ b.abs().mT + abs(bias), a.size(-1), has_fp8_accumulation)


def preshuffle_weights(data):
    """The (16,16) layout of a matrix of bytes, padded with zeros."""
    n, k = data.shape
    pitch = -(-k // 32) * 32
    rows, columns = torch.meshgrid(torch.arange(n), torch.arange(k), indexing="ij")
    flat = torch.zeros(-(-n // 16) * 16 * pitch, dtype=torch.uint8)
    flat[rows // 16 * 16 * pitch + columns // 16 * 256 + rows % 16 * 16 + columns % 16] = data.cpu()
    return flat.view(-1, pitch)


def preshuffle_scales(scale, operand):
    rows = torch.arange(scale.size(0))
    multiple, offsets = (64, rows // 64 * 64 + rows % 16 * 4 + rows // 16 % 4) if operand == "a" else (16, rows)
    table = torch.zeros(scale.size(1), -(-scale.size(0) // multiple) * multiple, dtype=scale.dtype)
    table[:, offsets] = scale.cpu().T
    return table, offsets
