"""All that one page of a PDF says: its words, its form's values and comments, and what OCR reads in its pictures."""

import re
from contextlib import closing
from dataclasses import dataclass, field

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from PIL import Image

from duale_tui.documents.readers import ocr
from duale_tui.documents.readers.document import MAX_CHARACTERS, TOO_MUCH_TEXT, Picture, UnreadableError
from duale_tui.documents.readers.marks import Fragment
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.page.phrases import Box, Gap, Phrase, Rules, joined
from duale_tui.documents.readers.pdf.annotations import Annotation, annotations_of
from duale_tui.documents.readers.pdf.graphics import DrawnPicture, Graphics
from duale_tui.documents.readers.pdf.words import PageText, Words
from duale_tui.documents.readers.pictures import Pictures, picture_of

_GARBLED = "its font does not say which letters it draws"
_NO_LETTER = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uefff\ufffd]")
_LATIN_WORD = re.compile(r"[A-Za-zÀ-ÖØ-öø-ÿ]{4,40}")
_NO_WORD = re.compile(r"(?i:[b-df-hj-np-tv-xz]{6}|^[b-df-hj-np-tv-xz]+$)|[À-ÿ]{4}|[A-Z][a-z][A-Z]|[a-z][A-Z]{2}[a-z]")
_RARE_SIGN = re.compile(r"""[!"#$%&'*+;<=>?@\\^]""")


