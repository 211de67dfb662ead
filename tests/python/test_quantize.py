import io
import itertools

import kiln
import pytest
import torch
from reference import (
    FP4_VALUES,
    assert_gemm_close,
    dequantize,
    expand_groups,
    make_uniform,
    preshuffle_scales,
    preshuffle_weights,
    unpack_nibbles,
)

MAX_VALUES = {"e4m3": 448, "e4m3fnuz": 240, "e5m2": 57344, "e5m2fnuz": 57344, "int8": 127, "int4": 7, "fp4": 6}
MINIFLOATS = ["e4m3", "e4m3fnuz", "e5m2", "e5m2fnuz", "fp4"]


def compute_group_maxima(x, group):
    rows, k = (extent or size for extent, size in zip(group, x.shape[-2:], strict=True))
    padded = torch.nn.functional.pad(x, (0, -x.size(-1) % k, 0, -x.size(-2) % rows))
    return padded.unflatten(-1, (-1, k)).unflatten(-3, (-1, rows)).amax((-1, -3))


def assert_rounded_to_nearest(values, dtype, quotient):
    quotient = quotient.clamp(-MAX_VALUES[dtype], MAX_VALUES[dtype])
    if dtype == "fp4":
        order = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])  # ties round to even
        nearest = FP4_VALUES[order][(quotient.double().abs()[..., None] - FP4_VALUES[order]).abs().argmin(-1)]
        assert torch.equal(FP4_VALUES[unpack_nibbles(values)], nearest * quotient.sign())
    elif dtype == "int4":
        assert torch.equal(unpack_nibbles(values) - 8, quotient.round().clamp(max=7).long())
    else:
        assert torch.equal(
            values.cpu().float(), (quotient.round() if dtype == "int8" else quotient).to(values.dtype).float()
        )


@pytest.mark.parametrize(
    ("dtype", "scale", "group", "shape"),
    [
        ("e4m3", "tensor", (0, 0), (300, 72)),
        ("e4m3fnuz", "row", (1, 0), (5, 1001)),
        ("e5m2", "row", (1, 0), (2, 20000)),
        ("int8", "row", (1, 0), (5, 2300)),
        ("e4m3", "1x128", (1, 128), (2, 33, 300)),
        ("e4m3", "128x128", (128, 128), (130, 384)),
        ("int8", "row", (1, 0), (70, 40)),
        ("int4", "1x32:bf16", (1, 32), (9, 96)),
        ("fp4", "1x32:e8m0", (1, 32), (9, 80)),
    ],
)
def test_quantize_matches_reference(device, dtype, scale, group, shape):
    x = make_uniform(*shape) * torch.logspace(-3, 2, shape[-1]).bfloat16()
    x[..., 1, :] = 0
    values, scales, _ = kiln.quantize(x.to(device), dtype, scale)

    exact_scale = compute_group_maxima(x.float().abs(), group) / MAX_VALUES[dtype]
    exact_scale[exact_scale == 0] = 1
    expected = exact_scale.double().log2().ceil().exp2() if "e8m0" in scale else exact_scale.to(scales.dtype)
    assert torch.equal(scales.cpu().double(), expected.double())

    assert_rounded_to_nearest(values, dtype, x.float() / expand_groups(scales, shape, group).float())


@pytest.mark.parametrize("dtype", MINIFLOATS)
def test_ties_and_their_neighbours_round_to_nearest_even(device, dtype):
    bit_patterns = (torch.arange(100 << 5, 144 << 5, dtype=torch.int32) << 18)[:, None] + torch.tensor([-1, 0, 1]).int()
    magnitudes = bit_patterns.view(torch.float32).view(1, -1).clamp(max=MAX_VALUES[dtype])
    x = torch.cat([magnitudes, -magnitudes])
    values, scales, _ = kiln.quantize(x.to(device), dtype, "row")
    assert scales.flatten().tolist() == [1, 1]
    assert_rounded_to_nearest(values, dtype, x)


