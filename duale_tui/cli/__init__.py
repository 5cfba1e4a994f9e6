"""Arguments and the headless commands."""

import gc
import os
import sys
from collections.abc import Sequence

from duale_tui.cli.arguments import parse_arguments
from duale_tui.cli.waiter import fork_waiter


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. A caller that gives `argv` keeps its process, so nothing of it can stay behind."""
    # Python gives None for a stream that the shell closed, as with `>&-`.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115 - it lasts as long as the process
    arguments = parse_arguments(argv)
    is_app = arguments.command is None and not arguments.version
    arguments.owns_process = argv is None
    may_stay = arguments.owns_process and (is_app or getattr(arguments, "detach", False))
    # Before any import that starts a thread or, on macOS, loads a system framework. Neither survives a fork.
    arguments.waiter = fork_waiter(needs_terminal=is_app) if may_stay else None
    # Looking for pydantic's plugins reads every installed package, and one that was found would be shown the token.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        # Imports leave next to no garbage, and looking for it among them takes a fifth of start-up.
        gc.disable()
        # Imported only now, so that --help and a usage error answer at once.
        from duale_tui.cli.dispatch import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        return 130
    finally:
        gc.enable()
