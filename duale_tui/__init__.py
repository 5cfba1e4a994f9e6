"""Run, branch, watch and stop Duale AI Tasks. The names here are the SDK core; see docs/sdk.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duale_tui.client import SDK, Response, ask, continue_conversation, create_sdk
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
    from duale_tui.sdk.events import Quotation, Source, ToolCallOutcome, Usage
    from duale_tui.sdk.origin import Cost
    from duale_tui.sdk.problems import Problem
    from duale_tui.sdk.requests import RoutingPolicy
    from duale_tui.sdk.state import Status
    from duale_tui.sdk.tools import ApprovalRequest
    from duale_tui.sdk.trace import Executor, ToolCall
    from duale_tui.toolhost.tools import ToolContext, current_tool_context, tool

__all__ = [
    "SDK",
    "AnswerMismatchError",
    "ApprovalRequest",
    "BusinessError",
    "Cost",
    "DualeAIAuthError",
    "DualeAIError",
    "DualeError",
    "Executor",
    "OutcomeNotSeenError",
    "OutcomeUnknownError",
    "Problem",
    "ProblemError",
    "Quotation",
    "RefusedError",
    "Response",
    "RoutingPolicy",
    "Source",
    "Status",
    "StorageError",
    "TaskFailedError",
    "TaskStoppedError",
    "ToolCall",
    "ToolCallOutcome",
    "ToolContext",
    "ToolError",
    "UnconfirmedError",
    "Usage",
    "UsageError",
    "ask",
    "continue_conversation",
    "create_sdk",
    "current_tool_context",
    "tool",
]

_HOMES = (
    "sdk.errors",
    "sdk.problems",
    "sdk.requests",
    "sdk.events",
    "sdk.origin",
    "sdk.tools",
    "sdk.trace",
    "sdk.state",
    "toolhost.tools",
    "client",
)


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `duale-tui --help` imports none of it.
    if name in __all__:
        for home in _HOMES:
            module = import_module(f"{__name__}.{home}")
            if name in vars(module):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
