"""Generates docs/api-cpp.md from the comments of the public headers, as clang parses them.

A doc comment is the block of // lines above a declaration, or a trailing // comment on a field or an enumerator. Its
text is Markdown. Overloads with no blank line between them share the first one's comment. The comment above
`#pragma once` introduces the header.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Node = dict[str, Any]

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_DIRECTORIES = ["runtime/include", "kernel_src"]
PAGE = "docs/api-cpp.md"
MAX_LINE_LENGTH = 120
INTRODUCTION = """# C++ API reference

`#include <kiln/kiln.hpp>` declares all of these names, in namespace `kiln`. The headers need C++20.
`python3 scripts/generate_cpp_reference.py` generates this page from their comments."""

TYPE_KINDS = {"CXXRecordDecl", "EnumDecl", "TypeAliasDecl", "ConceptDecl"}
FUNCTION_KINDS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"}
VALUE_KINDS = {"FieldDecl", "EnumConstantDecl", "VarDecl"}
TEMPLATE_KINDS = {"FunctionTemplateDecl", "ClassTemplateDecl", "TypeAliasTemplateDecl", "VarTemplateDecl"}


@dataclass
class Declaration:
    kind: str
    name: str
    location: str
    signatures: list[str]
    comment: str
    members: list["Declaration"] = field(default_factory=list)


def get_offset(location: Node) -> int:
    return int(location.get("expansionLoc", location)["offset"])


def get_end_offset(node: Node) -> int:
    location = node["range"]["end"]
    return get_offset(location) + int(location.get("expansionLoc", location)["tokLen"])


def list_children(node: Node, *kinds: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child.get("kind") in kinds]


def strip_comment_markers(text: str) -> str:
    return "\n".join(re.sub(r"^\s*///?<? ?", "", line) for line in text.splitlines()).strip()


def is_public_api(node: Node, is_member: bool) -> bool:
    is_forward_declaration = node["kind"] == "CXXRecordDecl" and not node.get("completeDefinition")
    is_link_time_symbol = node["kind"] == "VarDecl" and not is_member and "storageClass" in node
    is_boilerplate = any(node.get(key) for key in ("isImplicit", "explicitlyDefaulted", "explicitlyDeleted"))
    is_out_of_line_definition = "parentDeclContextId" in node
    return not (is_forward_declaration or is_link_time_symbol or is_boilerplate or is_out_of_line_definition)


class Header:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.source = path.read_bytes()  # clang's offsets count bytes
        self.comment = strip_comment_markers(self.source.decode().partition("#pragma once")[0])
        self.declarations: list[Declaration] = []

    def read_comment(self, node: Node) -> str:
        """Reads the source, because clang's comment tree interprets <, @ and backslashes as Doxygen markup."""
        for comment in list_children(node, "FullComment"):
            begin = self.source.rfind(b"//", 0, get_offset(comment["range"]["begin"]))
            end = self.source.find(b"\n", get_offset(comment["range"]["end"]))
            return strip_comment_markers(self.source[begin:end].decode())
        return ""

    def read_signature(self, node: Node, begin: int) -> str:
        """The declaration without its body and member initialisers."""
        end = get_end_offset(node)
        if node["kind"] in FUNCTION_KINDS | {"CXXRecordDecl", "EnumDecl"}:
            parameters = list_children(node, "ParmVarDecl")
            end = get_end_offset(parameters[-1]) if parameters else get_offset(node["loc"])
            terminator = re.compile(rb"[;{]|\s:\s" if node["kind"] in FUNCTION_KINDS else rb"{").search(
                self.source, end
            )
            end = terminator.start() if terminator else end
        text = " ".join(self.source[begin:end].decode().replace("KILN_API ", "").split())
        lines = [""]
        for clause in re.split(r"(?<=,)(?= )", text):
            if lines[-1] and len(lines[-1] + clause) >= MAX_LINE_LENGTH:
                lines.append("   ")
            lines[-1] += clause
        return "\n".join(lines)

    def read_declarations(self, scope: Node, prefix: str = "") -> list[Declaration]:
        declarations: list[Declaration] = []
        is_public = scope.get("tagUsed") != "class"
        previous_end = 0
        for outer in scope.get("inner", []):
            node, kind = outer, outer.get("kind")
            if kind == "AccessSpecDecl":
                is_public = node["access"] == "public"
            elif kind == "NamespaceDecl" and node.get("name", "detail") != "detail":
                declarations += self.read_declarations(node, f"{prefix}{node['name']}::")
            elif kind in TEMPLATE_KINDS:
                node = list_children(outer, *TYPE_KINDS, *FUNCTION_KINDS, "VarDecl")[0]
            is_member = scope["kind"] != "NamespaceDecl"
            if not is_public or node.get("kind") not in TYPE_KINDS | FUNCTION_KINDS | VALUE_KINDS:
                continue
            if not is_public_api(node, is_member):
                continue
            # An abbreviated template has no `template` keyword, and so no begin location.
            begin = get_offset(outer["range"]["begin"] or node["range"]["begin"])
            name = prefix + node.get("name", "").partition("<")[0]
            comment = self.read_comment(outer) or self.read_comment(node)
            signature = self.read_signature(node, begin)
            is_adjacent = b"\n\n" not in self.source[previous_end:begin]
            previous_end = get_end_offset(node)
            if declarations and declarations[-1].name == name and is_adjacent and not comment:
                declarations[-1].signatures.append(signature)
                continue
            line_number = self.source.count(b"\n", 0, begin) + 1
            members = self.read_declarations(node, f"{name}::") if node["kind"] in TYPE_KINDS else []
            declarations.append(
                Declaration(node["kind"], name, f"{self.path}:{line_number}", [signature], comment, members)
            )
        return declarations


