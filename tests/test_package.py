import ast
import builtins
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import duale_tui
from duale_tui.sdk.origin import BackendName

EXPORTED = """SDK AnswerMismatchError ApprovalRequest BusinessError Cost DualeAIAuthError DualeAIError DualeError
Executor OutcomeNotSeenError OutcomeUnknownError Problem ProblemError Quotation RefusedError Response RoutingPolicy
Source Status StorageError TaskFailedError TaskStoppedError ToolCall ToolCallOutcome ToolContext ToolError
UnconfirmedError Usage UsageError ask continue_conversation create_sdk current_tool_context tool"""
ALIASES = {"BusinessError": "ProblemError", "DualeAIError": "DualeError"}
HEAVY = {"anyio", "pydantic", "httpx", "textual", "rich", "sqlite3", "cryptography", "jsonschema_rs", "mcp"}


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def heavy_modules_after(code):
    return HEAVY & set(python(f"import sys; {code}; print(*sys.modules)").splitlines()[-1].split())


def test_the_exported_names_are_pinned_and_each_resolves():
    assert duale_tui.__all__ == EXPORTED.split()
    assert all(getattr(duale_tui, name).__name__ == ALIASES.get(name, name) for name in duale_tui.__all__)
    with pytest.raises(AttributeError):
        duale_tui.open_backends  # noqa: B018


def test_every_exported_error_is_in_one_tree():
    errors = [getattr(duale_tui, name) for name in duale_tui.__all__ if name.endswith("Error")]
    assert all(issubclass(error, duale_tui.DualeError) for error in errors)


def source_nodes(kind):
    package = Path(duale_tui.__file__).parent
    for path in package.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        yield from ((str(path.relative_to(package)), node) for node in nodes if isinstance(node, kind))


def test_every_error_that_we_define_is_in_that_tree():
    def stands_on_a_built_in_error(node):
        bases = [ast.unparse(base) for base in node.bases]
        return bases and all(isinstance(getattr(builtins, base, None), type) for base in bases) and "Error" in node.name

    roots = {node.name for _, node in source_nodes(ast.ClassDef) if stands_on_a_built_in_error(node)}
    # The other is raised by a package below the tree, and each of its callers turns it into an error of the tree.
    assert roots == {"DualeError", "UnusableSchemaError"}


def test_a_backends_name_is_compared_only_where_it_is_chosen_and_opened():
    comparing = {
        module
        for module, node in source_nodes(ast.Compare | ast.MatchValue)
        if any(getattr(part, "value", None) in get_args(BackendName) for part in ast.walk(node))
    }
    assert comparing == {"config/loading.py", "config/settings.py", "connect.py"}


def test_the_heavy_modules_are_ones_that_we_use():
    source = "".join(path.read_text() for path in Path(duale_tui.__file__).parent.rglob("*.py"))
    assert set(re.findall(r"(?m)^ *(?:import|from) (\w+)", source)) >= HEAVY


def test_importing_the_package_and_reading_arguments_load_nothing_heavy():
    assert heavy_modules_after("import duale_tui.cli as cli; cli.parse_arguments(['list'])") == set()


def test_a_headless_run_on_the_mock_loads_neither_the_screen_nor_the_network():
    loaded = heavy_modules_after("from duale_tui.cli import main; assert main(['run', 'Notice', '--pace', '0']) == 0")
    assert loaded & {"textual", "httpx", "cryptography", "mcp"} == set()


def test_the_examples_in_the_manual_run(monkeypatch):
    monkeypatch.setenv("DUALE_TUI_PACE", "0")
    examples = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/sdk.md").read_text(), re.S)
    branching, typed = map(python, examples)
    assert "price-schedule.md" in branching
    assert "Marrowfield" in typed
    assert typed.count("Review(") == 3
