"""The active context: what one Executor's model reads for its next turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from duale_tui.harness.attachments import image_type
from duale_tui.harness.history import MAIN_WORK, History, Stretch
from duale_tui.harness.limits import MAX_IMAGES
from duale_tui.harness.models.model import Image, Message
from duale_tui.harness.site import Site
from duale_tui.harness.storable import clipped
from duale_tui.harness.tools.todo import current_list
from duale_tui.harness.tools.tool import AttachedFile
from duale_tui.harness.work.budget import Passage, Step, fit
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.storage.database import storage_faults

STATUS_UNKNOWN = (
    "Status unknown: this call had not reported when this Task branched off. It may have taken effect, or may yet. "
    "Find out with a Tool what happened before you build on it or repeat it."
)


class Context:
    def __init__(self, site: Site, history: History, characters: int) -> None:
        self._site, self._history = site, history
        self.characters = characters
        self._loaded: dict[AttachedFile, Image] = {}

    def documents(self) -> list[AttachedFile]:
        return [file for file in self._attached() if not image_type(file.path)]

    def withheld_images(self) -> str | None:
        """Return a sentence that names the images that the model may not see, if there are any."""
        shown = self._shown_images()
        names = ", ".join(file.document for file in self._attached() if image_type(file.path) and file not in shown)
        cause = f"Grants deny them, or only the latest {MAX_IMAGES} fit"
        return f"These images are not shown to the model ({cause}): {names}" if names else None

    async def messages(self, executor: str, closing: Sequence[Message] = ()) -> list[Message]:
        """Return the Executor's history, followed by `closing`. Delegated work starts from its objective alone."""
        main = executor == MAIN_WORK
        *inherited, own = self._history.retained(self._site.clock.now()) if main else [self._history.own]
        images = await self._images()
        notes = [Message("note", withheld)] if (withheld := self.withheld_images()) else []
        before = [step for stretch in inherited for step in self._steps(stretch, executor, images)]
        instruction, *after = self._steps(own, executor, images)
        todo = await current_list(self._site.database, [*inherited, own], executor)
        items = clipped(todo.text, self.characters // 4) if todo else ""
        reminder = Message("note", f"The to-do list now stands as follows.\n{items}")
        reserved = [*notes, *closing, *([reminder] if todo else [])]
        budget = self.characters - sum(len(message.text) for message in reserved)
        messages = fit(before, instruction, after, budget)
        asked = max(place for place, message in enumerate(messages) if message.role == "instruction")
        if todo and not any(message.call_id == todo.call_id for message in messages[asked:]):
            notes.append(reminder)
        return [*messages[:asked], *notes, *messages[asked:], *closing]

    def _steps(self, stretch: Stretch, executor: str, images: dict[AttachedFile, Image]) -> Iterator[Step]:
        entries = [(reference, entry) for reference, entry in stretch.referenced() if entry.executor == executor]
        results = {
            entry.call_id: Passage(Message("result", entry.text, (), entry.call_id, entry.outcome), reference)
            for reference, entry in entries
            if entry.role == "result"
        }
        unknown = Message("result", STATUS_UNKNOWN, outcome=ToolCallOutcome.UNKNOWN)
        for reference, entry in entries:
            if entry.role == "instruction":
                own_files = [self._site.attachments.file(stretch.task_id, name) for name in entry.attachments]
                files = own_files if executor == MAIN_WORK else self._attached()
                shown = tuple(images[file] for file in files if file in images)
                documents = tuple(file.document for file in files if not image_type(file.path))
                yield [Passage(Message("instruction", entry.text, images=shown, attachments=documents), reference)]
            elif entry.role == "reply":
                # The parent may still get a missing result, so the branch can assume neither success nor failure.
                answers = (
                    results.get(call.call_id) or Passage(replace(unknown, call_id=call.call_id), reference)
                    for call in entry.calls
                )
                yield [Passage(Message("reply", entry.text, entry.calls, provider=entry.provider), reference), *answers]

    def _attached(self) -> list[AttachedFile]:
        """Oldest first. A file replaces an inherited one of the same name."""
        latest: dict[str, AttachedFile] = {}
        for stretch in self._history.retained(self._site.clock.now()):
            for name in stretch.entries[0].attachments:
                latest.pop(name, None)
                latest[name] = self._site.attachments.file(stretch.task_id, name)
        return list(latest.values())

    def _shown_images(self) -> dict[AttachedFile, str]:
        """Return the images that the model may see at present, with their media types."""
        images = ((file, media_type) for file in self._attached() if (media_type := image_type(file.path)))
        return dict([image for image in images if self._site.library.permits(image[0].document)][-MAX_IMAGES:])

    async def _images(self) -> dict[AttachedFile, Image]:
        shown = self._shown_images()
        for file in shown.keys() - self._loaded:
            self._loaded[file] = await self._site.compute(partial(_load, file, shown[file]))
        return {file: self._loaded[file] for file in shown}


def _load(file: AttachedFile, media_type: str) -> Image:
    with storage_faults(file.path):
        return Image(file.document, media_type, file.path.read_bytes())
