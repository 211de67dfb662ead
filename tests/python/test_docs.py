"""The examples and the manual's snippets run. The snippets of a page are concatenated into one program."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def parametrize_pages(language):
    return pytest.mark.parametrize(
        "page", [path for path in PAGES if extract_snippets(path, language)], ids=lambda page: page.name
    )


@pytest.fixture
def run(build, tmp_path):
    path = f"{build / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    return lambda *command: subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=False
    )


@parametrize_pages("python")
def test_python_snippets_run(run, page):
    process_result = run(sys.executable, "-c", "\n".join(extract_snippets(page, "python")))
    assert process_result.returncode == 0, process_result.stderr


@parametrize_pages("console")
def test_commands_run(run, page, request):
    commands = re.findall(r"^\$ (.*)", "".join(extract_snippets(page, "console")), re.MULTILINE)
    if any(command.startswith("kiln build") for command in commands):
        request.getfixturevalue("hiprtc")
    process_result = run("bash", "-euc", "\n".join(commands))
    assert process_result.returncode == 0, process_result.stderr


@parametrize_pages("cpp")
def test_cpp_snippets_compile(run, page, tmp_path):
    (tmp_path / "page.cpp").write_text("\n".join(extract_snippets(page, "cpp")))
    process_result = run(
        "c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}/runtime/include", f"-I{ROOT}/kernel_src", "page.cpp"
    )
    assert process_result.returncode == 0, process_result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_record_tune_build_serve(run):
    process_result = run(ROOT / "examples/serve.sh")
    assert process_result.returncode == 0, process_result.stderr
    assert process_result.stdout.count("relative error") == 2
