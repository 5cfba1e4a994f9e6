"""What a pane says about its Task, apart from the answer. Nothing here claims more than the state knows."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from textual.content import Content

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import Quotation, QuotationsChecked, Source, TaskStopped, ToolCallOutcome, Usage
from duale_tui.sdk.origin import Prices
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.replies import read_reply
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.sdk.trace import Executor, Span, ToolCall
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.executors.detail import first_argument
from duale_tui.ui.input.keys import Keys
from duale_tui.ui.panes.transcript import Turn
from duale_tui.ui.text.line import fitting
from duale_tui.ui.text.runs import Run
from duale_tui.ui.text.sections import Note
from duale_tui.ui.text.themes import MUTED, TONE_STYLES, toned
from duale_tui.wording import (
    NO_SOURCES_ON_THE_WIRE,
    OUTCOME_LABELS,
    QUOTATIONS_MEAN,
    SPAN_RUNNING,
    STATUS_LABELS,
    Tone,
    counted,
    quotation_mark,
    seconds_text,
    span_label,
    stopwatch,
    usage_text,
)

STOP_PATIENCE = timedelta(seconds=5)
"""How long a Stop may go unanswered before we offer to send it again."""
ACTIVITY_LINES = 6
INSTRUCTION_ROWS = 8
MAX_NOT_FOUND, MAX_FOUND = 10, 3
MAX_NOTICES = 10
REASONING_LINK, SOURCES_LINK, _QUOTATION_LINK = "reasoning", "sources", "quotation "
_NOTE_CHARACTERS = 1500
_QUIET = ("quiet",)
_CALL_FATES = {
    ToolCallOutcome.UNKNOWN: "of unknown outcome",
    ToolCallOutcome.FAILED: "failed",
    ToolCallOutcome.BLOCKED: "blocked",
}


def status_line(state: TaskState, now: datetime, width: int, *, is_cell: bool) -> Content:
    status = state.status(now)
    label = toned(STATUS_LABELS[status])
    if status is Status.NOT_SENT or state.request is None:
        return label
    elapsed = Content(stopwatch((state.ended_at or now) - state.submitted_at))
    spent = [Content.styled(f"· {_tokens(usage)}", MUTED)] if (usage := state.usage) else []
    if state.ended:
        when = state.submitted_at.astimezone()
        stamp = f"{when:%H:%M}" if when.date() == now.astimezone().date() else f"{when:%Y-%m-%d}"
        return fitting([label, elapsed, Content.styled(f"· {stamp}", MUTED), *spent], width, Content(" "))
    left = state.request.deadline - now
    if left <= timedelta(0) or (is_cell and status is Status.QUEUED):  # a cell's deadline starts when it is sent
        return fitting([label, elapsed, *spent], width, Content(" "))
    # Rounded up, so that the two readings add up to the time that was given.
    remaining = Content.styled(f"· {stopwatch(left + timedelta(microseconds=999_999))} left", MUTED)
    whole = Content(" ").join([label, elapsed, remaining])
    return fitting([whole, *spent] if whole.cell_length <= width else [label, remaining], width, Content(" "))


def notes(state: TaskState, now: datetime, approval: ApprovalRequest | None, keys: Keys, *, resumable: bool) -> Content:
    """Whatever needs the user's attention, most pressing first."""
    resume = f"Press {keys['task.resume']} to resume it, as a branch with its work so far."
    lines = [Content.styled(resume, f"bold {TONE_STYLES['doubt']}")] if resumable else []
    return Content("\n").join([*lines, *_notes(state, now, approval, keys)])


