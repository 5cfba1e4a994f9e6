"""`duale-tui run`."""

from argparse import Namespace
from contextlib import AsyncExitStack
from dataclasses import replace

from pydantic import ValidationError

from duale_tui.cli import console, piped
from duale_tui.cli.console import Exit
from duale_tui.cli.session import check_flags_agree, no_such_task, open_session
from duale_tui.cli.staying import stay_behind
from duale_tui.cli.watching import HeadlessWatcher, leaving_signals
from duale_tui.config.choices import chosen_origin, refuse_unused
from duale_tui.config.settings import Settings
from duale_tui.connect import check_usable
from duale_tui.documents.store import made_attachment
from duale_tui.files import typed_path
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.deadlines import parse_deadline
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.record import first_fault
from duale_tui.sdk.requests import RoutingPolicy, check_task_id, is_task_id, new_task_id
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.text.cleaning import one_line
from duale_tui.wording import counted, missing_tools_text
from duale_tui.workspace.drafts import Draft, read_schema
from duale_tui.workspace.workspace import Workspace


async def main(arguments: Namespace, settings: Settings) -> Exit:
    draft = _draft(arguments, settings)
    async with open_session(settings, attended=arguments.detach, index_at_once=False) as workspace:
        draft = await _placed(draft, arguments, workspace, settings)
        if not (arguments.yes or await _agrees_to_missing_tools(draft, workspace)):
            return Exit.FAILED
        material = b"" if arguments.instruction == "-" else piped.read_material(demanded="-" in arguments.attach)
        with leaving_signals() as signals:
            state = await _start(draft, material, arguments.table, workspace, settings)
            watcher = HeadlessWatcher(workspace, state, as_json=arguments.json)
            if arguments.detach:
                status = await watcher.detach(signals)
                if status is Exit.OK:
                    await stay_behind(workspace, arguments.waiter, signals)
                return status
            async with background_tasks() as group:
                group.start_soon(watcher.report_indexing)
                status = await watcher.watch(signals, stops=True)
        return _judge_calls(state) if arguments.strict and status is Exit.OK else status


async def _start(
    draft: Draft, material: bytes, table_name: str | None, workspace: Workspace, settings: Settings
) -> TaskState:
    async with AsyncExitStack() as attaching:
        if table_name is not None:
            # A plain run should not wait for these imports.
            from duale_tui.tables.asking import with_table
            from duale_tui.tables.request import definition_at
            from duale_tui.tables.tables import Tables

            tables = Tables(workspace)
            table = await tables.named(table_name)
            await tables.survey(table)
            asker = definition_at(draft.origin or workspace.home, settings, workspace.clock.now())
            permitted = await tables.permitted(table.whole, asker)
            draft = await attaching.enter_async_context(with_table(draft, permitted, settings.data_dir))
        if material:
            made = made_attachment(settings.data_dir, draft.task_id, piped.FILE_NAME, material)
            draft = replace(draft, files=(*draft.files, await attaching.enter_async_context(made)))
        return await workspace.start(draft)


async def _placed(draft: Draft, arguments: Namespace, workspace: Workspace, settings: Settings) -> Draft:
    """Return the draft with its parent and origin. Whatever is wrong is refused here, before anything is recorded."""
    parent = arguments.reply if draft.reply else arguments.parent
    if parent is not None:
        draft = await _continuing(draft, parent, workspace, settings)
    repeated = await workspace.archive.stored(draft.task_id) if arguments.task_id else None
    if repeated:
        origin = repeated.entry.origin
        check_flags_agree(f"Task {draft.task_id}", origin, settings)
    else:
        origin = draft.origin or chosen_origin(settings)
    refuse_unused(origin, settings)
    check_usable(origin, settings)
    draft.request(workspace.clock.now())
    await workspace.backends.open(origin)
    return draft


async def _agrees_to_missing_tools(draft: Draft, workspace: Workspace) -> bool:
    """Ask, if this would continue a Task or send one again without Tools that it had."""
    repeated = await workspace.archive.stored(draft.task_id)
    if repeated and repeated.state.submission is Submission.ACCEPTED:
        return True  # it is only followed
    earlier = draft.task_id if repeated else draft.parent_task_id
    missing = await workspace.missing_tools(earlier) if earlier else []
    return not missing or console.confirm(f"{missing_tools_text(missing)} Go on anyway?")


