"""GEMM cases: a single GEMM, a batch, or a list."""

from typing import Any

import kiln
import torch

from bench.case import DTYPES, Baselines, Case, ProblemOptions, check_close, make_uniform
from bench.epilogue import Epilogue
from bench.experts import make_experts_case
from bench.gemm_baselines import (
    make_bf16_baseline,
    make_block_scale_baselines,
    make_fused_baseline,
    make_int4_baseline,
    make_int8_baseline,
)
from bench.operands import dequantize_rows, get_storage, make_operand
from bench.timing import RotatingCopies

NATIVE_FP8_TYPES = ("e4m3", "e5m2", *(("e4m3fnuz", "e5m2fnuz") if torch.version.hip else ()))


def make_gemm_case(options: ProblemOptions) -> Case:
    if "batch" not in options:
        return _make_single_case(options)
    return (
        make_experts_case(options) if options.get("grouping") in ("contiguous", "masked") else _make_batch_case(options)
    )


def _make_single_case(options: ProblemOptions) -> Case:
    m, n, k = (int(options[name]) for name in "mnk")
    a, b, out = make_operand(options, "a", m, k), make_operand(options, "b", n, k), DTYPES[options["out"]]
    epilogue = Epilogue(options, n, lambda: make_uniform(m, n, dtype=out))
    rows, columns = (torch.randint(size, (64,), device="cuda") for size in (m, n))
    accumulators = dequantize_rows(a, rows) @ dequantize_rows(b, columns).T
    expected = epilogue.apply(
        accumulators + (0 if epilogue.bias is None else epilogue.bias[columns]), (rows[:, None], columns)
    )

    preshuffle = options.get("preshuffle", "").split(",")
    kiln_b = kiln.pack(b.values) if "b" in preshuffle else b.values
    is_packed = isinstance(kiln_b, kiln.Packed)
    weights = RotatingCopies(get_storage(kiln_b))
    arguments = epilogue.arguments | {
        "a_scale": kiln.pack_scale(a.scale, "a") if "a_scale" in preshuffle else a.scale,
        "b_scale": kiln.pack_scale(b.scale, "b") if "b_scale" in preshuffle else b.scale,
        "zero_points": b.zero_points,
        "out_dtype": out,
        "batch_invariant": "batch_invariant" in options,
    }
    group, baselines = _select_group_and_baselines(
        options, a, RotatingCopies(get_storage(b.values)) if is_packed else weights, b.scale, epilogue
    )
    return Case(
        group=group,
        kiln=lambda i: kiln.gemm(a.values, kiln_b.with_data(weights[i]) if is_packed else weights[i], **arguments),
        check=lambda result: check_close(result[rows][:, columns], expected),
        operation_count=2 * m * n * k,
        operand_bits=8 * get_storage(a.values).itemsize,
        moved_bytes=sum(get_storage(tensor).nbytes for tensor in (a.values, *b) if tensor is not None)
        + m * n * out.itemsize
        + epilogue.read_bytes,
        baselines=baselines,
        unchecked_baselines=("_int_mm", "_weight_int4pack_mm", "torch.mm in bf16"),
    )


def _select_group_and_baselines(
    options: ProblemOptions, a: kiln.Quantized, b: RotatingCopies, b_scale: Any, epilogue: Epilogue
) -> tuple[str, Baselines]:
    m, n, k = (int(options[name]) for name in "mnk")
    x, a_scale, out = a.values, a.scale, DTYPES[options["out"]]
    m_range = "M <= 64" if m <= 64 else "64 < M < 1024" if m < 1024 else "M >= 1024"
    is_fp8 = options["a"] in NATIVE_FP8_TYPES and options["b"] in NATIVE_FP8_TYPES
    bf16_baselines: Baselines = {"torch.mm in bf16": lambda: make_bf16_baseline(m, n, k)}
    if "batch_invariant" in options:
        return f"no baseline: batch_invariant, {m_range}", bf16_baselines
    if b_scale is None and epilogue.arguments:
        return "16-bit, with an epilogue", {"cuBLASLt": lambda: make_fused_baseline(x, b, epilogue)}
    if b_scale is None:
        is_transposed = "col" in (options.get("a_order"), options.get("b_order"))
        group = (
            "16-bit, transposed" if is_transposed else f"bf16, {m_range}" if options["a"] == "bf16" else options["a"]
        )
        mm_options: dict[str, Any] = {} if out == x.dtype else {"out_dtype": out}
        return "16-bit, fp32 output" if mm_options else group, {
            "torch.mm": lambda: lambda i: torch.mm(x, b[i].T, **mm_options)
        }
    if a_scale is None and options["b"].endswith("4"):
        group = f"{options['b']} weights" + (" with zero points" if "zero_points" in options else f", {m_range}")
        return group, {"_weight_int4pack_mm": lambda: make_int4_baseline(x, n)}
    if options["a"] == "int8":
        return f"int8, {m_range}", {"_int_mm": lambda: make_int8_baseline(x, b)}
    if is_fp8 and options["a_scale"] in ("row", "tensor"):
        group = f"fp8 row-col, {m_range}" if options["a_scale"] == "row" else "fp8 per-tensor"
        return group, {"_scaled_mm": lambda: lambda i: torch._scaled_mm(x, b[i].T, a_scale, b_scale.T, out_dtype=out)}
    if is_fp8 and options["b_scale"] == "128x128":
        return f"fp8 block-scale, {m_range}", make_block_scale_baselines(x, a_scale, b, b_scale)
    return (
        f"no baseline: {options['a']} by {options['b']}{' with zero points' * ('zero_points' in options)}, {m_range}",
        bf16_baselines,
    )


def _make_batch_case(options: ProblemOptions) -> Case:
    """Unquantised. The matrices of a list have from M rows down to half as many."""
    m, n, k, batch = (int(options[name]) for name in ("m", "n", "k", "batch"))
    a, b = make_operand(options, "a", batch, m, k)[0], RotatingCopies(make_operand(options, "b", batch, n, k)[0])
    is_list = options.get("grouping") == "list"
    a_matrices = [a[j, : m - j * m // (2 * batch) if is_list else m] for j in range(batch)]
    expected = a_matrices[-1].double() @ b[0][-1].double().T

    def run_list(i: int) -> object:
        return kiln.grouped_gemm([{"a": tensor, "b": weight} for tensor, weight in zip(a_matrices, b[i], strict=True)])

    baselines: Baselines = {"torch.bmm": lambda: lambda i: a @ b[i].mT}
    if is_list:
        baselines["torch.mm for each"] = lambda: (
            lambda i: [x @ weight.T for x, weight in zip(a_matrices, b[i], strict=True)]
        )
    rows = sum(map(len, a_matrices))
    return Case(
        group="16-bit, list" if is_list else "16-bit, batch",
        kiln=run_list if is_list else lambda i: kiln.gemm(a, b[i]),
        check=lambda result: check_close(result[-1][: len(expected)], expected),
        operation_count=2 * rows * n * k,
        operand_bits=8 * a.itemsize,
        moved_bytes=b[0].nbytes + rows * (n + k) * a.itemsize,
        baselines=baselines,
    )
