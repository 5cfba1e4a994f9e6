"""fixtures/tool-calls-format-1.db was written by the released version, and is never regenerated."""

import shutil
from contextlib import AsyncExitStack
from pathlib import Path

from duale_tui.testing import FakeClock
from duale_tui.toolhost.claims import CUT_SHORT, CallKey, Claims
from tests.clocks import START


async def test_tool_calls_of_format_1_open_whole(tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures/tool-calls-format-1.db", tmp_path / "tool-calls.db")
    sent, unsent, running = (CallKey("ordering-1", name) for name in ("sent", "unsent", "running"))
    async with AsyncExitStack() as resources:
        claims = Claims(tmp_path, FakeClock(), resources)
        assert [await claims.claim(key, START) for key in (sent, unsent, running)] == [False] * 3
        assert set(await claims.unsent("ordering-1")) == {unsent, running}
        assert (await claims.ending(sent)).result.output == {"order": "№ 7"}
        assert (await claims.ending(unsent)).result.timed_out
        assert (await claims.ending(running)).result == CUT_SHORT
        assert await claims.why_stopped("stopped-task")
