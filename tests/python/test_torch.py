"""Kiln's operators and PyTorch's contracts: tracing, autograd and strides."""

import kiln
import pytest
import torch
from reference import assert_gemm_close, assert_within_bound, make_uniform
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx


def compile_function(function, device):
    torch.compiler.reset()
    return torch.compile(
        function, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )


def test_operators_compile_with_a_dynamic_m(device):
    b, b_scale, _ = kiln.quantize(make_uniform(32, 256, device=device), "fp8", "128x128")
    packed = kiln.pack(b)

    def layer(x):
        values, scale, _ = kiln.quantize(x, "fp8", "1x128")
        return kiln.gemm(values, packed, scale, b_scale, activation="relu") * 2

    traced = compile_function(layer, device)
    traced(make_uniform(5, 256, device=device))
    with torch.compiler.set_stance("fail_on_recompile"):
        for m in (7, 13):
            x = make_uniform(m, 256, device=device)
            assert torch.equal(traced(x), layer(x))


def test_requires_grad_is_rejected_under_compile(device):
    x = make_uniform(4, 16, device=device).requires_grad_()
    with pytest.raises(kiln.ArgumentError, match="requires a gradient"):
        torch.compile(lambda x: kiln.gemm(x, x), backend="aot_eager")(x)


def trace_with_jit(function, x):
    return torch.jit.trace(function, (x,), check_trace=False)


TRACERS = {
    "jit": trace_with_jit,
    "make_fx": lambda function, x: make_fx(function)(x),
    "pre_dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "compile": lambda function, x: compile_function(function, x.device.type),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace.*deprecated")
@pytest.mark.parametrize("tracer", TRACERS)
def test_traces_record_every_operator(device, tracer):
    """Neither scale's shape determines its group."""
    b, b_scale, _ = kiln.quantize(make_uniform(192, 192, device=device), "int8", "96x128")
    packed, w = kiln.pack(b), make_uniform(8, 3, 1, 1, device=device)

    def layer(x):
        values, scale, _ = kiln.quantize(x, "int8", "1x128")
        hidden = torch.empty_like(x)
        kiln.gemm(values, packed, scale, b_scale, out=hidden, clamp=(-2.0, 2.0))
        (gemm_output,) = kiln.grouped_gemm([{"a": hidden, "b": x}])
        return gemm_output, kiln.conv(hidden.view(-1, 3, 8, 8), w)

    traced = TRACERS[tracer](layer, make_uniform(4, 192, device=device))
    x = make_uniform(6 if tracer == "jit" else 4, 192, device=device)
    (gemm_output, conv_output), (expected_gemm_output, expected_conv_output) = traced(x), layer(x)
    assert torch.equal(conv_output, expected_conv_output)
    # grouped_gemm runs another kernel than a single GEMM, so its rounding may differ.
    torch.testing.assert_close(gemm_output, expected_gemm_output, rtol=2**-7, atol=2**-12)


def test_fake_tensor_has_output_shape(device):
    with FakeTensorMode():
        assert kiln.gemm(torch.empty(4, 16, device=device), torch.empty(8, 16, device=device)).shape == (4, 8)


def test_packing_under_trace_is_rejected(device):
    with pytest.raises(kiln.ArgumentError, match="outside the traced function"):
        make_fx(lambda w: kiln.pack(w).data)(make_uniform(16, 16, device=device))


def test_derivatives_and_transforms_are_errors(device):
    a, b = make_uniform(4, 16, device=device), make_uniform(8, 16, device=device)
    with forward_ad.dual_level():
        assert_gemm_close(kiln.gemm(a, b), a, b)
        with pytest.raises(kiln.ArgumentError, match="b has a forward-mode tangent"):
            kiln.gemm(a, forward_ad.make_dual(b, b))
    for call in (
        lambda: torch.func.jvp(lambda a: kiln.gemm(a, b), (a,), (a,)),
        lambda: torch.func.grad(lambda a: kiln.gemm(a, b).sum())(a),
        lambda: torch.vmap(lambda a: kiln.gemm(a, b))(a[None]),
        lambda: torch.func.functionalize(lambda a: kiln.gemm(a, b))(a),
        lambda: kiln.gemm(a.to_sparse(), b),
    ):
        with pytest.raises(RuntimeError):
            call()


def test_writing_out_increments_version_counter(device):
    a, w = make_uniform(4, 16, device=device), make_uniform(4, 4, 1, device=device)
    for write in (
        lambda out: kiln.gemm(a, a, out=out),
        lambda out: kiln.grouped_gemm([{"a": a, "b": a, "out": out}]),
        lambda out: kiln.conv(a[:, :4], w, out=out),
    ):
        saved = make_uniform(4, 4, device=device)
        loss = (torch.ones_like(saved, requires_grad=True) * saved).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        with torch.inference_mode():
            write(torch.empty_like(saved))


@pytest.mark.parametrize(
    ("x_shape", "filter_size"),
    [((1, 1, 6, 6), 3), ((2, 1, 6, 6), 3), ((2, 8, 1, 1), 1), ((2, 8, 3, 3), 3), ((2, 8, 1, 6), 1)],
)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("out_channels", [1, 8])
def test_output_strides_are_those_of_pytorch(device, x_shape, filter_size, memory_format, out_channels):
    w_shape = (out_channels, x_shape[1], filter_size, filter_size)
    x, w = (torch.empty(shape, memory_format=memory_format).uniform_() for shape in (x_shape, w_shape))
    expected = torch.nn.functional.conv2d(x, w)
    result = kiln.conv(x.to(device), w.to(device))
    assert_within_bound(result, torch.nn.functional.conv2d(x.double(), w.double()), expected.double(), w[0].numel())
    assert result.stride() == expected.stride()
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert kiln.conv(x, w).stride() == expected.stride()
