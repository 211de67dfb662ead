"""kiln.nn.convert with quantised weights."""

import copy

import kiln
import kiln.nn
import pytest
import torch
from nn_support import (  # noqa: F401
    COPY_FUNCTIONS,
    IN_FEATURES,
    OUT_FEATURES,
    assert_quantized_gemm_close,
    compile_model,
    dequantize_reference,
    disable_gradients,
    kernel_calls,
    make_linear_model,
    make_rows,
    save_and_load,
    set_target,
)
from reference import assert_gemm_close, assert_within_bound, make_uniform
from torch import nn

# ruff: noqa: F811  (tests name the imported fixtures)

parametrize_quantization = pytest.mark.parametrize("weights", ["fp8", "int8", "int4"])


def make_quantized_model(device, weights="int8", bias=True):
    return kiln.nn.convert(make_linear_model(device, bias), weights)


@parametrize_quantization
def test_output_and_weight_match_reference(device, weights):
    model, x = make_linear_model(device), make_rows(device)
    expected, bias = dequantize_reference(model[0].weight, weights), model[0].bias
    (layer,) = kiln.nn.convert(model, weights)
    assert_quantized_gemm_close(layer(input=x), x, expected, bias, weights)
    assert torch.equal(layer(x[None]), layer(x)[None])
    assert isinstance(layer, nn.Linear)
    assert isinstance(layer.weight, nn.Parameter)
    assert layer.bias is bias
    assert [name for name, _ in model.named_parameters()] == ["0.weight", "0.bias"]
    assert (layer.weight.shape, layer.weight.dtype, layer.weight.device) == (expected.shape, x.dtype, x.device)
    assert_within_bound(layer.weight.clone(), expected, expected.abs(), 0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_weight_can_be_read_by_any_operator(device, mode):
    weight, x = make_quantized_model(device)[0].weight, make_rows(device)
    dense = weight.clone()
    with mode():
        assert torch.equal(nn.functional.linear(x, weight), nn.functional.linear(x, dense))
        assert torch.equal(weight.T[3:5].contiguous(), dense.T[3:5])
        assert torch.equal(torch.cat(weight.data.chunk(2)), dense)
        assert torch.equal(weight.float().mul_(2), dense.float() * 2)
        assert weight.tolist() == weight.detach().cpu().float().numpy().tolist() == dense.tolist()
        assert torch.equal(save_and_load(weight[1]), dense[1])
        assert f"{weight[0, 0]:.3f}" == f"{dense[0, 0]:.3f}"


def test_weight_metadata_is_read_without_dequantizing(device, monkeypatch):
    model = make_quantized_model(device, bias=False)
    monkeypatch.setattr(kiln.nn._quantized_weight, "dequantize_matrix", None)
    assert model[0].weight.data.dtype == next(model.parameters()).dtype == torch.bfloat16
    assert "weights=int8" in repr(model)


WRITES = {
    "method": lambda weight: weight.mul_(2),
    "data": lambda weight: weight.data.zero_(),
    "data assignment": lambda weight: setattr(weight, "data", weight.clone()),
    "item": lambda weight: weight.__setitem__(0, 1),
    "view": lambda weight: weight.detach().T[0].zero_(),
    "reshape": lambda weight: weight.reshape(-1).zero_(),
    "chunk": lambda weight: weight.chunk(2)[1].zero_(),
    "no-op cast": lambda weight: weight.to(weight.dtype).zero_(),
    "out": lambda weight: torch.neg(weight.clone(), out=weight),
    "foreach": lambda weight: torch._foreach_zero_([weight]),
    "init": nn.init.normal_,
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_write_to_weight_is_rejected(device, write, mode):
    weight = make_quantized_model(device)[0].weight
    with mode(), pytest.raises(kiln.ArgumentError, match="read-only"):
        WRITES[write](weight)


def test_assigned_dense_weight_is_used(device):
    model, dense, x = make_quantized_model(device), make_linear_model(device), make_rows(device)
    output = torch.func.functional_call(model, dense.state_dict(), x)
    assert_gemm_close(output, x, dense[0].weight, dense[0].bias)
    model[0].weight = dense[0].weight
    assert_gemm_close(model(x), x, dense[0].weight, model[0].bias)
    assert model.state_dict().keys() == dense.state_dict().keys()


@parametrize_quantization
@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("is_dense", [False, True])
def test_state_dict_loads(device, weights, assign, is_dense):
    dense, model, x = make_linear_model(device), make_quantized_model(device, weights), make_rows(device)
    source = kiln.nn.convert(copy.deepcopy(dense), weights)
    state = save_and_load((dense if is_dense else source).state_dict())
    assert all(type(tensor) is torch.Tensor and tensor.is_contiguous() for tensor in state.values())
    model(x)
    weight, address = model[0].weight, model[0].quantized_values.data_ptr()
    model.load_state_dict(dict(state), assign=assign)
    assert torch.equal(model(x), source(x))
    assert (model[0].weight is weight, model[0].quantized_values.data_ptr() == address) == (not assign, not assign)


def test_state_dict_describes_its_quantization(device):
    source, model, x = make_quantized_model(device, "fp8"), make_quantized_model(device, "int8"), make_rows(device)
    model.load_state_dict(source.state_dict())
    assert torch.equal(model(x), source(x))
    model.load_state_dict(source.half().state_dict(), assign=True)
    assert model[0].weight.dtype == torch.float16


def test_model_converted_in_inference_mode_loads(device):
    source, model = make_quantized_model(device), make_linear_model(device)
    with torch.inference_mode():
        kiln.nn.convert(model, "int8")
    model.load_state_dict(source.state_dict())
    assert torch.equal(model[0].weight, source[0].weight)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": None}, "quantized_format is missing"),
        ({"format": torch.zeros(3, dtype=torch.uint8)}, "quantized_format is corrupt"),
        ({"scale": None}, "shape of scale"),
        ({"values": torch.zeros(32, 128, dtype=torch.uint8)}, "shape of values"),
        ({"format": None, "values": None, "scale": None}, "Missing key.*0.quantized_values"),
    ],
)
def test_invalid_state_dict_leaves_weight_unchanged(device, changes, message):
    model = make_quantized_model(device)
    expected = model[0].weight.clone()
    state = make_quantized_model(device).state_dict() | {f"0.quantized_{key}": value for key, value in changes.items()}
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict({key: value for key, value in state.items() if value is not None})
    assert torch.equal(model[0].weight, expected)


