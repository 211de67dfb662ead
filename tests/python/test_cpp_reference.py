"""The generator of docs/api-cpp.md, on a header of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/generate_cpp_reference.py"
HEADER = """// The header's introduction.
#pragma once

namespace kiln {

class Opaque;

// Holds <n> values.
class Widget {
 public:
  // Constructs a widget.
  explicit Widget(int count = {}) : count_(count) {}
  Widget(const Widget&) = delete;

  // Returns the size.
  int get_size() const { return count_; }
  int get_size(const auto& unit) const;

  int flags = 1 | 2;  // a mask

 private:
  void update();
  int count_;
};

/// A mode.
enum class Mode {
  fast,  ///< skips checks
  safe
};

// Converts a value.
template <class T>
T convert(int value);

}  // namespace kiln
"""

pytestmark = pytest.mark.skipif(shutil.which("clang-22") is None, reason="needs clang-22")


def run_generator(root, header, *flags):
    for directory in ("runtime/include/kiln", "docs"):
        (root / directory).mkdir(parents=True, exist_ok=True)
    (root / "runtime/include/kiln/widget.hpp").write_text(header)
    return subprocess.run([sys.executable, SCRIPT, "--root", root, *flags], capture_output=True, text=True, check=False)


def test_page_lists_public_declarations_with_their_comments(tmp_path):
    assert run_generator(tmp_path, HEADER).stderr == ""
    page = (tmp_path / "docs/api-cpp.md").read_text()
    for expected in (
        "The header's introduction.",
        "Holds <n> values.",
        "explicit Widget(int count = {});",
        "int get_size() const;\nint get_size(const auto& unit) const;\n```\n\nReturns the size.",
        "| `int flags = 1 \\| 2` | a mask |",
        "| `fast` | skips checks |",
        "template <class T> T convert(int value);\n```\n\nConverts a value.",
    ):
        assert expected in page
    assert [name for name in ("Opaque", "update", "count_", "delete") if name in page] == []
    assert run_generator(tmp_path, HEADER, "--check").returncode == 0


def test_check_fails_for_a_stale_page(tmp_path):
    run_generator(tmp_path, HEADER)
    result = run_generator(tmp_path, HEADER.replace("A mode.", "Another mode."), "--check")
    assert result.returncode == 1
    assert "docs/api-cpp.md is stale" in result.stderr


@pytest.mark.parametrize(
    ("comment", "name"),
    [("/// A mode.", "Mode"), ("// Returns the size.", "Widget::get_size"), ("// Converts a value.", "convert")],
)
def test_check_fails_for_a_missing_comment(tmp_path, comment, name):
    header = HEADER.replace(comment, "")
    run_generator(tmp_path, header)
    result = run_generator(tmp_path, header, "--check")
    assert result.returncode == 1
    assert f": {name} has no doc comment" in result.stderr
