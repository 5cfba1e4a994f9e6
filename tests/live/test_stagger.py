import anyio

from duale_tui.live.following import Stagger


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
