"""From the terminal's bytes to keys and pastes."""

import random

import pytest
from textual import events

from duale_tui.ui.internals.keyboard import InputReader


def read(*chunks, gap=0.001):
    reader, now, messages = InputReader(), 10.0, []
    for chunk in chunks:
        now += gap
        messages += reader.feed(b"", now)
        messages += reader.feed(chunk if isinstance(chunk, bytes) else chunk.encode(), now)
    return [*messages, *reader.feed(b"", now + 5)]


def names(*chunks, **options):
    return [getattr(message, "key", None) or f"paste {message.text}" for message in read(*chunks, **options)]


def typed(*chunks):
    return "".join(message.character for message in read(*chunks))


@pytest.mark.parametrize("phrase", ["总结这合同", "请总结这份合同的要点。" * 200, "می\u200cخواهم", "👩\u200d💻"])
@pytest.mark.parametrize("key", [0, 13, 32])
def test_an_input_methods_phrase_arrives_at_any_length_however_it_is_split(phrase, key):
    sequence = f"\x1b[{key};;{':'.join(str(ord(character)) for character in phrase)}u"
    assert typed(sequence) == typed(sequence[:1], sequence[1:9], sequence[9:]) == phrase


@pytest.mark.parametrize(
    ("sent", "key"),
    [
        ("\x1b[1077;5u", "ctrl+t"),
        ("\x1b[1077::116;5u", "ctrl+t"),
        ("\x1b[1077:1045:116;6u", "ctrl+shift+t"),
        ("\x1b[960;5u", "ctrl+p"),  # Greek
        ("\x1b[1506;5u", "ctrl+g"),  # Hebrew
        ("\x1b[4322::116;5u", "ctrl+t"),  # Georgian, which only the terminal can place
        ("\x1b[121::116;5u", "ctrl+y"),  # on Dvorak the letter counts, not its place
        ("\x1b[116;133u", "ctrl+t"),  # with Num Lock
        ("\x1b[13;2u", "shift+enter"),
        ("\x1b[13u", "enter"),
        ("\x1b[27u", "escape"),
        ("\x1b[111:79;2;79u", "O"),
        ("\x1b[47:63;2;63u", "question_mark"),
        ("\x1b[1;5:1A", "ctrl+up"),
        ("\x1b", "escape"),
        ("\x1bOQ", "f2"),
        ("\x1b[5~", "pageup"),
    ],
)
def test_shortcuts_have_their_names_on_any_layout(sent, key):
    assert names(sent) == [key]


@pytest.mark.parametrize("sent", ["ы", "\x1b[1099;;1099u", "\x1b[1099::115;;1099u"])
def test_a_letter_is_itself_in_a_field_and_its_latin_key_as_a_command(sent):
    assert (typed(sent), names(sent)) == ("ы", ["s"])


def test_releases_and_lone_modifiers_are_no_keys():
    assert read("\x1b[97;1:3u\x1b[57441;2u\x1b[1;1:3A") == []


def test_a_byte_that_is_not_utf8_shows_as_a_replacement_and_a_split_character_is_whole():
    assert (typed(b"caf\xe9"), typed(b"\xe9t\xe9!"), typed(b"\xc3", b"\xa9")) == ("caf�", "�t�!", "é")


@pytest.mark.parametrize(("encoding", "text"), [("iso-8859-1", "café été"), ("koi8-r", "да"), ("cp1252", "5 €")])
def test_bytes_that_are_not_utf8_are_read_as_the_locale_says(monkeypatch, encoding, text):
    monkeypatch.setattr("locale.getencoding", lambda: encoding)
    assert typed(text.encode(encoding)) == typed(text.encode()) == text


def test_no_input_raises_or_keeps_the_next_key_out():
    parts = [b"\x1b", b"\x1b[", b"<", b";", b":", b"0", b"48;0;0;0;0t", b"9" * 30, b"55296", b"u", b"M", b"~", b"R"]
    parts += [b"\xe9", b"\xff", b"\r", b"\x1b[200~", b"\x1b[<0;1;1M", b"\x00", "²".encode()]
    chance = random.Random(1)
    for _ in range(1500):
        reader = InputReader()
        list(reader.feed(b"".join(chance.choices(parts, k=8)), 1))
        list(reader.feed(b"", 10))
        assert [key.key for key in reader.feed(b"x", 20)] == ["x"]


@pytest.mark.parametrize("ending", ["\r", "\n", "\r\n"])
def test_lines_that_arrive_together_are_one_paste(ending):
    text = f"one\ttab{ending}two{ending}{ending}three{ending}"
    assert names(text) == names(*text.splitlines(keepends=True)) == [f"paste {text}"]
    assert "enter" not in names(*text)


def test_a_line_and_its_enter_are_keys_however_fast_and_so_are_lines_typed_by_hand():
    assert names("\rn") == ["enter", "n"]
    assert names("hi\r") == ["h", "i", "enter"]
    assert names("a\r\x07s\r") == ["a", "enter", "ctrl+g", "s", "enter"]
    assert names(*"a\rb\r", gap=0.06) == ["a", "enter", "b", "enter"]


def test_a_bracketed_paste_is_whole_wherever_it_is_split_and_ends_if_its_bracket_is_lost():
    sent = "\x1b[200~a\x1b[2J\x1b[97u\rb\x1b[201~c"
    for at in range(1, len(sent)):
        assert names(sent[:at], sent[at:]) == ["paste a\x1b[2J\x1b[97u\rb", "c"]
    assert names("\x1b[200~lost") == ["paste lost"]


def test_a_path_that_arrives_at_once_is_a_paste_and_the_mouse_still_works():
    assert names("/a/my\\ notes.txt ") == ["paste /a/my\\ notes.txt "]
    assert [type(message) for message in read("\x1b[<0;3", ";4M\x1b[O")] == [events.MouseDown, events.AppBlur]
