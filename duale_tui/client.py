"""`create_sdk()`, `ask()` and the response handle, under the names that Duale AI's own SDK uses.

They go through the workspace, so a program's Tasks are recorded, listed and stopped like the app's own.
"""

import math
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack, cast, overload

import anyio
from anyio.abc import TaskGroup

from duale_tui.client_options import AnswerType, Format, Options, draft_from
from duale_tui.config.choices import chosen_origin
from duale_tui.config.loading import load_settings, settings_from
from duale_tui.config.settings import Settings, config_path
from duale_tui.connect import Program, open_session
from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import Signal, background_tasks
from duale_tui.sdk.errors import (
    DualeAIAuthError,
    DualeError,
    OutcomeNotSeenError,
    ProblemError,
    RefusedError,
    StorageError,
    TaskFailedError,
    TaskStoppedError,
    UnconfirmedError,
    UsageError,
)
from duale_tui.sdk.events import (
    Answer,
    ConnectionChanged,
    Envelope,
    Event,
    LocalEvent,
    Quotation,
    Source,
    TaskCompleted,
    TaskFailed,
    TaskStopped,
    Usage,
)
from duale_tui.sdk.origin import BackendName, Cost, Origin
from duale_tui.sdk.requests import PROGRAM_CLOSED, TaskId, check_stop_reason, check_task_id
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.sdk.trace import Executor, ToolCall
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import SHORTENED_REPLY_NOTICE, Workspace

if TYPE_CHECKING:
    from duale_tui.testing import ScriptedModel

T = TypeVar("T")
R = TypeVar("R")


@asynccontextmanager
async def create_sdk(
    *,
    backend: BackendName | None = None,
    profile: str | None = None,
    data_dir: str | Path | None = None,
    library: str | Path | None = None,
    identity: str | None = None,
    model: "str | ScriptedModel | None" = None,
    model_url: str | None = None,
    instructions: str | None = None,
    pace: float | None = None,
    tools: Sequence[Any] = (),
    mcp: Sequence[str] = (),
    max_running: int | None = None,
    record: bool = True,
    approve: Callable[[ApprovalRequest], bool | str | Awaitable[bool | str]] | None = None,
    clock: Clock | None = None,
) -> AsyncIterator["SDK"]:
    """Open the SDK. Most arguments act as the flags of the same names do, over the environment and config.toml.

    `tools` are functions marked with `@tool`, and `mcp` names servers of config.toml.
    Tasks are queued only if `max_running` is given here.
    With `record=False` they are kept out of the journal.
    `approve` is given each call that needs approval, and returns True, or the reason why not.
    `clock`, and a `model` that is no name, come from `duale_tui.testing`.
    """
    flags = {
        "backend": backend,
        "profile": profile,
        "data_dir": data_dir,
        "library": library,
        "identity": identity,
        "model": model if isinstance(model, str) else None,
        "model_url": model_url,
        "instructions": instructions,
        "pace": pace,
    }
    if max_running is not None and (not isinstance(max_running, int) or max_running < 1):
        raise UsageError("max_running= takes a whole number from 1 up, or None for no queue.")
    if approve is not None and not callable(approve):
        raise UsageError("approve= takes a function of the call, such as lambda call: True.")
    if not isinstance(tools, Iterable):
        raise UsageError("tools= takes a list, even for one Tool.")
    scripted = None if isinstance(model, str) else model
    async with AsyncExitStack() as parts:
        if scripted is None:
            settings = _with_named_tools_only(load_settings(flags), mcp, has_own_tools=bool(tools))
            chosen_origin(settings, also_used=["pace"])  # one program may run on the mock and on a real model
        else:
            flags["data_dir"] = data_dir or parts.enter_context(TemporaryDirectory(prefix="duale-tui-test-"))
            settings = _scripted_settings(flags, mcp)
        program = Program(approve, scripted)
        session = open_session(
            settings,
            recorded=record,
            clock=clock,
            tools=tools,
            program=program,
            max_running=max_running or math.inf,
            on_unrecorded=_warn_unrecorded,
        )
        workspace = await parts.enter_async_context(session)
        await workspace.backends.open(workspace.home)  # so that a wrong setting is refused here, and not by `ask`
        try:
            async with background_tasks() as followers:
                sdk = SDK(workspace, followers, settings)
                try:
                    yield sdk
                finally:
                    sdk._closed = True
        finally:
            await workspace.lifetime.wind_down(reason=PROGRAM_CLOSED)


