"""The script of each scenario that `workspace/scenarios.py` lists."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from duale_tui.harness import problems
from duale_tui.harness.limits import Patience
from duale_tui.harness.models.model import Message, Turn
from duale_tui.harness.models.scripted import (
    RESTART,
    Gate,
    Say,
    ScriptedCall,
    ScriptedModel,
    ScriptedTurn,
    call,
    delegate,
    instruction_of,
    since_instruction,
)
from duale_tui.harness.work.run import Setup
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.events import ToolCallOutcome

_THINKING_SECONDS = 0.4
_SECONDS_PER_WORD = 0.025
_PATIENCE_SECONDS = 3
"""In place of the minutes that a real Task waits for its answer or its parent."""


@dataclass(frozen=True, slots=True)
class _Pause:
    clock: Clock
    seconds: float

    async def wait(self) -> None:
        await self.clock.sleep(self.seconds)


@dataclass(frozen=True, slots=True)
class _Pace:
    """Makes turns that take long enough to be watched."""

    clock: Clock
    factor: float

    def pause(self, seconds: float) -> _Pause:
        return _Pause(self.clock, seconds * self.factor)

    def words(self, text: str) -> list[str | _Pause]:
        return [part for word in re.findall(r"\S+\s*", text) for part in (word, self.pause(_SECONDS_PER_WORD))]

    def say(self, text: str) -> Say:
        return Say(self.pause(_THINKING_SECONDS), *self.words(text))

    def calls(self, *calls: ScriptedCall) -> Say:
        return Say(self.pause(_THINKING_SECONDS), calls=calls)


_OUTCOMES_ANSWER = """\
## The reorder is not confirmed

This Task completed, but only one of its five Tool Calls succeeded.

| Tool | Outcome | Next step |
|---|---|---|
| `check_stock` | Succeeded | Use the result: 3 bearings are left |
| `get_quote` | Failed | Fix the cause, then repeat it |
| `approve_payment` | Blocked | Change the request or the policy |
| `place_order` | Outcome unknown | Look in the order system before repeating it |
| `email_supplier` | Timed out | Its outcome is unknown too: look in the sent mail |

