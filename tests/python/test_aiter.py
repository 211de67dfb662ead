"""kiln.aiter against aiter's signatures, its layouts, and references in fp64."""

import inspect

import kiln
import pytest
import torch
from kiln import aiter
from reference import assert_gemm_close, dequantize, preshuffle_weights

FP8 = torch.float8_e4m3fnuz
M, N, K = 5, 160, 256
OPERANDS = "XQ WQ x_scale w_scale"


def make_operand(row_count, group, device, is_e8m0=False, k=K):
    """Returns quantized values, their scale, and the matrix that they represent."""
    values = torch.randint(-8, 9, (row_count, k)).to(FP8)
    shape = [-(-size // extent) if extent else 1 for size, extent in zip(values.shape, group, strict=True)]
    scale = (2.0 ** torch.randint(-3, 4, shape)).to(torch.float8_e8m0fnu) if is_e8m0 else torch.rand(shape) + 0.5
    return values.to(device), scale.to(device), dequantize(values, scale.float(), group)


def shuffle_reference(weight, row_count):
    """Moves each element to the offset that aiter's layout (row_count, 16) gives it."""
    n, k = weight.shape
    width = 16 // weight.itemsize
    rows, columns = torch.meshgrid(torch.arange(n), torch.arange(k), indexing="ij")
    offsets = rows // row_count * row_count * k + (columns // width * row_count + rows % row_count) * width
    result = torch.empty(n * k, dtype=weight.dtype)
    result[offsets + columns % width] = weight
    return result.view(n, k)


def make_output(device):
    return torch.full((M, N), torch.nan, dtype=torch.bfloat16, device=device)


def assert_gemm(result, a, b, bias=None):
    assert_gemm_close(result, a, b, bias, has_fp8_accumulation=True)


def compile_function(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("shuffle_weight", "x layout use_int4 is_guinterleave gate_up pad_k_to allow_unaligned_k alloc"),
        ("gemm_a8w8", f"{OPERANDS} bias dtype splitK"),
        ("gemm_a8w8_CK", f"{OPERANDS} bias dtype splitK"),
        ("gemm_a8w8_ck", f"{OPERANDS} Out bias splitK"),
        ("gemm_a8w8_ASM", f"{OPERANDS} bias dtype check"),
        ("gemm_a8w8_asm", f"{OPERANDS} Out kernelName bias bpreshuffle splitK"),
        ("gemm_a8w8_bpreshuffle", f"{OPERANDS} bias dtype check"),
        ("gemm_a8w8_bpreshuffle_ck", f"{OPERANDS} Out splitK"),
        ("gemm_a8w8_bpreshuffle_cktile", f"{OPERANDS} out splitK"),
        ("gemm_a8w8_bpreshuffle_out", f"out {OPERANDS}"),
        ("gemm_a8w8_blockscale", f"{OPERANDS} dtype isBpreshuffled split_k deterministic"),
        ("gemm_a8w8_blockscale_ck", f"{OPERANDS} Out splitK kernelName"),
        ("gemm_a8w8_blockscale_cktile", f"{OPERANDS} Out isBpreshuffled splitK kernelName"),
        ("gemm_a8w8_blockscale_bpreshuffle", f"{OPERANDS} dtype out scales_preshuffled"),
        ("gemm_a8w8_blockscale_bpreshuffle_ck", f"{OPERANDS} Out kernelName"),
        ("gemm_a8w8_blockscale_bpreshuffle_cktile", f"{OPERANDS} Out isBpreshuffled kernelName"),
        (
            "gemm_a8w8_blockscale_bpreshuffle_asm",
            "A B out A_scale B_scale bias splitK kernelName bpreshuffle zero_bias_buf",
        ),
        ("flatmm_a8w8_blockscale_ASM", f"{OPERANDS} dtype"),
        ("gemm_a8w8_mxfp8", "A B ScaleA ScaleB dtype a_preshuffle kernelName splitk"),
        ("gemm_a8w8_mxfp8_bpreshuffle", f"{OPERANDS} dtype out a_scale_preshuffled"),
    ],
)
def test_parameters_match_aiter(name, parameters):
    assert list(inspect.signature(getattr(aiter, name)).parameters) == parameters.split()


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16])
@pytest.mark.parametrize("row_count", [16, 32])
def test_shuffle_weight_layout_and_attributes(dtype, row_count):
    weights = torch.randint(-100, 100, (2, 64, 96)).to(dtype)
    result = aiter.shuffle_weight(weights, (row_count, 16))
    assert torch.equal(result, torch.stack([shuffle_reference(weight, row_count) for weight in weights]))
    assert (result.is_shuffled, result.aiter_shuffle_layout) == (True, (row_count, 16))
    assert not hasattr(weights, "is_shuffled")
    assert not hasattr(result, "aiter_padded_k")


