"""Fitting a history into a model's context.

A history is a list of steps, each kept or left out whole: an instruction, some material, or a reply with its results.
When they do not all fit, they claim the room in this order:

1. The instruction to answer. Its words are never cut. If they alone are too many, the model's turn fails and says so.
2. The user's earlier words, since any of them may be a rule that still holds. They leave a little for the next.
3. What is in hand: the material for this instruction, the answer that it replies to, and the latest step.
4. All older work.

Within each of these, the longest texts are shortened first. The oldest steps are left out only if that is not enough.
Nothing is lost by it: the history stays on record, and a shortened text says how to reread it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from duale_tui.harness.history import BEFORE_CARRIED_ANSWER
from duale_tui.harness.models.model import Message, json_tokens
from duale_tui.sdk.events import Source
from duale_tui.sdk.replies import reply_instruction
from duale_tui.text.tokens import characters_within, estimate_tokens

_MIN_CAP = 120
"""Below this many tokens, a text would be little but the line that says how to reread it."""
_LEFT_OUT = Message("note", "Some earlier messages were left out to fit the context.")
_AROUND_AN_ANSWER = estimate_tokens(reply_instruction("", ""))


@dataclass(frozen=True, slots=True)
class ContextItem:
    message: Message
    reference: str | None = None
    """By which Recall rereads it. None if the model has no Recall."""
    sources: Sequence[Source] = ()
    """The stretches of documents that its whole text holds."""
    offset: int = 0
    """Where its text begins in the entry that `reference` names."""
    characters_cut: int = 0
    wrapping: int = 0
    """The tokens that will be put round it."""


Step: TypeAlias = Sequence[ContextItem]


class Fitted(NamedTuple):
    items: list[ContextItem]
    lacks_work: bool = False
    """Whether any Tool Result, material or answer was shortened or left out."""
    lacks_words: bool = False
    """Whether any of the user's earlier words were."""


class _Claim(Enum):
    ASKED = auto()
    EARLIER_WORDS = auto()
    IN_HAND = auto()
    OLDER_WORK = auto()


class _Entry(NamedTuple):
    step: Step
    claim: _Claim
    is_carried_answer: bool = False
    """Whether it is the answer that the next entry replies to. The two are sent as one message."""


def fit(
    before: Sequence[Step], material: Sequence[Step], instruction: Step, after: Sequence[Step], room: int
) -> Fitted:
    """Return the steps in this order, within `room` tokens unless the instruction alone is more."""
    steps = [*before, *material, instruction, *after]
    if _tokens(steps) <= room:
        return Fitted([item for step in steps for item in step])
    entries = [entry for step in before for entry in _apart(step, _Claim.EARLIER_WORDS, _Claim.OLDER_WORK)]
    entries += [_Entry(step, _Claim.IN_HAND) for step in material]
    entries += _apart(instruction, _Claim.ASKED, _Claim.IN_HAND)
    entries += [_Entry(step, _Claim.OLDER_WORK) for step in after[:-1]]
    entries += [_Entry(step, _Claim.IN_HAND) for step in after[-1:]]
    claims = {claim: [entry.step for entry in entries if entry.claim is claim] for claim in _Claim}
    kept = _share_out(claims, room - _LEFT_OUT.tokens)
    in_order = {claim: iter(steps) for claim, steps in kept.items()}
    items = list(_together([entry._replace(step=next(in_order[entry.claim])) for entry in entries]))
    if any(not step for steps in kept.values() for step in steps):
        items.insert(0, ContextItem(_LEFT_OUT))
    changed = {claim for claim in _Claim if [*map(list, kept[claim])] != [*map(list, claims[claim])]}
    return Fitted(items, bool(changed - {_Claim.EARLIER_WORDS}), _Claim.EARLIER_WORDS in changed)


def _apart(step: Step, words_claim: _Claim, work_claim: _Claim) -> list[_Entry]:
    """A reply's instruction holds both the user's words and the answer that they reply to."""
    first, *rest = step
    if first.message.role != "instruction":
        return [_Entry(step, work_claim)]
    answer = first.message.replies_to
    if answer is None:
        return [_Entry(step, words_claim)]
    offset = len(first.message.text) + len(BEFORE_CARRIED_ANSWER)
    carried = ContextItem(Message("material", answer), first.reference, offset=offset, wrapping=_AROUND_AN_ANSWER)
    own = replace(first, message=replace(first.message, replies_to=None))
    return [_Entry([carried], work_claim, is_carried_answer=True), _Entry([own, *rest], words_claim)]


