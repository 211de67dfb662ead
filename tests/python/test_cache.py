"""The kernel cache under faults, with real processes."""

import json
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

GEMM = "gemm m=20 n=24 k=64"
BUILD = "build --target gfx942"


@pytest.fixture
def problem_file(tmp_path):
    file = tmp_path / "rows.txt"
    file.write_text("".join(f"gemm m=16 n={n} k=64\n" for n in (16, 32, 48, 64)))
    return file


def snapshot_directory(directory):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in directory.rglob("*")}


@pytest.mark.usefixtures("hiprtc")
def test_32_processes_compile_each_kernel_once(cli, problem_file):
    processes = [cli.start(BUILD, "--json --file", problem_file) for _ in range(32)]
    records = [json.loads(line) for process in processes for line in process.communicate(timeout=300)[0].splitlines()]
    assert [process.returncode for process in processes] == [0] * 32
    assert len(records) == 32 * 4
    assert sum(record["cache"] == "compiled" for record in records) == 4


def test_cache_is_valid_after_random_kills(cli, problem_file):
    generator = random.Random(1)
    for _ in range(12):
        process = cli.start("run --file", problem_file)
        time.sleep(generator.uniform(0, 1.2))
        process.kill()
        process.communicate()
        assert cli("cache verify").returncode == 0
    assert [record["check"] for record in cli.run_json_records("run --file", problem_file)] == ["pass"] * 4


def test_killing_lock_holder_releases_lock_and_stops_compiler(cli, tmp_path):
    compiler, marker = tmp_path / "compiler", tmp_path / "started"
    compiler.write_text(
        f'#!/bin/sh\n[ -e {marker} ] && exec {shutil.which("c++")} "$@"\necho $$ > {marker}\nexec sleep 600\n'
    )
    compiler.chmod(0o700)
    holder = cli.start("run", GEMM, env={"KILN_SIM_CXX": compiler})
    while not marker.exists():
        assert holder.poll() is None
        time.sleep(0.05)
    waiter = cli.start("run --json", GEMM, env={"KILN_SIM_CXX": compiler})
    time.sleep(0.3)
    holder.kill()
    holder.communicate()
    assert json.loads(waiter.communicate(timeout=30)[0])["check"] == "pass"

    status = Path("/proc", marker.read_text().strip(), "stat")
    deadline = time.monotonic() + 30
    while status.exists() and " Z " not in status.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: data[: len(data) // 2], lambda data: data[:-9] + bytes([data[-9] ^ 4]) + data[-8:], lambda data: b""],
)
def test_corrupt_entry_is_cache_miss(cli, corrupt):
    first = cli.run_json_record("run", GEMM)
    entry = Path(cli.run_json_record("cache list")["file"])
    entry.write_bytes(corrupt(entry.read_bytes()))
    verify_result = cli("cache verify")
    assert verify_result.returncode == 1
    assert f"{entry} is corrupt" in verify_result.stderr
    assert cli.run_json_record("run", GEMM) == first
    assert cli.run_json_record("cache verify")["damaged"] == 0


@pytest.mark.usefixtures("hiprtc")
def test_prune_keeps_tuned_table(cli, problem_file):
    cli.run_json_records(BUILD, "--file", problem_file)
    table = cli.cache / "tuned.txt"
    table.write_text("kiln-tuned 1\n")
    Path(cli.run_json_records("cache list")[0]["file"]).write_bytes(b"corrupt")
    assert cli.run_json_record("cache prune")["removed"] == 1
    assert cli.run_json_record("cache prune --keep-mb 0")["removed"] == 3
    assert table.read_text() == "kiln-tuned 1\n"


def test_call_succeeds_on_full_disk(cli):
    entry = Path(cli.run_json_record("build", GEMM)["file"])
    size_limit_bytes = entry.stat().st_size - 1  # still fits the code object, which sim loads from a memfd
    cli.run_json_record("cache prune --keep-mb 0")
    process = cli.start(
        "run --json --verbose",
        GEMM,
        preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
        restore_signals=False,
    )
    # The limit is lowered after the worker has started, so that it affects only the cache write.
    while not any(path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/children")):
        assert process.poll() is None
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size_limit_bytes, size_limit_bytes))
    stdout, stderr = process.communicate(timeout=60)
    assert json.loads(stdout)["check"] == "pass"
    assert "cached only in memory" in stderr
    assert list(entry.parent.iterdir()) == []


@pytest.mark.parametrize("home", [None, "/nonexistent", "/proc"])
def test_call_succeeds_with_missing_or_unwritable_home(cli, home):
    assert (
        cli.run_json_record("run", GEMM, env={"KILN_CACHE_DIR": None, "XDG_CACHE_HOME": None, "HOME": home})["check"]
        == "pass"
    )
    assert not os.path.exists("/nonexistent")


def test_prebuilt_cache_needs_no_compiler(cli, tmp_path):
    cli.run_json_records("build gemm m=1..20 n=24 k=64")
    prebuilt = shutil.copytree(cli.cache, tmp_path / "elsewhere")
    before = snapshot_directory(prebuilt)
    environment = {
        "KILN_CACHE_DIR": "/proc/none",
        "KILN_PREBUILT_DIR": prebuilt,
        "KILN_SIM_CXX": "/nonexistent",
        "KILN_NO_COMPILE": 1,
    }
    for m in (1, 11, 20):
        record = cli.run_json_record("run", GEMM, f"m={m}", env=environment)
        assert (record["check"], record["cache"]) == ("pass", "disk")
    assert snapshot_directory(prebuilt) == before
    miss_result = cli("run", GEMM, "k=72", env=environment)
    assert miss_result.returncode == 1
    assert "compiling is forbidden" in miss_result.stderr
    assert "k=72" in miss_result.stderr


def test_modified_compiler_changes_cache_key(cli, tmp_path):
    compiler = tmp_path / "compiler"
    for comment in ("one", "another"):
        compiler.write_text(f'#!/bin/sh\n# {comment}\nexec {shutil.which("c++")} "$@"\n')
        compiler.chmod(0o700)
        os.utime(compiler, (1, 1))
        assert cli.run_json_record("build", GEMM, env={"KILN_SIM_CXX": compiler})["cache"] == "compiled"
