import os
from email.message import EmailMessage

import anyio
import psutil
import pytest

from duale_tui.documents.readers import ReadOptions, UnreadableError, document, formats, open_reader, package, reader
from duale_tui.documents.readers.parsers import read_file
from tests.documents.readers.files import archive, docx, odt, paragraph, pdf

REFUSED = {
    "deep.docx": (docx("<w:sdt>" * 300 + "</w:sdt>" * 300), "nested more than 200"),
    "deep.html": (b"<table><td>" * 300, "nested more than 200"),
    "deep.rtf": (b"{\\rtf1" + b"{" * 300, "nested more than 200"),
    "entities.odt": (archive({"content.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}), "XML entities"),
    "locked.odt": (archive({"META-INF/manifest.xml": "<encryption-data/>"}), "it is encrypted"),
    "locked.docx": (formats.OLE_SIGNATURE + bytes(100), "it is encrypted"),
    "cut.docx": (docx("")[:100], "it is damaged"),
    "wrong.xlsx": (b"\1\2\3", "not a spreadsheet"),
    "empty.odt": (odt(""), "it holds no text"),
    "empty.md": (b"\n", "it holds no text"),
    "long.txt": (b"a\n" * (document.MAX_LINES + 1), "1,000,000 lines"),
    "program": (b"\x7fELF\x00\x00\x00\x01", "it is not text"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_cause(read, name):
    content, reason = REFUSED[name]
    with pytest.raises(UnreadableError, match=reason):
        read(name, content)


def test_a_huge_file_or_a_pipe_is_refused_unopened(tmp_path):
    (tmp_path / "huge.txt").touch()
    os.truncate(tmp_path / "huge.txt", formats.MAX_TEXT_BYTES + 1)
    os.mkfifo(tmp_path / "pipe")
    for name, reason in {
        "huge.txt": "limit of 10 MB",
        "pipe": "not a regular file",
        "none": "cannot be opened",
    }.items():
        with pytest.raises(UnreadableError, match=reason):
            read_file(tmp_path / name, ReadOptions())


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx"])
def test_an_archive_that_unpacks_to_too_much_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(package, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(UnreadableError, match="unpacks to more than"):
        read(name, docx(paragraph("a" * 10_000)))


def test_emails_inside_emails_are_read_only_so_deep(read):
    inner = None
    for depth in reversed(range(8)):
        message = EmailMessage()
        message.set_content(f"Depth {depth}")
        if inner:
            message.add_attachment(inner)
        inner = message
    document = read("a.eml", inner.as_bytes())
    assert "Depth 5" in document.text
    assert "Depth 6" not in document.text
    assert document.unread[0].endswith("it is inside more than 5 emails")


def reading_processes():
    return [child for child in psutil.Process().children() if "documents.readers" in " ".join(child.cmdline())]


async def test_the_next_file_is_read_after_a_time_out_a_cancellation_or_a_crash(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / f"{name}.pdf").write_bytes(pdf([name]))
    others = reading_processes()
    async with open_reader(ReadOptions()) as files:
        with monkeypatch.context() as patch:
            patch.setattr(reader, "MAX_SECONDS", 0.000_01)
            with pytest.raises(UnreadableError, match="took more than"):
                await files.read(tmp_path / "first.pdf")
        with anyio.move_on_after(0.02):
            await files.read(tmp_path / "first.pdf")
        assert (await files.read(tmp_path / "second.pdf")).text == "second"
        (child,) = set(reading_processes()) - set(others)
        child.kill()
        with pytest.raises(UnreadableError, match="crashed"):
            await files.read(tmp_path / "first.pdf")
        assert (await files.read(tmp_path / "first.pdf")).text == "first"
    assert reading_processes() == others