def test_shuffle_weight_pads_and_allocates():
    weight, storage = torch.randint(100, (16, 40), dtype=torch.int8), torch.empty(16, 64, dtype=torch.int8)
    result = aiter.shuffle_weight(weight, (16, 16), False, False, False, 64, alloc=lambda *_: storage)
    assert result is storage
    assert torch.equal(result.view(torch.uint8), preshuffle_weights(weight.view(torch.uint8)))
    assert (result.aiter_original_k, result.aiter_padded_k) == (40, 64)


def test_shuffle_weight_accepts_16_byte_rows_where_aiter_does():
    data = torch.randint(256, (16, 80), dtype=torch.uint8)
    expected = shuffle_reference(data, 16)
    assert torch.equal(aiter.shuffle_weight(data.view(torch.float4_e2m1fn_x2)).view(torch.uint8), expected)
    assert torch.equal(aiter.shuffle_weight(data, allow_unaligned_k=True), expected)
    with pytest.raises(kiln.ArgumentError, match="K of 32"):
        aiter.shuffle_weight(data)


def test_row_scaled_operators(device):
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (1, 0), device), make_operand(N, (1, 0), device)
    bias = torch.rand(1, N, device=device)
    assert_gemm(aiter.gemm_a8w8_CK(x, w, x_scale, w_scale.T, bias), a, b, bias)
    assert_gemm(aiter.gemm_a8w8(x, w, x_scale.flatten(), w_scale, bias, torch.bfloat16, 1), a, b, bias)
    out = make_output(device)
    assert aiter.gemm_a8w8_ck(x, w, x_scale, w_scale, out, bias) is out
    assert_gemm(out, a, b, bias)
    assert_gemm(aiter.gemm_a8w8_asm(x, w, x_scale, w_scale, make_output(device), "", bias, False), a, b, bias)
    assert aiter.gemm_a8w8(x[:0], w, x_scale[:0], w_scale).shape == (0, N)


def test_row_scaled_operators_with_shuffled_weights(device):
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (1, 0), device), make_operand(N, (1, 0), device)
    shuffled = aiter.shuffle_weight(w)
    for weight in (shuffled, shuffled.clone(), aiter.shuffle_weight(w, pad_k_to=384)):
        assert_gemm(aiter.gemm_a8w8_bpreshuffle(x, weight, x_scale, w_scale), a, b)
    for weight in (shuffled, aiter.shuffle_weight(w, (32, 16))):
        assert_gemm(aiter.gemm_a8w8_ASM(x, weight, x_scale, w_scale, None), a, b)
        assert_gemm(aiter.gemm_a8w8_asm(x, weight, x_scale, w_scale, make_output(device)), a, b)
    operands = (x, shuffled, x_scale, w_scale)
    assert_gemm(aiter.gemm_a8w8_bpreshuffle_cktile(*operands, make_output(device)), a, b)
    assert_gemm(aiter.gemm_a8w8_bpreshuffle_flydsl(*operands, make_output(device), {}, None), a, b)
    aiter.gemm_a8w8_bpreshuffle_out(out := make_output(device), *operands)
    assert_gemm(out, a, b)
    deferred = aiter.gemm_a8w8_bpreshuffle_splitk_deferred(*operands)
    assert_gemm(aiter.gemm_a8w8_bpreshuffle_splitk_reduce(deferred), a, b)


@pytest.mark.parametrize("w_group", [(0, 0), (1, 0)])
def test_per_tensor_scales(device, w_group):
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (0, 0), device), make_operand(N, w_group, device)
    for shape in ((), (1,), (1, 1)):
        assert_gemm(aiter.gemm_a8w8(x, w, x_scale.view(shape), w_scale.squeeze()), a, b)


