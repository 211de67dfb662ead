"""Eager calls and fake tensors infer the same outputs, and symbolic sizes are not specialised."""

import kiln
import pytest
import torch
from reference import make_uniform
from torch._subclasses import FakeTensorMode


def assert_output(call, expected_shape, expected_dtype):
    eager = call()
    with FakeTensorMode(allow_non_fake_inputs=True):
        fake = call()
    assert (eager.shape, eager.dtype) == (expected_shape, expected_dtype)
    assert (fake.shape, fake.dtype, fake.stride()) == (eager.shape, eager.dtype, eager.stride())


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "has_counts", "expected_shape"),
    [
        ((4, 64), (16, 64), False, (4, 16)),
        ((3, 4, 64), (16, 64), False, (3, 4, 16)),
        ((1, 4, 64), (16, 64), False, (1, 4, 16)),
        ((4, 64), (3, 16, 64), False, (3, 4, 16)),
        ((1, 4, 64), (3, 16, 64), False, (3, 4, 16)),
        ((3, 4, 64), (1, 16, 64), False, (3, 4, 16)),
        ((4, 64), (3, 16, 64), True, (4, 16)),
        ((3, 4, 64), (3, 16, 64), True, (3, 4, 16)),
    ],
)
def test_gemm_shape(device, a_shape, b_shape, has_counts, expected_shape):
    a, b = make_uniform(*a_shape, device=device), make_uniform(*b_shape, device=device)
    counts = torch.ones(3, dtype=torch.int32, device=device) if has_counts else None
    assert_output(lambda: kiln.gemm(a, b, counts=counts), expected_shape, torch.bfloat16)


@pytest.mark.parametrize(
    ("dtype", "gemm_dtype", "conv_dtype"),
    [
        (torch.float32, torch.float32, torch.float32),
        (torch.float16, torch.float16, torch.float16),
        (torch.bfloat16, torch.bfloat16, torch.bfloat16),
        (torch.int8, torch.bfloat16, torch.float16),
    ],
)
def test_default_output_type(device, dtype, gemm_dtype, conv_dtype):
    a, x = torch.ones(16, 64, dtype=dtype, device=device), torch.ones(8, 8, 1, dtype=dtype, device=device)
    assert_output(lambda: kiln.gemm(a, a), (16, 16), gemm_dtype)
    assert_output(lambda: kiln.conv(x, x), (8, 8, 1), conv_dtype)


def test_packed_operands_use_their_logical_shape_and_type(device):
    a = kiln.Packed(make_uniform(4, 64, dtype=torch.float16, device=device).view(torch.uint8), "fp16")
    b = kiln.pack(make_uniform(21, 64, dtype=torch.float16, device=device))
    assert_output(lambda: kiln.gemm(a, b), (4, 21), torch.float16)


def test_operand_of_rank_1_is_rejected(device):
    a = make_uniform(4, 64, device=device)
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(kiln.ArgumentError, match="b has 1"):
        kiln.gemm(a, a[0])


def assert_compiles_once(function, inputs):
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(inputs[0])
    with torch.compiler.set_stance("fail_on_recompile"):
        for x in inputs:
            assert torch.equal(compiled(x), function(x))


def test_gemm_batch_and_m_stay_symbolic(device):
    def multiply(a):
        output = kiln.gemm(a, a)
        return output.new_full(output.shape, 1) + output  # reads the inferred shape

    assert_compiles_once(multiply, [make_uniform(batch, m, 64, device=device) for batch, m in ((3, 5), (4, 9), (2, 2))])


@pytest.mark.parametrize("padding", [{"padding": "same"}, {"padding": (1, 0), "padding_end": (2, 1)}])
def test_conv_batch_and_image_size_stay_symbolic(device, padding):
    w = make_uniform(8, 8, 3, 3, device=device)

    def convolve(x):
        output = kiln.conv(x, w, stride=2, dilation=(2, 1), **padding)
        return output.new_full(output.shape, 1) + output  # reads the inferred shape

    sizes = ((2, 9, 12), (4, 10, 7), (5, 13, 13))
    assert_compiles_once(convolve, [make_uniform(n, 8, height, width, device=device) for n, height, width in sizes])
