from datetime import UTC, datetime

import pytest

from duale_tui.live import following
from tests.gateway.fixtures import start_gateway  # noqa: F401
from tests.live.driving import HurriedClock
from tests.scripted import ScriptedBackend


@pytest.fixture
def scripted():
    return ScriptedBackend()


@pytest.fixture
def gateway(start_gateway, scripted):  # noqa: F811
    return start_gateway(backend=scripted)


@pytest.fixture
def clock():
    return HurriedClock(datetime.now(UTC))


@pytest.fixture
async def live(gateway, clock):
    async with gateway.connect(clock=clock) as backend:
        yield backend


@pytest.fixture
def short_grace(monkeypatch):
    """For tests in which no event is coming, so that waiting for one only takes time."""
    monkeypatch.setattr(following, "GRACE_SECONDS", 0.1)