def test_block_scaled_operators(device):
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (1, 128), device), make_operand(N, (128, 128), device)
    assert_gemm(aiter.gemm_a8w8_blockscale(x, w, x_scale, w_scale), a, b)
    assert_gemm(aiter.gemm_a8w8_blockscale_ck(x, w, x_scale, w_scale, make_output(device)), a, b)
    shuffled, transposed = aiter.shuffle_weight(w), x_scale.T.contiguous()
    for column_major in (transposed.T, transposed.view(x_scale.shape)):
        operands = (x, shuffled, column_major, w_scale)
        assert_gemm(aiter.gemm_a8w8_blockscale_bpreshuffle(*operands), a, b)
        assert_gemm(aiter.gemm_a8w8_blockscale_cktile(*operands, make_output(device), True), a, b)
        assert_gemm(aiter.gemm_a8w8_blockscale_bpreshuffle_ck(*operands, make_output(device)), a, b)
        assert_gemm(aiter.gemm_a8w8_blockscale_bpreshuffle_cktile(*operands, make_output(device)), a, b)
        out = aiter.gemm_a8w8_blockscale_bpreshuffle_asm(x, shuffled, make_output(device), column_major, w_scale)
        assert_gemm(out, a, b)
    assert_gemm(aiter.flatmm_a8w8_blockscale_ASM(x, shuffled, transposed, w_scale.T.contiguous(), torch.bfloat16), a, b)


def test_deterministic_result_is_independent_of_the_batch(device):
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (1, 128), device), make_operand(N, (128, 128), device)
    result = aiter.gemm_a8w8_blockscale(x, w, x_scale, w_scale, deterministic=True)
    assert_gemm(result, a, b)
    assert torch.equal(aiter.gemm_a8w8_blockscale(x[:2], w, x_scale[:2], w_scale, deterministic=True), result[:2])


@pytest.mark.parametrize("w_group", [(1, 32), (32, 32)])
def test_e8m0_scales_in_blocks_of_32_are_row_major(device, w_group):
    x, x_scale, a = make_operand(M, (1, 32), device, is_e8m0=True)
    w, w_scale, b = make_operand(N, w_group, device, is_e8m0=True)
    shuffled, byte_scales = aiter.shuffle_weight(w), (x_scale.view(torch.uint8), w_scale.view(torch.uint8))
    assert_gemm(aiter.gemm_a8w8_blockscale(x, w, *byte_scales), a, b)
    assert_gemm(aiter.gemm_a8w8_blockscale(x, shuffled, *byte_scales, isBpreshuffled=True), a, b)
    assert_gemm(aiter.gemm_a8w8_blockscale_bpreshuffle(x, shuffled, x_scale, w_scale), a, b)
    assert_gemm(aiter.gemm_a8w8_mxfp8_bpreshuffle(x, shuffled, x_scale, w_scale), a, b)


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("gemm_a8w8", {"is_shuffled": True}, "already shuffled"),
        ("gemm_a8w8_blockscale", {"aiter_shuffle_layout": (16, 16)}, "already shuffled"),
        ("gemm_a8w8_bpreshuffle", {"is_shuffled": False}, "is_shuffled is False"),
        ("gemm_a8w8_bpreshuffle", {"aiter_shuffle_layout": (32, 16)}, r"layout=\(32, 16\)"),
        ("gemm_a8w8_blockscale_bpreshuffle", {"aiter_shuffle_layout": (32, 16)}, r"layout=\(32, 16\)"),
        ("flatmm_a8w8_blockscale_ASM", {"aiter_shuffle_is_guinterleave": True}, "guinterleave=True"),
        ("gemm_a8w8_bpreshuffle", {"aiter_original_k": 120}, "K=120 before padding"),
        ("gemm_a8w8_ASM", {"is_shuffled": True}, "no aiter_shuffle_layout"),
        ("gemm_a8w8_ASM", {"aiter_shuffle_layout": (32, 32)}, r"layout=\(32, 32\)"),
        ("gemm_a8w8_mxfp8", {}, "gfx1250 layout"),
        ("gemm_a8w8_blockscale_abpreshuffle", {}, "gfx1250 layout"),
    ],
)
def test_weight_in_another_layout_is_rejected(name, attributes, message):
    x, w, scale = torch.ones(1, 96).to(FP8), torch.ones(32, 128).to(FP8), torch.ones(1, 1)
    vars(w).update(attributes)
    with pytest.raises(kiln.ArgumentError, match=message):
        getattr(aiter, name)(x, w, scale, scale, *[None] * (name == "gemm_a8w8_ASM"))


