"""The words and one-cell symbols for statuses and outcomes, shared by the screen, exports and headless output."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal, NamedTuple, TypeAlias

from duale_tui.sdk.events import (
    DocumentsCovered,
    ExecutorEnding,
    Quotation,
    QuotationsChecked,
    Source,
    ToolCallOutcome,
    Usage,
)
from duale_tui.sdk.state import Status
from duale_tui.sdk.trace import Executor, Span, ToolCall, Trace
from duale_tui.text.cleaning import one_line

Tone: TypeAlias = Literal["active", "good", "bad", "doubt", "quiet"]

PARTIAL_TRACE = "Duale AI reports only which Tools were called. Executors and other outcomes are only in the Dashboard."
NOT_ERASED_REMOTELY = "Nothing is erased on Duale AI."
NO_SOURCES_REPORTED = "This backend reports no sources."
MAX_LEFT_OUT_SHOWN = 120
QUOTATIONS_MEAN = "Only the quoted words were looked for. Finding them does not make the answer right."


class Label(NamedTuple):
    symbol: str
    word: str
    tone: Tone
    meaning: str = ""
    next_step: str = ""

    def __str__(self) -> str:
        return f"{self.symbol} {self.word}"


_STATUS_LOOKS: dict[Status, tuple[str, Tone]] = {
    Status.QUEUED: ("○", "quiet"),
    Status.SUBMITTING: ("◌", "active"),
    Status.RUNNING: ("●", "active"),
    Status.STOP_REQUESTED: ("□", "doubt"),
    Status.PAST_DEADLINE: ("◔", "doubt"),
    Status.RECONNECTING: ("↻", "doubt"),
    Status.OUTCOME_NOT_SEEN: ("?", "doubt"),
    Status.NOT_SENT: ("⊘", "bad"),
    Status.COMPLETED: ("✓", "good"),
    Status.FAILED: ("✗", "bad"),
    Status.STOPPED: ("■", "quiet"),
}
STATUS_LABELS = {status: Label(symbol, status.value, tone) for status, (symbol, tone) in _STATUS_LOOKS.items()}

_LOOK_FIRST = "Look at the destination before repeating or compensating."
OUTCOME_LABELS = {
    ToolCallOutcome.SUCCEEDED: Label(
        "✓",
        "Succeeded",
        "good",
        "The Tool reported a result.",
        "Use it, and check any material change in the system that owns it.",
    ),
    ToolCallOutcome.FAILED: Label(
        "✗", "Failed", "bad", "The Tool ran without success.", "Fix the cause. Repeat only if repeating is safe."
    ),
    ToolCallOutcome.UNKNOWN: Label(
        "?", "Outcome unknown", "doubt", "The call ended without knowing whether its effect happened.", _LOOK_FIRST
    ),
    ToolCallOutcome.BLOCKED: Label(
        "⊘", "Blocked", "bad", "A policy, safety rule or limit refused it.", "Change the request, policy or limit."
    ),
}
TIMED_OUT = Label("◔", "Timed out", "doubt", "It did not answer in time, so its outcome is unknown.", _LOOK_FIRST)
_ENDING_LABELS = {
    ExecutorEnding.DONE: Label("✓", "Done", "good"),
    ExecutorEnding.FAILED: Label("✗", "Failed", "bad"),
    ExecutorEnding.STOPPED: Label("■", "Stopped", "quiet"),
    ExecutorEnding.CUT_SHORT: Label("◔", "Cut short", "doubt", "The deadline or a limit ended this work."),
}
SPAN_RUNNING = STATUS_LABELS[Status.RUNNING]
_NOT_REPORTED = Label("·", "Not reported", "quiet", "No end was reported to this application.")
_MODEL_TURN = Label("", "", "quiet")


def span_label(span: Span, *, watching: bool) -> Label:
    """An open span is Running only while its Task is watched, and its end would be reported."""
    match span:
        case ToolCall(timed_out=True):
            return TIMED_OUT
        case ToolCall(outcome=outcome) if outcome:
            return OUTCOME_LABELS[outcome]
        case Executor(ending=ending) if ending:
            return _ENDING_LABELS[ending]
        case ToolCall(ours=True) | Executor() if watching:
            return SPAN_RUNNING
        case ToolCall() | Executor():
            return _NOT_REPORTED
    return _MODEL_TURN


def outcome_counts(trace: Trace) -> list[tuple[str, Tone]]:
    """Return "3 Succeeded" and the like, for each outcome that occurred, the most worrying first."""
    order = ToolCallOutcome.UNKNOWN, ToolCallOutcome.FAILED, ToolCallOutcome.BLOCKED, ToolCallOutcome.SUCCEEDED
    counts = ((trace.outcomes[outcome], OUTCOME_LABELS[outcome]) for outcome in order)
    return [(f"{label.symbol} {count:,} {label.word}", label.tone) for count, label in counts if count]


def citation(source: Source) -> str:
    cited = f"{source.document}, {source.place}" if source.place else source.document
    return f"{cited} (recognised from a scan)" if source.recognised else cited


def quotation_mark(quotation: Quotation) -> str:
    """What calls for a second look comes first, since a narrow screen cuts off the end."""
    if quotation.source is None:
        return "not found in the Library"
    remarks = []
    if quotation.left_out:
        remarks.append(f"with “{one_line(quotation.left_out, MAX_LEFT_OUT_SHOWN)}” left out")
    elif quotation.has_ellipsis:
        remarks.append("with an ellipsis")
    if quotation.negation:
        remarks.append(f"after “{quotation.negation}”")
    if quotation.struck_out:
        remarks.append("struck out")
    if quotation.pending:
        remarks.append("with a change pending")
    found = "found elsewhere" if quotation.elsewhere else "found"
    if remarks:
        found += f" {', '.join(remarks)}"
    separator = "" if found == "found" else ","
    mark = f"{found}{separator} in {citation(quotation.source)}"
    return f"{mark}: {quotation.elsewhere}" if quotation.elsewhere else mark


def quotation_sentence(quotation: Quotation) -> str:
    return f"The document says: “{quotation.sentence}”" if quotation.sentence else ""


def quotations_summary(checked: QuotationsChecked) -> tuple[str, Tone]:
    """Return a few words for all the marks of an answer, such as "9 quotations: 1 not found, 2 to check"."""
    quotations = checked.quotations
    if not quotations:
        return "quotations not checked", "doubt"
    missing = sum(each.source is None for each in quotations)
    doubtful = sum(not each.is_plainly_found for each in quotations) - missing
    fates = {"not found": missing, "to check": doubtful}
    total = counted(len(quotations), "quotation")
    if not missing and not doubtful:
        return (f"{total} found, others not checked", "doubt") if checked.caveat else (f"{total} found", "quiet")
    for fate, count in fates.items():
        if count == len(quotations):
            return f"{total} {fate}", "doubt"
    return f"{total}: " + ", ".join(f"{count:,} {fate}" for fate, count in fates.items() if count), "doubt"


def usage_text(usage: Usage) -> str:
    counts = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{counts} (estimated)" if usage.estimated else counts


def tokens_text(usage: Usage) -> str:
    total = counted(usage.tokens, "token")
    return f"about {total}" if usage.estimated else total


def rounded_tokens(usage: Usage) -> str:
    """Return `1,234`, `12k` or `1.2M`, after a `~` if it is an estimate."""
    tokens = usage.tokens
    if tokens < 10_000:
        figure = f"{tokens:,}"
    elif tokens < 999_500:
        figure = f"{tokens / 1000:.0f}k"
    else:
        figure = f"{tokens / 1_000_000:.1f}M"
    return f"~{figure}" if usage.estimated else figure


def cost_text(cost: float, currency: str) -> str:
    decimals = 4 if 0 < cost < 0.1 else 2
    figure = "under 0.0001" if 0 < cost < 0.0001 else f"{cost:,.{decimals}f}"
    return f"{figure} {one_line(currency, 12)}"


def share_text(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return "under 1%" if 0 < share < 0.01 else f"{int(share * 100)}%"


def coverage_text(coverage: DocumentsCovered) -> str:
    """Return a sentence such as "The model read 40% of attachments/lease.pdf."."""
    documents = coverage.documents
    subject = documents[0].document if len(documents) == 1 else counted(len(documents), "document")
    if coverage.is_complete:
        return f"The model read all of {subject}."
    unread = [reason for each in documents for reason in each.unread]
    if not unread:
        return f"The model read {share_text(coverage.share)} of {subject}."
    more = f", and {len(unread) - 1:,} more" if len(unread) > 1 else ""
    return (
        f"The model read {share_text(coverage.share)} of what could be read of {subject}. Not read: {unread[0]}{more}."
    )


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def missing_tools_text(names: Sequence[str]) -> str:
    listed = one_line(", ".join(names), 500)
    return f"Some of that Task's Tools are missing here: {listed}. To offer Tools, use --tools FILE."


def stopwatch(duration: timedelta) -> str:
    """Return `0:12`, `29:48`, `1:02:03` or `3d 4h`."""
    minutes, seconds = divmod(max(0, int(duration.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d {hours % 24}h"
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def countdown(left: timedelta) -> str:
    """As `stopwatch`, but rounded up, so that the time taken and the time left add up to the time given."""
    return stopwatch(left + timedelta(microseconds=999_999))


def seconds_text(duration: timedelta) -> str:
    """Return `12ms`, `4.1s` or, from 100 seconds, a stopwatch reading."""
    seconds = max(0.0, duration.total_seconds())
    if seconds < 0.0995:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 99.95 else stopwatch(duration)
