"""A model turn as one or more provider requests, within a context budget of our own."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from pydantic import SecretStr

from duale_tui.harness.models.chat.faults import BRIEFLY, FIT_CONTEXT, RequestError
from duale_tui.harness.models.chat.generation import Generation
from duale_tui.harness.models.chat.prompt import Json, fixed_characters, request_body
from duale_tui.harness.models.chat.server import Server, open_server
from duale_tui.harness.models.model import Model, Reply, Turn, TurnOutput
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import ProblemError, UsageError
from duale_tui.sdk.events import ProviderRequest
from duale_tui.sdk.requests import ResponseFormat
from duale_tui.sdk.tools import ToolDefinition

MIN_CONTEXT_TOKENS = 2048
MAX_REPLY_RESERVE = 8192
CHARACTERS_PER_TOKEN = 3
"""Fewer than the four of English prose, to allow for figures, JSON and the chat template."""
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0

_LEAST_ROOM = 1000
_IMPLAUSIBLE_CHARACTERS_PER_TOKEN = 10


@asynccontextmanager
async def open_chat_model(
    *, name: str, url: str, key: SecretStr | None, context_tokens: int = 8192, clock: Clock
) -> AsyncIterator[Model]:
    """Nothing is sent until the first turn or check. Settings that cannot work raise `UsageError`."""
    if context_tokens < MIN_CONTEXT_TOKENS:
        raise UsageError(f"context_tokens is {context_tokens}, and must be at least {MIN_CONTEXT_TOKENS}.")
    async with open_server(name, url, key, clock) as server:
        yield _ChatModel(name, server, context_tokens, clock)


class _ChatModel:
    def __init__(self, name: str, server: Server, context_tokens: int, clock: Clock) -> None:
        self._name, self._server, self._context_tokens, self._clock = name, server, context_tokens, clock
        self._prompt_characters = (context_tokens - min(context_tokens // 4, MAX_REPLY_RESERVE)) * CHARACTERS_PER_TOKEN

    def context_characters(self, tools: Sequence[ToolDefinition], response_format: ResponseFormat | None) -> int:
        """What is left beside the reply, the system prompt and the Tool definitions."""
        now = self._clock.now()
        bare = request_body(self._name, Turn((), tools, 0, response_format, now), now.date())
        return max(self._prompt_characters - fixed_characters(bare), _LEAST_ROOM)

    async def reply(self, turn: Turn, output: TurnOutput) -> Reply:
        body = request_body(self._name, turn, self._clock.now().date())
        try:
            self._check_size(fixed_characters(body), turn)
            return await self._persist(body, turn, output)
        except RequestError as error:
            raise ProblemError(error.problem) from None

    def _check_size(self, fixed: int, turn: Turn) -> None:
        """Refuse what cannot fit, since Ollama would cut it without a word and answer something else."""
        tokens = (fixed + sum(len(message.text) for message in turn.messages)) // (CHARACTERS_PER_TOKEN + 1)
        if tokens > self._context_tokens:
            raise RequestError(
                "MODEL_CONTEXT_EXCEEDED",
                f"The request needs about {tokens:,} tokens with its {len(turn.tools)} Tools, "
                f"and context_tokens is {self._context_tokens:,}.",
                f"Offer fewer Tools, or allow more context. {FIT_CONTEXT}",
                status=413,
            )

    async def _persist(self, body: Json, turn: Turn, output: TurnOutput) -> Reply:
        pause, was_up = FIRST_PAUSE, False
        # Counted apart for each allowance, so that waiting out a busy server does not use up the others.
        made: Counter[float] = Counter()
        while True:
            try:
                return await self._request(body, turn, output, was_up=was_up)
            except RequestError as error:
                wait = max(pause, error.wait)
                made[error.attempts] += 1
                if made[error.attempts] >= error.attempts or wait >= (turn.due - self._clock.now()).total_seconds():
                    raise
                was_up = was_up or error.problem.error_code != "MODEL_SERVER_UNREACHABLE"
            output.restart()
            await self._clock.sleep(wait)
            pause = min(pause * 2, LONGEST_PAUSE)

    async def _request(self, body: Json, turn: Turn, output: TurnOutput, *, was_up: bool) -> Reply:
        generation, started = Generation(), self._clock.now()
        fault: str | None = "It was closed before the reply ended."
        try:
            await self._server.generate(body, generation, output.write, was_up=was_up)
            reply, fault = _usable(generation, turn), None
            return reply
        except RequestError as error:
            fault = error.problem.detail
            raise
        finally:
            seconds = (self._clock.now() - started).total_seconds()
            output.record(ProviderRequest(seconds=seconds, usage=generation.usage, error=fault))

    async def check(self) -> list[Finding]:
        diagnosis = self._server.diagnosis
        try:
            names = [str(entry.get("id")) for entry in await self._server.listing("models", "data")]
        except RequestError as error:
            return [Finding("Model server", False, f"{error.problem.detail} {error.problem.next_step}")]
        reached = Finding("Model server", True, f"{diagnosis.url} answers")
        if not any(map(self._is_named, names)):
            listed = diagnosis.quote(", ".join(names)) or "none"
            return [
                reached,
                Finding("Model", False, f"{self._name} is not among its models ({listed}). {diagnosis.get_the_model}"),
            ]
        return [reached, Finding("Model", True, f"{self._name} is listed"), await self._check_context()]

    async def _check_context(self) -> Finding:
        """Ollama tells the context size of a model that it has loaded. Other servers refuse what does not fit."""
        try:
            loaded = await self._server.listing("../api/ps", "models")
        except RequestError:
            loaded = []
        ours = f"context_tokens is {self._context_tokens:,}"
        for entry in loaded:
            if self._is_named(entry.get("name")) and isinstance(size := entry.get("context_length"), int):
                fits = size >= self._context_tokens
                cure = "" if fits else f", so it cuts long requests. {FIT_CONTEXT}"
                return Finding("Context", fits, f"{ours} and the server holds {size:,}{cure}")
        return Finding("Context", True, f"{ours}; the server does not say how much it holds")

    def _is_named(self, name: object) -> bool:
        return name in (self._name, f"{self._name}:latest")


def _usable(generation: Generation, turn: Turn) -> Reply:
    reply = generation.reply()
    if generation.finish_reason == "content_filter":
        raise RequestError("CONTENT_FILTERED", "The model's provider withheld the reply.", "", status=422)
    if reply.calls:
        return reply
    if generation.finish_reason == "length":
        advice = f"Ask for a shorter answer, or allow more context. {FIT_CONTEXT}"
        raise RequestError("MODEL_REPLY_CUT_OFF", "The model reached its length limit before it finished.", advice)
    if reply.text.strip():
        return reply
    read = generation.usage.input_tokens if generation.usage else 0
    if 0 < read * _IMPLAUSIBLE_CHARACTERS_PER_TOKEN < sum(len(message.text) for message in turn.messages):
        detail = f"The server read only {read:,} tokens of the request, and the model wrote nothing."
        raise RequestError("MODEL_CONTEXT_EXCEEDED", detail, FIT_CONTEXT, status=413)
    advice = "Reword the instruction, or choose a stronger --model."
    raise RequestError("LLM_NO_PROGRESS", "The model wrote nothing.", advice, attempts=BRIEFLY)
