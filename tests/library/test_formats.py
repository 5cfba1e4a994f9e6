import os

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from duale_tui.library import reader
from duale_tui.library.formats import LARGEST_TEXT, UnreadableError, read_markdown
from duale_tui.library.library import SAMPLE, open_library
from duale_tui.library.passages import LONGEST_PASSAGE, Passage, passages_of, title_of
from duale_tui.library.plain import plain_to_markdown
from tests.library.files import call, found, pdf, word_document, write

TYPED = """\
            Garden Rules
            Version 2

  1. Watering.

  Beds are watered before nine, except under rule 2
(b) or in a frost.

  2. Use of Tools. Tools go back to the shed,
     provided that:

     (a) they are clean; and

     (b) the shed is open.

Bonfires
--------

None before dusk.

*********************
*  4. No Warranty   *
*  --------------   *
*  Seeds may fail.  *
*********************
"""


def test_typed_headings_are_recognised_and_hard_wraps_undone():
    markdown = plain_to_markdown(TYPED)
    assert title_of(markdown) == "Garden Rules Version 2"
    assert passages_of(markdown) == [
        Passage("1. Watering", "Beds are watered before nine, except under rule 2 (b) or in a frost."),
        Passage(
            "2. Use of Tools",
            "Tools go back to the shed, provided that:\n(a) they are clean; and\n(b) the shed is open.",
        ),
        Passage("Bonfires", "None before dusk."),
        Passage("4. No Warranty", "Seeds may fail."),
    ]


def test_markdown_headings_nest_and_code_is_not_a_heading():
    markdown = (
        "---\ntags: x\n---\n# Guide\nIntro.\n## Set-up\n### Linux\n```sh\n# as root\n\nmake\n```\n\nUse\n---\nRun."
    )
    assert passages_of(markdown) == [
        Passage("Guide", "Intro."),
        Passage("Set-up › Linux", "```sh\n# as root\n\nmake\n```"),
        Passage("Use", "Run."),
    ]


def test_every_part_of_a_long_csv_has_the_header(tmp_path):
    write(tmp_path, {"stock.csv": "item;price\n" + "".join(f"bolt {n};1,50\n" for n in range(600))})
    parts = [passage.text.splitlines() for passage in passages_of(read_markdown(tmp_path / "stock.csv"))]
    assert len(parts) > 1
    assert {part[1] for part in parts} == {"item;price"}
    assert [row for part in parts for row in part[2:-1]] == [f"bolt {n};1,50" for n in range(600)]


def test_a_paragraph_with_no_end_is_cut_up_and_none_of_it_lost():
    passages = passages_of("word " * 3_000)
    assert max(len(passage.text) for passage in passages) <= LONGEST_PASSAGE
    assert sum(len(passage.text.split()) for passage in passages) == 3_000


@given(st.lists(st.sampled_from([*"\n\n #|>*-.:", "```", "===", "1. ", "2.1 ", "(a) ", "Title", "text "]), max_size=30))
def test_any_text_gives_passages_that_are_not_blank(pieces):
    text = "".join(pieces)
    assert all(passage.text.strip() for passage in [*passages_of(text), *passages_of(plain_to_markdown(text))])


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a.csv", "LICENCE-2.0"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_byte_order_mark_and_other_line_ends_read_the_same(tmp_path, name, newline):
    text = (SAMPLE / "price-schedule.md").read_text()
    write(tmp_path, {name: text, f"saved/{name}": "\ufeff" + text.replace("\n", newline)})
    assert read_markdown(tmp_path / "saved" / name) == read_markdown(tmp_path / name)


async def test_pdf_and_docx_are_read_and_bad_files_skipped_with_the_reason(tmp_path):
    lease = ["Lease", "1. Rent", "The tenant pays the rent on the first day of each month, by bank", "transfer."]
    files = {
        "lease.PDF": pdf(lease),
        "letter.pdf": pdf(["we write about the boiler."], ["and about the gutters."], password=""),
        "memo.docx": word_document("Memo", {"Parking": "Bicycles only."}, [["Bay", "Owner"], ["7", "Visitors"]]),
        "locked.pdf": pdf(lease, password="secret"),
        "scan.pdf": pdf([]),
        "cut.pdf": pdf(lease)[:200],
        "locked.docx": b"\xd0\xcf\x11\xe0" + bytes(100),
        "cut.docx": b"PK\x03\x04",
        "wide.txt": "text".encode("utf-16-le"),
        "empty.md": "\n",
        "huge.txt": "",
    }
    os.truncate(write(tmp_path, files) / "huge.txt", LARGEST_TEXT + 1)
    os.mkfifo(tmp_path / "pipe")
    async with open_library(tmp_path, data_dir=None) as library:
        assert await found(library, "transfer") == [("lease.PDF", "1. Rent")]
        assert await found(library, "gutters") == [("letter.pdf", "Page 2")]
        assert await found(library, "bicycles") == [("memo.docx", "Parking")]
        assert "| 7 | Visitors |" in (await call(library, "library_read", document="memo.docx")).output
        assert "it is encrypted" in (await call(library, "library_read", document="locked.pdf")).output
    assert {name: reason.partition(" (")[0] for name, reason in library.skipped} == {
        "locked.pdf": "it is encrypted",
        "scan.pdf": "it holds no text, and may be a scan",
        "cut.pdf": "it is damaged",
        "locked.docx": "it is encrypted, or in Word's old format",
        "cut.docx": "it is damaged",
        "wide.txt": "it is not UTF-8 text",
        "empty.md": "it holds no text",
        "huge.txt": "it is larger than the limit of 10 MB",
        "pipe": "it is not a regular file",
    }


async def test_a_file_that_takes_too_long_is_given_up_and_the_next_is_read(tmp_path, monkeypatch):
    write(tmp_path, {"a.pdf": pdf(["first"]), "b.pdf": pdf(["second"])})
    async with reader.open_reader() as files:
        with monkeypatch.context() as patch:
            patch.setattr(reader, "SECONDS_PER_FILE", 0.01)
            with pytest.raises(UnreadableError, match="took more than"):
                await files.read(tmp_path / "a.pdf")
        assert "second" in await files.read(tmp_path / "b.pdf")
        unpackers = [child for child in psutil.Process().children() if "unpacker" in " ".join(child.cmdline())]
    assert unpackers
    assert not any(child.is_running() for child in unpackers)