def _notes(state: TaskState, now: datetime, approval: ApprovalRequest | None, keys: Keys) -> Iterator[Content]:
    status = state.status(now)
    if approval:
        yield _note(
            "doubt", f"Approval needed: {one_line(approval.name)}", f"Press {keys['task.approve']} in this pane."
        )
    if state.problem:
        yield _problem(state.problem)
    if status is Status.NOT_SENT:
        yield Content.styled(f"{keys['task.again']} sends it again; {keys['task.restore']} edits it.", MUTED)
    if isinstance(state.outcome, TaskStopped):
        yield Content.assemble(("Reason: ", MUTED), clean(state.outcome.reason[:_NOTE_CHARACTERS]))
    if not state.ended:
        yield from _unended_notes(state, status, now, keys)


def _unended_notes(state: TaskState, status: Status, now: datetime, keys: Keys) -> Iterator[Content]:
    if retry := state.retry:
        wait = retry.retry_at - now
        when = f"in {stopwatch(wait + timedelta(microseconds=999_999))}" if wait > timedelta(0) else "under way"
        yield _note("doubt", f"Retrying: attempt {retry.attempt} {when}.", clean(retry.reason[:_NOTE_CHARACTERS]))
    if state.stop_problem:
        yield _note("bad", "The Stop was not confirmed.", "")
        yield _problem(state.stop_problem)
    if state.stop_requested_at and now - state.stop_requested_at >= STOP_PATIENCE:
        yield _note(
            "doubt", "No outcome since the Stop.", f"It may still run. Press {keys['task.stop']} to send it again."
        )
    elif state.stop_requested_at and status is not Status.STOP_REQUESTED:
        yield _note("doubt", "A Stop was requested.", "")
    if state.connection:
        yield Content(clean(state.connection.detail[:_NOTE_CHARACTERS]) + " This says nothing about the Task.")
    if status is Status.OUTCOME_NOT_SEEN:
        verb = "send it again" if state.request and state.submission is Submission.SENDING else "try again"
        yield Content.styled(f"Press {keys['task.again']} to {verb}.", MUTED)
    if status is Status.PAST_DEADLINE and state.request:
        yield _note("doubt", f"Answer due by {state.request.answer_due.astimezone():%H:%M:%S}.", "")


def _note(tone: Tone, headline: str, rest: str) -> Content:
    return Content.assemble((headline, f"bold {TONE_STYLES[tone]}"), f"\n{rest}" if rest else "")


def _problem(problem: Problem) -> Content:
    lines = [
        _note("bad", one_line(problem.error_code), clean(problem.explanation[:_NOTE_CHARACTERS])),
        Content.assemble(("Next step: ", MUTED), clean(problem.next_step[:_NOTE_CHARACTERS])),
    ]
    if problem.request_id:
        lines.append(Content.styled(f"Request {one_line(problem.request_id)}", MUTED))
    return Content("\n").join(lines)


def instruction(turn: Turn, label: str) -> Note:
    """The user's own words, above their answer. `label` tells the Tasks of a conversation apart."""
    request = turn.state.request if turn.state else None
    words = (
        read_reply(request.instruction).words if request and turn.entry.is_reply else request and request.instruction
    )
    text = Run(clean((words or turn.entry.title)[:_NOTE_CHARACTERS]).strip())
    if not label:
        return Note((text._replace(roles=("quiet", "em")),), max_rows=3)
    star = Run(" ★" * turn.entry.starred, ("doubt",))
    return Note((text, star), Run(f"{label} ", ("active", "strong")), INSTRUCTION_ROWS, band=("instruction",))


def reasoning_label(turn: Turn, key: str) -> list[Note]:
    if not turn.has_reasoning:
        return []
    name = "Thinking" if turn.is_thinking else "Reasoning"
    mark, verb = ("▾", "folds") if turn.shows_reasoning else ("▸", "shows")
    text = f"{mark} {name}, no part of the answer{_hint(key, f'{verb} it')}"
    return [Note((Run(text, ("quiet",), REASONING_LINK),), max_rows=1)]


def _hint(key: str, does: str) -> str:
    return f" · {key} {does}" if key else ""


