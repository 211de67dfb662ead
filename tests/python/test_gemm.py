import kiln
import numpy as np
import pytest
import torch
from reference import assert_gemm_close, dequantize, make_uniform


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_matches_linear(device, dtype):
    a, b, bias = (make_uniform(*shape, dtype=dtype, device=device) for shape in ((37, 200), (56, 200), (56,)))
    result = kiln.gemm(a, b, bias=bias)
    assert result.dtype == dtype
    assert_gemm_close(result, a, b, bias)


def test_strided_views_are_supported(device):
    a = make_uniform(40, 130, device=device)[::2, 1:100]
    b = make_uniform(99, 24, device=device).T
    full_output = torch.full((20, 50), 7.0, device=device)
    assert kiln.gemm(a, b, out=full_output[:, 3:27]).data_ptr() == full_output[:, 3:].data_ptr()
    assert_gemm_close(full_output[:, 3:27], a, b)
    assert (full_output[:, :3] == 7).all()
    assert (full_output[:, 27:] == 7).all()


def test_batch_broadcasts_an_operand(device):
    a, b = make_uniform(3, 9, 64, device=device), make_uniform(3, 24, 64, device=device)
    for lhs, rhs in ((a, b), (a, b[0]), (a[0], b), (a[:, :1].expand(3, 9, 64), b)):
        assert_gemm_close(kiln.gemm(lhs, rhs), lhs, rhs)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 8, 8), (8, 0, 8), (8, 8, 0), (1, 1, 1)])
def test_sizes_of_0_and_1(device, m, n, k):
    a, b, bias = make_uniform(m, k, device=device), make_uniform(n, k, device=device), make_uniform(n, device=device)
    assert_gemm_close(kiln.gemm(a, b, bias=bias), a, b, bias)


def test_residual_may_alias_output(device):
    a, b, accumulator = (
        make_uniform(9, 64, device=device),
        make_uniform(24, 64, device=device),
        make_uniform(9, 24, device=device),
    )
    initial = accumulator.clone()
    kiln.gemm(a, b, out=accumulator, residual=accumulator)
    assert_gemm_close(accumulator, a, b, initial)


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "clamp"])
def test_activation_propagates_nan(device, activation):
    a, b = make_uniform(4, 32, device=device), make_uniform(8, 32, device=device)
    a[2, 5] = torch.nan
    result = kiln.gemm(a, b, activation=activation, clamp=(-1, 1) if activation == "clamp" else None)
    assert result.isnan().cpu().tolist() == [[row == 2] * 8 for row in range(4)]


def test_numpy_arrays_run_on_sim():
    a, b = make_uniform(5, 48, dtype=torch.float16), make_uniform(16, 48, dtype=torch.float16)
    result = kiln.gemm(a.numpy(), b.numpy(), out_dtype=np.float32)
    assert result.dtype == np.float32
    assert_gemm_close(torch.from_numpy(result), a, b)


def test_grouped_gemm_matches_reference(device):
    shapes = [(5, 16, 64), (0, 8, 32), (70, 40, 8), (1, 24, 0), *[(3, 8, 16)] * 35, (9, 8, 0)]
    problems = [{"a": make_uniform(m, k, device=device), "b": make_uniform(n, k, device=device)} for m, n, k in shapes]
    for result, problem in zip(kiln.grouped_gemm(problems, out_dtype=torch.float32), problems, strict=True):
        assert_gemm_close(result, problem["a"], problem["b"])


def test_grouped_gemm_rejects_unknown_and_missing_arguments():
    a = make_uniform(4, 8)
    with pytest.raises(TypeError, match="has a, b, scale; it needs a and b, and takes a, b, a_scale"):
        kiln.grouped_gemm([{"a": a, "b": a, "scale": a}])
    with pytest.raises(TypeError, match="has a; it needs a and b"):
        kiln.grouped_gemm([{"a": a}])


def test_masked_experts_ignore_nan_in_padding_rows(device):
    counts = [3, 0, 17, 1]
    a, a_scale, _ = kiln.quantize(make_uniform(4, 20, 256, device=device), "fp8", "1x128")
    b, b_scale, _ = kiln.quantize(make_uniform(4, 48, 256, device=device), "fp8", "128x128")
    for expert, count in enumerate(counts):
        a_scale[expert, count:] = torch.nan
    out = torch.full((4, 20, 48), 7.0, device=device)
    kiln.gemm(a, b, a_scale, b_scale, out=out, counts=torch.tensor(counts, dtype=torch.int32, device=device))
    lhs, rhs = dequantize(a, a_scale, (1, 128)), dequantize(b, b_scale, (128, 128))
    for expert, count in enumerate(counts):
        assert_gemm_close(out[expert, :count], lhs[expert, :count], rhs[expert], has_fp8_accumulation=True)
        assert (out[expert, count:] == 7).all()


def test_counts_are_clamped_to_row_count(device):
    a, b = make_uniform(10, 64, device=device), make_uniform(3, 16, 64, device=device)
    result = kiln.gemm(a, b, counts=torch.tensor([-5, 4, 2**30], dtype=torch.int32, device=device))
    assert_gemm_close(result[:4], a[:4], b[1])
    assert_gemm_close(result[4:], a[4:], b[2])


