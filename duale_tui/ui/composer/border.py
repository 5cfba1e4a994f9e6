"""The composer's border, which always says what Enter will do."""

from collections.abc import Mapping

from textual.content import Content

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.text import one_line
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.composer.options import Options
from duale_tui.ui.line import BORDER_LABEL_MARGIN, fitting, show_border
from duale_tui.ui.themes import TONE_STYLES
from duale_tui.workspace.workspace import SHORT_DEADLINE, Workspace


def send_label(target: TaskId | None, pane_numbers: Mapping[TaskId, int]) -> str:
    return f"Branch from {pane_numbers.get(target, target[:8])}" if target else "Start Task"


def draw_border(composer: Composer, workspace: Workspace, label: str, target: TaskId | None, options: Options) -> None:
    parent = workspace.known.entries.get(target or "")
    width = composer.outer_size.width - BORDER_LABEL_MARGIN
    head = Content.styled(label, "bold")
    origin = parent.origin if parent else workspace.home
    if live := capabilities_of(origin).costs_money:
        head += Content.styled(f" {origin.backend}", f"bold {TONE_STYLES['doubt']}")
    summary = Content(" · ".join(options.summary()))
    room = min(max(32, width // 3), width - head.cell_length - summary.cell_length - 6)
    if parent and room >= 8:
        head += Content(f" “{one_line(parent.title, room)}”")
    inherits = [Content("inherits its work, not its answer")] if parent else []
    short = live and options.time_given(workspace.clock.now()) <= SHORT_DEADLINE
    warning = Content.styled("five minutes or less may leave no time for research" * short, TONE_STYLES["doubt"])
    show_border(composer, fitting([head, summary, *inherits], width, Content(" · ")), warning)
    composer.placeholder = "What should the branch do?" if target else "What should the Task do?"
