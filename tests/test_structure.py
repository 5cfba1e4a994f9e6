"""The shape of the source, beyond what the import rules in pyproject.toml can say."""

import graphlib
import re
from pathlib import Path
from typing import get_args

import grimp
import pytest

from duale_tui import connect
from duale_tui.cli import arguments
from duale_tui.sdk import backend
from duale_tui.sdk.origin import BackendName
from duale_tui.ui.dialogs import profile_choices

ROOT = Path(__file__).parents[1]


def test_no_module_imports_itself_in_a_circle():
    graph = grimp.build_graph("duale_tui", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules)


TABLES_OF_BACKENDS = {
    "sdk/backend.py": backend._CAPABILITIES,
    "connect.py": connect._BACKEND_MODULES,
    "cli/arguments.py": arguments._SETTINGS["backend"]["choices"],  # which must not import pydantic
    "ui/dialogs/profile_choices.py names": profile_choices.BACKEND_NAMES,
    "ui/dialogs/profile_choices.py notes": profile_choices._BACKEND_NOTES,
}


@pytest.mark.parametrize("table", TABLES_OF_BACKENDS)
def test_every_backend_has_a_row_in_each_table(table):
    assert set(TABLES_OF_BACKENDS[table]) == set(get_args(BackendName))


def test_every_file_that_the_architecture_names_exists():
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())) - {"duale_tui/"}
    paths = [
        f"/{path}/" if path.is_dir() else f"/{path}"
        for top in ("duale_tui", "tests")
        for path in (ROOT / top).rglob("*")
    ]
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []
