"""Signals, exits and child processes."""

import os
import signal
import time
from pathlib import Path

import pytest

PROBLEM = "gemm m=4 n=16 k=64"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def list_children(process_id):
    return [
        int(token) for file in Path(f"/proc/{process_id}/task").glob("*/children") for token in file.read_text().split()
    ]


@pytest.fixture
def hanging_compiler(tmp_path):
    """The environment of a compile that writes a temporary file and never exits."""
    compiler = tmp_path / "compiler"
    compiler.write_text('#!/bin/sh\n: > "$TMPDIR/started"\nexec sleep 600\n')
    compiler.chmod(0o700)
    (tmp_path / "tmp").mkdir()
    return {"KILN_SIM_CXX": compiler, "TMPDIR": tmp_path / "tmp"}


def wait_for_compile(environment):
    wait_until(lambda: any(environment["TMPDIR"].glob("*/started")))


@pytest.mark.parametrize(
    "call",
    [
        f"kiln.prepare('{PROBLEM} m=1..100')",
        f"kiln.tune('{PROBLEM}')",
        "kiln.gemm(numpy.ones((4, 64), 'float32'), numpy.ones((16, 64), 'float32'))",
    ],
)
def test_ctrl_c_interrupts_a_compile(cli, hanging_compiler, call):
    process = cli.start_python(
        f"import kiln, numpy\ntry: {call}\nexcept KeyboardInterrupt: print('interrupted')", hanging_compiler
    )
    wait_for_compile(hanging_compiler)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30) == ("interrupted\n", "")
    assert list(hanging_compiler["TMPDIR"].iterdir()) == []


def test_ctrl_c_interrupts_a_long_launch_on_sim(cli):
    program = """
        import kiln, numpy, signal
        a, b = numpy.ones((1 << 16, 512), "float32"), numpy.ones((1 << 11, 512), "float32")
        config = "tile=32x32x16 split_k=1"
        kiln.prepare(f"gemm m=65536 n=2048 k=512 a=fp32 {config}")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try: kiln.gemm(a, b, config=config)
        except KeyboardInterrupt: print("interrupted")
    """
    assert cli.start_python(program).communicate(timeout=60) == ("interrupted\n", "")


@pytest.mark.parametrize("killed_process", ["command", "worker"])
def test_killed_process_leaves_no_temporary_file(cli, hanging_compiler, killed_process):
    process = cli.start("run", PROBLEM, env=hanging_compiler)
    wait_for_compile(hanging_compiler)
    os.kill(process.pid if killed_process == "command" else list_children(process.pid)[0], signal.SIGKILL)
    _, stderr = process.communicate(timeout=30)
    assert ("terminated by signal 9 (Killed)" in stderr) == (killed_process == "worker")
    wait_until(lambda: not any(hanging_compiler["TMPDIR"].iterdir()))


def test_worker_that_exits_is_reaped(cli):
    process = cli.start_python(f"import kiln, time\nkiln.prepare('{PROBLEM}')\nprint(flush=True)\ntime.sleep(600)")
    process.stdout.readline()
    (worker,) = list_children(process.pid)
    os.kill(worker, signal.SIGTERM)  # instead of waiting for its idle timeout
    wait_until(lambda: not Path(f"/proc/{worker}").exists())
    assert process.poll() is None
    process.kill()
    process.communicate()


@pytest.mark.parametrize(("library", "run_count"), [("numpy", 10), ("torch", 2)])
def test_program_may_exit_while_daemon_threads_call(cli, library, run_count):
    program = f"""
        import atexit, threading, time
        has_called = threading.Event()
        atexit.register(lambda: (has_called.clear(), print(has_called.wait(60))))  # runs after Kiln's own callback
        import kiln, {library}
        a, b = ({library}.ones((rows, 64), dtype={library}.float32) for rows in (4, 16))
        def call_forever():
            while True:
                kiln.gemm(a, b, config="split_k=2")
                has_called.set()
        for _ in range(2):
            threading.Thread(target=call_forever, daemon=True).start()
        has_called.wait()
    """
    for _ in range(run_count):
        assert cli.run_python(program) == ("True\n", "")


def test_runtimes_share_their_modules(cli):
    program = f"""
        import kiln, pathlib
        for count in (1, 50):
            for _ in range(count):
                kiln.configure()
                kiln.prepare("{PROBLEM}")
            print(pathlib.Path("/proc/self/maps").read_text().count("kiln-sim"))
    """
    first, last = cli.run_python(program)[0].split()
    assert first == last != "0"


@pytest.mark.parametrize("arguments", [f"explain {PROBLEM}", f"explain --json --source {PROBLEM}", "--help"])
def test_failed_write_to_standard_output_is_an_error(cli, arguments):
    with open("/dev/full", "w") as full:
        process_result = cli(arguments, stdout=full)
    assert process_result.returncode == 1
    assert "cannot write" in process_result.stderr


@pytest.mark.parametrize("file", ["/dev/full", "/dev/stdout", "/nonexistent/record"])
def test_unwritable_record_file_warns_once(cli, file):
    program = f"import kiln\nfor m in (1, 2): kiln.prepare(f'{PROBLEM} m={{m}}')\nprint('done')"
    stdout, stderr = cli.run_python(program, {"KILN_RECORD": file})
    assert (stdout, stderr.count("cannot record problems")) == ("done\n", 1)


def test_forked_children_and_later_runs_record_a_problem_once(cli, tmp_path):
    program = f"""
        import kiln, os
        kiln.explain("{PROBLEM}")
        is_child = os.fork() == 0
        kiln.prepare("{PROBLEM}")
        is_child or os.wait()
    """
    for _ in range(2):
        cli.run_python(program, {"KILN_RECORD": tmp_path / "record"})
    assert (tmp_path / "record").read_text() == f"{PROBLEM} a=bf16 b=bf16 out=bf16\n"
