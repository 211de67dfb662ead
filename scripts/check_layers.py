"""Checks that directories include each other in one direction. docs/architecture.md describes them."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Each directory may also include itself. A directory is listed after all that it includes.
HOST_INCLUDES: dict[str, set[str]] = {
    "include": set(),
    "util": set(),
    "target": {"util"},
    "problem": {"util", "target"},
    "device": {"util", "target"},
    "jit": {"util", "target"},
    "kernels": {"util", "target", "problem", "device", "jit"},
    "planner": {"util", "target", "problem", "kernels"},
    "ops": {"util", "target", "problem"},
    "importers": {"util", "problem", "ops"},
    "api": {"util", "target", "problem", "importers", "device", "jit", "kernels", "planner", "ops"},
    "profiler": {"util", "problem", "device", "kernels", "ops", "api"},
}

# Each directory of kernel_src/ may include itself and those before it.
DEVICE_LAYERS = ["kiln", "common", "arch", "numeric", "scheduler", "loader", "epilogue", "mainloop", "auxiliary"]

# The subdirectories of these are modules, which must not include each other. A registry includes them all.
MODULE_DIRECTORIES = ["runtime/kernels", "runtime/ops", "kernel_src/mainloop"]
SHARED_MODULES = {"runtime/kernels/wave_mma"}
REGISTRIES = {"runtime/kernels/registry.cpp", "runtime/ops/operators.hpp"}


def find_module(path: Path) -> Path | None:
    return path.parent if str(path.parent.parent) in MODULE_DIRECTORIES else None


def is_allowed(file: Path, header: Path) -> bool:
    module = find_module(header)
    if header.parts[0] == file.parts[0] and module not in (None, find_module(file)):
        return str(module) in SHARED_MODULES or str(file) in REGISTRIES
    directory, included = file.parts[1], header.parts[1]
    if file.parts[0] == "kernel_src":
        return included in DEVICE_LAYERS[: DEVICE_LAYERS.index(directory) + 1]
    if header.parts[0] == "kernel_src":
        return included in ("kiln", "common") or (header.name == "layout.hpp" and directory in ("kernels", "ops"))
    return included == directory or included in HOST_INCLUDES[directory]


def list_violations(file: Path) -> list[str]:
    names = re.findall(r'^#include "((?!cache/|kiln/).+)"', (ROOT / file).read_text(), re.MULTILINE)
    headers = [Path(name) if name.startswith("runtime/") else "kernel_src" / Path(name) for name in names]
    return [f"{file} must not include {header}" for header in headers if not is_allowed(file, header)]


if __name__ == "__main__":
    files = sorted(
        file.relative_to(ROOT) for tree in ("runtime", "kernel_src") for file in (ROOT / tree).rglob("*.[ch]pp")
    )
    sys.exit("\n".join(violation for file in files for violation in list_violations(file)) or 0)
