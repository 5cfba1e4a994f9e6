"""What a pane says above and round its Task's text. Nothing here claims more than the state knows."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import islice

from textual.content import Content

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import TaskStopped, ToolCallOutcome
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.sdk.trace import Executor, Span, ToolCall
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.executors.detail import arguments_in_brief
from duale_tui.ui.executors.rows import UNAPPROVED
from duale_tui.ui.panes.notes import MAX_NOTE_LENGTH
from duale_tui.ui.panes.transcript import TranscriptTurn
from duale_tui.ui.text.line import fitting
from duale_tui.ui.text.runs import Run, fit, width_of
from duale_tui.ui.text.sections import Note
from duale_tui.ui.text.themes import MUTED, TONE_STYLES, toned
from duale_tui.wording import (
    OUTCOME_LABELS,
    SPAN_RUNNING,
    STATUS_LABELS,
    Label,
    Tone,
    countdown,
    counted,
    seconds_text,
    span_label,
    stopwatch,
    tokens_text,
    usage_text,
)

STOP_PATIENCE = timedelta(seconds=5)
"""How long a Stop may go unanswered before we offer to send it again."""
ACTIVITY_LINES = 6
INSTRUCTION_ROWS = 8
REASONING_LINK = "reasoning"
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
    spent = [Content.styled(f"· {tokens_text(state.usage)}", MUTED)] if state.usage else []
    if state.ended:
        when = state.submitted_at.astimezone()
        stamp = f"{when:%H:%M}" if when.date() == now.astimezone().date() else f"{when:%Y-%m-%d}"
        return fitting([label, elapsed, Content.styled(f"· {stamp}", MUTED), *spent], width, Content(" "))
    left = state.time_left(now)
    if not left or (is_cell and status is Status.QUEUED):  # a cell's deadline starts when it is sent
        return fitting([label, elapsed, *spent], width, Content(" "))
    remaining = Content.styled(f"· {countdown(left)} left", MUTED)
    whole = Content(" ").join([label, elapsed, remaining])
    return fitting([whole, *spent] if whole.cell_length <= width else [label, remaining], width, Content(" "))


def alerts(
    state: TaskState,
    now: datetime,
    approval: ApprovalRequest | None,
    keys: Callable[[str], str],
    *,
    resumable: bool,
    with_ending: bool,
) -> Content:
    """Whatever needs the user's attention, most pressing first. It stays in view while the text scrolls.

    `keys` says what to press for a binding, from where the focus is.
    """
    status, lines = state.status(now), []
    if resumable:
        lines.append(_alert("doubt", f"Press {keys('task.resume')} to resume it, as a branch with its work so far."))
    if approval:
        how = f"Press {keys('task.approve')} to review it."
        lines.append(_alert("doubt", f"Approval needed: {one_line(approval.name)}", how))
    if with_ending and state.problem:
        lines.append(_problem(state.problem))
    if with_ending and isinstance(state.outcome, TaskStopped):
        lines.append(Content.assemble(("Reason: ", MUTED), clean(state.outcome.reason[:MAX_NOTE_LENGTH])))
    if status is Status.NOT_SENT:
        lines.append(Content.styled(f"{keys('task.again')} sends it again; {keys('task.restore')} edits it.", MUTED))
    if not state.ended:
        lines += _unended_alerts(state, status, now, keys)
    return Content("\n").join(lines)


def _unended_alerts(state: TaskState, status: Status, now: datetime, keys: Callable[[str], str]) -> Iterator[Content]:
    if state.retry:
        wait = state.retry.retry_at - now
        when = f"in {countdown(wait)}" if wait > timedelta(0) else "under way"
        yield _alert("doubt", f"Retrying: attempt {state.retry.attempt} {when}.", state.retry.reason)
    if state.silences:
        yield _alert("doubt", f"The model has sent nothing for {stopwatch(now - min(state.silences.values()))}.")
    if state.stop_problem:
        yield _alert("bad", "The Stop was not confirmed.")
        yield _problem(state.stop_problem)
    if state.stop_requested_at and now - state.stop_requested_at >= STOP_PATIENCE:
        advice = f"It may still run. Press {keys('task.stop')} to send it again."
        yield _alert("doubt", "No outcome since the Stop.", advice)
    elif state.stop_requested_at and status is not Status.STOP_REQUESTED:
        yield _alert("doubt", "A Stop was requested.")
    if state.connection:
        yield Content(clean(state.connection.detail[:MAX_NOTE_LENGTH]) + " This says nothing about the Task.")
    if status is Status.OUTCOME_NOT_SEEN:
        verb = "send it again" if state.request and state.submission is Submission.SENDING else "try again"
        yield Content.styled(f"Press {keys('task.again')} to {verb}.", MUTED)
    if status is Status.PAST_DEADLINE and state.request:
        yield _alert("doubt", f"Answer due by {state.request.answer_due.astimezone():%H:%M:%S}.")


def _alert(tone: Tone, headline: str, detail: str = "") -> Content:
    detail = clean(detail[:MAX_NOTE_LENGTH])
    return Content.assemble((headline, f"bold {TONE_STYLES[tone]}"), f"\n{detail}" if detail else "")


def _problem(problem: Problem) -> Content:
    lines = [
        _alert("bad", one_line(problem.error_code), problem.explanation),
        Content.assemble(("Next step: ", MUTED), clean(problem.next_step[:MAX_NOTE_LENGTH])),
    ]
    if problem.request_id:
        lines.append(Content.styled(f"Request {one_line(problem.request_id)}", MUTED))
    return Content("\n").join(lines)


def instruction(turn: TranscriptTurn, label: str) -> Note:
    """The user's own words, above their answer. `label` tells the Tasks of a conversation apart."""
    request = turn.state.request if turn.state else None
    words = request.instruction if request else turn.entry.title
    text = Run(clean(words[:MAX_NOTE_LENGTH]).strip())
    if not label:
        return Note((text._replace(roles=("quiet", "em")),), max_rows=3)
    star = Run(" ★" if turn.entry.starred else "", ("doubt",))
    return Note((text, star), Run(f"{label} ", ("active", "strong")), INSTRUCTION_ROWS, band=("instruction",))


