"""`ask()` and the response handle, under the names that Duale AI's own SDK uses."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar, Unpack, cast, overload

from anyio.abc import TaskGroup
from pydantic import BaseModel, ValidationError

from duale_tui.sdk.backend import Backend
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import Signal, background_tasks
from duale_tui.sdk.deadlines import Deadline, deadline_instant, parse_deadline
from duale_tui.sdk.errors import (
    AnswerMismatchError,
    DualeError,
    OutcomeNotSeenError,
    TaskFailedError,
    TaskStoppedError,
    UsageError,
)
from duale_tui.sdk.events import ConnectionChanged, Envelope, Event, TaskCompleted, TaskFailed, TaskStopped
from duale_tui.sdk.record import first_fault
from duale_tui.sdk.requests import (
    DEFAULT_DEADLINE,
    NamedFormat,
    Priority,
    RoutingPolicy,
    SchemaFormat,
    TaskId,
    TaskRequest,
    build_request,
    check_stop_reason,
    check_task_id,
)

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Options(TypedDict, total=False):
    streaming: bool
    deadline: Deadline | str
    task_id: TaskId
    priority: Priority
    routing_policy: RoutingPolicy
    attachments: Sequence[str | Path]


class SDK:
    """A connection to one backend. It follows each Task that it starts until the outcome, or until it is closed."""

    def __init__(self, backend: Backend, clock: Clock, followers: TaskGroup) -> None:
        self._backend, self._clock, self._followers = backend, clock, followers
        self._closed = False

    async def stop_task(self, task_id: TaskId, reason: str) -> None:
        """Return once the Stop is accepted. Only the Task Outcome tells whether the Task stopped."""
        self._check_open()
        await self._backend.stop(check_task_id(task_id), check_stop_reason(reason))

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("This SDK is closed. Use it inside its `async with` block.")

    async def _start(
        self,
        instruction: str,
        parent: "Response[Any] | None",
        res: type[BaseModel] | None,
        response_format: NamedFormat | None,
        options: Options,
    ) -> "Response[Any]":
        self._check_open()
        if unknown := options.keys() - Options.__annotations__:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        if res and response_format:
            raise UsageError("Give res= or response_format=, not both.")
        deadline, files = options.get("deadline", DEFAULT_DEADLINE), options.get("attachments")
        if isinstance(deadline, str):
            deadline = parse_deadline(deadline)
        if not isinstance(deadline, Deadline):
            raise UsageError('deadline= takes a timedelta, a datetime or text such as "10m".')
        if isinstance(files, str | Path):
            raise UsageError("attachments= takes a list of paths, even for one file.")
        request = build_request(
            task_id=options.get("task_id"),
            parent_task_id=parent.task_id if parent else None,
            instruction=instruction,
            deadline=deadline_instant(deadline, self._clock.now()),
            routing_policy=options.get("routing_policy"),
            priority=options.get("priority"),
            response_format=SchemaFormat(json_schema=res.model_json_schema()) if res else response_format,
            response_stream=options.get("streaming"),
        )
        if files:
            uploaded = [await self._backend.upload(request.task_id, Path(file), lambda _: None) for file in files]
            request = request.model_copy(update={"attachments": uploaded})
        await self._backend.submit(request)
        inherits_model = parent is not None and request.response_format is None
        response: Response[Any] = Response(self, request, parent._res if parent and inherits_model else res)
        self._followers.start_soon(response._follow)
        return response


@asynccontextmanager
async def open_sdk(backend: Backend, clock: Clock) -> AsyncIterator[SDK]:
    async with background_tasks() as followers:
        sdk = SDK(backend, clock, followers)
        try:
            yield sdk
        finally:
            sdk._closed = True


class Response(Generic[T]):
    """The handle on one accepted Task."""

    def __init__(self, sdk: SDK, request: TaskRequest, res: type[BaseModel] | None) -> None:
        self._sdk, self._request, self._res = sdk, request, res
        self._events: list[Event] = []
        self._changed = Signal()
        self._following = True
        self._error: DualeError | None = None

    @property
    def task_id(self) -> TaskId:
        return self._request.task_id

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
        """Wait for the outcome, and return the answer: an instance of `res` if one was named, and otherwise text."""
        async for event in self.stream():
            match event:
                case TaskFailed():
                    raise TaskFailedError(event.data)
                case TaskStopped():
                    raise TaskStoppedError(event.reason)
                case TaskCompleted():
                    return cast(T, self._answer(event))
        raise OutcomeNotSeenError(f"The SDK was closed before the outcome of Task {self.task_id} was seen.")

    @overload
    async def next(self, instruction: str, *, res: type[M], **options: Unpack[Options]) -> "Response[M]": ...
    @overload
    async def next(
        self, instruction: str, *, response_format: NamedFormat, **options: Unpack[Options]
    ) -> "Response[str]": ...
    @overload
    async def next(self, instruction: str, **options: Unpack[Options]) -> "Response[T]": ...
    async def next(
        self,
        instruction: str,
        *,
        res: type[BaseModel] | None = None,
        response_format: NamedFormat | None = None,
        **options: Unpack[Options],
    ) -> "Response[Any]":
        """Start a continuation at once. It inherits this Task's work so far and its format, but not its answer."""
        return await self._sdk._start(instruction, self, res, response_format, options)

    async def stop(self, reason: str) -> None:
        """Request a Stop for this Task alone; see `SDK.stop_task`."""
        await self._sdk.stop_task(self.task_id, reason)

    async def _follow(self) -> None:
        async def deliver(envelope: Envelope) -> None:
            if not isinstance(envelope.event, ConnectionChanged):
                self._events.append(envelope.event)
                self._changed.notify()

        try:
            await self._sdk._backend.follow(self.task_id, deliver, until=self._request.answer_due)
        except DualeError as error:
            self._error = error
        finally:
            self._following = False
            self._changed.notify()

    def _answer(self, outcome: TaskCompleted) -> BaseModel | str:
        if self._res is None:
            return outcome.result.text
        try:
            return self._res.model_validate_json(outcome.result.text)
        except ValidationError as error:
            raise AnswerMismatchError(f"The answer is not a {self._res.__name__}. {first_fault(error)}") from error


@overload
async def ask(instruction: str, *, sdk: SDK, res: type[M], **options: Unpack[Options]) -> Response[M]: ...
@overload
async def ask(
    instruction: str, *, sdk: SDK, response_format: NamedFormat | None = None, **options: Unpack[Options]
) -> Response[str]: ...
async def ask(
    instruction: str,
    *,
    sdk: SDK,
    res: type[BaseModel] | None = None,
    response_format: NamedFormat | None = None,
    **options: Unpack[Options],
) -> Response[Any]:
    """Start a Task, and return once it is accepted."""
    return await sdk._start(instruction, None, res, response_format, options)
