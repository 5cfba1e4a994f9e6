"""Calling a Tool that the instruction names, so that people can try their own Tools on the mock."""

import json
import re

from duale_tui.harness.models.model import Call, Reply
from duale_tui.harness.models.offline.answer import Writeup, as_json, code
from duale_tui.harness.models.offline.situation import OUTCOME_WORDS, Exchange, Situation
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.text.markdown import fenced

MAX_RESULT = 20_000

_OWN_TOOLS = frozenset({"delegate", "todo"})
_CALL = re.compile(r"(?:^|[.,;:!\n]|\b(?:please|then|and|now))\s*call (?:the )?(?:tool )?`?\Z", re.I)
_AND = re.compile(r"[`\s]*(?:,|,? ?(?:and then|and|then))[`\s]+", re.I)
_REFUSAL = re.compile(r"(?:\b(?:not|never|without)|n['’]t)\b[^.,;!?\n]*\Z", re.I)
_ARGUMENTS_FOLLOW = re.compile(r"[`\s:(]*(?:with\s+)?(?:arguments\s+)?(?:```(?:json)?\s*|`)?(?=\{)")


def try_named_tools(situation: Situation) -> Reply | Writeup | None:
    """Return None if the instruction asks for no Tool."""
    # The Tools are gone when the work is cut short, but the calls already made still need reporting.
    calls = _named_calls(situation.instruction.text, situation.offered | {each.call.name for each in situation.own})
    if not calls:
        return None
    if not situation.own:
        return Reply(calls=calls)
    title = "Tool Results" if len(situation.own) > 1 else "Tool Result"
    return Writeup(title, "\n\n".join(map(_reported, situation.own)))


def _named_calls(instruction: str, tools: frozenset[str]) -> tuple[Call, ...]:
    # What the instruction quotes is material, and asks for nothing.
    text = "\n".join(line for line in instruction.splitlines() if not line.lstrip().startswith(">"))
    names = "|".join(map(re.escape, sorted(tools - _OWN_TOOLS, key=len, reverse=True)))
    calls: list[Call] = []
    position = 0
    for mention in re.finditer(rf"(?<![\w./-])(?:{names})(?![\w/-]|\.\w)", text) if names else ():
        name, before = mention[0], text[max(position, mention.start() - 80) : mention.start()]
        if mention.start() < position or _REFUSAL.search(before):
            continue
        opening = _ARGUMENTS_FOLLOW.match(text, mention.end())
        if opening:
            try:
                arguments, position = json.JSONDecoder().raw_decode(text, opening.end())
            except (ValueError, RecursionError) as error:
                return (*calls, Call(name, {}, fault=f"The arguments are not a JSON object: {error}."))
            calls.append(Call(name, arguments))
        elif _CALL.search(before) or (calls and _AND.fullmatch(before)) or text.strip(" .`\n") == name:
            if all(call.name != name for call in calls):
                calls.append(Call(name, {}))
            position = mention.end()
    return tuple(calls)


def _reported(exchange: Exchange) -> str:
    text, language = (as_json(exchange.data), "json") if exchange.data else (exchange.text, "")
    advice = ". Look at its destination before repeating it" if exchange.outcome is ToolCallOutcome.UNKNOWN else ""
    heading = f"{code(exchange.call.name)} {OUTCOME_WORDS[exchange.outcome]}{advice}:"
    blocks = [heading, fenced(text[:MAX_RESULT], language)]
    if len(text) > MAX_RESULT:
        blocks.append(f"That is the first {MAX_RESULT:,} of {len(text):,} characters.")
    if exchange.outcome is ToolCallOutcome.FAILED and not exchange.call.arguments:
        example = exchange.call.name + ' {"name": "value"}'
        blocks.append(f"To give it arguments, put a JSON object after its name: {code(example)}")
    return "\n\n".join(blocks)
