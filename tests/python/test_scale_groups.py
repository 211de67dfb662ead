"""A scale is read with the group that it was made for, or is rejected."""

import pickle
import random

import kiln
import pytest
import torch
from reference import assert_gemm_close, dequantize, make_uniform


def make_weights(*shape, device="cpu"):
    return torch.randint(-100, 100, shape, dtype=torch.int8, device=device)


@pytest.mark.parametrize(
    ("shape", "scale_shape", "message"),
    [
        ((192, 256), (2, 2), "128x128 and of 96x128"),
        ((280, 256), (3, 2), "128x128 and of 96x128"),
        ((200, 256), (2, 1), "128x0 and of 100x0"),
        ((16, 192), (16, 2), "1x128 and of 1x96"),
        ((8, 256, 256), (8,), "a batch of 8"),
        ((8, 256, 256), (8, 1), "a batch of 8"),
        ((2, 256, 256), (2, 2), "a batch of 2"),
        ((16, 16, 256), (16,), "a batch of 16"),
    ],
)
def test_ambiguous_scale_shape_error_names_group_argument(shape, scale_shape, message):
    with pytest.raises(kiln.ArgumentError, match=f"{message}.*state the group with b_group"):
        kiln.gemm(make_uniform(4, shape[-1]), make_weights(*shape), b_scale=torch.ones(scale_shape))


def test_activation_scale_for_each_expert_is_not_read_as_one_for_each_row():
    with pytest.raises(kiln.ArgumentError, match=r"one scale for each expert.*a_group"):
        kiln.gemm(make_weights(4, 64), make_weights(4, 16, 64), torch.ones(4), counts=torch.ones(4, dtype=torch.int32))


@pytest.mark.parametrize(
    ("scale_shape", "group", "broadcast_shape"),
    [((3,), (0, 0), (3, 1, 1)), ((3, 1), (0, 0), (3, 1, 1)), ((3, 48), None, (3, 48, 1)), ((3,), (16, 0), (1, 3, 1))],
)
def test_stated_group_disambiguates_batched_scale(device, scale_shape, group, broadcast_shape):
    a, b, scale = (
        make_uniform(3, 4, 64, device=device),
        make_weights(3, 48, 64, device=device),
        torch.rand(scale_shape, device=device),
    )
    expected = dequantize(b, scale.view(broadcast_shape), group or (1, 0))
    assert_gemm_close(kiln.gemm(a, b, b_scale=scale, b_group=group), a, expected)


def test_unambiguous_group_with_partial_last_block_is_inferred(device):
    a, b, scale = (
        make_uniform(4, 256, device=device),
        make_weights(576, 256, device=device),
        torch.rand(5, 2, device=device),
    )
    assert_gemm_close(kiln.gemm(a, b, b_scale=scale), a, dequantize(b, scale, (128, 128)))


@pytest.mark.parametrize("row_count", [192, 128])
@pytest.mark.parametrize(
    "transform",
    [lambda scale: scale, lambda scale: kiln.pack_scale(scale, "b"), lambda scale: pickle.loads(pickle.dumps(scale))],
)
def test_quantizer_result_carries_its_group(device, row_count, transform):
    a = make_uniform(4, 256, device=device)
    values, scale, _ = kiln.quantize(
        make_uniform(row_count, 256, device=device) * torch.arange(row_count, device=device)[:, None], "int8", "96x128"
    )
    assert_gemm_close(kiln.gemm(a, values, b_scale=transform(scale)), a, dequantize(values, scale.data, (96, 128)))
    with pytest.raises(kiln.ArgumentError, match=r"b_group is 1\d*x128, but b_scale was made for groups of 96x128"):
        kiln.gemm(a, values, b_scale=transform(scale), b_group=(100, 128))


def test_scale_that_is_a_plain_tensor_is_never_misread_after_a_copy():
    """With no rows in a, the call checks the scale and runs no kernel. Only a power of two is ever inferred."""
    generator = random.Random(0)
    for _ in range(2000):
        rows, group = generator.randint(1, 700), generator.randint(1, 128)
        count = -(-rows // group)
        if count == 1 or kiln._core.implies_other_group(rows, 128, (group, 0)):
            continue
        try:
            kiln.gemm(make_uniform(0, 128), make_weights(rows, 128), b_scale=torch.ones(count, 1))
        except kiln.ArgumentError:
            continue
        assert group.bit_count() == 1


def test_numpy_scale_with_ambiguous_shape_carries_its_group():
    a, b = make_uniform(4, 192, dtype=torch.float16), make_uniform(16, 192, dtype=torch.float16)
    values, scale, _ = kiln.quantize(b.numpy(), "int8", "1x128")
    result = torch.from_numpy(kiln.gemm(a.numpy(), values, b_scale=scale))
    assert_gemm_close(result, a, dequantize(torch.from_numpy(values), torch.from_numpy(scale.data), (1, 128)))


def test_packed_data_with_wrong_layout_is_rejected():
    a, b, table = make_weights(64, 256), make_weights(64, 256), torch.rand(64, 2)
    shuffled = make_weights(64, 256)
    shuffled.is_shuffled = True
    for change, message in (
        ({"b_scale": kiln.pack_scale(table, "a")}, "b_scale has the a_scale layout"),
        ({"a_scale": kiln.pack_scale(table, "b")}, "a_scale has the b_scale layout"),
        ({"b_scale": kiln.pack(table)}, "b_scale has the weights layout"),
        ({"a": kiln.pack(a)}, "a is preshuffled"),
        ({"b": shuffled}, "b has is_shuffled set"),
        ({"b_scale": table.to(torch.uint8)}, "b_scale is raw bytes"),
    ):
        with pytest.raises(kiln.ArgumentError, match=message):
            kiln.gemm(**{"a": a, "b": b, **change})
    with pytest.raises(kiln.ArgumentError, match="aiter's"):
        kiln.pack(shuffled)
