"""The real harness on the sample Library, as the gateway and the contract suite both run it."""

from contextlib import asynccontextmanager

from duale_tui.harness.backend import open_harness
from duale_tui.harness.models.offline import OfflineModel
from duale_tui.harness.tools.library import LibraryTools
from duale_tui.library.library import SAMPLE, open_library
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.origin import Origin


@asynccontextmanager
async def open_plain_harness(data_dir, model=None, pace=0):
    clock, origin = SystemClock(), Origin(backend="mock", identity="default")
    model = model or OfflineModel(clock, pace)
    async with (
        open_library(SAMPLE, data_dir=None) as library,
        open_harness(
            origin=origin, data_dir=data_dir, model=model, library=LibraryTools(library, clock), clock=clock, pace=pace
        ) as harness,
    ):
        yield harness
