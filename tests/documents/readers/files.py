"""Small files of each format, written by hand so that a test shows exactly what its file holds."""

import io
import zipfile
import zlib
from xml.sax.saxutils import escape

import xlsxwriter
from PIL import Image, ImageDraw, ImageFont

RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
WORD_STYLES = """
<w:style w:styleId="Title"><w:name w:val="Title"/></w:style>
<w:style w:styleId="H1"><w:name w:val="heading 1"/><w:pPr><w:outlineLvl w:val="0"/></w:pPr></w:style>
"""


def archive(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return out.getvalue()


def relationships(*pairs):
    """Each pair is a kind and a part, whose name is also the reference's id."""
    entries = (f'<Relationship Id="{part}" Type="{RELATIONSHIPS}/{kind}" Target="{part}"/>' for kind, part in pairs)
    return f"<Relationships>{''.join(entries)}</Relationships>"


def docx(body, namespace=WORD, media=(), **parts):
    parts = {"styles": WORD_STYLES, **parts}
    return archive(
        {
            "_rels/.rels": relationships(("officeDocument", "word/document.xml")),
            "word/_rels/document.xml.rels": relationships(
                *((kind, f"{kind}.xml") for kind in parts), *(("image", name) for name in media)
            ),
            **{f"word/{name}": media[name] for name in media},
            **{
                f"word/{kind}.xml": f'<w:{kind} xmlns:w="{namespace}">{xml}</w:{kind}>'
                for kind, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items()
            },
        }
    )


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{escape(text)}</w:t></w:r>"


def paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{run(text)}</w:p>"


def word_table(rows):
    """Each cell is XML."""
    cells = ("".join(f"<w:tc>{cell}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def word_document(title, sections, table=()):
    body = paragraph(title, '<w:pStyle w:val="Title"/>')
    for heading, text in sections.items():
        body += paragraph(heading, '<w:pStyle w:val="H1"/>') + paragraph(text)
    return docx(body + word_table([map(paragraph, row) for row in table]))


def shape(text, placeholder=""):
    kind = f'<nvSpPr><nvPr><ph type="{placeholder}"/></nvPr></nvSpPr>' if placeholder else ""
    return f"<sp>{kind}<txBody><p><r><t>{escape(text)}</t></r></p></txBody></sp>"


def pptx(*slides, notes=""):
    """The notes are the first slide's. Parts are numbered backwards, as they may be once slides have been moved."""
    names = [f"slide{len(slides) - index}.xml" for index in range(len(slides))]
    entries = "".join(f'<sldId id="1" r:id="{name}"/>' for name in names)
    return archive(
        {
            "_rels/.rels": relationships(("officeDocument", "ppt/deck.xml")),
            "ppt/deck.xml": f'<presentation xmlns:r="{RELATIONSHIPS}"><sldIdLst>{entries}</sldIdLst></presentation>',
            "ppt/_rels/deck.xml.rels": relationships(*(("slide", name) for name in names)),
            f"ppt/_rels/{names[0]}.rels": relationships(("notesSlide", "notes.xml")),
            "ppt/notes.xml": f"<notes>{shape(notes)}</notes>",
            **{f"ppt/{name}": f"<sld>{slide}</sld>" for name, slide in zip(names, slides, strict=True)},
        }
    )


def odt(body, styles=""):
    content = f"<document><body><text>{body}</text></body></document>"
    return archive({"content.xml": content, "styles.xml": f"<styles>{styles}</styles>"})


def ods(rows):
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    cells = ("".join(cell.format(escape(text)) for text in row) for row in rows)
    sheet = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
    body = f'<office:spreadsheet><table:table table:name="Sheet1">{sheet}</table:table></office:spreadsheet>'
    return archive(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document {' '.join(spaces)}><office:body>{body}</office:body></office:document>",
        }
    )


def xlsx(**sheets):
    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd", "strings_to_formulas": False}
    with xlsxwriter.Workbook(out := io.BytesIO(), options) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return out.getvalue()


SCAN = "q 595 0 0 842 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 80> EI Q"


def text_at(y, lines, x=50, size=10):
    shown = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in lines)
    return f"BT /F1 {size} Tf 14 TL {x} {y} Td {shown} ET "


def cells_at(y, rows, lefts, *, by_column=False, step=14):
    """Draw each cell by a command of its own. "" is an empty cell."""
    cells = [(row, column, text) for row, texts in enumerate(rows) for column, text in enumerate(texts) if text]
    cells.sort(key=lambda cell: cell[1] if by_column else 0)
    return "".join(text_at(y - step * row, [text], lefts[column]) for row, column, text in cells)


def picture(lines, size=(700, 160), turn=0, kind="PNG"):
    image = Image.new("L", size, 255)
    ImageDraw.Draw(image).multiline_text((20, 20), "\n".join(lines), font=ImageFont.load_default(32), spacing=14)
    image.rotate(turn, expand=True, fillcolor=255).save(out := io.BytesIO(), kind)
    return out.getvalue()


def picture_at(x, y, width, height, png):
    image = Image.open(io.BytesIO(png))
    packed = zlib.compress(image.tobytes()).hex()
    entries = f"/W {image.width} /H {image.height} /CS /G /BPC 8 /F [/AHx /Fl]"
    return f"q {width} 0 0 {height} {x} {y} cm BI {entries} ID {packed}> EI Q "


def pdf(*pages, locked=False, catalog="", annotations="", extra=(), page_entries=""):
    """Each page is a list of lines, or its drawing commands. `extra` objects are numbered from 4, which is /F2."""
    first = 4 + len(extra)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        *extra,
    ]
    for page in pages:
        content = page if isinstance(page, str) else text_at(800, page)
        entries = f"/MediaBox[0 0 595 842]/Resources<</Font<</F1 3 0 R/F2 4 0 R>>>>/Annots[{annotations}]"
        entries += page_entries
        objects.append(f"<</Type/Page/Parent 2 0 R{entries}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    out, offsets = "%PDF-1.4\n", ""
    for number, source in enumerate(objects, 1):
        offsets += f"{len(out):010} 00000 n \n"
        out += f"{number} 0 obj\n{source}\nendobj\n"
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]" if locked else ""
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{lock}>>\nstartxref\n{len(out)}\n%%EOF"
    return f"{out}xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{offsets}{trailer}".encode()
