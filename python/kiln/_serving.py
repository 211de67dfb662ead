"""Configuration, and compilation and tuning ahead of the first call."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TypeAlias

from kiln import _core

Path: TypeAlias = str | PathLike[str]


def configure(
    *,
    cache_dir: Path = "",
    device: str = "",
    prebuilt_dirs: Sequence[Path] = (),
    tuned_tables: Sequence[Path] = (),
    record_file: Path = "",
    no_compile: bool = False,
    portable: bool = False,
) -> None:
    """Replaces all settings. An omitted one comes from its environment variable; see docs/serving.md.

    Args:
        cache_dir: The directory of compiled kernels and of the tuned table (`KILN_CACHE_DIR`).
        device: The default device, such as `"hip:0"`, `"cuda:0"` or `"sim:gfx942"` (`KILN_DEVICE`). An operator runs
            on the device of its arrays; for CPU arrays, a `sim` device here selects the simulated target.
        prebuilt_dirs: Read-only caches (`KILN_PREBUILT_DIR`).
        tuned_tables: Tuned tables, which take precedence over those of the caches (`KILN_TUNED`).
        record_file: A file to which each distinct problem is appended (`KILN_RECORD`).
        no_compile: Makes a cache miss an error instead of a compilation (`KILN_NO_COMPILE`).
        portable: Disables Hopper-only features (`KILN_PORTABLE`).
    """
    _core.configure(
        cache_dir=cache_dir,
        device=device,
        prebuilt_dirs=prebuilt_dirs,
        tuned_tables=tuned_tables,
        record_file=record_file,
        no_compile=no_compile,
        portable=portable,
    )


def read_problems(file: Path) -> list[str]:
    """Reads a problem file.

    Args:
        file: A file of problem strings, an aiter CSV, or MIOpenDriver command lines.

    Returns:
        A problem string for each row.
    """
    return _core.read_problems(file)


def explain(problem: str, device: str = "") -> dict[str, Any]:
    """Reports which kernel a problem would run, and why.

    Args:
        problem: A problem string, such as `"gemm m=16 n=4096 k=4096"`, with optional config keys; see docs/cli.md.
        device: A device name, as for `configure`. Empty selects the default device.

    Returns:
        The strings `problem`, `instance`, `config`, `origin` (`"model"`, `"tuned"` or `"pinned"`) and `why`.
    """
    return _core.explain(problem, device)


def prepare(problem: str, device: str = "") -> None:
    """Compiles and loads a problem's kernels, so that no later call waits for them.

    Args:
        problem: As for `explain`. With a range such as `m=1..65536`, all of its kernels are compiled in parallel.
        device: As for `explain`.
    """
    _core.prepare(problem, device)


def tune(problem: str, budget: float = 8, device: str = "") -> dict[str, Any]:
    """Times candidate configs and stores the fastest, which later calls in any process then run.

    Args:
        problem: As for `explain`. A range of `m` is tuned at each power of two and at its end.
        budget: The approximate search time in seconds, for each `m`.
        device: As for `explain`.

    Returns:
        For the last `m`, the keys of `explain`, the winner's time `us`, the untuned time `default_us`, and whether
        the winner was `stored`. `entries` lists these results for every `m`.
    """
    results = _core.tune(problem, budget, device)
    return {**results[-1], "entries": results}


def counters(device: str = "") -> dict[str, Any]:
    """Reports the statistics of the kernel cache.

    Args:
        device: As for `explain`.

    Returns:
        The counts `memory_hits`, `disk_hits` and `compiles`, and the total compile time `compile_ms`.
    """
    return _core.get_counters(device)
