"""ScannedAnswers and their rows, without a widget."""

from duale_tui.ui.text.answer import ScannedAnswer
from duale_tui.ui.text.layout import lay_out
from duale_tui.ui.text.runs import text_of


def streamed(*deltas, language=None):
    document = ScannedAnswer(language)
    for delta in deltas:
        document.append(delta)
        document.scan()
    return document


def rows_of(document, width=60):
    return [row for index in range(len(document)) for row in lay_out(document, index, width)]


def drawn(text, width=60, language=None):
    return [text_of(row).rstrip() for row in rows_of(streamed(text, language=language), width)]


def styled(text, role, width=60, language=None):
    """Return the text that is drawn in `role`."""
    rows = rows_of(streamed(text, language=language), width)
    return "".join(run.text for row in rows for run in row if role in run.roles)
