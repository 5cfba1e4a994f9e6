"""What a cell shows. It is a pure function of what is stored, so the grid and every output agree."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from duale_tui.sdk.cells import NO_PASSAGE, NOT_SAID, UNFINISHED, says_nothing
from duale_tui.sdk.events import Quotation
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.columns import Column
from duale_tui.tables.model import DENIED, Attempt, CellKey, CellStatus, Reading, Result, Review, Row, Slot, Verdict
from duale_tui.tables.values import Value, as_text, kind_of, still_has_kind
from duale_tui.text.words import is_long_enough_to_quote
from duale_tui.wording import Label, Tone, counted, quotation_mark, share_text

CELL_LABELS = {
    CellStatus.NOT_RUN: Label("·", "Not run", "quiet"),
    CellStatus.WAITING: Label("○", "Waiting", "quiet"),
    CellStatus.RUNNING: Label("●", "Running", "active"),
    CellStatus.ANSWERED: Label("✓", "Completed", "good"),
    CellStatus.NOT_SAID: Label("–", "Does not say", "quiet"),
    CellStatus.NOT_FOUND: Label("–", "Not found", "quiet"),
    CellStatus.FAILED: Label("✗", "Failed", "bad"),
    CellStatus.STOPPED: Label("■", "Stopped", "quiet"),
    CellStatus.NOT_SENT: Label("⊘", "Not sent", "bad"),
    CellStatus.INTERRUPTED: Label("◔", "Interrupted", "doubt"),
    CellStatus.OUTCOME_NOT_SEEN: Label("?", "Outcome not seen", "doubt"),
    CellStatus.UNREADABLE: Label("⊘", "Cannot be read", "doubt"),
}
NEEDS_REVIEW = Label("!", "Needs review", "doubt")
REVIEW_LABELS = {
    Verdict.CHECKED: Label("☑", "Checked", "good"),
    Verdict.CORRECTED: Label("✎", "Corrected", "good"),
    Verdict.FLAGGED: Label("⚑", "Flagged", "bad"),
}
HAD_EFFECT = "It made a Tool Call that may have changed something, so check that before running it again."
NOT_SAID_REMOTELY = "Duale AI found no answer in the document."

_FILE_CHANGED = "its file has changed"
_NEEDING_RETRY = (CellStatus.FAILED, CellStatus.STOPPED, CellStatus.OUTCOME_NOT_SEEN)
_NO_REVIEW = Review.model_construct()


class ShownQuotation(NamedTuple):
    """As the grid and every output show it. These are also its fields in JSON."""

    text: str
    found: bool | None
    """None if it could not be looked for."""
    place: str
    mark: str

    @property
    def is_plainly_found(self) -> bool:
        return self.mark == "found"


@dataclass(frozen=True, eq=False)
class Cell:
    row: Row
    column: Column
    slot: Slot
    stored_review: Review | None = None
    progress: CellStatus | None = None
    """Waiting or running, if some process is at work on it."""
    is_denied: bool = False
    """Whether the Grants deny its row. It then shows nothing that was kept, whoever wrote it."""

    @property
    def key(self) -> CellKey:
        return self.row.id, self.column.id, self.column.part

    @property
    def attempt(self) -> Attempt | None:
        """The latest one, unless it asked something other than the column now does."""
        attempt = self.slot.attempt
        is_current = attempt is not None and attempt.asked.version == self.column.version
        return attempt if is_current and not self.is_denied else None

    @property
    def task_id(self) -> TaskId | None:
        return self.attempt.task_id if self.attempt else None

    @property
    def result(self) -> Result | None:
        """What its Task came to, if that is what the cell shows."""
        if self.attempt is None or self.progress or (self.row.fault and self.has_changed_file):
            return None
        return self.attempt.result

    @property
    def review(self) -> Review:
        return self.stored_review if self.stored_review and not self.is_denied else _NO_REVIEW

    @cached_property
    def has_changed_file(self) -> bool:
        return self.attempt is not None and self.row.differs_from(self.attempt.digests)

    @cached_property
    def status(self) -> CellStatus:
        if self.is_denied:
            return CellStatus.UNREADABLE
        if self.progress:
            return self.progress
        if self.attempt and self.attempt.result is None:
            return CellStatus.OUTCOME_NOT_SEEN
        result = self.result
        if result is None or (self.row.fault and not result.status.is_completed):
            return CellStatus.UNREADABLE if self.row.fault else CellStatus.NOT_RUN
        if result.status is not CellStatus.ANSWERED or self.model_value is not None:
            return result.status
        has_read_all = result.reading in (Reading.WHOLE, Reading.REMOTE) and not self._unread
        return CellStatus.NOT_SAID if has_read_all and not result.has_quoted else CellStatus.NOT_FOUND

    @property
    def is_completed(self) -> bool:
        return self.status.is_completed

    # Its value.

    @property
    def model_value(self) -> Value:
        return self._value_in(self.result)

    @property
    def is_corrected(self) -> bool:
        """Whether it shows a person's value. One that was given in days is not shown as months."""
        return self.review.has_correction and not self._has_changed_type

    @property
    def value(self) -> Value:
        """A person's if they gave one, or else the model's. None is no answer."""
        return self.review.value if self.is_corrected else self.model_value

    @property
    def is_silent(self) -> bool:
        """Whether a person, or a model that read it all, says that the document has no answer."""
        return self.value is None if self.is_corrected else self.status is CellStatus.NOT_SAID

    @property
    def has_answer(self) -> bool:
        """Whether it has a value, or has been found to have none."""
        return self.is_corrected or self.is_completed

    @property
    def model_text(self) -> str:
        result = self.result
        if result is None or not self.is_completed:
            return ""
        if self.model_value is not None:
            return as_text(self.model_value)
        if result.has_quoted:
            return "No value was given."
        if result.reading is Reading.WORD_MATCH:
            return NO_PASSAGE
        if result.reading is Reading.REMOTE:
            return NOT_SAID_REMOTELY
        if self.status is CellStatus.NOT_SAID:
            return NOT_SAID
        if result.share_read is None or result.share_read == 1:
            return "Not found in the part that was read."
        return f"Not found in the {share_text(result.share_read)} that was read."

    @property
    def text(self) -> str:
        """What a sheet shows. It is empty unless the cell has an answer."""
        if not self.is_corrected:
            return self.model_text
        return NOT_SAID if self.review.value is None else as_text(self.review.value)

    @property
    def is_overruled(self) -> bool:
        """Whether a person's value stands in place of another, or of none."""
        return self.is_corrected and not (self.is_completed and self.review.value == self.model_value)

    @property
    def earlier_text(self) -> str | None:
        """The model's answer before the cell was last run again, if that changed it."""
        if self.slot.earlier is None or not self.is_completed:
            return None
        earlier = self._value_in(self.slot.earlier)
        if earlier == self.model_value:
            return None
        return "no answer" if earlier is None else as_text(earlier)

    # What it rests on.

    @property
    def quotations(self) -> list[ShownQuotation]:
        if self.result is None:
            return []
        unchecked = [ShownQuotation(text, None, "", "not checked") for text in self.result.unchecked]
        return [*map(self._shown, self.result.quotations), *unchecked]

    @property
    def coverage(self) -> str:
        """How much the model read, if that is known."""
        result = self.result
        if result is None or result.share_read is None or not self.is_completed:
            return ""
        of_what = " of what could be read" if self._unread else ""
        return f"The model read {share_text(result.share_read)}{of_what}."

    @property
    def partial_reading(self) -> str:
        """How much an answer rests on, if that is not all. A cell with no answer says so in its text."""
        share = self.result.share_read if self.result else None
        if share is None or share == 1 or self.model_value is None:
            return ""
        return f"answered from the {share_text(share)} that was read"

    # Doubt and review.

    @property
    def why_stale(self) -> str:
        """Why what a person said may no longer hold."""
        review = self.review
        if review.verdict is Verdict.NONE:
            return ""
        if self.row.differs_from(review.digests):
            return _FILE_CHANGED
        if self._has_changed_type:
            return "its type has changed"
        return "it was run again" if review.task_id != self.task_id else ""

    @property
    def is_vouched_for(self) -> bool:
        return self.review.verdict in (Verdict.CHECKED, Verdict.CORRECTED) and not self.why_stale

    @cached_property
    def doubts(self) -> list[str]:
        """Why a person should look at it. A check settles them all, until it is stale."""
        if self.is_vouched_for:
            return []
        doubts = []
        if self.review.verdict is Verdict.FLAGGED:
            doubts.append("it was flagged")
        elif self.why_stale:
            doubts.append(f"the check is stale, as {self.why_stale}")
        if self.result and self.is_completed:
            doubts += self._doubts_of_evidence(self.result)
            doubts += self._doubts_of_reading(self.result)
        return doubts

    def judged(self, verdict: Verdict) -> Review:
        """Return its review with a new verdict on the cell as it now stands."""
        seen = {"task_id": self.task_id, "digests": self.row.digests, "taken_from": ""}
        return self.review.model_copy(update={"verdict": verdict, "has_value": self.review.has_correction, **seen})

    def accepted(self) -> Review:
        """Return its review once a person has agreed with what it shows."""
        if self.value is None and not self.is_silent:  # that nothing was found does not make the document silent
            return self.judged(Verdict.CHECKED).model_copy(update={"has_value": False})
        return self._judged_with(self.value, Verdict.CORRECTED if self.is_corrected else Verdict.CHECKED)

    def corrected_to(self, value: Value) -> Review:
        return self._judged_with(value, Verdict.CORRECTED)

    def vouching_for(self, value: Value) -> Review:
        """Return its review once a person has given this value. It is a check if the model gave the same."""
        is_models = self.status is CellStatus.NOT_SAID if value is None else value == self.model_value
        return self._judged_with(value, Verdict.CHECKED) if is_models else self.corrected_to(value)

    @property
    def mark(self) -> Label | None:
        """What stands before its value in a grid."""
        if self.is_vouched_for or self.review.verdict is Verdict.FLAGGED:
            return REVIEW_LABELS[self.review.verdict]
        return NEEDS_REVIEW if self.doubts else None

    @property
    def review_remarks(self) -> list[str]:
        """Its doubts, and what a person made of it, with the model's answer where that is not the one shown."""
        remarks = [f"needs review: {', and '.join(self.doubts)}"] if self.doubts else []
        if self.is_overruled:
            given = "no answer" if self.model_value is None else as_text(self.model_value)
            remarks.append(f"set by a person: the model gave {given}")
        elif self.review.has_correction and self._has_changed_type:
            given = "no answer" if self.review.value is None else as_text(self.review.value)
            remarks.append(f"when it was {self.review.kind}, a person gave {given}")
        return remarks

    # Running it.

    @property
    def fault(self) -> str:
        """What went wrong, if it did not complete."""
        if self.is_denied:
            return DENIED
        if self.status is CellStatus.UNREADABLE and self.row.fault:
            return self.row.fault
        return self.result.fault if self.result else ""

    @property
    def may_have_had_effect(self) -> bool:
        """Whether its latest Task may have changed something, whatever it was asked and however it ended."""
        attempt = self.slot.attempt
        return bool(attempt and attempt.result and attempt.result.may_have_had_effect)

    @property
    def is_up_to_date(self) -> bool:
        return self.is_completed and not self.has_changed_file

    @property
    def needs_retry(self) -> bool:
        """Whether it runs again only if the user asks for that, as it has cost money or may have had an Effect."""
        if self.is_up_to_date or self.status.is_busy:
            return False
        return self.may_have_had_effect or (self.status in _NEEDING_RETRY and not self.has_changed_file)

    @property
    def can_be_asked(self) -> bool:
        """A file that could not be read last time is tried again, and one that the walk skips is not."""
        return not (self.is_denied or self.row.is_gone or all(file.is_skipped for file in self.row.files))

    def is_due(self, *, retry: bool) -> bool:
        """Whether repeating its table starts a Task for it."""
        if self.is_up_to_date or self.slot.is_open or not self.can_be_asked:
            return False
        return retry or not self.needs_retry

    @property
    def outcome(self) -> str:
        """`completed`, or what went wrong."""
        if self.is_completed:
            return "completed"
        said = f"{self.status}: {self.fault}" if self.fault else str(self.status)
        return f"{said.rstrip('.')}. {HAD_EFFECT}" if self.may_have_had_effect and self.needs_retry else said

    @property
    def _unread(self) -> tuple[str, ...]:
        return self.attempt.asked.unread if self.attempt else ()

    @property
    def _has_changed_type(self) -> bool:
        return self.review.has_value and not still_has_kind(self.column, self.review.kind)

    def _judged_with(self, value: Value, verdict: Verdict) -> Review:
        return self.judged(verdict).model_copy(update={"has_value": True, "value": value, "kind": kind_of(self.column)})

    def _value_in(self, result: Result | None) -> Value:
        if result is None or not self.column.part:
            return result.value if result else None
        value = result.value.get(self.column.part) if isinstance(result.value, dict) else None
        return None if isinstance(value, str) and says_nothing(value) else value

    def _shown(self, quotation: Quotation) -> ShownQuotation:
        source = quotation.source
        if source is None:
            return ShownQuotation(quotation.text, False, "", "not found")
        file = PurePath(source.document).name if len(self.row.files) > 1 else ""
        place = ", ".join(filter(None, [file, source.place]))
        mark = "found" if quotation.is_plainly_found else quotation_mark(quotation)
        return ShownQuotation(quotation.text, True, place, mark)

    def _doubts_of_evidence(self, result: Result) -> list[str]:
        doubts = [*dict.fromkeys(_doubt_of(each) for each in result.quotations if not each.is_plainly_found)]
        if result.unchecked:
            doubts.append("a quotation could not be checked")
        if result.quotations and not any(is_long_enough_to_quote(each.text) for each in result.quotations):
            doubts.append("its quotation is too short to show anything")
        if self.column.is_typed and result.has_quoted != (self.model_value is not None):
            doubts.append("it has a quotation but no value" if result.has_quoted else "its value has no quotation")
        elif self.column.response_format is None and self.model_value is not None and not result.has_quoted:
            doubts.append("its answer has no quotation")  # it may only explain, in any language, that it found nothing
        return doubts

    def _doubts_of_reading(self, result: Result) -> list[str]:
        doubts = ["time ran out before its last answer"] if UNFINISHED in result.notes else []
        if self._unread:
            more = f", and {len(self._unread) - 1:,} more" if len(self._unread) > 1 else ""
            doubts.append(f"part of its file could not be read ({self._unread[0]}{more})")
        elif self.model_value is None and result.reading is Reading.PART:
            is_known = result.share_read is not None
            doubts.append(
                "not all of its file was read" if is_known else "it is not known how much of its file was read"
            )
        if self.row.is_gone:
            doubts.append("its file is gone")
        elif self.has_changed_file and self.why_stale != _FILE_CHANGED:
            doubts.append(_FILE_CHANGED)
        return doubts


