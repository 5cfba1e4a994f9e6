"""Struck, hidden, raised and pending text, and fonts of symbols, read alike in every format."""

from base64 import b64encode

import pytest

from tests.documents.readers.files import archive, docx, odt, pdf, pptx, run, shape, text_at, word_table


def word(*runs, styles="", style=""):
    return docx(f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{"".join(runs)}</w:p>', styles=styles)


def word_style(name, properties, based_on=""):
    return f'<w:style w:styleId="{name}"><w:basedOn w:val="{based_on}"/><w:rPr>{properties}</w:rPr></w:style>'


def slide(before, properties, text, after):
    return pptx(
        f"<sp><txBody><p><r><t>{before}</t></r><r>{properties}<t>{text}</t></r><r><t>{after}</t></r></p></txBody></sp>"
    )


def styled_odt(before, properties, text, after):
    style = f'<style name="S"><text-properties {properties}/></style>'
    return odt(f'<p>{before}<span style-name="S">{text}</span>{after}</p>', style)


def white_in_slide(text, *, background="FFFFFF", behind=""):
    return pptx(
        f"<cSld><bg><bgPr>{fill(background)}</bgPr></bg>{behind}<sp><spPr>{place(0)}</spPr><txBody><p>"
        f"<r><rPr>{fill('FFFFFF')}</rPr><t>{text}</t></r></p></txBody></sp></cSld>"
    )


def fill(colour):
    return f'<solidFill><srgbClr val="{colour}"/></solidFill>'


def place(top):
    return f'<xfrm><off x="0" y="{top}"/><ext cx="100" cy="100"/></xfrm>'


def white_in_odp(text, *, master="#ffffff", behind=""):
    styles = (
        '<styles><style name="W"><text-properties color="#ffffff"/></style>'
        f'<style name="P"><drawing-page-properties fill="solid" fill-color="{master}"/></style>'
        '<master-page name="M" style-name="P"/></styles>'
    )
    page = f'<page master-page-name="M">{behind}<frame><text-box><p style-name="W">{text}</p></text-box></frame></page>'
    content = f"<document><body><presentation>{page}</presentation></body></document>"
    return archive({"content.xml": content, "styles.xml": styles})


BY_STYLE = '<w:rStyle w:val="B"/>'
STRUCK = {
    "docx": word(run("30", BY_STYLE), run("90 days"), styles=word_style("A", "<w:strike/>") + word_style("B", "", "A")),
    "paragraph.docx": word(
        run("30"), run("90 days", '<w:strike w:val="0"/>'), styles=word_style("P", "<w:strike/>"), style="P"
    ),
    "pptx": slide("", '<rPr strike="sngStrike"/>', "30", "90 days"),
    "odt": styled_odt("", 'text-line-through-style="solid"', "30", "90 days"),
    "type.odt": styled_odt("", 'text-line-through-type="single"', "30", "90 days"),
    "html": '<span style="text-decoration: underline line-through">30</span>90 days',
    "class.html": "<style>p.x, .old { text-decoration: line-through }</style><b class='a old'>3<i>0</i></b>90 days",
    "nested.html": "<style>.deal .old.x, .other b {text-decoration: line-through}</style>"
    "<p class=deal><i class='x old'>30</i><b class=old>90 days",
    "md": '<span style="text-decoration: line-through">30</span>90 days',
}
WHITE = '<w:color w:val="FFFFFF"/>'
HIDDEN = {
    "white.docx": word(run("Fee "), run("900 ", WHITE), run("500")),
    "tiny.docx": word(run("Fee "), run("900 ", '<w:sz w:val="2"/>'), run("500")),
    "white.odt": styled_odt("Fee ", 'color="#ffffff"', "900 ", "500"),
    "white.rtf": r"{\rtf1{\colortbl;\red255\green255\blue255;}Fee {\cf1 900 }500}",
    "white.html": '<p style="color: #fff">900 <font color=black>Fee 500</font>',
    "tiny.html": '<div style="font-size: 0">900<p style="font-size: 14px">Fee 500',
    "white.pptx": white_in_slide("900", behind=shape("Fee 500")),
    "beside.pptx": white_in_slide(
        "900", behind=f"<sp><spPr>{place(500)}{fill('003366')}</spPr></sp>{shape('Fee 500')}"
    ),
    "white.odp": white_in_odp("900", behind="<frame><text-box><p>Fee 500</p></text-box></frame>"),
    "tiny.pdf": pdf(text_at(700, ["Fee 500"]) + text_at(600, ["900"], size=0.5)),
    "docx": word(run("Fee "), run("900 ", BY_STYLE), run("500"), styles=word_style("B", "<w:vanish/>")),
    "odt": styled_odt("Fee ", 'display="none"', "900 ", "500"),
    "section.odt": odt('<p>Fee 500</p><section display="none"><p>900</p></section>'),
    "rtf": r"{\rtf1 Fee {\v 900 }500}",
    "html": '<p hidden>900<p>Fee <span style="display:none">9<b>00</b></span>500',
    "class.html": "<style>#a{display:none} @media print{p{display:none}}</style><div id=a><p>900</div><p>Fee 500",
}
WHITE_ON_COLOUR = {
    "docx": word(run("Fee", WHITE + '<w:shd w:val="solid" w:fill="auto"/>')),
    "table.docx": docx(
        f'<w:tbl><w:tblPr><w:tblStyle w:val="T"/></w:tblPr>'
        f"<w:tr><w:tc><w:p>{run('Fee', WHITE)}</w:p></w:tc></w:tr></w:tbl>",
        styles='<w:style w:styleId="T"><w:tblStylePr><w:shd w:fill="003366"/></w:tblStylePr></w:style>',
    ),
    "cover.docx": word('<w:r><w:anchor behindDoc="1"/></w:r>', run("Fee", WHITE)),
    "odt": styled_odt("", 'color="#ffffff" background-color="#003366"', "Fee", ""),
    "rtf": r"{\rtf1{\colortbl;\red255\green255\blue255;\red0\green0\blue0;}\cbpat2\cf1 Fee}",
    "html": '<table bgcolor=navy><tr><td style="color: white">Fee</table>',
    "pptx": white_in_slide("Fee", background="003366"),
    "shape.pptx": white_in_slide("Fee", behind=f"<sp><spPr>{place(50)}{fill('003366')}</spPr></sp>"),
    "odp": white_in_odp("Fee", master="#003366"),
    "shape.odp": white_in_odp("Fee", behind='<rect layer="layout"/>'),
    "sheet.html": '<link rel=stylesheet href=a.css><p class=banner style="color: white">Fee',
}
RAISED = {
    "docx": word(run("500"), run("2", BY_STYLE), styles=word_style("B", '<w:vertAlign w:val="superscript"/>')),
    "pptx": slide("500", '<rPr baseline="30000"/>', "2", ""),
    "html": '500<span style="vertical-align:super">2</span>',
}
SYMBOLS = {
    "docx": word(run("5 "), run("m", '<w:rFonts w:ascii="Symbol"/>'), run("g")),
    "style.docx": word(
        run("5 "), run("\uf06d", BY_STYLE), run("g"), styles=word_style("B", '<w:rFonts w:ascii="Symbol"/>')
    ),
    "pptx": slide("5 ", '<rPr><sym typeface="Symbol"/></rPr>', "\uf06d", "g"),
    "odt": styled_odt("5 ", 'font-name="Symbol"', "m", "g"),
    "rtf": r"{\rtf1{\fonttbl{\f0 Arial;}{\f1\fcharset2{\*\panose 05}Symbol;}}\f0 5 {\f1 m}g}",
    "pdf": pdf(
        "BT /F1 10 Tf 50 700 Td (5 ) Tj /F2 10 Tf (m) Tj /F1 10 Tf (g) Tj ET",
        extra=["<</Type/Font/Subtype/TrueType/BaseFont/AAAAAA+OpenSymbol/Encoding/WinAnsiEncoding>>"],
    ),
    "html": '5 <font face="Symbol, serif">m</font>g',
}
ODT_CHANGES = """<tracked-changes><changed-region id="d"><deletion><change-info><p>Why</p></change-info><p>30</p>
</deletion></changed-region><changed-region id="i"><insertion/></changed-region></tracked-changes>
<p>Pay in <change change-id="d"/><change-start change-id="i"/>90<change-end change-id="i"/> days</p>"""
PENDING = {
    "docx": word(run("Pay in "), f"<w:del>{run('30')}</w:del><w:ins>{run('90')}</w:ins>", run(" days")),
    "odt": odt(ODT_CHANGES),
    "rtf": r"{\rtf1 Pay in {\deleted 30}{\revised 90} days}",
}


def without_heading(document):
    return document.text.removeprefix("## Slide 1\n\n")


def last_block(document):
    return document.text.split("\n\n")[-1]


@pytest.mark.parametrize("suffix", STRUCK)
def test_struck_text_is_marked_even_by_a_style(read, suffix):
    assert last_block(read(f"a.{suffix}", STRUCK[suffix])) == "~~30~~90 days"


@pytest.mark.parametrize("suffix", HIDDEN)
def test_hidden_text_is_left_out_and_named(read, suffix):
    document = read(f"a.{suffix}", HIDDEN[suffix])
    assert (without_heading(document), document.unread) == ("Fee 500", ("its hidden text was left out",))


@pytest.mark.parametrize("suffix", WHITE_ON_COLOUR)
def test_white_text_that_may_have_a_background_is_read(read, suffix):
    document = read(f"a.{suffix}", WHITE_ON_COLOUR[suffix])
    assert (without_heading(document), document.unread) == ("Fee", ())


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("docx", word(run("45"), "<w:r><w:tab/></w:r>", run("300"))),
        ("rtf", r"{\rtf1 45\line 300}"),
        ("html", '<i style="display: inline-block">45</i><i style="display: inline-block">300</i>'),
    ],
)
def test_figures_that_stand_apart_do_not_read_as_one_number(read, suffix, content):
    assert read(f"a.{suffix}", content).text == "45; 300"


