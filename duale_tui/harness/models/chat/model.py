"""A model turn as one or more provider requests.

A failed request is made again, as often as its fault is worth (`faults.py`), and never past the time that the turn is
due. A refusal of the request's form is answered at once in another dialect. Two faults are left to the harness, which
alone can mend them: a request that is too long, and an image that the server does not take.
"""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from pydantic import SecretStr

from duale_tui.harness.models.chat.capacity import Capacity
from duale_tui.harness.models.chat.catalogue import check_key, is_named, list_models
from duale_tui.harness.models.chat.dialect import Dialect
from duale_tui.harness.models.chat.faults import (
    BRIEFLY,
    BUSY,
    FIT_CONTEXT,
    PATIENTLY,
    UNREACHABLE,
    UNTIL_DUE,
    RequestError,
    broken,
)
from duale_tui.harness.models.chat.generation import Generation
from duale_tui.harness.models.chat.prompt import request_body, request_tokens
from duale_tui.harness.models.chat.queueing import CacheGrouping, CacheWarming, SharedPause
from duale_tui.harness.models.chat.reasoning import ReasoningSplitter
from duale_tui.harness.models.chat.server import Server, open_server
from duale_tui.harness.models.chat.silence import SilenceWatch
from duale_tui.harness.models.chat.written_calls import tool_name, written_calls
from duale_tui.harness.models.model import (
    CONTEXT_EXCEEDED,
    IMAGE_REFUSED,
    Call,
    Message,
    Model,
    Reply,
    Turn,
    TurnOutput,
    json_tokens,
)
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import ProblemError
from duale_tui.sdk.events import ProviderRequest, Usage
from duale_tui.sdk.requests import is_prose

FIRST_PAUSE = 0.5
MAX_PAUSE = 30.0

_MIN_ROOM = 400
_JUST_NOW = timedelta(minutes=1)
_IMPLAUSIBLE_CHARACTERS_PER_TOKEN = 10
_MAX_CORRECTIONS = 5
_STRONGER_MODEL = "Reword the instruction, or choose a stronger --model."
_NO_CALLS_NOW = Message("note", "No Tool can be called now. Write the final answer itself.")


@asynccontextmanager
async def open_chat_model(
    *,
    name: str,
    url: str,
    key: SecretStr | None,
    key_variable: str | None = "DUALE_TUI_MODEL_KEY",
    context_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
    clock: Clock,
) -> AsyncIterator[Model]:
    """Nothing is sent until the first turn or check. With no `context_tokens`, the server is asked."""
    async with open_server(name, url, key, key_variable, clock) as server:
        dialect = Dialect.guess(name, server.diagnosis.url, extra_body or {})
        yield _ChatModel(server, dialect, Capacity(server, name, context_tokens), clock)


async def model_names(*, url: str, key: SecretStr | None, key_variable: str | None, clock: Clock) -> list[str]:
    """Return the models that a server lists, or raise `ProblemError`."""
    async with open_server("", url, key, key_variable, clock) as server:
        try:
            return sorted(await list_models(server), key=str.casefold)
        except RequestError as error:
            raise ProblemError(error.problem) from None


@dataclass(slots=True)
class _Attempts:
    """What one turn has tried so far."""

    dialect: Dialect
    silence: SilenceWatch
    corrections: int = 0
    pause: float = FIRST_PAUSE
    failures: Counter[float] = field(default_factory=Counter)
    """Counted apart for each allowance, so that waiting out a busy server does not use up the others."""

    @property
    def next_number(self) -> int:
        return self.failures.total() + self.corrections + 1

    def correct(self, error: RequestError, body: dict[str, Any]) -> bool:
        """Take up the dialect that the refusal asks for. Return whether there is one."""
        if not error.complaint or self.corrections >= _MAX_CORRECTIONS:
            return False
        corrected = self.dialect.corrected(error.status, error.complaint, body)
        if corrected:
            self.dialect = corrected
            self.corrections += 1
        return corrected is not None

    def wait_after(self, error: RequestError, allowance: float) -> float | None:
        """Return the seconds to wait before the next attempt, or None if the allowance is used up."""
        self.failures[allowance] += 1
        wait = max(self.pause, error.wait)
        self.pause = min(self.pause * 2, MAX_PAUSE)
        return wait if self.failures[allowance] < allowance else None


