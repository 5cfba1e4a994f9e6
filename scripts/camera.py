"""Pictures of the running app, drawn cell by cell as a terminal would."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import anyio
from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from duale_tui.cli.session import open_session
from duale_tui.config.settings import Settings
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.ui.app import DualeApp
from duale_tui.ui.demo.clock import TourClock
from duale_tui.ui.demo.keyboard import until
from scripts.shapes import shape

A = TypeVar("A", bound=DualeApp)

FOLDER = Path(__file__).parent.parent / "screenshots"
_FONTS = {
    False: ("FiraCode-Regular.ttf", "DejaVuSansMono.ttf", "DejaVuSans.ttf"),
    True: ("FiraCode-Bold.ttf", "DejaVuSansMono-Bold.ttf", "DejaVuSans-Bold.ttf"),
}
"""For plain and for bold text. The first that has a character draws it."""
_ADVANCE = 0.6
"""The width of a Fira Code character, in ems."""
_SLANT = 0.18
_PATIENCE_SECONDS = 300
_NO_GLYPH = "\U0010fffd"


@asynccontextmanager
async def running(kind: type[A], size: tuple[int, int], clock: TourClock) -> AsyncIterator[A]:
    """Run the app without a terminal, on the mock and throwaway data."""
    with TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), max_running=30)
        async with open_session(settings, attended=True, clock=clock) as workspace:
            app = kind(workspace, settings, {})
            app._filters.clear()  # NO_COLOR is about the developer's terminal, not the pictures
            async with app.run_test(size=size, notifications=True), background_tasks() as group:
                group.start_soon(_give_up_if_stuck, app)
                yield app
            await workspace.lifetime.wind_down([])


async def _give_up_if_stuck(app: DualeApp) -> None:
    with anyio.move_on_after(_PATIENCE_SECONDS):
        await until(lambda: app.crashed)
    screen = "\n".join(strip.text for strip in screen_of(app))
    raise RuntimeError(f"The app never showed what the picture needs. It shows:\n{screen}")


def screen_of(app: DualeApp) -> list[Strip]:
    with app._context():
        update = app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
    return [Strip.join(line) for line in update.strips]


class Camera:
    def __init__(self, cell_width: int) -> None:
        self._width, self._height = cell_width, round(cell_width * 2.1)
        self._fonts = {bold: [_font(name, cell_width / _ADVANCE) for name in names] for bold, names in _FONTS.items()}
        self._glyph = cache(self._draw_glyph)

    def picture(self, screen: list[Strip], margin_color: str) -> Image.Image:
        width, height = self._width, self._height
        image = Image.new("RGB", ((screen[0].cell_length + 2) * width, len(screen) * height + 2 * width), margin_color)
        for row, strip in enumerate(screen):
            x, y, glyphs = width, width + row * height, []
            for text, given, _ in strip:
                style = given or Style()
                ink, paper = (
                    color.get_truecolor().hex if color else margin_color for color in (style.color, style.bgcolor)
                )
                if style.reverse:
                    ink, paper = paper, ink
                image.paste(paper, (x, y, x + cell_len(text) * width, y + height))
                for character in text:
                    if character != " " or style.underline:
                        glyphs.append((ink, x, self._glyph(character, style.bold, style.italic, style.underline)))
                    x += cell_len(character) * width
            # After every background, since a glyph may lean into the next cell.
            for ink, x, mask in glyphs:
                image.paste(ink, (x, y), mask)
        return image

    def _draw_glyph(
        self, character: str, bold: bool | None, italic: bool | None, underline: bool | None
    ) -> Image.Image:
        width, height = self._width, self._height
        if mask := shape(character, width, height):
            return mask
        mask, baseline = Image.new("L", (3 * width, height)), round(height * 0.76)
        fonts = self._fonts[bool(bold)][character == "✓" :]  # Fira Code's looks like a square root
        font = next(
            (font for font in fonts if bytes(font.getmask(character)) != bytes(font.getmask(_NO_GLYPH))), fonts[0]
        )
        ImageDraw.Draw(mask).text((cell_len(character) * width / 2, baseline), character, 255, font, anchor="ms")
        if italic:
            lean = (1, _SLANT, -_SLANT * baseline, 0, 1, 0)
            mask = mask.transform(mask.size, Image.Transform.AFFINE, lean, Image.Resampling.BICUBIC)
        if underline:
            mask.paste(255, (0, baseline + width // 4, width, baseline + width // 4 + max(1, width // 10)))
        return mask


def _font(name: str, size: float) -> ImageFont.FreeTypeFont:
    try:
        return ImageFont.truetype(name, size)
    except OSError:
        sys.exit(f"The font {name} is missing. Install Fira Code and DejaVu (on Debian: fonts-firacode, fonts-dejavu).")