@pytest.mark.parametrize("suffix", RAISED)
def test_a_raised_digit_stays_apart(read, suffix):
    assert last_block(read(f"a.{suffix}", RAISED[suffix])) == "500^2"


@pytest.mark.parametrize("suffix", SYMBOLS)
def test_micrograms_do_not_become_milligrams(read, suffix):
    assert last_block(read(f"a.{suffix}", SYMBOLS[suffix])) == "5 µg"


@pytest.mark.parametrize("suffix", PENDING)
def test_a_pending_change_follows_its_whole_sentence(read, suffix):
    change = "after “Pay in”, ~~30~~ is replaced by “90”"
    assert read(f"a.{suffix}", PENDING[suffix]).text == f"Pay in 90 days [Pending tracked change: {change}]"


def test_the_preview_of_a_slides_table_is_not_taken_for_a_picture(read):
    table = "<table><table-row><table-cell><p>Rent</p></table-cell></table-row></table>"
    document = read("a.odp", white_in_odp("Fee", behind=f'<frame>{table}<image href="Pictures/a.svm"/></frame>'))
    assert ("Rent" in document.text, document.unread) == (True, ())


def test_a_row_that_is_to_be_deleted_is_shown_as_pending(read):
    table = word_table([[f"<w:p>{run(text)}</w:p>" for text in row] for row in ("ab", "cd")])
    table = table.replace("</w:tr><w:tr>", "</w:tr><w:tr><w:trPr><w:del/></w:trPr>")
    assert "| [Pending tracked change: ~~c~~ is deleted] |" in read("a.docx", docx(table)).text


def test_a_hidden_slide_is_labelled(read):
    style = '<style name="H"><drawing-page-properties visibility="hidden"/></style>'
    deck = odt('</text><presentation><page style-name="H"><p>Old</p></page></presentation><text>', style)
    assert read("a.odp", deck).text == "## Slide 1 (hidden slide)\n\nOld"


def test_a_mails_subject_and_attachment_are_read_in_their_own_charsets(read):
    encoded = f"=?shift_jis?B?{b64encode('①契約'.encode('cp932')).decode()}?="
    source = f"""Subject: Re: {encoded}
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/plain; charset=koi8-r; name="{encoded}.txt"

Договор
--b--"""
    document = read("a.eml", source.encode("koi8-r"))
    assert document.text.split("\n\n") == ["# Re: ①契約", "# Attachment: ①契約.txt", "Договор"]
