"""What holds for every format: no visible character is lost, and no damage gets past `UnreadableError`."""

import html
import io
import random
import re
import zipfile
from contextlib import suppress
from email.message import EmailMessage
from unicodedata import normalize

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from duale_tui.documents.readers import ReadOptions, UnreadableError, open_reader
from tests.documents.readers.files import archive, docx, ods, odt, paragraph, pdf, pptx, shape, word_table, xlsx
from tests.documents.readers.test_docx import NUMBERING, item


def as_docx(a, b, c, d):
    nested = word_table([[paragraph(c), paragraph(d)]])
    body = paragraph(a, '<w:pStyle w:val="H1"/>') + word_table([[item(b, 1), nested]])
    return docx(body, numbering=NUMBERING)


def as_marked_up(form):
    return lambda *texts: form.format(*(html.escape(text) for text in texts))


def as_odt(*texts):
    cell = "<table-cell><p>{}</p></table-cell>"
    form = f"<h>{{}}</h><list><list-item><p>{{}}</p></list-item></list><table><table-row>{cell * 2}</table-row></table>"
    return odt(as_marked_up(form)(*texts))


def as_rtf(*texts):
    units = (memoryview(text.encode("utf-16-le")).cast("h") for text in texts)
    a, b, c, d = ("".join(f"\\u{unit}?" for unit in each) for each in units)
    return f"{{\\rtf1\\outlinelevel0 {a}\\par\\pard {b}\\par\\intbl {c}\\cell {d}\\cell\\row}}".encode()


def as_email(a, b, c, d):
    message = EmailMessage()
    message["Subject"], message["To"], message["Date"] = "Hello", "A <a@example.com>", "Mon, 1 Jan 2024 10:00:00 +0000"
    message.set_content(f"{a}\n{b}")
    message.add_attachment(xlsx(S=[[c, d]]), "application", "octet-stream", filename="a.xlsx")
    message.set_boundary("boundary")
    return message.as_bytes()


WRITERS = {
    "docx": as_docx,
    "odt": as_odt,
    "rtf": as_rtf,
    "eml": as_email,
    "pptx": lambda a, b, c, d: pptx(shape(a, "title") + shape(b), f"<grpSp>{shape(d)}</grpSp>", notes=c),
    "html": lambda *texts: as_marked_up("<h2>{}</h2><ol><li>{}</ol><table><td>{}<td><pre>{}")(*texts).encode("utf-16"),
    "xlsx": lambda a, b, c, d: xlsx(S=[[a], [], [b, c], [d]]),
    "ods": lambda a, b, c, d: ods([[a], [b, c], [d]]),
    "pdf": lambda a, b, c, d: pdf([a, b], [c, d]),
    "txt": lambda *texts: "\n".join(texts).encode("utf-8-sig"),
    "csv": lambda *texts: "\n".join(texts).encode("utf-8-sig"),
}
PIECES = [*"aZ7é€ .-#|>*<&\\`{}", "word ", "1.2 ", "(a) ", "```", "TITLE ", "A long clause goes on and on. " * 2]
TEXTS = st.lists(st.sampled_from([*PIECES, "語", "😀"]), max_size=6).map("".join)


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=settings.default.max_examples // 4, suppress_health_check=list(HealthCheck))
@given(texts=st.tuples(TEXTS, TEXTS, TEXTS, TEXTS))
def test_every_visible_character_reaches_the_text_in_order(read, suffix, texts):
    texts = [f"{label} {text} end" for label, text in zip(["One", "Two", "Three", "Four"], texts, strict=True)]
    if suffix == "pdf":  # Its standard font has only these characters, and the page is only so wide.
        texts = [text.encode("cp1252", "ignore").decode("cp1252")[:80] + "." for text in texts]
    found = iter(read(f"a.{suffix}", WRITERS[suffix](*texts)).text)
    assert all(character in found for character in normalize("NFC", "".join("".join(texts).split())))


def damaged(content, chance):
    """Cut, overwrite, repeat or drop some bytes. In an archive this mostly hits a part, since a checksum hides it."""
    if content.startswith(b"PK") and chance.random() < 0.8:
        with zipfile.ZipFile(io.BytesIO(content)) as packed:
            members = {name: packed.read(name) for name in packed.namelist()}
        name = chance.choice(list(members))
        return archive({**members, name: damaged(members[name], chance)})
    for _ in range(chance.randint(1, 4)):
        values = [match.span() for match in re.finditer(rb'(?<==")[^"]*|\d+|<[^<>]+/>', content)]
        if values and chance.random() < 0.6:  # A wrong value leaves the syntax whole, and so gets further.
            start, end = chance.choice(values)
            other = content[slice(*chance.choice(values))]
            new = chance.choice([b"", b"0", b"-1", b"99999999999", b"1000000", b"x", other])
        else:
            start = chance.randint(0, len(content))
            end = start + chance.choice([0, 1, 20, len(content)])
            new = chance.choice([b"", chance.randbytes(3), content[start:end] * 3])
        content = content[:start] + new + content[end:]
    return content


SAMPLE = ("Terms", "The rent is 1,200 a month.", "Bay", "7")
NATIVE = ("pdf", "xlsx", "ods", "eml")


@pytest.mark.parametrize("suffix", [suffix for suffix in [*WRITERS, "md", "json"] if suffix not in NATIVE])
def test_a_damaged_file_is_read_or_refused(read, suffix):
    whole, chance = WRITERS.get(suffix, WRITERS["html"])(*SAMPLE), random.Random(1)
    for _ in range(60):
        with suppress(UnreadableError):
            assert read(f"a.{suffix}", damaged(whole, chance)).text.strip()


async def test_a_damaged_file_for_native_code_is_read_or_refused_and_the_next_is_read(tmp_path):
    chance = random.Random(1)
    async with open_reader(ReadOptions()) as reader:
        for suffix in NATIVE:
            path, whole = tmp_path / f"a.{suffix}", WRITERS[suffix](*SAMPLE)
            for _ in range(30):
                path.write_bytes(damaged(whole, chance))
                with suppress(UnreadableError):
                    assert (await reader.read(path)).text.strip()
            path.write_bytes(whole)
            assert "1,200" in (await reader.read(path)).text
