"""Kiln has its own declarations of the vendors' entry points. These tests compile them against the real headers."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INCLUDE_DIRECTORIES = [
    "/opt/rocm/include",
    "/usr/local/cuda/include",
    "/usr/include",
    f"{sys.prefix}/targets/x86_64-linux/include",
]


@pytest.mark.parametrize(("vendor", "header"), [("hip", "hip/hiprtc.h"), ("cuda", "nvrtc.h")])
def test_declarations_agree_with_the_headers(vendor, header):
    directory = next((directory for directory in INCLUDE_DIRECTORIES if Path(directory, header).exists()), None)
    if directory is None:
        pytest.skip(f"needs {header}")
    source = ROOT / "tests" / "vendor" / f"{vendor}_headers.cpp"
    command = [
        "c++",
        "-std=c++20",
        "-fsyntax-only",
        "-w",
        f"-I{ROOT}",
        f"-I{ROOT}/kernel_src",
        f"-I{directory}",
        source,
    ]
    process_result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process_result.returncode == 0, process_result.stderr