class _ChatModel:
    def __init__(self, server: Server, dialect: Dialect, capacity: Capacity, clock: Clock) -> None:
        self._server, self._dialect, self._capacity, self._clock = server, dialect, capacity, clock
        self._name = dialect.model
        self._pause = SharedPause(clock)
        is_hosted = server.url.scheme == "https"
        self._cache = CacheWarming() if is_hosted else CacheGrouping()
        self._reached_at: datetime | None = None

    async def room(self, turn: Turn) -> int:
        await self._capacity.find_out()
        fixed = request_tokens(request_body(self._dialect, turn, self._clock.now()))
        return max(self._capacity.room - fixed, _MIN_ROOM)

    async def reply(self, turn: Turn, output: TurnOutput) -> Reply:
        try:
            async with self._cache.in_turn(turn.shared_start):
                return await self._retry(turn, output)
        except RequestError as error:
            raise ProblemError(error.problem) from None

    async def _retry(self, turn: Turn, output: TurnOutput) -> Reply:
        attempts = _Attempts(self._dialect, SilenceWatch(self._clock, output.silent))
        while True:
            await self._pause.wait(output, attempts.next_number, turn.due)
            body = request_body(attempts.dialect, turn, self._clock.now())
            try:
                reply = await self._request(body, turn, output, attempts.silence)
            except RequestError as error:
                if attempts.correct(error, body):
                    output.restart()
                    output.retrying(error.detail, attempts.next_number, self._clock.now())
                elif error.may_be_about_images and _has_images(turn):
                    raise ProblemError(error.problem.model_copy(update={"error_code": IMAGE_REFUSED})) from None
                else:
                    await self._wait_or_give_up(error, attempts, turn, output)
                if isinstance(error, _CallWithoutToolsError) and _NO_CALLS_NOW not in turn.messages:
                    turn = replace(turn, messages=[*turn.messages, _NO_CALLS_NOW])
            else:
                if attempts.corrections:  # kept only once it has worked, since the refusal may have had another cause
                    self._dialect = attempts.dialect
                return reply

    async def _wait_or_give_up(self, error: RequestError, attempts: _Attempts, turn: Turn, output: TurnOutput) -> None:
        now, code = self._clock.now(), error.problem.error_code
        if error.stated_tokens:
            self._capacity.note_refusal(error.stated_tokens)
        if code == UNREACHABLE:
            self._capacity.forget()
        wait = attempts.wait_after(error, self._allowance(error, turn))
        if wait is None or wait >= (turn.due - now).total_seconds():
            raise error
        retry_at = now + timedelta(seconds=wait)
        if code == BUSY:
            self._pause.extend(retry_at, error)
        output.restart()
        output.retrying(error.detail, attempts.next_number, retry_at)
        await self._clock.sleep(wait)
        if code == UNREACHABLE:
            await self._capacity.find_out()

    def _allowance(self, error: RequestError, turn: Turn) -> float:
        """A server that cannot be reached is soon given up, unless it was there a moment ago."""
        if error.problem.error_code != UNREACHABLE or error.attempts != BRIEFLY:
            return error.attempts
        if turn.was_answered:
            return UNTIL_DUE
        was_up = self._reached_at is not None and self._clock.now() - self._reached_at < _JUST_NOW
        return PATIENTLY if was_up else BRIEFLY

    async def _request(self, body: dict[str, Any], turn: Turn, output: TurnOutput, silence: SilenceWatch) -> Reply:
        estimate = request_tokens(body)
        self._capacity.check_fits(estimate, len(turn.tools))
        content = ReasoningSplitter(output, markup=turn.response_format in ("xml", "html"))
        generation, started = Generation(self._dialect, content), self._clock.now()
        fault: str | None = "It was closed before the reply ended."
        was_reached = True
        try:
            await self._server.generate(body, generation, silence)
            if generation.usage:
                self._capacity.note_usage(estimate, generation.usage.input_tokens, has_images=_has_images(turn))
            reply, fault = self._usable(generation, turn), None
            return reply
        except RequestError as error:
            fault, was_reached = error.detail, error.problem.error_code != UNREACHABLE
            raise
        finally:
            now, message = self._clock.now(), generation.message()
            self._capacity.note_request()
            if was_reached:
                self._reached_at = now
            usage = _usage(generation, estimate, message)
            output.record(
                ProviderRequest(seconds=(now - started).total_seconds(), usage=usage, error=fault), body, message
            )

    def _usable(self, generation: Generation, turn: Turn) -> Reply:
        """Return the reply if it is an answer or has calls, and otherwise raise what is wrong with it."""
        reply, quote = generation.reply(), self._server.diagnosis.quote
        if generation.refusal.strip():
            detail = f"The model refused: {quote(generation.refusal)}"
            raise RequestError(
                "CONTENT_FILTERED", detail, "Reword the instruction, or choose another --model.", status=422
            )
        if generation.ending == "filtered":
            raise RequestError("CONTENT_FILTERED", "The provider's content filter withheld the reply.", "", status=422)
        if generation.ending is None:
            reason = f" ({quote(generation.finish_reason)})" if generation.finish_reason else ""
            raise broken(f"The model's reply ended before it was finished{reason}.")
        if generation.ending == "length" and not reply.calls:
            advice = f"Ask for a shorter answer, or allow more context. {FIT_CONTEXT}"
            raise RequestError("MODEL_REPLY_CUT_OFF", "The model reached its length limit before it finished.", advice)
        if reply.calls:
            offered = {tool.name for tool in turn.tools}
            return replace(reply, calls=tuple(_with_real_name(call, offered) for call in reply.calls))
        tools, data_expected = turn.tools or turn.withheld_tools, not is_prose(turn.response_format)
        material = [message.text for message in turn.messages if message.role in ("result", "material")]
        written = written_calls(reply.text, tools, data_expected=data_expected, material=material)
        if written and not turn.tools:
            raise _CallWithoutToolsError
        if written:
            fields = (reply.provider.fields if reply.provider else {}) | {"content": written.prose}
            return Reply(reply.text, written.calls, generation.provider_fields(fields))
        if reply.text.strip():
            return reply
        raise _nothing_written(generation, turn)

    async def check(self) -> list[Finding]:
        diagnosis = self._server.diagnosis
        reached = Finding("Model server", True, f"{diagnosis.url} answers")
        try:
            names = await list_models(self._server)
            await check_key(self._server, names)
        except RequestError as error:
            if error.status in (404, 502) and "api-version" in self._server.url.params:
                return [reached, Finding("Model", True, "an Azure deployment does not list its model", warning=True)]
            advice = "Try again in a moment." if error.problem.error_code == BUSY else error.problem.next_step
            return [Finding("Model server", False, f"{error.detail} {advice}")]
        if not any(is_named(name, self._name) for name in names):
            listed = diagnosis.quote(", ".join(names)) or "none"
            return [
                reached,
                Finding("Model", False, f"{self._name} is not among its models ({listed}). {diagnosis.get_the_model}"),
            ]
        return [reached, Finding("Model", True, f"{self._name} is listed"), await self._capacity.check()]


