"""The `@tool` decorator, and what a running Tool can learn of its call."""

import inspect
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property, update_wrapper
from pathlib import Path
from types import CodeType
from typing import Any, Generic, ParamSpec, TypeAlias, TypedDict, TypeVar, Unpack, overload

from duale_tui.sdk.clock import Clock, SystemClock
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import SERVICE_TOOLS, ToolDefinition
from duale_tui.toolhost.parameters import Parameters

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_TIMEOUT = 30.0
DEFAULT_CONFIRM_TIMEOUT = 300.0
"""Longer, because what is worth a person's approval is worth waiting for."""
MAX_TIMEOUT = 3600.0
MAX_DESCRIPTION = 1024
MAX_RETRIES = 100


@dataclass(frozen=True, slots=True)
class ToolContext:
    task_id: TaskId
    tool_call_id: str
    """The same for every attempt, so it can serve as an idempotency key."""
    attempt: int
    """Counted from 1."""
    deadline_at: datetime
    _clock: Clock = field(default_factory=SystemClock, repr=False, compare=False)

    def remaining_seconds(self) -> float:
        return max((self.deadline_at - self._clock.now()).total_seconds(), 0.0)

    def is_expiring(self, within_seconds: float = 0.5) -> bool:
        return self.remaining_seconds() <= within_seconds


running_call: ContextVar[ToolContext | None] = ContextVar("running_call", default=None)


def current_tool_context() -> ToolContext | None:
    """Return the call that this Tool is serving; None outside a Tool, or in one that was called directly."""
    return running_call.get()


class ToolOptions(TypedDict, total=False):
    description: str | None
    read_only: bool
    confirm: bool
    timeout: float | timedelta | None
    retries: int
    error_transform: Callable[[Exception], str] | None


class ToolFunction(Generic[P, R]):
    """A function that a model may call. It can still be called directly."""

    def __init__(self, function: Callable[P, R], options: ToolOptions) -> None:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            raise UsageError("@tool takes a function. Give its options by name, as in @tool(confirm=True).")
        update_wrapper(self, function)
        self.function: Callable[P, R] = function
        self.name: str = function.__name__
        self.read_only = options.get("read_only", False)
        self.confirm = options.get("confirm", False)
        self.retries = options.get("retries", 0)
        self.error_transform = options.get("error_transform")
        self._description = options.get("description")
        timeout = options.get("timeout")
        if timeout is None:
            timeout = DEFAULT_CONFIRM_TIMEOUT if self.confirm else DEFAULT_TIMEOUT
        self._timeout = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    # Not worked out at decoration, when an annotation may name a class that is defined further down.
    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.function)

    @cached_property
    def definition(self) -> ToolDefinition:
        description = self._description or inspect.getdoc(self.function) or ""
        try:
            self._check(description)
            schema = self.parameters.schema
        except UsageError as error:
            raise UsageError(f"{self.place}: {self.name} cannot be a Tool: {error}") from None
        return ToolDefinition(
            name=self.name,
            description=description,
            parameters=schema,
            timeout_seconds=self._timeout,
            read_only=self.read_only,
        )

    @property
    def place(self) -> str:
        return f"{self._code.co_filename}, line {self._code.co_firstlineno}"

    @property
    def provider(self) -> str:
        return Path(self._code.co_filename).absolute().as_uri()

    @property
    def _code(self) -> CodeType:
        return getattr(inspect.unwrap(self.function), "__code__", self.function.__code__)

    def _check(self, description: str) -> None:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", self.name):
            raise UsageError("a name is 1 to 64 ASCII letters, digits or underscores. Rename it.")
        if self.name in SERVICE_TOOLS:  # refused everywhere, so that one file works on every backend
            raise UsageError("Duale AI keeps that name for a Built-in Tool. Rename it.")
        if not description.strip():
            raise UsageError("it has no docstring. Add one, or description=: it tells the model when to use the Tool.")
        if len(description) > MAX_DESCRIPTION:
            source = "description" if self._description else "docstring"
            raise UsageError(f"its {source} has {len(description):,} characters; the limit is {MAX_DESCRIPTION:,}.")
        if not (isinstance(self._timeout, int | float) and 0 < self._timeout <= MAX_TIMEOUT):
            raise UsageError(f"its timeout must be a number of seconds, above 0 and at most {MAX_TIMEOUT:,.0f}.")
        if not (isinstance(self.retries, int) and 0 <= self.retries <= MAX_RETRIES):
            raise UsageError(f"its retries must be a whole number from 0 to {MAX_RETRIES}.")
        if not isinstance(self.read_only, bool):
            raise UsageError("its read_only must be True or False.")
        if not (self.error_transform is None or callable(self.error_transform)):
            raise UsageError("its error_transform must be a function from an exception to text.")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise UsageError("it yields. Return one result instead.")


SdkTool: TypeAlias = ToolFunction[..., Any]


@overload
def tool(function: Callable[P, R], /) -> ToolFunction[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], ToolFunction[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a typed function, sync or async, a Tool. Its docstring, or `description`, tells the model what it is for.

    Unless it is `read_only`, its calls run one at a time, in order, and one that may have had its Effect is never
    repeated. With `confirm`, each call waits for approval. `timeout` is in seconds or a `timedelta`, and begins after
    that wait. A call that raises is tried `retries` more times. `error_transform` words the last exception for the
    model, which otherwise learns only its type.
    """
    unknown = options.keys() - ToolOptions.__annotations__
    if "sdk" in unknown:
        raise TypeError("tool() takes no sdk here. Leave it out, and pass the function in create_sdk(tools=[…]).")
    if unknown:
        raise TypeError(f"tool() got an unexpected keyword argument {unknown.pop()!r}")

    def mark(function: Callable[P, R]) -> ToolFunction[P, R]:
        return ToolFunction(function, options)

    return mark if function is None else mark(function)


def by_name(tools: Iterable[SdkTool]) -> dict[str, SdkTool]:
    """Index Tools, or raise `UsageError` for the first that could not be published."""
    named: dict[str, SdkTool] = {}
    for each in tools:
        if not isinstance(each, ToolFunction):
            raise UsageError(f"{getattr(each, '__name__', type(each).__name__)} is not a Tool. Mark it with @tool.")
        first = named.setdefault(each.definition.name, each)
        if first is not each:
            raise UsageError(f"{each.place}: there is already a Tool named {each.name} ({first.place}). Rename one.")
    return named
