"""Tasks as one HTML page, which has no script and loads nothing."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from markdown_it.token import Token

from duale_tui.exports.evidence import evidence_lists, facts_of, heading_of, span_arguments, span_remarks
from duale_tui.exports.handout import byline_of, question_of, title_of
from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.trace import Span
from duale_tui.text.cleaning import clean, one_line
from duale_tui.text.markdown import answer_parser
from duale_tui.wording import PARTIAL_TRACE

_MAX_LINE = 1000
_MAX_NESTING = 40
_PAGE = """<!doctype html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<h1 dir="auto">{title}</h1>
{body}
</body>
</html>
"""


def as_html(tasks: Sequence[StoredTask], *, questions: bool, whole_record: bool = False) -> str:
    body = "\n".join(part for task in tasks for part in _section(task, questions, whole_record))
    style = files(__package__).joinpath("page.css").read_text()
    return _PAGE.format(title=escape(title_of(tasks)), style=style, body=body)


def _section(task: StoredTask, questions: bool, whole_record: bool) -> Iterator[str]:
    state = task.state
    yield "<section>"
    if whole_record:
        yield f'<h2 class="task">{_line(heading_of(task))}</h2>'
        facts = (f"<dt>{name}</dt><dd>{_line(value)}</dd>\n" for name, value in facts_of(task).items())
        yield f"<dl>\n{''.join(facts)}</dl>"
    if questions:
        yield f'<div class="question" dir="auto">{escape(clean(question_of(task)))}</div>'
    if state.answer is not None:
        text = clean(state.answer)
        is_markdown = state.answer_language(task.entry.answer_format) is None
        yield f'<article dir="auto">\n{_rendered(text) if is_markdown else _preformatted(text)}</article>'
    elif whole_record and state.preview:
        yield f"<p>Preview (not an answer):</p>\n{_preformatted(clean(state.preview.text))}"
    yield "<footer>"
    yield from _footer(task, whole_record)
    yield "</footer>\n</section>"


def _footer(task: StoredTask, whole_record: bool) -> Iterator[str]:
    state = task.state
    yield f'<p class="byline">{escape(byline_of(task))}</p>'
    for title, items, remark in evidence_lists(state):
        rows = "".join(f"<li>{_line(item)}</li>\n" for item in items)
        yield f"<h2>{title}</h2>\n<ul>\n{rows}</ul>"
        if remark:
            yield f"<p>{escape(clean(remark))}</p>"
    if whole_record and state.trace.roots:
        yield "<h2>Trace</h2>"
        if not capabilities_of(state.origin).full_trace:
            yield f"<p>{PARTIAL_TRACE}</p>"
        yield from _spans(state.trace.roots, task)


def _spans(spans: Sequence[Span], task: StoredTask) -> Iterator[str]:
    yield "<ul>"
    for span in spans:
        arguments = (f"<code>{_line(text)}</code>" for text in span_arguments(span))
        yield "<li>" + " · ".join([f"<b>{_line(span.name)}</b>", *span_remarks(span, task), *arguments])
        if span.children:
            yield from _spans(span.children, task)
        yield "</li>"
    yield "</ul>"


def _line(text: str) -> str:
    return escape(one_line(text, _MAX_LINE))


def _preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>\n"


def _rendered(markdown: str) -> str:
    parser = answer_parser(linkify=True, max_nesting=_MAX_NESTING)
    parser.disable("image")  # which leaves a link to it
    parser.validateLink = lambda url: url.lower().startswith(("http://", "https://", "mailto:"))  # type: ignore[method-assign]
    tokens: list[Token] = parser.parse(markdown)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):  # the parser drops what lies deeper
        return _preformatted(markdown)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):  # the page's title is its only h1
            token.tag = f"h{min(6, int(token.tag[1]) + 1)}"
    return str(parser.renderer.render(tokens, parser.options, {}))