@pytest.mark.parametrize("counts", [[3, 0, 2], [0, 0, 0], [-4, 20, 20], [1] * 70, []])
@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.usefixtures("poisoned_allocations")
def test_unassigned_rows_are_zero_in_allocated_output(device, counts, is_masked):
    row_count = 10 if is_masked else 75
    a = make_uniform(*([len(counts)] if is_masked else []), row_count, 64, device=device)
    b = make_uniform(len(counts), 21, 64, device=device)
    result = kiln.gemm(a, b, counts=torch.tensor(counts, dtype=torch.int32, device=device))
    first_row = 0
    for expert, count in enumerate(counts):
        rows = (expert, slice(max(count, 0))) if is_masked else slice(first_row, first_row := first_row + max(count, 0))
        assert_gemm_close(result[rows], a[rows], b[expert])
        result[rows] = 0
    assert torch.equal(result, torch.zeros_like(result))


@pytest.mark.parametrize("argument", ["a", "b", "residual", "out"])
@pytest.mark.parametrize("order", [1, -1])
def test_grouped_gemm_rejects_aliasing_across_problems(argument, order):
    shared = make_uniform(24, 16)
    problems = [
        {"a": make_uniform(16, 16), "b": make_uniform(16, 16), "residual": make_uniform(16, 16)} for _ in range(3)
    ]
    problems[0]["out"], problems[2][argument] = shared[:16], shared[8:]
    with pytest.raises(kiln.ArgumentError, match=f"out of problem [02] overlaps {argument} of problem [02]"):
        kiln.grouped_gemm(problems[::order])


def test_grouped_gemm_allows_shared_inputs_and_disjoint_output_views(device):
    a, b, full_output = (
        make_uniform(5, 64, device=device),
        make_uniform(48, 64, device=device),
        torch.zeros(5, 48, device=device),
    )
    kiln.grouped_gemm(
        [{"a": a, "b": rows, "out": out} for rows, out in zip(b.split(16), full_output.split(16, 1), strict=True)]
    )
    assert_gemm_close(full_output, a, b)


def test_empty_input_loads_no_kernel(device):
    initial = kiln.counters("" if device == "cuda" else "sim")
    counts = torch.zeros(3, dtype=torch.int32, device=device)
    assert kiln.gemm(
        make_uniform(0, 72, device=device), make_uniform(3, 8, 72, device=device), counts=counts
    ).shape == (0, 8)
    assert kiln.counters("" if device == "cuda" else "sim") == initial


@pytest.mark.parametrize(
    ("a_quantization", "b_quantization"),
    [
        (None, None),
        (("fp8", "1x128"), ("fp8", "128x128")),
        (("fp8", "row"), ("fp8", "row")),
        (None, ("int4", "1x128:bf16")),
        (None, ("fp4", "1x32:e8m0")),
    ],
)
def test_batch_invariant_rows_are_bitwise_equal(device, a_quantization, b_quantization):
    rows = (1, 40, 3000) if device == "cuda" else (1, 40, 150)
    # A wide range of magnitudes makes the result sensitive to the accumulation order.
    a = (make_uniform(rows[-1], 1024) * 2.0 ** torch.randint(-12, 1, (1024,)).bfloat16()).to(device)
    b = make_uniform(64, 1024, device=device)
    a, a_scale = kiln.quantize(a, *a_quantization)[:2] if a_quantization else (a, None)
    b, b_scale = kiln.quantize(b, *b_quantization)[:2] if b_quantization else (b, None)
    results = [
        kiln.gemm(a[:m], b, a_scale[:m] if a_quantization else None, b_scale, out_dtype="fp32", batch_invariant=True)
        for m in rows
    ]
    for result in results:
        assert torch.equal(result, results[-1][: len(result)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"b": torch.zeros(8, 12).bfloat16()}, r"a is \[4, 16\] and b is \[8, 12\].*same K"),
        ({"a": torch.zeros(4, 16).double()}, "a is float64; expected float32"),
        ({"a": torch.zeros(4, 16).half()}, "a is fp16 and b is bf16; they must match"),
        ({"a": torch.zeros(4, 16, dtype=torch.uint8)}, "a is raw bytes"),
        ({"a": torch.zeros(8, 32).bfloat16()[::2, ::2]}, r"a has strides \[64, 2\].*must be contiguous"),
        ({"a": torch.zeros(4, 16, device="meta")}, "a is on .*meta"),
        ({"a": torch.zeros(4, 16).bfloat16().requires_grad_()}, "a requires a gradient"),
        ({"out": torch.zeros(4, 9)}, r"out has shape \[4, 9\]; it must be \[4, 8\]"),
        ({"out": torch.zeros(1, 8).expand(4, 8)}, "rows must not overlap"),
        ({"out_dtype": torch.int8}, "out_dtype is int8; expected fp32, fp16 or bf16"),
        ({"bias": torch.zeros(4)}, r"bias has shape \[4\]; it must be \[8\]"),
        ({"a_scale": torch.zeros(3, 1)}, r"a_scale has shape \[3, 1\]"),
        ({"activation": "tanh"}, 'activation: "tanh" is not one of none, relu'),
        ({"config": "tile=24x24x64"}, "multiple of 16x16"),
        ({"config": "split_k=0"}, "invalid split_k=0: expected an integer >= 1"),
        ({"config": "m=3"}, 'unknown key "m"'),
    ],
)
def test_error_names_invalid_argument(change, message):
    with pytest.raises(kiln.ArgumentError, match=message):
        kiln.gemm(**{"a": torch.zeros(4, 16).bfloat16(), "b": torch.zeros(8, 16).bfloat16(), **change})


def test_output_aliasing_input_is_rejected():
    a = make_uniform(16, 16)
    with pytest.raises(ValueError, match="out overlaps a"):
        kiln.gemm(a, make_uniform(16, 16), out=a)


def test_python_list_operand_raises_type_error():
    with pytest.raises(TypeError, match="a is a list"):
        kiln.gemm([[1.0]], make_uniform(1, 1))
