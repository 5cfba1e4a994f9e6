"""Help for the focused region: what it is, its keys as they are bound now, and the status symbols."""

from collections.abc import Iterable, Iterator, Mapping

from textual.content import Content
from textual.dom import DOMNode
from textual.widget import Widget

from duale_tui.ui.dialogs.dialog import Choice
from duale_tui.ui.input.keys import keys_of, named_bindings
from duale_tui.ui.text.themes import TONE_STYLES
from duale_tui.wording import OUTCOME_LABELS, STATUS_LABELS, TIMED_OUT, Label


def region_help(focused: Widget, stage: DOMNode) -> Choice:
    region = getattr(focused, "REGION", "Keys")
    sections = {region: focused, "Anywhere": focused.screen, "In a pane, the list or the Executors": stage}
    legends = {"Task status": [*STATUS_LABELS.values()], "Tool Call outcome": [*OUTCOME_LABELS.values(), TIMED_OUT]}
    return help_dialog(region, getattr(focused, "HELP", ""), sections, legends)


def help_dialog(
    title: str, text: str, sections: Mapping[str, DOMNode], legends: Mapping[str, Iterable[Label]]
) -> Choice:
    """Each section lists the keys of a widget, and each legend some symbols, under its heading."""
    lines = [Content(text)]
    for heading, node in sections.items():
        lines += [Content(), Content.styled(heading, "bold"), *_key_lines(node)]
    for heading, labels in legends.items():
        # Joined by no-break spaces, so that a line never ends between a symbol and its word.
        symbols = (Content.styled(str(label).replace(" ", "\u00a0"), TONE_STYLES[label.tone]) for label in labels)
        lines += [Content(), Content.styled(heading, "bold"), Content("   ").join(symbols)]
    return Choice(f"Help: {title}", Content("\n").join(lines), wide=True)


def _key_lines(node: DOMNode) -> Iterator[Content]:
    keys = keys_of(node.app)
    for binding in named_bindings(type(node)):
        shown = " ".join(keys.all_for(binding.id or ""))
        yield Content.assemble((f"{shown:<19} ", "$text-primary"), binding.tooltip or binding.description)
