"""Tests that need the real Tesseract are skipped without it. The others put a small program in its place."""

import io
import os
from base64 import b64encode
from email.message import EmailMessage

import pytest
from PIL import Image, ImageDraw, ImageFont

from duale_tui.documents.readers import Reader, ReadOptions, UnreadableError, ocr, open_reader
from duale_tui.documents.readers.parsers import read_file
from duale_tui.library.library import open_library
from tests.documents.readers.files import RELATIONSHIPS, docx, paragraph, pdf, picture, picture_at, text_at

LINES = ["The yearly fee is 7,250 euros,", "and the notice period is ninety days."]
FEES = picture(LINES)
SCANNED = picture_at(0, 0, 595, 842, picture(LINES, size=(1190, 1684)))
# Each code is 29 less than its letter's, and the font has no table that says so.
SHIFTED = "".join(chr(ord(letter) - 29) for letter in "The monthly rent is 1,450 euros")
NAMELESS_FONT = "<</Type/Font/Subtype/Type0/Encoding/Identity-H/DescendantFonts[<</Subtype/CIDFontType2/BaseFont/X>>]>>"


def mail_with_picture():
    message = EmailMessage()
    message.set_content('<p>Before</p><img src="cid:a"><p>After</p>', subtype="html")
    message.add_related(FEES, "image", "png", cid="<a>")
    return message.as_bytes()


DRAWING = f'<w:p><w:r><w:drawing><w:blip xmlns:r="{RELATIONSHIPS}" r:embed="media/a.png"/></w:drawing></w:r></w:p>'
PASTED = {
    "docx": docx(paragraph("Before") + DRAWING * 2 + paragraph("After"), media={"media/a.png": FEES}),
    "pdf": pdf(text_at(500, ["After"]) + text_at(700, ["Before"]) + picture_at(50, 580, 350, 80, FEES)),
    "rtf": rf"{{\rtf1 Before{{\*\shppict{{\pict\pngblip {FEES.hex()}}}}}\par After}}",
    "html": f'<p>Before<img src="data:image/png;base64,{b64encode(FEES).decode()}"><p>After',
    "eml": mail_with_picture(),
}


@pytest.fixture
def install(tmp_path, without_tesseract):
    """Put a program named tesseract on the path, which runs these shell commands for a picture."""

    def install(commands):
        languages = tmp_path / "languages"
        languages.mkdir(exist_ok=True)
        (languages / "eng").touch()
        program = tmp_path / "programs" / "tesseract"
        program.parent.mkdir(exist_ok=True)
        listing = f"echo 'Languages in \"{languages}\"'; cd '{languages}'; printf '%s\\n' *"
        program.write_text(
            f'#!/bin/sh\nPATH=/bin:/usr/bin\nif [ "$1" = --list-langs ]; then {listing}; else {commands}; fi'
        )
        program.chmod(0o755)

    return install


def words(text, box):
    """Return the command that prints one word as Tesseract does."""
    return "printf 'header\\n" + "\\t".join(map(str, [5, 1, 1, 1, 1, 1, *box, 96, text])) + "\\n'"


def recognised(document):
    return [" ".join(document.text[start:end].split()) for start, end in document.recognised]


def test_a_scanned_page_is_read_and_marked_as_recognised(read, with_tesseract):
    document = read("a.pdf", pdf(["Typed."], SCANNED))
    assert (recognised(document), document.unread) == ([" ".join(LINES)], ())
    assert document.place(*document.recognised[0]) == "page 2"
    assert not document.is_recognised(0, len("Typed."))


def test_a_photograph_that_lies_on_its_side_is_read(read, with_tesseract):
    assert " ".join(LINES) in recognised(read("a.jpg", picture(LINES * 3, (700, 340), turn=90, kind="JPEG")))[0]


