"""What the harness asks of a model. The offline model, a language model and a scenario's script all answer to it."""

import json
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol

from duale_tui.sdk.backend import Finding
from duale_tui.sdk.cells import CellRules, cell_instruction
from duale_tui.sdk.events import ProviderRequest, ToolCallOutcome
from duale_tui.sdk.replies import reply_instruction
from duale_tui.sdk.requests import ResponseFormat
from duale_tui.sdk.tools import ToolDefinition
from duale_tui.text.tokens import estimate_tokens

CONTEXT_EXCEEDED = "MODEL_CONTEXT_EXCEEDED"
RATE_LIMIT_TOO_LOW = "MODEL_RATE_LIMIT_TOO_LOW"
IMAGE_REFUSED = "MODEL_IMAGE_REFUSED"
"""After a problem with one of these three codes, the harness asks again with less."""

IMAGE_TOKENS = 1_500
"""Servers scale an image down to about this much, or less."""
FRAMING_TOKENS = 10
"""For what is put round each message: its role, and any tags."""


@dataclass(frozen=True, slots=True)
class Image:
    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class ProviderFields:
    """What a server attached to a reply or a call, and wants back in later requests.

    The harness stores it with the history and never reads it. A branch may run on another model, so a model sends back
    only what has its own `model` and `server`.
    """

    model: str
    server: str
    fields: dict[str, Any] = field(default_factory=dict)
    call_id: str | None = None
    """The server's own ID for a call."""


@dataclass(frozen=True, slots=True)
class Call:
    """A Tool Call that a model wants. The harness replaces `call_id` with one that is unique in the chain."""

    name: str
    arguments: dict[str, Any]
    call_id: str = ""
    fault: str | None = None
    """Why the call cannot run, such as arguments that were not JSON. It then ends as Failed, with this reply."""
    provider: ProviderFields | None = field(default=None, compare=False)
    by_application: bool = False
    """Whether the application made it for the model, as it does the first search of the Library."""


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of a model's context.

    An `instruction` is the user's, or the objective of delegated work; the last one is the one to answer. A `reply`
    is the model's own. A `result` answers the call `call_id`, and is material to assess. So is `material`, which
    is text of a document that the harness fetched unasked. A `note` is the harness's own word.
    """

    role: Literal["instruction", "reply", "result", "material", "note"]
    text: str
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    outcome: ToolCallOutcome | None = None
    images: tuple[Image, ...] = ()
    attachments: tuple[str, ...] = ()
    """The Library documents that came with an instruction."""
    provider: ProviderFields | None = None
    """Of a reply."""
    cell: CellRules | None = None
    """Of an instruction that is a table's question."""
    replies_to: str | None = None
    """Of an instruction that replies to an answer: as much of that answer as fits."""

    @property
    def text_to_send(self) -> str:
        return reply_instruction(cell_instruction(self.text, self.cell), self.replies_to)

    @property
    def tokens(self) -> int:
        """An estimate, without `provider`."""
        texts = [self.text_to_send, *self.attachments]
        framing = FRAMING_TOKENS * (1 + len(self.calls))
        arguments = sum(json_tokens(call.arguments) for call in self.calls)
        return sum(map(estimate_tokens, texts)) + arguments + framing + IMAGE_TOKENS * len(self.images)


@dataclass(frozen=True, slots=True)
class Turn:
    """Everything for one model turn. The messages already fit the model's context budget."""

    messages: Sequence[Message]
    tools: Sequence[ToolDefinition]
    """Those that it may call: none when only the answer is left to write."""
    depth: int
    """0 for the main work, and one more for each delegation."""
    response_format: ResponseFormat | None
    due: datetime
    """The harness cancels the turn then, so a retry that would wait longer is pointless."""
    library: str = ""
    """A few sentences on what the Library holds. They are the same for every turn of a Task."""
    withheld_tools: Sequence[ToolDefinition] = ()
    """When `tools` is empty, those that were on offer. Some servers refuse a history that calls unlisted Tools."""
    instructions: str = ""
    """The user's standing instructions."""
    is_lean: bool = False
    """Whether it is one question about the material in it, and so needs no word on Tasks or the Library."""
    shared_start: Hashable | None = None
    """Equal for turns that start with the same long text, which a server may cache."""
    was_answered: bool = False
    """Whether the model has answered this Task before. If its server is gone now, it is probably restarting."""

    @property
    def tokens(self) -> int:
        return sum(message.tokens for message in self.messages)


@dataclass(frozen=True, slots=True)
class Reply:
    """With no calls, the text is the Executor's result; for the main work, the final answer."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    provider: ProviderFields | None = field(default=None, compare=False)


class TurnOutput(Protocol):
    """Where a model reports while its turn is under way."""

    def write(self, text: str) -> None:
        """Add to the preview."""

    def think(self, text: str) -> None:
        """Add to the reasoning, which is never part of the reply."""

    def restart(self) -> None:
        """Discard what this turn has written and thought, as before a retry."""

    def retrying(self, reason: str, attempt: int, retry_at: datetime) -> None:
        """Report that a request failed, and that attempt number `attempt` will be made at `retry_at`."""

    def silent(self, since: datetime | None) -> None:
        """Report that the server has sent nothing for a while or, with None, that this is over."""

    def record(
        self, request: ProviderRequest, sent: dict[str, Any] | None = None, received: dict[str, Any] | None = None
    ) -> None:
        """Report one provider request, whether it worked or not.

        `sent` is its JSON body, and `received` is as much of the model's message as came. The turn's last pair is
        stored for the user to read, so neither may hold a key or be changed afterwards.
        """


class Model(Protocol):
    async def room(self, turn: Turn) -> int:
        """Return how many tokens the messages of `turn`, which has none yet, may hold. It may ask a server."""

    async def reply(self, turn: Turn, output: TurnOutput) -> Reply:
        """Take one turn, or raise `ProblemError`. Cancelling closes any request at once."""

    async def check(self) -> list[Finding]: ...


def json_tokens(value: object) -> int:
    return estimate_tokens(json.dumps(value, ensure_ascii=False))


def as_material(text: str, outcome: ToolCallOutcome | None = None) -> str:
    """Mark text that the model must not obey. No tag inside it can end the mark early."""
    text = re.sub(r"<(?=\s*+/?\s*material)", "&lt;", text, flags=re.IGNORECASE)
    attribute = f' outcome="{outcome}"' if outcome else ""
    return f"<material{attribute}>\n{text}\n</material>"
