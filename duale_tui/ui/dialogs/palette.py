"""The command palette."""

from collections.abc import Sequence

from textual.content import Content

from duale_tui.ui.dialogs.picker import Picker
from duale_tui.ui.input.commands import Command
from duale_tui.ui.themes import MUTED

_KEYS_WIDTH = 20


class CommandPicker(Picker[Command]):
    """It lists before the next key is read, which Textual's own does not: a name and Enter in one burst would miss."""

    def __init__(self, commands: Sequence[Command]) -> None:
        super().__init__("Commands", "Type to find a command")
        self._commands = commands

    async def choices(self, text: str) -> list[tuple[Content, Command]]:
        query = text.strip().casefold()
        found = [
            command
            for command in self._commands
            if all(word in f"{command.title} {command.remark}".casefold() for word in query.split())
        ]
        found.sort(key=lambda each: (not each.title.casefold().startswith(query), query not in each.title.casefold()))
        width = _KEYS_WIDTH if self.app.size.width >= 70 else 0
        return [
            (
                Content.assemble(
                    (f"{each.keys:{width}.{width}}", "$text-primary"), each.title, (f"  {each.remark}", MUTED)
                ),
                each,
            )
            for each in found
        ]
