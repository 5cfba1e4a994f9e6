"""Tool Calls that a model wrote into its text, where the server should have reported them as calls.

Each family of models has its own wrapping, and a server that lacks the right parser passes it through. This finds the
calls themselves, whatever is round them, and then judges from the remaining prose whether the model meant to make them
or is only writing about them. There are three verdicts:

    a call       it is run, as if the server had reported it
    an answer    the text stands, with the call in it as an example
    in doubt     the call fails unrun, and its result asks the model which it meant

Running an example could have an Effect, and taking a call for the answer would end the Task with nonsense. A doubt
costs only one more turn. The cues are English phrases, so in other languages more replies are in doubt.
"""

import html
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import islice
from typing import Any

from duale_tui.harness.models.chat.literals import (
    MAX_CHARACTERS,
    end_of_brackets,
    python_arguments,
    value_at,
    whole_object,
)
from duale_tui.harness.models.model import Call
from duale_tui.sdk.tools import ToolDefinition
from duale_tui.text.schemas import properties_of

_MAX_CANDIDATES = 100
_SHORT_PROSE = 400
"""Prose this short may merely announce a call. Longer prose is taken for an answer unless it says otherwise."""

_UNREADABLE = "You wrote a Tool Call as text that cannot be read, so nothing was run. Call the Tool properly."
_NOT_MADE = (
    "You wrote about this call but did not make it, so nothing was run. "
    "Call the Tool now, or give your final answer. If the call was an example, say so."
)

_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action", "command", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
_ENVELOPE_KEYS = ("tool_calls", "tool_call", "function_call", "function", "tool_use", "tool_uses", "action", "command")
_IDLE_KEYS = {"id", "type", "index", "tool_call_id", "thought", "thoughts", "reason", "reasoning"}

_BAR = "|\N{FULLWIDTH VERTICAL LINE}"
_MARKER = re.compile(
    rf"</?[{_BAR}]?(?:\w+:|start_|end_)?(?:tool|function)[_▁ -]?(?:call|use|code|request)[\w▁]*[{_BAR}]?>"
    r"|\[/?(?:END_)?TOOL_(?:CALLS?|REQUEST)\]|<\|(?:python_tag|python_start|start_action|action_start)\|>"
    r"|</?use_\w*tool>|<function=|<invoke name=|\bto=functions\.|\bfunctools(?=\[)|✿FUNCTION✿",
    re.IGNORECASE,
)
"""What models put before a call, and have little other reason to write."""
_WRAPPING = re.compile(
    rf"{_MARKER.pattern}|<[{_BAR}][^<>]{{1,40}}>|</?(?:tools?|function|invoke)>|```\w*|\bfunctions?\b"
    r"|print\((?:\w+\))?|\b\w+ = |<server_name>[^<>]*</server_name>"
    r"|\b(?:assistant|commentary)\b|\b(?:action|tool|tool[ _]call|function[ _]call|call) ?:|[\[\](){},;`*]",
    re.IGNORECASE,
)
_BETWEEN_NAME_AND_JSON = re.compile(
    rf"(?::\d+|<[{_BAR}][^<>]{{1,40}}>|\[ARGS\]|\[CALL_ID\]\w+|```|json|with|(?:action )?input|arg(?:ument)?s|"
    r"parameters|✿ARGS✿|[\s:(>`*]){0,24}+(?=\{)",
    re.IGNORECASE,
)
_XML_CALL = re.compile(
    r"<(?:function=|invoke name=|function name=|tool name=)[\"']?([\w.-]+)[\"']?>|<tool_call>\s*([\w.-]+)\s*(?=<)"
    r"|<(?:tool_|function_)?name>\s*([\w.-]+)\s*</\w*name>"
)
_XML_CALL_ELEMENTS = r"function|invoke|\w*tool|(?:tool|function)_(?:call|use)"
_TAG_PREFIX = re.compile(rf"(?<=[</])[{_BAR}]DSML[{_BAR}]")
"""DeepSeek puts this before the name of each tag."""
_XML_ARGUMENT = re.compile(
    r"\s*+(?:<param(?:eter)?(?:=| name=)[\"']?([\w.-]+)[^>]*>(.*?)</param(?:eter)?>"
    r"|<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>|<([\w-]+)>(.*?)</\5>)",
    re.DOTALL,
)

