"""A seeded random sample of problems from real models' layers, for timing shapes that were not tuned."""

import math
import random
from collections.abc import Iterator

from bench import conv_layers as layers
from bench.linear_layers import MOE_MODELS, TRANSFORMERS
from bench.shapes import GEMM_MODES

MAX_OPERATION_COUNT = 1.5e12
MAX_ELEMENT_COUNT = 4e8
ROW_RANGES = ((1, 64), (65, 1023), (1024, 65536))
SLOW_COST_FACTOR = 12  # the relative time of fp32, and of the baseline for 4-bit weights at M > 64
BLOCK_SCALE_MODE = GEMM_MODES["block"]
# Each mode has the multiples of N and K that it or its baseline needs.
EXTRA_GEMM_MODES = {
    "a=fp16": (1, 1),
    "a=fp32": (1, 1),
    "a=bf16 b_order=col": (1, 1),
    "a=fp16 a_order=col b_order=col": (1, 1),
    "a=bf16 out=fp32": (1, 1),
    "a=bf16 bias=bf16 activation=gelu": (1, 1),
    "a=fp16 bias=fp16 activation=silu": (1, 1),
    "a=bf16 residual=1": (1, 1),
    "a=bf16 batch_invariant=1": (1, 1),
    "a=fp8 a_scale=tensor b_scale=tensor": (16, 16),
    "a=bf8 b=fp8 a_scale=tensor b_scale=tensor": (16, 16),
    "a=fp8 a_scale=1x128 b_scale=128x128 preshuffle=b,a_scale": (16, 128),
    "a=e4m3fnuz a_scale=row b_scale=row": (1, 1),
    "a=bf16 b=int4 b_scale=1x128:bf16 zero_points=1 b_nibbles=high": (8, 128),
    "a=fp8 b=int8 a_scale=row b_scale=row": (1, 1),
    "a=fp8 b=int4 a_scale=row b_scale=1x128:bf16 zero_points=1": (1, 128),
    "a=int4 b=fp8 a_scale=row b_scale=row": (1, 2),
    "a=bf16 b=fp8 b_scale=row": (1, 1),
    "a=bf16 b=int8 b_scale=row": (1, 1),
    "a=fp8 b=int4 a_scale=row b_scale=1x128:bf16 preshuffle=b,b_scale": (1, 128),
    "a=fp8 b=fp4 a_scale=row b_scale=1x32:e8m0 preshuffle=b,b_scale": (1, 32),
    "a=fp8 a_scale=1x32:e8m0 b_scale=1x32:e8m0": (1, 32),
    "a=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0": (1, 32),
}
QUANTIZE_MODES = (
    "out=fp8 a_scale=tensor",
    "out=fp8 a_scale=row",
    "out=int8 a_scale=row",
    "out=fp8 a_scale=1x128",
    "out=fp8 a_scale=128x128",
    "out=fp4 a_scale=1x32:e8m0",
    "out=int4 a_scale=1x128:bf16",
    "out=int4 a_scale=1x128:bf16 zero_points=1 a_nibbles=high",
    "out=bf8 a_scale=1x128 preshuffle=a_scale",
)


