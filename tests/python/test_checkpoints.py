"""Layers from the tensors of block fp8, GPTQ and AWQ checkpoints."""

import kiln
import kiln.nn
import pytest
import torch
from nn_support import (  # noqa: F401
    assert_weight_only_gemm_close,
    compile_model,
    disable_gradients,
    make_rows,
    set_target,
)
from reference import assert_gemm_close, dequantize, make_uniform

# ruff: noqa: F811  (tests name the imported fixtures)

ROW_COUNT = 24


def pack_words(nibbles, order=range(8)):
    """Eight values of each row in an int32; nibble i holds value order[i]."""
    return sum(nibbles[:, column::8] << 4 * nibble for nibble, column in enumerate(order)).to(torch.int32)


class Checkpoint:
    """4-bit values [K, N], with the zero points and scales [groups, N] of the groups that `groups` assigns them."""

    def __init__(self, groups, device):
        shape = int(groups.max()) + 1, ROW_COUNT
        self.groups, self.device = groups, device
        self.values, self.zero_points = torch.randint(16, (len(groups), ROW_COUNT)), torch.randint(1, 16, shape)
        self.scales = (torch.randint(1, 9, shape) / 8).half()

    def compute_weight(self):
        return ((self.values - self.zero_points[self.groups]) * self.scales[self.groups].double()).T

    def load(self, format, columns=slice(None), table_rows=slice(None), qzeros=None, **options):
        values, zero_points, scales = self.values[columns], self.zero_points[table_rows], self.scales[table_rows]
        if format == "awq":
            order = (0, 2, 4, 6, 1, 3, 5, 7)
            function, tensors = kiln.nn.from_awq, (pack_words(values, order), pack_words(zero_points, order), scales)
        else:
            qzeros = pack_words(zero_points - 1) if qzeros is None else qzeros
            function, tensors = kiln.nn.from_gptq, (pack_words(values.T).T, qzeros, scales)
        return function(*(tensor.to(self.device) for tensor in tensors), **options)

    def assert_weight(self, layer, columns=slice(None)):
        assert isinstance(layer, kiln.nn.Linear)
        assert layer.weight.dtype == torch.float16
        assert torch.equal(layer.weight.cpu().double(), self.compute_weight()[:, columns])

    def assert_output(self, layer, columns=slice(None)):
        """Multiples of 1/8 times small integers have an exact fp32 sum, so the output is rounded once."""
        self.assert_weight(layer, columns)
        x = torch.randint(-2, 3, (3, layer.in_features)).half()
        assert torch.equal(layer(x.to(self.device)).cpu(), (x.double() @ self.compute_weight()[:, columns].T).half())


parametrize_format = pytest.mark.parametrize("format", ["gptq", "awq"])


