"""C++ programs that use the built library."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def compile_program(build, directory, source, *options):
    """Writes `directory / "program"`."""
    (directory / "program.cpp").write_text(source)
    includes = f"-I{ROOT}/runtime/include", f"-I{ROOT}/kernel_src"
    libraries = f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lkiln"
    command = ["c++", "-std=c++20", *options, *includes, "program.cpp", *libraries, "-o", "program"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
