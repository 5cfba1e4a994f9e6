from datetime import date
from textwrap import dedent
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from duale_tui.sdk.errors import UsageError
from duale_tui.toolhost.tools import by_name, tool
from duale_tui.toolhost.toolset import load_tools


@pytest.fixture
def load(tmp_path):
    def load(source):
        path = tmp_path / "mine.py"
        path.write_text("from duale_tui.toolhost.tools import tool\n" + dedent(source))
        return load_tools(path)

    return load


class Line(BaseModel):
    due: date


def test_a_tool_is_still_its_function(pay):
    assert (pay(3), pay.__name__, pay.__doc__) == ("Paid 3", "pay", "Pay an invoice.")


def test_the_schema_has_only_the_members_that_the_service_accepts():
    @tool(timeout=5)
    def book(line: Line, json: Annotated[str, Field(description="A note")], _count: int = Field(1, ge=1)):
        """Book a line."""

    schema = dict(book.definition.parameters)
    assert list(schema.pop("$defs")) == ["Line"]
    assert schema == {
        "type": "object",
        "properties": {
            "line": {"$ref": "#/$defs/Line"},
            "json": {"type": "string", "description": "A note"},
            "_count": {"type": "integer", "default": 1, "minimum": 1},
        },
        "required": ["line", "json"],
        "additionalProperties": False,
    }
    assert book.definition.timeout_seconds == 5
    assert book.parameters.bind({"line": {"due": "2030-01-02"}, "json": "x"}) == {
        "line": Line(due=date(2030, 1, 2)),
        "json": "x",
        "_count": 1,
    }


def test_a_file_can_import_its_neighbours_and_name_types_defined_later(load, tmp_path, capsys):
    (tmp_path / "neighbouring_rates.py").write_text("RATE = 2")
    (rate,) = load('''
        import dataclasses, neighbouring_rates
        print("loading")
        @tool
        def rate(order: "Order") -> int:
            """Give the rate."""
            return neighbouring_rates.RATE
        alias = rate
        @dataclasses.dataclass
        class Order:
            size: "int"
    ''')
    assert rate(None) == 2
    assert "Order" in rate.definition.parameters["$defs"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def broken(:", "SyntaxError"),
        ("import not_installed_anywhere", "ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("@tool(True)\ndef a(): 'Do.'", "options by name"),
        ("@tool\ndef a(): pass", "no docstring"),
        (f"@tool\ndef a(): '{'x' * 1025}'", "the limit is 1,024"),
        ("@tool\ndef finish(): 'Do.'", "Built-in"),
        ("@tool\ndef context_grep(): 'Do.'", "Built-in"),
        ("@tool\ndef écho(): 'Do.'", "ASCII"),
        ("@tool(timeout=3601)\ndef a(): 'Do.'", "at most 3,600"),
        ("@tool(timeout=0)\ndef a(): 'Do.'", "above 0"),
        ("@tool\ndef a(x): 'Do.'", "x has no type"),
        ("@tool\ndef a(x: 'Absent'): 'Do.'", "Absent"),
        ("@tool\ndef a(*x: int): 'Do.'", "variadic"),
        ("@tool\ndef a(__x: int): 'Do.'", "two underscores"),
        ("@tool\ndef a(x: memoryview): 'Do.'", "no JSON form"),
        ("@tool\ndef a(): 'Do.'; yield", "yields"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_in_the_file_is_named_with_its_line(load, source, cause):
    with pytest.raises(UsageError, match=rf"mine\.py, line 2: .*{cause}"):
        load(source)


def test_a_missing_file_or_one_without_tools_is_refused(load, tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        load_tools(tmp_path / "absent.py")
    with pytest.raises(UsageError, match="has no Tools"):
        load("def plain(): pass")


def test_two_tools_cannot_share_a_name(pay):
    with pytest.raises(UsageError, match="already a Tool named pay"):
        by_name([pay, tool(pay.function)])


def test_an_unmarked_function_is_refused(pay):
    with pytest.raises(UsageError, match="pay is not a Tool"):
        by_name([pay.function])
