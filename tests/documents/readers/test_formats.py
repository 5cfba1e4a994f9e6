import datetime as dt
import io
from email.message import EmailMessage

import pytest
import xlsxwriter

from duale_tui.documents.readers import Document
from duale_tui.documents.readers.ocr import NO_TESSERACT
from tests.documents.readers.files import SCAN, odt, pdf, pptx, shape, xlsx


def blocks(document):
    return document.text.split("\n\n")


def place_of(document, words):
    start = document.text.index(words)
    return document.place(start, start + len(words))


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a.csv", "a.py", "LICENCE-2.0"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("cp1252", "\n")])
def test_text_reads_the_same_however_it_was_saved(read, name, encoding, newline):
    text = "Invoice\n\n£500 is due at the café.\nThank you.\n"
    document = read(name, text.replace("\n", newline).encode(encoding))
    assert document == read(name, text)
    assert (place_of(document, "£500"), place_of(document, "café.\nThank")) == ("line 3", "lines 3–4")


@pytest.mark.parametrize("text", ["item,price\na,€5\nb,€7\n", "a;b\n1;±2°\n"])
def test_short_utf8_is_never_taken_for_a_legacy_encoding(read, text):
    assert read("a.txt", text).text == text


def test_another_legacy_encoding_is_read_once_the_setting_names_it(read):
    content = "契約は、両者が署名した日から有効です。".encode("shift_jis")
    assert read("a.txt", content, text_encoding="shift_jis").text.startswith("契約")


@pytest.mark.parametrize(("text", "codec"), [("Договор вступает в силу.", "cp1251"), ("名称,金额", "gbk")])
def test_text_that_the_wrong_legacy_encoding_garbles_is_named(read, text, codec):
    assert "text_encoding" in read("a.txt", text.encode(codec)).unread[0]


def test_western_text_with_many_accents_is_not_called_garbled(read):
    assert read("a.txt", "«Été» créée…» Päätös, informação ———— “É”".encode("cp1252")).unread == ()


def test_characters_that_were_lost_in_decoding_are_named(read):
    assert "text_encoding" in read("a.txt", "Caf\ufffd").unread[0]


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-2022-jp", "iso2022_jp", "契約の解約"),
        ("Shift_JIS", "cp932", "①契約"),
        ("gb2312", "gbk", "朱镕基"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("us-ascii", "cp1252", "€5"),
        ("iso-8859-1", "utf-8", "café"),
        ("utf-7", "utf-7", "£5"),
        ("nonsense", "cp1252", "café"),
    ],
)
def test_a_declared_charset_is_read_as_browsers_read_it(read, label, codec, text):
    assert read("a.html", f"<meta charset={label}>".encode() + text.encode(codec)).text == text
    assert read("a.eml", f"Content-Type: text/plain; charset={label}\n\n".encode() + text.encode(codec)).text == text


def test_html_in_markdown_becomes_text_on_the_same_lines_and_code_is_left_alone(read):
    code = "`<b>`\n```html\n<p>&amp;</p>\n```\n"
    source = f'<h2 align="center">R&amp;D</h2>\n<!-- a\nnote -->\n<b>Hi</b> <your name>,<br>if a <b and c> d\n{code}'
    assert read("a.md", source).text == f"## R&D\n\n\nHi <your name>, if a <b and c> d\n{code}"


def test_a_listing_cannot_close_its_own_fence_and_json_escapes_are_undone(read):
    assert read("a.py", "'''\n```\n'''").text == "````py\n'''\n```\n'''\n````"
    document = read("a.json", r'["caf\u00e9", "\\u00e9", "\u000a"]')
    assert document.text.splitlines()[1] == r'["café", "\\u00e9", "\u000a"]'


def test_a_web_page_is_what_a_browser_shows(read):
    document = read(
        "a.html",
        """<meta charset="windows-1251"><title>Terms</title><style>p {}</style><script>no("<p>")</script>
        <h1>Условия поставки</h1><ol start=3><li><p>one<ol type=a><li>t<b>w</b>o</ol></ol><pre> x\n  y</pre>
        <table><tr><td rowspan=2>a<td>b<tr><td>c</table>end""".encode("cp1251"),
    )
    table = "| a | b |\n| --- | --- |\n|  | c |"
    assert blocks(document) == ["# Условия поставки", "3. one", "  a. two", "```\n x\n  y\n```", table, "end"]
    assert document.title == "Terms"


def test_a_spreadsheet_has_a_table_under_each_sheet(read):
    rows = [["Price list"], ["Item", "Price", "From"], ["Bolt", 0.1 + 0.2, dt.date(2024, 3, 1)], ["007", 12]]
    document = read("a.xlsx", xlsx(Empty=[], Prices=rows))
    table = "| Item | Price | From |\n| --- | --- | --- |\n| Bolt | 0.3 | 2024-03-01 |\n| 007 | 12 |  |"
    assert blocks(document) == ["## Prices", "Price list", table]
    assert place_of(document, "Bolt") == "sheet Prices"


