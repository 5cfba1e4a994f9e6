"""The child's side of the protocol that `children.py` describes. It imports little, so that a child starts quickly."""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, TextIO

MAX_MEMORY = 2_000 * 10**6


def _serve(function_name: str) -> None:
    _limit_resources()
    requests, replies = _private_pipes()
    for line in requests:
        kind, value = _answer(function_name, json.loads(line), replies)
        _send(replies, kind, value)


def _answer(function_name: str, request: dict[str, Any], replies: TextIO) -> tuple[str, object]:
    def on_progress(*values: object) -> None:
        _send(replies, "progress", values)
        signal.setitimer(signal.ITIMER_REAL, request["seconds"])

    options = {"on_progress": on_progress} if request["reports_progress"] else {}
    try:
        function = resolve_name(function_name)
        signal.setitimer(signal.ITIMER_REAL, request["seconds"])
        return "result", function(*request["arguments"], **options)
    except MemoryError:
        return "out of memory", None


def _send(replies: TextIO, kind: str, value: object) -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)  # waiting for a busy or suspended parent is not the function's time
    print(json.dumps([kind, value]), file=replies, flush=True)


def _limit_resources() -> None:
    # With its default action the alarm ends the process, even inside native code.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit, and elsewhere a lower one may be in force
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))


def _private_pipes() -> tuple[TextIO, TextIO]:
    """Move the pipes off the standard streams, where a library that prints would break the protocol."""
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    return requests, replies


if __name__ == "__main__":
    _serve(sys.argv[1])
