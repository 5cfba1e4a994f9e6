"""Fitting text to a width."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from duale_tui.ui.text.runs import wrap_text, wrap_to_box


@pytest.mark.parametrize(
    ("text", "max_rows", "rows"),
    [
        ("", None, [""]),
        ("one two three four", None, ["one two", "three four"]),
        ("one two three four", 2, ["one two", "three four"]),
        ("one two three four five", 2, ["one two", "three fou…"]),
        ("契約は九十日で終了する", None, ["契約は九十", "日で終了す", "る"]),
    ],
)
def test_text_breaks_between_words_and_says_when_some_is_left_out(text, max_rows, rows):
    assert list(wrap_text(text, 10, max_rows)) == rows


@given(st.text("ab 契é", max_size=60), st.integers(2, 12), st.integers(1, 4))
def test_a_box_has_its_exact_size_and_loses_nothing_unmarked(text, width, height):
    rows = wrap_to_box(text, width, height)
    assert [cell_len(row) for row in rows] == [width] * height
    assert "…" in rows[-1] or "".join(rows).replace(" ", "") == text.replace(" ", "")
