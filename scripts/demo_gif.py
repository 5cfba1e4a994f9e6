"""Film the real demo as screenshots/demo.gif: python -m scripts.demo_gif"""

import anyio
from PIL import Image
from textual.strip import Strip

from duale_tui.ui.demo.app import DemoApp
from duale_tui.ui.demo.clock import MOCK_SPEED, TICK_SECONDS, TourClock
from duale_tui.ui.text.themes import DARK
from scripts.camera import FOLDER, Camera, running, screen_of

SIZE = (120, 34)
CELL_WIDTH = 9
TICKS_PER_FRAME = 5
FRAME_MILLISECONDS = 200
"""A little faster than the tour itself."""
LAST_FRAME_MILLISECONDS = 2_000
PALETTE_SAMPLES = 12


class FilmingClock(TourClock):
    """Takes frames by the tour's own time, so a slow machine makes the same film."""

    def __init__(self) -> None:
        super().__init__(pace=MOCK_SPEED)
        self.app: DemoApp | None = None
        self.frames: list[list[Strip]] = []
        self._ticks = 0

    async def pause(self, seconds: float = TICK_SECONDS) -> None:
        for _ in range(round(seconds / TICK_SECONDS)):
            await super().pause()
            self._ticks += 1
            # A screen that has only just opened has no rows yet.
            if self.app and self._ticks % TICKS_PER_FRAME == 0 and (frame := screen_of(self.app)):
                self.frames.append(frame)


async def film() -> list[list[Strip]]:
    clock = FilmingClock()
    async with running(DemoApp, SIZE, clock) as clock.app:
        while clock.app.touring:
            await anyio.sleep(0.1)
    return clock.frames


def shared_palette(pictures: list[Image.Image]) -> Image.Image:
    """With one palette, a frame stores only the pixels that changed."""
    width, height = pictures[0].size
    sheet = Image.new("RGB", (width, height * len(pictures)))
    for place, picture in enumerate(pictures):
        sheet.paste(picture, (0, place * height))
    return sheet.quantize(128, Image.Quantize.FASTOCTREE)


def main() -> None:
    camera, background = Camera(CELL_WIDTH), str(DARK.background)
    frames = anyio.run(film)
    palette = shared_palette([camera.picture(frame, background) for frame in frames[:: len(frames) // PALETTE_SAMPLES]])
    first, *rest = (
        camera.picture(frame, background).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames
    )
    FOLDER.mkdir(exist_ok=True)
    file = FOLDER / "demo.gif"
    durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
    first.save(file, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)
    print(f"{FOLDER.name}/{file.name}: {sum(durations) / 1000:.0f} s, {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
