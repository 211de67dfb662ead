"""Times Kiln against its baselines and the roofline: python -m bench [SUITE ...] [--draw SEED] [--file F]."""

import argparse
import collections
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import kiln
import torch

from bench.conv import make_conv_case
from bench.elementwise import make_pack_case, make_quantize_case
from bench.gemm import make_gemm_case
from bench.random_sample import ProblemSampler
from bench.shapes import SUITES
from bench.timing import measure_roofline, measure_times_us

CASE_FACTORIES = {
    "gemm": make_gemm_case,
    "conv": make_conv_case,
    "quantize": make_quantize_case,
    "pack": make_pack_case,
}


def measure_problem(problem: str) -> dict[str, Any]:
    operation, *settings = problem.split()
    options = dict(setting.split("=") for setting in settings)
    case = CASE_FACTORIES[operation](options)
    calls = {}
    for name, prepare in case.baselines.items():
        try:
            call = prepare()
            result = call(0)
            if name not in case.unchecked_baselines:
                case.check(result)  # type: ignore[arg-type]
            calls[name] = call
        except (RuntimeError, ArithmeticError, ValueError) as error:
            print(f"{name} cannot run {problem}: {str(error).splitlines()[0]}", file=sys.stderr)
    case.check(case.kiln(0))  # type: ignore[arg-type]
    time_us, *baseline_times_us = measure_times_us(case.kiln, *calls.values())
    baselines = dict(zip(calls, baseline_times_us, strict=True))
    return {
        "group": case.group,
        "problem": problem,
        "config": kiln.explain(problem)["config"],
        "us": time_us,
        "baselines": baselines,
        "ratio": min(baselines.values()) / time_us if baselines else None,
        "roofline_us": measure_roofline().compute_bound_us(case.operation_count, case.operand_bits, case.moved_bytes),
    }


def measure_cpp_times_us(program: Path, problems: list[str]) -> list[float]:
    with tempfile.NamedTemporaryFile("w") as file:
        print(*problems, sep="\n", file=file, flush=True)
        records = subprocess.check_output([program, "bench", "--json", "--file", file.name], text=True)
    return [json.loads(record)["us"] for record in records.splitlines()]


def print_summary(rows: list[dict[str, Any]]) -> None:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[row["group"]].append(row)
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print(
        "| Class | Shapes | Speedup over the fastest baseline | Worst shape | Time over the roofline bound "
        "| C++ time over Python's |"
    )
    print("|---|---|---|---|---|---|")
    for name, members in sorted(groups.items()):
        ratios = [row["ratio"] for row in members if row["ratio"]]
        roofline_ratio = statistics.geometric_mean(row["us"] / row["roofline_us"] for row in members)
        speed = f"{statistics.geometric_mean(ratios):.2f}x | {min(ratios):.2f}x" if ratios else "|"
        cpp_ratios = [row["cpp_us"] / row["us"] for row in members if row["cpp_us"]]
        cpp = f"{statistics.geometric_mean(cpp_ratios):.2f}x" if cpp_ratios else ""
        print(f"| {name} | {len(members)} | {speed} | {roofline_ratio:.2f}x | {cpp} |")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join(SUITES)}; default: all, unless --draw or --file is set",
    )
    parser.add_argument("--draw", type=int, metavar="SEED", help="a random sample of 400 problems from real models")
    parser.add_argument(
        "--file", type=Path, action="append", default=[], help="problem strings, an aiter CSV or MIOpenDriver lines"
    )
    parser.add_argument("--override", default="", help="key=value options to append to each problem")
    parser.add_argument("--cpp", type=Path, metavar="KILN", help="also time from C++, with this `kiln` program")
    parser.add_argument("--json", type=Path, help="append each problem's figures to this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(SUITES)}")
    if not torch.cuda.is_available():
        parser.error("the benchmark needs a GPU, and a PyTorch build that supports it")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)

    problem_strings = [text for file in arguments.file for text in kiln.read_problems(file)]
    problem_strings += [] if arguments.draw is None else ProblemSampler(arguments.draw).sample_problems()
    problem_strings += [
        text for suite in arguments.suites or ([] if problem_strings else SUITES) for text in SUITES[suite]
    ]
    problems = [kiln.explain(f"{text} {arguments.override}")["problem"] for text in problem_strings]
    with ThreadPoolExecutor() as pool:
        list(pool.map(kiln.prepare, problems))

    rows = []
    cpp_times = measure_cpp_times_us(arguments.cpp, problems) if arguments.cpp else [None] * len(problems)
    for problem, cpp_us in zip(problems, cpp_times, strict=True):
        rows.append(row := measure_problem(problem))
        row["cpp_us"] = cpp_us
        baselines = "  ".join(f"{name} {time_us:.1f}" for name, time_us in row["baselines"].items())
        times = f"kiln {row['us']:.1f}  {baselines}  roofline {row['roofline_us']:.1f}"
        print(f"{row['ratio'] or 0:5.2f}x  {times}  {problem}", flush=True)
        if arguments.json:
            with arguments.json.open("a") as file:
                print(json.dumps(row), file=file)
        if torch.cuda.memory_reserved() > 16 << 30:
            torch.cuda.empty_cache()
    print_summary(rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
