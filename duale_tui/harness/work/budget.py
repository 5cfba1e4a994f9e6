"""Fitting history into a model's context. What is shortened or left out stays on record, for Recall."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from duale_tui.harness.models.model import Message

_SHORTEST = 320
"""Below this, a message would be little but the line that says how to reread it."""
_LEFT_OUT = "{count} earlier messages were left out to fit the context. recall_search finds them again."


@dataclass(frozen=True, slots=True)
class Passage:
    message: Message
    reference: str


Step: TypeAlias = Sequence[Passage]
"""What is kept or left out together: an instruction, or a reply with its results."""


def fit(before: Sequence[Step], instruction: Step, after: Sequence[Step], budget: int) -> list[Message]:
    """Return messages that fit `budget`. The instruction has first claim, then the latest step, then the newest."""
    older, latest = [*before, *after[:-1]], after[-1:]
    if _size([*older, instruction, *latest]) <= budget:
        return _flat([*before, instruction, *after])
    room = budget - len(_LEFT_OUT) - 8
    asked = _squeeze([instruction], max(room // 2, room - _size([*older, *latest])), keep_one=True)
    room -= _size(asked)
    newest = _squeeze(latest, max(room * 2 // 3, room - _size(older)), keep_one=True)
    if _size(newest) > room:
        newest = []
    kept = _squeeze(older, room - _size(newest))
    split = max(len(kept) - len(after[:-1]), 0)
    messages = _flat([*kept[:split], *asked, *kept[split:], *newest])
    if count := sum(map(len, [*before, instruction, *after])) - len(messages):
        messages.insert(0, Message("note", _LEFT_OUT.format(count=count)))
    return messages


def _squeeze(steps: Sequence[Step], room: int, *, keep_one: bool = False) -> list[Step]:
    """Leave out the oldest steps only if shortening is not enough, and shorten the longest texts first."""
    lengths = [[length for passage in step for length in _lengths(passage.message)] for step in steps]
    first, least = len(steps), 0
    while first and (least := least + sum(min(length, _SHORTEST) for length in lengths[first - 1])) <= room:
        first -= 1
    first = 0 if keep_one else first
    kept = [length for step in lengths[first:] for length in step]
    caps = range(_SHORTEST, max([_SHORTEST, *kept]) + 1)
    fitting = bisect_right(caps, room, key=lambda cap: sum(min(length, cap) for length in kept))
    return [[_shortened(passage, caps[max(fitting - 1, 0)]) for passage in step] for step in steps[first:]]


def _shortened(passage: Passage, cap: int) -> Passage:
    message, reference = passage.message, passage.reference
    text = message.text
    if len(text) > cap:
        offset = max(cap - len(_how_to_reread(reference, len(text))), 0)
        text = text[:offset] + _how_to_reread(reference, offset)
    placeholder = {"shortened": f"Too long to show. recall_read rereads it as {reference}"}
    calls = (replace(call, arguments=placeholder) if _length(call.arguments) > cap else call for call in message.calls)
    return Passage(replace(message, text=text, calls=tuple(calls)), reference)


def _how_to_reread(reference: str, offset: int) -> str:
    return f'\n[Shortened. Read on with recall_read(reference="{reference}", offset={offset}).]'


def _length(arguments: dict[str, Any]) -> int:
    return len(json.dumps(arguments, ensure_ascii=False))


def _lengths(message: Message) -> list[int]:
    return [len(message.text), *(_length(call.arguments) for call in message.calls)]


def _size(steps: Sequence[Step]) -> int:
    return sum(sum(_lengths(message)) for message in _flat(steps))


def _flat(steps: Sequence[Step]) -> list[Message]:
    return [passage.message for step in steps for passage in step]
