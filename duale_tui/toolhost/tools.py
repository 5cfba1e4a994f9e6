"""The `@tool` decorator, and the file that `--tools` names."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import cached_property, update_wrapper
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar, overload

from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.tools import ToolDefinition
from duale_tui.toolhost.parameters import Parameters

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_TIMEOUT = 30.0
DEFAULT_CONFIRM_TIMEOUT = 300.0
"""Longer, because the backend's time-out also runs while a person decides."""
MAX_TIMEOUT = 3600.0
MAX_DESCRIPTION = 1024

# Duale AI's, then the harness's. Both are refused everywhere, so that one file works on both.
_RESERVED = re.compile(
    "exec_agent|finish|list_agents|search_available_tools|(context|conversation)_(ls|search|grep|cat)"
    "|library_(list|search|read)|delegate|todo|recall_(search|read)"
)


class ToolFunction(Generic[P, R]):
    """A function that a model may call. It can still be called directly."""

    def __init__(self, function: Callable[P, R], *, confirm: bool, timeout: float | None) -> None:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            raise UsageError("@tool takes a function. Give its options by name, as in @tool(confirm=True).")
        update_wrapper(self, function)
        self.function: Callable[P, R] = function
        self.name: str = function.__name__
        self.confirm = confirm
        self._timeout = (DEFAULT_CONFIRM_TIMEOUT if confirm else DEFAULT_TIMEOUT) if timeout is None else timeout

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    # Not worked out at decoration, when an annotation may name a class that is defined further down.
    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.function)

    @cached_property
    def definition(self) -> ToolDefinition:
        description = inspect.getdoc(self.function) or ""
        try:
            self._check(description)
            schema = self.parameters.schema
        except UsageError as error:
            raise UsageError(f"{self.place}: {self.name} cannot be a Tool: {error}") from None
        return ToolDefinition(name=self.name, description=description, parameters=schema, timeout_seconds=self._timeout)

    @property
    def place(self) -> str:
        code = getattr(inspect.unwrap(self.function), "__code__", self.function.__code__)
        return f"{code.co_filename}, line {code.co_firstlineno}"

    def _check(self, description: str) -> None:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", self.name):
            raise UsageError("a name is 1 to 64 ASCII letters, digits or underscores. Rename it.")
        if _RESERVED.fullmatch(self.name):
            raise UsageError("the name belongs to a Built-in Tool. Rename it.")
        if not description.strip():
            raise UsageError("it has no docstring. Add one: it tells the model when to use the Tool.")
        if len(description) > MAX_DESCRIPTION:
            raise UsageError(f"its docstring has {len(description):,} characters; the limit is {MAX_DESCRIPTION:,}.")
        if not (isinstance(self._timeout, int | float) and 0 < self._timeout <= MAX_TIMEOUT):
            raise UsageError(f"its timeout must be a number of seconds, above 0 and at most {MAX_TIMEOUT:,.0f}.")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise UsageError("it yields. Return one result instead.")


SdkTool: TypeAlias = ToolFunction[..., Any]


@overload
def tool(function: Callable[P, R], /) -> ToolFunction[P, R]: ...
@overload
def tool(*, confirm: bool = False, timeout: float | None = None) -> Callable[[Callable[P, R]], ToolFunction[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, *, confirm: bool = False, timeout: float | None = None) -> Any:
    """Make a typed function, sync or async, a Tool. Its docstring tells the model what it is for.

    With `confirm`, each call waits for a person's approval. `timeout` is in seconds, and includes that wait.
    """

    def mark(function: Callable[P, R]) -> ToolFunction[P, R]:
        return ToolFunction(function, confirm=confirm, timeout=timeout)

    return mark if function is None else mark(function)


def by_name(tools: Iterable[SdkTool]) -> dict[str, SdkTool]:
    """Index Tools, or raise `UsageError` for the first that could not be published."""
    named: dict[str, SdkTool] = {}
    for each in tools:
        if not isinstance(each, ToolFunction):
            raise UsageError(f"{getattr(each, '__name__', type(each).__name__)} is not a Tool. Mark it with @tool.")
        if (first := named.setdefault(each.definition.name, each)) is not each:
            raise UsageError(f"{each.place}: there is already a Tool named {each.name} ({first.place}). Rename one.")
    return named


def load_tools(path: Path) -> list[SdkTool]:
    """Run a Python file, and return the Tools that it defines or imports."""
    found = [value for value in vars(_run_file(path)).values() if isinstance(value, ToolFunction)]
    if not found:
        raise UsageError(f"{path} has no Tools. Mark a function with @tool, from duale_tui.")
    return list(by_name(found).values())


def _run_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the Tools file {path}: {error.strerror}.") from None
    # Under its own name, a file called email.py would replace the standard module.
    module = ModuleType(f"duale_tui_tools_{path.stem}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        with redirect_stdout(sys.stderr):  # stdout is for the answer
            exec(compile(source, module.__file__, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise UsageError(_load_fault(module.__file__, error)) from error
    return module


def _load_fault(file: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.lineno:
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    return f"{file}, line {lines[-1]}: {cause}" if lines else f"{file}: {cause}"
