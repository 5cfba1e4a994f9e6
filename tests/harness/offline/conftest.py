import pytest

from tests.harness.offline.mock import open_mock


@pytest.fixture
async def ask():
    async with open_mock() as ask:
        yield ask