def notices(state: TaskState) -> list[Note]:
    """They follow the text and scroll with it. Held in view, they would take half of a small pane."""
    return [
        Note((Run(clean(notice[:_NOTE_CHARACTERS]), ("notice",)),), Run("! ", ("notice",)))
        for notice in state.notices[-MAX_NOTICES:]
    ]


def unreadable(fault: str) -> list[Note]:
    return [_said(clean(fault), "bad")]


def activity(state: TaskState, now: datetime, sending: str, *, parent_runs: bool, is_cell: bool) -> list[Note]:
    """What the Task is doing, for the time before any text arrives."""
    status = state.status(now)
    if state.ended or state.connection:
        return [_said("The answer is empty.")] if status is Status.COMPLETED else []
    if status is Status.QUEUED:
        deadline = "starts when it is sent" if is_cell else "does not move"
        return [_said(f"Waiting for a running Task to end. Its deadline {deadline}.")]
    if state.submission is not Submission.ACCEPTED:
        return [_said(one_line(sending) or "Waiting for the backend to accept it")]
    if not state.trace.spans:
        waits = "\nA branch waits for its parent's first step." if parent_runs else ""
        return [_said(f"Accepted. No work reported yet.{waits}")]
    lines = [line for span in state.trace.spans[-4 * ACTIVITY_LINES :] if (line := _doing(span))]
    if len(state.trace.open) == 1 and isinstance(main := next(iter(state.trace.open.values())), Executor):
        lines.append(_step(main, "waiting for the model"))
    return lines[-ACTIVITY_LINES:]


def _said(text: str, tone: Tone = "quiet") -> Note:
    return Note((Run(text, (tone,)),))


def _doing(span: Span) -> Note | None:
    match span:
        case ToolCall(children=[]):
            return _step(span, first_argument(span))
        case Executor(parent=Span()):
            return _step(span, span.objective)
    return None


def _step(span: Span, about: str) -> Note:
    label = span_label(span, watching=True)
    name = Run(one_line(span.name), ("strong",) if label is SPAN_RUNNING else ())
    return Note((name, Run(f"  {one_line(about, 100)}", ("quiet",))), Run(f"{label.symbol} ", (label.tone,)), 1)


def afterword(state: TaskState, prices: Prices | None, sources_key: str) -> list[Note]:
    """What follows the text of an ended Task: its quotations, its sources and what it spent."""
    notes = [*_quotations(state.quotations, sources_key)] if state.quotations else []
    if sources := state.sources:
        documents = counted(len({source.document for source in sources}), "document")
        text = f"{counted(len(sources), 'source')} in {documents}"
        notes.append(Note((Run(text, ("active",), SOURCES_LINK), Run(_hint(sources_key, "lists them"), _QUIET))))
    elif state.answer is not None and not capabilities_of(state.origin).has_library:
        notes.append(_said(NO_SOURCES_ON_THE_WIRE))
    if usage := state.usage:
        final = ", final answer included" if state.answer_turns else ""
        cost = f" · estimated cost {_cost(prices, usage)}" if prices else ""
        notes.append(_said(f"{usage_text(usage)}{final}{cost}"))
    return notes


