"""Helpers of the kiln.nn tests."""

import copy
import io
import pickle

import kiln
import kiln.nn
import pytest
import torch
from reference import assert_gemm_close, assert_within_bound, dequantize, make_uniform
from torch import nn

IN_FEATURES, OUT_FEATURES = 256, 24


@pytest.fixture(autouse=True)
def disable_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def set_target():
    """Selects the target that CPU tensors run on."""
    yield lambda target: kiln.configure(device=f"sim:{target}")
    kiln.configure()


@pytest.fixture
def kernel_calls(monkeypatch):
    """The operator, the positional arguments and the keyword arguments of each kernel that a layer launches."""
    calls = []

    def record_calls(module, name):
        function = getattr(module, name)

        def record_call(*arguments, **options):
            calls.append((name, arguments, options))
            return function(*arguments, **options)

        monkeypatch.setattr(module, name, record_call)

    record_calls(kiln.nn._linear, "gemm")
    record_calls(kiln.nn._conv, "conv")
    return calls


def compile_model(model, device):
    torch.compiler.reset()
    return torch.compile(model, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")


def save_and_load(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


COPY_FUNCTIONS = {
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "torch.save": save_and_load,
}


def fill_with_integers(model):
    """With small integers, and variances that are powers of 4, every fp32 result is exact."""
    for module in model.modules():
        for name, tensor in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
            if name == "running_var":
                module.eps = 0.125
                tensor.data.copy_(4.0 ** torch.randint(-1, 2, tensor.shape) - module.eps)
            elif tensor.is_floating_point():
                tensor.data.copy_(torch.randint(-2, 3, tensor.shape))
    return model.eval()


def make_integers(*shape, device, dtype=torch.float32):
    return torch.randint(-2, 3, shape).to(device, dtype)


def compute_reference(model, x):
    """The output of an unconverted model, in fp64 on the CPU."""
    return copy.deepcopy(model).to("cpu", torch.float64)(x.to("cpu", torch.float64))


def assert_exact(actual, expected):
    """GPU reciprocal square roots may be 2 ulps off, so the tolerance on a GPU is relative to the largest output."""
    tolerance = 2**-21 * float(expected.abs().max()) if actual.is_cuda and expected.numel() else 0
    torch.testing.assert_close(actual.cpu().double(), expected.cpu().double(), rtol=0, atol=tolerance)


def make_linear_model(device, bias=True):
    return nn.Sequential(nn.Linear(IN_FEATURES, OUT_FEATURES, bias, device, torch.bfloat16)).eval()


def make_rows(device, dtype=torch.bfloat16, column_count=IN_FEATURES):
    return make_uniform(3, column_count, dtype=dtype, device=device)


def dequantize_reference(weight, weights):
    """The fp64 value of a dense weight after quantisation."""
    if weights == "int4":
        values, scale, zero_points = kiln.quantize(weight, "int4", "1x128:bf16", zero_points=True)
        return dequantize(values, scale, (1, 128), zero_points)
    return dequantize(*kiln.quantize(weight, weights, "row")[:2], (1, 0))


def assert_weight_only_gemm_close(output, x, weight, bias=None):
    """A kernel may round each scaled weight once to the dtype of x."""
    x, bias = x.cpu().double(), 0 if bias is None else bias.cpu().double()
    rounding_depth = int(torch.finfo(output.dtype).eps / 2 * 2**23)
    assert_within_bound(output, x @ weight.T + bias, x.abs() @ weight.abs().T + abs(bias), x.size(-1) + rounding_depth)


def assert_quantized_gemm_close(output, x, weight, bias, weights):
    """`weight` is the dequantised weight, in fp64."""
    if weights == "int4":
        assert_weight_only_gemm_close(output, x, weight, bias)
    else:
        assert_gemm_close(output, dequantize_reference(x, weights), weight, bias, has_fp8_accumulation=weights == "fp8")