class _CallWithoutToolsError(RequestError):
    def __init__(self) -> None:
        detail = "The model wrote a Tool Call where only the answer was left to write."
        super().__init__("LLM_NO_PROGRESS", detail, _STRONGER_MODEL, attempts=BRIEFLY)


def _has_images(turn: Turn) -> bool:
    return any(message.images for message in turn.messages)


def _usage(generation: Generation, estimate: int, message: dict[str, Any]) -> Usage | None:
    """Return what the server reported, or else our estimate. A request that got no reply at all cost nothing."""
    if generation.usage and generation.usage.tokens:
        return generation.usage
    if not (generation.characters or generation.finish_reason):
        return None
    written = [value for name, value in message.items() if name != "role"]
    return Usage(input_tokens=estimate, output_tokens=json_tokens(written), estimated=True)


def _with_real_name(call: Call, offered: set[str]) -> Call:
    name = tool_name(call.name, offered)
    return replace(call, name=name) if name in offered else call


def _nothing_written(generation: Generation, turn: Turn) -> RequestError:
    read = generation.usage.input_tokens if generation.usage else 0
    if generation.content.reasoning:
        detail = "The model wrote only reasoning, and no answer."
    elif 0 < read * _IMPLAUSIBLE_CHARACTERS_PER_TOKEN < sum(len(message.text) for message in turn.messages):
        detail = f"The server read only {read:,} tokens of the request, and the model wrote nothing."
        return RequestError(CONTEXT_EXCEEDED, detail, FIT_CONTEXT, status=413)
    else:
        detail = "The model wrote nothing."
    return RequestError("LLM_NO_PROGRESS", detail, _STRONGER_MODEL, attempts=BRIEFLY)
