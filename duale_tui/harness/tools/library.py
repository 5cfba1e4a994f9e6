"""The Library as the harness uses it: its Tools, a description for the prompt, and the check of quotations."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from duale_tui.documents.passages import DocumentText, Passage
from duale_tui.documents.quotations import Quoted
from duale_tui.documents.readers.options import Progress
from duale_tui.harness.models.model import json_tokens
from duale_tui.harness.tools.data_query import DATA_QUERY, run_data_query, table_files
from duale_tui.harness.tools.tool import Invocation, Tool
from duale_tui.library.checking import check_quotations
from duale_tui.library.index import FoundPassage, IndexedFile
from duale_tui.library.library import MATCHES, AttachedFile, DocumentError, Library, NotAllowedError, Scope
from duale_tui.sdk.backend import Finding
from duale_tui.sdk.clock import Clock, move_on_at
from duale_tui.sdk.errors import StorageError, ToolError
from duale_tui.sdk.events import QuotationsChecked, Source, ToolCallOutcome
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.text.cleaning import one_line
from duale_tui.text.tokens import characters_within, estimate_tokens, first_within
from duale_tui.text.words import clause_number, clauses_named, name_words
from duale_tui.wording import counted

LIST_PAGE = 100
MAX_MATCHES = 50
READ_LENGTH = 12_000
MAX_READ = 200_000
MAX_SOURCES_OF_A_READ = 40
INDEXING_WAIT_SECONDS = 60
MAX_DESCRIPTION_TOKENS = 280
RECOGNISED = "This was recognised from a scan, so a letter or a digit may be wrong."


def _definition(name: str, description: str, required: list[str], **properties: dict[str, Any]) -> ToolDefinition:
    parameters = {"type": "object", "properties": properties, "required": required}
    return ToolDefinition(
        name=name, description=description, parameters=parameters, timeout_seconds=180, read_only=True
    )


def _text(description: str) -> dict[str, Any]:
    return {"type": "string", "description": description}


def _count(description: str) -> dict[str, Any]:
    return {"type": "integer", "minimum": 0, "description": description}


LIST = _definition(
    "library_list",
    "List the documents in the Library, attached files first.",
    [],
    about=_text("Optional. Documents with these words in their name or title come first."),
    offset=_count("Optional. How many documents to pass over."),
)
SEARCH = _definition(
    "library_search",
    "Search the user's documents. Returns the best passages, whole, each with its document and heading or location.",
    ["query"],
    query=_text('Keywords in the language of the documents, or a clause number such as "section 3.2".'),
    document=_text("Optional. Search only this document."),
    limit=_count(f"Optional. How many passages to return: {MATCHES} by default, at most {MAX_MATCHES}."),
)
READ = _definition(
    "library_read",
    "Read a Library document, or one section of it. A long one comes in parts.",
    ["document"],
    document=_text("Its name, as library_list or library_search gave it."),
    heading=_text("Optional. Read only this clause number, or the sections whose heading contains this."),
    offset=_count("Optional. The character to start at."),
    length=_count(f"Optional. How many characters: {READ_LENGTH} by default, at most {MAX_READ}."),
)


class LibraryTools:
    def __init__(self, library: Library, clock: Clock) -> None:
        self.library, self._clock = library, clock

    def summary(self) -> str:
        return self.library.summary()

    def permits(self, document: str) -> bool:
        return self.library.permits(document)

    async def check(self) -> list[Finding]:
        return await self.library.check()

    async def with_text(self, images: Sequence[AttachedFile]) -> set[AttachedFile]:
        """Return the images in which OCR finds text."""
        documents, _ = await self.library.attached(Scope(images, attachments_only=True))
        names = {document.name for document in documents}
        return {image for image in images if image.document in names}

    async def check_attachment(self, file: Path, *, is_image: bool, on_progress: Progress | None) -> None:
        await self.library.check_attachment(file, is_image=is_image, on_progress=on_progress)

    async def tools(
        self, attachments: Sequence[AttachedFile] = (), *, attachments_only: bool = False
    ) -> Sequence[Tool]:
        if not self._has_documents(attachments):
            return []
        task = _TaskTools(self.library, self._clock)
        work = [(SEARCH, task.search), (READ, task.read), (LIST, task.list_documents)]
        if await table_files(self.library, Scope(attachments, attachments_only)):
            work.append((DATA_QUERY, partial(run_data_query, self.library)))
        return [Tool(definition, partial(_reported, run)) for definition, run in work]

    async def describe(self, attachments: Sequence[AttachedFile], *, attachments_only: bool) -> str:
        """Say what the Library holds. The words change only when the folder does, so that servers can cache them."""
        library = self.library
        if not self._has_documents(attachments):
            return ""
        if attachments_only or library.folder is None:
            names = [file.document for file in attachments if library.permits(file.document)]
            return f"The Library holds only what is attached: {_some_of(names)}."
        opening = f"The Library is the folder {one_line(library.name, 80)}"
        names = await library.file_names()
        listed = f": {_some_of(names)}" if names else ""
        return f"{opening}, with {counted(len(names), 'document')}{listed}."

    async def check_quotations(
        self,
        answer: str | list[Quoted],
        attachments: Sequence[AttachedFile],
        *,
        attachments_only: bool,
        sources: Sequence[Source],
        asked: Sequence[str] = (),
    ) -> QuotationsChecked | None:
        """Look for the quotations of a finished answer, first in its `sources`. None means that it has none."""
        if not self._has_documents(attachments):
            return None
        checked = await check_quotations(self.library, answer, sources, Scope(attachments, attachments_only), asked)
        return checked if checked.quotations or checked.caveat else None

    def _has_documents(self, attachments: Sequence[AttachedFile]) -> bool:
        return self.library.folder is not None or bool(attachments)


class _TaskTools:
    """The Tools of one Task. Its first call looks at the folder again, so it sees files as they are now."""

    def __init__(self, library: Library, clock: Clock) -> None:
        self._library, self._clock = library, clock
        self._thread = anyio.CapacityLimiter(1)
        self._has_refreshed = self._has_waited = False
        self._told: set[str] = set()

    async def list_documents(self, call: Invocation) -> ToolResult:
        scope = await self._scope(call)
        documents = [] if scope.attachments_only else self._library.documents
        about = call.arguments.get("about", "")
        entries = [
            *map(IndexedFile.of, (await self._library.attached(scope))[0]),
            *await anyio.to_thread.run_sync(_by_name, documents, about, limiter=self._thread),
        ]
        start = int(call.arguments.get("offset", 0))
        page = entries[start : start + LIST_PAGE]
        rows = [{"document": each.name, "title": each.title, "characters": each.characters} for each in page]
        rows = first_within(rows, call.room // 2, json_tokens)
        more = {"next_offset": start + len(rows)} if start + len(rows) < len(entries) else {}
        return self._result({"documents": rows, "total": len(entries), **more}, await self._library.shortfall(scope))

    async def search(self, call: Invocation) -> ToolResult:
        limit = min(int(call.arguments.get("limit") or MATCHES), MAX_MATCHES)
        document = call.arguments.get("document") or None
        scope = await self._scope(call)
        matches = await self._library.search(call.arguments["query"], document, limit, scope)
        shortfall = await self._library.shortfall(
            scope, matches[0].source.document if document and matches else document
        )
        # Half the context, so that the instruction and the earlier work still fit and the harness cuts nothing.
        rows = first_within(list(map(_shown, matches)), call.room // 2 - estimate_tokens(shortfall), json_tokens)
        left_out = {"left_out_for_room": len(matches) - len(rows)} if matches[len(rows) :] else {}
        return self._result({"matches": rows, **left_out}, shortfall, [each.source for each in matches[: len(rows)]])

    async def read(self, call: Invocation) -> ToolResult:
        scope = await self._scope(call)
        document = await self._library.read(call.arguments["document"], scope)
        offset = int(call.arguments.get("offset", 0))
        length = min(int(call.arguments.get("length") or READ_LENGTH), MAX_READ)
        ahead = document.text[offset : offset + length]
        if estimate_tokens(ahead) > call.room // 2:
            length = characters_within(ahead, call.room // 2)
        asked = call.arguments.get("heading"), offset, max(1, length)
        text, sources = await anyio.to_thread.run_sync(_part, document, *asked, limiter=self._thread)
        return self._result(text, await self._library.shortfall(scope, document.name), sources)

    async def _scope(self, call: Invocation) -> Scope:
        """Wait for indexing, but not for ever: part of a huge Library is worth more than a call that times out."""
        if not call.attachments_only:
            if not self._has_refreshed or self._library.fault:
                self._has_refreshed = True
                self._library.start_indexing()
            if self._library.is_indexing and not self._has_waited:
                async with move_on_at(self._clock.now() + timedelta(seconds=INDEXING_WAIT_SECONDS), self._clock):
                    await self._library.settled()
                self._has_waited = True
            if self._library.fault:
                raise ToolError(self._library.fault)
        return call.scope

    def _result(self, output: str | dict[str, Any], shortfall: str, sources: Sequence[Source] = ()) -> ToolResult:
        """The model hears of what could not be read at every call, and the user once."""
        if shortfall and isinstance(output, dict):
            output = {**output, "note": shortfall}
        notice = shortfall if shortfall and shortfall not in self._told else None
        self._told.add(shortfall)
        return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=output, sources=tuple(sources), notice=notice)


async def _reported(run: Callable[[Invocation], Awaitable[ToolResult]], call: Invocation) -> ToolResult:
    try:
        return await run(call)
    except NotAllowedError as error:
        return ToolResult(outcome=ToolCallOutcome.BLOCKED, output=str(error))
    except (ToolError, DocumentError, StorageError) as error:
        return ToolResult(outcome=ToolCallOutcome.FAILED, output=str(error))


def _some_of(names: list[str]) -> str:
    shown = first_within([one_line(name, 120) for name in names[:50]], MAX_DESCRIPTION_TOKENS, json_tokens)
    return ", ".join(shown) + (f", and {len(names) - len(shown):,} more" if names[len(shown) :] else "")


def _shown(match: FoundPassage) -> dict[str, Any]:
    location = {"location": match.location} if match.location else {}
    where = {"document": match.source.document, "heading": match.heading, **location, "offset": match.source.start}
    doubt = {"note": RECOGNISED} if match.source.recognised else {}
    return {**where, "excerpt": match.text, **doubt}


def _by_name(entries: Sequence[IndexedFile], about: str) -> list[IndexedFile]:
    wanted = set(name_words(about))
    return sorted(entries, key=lambda each: (-len(wanted & {*name_words(f"{each.name} {each.title}")}), each.name))


def _part(document: DocumentText, heading: str | None, offset: int, length: int) -> tuple[str, list[Source]]:
    """Return a line that says which part this is and then the text, which ends between passages where it can."""
    text = document.text
    passages = _under(document, heading) if heading else document.passages
    passages = [passage for passage in passages if passage.end > offset]
    if not passages:
        raise ToolError(f"The offset is past the end: there are {len(text)} characters.")
    start = max(offset, passages[0].start) if heading else offset
    taken, room = [], length
    for passage in passages:
        first = max(passage.start, start)
        if passage.end - first > room:
            break
        room -= passage.end - first + len("\n\n")
        taken.append(passage._replace(start=first))
    end = passages[len(taken)].start if passages[len(taken) :] else len(text)
    if not taken:
        end = min(start + length, passages[0].end)
        taken = [passages[0]._replace(start=start, end=end)]
    if end < passages[-1].end:
        extent = f", characters {start} to {end} of {len(text)}. Continue with offset={end}"
    else:
        extent = f", from character {offset} to the end" if offset else ""
    unread = "".join(f" [Not read: {reason}]" for reason in document.unread[:5])
    if document.content.is_recognised(taken[0].start, taken[-1].end):
        unread += f" [{RECOGNISED}]"
    body = "\n\n".join(text[each.start : each.end] for each in taken) if heading else text[start:end]
    # A long read is one source: hundreds would bury those that a search chose.
    spans = [(each.start, each.end) for each in taken]
    spans = spans if heading and len(spans) <= MAX_SOURCES_OF_A_READ else [(taken[0].start, taken[-1].end)]
    return f"[{document.name}{extent}]{unread}\n\n{body}", [document.source(*span) for span in spans]


def _under(document: DocumentText, heading: str) -> list[Passage]:
    numbers, rest = clauses_named(heading)
    number = clause_number(heading) if heading[0].isdigit() else ()
    if numbers and not rest.strip(" ."):
        number = numbers[0]
    if number:
        chosen = [each for each in document.passages if each.number[: len(number)] == number]
    else:
        chosen = [each for each in document.passages if heading.casefold() in each.place.casefold()]
    if chosen:
        return chosen
    headings = dict.fromkeys(section.headings[0] for section in document.sections if section.headings)
    raise ToolError(f"{document.name} has no such heading. It has: {'; '.join(list(headings)[:50]) or 'none'}.")
