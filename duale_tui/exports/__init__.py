"""Stored Tasks as files for other people and programs."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin, Prices

ExportFormat: TypeAlias = Literal["md", "json", "html", "otlp", "test"]
ExportScope: TypeAlias = Literal["all", "answer", "conversation"]
"""A Task with its branches and traces; its answer alone; or the conversation that leads to it."""


def render(
    tasks: Sequence[StoredTask],
    scope: ExportScope,
    form: ExportFormat,
    *,
    with_content: bool = False,
    prices: Callable[[Origin], Prices | None] = lambda _: None,
) -> str:
    """Return the export of the Tasks that `scope` chose, oldest first. `with_content` concerns only OTLP."""
    from duale_tui.exports import handout, otlp, page, record, replay

    match scope, form:
        case "all", "json":
            return record.as_json(tasks, prices)
        case "all", "test":
            return replay.as_test(tasks)
        case "all", "md":
            return record.as_markdown(tasks)
        case "all", "otlp":
            return otlp.as_otlp(tasks, with_content=with_content)
        case "all", "html":
            return page.as_html(tasks, questions=True, whole_record=True)
        case "answer", _ if tasks[-1].state.answer is None:
            raise UsageError("This Task has no answer to export. Its whole record has what there is.")
        case _, "md":
            return handout.as_markdown(tasks, questions=scope == "conversation")
        case _, "html":
            return page.as_html(tasks, questions=scope == "conversation")
    raise UsageError(f"An answer or a conversation is exported as md or html, not as {form}.")
