"""The Tools view: a list of the Tools with their states and outcomes, and the details of one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TypeAlias

import anyio
from rich.cells import cell_len
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import Envelope, ToolCallEnded
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.tools import ListedTool, ToolDefinition, ToolOutcomes, ToolState
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.tool_arguments import arguments_of
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.internals.screen import LeanScreen
from duale_tui.ui.text.line import DOT, OneLine, fitting
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, filled, fit, styled
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import OUTCOME_LABELS, Label, Tone, counted
from duale_tui.workspace.workspace import Workspace

SIDE_BY_SIDE_FROM_WIDTH = 110
RELIST_SECONDS = 0.5
MAX_ARGUMENTS = 200
ONLY_SDK_TOOLS = "Only your SDK Tools are known here. Duale AI does not list its own."

_MAX_NAME_WIDTH = 32
_KINDS = ("SDK", "MCP", "Built-in")
_TONES: dict[ToolState, Tone] = {
    ToolState.ON_OFFER: "good",
    ToolState.NEEDS_APPROVAL: "doubt",
    ToolState.ALWAYS_APPROVED: "good",
    ToolState.DENIED: "quiet",
    ToolState.DISABLED: "quiet",
    ToolState.WHEN_NEEDED: "quiet",
    ToolState.STARTING: "active",
    ToolState.UNAVAILABLE: "bad",
    ToolState.BROKEN: "bad",
}
_NO_OUTCOME = Label("·", "with no outcome recorded", "quiet")
_Paragraph: TypeAlias = tuple[int, Content]
"""Its indentation, and its text."""


class ToolList(RowView):
    class Moved(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.tools: Sequence[ListedTool] = []
        self.outcomes = ToolOutcomes(0, {})

    @property
    def row_count(self) -> int:
        return len(self.tools)

    @property
    def chosen(self) -> ListedTool | None:
        return self.tools[self.cursor] if self.tools else None

    def counts(self, tool: ListedTool) -> list[tuple[int, Label]]:
        counts = self.outcomes.by_tool.get(tool.name, {})
        labels = (*OUTCOME_LABELS.items(), (None, _NO_OUTCOME))
        return [(counts[outcome], label) for outcome, label in labels if outcome in counts]

    def show(self, tools: Sequence[ListedTool], outcomes: ToolOutcomes) -> None:
        """The cursor stays on its Tool, or on top if it was there."""
        tools = sorted(tools, key=lambda tool: _KINDS.index(tool.kind))
        names = [tool.name for tool in tools]
        if self.cursor and self.tools[self.cursor].name in names:
            self.cursor = names.index(self.tools[self.cursor].name)
        self.tools, self.outcomes = tools, outcomes
        self.sync()

    def row(self, index: int, width: int) -> Row:
        tool = self.tools[index]
        name_width = min(max(cell_len(each.name) for each in self.tools), _MAX_NAME_WIDTH)
        runs = [
            styled(fit(one_line(tool.name), name_width), "strong"),
            styled(f"  {tool.kind:<10}", "quiet"),
            styled(f"{tool.state:<17}", _TONES[tool.state]),
            *(styled(f"{label.symbol}{count:,} ", label.tone) for count, label in self.counts(tool)),
        ]
        return filled(runs, width)

    def cursor_moved(self) -> None:
        self.post_message(self.Moved())


class ToolDetails(VerticalScroll):
    BINDINGS = [Binding("j", "scroll_down"), Binding("k", "scroll_up")]

    def __init__(self) -> None:
        self._text = Static()
        self._paragraphs: list[_Paragraph] = []
        super().__init__(self._text)

    def show(self, title: Content, paragraphs: list[_Paragraph]) -> None:
        if title.markup != self.border_title:
            self.border_title = title
            self.scroll_home(animate=False)
        if paragraphs != self._paragraphs:
            self._paragraphs = paragraphs
            self.on_resize()

    def on_resize(self) -> None:
        """Textual would not indent the later lines of a paragraph."""
        width = max(20, self.scrollable_content_region.width)
        lines = []
        for indent, text in self._paragraphs:
            lines += [line.pad_left(indent) for line in text.wrap(width - indent) or [text]]
        self._text.update(Content("\n").join(lines))


class ToolsScreen(LeanScreen[None]):
    DEFAULT_CSS = """
    ToolsScreen {
        background: $background; overflow: hidden;
        OneLine { padding: 0 1; background: $surface; }
        #panels { height: 1fr; layout: vertical; }
        ToolList, ToolDetails {
            border: round $foreground 25%;
            border-title-color: $foreground 80%; border-subtitle-color: $foreground 65%;
        }
        ToolList { height: 45%; }
        ToolDetails { height: 1fr; padding: 0 1; scrollbar-size-vertical: 1; scrollbar-gutter: stable; }
        ToolList:focus, ToolDetails:focus { border: heavy $primary; border-title-color: $text-primary; }
        &.-wide #panels { layout: horizontal; }
        &.-wide ToolList { width: 56%; max-width: 90; height: 1fr; }
    }
    """
    BINDINGS = [
        Binding("escape,ctrl+g,f4", "dismiss", "Back", id="tools.close", tooltip="Close the Tools view"),
        Binding("tab,shift+tab,enter", "app.focus_next", "List or details", id="tools.switch"),
        Binding("r", "look_again", "Reload", id="tools.reload", tooltip="Reload the Tools file and ask each server"),
        Binding("x", "ask_again", "Ask again", id="tools.ask_again", tooltip="Take back Always for this Tool"),
        Binding("ctrl+q", "app.quit", "Quit", id="quit"),
    ]

    def __init__(self, workspace: Workspace, origin: Origin) -> None:
        super().__init__()
        self._workspace, self._origin = workspace, origin
        self._heading, self._scope, self._hints = OneLine(), OneLine(), OneLine()
        self._list, self._details = ToolList(), ToolDetails()
        self._refresh_wanted = self._counts_are_stale = True
        self._message = "Looking for Tools…"

    def compose(self) -> ComposeResult:
        yield self._heading
        if capabilities_of(self._origin).runs_remotely:
            self._scope.show(Content.styled(ONLY_SDK_TOOLS, TONE_STYLES["doubt"]))
            yield self._scope
        yield Container(self._list, self._details, id="panels")
        yield self._hints

    def on_mount(self) -> None:
        self._unsubscribe = self._workspace.tasks.subscribe(on_event=self._note_event)
        self.set_focus(self._list)
        self.on_resize()
        in_background(self, self._keep_listing)

    def on_unmount(self) -> None:
        self._unsubscribe()

    def on_resize(self) -> None:
        self.set_class(self.app.size.width >= SIDE_BY_SIDE_FROM_WIDTH, "-wide")
        hints = [keys_of(self.app).hint(name) for name in ("tools.close", "tools.switch", "tools.reload")]
        self._hints.show(fitting(hints, self.app.size.width - 2, Content("   ")))
        self._draw_heading()

    def action_look_again(self) -> None:
        self._refresh_wanted = self._counts_are_stale = True
        self._list.border_title = "Reloading…"

    def action_ask_again(self) -> None:
        tool = self._list.chosen
        if tool and tool.state is ToolState.ALWAYS_APPROVED:
            in_background(self, partial(self._workspace.approvals.revoke, tool))

    def _note_event(self, envelope: Envelope) -> None:
        self._counts_are_stale |= isinstance(envelope.event, ToolCallEnded)

    async def _keep_listing(self) -> None:
        """Servers answer in their own time, so the list is read again for as long as it is shown."""
        while True:
            refresh, self._refresh_wanted = self._refresh_wanted, False
            try:
                tools = await self._workspace.backends.tools(self._origin, refresh=refresh)
                self._message = "No Tools are known. Serve your own with --tools FILE.py."
                self._list.show(await self._workspace.approvals.with_standing(tools), await self._outcomes())
                self._list.border_subtitle = Content(f"Calls in {self._counted_tasks}")
            except DualeError as error:
                self._message = str(error)
                self._list.show((), self._list.outcomes)
            if refresh:
                self._list.border_title = "What the next Task gets"
            self._draw_heading()
            self._describe()
            await anyio.sleep(RELIST_SECONDS)

    async def _outcomes(self) -> ToolOutcomes:
        if not self._counts_are_stale:
            return self._list.outcomes
        self._counts_are_stale = False
        return await self._workspace.archive.tool_outcomes(self._origin)

    @property
    def _counted_tasks(self) -> str:
        return f"the latest {counted(self._list.outcomes.tasks, f'{self._origin.backend} Task')}"

    def _draw_heading(self) -> None:
        states = Counter(tool.state for tool in self._list.tools)
        parts = [Content.assemble(("Tools ", "bold $text-primary"), (self._origin.backend, "bold"))]
        for state in filter(states.get, ToolState):
            words = state if states[state] == 1 else state.replace("needs", "need")
            parts.append(Content.styled(f"{states[state]} {words}", TONE_STYLES[_TONES[state]]))
        self._heading.show(fitting(parts, self.app.size.width - 2, DOT))

    @on(ToolList.Moved)
    def _describe(self) -> None:
        tool = self._list.chosen
        if tool:
            self._details.show(Content(one_line(tool.name)), [*self._paragraphs(tool)])
        else:
            self._details.show(Content(), [(0, Content(clean(self._message)))])

    def _paragraphs(self, tool: ListedTool) -> Iterator[_Paragraph]:
        facts = f" · {tool.kind} Tool" if tool.definition else ""
        if tool.definition and tool.kind != "Built-in":
            changes = "read-only" if tool.definition.read_only else "may change things"
            facts += f" · {changes} · time-out {tool.definition.timeout_seconds:g} s"
        yield 0, Content.assemble((tool.state.capitalize(), f"bold {TONE_STYLES[_TONES[tool.state]]}"), (facts, MUTED))
        if tool.state is ToolState.ALWAYS_APPROVED:
            yield 0, Content(f"You chose Always. Press {keys_of(self.app)['tools.ask_again']} to be asked again.")
        if tool.detail:
            yield 0, Content(clean(tool.detail))
        if tool.definition is None:
            return
        counts = [
            (f"{label.symbol} {n:,} {label.word}  ", TONE_STYLES[label.tone]) for n, label in self._list.counts(tool)
        ]
        yield 0, Content.assemble(*counts or [(f"No calls in {self._counted_tasks}.", MUTED)])
        yield 0, Content(f"\n{clean(tool.definition.description).strip().expandtabs(4)}\n")
        yield from _argument_paragraphs(tool.definition)


def _argument_paragraphs(definition: ToolDefinition) -> Iterator[_Paragraph]:
    arguments = [*islice(arguments_of(definition.parameters), MAX_ARGUMENTS + 1)]
    yield 0, Content.styled("Arguments" if arguments else "No arguments", "bold")
    for depth, name, facts, description in arguments[:MAX_ARGUMENTS]:
        yield 2 * depth, Content.assemble((one_line(name), "bold $text-primary"), (f"  {one_line(facts, 600)}", MUTED))
        if description:
            yield 2 * depth + 2, Content(one_line(description, 600))
    if len(arguments) > MAX_ARGUMENTS:
        yield 0, Content.styled(f"Only the first {MAX_ARGUMENTS} are shown.", MUTED)
