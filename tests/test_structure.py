"""The shape of the source, beyond what the import rules in pyproject.toml can say."""

import graphlib
import re
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def test_no_module_imports_itself_in_a_circle():
    graph = grimp.build_graph("duale_tui", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules)


def test_every_file_that_the_architecture_names_exists():
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())) - {"duale_tui/"}
    paths = [
        f"/{path}/" if path.is_dir() else f"/{path}"
        for top in ("duale_tui", "tests")
        for path in (ROOT / top).rglob("*")
    ]
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []
