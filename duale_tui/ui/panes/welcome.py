"""What the pane area says while no Task is open."""

from textual.content import Content
from textual.style import Style

from duale_tui.sdk.backend import capabilities_of, lacks_model, library_of
from duale_tui.sdk.origin import Origin
from duale_tui.ui.input.keys import Keys
from duale_tui.ui.text.themes import MUTED, TONE_STYLES

_KEY = "bold $text-primary"


def welcome(home: Origin, keys: Keys, *, short: bool) -> Content:
    can = capabilities_of(home)
    if lacks_model(home):
        return Content.assemble(("No model is chosen yet.", "bold"), "\n", (keys["profile"], _KEY), " chooses one.")
    has_documents = library_of(home) is not None
    if can.has_sample and home.library is None:
        first = "Summarize the supplier contract."
    else:
        first = "a question about your documents" if has_documents else "a question"
    if can.costs_money:
        caveat = Content.styled("Tasks run on Duale AI and cost money.", TONE_STYLES["doubt"])
    elif can.language_model:
        caveat = Content.styled("Tasks run here, on your model server.", MUTED)
    else:
        caveat = Content.styled("The mock is no language model: it quotes what it finds in the Library.", MUTED)
    if short:
        return Content.assemble("Type ", (first, "$text-primary"), "\n", caveat)

    def step(number: int, *parts: str | tuple[str, str]) -> Content:
        return Content.assemble((f"{number}  ", MUTED), *parts)

    def offer(binding_id: str, text: str) -> Content:
        action = keys.defaults[binding_id].action
        return Content.assemble((f"{keys[binding_id]:8}", _KEY), text).stylize(
            Style.from_meta({"@click": f"screen.{action}"})
        )

    choice = "another model, Library or profile" if can.language_model else "a real model, and your own documents"
    lines = [
        Content.styled("Ask, reply, branch, and watch the work.", "bold"),
        Content(),
        step(1, "Type ", (first, "$text-primary"), " and press ", (keys["composer.send"], "bold"), "."),
        step(2, "Type again to branch while it runs, or to reply to its answer."),
        step(3, (keys["panes"], "bold"), " goes to the panes, where ", (keys["task.stop"], "bold"), " stops one Task."),
        Content(),
        offer("profile", f"Choose {choice}"),
        *([offer("library", "Browse the Library")] if has_documents else []),
        Content(),
        caveat,
    ]
    return Content("\n").join(lines)
