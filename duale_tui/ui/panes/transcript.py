"""A conversation as the sections of one view: for each Task its instruction, reasoning, text and what follows it.

Only the Tasks near the view hold their state and text, so a long conversation costs what one answer does.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from duale_tui.journal.entries import Entry
from duale_tui.sdk.preview import Preview
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import Executor, ModelTurn
from duale_tui.tables.results import typed_answer_as_markdown
from duale_tui.ui.documents.citations import citations
from duale_tui.ui.text.runs import Run
from duale_tui.ui.text.sections import Mark, Markdown, Note, Notes, TextSection

SECTIONS_PER_TURN = 4
HEAD, REASONING, ANSWER, FOOT = range(SECTIONS_PER_TURN)
MAX_LOADED = 24
"""Past this many Tasks with their text in memory, those farthest from the view let it go."""
READ_AHEAD = 6
"""Once a Task has to be loaded, so are this many on each side of the view. Paging then seldom stops to load."""

_MAX_UNDERLINED = 80
# Taller than a pane, so that scrolling cannot pass over a Task before it has been read from the journal.
_NOT_LOADED = (Note((Run("…" + "\n" * 400, ("quiet",)),)),)


class _StreamedText:
    """Keeps a section in step with streamed text."""

    def __init__(self, section: Markdown) -> None:
        self._section = section
        self._version: object = None
        self._deltas = 0

    def show_preview(self, preview: Preview, language: str | None = None, before: str = "") -> None:
        # Deltas in order are appended. Anything else, a new generation or a gap, replaces the text.
        version = preview.generation, preview.count if preview.has_gap else None, before
        if version != self._version:
            self._section.replace(before + preview.text, language)
        elif len(preview.settled) > self._deltas:
            self._section.append("".join(preview.settled[self._deltas :]))
        self._version, self._deltas = version, len(preview.settled)

    def show_whole(self, text: str, language: str | None = None) -> None:
        if text != self._version and (text or self._version is not None):
            self._section.replace(text, language)
            self._version = text


class TranscriptTurn:
    """One Task of a conversation."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.state: TaskState | None = None
        self.fault = ""
        """Why its state could not be read."""
        self.unfolded: bool | None = None
        """Whether its reasoning is shown. None means only until the answer begins."""
        self.shows_notes = False
        """Whether the notes after its text are unfolded."""
        self.head, self.foot = Notes(), Notes()
        self.reasoning, self.answer = Markdown(roles=("reasoning",), aside=True), Markdown()
        self._reasoning, self._answer = _StreamedText(self.reasoning), _StreamedText(self.answer)
        self.foot.show(_NOT_LOADED)

    @property
    def is_cell(self) -> bool:
        return self.entry.table_id is not None

    @property
    def has_text(self) -> bool:
        return self.state is not None and bool(self.state.answer or self.state.preview)

    @property
    def has_reasoning(self) -> bool:
        return self.state is not None and bool(self.state.reasoning or any(_ended_reasoning(self.state)))

    @property
    def is_thinking(self) -> bool:
        return self.state is not None and bool(self.state.reasoning) and not (self.has_text or self.state.ended)

    @property
    def shows_reasoning(self) -> bool:
        return self.is_thinking if self.unfolded is None else self.unfolded

    def feed(self) -> None:
        """Give the sections whatever text they lack."""
        state = self.state
        if state is None:
            return
        language = state.answer_language(self.entry.answer_format)
        if state.answer is None and state.preview:
            self._answer.show_preview(state.preview, language)
        else:
            typed = typed_answer_as_markdown(state)
            self._answer.show_whole(typed or state.answer or "", None if typed else language)
            if "citations" not in self.answer.marks and state.answer and (state.quotations or state.sources):
                self.answer.marks["citations"] = _citation_marks(state, self.answer)

        if not self.shows_reasoning:
            self._reasoning.show_whole("")
            return
        ended = [text for text in _ended_reasoning(state) if text] if self.unfolded else []
        if state.reasoning and not (ended and ended[-1].strip() == state.reasoning.text.strip()):
            self._reasoning.show_preview(state.reasoning, before="".join(f"{text}\n\n" for text in ended))
        else:
            self._reasoning.show_whole("\n\n".join(ended))

    def release(self) -> None:
        self.state = None
        self._answer.show_whole("")
        self._reasoning.show_whole("")
        self.foot.show(_NOT_LOADED)


def _citation_marks(state: TaskState, answer: Markdown) -> Callable[[int], list[Mark]]:
    """Return what underlines the citations that a click opens. Long quotations open too, but are left as they are."""

    @lru_cache(maxsize=128)
    def marks(piece: int, _source: str) -> list[Mark]:
        spans = citations(state, answer.text(piece))
        return [Mark(start, end, "citation") for start, end in spans if end - start <= _MAX_UNDERLINED]

    return lambda piece: marks(piece, answer.source(piece))


def _ended_reasoning(state: TaskState) -> list[str]:
    """Return the reasoning of each model turn of the main work, and then of the final answer."""
    main = (root for root in state.trace.roots if isinstance(root, Executor))
    turns = [span for root in main for span in root.children if isinstance(span, ModelTurn)]
    return [turn.reasoning for turn in turns] + [turn.reasoning for turn in state.answer_turns]


class Transcript:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.turns: list[TranscriptTurn] = []
        self.sections: list[TextSection] = []
        self.index: dict[TaskId, int] = {}
        self.extend(entries)

    def extend(self, entries: Sequence[Entry]) -> None:
        """Take the whole conversation. It grows at its end, unless two processes replied to one Task at once."""
        self.is_outdated = any(
            turn.entry.task_id != entry.task_id for turn, entry in zip(self.turns, entries, strict=False)
        )
        if self.is_outdated:
            return
        for entry in entries[len(self.turns) :]:
            self.index[entry.task_id] = len(self.turns)
            turn = TranscriptTurn(entry)
            self.turns.append(turn)
            self.sections += turn.head, turn.reasoning, turn.answer, turn.foot

    def release_far_from(self, near: range, *, keep: int) -> None:
        loaded = [number for number, turn in enumerate(self.turns) if turn.state]
        for number in sorted(loaded, key=lambda number: abs(number - near.start))[MAX_LOADED:]:
            if number != keep and number not in near:
                self.turns[number].release()