def reasoning_label(turn: TranscriptTurn, key: str) -> list[Note]:
    if not turn.has_reasoning:
        return []
    name = "Thinking" if turn.is_thinking else "Reasoning"
    mark, verb = ("▾", "folds") if turn.shows_reasoning else ("▸", "shows")
    hint = f" · {key} {verb} it" if key else ""
    text = f"{mark} {name}, no part of the answer{hint}"
    return [Note((Run(text, ("quiet",), REASONING_LINK),), max_rows=1)]


def activity(
    state: TaskState, now: datetime, sending: str, work: list[Note], *, parent_runs: bool, is_cell: bool
) -> list[Note]:
    """What the Task is doing, for the time before any text arrives. `work` is its `steps`."""
    status = state.status(now)
    if state.ended or state.connection:
        return [said("The answer is empty.")] if status is Status.COMPLETED else []
    if status is Status.QUEUED:
        deadline = "starts when it is sent" if is_cell else "does not move"
        return [said(f"Waiting for a running Task to end. Its deadline {deadline}.")]
    if state.submission is not Submission.ACCEPTED:
        return [said(one_line(sending) or "Waiting for the backend to accept it")]
    if not state.trace.spans:
        waits = "\nA branch waits for its parent's first step." if parent_runs else ""
        return [said(f"Accepted. No work reported yet.{waits}")]
    return work


def steps(state: TaskState, approval: ApprovalRequest | None, width: int) -> list[Note]:
    """Its latest calls and delegated work, a line each."""
    unapproved = approval.tool_call_id if approval else None
    lines = []
    for span in state.trace.spans[-4 * ACTIVITY_LINES :]:
        label = UNAPPROVED if span.span_id == unapproved else span_label(span, watching=True)
        match span:
            case ToolCall(children=[]):
                lines.append(_step(span, label, arguments_in_brief(span), width))
            case Executor(parent=Span()):
                lines.append(_step(span, label, span.objective, width))
    unended = [*islice(state.trace.open.values(), 2)]
    if len(unended) == 1 and isinstance(unended[0], Executor):
        lines.append(_step(unended[0], SPAN_RUNNING, "waiting for the model", width))
    return lines[-ACTIVITY_LINES:]


def _step(span: Span, label: Label, about: str, width: int) -> Note:
    marker = Run(f"{label.symbol} ", (label.tone,))
    name = Run(one_line(span.name), ("strong",) if label is SPAN_RUNNING else ())
    room = width - width_of([marker, name])
    return Note((name, Run(fit(f"  {one_line(about, 300)}", room).rstrip(), ("quiet",))), marker, max_rows=1)


def said(text: str, tone: Tone = "quiet") -> Note:
    return Note((Run(text, (tone,)),))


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


def footing(state: TaskState, notices: int, width: int, *, notes_in_view: bool) -> Content:
    """Says what the text above it is, and keeps in sight what calls for doubt while the notes do not."""
    doubt = TONE_STYLES["doubt"]
    parts = []
    if state.preview:
        parts.append(Content.styled("preview, not an answer" if state.ended else "preview", doubt))
    quotations = state.quotations.quotations if state.quotations else ()
    missing = sum(quotation.source is None for quotation in quotations)
    doubtful = sum(not quotation.is_plainly_found for quotation in quotations)
    if doubtful and not notes_in_view:
        fate = "not found" if missing == doubtful else "to check"
        parts.append(Content.styled(f"{counted(doubtful, 'quotation')} {fate}", doubt))
    for outcome, fate in _CALL_FATES.items():
        count = state.trace.outcomes[outcome]
        if count:
            style = TONE_STYLES[OUTCOME_LABELS[outcome].tone]
            parts.append(Content.styled(f"{counted(count, 'Tool Call')} {fate}", style))
    if notices and not notes_in_view:
        parts.append(Content.styled(counted(notices, "notice"), doubt))
    return fitting([*parts, Content(state.task_id[:8])], width, Content(" · "))
