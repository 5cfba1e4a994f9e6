"""An answer or a conversation to hand to a colleague, with its sources and without the trace."""

from collections.abc import Iterator, Sequence

from duale_tui.exports import embedding
from duale_tui.exports.evidence import evidence_lists
from duale_tui.journal.tasks import StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.text.cleaning import one_line
from duale_tui.text.markdown import fenced


def as_markdown(tasks: Sequence[StoredTask], *, questions: bool) -> str:
    blocks = [f"# {embedding.plain(title_of(tasks))}"]
    for number, task in enumerate(tasks, 1):
        if questions:
            blocks += [f"## Question {number}", embedding.quoted(question_of(task)), f"## Answer {number}"]
        blocks += _markdown_answer(task, level=2 if questions else 1)
    return "\n\n".join(blocks) + "\n"


def _markdown_answer(task: StoredTask, level: int) -> Iterator[str]:
    state = task.state
    if state.answer is not None:
        language = state.answer_language(task.entry.answer_format)
        yield fenced(state.answer, language) if language else embedding.readable(state.answer, below=level)
    yield f"*{embedding.plain(byline_of(task))}*"
    for title, items, remark in evidence_lists(state):
        yield f"**{title}**"
        yield from filter(None, [embedding.bullets(items), embedding.plain(remark)])


def title_of(tasks: Sequence[StoredTask]) -> str:
    return one_line(tasks[0].entry.title)


def question_of(task: StoredTask) -> str:
    return task.words or "(Asked by another program.)"


def byline_of(task: StoredTask) -> str:
    state, origin = task.state, task.entry.origin
    can = capabilities_of(origin)
    author = origin.model or ("Duale AI" if can.runs_remotely else "the mock, which is not a language model")
    when = f"{(state.ended_at or task.entry.submitted_at).astimezone():%Y-%m-%d %H:%M %Z}"
    if state.answer is not None:
        return one_line(f"Answered by {author}, {when}. Task {state.task_id}.", 500)
    return f"No answer: {task.status}. Task {state.task_id}."
