"""Arguments and the headless commands."""

import gc
import os
import sys
from collections.abc import Sequence

from duale_tui.cli.arguments import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    # Python gives None for a stream that the shell closed, as with `>&-`.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115 - it lasts as long as the process
    arguments = parse_arguments(argv)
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
