"""Assembles one streamed reply from its chunks, however the server chose to cut it.

A chunk may add text, reasoning, a fragment of a Tool Call, the finish reason or the usage, in any order. Fragments are
matched to their call by whichever of index, ID and name the server sends. Fields that we do not know are joined and
kept, since some servers want them back. The reply counts as whole only with a finish reason that is known to be good.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic_core import from_json

from duale_tui.harness.models.chat.dialect import Dialect
from duale_tui.harness.models.chat.literals import whole_object
from duale_tui.harness.models.chat.reasoning import ReasoningSplitter
from duale_tui.harness.models.chat.tool_schemas import Json
from duale_tui.harness.models.model import Call, ProviderFields, Reply
from duale_tui.sdk.events import Usage
from duale_tui.sdk.record import Record

_CUT_OFF = "Your reply reached the length limit, so none of its calls was run. Make fewer or shorter calls."
_ENDINGS: dict[str, Literal["finished", "length", "filtered"]] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "tool_use", "end_turn", "stop_sequence"), "finished"),
    **dict.fromkeys(("eos", "eos_token"), "finished"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(
        ("content_filter", "safety", "recitation", "prohibited_content", "refusal", "sensitive"), "filtered"
    ),
}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
_NOT_SENT_BACK = ("role", "index", "type", "channel", "annotations", "audio", "token_id", "token_ids", "logprobs")
"""These describe the stream, and requests have no place for them."""
_STREAMED_DETAILS = ("text", "summary")


class _Function(Record):
    name: str | None = None
    arguments: Any = None


class _Fragment(Record):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _ContentPart(Record):
    """Mistral sends content as a list of these."""

    text: str | None = None
    thinking: "str | list[_ContentPart] | None" = None


class _Delta(Record):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_Fragment] | None = None
    function_call: _Function | None = None


class _Usage(Record):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class _Choice(Record):
    delta: _Delta | None = None
    message: _Delta | None = None
    """From a server that sends its reply whole."""
    finish_reason: str | None = None
    usage: _Usage | None = None
    error: Any = None


class Chunk(Record):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: Any = None

    @property
    def failed(self) -> bool:
        return bool(self.error or self.object == "error" or (self.choices and self.choices[0].error))


class _Attached:
    """The fields that a server added to a reply or a call, put together from their pieces."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[Any]] = {}

    def add(self, fields: Mapping[str, Any] | None) -> int:
        """Return roughly how many characters were added."""
        added = 0
        for name, value in (fields or {}).items():
            if name not in _NOT_SENT_BACK and value not in (None, [], {}):
                self._pieces.setdefault(name, []).append(value)
                added += len(value) if isinstance(value, str) else len(repr(value)) // 10
        return added

    def whole(self) -> Json:
        return {name: _joined(name, pieces) for name, pieces in self._pieces.items()}


def _joined(name: str, pieces: list[Any]) -> Any:
    if all(isinstance(piece, str) for piece in pieces):
        repeated = name not in _REASONING_FIELDS and len(set(pieces)) == 1
        return pieces[0] if repeated else "".join(pieces)
    if all(isinstance(piece, dict) for piece in pieces):
        return {key: value for piece in pieces for key, value in piece.items()}
    if all(isinstance(piece, list) for piece in pieces):
        return _joined_details([item for piece in pieces for item in piece])
    return pieces[-1]


def _joined_details(items: list[Any]) -> list[Any]:
    """OpenRouter streams each block of `reasoning_details` as many items, and its signature covers the whole text."""
    blocks: list[Any] = []
    for item in items:
        if blocks and _continues(blocks[-1], item):
            texts = {key: (blocks[-1].get(key) or "") + item[key] for key in _STREAMED_DETAILS if item.get(key)}
            blocks[-1] = blocks[-1] | {key: value for key, value in item.items() if value} | texts
        else:
            blocks.append(item)
    return blocks


def _continues(block: object, item: object) -> bool:
    return (
        isinstance(block, dict)
        and isinstance(item, dict)
        and item.get("type") in ("reasoning.text", "reasoning.summary")
        and all(block.get(key) == item.get(key) for key in ("type", "index"))
        and all(isinstance(each.get(key) or "", str) for each in (block, item) for key in _STREAMED_DETAILS)
        and not block.get("signature")
    )


@dataclass(slots=True)
class _Draft:
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    attached: _Attached = field(default_factory=_Attached)

    def finish(self) -> Call:
        text = "".join(self.arguments).strip() or "{}"
        try:
            arguments = from_json(text, allow_inf_nan=False)
            if isinstance(arguments, str) and arguments.lstrip().startswith("{"):  # encoded twice
                arguments = from_json(arguments, allow_inf_nan=False)
        except ValueError as error:
            arguments = whole_object(text)
            if arguments is None:
                return Call(self.name, {}, fault=f"The arguments are not valid JSON ({error}). You sent: {text[:200]}")
        if not isinstance(arguments, dict | None):
            return Call(self.name, {}, fault=f"The arguments must be a JSON object. You sent: {text[:200]}")
        return Call(self.name, arguments or {})


