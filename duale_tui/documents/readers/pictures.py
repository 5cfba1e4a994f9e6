"""Pictures, as files of their own or pasted into a document. Each is read by OCR, or named as unread."""

import hashlib
import io
import math
from collections.abc import Iterable
from urllib.parse import unquote

from PIL import Image, ImageOps

from duale_tui.documents.readers import ocr
from duale_tui.documents.readers.document import Block, Builder, Document, Picture, Unit, UnreadableError
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package
from duale_tui.documents.readers.page.phrases import Rules
from duale_tui.documents.readers.page.prose import laid_out, mend_hyphens, written

MAX_PICTURES = 2_000
"""Of one file, the scanned pages and pictures that are read by OCR."""
_TOO_MANY_PICTURES = f"OCR reads at most {MAX_PICTURES:,} pages and pictures of a file"

_KINDS = ("PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP")
"""Pillow knows others, some of which it would hand to another program."""
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, Image.DecompressionBombError)
_UNKNOWN_KIND = f"it is damaged or too large, or is none of {', '.join(_KINDS)}"


def read(data: bytes, options: ReadOptions) -> Document:
    """Read a photograph or a scan. A TIFF file may have many pages."""
    reason = ocr.why_unavailable(options)
    if reason:
        raise UnreadableError(f"it is a picture, and {reason}")
    builder = Builder()
    try:
        source = Image.open(io.BytesIO(data), formats=_KINDS)
        pages = getattr(source, "n_frames", 1) if source.format == "TIFF" else 1
        if pages > MAX_PICTURES:
            raise UnreadableError(_TOO_MANY_PICTURES)
        for index in range(pages):
            options.on_progress(index, pages)
            source.seek(index)
            picture = picture_of(ocr.recognised(_prepared(source), options))
            builder.anchor(Unit.PAGE, index + 1)
            builder.write(picture.text, is_recognised=True)
            if picture.fault:
                builder.not_read("page", index + 1, picture.fault)
    except _DAMAGE as error:
        raise UnreadableError(_UNKNOWN_KIND) from error
    return builder.build()


def picture_of(recognition: ocr.Recognition) -> Picture:
    items = laid_out(recognition.phrases, Rules())
    mend_hyphens(items)
    return Picture("".join(separator + text for text, separator in written(items)).strip(), recognition.fault)


class Pictures:
    """The pictures in one document. One that comes back, as a logo does, is read only where it first appears."""

    def __init__(self, options: ReadOptions, total: int) -> None:
        self._options, self._total = options, total
        self._seen: set[bytes] = set()
        self._recognitions = 0

    def is_new(self, strips: Iterable[bytes]) -> bool:
        digest = b"".join(hashlib.sha256(strip).digest() for strip in strips)
        is_new = digest not in self._seen
        self._seen.add(digest)
        return is_new

    def recognised(self, grey: Image.Image, done: int) -> ocr.Recognition:
        """`done` says how many of the `total` pages or pictures came before it."""
        self._options.on_progress(done, max(self._total, done + 1))
        self._recognitions += 1
        if self._recognitions > MAX_PICTURES and not ocr.why_unavailable(self._options):
            return ocr.Recognition([], _TOO_MANY_PICTURES)
        return ocr.recognised(grey, self._options)

    def blocks(self, data: bytes) -> list[Block]:
        """Return nothing for an icon or an ornament."""
        if not self.is_new([data]):
            return []
        try:
            source = Image.open(io.BytesIO(data), formats=_KINDS)
            if source.width < 80 or source.height < 14:
                return []
            is_small = source.width * source.height < 40_000
            grey = _prepared(source)
        except _DAMAGE:
            return [Picture("", _UNKNOWN_KIND)]
        if not ocr.has_ink(grey):
            return []
        picture = picture_of(self.recognised(grey, done=len(self._seen) - 1))
        return [] if is_small and picture.fault == ocr.NO_TEXT else [picture]


class PackagePictures(Pictures):
    def __init__(self, package: Package, options: ReadOptions) -> None:
        super().__init__(options, sum("media/" in name or name.startswith("pictures/") for name in package.names()))
        self._package = package

    def part(self, name: str) -> list[Block]:
        name = unquote(name).removeprefix("./")
        if name not in self._package:
            return [Picture("", "it is not stored in the file")]
        try:
            data = self._package.unpacked(name)
        except UnreadableError as error:
            return [Picture("", str(error))]
        return self.blocks(data)


def _prepared(source: Image.Image) -> Image.Image:
    """Return it upright, grey on white, and at a size that Tesseract reads well."""
    picture = ImageOps.exif_transpose(source)
    if picture.mode.startswith("I;16"):
        picture = picture.point(lambda level: level / 256)
    elif picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert("L")
    # The letters of a screenshot have too few pixels.
    scale = min(2 if max(picture.size) < 2_000 else 1, math.sqrt(ocr.MAX_PIXELS / (picture.width * picture.height)))
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.LANCZOS)
