"""A whole data folder that the release with format 2 wrote. It is never regenerated.

It was in /srv/example, beside `contracts` and `memo.md`. tasks.json lists its Tasks, apart from those of these tables:

| Table | Questions | Cells |
|---|---|---|
| contracts | Two, of four documents | Two answered, three silent, one failed, and two of an empty file |
| typed | One with a schema, of acme.md | Answered |
| halted | Two, of four documents | One stopped, and seven never asked |
"""

import shutil
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.testing import FakeClock

FIXTURE = Path(__file__).parent / "fixtures" / "format-2"
JUST_AFTER = datetime(2026, 12, 31, 14, 0, tzinfo=UTC)
"""An instant at which nothing in it has expired."""


def copy_data_folder(into):
    return Path(shutil.copytree(FIXTURE / "data", into / "data"))


@asynccontextmanager
async def session_on(data_dir, now=JUST_AFTER):
    settings = load_settings({"data_dir": str(data_dir), "backend": "mock", "pace": 0})
    async with open_session(settings, clock=FakeClock(now)) as workspace:
        yield workspace