def _together(entries: Sequence[_Entry]) -> Iterator[ContextItem]:
    for previous, entry in zip([None, *entries], entries, strict=False):
        if entry.is_carried_answer or not entry.step:
            continue
        first, *rest = entry.step
        if previous and previous.is_carried_answer and previous.step:
            first = replace(first, message=replace(first.message, replies_to=previous.step[0].message.text))
        yield from (first, *rest)


def _share_out(claims: dict[_Claim, list[Step]], room: int) -> dict[_Claim, list[Step]]:
    """Return what is kept of each step. One that is left out is empty."""
    in_hand, older = claims[_Claim.IN_HAND], claims[_Claim.OLDER_WORK]
    room -= _tokens(claims[_Claim.ASKED])
    words = _squeezed(claims[_Claim.EARLIER_WORDS], room - min(_tokens(in_hand), room // 3))
    room -= _tokens(words)
    for_older = min(_tokens(older), room // 3, max(room - _least(in_hand), 0))
    in_hand = _squeezed(in_hand, room - for_older)
    room -= _tokens(in_hand)
    return claims | {_Claim.EARLIER_WORDS: words, _Claim.IN_HAND: in_hand, _Claim.OLDER_WORK: _squeezed(older, room)}


def _squeezed(steps: Sequence[Step], room: int) -> list[Step]:
    first, least = len(steps), 0
    while first and least + _least(steps[first - 1 : first]) <= room:
        first -= 1
        least += _least(steps[first : first + 1])
    kept = steps[first:]
    sizes = [size for step in kept for item in step for size in _sizes(item.message)]
    room_for_sizes = room - (_tokens(kept) - sum(sizes))
    caps = list(_caps(max([_MIN_CAP, *sizes])))
    fitting = bisect_right(caps, room_for_sizes, key=lambda cap: sum(min(size, cap) for size in sizes))
    cap = caps[max(fitting - 1, 0)]
    left_out: list[Step] = [[] for _ in range(first)]
    return [*left_out, *([_shortened(item, cap) for item in step] for step in kept)]


def _caps(longest: int) -> Iterator[int]:
    """Yield the sizes that texts may be cut to. There are few, so a cut text stays the same for several turns.

    A server can then reuse its cache of the prompt, and the store keeps few versions of a message.
    """
    cap = _MIN_CAP
    while cap < longest:
        yield cap
        cap += cap // 10
    yield longest


def _shortened(item: ContextItem, cap: int) -> ContextItem:
    message = item.message
    placeholder = {
        "shortened": f"Too long to show. recall_read rereads it as {item.reference}" if item.reference else ""
    }
    calls = [
        replace(call, arguments=placeholder) if json_tokens(call.arguments) > cap else call for call in message.calls
    ]
    message = replace(message, calls=tuple(calls))
    text = message.text
    if estimate_tokens(text) <= cap:
        return replace(item, message=message)
    kept = characters_within(text, cap - estimate_tokens(_how_to_reread(item, len(text))))
    message = replace(message, text=text[:kept] + _how_to_reread(item, kept))
    return replace(item, message=message, characters_cut=len(text) - kept)


def _how_to_reread(item: ContextItem, kept: int) -> str:
    if item.reference is None:
        return "\n[Shortened.]"
    return f'\n[Shortened. Read on with recall_read(reference="{item.reference}", offset={item.offset + kept}).]'


def _sizes(message: Message) -> list[int]:
    """Return the tokens of each part of a message that can be shortened."""
    return [estimate_tokens(message.text), *(json_tokens(call.arguments) for call in message.calls)]


def _least(steps: Sequence[Step]) -> int:
    """Return the tokens that these take when they are as short as they can be made."""
    spare = (max(size - _MIN_CAP, 0) for step in steps for item in step for size in _sizes(item.message))
    return _tokens(steps) - sum(spare)


def _tokens(steps: Sequence[Step]) -> int:
    return sum(item.message.tokens + item.wrapping for step in steps for item in step)