@pytest.mark.parametrize("dtype", MINIFLOATS)
def test_subnormal_scale_rounds_up_so_that_nothing_saturates(device, dtype):
    x = torch.linspace(-1.49, 1.49, 64)[None] * MAX_VALUES[dtype] * 2**-24
    values, scales, _ = kiln.quantize(x.to(device), dtype, "1x64:fp16")
    assert scales.item() == 2**-23
    assert_rounded_to_nearest(values, dtype, x * 2**23)


@pytest.mark.parametrize("dtype", ["int8", "e4m3", "fp4"])
def test_finite_group_has_a_finite_scale(device, dtype):
    x = torch.linspace(-3, 3, 64)[None] * MAX_VALUES[dtype] * 65504
    values, scales, _ = kiln.quantize(x.to(device), dtype, "1x64:fp16")
    assert scales.item() == 65504
    assert_rounded_to_nearest(values, dtype, x / 65504)


def test_range_that_overflows_fp32_has_finite_scale(device):
    x = torch.linspace(-1, 1, 64)[None] * 3e38
    values, scale, zero_points = kiln.quantize(x.to(device), "int4", "1x64", zero_points=True)
    assert ((dequantize(values, scale, (1, 64), zero_points) - x.double()).abs() <= scale.item() * (0.5 + 2**-20)).all()
    assert scale.item() == pytest.approx(6e38 / 15)


@pytest.mark.parametrize(
    ("shape", "scale", "expected_shape"),
    [((0, 128), "tensor", (1, 1)), ((2, 0, 128), "tensor", (2, 1, 1)), ((3, 0), "row", (3, 1))],
)
@pytest.mark.usefixtures("poisoned_allocations")
def test_empty_group_has_a_scale_of_one(device, shape, scale, expected_shape):
    result = kiln.quantize(torch.zeros(shape, dtype=torch.bfloat16, device=device), "fp8", scale)
    assert torch.equal(result.scale.cpu(), torch.ones(expected_shape))


@pytest.mark.parametrize(
    ("dtype", "m"), [(torch.bfloat16, 3), (torch.float16, 3), (torch.bfloat16, 80), (torch.float16, 80)]
)
def test_every_int8_zero_point_is_exact(device, dtype, m):
    zero_points = torch.stack([torch.arange(-128, 128), torch.arange(127, -129, -1)], 1).to(device, torch.int8)
    values = kiln.Packed(torch.randint(256, (256, 128), dtype=torch.uint8, device=device), "int4")
    scale, a = torch.ones(256, 2, device=device), torch.randint(-3, 4, (m, 256), device=device).to(dtype)
    result = kiln.gemm(a, values, b_scale=scale, zero_points=zero_points, out_dtype="fp32")
    assert torch.equal(result.cpu().double(), a.cpu().double() @ dequantize(values, scale, (1, 128), zero_points).T)


@pytest.mark.parametrize("dtype", ["e4m3", "e5m2fnuz"])
@pytest.mark.parametrize("non_finite_value", [torch.inf, torch.nan])
def test_non_finite_group_becomes_nan(device, dtype, non_finite_value):
    x = make_uniform(2, 64, device=device)
    x[1, 7] = non_finite_value
    assert kiln.quantize(x, dtype, "row").values.float().isnan().tolist() == [[False] * 64, [True] * 64]


def test_zero_points_cover_asymmetric_range(device):
    x = make_uniform(24, 256) + 0.75
    values, scale, zero_points = kiln.quantize(x.to(device), "int4", "1x64", zero_points=True, nibbles="high")
    weights = dequantize(values, scale, (1, 64), zero_points)
    assert ((weights - x.double()).abs() <= expand_groups(scale, x.shape, (1, 64)) * (0.5 + 2**-20)).all()
    a = make_uniform(3, 256, device=device)
    assert_gemm_close(kiln.gemm(a, kiln.pack(values), b_scale=scale, zero_points=zero_points), a, weights)


