"""Documents to put in a Library, and a way to call its Tools."""

import io

import docx
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from duale_tui.harness.tools.library import LibraryTools
from duale_tui.harness.tools.tool import Invocation
from duale_tui.sdk.clock import SystemClock
from tests.clocks import START


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def pdf(*pages, password=None):
    """Each page is a list of lines."""
    writer = PdfWriter()
    font = _names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page = writer.add_blank_page(595, 842)
        page[NameObject("/Resources")] = _names(Font=_names(F1=font))
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 10 Tf 14 TL 50 800 Td {' '.join(f'({line}) Tj T*' for line in lines)} ET".encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(out := io.BytesIO())
    return out.getvalue()


def word_document(title, sections, table=()):
    document = docx.Document()
    document.add_heading(title, 0)
    for heading, text in sections.items():
        document.add_heading(heading, 1)
        document.add_paragraph(text)
    if table:
        grid = document.add_table(0, len(table[0]))
        for row in table:
            for cell, text in zip(grid.add_row().cells, row, strict=True):
                cell.text = text
    document.save(out := io.BytesIO())
    return out.getvalue()


async def call(library, name, attachments=(), clock=None, **arguments):
    """Make the first call of a new Task."""
    tools = {tool.definition.name: tool for tool in await LibraryTools(library, clock or SystemClock()).tools()}
    return await tools[name].run(Invocation("task", "call", arguments, START, attachments))


async def listed(library, **arguments):
    return [entry["document"] for entry in (await call(library, "library_list", **arguments)).output["documents"]]


async def found(library, query, **arguments):
    matches = (await call(library, "library_search", query=query, **arguments)).output["matches"]
    return [(match["document"], match["heading"]) for match in matches]


def _names(**entries):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})
