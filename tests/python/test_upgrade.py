"""State dicts in the format of Kiln 0.1, constructed from the documented layouts."""

import copy

import kiln
import kiln.nn
import pytest
import torch
from nn_support import (  # noqa: F401
    assert_exact,
    assert_quantized_gemm_close,
    compute_reference,
    dequantize_reference,
    disable_gradients,
    fill_with_integers,
    make_integers,
    make_linear_model,
    make_rows,
    set_target,
)
from reference import dequantize, make_uniform, preshuffle_scales, preshuffle_weights
from torch import nn

# ruff: noqa: F811  (tests name the imported fixtures)


def make_linear_entries(values, scale, zero_points=None, prefix=""):
    entries = {"weight": torch.empty(0, dtype=torch.bfloat16)}
    if zero_points is not None:
        scale, entries["zero_points"] = preshuffle_scales(scale, "b")[0], zero_points.cpu()
    entries["values.data"] = preshuffle_weights(values.view(torch.uint8))
    entries["scale.data"] = scale.cpu().contiguous().view(torch.uint8)
    return {prefix + key: value for key, value in entries.items()}


def make_quantized_entries(weight, value_type, prefix="0."):
    if value_type != "int4":
        return make_linear_entries(*kiln.quantize(weight, value_type, "row"), prefix)
    values, scale, zero_points = kiln.quantize(weight, "int4", "1x128:bf16", zero_points=True)
    return make_linear_entries(values.data, scale, zero_points, prefix)


@pytest.mark.parametrize("value_type", ["e4m3", "e4m3fnuz", "int8", "int4"])
@pytest.mark.parametrize("assign", [False, True])
def test_quantized_entries_load(device, value_type, assign):
    weights, x = "fp8" if "e4m3" in value_type else value_type, make_rows(device)
    weight = make_linear_model(device)[0].weight
    weight[1] = 0
    model = kiln.nn.convert(make_linear_model(device, bias=False), weights)
    model.load_state_dict(make_quantized_entries(weight, value_type), assign=assign)
    assert_quantized_gemm_close(model.to(device)(x), x, dequantize_reference(weight, value_type), None, weights)


@pytest.mark.parametrize("weights", ["fp8", "int8"])
def test_rows_below_the_largest_magnitude_are_rejected(device, weights):
    model = make_linear_model(device, bias=False)
    state = make_linear_entries(torch.ones(24, 256, dtype=torch.int8), torch.ones(24, 1), prefix="0.")
    with pytest.raises(RuntimeError, match="same weights argument"):
        kiln.nn.convert(model, weights).load_state_dict(state)


def test_quantized_entries_load_into_tied_layer(device):
    def make_model():
        model = nn.ModuleList([make_linear_model(device, bias=False)[0], nn.Embedding(24, 256)]).eval()
        model[1].weight = model[0].weight
        return kiln.nn.convert(model, "int8")

    model, other, x = make_model(), make_model(), make_rows(device)
    weight = make_linear_model(device)[0].weight
    model.load_state_dict(make_quantized_entries(weight, "int8") | {"1.weight": weight})
    other.load_state_dict(model.state_dict())
    assert_quantized_gemm_close(other[0](x), x, dequantize_reference(weight, "int8"), None, "int8")
    assert torch.equal(other[1].weight, weight)


@pytest.mark.parametrize("has_input_order", [False, True])
def test_gptq_entries_load(device, has_input_order):
    values, zero_points = torch.randint(256, (24, 128), dtype=torch.uint8), torch.randint(16, (24, 4), dtype=torch.int8)
    scale, order = make_uniform(24, 4, dtype=torch.float16), (torch.randperm if has_input_order else torch.arange)(256)
    state = make_linear_entries(values, scale, zero_points) | ({"input_order": order} if has_input_order else {})
    words = torch.zeros(32, 24, dtype=torch.int32)
    layer = kiln.nn.from_gptq(words, words[:2, :3], torch.ones(2, 24).half()).to(device)
    layer.load_state_dict(state)
    expected = dequantize(kiln.Packed(values, "int4"), scale, (1, 64), zero_points)
    assert torch.equal(layer.double().weight.cpu()[:, order], expected)


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
@pytest.mark.parametrize("encoding", ["ocp", "fnuz"])
@pytest.mark.parametrize("evidence", ["bytes", "same checkpoint", "argument"])
def test_block_fp8_encoding_is_inferred_only_when_unambiguous(set_target, target, encoding, evidence):
    set_target(target)
    weight, scale = ((make_uniform(24, 256).abs() + 1) * 100).to(torch.float8_e4m3fn), make_uniform(1, 2).abs()
    values, saved_scale = weight.view(torch.uint8).clone(), scale if encoding == "ocp" else scale.float() * 2
    if evidence == "bytes":
        values[0, 0] = 0x80 if encoding == "ocp" else 0x7F
    layer = kiln.nn.from_block_fp8(weight, scale if evidence == "same checkpoint" else scale * 3)
    state = make_linear_entries(values, saved_scale)
    if evidence == "argument":
        with pytest.raises(RuntimeError, match="fp8_encoding"):
            layer.load_state_dict(state)
        state = kiln.nn.upgrade_state_dict(layer, state, fp8_encoding=encoding)
    layer.load_state_dict(state)
    dtype = torch.float8_e4m3fn if encoding == "ocp" else torch.float8_e4m3fnuz
    assert torch.equal(layer.double().weight, dequantize(values.view(dtype), saved_scale, (128, 128)))


