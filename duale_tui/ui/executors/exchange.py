"""What a model turn sent and received, as sections. Each message starts folded, so a long request opens at once."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

from duale_tui.sdk.backend import ModelExchange, capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.trace import ModelTurn
from duale_tui.text.cleaning import one_line
from duale_tui.ui.executors.detail import GAP, DetailSection, heading, paragraph
from duale_tui.ui.executors.fields import field_rows, indented, text_rows, value_rows, with_json_read
from duale_tui.ui.text.runs import Row, styled
from duale_tui.wording import counted

_Json: TypeAlias = dict[str, Any]

# The harness tells the model of each shortening in the message itself. These find its words.
_SHORTENED = re.compile(r"(\[Shortened\.(?: Read on with recall_read\([^\n]*?\)\.)?\])")
_LEFT_OUT = " earlier messages were left out to fit the context."
_ARGUMENTS_LEFT_OUT = "Too long to show. recall_read rereads it as"
_MATERIAL_TAGS = re.compile(r"\A<material[^>]*>|</material>\Z")
"""Every Tool Result is wrapped in them, so they tell no folded message from another."""
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")

_NO_RECORD = (
    "There is no record of this turn's request. It has expired with the Task's history, "
    "or the Task ran on a version that kept none."
)
_SENDS_NOTHING = "The mock sends nothing to a server."


def exchange_sections(turn: ModelTurn, exchange: ModelExchange | None, origin: Origin) -> Iterator[DetailSection]:
    is_mock = not capabilities_of(origin).language_model
    if exchange is None:
        yield from (GAP, paragraph(f"{_SENDS_NOTHING} {_NO_RECORD}" if is_mock else _NO_RECORD, "doubt"))
        if turn.result or turn.reasoning:
            yield from _reply_sections({"content": turn.result}, turn)
        return
    request = exchange.request
    messages, tools = request.get("messages") or [], request.get("tools") or []
    which = "Last request" if len(turn.requests) > 1 else "Request"
    yield heading(f"{which}: {counted(len(messages), 'message')}")
    if is_mock:
        yield paragraph(f"{_SENDS_NOTHING} This is what its offline model was given.")
    options = {name: value for name, value in request.items() if name not in ("messages", "tools")}
    if options:
        model = str(options.get("model", ""))
        yield DetailSection("Options", partial(value_rows, options), model, "plain", folded=True)
    if tools:
        definitions = [tool.get("function", tool) for tool in tools]
        names = ", ".join(str(each.get("name")) for each in definitions)
        yield DetailSection(counted(len(tools), "Tool"), partial(_tool_rows, definitions), names, "plain", folded=True)
    called: dict[object, str] = {}
    for number, message in enumerate(messages, 1):
        called |= {call.get("id"): _function(call)[0] for call in _calls(message) if call.get("id")}
        yield _message_section(number, message, called.get(message.get("tool_call_id"), ""))
    if exchange.reply is None:
        yield from (heading("Reply"), paragraph("No reply was recorded.", "doubt"))
    else:
        yield from _reply_sections(exchange.reply, turn)


def _message_section(number: int, message: _Json, tool: str) -> DetailSection:
    role, text, calls = one_line(str(message.get("role")), 20), _text(message), _calls(message)
    title = "System prompt" if role in ("system", "developer") else f"{role} {one_line(tool, 40)}".rstrip()
    gist = [*(f"calls {_function(call)[0]}" for call in calls), _MATERIAL_TAGS.sub("", text[:600])]
    aside = " · ".join(filter(None, gist))
    warning = ""
    if _SHORTENED.search(text) or any(_ARGUMENTS_LEFT_OUT in str(_function(call)[1]) for call in calls):
        warning = "shortened"
    elif _LEFT_OUT in text:
        warning = "messages left out"
    rows = partial(_message_rows, message)
    return DetailSection(f"{number}. {title}", rows, aside, "plain", warning, folded=True, text="" if calls else text)


def _reply_sections(reply: _Json, turn: ModelTurn) -> Iterator[DetailSection]:
    names = [name for name in _REASONING_FIELDS if isinstance(reply.get(name), str)]
    reasoning = next((reply[name] for name in names if reply[name]), turn.reasoning)
    if reasoning:
        yield GAP
        rows = partial(text_rows, reasoning, look="quiet")
        yield DetailSection("Reasoning", rows, reasoning[:600], folded=len(reasoning) > 2_000, text=reasoning)
    said = {name: value for name, value in reply.items() if name not in names}
    yield from (GAP, DetailSection("Reply", partial(_message_rows, said), text="" if _calls(said) else _text(said)))


def _message_rows(message: _Json, width: int) -> Iterator[Row]:
    """The text is shown letter for letter, JSON included, since that is what the model read."""
    text, calls = _text(message), _calls(message)
    for place, part in enumerate(_SHORTENED.split(text)):
        if part.strip():
            yield from text_rows(part, width, "doubt" if place % 2 else "plain")
    for name, arguments in map(_function, calls):
        yield styled("calls ", "quiet"), styled(one_line(name, 80), "active")
        yield from indented(value_rows(with_json_read(arguments), width - 2))
    rest = {name: value for name, value in message.items() if name not in ("role", "content", "tool_calls", "calls")}
    for name, value in rest.items():
        yield from field_rows(name, value, width)
    if not (text.strip() or calls or rest):
        yield (styled("(empty)", "quiet"),)


def _tool_rows(definitions: list[_Json], width: int) -> Iterator[Row]:
    for place, definition in enumerate(definitions):
        if place:
            yield ()
        yield (styled(one_line(str(definition.get("name")), 80), "active"),)
        yield from indented(value_rows({key: value for key, value in definition.items() if key != "name"}, width - 2))


def _text(message: _Json) -> str:
    """Content is a text, or a list of parts when it has images."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)
    return str(content)


def _calls(message: _Json) -> list[_Json]:
    """A server's are `tool_calls`, and the offline model's are `calls`."""
    calls = message.get("tool_calls") or message.get("calls")
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def _function(call: _Json) -> tuple[str, object]:
    function = call.get("function", call)
    return str(function.get("name")), function.get("arguments")
