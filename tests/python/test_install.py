"""Kiln as a dependency: installed and relocated, fetched by CMake, and as a wheel."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import compile_program

ROOT = Path(__file__).parents[2]
PREFIX_PATH_OPTION = f"-DCMAKE_PREFIX_PATH={ROOT / '.env'}"
NO_OPTIMIZATION_OPTION = "-DCMAKE_CXX_FLAGS=-O0"  # halves the build time

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


@pytest.fixture
def run(cli, tmp_path):
    environment = cli.environment | {"PATH": f"{os.environ['PATH']}:{ROOT / '.env/bin'}"}

    def run(*command):
        process_result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert process_result.returncode == 0, process_result.stdout + process_result.stderr
        return process_result.stdout

    return run


def build_and_run_example(run, project, *options):
    run("cmake", "-S", project, "-B", project / "build", "-G", "Ninja", *options)
    run("cmake", "--build", project / "build", "--target", "first_calls")
    return run(project / "build/first_calls").splitlines()


def test_installed_package_is_relocatable(run, build, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved here")
    project = shutil.copytree(ROOT / "examples", tmp_path / "project")
    assert build_and_run_example(run, project, f"-DCMAKE_PREFIX_PATH={moved}") == [
        "gemm: 384, expected 384",
        "conv: 36, expected 36",
    ]
    assert "check=pass" in run(moved / "bin/kiln", "run", "gemm m=3 n=5 k=8")


def test_no_library_is_loaded_from_working_directory(run, build, tmp_path):
    for name in ("libstdc++.so.6", "libm.so.6", "libgcc_s.so.1"):
        (tmp_path / name).write_text("not a library")
    assert "check=pass" in run(build / "bin/kiln", "run", "gemm m=3 n=5 k=8")


def test_library_exports_only_its_api(run, build):
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", build / "lib/libkiln.so").splitlines()
    assert any("kiln::Runtime::gemm" in symbol for symbol in symbols)
    assert [symbol for symbol in symbols if "kiln::" not in symbol or "kiln::cache" in symbol] == []


def test_soname_has_the_minor_version(run, build):
    major, minor, _ = run(build / "bin/kiln", "--version").split(".")
    assert f"soname: [libkiln.so.{major}.{minor}]" in run("readelf", "--dynamic", build / "lib/libkiln.so")


@pytest.mark.parametrize("setting", ["-D_GLIBCXX_USE_CXX11_ABI=0", "-D_GLIBCXX_DEBUG"])
def test_program_with_another_libstdcxx_abi_does_not_link(build, tmp_path, setting):
    source = "#include <kiln/kiln.hpp>\nint main() { kiln::Runtime runtime; }"
    process_result = compile_program(build, tmp_path, source, setting, "-O2", "-fdata-sections", "-Wl,--gc-sections")
    assert process_result.returncode != 0
    assert "library_must_be_built_with_glibcxx" in process_result.stderr


def test_cmake_fetch_content_builds_kiln(run, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 4.4)
        project(user LANGUAGES CXX)
        include(FetchContent)
        FetchContent_Declare(kiln GIT_REPOSITORY "{ROOT.as_uri()}" GIT_TAG {get_head_commit()})
        FetchContent_MakeAvailable(kiln)
        add_executable(first_calls "{ROOT}/examples/first_calls.cpp")
        target_link_libraries(first_calls PRIVATE kiln::kiln)
    """)
    assert build_and_run_example(run, project, PREFIX_PATH_OPTION) == [
        "gemm: 384, expected 384",
        "conv: 36, expected 36",
    ]


def get_head_commit():
    return subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()


def test_wheel_from_git_runs_without_pytorch(run, tmp_path):
    pip = (sys.executable, "-m", "pip")
    options = [
        f"--config-settings=cmake.args={PREFIX_PATH_OPTION};{NO_OPTIMIZATION_OPTION}",
        "--config-settings=cmake.build-type=None",
    ]
    run(*pip, "wheel", "--no-build-isolation", "--no-index", *options, f"git+{ROOT.as_uri()}@{get_head_commit()}")
    run(sys.executable, "-m", "venv", "--without-pip", "fresh")
    python = tmp_path / "fresh/bin/python"
    run(*pip, "--python", python, "install", "--no-index", *tmp_path.glob("*.whl"))
    assert "check=pass" in run(tmp_path / "fresh/bin/kiln", "run", "conv n=1 c=8 k=8 size=5x5 filter=3x3")
    program = "import kiln; kiln.prepare('gemm m=3 n=5 k=8'); print(kiln.counters()['compiles'])"
    assert run(python, "-c", program) == "1\n"
    (package,) = tmp_path.glob("fresh/lib/*/site-packages/kiln")
    assert {"_core.pyi", "py.typed"} <= {file.name for file in package.iterdir()}
    # The wheel must load with any libstdc++, and with the libgcc of GCC 13.
    binaries = [
        *package.glob("_core*.so"),
        *package.glob("bin/*"),
        *package.glob("lib*/*kiln*.*"),
        *package.glob("libexec/*"),
    ]
    requirements = run("readelf", "--dynamic", "--version-info", *binaries)
    assert len(binaries) == 4
    assert "libstdc++" not in requirements
    assert max(map(int, re.findall(r"GCC_(\d+)", requirements))) <= 13
    assert (
        run(python, "-c", "import kiln\ntry: kiln.explain('gemm')\nexcept kiln.ArgumentError as e: print(e)")
        == "m is missing\n"
    )


@pytest.mark.parametrize("imports", ["kiln, torch", "torch, kiln"])
def test_kiln_and_torch_import_in_either_order(run, imports):
    program = f"import {imports}; print(kiln.gemm(torch.ones(2, 8), torch.ones(3, 8)).tolist())"
    assert run(sys.executable, "-c", program) == f"{[[8.0] * 3] * 2}\n"
