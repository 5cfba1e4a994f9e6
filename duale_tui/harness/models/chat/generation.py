"""Assembles one streamed reply from its chunks, however the server chose to cut it."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from duale_tui.harness.models.model import Call, Reply
from duale_tui.sdk.events import Usage
from duale_tui.sdk.record import Record

_CUT_OFF = "Your reply reached the length limit, so none of its calls was run. Make fewer or shorter calls."


class _Function(Record):
    name: str | None = None
    arguments: Any = None


class _Fragment(Record):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(Record):
    """Reasoning comes in fields that are not named here, and so never joins the answer."""

    content: str | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(Record):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Record):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Chunk(Record):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


@dataclass(slots=True)
class _Draft:
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def finish(self) -> Call:
        text = "".join(self.arguments).strip() or "{}"
        try:
            arguments = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            return Call(self.name, {}, fault=f"The arguments are not valid JSON ({error}). You sent: {text[:200]}")
        if not isinstance(arguments, dict | None):
            return Call(self.name, {}, fault=f"The arguments must be a JSON object. You sent: {text[:200]}")
        return Call(self.name, arguments or {})


class Generation:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.usage: Usage | None = None
        self.characters = 0
        self._text: list[str] = []
        self._drafts: list[_Draft] = []

    @property
    def call_count(self) -> int:
        return len(self._drafts)

    def add(self, chunk: Chunk) -> str:
        """Take in a chunk, and return the text that it adds to the answer."""
        if usage := chunk.usage:
            self.usage = Usage(input_tokens=usage.prompt_tokens or 0, output_tokens=usage.completion_tokens or 0)
        if not chunk.choices:
            return ""
        self.finish_reason = chunk.choices[0].finish_reason or self.finish_reason
        delta = chunk.choices[0].delta or _Delta()
        for fragment in delta.tool_calls or ():
            self._add_fragment(fragment)
        self._text.append(text := delta.content or "")
        self.characters += len(text)
        return text

    def reply(self) -> Reply:
        if self.finish_reason == "length":
            return Reply("".join(self._text), tuple(Call(draft.name, {}, fault=_CUT_OFF) for draft in self._drafts))
        return Reply("".join(self._text), tuple(draft.finish() for draft in self._drafts))

    def _add_fragment(self, fragment: _Fragment) -> None:
        function = fragment.function or _Function()
        piece = function.arguments
        piece = "" if piece is None else piece if isinstance(piece, str) else json.dumps(piece)
        draft = self._draft_for(fragment, function.name)
        if draft is None:
            self._drafts.append(draft := _Draft(fragment.index, fragment.id))
        draft.name = draft.name or function.name or ""
        draft.arguments.append(piece)
        self.characters += len(piece)

    def _draft_for(self, fragment: _Fragment, name: str | None) -> _Draft | None:
        """Return the call that a fragment continues. Servers leave out the index or the id, or use either twice."""
        for draft in reversed(self._drafts):
            if fragment.index not in (None, draft.index) or (fragment.id and draft.id and fragment.id != draft.id):
                continue
            # Some servers repeat the name in every fragment, so it starts a call only after a whole one.
            renamed = name and draft.name and (name != draft.name or _is_whole(draft))
            return None if renamed and not (fragment.id and name == draft.name) else draft
        return None


def _is_whole(draft: _Draft) -> bool:
    return any(draft.arguments) and draft.finish().fault is None
