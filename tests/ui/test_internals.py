"""Textual's private names change without notice, so one package uses them and no other even reuses one."""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path

import duale_tui.ui

UI = Path(duale_tui.ui.__file__).parent
NAMED_TUPLE = {"_replace", "_make", "_asdict"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_"


def members(tree):
    """The private methods that some code defines, and the private attributes that it touches."""
    names = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for owner in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        names |= {node.name for node in owner.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    return set(filter(is_private, names))


@cache
def members_of(kind):
    module = ast.parse(Path(import_module(kind.__module__).__file__).read_text())
    [definition] = (node for node in module.body if isinstance(node, ast.ClassDef) and node.name == kind.__name__)
    return members(definition)


def textual_internals_in(file):
    tree = ast.parse(file.read_text())
    module = import_module(".".join(file.relative_to(UI.parents[1]).with_suffix("").parts))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module)
    paths = (f"{node.module}.{alias.name}" for node in imports for alias in node.names)
    found = {path for path in paths if path.startswith("textual.") and "._" in path}
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            for base in getattr(module, node.name).__mro__:
                if base.__module__.startswith("textual."):
                    found |= members(node) & members_of(base)
    foreign = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and is_private(node.attr))
    return found | {node.attr for node in foreign if ast.unparse(node.value) != "self"} - NAMED_TUPLE


def test_only_the_internals_package_uses_textuals_private_names():
    uses = {str(file.relative_to(UI)): names for file in UI.rglob("*.py") if (names := textual_internals_in(file))}
    assert {name: uses[name] for name in uses if not name.startswith("internals/")} == {}
    assert uses.keys() == {
        "internals/app.py",
        "internals/compositor.py",
        "internals/screen.py",
        "internals/keyboard.py",
    }
