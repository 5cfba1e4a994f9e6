from pathlib import Path

import anyio
import psutil
import pytest

from duale_tui.storage.children import ChildError, ChildMemoryError, ChildTimeoutError, call_in_child, open_child
from tests.clocks import eventually
from tests.storage.errands import errand


@pytest.fixture(autouse=True)
def importable_errands(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))


@pytest.fixture
async def child():
    async with open_child(errand) as opened:
        yield opened


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_one_process_serves_each_call_and_ends_with_its_block():
    long_text = "é\n\udc80" * 100_000
    async with open_child(errand) as child:
        pid, echoed = await child.call("echo", long_text, seconds=30)
        assert echoed == long_text
        assert await child.call("echo", seconds=30) == [pid]
    assert not psutil.pid_exists(pid)


async def test_progress_is_passed_on_and_restarts_the_time_limit(child):
    seen = []
    await child.call("count", 12, seconds=1, on_progress=lambda done, total: seen.append((done, total)))
    assert seen == [(done, 12) for done in range(12)]


@pytest.mark.parametrize(
    ("name", "seconds", "fault"),
    [("hang", 0.05, ChildTimeoutError), ("crash", 30, ChildError), ("use all memory", 30, ChildMemoryError)],
)
async def test_each_fault_is_told_apart_and_the_next_call_works(child, name, seconds, fault):
    with pytest.raises(ChildError) as raised:
        await child.call(name, seconds=seconds)
    assert raised.type is fault
    assert (await child.call("echo", 1, seconds=30))[1] == 1


async def test_cancelling_a_call_ends_the_programs_that_it_started(child):
    started = []
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: child.call("start a program", seconds=600, on_progress=started.append))
        await eventually(lambda: started)
        group.cancel_scope.cancel()
    await eventually(lambda: has_ended(started[0]))


def test_a_blocking_call_leaves_no_process():
    pid, echoed = call_in_child(errand, "echo", {"a": 1}, seconds=30)
    assert (echoed, psutil.pid_exists(pid)) == ({"a": 1}, False)
