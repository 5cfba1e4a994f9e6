"""The active context: what one Executor's model reads for its next turn.

History that does not fit is shortened or left out here. It stays on record, where Recall can reread it.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from duale_tui.harness.attachments import IMAGE_KINDS, UNSUPPORTED_IMAGE
from duale_tui.harness.history import MAIN_WORK, History, HistoryEntry, HistorySegment
from duale_tui.harness.limits import MAX_IMAGES, clipped
from duale_tui.harness.models.model import Image, Message
from duale_tui.harness.recording import TaskLog
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.tools.todo import current_list
from duale_tui.harness.tools.tool import AttachedFile, Guidance
from duale_tui.sdk.events import ToolCallOutcome, ToolResultShortened
from duale_tui.sdk.replies import ReplyInput, read_reply
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.database import storage_faults

STATUS_UNKNOWN = (
    "Status unknown: this call had not reported when this Task branched off. It may have taken effect, or may yet. "
    "Find out with a Tool what happened before you build on it or repeat it."
)
_SHORTEST = 320
"""Below this, a message would be little but the line that says how to reread it."""
_SHORTENED = "\n[Shortened. "
_LEFT_OUT = "{count} earlier messages were left out to fit the context. recall_search finds them again."


@dataclass(frozen=True, slots=True)
class ReferencedMessage:
    message: Message
    reference: str


Step: TypeAlias = Sequence[ReferencedMessage]
"""What is kept or left out together: an instruction, or a reply with its results."""


class Context:
    def __init__(self, resources: HarnessResources, log: TaskLog, history: History) -> None:
        self._resources, self._log, self._history = resources, log, history
        self.characters = 0
        """How much text a turn's messages may hold. It is set before each turn."""
        self.guidance: Sequence[Guidance] = ()
        self.has_todo = True
        """False if a user's Tool has taken the name."""
        self._files: dict[TaskId, list[AttachedFile]] = {}
        self._image_types: dict[AttachedFile, str] = {}
        self._loaded: dict[AttachedFile, Image] = {}
        self._characters_shown: dict[str, int] = {}
        """For each call whose result was shortened, as last reported."""

    async def identify_images(self) -> None:
        """Call this first: it finds the attachments, and which of them are images."""
        segments = self._history.retained(self._resources.clock.now())
        for segment in segments:
            names = segment.entries[0].attachments
            self._files[segment.task_id] = await self._resources.attachments.files(segment.task_id, names)
        files = [file for segment in segments for file in self._files_of(segment)]
        self._image_types = await self._resources.attachments.image_types(files)

    def whole_size(self) -> int:
        """Return how many characters the history has before any shortening."""
        segments = self._history.retained(self._resources.clock.now())
        return sum(len(entry.full_text) for segment in segments for entry in segment.entries)

    def documents(self) -> list[AttachedFile]:
        return [file for file in self._attached() if file not in self._image_types]

    def holds_documents(self) -> bool:
        """Whether the model may have seen the user's documents: attached, retrieved or recalled."""
        segments = self._history.retained(self._resources.clock.now())
        entries = (entry for segment in segments for entry in segment.entries)
        return any(entry.attachments or entry.sources or _quotes_documents(entry) for entry in entries)

    def withheld_images(self) -> str | None:
        """Return a sentence that names the images that the model may not see, if there are any."""
        shown = self._shown_images()
        withheld = [file for file in self._attached() if file in self._image_types and file not in shown]
        cause = f"Grants deny them, or only the latest {MAX_IMAGES} fit"
        if any(self._image_types[file] == UNSUPPORTED_IMAGE for file in withheld):
            cause = f"they are not {IMAGE_KINDS}, {cause}"
        names = ", ".join(file.document for file in withheld)
        return f"These images are not shown to the model ({cause}): {names}" if names else None

    async def messages(self, executor: str, closing: Sequence[Message] = ()) -> list[Message]:
        """Return the Executor's history, followed by `closing`. Delegated work starts from its objective alone."""
        main = executor == MAIN_WORK
        *inherited, own = self._history.retained(self._resources.clock.now()) if main else [self._history.own]
        images = await self._images()
        notes = [Message("note", withheld)] if (withheld := self.withheld_images()) else []
        for guidance in self.guidance:
            notes.append(Message("note", guidance.as_note(self.characters // 5 // len(self.guidance))))
        before = [step for segment in inherited for step in self._steps(segment, executor, images)]
        instruction, *after = self._steps(own, executor, images)
        todo = await current_list(self._resources.database, [*inherited, own], executor) if self.has_todo else None
        items = clipped(todo.text, self.characters // 4) if todo else ""
        reminder = Message("note", f"The to-do list now stands as follows.\n{items}")
        reserved = [*notes, *closing, *([reminder] if todo else [])]
        # A server reads the reasoning that it asked to have back, and that cannot be shortened.
        returned = min(sum(_provider_length(message) for message in _flat([*before, *after])), self.characters // 3)
        budget = self.characters - returned - sum(len(message.text) for message in reserved)
        messages = fit(before, instruction, after, budget)
        self._report_shortening(_flat(after), messages)
        asked = max(place for place, message in enumerate(messages) if message.role == "instruction")
        if todo and not any(message.call_id == todo.call_id for message in messages[asked:]):
            notes.append(reminder)
        return [*messages[:asked], *notes, *messages[asked:], *closing]

    def _report_shortening(self, whole: Sequence[Message], fitted: Sequence[Message]) -> None:
        texts = {message.call_id: message.text for message in fitted}
        for result in whole:
            if (call_id := result.call_id) is None:
                continue
            text = texts.get(call_id, "")
            shown = len(text) if text == result.text else max(text.rfind(_SHORTENED), 0)
            if shown != self._characters_shown.get(call_id, len(result.text)):
                self._characters_shown[call_id] = shown
                now = self._resources.clock.now()
                self._log.emit(ToolResultShortened(timestamp=now, span_id=call_id, characters_shown=shown))

    def _steps(self, segment: HistorySegment, executor: str, images: dict[AttachedFile, Image]) -> Iterator[Step]:
        entries = [(reference, entry) for reference, entry in segment.referenced() if entry.executor == executor]
        results = {
            entry.call_id: ReferencedMessage(Message("result", entry.text, (), entry.call_id, entry.outcome), reference)
            for reference, entry in entries
            if entry.role == "result"
        }
        unknown = Message("result", STATUS_UNKNOWN, outcome=ToolCallOutcome.UNKNOWN)
        for reference, entry in entries:
            if entry.role == "instruction":
                files = self._files_of(segment) if executor == MAIN_WORK else self._attached()
                shown = tuple(images[file] for file in files if file in images)
                documents = tuple(file.document for file in files if file not in self._image_types)
                instruction = Message("instruction", entry.text, images=shown, attachments=documents, cell=entry.cell)
                yield [ReferencedMessage(each, reference) for each in (instruction, *self._descriptions(files))]
            elif entry.role == "reply":
                # The parent may still get a missing result, so the branch can assume neither success nor failure.
                answers = (
                    results.get(call.call_id) or ReferencedMessage(replace(unknown, call_id=call.call_id), reference)
                    for call in entry.calls
                )
                yield [
                    ReferencedMessage(Message("reply", entry.text, entry.calls, provider=entry.provider), reference),
                    *answers,
                ]

    def _descriptions(self, files: Sequence[AttachedFile]) -> Iterator[Message]:
        resources = self._resources
        for segment in self._history.retained(resources.clock.now()):
            asked = segment.entries[0]
            for name, file in zip(asked.attachments, self._files_of(segment), strict=True):
                description = asked.descriptions.get(name)
                if description and file in files and resources.library.permits(file.document):
                    yield Message("note", f"The user describes {file.document} as: {description}")

    def _files_of(self, segment: HistorySegment) -> list[AttachedFile]:
        return self._files[segment.task_id]

    def _attached(self) -> list[AttachedFile]:
        """Oldest first. A file replaces an inherited one of the same name."""
        latest: dict[str, AttachedFile] = {}
        for segment in self._history.retained(self._resources.clock.now()):
            for file in self._files_of(segment):
                latest.pop(file.document, None)
                latest[file.document] = file
        return list(latest.values())

    def _shown_images(self) -> dict[AttachedFile, str]:
        """Return the images that the model may see at present, with their media types."""
        usable = [file for file in self._attached() if self._image_types.get(file) not in (None, UNSUPPORTED_IMAGE)]
        permitted = [file for file in usable if self._resources.library.permits(file.document)]
        return {file: self._image_types[file] for file in permitted[-MAX_IMAGES:]}

    async def _images(self) -> dict[AttachedFile, Image]:
        shown = self._shown_images()
        for file in shown.keys() - self._loaded:
            self._loaded[file] = await self._resources.compute(partial(_load, file, shown[file]))
        return {file: self._loaded[file] for file in shown}


def _quotes_documents(entry: HistoryEntry) -> bool:
    """These Tools name no sources."""
    return entry.outcome is ToolCallOutcome.SUCCEEDED and entry.tool in ("data_query", "recall_search", "recall_read")


def _load(file: AttachedFile, media_type: str) -> Image:
    with storage_faults(file.path):
        return Image(file.document, media_type, file.path.read_bytes())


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
    lengths = [[length for item in step for length in _lengths(item.message)] for step in steps]
    first, least = len(steps), 0
    while first and (least := least + sum(min(length, _SHORTEST) for length in lengths[first - 1])) <= room:
        first -= 1
    first = 0 if keep_one else first
    kept = [length for step in lengths[first:] for length in step]
    caps = list(_caps(max([_SHORTEST, *kept])))
    fitting = bisect_right(caps, room, key=lambda cap: sum(min(length, cap) for length in kept))
    return [[_shortened(item, caps[max(fitting - 1, 0)]) for item in step] for step in steps[first:]]


def _caps(longest: int) -> Iterator[int]:
    """Yield the lengths that texts may be cut to. There are few, so a cut text stays the same for several turns.

    A server can then reuse its cache of the prompt, and the store keeps few versions of a message.
    """
    cap = _SHORTEST
    while cap < longest:
        yield cap
        cap += cap // 10
    yield longest


def _shortened(item: ReferencedMessage, cap: int) -> ReferencedMessage:
    message, reference = item.message, item.reference
    text = message.text
    if len(text) > cap:
        text = _cut_instruction(text, reference, cap) if message.role == "instruction" else _cut(text, reference, cap)
    placeholder = {"shortened": f"Too long to show. recall_read rereads it as {reference}"}
    calls = (replace(call, arguments=placeholder) if _length(call.arguments) > cap else call for call in message.calls)
    return ReferencedMessage(replace(message, text=text, calls=tuple(calls)), reference)


def _cut(text: str, reference: str, cap: int, start: int = 0) -> str:
    """`start` is where `text` begins in the entry that `reference` names."""
    if len(text) <= cap:
        return text
    kept = max(cap - len(_how_to_reread(reference, start + len(text))), 0)
    return text[:kept] + _how_to_reread(reference, start + kept)


def _cut_instruction(text: str, reference: str, cap: int) -> str:
    """In a reply, the user's words come last. They are cut only when the carried answer is all gone."""
    words, answer = read_reply(text)
    if answer is None:
        return _cut(text, reference, cap)
    room = cap - (len(text) - len(answer))
    if room < len(_how_to_reread(reference, len(text))):
        return _cut(words, reference, cap, len(text) - len(words))
    start = text.index(">\n") + 2
    return ReplyInput(words, _cut(answer, reference, room, start)).instruction


def _provider_length(message: Message) -> int:
    return _length(message.provider.fields) if message.provider else 0


def _how_to_reread(reference: str, offset: int) -> str:
    return f'{_SHORTENED}Read on with recall_read(reference="{reference}", offset={offset}).]'


def _length(arguments: dict[str, Any]) -> int:
    return len(json.dumps(arguments, ensure_ascii=False))


def _lengths(message: Message) -> list[int]:
    return [len(message.text), *(_length(call.arguments) for call in message.calls)]


def _size(steps: Sequence[Step]) -> int:
    return sum(sum(_lengths(message)) for message in _flat(steps))


def _flat(steps: Sequence[Step]) -> list[Message]:
    return [item.message for step in steps for item in step]
