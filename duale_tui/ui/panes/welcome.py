"""What the pane area says while no Task is open."""

from textual.content import Content

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.ui.keys import Keys
from duale_tui.ui.themes import MUTED, TONE_STYLES


def welcome(home: Origin, keys: Keys, *, short: bool) -> Content:
    can = capabilities_of(home)
    on_sample = can.has_library and home.library is None
    first = (
        "Summarize the supplier contract." if on_sample else "a question" + " about your documents" * can.has_library
    )
    second = "List only the termination clauses." if on_sample else "a follow-up"
    if can.costs_money:
        caveat = Content.styled(
            "Tasks run on Duale AI and cost money. They go on after you quit.", TONE_STYLES["doubt"]
        )
    elif can.language_model:
        caveat = Content.styled("Tasks run here, on your model server, and end when you quit.", MUTED)
    else:
        caveat = Content.styled("The mock is no language model: it quotes what it finds in the Library.", MUTED)
    if short:
        return Content.assemble("Type ", (first, "$text-primary"), "\n", caveat)

    def step(number: int, *parts: str | tuple[str, str]) -> Content:
        return Content.assemble((f"{number}  ", MUTED), *parts)

    lines = [
        Content.styled("Start a Task, branch from it, and watch both.", "bold"),
        Content(),
        step(1, "Type ", (first, "$text-primary"), " and press ", (keys["composer.send"], "bold"), "."),
        step(2, "While it runs, type ", (second, "$text-primary")),
        step(3, (keys["panes"], "bold"), " goes to the panes, where ", (keys["task.stop"], "bold"), " stops one Task."),
        Content(),
        caveat,
    ]
    return Content("\n").join(lines)