_INTENT = re.compile(
    r"\b(?:(?:I|we)(?:\Wll| will| need to| should| must| shall| have to|(?:\Wd| would) like to"
    r"|(?:\Wm| am| are) going to)|let me|let\Ws|calling|invoking|searching)\b|^\W*(?:thought|action):",
    re.IGNORECASE | re.MULTILINE,
)
_WAITING = re.compile(r"\b(?:please wait|one moment|stand by|hold on|once I (?:have|get))\b", re.IGNORECASE)
_EXPLANATION = re.compile(
    r"\b(?:examples?|for instance|e\.g|looks? like|like (?:this|so)|such as|syntax|format|would(?! like to)"
    r"|you (?:can|could|may)|(?:I|we|it) (?:called|used|ran|made|searched|sent)"
    r"|(?:was|were) (?:called|made|run|sent)|explain|show you)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class WrittenCalls:
    calls: tuple[Call, ...]
    """Each can be run, or has a fault that sends it back to the model."""
    prose: str
    """The text without them."""


class _Meaning(Enum):
    CALL = auto()
    IN_DOUBT = auto()
    """Neither run nor taken for the answer: the model is asked which it meant."""
    ANSWER = auto()


@dataclass(frozen=True, slots=True)
class _Found:
    start: int
    end: int
    calls: tuple[Call, ...]


def written_calls(
    text: str, tools: Sequence[ToolDefinition], *, data_expected: bool = False, material: Sequence[str] = ()
) -> WrittenCalls | None:
    """Return None if the text is an answer.

    With `data_expected`, JSON is a call only if it names a real Tool. A call that is copied from `material` is never
    run, or a document could have a call made just by being quoted.
    """
    offered = {tool.name: tool for tool in tools}
    text = _TAG_PREFIX.sub("", text)
    found = _find(text, offered, any_name=not data_expected or bool(_MARKER.match(text.lstrip())))
    if not found:
        return _unreadable_call(text, offered) or (None if data_expected else _announced_call(text, offered))
    between = zip([0, *(each.end for each in found)], [*(each.start for each in found), len(text)], strict=True)
    gaps = [text[start:end] for start, end in between]
    calls = tuple(call for each in found for call in each.calls)
    lead = gaps[0]
    only_calls = not any(map(_has_prose, gaps))
    marked = bool(_MARKER.search(text, max(found[0].start - 80, 0), found[0].end))
    is_data = data_expected and lead.lstrip().startswith(("{", "[", "<?"))
    if only_calls:
        meaning = _Meaning.CALL
    elif not marked and (is_data or not all(call.name in offered for call in calls)):
        meaning = _Meaning.ANSWER
    else:
        meaning = _meaning(lead, gaps[-1], marked=marked)
    if meaning is not _Meaning.ANSWER and _is_copied([text[each.start : each.end] for each in found], material):
        meaning = _Meaning.IN_DOUBT if only_calls or _INTENT.search(lead) else _Meaning.ANSWER
    if meaning is _Meaning.IN_DOUBT:
        calls = tuple(replace(call, fault=call.fault or _NOT_MADE) for call in calls)
    return None if meaning is _Meaning.ANSWER else WrittenCalls(calls, "" if only_calls else _without_wrapping(lead))


def _meaning(lead: str, tail: str, *, marked: bool) -> _Meaning:
    """Judge calls by the text before the first and after the last. `marked` ones stand in a model's own wrapping."""
    prose = _without_wrapping(lead)[-_SHORT_PROSE:]
    intent, explanation = _last_cue(_INTENT, prose), _last_cue(_EXPLANATION, prose)
    is_bare = marked and not _in_code(lead)
    ends_reply = not _has_prose(tail)
    in_sentence = _has_prose(lead.rpartition("\n")[2]) and _has_prose(tail.partition("\n")[0])
    if explanation > intent:
        # It reads as an example, unless the model has moved on from explaining and ends on a call in its own wrapping.
        has_moved_on = intent or re.search(r"[.!?]\s", prose[explanation + 1 :])
        return _Meaning.IN_DOUBT if is_bare and ends_reply and has_moved_on else _Meaning.ANSWER
    if is_bare and (intent or not in_sentence):
        return _Meaning.CALL
    if intent and ends_reply:
        return _Meaning.CALL
    is_introduced = ends_reply and len(lead) < _SHORT_PROSE and not _in_inline_code(lead)
    is_announced = intent and (not in_sentence or len(lead + tail) < _SHORT_PROSE)
    awaits_result = _WAITING.search(tail[:_SHORT_PROSE])
    return _Meaning.IN_DOUBT if is_introduced or is_announced or awaits_result else _Meaning.ANSWER


def _last_cue(cues: re.Pattern[str], prose: str) -> int:
    """Return where the last of these phrases ends, or 0 if there is none."""
    return max((cue.end() for cue in cues.finditer(prose)), default=0)


def _is_copied(calls: list[str], material: Sequence[str]) -> bool:
    def letters(text: str) -> str:  # a Tool Result may hold the call as an escaped JSON string
        return re.sub(r"\\+[nrt]|\W|DSML", "", text)

    everything = letters(" ".join(material))
    # A bare name stands in many results, such as one that lists the Tools.
    return any(letters(call) in everything for call in calls if len(re.findall(r"\w+", call)) > 1)


def _has_prose(text: str) -> bool:
    return any(map(str.isalpha, _WRAPPING.sub("", text)))


def _without_wrapping(lead: str) -> str:
    marker = _MARKER.search(lead)
    return re.sub(r"(?:```\w*)?[\s\[]{0,20}\Z", "", lead[: marker.start() if marker else None]).strip()


def _in_code(before: str) -> bool:
    return bool(before.count("```") % 2) or _in_inline_code(before)


def _in_inline_code(before: str) -> bool:
    return bool(before.rpartition("\n")[2].replace("```", "").count("`") % 2)


def _unreadable_call(text: str, offered: Mapping[str, ToolDefinition]) -> WrittenCalls | None:
    """Recognise the start of a call whose rest is broken, cut off or in a form such as YAML."""
    named = re.search(rf"\b(?:{'|'.join(_NAME_KEYS)})[\"']?\s*[:=]\s*[\"']?([\w.-]+)", text, re.IGNORECASE)
    name = tool_name(named[1], offered) if named else ""
    marker = _MARKER.search(text)
    if marker:
        lead, rest = text[: marker.start()], text[marker.end() :]
        starts_call = re.match(r"[ \t]*(?:[\n{\[<]|\Z)|[\w.-]+[\[({>\"]", rest)
        if starts_call and not _in_code(lead) and not _EXPLANATION.search(lead[-_SHORT_PROSE:]):
            return WrittenCalls((Call(name or "unnamed", {}, fault=_UNREADABLE),), lead.strip())
    if named and name in offered and re.search(rf"\b(?:{'|'.join(_ARGUMENT_KEYS)})[\"']?\s*:", text, re.IGNORECASE):
        lead = text[: named.start()]
        meant = not _has_prose(lead) or (_INTENT.search(lead[-_SHORT_PROSE:]) and not _EXPLANATION.search(lead))
        if meant and '"description"' not in text:
            return WrittenCalls((Call(name, {}, fault=_UNREADABLE),), "")
    return _command_line(text, offered)


def _command_line(text: str, offered: Mapping[str, ToolDefinition]) -> WrittenCalls | None:
    """Recognise a reply that starts with a Tool's name and goes straight on to an argument: `search query=cap`."""
    for name, tool in offered.items():
        lead, found, rest = text[:_SHORT_PROSE].partition(name)
        if not found or _has_prose(lead) or _in_inline_code(lead):
            continue
        named = re.match(r"[\s:{-]+(\w+)\s*[:=]", rest)
        if (named and named[1] in properties_of(tool.parameters)) or re.fullmatch(r""":? +(["']).*\1\s*""", rest):
            return WrittenCalls((Call(name, {}, fault=_UNREADABLE),), "")
    return None


def _announced_call(text: str, offered: Mapping[str, ToolDefinition]) -> WrittenCalls | None:
    """Recognise a reply that says only "I will use library_search", which a small model takes for a call."""
    if len(text) > _SHORT_PROSE or _EXPLANATION.search(text) or re.search(r"\?|\b(?:if|when|know|not)\b", text, re.I):
        return None
    for name in offered:
        # A name that is an ordinary word counts only where it is marked as a name.
        mention = re.escape(name) + ("" if "_" in name else r"(?:`| tool\b)")
        no_result = r"(?!.*\b(?:found|gave|returned|showed|shows|says)\b)"
        if re.search(rf"(?:{_INTENT.pattern})[^.\n]{{0,80}}\b{mention}{no_result}", text, re.IGNORECASE):
            return WrittenCalls((Call(name, {}, fault=_NOT_MADE),), text)
    return None


def _find(text: str, offered: Mapping[str, ToolDefinition], *, any_name: bool) -> list[_Found]:
    """Return the calls in order. Of two that overlap, the one that starts first is kept."""
    found: list[_Found] = []
    candidates = [*_xml_calls(text, offered), *_named_calls(text, offered), *_json_calls(text, offered)]
    for each in sorted(candidates, key=lambda each: each.start):
        if (not found or each.start >= found[-1].end) and (any_name or all(c.name in offered for c in each.calls)):
            found.append(each)
    return found


def _json_calls(text: str, offered: Mapping[str, ToolDefinition]) -> Iterator[_Found]:
    """`{"name": "search", "arguments": {…}}` and its variants."""
    position, opening = 0, re.compile(r"\{\s*[\"']")
    for _ in range(_MAX_CANDIDATES):
        brace = opening.search(text, position)
        if not brace:
            return
        value, position = value_at(text, brace.start())
        calls = tuple(_calls_in(value, offered))
        if calls:
            yield _Found(brace.start(), position, calls)


def _calls_in(value: object, offered: Mapping[str, ToolDefinition]) -> Iterator[Call]:
    if not isinstance(value, dict):
        return
    keys = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower(): key for key in value}  # `toolName` as `tool_name`
    for key in _ENVELOPE_KEYS:
        inner = value.get(keys.get(key))
        if isinstance(inner, dict | list):
            for each in inner if isinstance(inner, list) else [inner]:
                yield from _calls_in(each, offered)
            return
    name_key = next((keys[key] for key in _NAME_KEYS if isinstance(value.get(keys.get(key)), str)), None)
    rest = {key: each for key, each in value.items() if key != name_key and key not in _IDLE_KEYS}
    only_key = next(iter(rest)) if len(rest) == 1 else ""
    if name_key is None:
        if only_key in offered and isinstance(rest[only_key], dict):  # {"search": {…}}
            yield Call(only_key, rest[only_key])
        return
    name = tool_name(value[name_key], offered)
    # Plenty of data has a name and an input, so a Tool that does not exist needs the usual words.
    argument_keys = _ARGUMENT_KEYS if name in offered else ("arguments", "parameters")
    if only_key in argument_keys:
        given = rest[only_key]
        arguments = whole_object(given) if isinstance(given, str) else given or {}
        if isinstance(arguments, dict):
            yield Call(name, arguments)
        elif name in offered:
            yield Call(name, {}, fault=_UNREADABLE)
    elif name in offered and set(rest) <= set(properties_of(offered[name].parameters)):
        yield Call(name, rest)