def _with_named_tools_only(settings: Settings, mcp: Sequence[str], *, has_own_tools: bool) -> Settings:
    """The user's MCP servers and Tools file are personal, and a program may be serving other people."""
    if isinstance(mcp, str):
        raise UsageError("mcp= takes a list of names, even for one server.")
    for name in mcp:
        if name not in settings.mcp:
            raise UsageError(f"mcp= names {name!r}, and {config_path()} has no such server. See duale-tui mcp list.")
    if mcp and capabilities_of(settings.origin()).runs_remotely:
        raise UsageError("mcp= is for mock and local Tasks. On Duale AI, MCP Connections are set up in the Dashboard.")
    servers = {name: settings.mcp[name] for name in mcp}
    return settings.model_copy(update={"mcp": servers, "tools": None if has_own_tools else settings.tools})


def _scripted_settings(flags: dict[str, Any], mcp: Sequence[str]) -> Settings:
    """A test must mean the same on every machine, so only the arguments count."""
    chosen = {"profile": flags["profile"], "model_url": flags["model_url"], "mcp": mcp}
    if flags["backend"]:
        chosen["backend"] = capabilities_of(settings_from({"backend": flags["backend"]}).origin()).language_model
    for name, value in chosen.items():
        if value:
            raise UsageError(f"A scripted model runs here, with none of your settings. Leave out {name}=.")
    return settings_from(flags)


def _warn_unrecorded(fault: StorageError) -> None:
    message = f"Tasks go on without being recorded in the journal. {fault} Pass record=False if that is as you want it."
    warnings.warn(message, RuntimeWarning, stacklevel=1)


class SDK:
    """It follows each Task that it starts until the outcome, or until it is closed."""

    def __init__(self, workspace: Workspace, followers: TaskGroup, settings: Settings) -> None:
        self._settings = settings
        self._workspace, self._followers = workspace, followers
        self._closed = False

    @overload
    async def task(self, task_id: TaskId, *, res: type[R]) -> "Response[R]": ...
    @overload
    async def task(self, task_id: TaskId) -> "Response[str]": ...
    async def task(self, task_id: TaskId, *, res: Any = None) -> "Response[Any]":
        """Return the handle on an earlier Task of this Agent Identity. `res` is the type to read its answer as."""
        self._check_open()
        answer_type = AnswerType.named_by(res)
        await self._check_known(check_task_id(task_id))
        state, earlier = await self._workspace.open_task(task_id)
        if state.refusal:
            raise _by_vendor_name(RefusedError(state.refusal))
        self._workspace.follow(state)
        response: Response[Any] = Response(self, state, answer_type)
        response._begin_with(earlier)
        self._followers.start_soon(response._follow)
        return response

    async def stop_task(self, task_id: TaskId, reason: str) -> None:
        """Return once the Stop is accepted. Only the Task Outcome tells whether the Task stopped."""
        self._check_open()
        check_stop_reason(reason)
        error = await self._workspace.stop_by_id(check_task_id(task_id), reason)
        if error:
            raise _by_vendor_name(error)

    async def _check_known(self, task_id: TaskId) -> None:
        """The journal holds every Agent Identity's Tasks. If this one is not plainly ours, the backend must know it."""
        workspace = self._workspace
        stored = await workspace.archive.stored(task_id)
        backend = await workspace.backends.open(workspace.home)
        if stored and _is_same_identity(stored.state.origin, backend.origin):
            return
        try:
            await _follow_briefly(backend, task_id, workspace.clock.now())
        except RefusedError as error:
            raise _by_vendor_name(error) from None
        except OutcomeNotSeenError:  # it has nothing to report yet, or cannot be reached
            if stored:
                raise

    def _draft(
        self, instruction: str | None, res: Any, response_format: Format | None, options: Options
    ) -> tuple[Draft, AnswerType | None]:
        if options.get("deadline") is None:
            options["deadline"] = self._settings.default_deadline(self._workspace.clock.now())
        return draft_from(instruction, res, response_format, options)

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("This SDK is closed. Use it inside its `async with` block.")

    async def _start(self, draft: Draft, answer_type: AnswerType | None) -> "Response[Any]":
        self._check_open()
        workspace = self._workspace
        state = await workspace.start(draft if draft.parent_task_id else replace(draft, origin=workspace.home))
        is_repeat = state.cursor is not None or state.ended
        response: Response[Any] = Response(self, state, answer_type)
        try:
            await workspace.wait_until_sent(state)
        except BaseException:
            if workspace.is_unsent(state):  # the caller gave up, and has no handle to stop it with later
                workspace.stop_soon(state)
            raise
        if state.submission is not Submission.ACCEPTED and state.outcome is None:
            raise _by_vendor_name(_why_not_accepted(state, response._observation.error))
        stored = await workspace.archive.stored(state.task_id) if is_repeat else None
        if stored:
            response._begin_with(stored.envelopes)
        self._followers.start_soon(response._follow)
        return response


