"""docs/api-python.md and the docstrings from which it is generated."""

import importlib
import runpy
from types import ModuleType, SimpleNamespace

import pytest
from conftest import ROOT

generator = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "generate_python_api.py")))


@pytest.mark.parametrize("module_name", generator.MODULE_NAMES)
def test_every_public_argument_is_documented(module_name):
    assert list(generator.find_documentation_errors(importlib.import_module(module_name))) == []


def test_page_matches_docstrings():
    assert generator.PAGE.read_text() == generator.render_page(), "run python scripts/generate_python_api.py"


def test_missing_and_stale_documentation_is_reported():
    def scale(x, factor):
        """Scales x.

        Args:
            x: The input.
            gain: A removed argument.
        """

    module = ModuleType("example")
    vars(module).update(__all__=["scale", "undocumented"], scale=scale, undocumented=lambda: None)
    assert list(generator.find_documentation_errors(module)) == [
        "example.scale does not document its argument factor",
        "example.scale documents gain, which is not one of its arguments",
        "example.undocumented has no docstring",
    ]
