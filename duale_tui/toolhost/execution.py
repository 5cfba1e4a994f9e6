"""Runs the user's function, so that whatever it does harms only its own call."""

import asyncio
import copy
import inspect
import json
import logging
import random
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, TypeAlias

from pydantic import ValidationError
from pydantic_core import to_json

from duale_tui.sdk.clock import Clock, move_on_at
from duale_tui.sdk.errors import OutcomeUnknownError, ToolError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.record import first_fault
from duale_tui.sdk.tools import ApprovalRequest, Approver, ToolResult, as_output, blocked, timed_out
from duale_tui.toolhost.doubt import leaves_outcome_unknown
from duale_tui.toolhost.tools import SdkTool, ToolContext, running_call
from duale_tui.toolhost.toolset import ToolSet, variables_around

MAX_RESULT_BYTES = 1_000_000
MAX_THREADS = 256
MAX_TRACEBACK = 20_000
RETRY_PAUSE_SECONDS = 0.1, 1.0
USER_CODE = "tool "
"""How the name of a thread or task that runs the user's code begins."""

logger = logging.getLogger(__name__)

# A thread that outlives its time-out keeps its place, so this also bounds what hung Tools can pile up.
_places = threading.BoundedSemaphore(MAX_THREADS)

_ResultOrError: TypeAlias = ToolResult | BaseException
"""How one attempt ended: with a result, or with what the function raised."""

_unfinished: set[asyncio.Task[_ResultOrError]] = set()
"""The event loop holds its tasks only weakly."""


def _failed(message: str) -> ToolResult:
    return ToolResult(outcome=ToolCallOutcome.FAILED, output=message)


def prepare(toolset: ToolSet, tool: SdkTool, arguments: dict[str, Any]) -> partial[object] | ToolResult:
    """Return the call, ready to run, or its failure if the arguments do not fit."""
    try:
        return partial(tool.function, **tool.parameters.bind(arguments))
    except ValidationError as error:
        return _failed(f"The arguments do not fit {tool.name}, so it was not run. {first_fault(error)}")
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a validator is the user's code too
        return _raised(toolset, tool, error, ToolCallOutcome.FAILED)


async def execute(
    toolset: ToolSet,
    tool: SdkTool,
    call: Callable[[], object],
    context: ToolContext,
    clock: Clock,
    is_halted: Callable[[], Awaitable[object]],
) -> ToolResult:
    """Run a call until it succeeds, its retries or its time are spent, or `is_halted` forbids another attempt."""
    async with move_on_at(context.deadline_at, clock):
        while True:
            ended = await _attempt(tool.name, call, context)
            if isinstance(ended, ToolResult):
                return ended
            pause = random.uniform(*RETRY_PAUSE_SECONDS) if toolset.pauses_before_retry else 0
            in_time = clock.now() + timedelta(seconds=pause) < context.deadline_at
            if context.attempt > tool.retries or not _may_repeat(tool, ended) or not in_time:
                break
            await clock.sleep(pause)
            if await is_halted():
                break
            context = replace(context, attempt=context.attempt + 1)
        return _raised(toolset, tool, ended, _outcome(tool, ended))
    return timed_out(tool.definition)


def as_approver(approve: Callable[[ApprovalRequest], object]) -> Approver:
    """Run a program's `approve` function as a Tool is run. Whatever it does but return True refuses the call."""

    async def approver(request: ApprovalRequest) -> bool | str:
        # It gets a copy, so that what runs is what was shown.
        ended = await _attempt("approve", partial(approve, copy.deepcopy(request)), None)
        if isinstance(ended, ToolError):
            return str(ended)
        if isinstance(ended, BaseException):
            logger.error("The approve function raised an exception\n%s", _traceback_of(ToolSet(), ended))
            return f"its approval raised {type(ended).__name__}."
        if isinstance(ended.output, str):
            return ended.output
        return ended.output.get("result") is True

    return approver


async def _attempt(name: str, call: Callable[[], object], context: ToolContext | None) -> _ResultOrError:
    running_call.set(context)  # each call has a task, and so a context, of its own
    begun = _begin(name, call) if inspect.iscoroutinefunction(call) else await _begin_in_thread(name, call)
    return begun if isinstance(begun, _ResultOrError) else await _finish(name, begun)


