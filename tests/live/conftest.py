from datetime import UTC, datetime

import pytest

from duale_tui.live import following
from tests.gateway.fixtures import start_gateway  # noqa: F401
from tests.gateway.puppet import Puppet
from tests.live.driving import HurriedClock


@pytest.fixture
def puppet():
    return Puppet()


@pytest.fixture
def gateway(start_gateway, puppet):  # noqa: F811
    return start_gateway(backend=puppet)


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
