"""Mixture-of-experts cases, with contiguous or masked rows."""

import kiln
import torch

from bench.case import Baselines, Case, ProblemOptions, check_close
from bench.gemm_baselines import make_deep_gemm_baselines
from bench.operands import dequantize_rows, make_operand
from bench.timing import Call, RotatingCopies


def _sample_row_experts(m: int, expert_count: int, padding: int) -> torch.Tensor:
    """Each row's expert. Of every four blocks of `padding` rows, three are distributed evenly and one at random."""
    blocks = torch.arange(m // padding, device="cuda")
    row_experts = torch.where(
        blocks % 4 == 3, torch.randint_like(blocks, expert_count), blocks * expert_count // len(blocks)
    )
    return row_experts.sort().values.repeat_interleave(padding).int()


def make_experts_case(options: ProblemOptions) -> Case:
    m, n, k, expert_count = (int(options[name]) for name in ("m", "n", "k", "batch"))
    is_masked, mode_name = (
        options["grouping"] == "masked",
        {None: "bf16", "row": "fp8 row-col"}.get(options.get("a_scale")),
    )
    a, a_scale, _ = a_operand = make_operand(options, "a", *((expert_count, m) if is_masked else (m,)), k)
    b, b_scale, _ = b_operand = make_operand(options, "b", expert_count, n, k)
    weights = RotatingCopies(b)
    if is_masked:
        counts = torch.randint(-(-m // 2), m + 1, (expert_count,), device="cuda", dtype=torch.int32)
    else:
        row_experts = _sample_row_experts(m, expert_count, padding=1 if mode_name else 128)  # for DeepGEMM
        counts = row_experts.bincount(minlength=expert_count).int()
    last_expert = int(counts.nonzero()[-1])
    rows = torch.arange(int(counts[last_expert]), device="cuda")[-64:] + (0 if is_masked else m - counts[last_expert])
    columns = torch.randint(n, (64,), device="cuda")
    expected = (
        dequantize_rows(a_operand, rows, last_expert if is_masked else None)
        @ dequantize_rows(b_operand, columns, last_expert).T
    )

    def make_grouped_mm_baseline() -> Call:
        ends = counts.cumsum(0).int()
        if a_scale is None:
            return lambda i: torch._grouped_mm(a, weights[i].mT, offs=ends)
        scales = a_scale[:, 0], b_scale[..., 0]
        return lambda i: torch._scaled_grouped_mm(a, weights[i].mT, *scales, offs=ends, out_dtype=torch.bfloat16)

    def make_block_scale_baselines() -> Baselines:
        # DeepGEMM stores whole tiles, so each masked matrix is padded to a multiple of the tile.
        index = torch.arange(m + -m % 128, device="cuda") % m
        padded, padded_scale = a.view(torch.uint8).index_select(-2, index).view(a.dtype), a_scale[..., index, :]
        name, *extra_arguments = ("masked", counts, -(-3 * m // 4)) if is_masked else ("contiguous", row_experts)
        return make_deep_gemm_baselines(
            padded_scale,
            (*padded.shape[:-1], n),
            lambda library, scales, out, i: getattr(library, f"m_grouped_fp8_gemm_nt_{name}")(
                (padded, scales), (weights[i], b_scale), out, *extra_arguments
            ),
        )

    valid_row_count = int(counts.sum())
    return Case(
        group=f"{'masked ' if is_masked else ''}experts, {mode_name or 'fp8 block-scale'}",
        kiln=lambda i: kiln.gemm(a, weights[i], a_scale, b_scale, counts=counts),
        check=lambda result: check_close((result[last_expert] if is_masked else result)[rows][:, columns], expected),
        operation_count=2 * valid_row_count * n * k,
        operand_bits=8 * a.itemsize,
        moved_bytes=valid_row_count * (k * a.itemsize + 2 * n) + int(counts.count_nonzero()) * b[0].nbytes,
        baselines={"grouped_mm": make_grouped_mm_baseline} if mode_name else make_block_scale_baselines(),
    )
