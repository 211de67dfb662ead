"""Checks that a refactoring changes no choice, diagnostic or machine code: compare_builds.py OLD_KILN NEW_KILN.

The arguments are two `kiln` programs. The exit status is 1 if more than cache keys and symbol names differ.
"""

import argparse
import difflib
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

PROBLEM_FILE = Path(__file__).with_name("compare_problems.txt")
CACHE_DIRECTORY = Path(__file__).parents[1] / "build" / "compare-cache"  # so that no tuned table of the user applies
TARGETS = ("mi250x", "mi300x", "mi355x", "w7900", "r9700", "a100", "l40s", "h100", "h100:portable")
CHOICE_KEYS = ("problem", "instance", "predicted_us", "workspace_bytes")
RESOURCE_KEYS = ("registers", "spills", "lds_bytes", "occupancy")


def run_kiln(program: Path, target: str, *arguments: object) -> tuple[list[dict[str, Any]], list[str]]:
    """The records and the diagnostics of a verb on the problem file."""
    command = [
        program,
        *arguments,
        "--json",
        "--target",
        target,
        "--file",
        PROBLEM_FILE,
        "--cache-dir",
        CACHE_DIRECTORY,
    ]
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    records = [json.loads(line) for line in process.stdout.splitlines()]
    if not records:
        sys.exit(f"{program} gave no record for {target}: {process.stderr}")
    return records, [line for line in process.stderr.splitlines() if ": line " in line]


def format_records(records: Iterable[dict[str, Any]], keys: Iterable[str]) -> list[str]:
    return [" | ".join(str(record[key]) for key in keys) for record in records]


def list_choices(program: Path, target: str) -> list[str]:
    return format_records(run_kiln(program, target, "explain")[0], CHOICE_KEYS)


def list_messages(program: Path, target: str) -> list[str]:
    records, diagnostics = run_kiln(program, target, "explain")
    return format_records(records, ("arithmetic", "why")) + diagnostics


def list_candidates(program: Path, target: str) -> list[str]:
    return format_records(run_kiln(program, target, "explain", "--candidates")[0], ("line", "config", "predicted_us"))


def hash_machine_code(code_object: Path) -> str:
    """Over the executable sections: .text on AMD, and one for each kernel on NVIDIA."""
    table = subprocess.check_output(
        ["readelf", "--sections", "--wide", code_object], text=True, stderr=subprocess.DEVNULL
    )
    sections = re.findall(r"\] \.text\S* +PROGBITS +\S+ (\S+) (\S+)", table)
    if not sections:
        sys.exit(f"{code_object} has no .text section")
    content = code_object.read_bytes()
    texts = sorted(content[int(offset, 16) :][: int(size, 16)] for offset, size in sections)
    return hashlib.sha256(b"".join(texts)).hexdigest()


def list_machine_code(program: Path, target: str) -> list[str]:
    compiler = ("--clang", "clang-22") if target == "mi355x" else ()  # hipRTC 6 does not know gfx950
    with tempfile.TemporaryDirectory() as output_directory:
        records = run_kiln(program, target, "build", "--output", output_directory, *compiler)[0]
        for record in records:
            record["code"] = hash_machine_code(Path(record["code_object"]))
    return format_records(records, ("instance", "code", *RESOURCE_KEYS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--target", action="append", help=f"one of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--no-compile", action="store_true", help="compare only the planner")
    parser.add_argument("--no-messages", action="store_true", help="ignore the wording of diagnostics and notes")
    arguments = parser.parse_args()
    listings: dict[str, Callable[[Path, str], list[str]]] = {"choices": list_choices, "candidates": list_candidates}
    if not arguments.no_messages:
        listings["messages"] = list_messages
    if not arguments.no_compile:
        listings["machine code"] = list_machine_code
    has_difference = False
    for target in arguments.target or TARGETS:
        for name, make_listing in listings.items():
            old, new = (make_listing(program, target) for program in (arguments.old, arguments.new))
            print(f"{target}: {len(old)} lines of {name}: {'identical' if old == new else 'DIFFERENT'}", flush=True)
            if old != new:
                has_difference = True
                print(*list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:12], sep="\n")
    return int(has_difference)


if __name__ == "__main__":
    sys.exit(main())
