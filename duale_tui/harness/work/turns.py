"""One model turn: asking, passing on what the model writes, and putting the turn on record.

Only the harness can make a request smaller. So when a server refuses one as too long, or refuses an image, the turn is
composed again with less and asked again, for as long as each try is smaller than the last.
"""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

import anyio
import anyio.lowlevel

from duale_tui.harness.limits import MAX_REASONING, MAX_TRACED_RESULT, clipped
from duale_tui.harness.models.model import CONTEXT_EXCEEDED, IMAGE_REFUSED, RATE_LIMIT_TOO_LOW, Message, Reply, Turn
from duale_tui.harness.work.assignment import Assignment
from duale_tui.sdk.backend import ModelExchange
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import AnswerTurnEnded, ModelRetrying, ModelSilent, ModelTurnEnded, ProviderRequest, Source
from duale_tui.sdk.requests import is_prose
from duale_tui.text.cleaning import well_formed
from duale_tui.text.schemas import nests_too_deeply


class Composed(NamedTuple):
    turn: Turn
    sources: Sequence[Source] = ()
    """The stretches of documents that it holds."""


Compose: TypeAlias = Callable[[], Awaitable[Composed]]
"""Writes the turn to fit the room that there is now."""


class TurnRun:
    """It is the `TurnOutput` that the model reports to. Only the main work's turns stream."""

    def __init__(self, work: Assignment, executor: str, compose: Compose, *, max_characters: int | None = None) -> None:
        """A reply is cut off at `max_characters`, and what was written by then is taken for all of it."""
        self._work, self._executor, self._compose = work, executor, compose
        self._max_characters = max_characters
        self._started_at = work.now()
        self._turn: Turn | None = None
        self._reply: Reply | None = None
        self._requests: list[ProviderRequest] = []
        self._thoughts: list[str] = []
        self._written: list[str] = []
        self._characters = 0
        self._exchange: ModelExchange | None = None
        self._long_enough = anyio.CancelScope()

    async def ask(self) -> Reply:
        """Return the model's reply, or raise `ProblemError`."""
        work = self._work
        composed = await self._compose()
        self._turn = composed.turn
        await anyio.lowlevel.checkpoint_if_cancelled()
        if self._streams:
            work.log.begin_reasoning()
        while self._reply is None:
            try:
                self._reply = well_formed(await self._reply_to(composed.turn))
            except ProblemError as error:
                composed = await self._with_less(composed.turn, error)
                self._turn = composed.turn
                self.retrying(error.problem.detail, len(self._requests) + 1, work.now())
        work.was_answered = True
        if work.coverage:
            await work.coverage.add(composed.sources, work.context.images_shown())
        return self._reply

    async def ask_until_cutoff(self) -> Reply | None:
        """As `ask`, but return None if the time for research runs out first."""
        scope = anyio.CancelScope()

        def cut() -> None:
            # Text from the main work is most likely the answer, which may go on past the deadline.
            if not (self._streams and self._characters):
                scope.cancel()

        with scope, self._work.resources.alarms.at(self._work.cutoff, cut):
            return await self.ask()
        return None

    async def _reply_to(self, turn: Turn) -> Reply:
        with anyio.CancelScope() as self._long_enough:
            return await self._work.model.reply(turn, self)
        return Reply("".join(self._written))

    async def _with_less(self, refused: Turn, error: ProblemError) -> Composed:
        """Return a smaller turn that may get past this refusal, or raise it."""
        work, code = self._work, error.problem.error_code
        if code in (CONTEXT_EXCEEDED, RATE_LIMIT_TOO_LOW):
            # The limit stays as it is at first, since the refusal may have told the model its real size.
            for limit in (work.room_limit, refused.tokens // 2):
                work.room_limit = limit
                composed = await self._compose()
                if composed.turn.tokens < refused.tokens:
                    return composed
        elif code != IMAGE_REFUSED:
            raise error
        work.context.withhold_images(error.problem.detail)
        composed = await self._compose()
        if composed.turn.tokens < refused.tokens:
            return composed
        raise error

    def trace(self, number: int) -> None:
        span_id = f"{self._executor}.{number}"
        self._record_exchange(span_id)
        self._work.log.emit(
            ModelTurnEnded(
                timestamp=self._work.now(),
                span_id=span_id,
                parent_span_id=self._executor,
                started_at=self._started_at,
                number=number,
                text=clipped(self._reply.text, MAX_TRACED_RESULT) if self._reply else "",
                requests=self._requests,
                reasoning=self._reasoning,
            )
        )

    def report_as_answer(self, number: int) -> None:
        turn_id = f"answer.{number}"
        self._record_exchange(turn_id)
        self._work.log.emit(
            AnswerTurnEnded(
                timestamp=self._work.now(),
                turn_id=turn_id,
                started_at=self._started_at,
                requests=self._requests,
                reasoning=self._reasoning,
            )
        )

    def _record_exchange(self, turn_id: str) -> None:
        if self._turn:
            self._work.log.record_exchange(turn_id, self._exchange or _described_exchange(self._turn, self._reply))

    # What the model reports.

    def write(self, text: str) -> None:
        self._characters += len(text)
        if self._max_characters:
            self._written.append(text)
            if self._characters >= self._max_characters:
                self._long_enough.cancel()
        options = self._work.options
        if text and self._streams and options.response_stream and is_prose(options.response_format):
            self._work.log.stream(well_formed(text))

    def think(self, text: str) -> None:
        if text:
            text = well_formed(text)
            self._thoughts.append(text)
            if self._streams and self._work.options.response_stream is not False:
                self._work.log.stream_reasoning(text)

    def restart(self) -> None:
        self._characters, self._written, self._thoughts = 0, [], []
        if self._streams:
            self._work.log.withdraw_preview()
            self._work.log.withdraw_reasoning()

    def retrying(self, reason: str, attempt: int, retry_at: datetime) -> None:
        self.restart()  # a delta after the event would tell followers that the model is back
        self._work.log.emit(
            ModelRetrying(timestamp=self._work.now(), reason=reason, attempt=attempt, retry_at=retry_at)
        )

    def silent(self, since: datetime | None) -> None:
        self._work.log.emit(ModelSilent(span_id=self._executor, since=since))

    def record(
        self, request: ProviderRequest, sent: dict[str, Any] | None = None, received: dict[str, Any] | None = None
    ) -> None:
        if self._long_enough.cancel_called:
            request = request.model_copy(update={"error": None})
        self._requests.append(request)
        if request.usage:
            self._work.tokens += request.usage.tokens
        if sent is not None:
            self._exchange = ModelExchange(sent, None if nests_too_deeply(received) else received)

    @property
    def _streams(self) -> bool:
        return self._turn is not None and self._turn.depth == 0

    @property
    def _reasoning(self) -> str:
        return clipped("".join(self._thoughts), MAX_REASONING)


def _described_exchange(turn: Turn, reply: Reply | None) -> ModelExchange:
    """A model that uses no server sends nothing, so its turn and its reply stand for that."""
    standing = [{"role": "system", "content": turn.instructions}] if turn.instructions else []
    tools = [tool.model_dump(include={"name", "description", "parameters"}) for tool in turn.tools]
    request = {"messages": [*standing, *map(_described, turn.messages)], "tools": tools}
    return ModelExchange(request, _described(Message("reply", reply.text, reply.calls)) if reply else None)


def _described(message: Message) -> dict[str, Any]:
    calls = [
        {"name": call.name, "arguments": call.arguments}
        for call in message.calls
        if not nests_too_deeply(call.arguments)
    ]
    files = [*message.attachments, *(image.name for image in message.images)]
    details = {"calls": calls, "outcome": message.outcome, "attachments": files}
    return {"role": message.role, "content": message.text, **{name: value for name, value in details.items() if value}}
