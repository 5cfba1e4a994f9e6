"""What follows a Task's text: its ending, and its notes on quotations, reading, notices, sources and cost.

The notes take one line, so that the answer stays in view. That line puts first whatever calls for doubt, and unfolds
into all of them.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import Quotation, QuotationsChecked, Source, TaskStopped
from duale_tui.sdk.origin import Cost
from duale_tui.sdk.state import Status, TaskState
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.text.runs import Run, fit, styled, width_of
from duale_tui.ui.text.sections import Note
from duale_tui.wording import (
    NO_SOURCES_REPORTED,
    QUOTATIONS_MEAN,
    STATUS_LABELS,
    cost_text,
    counted,
    coverage_text,
    quotation_mark,
    quotation_sentence,
    quotations_summary,
    share_text,
    usage_text,
)

MAX_DOUBTFUL, MAX_FOUND = 10, 3
"""How many quotations of each kind the unfolded notes name. The list of sources has them all."""
MAX_NOTE_LENGTH = 1500
NOTES_LINK, SOURCES_LINK, _QUOTATION_LINK = "notes", "sources", "quotation "
_MIN_NOTICE_WIDTH = 16
_DOT = styled(" · ", "quiet")
_INDENT = Run("  ")
_WARNING = styled("! ", "notice")


def ending(state: TaskState, now: datetime) -> list[Note]:
    """How a Task of a conversation stands, in its own place. Running and Completed go without saying."""
    status = state.status(now)
    if status in (Status.RUNNING, Status.SUBMITTING, Status.COMPLETED):
        return []
    label = STATUS_LABELS[status]
    headline = [styled(label.word, label.tone, "strong")]
    details = []
    if state.problem:
        headline.append(styled(f"  {one_line(state.problem.error_code)}", label.tone))
        details += [_said(state.problem.explanation), _said(f"Next step: {state.problem.next_step}", "quiet")]
        if state.problem.request_id:
            details.append(_said(f"Request {state.problem.request_id}", "quiet"))
    if isinstance(state.outcome, TaskStopped):
        details.append(_said(f"Reason: {state.outcome.reason}", "quiet"))
    if state.ended and state.preview:
        details.append(_said("The text above is a preview, not an answer.", "doubt"))
    return [Note(tuple(headline), styled(f"{label.symbol} ", label.tone)), *details]


def in_one_line(state: TaskState, notices: Sequence[str], cost: Cost | None, key: str, width: int) -> list[Note]:
    """`key` unfolds the notes, and may be empty. With nothing to say, there is no line."""
    doubts: list[Run] = []
    facts: list[Run] = []
    if state.ended and state.quotations:
        text, tone = quotations_summary(state.quotations)
        (doubts if tone == "doubt" else facts).append(styled(text, tone))
    if state.ended and state.coverage and not state.coverage.is_complete:
        share = state.coverage.share
        doubts.append(styled("part unreadable" if share >= 1 else f"read {share_text(share)}", "doubt"))
    if state.ended and state.sources:
        facts.append(styled(counted(len(state.sources), "source"), "quiet"))
    if state.ended and cost:
        facts.append(styled(f"about {cost_text(cost.amount, cost.currency)}", "quiet"))

    room = width - width_of([_INDENT])
    hint = styled(f" · {key} more" if key else "", "quiet")
    if notices:
        left = room - width_of([*doubts, hint]) - len(doubts) * width_of([_DOT])
        is_told = len(notices) == 1 and left >= _MIN_NOTICE_WIDTH
        text = fit(one_line(notices[0], MAX_NOTE_LENGTH), left).rstrip() if is_told else counted(len(notices), "notice")
        doubts.append(styled(text, "doubt"))
    if not doubts and not facts:
        return []
    first, *others = *doubts, *facts
    runs = [first]
    for part in others:
        reserved = [] if part in doubts else [hint]
        if width_of([*runs, _DOT, part, *reserved]) <= room:
            runs += [_DOT, part]
    if width_of([*runs, hint]) <= room:
        runs.append(hint)
    marker = Run("▸ ", ("doubt" if doubts else "quiet",), NOTES_LINK)
    return [Note(tuple(run._replace(url=NOTES_LINK) for run in runs), marker, max_rows=1)]


def in_full(state: TaskState, cost: Cost | None, key: str, sources_key: str) -> list[Note]:
    """`key` folds the notes, and `sources_key` lists the sources. Either may be empty."""
    heading = Run(f"Notes · {key} folds them" if key else "Notes", ("quiet",), NOTES_LINK)
    notes = [Note((heading,), Run("▾ ", ("quiet",), NOTES_LINK), max_rows=1)]
    notes += [Note((styled(clean(notice[:MAX_NOTE_LENGTH]), "notice"),), _WARNING) for notice in state.notices]
    if not state.ended:
        return notes
    lists_them = styled(f" · {sources_key} lists them" if sources_key else "", "quiet")
    if state.quotations:
        notes += _quotations(state.quotations, lists_them)
    if state.coverage:
        notes.append(_said(coverage_text(state.coverage), "quiet" if state.coverage.is_complete else "doubt"))
    if state.sources:
        documents = counted(len({source.document for source in state.sources}), "document")
        text = f"{counted(len(state.sources), 'source')} in {documents}"
        notes.append(Note((Run(text, ("active",), SOURCES_LINK), lists_them), _INDENT))
    elif state.answer is not None and not capabilities_of(state.origin).has_library:
        notes.append(_said(NO_SOURCES_REPORTED, "quiet"))
    if state.usage:
        final = ", final answer included" if state.answer_turns else ""
        estimate = f" · estimated cost {cost_text(cost.amount, cost.currency)}" if cost else ""
        notes.append(_said(f"{usage_text(state.usage)}{final}{estimate}", "quiet"))
    return notes


def linked_source(state: TaskState, link: str) -> Source | None:
    """Return where the quotation that a note links to was found."""
    if not (link.startswith(_QUOTATION_LINK) and state.quotations):
        return None
    return state.quotations.quotations[int(link.removeprefix(_QUOTATION_LINK))].source


def _quotations(checked: QuotationsChecked, lists_them: Run) -> Iterator[Note]:
    numbered = list(enumerate(checked.quotations))
    doubtful = [(index, quotation) for index, quotation in numbered if not quotation.is_plainly_found]
    found = [(index, quotation) for index, quotation in numbered if quotation.is_plainly_found]

    def the_rest(count: int, fate: str) -> Note:
        return Note((Run(f"{counted(count, 'more quotation')} {fate}", ("active",), SOURCES_LINK), lists_them), _INDENT)

    for index, quotation in doubtful[:MAX_DOUBTFUL]:
        yield Note(_marked(quotation, index, 80, "notice"), _WARNING)
        if quotation.sentence:
            yield _said(quotation_sentence(quotation), "quiet")
    if len(doubtful) > MAX_DOUBTFUL:
        yield the_rest(len(doubtful) - MAX_DOUBTFUL, "to check")
    if checked.caveat:
        yield _said(checked.caveat, "quiet")
    named = found if len(found) <= MAX_FOUND + 1 else found[:MAX_FOUND]
    for index, quotation in named:
        yield Note(_marked(quotation, index, 28, "active"), styled("· ", "quiet"))
    if len(found) > len(named):
        yield the_rest(len(found) - len(named), "found")
    if found:
        yield _said(QUOTATIONS_MEAN, "quiet")


def _marked(quotation: Quotation, index: int, length: int, role: str) -> tuple[Run, Run]:
    """Return the start of a quotation, and its mark with only the innermost of the headings that it stands under."""
    words = styled(f"“{one_line(quotation.text, length)}” ", "quiet")
    if quotation.source is None:
        return words, styled(quotation_mark(quotation), role)
    source = quotation.source.model_copy(update={"place": quotation.source.place.rpartition(" › ")[2]})
    mark = quotation_mark(quotation.model_copy(update={"source": source}))
    return words, Run(one_line(mark, 300), (role,), f"{_QUOTATION_LINK}{index}")


def _said(text: str, *roles: str) -> Note:
    return Note((styled(clean(text[:MAX_NOTE_LENGTH]), *roles),), _INDENT)
