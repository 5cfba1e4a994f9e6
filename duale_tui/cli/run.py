"""`duale-tui run`."""

import io
import signal
import sys
from argparse import Namespace
from dataclasses import replace
from os.path import expanduser
from pathlib import Path

from pydantic import ValidationError

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import (
    check_flags_agree,
    default_deadline,
    no_such_task,
    open_session,
    remark_on_idle_flags,
)
from duale_tui.cli.watching import HeadlessWatcher, leaving_signals
from duale_tui.connect import check_usable, home_origin
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.deadlines import parse_deadline
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.record import first_fault
from duale_tui.sdk.requests import MAX_INSTRUCTION, RoutingPolicy, check_task_id, is_task_id, new_task_id
from duale_tui.settings import Settings
from duale_tui.workspace.drafts import Draft, read_schema
from duale_tui.workspace.workspace import Workspace


async def run(arguments: Namespace, settings: Settings) -> Exit:
    draft = _draft(arguments, settings)
    async with open_session(settings) as workspace:
        if arguments.parent is not None:
            draft = await _continuing(draft, arguments.parent, workspace, settings)
        origin = draft.origin or workspace.home
        if arguments.task_id and (repeated := await workspace.stored(draft.task_id)):
            origin = check_flags_agree(repeated.entry, settings)
        check_usable(origin, settings)
        if arguments.detach and not capabilities_of(origin).runs_remotely:
            raise UsageError(f"--detach needs the live backend: a {origin.backend} Task ends with its process.")
        draft.request(workspace.clock.now())
        await workspace.open_backend(origin)  # so that a wrong setting is refused before anything is recorded
        remark_on_idle_flags(origin, settings)
        with leaving_signals() as signals:
            watcher = HeadlessWatcher(workspace, await workspace.start(draft), as_json=arguments.json)
            return await (watcher.detach(signals) if arguments.detach else watcher.watch(signals, stops=True))


def _draft(arguments: Namespace, settings: Settings) -> Draft:
    if arguments.instruction is None and arguments.scenario is None:
        raise UsageError("Give an instruction, or - to read it from standard input.")
    if arguments.schema is not None and arguments.format not in (None, "json"):
        raise UsageError(f"--schema gives a JSON answer, so it cannot go with --format {arguments.format}.")
    deadline = arguments.task_deadline
    draft = Draft(
        instruction=_read_instruction() if arguments.instruction == "-" else arguments.instruction or "",
        deadline=default_deadline(settings) if deadline is None else parse_deadline(deadline),
        response_format=arguments.format if arguments.schema is None else read_schema(_path(arguments.schema)),
        priority=arguments.priority,
        routing_policy=None if arguments.routing is None else _routing(arguments.routing),
        files=tuple(map(_path, arguments.attach)),
        task_id=new_task_id() if arguments.task_id is None else check_task_id(arguments.task_id),
    )
    if arguments.scenario is None:
        return draft
    if arguments.parent is not None or (settings.from_flag("backend") and settings.backend != "mock"):
        raise UsageError("A scenario is a new Task on the mock. Leave out --continue and --backend.")
    scripted = draft.playing(arguments.scenario, home_origin(settings))
    return scripted if deadline is None else replace(scripted, deadline=draft.deadline)


async def _continuing(draft: Draft, prefix: str, workspace: Workspace, settings: Settings) -> Draft:
    parent = await workspace.find(prefix)
    if parent is None:
        if not is_task_id(prefix):
            raise no_such_task(prefix)
        return replace(draft, parent_task_id=prefix)  # another program's, perhaps: the backend will tell
    origin = check_flags_agree(parent, settings)
    if settings.from_flag("library") and origin.backend != "live":
        origin = origin.model_copy(update={"library": str(settings.library)})
    return replace(draft, parent_task_id=parent.task_id, origin=origin)


def _read_instruction() -> str:
    # asyncio answers Ctrl+C by cancelling its task, which a blocked read would never notice.
    asyncio_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        if sys.stdin.isatty():
            console.remark("Type the instruction, then Ctrl+D on a line of its own.")
        text = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig").read(2 * MAX_INSTRUCTION)
    except UnicodeDecodeError:
        raise UsageError("Standard input is not UTF-8 text. Save the instruction as UTF-8.") from None
    finally:
        signal.signal(signal.SIGINT, asyncio_handler)
    if len(text) == 2 * MAX_INSTRUCTION:
        raise UsageError(f"The instruction is too long; the limit is {MAX_INSTRUCTION:,} characters.")
    return text.strip()


def _routing(text: str) -> RoutingPolicy:
    try:
        return RoutingPolicy.model_validate_json(text)
    except ValidationError as error:
        allowed = ", ".join(RoutingPolicy.model_fields)
        raise UsageError(f"--routing: {first_fault(error)}. It takes a JSON object with any of {allowed}.") from None


def _path(text: str) -> Path:
    return Path(expanduser(text)).absolute()  # noqa: PTH111 - Path.expanduser raises for an unknown user
