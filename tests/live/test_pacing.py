import anyio
import pytest

from duale_tui.live.pacing import Stagger, paced
from duale_tui.sdk.concurrency import background_tasks


async def test_streams_that_open_together_are_spread_out(monkeypatch):
    turns = []

    async def note(instant):
        turns.append(instant)

    monkeypatch.setattr(anyio, "current_time", lambda: 100.0)
    monkeypatch.setattr(anyio, "sleep_until", note)
    stagger = Stagger()
    for _ in range(150):
        await stagger.wait_turn()
    assert max(turns[:8]) <= 100
    assert 102 < turns[-1] < 105


async def test_a_replay_lets_other_work_run(monkeypatch):
    monkeypatch.setattr(anyio, "current_time", lambda: 100.0)
    read, read_by_then = [], []

    async def replay():
        for _ in range(100):
            yield b"block"

    async def other_work():
        read_by_then.append(len(read))

    async with background_tasks() as group:
        group.start_soon(other_work)
        async for block in paced(replay()):
            read.append(block)
    assert (len(read), read_by_then[0] < 20) == (100, True)


@pytest.mark.parametrize(("gap", "gathers"), [(0, False), (0.005, True), (0.5, False)])
async def test_only_a_fast_live_stream_is_left_to_gather(monkeypatch, gap, gathers):
    now, pauses = [0.0], []

    async def note(seconds):
        pauses.append(seconds)

    async def stream():
        now[0] += gap
        yield b"block"

    monkeypatch.setattr(anyio, "current_time", lambda: now[0])
    monkeypatch.setattr(anyio, "sleep", note)
    assert [block async for block in paced(stream())] == [b"block"]
    assert bool(pauses) == gathers


async def test_what_has_gathered_is_passed_on_before_the_next_pause(monkeypatch):
    now, steps = [0.0], []

    async def note(_):
        steps.append("pause")

    async def stream():
        for wait in (0.005, 0.002, 0, 0, 0.005):
            now[0] += wait
            yield b"block"

    monkeypatch.setattr(anyio, "current_time", lambda: now[0])
    monkeypatch.setattr(anyio, "sleep", note)
    async for block in paced(stream()):
        steps.append(block.decode())
    assert steps == ["block", "pause", "block", "block", "block", "block", "pause"]
