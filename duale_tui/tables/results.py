"""Sums up a cell's Task. Whichever process does it gets the same result."""

import json
import string
from collections.abc import Sequence
from typing import Any

from duale_tui.documents.quotations import quotations_in
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.cells import distinct_quotations, finds_nothing
from duale_tui.sdk.events import TaskStopped
from duale_tui.sdk.libraries import FAULTS_OF_THE_FILE
from duale_tui.sdk.state import TaskState
from duale_tui.tables.columns import Column
from duale_tui.tables.model import CellStatus, Reading, Result
from duale_tui.tables.values import Value, ValueTypeError, as_text, description_of, parse_value
from duale_tui.text.cleaning import well_formed
from duale_tui.workspace.lifetime import ended_with_process


def result_of(state: TaskState, column: Column) -> Result:
    """The Task has ended, or could not be followed to its end. Quotations that it did not check are `unchecked`."""
    request, problem = state.request, state.problem
    has_tools = request is None or request.cell is None or request.cell.with_tools
    digests = [attachment.digest or "" for attachment in (request and request.attachments) or ()]
    fields: dict[str, Any] = {
        "error_code": problem.error_code if problem else "",
        "digests": tuple(sorted(digests)) if all(digests) else (),
        "notes": tuple(state.notices),
        "may_have_had_effect": state.may_have_had_effect or (has_tools and not state.ended),
        "usage": state.usage,
        "origin": state.origin,
    }
    if state.answer is None:
        status, fault = _ending(state)
        is_misshapen = fields["error_code"] == "ANSWER_FORMAT_INVALID"
        if is_misshapen and column.is_typed and capabilities_of(state.origin).language_model:
            # The problem's own words advise changing a schema, and the user wrote none.
            fault = f"The model did not answer with {description_of(column)} and its quotations."
        return Result(status=status, fault=fault, **fields)
    try:
        value, quoted = _read_answer(state.answer, column)
    except ValueTypeError as error:
        return Result(status=CellStatus.FAILED, fault=str(error), **fields)
    if state.quotations and column.response_format is None and value is not None:
        checked = {each.text for each in state.quotations.quotations}
        fields["quotations"] = state.quotations.quotations
        quoted = [text for text in quoted if text not in checked] if state.quotations.caveat else []
    share = state.coverage.share if state.coverage else None
    return Result(
        status=CellStatus.ANSWERED,
        value=value,
        unchecked=tuple(quoted),
        reading=_reading(state),
        share_read=share,
        **fields,
    )


def typed_answer_as_markdown(state: TaskState) -> str | None:
    """Return a typed cell's value and quotations for a person to read, or None for any other Task."""
    rules = state.request.cell if state.request else None
    if rules is None or rules.answer != "typed" or state.answer is None:
        return None
    try:
        value, quoted = _typed_parts(_json_object(state.answer))
    except ValueTypeError:
        return None
    shown = _literally("" if value in (None, []) else as_text(value))
    return "\n\n".join([f"**{shown}**" if shown else "No value.", *(f"> {_literally(text)}" for text in quoted)])


def _ending(state: TaskState) -> tuple[CellStatus, str]:
    problem = state.problem
    if ended_with_process(state):
        return CellStatus.INTERRUPTED, "Its process ended before it did."
    if isinstance(state.outcome, TaskStopped):
        return CellStatus.STOPPED, state.outcome.reason
    if problem is None:
        return CellStatus.OUTCOME_NOT_SEEN, state.connection.detail if state.connection else ""
    if problem.error_code in FAULTS_OF_THE_FILE:
        return CellStatus.UNREADABLE, str(problem)
    if problem.error_code == "WITHDRAWN":
        return CellStatus.NOT_SENT, problem.detail
    return CellStatus.FAILED if state.outcome else CellStatus.NOT_SENT, str(problem)


def _reading(state: TaskState) -> Reading:
    can = capabilities_of(state.origin)
    if can.runs_remotely:
        return Reading.REMOTE
    if not can.language_model:
        return Reading.WORD_MATCH
    return Reading.WHOLE if state.coverage and state.coverage.is_complete else Reading.PART


def _read_answer(answer: str, column: Column) -> tuple[Value, Sequence[str]]:
    """Return its value and its quotations, or raise `ValueTypeError`."""
    if column.response_format is None:
        return (None, []) if finds_nothing(answer) else (answer, [each.text for each in quotations_in(answer)])
    fields = _json_object(answer)
    if column.answer_schema:
        return fields, []
    value, quoted = _typed_parts(fields)
    return parse_value(column, value), quoted


def _typed_parts(fields: dict[str, Any]) -> tuple[Value, Sequence[str]]:
    quoted = fields.get("quotations")
    if "value" not in fields or not (isinstance(quoted, list) and all(isinstance(each, str) for each in quoted)):
        raise ValueTypeError("The answer does not have quotations and a value.")
    return fields["value"], distinct_quotations(quoted)


def _literally(text: str) -> str:
    """Return Markdown that shows exactly this. A backslash would not do: before a bracket it starts mathematics."""
    return "".join(f"&#{ord(each)};" if each in string.punctuation else each for each in " ".join(text.split()))


def _json_object(answer: str) -> dict[str, Any]:
    try:
        fields = well_formed(json.loads(answer))
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ValueTypeError("The answer is not the JSON object that the schema describes.")
    return fields
