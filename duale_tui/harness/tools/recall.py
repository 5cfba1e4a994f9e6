"""Recall: rereading a Task's own history, and searching its Agent Identity's earlier Tasks on the same server."""

import re
from collections.abc import Sequence
from functools import partial

from duale_tui.harness.history import History, HistorySegment
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.store import recall
from duale_tui.harness.tools.tool import Invocation, Tool, strict_parameters
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.storage.folder import RETENTION
from duale_tui.text.cleaning import one_line
from duale_tui.text.tokens import characters_within
from duale_tui.text.words import paired

_MATCHES = 5
"""From earlier Tasks, and as many again from the Task's own history."""
_MAX_WORDS = 32
_EXCERPT = 400
_MAX_PAGE = 20_000

_SEARCH = ToolDefinition(
    name="recall_search",
    description=(
        "Search what earlier Tasks were asked and answered, and this Task's own full history. "
        "An empty query lists the latest Tasks."
    ),
    parameters=strict_parameters("query", query={"type": "string", "description": "A few key words."}),
    read_only=True,
)
_SEARCH_OWN = _SEARCH.model_copy(update={"description": "Search this Task's own full history."})
_READ = ToolDefinition(
    name="recall_read",
    description="Read in full what recall_search found, or a message that was shortened.",
    parameters=strict_parameters(
        "reference",
        reference={"type": "string"},
        offset={"type": "integer", "minimum": 0, "description": "How many characters to skip."},
    ),
    read_only=True,
)


class Recall:
    def __init__(self, resources: HarnessResources, history: History, *, earlier_tasks: bool) -> None:
        self._resources, self._history, self._earlier_tasks = resources, history, earlier_tasks

    def tools(self) -> list[Tool]:
        search = _SEARCH if self._earlier_tasks else _SEARCH_OWN
        return [Tool(search, self._search), Tool(_READ, self._read)]

    async def _search(self, invocation: Invocation) -> ToolResult:
        resources, now = self._resources, self._resources.clock.now()
        query = paired(invocation.arguments["query"].lower())
        words = list(dict.fromkeys(re.findall(r"\w+", query)))[:_MAX_WORDS]
        search = partial(recall.search, reach=self._reach(), words=words, besides=invocation.task_id, limit=_MATCHES)
        found = await resources.database.read(search) if self._earlier_tasks else []
        matches = [_match(task.task_id, task.instruction, task.answer or task.instruction, words) for task in found]
        matches += await resources.compute(partial(_search_history, self._history.retained(now), words))
        return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output={"matches": matches})

    async def _read(self, invocation: Invocation) -> ToolResult:
        reference, offset = invocation.arguments["reference"].strip(), int(invocation.arguments.get("offset", 0))
        text = await self._text(reference)
        if offset and offset >= len(text):
            raise ToolError(f"It has only {len(text)} characters. Give a smaller offset.")
        # A page that did not fit the context would be shortened in its turn.
        end = offset + min(max(characters_within(text, invocation.room // 4, offset), 1), _MAX_PAGE)
        more = f'\n[Read on with recall_read(reference="{reference}", offset={end}).]' if end < len(text) else ""
        return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=text[offset:end] + more)

    async def _text(self, reference: str) -> str:
        resources, now = self._resources, self._resources.clock.now()
        for segment in self._history.retained(now):
            entry = dict(segment.referenced()).get(reference)
            if entry:
                return entry.full_text
        read = partial(recall.read, reach=self._reach(), task_id=reference)
        task = await resources.database.read(read) if self._earlier_tasks else None
        if task is None:
            raise ToolError(f"Nothing in reach has the reference {reference[:200]!r}. Find one with recall_search.")
        answer = f"Answer:\n{task.answer}" if task.answer else "It has no answer on record."
        return f"Asked on {task.submitted_at.astimezone():%Y-%m-%d at %H:%M}:\n{task.instruction}\n\n{answer}"

    def _reach(self) -> recall.Reach:
        resources = self._resources
        return recall.Reach(resources.identity, resources.server, (resources.clock.now() - RETENTION).timestamp())


def _search_history(segments: Sequence[HistorySegment], words: Sequence[str]) -> list[dict[str, str]]:
    scored: list[tuple[int, int, str, str, str]] = []
    for segment in segments:
        for reference, entry in segment.referenced():
            # The instruction in hand and Recall's own results would match every query that came from them.
            if entry is segments[-1].entries[0] or entry.tool in (_SEARCH.name, _READ.name):
                continue
            text = entry.full_text if entry.replies_to else entry.text
            lowered = text.lower()
            score = sum(len(word) for word in words if word in lowered)
            if score:
                scored.append((score, len(scored), reference, segment.entries[0].text, text))
    best = sorted(scored, reverse=True)[:_MATCHES]
    return [_match(reference, instruction, text, words) for _, _, reference, instruction, text in best]


def _match(reference: str, instruction: str, text: str, words: Sequence[str]) -> dict[str, str]:
    """The excerpt is from around the longest of the words that the text holds."""
    hits = (re.search(re.escape(word), text, re.IGNORECASE) for word in sorted(words, key=len, reverse=True))
    place = next((hit.start() for hit in hits if hit), 0)
    start = 0 if place < _EXCERPT // 2 else text.find(" ", place - _EXCERPT // 4, place) + 1 or place
    excerpt = ("…" if start else "") + one_line(text[start : start + 2 * _EXCERPT], _EXCERPT)
    return {"reference": reference, "instruction": one_line(instruction), "excerpt": excerpt}
