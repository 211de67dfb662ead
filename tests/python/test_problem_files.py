"""The kiln command on problem files. tests/text_test.cpp covers the readers' rules."""

import json
import subprocess
import sys

import kiln
import pytest
from conftest import PROGRAM

CONV_COMMAND = "./bin/MIOpenDriver convfp16 -n 2 -c 8 -H 9 -W 9 -k 8 -y 3 -x 3 -F 1"
CONV_PROBLEM = "conv n=2 c=8 k=8 size=9x9 filter=3x3 type=fp16 layout=nchw"

# A child inherits the peak RSS of the process that forked it, so the parent must be small.
MEASURE_RSS_PROGRAM = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.fixture
def explain_text(cli, tmp_path):
    def explain(text, options=""):
        (tmp_path / "input").write_text(text)
        result = cli("explain --target mi300x --json", options, "--file", tmp_path / "input")
        return result, [json.loads(line) for line in result.stdout.splitlines()]

    return explain


def test_script_succeeds_and_reports_skipped_lines(cli, explain_text):
    continued = CONV_COMMAND.replace(" -k", " \\\n  -k")
    result, records = explain_text(f"#!/bin/sh\nset -e\n{continued} -M 1 | tee log\necho done\n")
    expected = cli.run_json_record("explain --target mi300x", CONV_PROBLEM)
    assert (result.returncode, records) == (0, [expected | {"line": 3}])
    assert "line 2: skipped 2 line(s)" in result.stderr


def test_options_override_type_columns(explain_text):
    table = "M,N,K,bias,dtype,outdtype\n16,128,2880,True,torch.bfloat16,torch.float32\n"
    assert explain_text(table)[1][0]["problem"] == "gemm m=16 n=128 k=2880 a=bf16 b=bf16 out=fp32 bias=fp32"
    assert explain_text(table, "a=fp16 bias=0")[1][0]["problem"] == "gemm m=16 n=128 k=2880 a=fp16 b=fp16 out=fp32"


def test_keep_configs_plans_rows_whose_kernel_has_no_tile(explain_text):
    kernels = ["flydsl_bpreshuffle_wmma_t16x64x1024_mw1_nw4_nb3_sk1_cm1_cn1", "native", "auto", ""]
    rows = "".join(f"64,4096,4096,0,{kernel}\n" for kernel in kernels)
    result, records = explain_text("M,N,K,splitK,kernelName\n" + rows, "--keep-configs a=fp8")
    assert result.returncode == 0
    assert "tile=16x64x" in records[0]["instance"]
    assert [record["origin"] for record in records] == ["pinned", "model", "model", "model"]
    assert "line 3: --keep-configs needs" in result.stderr
    assert "(3 of 4)" in result.stderr


def test_blas_table_fails_with_one_message(explain_text):
    result, records = explain_text("transA,transB,m,n,k\n" + "T,N,4096,16,1024\n" * 3)
    assert (result.returncode, records) == (1, [])
    (message,) = result.stderr.splitlines()
    assert 'line 1: column "transA" belongs to a BLAS table' in message


def test_read_problems_raises_at_the_first_error(tmp_path):
    (tmp_path / "input").write_text(f"{CONV_COMMAND}\n{CONV_COMMAND} -n\n")
    with pytest.raises(kiln.ArgumentError, match="line 2: -n has no value"):
        kiln.read_problems(tmp_path / "input")


@pytest.mark.parametrize(("line", "file_bytes"), [("\n", 16 << 20), ("1\n", 256 << 10)], ids=["empty", "malformed"])
def test_memory_use_is_near_the_file_size(cli, tmp_path, line, file_bytes):
    def measure_peak_bytes(line_count):
        (tmp_path / "input").write_text(line * line_count)
        command = [sys.executable, "-c", MEASURE_RSS_PROGRAM, PROGRAM, "explain", "--file", tmp_path / "input"]
        # AddressSanitizer's quarantine would count every freed message.
        options = cli.environment.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
        return int(subprocess.check_output(command, env=cli.environment | {"ASAN_OPTIONS": options}))

    assert measure_peak_bytes(file_bytes // len(line)) - measure_peak_bytes(1) < 1.25 * file_bytes + (8 << 20)
