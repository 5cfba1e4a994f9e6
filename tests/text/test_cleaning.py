import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duale_tui.text.cleaning import StreamCleaner, clean, one_line, well_formed

MARK = "\ufeff" + "\ufe00\U000e0100\ufe0f" * 600
awkward = st.text(st.sampled_from("a \n\r\x1b[\x07\x9b\u202e\ufeff\ufe0f\U000e0100⚠"), max_size=6)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2J", "␛[2J"),
        ("\x1b]0;title\x07", "␛]0;title␇"),
        ("\x9b31m\x7f", "\ufffd31m␡"),
        ("a\r\nb\tc\u2028d", "a\nb\tc\nd"),
        ("invoice\u202efdp.exe", "invoicefdp.exe"),
        ("bad\udcff", "bad\ufffd"),
        ("Done." + MARK, "Done."),
        ("契約 ⚠️ 👩‍💻 é [/INST]", "契約 ⚠️ 👩‍💻 é [/INST]"),
    ],
    ids=lambda text: ascii(text)[:20],
)
def test_what_a_terminal_would_act_on_is_made_harmless(text, shown):
    assert clean(text) == shown


def test_no_control_character_but_tab_and_newline_survives():
    left = {letter for letter in clean("".join(map(chr, range(0x10000)))) if unicodedata.category(letter) in "Cc Cs"}
    assert left == {"\t", "\n"}


@given(st.lists(awkward, max_size=8))
def test_any_chunking_gives_the_same_as_the_whole(pieces):
    assert "".join(map(StreamCleaner().feed, pieces)) == clean("".join(pieces))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("\n  two\n\tlines ", "two lines"),
        ("exactly 10", "exactly 10"),
        ("more than ten", "more than…"),
        ("a" + " " * 100 + "b", "a…"),
        ("a" + "\n" * 100, "a"),
        ("Done." + MARK, "Done."),
    ],
    ids=lambda text: ascii(text)[:20],
)
def test_a_line_has_an_ellipsis_only_if_something_was_left_out(text, line):
    assert one_line(text, 10) == line


def test_half_a_pair_is_replaced_wherever_it_is_in_json_and_nothing_else_is():
    assert well_formed({"a\ud800": ["😀\udc80\0", 1, None]}) == {"a\ufffd": ["😀\ufffd\0", 1, None]}
