"""Times whole models, randomly initialised, before and after kiln.nn.convert: python -m bench.models [MODEL ...]."""

import copy
import statistics
import sys
import tempfile
import time
from typing import Any

import kiln
import kiln.nn
import torch
from torch import nn

from bench.timing import Call, measure_times_us

CNNS = ("resnet50", "resnext50_32x4d", "convnext_tiny", "mobilenet_v3_large")
IMAGE_COUNT = 64
CONTEXT_LENGTH = 512


def compute_relative_error(result: torch.Tensor, expected: torch.Tensor) -> float:
    return float((result.float() - expected).norm() / expected.norm())


def time_cnn(name: str) -> float:
    import torchvision

    reference = torchvision.models.get_model(name).cuda()
    images = torch.randn(IMAGE_COUNT, 3, 224, 224, device="cuda")
    for _ in range(30):  # without running statistics, a random network's activations vanish or overflow
        reference(images[:16])
    expected = reference.eval()(images)
    baseline = copy.deepcopy(reference).half().to(memory_format=torch.channels_last)
    converted = kiln.nn.convert(copy.deepcopy(baseline))
    x = images.half().contiguous(memory_format=torch.channels_last)
    baseline_error, error = (compute_relative_error(model(x), expected) for model in (baseline, converted))
    baseline_us, kiln_us = measure_times_us(lambda _: baseline(x), lambda _: converted(x))
    print(
        f"{baseline_us / kiln_us:.2f}x  {name}: kiln {kiln_us:.0f} us, torch {baseline_us:.0f} us; "
        f"error against fp32: kiln {error:.1e}, torch {baseline_error:.1e}"
    )
    return baseline_us / kiln_us


def _quantize_rows(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scale = x.abs().amax(-1, keepdim=True).float().clamp_min(1e-12) / 448
    return (x / scale).to(torch.float8_e4m3fn), scale


class ScaledMatmul(nn.Module):
    """The baseline of a converted fp8 layer. Its quantiser is compiled, so that it is one kernel too."""

    quantize = staticmethod(torch.compile(_quantize_rows, dynamic=False))

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.values, self.scale = _quantize_rows(layer.weight.detach())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows, scale = self.quantize(x.reshape(-1, x.size(-1)))
        result = torch._scaled_mm(rows, self.values.T, scale, self.scale.T, out_dtype=x.dtype)
        return result.view(*x.shape[:-1], -1)


def _make_decode_step(model: Any, batch: int) -> Call:
    """One token for each sequence, over a cache of CONTEXT_LENGTH tokens."""
    from transformers import StaticCache

    cache = StaticCache(config=model.config, max_cache_len=CONTEXT_LENGTH)
    tokens = torch.randint(1000, (batch, 1), device="cuda")
    positions = torch.full((batch, 1), CONTEXT_LENGTH - 1, device="cuda")
    mask = torch.ones(batch, 1, 1, CONTEXT_LENGTH, dtype=torch.bool, device="cuda")
    return lambda _: model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache).logits


def _make_linear_layers_call(model: nn.Module, input_sizes: dict[str, int], batch: int) -> Call:
    inputs = {
        input_size: torch.randn(batch, 1, input_size, device="cuda", dtype=torch.bfloat16)
        for input_size in input_sizes.values()
    }
    layers = [(model.get_submodule(name), inputs[input_size]) for name, input_size in input_sizes.items()]
    return lambda _: [layer(x) for layer, x in layers]


def time_llama() -> None:
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(intermediate_size=14336, num_key_value_heads=8, vocab_size=128256)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    input_sizes = {name: layer.in_features for name, layer in model.named_modules() if isinstance(layer, nn.Linear)}
    baseline = copy.deepcopy(model)
    for name in input_sizes:
        baseline.set_submodule(name, ScaledMatmul(baseline.get_submodule(name)))

    with tempfile.TemporaryDirectory() as cache_directory:
        kiln.configure(cache_dir=cache_directory)
        start = time.perf_counter()
        converted = kiln.nn.convert(model, "fp8")
        converted(torch.randint(1000, (1, 32), device="cuda")).logits[0, -1].argmax().item()
        print(f"Llama 8B: {time.perf_counter() - start:.1f} s from an empty cache, through convert, to the first token")
        for batch in (1, 16):
            kiln_us, baseline_us = measure_times_us(
                *(_make_linear_layers_call(variant, input_sizes, batch) for variant in (converted, baseline))
            )
            print(
                f"{baseline_us / kiln_us:.2f}x  batch {batch}, linear layers: "
                f"kiln {kiln_us:.0f} us, _scaled_mm {baseline_us:.0f} us"
            )
            kiln_us, baseline_us = measure_times_us(
                *(_make_decode_step(variant, batch) for variant in (converted, baseline))
            )
            print(
                f"{baseline_us / kiln_us:.2f}x  batch {batch}, whole step: "
                f"kiln {kiln_us:.0f} us, _scaled_mm {baseline_us:.0f} us"
            )


@torch.no_grad()
def main(names: list[str]) -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)
    if ratios := [time_cnn(name) for name in names if name != "llama"]:
        print(f"{statistics.geometric_mean(ratios):.2f}x  geometric mean, at {IMAGE_COUNT} images")
    if "llama" in names:
        time_llama()


if __name__ == "__main__":
    main(sys.argv[1:] or [*CNNS, "llama"])
