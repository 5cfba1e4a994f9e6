"""`duale-tui doctor`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_session, without_tools
from duale_tui.config.choices import chosen_origin
from duale_tui.config.settings import Settings, config_path
from duale_tui.connect import open_backends
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.errors import DualeError, UsageError
from duale_tui.wording import counted


async def main(_: Namespace, settings: Settings) -> Exit:
    settings.default_deadline(SystemClock().now())  # which raises if that setting is wrong
    path, origin = config_path(), chosen_origin(settings)
    _print(Finding("Settings", True, str(path) if path.exists() else f"there is no {path}, and none is needed"))
    passed = [_print(finding) for finding in await _check_journal(settings)]
    try:
        async with open_backends(settings, SystemClock()) as backends:
            backend = await backends.open(origin)
            _print(Finding("Backend", True, str(origin)))
            passed += [_print(finding) for finding in await backend.check()]
    except DualeError as error:
        _print(Finding("Backend", False, str(error)))
        return Exit.USAGE if isinstance(error, UsageError) else Exit.FAILED
    return Exit.OK if all(passed) else Exit.FAILED


async def _check_journal(settings: Settings) -> list[Finding]:
    try:
        async with open_session(without_tools(settings)) as workspace:
            await workspace.archive.check()
            processes = workspace.lifetime.background_processes
    except DualeError as error:
        return [Finding("Journal", False, str(error))]
    findings = [Finding("Journal", True, f"sound and writable, in {settings.data_dir}")]
    for pid, since, tasks in processes:
        detail = f"Process {pid} has run without a terminal since {since.astimezone():%Y-%m-%d %H:%M}"
        findings.append(Finding("Background", True, f"{detail}, and exits after its {counted(tasks, 'Task')}."))
    return findings


def _print(finding: Finding) -> bool:
    mark = "!" if finding.warning else "✓" if finding.ok else "✗"
    console.line(f"{mark} {finding.subject}: {finding.detail}")
    return finding.ok or finding.warning
