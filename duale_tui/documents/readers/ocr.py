"""Recognising the words in a picture, with the Tesseract program if it is installed.

Tesseract reports no fault when it passes over most of a page. So each result is checked against the picture: its words
must account for most of the ink. If they do not, the picture is turned upright and read in other modes, the best
result is kept, and what is still missing is named. Lines through words are rubbed out, and those words marked.
"""

import io
import os
import re
import signal
import subprocess
import time
from itertools import groupby
from statistics import median
from typing import NamedTuple

from PIL import Image, ImageChops, ImageDraw, ImageOps

from duale_tui.documents.readers.document import OCR_TOO_SLOW, UnreadableError
from duale_tui.documents.readers.marks import Fragment, Look
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.page.phrases import UNSPACED_LETTER, Gap, Phrase, Rules, joined
from duale_tui.documents.readers.strikes import Strike, rubbed_out, strikes_in

MAX_SECONDS = 100
"""For one page or picture. It is less than a reader's own limit, so that a slow page loses no other."""
MAX_PIXELS = 25_000_000
"""A larger picture is scaled down."""

NO_TESSERACT = "OCR needs Tesseract (apt install tesseract-ocr, or brew install tesseract)"
NO_TEXT = "OCR found no text there"
MOSTLY_LOST = "OCR made out only a part (for another language, set ocr_languages)"
STRUCK_LOST = "OCR could not make out some words that are struck out"

_AS_ONE_BLOCK = ("--psm", "6")
"""It loses least, but garbles columns whose lines are not level with each other."""
_AS_A_PAGE = ("--psm", "3")
"""Tesseract's default, which drops whatever it takes for a picture."""
_AS_A_SHADED_PAGE = (*_AS_A_PAGE, "-c", "thresholding_method=2")
"""It tells ink from paper anew in each part, as shaded cells and photographs need."""
_SURE = 50
"""Tesseract's confidence in a word, of 100, from which it counts as read."""
_NOT_WORDS = re.compile(r"[|_—=~]+")
_BARRED_LETTERS = re.compile("[-+#4AEFHeft\u0530-\uffff]")
"""Where these touch, their own bars make a line. So may the letters of any script beyond Cyrillic."""


class Recognition(NamedTuple):
    phrases: list[Phrase]
    """In pixels from the picture's top left corner, so every height is negative."""
    fault: str = ""


class _Word(NamedTuple):
    line: tuple[str, ...]
    left: int
    top: int
    right: int
    bottom: int
    confidence: float
    text: str

    def struck_by(self, strikes: list[Strike]) -> set[int]:
        box = self.left, self.top, self.right, self.bottom
        return {place for strike in strikes for place in strike.letters_crossed(self.text, *box)}


class _Attempt(NamedTuple):
    share: float
    """Of the ink, how much is in words that Tesseract is sure of."""
    lines: list[list[_Word]]

    @property
    def score(self) -> float:
        """Doubtful words count against it, since they may be junk among the words that cover the ink."""
        are_sure = [word.confidence >= _SURE for line in self.lines for word in line]
        return self.share * sum(are_sure) / max(len(are_sure), 1)


def why_unavailable(options: ReadOptions) -> str:
    installed = options.usable_languages()
    if not installed:
        return NO_TESSERACT
    missing = [language for language in options.ocr_languages if language not in installed]
    return f"Tesseract lacks the language {', '.join(missing)} (the ocr_languages setting)" if missing else ""


def has_ink(picture: Image.Image) -> bool:
    """Whether a grey picture has sharp marks on it, as a blank page or a shaded background has not."""
    return _amount(_edges(picture)) > 60


