"""Each kind of file that the Library reads, as Markdown."""

import re
import stat
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from unicodedata import normalize

from duale_tui.library.blocks import CLAUSE
from duale_tui.library.plain import plain_to_markdown

MEGABYTE = 1_000_000
LARGEST_TEXT = 10 * MEGABYTE
LARGEST_PACKED = 100 * MEGABYTE
"""For PDF and DOCX, which are mostly pictures when they are large."""
MOST_LINES = 1_000_000
UNSUPPORTED = "it is not Markdown, text, PDF, DOCX or CSV"

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_LIGATURE = re.compile("[\ufb00-\ufb06]")


class UnreadableError(Exception):
    """Its message is the reason, worded to follow the file's name."""


def is_supported(name: str) -> bool:
    return _suffix(name) in _READERS


def is_packed(name: str) -> bool:
    return _suffix(name) in (".pdf", ".docx")


def read_markdown(path: Path) -> str:
    """Return the file as Markdown. One of an unknown kind is read as a listing, if it is text at all."""
    try:
        status = path.stat()
        limit = LARGEST_PACKED if is_packed(path.name) else LARGEST_TEXT
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("it is not a regular file")
        if status.st_size > limit:
            raise UnreadableError(f"it is larger than the limit of {limit // MEGABYTE} MB")
        markdown = _READERS.get(_suffix(path.name), _listing)(path)
    except OSError as error:
        raise UnreadableError(f"it cannot be opened ({error.strerror})") from error
    if not markdown.strip():
        raise UnreadableError("it holds no text")
    if len(markdown) > 2 * LARGEST_TEXT:
        raise UnreadableError(f"it holds more than {2 * LARGEST_TEXT // MEGABYTE} MB of text")
    if markdown.count("\n") > MOST_LINES:
        raise UnreadableError(f"it has more than the limit of {MOST_LINES:,} lines")
    return normalize("NFC", markdown)


def _suffix(name: str) -> str:
    suffix = Path(name).suffix.lower()
    return "" if suffix[1:2].isdigit() and suffix != ".7z" else suffix  # "Apache-2.0" ends in a version.


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableError("it is not UTF-8 text") from None
    if "\0" in text:
        raise UnreadableError("it is not UTF-8 text")
    return text


def _plain(path: Path) -> str:
    return plain_to_markdown(_text(path))


def _listing(path: Path, language: str = "") -> str:
    text = _text(path).strip("\n")
    fence = "~~~~" if "```" in text else "```"
    return f"{fence}{language}\n{text}\n{fence}" if text.strip() else ""


def _csv(path: Path) -> str:
    # Rows stay as they were typed, so no delimiter, decimal mark or date can be misread.
    return _listing(path, "csv")


def _pdf(path: Path) -> str:
    from pypdf import PdfReader

    reader = PdfReader(path)
    # Many PDFs are locked only against editing, and open with the empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise UnreadableError("it is encrypted")
    pages = ["\n".join(_with_paragraph_breaks(page.extract_text())) for page in reader.pages]
    if not any(page.strip() for page in pages):
        raise UnreadableError("it holds no text, and may be a scan")
    markdown = plain_to_markdown("\n".join(pages))
    if "\n## " in markdown:
        return markdown
    return "\n\n".join(f"## Page {number}\n\n{plain_to_markdown(page)}" for number, page in enumerate(pages, 1))


def _with_paragraph_breaks(page: str) -> Iterator[str]:
    """A PDF has no blank lines: a paragraph shows only by its last line falling short of the margin."""
    page = _LIGATURE.sub(lambda ligature: normalize("NFKC", ligature[0]), page.replace("\0", ""))
    lines = page.encode(errors="replace").decode().splitlines()
    margin = max(map(len, lines), default=0)
    for line in lines:
        if CLAUSE.match(line):
            yield ""
        yield line
        if len(line) < margin * (0.9 if line.rstrip().endswith(".") else 0.6):
            yield ""


def _docx(path: Path) -> str:
    from docx import Document
    from docx.table import Table

    with path.open("rb") as file:
        if file.read(4) == _OLE_SIGNATURE:
            raise UnreadableError("it is encrypted, or in Word's old format")
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * LARGEST_PACKED:
            raise UnreadableError(f"it unpacks to more than {2 * LARGEST_PACKED // MEGABYTE} MB")
    blocks = []
    for part in Document(str(path)).iter_inner_content():
        if isinstance(part, Table):
            blocks.append(_table([[cell.text for cell in row.cells] for row in part.rows]))
        elif text := " ".join(part.text.split()):
            blocks.append(_marker(part.style.name if part.style else "") + text)
    markdown = "\n\n".join(blocks)
    return markdown if any(block.startswith("#") for block in blocks) else plain_to_markdown(markdown)


def _marker(style: str | None) -> str:
    if heading := re.fullmatch(r"Heading ([1-5])", style or ""):
        return "#" * (int(heading[1]) + 1) + " "
    return "# " if style == "Title" else "- " if (style or "").startswith("List") else ""


def _table(rows: list[list[str]]) -> str:
    if rows:
        rows.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(' '.join(cell.split()).replace('|', '¦') for cell in row)} |" for row in rows)


_READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys([".md", ".markdown"], _text),
    **dict.fromkeys(["", ".txt", ".text", ".rst"], _plain),
    **dict.fromkeys([".csv", ".tsv"], _csv),
    ".pdf": _pdf,
    ".docx": _docx,
}
