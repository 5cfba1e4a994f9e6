"""Arguments and the headless commands."""

from collections.abc import Sequence

from duale_tui.cli.arguments import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    try:
        # Imported only now, so that --help and a usage error answer at once.
        from duale_tui.cli.dispatch import dispatch

        return dispatch(arguments)
    except KeyboardInterrupt:
        return 130
