"""A PDF as one document: its pages in turn, with bookmarks as headings, and headers and footers once at the end."""

import re
from contextlib import closing

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from duale_tui.documents.readers.document import Builder, Document, Paragraph, Unit, UnreadableError
from duale_tui.documents.readers.marks import HIDDEN_TEXT
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.page.grids import Grid, Line, line_of
from duale_tui.documents.readers.page.margins import edge_rows, running_rows
from duale_tui.documents.readers.page.phrases import Box, TextRow, rows_of
from duale_tui.documents.readers.page.prose import ends_mid_sentence, laid_out, mend_hyphens, written
from duale_tui.documents.readers.pdf.calls import string_from
from duale_tui.documents.readers.pdf.pages import Page, PageReader

MAX_PAGES = 10_000

_PAGES_PER_REPORT = 500
_NUMBER_OF_HEADING = re.compile(r"(?:(?:\w+ )?[\d.]+ |\w\.[\d.]* )?")


def read(data: bytes, options: ReadOptions) -> Document:
    builder = Builder()
    try:
        with closing(pdfium.PdfDocument(data)) as pdf:
            pages = _pages(pdf, options)
            _add_bookmarks(pdf, pages)
            builder.title = string_from(raw.FPDF_GetMetaText, pdf, b"Title")
            if pdf.count_attachments():
                builder.unread.append("the files attached to it were not read")
            if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
                builder.unread.append("its XFA form was not read")
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise UnreadableError("it is encrypted" if is_locked else "it is damaged, or not a PDF") from error
    running = _take_out_running_rows(pages)
    layouts = _layouts(pages)
    mend_hyphens([item for items in layouts for item in items])
    runs_on = False
    for page, items in zip(pages, layouts, strict=True):
        runs_on = _write(builder, page, items, runs_on)
    builder.add_headers_and_footers(Paragraph(line_of(row.phrases).text) for row in running)
    return builder.build()


def _pages(pdf: pdfium.PdfDocument, options: ReadOptions) -> list[Page]:
    if len(pdf) > MAX_PAGES:
        raise UnreadableError(f"it has more than the limit of {MAX_PAGES:,} pages")
    if pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
        pdf.init_forms()
    reader, pages = PageReader(pdf, options), []
    for number in range(1, len(pdf) + 1):
        pages.append(reader.read(number))
        if number % _PAGES_PER_REPORT == 0:
            options.on_progress(number, len(pdf))
    return pages


def _add_bookmarks(pdf: pdfium.PdfDocument, pages: list[Page]) -> None:
    for bookmark in pdf.get_toc():
        destination = bookmark.get_dest()
        index = destination.get_index() if destination else None
        title = string_from(raw.FPDFBookmark_GetTitle, bookmark).casefold()
        if index is not None and index < len(pages) and title:
            pages[index].bookmarks.append((title, bookmark.level + 2))


def _is_titled(line: Line, title: str) -> bool:
    text = line.text.casefold()
    return text.endswith(title) and bool(_NUMBER_OF_HEADING.fullmatch(text[: -len(title)]))


def _is_heading(row: TextRow, rows: list[TextRow], titles: list[str]) -> bool:
    """A running header may say the same as a heading, in smaller type."""
    line = line_of(row.phrases)
    own = [title for title in titles if _is_titled(line, title)]
    larger = [line_of(each.phrases) for each in rows if each.size > row.size] if own else []
    return any(not any(_is_titled(each, title) for each in larger) for title in own)


def _take_out_running_rows(pages: list[Page]) -> list[TextRow]:
    edges = {}
    for page in pages:
        rows = rows_of(page.phrases)
        titles = [title for title, _ in page.bookmarks]
        edges[page.number] = [row for row in edge_rows(rows, page.box) if not _is_heading(row, rows, titles)]
    running = running_rows(edges)
    taken = {phrase for row in running for phrase in row.phrases}
    for page in pages:
        page.phrases = [phrase for phrase in page.phrases if phrase not in taken]
    return running


def _layouts(pages: list[Page]) -> list[list[Line | Grid]]:
    layouts: list[list[Line | Grid]] = []
    continued = None
    for page in pages:
        items = laid_out(page.phrases, page.rules, continued)
        for title, level in page.bookmarks:
            named = [item for item in items if isinstance(item, Line) and not item.level and _is_titled(item, title)]
            if named:
                max(named, key=lambda line: line.box.height).level = level
        continued = next((item for item in reversed(items[-2:]) if isinstance(item, Grid)), None)
        layouts.append(items)
    return layouts


def _write(builder: Builder, page: Page, items: list[Line | Grid], runs_on: bool) -> bool:
    """`runs_on` says that the page before ended in the middle of a sentence. Return whether this one does."""
    builder.anchor(Unit.PAGE, page.number)
    pictures = sorted(((_place_of(box, items), picture) for box, picture in page.pictures), key=lambda each: each[0])
    start = 0
    for stop, picture in [*pictures, (len(items), None)]:
        for markdown, separator in written(items[start:stop], runs_on):
            builder.write(markdown, separator, is_recognised=page.is_recognised)
        if picture:
            builder.add([picture])
            start, runs_on = stop, False
    builder.add(Paragraph(remark) for remark in page.remarks)
    if page.fault:
        builder.not_read("page", page.number, page.fault)
    if page.has_hidden_text:
        builder.unread.append(HIDDEN_TEXT)
    return ends_mid_sentence(items[start:]) and not page.remarks


def _place_of(picture: Box, items: list[Line | Grid]) -> int:
    """Return how many of the items come before a picture: up to the last that is above it in its column."""
    above = (
        index
        for index, item in enumerate(items, 1)
        if item.box.bottom > picture.top - 5 and item.box.left < picture.right and picture.left - 150 < item.box.right
    )
    return max(above, default=0)
