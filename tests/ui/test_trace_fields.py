"""Arguments and results as readable rows, and the outline with model turns hidden."""

import json
import random

import pytest
from rich.cells import cell_len

from duale_tui.harness.limits import clipped
from duale_tui.ui.executors.detail import argument_lines
from duale_tui.ui.executors.fields import text_rows, value_rows, with_json_read


def lines_of(rows):
    return ["".join(run.text for run in row).rstrip() for row in rows]


def shown(result, width=40):
    return lines_of(value_rows(with_json_read(result), width))


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (
            '{"a": {"b": [1, 2], "c": null}, "d": [], "e": 12.50}',
            ["a:", "  b: 1, 2", "  c: null", "d: (none)", "e: 12.50"],
        ),
        (
            '{"matches": [{"document": "a.md", "excerpt": "One.\\nTwo."}]}',
            ["matches:", "  1. document: a.md", "     excerpt:", "       One.", "       Two."],
        ),
        (
            '{"columns": ["name", "sum"], "rows": [["東京", 9], ["Acme", 1200]]}',
            ["rows:", "  name   sum", "  ────  ────", "  東京     9", "  Acme  1200"],
        ),
        (
            '{"columns": [{"name": "n", "type": "REAL"}], "rows": [[1]]}',
            ["rows:", "  1. n: 1", "columns:", "  1. name: n", "     type: REAL"],
        ),
        ('{"columns": ["n", "n"], "rows": [[1, 2]]}', ["columns: n, n", "rows:", "  1. 1, 2"]),
        ('It is mild.\n{\n "degrees": 18\n}\nBye', ["It is mild.", "degrees: 18", "Bye"]),
        (json.dumps({"text": json.dumps({"id": 7})}), ["text:", "  id: 7"]),
        ('["a, b", "c"]', ["• a, b", "• c"]),
        ("[1] is a footnote", ["[1] is a footnote"]),
        ('{"broken": ', ['{"broken":']),
        ('{"k\\u001b": "\\u001b[2J[b]"}', ["k␛: ␛[2J[b]"]),
    ],
)
def test_a_result_is_drawn_as_fields(result, expected):
    assert shown(result) == expected


def test_a_table_that_does_not_fit_becomes_records_and_loses_nothing():
    result = json.dumps({"columns": ["first", "second"], "rows": [["x" * 20, "y" * 20]] * 2})
    assert shown(result)[:3] == ["rows:", "  1. first: " + "x" * 20, "     second: " + "y" * 20]


def test_json_that_the_trace_cut_short_is_still_drawn_as_fields():
    result = clipped(json.dumps({"id": 1, "text": "abcdefgh"}), 22)
    assert shown(result, 60) == ["id: 1", "text: abc", "[7 more characters were left out.]"]


@pytest.mark.parametrize("depth", [30, 900, 20_000])
def test_deep_nesting_is_shown_all_the_same(depth):
    assert "7" in "".join(shown("[" * depth + "7" + "]" * depth, 100))


def test_an_argument_that_holds_json_is_shown_as_the_text_it_is():
    assert [line.plain for line in argument_lines({"body": '{"a": 1, "a": 2}'}, 600)] == ['body: {"a": 1, "a": 2}']


def test_wrapping_keeps_every_character_within_the_width():
    chance = random.Random(1)
    for _ in range(300):
        text, width = "".join(chance.choices("abc  東😀\n", k=chance.randrange(120))), chance.randrange(8, 30)
        lines = lines_of(text_rows(text, width))
        assert max(map(cell_len, lines)) <= width
        assert "".join("".join(lines).split()) == "".join(text.split())
