"""What a pane says about its Task, apart from the answer. Nothing here claims more than the state knows."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from textual.content import Content

from duale_tui.sdk.events import TaskStopped
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.text import clean, one_line
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.sdk.trace import Executor, Span, ToolCall
from duale_tui.ui.keys import Keys
from duale_tui.ui.line import fitting
from duale_tui.ui.themes import MUTED, TONE_STYLES, toned
from duale_tui.ui.trace.detail import first_argument
from duale_tui.wording import SPAN_RUNNING, STATUS_LABELS, Tone, outcome_counts, span_label, stopwatch

STOP_PATIENCE = timedelta(seconds=5)
"""How long a Stop may go unanswered before we offer to send it again."""
ACTIVITY_LINES = 6
_NOTE_CHARACTERS = 1500


def status_line(state: TaskState, now: datetime, width: int) -> Content:
    status = state.status(now)
    label = toned(STATUS_LABELS[status])
    if status is Status.NOT_SENT or state.request is None:
        return label
    elapsed = Content(stopwatch((state.ended_at or now) - state.submitted_at))
    if state.ended:
        when = state.submitted_at.astimezone()
        stamp = f"{when:%H:%M}" if when.date() == now.astimezone().date() else f"{when:%Y-%m-%d}"
        return fitting([label, elapsed, Content.styled(f"· {stamp}", MUTED)], width, Content(" "))
    left = state.request.deadline - now
    if left <= timedelta(0):
        return fitting([label, elapsed], width, Content(" "))
    # Rounded up, so that the two readings add up to the time that was given.
    remaining = Content.styled(f"· {stopwatch(left + timedelta(microseconds=999_999))} left", MUTED)
    whole = Content(" ").join([label, elapsed, remaining])
    return whole if whole.cell_length <= width else fitting([label, remaining], width, Content(" "))


def notes(state: TaskState, now: datetime, approval: ApprovalRequest | None, keys: Keys) -> Content:
    """Whatever needs the user's attention, most pressing first."""
    return Content("\n").join(_notes(state, now, approval, keys))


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
    for notice in state.notices[-3:]:
        yield Content.styled(clean(notice[:_NOTE_CHARACTERS]), TONE_STYLES["doubt"])


def _unended_notes(state: TaskState, status: Status, now: datetime, keys: Keys) -> Iterator[Content]:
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


def activity(state: TaskState, now: datetime, sending: str) -> Content:
    """What the Task is doing, for the time before any text arrives."""
    status = state.status(now)
    if state.ended or state.connection:
        return Content.styled("The answer is empty." if status is Status.COMPLETED else "", MUTED)
    if status is Status.QUEUED:
        return Content.styled("Waiting for a running Task to end. Its deadline does not move.", MUTED)
    if state.submission is not Submission.ACCEPTED:
        return Content.styled(one_line(sending) or "Waiting for the backend to accept it", MUTED)
    if not state.trace.spans:
        is_branch = state.request is not None and state.request.parent_task_id is not None
        waits = "\nA branch waits for its parent's first step." if is_branch else ""
        return Content.styled(f"Accepted. No work reported yet.{waits}", MUTED)
    lines = [line for span in state.trace.spans[-4 * ACTIVITY_LINES :] if (line := _doing(span))]
    if len(state.trace.open) == 1 and isinstance(main := next(iter(state.trace.open.values())), Executor):
        lines.append(_step(main, "waiting for the model"))
    return Content("\n").join(lines[-ACTIVITY_LINES:])


def _doing(span: Span) -> Content | None:
    match span:
        case ToolCall(children=[]):
            return _step(span, first_argument(span))
        case Executor(parent=Span()):
            return _step(span, span.objective)
    return None


def _step(span: Span, about: str) -> Content:
    label = span_label(span, watching=True)
    name = one_line(span.name), "bold" if label is SPAN_RUNNING else ""
    return Content.assemble((f"{label.symbol} ", TONE_STYLES[label.tone]), name, (f"  {one_line(about, 100)}", MUTED))


def footing(state: TaskState, home: Origin, width: int) -> Content:
    """Says what the text above it is, and draws the eye to calls that did not succeed."""
    parts = [Content.styled(text, TONE_STYLES[tone]) for text, tone in outcome_counts(state.trace) if tone != "good"]
    if state.preview:
        parts.insert(0, Content.styled("preview, not an answer" if state.ended else "preview", TONE_STYLES["doubt"]))
    if state.origin.backend != home.backend:
        parts.append(Content(state.origin.backend))
    return fitting([*parts, Content(state.task_id[:8])], width, Content(" · "))
