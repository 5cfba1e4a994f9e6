"""PDF files. They store only where each character is, so lines, paragraphs and footers are worked out from that."""

import ctypes
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import median_low
from typing import Any, NamedTuple
from unicodedata import normalize

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from duale_tui.documents.readers.document import (
    MAX_CHARACTERS,
    TOO_MUCH_TEXT,
    Builder,
    Document,
    Paragraph,
    Unit,
    UnreadableError,
    escaped,
    one_line,
)
from duale_tui.documents.readers.options import ReadOptions

MAX_PAGES = 10_000

# pdfium puts one of these two for a hyphen that ends a line, and then no line end.
_LINE = re.compile("[^\r\n\x02\ufffe]+[\x02\ufffe]?")
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc\u2f00-\u2fdf]+")
_LAST_DIGIT = re.compile(r"\d(?!\d)")
_WORD = re.compile(r"\w+(?:-\w+)*")
_ITEM = re.compile(r"[-•◦▪●·\uf000-\uf0ff]|\(?(?:\d{1,3}(?:\.\d+)*|[a-zA-Z]|[ivx]{1,4})[.)]\s|\d+(?:\.\d+)+\s+[A-Z]")
_SENTENCE_END = re.compile(r"[.:;!?。][\"”')]?$|; (?:and|or)$")
_NUMBERED_PART = re.compile(r"(?:section|article|clause|exhibit|schedule|annex|appendix|chapter) \d+\b", re.IGNORECASE)
_UNSPACED_SCRIPT = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom


@dataclass(eq=False)
class _Line:
    text: str
    box: _Box
    level: int = 0
    """Its level as a heading, if a bookmark names it."""
    ends_in_split_word: bool = False


@dataclass
class _Page:
    number: int
    lines: list[_Line] = field(default_factory=list)
    edge_lines: list[_Line] = field(default_factory=list)
    """Those that stand apart at the top or the bottom, as a running header or footer would."""
    remarks: list[str] = field(default_factory=list)
    fault: str = ""


def read(data: bytes, _options: ReadOptions) -> Document:
    builder = Builder()
    try:
        with closing(pdfium.PdfDocument(data)) as pdf:
            pages = _pages(pdf)
            _mark_bookmarked_lines(pdf, pages)
            builder.title = _string(raw.FPDF_GetMetaText, pdf, b"Title")
            if pdf.count_attachments():
                builder.unread.append("the files attached to it were not read")
            if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
                builder.unread.append("its XFA form was not read")
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise UnreadableError("it is encrypted" if is_locked else "it is damaged, or not a PDF") from error
    if not any(page.lines or page.remarks for page in pages):
        raise UnreadableError("it holds no text, and may be a scan")
    running = _running_lines(pages)
    for page in pages:
        page.lines = [line for line in page.lines if line not in running]
    _mend_hyphens([line for page in pages for line in page.lines])
    _write(builder, pages)
    builder.add_headers_and_footers(Paragraph(line.text) for line in running)
    for fault in dict.fromkeys(page.fault for page in pages if page.fault):
        builder.unread.append(f"{_page_list([page.number for page in pages if page.fault == fault])} not read: {fault}")
    return builder.build()


def _pages(pdf: pdfium.PdfDocument) -> list[_Page]:
    if len(pdf) > MAX_PAGES:
        raise UnreadableError(f"it has more than the limit of {MAX_PAGES:,} pages")
    if pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
        pdf.init_forms()
    pages, characters = [_Page(index + 1) for index in range(len(pdf))], 0
    for page in pages:
        try:
            with closing(pdf[page.number - 1]) as source, closing(source.get_textpage()) as text:
                if (characters := characters + text.count_chars()) > MAX_CHARACTERS:
                    raise UnreadableError(TOO_MUCH_TEXT)
                page.lines = list(_lines(text))
                page.edge_lines = list(_edge_lines(page.lines, _Box(*source.get_bbox())))
                page.remarks = list(_remarks(pdf, source))
                page.fault = _fault(source, "".join(line.text for line in page.lines))
        except pdfium.PdfiumError:
            page.fault = "damaged"
    return pages


