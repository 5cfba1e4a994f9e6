"""A model turn as one or more provider requests, within a context budget of our own."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import anyio
from anyio.abc import TaskGroup
from pydantic import SecretStr

from duale_tui.harness.models.chat.catalogue import context_size, is_named, list_models
from duale_tui.harness.models.chat.dialect import Dialect
from duale_tui.harness.models.chat.faults import BRIEFLY, FIT_CONTEXT, PATIENTLY, RequestError, broken
from duale_tui.harness.models.chat.generation import Generation
from duale_tui.harness.models.chat.prompt import fixed_characters, request_body
from duale_tui.harness.models.chat.reasoning import ReasoningSplitter
from duale_tui.harness.models.chat.server import LOOKUP_SECONDS, Server, open_server
from duale_tui.harness.models.chat.written_calls import tool_name, written_calls
from duale_tui.harness.models.model import Call, Message, Model, Reply, Turn, TurnOutput
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import ProblemError, UsageError
from duale_tui.sdk.events import ProviderRequest
from duale_tui.sdk.requests import ResponseFormat, is_prose
from duale_tui.sdk.tools import ToolDefinition

MIN_CONTEXT_TOKENS = 2048
ASSUMED_CONTEXT_TOKENS = 8192
MAX_REPLY_RESERVE = 8192
CHARACTERS_PER_TOKEN = 3
"""Fewer than the four of English prose, to allow for figures, JSON and the chat template."""
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
BRIEF_LOOKUP_SECONDS = 0.5

_LEAST_ROOM = 1000
_SHORT_HISTORY = 4000
"""This many characters fit the assumed context, and so any hosted model's."""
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
    """Nothing is sent until the first turn or check. Settings that cannot work raise `UsageError`.

    With no `context_tokens`, the server is asked.
    """
    if context_tokens is not None and context_tokens < MIN_CONTEXT_TOKENS:
        raise UsageError(f"context_tokens is {context_tokens}, and must be at least {MIN_CONTEXT_TOKENS}.")
    async with open_server(name, url, key, key_variable, clock) as server, background_tasks() as group:
        dialect = Dialect.guess(name, server.diagnosis.url, extra_body or {})
        yield _ChatModel(server, dialect, context_tokens, clock, group)


async def model_names(*, url: str, key: SecretStr | None, key_variable: str | None, clock: Clock) -> list[str]:
    """Return the models that a server lists, or raise `ProblemError`."""
    async with open_server("", url, key, key_variable, clock) as server:
        try:
            return sorted(await list_models(server), key=str.casefold)
        except RequestError as error:
            raise ProblemError(error.problem) from None


