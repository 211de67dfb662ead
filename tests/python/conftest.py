import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("KILN_BUILD_DIR", ROOT / "build"))
PROGRAM = BUILD / "bin" / "kiln"


@pytest.fixture(scope="session")
def device():
    """The GPU if there is one, unless KILN_DEVICE names sim."""
    return "cuda" if torch.cuda.is_available() and not os.environ.get("KILN_DEVICE", "").startswith("sim") else "cpu"


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("needs a GPU")
    return device


@pytest.fixture(autouse=True)
def seed_random_generator():
    torch.manual_seed(0)


@pytest.fixture
def poisoned_allocations():
    """PyTorch fills new tensors with NaN or the largest integer."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


class KilnCommand:
    """The kiln command, with a private cache directory."""

    def __init__(self, cache):
        self.cache = cache
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("KILN_")}
        self.environment |= {"KILN_CACHE_DIR": str(cache), "KILN_DEVICE": "sim:gfx942"}

    def start(self, *arguments, env=None, **options):
        argv = [
            token for argument in arguments for token in (argument.split() if isinstance(argument, str) else [argument])
        ]
        return self.spawn([PROGRAM, *argv], env, **options)

    def spawn(self, command, env, **options):
        environment = {
            name: str(value) for name, value in (self.environment | (env or {})).items() if value is not None
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, text=True, **(pipes | options))

    def __call__(self, *arguments, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=600)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def start_python(self, program, env=None):
        return self.spawn([sys.executable, "-c", textwrap.dedent(program)], env)

    def run_python(self, program, env=None):
        """Returns standard output and standard error of a program that succeeds."""
        process = self.start_python(program, env)
        stdout, stderr = process.communicate(timeout=300)
        assert process.returncode == 0, stderr
        return stdout, stderr

    def run_json_records(self, *arguments, **options):
        process_result = self(*arguments, "--json", **options)
        assert process_result.returncode == 0, process_result.stderr
        return [json.loads(line) for line in process_result.stdout.splitlines()]

    def run_json_record(self, *arguments, **options):
        (record,) = self.run_json_records(*arguments, **options)
        return record


@pytest.fixture(scope="session")
def hiprtc(tmp_path_factory):
    if (
        "was not found"
        in KilnCommand(tmp_path_factory.mktemp("probe"))("build --target gfx942 gemm m=1 n=1 k=1").stderr
    ):
        pytest.skip("needs hipRTC")


@pytest.fixture(scope="session")
def mocks(tmp_path_factory):
    """A directory with the libraries of tests/mocks: hip/, cuda/ and system_calls.so."""
    directory = tmp_path_factory.mktemp("mocks")
    for output, source, *options in (
        ("hip/libamdhip64.so.7", "gpu_library.cpp"),
        ("cuda/libcuda.so.1", "gpu_library.cpp", "-DMOCK_CUDA"),
        ("system_calls.so", "system_calls.cpp"),
    ):
        (directory / output).parent.mkdir(exist_ok=True)
        files = [ROOT / "tests/mocks" / source, "-o", directory / output]
        subprocess.run(["c++", "-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", *options, *files], check=True)
    return directory


@pytest.fixture
def build():
    return BUILD


@pytest.fixture
def cli(tmp_path):
    return KilnCommand(tmp_path / "cache")
