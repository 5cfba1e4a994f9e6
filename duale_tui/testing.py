"""For an application's own tests: a model that follows a script, and a clock that moves when it is told to.

model = ScriptedModel({"Refund it": [call("refund", order=7), "Refunded."], "Slowly": [Gate()]})
async with create_sdk(model=model, clock=FakeClock(), tools=[refund]) as sdk: ...

The clock must not move while a Tool is still at work, or a slow machine would time it out. Nor can it wait for a Tool
that hangs. One that waits at a `Gate` or on the clock is known to be at rest. Any other is taken to hang once it has
done nothing for about half a second. That is counted in polls that saw no work, so it stretches on a loaded machine.
"""

import asyncio
import inspect
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from queue import Queue
from weakref import WeakSet

import anyio
import anyio.lowlevel

import duale_tui.harness.backend
import duale_tui.toolhost.host  # noqa: F401 - loaded now, or the first test would take half a second longer
from duale_tui.harness.models.scripted import RESTART, Gate, Say, ScriptedModel, call, delegate, fail, refuse
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import UsageError
from duale_tui.storage.writer import is_a_write_under_way
from duale_tui.toolhost.execution import USER_CODE

__all__ = ["RESTART", "FakeClock", "Gate", "Say", "ScriptedModel", "call", "delegate", "fail", "refuse"]

_QUIET_ROUNDS = 100
"""Turns of the event loop with no thread at work, after which whatever could go on has done so."""
_POLL_SECONDS = 0.01
_MAX_IDLE_POLLS = 50
_WORK_SECONDS = 0.03
"""Threads that have used this much CPU are at work. One that only wakes to look at a flag uses far less."""
_MAX_REST_SECONDS = 10.0
_MAX_STEPS = 1_000


class FakeClock:
    """Deadlines and time-outs follow it, and only a test moves it. It starts at `now`, or at the present."""

    def __init__(self, now: datetime | None = None) -> None:
        now = now or datetime.now(UTC)
        if now.tzinfo is None:
            raise UsageError("FakeClock takes a time with a time zone.")
        self.alarms: list[datetime] = []
        """The instants that sleepers are waiting for."""
        self._now = now
        self._moved = Signal()
        self._hung: WeakSet[object] = WeakSet()

    def now(self) -> datetime:
        return self._now

    async def sleep(self, seconds: float) -> None:
        await self.sleep_until(self._now + timedelta(seconds=seconds))

    async def sleep_until(self, instant: datetime) -> None:
        self.alarms.append(instant)
        try:
            await anyio.lowlevel.checkpoint()
            while self._now < instant:
                await self._moved.wait()
        finally:
            self.alarms.remove(instant)

    async def advance(self, seconds: float | timedelta = 0) -> None:
        """Let time pass. Tasks first get as far as they can, and do so again after each thing that falls due."""
        duration = seconds if isinstance(seconds, timedelta) else timedelta(seconds=seconds)
        if duration < timedelta(0):
            raise UsageError("A clock cannot be advanced by a negative time.")
        end = self._now + duration
        await self._rest()
        for _ in range(_MAX_STEPS):  # the application's own sleeper may wake every second
            due = [alarm for alarm in self.alarms if self._now < alarm < end]
            if not due:
                break
            self._set(min(due))
            await self._rest()
        self._set(max(end, self._now))
        await self._rest()

    def jump(self, **duration: float) -> None:
        """Move at once, as when a laptop wakes, and wait for nothing. It takes the arguments of `timedelta`."""
        self._set(self._now + timedelta(**duration))

    def _set(self, now: datetime) -> None:
        self._now = now
        self._moved.notify()

    async def _rest(self) -> None:
        """Return once nothing can go on without time passing or the test doing something."""
        give_up_at = time.monotonic() + _MAX_REST_SECONDS
        idle_polls: Counter[object] = Counter()
        cpu_seconds = _cpu_seconds_of_other_threads()
        quiet_rounds = 0
        while quiet_rounds < _QUIET_ROUNDS and time.monotonic() < give_up_at:
            if _cpu_seconds_of_other_threads() - cpu_seconds > _WORK_SECONDS:
                cpu_seconds = _cpu_seconds_of_other_threads()
                idle_polls.clear()
            running = [each for each in _user_code_at_work() if each not in self._hung]
            idle_polls.update(running)
            self._hung.update(each for each in running if idle_polls[each] > _MAX_IDLE_POLLS)
            if running or is_a_write_under_way() or _is_a_worker_busy():
                quiet_rounds = 0
                await anyio.sleep(_POLL_SECONDS if running else _POLL_SECONDS / 10)
            else:
                quiet_rounds += 1
                await anyio.lowlevel.checkpoint()


def _user_code_at_work() -> list[object]:
    threads = [thread for thread in threading.enumerate() if thread.name.startswith(USER_CODE)]
    tasks = [task for task in asyncio.all_tasks() if task.get_name().startswith(USER_CODE)]
    return [*threads, *(task for task in tasks if not _waits_for_the_test(task))]


def _waits_for_the_test(task: asyncio.Task[object]) -> bool:
    """Whether it is awaiting a `Gate` or a `FakeClock`, however many calls down."""
    awaited: object = task.get_coro()
    while inspect.iscoroutine(awaited):
        if awaited.cr_code in (Gate.wait.__code__, FakeClock.sleep_until.__code__):
            return True
        awaited = awaited.cr_await
    return False


def _cpu_seconds_of_other_threads() -> float:
    return time.process_time() - time.thread_time()


def _is_a_worker_busy() -> bool:
    """The stores are read in anyio's worker threads, each of which has a queue of its jobs."""
    queues = (getattr(thread, "queue", None) for thread in threading.enumerate())
    return any(isinstance(queue, Queue) and queue.unfinished_tasks for queue in queues)
