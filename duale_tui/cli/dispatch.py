"""Runs the chosen command, and turns whatever goes wrong into one line and an exit status."""

import gc
import logging
from argparse import Namespace
from importlib import import_module

import anyio

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.latency import new_event_loop
from duale_tui.cli.logs import log_path, start_logging
from duale_tui.sdk.errors import DualeError, UsageError
from duale_tui.settings import SettingsError, load_settings

logger = logging.getLogger(__name__)

# Each command's module is imported only if it is chosen: the headless ones never load Textual.
_COMMANDS = {
    None: ("interactive", "open_app"),
    "demo": ("demo", "demo"),
    "run": ("run", "run"),
    "watch": ("control", "watch"),
    "stop": ("control", "stop"),
    "list": ("records", "list_tasks"),
    "export": ("records", "export"),
    "forget": ("records", "forget"),
    "doctor": ("doctor", "doctor"),
}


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
    module, name = _COMMANDS[arguments.command]
    try:
        with console.stray_prints_diverted():
            command = getattr(import_module(f"duale_tui.cli.{module}"), name)
            gc.freeze()  # what the imports made lasts as long as the process
            gc.enable()
            status: Exit = anyio.run(command, arguments, settings, backend_options={"loop_factory": new_event_loop})
    except (UsageError, SettingsError) as error:
        console.complain(error)
        return Exit.USAGE
    except DualeError as error:
        console.complain(error)
        return Exit.FAILED
    except Exception as error:
        logger.exception("Internal error")
        console.complain(f"Internal error ({type(error).__name__}). The details are in {log_path(settings)}.")
        return Exit.FAILED
    return status
