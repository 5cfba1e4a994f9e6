"""Opening the app: the workspace lives around it, so Tasks are wound down after the terminal is given back."""

import errno
import io
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anyio

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.logs import log_path
from duale_tui.cli.session import open_session, remark_on_idle_flags
from duale_tui.cli.tuning import collect_when_quiet
from duale_tui.connect import check_usable
from duale_tui.sdk.clock import Clock, SystemClock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import UsageError
from duale_tui.settings import Settings
from duale_tui.ui.app import DualeApp
from duale_tui.ui.quitting import Quit


async def open_app(_: Namespace, settings: Settings) -> Exit:
    return await run_app(DualeApp, settings, log=log_path(settings))


async def run_app(kind: type[DualeApp], settings: Settings, *, log: Path, clock: Clock | None = None) -> Exit:
    settings.default_deadline(SystemClock().now())
    home = settings.origin()
    if home.model or home.backend != "local":  # with no model, the app offers a choice
        check_usable(home, settings)
    remark_on_idle_flags(home, settings)
    async with open_session(settings, attended=True, clock=clock) as workspace:
        app = kind(workspace, settings, await workspace.preferences())
        if not (sys.stdin.isatty() and console.output().isatty()):
            raise UsageError("The app needs a terminal. In a script or a pipe, use duale-tui run.")
        with (
            _painting_on_the_terminal(),
            anyio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP, signal.SIGINT) as signals,
        ):

            async def leave_on_signal() -> None:
                async for number in signals:
                    if number != signal.SIGINT:  # Ctrl+C is a key in the app, and a signal only inside $EDITOR
                        await app.main.ready.wait()  # a screen cannot be taken down while it is being put up
                        app.exit()

            async with background_tasks() as group:
                group.start_soon(leave_on_signal)
                group.start_soon(collect_when_quiet, lambda: app.gate.admitted)
                to_stop = workspace.running_remotely() if await app.run_async() is Quit.STOP else []
        await workspace.wind_down(to_stop)
        for state in to_stop:
            if not state.ended:
                cause = state.stop_problem or "Its Stop was requested, but no outcome has come yet."
                console.remark(f"Task {state.task_id} may still be running. {cause}")
    if app.crashed:
        console.complain(f"Internal error. Your Tasks are in the journal, and the details in {log}.")
        return Exit.FAILED
    return Exit.OK


class _Terminal(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return len(data)  # its window was closed, and SIGHUP is on its way


@contextmanager
def _painting_on_the_terminal() -> Iterator[None]:
    """Textual paints on standard error, even a redirected one, and hangs for good once a write to it has failed."""
    terminal = _Terminal(console.output().fileno(), "w", closefd=False)
    original = sys.__stderr__
    with io.TextIOWrapper(io.BufferedWriter(terminal), encoding="utf-8", errors="replace") as stream:
        sys.__stderr__ = stream  # type: ignore[misc]
        try:
            yield
        finally:
            sys.__stderr__ = original  # type: ignore[misc]
