"""Recall: rereading a Task's own history, and searching the earlier Tasks of its Agent Identity."""

import re
from collections.abc import Sequence
from functools import partial

from duale_tui.harness.history import History, Stretch
from duale_tui.harness.site import Site
from duale_tui.harness.store import earlier
from duale_tui.harness.tools.tool import Invocation, Tool
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.text import one_line
from duale_tui.sdk.tools import ToolDefinition, ToolResult

_MATCHES = 5
"""From earlier Tasks, and as many again from the Task's own history."""
_MAX_WORDS = 32
_EXCERPT = 400
_LONGEST_PAGE = 20_000

_SEARCH = ToolDefinition(
    name="recall_search",
    description=(
        "Search what earlier Tasks were asked and answered, and this Task's own full history. "
        "An empty query lists the latest Tasks."
    ),
    parameters={
        "type": "object",
        "properties": {"query": {"type": "string", "description": "A few key words."}},
        "required": ["query"],
        "additionalProperties": False,
    },
)
_READ = ToolDefinition(
    name="recall_read",
    description="Read in full what recall_search found, or a message that was shortened.",
    parameters={
        "type": "object",
        "properties": {
            "reference": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0, "description": "How many characters to skip."},
        },
        "required": ["reference"],
        "additionalProperties": False,
    },
)


class Recall:
    def __init__(self, site: Site, history: History) -> None:
        self._site, self._history = site, history

    def tools(self) -> list[Tool]:
        return [Tool(_SEARCH, self._search), Tool(_READ, self._read)]

    async def _search(self, invocation: Invocation) -> ToolResult:
        site, now = self._site, self._site.clock.now()
        words = list(dict.fromkeys(re.findall(r"\w+", invocation.arguments["query"].lower())))[:_MAX_WORDS]
        found = await site.database.read(
            lambda db: earlier.search(db, site.identity, now, words, besides=invocation.task_id, limit=_MATCHES)
        )
        matches = [_match(task.task_id, task.instruction, task.answer or task.instruction, words) for task in found]
        matches += await site.compute(partial(_search_history, self._history.retained(now), words))
        return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output={"matches": matches})

    async def _read(self, invocation: Invocation) -> ToolResult:
        reference, offset = invocation.arguments["reference"].strip(), int(invocation.arguments.get("offset", 0))
        text = await self._text(reference)
        if offset and offset >= len(text):
            raise ToolError(f"It has only {len(text)} characters. Give a smaller offset.")
        # A page that did not fit the context would be shortened in its turn.
        end = offset + min(invocation.context_characters // 4, _LONGEST_PAGE)
        more = f'\n[Read on with recall_read(reference="{reference}", offset={end}).]' if end < len(text) else ""
        return ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output=text[offset:end] + more)

    async def _text(self, reference: str) -> str:
        site, now = self._site, self._site.clock.now()
        for stretch in self._history.retained(now):
            if entry := dict(stretch.referenced()).get(reference):
                return entry.full_text
        task = await site.database.read(lambda db: earlier.read(db, site.identity, now, reference))
        if task is None:
            raise ToolError(f"Nothing in reach has the reference {reference[:200]!r}. Find one with recall_search.")
        answer = f"Answer:\n{task.answer}" if task.answer else "It has no answer on record."
        return f"Asked on {task.submitted_at:%Y-%m-%d at %H:%M} UTC:\n{task.instruction}\n\n{answer}"


def _search_history(stretches: Sequence[Stretch], words: Sequence[str]) -> list[dict[str, str]]:
    scored: list[tuple[int, int, str, str, str]] = []
    for stretch in stretches:
        for reference, entry in stretch.referenced():
            # The instruction in hand and Recall's own results would match every query that came from them.
            if entry is stretches[-1].entries[0] or entry.tool in (_SEARCH.name, _READ.name):
                continue
            text = entry.text.lower()
            if score := sum(len(word) for word in words if word in text):
                scored.append((score, len(scored), reference, stretch.entries[0].text, entry.text))
    best = sorted(scored, reverse=True)[:_MATCHES]
    return [_match(reference, instruction, text, words) for _, _, reference, instruction, text in best]


def _match(reference: str, instruction: str, text: str, words: Sequence[str]) -> dict[str, str]:
    """The excerpt is from around the longest of the words that the text holds."""
    hits = (re.search(re.escape(word), text, re.IGNORECASE) for word in sorted(words, key=len, reverse=True))
    place = next((hit.start() for hit in hits if hit), 0)
    start = 0 if place < _EXCERPT // 2 else text.find(" ", place - _EXCERPT // 4, place) + 1 or place
    excerpt = ("…" if start else "") + one_line(text[start : start + 2 * _EXCERPT], _EXCERPT)
    return {"reference": reference, "instruction": one_line(instruction), "excerpt": excerpt}