def _named_calls(text: str, offered: Mapping[str, ToolDefinition]) -> Iterator[_Found]:
    """A Tool's name and then its arguments: as JSON, as in Python, or as the attributes or children of an element."""
    if not offered:
        return
    names = re.compile(rf"(?<![\w-])(?:\w{{1,20}}\.)?({'|'.join(map(re.escape, offered))})(?![\w-])")
    for named in islice(names.finditer(text), _MAX_CANDIDATES):
        name, start, end = named[1], named.start(), named.end()
        gap = _BETWEEN_NAME_AND_JSON.match(text, end)
        closed = end_of_brackets(text, end) if text.startswith("(", end) else None
        tag = re.match(r"[^<>]*>", text[end : end + 2000]) if text.endswith("<", 0, start) else None
        if gap:
            arguments, end = value_at(text, gap.end())
            yield _Found(start, end, (_call(name, arguments),))
        elif closed:
            arguments = python_arguments(text[end:closed], list(properties_of(offered[name].parameters)))
            yield _Found(start, closed, (_call(name, arguments),))
        elif tag:
            children, end = _xml_arguments(text, end + tag.end(), name)
            attributes = {key: html.unescape(value) for key, value in re.findall(r'([\w-]+)="([^"]*)"', tag[0])}
            yield _Found(start - 1, end, (Call(name, attributes | children),))