@pytest.mark.parametrize(("height", "shown"), [(23, "is ~~ninety days~~ and"), (35, "is ninety days and")])
def test_a_line_through_scanned_words_is_a_strike_and_one_under_them_is_not(read, with_tesseract, height, shown):
    before, words, font = "The notice period is ", "ninety days", ImageFont.load_default(32)
    page = Image.open(io.BytesIO(picture([f"{before}{words} and no more.", *LINES], size=(800, 200))))
    left = 20 + font.getlength(before)
    ImageDraw.Draw(page).line([left, 20 + height, left + font.getlength(words), 20 + height], width=2)
    page.save(out := io.BytesIO(), "PNG")
    assert shown in read("a.png", out.getvalue()).text


@pytest.mark.parametrize("suffix", PASTED)
def test_a_pasted_picture_is_read_once_in_its_place(read, install, suffix):
    install(words("Inside", (0, 0, 9999, 9999)))
    document = read(f"a.{suffix}", PASTED[suffix])
    assert document.text.split("\n\n") == ["Before", "[Picture 1, read by OCR]", "Inside", "After"]
    assert (recognised(document), document.unread) == (["Inside"], ())


@pytest.mark.parametrize("suffix", PASTED)
def test_without_tesseract_a_pasted_picture_is_named_with_the_remedy(read, without_tesseract, suffix):
    document = read(f"a.{suffix}", PASTED[suffix])
    assert document.text.split("\n\n") == ["Before", "[Picture 1, not read]", "After"]
    assert document.unread == (f"picture 1 was not read: {ocr.NO_TESSERACT}",)


def test_an_attached_picture_that_the_message_does_not_show_is_named(read, without_tesseract):
    message = EmailMessage()
    message.set_content("See attached.")
    message.add_attachment(FEES, "image", "png", filename="bill.png", cid="<b>")
    assert read("a.eml", message.as_bytes()).unread[0].startswith("its attachment bill.png was not read")


def test_a_garbled_text_layer_is_never_passed_on(read, without_tesseract):
    page = f"BT /F2 10 Tf 50 700 Td <{SHIFTED.encode('utf-16-be').hex()}> Tj ET"
    document = read("a.pdf", pdf(["Sound."], page, extra=[NAMELESS_FONT]))
    assert document.text == "Sound."
    assert document.unread[0].startswith("page 2 was not read: its font does not say which letters")


def test_only_the_garbled_words_of_a_sound_page_are_replaced(read, install):
    install(words("Inside", (0, 0, 9999, 9999)))
    codes = SHIFTED.encode("utf-16-be").hex()
    page = (
        text_at(800, ["A sound sentence."] * 12)
        + f"BT /F2 10 Tf 50 300 Td <{codes}> Tj ET 52 300 3 7 re 60 300 3 7 re f"
    )
    text = read("a.pdf", pdf(page, extra=[NAMELESS_FONT])).text
    assert (text.count("A sound sentence."), "Inside" in text, "PRQWKO" in text) == (12, True, False)


async def test_a_page_whose_tesseract_was_killed_can_be_tried_again(install, tmp_path):
    install("kill -9 $$")
    (tmp_path / "a.pdf").write_bytes(pdf(SCANNED, ["Typed."]))
    async with open_reader(ReadOptions()) as reader:
        with pytest.raises(UnreadableError) as refusal:
            await reader.read(tmp_path / "a.pdf")
    assert refusal.value.is_passing


def test_text_that_another_program_recognised_is_used_and_marked(read, without_tesseract):
    document = read("a.pdf", pdf(f"{SCANNED} 3 Tr {text_at(818, ['The yearly fee'], x=10, size=16)}"))
    assert (recognised(document), document.unread) == (["The yearly fee"], ())


def test_a_page_that_was_mostly_lost_is_named(read, install):
    install(words("The", (40, 40, 300, 90)))
    assert read("a.png", FEES).unread == (f"page 1 was not read: {ocr.MOSTLY_LOST}",)


def test_a_page_that_one_mode_loses_is_read_in_another(read, install):
    install(f'case "$*" in *"psm 3"*) {words("Everything", (0, 0, 9999, 9999))};; esac')
    assert read("a.png", FEES).text == "Everything"


