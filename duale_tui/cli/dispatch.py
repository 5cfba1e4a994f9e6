"""Runs the chosen command, and turns whatever goes wrong into one line and an exit status."""

import gc
import logging
import resource
import signal
from argparse import Namespace
from contextlib import suppress
from importlib import import_module

import anyio

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.leaving import leave_soon, own_descendants
from duale_tui.cli.logs import log_path, start_logging
from duale_tui.config.loading import load_settings
from duale_tui.config.settings import Settings, SettingsError
from duale_tui.sdk.errors import DualeError, UsageError

logger = logging.getLogger(__name__)

OPEN_FILES = 10_240
"""The most that macOS allows."""


def dispatch(arguments: Namespace) -> int:
    if arguments.version:
        console.line(f"duale-tui {import_module('importlib.metadata').version('duale-tui')}")
        return Exit.OK
    try:
        settings = load_settings(vars(arguments))
    except SettingsError as error:
        console.complain(error)
        return Exit.USAGE
    start_logging(settings)
    _raise_open_file_limit()
    # Only Tools and MCP servers can leave anything behind, and a caller of `main` keeps its process.
    must_leave = arguments.owns_process and bool(settings.tools or settings.mcp)
    if must_leave:
        own_descendants()

    async def run() -> int:
        status = 128 + signal.SIGINT  # unless the command returns
        try:
            status = await _run_command(arguments, settings)
            return status
        finally:
            if must_leave:  # here, since closing the event loop already waits for threads
                leave_soon(status)

    with console.stray_prints_diverted():
        return anyio.run(run)


async def _run_command(arguments: Namespace, settings: Settings) -> Exit:
    try:
        # Each command is the `main` of its own module, so that the headless ones never load Textual.
        command = import_module(f"duale_tui.cli.{arguments.command or 'app'}").main
        gc.freeze()  # what the imports made lasts as long as the process
        gc.enable()
        status: Exit = await command(arguments, settings)
        return status
    except UsageError as error:
        console.complain(error)
        return Exit.USAGE
    except DualeError as error:
        console.complain(error)
        return Exit.FAILED
    except Exception as error:
        logger.exception("Internal error")
        console.complain(f"Internal error ({type(error).__name__}). The details are in {log_path(settings)}.")
        return Exit.FAILED


def _raise_open_file_limit() -> None:
    """Each live Task that is followed holds a connection, and macOS starts a process with room for 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # a connection that then fails names the limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
