"""`duale-tui export`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import find_known, open_session, without_tools
from duale_tui.config.settings import Settings
from duale_tui.exports import ExportScope
from duale_tui.sdk.errors import UsageError


async def main(arguments: Namespace, settings: Settings) -> Exit:
    if (arguments.content or arguments.send) and arguments.format != "otlp":
        raise UsageError("--content and --send are for OpenTelemetry. Add --format otlp.")
    scope: ExportScope = arguments.only or "all"
    async with open_session(without_tools(settings)) as workspace:
        entry = await find_known(workspace, arguments.id, settings)
        await workspace.archive.settle()
        text = await workspace.archive.export(entry.task_id, arguments.format, scope, with_content=arguments.content)
    if arguments.send:
        from duale_tui.exports import collector

        console.remark(f"Sent to {await collector.send(text)}.")
    else:
        console.result(text)
    return Exit.OK