def test_nan_propagates_to_scale(device):
    x = make_uniform(3, 64, device=device)
    x[1, 7] = torch.nan
    assert kiln.quantize(x, "int8", "row").scale.isnan().flatten().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("dtype", "shape"), [(torch.int8, (32, 128)), (torch.int8, (21, 75)), (torch.bfloat16, (40, 300))]
)
def test_packed_weights_match_documented_layout(device, dtype, shape):
    weights = (make_uniform(*shape) * 100).to(dtype)
    for source in (weights, weights.T.contiguous().T):
        packed = kiln.pack(source.to(device))
        assert torch.equal(packed.data.cpu().view(torch.uint8), preshuffle_weights(weights.view(torch.uint8)))


def test_weights_layout_matches_aiter(device):
    weights = torch.arange(32 * 128, device=device).view(32, 128)
    flat = kiln.pack(weights.to(torch.int16).view(torch.float16)).data.view(torch.int16).flatten()
    assert [flat[offset] for offset in (8, 256, 2571)] == [weights[1, 0], weights[0, 16], weights[17, 35]]


@pytest.mark.parametrize("operand", ["a", "b"])
@pytest.mark.parametrize(
    ("m", "k", "group"), [(70, 640, "1x32"), (1, 640, "1x128"), (64, 640, "1x128"), (129, 4096, "1x64")]
)
@pytest.mark.usefixtures("poisoned_allocations")
def test_packed_scales_match_documented_layout(device, operand, m, k, group):
    x = make_uniform(m, k, device=device)
    scale = kiln.quantize(x, "fp8", group).scale
    expected, _ = preshuffle_scales(scale, operand)
    assert torch.equal(kiln.pack_scale(scale, operand).data.cpu(), expected)
    direct = kiln.quantize(x, "fp8", group, preshuffle=f"{operand}_scale").scale
    assert torch.equal(direct.data.cpu(), expected)


@pytest.mark.parametrize("b_rows", [1, 128])
def test_all_preshuffle_combinations_are_bitwise_equal(device, b_rows):
    a, a_scale, _ = kiln.quantize(make_uniform(70, 416, device=device), "fp8", "1x128")
    b, b_scale, _ = kiln.quantize(make_uniform(200, 416, device=device), "fp8", f"{b_rows}x128")
    variants = itertools.product(
        (b, kiln.pack(b)), (a_scale, kiln.pack_scale(a_scale, "a")), (b_scale, kiln.pack_scale(b_scale, "b"))
    )
    results = [kiln.gemm(a, *variant, out_dtype="fp32", batch_invariant=True) for variant in variants]
    assert_gemm_close(
        results[0], dequantize(a, a_scale, (1, 128)), dequantize(b, b_scale, (b_rows, 128)), has_fp8_accumulation=True
    )
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("a_dtype", [torch.bfloat16, torch.float16])
def test_every_fp8_value_is_upconverted_exactly(device, a_dtype):
    for dtype in (torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz):
        encodings = torch.zeros(256, 16, dtype=torch.uint8)
        encodings[:, 3] = torch.arange(256)
        result = kiln.gemm(
            torch.ones(1, 16, dtype=a_dtype, device=device), encodings.view(dtype).to(device), out_dtype="fp32"
        )
        torch.testing.assert_close(result[0].cpu(), encodings.view(dtype)[:, 3].float(), rtol=0, atol=0, equal_nan=True)


def test_ocp_weights_convert_to_fnuz(device):
    encodings = torch.zeros(256, 32, dtype=torch.uint8)
    encodings[:, 0] = torch.arange(256)
    weights, scale = encodings.view(torch.float8_e4m3fn).to(device), torch.full((256, 1), 0.5, device=device)
    a = torch.ones(1, 32).to(torch.float8_e4m3fnuz).to(device)
    with pytest.raises(kiln.ArgumentError, match="a is e4m3fnuz and b is e4m3"):
        kiln.gemm(a, weights, b_scale=scale)
    packed, doubled = kiln.pack_as_fnuz(weights, scale)
    result = kiln.gemm(a, packed, b_scale=doubled, out_dtype="fp32")
    torch.testing.assert_close(result[0].cpu(), weights.cpu().float()[:, 0] / 2, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("dtype", "value"), [(torch.float8_e8m0fnu, 2**-7), (torch.float16, 2**15), (torch.float8_e4m3fn, 256)]
)
def test_fnuz_conversion_doubles_any_scale_exactly(device, dtype, value):
    weights = torch.ones(16, 32, device=device).to(torch.float8_e4m3fn)
    assert kiln.pack_as_fnuz(weights, torch.full((1, 1), value, device=device).to(dtype))[1].float().item() == 2 * value
    with pytest.raises(kiln.ArgumentError, match="float8_e8m0fnu"):
        kiln.pack_as_fnuz(weights, torch.full((1, 1), 127, dtype=torch.uint8, device=device))


