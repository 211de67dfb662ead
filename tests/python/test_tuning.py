import shutil
import subprocess
import sys

import pytest

PROBLEM = "gemm m=16 n=32 k=512 a=bf16 b=bf16 out=bf16"
CONFIG = (
    "loop=staged tile=16x32x64 waves=1x2x1 cluster=1x1x1 pipeline=basic scheduler=compiler lds_buffers=1 "
    "wave_groups=1 stages=1 split_k={} band=1 xcds=1 occupancy=1 start=late stream_k=off"
)
QUICK_TUNE = "tune --candidates 3 --budget 60"


def write_table(path, *entries):
    path.write_text(
        "kiln-tuned 1\n" + "".join(f"{target} | {problem} | {config} | 1 | 2\n" for target, problem, config in entries)
    )
    return path


def test_new_process_runs_tuned_config(cli):
    tuned = cli.run_json_record(QUICK_TUNE, PROBLEM, "split_k=4")
    assert tuned["us"] <= tuned["default_us"]
    run_record = cli.run_json_record("run", PROBLEM, env={"KILN_NO_COMPILE": 1})
    assert (run_record["instance"], run_record["check"]) == (tuned["instance"], "pass")
    assert "split_k=4" in run_record["instance"]
    assert cli.run_json_record("explain", PROBLEM)["origin"] == "tuned"
    assert cli.run_json_record("explain --target mi300x", PROBLEM)["origin"] == "model"  # sim's entries match only sim


def test_tuning_resumes_after_a_kill(cli, tmp_path):
    file = tmp_path / "rows.txt"
    file.write_text(f"{PROBLEM}\n{PROBLEM} k=256\n")
    process = cli.start(QUICK_TUNE, "--json --file", file)
    assert '"resumed":false' in process.stdout.readline()
    process.kill()
    process.communicate()
    assert [record["resumed"] for record in cli.run_json_records(QUICK_TUNE, "--file", file)] == [True, False]


