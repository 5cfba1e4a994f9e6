"""The hard cases that can be rehearsed, and what a request for each should hold."""

from datetime import timedelta
from typing import NamedTuple


class ScenarioCard(NamedTuple):
    instruction: str
    description: str
    deadline: timedelta | None = None
    """What the request should ask for; None if any deadline will do."""
    unknown_parent: bool = False
    """Whether the request should continue a Task ID that was never submitted."""


SCENARIOS: dict[str, ScenarioCard] = {
    "tool-outcomes": ScenarioCard(
        "Reorder the parts that are low in stock, and tell the supplier.",
        "A Task completes although its Tool Calls fail, are blocked, time out or end unknown",
    ),
    "deadline-exceeded": ScenarioCard(
        "Audit every invoice in the archive.",
        "Research is cut short, and the answer is not written in time",
        deadline=timedelta(seconds=3),
    ),
    "stop-ignored": ScenarioCard(
        "Send the renewal reminders. (Stop this Task while it runs.)",
        "A Stop is accepted and lost, so the Task goes on and completes",
    ),
    "answer-replaced": ScenarioCard(
        "How much notice does termination need?",
        "The preview is withdrawn in mid-stream, and the final answer differs from it",
    ),
    "parent-unavailable": ScenarioCard(
        "Go on from where that Task left off.",
        "A branch waits for a parent that does not exist, and fails",
        unknown_parent=True,
    ),
    "wide-trace": ScenarioCard(
        "Check the stock at every depot in every region.",
        "Forty pieces of delegated work make hundreds of Tool Calls at once",
    ),
}