def _judge_calls(state: TaskState) -> Exit:
    calls = state.trace.tool_calls
    failed = [call for call in calls if call.outcome is not ToolCallOutcome.SUCCEEDED and (call.outcome or call.ours)]
    unreported = sum(not (call.outcome or call.ours) for call in calls)
    if unreported:
        console.remark(f"--strict cannot judge {counted(unreported, 'Tool Call')}: Duale AI reports no outcomes.")
    if failed:
        names = one_line(", ".join(dict.fromkeys(call.name for call in failed)))
        console.complain(f"{counted(len(failed), 'Tool Call')} did not succeed: {names}.")
    return Exit.FAILED if failed else Exit.OK


def _draft(arguments: Namespace, settings: Settings) -> Draft:
    if arguments.instruction is None and arguments.scenario is None:
        raise UsageError("Give an instruction, or - to read it from standard input.")
    if arguments.instruction == "-" and "-" in arguments.attach:
        raise UsageError("Standard input cannot be both the instruction and an attachment.")
    if arguments.schema is not None and arguments.format not in (None, "json"):
        raise UsageError(f"--schema gives a JSON answer, so it cannot go with --format {arguments.format}.")
    deadline = arguments.task_deadline
    draft = Draft(
        instruction=piped.read_instruction(settings.text_encoding)
        if arguments.instruction == "-"
        else arguments.instruction or "",
        deadline=settings.default_deadline(SystemClock().now()) if deadline is None else parse_deadline(deadline),
        response_format=arguments.format if arguments.schema is None else read_schema(typed_path(arguments.schema)),
        priority=arguments.priority,
        routing_policy=None if arguments.routing is None else _routing(arguments.routing),
        files=tuple(typed_path(file) for file in arguments.attach if file != "-"),
        task_id=new_task_id() if arguments.task_id is None else check_task_id(arguments.task_id),
        reply=arguments.reply is not None,
    )
    if arguments.scenario is None:
        return draft
    chose_another = settings.from_flag("backend") and not capabilities_of(settings.origin()).scenarios
    if arguments.parent is not None or draft.reply or chose_another:
        raise UsageError("A scenario is a new Task on the mock. Leave out --reply, --continue, --backend and --model.")
    scripted = draft.playing(arguments.scenario, settings.model_copy(update={"backend": "mock"}).origin())
    return scripted if deadline is None else replace(scripted, deadline=draft.deadline)


async def _continuing(draft: Draft, prefix: str, workspace: Workspace, settings: Settings) -> Draft:
    parent = await workspace.archive.find(prefix)
    if parent is None:
        if draft.reply or not is_task_id(prefix):
            raise no_such_task(prefix)
        return replace(draft, parent_task_id=prefix)  # another program's, perhaps: the backend will tell
    if settings.from_flag("profile") and settings.profile != parent.origin.profile:
        return replace(draft, parent_task_id=parent.task_id, origin=_on_another_profile(parent.origin, settings))
    origin = parent.origin
    check_flags_agree(f"Task {parent.task_id}", origin, settings, may_change=("library",))
    if settings.from_flag("library"):
        origin = origin.model_copy(update={"library": str(settings.library)})
    return replace(draft, parent_task_id=parent.task_id, origin=origin)


def _on_another_profile(parent: Origin, settings: Settings) -> Origin:
    """Return the profile's origin, with the parent's identity and Library unless the profile or a flag names others."""
    origin, named = settings.origin(), settings.profiles[settings.profile or ""].overrides
    if capabilities_of(origin).runs_remotely or capabilities_of(parent).runs_remotely:
        return origin
    kept = [name for name in ("identity", "library") if name not in named and not settings.from_flag(name)]
    return origin.model_copy(update={name: getattr(parent, name) for name in kept})


def _routing(text: str) -> RoutingPolicy:
    try:
        return RoutingPolicy.model_validate_json(text)
    except ValidationError as error:
        allowed = ", ".join(RoutingPolicy.model_fields)
        raise UsageError(f"--routing: {first_fault(error)}. It takes a JSON object with any of {allowed}.") from None
