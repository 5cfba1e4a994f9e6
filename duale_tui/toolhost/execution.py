"""Runs the user's function, so that whatever it does harms only its own call."""

import asyncio
import inspect
import json
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from typing import Any

import anyio.lowlevel
from pydantic import ValidationError
from pydantic_core import to_json

from duale_tui.sdk.clock import Clock, move_on_at
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.record import first_fault
from duale_tui.sdk.tools import ToolResult, blocked
from duale_tui.toolhost.tools import SdkTool

MAX_RESULT_BYTES = 1_000_000
MAX_THREADS = 256

log = logging.getLogger(__name__)

# A thread that outlives its time-out keeps its place, so this also bounds what hung Tools can pile up.
_places = threading.BoundedSemaphore(MAX_THREADS)


def _failed(message: str) -> ToolResult:
    return ToolResult(outcome=ToolCallOutcome.FAILED, output=message.encode(errors="replace").decode())


def prepare(tool: SdkTool, arguments: dict[str, Any]) -> Callable[[], object] | ToolResult:
    """Return the call, ready to run, or its failure if the arguments do not fit."""
    try:
        return partial(tool.function, **tool.parameters.bind(arguments))
    except ValidationError as error:
        return _failed(f"The arguments do not fit {tool.name}, so it was not run. {first_fault(error)}")
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a validator is the user's code too
        return _raised(tool.name, error)


async def execute(name: str, call: Callable[[], object], *, due: datetime, clock: Clock) -> ToolResult:
    async with move_on_at(due, clock):
        begun = _begin(name, call) if inspect.iscoroutinefunction(call) else await _begin_in_thread(name, call)
        return begun if isinstance(begun, ToolResult) else await _finish(name, begun)
    return ToolResult(
        outcome=ToolCallOutcome.UNKNOWN,
        timed_out=True,
        output=f"{name} did not answer in time. It may have had its effect, or may still: check before repeating it.",
    )


def _begin(name: str, call: Callable[[], object]) -> ToolResult | Awaitable[object]:
    try:
        value = call()
        return value if inspect.isawaitable(value) else _returned(name, value)
    except BaseException as error:  # noqa: BLE001 - sys.exit() in a Tool must not end the app
        return _raised(name, error)


async def _begin_in_thread(name: str, call: Callable[[], object]) -> ToolResult | Awaitable[object]:
    if not _places.acquire(blocking=False):
        return blocked(f"{MAX_THREADS} blocking calls are still running, which is the limit.")
    future: Future[ToolResult | Awaitable[object]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        begun = _begin(name, call)
        _places.release()
        future.set_result(begun)

    # A pool's threads are joined at exit, so a hung Tool would keep the process alive.
    threading.Thread(target=work, name=f"tool {name}", daemon=True).start()
    return await asyncio.wrap_future(future)


async def _finish(name: str, pending: Awaitable[object]) -> ToolResult:
    try:
        return _returned(name, await pending)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            raise
        # This raises if the cancellation is ours, and not one that leaked from a task of the Tool's own.
        await anyio.lowlevel.checkpoint_if_cancelled()
        return _raised(name, error)


def _raised(name: str, error: BaseException) -> ToolResult:
    if isinstance(error, ToolError):
        return _failed(str(error) or f"{name} failed.")
    # The text of an exception that nobody planned may hold a path, a query or a secret.
    log.error("The Tool %s raised an exception", name, exc_info=error)
    return _failed(f"{name} raised {type(error).__name__}. The details are in the application's log.")


def _returned(name: str, value: object) -> ToolResult:
    try:
        encoded = to_json(value, inf_nan_mode="null")
        data = json.loads(encoded)
    except (ValueError, RecursionError):
        log.exception("The Tool %s returned a value with no JSON form", name)
        return _failed(f"{name} ran to its end, but its result ({type(value).__name__}) cannot be sent as JSON.")
    if len(encoded) > MAX_RESULT_BYTES:
        return _failed(
            f"{name} ran to its end, but its result has {len(encoded):,} bytes; the limit is {MAX_RESULT_BYTES:,}."
        )
    output = data if isinstance(data, str | dict) else {"result": data}
    return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=output)