def _doubt_of(quotation: Quotation) -> str:
    if quotation.source is None:
        return "a quotation was not found"
    if quotation.left_out:
        return "a quotation has words left out"
    if quotation.negation:
        return f"a quotation leaves out “{quotation.negation}” before it"
    if quotation.struck_out:
        return "a quotation is struck out"
    if quotation.pending:
        return "a quotation has a change pending"
    if quotation.elsewhere:
        return f"a quotation was found elsewhere ({quotation.elsewhere})"
    if quotation.has_ellipsis:
        return "a quotation has an ellipsis"
    return "a quotation is from text recognised in a scan"


def completed(counts: Counter[CellStatus]) -> int:
    return sum(count for status, count in counts.items() if status.is_completed)


def count_phrases(counts: Counter[CellStatus], doubtful: int = 0) -> list[tuple[str, Tone]]:
    """Return "12 of 42 cells completed", then a phrase for each other status that occurs."""
    done, total = completed(counts), counts.total()
    phrases: list[tuple[str, Tone]] = [
        (f"{done:,} of {counted(total, 'cell')} completed", "good" if done == total and not doubtful else "quiet")
    ]
    if doubtful:
        phrases.append((f"{doubtful:,} to review", "doubt"))
    others = [status for status in CellStatus if counts[status] and not status.is_completed]
    others.sort(key=lambda status: status in (CellStatus.NOT_RUN, CellStatus.WAITING))
    return phrases + [(f"{counts[status]:,} {status}", CELL_LABELS[status].tone) for status in others]


def counts_text(counts: Counter[CellStatus], doubtful: int = 0) -> str:
    return ", ".join(phrase for phrase, _ in count_phrases(counts, doubtful))