@pytest.mark.parametrize(
    ("size_variable", "rank_variable"), [("WORLD_SIZE", "RANK"), ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")]
)
def test_ranks_share_a_file_and_their_results_merge(cli, tmp_path, size_variable, rank_variable):
    file = tmp_path / "rows.txt"
    file.write_text("".join(f"{PROBLEM} m={m}\n" for m in (1, 2, 3)))
    ranks = [
        cli.start("tune --candidates 1 --json --file", file, env={size_variable: 2, rank_variable: rank_index})
        for rank_index in range(2)
    ]
    assert [len(process.communicate()[0].splitlines()) for process in ranks] == [2, 1]
    assert sorted(entry["problem"].split()[1] for entry in cli.run_json_records("tuned")) == ["m=1", "m=2", "m=3"]


def test_tables_have_a_fixed_precedence_and_are_never_rewritten(cli, tmp_path):
    first = write_table(
        tmp_path / "first", ("mi300x", PROBLEM, CONFIG.format(2)), ("mi300x", PROBLEM, CONFIG.format(3))
    )
    second = write_table(
        tmp_path / "second", ("mi300x", PROBLEM, CONFIG.format(5)), ("mi300x", f"{PROBLEM} m=200", CONFIG.format(6))
    )
    before = first.read_bytes(), second.read_bytes()

    def explain(m):
        return cli.run_json_record(
            "explain --target mi300x", PROBLEM, f"m={m}", env={"KILN_TUNED": f"{first}:{second}"}
        )

    assert [explain(m)["config"] for m in (16, 9, 20, 200)] == [CONFIG.format(split) for split in (3, 3, 3, 6)]
    assert "is too far" in explain(64)["why"]
    assert (first.read_bytes(), second.read_bytes()) == before


@pytest.mark.parametrize(
    ("target", "config", "reason"),
    [
        ("gfx942:cu=80", CONFIG.format(2), "tuned for gfx942:cu=80, but the target is mi300x"),
        ("mi300x", CONFIG.format(2).replace("16x32x64", "256x256x256"), "cannot be used"),
        ("mi300x", "unrolling=9", 'unknown key "unrolling"'),
    ],
)
def test_unusable_entry_falls_back_to_cost_model_with_reason(cli, tmp_path, target, config, reason):
    record = cli.run_json_record(
        "explain --target mi300x", PROBLEM, "--tuned", write_table(tmp_path / "table", (target, PROBLEM, config))
    )
    assert record["origin"] == "model"
    assert reason in record["why"]


def test_range_includes_its_tuned_winners(cli, tmp_path):
    file = write_table(tmp_path / "table", ("mi300x", PROBLEM, CONFIG.format(7)))
    records = cli.run_json_records("explain --target mi300x", PROBLEM, "m=1..100 --tuned", file)
    assert CONFIG.format(7) in [record["config"] for record in records]


def test_recorded_and_built_problems_run_without_compiling(cli, tmp_path):
    program = """
import torch, kiln
x, w = torch.ones(3, 64).bfloat16(), torch.ones(16, 64).bfloat16()
for _ in range(2):
    q = kiln.quantize(x, "int8", "row")
    assert kiln.gemm(q.values, kiln.pack(w.to(torch.int8)), q.scale).eq(64).all()
    assert kiln.conv(x.view(1, 3, 8, 8), w.view(-1)[:54].view(2, 3, 3, 3)).eq(27).all()
"""
    log = tmp_path / "problems.txt"
    subprocess.run(
        [sys.executable, "-c", program],
        env=cli.environment | {"KILN_RECORD": log, "KILN_CACHE_DIR": tmp_path / "other"},
        check=True,
    )
    assert [line.split()[0] for line in log.read_text().splitlines()] == ["quantize", "pack", "gemm", "conv"]
    cli.run_json_records("build --file", log)
    subprocess.run([sys.executable, "-c", program], env=cli.environment | {"KILN_NO_COMPILE": "1"}, check=True)


def test_program_may_exit_during_a_compile(cli):
    program = (
        "import kiln, threading, time\n"
        f"threading.Thread(target=kiln.prepare, args=['{PROBLEM}'], daemon=True).start()\n"
        "time.sleep(0.2)"
    )
    process_result = subprocess.run(
        [sys.executable, "-c", program], env=cli.environment, capture_output=True, text=True, timeout=60, check=False
    )
    assert (process_result.returncode, process_result.stderr) == (0, "")


def format_entry(m, split_k):
    return f"mi300x | {PROBLEM} m={m} | {CONFIG.format(split_k)} | 1.000 | 2.000"


@pytest.mark.parametrize(
    "template",
    [
        "{0}\n{1}\n",
        "# tuned on the test rack\n{0}\n{1}",
        "kiln-tuned 1\n{0}kiln-tuned 1\n{1}",
        "kiln-tuned 1\n{0}{1}\n",
        "\ufeffkiln-tuned 1\r\n{0}\r\n\r\n\ufeffKiln-Tuned 1\r{1}\r",
        "kiln-tuned 1\n{0}\nmi300x | gemm m=\0\0\0\0{1}\n",
        "kiln-tuned\0\0\n{0}\n{1}\n",
        "kiln-tuned 1\n{0}\nkiln-tuned 2\n{2}\nkiln-tuned 1\n{1}\n",
        f"kiln-tuned 1\n{{0}}\n{{1}}\nmi300x | {PROBLEM} | loop=sta | 1 | 2\n",
    ],
)
def test_corrupt_table_line_does_not_affect_other_entries(cli, tmp_path, template):
    (tmp_path / "table").write_text(template.format(format_entry(16, 2), format_entry(200, 3), format_entry(16, 5)))
    for m, split_k in ((16, 2), (200, 3)):
        record = cli.run_json_record("explain --target mi300x", PROBLEM, f"m={m} --tuned", tmp_path / "table")
        assert (record["origin"], record["config"]) == ("tuned", CONFIG.format(split_k))


@pytest.mark.parametrize("text", ["# a comment", "kiln-tuned 2\nlater format\n", format_entry(16, 2)])
def test_tuning_appends_to_existing_table(cli, tmp_path, text):
    (tmp_path / "table").write_text(text)
    cli.run_json_record("tune --candidates 1", PROBLEM, "--tuned", tmp_path / "table")
    assert (tmp_path / "table").read_text().startswith(text)
    assert cli.run_json_record("explain", PROBLEM, "--tuned", tmp_path / "table")["origin"] == "tuned"


def test_unwritable_table_is_rejected_before_tuning(cli, tmp_path, mocks):
    (tmp_path / "shapes.csv").write_text("M,N,K\n")
    with open(tmp_path / "large", "w") as large:
        large.write("kiln-tuned 1\n" + "#" * (64 << 20))
    without_locks = {"LD_PRELOAD": mocks / "system_calls.so", "MOCK_NO_LOCKS": 1}
    for name, environment, cause in (
        ("shapes.csv", {}, "not a tuned table"),
        ("large", {}, "limit of 64 MiB"),
        ("new", without_locks, "cannot be locked"),
    ):
        process_result = cli("tune", PROBLEM, "--tuned", tmp_path / name, env=environment)
        assert (process_result.returncode, process_result.stdout) == (1, "")
        assert cause in process_result.stderr
    assert (tmp_path / "shapes.csv").read_text() == "M,N,K\n"
    assert "limit of 64 MiB" in cli.run_json_record("explain", PROBLEM, "--tuned", tmp_path / "large")["why"]
    assert cli.run_json_record("run", PROBLEM, env=without_locks)["check"] == "pass"


def test_slower_pinned_winner_does_not_replace_an_entry(cli):
    """On sim, the large tile does 64 times the work of the small one."""
    first = cli.run_json_record("tune --candidates 1", PROBLEM, "tile=16x32x64 waves=1x2x1 split_k=1")
    pinned = cli.run_json_record("tune --candidates 1", PROBLEM, "tile=256x128x64 split_k=1")
    assert (first["stored"], pinned["stored"]) == (True, False)
    assert cli.run_json_record("explain", PROBLEM)["instance"] == first["instance"]


def test_every_problem_is_tuned(cli, tmp_path):
    (tmp_path / "rows.txt").write_text(f"{PROBLEM} m=3..7\nquantize m=4 k=64 out=int8 a_scale=row\n")
    assert len(cli.run_json_records("tune --candidates 1 --file", tmp_path / "rows.txt", env={"WORLD_SIZE": 4})) == 3
    cli.run_python(f"import kiln; assert len(kiln.tune('{PROBLEM} m=8..9', budget=0)['entries']) == 2")
    assert {cli.run_json_record("explain", PROBLEM, f"m={m}")["origin"] for m in range(3, 10)} == {"tuned"}


def test_candidate_that_fails_to_compile_is_skipped(cli, tmp_path):
    default = cli.run_json_record("explain", PROBLEM)["instance"]
    compiler = tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\ngrep -qF "{default}" kiln.cpp && exec {shutil.which("c++")} "$@"\n')
    compiler.chmod(0o700)
    process_result = cli(QUICK_TUNE, PROBLEM, env={"KILN_SIM_CXX": compiler})
    assert (process_result.returncode, process_result.stderr.count("a candidate is skipped")) == (0, 2)
    assert cli.run_json_record("explain", PROBLEM)["origin"] == "tuned"