def test_load_hook_can_rename_keys(device):
    source, model = make_quantized_model(device), make_quantized_model(device)

    def rename_keys(_, state, *arguments):
        state.update({key.replace("old_", ""): state.pop(key) for key in list(state)})

    model[0].register_load_state_dict_pre_hook(rename_keys)
    model.load_state_dict({key.replace("0.", "0.old_"): value for key, value in source.state_dict().items()})
    assert torch.equal(model[0].weight, source[0].weight)


@parametrize_quantization
def test_functional_call_replaces_and_restores_tensors(device, weights):
    model, other, x = make_quantized_model(device, weights), make_quantized_model(device, weights), make_rows(device)
    weight, expected = model[0].weight, model(x)
    for tensors in (other.state_dict(), dict(other.named_parameters())):
        assert torch.equal(torch.func.functional_call(model, tensors, x), other(x))
        assert model[0].weight is weight
        assert torch.equal(model(x), expected)


@parametrize_quantization
@pytest.mark.parametrize("method", COPY_FUNCTIONS)
def test_copy_is_independent(device, weights, method):
    model, x = make_quantized_model(device, weights), make_rows(device)
    expected, duplicate = model(x), COPY_FUNCTIONS[method](model)
    model.load_state_dict(make_quantized_model(device, weights).state_dict())
    assert torch.equal(duplicate(x), expected)
    assert isinstance(duplicate[0].weight, nn.Parameter)


def test_casts_and_moves_keep_quantized_values(device):
    model, x = make_quantized_model(device, bias=False), make_rows(device)
    weight, expected, state = model[0].weight, model(x), copy.deepcopy(model.state_dict())
    assert model.half()[0].weight.dtype == torch.float16
    assert model.cpu().type(torch.float64).to(device, torch.bfloat16)[0].weight is weight
    assert torch.equal(model(x), expected)
    assert model.to("meta")[0].weight.is_meta
    model.to_empty(device=device).load_state_dict(state)
    assert torch.equal(model(x), expected)


def test_tied_weights_stay_tied(device):
    model = nn.ModuleList([*(make_linear_model(device)[0] for _ in range(3)), nn.Embedding(OUT_FEATURES, IN_FEATURES)])
    model[1].weight, model[3].weight = model[0].weight, model[2].weight
    embedding_weight = model[3].weight
    model = kiln.nn.convert(model.eval(), "int8")
    assert model[2].weight is model[3].weight is embedding_weight
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    for duplicate in (model, copy.deepcopy(model).half(), save_and_load(model)):
        assert duplicate[0].weight is duplicate[1].weight
        assert duplicate[2].weight is duplicate[3].weight
        assert "1.quantized_values" in duplicate.state_dict()


