"""`duale-tui` with no command. The workspace lives around the app, so Tasks can go on after it has closed."""

import errno
import io
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import anyio

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.logs import log_path
from duale_tui.cli.session import open_session
from duale_tui.cli.staying import stay_behind
from duale_tui.cli.tuning import collect_when_quiet, tune_app
from duale_tui.cli.waiter import Waiter, point_at_null
from duale_tui.config.choices import chosen_origin
from duale_tui.config.settings import Settings
from duale_tui.connect import check_usable
from duale_tui.sdk.backend import lacks_model
from duale_tui.sdk.clock import Clock, SystemClock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.state import TaskState
from duale_tui.storage.suspending import between_transactions, suspend_between_transactions
from duale_tui.ui.app import DualeApp
from duale_tui.ui.dialogs.stopping import Quit
from duale_tui.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

CLOSING_SECONDS = 5.0
MANY_STOPS = 20
"""Sending this many may take long enough to look like a hang."""


async def main(arguments: Namespace, settings: Settings) -> Exit:
    chosen_origin(settings, also_used=["pace"])  # the app can play a scenario, or switch to the mock
    return await run_app(DualeApp, settings, log=log_path(settings), waiter=arguments.waiter)


async def run_app(
    kind: type[DualeApp], settings: Settings, *, log: Path, waiter: Waiter | None = None, clock: Clock | None = None
) -> Exit:
    settings.default_deadline(SystemClock().now())  # which raises if that setting is wrong
    home = settings.origin()
    if not lacks_model(home):  # with no model, the app offers a choice
        check_usable(home, settings)
    tune_app()
    async with open_session(settings, attended=True, clock=clock) as workspace:
        app = kind(workspace, settings, await workspace.preferences.all())
        if not (sys.stdin.isatty() and console.output().isatty()):
            raise UsageError("The app needs a terminal. In a script or a pipe, use duale-tui run.")
        await workspace.approvals.attend()
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP, signal.SIGINT) as signals:
            choice, crashed = await _show(app, waiter, signals)
            if crashed:
                console.complain(f"Internal error. Your Tasks are in the journal, and the details in {log}.")
                choice = choice or Quit.LEAVE  # nobody asked for them to be stopped
            if choice is Quit.LEAVE and app.CAN_STAY:
                await stay_behind(workspace, waiter, signals, failed=crashed)
            else:
                await _wind_down(workspace, workspace.lifetime.running_remotely() if choice is Quit.STOP else [])
    return Exit.FAILED if crashed else Exit.OK


async def _show(app: DualeApp, waiter: Waiter | None, signals: AsyncIterator[int]) -> tuple[Quit | None, bool]:
    """Run the app. Return what is to become of its Tasks, and whether it crashed."""
    terminal_lost = terminated = False

    async def close() -> None:
        await app.main.ready.wait()  # a screen cannot be taken down while it is being put up
        app.exit()

    async def close_on_signal() -> None:
        nonlocal terminal_lost, terminated
        async for number in signals:
            if number != signal.SIGINT:  # Ctrl+C is a key in the app, and a signal only inside $EDITOR
                terminal_lost |= number == signal.SIGHUP
                terminated |= number == signal.SIGTERM
                group.start_soon(close)

    async def close_if_killed(waiter: Waiter) -> None:
        nonlocal terminal_lost
        await anyio.wait_readable(waiter.lifeline)
        terminal_lost = True
        point_at_null(0)  # the keyboard is the shell's again
        await close()

    async def guard_suspending() -> None:
        await app.main.ready.wait()
        _suspend_once_at_a_time()

    async def notice_cancellation() -> None:
        """A fault in the workspace cancels this. Textual, if cancelled itself, would leave its threads running."""
        try:
            await anyio.sleep_forever()
        finally:
            showing.deadline = anyio.current_time() + CLOSING_SECONDS
            cancelled.set()

    async def close_once_cancelled() -> None:
        await cancelled.wait()
        await close()

    showing, cancelled, choice = anyio.CancelScope(shield=True), anyio.Event(), None
    with _painting_on_the_terminal():
        async with background_tasks() as group:
            group.start_soon(close_on_signal)
            group.start_soon(collect_when_quiet, lambda: app.inputs)
            if waiter:
                group.start_soon(close_if_killed, waiter)
                group.start_soon(guard_suspending)
            group.start_soon(notice_cancellation)
            with showing:
                async with background_tasks() as closing:
                    closing.start_soon(close_once_cancelled)
                    try:
                        choice = await app.run_async()
                    except Exception:  # Textual handles a widget's fault itself, but not one in its own shutdown
                        logger.exception("Internal error in the app")
                        app.crashed = True
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    suspend_between_transactions()
    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    # Reading a closed terminal can fail, and so end the app, before SIGHUP arrives.
    if terminal_lost or not os.isatty(0):
        return choice or (None if terminated else Quit.LEAVE), False
    return choice, app.crashed


async def _wind_down(workspace: Workspace, remote: list[TaskState]) -> None:
    if len(remote) >= MANY_STOPS:
        console.remark(f"Sending a Stop to each of {len(remote):,} Tasks.")
    await workspace.lifetime.wind_down(remote)
    for state in remote:
        if not state.ended:
            cause = state.stop_problem or "Its Stop was requested, but no outcome has come yet."
            console.remark(f"Task {state.task_id} may still be running. {cause}")


def _suspend_once_at_a_time() -> None:
    """A signal to the whole job arrives twice, once through the waiter, and Textual's handlers would act on both."""
    give_terminal_back_and_stop, take_terminal = signal.getsignal(signal.SIGTSTP), signal.getsignal(signal.SIGCONT)
    suspended = False

    def suspend(number: int, frame: FrameType | None) -> None:
        nonlocal suspended
        if suspended or not (callable(give_terminal_back_and_stop) and callable(take_terminal)):
            return
        suspended = True
        with between_transactions():
            give_terminal_back_and_stop(number, frame)
            with suppress(OSError):  # the terminal was closed meanwhile
                while os.tcgetpgrp(0) != os.getpgrp():  # after `bg`, wait for `fg`
                    os.kill(os.getpid(), signal.SIGSTOP)
        take_terminal(signal.SIGCONT, frame)
        suspended = False

    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    signal.signal(signal.SIGTSTP, suspend)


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