def recognised(picture: Image.Image, options: ReadOptions) -> Recognition:
    """Read a grey picture of no more than `MAX_PIXELS`."""
    reason = why_unavailable(options)
    if reason:
        return Recognition([], reason)
    if not has_ink(picture):
        return Recognition([], NO_TEXT)
    try:
        best, strikes = _best_attempt(picture, _Tesseract(options.chosen_languages()))
    except subprocess.TimeoutExpired:
        return Recognition([], f"{OCR_TOO_SLOW} ({MAX_SECONDS} seconds)")
    except OSError as error:
        raise UnreadableError(f"Tesseract could not be started ({error.strerror})", is_passing=True) from error
    except subprocess.CalledProcessError as error:
        if -error.returncode in (signal.SIGKILL, signal.SIGTERM):  # A note would be kept, and the page never read.
            raise UnreadableError("Tesseract was stopped while reading it", is_passing=True) from error
        return Recognition([], "Tesseract failed on it")
    phrases = _phrases(best.lines, strikes)
    if sum(len(each.text) for each in phrases) < 3 or best.share < 0.05:
        return Recognition([], NO_TEXT)
    if best.share < 0.6:
        return Recognition(phrases, MOSTLY_LOST)
    is_lost = (not any(word.struck_by([strike]) for line in best.lines for word in line) for strike in strikes)
    return Recognition(phrases, STRUCK_LOST if any(is_lost) else "")


class _Tesseract:
    """Its runs share one time limit."""

    def __init__(self, languages: tuple[str, ...]) -> None:
        self._languages = "+".join(languages)
        self._deadline = time.monotonic() + MAX_SECONDS

    def lines(self, picture: Image.Image, mode: tuple[str, ...]) -> list[list[_Word]]:
        listing = self._run(picture, *mode, "-l", self._languages, "-c", "tessedit_create_tsv=1")
        words = []
        for fields in (row.split("\t") for row in listing.split("\n")[1:]):
            if len(fields) == 12 and fields[11].strip() and not _NOT_WORDS.fullmatch(fields[11]):
                left, top, width, height = map(int, fields[6:10])
                box = left, top, left + width, top + height
                words.append(_Word(tuple(fields[2:5]), *box, float(fields[10]), fields[11].strip()))
        lines = (list(line) for _, line in groupby(words, key=lambda word: word.line))
        # A doubtful word among sure ones stays, since it may be a "not". A line of them is a stamp or a drawing.
        return [line for line in lines if any(word.confidence >= _SURE and _is_word(word, line) for word in line)]

    def turn_needed(self, picture: Image.Image) -> int:
        """Return by how many degrees clockwise the picture must be turned to be upright."""
        try:
            report = self._run(picture, "--psm", "0", "-c", "min_characters_to_try=10")
        except subprocess.CalledProcessError:  # It has too little text to tell, or the data for this is not installed.
            return 0
        turn = re.search(r"Rotate: (\d+)", report)
        return int(turn[1]) if turn else 0

    def _run(self, picture: Image.Image, *arguments: str) -> str:
        # It is only ever given a picture that we wrote: anything else it would take for a list of files to open.
        source = io.BytesIO()
        picture.save(source, "PPM")
        return subprocess.run(
            ["tesseract", "stdin", "stdout", "--dpi", "300", *arguments],
            input=source.getvalue(),
            capture_output=True,
            check=True,
            env=os.environ | {"OMP_THREAD_LIMIT": "1"},  # Its threads cost more time than they save.
            timeout=max(self._deadline - time.monotonic(), 0.01),
        ).stdout.decode(errors="replace")


def _is_word(word: _Word, line: list[_Word]) -> bool:
    """Specks are often read as one or two letters, with confidence."""
    return sum(map(str.isalnum, word.text)) > 2 or min(each.confidence for each in line) > 80


def _best_attempt(picture: Image.Image, tesseract: _Tesseract) -> tuple[_Attempt, list[Strike]]:
    def attempt(picture: Image.Image, mode: tuple[str, ...]) -> _Attempt:
        lines = tesseract.lines(picture, mode)
        return _Attempt(_share_read(picture, lines), lines)

    best = attempt(picture, _AS_ONE_BLOCK)
    turn = tesseract.turn_needed(picture) if best.share < 0.6 else 0
    if turn:
        upright = picture.rotate(-turn, expand=True)
        turned = attempt(upright, _AS_ONE_BLOCK)
        if turned.share > best.share:
            picture, best = upright, turned
    strikes = _strikes(picture, best.lines)
    if strikes:
        picture = rubbed_out(picture, strikes)
        best = attempt(picture, _AS_ONE_BLOCK)
    for mode in (_AS_A_PAGE, _AS_A_SHADED_PAGE):
        if best.score < 0.95:
            best = max(best, attempt(picture, mode), key=lambda each: each.score)
    return best, strikes


