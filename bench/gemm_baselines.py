"""The baselines of a GEMM: cuBLAS or hipBLAS, PyTorch's quantised GEMMs, and DeepGEMM if it is installed."""

import importlib.util
from collections.abc import Callable

import torch

from bench.case import Baselines, make_uniform
from bench.epilogue import Epilogue
from bench.operands import make_column_major
from bench.timing import Call, RotatingCopies


def make_deep_gemm_baselines(a_scale: torch.Tensor, shape: tuple[int, ...], run: Callable[..., object]) -> Baselines:
    """With and without programmatic dependent launch, which is off by default. Calls run(library, scales, out, i)."""
    if not importlib.util.find_spec("deep_gemm"):
        return {}
    library = importlib.import_module("deep_gemm")

    def make_call(use_pdl: bool) -> Call:
        scales = library.get_mn_major_tma_aligned_tensor(a_scale)
        out = torch.empty(shape, device="cuda", dtype=torch.bfloat16)
        return lambda i: library.set_pdl(use_pdl) or run(library, scales, out, i) or out

    return {"DeepGEMM": lambda: make_call(False), "DeepGEMM+PDL": lambda: make_call(True)}


def make_block_scale_baselines(
    a: torch.Tensor, a_scale: torch.Tensor, b: RotatingCopies, b_scale: torch.Tensor
) -> Baselines:
    def make_scaled_mm_call() -> Call:
        # cuBLASLt requires M to be a multiple of 4.
        padding_row_count = -a.size(0) % 4
        padded = torch.cat((a.view(torch.uint8), a.view(torch.uint8)[:1].expand(padding_row_count, -1))).view(a.dtype)
        scales = make_column_major(torch.cat((a_scale, a_scale[:1].expand(padding_row_count, -1))))
        return lambda i: torch._scaled_mm(padded, b[i].T, scales, b_scale.T, out_dtype=torch.bfloat16)[: a.size(0)]

    return {"_scaled_mm": make_scaled_mm_call} | make_deep_gemm_baselines(
        a_scale,
        (a.size(0), b[0].size(0)),
        lambda library, scales, out, i: library.fp8_gemm_nt((a, scales), (b[i], b_scale), out),
    )


def make_fused_baseline(a: torch.Tensor, b: RotatingCopies, epilogue: Epilogue) -> Call:
    """cuBLASLt adds a bias or a residual, and fuses ReLU and GELU with a bias. Anything else is a separate kernel."""
    bias, residual = epilogue.bias, epilogue.residual
    if bias is not None and residual is None and epilogue.activation in ("relu", "gelu"):
        return lambda i: torch._addmm_activation(bias, a, b[i].T, use_gelu=epilogue.activation == "gelu")
    if bias is None and residual is not None:
        return lambda i: epilogue.activate(torch.addmm(residual, a, b[i].T))
    return lambda i: epilogue.apply(torch.nn.functional.linear(a, b[i], bias))


def make_int4_baseline(a: torch.Tensor, n: int) -> Call:
    k = a.size(1)
    weights = RotatingCopies(
        torch._convert_weight_to_int4pack(torch.randint(256, (n, k // 2), device="cuda", dtype=torch.uint8), 8)
    )
    scales = make_uniform(k // 128, n, 2, dtype=torch.bfloat16)
    return lambda i: torch._weight_int4pack_mm(a, weights[i], 128, scales)


def make_int8_baseline(a: torch.Tensor, b: RotatingCopies) -> Call:
    padded = a if a.size(0) > 16 else a[:1].repeat(32, 1)  # _int_mm needs at least 17 rows
    return lambda i: torch._int_mm(padded, b[i].T)


def make_bf16_baseline(m: int, n: int, k: int) -> Call:
    """The same layer in bf16, for types that PyTorch has no GEMM for."""
    a, b = make_uniform(m, k, dtype=torch.bfloat16), RotatingCopies(make_uniform(n, k, dtype=torch.bfloat16))
    return lambda i: a @ b[i].T