class Generation:
    def __init__(self, dialect: Dialect, content: ReasoningSplitter) -> None:
        self.finish_reason: str | None = None
        self.usage: Usage | None = None
        self.refusal = ""
        self.characters = 0
        self.content = content
        self._dialect = dialect
        self._drafts: list[_Draft] = []
        self._attached = _Attached()

    @property
    def call_count(self) -> int:
        return len(self._drafts)

    @property
    def ending(self) -> Literal["finished", "length", "filtered"] | None:
        """None for a finish reason that is not known to be good, since servers have many words for "cut off"."""
        return _ENDINGS.get((self.finish_reason or "").lower().partition(":")[0])

    def add(self, chunk: Chunk) -> None:
        choice = chunk.choices[0] if chunk.choices else None
        usage = chunk.usage or (choice and choice.usage)
        if usage:
            read = usage.prompt_tokens or 0
            # Gemini counts its reasoning only in the total.
            written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read)
            self.usage = Usage(input_tokens=read, output_tokens=written)
        if choice is None:
            return
        self.finish_reason = choice.finish_reason or self.finish_reason
        delta = choice.delta or choice.message
        if delta:
            self._add_delta(delta)

    def reply(self) -> Reply:
        self.content.finish()
        calls = []
        for draft in self._drafts:
            call = Call(draft.name, {}, fault=_CUT_OFF) if self.ending == "length" else draft.finish()
            calls.append(replace(call, provider=self.provider_fields(draft.attached.whole(), draft.id)))
        return Reply(self.content.answer, tuple(calls), self.provider_fields(self._attached.whole()))

    def provider_fields(self, fields: Json, call_id: str | None = None) -> ProviderFields | None:
        if not fields and not call_id:
            return None
        return ProviderFields(self._dialect.model, self._dialect.server, fields, call_id)

    def message(self) -> Json:
        """Return as much of the model's message as has come, for the user to read."""
        message = {"role": "assistant", "content": self.content.answer, **self._attached.whole()}
        if self.content.reasoning and not any(message.get(name) for name in _REASONING_FIELDS):
            message["reasoning"] = self.content.reasoning
        if self.refusal:
            message["refusal"] = self.refusal
        for draft in self._drafts:
            function = {"name": draft.name, "arguments": "".join(draft.arguments)}
            call = {"id": draft.id, "type": "function", "function": function, **draft.attached.whole()}
            message.setdefault("tool_calls", []).append(call)
        return message

    def _add_delta(self, delta: _Delta) -> None:
        extra = delta.model_extra
        if extra:
            self.characters += self._attached.add(extra)
            self.content.think(_reasoning_in(extra))
        if isinstance(delta.content, list):
            for part in delta.content:
                thought = (
                    "".join(p.text or "" for p in part.thinking) if isinstance(part.thinking, list) else part.thinking
                )
                self._add_text(part.text or "", thought or "")
        elif delta.content:
            self._add_text(delta.content)
        if delta.refusal:
            self.refusal += delta.refusal
            self.characters += len(delta.refusal)
        for fragment in delta.tool_calls or ():
            self._add_fragment(fragment)
        if delta.function_call and (delta.function_call.name or delta.function_call.arguments):
            self._add_fragment(_Fragment(function=delta.function_call))

    def _add_text(self, text: str, thought: str = "") -> None:
        self.content.think(thought)
        self.content.feed(text)
        self.characters += len(text) + len(thought)

    def _add_fragment(self, fragment: _Fragment) -> None:
        function = fragment.function or _Function()
        piece = "" if function.arguments is None else function.arguments
        if not isinstance(piece, str):  # some servers send the arguments as an object
            piece = json.dumps(piece)
        draft = self._draft_for(fragment, function.name)
        if draft is None:
            draft = _Draft(fragment.index, fragment.id)
            self._drafts.append(draft)
        draft.id = draft.id or fragment.id
        draft.name = draft.name or function.name or ""
        draft.arguments.append(piece)
        self.characters += len(piece) + draft.attached.add(fragment.model_extra)

    def _draft_for(self, fragment: _Fragment, name: str | None) -> _Draft | None:
        """Return the call that a fragment continues. Servers leave out the index or the id, or use either twice."""
        for draft in reversed(self._drafts):
            if fragment.index not in (None, draft.index) or (fragment.id and draft.id and fragment.id != draft.id):
                continue
            # Some servers repeat the name in every fragment, so it starts a call only after a whole one.
            if not (name and draft.name):
                return draft
            is_same_call = name == draft.name and (fragment.id or not _is_whole(draft))
            return draft if is_same_call else None
        return None


def _reasoning_in(fields: Mapping[str, Any]) -> str:
    """Servers may send the same reasoning under several names, so only the first is taken."""
    texts = [fields.get(name) for name in _REASONING_FIELDS]
    details = fields.get("reasoning_details")
    if isinstance(details, list):
        texts += [each.get(key) for each in details if isinstance(each, dict) for key in _STREAMED_DETAILS]
    return next((text for text in texts if text and isinstance(text, str)), "")


def _is_whole(draft: _Draft) -> bool:
    return any(draft.arguments) and draft.finish().fault is None
