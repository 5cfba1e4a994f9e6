"""Run, branch, watch and stop Duale AI Tasks. The names here are the SDK core; see docs/sdk.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duale_tui.client import SDK, Response, ask, create_sdk
    from duale_tui.sdk.errors import (
        AnswerMismatchError,
        BusinessError,
        DualeAIAuthError,
        DualeAIError,
        DualeError,
        OutcomeNotSeenError,
        OutcomeUnknownError,
        ProblemError,
        RefusedError,
        StorageError,
        TaskFailedError,
        TaskStoppedError,
        ToolError,
        UnconfirmedError,
        UsageError,
    )
    from duale_tui.sdk.problems import Problem
    from duale_tui.sdk.requests import RoutingPolicy
    from duale_tui.toolhost.tools import current_tool_context, tool

__all__ = [
    "SDK",
    "AnswerMismatchError",
    "BusinessError",
    "DualeAIAuthError",
    "DualeAIError",
    "DualeError",
    "OutcomeNotSeenError",
    "OutcomeUnknownError",
    "Problem",
    "ProblemError",
    "RefusedError",
    "Response",
    "RoutingPolicy",
    "StorageError",
    "TaskFailedError",
    "TaskStoppedError",
    "ToolError",
    "UnconfirmedError",
    "UsageError",
    "ask",
    "create_sdk",
    "current_tool_context",
    "tool",
]

_HOMES = ("sdk.errors", "sdk.problems", "sdk.requests", "toolhost.tools", "client")


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `duale-tui --help` imports none of it.
    if name in __all__:
        for home in _HOMES:
            if name in vars(module := import_module(f"{__name__}.{home}")):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
