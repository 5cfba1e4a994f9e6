"""What an export says of a Task's sources and quotations."""

from collections.abc import Iterator

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.state import TaskState
from duale_tui.wording import NO_SOURCES_ON_THE_WIRE, QUOTATIONS_MEAN, citation, quotation_mark


def evidence(state: TaskState) -> Iterator[tuple[str, list[str], str]]:
    """Yield the title, the items and the closing remark of each list that has something to say, as plain text."""
    if (checked := state.quotations) and checked.quotations:
        marks = [f"“{each.text}” — {quotation_mark(each)}" for each in checked.quotations]
        yield "Quotations", marks, f"{QUOTATIONS_MEAN} {checked.caveat}".strip()
    if state.sources:
        yield "Sources retrieved", [*dict.fromkeys(map(citation, state.sources))], ""
    elif state.answer is not None and not capabilities_of(state.origin).has_library:
        yield "Sources retrieved", [], NO_SOURCES_ON_THE_WIRE