@pytest.mark.parametrize(
    ("commands", "reason"), [("exec sleep 60", "OCR ran out of time"), ("exit 1", "Tesseract failed")]
)
def test_a_page_that_stops_tesseract_loses_no_other(read, install, monkeypatch, commands, reason):
    install(commands)
    monkeypatch.setattr(ocr, "MAX_SECONDS", 0.05 if "sleep" in commands else 60)
    document = read("a.pdf", pdf(SCANNED, ["Typed."]))
    assert document.text == "Typed."
    assert reason in document.unread[0]


async def test_a_page_that_ran_out_of_time_is_read_at_the_next_indexing(install, tmp_path, monkeypatch):
    async def parse_here(reader, path, on_progress):
        return read_file(path, ReadOptions())

    monkeypatch.setattr(Reader, "_parse", parse_here)  # A child process would not see the shorter limit.
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.pdf").write_bytes(pdf(SCANNED, ["Typed."]))
    unread = []
    for commands, seconds in [("exec sleep 60", 0.05), (words("Inside", (0, 0, 9999, 9999)), 60)]:
        install(commands)
        monkeypatch.setattr(ocr, "MAX_SECONDS", seconds)
        async with open_library(tmp_path / "docs", data_dir=tmp_path / "data") as library:
            await library.refresh()
            await library.settled()
            unread += [document.unread for document in library.documents]
    assert [len(reasons) for reasons in unread] == [1, 0]


async def test_a_reader_can_be_told_to_leave_scans_unread(install, tmp_path):
    install(words("Inside", (0, 0, 9999, 9999)))
    (tmp_path / "a.pdf").write_bytes(pdf(SCANNED, ["Typed."]))
    async with open_reader(ReadOptions(uses_ocr=False)) as reader:
        assert (await reader.read(tmp_path / "a.pdf")).text == "Typed."
    assert ReadOptions(uses_ocr=False).fingerprint() != ReadOptions().fingerprint()


def test_a_language_that_is_not_installed_is_named(read, install):
    install("exit 1")
    with pytest.raises(UnreadableError, match="lacks the language deu"):
        read("a.png", FEES, ocr_languages=("eng", "deu"))


def test_kept_text_is_out_of_date_once_tesseract_or_a_language_is_installed(install, tmp_path):
    seen = [ReadOptions().fingerprint()]
    install("exit 1")
    seen.append(ReadOptions().fingerprint())
    (tmp_path / "languages" / "deu").touch()
    os.utime(tmp_path / "languages", (1, 1))
    assert len({*seen, ReadOptions().fingerprint(), ReadOptions(ocr_languages=("deu",)).fingerprint()}) == 4


async def test_a_reader_tells_of_each_scanned_page(install, tmp_path):
    install(words("Inside", (0, 0, 9999, 9999)))
    (tmp_path / "a.pdf").write_bytes(pdf(SCANNED, ["Typed."], SCANNED))
    told = []
    async with open_reader(ReadOptions()) as reader:
        document = await reader.read(tmp_path / "a.pdf", lambda *progress: told.append(progress))
    assert (told, recognised(document)) == ([(0, 3), (2, 3)], ["Inside", "Inside"])


@pytest.mark.parametrize(
    ("locale", "chosen"), [("de_DE.UTF-8", "eng+deu"), ("zh_TW", "eng+chi_sim+chi_tra"), ("C", "eng"), ("pl_PL", "eng")]
)
def test_of_many_languages_english_and_the_locales_are_chosen(monkeypatch, locale, chosen):
    installed = "chi_sim", "chi_sim_vert", "chi_tra", "deu", "deu_latf", "eng", "fra"
    monkeypatch.setattr(ReadOptions, "usable_languages", lambda _: installed)
    for name in ("LANGUAGE", "LC_ALL", "LC_MESSAGES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LANG", locale)
    assert "+".join(ReadOptions().chosen_languages()) == chosen
    assert f":{chosen}:" in ReadOptions().fingerprint()
    assert ReadOptions(ocr_languages=("fra",)).chosen_languages() == ("fra",)
