"""The source's SQL runs on the least SQLite and Python that we support, which the suite may not be running on."""

import ast
import re
from pathlib import Path

import duale_tui

IS_SQL = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE|WHERE|VALUES|CREATE|ALTER|CONFLICT)\b")
NUMBERED_PARAMETER = r"\?\d"
"""Python 3.12.0 to 3.12.3 warn of one."""
AFTER_3_34 = r"\b(RETURNING|DROP COLUMN|MATERIALIZED|STRICT|ON CONFLICT DO|unixepoch)\b|->>"


def statements():
    for file in Path(duale_tui.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and IS_SQL.search(node.value):
                yield file.name, node.value


def test_no_statement_has_a_numbered_parameter_or_needs_a_newer_sqlite():
    found = list(statements())
    assert len(found) > 100
    assert [(name, sql) for name, sql in found if re.search(f"{NUMBERED_PARAMETER}|{AFTER_3_34}", sql)] == []