def parse_headers(root: Path, clang: str) -> list[Header]:
    paths = [path for directory in INCLUDE_DIRECTORIES for path in sorted((root / directory).glob("kiln/*.hpp"))]
    headers = {path: Header(path) for path in paths}
    command = [clang, "-x", "c++", "-std=c++20", "-fsyntax-only", "-fparse-all-comments", "-"]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=kiln"]
    command += [f"-I{root / directory}" for directory in INCLUDE_DIRECTORIES]
    source = "".join(f"#include <kiln/{path.name}>\n" for path in paths)
    dump = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
    # The dump has one JSON object for each `namespace kiln` block.
    while dump := dump.lstrip():
        node, end = json.JSONDecoder().raw_decode(dump)
        dump = dump[end:]
        if node["kind"] == "NamespaceDecl":
            header = headers[Path(node["loc"]["file"])]
            header.declarations += header.read_declarations(node)
    return [header for header in headers.values() if header.declarations]


def list_undocumented(declarations: list[Declaration]) -> Iterator[str]:
    for declaration in declarations:
        if declaration.kind not in VALUE_KINDS and not declaration.comment:
            yield f"{declaration.location}: {declaration.name} has no doc comment"
        yield from list_undocumented(declaration.members)


def format_value_table(values: list[Declaration], is_enum: bool) -> str:
    if is_enum and not any(value.comment for value in values):
        return "Values: " + ", ".join(f"`{value.signatures[0]}`" for value in values) + "."
    rows = [(f"`{value.signatures[0]}`", value.comment) for value in values]
    lines = ["| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {'Value' if is_enum else 'Field'} | Description |", "|---|---|", *lines])


def format_declaration(declaration: Declaration, heading: str) -> Iterator[str]:
    yield f"{heading} `{declaration.name}`"
    # test_docs.py compiles `cpp` blocks, and these are fragments.
    yield "\n".join(["```c++", *(f"{signature};" for signature in declaration.signatures), "```"])
    yield declaration.comment
    if values := [member for member in declaration.members if member.kind in VALUE_KINDS]:
        yield format_value_table(values, declaration.kind == "EnumDecl")
    for member in declaration.members:
        if member.kind not in VALUE_KINDS:
            yield from format_declaration(member, "####")


def format_page(headers: list[Header]) -> str:
    index = ["| Header | Declares |", "|---|---|"]
    blocks = []
    for header in headers:
        names = ", ".join(dict.fromkeys(f"`{declaration.name}`" for declaration in header.declarations))
        index.append(f"| [kiln/{header.path.name}](#kiln{header.path.stem}hpp) | {names} |")
        blocks += [f"## kiln/{header.path.name}", header.comment]
        for declaration in header.declarations:
            blocks += format_declaration(declaration, "###")
    return "\n\n".join(filter(None, [INTRODUCTION, "\n".join(index), *blocks])) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is stale or a doc comment is missing")
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--root", type=Path, default=ROOT, help="the source tree")
    arguments = parser.parse_args()
    headers = parse_headers(arguments.root.resolve(), arguments.clang)
    page, text = arguments.root / PAGE, format_page(headers)
    errors = [error for header in headers for error in list_undocumented(header.declarations)]
    if not arguments.check:
        page.write_text(text)
    elif not page.exists() or page.read_text() != text:
        errors.append(f"{PAGE} is stale; run scripts/{Path(__file__).name}")
    for error in errors:
        print(error, file=sys.stderr)
    sys.exit(1 if errors and arguments.check else 0)


if __name__ == "__main__":
    main()