class _ChatModel:
    def __init__(
        self, server: Server, dialect: Dialect, context_tokens: int | None, clock: Clock, group: TaskGroup
    ) -> None:
        self._server, self._dialect, self._clock, self._group = server, dialect, clock, group
        self._name = dialect.model
        self._chosen_tokens = context_tokens
        self._told_tokens: int | None = None
        self._lookup: anyio.Event | None = None
        """Set when the server has been asked for its context size."""
        self._ask_again = False
        self._waited_briefly = False
        self._measured: object = None
        self._fixed_characters = 0

    @property
    def _context_tokens(self) -> int:
        return self._chosen_tokens or self._told_tokens or ASSUMED_CONTEXT_TOKENS

    async def prepare(self, characters: int) -> None:
        """Learn the context size, without holding up a short question for it."""
        if self._chosen_tokens or (self._lookup and self._lookup.is_set()):
            return
        if self._lookup is None:
            self._lookup, self._waited_briefly = anyio.Event(), False
            self._group.start_soon(self._look_up_context, self._lookup)
        if characters > _SHORT_HISTORY:
            patience = LOOKUP_SECONDS
        else:  # only a server of the user's own may hold less than is assumed, and it answers at once
            patience = BRIEF_LOOKUP_SECONDS if self._server.url.scheme == "http" and not self._waited_briefly else 0
        with anyio.move_on_after(patience):
            await self._lookup.wait()
        self._waited_briefly = True

    async def _look_up_context(self, done: anyio.Event) -> None:
        size = await context_size(self._server, self._name)
        self._told_tokens, self._ask_again = size.tokens or self._told_tokens, size.once_loaded
        done.set()

    def context_characters(self, tools: Sequence[ToolDefinition], response_format: ResponseFormat | None) -> int:
        """What is left beside the reply, the system prompt and the Tool definitions."""
        now, tokens = self._clock.now(), self._context_tokens
        # Nearly every turn has the same Tools as the last, and measuring them means writing them all out.
        if (asked := (self._dialect, [*tools], response_format)) != self._measured:
            bare = request_body(self._dialect, Turn((), tools, 0, response_format, now), now.date())
            self._measured, self._fixed_characters = asked, fixed_characters(bare)
        room = (tokens - min(tokens // 4, MAX_REPLY_RESERVE)) * CHARACTERS_PER_TOKEN
        return max(room - self._fixed_characters, _LEAST_ROOM)

    async def reply(self, turn: Turn, output: TurnOutput) -> Reply:
        try:
            reply = await self._retry(turn, output)
        except RequestError as error:
            raise ProblemError(error.problem) from None
        if self._ask_again:
            self._lookup, self._ask_again = None, False
        return reply

    async def _retry(self, turn: Turn, output: TurnOutput) -> Reply:
        dialect, pause, was_up, corrections = self._dialect, FIRST_PAUSE, False, 0
        # Counted apart for each allowance, so that waiting out a busy server does not use up the others.
        made: Counter[float] = Counter()
        while True:
            body = request_body(dialect, turn, self._clock.now().date())
            self._check_size(fixed_characters(body), turn)
            try:
                reply = await self._request(body, turn, output, was_up=was_up)
            except RequestError as error:
                corrected = dialect.corrected(error.status, error.complaint, body) if error.complaint else None
                if corrected and corrections < _MAX_CORRECTIONS:
                    dialect, wait, corrections = corrected, 0.0, corrections + 1
                else:
                    wait, pause = max(pause, error.wait), min(pause * 2, LONGEST_PAUSE)
                    made[error.attempts] += 1
                    if made[error.attempts] >= error.attempts or wait >= (turn.due - self._clock.now()).total_seconds():
                        raise
                if isinstance(error, _CallWithoutToolsError) and _NO_CALLS_NOW not in turn.messages:
                    turn = replace(turn, messages=[*turn.messages, _NO_CALLS_NOW])
                was_up = was_up or error.problem.error_code != "MODEL_SERVER_UNREACHABLE"
                output.restart()
                output.retrying(
                    error.detail, made.total() + corrections + 1, self._clock.now() + timedelta(seconds=wait)
                )
            else:
                if corrections:  # kept only once it has worked, since the refusal may have had another cause
                    self._dialect = dialect
                return reply
            if wait:
                await self._clock.sleep(wait)

    def _check_size(self, fixed: int, turn: Turn) -> None:
        """Refuse what cannot fit, since Ollama would cut it without a word and answer something else."""
        tokens = (fixed + sum(len(message.text) for message in turn.messages)) // (CHARACTERS_PER_TOKEN + 1)
        if tokens > self._context_tokens:
            limit = "the server holds" if self._told_tokens and not self._chosen_tokens else "context_tokens is"
            raise RequestError(
                "MODEL_CONTEXT_EXCEEDED",
                f"The request needs about {tokens:,} tokens with its {len(turn.tools)} Tools, "
                f"and {limit} {self._context_tokens:,}.",
                f"Offer fewer Tools, or allow more context. {FIT_CONTEXT}",
                status=413,
            )

    async def _request(self, body: dict[str, Any], turn: Turn, output: TurnOutput, *, was_up: bool) -> Reply:
        content = ReasoningSplitter(output, markup=turn.response_format in ("xml", "html"))
        generation, started = Generation(self._dialect, content), self._clock.now()
        fault: str | None = "It was closed before the reply ended."
        try:
            await self._server.generate(body, generation, was_up=was_up)
            reply, fault = self._usable(generation, turn), None
            return reply
        except RequestError as error:
            fault = error.detail
            raise
        finally:
            seconds = (self._clock.now() - started).total_seconds()
            request = ProviderRequest(seconds=seconds, usage=generation.usage, error=fault)
            output.record(request, body, generation.message())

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
            raise broken(f"The model's reply ended before it was finished{reason}.", PATIENTLY)
        if generation.ending == "length" and not reply.calls:
            advice = f"Ask for a shorter answer, or allow more context. {FIT_CONTEXT}"
            raise RequestError("MODEL_REPLY_CUT_OFF", "The model reached its length limit before it finished.", advice)
        if not reply.calls:
            tools, data_expected = turn.tools or turn.withheld_tools, not is_prose(turn.response_format)
            material = [message.text for message in turn.messages if message.role == "result"]
            if written := written_calls(reply.text, tools, data_expected=data_expected, material=material):
                if not turn.tools:
                    raise _CallWithoutToolsError
                fields = (reply.provider.fields if reply.provider else {}) | {"content": written.prose}
                return Reply(reply.text, written.calls, generation.provider_fields(fields))
        if reply.calls:
            offered = {tool.name for tool in turn.tools}
            return replace(reply, calls=tuple(_with_real_name(call, offered) for call in reply.calls))
        if reply.text.strip():
            return reply
        raise _nothing_written(generation, turn)

    async def check(self) -> list[Finding]:
        diagnosis = self._server.diagnosis
        reached = Finding("Model server", True, f"{diagnosis.url} answers")
        try:
            names = list(await list_models(self._server))
        except RequestError as error:
            if error.status in (404, 502) and "api-version" in self._server.url.params:
                return [reached, Finding("Model", True, "an Azure deployment does not list its model", warning=True)]
            return [Finding("Model server", False, f"{error.detail} {error.problem.next_step}")]
        if not any(is_named(name, self._name) for name in names):
            listed = diagnosis.quote(", ".join(names)) or "none"
            return [
                reached,
                Finding("Model", False, f"{self._name} is not among its models ({listed}). {diagnosis.get_the_model}"),
            ]
        return [reached, Finding("Model", True, f"{self._name} is listed"), await self._check_context()]

    async def _check_context(self) -> Finding:
        held, chosen = (await context_size(self._server, self._name)).tokens, self._chosen_tokens
        if held is None:
            ours = f"context_tokens is {chosen:,}" if chosen else f"{ASSUMED_CONTEXT_TOKENS:,} tokens are assumed"
            return Finding("Context", True, f"{ours}; the server does not say how much it holds")
        if chosen is None:
            return Finding("Context", True, f"the server holds {held:,} tokens")
        cure = "" if held >= chosen else f", so it cuts or refuses long requests. {FIT_CONTEXT}"
        return Finding("Context", held >= chosen, f"context_tokens is {chosen:,} and the server holds {held:,}{cure}")


class _CallWithoutToolsError(RequestError):
    def __init__(self) -> None:
        detail = "The model wrote a Tool Call where only the answer was left to write."
        super().__init__("LLM_NO_PROGRESS", detail, _STRONGER_MODEL, attempts=BRIEFLY)


def _with_real_name(call: Call, offered: set[str]) -> Call:
    name = tool_name(call.name, offered)
    return replace(call, name=name) if name in offered else call


def _nothing_written(generation: Generation, turn: Turn) -> RequestError:
    read = generation.usage.input_tokens if generation.usage else 0
    if generation.content.reasoning:
        detail = "The model wrote only reasoning, and no answer."
    elif 0 < read * _IMPLAUSIBLE_CHARACTERS_PER_TOKEN < sum(len(message.text) for message in turn.messages):
        detail = f"The server read only {read:,} tokens of the request, and the model wrote nothing."
        return RequestError("MODEL_CONTEXT_EXCEEDED", detail, FIT_CONTEXT, status=413)
    else:
        detail = "The model wrote nothing."
    return RequestError("LLM_NO_PROGRESS", detail, _STRONGER_MODEL, attempts=BRIEFLY)