def _quotations(checked: QuotationsChecked, sources_key: str) -> Iterator[Note]:
    """Those that were not found come first. Of the others a few are enough here, since the sources list has all."""
    missing = [quotation for quotation in checked.quotations if quotation.source is None]
    found = [(index, quotation) for index, quotation in enumerate(checked.quotations) if quotation.source]

    def words(quotation: Quotation, limit: int) -> Run:
        return Run(f"“{one_line(quotation.text, limit)}” ", _QUIET)

    def the_rest(count: int, fate: str) -> Note:
        text = Run(f"{counted(count, 'more quotation')} {fate}", ("active",), SOURCES_LINK)
        return Note((text, Run(_hint(sources_key, "lists them"), _QUIET)), Run("· ", _QUIET))

    for quotation in missing[:MAX_NOT_FOUND]:
        yield Note((words(quotation, 80), Run(quotation_mark(quotation), ("notice",))), Run("! ", ("notice",)))
    if len(missing) > MAX_NOT_FOUND:
        yield the_rest(len(missing) - MAX_NOT_FOUND, "not found")
    if missing and checked.caveat:
        yield Note((Run(clean(checked.caveat[:_NOTE_CHARACTERS]), _QUIET),), Run("  "))
    listed = found if len(found) <= MAX_FOUND + 1 else found[:MAX_FOUND]
    for index, quotation in listed:
        mark = Run(one_line(quotation_mark(_briefly_placed(quotation)), 160), ("active",), f"{_QUOTATION_LINK}{index}")
        yield Note((words(quotation, 28), mark), Run("· ", _QUIET))
    if len(found) > len(listed):
        yield the_rest(len(found) - len(listed), "found")
    if found:
        yield Note((Run(QUOTATIONS_MEAN, _QUIET),), Run("  "))


def _briefly_placed(quotation: Quotation) -> Quotation:
    """Keep only the innermost of the headings that it stands under, so that its mark takes one row."""
    if (source := quotation.source) is None:
        return quotation
    place = source.place.rpartition(" › ")[2]
    return quotation.model_copy(update={"source": source.model_copy(update={"place": place})})


def linked_source(state: TaskState, link: str) -> Source | None:
    """Return where the quotation that a note links to was found."""
    if not (link.startswith(_QUOTATION_LINK) and state.quotations):
        return None
    return state.quotations.quotations[int(link.removeprefix(_QUOTATION_LINK))].source


def _cost(prices: Prices, usage: Usage) -> str:
    cost = prices.estimate(usage.input_tokens, usage.output_tokens)
    figure = "under 0.0001" if 0 < cost < 0.0001 else f"{cost:,.{4 if 0 < cost < 0.1 else 2}f}"
    return f"{figure} {one_line(prices.currency, 12)}"


def _tokens(usage: Usage) -> str:
    return counted(usage.input_tokens + usage.output_tokens, "token")


def comparison(state: TaskState, other: TaskState, words: str) -> Content:
    """What to weigh an answer by. `words` says how much of it differs."""
    theirs = {(source.document, source.place) for source in other.sources}
    own = sum((source.document, source.place) not in theirs for source in state.sources)
    sources = counted(len(state.sources), "source") + (f", {own:,} only here" if own else "")
    took = seconds_text(state.ended_at - state.submitted_at) if state.ended_at else "not ended"
    tokens = usage_text(state.usage) if state.usage else "no tokens reported"
    reported = sources if capabilities_of(state.origin).has_library else "no sources reported"
    return Content.assemble((words, "bold"), f"\n{took} · {tokens}\n{reported}")


def more_above(key: str) -> Content:
    return Content.assemble(("↑ more above", MUTED), (f" {key}" if key else "", "bold $text-primary"))


def footing(state: TaskState, width: int) -> Content:
    """Says what the text above it is, and draws the eye to what did not succeed."""
    parts = []
    if state.preview:
        parts.append(Content.styled("preview, not an answer" if state.ended else "preview", TONE_STYLES["doubt"]))
    if state.quotations and (missing := sum(each.source is None for each in state.quotations.quotations)):
        parts.append(Content.styled(f"{counted(missing, 'quotation')} not found", TONE_STYLES["doubt"]))
    for outcome, fate in _CALL_FATES.items():
        if count := state.trace.outcomes[outcome]:
            parts.append(
                Content.styled(f"{counted(count, 'Tool Call')} {fate}", TONE_STYLES[OUTCOME_LABELS[outcome].tone])
            )
    if state.notices:
        parts.append(Content.styled(counted(len(state.notices), "notice"), TONE_STYLES["doubt"]))
    if state.ended and (sources := state.sources):
        parts.append(Content(counted(len(sources), "source")))
    return fitting([*parts, Content(state.task_id[:8])], width, Content(" · "))