def test_invalid_arguments_are_rejected():
    (x, x_scale, _), (w, w_scale, _) = make_operand(M, (1, 128), "cpu"), make_operand(N, (128, 128), "cpu")
    shuffled, row_scale = aiter.shuffle_weight(w), torch.ones(N, 1)
    for message, call in {
        "x_scale is torch.uint8": lambda: aiter.gemm_a8w8(x, w, torch.ones(M, 1, dtype=torch.uint8), row_scale),
        "w_scale is torch.uint8": lambda: aiter.gemm_a8w8_blockscale(x, w, x_scale, w_scale.to(torch.uint8)),
        "uint8 has no encoding": lambda: aiter.gemm_a8w8_blockscale(x, w.view(torch.uint8), x_scale, w_scale),
        r"x_scale is .* \(2, 5\)": lambda: aiter.gemm_a8w8_blockscale(x, w, x_scale.T, w_scale),
        "has shape": lambda: aiter.gemm_a8w8(x, w, x_scale, row_scale),
        "splitK=-1": lambda: aiter.gemm_a8w8(x, w, x_scale[:, :1], row_scale, splitK=-1),
        "isBpreshuffled": lambda: aiter.gemm_a8w8_blockscale(x, shuffled, x_scale, w_scale, isBpreshuffled=True),
        "expected e8m0": lambda: aiter.gemm_a8w8_mxfp8_bpreshuffle(x, shuffled, x_scale, w_scale),
        "scales_preshuffled": lambda: aiter.gemm_a8w8_blockscale_bpreshuffle(
            x, shuffled, x_scale, w_scale, scales_preshuffled=True
        ),
        "x is already shuffled": lambda: aiter.shuffle_weight(shuffled),
        "use_int4=True": lambda: aiter.shuffle_weight(w, use_int4=True),
        "pad_k_to=-1": lambda: aiter.shuffle_weight(w, pad_k_to=-1),
    }.items():
        with pytest.raises(kiln.ArgumentError, match=message):
            call()


def test_row_major_operators_compile(device):
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (0, 0), device), make_operand(N, (1, 0), device)
    assert_gemm(compile_function(aiter.gemm_a8w8)(x, w, x_scale, w_scale), a, b)
    compile_function(aiter.gemm_a8w8_ck)(x, w, x_scale, w_scale, out := make_output(device))
    assert_gemm(out, a, b)
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (1, 128), device), make_operand(N, (128, 128), device)
    compiled = compile_function(aiter.gemm_a8w8_blockscale)
    for row_count in (M, 3, 4):  # the second call makes M dynamic
        assert_gemm(compiled(x[:row_count], w, x_scale[:row_count], w_scale), a[:row_count], b)
    x, x_scale, a = make_operand(M, (1, 32), device, is_e8m0=True)
    w, w_scale, b = make_operand(N, (1, 32), device, is_e8m0=True)
    assert_gemm(compiled(x, w, x_scale.view(torch.uint8), w_scale.view(torch.uint8)), a, b)


def test_shuffle_weight_compiles():
    weight = torch.randint(-100, 100, (32, 64), dtype=torch.int8)
    result = compile_function(aiter.shuffle_weight)(weight)
    assert torch.equal(result, shuffle_reference(weight, 16))
    assert result.is_shuffled


def test_operators_with_shuffled_weights_compile(device):
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (1, 0), device), make_operand(N, (1, 0), device)
    assert_gemm(compile_function(aiter.gemm_a8w8_bpreshuffle)(x, aiter.shuffle_weight(w), x_scale, w_scale), a, b)
    result = compile_function(aiter.gemm_a8w8_ASM)(x, aiter.shuffle_weight(w, (32, 16)), x_scale, w_scale, None)
    assert_gemm(result, a, b)
    (x, x_scale, a), (w, w_scale, b) = make_operand(M, (1, 128), device), make_operand(N, (128, 128), device)
    compiled = compile_function(aiter.gemm_a8w8_blockscale_bpreshuffle)
    for row_count in (M, 3, 4):
        column_major = x_scale[:row_count].T.contiguous().view(row_count, -1)
        assert_gemm(compiled(x[:row_count], aiter.shuffle_weight(w), column_major, w_scale), a[:row_count], b)


def test_compiled_operator_rechecks_the_weight_attributes(device):
    (x, x_scale, _), (w, w_scale, _) = make_operand(M, (0, 0), device), make_operand(N, (1, 0), device)
    compiled = compile_function(aiter.gemm_a8w8)
    compiled(x, w, x_scale, w_scale)
    with pytest.raises((kiln.ArgumentError, torch._dynamo.exc.Unsupported)):
        compiled(x, aiter.shuffle_weight(w), x_scale, w_scale)
