"""Two panes that scroll together, and mark the words that only one of their answers has."""

from functools import partial

import anyio
from textual.content import Content

from duale_tui.ui.input.intents import in_background
from duale_tui.ui.panes import wording
from duale_tui.ui.panes.difference import MAX_WORDS, Side, counterpart, difference
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.panes.transcript import ANSWER, SECTIONS_PER_TURN, TranscriptTurn
from duale_tui.ui.text.view import TextView
from duale_tui.wording import counted


class Comparison:
    def __init__(self, left: TaskPane, right: TaskPane) -> None:
        self.panes = left, right
        self._turns: tuple[TranscriptTurn, ...] = ()
        self._compared: object = None
        """Which two texts the marks are for."""
        self._sides: tuple[Side, Side] | None = None
        self._too_long = False
        for pane in self.panes:
            pane.show_start()

    def draw(self) -> None:
        """Keep up with the Task that each pane has selected, which may still be running."""
        states = [pane.state for pane in self.panes]
        answers = [state.answer for state in states]
        compared = [(state.task_id, state.answer is None) for state in states]
        if compared != self._compared:
            self._unmark()
            self._compared, self._turns = compared, tuple(pane.turn for pane in self.panes)
            if None not in answers:
                in_background(self.panes[0], partial(self._compare, compared))
        for index, pane in enumerate(self.panes):
            if self._sides:
                words = counted(self._sides[index].words_only_here, "word") + " only here"
            elif None in answers:
                words = "Comparing needs both answers"
            elif self._too_long:
                words = f"Too long to compare: over {MAX_WORDS:,} words"
            else:
                words = "Comparing words…"
            pane.facts = wording.comparison(states[index], states[1 - index], words)

    def scrolled(self, view: TextView) -> None:
        """If the view is one of the two panes', bring the other to the same place."""
        views = [pane.answer for pane in self.panes]
        if view not in views:
            return
        index = views.index(view)
        pane, other = self.panes[index], self.panes[1 - index]
        here, there = pane.answer.viewport, other.answer.viewport
        section, other_section = (each.selected * SECTIONS_PER_TURN + ANSWER for each in (pane, other))
        if here.following or here.top.section > section:
            there.go_to(other_section, other.turn.answer.starts[-1])
        elif here.top <= (section, 0, 0):
            other.show_start()
        else:
            anchors = (
                [side.anchors for side in self._sides]
                if self._sides
                else [[0.0, each.turn.answer.starts[-1]] for each in self.panes]
            )
            there.go_to(other_section, counterpart(here.weight_above(here.top), anchors[index], anchors[1 - index]))
        other.answer.sync()

    def end(self) -> None:
        self._compared = None
        self._unmark()
        for pane in self.panes:
            pane.facts = Content()

    async def _compare(self, compared: object) -> None:
        if compared != self._compared:
            return
        left, right = (
            (pane.state.answer or "", pane.state.answer_language(pane.turn.entry.answer_format)) for pane in self.panes
        )
        sides = await anyio.to_thread.run_sync(difference, left, right, abandon_on_cancel=True)
        if compared == self._compared:
            self._sides, self._too_long = sides, sides is None
            for turn, side in zip(self._turns, sides or (), strict=False):
                turn.feed()  # new text would clear the marks
                turn.answer.marks["difference"] = side.marks.get
            self.panes[0].redraw()

    def _unmark(self) -> None:
        self._sides, self._too_long = None, False
        for turn in self._turns:
            turn.answer.marks.pop("difference", None)
