"""What there is to say about one span: its outcome, the next step, its arguments and its result."""

import json
from collections.abc import Iterator

from textual.content import Content

from duale_tui.sdk.text import clean, one_line
from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall
from duale_tui.ui.themes import MUTED, TONE_STYLES, toned
from duale_tui.wording import Label, seconds_text, span_label, usage_text

GLANCE_CHARACTERS = 600
FULL_CHARACTERS = 30_000


def span_detail(span: Span, label: Label, limit: int) -> Content:
    """Each text is cut to `limit` characters."""
    return Content("\n").join(_lines(span, label, limit))


def _lines(span: Span, label: Label, limit: int) -> Iterator[Content]:
    took = seconds_text(span.ended_at - span.started_at) if span.ended_at else ""
    if isinstance(span, ModelTurn):
        yield Content.styled(f"Took {took}", "bold")
    else:
        joiner = " in " if label.tone == "good" else " after "
        yield toned(label) + Content.styled(joiner + took if took else "", MUTED)
    if label.meaning and not span.result:
        yield Content(label.meaning)
    next_step = [_field("Next step", label.next_step, limit)] if label.next_step else []
    if label.tone != "good":  # then it matters more than a long result, which could push it out of view
        yield from next_step
    if isinstance(span, Executor | ModelTurn) and span.usage:
        yield _field("Usage", usage_text(span.usage), limit)
    match span:
        case Executor():
            if isinstance(span.parent, ToolCall) and span.parent.outcome and label.tone != "good":
                yield _field("Its delegate call", span_label(span.parent, watching=False).word, limit)
            if span.objective:
                yield _field("Objective", span.objective, limit)
        case ModelTurn():
            for number, request in enumerate(span.requests, 1):
                result = request.error or (usage_text(request.usage) if request.usage else "answered")
                line = _field(f"Request {number}", f"{request.seconds:.1f}s, {result}", limit)
                yield line.stylize(TONE_STYLES["bad"]) if request.error else line
        case ToolCall():
            yield from argument_lines(span.arguments, limit)
    if span.result:
        yield _field("Said" if isinstance(span, ModelTurn) else "Result", _readable(span.result, limit), limit)
    if label.tone == "good":
        yield from next_step


def first_argument(call: ToolCall) -> str:
    """The first one that is text, which usually says what the call is about."""
    return next((value for value in call.arguments.values() if isinstance(value, str)), "")


def argument_lines(arguments: dict[str, object], limit: int) -> Iterator[Content]:
    for name, value in list(arguments.items())[:limit]:
        text = value if isinstance(value, str) else _as_text(value)
        yield _field(one_line(name), text, limit, name_style="$text-accent")


def _as_text(value: object) -> str:
    """JSON, with a line for each object of a list."""
    items = value if isinstance(value, list) and value and isinstance(value[0], dict) else [value]
    return "\n".join(json.dumps(item, ensure_ascii=False) for item in items)


def _readable(result: str, limit: int) -> str:
    try:
        indent = 2 if limit > GLANCE_CHARACTERS else None
        return json.dumps(json.loads(result), indent=indent, ensure_ascii=False) if result[0] in "{[" else result
    except (ValueError, RecursionError):
        return result


def _field(name: str, text: str, limit: int, name_style: str = MUTED) -> Content:
    rest = f" … {len(text) - limit:,} more characters" if len(text) > limit else ""
    body = clean(text[:limit]).strip().expandtabs(4)
    return Content.assemble((f"{name}:", name_style), "\n" if "\n" in body else " ", body, (rest, MUTED))
