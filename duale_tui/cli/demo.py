"""`duale-tui demo`."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from duale_tui.cli.app import run_app
from duale_tui.cli.console import Exit
from duale_tui.cli.logs import log_path
from duale_tui.config.settings import Settings
from duale_tui.ui.demo.app import DemoApp
from duale_tui.ui.demo.clock import TourClock


async def main(_: Namespace, settings: Settings) -> Exit:
    with TemporaryDirectory(prefix="duale-tui-demo-") as folder:
        # Only the look is the user's. Their backend, Library, Tools or keys would make it another tour.
        look = {"theme": settings.sources["theme"]} if settings.theme else {}
        throwaway = Settings(data_dir=Path(folder), theme=settings.theme, sources=look)
        return await run_app(DemoApp, throwaway, log=log_path(settings), clock=TourClock(settings.pace))
