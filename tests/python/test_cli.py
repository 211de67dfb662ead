import csv
import io
import shutil
import subprocess

import pytest

GEMM = "gemm m=20 n=24 k=64"
CONV = "conv n=1 c=8 k=8 size=6x6 filter=3x3"


@pytest.mark.parametrize("problem", [GEMM, CONV])
def test_second_run_hits_cache(cli, problem):
    first, second = cli.run_json_record("run", problem), cli.run_json_record("run", problem)
    assert (first["check"], first["cache"], second["cache"]) == ("pass", "compiled", "disk")
    assert first["checksum"] == second["checksum"] != cli.run_json_record("run", problem, "--seed 2")["checksum"]


def test_instance_string_is_valid_problem_string(cli):
    first = cli.run_json_record("run", GEMM)
    assert cli.run_json_record("run", first["instance"], "m=20") == first | {"cache": "disk"}
    assert "the instance is for gfx942" in cli("run --device sim:gfx90a", first["instance"], "m=20").stderr


def test_bench_throughput_is_consistent_with_time(cli):
    record = cli.run_json_record("bench", GEMM)
    assert record["tflops"] == pytest.approx(2 * 20 * 24 * 64 / record["us"] / 1e6)
    assert record["gbps"] == pytest.approx(2 * (20 * 64 + 24 * 64 + 20 * 24) / record["us"] / 1e3)


def test_explain_compiles_nothing(cli):
    record = cli.run_json_record("explain gemm m=16 n=64 k=256 a=fp8 --target gfx90a")
    assert record["origin"] == "model"
    assert "upconverted exactly from e4m3" in record["arithmetic"]
    assert cli.run_json_record("explain", GEMM, "split_k=2")["origin"] == "pinned"
    assert "KILN_KERNEL(kiln_gemm_bf16" in cli("explain --source", GEMM).stdout
    assert cli.run_json_records("cache list") == []


@pytest.mark.usefixtures("hiprtc")
def test_build_needs_no_device(cli, tmp_path):
    record = cli.run_json_record(
        "build --target mi300x gemm m=4096 n=4096 k=4096 -o", tmp_path, env={"KILN_DEVICE": "hip:99"}
    )
    assert record["registers"] > 0 == record["spills"]
    assert 0 < record["lds_bytes"] <= 65536
    with open(record["file"], "rb") as entry, open(record["code_object"], "rb") as code:
        assert entry.read().endswith(code.read())


def test_invalid_row_is_reported_and_other_rows_run(cli, tmp_path):
    file = tmp_path / "rows.txt"
    file.write_text(f"{GEMM}\ngemm m=1 n=x k=3\n\n{CONV} filter=9\nMIOpenDriver conv -n 1 -c 4 -k 4 -H 5 -W 5\n")
    process_result = cli("run --json --file", file)
    assert process_result.returncode == 1
    assert process_result.stdout.count('"check":"pass"') == 2
    assert 'line 2: n: "x" is not an integer' in process_result.stderr
    assert "line 4: dilated filter height 9" in process_result.stderr
    assert "line 5: the line also asks for backward passes" in process_result.stderr


def test_command_line_options_override_rows(cli, tmp_path):
    file = tmp_path / "shapes.csv"
    file.write_text("M,N,K\n16, 32, 256\n")
    assert (
        cli.run_json_record("explain m=4 a=int8 --file", file)["problem"]
        == "gemm m=4 n=32 k=256 a=int8 b=int8 out=bf16"
    )


def test_csv_configs_apply_only_with_keep_configs(cli, tmp_path):
    file = tmp_path / "tuned.csv"
    file.write_text("Kernel Name;M;N;K;splitK\na8w8_cktile_32x128x128_1x4x1_ m=1;16;2048;3072;2,0\n")
    arguments = ("explain --target mi300x a=fp8 --file", file)
    assert cli.run_json_record(*arguments)["origin"] == "model"
    pinned_record = cli.run_json_record(*arguments, "--keep-configs")
    assert pinned_record["why"] == "kept tile=32x128x128 waves=1x4x1 split_k=4"
    assert pinned_record["problem"].startswith("gemm m=16 ")
    file.write_text("M,N,K\n16,32,256\n")
    assert "line 2: --keep-configs needs" in cli(*arguments, "--keep-configs").stderr


def test_slow_run_reports_progress(cli, tmp_path):
    slow_compiler = tmp_path / "slow-compiler"
    slow_compiler.write_text(f'#!/bin/sh\nsleep 5.2\nexec {shutil.which("c++")} "$@"\n')
    slow_compiler.chmod(0o700)
    file = tmp_path / "rows.txt"
    file.write_text(f"{GEMM}\n{GEMM}\n")
    assert "1 of 2 done" in cli("run --file", file, env={"KILN_SIM_CXX": slow_compiler}).stderr


def test_csv_export_escapes_formulas_and_commas(cli, tmp_path):
    table = tmp_path / "table.txt"
    table.write_text('kiln-tuned 1\n=HYPERLINK("x") | gemm m=1 n=2 k=3 preshuffle=b,b_scale | split_k=2 | 1.5 | 2\n')
    (row,) = csv.DictReader(io.StringIO(cli("tuned --csv --tuned", table).stdout))
    assert (row["target"], row["problem"], row["us"]) == (
        '\'=HYPERLINK("x")',
        "gemm m=1 n=2 k=3 preshuffle=b,b_scale",
        "1.5",
    )


def test_device_list_ends_with_sim(cli):
    assert cli.run_json_records("devices")[-1]["device"] == "sim:gfx942"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "no problem is given"),
        (f"build --target gfx999 {GEMM}", '"gfx999" is unknown; the targets are gfx90a'),
        (f"run --device cuda:99 {GEMM}", "cuda|NVIDIA"),
        ("run --file missing.csv", "cannot read missing.csv"),
        ("run gemm m=1..9 n=8 k=8", "run and bench need a single m"),
        ("run gemm m=2000000000 n=30000 k=30000", "cannot allocate"),
    ],
)
def test_errors_are_written_to_stderr(cli, arguments, message):
    process_result = cli(arguments)
    assert (process_result.returncode, process_result.stdout) == (1, "")
    assert any(alternative in process_result.stderr for alternative in message.split("|"))


def test_cpp_example_runs(cli, build):
    process_result = subprocess.run(
        [build / "bin" / "first_calls"], env=cli.environment, capture_output=True, text=True, check=True
    )
    assert process_result.stdout == "gemm: 384, expected 384\nconv: 36, expected 36\n"
