"""What the Library Tools do."""

import posixpath
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import timedelta
from difflib import get_close_matches
from functools import partial
from typing import Any, TypeAlias

import anyio

from duale_tui.harness.tools import library_definitions as definitions
from duale_tui.harness.tools.tool import AttachedFile, Invocation, Tool
from duale_tui.library.attachments import Attachments
from duale_tui.library.folder import name_within, stamp_of
from duale_tui.library.formats import UnreadableError
from duale_tui.library.grants import Grants
from duale_tui.library.index import Entry, Index, Match, open_index
from duale_tui.library.indexer import Indexer
from duale_tui.library.passages import markdown_of, passages_of, title_of
from duale_tui.library.reader import open_reader
from duale_tui.library.words import name_words
from duale_tui.sdk.clock import Clock, move_on_at
from duale_tui.sdk.errors import StorageError, ToolError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolResult

INDEXING_WAIT_SECONDS = 60

_Output: TypeAlias = str | dict[str, Any]


class _BlockedError(Exception):
    pass


class LibraryTools:
    """The Tools of one Task. Its first call looks at the folder again, so it sees files as they are now."""

    def __init__(self, indexer: Indexer, attachments: Attachments, grants: Grants, clock: Clock) -> None:
        self._indexer, self._attachments, self._grants, self._clock = indexer, attachments, grants, clock
        self._thread = anyio.CapacityLimiter(1)
        self._has_refreshed = self._has_waited = False

    def offered(self) -> list[Tool]:
        work = [(definitions.LIST, self._list), (definitions.SEARCH, self._search), (definitions.READ, self._read)]
        return [Tool(definition, partial(_reported, run)) for definition, run in work]

    async def _list(self, call: Invocation) -> _Output:
        await self._index()
        attached = [
            Entry(source.name, "", title_of(source.markdown), len(source.markdown), None)
            for source in await self._attachments.sources(self._attached(call))
            if source.fault is None
        ]
        ordered = await anyio.to_thread.run_sync(
            _by_name, list(self._indexer.documents.values()), call.arguments.get("about", ""), limiter=self._thread
        )
        entries = [*attached, *ordered]
        start = int(call.arguments.get("offset", 0))
        end = start + definitions.LIST_PAGE
        page = [
            {"document": each.name, "title": each.title, "characters": each.characters} for each in entries[start:end]
        ]
        more = {"next_offset": end} if end < len(entries) else {}
        return {"documents": page, "total": len(entries), **more, **self._caveat()}

    async def _search(self, call: Invocation) -> _Output:
        query = call.arguments["query"]
        limit = min(int(call.arguments.get("limit") or definitions.MATCHES), definitions.MOST_MATCHES)
        attached = self._attached(call)
        if document := call.arguments.get("document"):
            located = await self._locate(document, call)
            if isinstance(located, AttachedFile):
                matches = await self._search_attached([located], query, limit)
            else:
                matches = await (await self._index()).search(query, {located}, limit, limit)
        else:
            index = await self._index()
            among = set(self._indexer.documents)
            matches = await self._search_attached(attached, query, (limit + 1) // 2 if among else limit)
            # One long document must not crowd out all the others.
            share = limit if len(among) == 1 else min((limit + 1) // 2, 5)
            matches += await index.search(query, among, limit - len(matches), share)
        return {"matches": [asdict(match) for match in matches], **self._caveat()}

    async def _search_attached(self, files: list[AttachedFile], query: str, limit: int) -> list[Match]:
        if not files:
            return []
        async with open_index(None) as index:
            await index.store(await self._attachments.sources(files))
            return await index.search(query, {file.document for file in files}, limit, limit)

    async def _read(self, call: Invocation) -> _Output:
        located = await self._locate(call.arguments["document"], call)
        name = located.document if isinstance(located, AttachedFile) else located
        try:
            if isinstance(located, AttachedFile):
                markdown = await self._attachments.markdown(located.path)
            else:
                markdown = await self._present_text(name, await self._index())
        except UnreadableError as error:
            raise ToolError(f"{name} cannot be read: {error}.") from None
        if heading := call.arguments.get("heading"):
            markdown = await anyio.to_thread.run_sync(_section, name, markdown, heading, limiter=self._thread)
        length = min(int(call.arguments.get("length") or definitions.READ_LENGTH), definitions.LONGEST_READ)
        return _part(name, markdown, int(call.arguments.get("offset", 0)), length)

    async def _present_text(self, name: str, index: Index) -> str:
        path = self._indexer.root / name
        try:
            stamp = stamp_of(await anyio.to_thread.run_sync(path.stat, limiter=self._thread))
        except OSError as error:
            raise UnreadableError(f"it cannot be opened ({error.strerror})") from error
        if (markdown := await index.markdown(name, stamp)) is not None:
            return markdown
        async with open_reader() as reader:
            return await reader.read(path)

    async def _locate(self, document: str, call: Invocation) -> AttachedFile | str:
        """Return the attached file, or the name in the index, that `document` stands for."""
        if not document.isprintable() and document not in self._indexer.documents:
            raise ToolError("That is not the name of a document. Use library_list to see them.")
        written = posixpath.normpath(document)
        attached = next((file for file in reversed(call.attachments) if file.document == written), None)
        root = self._indexer.root
        name = (
            written if attached else await anyio.to_thread.run_sync(name_within, root, document, limiter=self._thread)
        )
        if name is None:
            raise _BlockedError(f"{document} is outside the Library. Use a name that library_list gives.")
        # This comes before the test for existence, so that a refusal says nothing of what is there.
        if not (self._grants.permits(written) and self._grants.permits(name)):
            raise _BlockedError(f"This identity's Grants do not allow reading {document}.")
        if attached:
            return attached
        await self._index()
        if name in self._indexer.documents:
            return name
        if name in self._indexer.skipped:
            raise ToolError(f"{name} cannot be read: {self._indexer.skipped[name]}.")
        known = [*(file.document for file in self._attached(call)), *self._indexer.documents]
        close = await anyio.to_thread.run_sync(get_close_matches, name[:200], known, 1, limiter=self._thread)
        advice = f"Did you mean {close[0]}?" if close else "Use library_list to see what it has."
        raise ToolError(" ".join([f"The Library has no document {document}.", advice, *self._caveat().values()]))

    def _attached(self, call: Invocation) -> list[AttachedFile]:
        return [file for file in call.attachments if self._grants.permits(file.document)]

    async def _index(self) -> Index:
        """Wait for indexing, but not for ever: part of a huge Library is worth more than a call that times out."""
        if not self._has_refreshed:
            self._has_refreshed = True
            self._indexer.refresh()
        if self._indexer.is_busy and not self._has_waited:
            async with move_on_at(self._clock.now() + timedelta(seconds=INDEXING_WAIT_SECONDS), self._clock):
                await self._indexer.settled()
            self._has_waited = True
        if self._indexer.fault or self._indexer.index is None:
            raise ToolError(self._indexer.fault or "The Library's index is not open yet. Try again.")
        return self._indexer.index

    def _caveat(self) -> dict[str, str]:
        if progress := self._indexer.progress:
            return {"note": "The Library is still being indexed: {:,} of {:,} files are in.".format(*progress)}
        return {}


async def _reported(run: Callable[[Invocation], Awaitable[_Output]], call: Invocation) -> ToolResult:
    try:
        return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=await run(call))
    except _BlockedError as error:
        return ToolResult(outcome=ToolCallOutcome.BLOCKED, output=str(error))
    except (ToolError, StorageError) as error:
        return ToolResult(outcome=ToolCallOutcome.FAILED, output=str(error))


def _by_name(entries: list[Entry], about: str) -> list[Entry]:
    wanted = set(name_words(about))
    return sorted(entries, key=lambda each: (-len(wanted & {*name_words(f"{each.name} {each.title}")}), each.name))


def _section(name: str, markdown: str, heading: str) -> str:
    passages = passages_of(markdown)
    if chosen := [passage for passage in passages if heading.casefold() in passage.heading.casefold()]:
        return markdown_of(chosen)
    headings = [each for each in dict.fromkeys(passage.heading for passage in passages) if each]
    raise ToolError(f"{name} has no such heading. It has: {'; '.join(headings[:50]) or 'none'}.")


def _part(name: str, markdown: str, offset: int, length: int) -> str:
    """Return a line that says which part this is, then the text, ending between paragraphs where it can."""
    if offset >= len(markdown):
        raise ToolError(f"The offset is past the end: there are {len(markdown)} characters.")
    end = offset + length
    if end >= len(markdown):
        return f"[{name}{f', from character {offset} to the end' if offset else ''}]\n\n{markdown[offset:]}"
    end = markdown.rfind("\n\n", offset + length // 2, end) + 1 or end
    header = f"[{name}, characters {offset} to {end} of {len(markdown)}. Continue with offset={end}]"
    return f"{header}\n\n{markdown[offset:end]}"
