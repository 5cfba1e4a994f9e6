"""How much one request to a model may hold, as far as that is known.

A server that is sent too much either refuses it or cuts it without a word. Ollama and LM Studio cut, so their size is
found out first, and a small one is assumed until then. The others refuse, so a large size is assumed of one that does
not tell: being wrong costs a refused request, after which the harness shortens the turn and asks again.

Sizes here are in the model's own tokens, and `estimate` in those of `estimate_tokens`. The usage that a server reports
shows when the estimates are too low, and they are then scaled up. They are never scaled down, since the next text may
be of another kind.
"""

import math

import anyio

from duale_tui.harness.models.chat.catalogue import ServerContext, server_context
from duale_tui.harness.models.chat.faults import FIT_CONTEXT, RequestError
from duale_tui.harness.models.chat.server import Server
from duale_tui.harness.models.model import CONTEXT_EXCEEDED
from duale_tui.sdk.backend import Finding

MIN_CONTEXT_TOKENS = 2048
MAX_REPLY_RESERVE = 8192
ASSUMED_IF_IT_REFUSES = 128_000
ASSUMED_IF_IT_CUTS = 4096

_MIN_MEASURED = 1000
"""In a shorter request, the chat template's own tokens would hide the scale."""
_MAX_SCALE = 3
_NEARLY = 8


class Capacity:
    def __init__(self, server: Server, model: str, chosen_tokens: int | None) -> None:
        self._server, self._model, self._chosen = server, model, chosen_tokens
        self._told = ServerContext()
        self._proven: int | None = None
        """The size that a refusal named, or to which a request was cut."""
        self._scale = 1.0
        self._may_know_more = True
        """Whether asking the server again is worthwhile. It is at most once between two requests."""
        self._asking = anyio.Lock(fast_acquire=True)

    @property
    def tokens(self) -> int:
        told = self._told
        assumed = ASSUMED_IF_IT_CUTS if told.cuts else ASSUMED_IF_IT_REFUSES
        tokens = self._chosen or told.tokens or assumed
        if told.cuts and told.tokens:
            tokens = min(tokens, told.tokens)
        return min(tokens, self._proven or tokens)

    @property
    def room(self) -> int:
        """The estimate that a request may have, and leave enough for its reply."""
        return int((self.tokens - min(self.tokens // 4, MAX_REPLY_RESERVE)) / self._scale)

    async def find_out(self) -> None:
        async with self._asking:
            if self._may_know_more:
                self._told = await server_context(self._server, self._model)
                self._may_know_more = False

    def note_request(self) -> None:
        self._may_know_more |= not self._told.is_settled

    def forget(self) -> None:
        """A server that comes back may have been given another size."""
        self._may_know_more, self._proven = True, None

    def check_fits(self, estimate: int, tools: int) -> None:
        needed = int(estimate * self._scale)
        if needed > self.tokens:
            detail = (
                f"The request needs about {needed:,} tokens with its {tools} Tools, "
                f"and the model's context holds {self.tokens:,}."
            )
            advice = f"Attach a long text as a file, offer fewer Tools, or allow more context. {FIT_CONTEXT}"
            raise RequestError(CONTEXT_EXCEEDED, detail, advice, status=413)

    def note_refusal(self, stated_tokens: int) -> None:
        self._proven = stated_tokens

    def note_usage(self, estimate: int, read: int, *, has_images: bool) -> None:
        """Learn from how many tokens the server read. Raise `RequestError` if that shows that it cut the request."""
        if self._was_cut(estimate, read):
            self._proven = read
            detail = f"The server cut the request down to {read:,} tokens."
            raise RequestError(CONTEXT_EXCEEDED, detail, FIT_CONTEXT, status=413)
        if estimate >= _MIN_MEASURED and not has_images and read <= estimate * _MAX_SCALE:
            self._scale = max(self._scale, read / estimate)

    def _was_cut(self, estimate: int, read: int) -> bool:
        if abs(read - self.tokens) <= _NEARLY:
            return True
        # Ollama behind a gateway cannot be asked for its size, which is nearly always a power of two.
        is_round = read >= MIN_CONTEXT_TOKENS - _NEARLY and abs(read - 2 ** round(math.log2(read))) <= _NEARLY
        return is_round and self._told.tokens is None and estimate > 2 * read

    async def check(self) -> Finding:
        self.forget()
        await self.find_out()
        held, chosen = self._told.tokens, self._chosen
        if held is None:
            ours = f"context_tokens is {chosen:,}" if chosen else f"{self.tokens:,} tokens are assumed"
            return Finding("Context", True, f"{ours}; the server does not say how much it holds")
        if chosen is None:
            is_tight = held <= ASSUMED_IF_IT_CUTS
            advice = f", which leaves little room for documents. {FIT_CONTEXT}" if is_tight else ""
            return Finding("Context", True, f"the server holds {held:,} tokens{advice}", warning=is_tight)
        cure = "" if held >= chosen else f". {FIT_CONTEXT}"
        return Finding("Context", held >= chosen, f"context_tokens is {chosen:,} and the server holds {held:,}{cure}")