def _lines(page: pdfium.PdfTextPage) -> Iterator[_Line]:
    handle, count, rectangle = page.raw, page.count_chars(), raw.FS_RECTF()
    text: str = page.get_text_range(errors="replace")
    if len(text) != count:  # Positions in the text must be those of pdfium's characters, so take the slow way.
        text = "".join(chr(min(raw.FPDFText_GetUnicode(handle, index), 0x10FFFF)) for index in range(count))

    def box(index: int) -> _Box:
        raw.FPDFText_GetLooseCharBox(handle, index, rectangle)
        return _Box(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)

    for match in _LINE.finditer(text):
        if not (words := match[0].strip()):
            continue
        start = match.end() - len(match[0].lstrip())
        first, last = box(start), box(start + len(words) - 1)
        middle = box(start + len(words[: len(words) // 2 + 1].rstrip()) - 1)
        words = re.sub("[\x02\ufffe]", "-", _with_note_marks(text, start, start + len(words), box))
        words = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        words = _PRESENTATION_FORMS.sub(lambda forms: normalize("NFKC", forms[0]), re.sub("\xad$", "-", words))
        if words := one_line(words):
            yield _Line(words, middle._replace(left=min(first.left, last.left), right=max(first.right, last.right)))


def _with_note_marks(text: str, start: int, end: int, box: Callable[[int], _Box]) -> str:
    """Return a line with raised digits set apart as "[^2]". Joined to a number, they would make it a wrong one."""
    pieces, done = [], start
    for match in _LAST_DIGIT.finditer(text, start, end):
        digit = box(match.start())
        for first in range(match.start(), max(start - 1, match.start() - 3, 0), -1):
            # pdfium may have put a line end before the raised digits.
            before = box(max(0, first - 3) if text[first - 1] == "\n" else first - 1)
            is_raised = before.bottom + 0.2 * before.height < digit.bottom < before.top
            if not text[first].isdigit() or text[first - 1] == " ":
                break
            if is_raised and digit.height < 0.85 * before.height and 0 < digit.right - before.right < 2 * before.height:
                pieces += [text[done:first], f"[^{text[first : match.end()]}]"]
                done = match.end()
                break
    return "".join([*pieces, text[done:end]])


def _edge_lines(lines: list[_Line], page: _Box) -> Iterator[_Line]:
    downwards = sorted(lines, key=lambda line: -line.box.top)
    for inwards in (downwards[:5], downwards[::-1][:5]):
        for count, (line, following) in enumerate(pairwise(inwards), 1):
            if min(page.top - line.box.top, line.box.bottom - page.bottom) > 0.17 * page.height:
                break
            if abs(line.box.bottom - following.box.bottom) > 1.7 * line.box.height:
                yield from inwards[:count]
                break


def _running_lines(pages: list[_Page]) -> dict[_Line, None]:
    """Find the edge lines that come back at one height: the same words, or a number that follows the page's."""

    def height_of(line: _Line) -> int:
        return round(line.box.bottom / 4)

    def signatures(line: _Line, page: _Page) -> set[Hashable]:
        height = height_of(line)
        found: set[Hashable] = {(height, line.text)}
        for number in re.finditer(r"\d{1,7}", line.text[:200]):
            before, after, offset = line.text[: number.start()], line.text[number.end() :], int(number[0]) - page.number
            if not _NUMBERED_PART.fullmatch(before + number[0]) and not (not before and after.startswith(".")):
                found.add((height, offset, before, after))
                if len(pages) > 4 and (not before or not after):  # beside the title of the chapter, which changes
                    found.add((height, offset))
        return found

    heights = Counter(height for page in pages for height in {height_of(line) for line in page.edge_lines})
    candidates = {
        line: signatures(line, page)
        for page in pages
        for line in page.edge_lines
        if not line.level and heights[height_of(line)] > len(pages) / 5
    }
    counts = Counter(signature for found in candidates.values() for signature in found)
    enough = 2 if len(pages) < 5 else 3
    return dict.fromkeys(line for line, found in candidates.items() if any(counts[each] >= enough for each in found))


def _mark_bookmarked_lines(pdf: pdfium.PdfDocument, pages: list[_Page]) -> None:
    for bookmark in pdf.get_toc():
        destination = bookmark.get_dest()
        index = destination.get_index() if destination else None
        title = one_line(_string(raw.FPDFBookmark_GetTitle, bookmark)).casefold()
        if index is not None and index < len(pages) and title:
            named = [
                line
                for line in pages[index].lines
                if (text := line.text.casefold()).endswith(title)
                and re.fullmatch(r"(?:(?:\w+ )?[\d.]+ |\w\.[\d.]* )?", text[: -len(title)])
                and not line.level
            ]
            if named:  # A running header may say the same, in smaller type.
                max(named, key=lambda line: line.box.height).level = bookmark.level + 2


def _mend_hyphens(lines: list[_Line]) -> None:
    """Bring up the rest of each word that a line end splits. Its hyphen stays unless it was only for the split."""
    splits = [
        (line, following, re.split(r"\W", line.text[-60:-1].lower())[-1], word[0].lower())
        for line, following in pairwise(lines)
        if line.text.endswith("-") and line.text[-2:-1].isalpha() and (word := re.match(r"\w+", following.text))
    ]
    words = Counter(_WORD.findall(" ".join(line.text for line in lines).lower()))
    words.subtract(tail for *_, tail in splits)
    # Most programs split only at a hyphen that was typed. One that splits anywhere shows it by words found whole.
    splits_anywhere = sum(words[head + tail] > 0 for *_, head, tail in splits) >= max(3, len(splits) / 3)
    for line, following, head, tail in reversed(splits):
        rest, _, following.text = following.text.partition(" ")
        is_compound = words[f"{head}-{tail}"] > 0 or words[tail] > 0 or not rest[0].islower()
        if rest in ("and", "or"):  # as in "pre- and post-closing"
            line.text += f" {rest}"
        elif words[head + tail] > 0 or (splits_anywhere and not is_compound):
            line.text = line.text[:-1] + rest
        else:
            line.text += rest
        line.ends_in_split_word = bool(following.text)


def _write(builder: Builder, pages: list[_Page]) -> None:
    runs_on = False
    for page in pages:
        builder.anchor(Unit.PAGE, page.number)
        lines = [line for line in page.lines if line.text]
        steps = [step for above, line in pairwise(lines) if (step := above.box.bottom - line.box.bottom) > 1]
        usual_step = median_low(steps) if steps else 0
        for index, line in enumerate(lines):
            if line.level:
                builder.heading(line.level, line.text)
                continue
            if index:
                margin = _right_margin(lines[index - 1], lines[max(0, index - 5) : index + 4])
                separator = _separator(lines[index - 1], line, margin, usual_step)
            else:
                separator = " " if runs_on and line.text[0].islower() else "\n\n"
            builder.write(escaped(line.text) if "\n" in separator else line.text, separator)
        builder.add(Paragraph(remark) for remark in page.remarks)
        runs_on = bool(lines) and not (page.remarks or lines[-1].level or _SENTENCE_END.search(lines[-1].text))


def _right_margin(line: _Line, neighbours: list[_Line]) -> float:
    return max([line.box.right, *(each.box.right for each in neighbours if each.box.left < line.box.right)])


def _separator(above: _Line, line: _Line, margin: float, usual_step: float) -> str:
    """Return what parts two lines: a space where the first only wrapped, else a line end or a blank line."""
    step, height = above.box.bottom - line.box.bottom, max(above.box.height, 1)
    ends_sentence, goes_on = _SENTENCE_END.search(above.text[-8:]), line.text[0].islower()
    if above.level or (_ITEM.match(line.text) and ends_sentence):
        return "\n\n"
    if above.ends_in_split_word:
        return " "
    if abs(step) < 0.6 * height:  # pdfium also ends a line at a raised or lowered character.
        return "" if line.text.startswith((*".,;:)", "[^")) else " "
    if step < 0:  # the top of the next column
        return " " if goes_on and not ends_sentence else "\n\n"
    is_spaced = step > 1.3 * min(max(usual_step, height), 2.2 * height)
    is_resized = abs(line.box.height - height) > 0.2 * height
    if is_spaced or (is_resized and not (goes_on and len(above.text) > 40)):
        return "\n\n"
    is_unspaced = _UNSPACED_SCRIPT.match(above.text[-1] + line.text[0])
    next_word = 1 if is_unspaced else len(line.text.partition(" ")[0])
    is_full = above.box.right + (next_word + 2) * 0.6 * height > margin and margin - above.box.left > 12 * height
    # A row of a table is wider than its characters account for.
    is_row = above.box.width > len(above.text) * height * (0.65 if above.text.isascii() else 1.1)
    if is_full and not is_row and not _ITEM.match(line.text):
        return "" if is_unspaced or re.search(r"\d-$", above.text) else " "
    return "\n\n" if ends_sentence else "\n"


def _remarks(pdf: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[str]:
    """Yield what was typed into the page's form fields and comments, which is not part of its text."""
    seen = set()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind, label, value = raw.FPDFAnnot_GetSubtype(annotation), "Comment", ""
        if kind == raw.FPDF_ANNOT_WIDGET and pdf.formenv:
            label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, pdf.formenv, annotation)
            label = label or _string(raw.FPDFAnnot_GetFormFieldName, pdf.formenv, annotation)
            value = _string(raw.FPDFAnnot_GetFormFieldValue, pdf.formenv, annotation)
        elif kind == raw.FPDF_ANNOT_WIDGET:
            label, value = (_string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"T", b"V"))
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            value = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        raw.FPDFPage_CloseAnnot(annotation)
        if value.strip() and (remark := f"{label}: {value}") not in seen:
            seen.add(remark)
            yield remark


def _fault(page: pdfium.PdfPage, text: str) -> str:
    """Say why the page's words were not read, if so. A scan may carry a little text, such as a stamp."""
    if len(re.findall("[\ue000-\uf8ff\ufffd]", text)) > len(text) / 2:
        return "the font does not say which letters it draws"
    if len(text) > 200:
        return ""
    pictures = [_Box(*each.get_bounds()) for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum(box.width * box.height for box in pictures)
    is_covered = covered > page.get_width() * page.get_height() / 2
    is_drawn = not text and (pictures or raw.FPDFPage_CountObjects(page) > 20)
    return "a scan or a picture, with no text" if is_covered or is_drawn else ""


def _page_list(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"pages {listed} were" if len(numbers) > 1 else f"page {listed} was"


def _string(function: Any, *arguments: object) -> str:
    """Call one of pdfium's functions that say how long their UTF-16 result is, and then fill a buffer with it."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, function.argtypes[-2]), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