@parametrize_format
@pytest.mark.parametrize(
    ("column_count", "size"), [(256, 128), (512, 256), (256, 256), (256, 16), (320, 128), (72, 72)]
)
def test_unambiguous_group_size_is_inferred(device, format, column_count, size):
    checkpoint = Checkpoint(torch.arange(column_count) // size, device)
    checkpoint.assert_output(checkpoint.load(format))


@parametrize_format
@pytest.mark.parametrize(("column_count", "size"), [(192, 128), (192, 96), (896, 256), (160, 80), (200, 128)])
def test_ambiguous_group_size_needs_argument(device, format, column_count, size):
    checkpoint = Checkpoint(torch.arange(column_count) // size, device)
    with pytest.raises(kiln.ArgumentError, match="pass group_size"):
        checkpoint.load(format)
    checkpoint.assert_output(checkpoint.load(format, group_size=size))


@pytest.mark.parametrize("has_activation_order", [False, True])
@pytest.mark.parametrize("column_count", [192, 256])
def test_group_indices_assign_groups(device, column_count, has_activation_order):
    checkpoint = Checkpoint((torch.randperm if has_activation_order else torch.arange)(column_count) // 128, device)
    layer = checkpoint.load("gptq", g_idx=checkpoint.groups.int().to(device))
    checkpoint.assert_output(layer)
    assert ("quantized_input_order" in layer.state_dict()) == has_activation_order


def test_activation_order_row_shards(device):
    checkpoint = Checkpoint(torch.randperm(512) // 128, device)
    layers = []
    for columns in (slice(0, 256), slice(256, 512), slice(8, 16)):
        layers.append(checkpoint.load("gptq", columns, g_idx=checkpoint.groups[columns], group_size=128))
        checkpoint.assert_output(layers[-1], columns)
    layers[0].load_state_dict(layers[1].state_dict())
    checkpoint.assert_output(layers[0], slice(256, 512))
    x = make_rows(device, torch.float16)
    assert torch.equal(compile_model(layers[0], device)(x), layers[1](x))


@parametrize_format
@pytest.mark.parametrize(("start", "table_rows"), [(256, slice(2, 4)), (256, slice(None)), (96, slice(0, 3))])
def test_row_shard_with_offset(device, format, start, table_rows):
    checkpoint, columns = Checkpoint(torch.arange(512) // 128, device), slice(start, start + 256)
    layer = checkpoint.load(format, columns, table_rows, group_size=128, input_offset=start)
    checkpoint.assert_output(layer, columns)
    if table_rows != slice(2, 4):
        with pytest.raises(kiln.ArgumentError, match="needs input_offset"):
            checkpoint.load(format, columns, table_rows, group_size=128)


@pytest.mark.parametrize("table_rows", [slice(2, 4), slice(None)])
def test_row_shard_with_global_group_indices(device, table_rows):
    checkpoint, columns = Checkpoint(torch.arange(512) // 128, device), slice(256, 512)
    checkpoint.assert_weight(checkpoint.load("gptq", columns, table_rows, g_idx=checkpoint.groups[columns]), columns)


def test_column_shard_with_bias(device):
    checkpoint, bias = (
        Checkpoint(torch.arange(256) // 128, device),
        make_uniform(16, dtype=torch.float16, device=device),
    )
    tensors = pack_words(checkpoint.values.T).T, pack_words(checkpoint.zero_points - 1), checkpoint.scales
    qweight, qzeros, scales = (tensor.to(device) for tensor in tensors)
    layer = kiln.nn.from_gptq(qweight[:, 8:], qzeros[:, 1:], scales[:, 8:], None, bias, group_size=128)
    x = make_rows(device, torch.float16)
    assert_weight_only_gemm_close(layer(x), x, checkpoint.compute_weight()[8:], bias)


def test_zero_point_encodings(device):
    checkpoint = Checkpoint(torch.arange(256) // 128, device)
    checkpoint.zero_points[0, :8] = torch.tensor([3, 0, 5, 8, 8, 8, 8, 8])
    checkpoint.zero_points[1, :8] = torch.tensor([0, 0, 1, 15, 0, 1, 1, 0])
    words = pack_words(checkpoint.zero_points)
    encodings = {
        "per_word": (words.long() - 0x11111111).int(),
        "per_nibble": pack_words(checkpoint.zero_points - 1 & 15),
    }
    assert (encodings["per_word"][0, 0], encodings["per_nibble"][0, 0]) == (0x777773F2, 0x777774F2)
    for encoding, qzeros in encodings.items():
        checkpoint.assert_output(checkpoint.load("gptq", qzeros=qzeros, zero_point_encoding=encoding))
        with pytest.raises(kiln.ArgumentError, match="zero_point_encoding"):
            checkpoint.load("gptq", qzeros=qzeros)
    checkpoint.assert_weight(checkpoint.load("gptq", qzeros=words, checkpoint_format="gptq_v2"))


def test_zero_point_of_0_in_last_nibble_is_unambiguous(device):
    checkpoint = Checkpoint(torch.arange(256) // 128, device)
    checkpoint.zero_points[:, 7] = 0
    checkpoint.assert_weight(checkpoint.load("gptq", qzeros=pack_words(checkpoint.zero_points - 1 & 15)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_size": 64}, "scales has 2 groups"),
        ({"group_size": -1}, "scales has 2 groups"),
        ({"group_size": 0}, "group_size is 0"),
        ({"input_offset": 128}, "needs group_size"),
        ({"g_idx": torch.arange(256) // 128 + 1}, "values from 1 to 2"),
        ({"g_idx": torch.arange(256) // 128 - 1}, "values from -1 to 0"),
        ({"g_idx": torch.arange(255) // 128}, r"shape \(256,\)"),
        ({"g_idx": torch.arange(256) // 128, "group_size": 64}, "exceeds group_size=64"),
        ({"qzeros": torch.zeros(2, 6, dtype=torch.int32)}, "with 4 bits"),
        ({"bias": torch.zeros(3)}, "bias is"),
        ({"checkpoint_format": "marlin"}, "checkpoint_format is"),
        ({"zero_point_encoding": "word"}, "zero_point_encoding is"),
    ],
)
def test_invalid_gptq_arguments_are_rejected(device, options, message):
    with pytest.raises(kiln.ArgumentError, match=message):
        Checkpoint(torch.arange(256) // 128, device).load("gptq", **options)


@parametrize_format
def test_4bit_scale_bytes_need_their_dtype(device, format):
    checkpoint = Checkpoint(torch.arange(256) // 128, device)
    exponents = torch.randint(120, 128, (2, ROW_COUNT), dtype=torch.uint8)
    checkpoint.scales = exponents
    with pytest.raises(kiln.ArgumentError, match=r"scales\.view\(torch\.float8_e8m0fnu\)"):
        checkpoint.load(format)
    checkpoint.scales = exponents.view(torch.float8_e8m0fnu)
    layer = checkpoint.load(format)
    checkpoint.scales = 2.0 ** (exponents.double() - 127)
    assert torch.equal(layer.weight.cpu().double(), checkpoint.compute_weight())


@pytest.mark.parametrize("scale_dtype", [torch.float32, torch.bfloat16, torch.float8_e8m0fnu])
def test_block_fp8_matches_reference(device, scale_dtype):
    weight, scale = (make_uniform(200, 256) * 448).to(torch.float8_e4m3fn), 2.0 ** torch.randint(-12, -6, (2, 2))
    layer, x = kiln.nn.from_block_fp8(weight, scale.to(scale_dtype)).to(device), make_rows(device)
    expected = dequantize(weight, scale, (128, 128))
    assert torch.equal(layer.weight.cpu().double(), expected)
    assert_gemm_close(
        layer(x), dequantize(*kiln.quantize(x, "fp8", "1x128")[:2], (1, 128)), expected, has_fp8_accumulation=True
    )


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_every_fp8_value_is_preserved_across_targets(set_target, name):
    weight = torch.arange(256, dtype=torch.uint8).view(1, 256).view(getattr(torch, f"float8_{name}"))
    expected = weight.double().nan_to_num(torch.nan, torch.nan, torch.nan)  # fnuz has no infinity
    # Only fnuz values that are subnormal in OCP are rounded.
    rounded = expected.float().to(torch.float8_e4m3fn if "e4m3" in name else torch.float8_e5m2).double()
    set_target("gfx942")
    layer = kiln.nn.from_block_fp8(weight, torch.ones(1, 2)).double()
    torch.testing.assert_close(layer.weight.clone(), expected, rtol=0, atol=0, equal_nan=True)
    set_target("gfx950")
    torch.testing.assert_close(layer.cpu().weight.clone(), rounded, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("weight_dtype", "scale", "message"),
    [
        (torch.uint8, torch.ones(1, 2), r"weight\.view\(torch\.float8_e4m3fn\)"),
        (torch.float8_e4m3fn, torch.ones(1, 2, dtype=torch.uint8), r"view\(torch\.float8_e8m0fnu\)"),
        (torch.float8_e4m3fn, torch.ones(1, 2, dtype=torch.int32), "floating-point"),
        (torch.float8_e4m3fn, torch.ones(2, 1), r"needs \(1, 2\)"),
    ],
)
def test_invalid_block_fp8_arguments_are_rejected(weight_dtype, scale, message):
    with pytest.raises(kiln.ArgumentError, match=message):
        kiln.nn.from_block_fp8(torch.ones(16, 256).to(weight_dtype), scale)