def test_strided_scales_are_supported(device):
    a, a_scale, _ = kiln.quantize(make_uniform(6, 384, device=device), "int8", "1x128")
    b, b_scale, _ = kiln.quantize(make_uniform(40, 384, device=device), "int8", "row")
    result = kiln.gemm(a, b, a_scale.T.contiguous().T, b_scale.T)
    assert_gemm_close(result, dequantize(a, a_scale, (1, 128)), dequantize(b, b_scale, (1, 0)))
    with pytest.raises(kiln.ArgumentError, match=r"a_scale has shape \[3, 6\].*state the group"):
        kiln.gemm(a, b, a_scale.T.contiguous(), b_scale)


def test_packed_weights_can_be_saved(device):
    values, scale, _ = kiln.quantize(make_uniform(20, 96, device=device), "int4", "1x32", nibbles="high")
    file = io.BytesIO()
    torch.save(kiln.pack(values), file)
    with torch.serialization.safe_globals([kiln.Packed]):
        loaded = torch.load(io.BytesIO(file.getvalue()))
    a = make_uniform(2, 96, device=device)
    assert_gemm_close(kiln.gemm(a, loaded, b_scale=scale), a, dequantize(values, scale, (1, 32)))


def test_packed_data_without_padding_is_rejected():
    with pytest.raises(kiln.ArgumentError, match="at least 32 rows by 64"):
        kiln.Packed(torch.zeros(20, 64, dtype=torch.int8), layout="weights")


@pytest.mark.parametrize("m", [3, 48])
def test_every_mxfp4_scale_is_applied_exactly(device, m):
    """The largest weight, 6 * 2^127, overflows bf16, but its product with a small activation does not."""
    encodings = torch.arange(255, dtype=torch.uint8)[:, None].repeat(1, 4)
    values = kiln.Packed(torch.randint(256, (255, 64), dtype=torch.uint8, device=device), "fp4")
    scale = encodings.view(torch.float8_e8m0fnu).to(device)
    weights = dequantize(values, scale, (1, 32))
    for exponent, rows in ((-20, slice(64, None)), (20, slice(64))):
        a = torch.randint(-3, 4, (m, 128)).bfloat16() * 2.0**exponent
        result = kiln.gemm(a.to(device), values, b_scale=scale, out_dtype=torch.float32)
        assert torch.equal(result.cpu().double()[:, rows], (a.double() @ weights.T)[:, rows])


@pytest.mark.parametrize("m", [3, 2000])
def test_extreme_mxfp4_scales_of_both_operands_cancel_exactly(device, m):
    """Each group of K has an extreme scale in one operand, and its inverse in the other."""
    m = m if device == "cuda" else min(m, 20)
    exponents = torch.tensor([0, 254, 1, 127], dtype=torch.uint8).repeat(8)
    operands = [
        (
            kiln.Packed(torch.randint(256, (rows, 512), dtype=torch.uint8, device=device), "fp4"),
            encodings.repeat(rows, 1).view(torch.float8_e8m0fnu).to(device),
        )
        for rows, encodings in ((m, exponents), (m + 13, 254 - exponents))
    ]
    (a, a_scale), (b, b_scale) = operands
    result = kiln.gemm(a, b, a_scale, b_scale, out_dtype=torch.float32)
    expected = dequantize(a, a_scale, (1, 32)) @ dequantize(b, b_scale, (1, 32)).T
    assert torch.equal(result.cpu().double(), expected)
