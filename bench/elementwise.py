"""Quantize and pack cases. They have no baseline, and are compared with the roofline bound."""

from typing import Any

import kiln
import torch

from bench.case import DTYPES, Case, ProblemOptions, make_uniform
from bench.operands import dequantize_rows, get_storage, quantize_operand
from bench.timing import RotatingCopies


def _make_case(group: str, call: Any, check: Any, moved_bytes: int) -> Case:
    return Case(group=group, kiln=call, check=check, operation_count=0, operand_bits=16, moved_bytes=moved_bytes)


def _check_packed_scale(packed: kiln.Packed, plain: torch.Tensor) -> None:
    """A quantiser need not write the padding, so only the elements that hold a scale are compared."""
    operand_name: Any = packed.layout.removesuffix("_scale")
    ones = torch.full_like(plain.view(torch.uint8), 255).view(plain.dtype)
    expected, valid_mask = (kiln.pack_scale(scale, operand_name).data.view(torch.uint8) for scale in (plain, ones))
    if not torch.equal(packed.data.view(torch.uint8) & valid_mask, expected):
        raise ArithmeticError("the preshuffled scale differs from the packed plain scale")


def make_quantize_case(options: ProblemOptions) -> Case:
    x = RotatingCopies(make_uniform(int(options["m"]), int(options["k"]), dtype=DTYPES[options["a"]]))
    rows = torch.randint(x[0].size(0), (64,), device="cuda")
    preshuffle = options.get("preshuffle")

    def call(i: int) -> kiln.Quantized:
        return quantize_operand(options, x[i], options["out"], "a", preshuffle=preshuffle)

    def check(result: kiln.Quantized) -> None:
        # Half of the largest quantisation step, for values in [-1, 1].
        tolerance = 1 / 4 if options["out"].endswith("4") else 1 / 8 if options["out"].startswith("e5m2") else 1 / 16
        if preshuffle:
            plain = quantize_operand(options, x[0], options["out"], "a").scale
            _check_packed_scale(result.scale, plain)
            result = result._replace(scale=plain)
        if not (dequantize_rows(result, rows) - x[0][rows]).abs().max() <= tolerance:
            raise ArithmeticError(f"the quantisation error exceeds {tolerance}")

    return _make_case(
        "quantisers",
        call,
        check,
        x[0].nbytes + sum(get_storage(tensor).nbytes for tensor in call(0) if tensor is not None),
    )


def make_pack_case(options: ProblemOptions) -> Case:
    is_4bit = options["a"].endswith("4")
    row_bytes = int(options["k"]) // 2 if is_4bit else int(options["k"]) * DTYPES[options["a"]].itemsize
    x = RotatingCopies(torch.randint(256, (int(options["m"]), row_bytes), device="cuda", dtype=torch.uint8))

    def call(i: int) -> kiln.Packed:
        if options["preshuffle"] != "b":
            return kiln.pack_scale(x[i].view(DTYPES[options["a"]]), "a" if options["preshuffle"] == "a_scale" else "b")
        return kiln.pack(kiln.Packed(x[i], options["a"]) if is_4bit else x[i].view(DTYPES[options["a"]]))

    def check(result: kiln.Packed) -> None:
        if result.data.view(torch.uint8).sum() != x[0].sum():
            raise ArithmeticError("the packed bytes have another checksum than the input")

    return _make_case("packers", call, check, 2 * x[0].nbytes)
