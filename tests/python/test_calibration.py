"""kiln calibrate: collecting timings, fitting the cost model, and using the result."""

import json
from pathlib import Path

import pytest

PROBLEMS = [
    f"gemm m={m} n={n} k={k}"
    for m in (200, 900, 3000)
    for n, k in ((1024, 4096), (4096, 512), (2304, 2048), (640, 768))
]
MEASURED_TIMINGS = Path(__file__).parents[1] / "data" / "h100_timings.jsonl"
MAX_REGRETS = {"h100": (1.05, 1.3)}  # the mean and the worst problem
SLOW_BARRIERS = "kiln-calibration 1\nstaged.barrier_cycles 600\nstaged.lds_weight 4\nstaged.tile_us 0.6\n"


def write_calibration(directory, text):
    directory.mkdir(mode=0o700, exist_ok=True)
    (directory / "calibration-mi300x.txt").write_text(text)


def explain(cli, problem, *arguments, **options):
    return cli.run_json_records("explain --target mi300x", problem, *arguments, **options)


def test_a_fit_recovers_the_ranking_of_a_gpu_with_other_coefficients(cli, tmp_path):
    write_calibration(tmp_path / "other", SLOW_BARRIERS)
    true_times = {
        problem: {
            record["config"]: record["predicted_us"]
            for record in explain(cli, problem, "--candidates --cache-dir", tmp_path / "other")
        }
        for problem in PROBLEMS
    }
    timings = tmp_path / "timings.jsonl"
    with timings.open("w") as file:
        for problem, times in true_times.items():
            sample = [record["config"] for record in explain(cli, problem, "--candidates")[:400:10]] + list(times)[:10]
            print(json.dumps({"target": "mi300x", "problem": problem, "us": {c: times[c] for c in sample}}), file=file)

    def compute_total_time():
        choices = [f"{problem} {explain(cli, problem)[0]['config']}" for problem in PROBLEMS]
        return sum(explain(cli, choice, "--cache-dir", tmp_path / "other")[0]["predicted_us"] for choice in choices)

    time_before = compute_total_time()
    report = cli.run_json_record("calibrate --no-measure --timings", timings)
    assert report["default_regret"] > 1.05
    assert report["held_out_regret"] - 1 < (report["default_regret"] - 1) / 2
    assert compute_total_time() < time_before
    for variant in ("", "m=1..4", "loop=staged"):
        assert report["file"] in explain(cli, PROBLEMS[0], variant)[0]["why"]

    write_calibration(cli.cache, SLOW_BARRIERS)
    cli.run_json_record("calibrate --no-measure --timings", timings)
    assert (cli.cache / "calibration-mi300x.txt.previous").read_text() == SLOW_BARRIERS


def test_timings_are_collected_and_resumed(cli, tmp_path):
    timings = tmp_path / "timings.jsonl"
    conv = "conv n=1 c=8 k=8 size=4x4 filter=3"
    for problem, problem_count in ((conv, 1), (conv, 1), ("gemm m=3 n=32 k=60", 2)):
        report = cli.run_json_record("calibrate", problem, "--candidates 2 --budget 600 --no-fit --timings", timings)
        assert (report["problems"], report["timings"]) == (problem_count, 2 * problem_count)
    records = [json.loads(line) for line in timings.read_text().splitlines()]
    assert [record["target"] for record in records] == ["sim:mi300x"] * 2
    assert not list(cli.cache.glob("*.txt"))

    with timings.open("a") as file:
        file.write('\n{"target": "sim:mi3')
    resumed = cli("calibrate --json gemm m=5 n=32 k=60 --candidates 1 --no-fit --timings", timings)
    assert "line 3 is not a JSON object" in resumed.stderr
    assert json.loads(resumed.stdout)["problems"] == 3
    assert json.loads(timings.read_text().splitlines()[3])["problem"].startswith("gemm m=5")


def test_a_prebuilt_cache_carries_its_calibration(cli, tmp_path):
    default_us = explain(cli, PROBLEMS[0])[0]["predicted_us"]
    write_calibration(tmp_path / "image", "\ufeffKILN-CALIBRATION 1\r\n\r\n  Staged.Launch_Weight\t8 # slow\r\n")
    calibrated = explain(cli, PROBLEMS[0], env={"KILN_PREBUILT_DIR": tmp_path / "image"})[0]
    assert calibrated["predicted_us"] > default_us + 10


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("staged.unrolling 2", 'staged has no coefficient "unrolling"'),
        ("tiled.tile_us 2", '"tiled" is not one of'),
        ("automatic.tile_us 2", "automatic has no coefficient"),
        ("staged.tile_us nan", "must be a number from"),
        ("staged.tile_us -1", "must be a number from"),
        ("staged.tile_us", "is not of the form NAME VALUE"),
        ("kiln-calibration 2", "it has version 2"),
    ],
)
def test_an_invalid_calibration_is_skipped_whole(cli, line, message):
    expected = explain(cli, PROBLEMS[0])
    write_calibration(cli.cache, SLOW_BARRIERS + line)
    process = cli("explain --json --target mi300x", PROBLEMS[0])
    assert message in process.stderr
    assert [json.loads(process.stdout)] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no timings"),
        ("M,N,K", "line 1 is not a JSON object"),
        ('{"target": "mi300x", "problem": "gemm m=1 n=1 k=1", "us": {}}', "has no timings"),
        ('{"target": "mi300x", "problem": "gemm m=1 n=1 k=1", "us": {"loop=staged": 1}}', "tile=0x0x0 must be from"),
    ],
)
def test_invalid_timings_are_rejected(cli, tmp_path, content, message):
    (tmp_path / "timings.jsonl").write_text(content)
    process = cli("calibrate --no-measure --timings", tmp_path / "timings.jsonl")
    assert process.returncode == 1
    assert message in process.stderr


def test_an_empty_file_is_no_calibration(cli):
    write_calibration(cli.cache, "")
    assert 'lacks the line "kiln-calibration 1"' in cli("explain --target mi300x", PROBLEMS[0]).stderr


def test_the_planners_regret_on_measured_timings_is_small(cli):
    reports = cli.run_json_records("calibrate --no-measure --no-fit --timings", MEASURED_TIMINGS)
    assert [report["target"] for report in reports] == list(MAX_REGRETS)
    for report in reports:
        max_mean, max_worst = MAX_REGRETS[report["target"]]
        assert report["default_regret"] < max_mean
        assert report["default_max_regret"] < max_worst
