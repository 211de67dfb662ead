"""Prebuilt caches: a successful build is complete, and a cache miss reports its cause."""

import os
import shutil
import stat
from pathlib import Path

import pytest

PROBLEM = "gemm m=4 n=16 k=64"


def run_from_prebuilt(cli, prebuilt_dir, *arguments):
    environment = {
        "KILN_PREBUILT_DIR": prebuilt_dir,
        "KILN_NO_COMPILE": 1,
        "KILN_CACHE_DIR": prebuilt_dir.parent / "empty",
    }
    return cli("run", *arguments, env=environment)


@pytest.mark.parametrize("mode", [None, 0o775, 0o777])
def test_prebuilt_cache_is_readable_by_every_user(cli, tmp_path, mode):
    prebuilt_dir = tmp_path / "new" / "image"
    if mode is not None:
        prebuilt_dir.mkdir(parents=True)
        prebuilt_dir.chmod(mode)
    for subcommand in ("tune --candidates 1", "build"):
        cli.run_json_record(subcommand, PROBLEM, "--cache-dir", prebuilt_dir, umask=0o077)
    for path in (prebuilt_dir, *prebuilt_dir.rglob("[!.]*")):
        expected = stat.S_IROTH | (stat.S_IXOTH if path.is_dir() else 0)
        assert path.stat().st_mode & expected == expected, path
    assert run_from_prebuilt(cli, prebuilt_dir, PROBLEM).returncode == 0
    assert cli.run_json_record("explain", PROBLEM, env={"KILN_PREBUILT_DIR": prebuilt_dir})["origin"] == "tuned"


def test_private_directory_keeps_its_mode_and_is_reported(cli):
    cli.cache.mkdir(mode=0o700)
    assert "other users cannot read" in cli("build", PROBLEM).stderr
    assert stat.S_IMODE(cli.cache.stat().st_mode) == 0o700


def test_build_evicts_nothing(cli):
    filler = Path(cli.run_json_record("build", PROBLEM)["file"]).with_stem("0" * 32)
    filler.write_bytes(bytes(2 << 20))
    (cli.cache / "kernels/.kiln-size").unlink()
    cli.run_json_record("build", PROBLEM, "n=32", env={"KILN_CACHE_LIMIT_MB": 1})
    assert len(cli.run_json_records("cache list")) == 3


def test_prebuilt_cache_is_independent_of_build_time_caches_and_tables(cli, tmp_path):
    cli.run_json_record("tune --candidates 1", PROBLEM, "split_k=2")
    cli.run_json_record("build", PROBLEM, "--cache-dir", tmp_path / "image", env={"KILN_PREBUILT_DIR": cli.cache})
    for arguments in ("", f"--tuned {cli.cache / 'tuned.txt'}"):
        assert run_from_prebuilt(cli, tmp_path / "image", PROBLEM, arguments).returncode == 0


def test_cache_miss_reports_cause(cli, tmp_path):
    prebuilt_dir = tmp_path / "image"
    entry = Path(cli.run_json_record("build", PROBLEM, "--cache-dir", prebuilt_dir)["file"])
    assert "nearest cached kernel has n=16 for n=32" in run_from_prebuilt(cli, prebuilt_dir, PROBLEM, "n=32").stderr
    assert "for split_k=7" in run_from_prebuilt(cli, prebuilt_dir, PROBLEM, "split_k=7").stderr
    assert "absent cannot be read: No such file" in run_from_prebuilt(cli, tmp_path / "absent", PROBLEM).stderr
    cache_environment = {"KILN_CACHE_DIR": prebuilt_dir, "KILN_NO_COMPILE": 1}
    assert (
        "another compiler built"
        in cli("run", PROBLEM, env=cache_environment | {"KILN_SIM_CXX": shutil.which("sh")}).stderr
    )
    entry.chmod(0o666)
    assert "another user could have written" in cli("run", PROBLEM, env=cache_environment).stderr
    os.truncate(entry, entry.stat().st_size - 1)
    assert f"{entry} is corrupt" in run_from_prebuilt(cli, prebuilt_dir, PROBLEM).stderr
    entry.rename(entry.with_stem("0" * 32))
    assert "another version of Kiln" in run_from_prebuilt(cli, prebuilt_dir, PROBLEM).stderr


@pytest.mark.parametrize(
    ("variable", "command", "status"),
    [
        ("KILN_PREBUILT_DIR", f"explain {PROBLEM}", 0),
        ("KILN_TUNED", f"explain {PROBLEM}", 0),
        ("KILN_TUNED", "tuned", 1),
        ("KILN_CACHE_DIR", "cache verify", 1),
        ("KILN_CACHE_DIR", "cache prune", 1),
    ],
)
def test_missing_path_is_reported_and_not_created(cli, tmp_path, variable, command, status):
    process_result = cli(command, env={variable: tmp_path / "absent"})
    assert (process_result.returncode, str(tmp_path / "absent") in process_result.stderr) == (status, True)
    assert not (tmp_path / "absent").exists()
