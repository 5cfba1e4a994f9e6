"""The script for each scenario that `workspace/scenarios.py` lists."""

from duale_tui.harness import problems
from duale_tui.harness.scenarios.calls import MixedOutcomes, WideTrace
from duale_tui.harness.scenarios.endings import AnswerReplaced, DeadlineExceeded, ParentUnavailable, StopIgnored
from duale_tui.harness.scenarios.script import Script
from duale_tui.harness.work.run import Setup
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import RefusedError

_SCRIPTS: dict[str, type[Script]] = {
    "tool-outcomes": MixedOutcomes,
    "deadline-exceeded": DeadlineExceeded,
    "stop-ignored": StopIgnored,
    "answer-replaced": AnswerReplaced,
    "parent-unavailable": ParentUnavailable,
    "wide-trace": WideTrace,
}


def stage(name: str, clock: Clock, pace: float) -> Setup:
    if name not in _SCRIPTS:
        advice = f"Choose one of {', '.join(_SCRIPTS)}."
        raise RefusedError(problems.invalid_request(f"There is no scenario named {name[:40]!r}.", advice))
    return _SCRIPTS[name](clock, pace).setup()
