import os
import random

import kiln
import pytest
import torch
from reference import assert_within_bound, make_uniform


def make_channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def assert_convolution(result, x, w, bias=None, **geometry):
    convolve = getattr(torch.nn.functional, f"conv{w.dim() - 2}d")
    operands = [None if tensor is None else tensor.cpu().double() for tensor in (x, w, bias)]
    magnitude = convolve(*(None if tensor is None else tensor.abs() for tensor in operands), **geometry)
    assert_within_bound(result, convolve(*operands, **geometry), magnitude, w[0].numel())


@pytest.mark.parametrize("seed", range(int(16 * float(os.environ.get("KILN_TEST_SCALE", 1)))))
def test_random_geometries_match_pytorch(device, seed):
    generator = random.Random(seed)
    rank, groups = generator.choice([1, 2, 2, 3]), generator.choice([1, 1, 2, 16])
    filter_size, stride, dilation, padding = (
        [generator.choice(options) for _ in range(rank)] for options in ([1, 2, 3], [1, 1, 2], [1, 1, 2], [0, 1, 2])
    )
    size = [
        spacing * (count - 1) + generator.randint(1, 9) for spacing, count in zip(dilation, filter_size, strict=True)
    ]
    group_channel_count, dtype = (
        generator.choice([1, 3, 4, 16]),
        generator.choice([torch.float16, torch.bfloat16, torch.float32]),
    )
    x = make_uniform(generator.randint(1, 3), groups * group_channel_count, *size, dtype=dtype, device=device)
    w = make_uniform(
        groups * generator.choice([1, 2, 8]), group_channel_count, *filter_size, dtype=dtype, device=device
    )
    bias = make_uniform(len(w), dtype=dtype, device=device)
    x, w = (make_channels_last(tensor) if generator.random() < 0.5 else tensor for tensor in (x, w))
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    assert_convolution(kiln.conv(x, w, bias, **geometry), x, w, bias, **geometry)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_same_and_valid_padding(device, padding):
    x, w = make_uniform(2, 8, 7, 9, device=device), make_uniform(8, 8, 4, 3, device=device)
    assert_convolution(kiln.conv(x, w, padding=padding, dilation=(1, 2)), x, w, padding=padding, dilation=(1, 2))


def test_asymmetric_padding(device):
    x, w = make_uniform(1, 8, 6, 6, device=device), make_uniform(8, 8, 3, 3, device=device)
    result = kiln.conv(x, w, stride=2, padding=(0, 1), padding_end=(2, 0))
    assert_convolution(result, torch.nn.functional.pad(x, (1, 0, 0, 2)), w, stride=2)


def test_output_has_layout_of_input(device):
    x, w = make_uniform(2, 8, 5, 5, device=device), make_uniform(16, 8, 3, 3, device=device)
    assert kiln.conv(x, w).is_contiguous()
    assert kiln.conv(make_channels_last(x), w).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    ("channels", "groups", "loop"), [(32, 32, "direct"), (32, 8, "direct"), (3, 1, "direct"), (48, 2, "specialised")]
)
def test_non_finite_input_affects_only_its_filter_windows(device, channels, groups, loop):
    if loop == "specialised" and loop not in kiln.explain("gemm m=512 n=512 k=512")["config"]:
        pytest.skip("needs Hopper")
    x, w = (
        make_channels_last(make_uniform(1, channels, 12, 12, device=device)),
        make_uniform(32, channels // groups, 3, 3, device=device),
    )
    x[0, channels // 2, 3, 3], x[0, channels // 2 + 1, 8, 8] = torch.inf, torch.nan
    result = kiln.conv(x, w, groups=groups, config=f"loop={loop}").cpu()
    expected = torch.nn.functional.conv2d(x.cpu().double(), w.cpu().double(), groups=groups)
    assert torch.equal(result.isnan(), expected.isnan())
    assert torch.equal(result[expected.isinf()].double(), expected[expected.isinf()])
    magnitude = torch.nn.functional.conv2d(x.cpu().double().abs(), w.cpu().double().abs(), groups=groups)
    assert_within_bound(
        result[expected.isfinite()], expected[expected.isfinite()], magnitude[expected.isfinite()], w[0].numel()
    )


def test_strided_input_views(device):
    full_input, w = (
        make_channels_last(make_uniform(2, 24, 9, 10, device=device)),
        make_uniform(8, 16, 3, 3, device=device),
    )
    for x in (
        full_input[:, 8:],
        full_input[:, :16, 1:, ::2],
        full_input[0, :16],
        full_input[:1, :16].expand(3, -1, -1, -1),
        full_input[:0, :16],
    ):
        assert_convolution(kiln.conv(x, w), x, w)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": torch.zeros(4, 4, 7, 7)}, "dilated filter height 7 .* exceeds padded input height 5"),
        ({"w": torch.zeros(4, 3, 3, 3)}, "second dimension must be 4"),
        ({"w": torch.zeros(4, 4, 3)}, "x has 4 dimensions and w has 3"),
        ({"groups": 3}, r"groups is 3, which must divide both c \(4\) and k \(4\)"),
        ({"stride": 0}, "stride is 0x0; its extents must be at least 1"),
        ({"stride": (1, 1, 1)}, "stride has 3 extents, but the image has 2 dimensions"),
        ({"padding": -1}, "padding is -1"),
        ({"padding": "full"}, '"same" or "valid"'),
        ({"padding": 2**30}, "the limit is"),
        ({"bias": torch.zeros(3)}, r"bias has shape \[3\]; it must be \[4\]"),
        ({"out": torch.zeros(1, 4, 5, 5)}, r"it must be \[1, 4, 3, 3\]"),
    ],
)
def test_error_names_invalid_argument(change, message):
    with pytest.raises(kiln.ArgumentError, match=message):
        kiln.conv(**{"x": torch.zeros(1, 4, 5, 5), "w": torch.zeros(4, 4, 3, 3), **change})
