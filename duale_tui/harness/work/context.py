"""The active context: what one Executor's model reads for its next turn.

It is built afresh for each turn from the history: each Task's material, then its instruction, then its replies with
their results. Notes from the harness go just before the last instruction. `fitting.py` shortens what does not fit, and
the user is told of that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from duale_tui.harness.attachments import IMAGE_KINDS, UNSUPPORTED_IMAGE
from duale_tui.harness.history import MAIN_WORK, History, HistoryEntry, HistorySegment
from duale_tui.harness.limits import MAX_IMAGES, clipped
from duale_tui.harness.models.model import IMAGE_TOKENS, Image, Message, json_tokens
from duale_tui.harness.recording import TaskLog
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.tools.todo import current_list
from duale_tui.harness.tools.tool import Guidance
from duale_tui.harness.work.fitting import ContextItem, Fitted, Step, fit
from duale_tui.library.library import AttachedFile
from duale_tui.sdk.events import Source, ToolCallOutcome, ToolResultShortened
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.database import storage_faults
from duale_tui.text.tokens import characters_within

STATUS_UNKNOWN = (
    "Status unknown: this call had not reported when this Task branched off. It may have taken effect, or may yet. "
    "Find out with a Tool what happened before you build on it or repeat it."
)
WORK_LEFT_OUT = "Some Tool Results, material or earlier answers were shortened or left out, to fit the model's context."
WORDS_LEFT_OUT = (
    "Some of your earlier instructions were shortened or left out, to fit the model's context. "
    "Repeat any that still hold."
)


class Context:
    def __init__(self, resources: HarnessResources, log: TaskLog, history: History) -> None:
        self._resources, self._log, self._history = resources, log, history
        self.room = 0
        """How many tokens a turn's messages may hold. It is set before each turn."""
        self.note: Message | None = None
        """For the main work."""
        self.has_recall = True
        self.guidance: Sequence[Guidance] = ()
        self.has_todo = True
        """False if a user's Tool has taken the name."""
        self._files: dict[TaskId, list[AttachedFile]] = {}
        self._image_types: dict[AttachedFile, str] = {}
        self._only_images: set[AttachedFile] = set()
        """Those without text. A scan is a document too, so that it can be searched and its quotations checked."""
        self._image_refusal: str | None = None
        self._characters_shown: dict[str, int] = {}
        """For each call whose result was shortened, as last reported."""

    async def identify_images(self) -> None:
        """Call this first: it finds the attachments, and which of them are images."""
        for segment in self._segments():
            names = segment.entries[0].attachments
            self._files[segment.task_id] = await self._resources.attachments.files(segment.task_id, names)
        files = [file for files in self._files.values() for file in files]
        self._image_types = await self._resources.attachments.image_types(files)
        self._only_images = set(self._image_types)
        if self._image_types:
            self._only_images -= await self._resources.library.with_text(list(self._image_types))

    def instruction_tokens(self) -> int:
        return _instruction(self._history.own.entries[0]).tokens + IMAGE_TOKENS * len(self._shown_images())

    def entries(self) -> list[HistoryEntry]:
        """Return all that this Task and its ancestors have on record."""
        return [entry for segment in self._segments() for entry in segment.entries]

    def holds_material(self, text: str) -> bool:
        return any(entry.role == "material" and entry.text == text for entry in self.entries())

    def sources(self) -> list[Source]:
        """Return each passage that the chain has retrieved and the Grants still allow, oldest first."""
        distinct = {source.stretch: source for entry in self.entries() for source in entry.sources}
        return [source for source in distinct.values() if self._resources.library.permits(source.document)]

    def inherits_search_for(self, question: str) -> bool:
        """Whether this is a branch that resumes its parent's instruction, and so has the result of its first search."""
        *inherited, own = self._segments()
        entries = inherited[-1].entries if inherited and not own.entries[0].attachments else ()
        searches = {
            call.call_id
            for entry in entries
            for call in entry.calls
            if call.by_application and f"{call.arguments.get('query')}\n".startswith(f"{question}\n")
        }
        return any(entry.call_id in searches and entry.outcome is ToolCallOutcome.SUCCEEDED for entry in entries)

    def documents(self) -> list[AttachedFile]:
        return [file for file in self._attached() if file not in self._only_images]

    def images_shown(self) -> dict[str, bool]:
        """Return whether the model is shown each attached image."""
        shown = self._shown_images()
        return {file.document: file in shown for file in self._attached() if file in self._image_types}

    def withhold_images(self, refusal: str) -> None:
        """Show no image from now on, since the server has refused one."""
        self._image_refusal = refusal

    async def messages(self, executor: str, closing: Sequence[Message] = ()) -> tuple[list[Message], list[Source]]:
        """Return the Executor's history followed by `closing`, and the stretches of documents that it holds.

        Delegated work starts from its objective alone.
        """
        is_main = executor == MAIN_WORK
        *inherited, own = self._segments() if is_main else [self._history.own]
        shown = self._shown_images().items()
        images = {file: await self._resources.compute(partial(_load, file, kind)) for file, kind in shown}
        before = [
            step
            for segment in inherited
            for step in [*self._material(segment, executor), *self._steps(segment, executor, images)]
        ]
        instruction, *after = self._steps(own, executor, images)
        notes = self._notes(is_main)
        todo = await current_list(self._resources.database, [*inherited, own], executor) if self.has_todo else None
        reminders = [self._reminder(todo.text)] if todo else []
        room = self.room - sum(message.tokens for message in [*notes, *reminders, *closing])
        # A server reads the reasoning that it asked to have back, and that cannot be shortened.
        room -= min(_provider_tokens([*before, *after]), self.room // 3)
        fitted = fit(before, self._material(own, executor), instruction, after, room)
        self._report_shortening(after, fitted)
        messages = [item.message for item in fitted.items]
        asked = max(place for place, message in enumerate(messages) if message.role == "instruction")
        if todo and not any(message.call_id == todo.call_id for message in messages[asked:]):
            notes += reminders
        sources = [source for item in fitted.items for source in _sources_shown(item)]
        return [*messages[:asked], *notes, *messages[asked:], *closing], sources

    def _notes(self, is_main: bool) -> list[Message]:
        notes = []
        withheld = self._withheld_images()
        if withheld:
            self._log.notify(withheld)
            notes.append(Message("note", withheld))
        for guidance in self.guidance:
            share = self.room // 5 // len(self.guidance)
            notes.append(Message("note", guidance.as_note(characters_within(guidance.text, share))))
        if is_main and self.note:
            notes.append(self.note)
        return notes

    def _reminder(self, items: str) -> Message:
        items = clipped(items, characters_within(items, self.room // 4))
        return Message("note", f"The to-do list now stands as follows.\n{items}")

    def _withheld_images(self) -> str | None:
        """Return a sentence that names the images that the model may not see, if there are any."""
        shown = self._shown_images()
        withheld = [file for file in self._attached() if file in self._image_types and file not in shown]
        names = ", ".join(file.document for file in withheld)
        if not names:
            return None
        if self._image_refusal:
            return f"The server refused an image, so the model is not shown {names}. {self._image_refusal}"
        cause = f"Grants deny them, or only the latest {self._image_limit()} fit"
        if any(self._image_types[file] == UNSUPPORTED_IMAGE for file in withheld):
            cause = f"they are not {IMAGE_KINDS}, {cause}"
        return f"These images are not shown to the model ({cause}): {names}"

    def _report_shortening(self, own_work: Sequence[Step], fitted: Fitted) -> None:
        if fitted.lacks_words:
            self._log.notify(WORDS_LEFT_OUT)
        if fitted.lacks_work:
            self._log.notify(WORK_LEFT_OUT)
        cut = {item.message.call_id: item.characters_cut for item in fitted.items}
        for result in (item.message for step in own_work for item in step):
            call_id = result.call_id
            if call_id is None:
                continue
            length = len(result.text)
            shown = length - cut.get(call_id, length)
            if shown != self._characters_shown.get(call_id, length):
                self._characters_shown[call_id] = shown
                now = self._resources.clock.now()
                self._log.emit(ToolResultShortened(timestamp=now, span_id=call_id, characters_shown=shown))

    def _segments(self) -> list[HistorySegment]:
        """An ancestor's history may expire while this Task runs."""
        return self._history.retained(self._resources.clock.now())

    def _referenced(self, segment: HistorySegment, executor: str) -> list[tuple[str | None, HistoryEntry]]:
        return [
            (reference if self.has_recall else None, entry)
            for reference, entry in segment.referenced()
            if entry.executor == executor
        ]

    def _material(self, segment: HistorySegment, executor: str) -> list[Step]:
        permits = self._resources.library.permits
        return [
            [ContextItem(Message("material", entry.text), reference, entry.sources)]
            for reference, entry in self._referenced(segment, executor)
            if entry.role == "material" and all(permits(source.document) for source in entry.sources)
        ]

    def _steps(self, segment: HistorySegment, executor: str, images: dict[AttachedFile, Image]) -> Iterator[Step]:
        entries = self._referenced(segment, executor)
        results = {
            entry.call_id: ContextItem(
                Message("result", entry.text, (), entry.call_id, entry.outcome), reference, entry.sources
            )
            for reference, entry in entries
            if entry.role == "result"
        }
        unknown = Message("result", STATUS_UNKNOWN, outcome=ToolCallOutcome.UNKNOWN)
        for reference, entry in entries:
            if entry.role == "instruction":
                files = self._files[segment.task_id] if executor == MAIN_WORK else self._attached()
                shown = tuple(images[file] for file in files if file in images)
                documents = tuple(file.document for file in files if file not in self._only_images)
                instruction = replace(_instruction(entry), images=shown, attachments=documents)
                yield [ContextItem(each, reference) for each in (instruction, *self._descriptions(files))]
            elif entry.role == "reply":
                reply = ContextItem(Message("reply", entry.text, entry.calls, provider=entry.provider), reference)
                # The parent may still get a missing result, so the branch can assume neither success nor failure.
                answers = (
                    results.get(call.call_id) or ContextItem(replace(unknown, call_id=call.call_id), reference)
                    for call in entry.calls
                )
                yield [reply, *answers]

    def _descriptions(self, files: Sequence[AttachedFile]) -> Iterator[Message]:
        for segment in self._segments():
            asked = segment.entries[0]
            for name, file in zip(asked.attachments, self._files[segment.task_id], strict=True):
                description = asked.descriptions.get(name)
                if description and file in files and self._resources.library.permits(file.document):
                    yield Message("note", f"The user describes {file.document} as: {description}")

    def _attached(self) -> list[AttachedFile]:
        """Oldest first. A file replaces an inherited one of the same name."""
        latest: dict[str, AttachedFile] = {}
        for segment in self._segments():
            for file in self._files[segment.task_id]:
                latest.pop(file.document, None)
                latest[file.document] = file
        return list(latest.values())

    def _shown_images(self) -> dict[AttachedFile, str]:
        """Return the images that the model may see at present, with their media types."""
        usable = [file for file in self._attached() if self._image_types.get(file) not in (None, UNSUPPORTED_IMAGE)]
        permitted = [file for file in usable if self._resources.library.permits(file.document)]
        latest = [] if self._image_refusal else permitted[-self._image_limit() :]
        return {file: self._image_types[file] for file in latest}

    def _image_limit(self) -> int:
        """Images cannot be shortened, so they get at most two thirds of the room. One is always tried."""
        return min(max(self.room * 2 // 3 // IMAGE_TOKENS, 1), MAX_IMAGES)


def _instruction(entry: HistoryEntry) -> Message:
    return Message("instruction", entry.text, cell=entry.cell, replies_to=entry.replies_to)


def _load(file: AttachedFile, media_type: str) -> Image:
    with storage_faults(file.path):
        return Image(file.document, media_type, file.path.read_bytes())


def _provider_tokens(steps: Sequence[Step]) -> int:
    providers = (item.message.provider for step in steps for item in step)
    return sum(json_tokens(provider.fields) for provider in providers if provider)


def _sources_shown(item: ContextItem) -> Sequence[Source]:
    """Of a shortened text with several sources, it is not known which are left, so none counts."""
    if not item.characters_cut:
        return item.sources
    if len(item.sources) != 1:
        return ()
    (source,) = item.sources
    return [source.model_copy(update={"end": max(source.end - item.characters_cut, source.start)})]