@parametrize_quantization
def test_layer_follows_autocast(device, weights):
    model, x = make_quantized_model(device, weights), make_rows(device)
    with torch.autocast(device, torch.bfloat16):
        output = model(x.float())
    assert output.dtype == torch.bfloat16
    assert torch.equal(output, model(x))


def test_activation_is_fused(device, kernel_calls):
    model, x = kiln.nn.convert(make_linear_model(device).append(nn.ReLU()).eval(), "int8"), make_rows(device)
    assert torch.equal(model(x), model[0](x).relu())
    assert kernel_calls[0][2]["activation"] == "relu"


@pytest.mark.parametrize("is_compiled", [False, True])
def test_gradients_are_those_of_the_dequantized_layer(device, is_compiled):
    model, x = make_quantized_model(device), make_rows(device)
    expected, gradient = model(x), make_uniform(3, OUT_FEATURES, device=device)
    with torch.enable_grad():
        output = (compile_model(model, device) if is_compiled else model)(x.requires_grad_())
        output.mul_(1).backward(gradient)
    assert torch.equal(output, expected)
    assert_gemm_close(x.grad, gradient, model[0].weight.clone().T)
    assert_gemm_close(model[0].bias.grad[None], torch.ones(1, 3), gradient.T)


class WeightReader(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x.to(self.layer.weight.dtype)), self.layer.weight.T[:2] * 2


@parametrize_quantization
def test_compiled_model_follows_loaded_weights(device, weights):
    model = WeightReader(make_quantized_model(device, weights)[0])
    compiled, x = compile_model(model, device), make_rows(device)
    for assign in (False, True, False):
        torch.testing.assert_close(compiled(x), model(x), rtol=0, atol=0)
        model.layer.load_state_dict(make_quantized_model(device, weights)[0].state_dict(), assign=assign)


def test_exported_model_runs_on_kiln(device):
    model, x = make_quantized_model(device), make_rows(device)
    assert torch.equal(torch.export.export(model, (x,)).module()(x), model(x))


@parametrize_quantization
def test_captured_graph_follows_loaded_weights(gpu, weights):
    model, other, x = make_quantized_model(gpu, weights), make_quantized_model(gpu, weights), make_rows(gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = model(x)
    model.load_state_dict(other.state_dict())
    graph.replay()
    assert torch.equal(output, other(x))


def assert_same_fp8_weight(actual, expected):
    """Conversion to OCP rounds subnormal values by at most 2**-10, in a row whose maximum is 240."""
    tolerance = expected.abs().amax(1, keepdim=True) * 2**-10 / 239
    assert ((actual - expected).abs() <= tolerance).all()


@pytest.mark.parametrize(("source", "destination"), [("gfx942", "gfx950"), ("gfx950", "gfx942")])
@pytest.mark.parametrize("method", ["load", "assign", "functional_call", "pickle", "to", "configure"])
def test_fp8_weight_takes_the_encoding_of_its_target(set_target, kernel_calls, source, destination, method):
    set_target(source)
    model, x = make_linear_model("cpu", bias=False), make_rows("cpu")
    expected = dequantize_reference(model[0].weight, "fp8")
    state = copy.deepcopy(kiln.nn.convert(model, "fp8").state_dict())
    set_target(destination)
    if method in ("load", "assign", "functional_call"):
        model = make_quantized_model("cpu", "fp8", bias=False)
    if method in ("load", "assign"):
        model.load_state_dict(state, assign=method == "assign")
    model = save_and_load(model) if method == "pickle" else model.to("cpu") if method == "to" else model
    output = torch.func.functional_call(model, state if method == "functional_call" else {}, x)
    assert_quantized_gemm_close(output, x, expected, None, "fp8")
    native_type = "e4m3fnuz" if destination == "gfx942" else "e4m3"
    assert kernel_calls[0][1][1].dtype == native_type
    if method != "configure":
        assert f"weights={native_type})" in repr(model)
    if method != "functional_call":
        assert_same_fp8_weight(model.double()[0].weight, expected)


def test_fp8_weight_moves_between_cpu_and_gpu(gpu, kernel_calls):
    model, x = make_linear_model("cpu", bias=False), make_rows(gpu)
    expected = dequantize_reference(model[0].weight, "fp8")
    kiln.nn.convert(model, "fp8").to(gpu)
    assert_quantized_gemm_close(model(x), x, expected, None, "fp8")
    assert f"weights={kernel_calls[0][1][1].dtype})" in repr(model)
    assert kernel_calls[0][1][0].dtype == kiln.quantize(x, "fp8").values.dtype
