"""The details of one row of a trace, as a list of sections that fold, and of links to sources, calls and turns."""

import json
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from textual import getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Button

from duale_tui.sdk.backend import ModelExchange
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import Source
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import ModelTurn, Span
from duale_tui.text.cleaning import one_line
from duale_tui.ui.dialogs.dialog import Dialog
from duale_tui.ui.documents.sources import open_source
from duale_tui.ui.executors.detail import GAP, DetailSection, Subject, as_json, changing_parts, paragraph, sections
from duale_tui.ui.executors.exchange import exchange_sections
from duale_tui.ui.executors.fields import indented
from duale_tui.ui.input.clipboard import copy
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.text.line import OneLine, fitting
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, filled, styled, text_of
from duale_tui.ui.text.themes import MUTED
from duale_tui.wording import Label
from duale_tui.workspace.workspace import Workspace

REFRESH_SECONDS = 0.25
_MAX_WIDTH = 140
_FRAME_ROWS = _FRAME_COLUMNS = 6
"""What the border, the hints, the cursor, the scrollbar and the space around them take."""
_UNWRAPPED = 100_000


class SectionList(RowView):
    """Only unfolded sections are laid out, each once for a width, and only the rows in view are drawn."""

    DEFAULT_CSS = "SectionList { background: $surface; }"
    BINDINGS = [
        Binding("enter,space", "open", "Open", id="details.open", tooltip="Fold or unfold a section, or open a link"),
        Binding("n", "step(1)", "Next section", id="details.next"),
        Binding("N", "step(-1)", "Previous section", id="details.previous"),
        Binding("c", "copy", "Copy section", id="details.copy_section", tooltip="Copy this section as text"),
    ]

    @dataclass
    class LinkWanted(Message):
        link: Span | Source

    class LaidOut(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.sections: list[DetailSection] = []
        self._bodies: dict[DetailSection, list[Row]] = {}
        self._starts = [0]
        """The first row of each section, and then the number of rows."""
        self._width = 0

    @property
    def row_count(self) -> int:
        return self._starts[-1]

    def show(self, sections: list[DetailSection]) -> None:
        self.sections, self._bodies = sections, {}
        self._lay_out()

    def wrap_to(self, width: int) -> None:
        """The cursor stays in its section."""
        if width != self._width:
            place = self._place(self.cursor)
            into, self._width = self.cursor - self._starts[place], width
            self.show(self.sections)
            self.cursor = min(self._starts[place] + into, self._starts[place + 1] - 1) if self.sections else 0

    def go_to_first_link(self, within_rows: int) -> None:
        links = (start for start, section in zip(self._starts, self.sections, strict=False) if section.link)
        self.cursor = next((start for start in links if start < within_rows), 0)

    def row(self, index: int, width: int) -> Row:
        place = self._place(index)
        section = self.sections[place]
        into = index - self._starts[place] - bool(section.title)
        return filled(_title_row(section) if into < 0 else self._body(section)[into], width)

    def row_clicked(self, x: int, *, twice: bool) -> None:
        if not twice and self.cursor == self._starts[self._place(self.cursor)]:
            self.action_open()

    def action_open(self) -> None:
        place = self._place(self.cursor)
        section = self.sections[place]
        if section.link:
            self.post_message(self.LinkWanted(section.link))
        elif section.title:
            section.folded = not section.folded
            self._lay_out()
            # Scroll so that what was unfolded is seen, as far as its title stays in view.
            self.top = max(self.top, self._starts[place + 1] - self.size.height)
            self.move_to(self._starts[place])

    def action_step(self, direction: int) -> None:
        titles = [start for start, section in zip(self._starts, self.sections, strict=False) if section.title]
        ahead = [start for start in titles[::direction] if (start - self.cursor) * direction > 0]
        if ahead:
            self.move_to(ahead[0])

    def action_copy(self) -> None:
        section = self.sections[self._place(self.cursor)]
        rows = section.rows(_UNWRAPPED) if section.rows else [(styled(section.title, "plain"),)]
        text = section.text or "\n".join(text_of(row).rstrip() for row in rows).strip("\n")
        if text:
            copy(self, text, "this section")

    def _place(self, index: int) -> int:
        return max(0, min(bisect_right(self._starts, index), len(self.sections)) - 1)

    def _body(self, section: DetailSection) -> list[Row]:
        if section.folded or section.rows is None:
            return []
        if section not in self._bodies:
            rows = indented(section.rows(self._width - 2)) if section.title else section.rows(self._width)
            self._bodies[section] = list(rows)
        return self._bodies[section]

    def _lay_out(self) -> None:
        self._starts = [0, *accumulate(bool(each.title) + len(self._body(each)) for each in self.sections)]
        self.sync()
        self.post_message(self.LaidOut())


def _title_row(section: DetailSection) -> Row:
    return (
        styled("→ " if section.link else "▶ " if section.folded else "▼ ", "quiet"),
        styled(section.title, section.look),
        styled(f"  ({section.warning})" if section.warning else "", "doubt"),
        styled(f"  {one_line(section.aside)}" if section.aside and (section.folded or section.link) else "", "quiet"),
    )


class DetailsDialog(Dialog[None]):
    DEFAULT_CSS = """
    DetailsDialog {
        #frame { padding: 1 1 0 1; }
        SectionList { margin-bottom: 1; }
        #hints { width: 1fr; padding-left: 1; }
    }
    """
    BINDINGS = [Binding("y", "copy", "Copy as JSON", id="details.copy")]

    section_list = getters.query_one(SectionList)

    def __init__(
        self, workspace: Workspace, state: TaskState, subject: Subject, label: Callable[[Subject], Label]
    ) -> None:
        super().__init__("")
        self._workspace, self._state, self._subject, self._label = workspace, state, subject, label
        self._exchange: ModelExchange | None = None
        self._shown: object = None
        self._most_rows = 1

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = Content(one_line(self._subject.name) if isinstance(self._subject, Span) else "Summary")
            yield SectionList()
            with Horizontal(id="buttons"):
                yield OneLine(id="hints")
                yield Button("Close", id="cancel", compact=True)

    def on_mount(self) -> None:
        self.set_focus(self.section_list)
        self._fit()
        self._follow()
        self.section_list.go_to_first_link(self.app.size.height - _FRAME_ROWS)
        if isinstance(self._subject, ModelTurn):
            in_background(self, partial(self._read_exchange, self._subject))
        else:  # a call can make progress, end, or be shortened for the model while it is being read
            self.set_interval(REFRESH_SECONDS, self._follow)

    def _follow(self) -> None:
        label = self._label(self._subject)
        shown = label, changing_parts(self._subject)
        if shown != self._shown:
            self._shown = shown
            self.section_list.show(sections(self._subject, label))
            self._fit()

    async def _read_exchange(self, turn: ModelTurn) -> None:
        try:
            self._exchange = await self._workspace.backends.model_exchange(self._state, turn.span_id)
            added = list(exchange_sections(turn, self._exchange, self._state.origin))
        except DualeError as error:
            added = [GAP, paragraph(f"The record of this turn's request could not be read. {error}", "bad")]
        self.section_list.show([*self.section_list.sections, *added])

    def on_resize(self) -> None:
        self._fit()

    @on(SectionList.LaidOut)
    def _fit(self) -> None:
        """Sizes are worked out here, not by the stylesheet, so that the very first frame has the text in it."""
        view, keys, (columns, rows) = self.section_list, keys_of(self.app), self.app.size
        self.query_one("#frame").styles.width = width = min(columns, max(80, columns - 8), _MAX_WIDTH)
        view.wrap_to(width - _FRAME_COLUMNS)
        # The dialog never shrinks, and a request gets all the height at once, so that folding does not move it.
        self._most_rows = rows if self._exchange else max(self._most_rows, view.row_count)
        view.styles.height = max(1, min(self._most_rows, rows - _FRAME_ROWS))
        names = ["details.copy", "details.copy_section"]
        if any(section.title for section in view.sections):
            names = ["details.open", names[0], "details.next", *names[1:]]
        hints = [Content.assemble((keys[name], "$text-primary"), (f" {keys.label(name)}", MUTED)) for name in names]
        self.query_one("#hints", OneLine).show(fitting(hints, width - _FRAME_COLUMNS - 12, Content("  ")))

    def action_scroll_body(self, rows: int) -> None:
        self.section_list.action_move(rows)

    def action_copy(self) -> None:
        if self._exchange:
            value, what = self._exchange._asdict(), "the request and its reply"
        else:
            value, what = as_json(self._subject, self._label(self._subject)), "these details"
        copy(self, json.dumps(value, indent=2, ensure_ascii=False), f"{what} as JSON")

    @on(SectionList.LinkWanted)
    async def _open_link(self, event: SectionList.LinkWanted) -> None:
        if not self.is_active:
            return
        link = event.link
        if isinstance(link, Span):
            await self.app.push_screen(DetailsDialog(self._workspace, self._state, link, self._label))
            return
        # The Task lists a passage once, however many calls retrieved it.
        listed = (each for each in self._state.sources if each.stretch == link.stretch)
        await open_source(self.app, self._workspace, self._state, next(listed, link))