def _strikes(picture: Image.Image, lines: list[list[_Word]]) -> list[Strike]:
    words = [word for line in lines for word in line]
    return [strike for strike in strikes_in(picture, _usual_height(lines)) if not _is_of_letters(strike, words)]


def _is_of_letters(line: Strike, words: list[_Word]) -> bool:
    """Whether it is only the top of one large letter, or the bars of several, in words that were read with ease."""
    crossed = [(word, word.text[place]) for word in words for place in word.struck_by([line])]
    if not crossed or any(word.confidence < 85 for word, _ in crossed):
        return False
    is_short = all(line.right - line.left < 1.25 * (word.bottom - word.top) for word, _ in crossed)
    return is_short or len(crossed) == 1 or all(_BARRED_LETTERS.match(letter) for _, letter in crossed)


def _usual_height(lines: list[list[_Word]]) -> float:
    """With no words to go by, it is that of ordinary type at 300 dots an inch."""
    return median([word.bottom - word.top for line in lines for word in line] or [32])


def _edges(picture: Image.Image) -> Image.Image:
    """Mark where light meets dark from left to right. Letters do so often, and a dark border or a rule hardly does."""
    small = picture.reduce(2) if min(picture.size) > 1 else picture  # which also smooths out specks
    contrast = ImageChops.difference(small, ImageChops.offset(small, 2, 0))
    shades = [shade for shade, count in enumerate(small.histogram()) if count]
    threshold = max(40, (shades[-1] - shades[0]) // 3)
    return ImageOps.crop(contrast, (min(2, small.width - 1), 0, 0, 0)).point(lambda level: 255 * (level > threshold))


def _amount(edges: Image.Image) -> int:
    return edges.histogram()[255]


def _share_read(picture: Image.Image, lines: list[list[_Word]]) -> float:
    edges = _edges(picture)
    whole, pen = _amount(edges), ImageDraw.Draw(edges)
    usual_height = _usual_height(lines)
    for line in lines:
        # Where it has run two lines together, a word's box is far taller than the others on its line.
        height = max(median(word.bottom - word.top for word in line), usual_height)
        for word in line:
            if word.confidence >= _SURE and word.bottom - word.top < 1.8 * height:
                pen.rectangle((word.left / 2 - 4, word.top / 2 - 2, word.right / 2 + 2, word.bottom / 2 + 2), fill=0)
    return 1 - _amount(edges) / max(whole, 1)


def _phrases(lines: list[list[_Word]], strikes: list[Strike]) -> list[Phrase]:
    """Give the words of each line one baseline and size, and take out the slant of a page that was scanned askew."""
    slants = [
        (line[-1].bottom + line[-1].top - line[0].bottom - line[0].top) / 2 / (line[-1].left - line[0].left)
        for line in lines
        if line[-1].left - line[0].left > 15 * (line[0].bottom - line[0].top)
    ]
    slant = median(slants or [0])
    usual_height = _usual_height(lines)
    words: list[Phrase] = []
    for line in lines:
        height = median(word.bottom - word.top for word in line)
        # Letters are of many heights, so only a line that clearly differs is in another size of type.
        size = 1.35 * max(height if height > 1.5 * usual_height else usual_height, 1)
        baseline = -median(word.bottom - slant * word.left for word in line)
        for before, word in zip([line[0], *line], line, strict=False):
            shift, is_spaced = slant * word.top, not UNSPACED_LETTER.match(before.text[-1])
            # The gaps between unspaced letters are wider in ink than in type.
            left = min(word.left, before.right) if not is_spaced and word.left - before.right < size / 2 else word.left
            gap = Gap.SPACE if is_spaced else Gap.NONE
            fragments = _fragments(word.text, word.struck_by(strikes))
            words.append(Phrase(fragments, left + shift, word.right + shift, baseline, size, len(words), gap))
    return joined(words, Rules())


def _fragments(word: str, struck: set[int]) -> list[Fragment]:
    stretches = groupby(range(len(word)), key=lambda place: Look.STRUCK if place in struck else Look.PLAIN)
    return [Fragment("".join(word[place] for place in places), look) for look, places in stretches]
