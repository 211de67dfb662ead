"""Writes docs/api-python.md from the docstrings of the built package: python scripts/generate_python_api.py."""

import importlib
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "api-python.md"
MODULE_NAMES = ("kiln", "kiln.nn", "kiln.aiter")


class Docstring(NamedTuple):
    description: str
    arguments: dict[str, str]
    returns: str


def parse_docstring(text: str | None) -> Docstring:
    """Reads the Google style's Args and Returns sections."""
    description, *parts = re.split(r"^(Args|Returns):\n", inspect.cleandoc(text or ""), flags=re.MULTILINE)
    sections = {title: textwrap.dedent(body) for title, body in zip(parts[::2], parts[1::2], strict=True)}
    entries = re.findall(r"^\**(\w+): (.*(?:\n +.*)*)", sections.get("Args", ""), re.MULTILINE)
    arguments = {name: " ".join(meaning.split()) for name, meaning in entries}
    return Docstring(description.strip(), arguments, " ".join(sections.get("Returns", "").split()))


def list_public_objects(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """The functions and classes, each class followed by the methods and properties that it does not inherit."""
    defined = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    for name in getattr(module, "__all__", defined):
        value = getattr(module, name)
        if name.startswith("_"):
            continue
        yield f"{module.__name__}.{name}", value
        if inspect.isclass(value) and value.__base__ is object:
            for member_name, member in vars(value).items():
                if not member_name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
                    yield f"{module.__name__}.{name}.{member_name}", getattr(value, member_name)


def get_parameters(value: Any) -> list[inspect.Parameter] | None:
    """None for a property, and for a class that inherits its constructor."""
    if isinstance(value, property) or (inspect.isclass(value) and not {"__init__", "__new__"} & vars(value).keys()):
        return None
    parameters = inspect.signature(value).parameters.values()
    return [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]


def find_documentation_errors(module: ModuleType) -> Iterator[str]:
    """The module's docstring may document the arguments that its functions share."""
    shared_names = parse_docstring(module.__doc__).arguments.keys()
    for name, value in list_public_objects(module):
        docstring = parse_docstring(value.__doc__)
        parameter_names = {parameter.name for parameter in get_parameters(value) or ()}
        if not docstring.description:
            yield f"{name} has no docstring"
        for argument in sorted(parameter_names - docstring.arguments.keys() - shared_names):
            yield f"{name} does not document its argument {argument}"
        for argument in sorted(docstring.arguments.keys() - parameter_names):
            yield f"{name} documents {argument}, which is not one of its arguments"


def render_docstring(text: str | None) -> Iterator[str]:
    docstring = parse_docstring(text)
    yield docstring.description
    if docstring.arguments:
        rows = [f"| `{name}` | {meaning} |" for name, meaning in docstring.arguments.items()]
        yield "\n".join(["| Argument | Meaning |", "|---|---|", *rows])
    if docstring.returns:
        yield f"Returns: {docstring.returns}"


def render_module(module: ModuleType) -> Iterator[str]:
    yield f"## `{module.__name__}`"
    yield from render_docstring(module.__doc__)
    for name, value in list_public_objects(module):
        yield f"### `{name}`"
        if (parameters := get_parameters(value)) is not None:
            signature = f"{name.rpartition('.')[2]}{inspect.Signature(parameters)}"
            yield f"```text\n{textwrap.fill(signature, 120, subsequent_indent='    ')}\n```"
        yield from render_docstring(value.__doc__)


def import_modules() -> list[ModuleType]:
    return [importlib.import_module(name) for name in MODULE_NAMES]


def render_page() -> str:
    blocks = ["# Python API", "`python scripts/generate_python_api.py` generates this page from the docstrings."]
    blocks += [block for module in import_modules() for block in render_module(module)]
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", "\n\n".join(blocks)) + "\n"


def main() -> None:
    if errors := [error for module in import_modules() for error in find_documentation_errors(module)]:
        sys.exit("\n".join(errors))
    PAGE.write_text(render_page())


if __name__ == "__main__":
    main()