class Response(Generic[T]):
    """The handle on one accepted Task."""

    def __init__(self, sdk: SDK, state: TaskState, answer_type: AnswerType | None) -> None:
        self._sdk, self._state, self._answer_type = sdk, state, answer_type
        self._events: list[Event] = []
        self._changed = Signal()
        self._following = True
        self._error: DualeError | None = None
        self._replayed: TaskState | None = None
        self._observation = sdk._workspace.observe(state, self._hear)

    @property
    def task_id(self) -> TaskId:
        return self._state.task_id

    # What is known so far. It is final once `model` has returned or raised.

    @property
    def status(self) -> Status:
        return self._state.status(self._sdk._workspace.clock.now())

    @property
    def executors(self) -> list[Executor]:
        """The main work, then delegated work. Duale AI reports none."""
        return [span for span in self._state.trace.spans if isinstance(span, Executor)]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Those of every Executor, in the order that they started."""
        return self._state.trace.tool_calls

    @property
    def sources(self) -> list[Source]:
        return self._state.sources

    @property
    def quotations(self) -> list[Quotation]:
        return list(self._state.quotations.quotations) if self._state.quotations else []

    @property
    def tokens(self) -> Usage | None:
        """None if no usage was reported, as on Duale AI."""
        return self._state.usage

    @property
    def cost(self) -> Cost | None:
        """An estimate from the profile's prices. None without them."""
        return self._state.cost(self._sdk._workspace.backends.prices(self._state.origin))

    async def stream(self) -> AsyncIterator[Event]:
        """Yield the Task's events from the first to its outcome. Streamed text is a preview; `model` has the answer."""
        position = 0
        while self._following or position < len(self._events):
            if position == len(self._events):
                await self._changed.wait()
                continue
            position += 1
            yield self._events[position - 1]
        if self._error:
            raise self._error

    async def model(self) -> T:
        """Wait for the outcome, and return the answer: a value of the type `res` if one was named, or else text."""
        answer = await self._answer()
        return cast(T, self._answer_type.read(answer) if self._answer_type else answer.text)

    @overload
    async def next(self, instruction: str = ..., *, res: type[R], **options: Unpack[Options]) -> "Response[R]": ...
    @overload
    async def next(
        self, instruction: str = ..., *, response_format: Format, **options: Unpack[Options]
    ) -> "Response[str]": ...
    @overload
    async def next(self, instruction: str = ..., **options: Unpack[Options]) -> "Response[T]": ...
    async def next(
        self,
        instruction: str | None = None,
        *,
        res: Any = None,
        response_format: Format | None = None,
        **options: Unpack[Options],
    ) -> "Response[Any]":
        """Start a continuation at once. It inherits this Task's work so far and its format, but not its answer."""
        return await self._continue(*self._sdk._draft(instruction, res, response_format, options))

    @overload
    async def reply(self, instruction: str = ..., *, res: type[R], **options: Unpack[Options]) -> "Response[R]": ...
    @overload
    async def reply(
        self, instruction: str = ..., *, response_format: Format, **options: Unpack[Options]
    ) -> "Response[str]": ...
    @overload
    async def reply(self, instruction: str = ..., **options: Unpack[Options]) -> "Response[T]": ...
    async def reply(
        self,
        instruction: str | None = None,
        *,
        res: Any = None,
        response_format: Format | None = None,
        **options: Unpack[Options],
    ) -> "Response[Any]":
        """Wait for this Task's answer, then start a continuation that is given it. With none, raise as `model` does."""
        draft, answer_type = self._sdk._draft(instruction, res, response_format, options)
        await self._answer()
        response = await self._continue(replace(draft, reply=True), answer_type)
        if SHORTENED_REPLY_NOTICE in response._state.notices:
            warnings.warn(SHORTENED_REPLY_NOTICE, RuntimeWarning, stacklevel=2)
        return response

    async def stop(self, reason: str) -> None:
        """Request a Stop for this Task alone; see `SDK.stop_task`."""
        await self._sdk.stop_task(self.task_id, reason)

    async def _continue(self, draft: Draft, answer_type: AnswerType | None) -> "Response[Any]":
        inherited = self._answer_type if draft.response_format is None else answer_type
        return await self._sdk._start(replace(draft, parent_task_id=self.task_id), inherited)

    async def _answer(self) -> Answer:
        heard = None
        async for event in self.stream():
            if isinstance(event, TaskFailed | TaskStopped | TaskCompleted):
                heard = event
                break
        match heard or self._state.outcome:  # one that the SDK's closing brought about is not streamed
            case TaskFailed(data=problem):
                raise TaskFailedError(problem)
            case TaskStopped(reason=reason):
                raise TaskStoppedError(reason)
            case TaskCompleted(result=answer):
                return answer
        raise OutcomeNotSeenError(f"The SDK was closed before the outcome of Task {self.task_id} was seen.")

    def _hear(self, envelope: Envelope) -> None:
        if not self._following:  # the SDK is closing
            return
        is_new = self._replayed is None or self._replayed.apply(envelope)
        if is_new and type(envelope.event) is not ConnectionChanged:
            self._events.append(envelope.event)
            self._changed.notify()

    def _begin_with(self, stored: Iterable[Envelope]) -> None:
        """For an earlier Task, put what the journal has ahead of what was heard since. The two overlap."""
        state, heard_since = self._state, self._events
        self._events, self._replayed = [], TaskState(state.task_id, state.origin, state.submitted_at)
        for envelope in stored:
            if envelope.cursor is not None or not isinstance(envelope.event, LocalEvent):
                self._hear(envelope)
        for event in heard_since:
            self._hear(Envelope(state.task_id, None, state.submitted_at, event))

    async def _follow(self) -> None:
        try:
            await self._observation.wait()
            outcome, error = self._state.outcome, self._observation.error
            if outcome is None:
                self._error = _by_vendor_name(error) if error else None
            elif not any(event.type == outcome.type for event in reversed(self._events)):
                self._events.append(outcome)  # it came through the journal, from another process
        finally:
            self._following = False
            self._changed.notify()
            self._sdk._workspace.tasks.unlist_ended()  # a service may stay open for millions of Tasks


