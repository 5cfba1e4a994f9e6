"""An answer or a conversation to hand to a colleague, with its sources and without the trace."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from markdown_it.token import Token

from duale_tui.exports import embedding
from duale_tui.exports.evidence import evidence
from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.text.cleaning import clean, one_line
from duale_tui.text.markdown import answer_parser, fenced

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


def as_markdown(tasks: Sequence[StoredTask], *, questions: bool) -> str:
    blocks = [f"# {embedding.plain(_title(tasks))}"]
    for number, task in enumerate(tasks, 1):
        if questions:
            blocks += [f"## Question {number}", embedding.quoted(_question(task)), f"## Answer {number}"]
        blocks += _markdown_answer(task, level=2 if questions else 1)
    return "\n\n".join(blocks) + "\n"


def _markdown_answer(task: StoredTask, level: int) -> Iterator[str]:
    state = task.state
    if state.answer is not None:
        language = state.answer_language(task.entry.answer_format)
        yield fenced(state.answer, language) if language else embedding.readable(state.answer, below=level)
    yield f"*{embedding.plain(_byline(task))}*"
    for title, items, remark in evidence(state):
        yield f"**{title}**"
        yield from filter(None, [embedding.bullets(items), embedding.plain(remark)])


def as_html(tasks: Sequence[StoredTask], *, questions: bool) -> str:
    """Return one page with no script and no remote content."""
    body = "\n".join(part for task in tasks for part in _html_section(task, questions))
    style = files(__package__).joinpath("handout.css").read_text()
    return _PAGE.format(title=escape(_title(tasks)), style=style, body=body)


def _html_section(task: StoredTask, questions: bool) -> Iterator[str]:
    state = task.state
    yield "<section>"
    if questions:
        yield f'<div class="question" dir="auto">{escape(clean(_question(task)))}</div>'
    if state.answer is not None:
        text = clean(state.answer)
        is_markdown = state.answer_language(task.entry.answer_format) is None
        yield f'<article dir="auto">\n{_rendered(text) if is_markdown else _preformatted(text)}</article>'
    yield f'<footer>\n<p class="byline">{escape(_byline(task))}</p>'
    for title, items, remark in evidence(state):
        rows = "".join(f"<li>{escape(one_line(item, 1000))}</li>\n" for item in items)
        yield f"<h2>{title}</h2>\n<ul>\n{rows}</ul>" + (f"\n<p>{escape(clean(remark))}</p>" if remark else "")
    yield "</footer>\n</section>"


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


def _title(tasks: Sequence[StoredTask]) -> str:
    return one_line(tasks[0].entry.title)


def _question(task: StoredTask) -> str:
    return task.words or "(Asked by another program.)"


def _byline(task: StoredTask) -> str:
    state, origin = task.state, task.entry.origin
    can = capabilities_of(origin)
    author = origin.model or ("Duale AI" if can.runs_remotely else "the mock, which is not a language model")
    when = f"{(state.ended_at or task.entry.submitted_at).astimezone():%Y-%m-%d %H:%M %Z}"
    if state.answer is not None:
        return one_line(f"Answered by {author}, {when}. Task {state.task_id}.", 500)
    return f"No answer: {task.status}. Task {state.task_id}."