def _xml_calls(text: str, offered: Mapping[str, ToolDefinition]) -> Iterator[_Found]:
    """`<function=search><parameter=query>…` and its variants."""
    for opened in islice(_XML_CALL.finditer(text), _MAX_CANDIDATES):
        name = tool_name(opened[1] or opened[2] or opened[3], offered)
        if opened[3] and name not in offered:  # any XML may have a <name>
            continue
        brace = re.compile(r"\s*+(?=\{)").match(text, opened.end())
        if brace:
            arguments, end = value_at(text, brace.end())
        else:
            children, end = _xml_arguments(text, opened.end(), _XML_CALL_ELEMENTS)
            is_whole = re.search(rf"</(?:{_XML_CALL_ELEMENTS})>\Z", text[opened.end() : end])
            arguments = _unwrapped(children) if is_whole else None
        yield _Found(opened.start(), end, (_call(name, arguments),))


def _unwrapped(children: dict[str, Any]) -> dict[str, Any]:
    """The arguments may all stand in one element, as JSON or as its children."""
    key = next(iter(children), "")
    if len(children) != 1 or key not in _ARGUMENT_KEYS:
        return children
    as_json = whole_object(children[key])
    if as_json is not None:
        return as_json
    return _xml_arguments(children[key], 0, key)[0] or children


def _xml_arguments(text: str, position: int, element: str) -> tuple[dict[str, Any], int]:
    arguments = {}
    while match := _XML_ARGUMENT.match(text, position, position + MAX_CHARACTERS):
        key, value = (group for group in match.groups() if group is not None)
        arguments[key.strip()] = value.strip("\n")
        position = match.end()
    closed = re.compile(rf"\s*+</(?:{element})>").match(text, position)
    return arguments, closed.end() if closed else position


def _call(name: str, arguments: object) -> Call:
    return Call(name, arguments) if isinstance(arguments, dict) else Call(name, {}, fault=_UNREADABLE)


def tool_name(written: str, offered: Collection[str]) -> str:
    """Models add a namespace or one of their own tokens, as in `functions.search<|channel|>commentary`."""
    return written if written in offered else written.partition("<|")[0].strip().rpartition(".")[2][:64]