@overload
async def ask(instruction: str = ..., *, sdk: SDK, res: type[R], **options: Unpack[Options]) -> Response[R]: ...
@overload
async def ask(
    instruction: str = ..., *, sdk: SDK, response_format: Format | None = None, **options: Unpack[Options]
) -> Response[str]: ...
async def ask(
    instruction: str | None = None,
    *,
    sdk: SDK,
    res: Any = None,
    response_format: Format | None = None,
    **options: Unpack[Options],
) -> Response[Any]:
    """Start a Task, and return once it is accepted."""
    if not isinstance(sdk, SDK):
        raise UsageError("sdk= takes an open SDK, as in `async with create_sdk() as sdk:`.")
    return await sdk._start(*sdk._draft(instruction, res, response_format, options))


async def continue_conversation(response: Response[T], message: str, **options: Any) -> Response[T]:
    """The name that Duale AI's own SDK also has for `Response.next`."""
    continued: Response[T] = await response.next(message, **options)
    return continued


def _is_same_identity(one: Origin, other: Origin) -> bool:
    """On Duale AI the token is the identity."""
    if capabilities_of(one).runs_remotely or capabilities_of(other).runs_remotely:
        return one.key_digest is not None and one.key_digest == other.key_digest
    return one.identity == other.identity


async def _follow_briefly(backend: Backend, task_id: TaskId, now: datetime) -> None:
    """Return as soon as the backend shows that it has the Task."""
    with anyio.CancelScope() as scope:

        async def leave(envelope: Envelope) -> None:
            if envelope.cursor is not None:
                scope.cancel()

        await backend.follow(task_id, leave, until=now)


def _why_not_accepted(state: TaskState, error: DualeError | None) -> DualeError:
    if state.refusal:
        return RefusedError(state.refusal) if error is None or isinstance(error, ProblemError) else error
    if isinstance(error, RefusedError):  # an earlier try may still have arrived
        return UnconfirmedError(error.problem)
    return error or OutcomeNotSeenError(f"The acceptance of Task {state.task_id} was not seen.")


def _by_vendor_name(error: DualeError) -> DualeError:
    if isinstance(error, RefusedError) and error.problem.status in (401, 403):
        return DualeAIAuthError(error.problem)
    return error