def test_a_sheets_comments_and_text_boxes_are_read_and_its_errors_named(read):
    with xlsxwriter.Workbook(out := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("S")
        sheet.write_formula("A1", "=1/0", value="#DIV/0!")
        sheet.write_comment("A1", "Ask Ann")
        sheet.insert_textbox("C3", "Draft")
    document = read("a.xlsx", out.getvalue())
    assert blocks(document) == ["## S", "Draft", "Comment on A1: Ask Ann"]
    assert document.unread == ("in sheet S, cells with an error or an uncalculated formula are read as empty (A1)",)


def test_slides_come_in_order_with_their_groups_tables_and_notes(read):
    table = f"<tbl><tr><tc>{shape('a')}</tc><tc>{shape('b')}</tc></tr></tbl>"
    first = f"<grpSp><grpSp>{shape('Deep')}</grpSp></grpSp>{shape('Plan', 'title')}"
    document = read("a.pptx", pptx(first, table, "<pic/>", notes="Smile"))
    assert blocks(document)[:5] == [
        "## Plan",
        "Deep",
        "Speaker's notes: Smile",
        "## Slide 2",
        "| a | b |\n| --- | --- |",
    ]
    assert (place_of(document, "| a"), document.unread) == (
        "slide 2",
        ("picture 1 was not read: it is not stored in the file",),
    )


def test_opendocument_text_keeps_numbers_and_notes_and_drops_deletions(read):
    styles = """<list-style name="L"><n level="1" num-format="1" num-suffix="."/>
    <n level="2" num-format="1" display-levels="2"/></list-style>"""
    body = """<tracked-changes><deletion><p>gone</p></deletion></tracked-changes><h outline-level="1">Terms</h>
    <list style-name="L"><list-item><p>Rent</p><list><list-item>
    <p>Due<s/><span>now</span><note><note-citation>1</note-citation><note-body><p>Net.</p></note-body></note>.</p>
    </list-item></list></list-item></list>
    <list style-name="L" continue-numbering="true"><list-item><p>Keys</p></list-item></list>"""
    document = read("a.odt", odt(body, styles))
    assert blocks(document) == [
        "## Terms",
        "1. Rent",
        "1.1 Due now[^1].",
        "[^1]: Net.",
        "2. Keys",
    ]


def test_rtf_keeps_numbers_notes_and_tables(read):
    source = r"""{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}{\f1\fcharset204 Arial;}}{\*\unknown no}{\footer Draft}
\pard\outlinelevel0 Terms\par\pard{\listtext 1.1\tab}Caf\'e9 {\f1\'e4\'e0}
 \u8364? \{due\}{\footnote Net.}\par
\pard\intbl a\cell b\cell\row}"""
    assert blocks(read("a.rtf", source)) == [
        *["## Terms", "1.1 Café да € {due}[^1]", "[^1]: Net.", "| a | b |\n| --- | --- |"],
        *["# Headers and footers", "Draft"],
    ]


def test_struck_out_text_is_marked(read):
    style = '<style name="S"><text-properties text-line-through-style="solid"/></style>'
    assert read("a.odt", odt('<p>is <span style-name="S">not</span> due</p>', style)).text == "is ~~not~~ due"
    assert read("a.rtf", r"{\rtf1 is {\strike no}\strike t\strike0  due}").text == "is ~~not~~ due"
    assert read("a.html", "is <del>not</del> due").text == "is ~~not~~ due"


def test_a_raised_digit_does_not_join_the_number_before_it(read):
    style = '<style name="R"><text-properties text-position="super 58%"/></style>'
    body = '<p>500<span style-name="R">2</span> on the 1<span style-name="R">st</span></p>'
    assert read("a.odt", odt(body, style)).text == "500^2 on the 1st"
    assert read("a.rtf", r"{\rtf1 500{\super 2} on the 1\super st\nosupersub 3}").text == "500^2 on the 1st3"
    assert read("a.rtf", r"{\rtf1 500\up6 2\up0 3}").text == "500^2 3"


def test_a_header_that_breaks_the_standard_is_shown_as_it_is(read):
    date = "Date: Mon, 1 Jan 99999999999 10:00:00 +0000"
    assert blocks(read("a.eml", f"{date}\n\nHello")) == [date, "Hello"]


def test_an_emails_attachments_are_read_or_named(read, without_tesseract):
    message = EmailMessage()
    message["Subject"], message["From"] = "Café lease", "Ann <ann@example.com>"
    message.set_content("See attached.")
    message.add_alternative("<p>See <b>attached</b>.</p>", subtype="html")
    for name, content in {"lease.pdf": pdf(["Rent."], SCAN, ["Keys."]), "photos.zip": b"PK"}.items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    document = read("a.eml", message.as_bytes())
    assert blocks(document) == [
        *["# Café lease", "From: Ann <ann@example.com>", "See attached."],
        *["# Attachment: lease.pdf", "Rent.", "Keys."],
    ]
    assert place_of(document, "Keys") == "attachment lease.pdf, page 3"
    assert document.unread == (
        f"in its attachment lease.pdf, page 2 was not read: a scan or a picture, and {NO_TESSERACT}",
        "its attachment photos.zip was not read: it is not in a format that the Library reads",
    )
    assert Document.from_json(document.to_json()) == document