class ProblemSampler:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def sample_problems(self) -> list[str]:
        return [
            *self._sample_gemms(),
            *self._sample_batches(),
            *self._sample_experts(),
            *self._sample_convolutions(),
            *self._sample_elementwise(),
        ]

    def _sample_row_count(self, minimum: int, maximum: int) -> int:
        """Log-uniform. Half are powers of two, to which servers pad their batches."""
        exponent = self._random.uniform(math.log2(minimum), math.log2(maximum))
        rows = 1 << round(exponent) if self._random.random() < 0.5 else round(2**exponent)
        return rows if minimum <= rows <= maximum else self._sample_row_count(minimum, maximum)

    def _sample_weight_shape(self, n_multiple: int, k_multiple: int) -> tuple[int, int]:
        """The multiples are those that the baseline needs."""
        while True:
            model = self._random.choice(list(TRANSFORMERS.values()))
            n, k = self._random.choice(
                model.get_weight_shapes(self._random.choice((1, 2, 4, 8)) if model.hidden_size >= 4096 else 1)
            )
            if n % n_multiple == 0 and k % k_multiple == 0 and n * k <= MAX_ELEMENT_COUNT:
                return n, k

    def _sample_gemm(
        self, options: str, rows: tuple[int, int], multiples: tuple[int, int], cost_factor: int = 1
    ) -> str:
        while True:
            m, (n, k) = self._sample_row_count(*rows), self._sample_weight_shape(*multiples)
            if 2 * m * n * k * cost_factor <= MAX_OPERATION_COUNT and m * max(n, k) <= MAX_ELEMENT_COUNT:
                return f"gemm m={m} n={n} k={k} {options}"

    def _sample_gemms(self) -> Iterator[str]:
        multiples = {"bf16": (1, 1), "block": (16, 128), "rowcol": (16, 16), "int8": (8, 8)}
        for name, options in GEMM_MODES.items():
            for rows in ROW_RANGES:
                is_slow = name not in multiples and rows[0] > 1
                for _ in range(4 if is_slow else 10):
                    yield self._sample_gemm(
                        options, rows, multiples.get(name, (8, 128)), SLOW_COST_FACTOR if is_slow else 1
                    )
        for options, weight_multiples in EXTRA_GEMM_MODES.items():
            for rows in ROW_RANGES:
                is_slow = options == "a=fp32" or (options.startswith("a=bf16 b=int4") and rows[0] > 1)
                yield self._sample_gemm(options, rows, weight_multiples, SLOW_COST_FACTOR if is_slow else 1)

    def _sample_batches(self) -> Iterator[str]:
        """The two GEMMs of attention, and MoE experts as a strided batch and as a list."""
        for _ in range(3):
            model, tokens = self._random.choice(list(TRANSFORMERS.values())), self._sample_row_count(64, 2048)
            n, k = self._random.sample((tokens, model.head_size), 2)
            yield f"gemm batch={model.head_count} m={tokens} n={n} k={k}"
        for grouping in ("strided", "list"):
            for experts, n, k in self._random.sample(self._sample_expert_shapes(), 3):
                m = self._sample_row_count(1, 512)
                yield f"gemm batch={min(experts, 16)} grouping={grouping} m={m} n={n} k={k}"

    def _sample_expert_shapes(self) -> list[tuple[int, int, int]]:
        return [
            (experts, *self._random.choice(((2 * intermediate_size, hidden_size), (hidden_size, intermediate_size))))
            for experts, hidden_size, intermediate_size in MOE_MODELS.values()
        ]

    def _sample_experts(self) -> Iterator[str]:
        for experts, n, k in self._sample_expert_shapes():
            m = 128 * experts * self._random.choice((1, 2, 4))
            yield f"gemm experts={experts} m={m} n={n} k={k} {BLOCK_SCALE_MODE}"
        for experts, n, k in self._sample_expert_shapes():
            m = self._sample_row_count(4, 512)
            yield f"gemm experts={experts} grouping=masked m={m} n={n} k={k} {BLOCK_SCALE_MODE}"
        for options in (GEMM_MODES["rowcol"], GEMM_MODES["bf16"]):
            for experts, n, k in self._sample_expert_shapes():
                yield f"gemm experts={experts} m={self._sample_row_count(experts, 512 * experts)} n={n} k={k} {options}"

    def _sample_convolutions(self) -> Iterator[str]:
        for table, count, options in (
            (layers.DENSE, 32, ""),
            (layers.DENSE, 16, "layout=nchw"),
            (layers.DENSE, 8, "type=fp32"),
            (layers.DENSE, 10, "type=bf16 bias=bf16 activation=relu"),
            (layers.DENSE, 3, "bias=fp16 residual=1 activation=relu"),
            (layers.DEPTHWISE, 2, "bias=fp16 activation=hardswish"),
            (layers.DEPTHWISE, 2, "bias=fp16 activation=clamp"),
            (layers.DENSE, 4, "type=int8 a_scale=tensor b_scale=row"),
            (layers.DENSE, 4, "type=fp8 a_scale=tensor b_scale=row"),
            (layers.GROUPED, 8, ""),
            (layers.GROUPED, 4, "layout=nchw"),
            (layers.DEPTHWISE, 10, ""),
            (layers.DEPTHWISE, 5, "layout=nchw"),
            (layers.STEMS, 7, ""),
            (layers.STEMS, 4, "layout=nchw"),
        ):
            for layer in self._random.sample([layer for model in table.values() for layer in model], count):
                cost_factor = SLOW_COST_FACTOR if "fp32" in options else 1
                yield f"{self._sample_convolution(layer, cost_factor)} {options}"

    def _sample_convolution(self, layer: str, cost_factor: int) -> str:
        c, k, groups, size, filter_size, *option_strings = layer.split()
        options = dict(option.split("=") for option in option_strings)
        pixel_count, filter_extents = math.prod(map(int, size.split("x"))), list(map(int, filter_size.split("x")))
        options.setdefault("pad", "x".join(str(side // 2 * int(options.get("dilation", 1))) for side in filter_extents))
        output_count = (
            pixel_count
            / math.prod(map(int, (options.get("stride", "1").split("x") * 3)[: len(filter_extents)]))
            * int(k)
        )
        operation_count = 2 * output_count * int(c) / int(groups) * math.prod(filter_extents) * cost_factor
        maximum = min(MAX_OPERATION_COUNT / operation_count, MAX_ELEMENT_COUNT / (output_count + pixel_count * int(c)))
        n = self._random.choice([n for n in (1, 2, 8, 16, 32, 50, 128, 256) if n <= max(maximum, 1)])
        suffix = " ".join(f"{name}={value}" for name, value in options.items())
        return f"conv n={n} c={c} k={k} groups={groups} size={size} filter={filter_size} {suffix}"

    def _sample_elementwise(self) -> Iterator[str]:
        for options in QUANTIZE_MODES:
            for minimum, maximum in ((1, 1023), (1024, 16384)):
                m, (_, k) = self._sample_row_count(minimum, maximum), self._sample_weight_shape(1, 32)
                yield f"quantize m={m} k={k} {options}"
        for dtype in ("bf16", "fp8", "int4"):
            n, k = self._sample_weight_shape(1, 32)
            yield f"pack m={n} k={k} a={dtype} preshuffle=b"
        n, k = self._sample_weight_shape(1, 128)
        yield f"pack m={n} k={k // 32} a=e8m0 preshuffle=b_scale"
        yield f"pack m={self._sample_row_count(64, 65536)} k={k // 128} a=fp32 preshuffle=a_scale"