def _begin(name: str, call: Callable[[], object]) -> _ResultOrError | Awaitable[object]:
    try:
        value = call()
        return value if inspect.isawaitable(value) else _returned(name, value)
    except BaseException as error:  # noqa: BLE001 - sys.exit() in a Tool must not end the app
        return error


async def _begin_in_thread(name: str, call: Callable[[], object]) -> _ResultOrError | Awaitable[object]:
    if not _places.acquire(blocking=False):
        return blocked(f"{MAX_THREADS} blocking calls are still running, which is the limit.")
    future: Future[_ResultOrError | Awaitable[object]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        begun = _begin(name, call)
        _places.release()
        future.set_result(begun)

    # A pool's threads are joined at exit, so a hung Tool would keep the process alive.
    threading.Thread(target=copy_context().run, args=[work], name=USER_CODE + name, daemon=True).start()
    return await asyncio.wrap_future(future)


async def _finish(name: str, pending: Awaitable[object]) -> _ResultOrError:
    """The Tool gets a task of its own, which is cancelled and not waited for: it may well refuse to end."""

    async def outcome() -> _ResultOrError:
        try:
            return _returned(name, await pending)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
            return error

    task = asyncio.create_task(outcome(), name=USER_CODE + name)
    _unfinished.add(task)
    task.add_done_callback(_unfinished.discard)
    try:
        await asyncio.wait([task])
    finally:
        task.cancel()
    return task.result()


def _may_repeat(tool: SdkTool, error: BaseException) -> bool:
    return isinstance(error, Exception) and (tool.read_only or not leaves_outcome_unknown(error))


def _outcome(tool: SdkTool, error: BaseException) -> ToolCallOutcome:
    """A Tool's own word on how it ended counts, whatever led up to it."""
    if isinstance(error, OutcomeUnknownError):
        return ToolCallOutcome.UNKNOWN
    if isinstance(error, ToolError) or tool.read_only or not leaves_outcome_unknown(error):
        return ToolCallOutcome.FAILED
    return ToolCallOutcome.UNKNOWN


def _raised(toolset: ToolSet, tool: SdkTool, error: BaseException, outcome: ToolCallOutcome) -> ToolResult:
    shown = _traceback_of(toolset, error)
    if not isinstance(error, ToolError):
        logger.error("The Tool %s raised an exception\n%s", tool.name, shown)
    output = toolset.without_secrets(_for_the_model(tool, error), variables_around(error))
    if outcome is ToolCallOutcome.UNKNOWN:
        output += "\nIt may have taken effect: check before repeating it."
    return ToolResult(outcome=outcome, output=output, traceback=shown)


def _traceback_of(toolset: ToolSet, error: BaseException) -> str:
    # The first frame is this module's.
    lines = traceback.format_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
    return toolset.without_secrets("".join(lines), variables_around(error)).rstrip()[-MAX_TRACEBACK:]


def _for_the_model(tool: SdkTool, error: BaseException) -> str:
    if tool.error_transform and isinstance(error, Exception):
        try:
            return str(tool.error_transform(error))[:MAX_RESULT_BYTES]
        except (Exception, SystemExit) as fault:  # noqa: BLE001 - its traceback would repeat the Tool's, unredacted
            logger.error("The error_transform of the Tool %s raised %s", tool.name, type(fault).__name__)
    elif isinstance(error, ToolError):
        return str(error) or f"{tool.name} did not succeed."
    # The text of an exception that nobody planned may hold a path, a query or a secret.
    return f"{tool.name} raised {type(error).__name__}. Its traceback is shown only to the user."


def _returned(name: str, value: object) -> ToolResult:
    try:
        encoded = to_json(value, inf_nan_mode="null")
        data = json.loads(encoded)
    except (ValueError, RecursionError):
        logger.exception("The Tool %s returned a value with no JSON form", name)
        return _failed(f"{name} ran to its end, but its result ({type(value).__name__}) cannot be sent as JSON.")
    if len(encoded) > MAX_RESULT_BYTES:
        return _failed(
            f"{name} ran to its end, but its result has {len(encoded):,} bytes; the limit is {MAX_RESULT_BYTES:,}."
        )
    return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=as_output(data))
