import pytest
from rich.cells import cell_len

from .drawing import drawn, rows_of, streamed, styled

PRICES = """\
| Item | Price | Note |
|:--|--:|:-:|
| Steel **bolts** | 12.50 | rises every year in January |
| 契約 | 1,200 | no |
"""


def links(text):
    return {run.url for row in rows_of(streamed(text)) for run in row if run.url}


def test_lists_hang_nest_and_keep_their_gaps():
    text = "9. one two three four five\n   - inner\n     - most\n9. [x] done\n\n- [ ] loose\n\n- last"
    assert drawn(text, 20) == [
        "9. one two three",
        "   four five",
        "   • inner",
        "     ◦ most",
        "10. ✓ done",
        "",
        "☐ loose",
        "",
        "• last",
    ]


def test_headings_quotes_and_rules_are_marked_without_colour():
    text = "# One\n## Two\n### Three\n> a\n>\n> b\n***"
    assert drawn(text, 8) == ["One", "━━━", "Two", "───", "Three", "", "▌ a", "▌", "▌ b", "", "────────"]


def test_a_table_is_as_wide_as_its_content_and_aligned():
    assert drawn(PRICES) == [
        "Item        │ Price │            Note",
        "━━━━━━━━━━━━┿━━━━━━━┿━━━━━━━━━━━━━━━━━━━━━━━━━━━━",
        "Steel bolts │ 12.50 │ rises every year in January",
        "契約        │ 1,200 │             no",
    ]


def test_a_squeezed_table_wraps_its_longest_column_and_rules_its_rows():
    assert drawn(PRICES, 36)[2:] == [
        "Steel bolts │ 12.50 │  rises every",
        "            │       │    year in",
        "            │       │    January",
        "────────────┼───────┼───────────────",
        "契約        │ 1,200 │       no",
    ]


def test_a_table_too_wide_for_its_words_becomes_records():
    assert drawn(PRICES, 20)[-4:] == ["─" * 20, "Item   契約", "Price  1,200", "Note   no"]


def test_columns_line_up_with_a_wider_cell_far_below():
    rows = drawn("n | square\n-|-\n" + "".join(f"{n} | {n * n}\n" for n in range(1001)) + "\nx | y\n-|-")
    assert {row.index("│") for row in rows[2:1003]} == {len("1000 ")}
    assert rows[-2] == "x │ y"


def test_excess_cells_stay_in_the_last_column():
    assert drawn("a | b\n-|-\n1 | 2 | 3")[-1] == "1 │ 2 | 3"


def test_code_keeps_tab_stops_and_marks_wrapped_lines():
    assert drawn("```make\na:\tb\n\tone two three four\n```", 22) == [
        "│ make",
        "│ a:  b",
        "│     one two three",
        "┆       four",
    ]


@pytest.mark.parametrize(("info", "keyword"), [("python", "def"), ("PY title=x", "def"), ("nonesuch", ""), ("", "")])
def test_fences_are_highlighted_by_their_language(info, keyword):
    assert styled(f"```{info}\ndef f(): ...\n```", "keyword") == keyword


def test_long_code_is_not_cut_inside_a_docstring():
    function = 'def f():\n    """Return\n\n' + "    if not\n\n" * 20 + '    """\n'
    assert styled("```python\n" + function * 30, "keyword") == "def" * 30


def test_a_structured_answer_is_code_rather_than_markdown():
    text = '{\n  "a": "*b*"\n}\n```\n# c'
    assert drawn(text, language="json") == text.split("\n")
    assert styled(text, "string", language="json") == '"*b*"'


@pytest.mark.parametrize(
    "text",
    [
        "[/INST] x [/ [id=7,state=CLOSED]",
        "a <script>b</script> <!-- c -->",
        "<ul>\n  <li>*a*</li>\n</ul>",
    ],
)
def test_html_and_brackets_show_as_typed(text):
    assert drawn(text) == text.split("\n")


def test_control_characters_are_harmless_when_split_or_spelled_as_entities():
    rows = rows_of(streamed("a\x1b", "]0;t\x07 &#x202E;&#13;b [c](https://x.example/%1B)"))
    assert "".join(run.text for run in rows[0]) == "a␛]0;t␇ b c (https://x.example/%1B)"


def test_a_link_shows_its_address_once():
    text = "[bank.example](https://evil.example) <https://a.example> https://b.example/__c__"
    assert drawn(text, 90) == ["bank.example (https://evil.example) https://a.example https://b.example/__c__"]
    assert links("[a](https://a.example) ![b](http://b.example) https://c.example") == {
        "https://a.example",
        "http://b.example",
        "https://c.example",
    }


@pytest.mark.parametrize("address", ["file:///etc/hosts", "javascript:alert(1)", "mailto:a@b.example", "README.md"])
def test_other_addresses_are_shown_but_inert(address):
    text = f"[a]({address}) {address}"
    assert drawn(text)[0].count(address) == 2
    assert links(text) == set()


def test_wrapping_keeps_wide_characters_and_emoji_whole():
    rows = drawn("契約⚠️👩‍💻e\u0301" * 12, 7)
    assert max(map(cell_len, rows)) <= 7
    assert [sum(row.count(whole) for row in rows) for whole in ("⚠️", "👩‍💻", "e\u0301")] == [12, 12, 12]