class ResidualBlock(nn.Module):
    """The order of registration does not determine which batch norm follows which convolution."""

    def __init__(self, bias):
        super().__init__()
        self.first, self.second = (nn.Conv2d(8, 8, 3, padding=1, bias=bias) for _ in range(2))
        self.second_norm, self.first_norm, self.output_norm = (nn.BatchNorm2d(8) for _ in range(3))
        self.alias = self.second
        self.register_buffer("offset", torch.ones(1, dtype=torch.int32), persistent=False)

    def forward(self, x):
        y = self.first_norm(self.first(x)).relu() + self.second_norm(self.alias(x))
        return self.output_norm(y + x + self.offset)


def make_sequential(bias):
    return nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, bias=bias), nn.BatchNorm2d(8), nn.ReLU())


FOLDED_PAIRS = {make_sequential: {"0": "1"}, ResidualBlock: {"first": "first_norm", "second": "second_norm"}}


def make_folded_state(model, pairs):
    traced = copy.deepcopy(model)
    for conv_name, norm_name in pairs.items():
        folded = nn.utils.fuse_conv_bn_eval(traced.get_submodule(conv_name), traced.get_submodule(norm_name))
        setattr(traced, conv_name, folded.to(memory_format=torch.channels_last))
        delattr(traced, norm_name)
    if isinstance(model, ResidualBlock):
        del traced.alias
        traced.register_buffer("offset", traced.offset)
        traced.register_buffer("_tensor_constant0", torch.ones(1))
    return traced.state_dict()


@pytest.mark.parametrize("make_model", FOLDED_PAIRS)
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("assign", [False, True])
def test_folded_batch_norms_load(device, make_model, bias, assign):
    source, model, other = (fill_with_integers(make_model(bias)).to(device) for _ in range(3))
    x = make_integers(2, 8, 6, 6, device=device).contiguous(memory_format=torch.channels_last)
    expected = compute_reference(source, x)
    kiln.nn.convert(model).load_state_dict(make_folded_state(source, FOLDED_PAIRS[make_model]), assign=assign)
    assert_exact(model(x), expected)
    if bias or make_model is make_sequential:
        assert model.state_dict().keys() == source.state_dict().keys()
    kiln.nn.convert(other).load_state_dict(model.state_dict())
    assert_exact(other(x), expected)
    other.load_state_dict(source.state_dict())
    assert_exact(other(x), expected)


@pytest.mark.parametrize("keeps_metadata", [False, True])
def test_partial_state_dict_does_not_reset_batch_norm(keeps_metadata):
    model = kiln.nn.convert(fill_with_integers(make_sequential(True)).to(memory_format=torch.channels_last))
    expected, state = copy.deepcopy(model.state_dict()), model.state_dict()
    norm_keys = [key for key in state if key.startswith("1.")]
    for key in norm_keys:
        del state[key]
    assert "1.running_var" in model.load_state_dict(state if keeps_metadata else dict(state), False).missing_keys
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)


def test_upgrade_function_restores_batch_norms_without_metadata(device):
    source, model = (fill_with_integers(make_sequential(True)).to(device) for _ in range(2))
    state, x = dict(make_folded_state(source, {"0": "1"})), make_integers(2, 8, 6, 6, device=device)
    kiln.nn.convert(model).load_state_dict(kiln.nn.upgrade_state_dict(model, state))
    assert list(state) == ["0.weight", "0.bias"]
    assert_exact(model(x), compute_reference(source, x))
