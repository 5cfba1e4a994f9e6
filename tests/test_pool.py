from contextlib import asynccontextmanager

import anyio
import pytest

from duale_tui.pool import open_pool
from duale_tui.sdk.errors import UsageError


@asynccontextmanager
async def resource(name, log):
    await anyio.sleep(0)
    log.append(f"open {name}")
    yield name
    await anyio.sleep(0)
    log.append(f"close {name}")


async def test_each_is_opened_once_and_closed_in_reverse_even_after_an_error():
    log = []

    async def use():
        async with open_pool() as pool:
            async with anyio.create_task_group() as group:
                for _ in range(3):
                    group.start_soon(pool.get, "a", lambda: resource("a", log))
            await pool.get("b", lambda: resource("b", log))
            raise KeyError

    with pytest.raises(KeyError):
        await use()
    assert log == ["open a", "open b", "close b", "close a"]


async def test_a_failure_to_open_reaches_the_caller_and_is_not_remembered():
    def refuse():
        raise UsageError("No")

    async with open_pool() as pool:
        with pytest.raises(UsageError):
            await pool.get("a", refuse)
        assert await pool.get("a", lambda: resource("a", [])) == "a"