The order **may** have been placed. Completed says that there is an answer, not that every action worked.
"""


def _tool_outcomes(pace: _Pace) -> ScriptedModel:
    part = "bearing 6204"
    stock = call("check_stock", part=part).gives(
        {"part": part, "in_stock": 3, "reorder_below": 20}, after=pace.pause(0.3), read_only=True
    )
    quote = call("get_quote", part=part).gives(
        f"The supplier's portal refused to quote {part}: the account number is missing.",
        outcome="failed",
        after=pace.pause(0.6),
        read_only=True,
    )
    payment = call("approve_payment", amount=12_400).gives(
        "Policy allows payments up to 10,000, and this one is 12,400.", outcome="blocked"
    )
    order = call("place_order", part=part, quantity=200).gives(
        "The order was sent, and the connection closed before the order system replied.",
        outcome="unknown",
        after=pace.pause(0.9),
    )
    email = call("email_supplier", subject=f"Reorder of {part}").gives(
        "email_supplier did not answer in time. It may have taken effect, or may yet: check before repeating it.",
        outcome="timed out",
        after=pace.pause(2),
    )
    changes = [pace.calls(change) for change in (payment, order, email)]
    return ScriptedModel(default=[pace.calls(stock, quote), *changes, pace.say(_OUTCOMES_ANSWER)])


def _deadline_exceeded(pace: _Pace) -> ScriptedModel:
    objective, never = "Scan every invoice.", Gate()
    unfinished = pace.words(
        "The scan was cut short by the deadline. This answer is being written in the window after it, which is "
        "five minutes for a real Task and seconds here. The model is too slow, and will not fin"
    )
    return ScriptedModel(
        {objective: [pace.calls(call("scan_archive", years="all").gives(after=never, read_only=True))]},
        default=[pace.calls(delegate(objective, name="Archive scan")), Say(*unfinished, never)],
    )


def _stop_ignored(pace: _Pace) -> ScriptedModel:
    batches = [
        pace.calls(call("send_reminders", batch=batch).gives({"batch": batch, "sent": 25}, after=pace.pause(1)))
        for batch in range(1, 7)
    ]
    answer = pace.say(
        "## The reminders were sent\n\nAny Stop sent to this Task was accepted, and then lost, as can happen to a very "
        "large Task. Only the Task Outcome tells whether a Task stopped, so Stop must never be the only guard against "
        "an Effect.\n"
    )
    return ScriptedModel(default=[*batches, answer], loses_stops=True)


def _answer_replaced(pace: _Pace) -> ScriptedModel:
    first = pace.words(
        "Termination needs **30 days'** notice, and either party may give it by email at any time. Do not act on "
        "this: it is a preview, and the connection to the model is about to"
    )
    second = pace.words("Termination needs **60 days'** notice. This second attempt is only a preview too.")
    answer = (
        "Termination needs **90 days'** written notice.\n\nTwo previews said otherwise. The first was withdrawn "
        "in mid-stream, and this final answer replaced the second. Only the Task Outcome holds the answer.\n"
    )
    thinking, pause = pace.pause(_THINKING_SECONDS), pace.pause(1)
    return ScriptedModel(default=[Say(thinking, *first, pause, RESTART, *second, pause, answer=answer)])


def _parent_unavailable(pace: _Pace) -> ScriptedModel:
    return ScriptedModel(default=[pace.say("This Task had no missing parent to wait for, so it simply ran.")])


def _wide_trace(pace: _Pace) -> ScriptedModel:
    script: dict[str, list[ScriptedTurn]] = {}

    def hand_out(places: list[str]) -> Say:
        return pace.calls(*(delegate(place, name=place) for place in places))

    regions = ["North", "North-east", "East", "South-east", "South", "South-west", "West", "North-west"]
    for region in regions:
        depots = [f"{region} depot {number}" for number in range(1, 5)]
        script[region] = [hand_out(depots), lambda turn, _: "\n".join(f"- {each.text}" for each in _results(turn))]
        for depot in depots:
            script[depot] = [pace.calls(*(_count(pace, depot, aisle) for aisle in range(1, 11))), _depot_report]

    def answer(turn: Turn, _: object) -> Say:
        advice = "Filter the trace for the calls that did not succeed to find the aisles that were missed."
        report = "\n".join(each.text for each in _results(turn))
        return pace.say(f"## Stock check\n\n{advice}\n\n{report}\n")

    return ScriptedModel(script, default=[hand_out(regions), answer])


def _count(pace: _Pace, depot: str, aisle: int) -> ScriptedCall:
    counting = call("count_stock", depot=depot, aisle=aisle)
    chance = zlib.crc32(repr(counting.arguments).encode())
    pause = pace.pause(0.2 + chance % 250 / 100)
    if chance % 37 == 0:
        return counting.gives("The scanner in this aisle is offline.", outcome="failed", after=pause, read_only=True)
    return counting.gives({"items": chance % 900}, after=pause, read_only=True)


def _depot_report(turn: Turn, _: object) -> str:
    results = _results(turn)
    counted = sum(result.outcome is ToolCallOutcome.SUCCEEDED for result in results)
    return f"{instruction_of(turn)}: {counted} of {len(results)} aisles counted"


def _results(turn: Turn) -> list[Message]:
    return [message for message in since_instruction(turn) if message.role == "result"]


_SCRIPTS: dict[str, Callable[[_Pace], ScriptedModel]] = {
    "tool-outcomes": _tool_outcomes,
    "deadline-exceeded": _deadline_exceeded,
    "stop-ignored": _stop_ignored,
    "answer-replaced": _answer_replaced,
    "parent-unavailable": _parent_unavailable,
    "wide-trace": _wide_trace,
}


def stage(name: str, clock: Clock, pace: float) -> Setup:
    if name not in _SCRIPTS:
        advice = f"Choose one of {', '.join(_SCRIPTS)}."
        raise RefusedError(problems.invalid_request(f"There is no scenario named {name[:40]!r}.", advice))
    model = _SCRIPTS[name](_Pace(clock, pace))
    model.usage = None  # the mock spends no tokens, so the screen must show none
    briefly = timedelta(seconds=_PATIENCE_SECONDS * pace)
    patience = {
        "deadline-exceeded": Patience(answer_window=briefly),
        "parent-unavailable": Patience(unknown_parent=briefly),
    }
    return Setup(model, [model], patience=patience.get(name, Patience()), loses_stops=model.loses_stops)
