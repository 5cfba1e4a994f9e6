"""When to try again, and what a caller is told once that is over."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from duale_tui.live.trouble import TroubleError
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import RefusedError, UnconfirmedError

T = TypeVar("T")

PATIENCE_SECONDS = 30.0


class Backoff:
    """No wait before the first retry, then one that doubles. Jitter keeps Tasks that were cut together apart."""

    def __init__(self, longest: float) -> None:
        self._longest = longest
        self._step = 0.0

    def reset(self) -> None:
        self._step = 0.0

    def after(self, trouble: TroubleError) -> float:
        jitter = random.uniform(self._step / 2, self._step)
        self._step = min(self._step * 2 or 0.5, self._longest)
        return max(trouble.problem.retry_after_seconds or 0, 0) + jitter


async def persist(attempt: Callable[[], Awaitable[T]], clock: Clock, patience: float = PATIENCE_SECONDS) -> T:
    """Repeat an attempt that is safe to repeat, until it works, is refused for good or has used up `patience`."""
    started, backoff, may_have_arrived = clock.now(), Backoff(longest=4), False
    while True:
        try:
            return await attempt()
        except TroubleError as error:
            trouble = error
        # A later refusal does not take back an earlier attempt whose reply was lost.
        may_have_arrived |= trouble.may_have_arrived
        wait = backoff.after(trouble)
        if not trouble.retry or (clock.now() - started).total_seconds() + wait >= patience:
            raise (UnconfirmedError if may_have_arrived else RefusedError)(trouble.problem)
        await clock.sleep(wait)
