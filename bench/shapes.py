"""The built-in suites: layers of public models, as problem strings."""

import itertools

# N x K of linear layers in DeepSeek-V3 and Llama 3.
WEIGHT_SHAPES = ((2112, 7168), (24576, 1536), (7168, 2048), (1280, 8192), (8192, 8192), (4096, 14336))
ROW_COUNTS = (1, 16, 64, 256, 1024, 4096)

GEMM_MODES = {
    "bf16": "a=bf16",
    "block": "a=fp8 a_scale=1x128 b_scale=128x128 a_scale_order=col",
    "rowcol": "a=fp8 a_scale=row b_scale=row",
    "int8": "a=int8 a_scale=row b_scale=row",
    "int4": "a=bf16 b=int4 b_scale=1x128:bf16 preshuffle=b,b_scale",
    "mxfp4": "a=bf16 b=fp4 b_scale=1x32:e8m0 preshuffle=b,b_scale",
}

EXPERTS = (
    "experts=8 m=32768 n=4096 k=7168",
    "experts=8 m=8192 n=7168 k=2048",
    "experts=32 m=8192 n=4096 k=7168",
    "experts=128 m=32768 n=1536 k=4096",
)

DENSE = (
    "n=32 c=256 k=256 size=112x112 filter=3x3",
    "n=64 c=64 k=64 size=56x56 filter=3x3",
    "n=64 c=128 k=128 size=28x28 filter=3x3",
    "n=64 c=512 k=512 size=7x7 filter=3x3",
    "n=64 c=256 k=1024 size=14x14 filter=1x1",
    "n=2 c=1280 k=1280 size=52x64 filter=3x3",
)
NARROW = (
    "n=64 c=3 k=64 size=224x224 filter=7x7 stride=2 pad=3",
    "n=64 c=3 k=32 size=224x224 filter=3x3 stride=2 pad=1",
    "n=64 c=128 k=128 groups=32 size=56x56 filter=3x3",
    "n=64 c=256 k=256 groups=32 size=28x28 filter=3x3",
    "n=64 c=168 k=168 groups=7 size=28x28 filter=3x3",
    "n=64 c=144 k=144 groups=144 size=56x56 filter=3x3",
    "n=64 c=96 k=96 groups=96 size=56x56 filter=7x7",
    "n=8 c=96 k=96 groups=96 size=16x56x56 filter=3x3x3",
)

SUITES = {
    name: [
        f"gemm m={m} n={n} k={k} {mode}"
        for (n, k), m in itertools.product(WEIGHT_SHAPES, ROW_COUNTS)
        if m <= 256 or "4" not in name
    ]
    for name, mode in GEMM_MODES.items()
} | {
    "experts": [f"gemm {shape} {GEMM_MODES[mode]}" for mode in ("block", "rowcol") for shape in EXPERTS],
    "dense": [f"conv pad=same {shape}" for shape in DENSE],
    "nchw": [f"conv pad=same {shape} layout=nchw" for shape in DENSE],
    "fp32": [f"conv pad=same {shape} type=fp32" for shape in DENSE[1:]],
    "fused": [f"conv pad=same {shape} bias=fp16 activation=relu" for shape in DENSE],
    "narrow": [f"conv pad=same {shape}" for shape in NARROW],
}