@dataclass
class Page:
    number: int
    box: Box
    phrases: list[Phrase] = field(default_factory=list)
    rules: Rules = field(default_factory=Rules)
    pictures: list[tuple[Box, Picture]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What follows its text, such as comments."""
    is_recognised: bool = False
    has_hidden_text: bool = False
    fault: str = ""
    bookmarks: list[tuple[str, int]] = field(default_factory=list)
    """Each has a title, and its level as a heading."""


class PageReader:
    def __init__(self, pdf: pdfium.PdfDocument, options: ReadOptions) -> None:
        self._pdf, self._pictures = pdf, Pictures(options, total=len(pdf))
        self._characters = 0
        # Without Tesseract, a rendering only has to show whether a picture is blank.
        self._resolution = 100 if ocr.why_unavailable(options) else 300

    def read(self, number: int) -> Page:
        try:
            with closing(self._pdf[number - 1]) as source, closing(source.get_textpage()) as text:
                self._characters += text.count_chars()
                if self._characters > MAX_CHARACTERS:
                    raise UnreadableError(TOO_MUCH_TEXT)
                return self._page(number, source, PageText(text, source.get_rotation()))
        except pdfium.PdfiumError:
            return Page(number, Box(0, 0, 0, 0), fault="damaged")

    def _page(self, number: int, source: pdfium.PdfPage, text: PageText) -> Page:
        graphics = Graphics(source, text.turns)
        annotations = annotations_of(self._pdf, source, text.turns)
        words = text.words(graphics, annotations)
        page = Page(number, graphics.box, joined(words.upright, graphics.rules), graphics.rules, remarks=words.others)
        page.is_recognised, page.has_hidden_text = words.is_recognised, words.has_hidden_text
        garbled = _garbled(words, page.rules)
        if garbled:
            page.phrases = joined((each for each in words.upright if each not in garbled), page.rules)
            self._read_garbled(page, joined((each for each in words.upright if each in garbled), page.rules), graphics)
        elif _odd_share(" ".join(each.text for each in page.phrases)[:1_000], at_least=6) > 0.45:
            self._check_odd_text(page, graphics)
        if not words.is_recognised:
            self._read_pictures(page, graphics)
        printed = list(page.phrases)
        for entry in annotations.fields:
            _add_field(page, entry, printed)
        page.remarks += dict.fromkeys(_comment(entry, printed) for entry in annotations.comments)
        return page

    def _read_garbled(self, page: Page, garbled: list[Phrase], graphics: Graphics) -> None:
        """Have OCR read the places of these phrases, and nothing else."""
        whole, scale = graphics.rendered(self._resolution)
        picture = Image.new("L", whole.size, 255)
        for each in garbled:
            left, bottom, right, top = each.box
            area = graphics.in_pixels(Box(left - 1, bottom - each.size / 10, right + 1, top + each.size / 10), scale)
            picture.paste(whole.crop(area), area[:2])
        recognition = self._recognised(page, picture, scale)
        page.phrases += recognition.phrases
        page.is_recognised = bool(recognition.phrases)
        page.fault = recognition.fault and f"{_GARBLED}, and {recognition.fault}"

    def _check_odd_text(self, page: Page, graphics: Graphics) -> None:
        """A font's table of letters may be wrong, or the text may really be odd, as a list of codes is."""
        recognition = self._recognised(page, *graphics.rendered(self._resolution))
        stored = {word for each in page.phrases for word in each.text.split()}
        seen = {word for each in recognition.phrases for word in each.text.split()}
        if len(stored & seen) > len(stored) / 3:
            return
        if recognition.fault:
            page.fault = f"its text may be garbled, and {recognition.fault}"
        else:
            page.phrases, page.is_recognised = recognition.phrases, True

    def _read_pictures(self, page: Page, graphics: Graphics) -> None:
        characters = sum(len(each.text) for each in page.phrases)
        if page.fault and not characters:
            return
        areas = _areas(graphics.pictures)
        covered = sum(box.width * box.height for box, _ in areas) / max(page.box.width * page.box.height, 1)
        # Letters may have been turned into shapes, and a scan may carry a little text, such as a stamp.
        is_drawn = characters < 20 and graphics.paths > 20
        is_scan = is_drawn or (not characters and covered > 0.1) or (covered > 0.5 and characters <= 400)
        if not is_scan:
            large = ((box, parts) for box, parts in areas if box.width > 60 and box.height > 10)
            areas = [(box, parts) for box, parts in large if self._is_new(parts, graphics)]
        elif characters and not is_drawn and not self._is_new(graphics.pictures, graphics):  # the background of slides
            return
        if not areas and not is_scan:
            return
        graphics.leave_out_text()
        picture, scale = graphics.rendered(self._resolution)
        if is_scan:
            recognition = self._recognised(page, picture, scale)
            page.phrases += recognition.phrases
            page.is_recognised |= bool(recognition.phrases)
            page.fault = recognition.fault and f"a scan or a picture, and {recognition.fault}"
            return
        for box, _ in areas:
            area = _within(box, page.box)
            part = picture.crop(graphics.in_pixels(area, scale))
            if ocr.has_ink(part):
                found = picture_of(self._pictures.recognised(part, done=page.number - 1))
                is_ornament = found.fault == ocr.NO_TEXT and (area.width * area.height < 20_000 or covered > 0.9)
                page.pictures += [] if is_ornament else [(area, found)]

    def _recognised(self, page: Page, picture: Image.Image, scale: float) -> ocr.Recognition:
        """Read a rendering of the whole page, and give its phrases their places in points."""
        recognition = self._pictures.recognised(picture, done=page.number - 1)
        for each in recognition.phrases:
            each.left, each.right = page.box.left + each.left / scale, page.box.left + each.right / scale
            each.baseline = page.box.top + each.baseline / scale
            each.size /= scale
        return recognition

    def _is_new(self, parts: list[DrawnPicture], graphics: Graphics) -> bool:
        return self._pictures.is_new(bytes(pdfium.PdfObject(part.handle, graphics.page).get_data()) for part in parts)


def _garbled(words: Words, rules: Rules) -> set[Phrase]:
    """Return the words that are not what the page shows, because their font has no table of letters.

    pdfium then takes each code for a letter, which is right for many fonts. So the text has to look wrong too.
    """
    without_letters = {each for each in words.upright if _NO_LETTER.search(each.text)}
    suspects = {*words.unmapped, *without_letters}
    texts = [each.text for each in joined((each for each in words.upright if each in suspects), rules)]
    text = " ".join(texts)
    # A formula's large brackets have no letters either, but they stand alone.
    has_no_letters = any(len(_NO_LETTER.findall(each)) > max(3, len(each) / 6) for each in texts)
    is_punctuation = len(_RARE_SIGN.findall(text)) > max(5, len(text) / 4) and len(set(text)) > 8
    return suspects if has_no_letters or is_punctuation or _odd_share(text, at_least=2) > 0.35 else set()


def _odd_share(text: str, at_least: int) -> float:
    """Return how many of the runs of Latin letters could be no word of any language."""
    words = _LATIN_WORD.findall(text)
    return sum(bool(_NO_WORD.search(word)) for word in words) / len(words) if len(words) >= at_least else 0


def _areas(pictures: list[DrawnPicture]) -> list[tuple[Box, list[DrawnPicture]]]:
    """Group the pictures that touch the one before, since a large one is often stored in strips."""
    groups: list[tuple[Box, list[DrawnPicture]]] = []
    for picture in pictures:
        if groups and groups[-1][0].meets(picture.box, within=1):
            box, parts = groups.pop()
            parts.append(picture)
            groups.append((box.around(picture.box), parts))
        else:
            groups.append((picture.box, [picture]))
    return groups


def _within(box: Box, page: Box) -> Box:
    left, bottom = min(max(box.left, page.left), page.right), min(max(box.bottom, page.bottom), page.top)
    return Box(left, bottom, max(left, min(box.right, page.right)), max(bottom, min(box.top, page.top)))


def _beside(box: Box, printed: list[Phrase]) -> Phrase | None:
    """Return the nearest printed phrase on the first line of `box`."""
    lowest = max(box.bottom - 3, box.top - 25)
    in_line = [each for each in printed if lowest <= each.baseline <= box.top - each.size / 4]
    return min(in_line, key=lambda each: max(box.left - each.right, each.left - box.right), default=None)


def _add_field(page: Page, entry: Annotation, printed: list[Phrase]) -> None:
    """Put a value where the page shows it, if it has a printed label there. The field's own name may be "f1_07"."""
    box, label = entry.box, _beside(entry.box, printed)
    reach = box._replace(top=box.top + 14)
    near = [] if label else [each for each in printed if each.box.meets(reach)]
    if label:
        size, baseline, order = label.size, label.baseline, label.order
    elif near:
        size, baseline, order = 10, max(box.bottom + 2, box.top - 12), max(each.order for each in near)
    else:
        page.remarks.append(f"{entry.name}: {entry.text}")
        return
    left = box.left + 2
    right = max(left + 1, min(box.right, left + len(entry.text) * size / 2))
    page.phrases.append(Phrase([Fragment(entry.text)], left, right, baseline, size, order, Gap.SPACE))


def _comment(entry: Annotation, printed: list[Phrase]) -> str:
    label = _beside(entry.box, printed)
    if label is None:
        return f"{entry.name}: {entry.text}"
    return f"{entry.name} beside “{' '.join(label.written().split()[:12])}”: {entry.text}"
